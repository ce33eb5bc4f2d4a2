package cpu

import (
	"math/bits"

	"github.com/kiln/kiln/internal/activation"
)

// block is one slice of K for one block of C.
type block[T Float] struct {
	kernels           *Kernels[T]
	rows, cols, depth int
	c                 Matrix[T]
	packed            bool // whether to copy B into panels first
	sweeps            bool // whether to sweep a single row over B
	flags             int
	bias              []T
	sigmoid           bool
}

// finishWith marks this slice of K as the last, which applies the bias, from
// its column col on, and the activation.
func (blk *block[T]) finishWith(bias []T, col int, act activation.Kind) {
	if len(bias) > 0 {
		blk.flags |= addBias
		blk.bias = bias[col:][:blk.cols]
	}
	if act == activation.ReLU {
		blk.flags |= applyReLU
	}
	blk.sigmoid = act == activation.Sigmoid
}

func take[T any](scratch *[]T, n int) []T {
	s := (*scratch)[:n:n]
	*scratch = (*scratch)[n:]
	return s
}

// multiply runs each strip of A, which stays in L1, past every panel of B.
// Columns beyond the last whole vector form a padded panel of their own.
func (blk *block[T]) multiply(a, b operand[T], scratch []T) {
	k := blk.kernels
	width, whole := k.panelWidth(), k.wholeVectors(blk.cols)
	var panels, edge, edgeC, sums []T
	swept := blk.sweeps && blk.depth%sweepDepth == 0
	if swept {
		sums = take(&scratch, whole)
	}
	if blk.packed {
		panels = take(&scratch, blk.depth*whole)
		k.pack(panels, b, blk.depth, whole)
	}
	if whole < blk.cols {
		edge, edgeC = take(&scratch, blk.depth*k.Lanes), take(&scratch, (stripRows+1)*k.Lanes)
		k.pack(edge, b.at(0, whole), blk.depth, blk.cols-whole)
	}

	step := stripRows
	if blk.cols <= width && edge == nil && !a.transposed && !blk.sigmoid {
		step *= max(1, maxCallWork/(stripRows*width*blk.depth))
	}
	for i := 0; i < blk.rows; i += step {
		rows := min(step, blk.rows-i)
		strip, c := a.at(i, 0).Matrix, blk.c.At(i, 0)
		if a.transposed {
			stored := strip
			strip = Matrix[T]{scratch, blk.depth}
			transpose(k.tier, strip, stored, blk.depth, rows)
		}
		if swept {
			blk.sweep(c.row(0, whole), strip.row(0, blk.depth), b.Matrix, sums)
		}
		for j := 0; j < whole && !swept; j += width {
			cols := min(width, whole-j)
			var panel Matrix[T]
			if blk.packed {
				panel = Matrix[T]{panels[j*blk.depth:], cols}
			} else {
				panel = b.At(0, j)
			}
			blk.tiles(c.At(0, j), strip, panel, blk.bias[min(j, len(blk.bias)):], rows, cols)
		}
		if edge != nil {
			blk.raggedTiles(c.At(0, whole), strip, edge, edgeC, rows, blk.cols-whole)
		}
		if blk.sigmoid {
			for r := range rows {
				k.Sigmoid(c.row(r, blk.cols), c.row(r, blk.cols))
			}
		}
	}
}

// tiles multiplies rows of A by one panel, whose cols are whole vectors.
func (blk *block[T]) tiles(c, a, b Matrix[T], bias []T, rows, cols int) {
	c.mustHold(rows, cols)
	a.mustHold(rows, blk.depth)
	b.mustHold(blk.depth, cols)
	if blk.flags&addBias != 0 {
		bias = bias[:cols:len(bias)]
	}
	size := sizeOf[T]()
	set := &blk.kernels.tiles[blk.kernels.vectors(cols)-1]
	run := func(kernel denseFunc[T], row, strips int) {
		kernel(c.Data[row*c.Stride:], a.Data[row*a.Stride:], b.Data, bias,
			strips, blk.depth, c.Stride*size, a.Stride*size, b.Stride*size, blk.flags)
	}
	strips, left := rows/set.height, rows%set.height
	if strips > 0 {
		run(set.dense, 0, strips)
	}
	for left > 0 {
		log := bits.Len(uint(left)) - 1
		run(set.short[log], rows-left, 1)
		left -= 1 << log
	}
}

// sweep gives the bits that tiles would for a single row, of whole vectors.
func (blk *block[T]) sweep(c, a []T, b Matrix[T], sums []T) {
	k := blk.kernels
	b.mustHold(blk.depth, len(c))
	clear(sums)
	for p := 0; p < blk.depth; p += sweepDepth {
		k.sweep(sums, a[p:], b.Data[p*b.Stride:], len(c), b.Stride*sizeOf[T]())
	}
	if blk.flags&accumulate != 0 {
		k.Add(c, sums, c)
	} else {
		copy(c, sums)
	}
	if blk.flags&addBias != 0 {
		k.Add(c, c, blk.bias)
	}
	if blk.flags&applyReLU != 0 {
		k.ReLU(c, c)
	}
}

// raggedTiles is tiles for the last cols of the block, which are less than a
// vector. It works on a padded copy of C and of the bias.
func (blk *block[T]) raggedTiles(c, a Matrix[T], panel, scratch []T, rows, cols int) {
	lanes := blk.kernels.Lanes
	clear(scratch)
	bias, padded := scratch[:lanes], Matrix[T]{scratch[lanes:], lanes}
	if blk.flags&addBias != 0 {
		copy(bias, blk.bias[blk.cols-cols:])
	}
	if blk.flags&accumulate != 0 {
		copyRows(padded, c, rows, cols)
	}
	blk.tiles(padded, a, Matrix[T]{panel, lanes}, bias, rows, lanes)
	copyRows(c, padded, rows, cols)
}

func copyRows[T any](dst, src Matrix[T], rows, cols int) {
	for i := range rows {
		copy(dst.row(i, cols), src.row(i, cols))
	}
}

// pack copies depth × cols of b into panels: the panel that starts at column j
// is a contiguous matrix at dst[j*depth:], padded with zeros to whole vectors.
func (k *Kernels[T]) pack(dst []T, b operand[T], depth, cols int) {
	// Copying a few rows across all panels reads b in the order that it lies.
	step := 16
	if b.transposed {
		step = depth
	}
	width := k.panelWidth()
	for p := 0; p < depth; p += step {
		rows := min(step, depth-p)
		for j := 0; j < cols; j += width {
			n := min(width, cols-j)
			panel := Matrix[T]{dst[j*depth:], k.roundUp(n)}.At(p, 0)
			if n < panel.Stride {
				clear(panel.Data[:rows*panel.Stride])
			}
			switch from, size := b.at(p, j).Matrix, sizeOf[T](); {
			case b.transposed:
				transpose(k.tier, panel, from, n, rows)
			case n == panel.Stride && k.copyRows != nil:
				panel.mustHold(rows, n)
				from.mustHold(rows, n)
				k.copyRows(panel.Data, from.Data, rows, n, n*size, from.Stride*size, step*from.Stride*size)
			default:
				copyRows(panel, from, rows, n)
			}
		}
	}
}
