package gemm

import (
	"math/bits"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

// narrowBlock is one task's block of C, and its scratch space.
type narrowBlock struct {
	*NarrowMatMul
	task
	a, b              []byte // this matmul's matrices
	padded            int    // cols, in whole panels
	panels, bias      []uint32
	sums              cpu.Matrix[uint32]
	strip, transposed []uint32
}

func (g *NarrowMatMul) block(worker int, t task) narrowBlock {
	f, pair := g.format, g.Batch.Offsets(t.matrix)
	blk := narrowBlock{
		NarrowMatMul: g, task: t, padded: ints.RoundUp(t.cols, f.width),
		a: g.A[pair[0]*g.M*g.K*f.size:], b: g.B[pair[1]*g.K*g.N*f.size:],
	}
	scratch := g.scratch[worker*g.perWorker:][:g.perWorker]
	if g.packsOwnPanels() {
		blk.panels = cpu.Take(&scratch, g.plan.sliceK*g.widest)
	}
	blk.bias = cpu.Take(&scratch, g.widest)
	blk.sums = cpu.View(cpu.Take(&scratch, g.sumRows*g.widest), blk.padded)
	blk.strip = cpu.Take(&scratch, stripRows*g.plan.sliceK)
	blk.transposed = scratch
	return blk
}

// addTerms adds the k terms from p on.
func (blk *narrowBlock) addTerms(p, k int) {
	f, last := blk.format, p+k == blk.K && !blk.plan.splitK
	depth, flags := ints.CeilDiv(k, f.per), 0
	switch {
	case f.unsignedA && blk.Packed != nil:
		blk.bias, flags = blk.Packed[blk.excessAt(blk.task, p/f.per):], cpu.AddBias
	case f.unsignedA:
		blk.cancelExcess(depth)
		flags = cpu.AddBias
	case last && blk.Type != Int8 && len(blk.Bias) > 0:
		clear(blk.bias)
		copy(mem.Cast[float32](blk.bias), blk.Bias[blk.left:][:blk.cols])
		flags = cpu.AddBias
	}
	if p > 0 && !blk.plan.splitK {
		flags |= cpu.Accumulate
	}
	if last && blk.Type != Int8 && blk.Activation == activation.ReLU {
		flags |= cpu.ApplyReLU
	}
	direct := 0 // the columns that go straight to C
	if f.rounded != nil && k == blk.K && blk.Activation <= activation.ReLU {
		direct = blk.cols / f.width * f.width
	}
	result := blk.result(blk.task)
	for i := 0; i < blk.rows; i += stripRows {
		rows, sums := min(stripRows, blk.rows-i), blk.sums
		if k < blk.K { // the sums of every strip are kept
			sums = sums.At(i, 0)
		}
		a := blk.stripOfA(blk.top+i, rows, p, k, depth)
		c := result.At(i, 0)
		blk.tiles(f.rounded, c, blk.resultSize(), a, rows, 0, direct, depth, flags)
		blk.tiles(&f.tiles, cpu.View(mem.Cast[byte](sums.Data), 4*sums.Stride), 4, a, rows, direct, blk.padded, depth, flags)
		if last && direct < blk.cols {
			blk.finish(task{matrix: blk.matrix, top: blk.top + i, rows: rows, left: blk.left + direct, cols: blk.cols - direct}, sums.At(0, direct))
		}
	}
}

const signBits = 0x80808080

var signBit = array.Of([]uint8{0x80})

// cancelExcess sets the bias to take back what adding 128 to each element of A adds to the sums.
func (blk *narrowBlock) cancelExcess(depth int) {
	layout.Fill(blk.strip[:depth], signBits)
	blk.tiles(&blk.format.tiles, cpu.View(mem.Cast[byte](blk.bias), 0), 4, cpu.View(blk.strip, depth), 1, 0, blk.padded, depth, 0)
	for j, excess := range blk.bias[:blk.padded] {
		blk.bias[j] = -excess
	}
}

// tiles multiplies rows of a by the panels between two columns, into a c whose
// elements have the given size.
func (blk *narrowBlock) tiles(set *tileSet[float32], c cpu.Matrix[byte], size int, a cpu.Matrix[uint32], rows, from, to, depth, flags int) {
	width := blk.format.width
	a.MustHold(rows, depth)
	for j := from; j < to; j += width {
		c.MustHold(rows, (j+width)*size)
		panel := mem.Cast[float32](blk.panels[j*depth:][:depth*width])
		bias := mem.Cast[float32](blk.bias[j:][:width])
		for row := 0; row < rows; {
			kernel, strips, height := set.dense, (rows-row)/set.height, set.height
			if strips == 0 {
				log := bits.Len(uint(rows-row)) - 1
				kernel, strips, height = set.short[log], 1, 1<<log
			}
			kernel(mem.Cast[float32](c.At(row, j*size).Data), mem.Cast[float32](a.At(row, 0).Data), panel, bias,
				strips, depth, c.Stride, 4*a.Stride, 4*width, flags)
			row += strips * height
		}
	}
}

// stored returns a view of a matrix with so many columns, from a row and column on.
func (f *wordFormat) stored(data []byte, cols, row, col int) cpu.Matrix[byte] {
	return cpu.View(data, cols*f.size).At(row, col*f.size)
}

// packB fills the panels, each of depth × width, with zeros beyond the last column.
func (blk *narrowBlock) packB(p, k int) {
	f := blk.format
	depth := ints.CeilDiv(k, f.per)
	if blk.cols < blk.padded {
		clear(blk.panels[(blk.padded-f.width)*depth:][:f.width*depth])
	}
	// Taking a few rows across all panels reads b in the order that it lies.
	step := 16
	if blk.TransB {
		step = k
	}
	for row := 0; row < k; row += step {
		for j := 0; j < blk.cols; j += f.width {
			panel, n := cpu.View(blk.panels[j*depth:], f.width), min(f.width, blk.cols-j)
			if blk.TransB {
				cpu.Transpose(blk.Tier, panel, blk.words(blk.transposed, f.stored(blk.b, blk.K, blk.left+j, p), n, k), n, depth)
			} else {
				f.across(panel.At(row/f.per, 0), f.stored(blk.b, blk.N, p+row, blk.left+j), min(step, k-row), n)
			}
		}
	}
}

// words returns rows of k elements as words: where they lie if it can, or else in space.
func (blk *narrowBlock) words(space []uint32, src cpu.Matrix[byte], rows, k int) cpu.Matrix[uint32] {
	f := blk.format
	if f.isRaw() && blk.K%f.per == 0 {
		return cpu.View(mem.Cast[uint32](src.Data), src.Stride/4)
	}
	dst := cpu.View(space, ints.CeilDiv(k, f.per))
	f.along(dst, src, rows, k)
	return dst
}

// stripOfA returns rows × depth words of A.
func (blk *narrowBlock) stripOfA(top, rows, p, k, depth int) cpu.Matrix[uint32] {
	f, strip := blk.format, cpu.View(blk.strip, depth)
	switch {
	case blk.TransA:
		columns := cpu.View(blk.transposed, rows)
		f.across(columns, f.stored(blk.a, blk.M, p, top), k, rows)
		cpu.Transpose(blk.Tier, strip, columns, depth, rows)
	case f.unsignedA:
		f.along(strip, f.stored(blk.a, blk.K, top, p), rows, k)
	default:
		return blk.words(blk.strip, f.stored(blk.a, blk.K, top, p), rows, k)
	}
	if f.unsignedA {
		bytes := array.Array{Spec: array.Spec{DType: array.Uint8}, Data: mem.Cast[byte](blk.strip[:rows*depth])}
		vec.MapIntegers(blk.Tier, formula.Add, bytes, bytes, signBit)
	}
	return strip
}
