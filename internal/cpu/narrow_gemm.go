package cpu

import (
	"math/bits"

	"github.com/kiln/kiln/internal/activation"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

// NarrowGemm is Gemm for 16-bit floats, which it sums in float32 and rounds once,
// and for int8, whose products are int32 and wrap. Operands are converted a block
// at a time, as they are packed. An element's bits depend on neither the other
// rows nor the threads.
type NarrowGemm struct {
	Tier           Tier
	Type           NarrowType
	M, N, K        int // each at least 1
	A, B, C        []byte
	TransA, TransB bool
	Bias           []float32 // for floats only, as is the activation
	Activation     activation.Kind
	Batch          layout.Walk

	// Scratch must hold what Plan asks for, for each thread.
	Scratch []uint32

	format                 *wordFormat
	blockM, blockN, blockK int // blockK is in words
	blocksM, blocksN       int
	sumRows, perWorker     int
}

// maxSumRows bounds the rows of a block whose sums wait for another slice of K.
const maxSumRows = 44 * stripRows

// Plan is Gemm.Plan.
func (g *NarrowGemm) Plan(available int) (tasks, threads, scratch int) {
	f, batch := narrowFormats[narrowKey{g.Tier.lookup().name, g.Type}], g.Batch.Len()
	g.format = f
	words := ceilDiv(g.K, f.per)
	g.blockK = evenly(words, maxBlockK, maxLanes)
	threads = int(min(float64(available), max(1, float64(batch)*float64(max(g.M, 4))*float64(g.N)*float64(words)/minTaskWork)))

	// A block of B fills half of L2 at most, and the blocks divide evenly among the threads.
	parts, panels := ceilDiv(threads, batch), ceilDiv(g.N, f.width)
	blocksN := ceilDiv(panels, max(1, l2Bytes()/2/(4*max(g.blockK, maxBlockK/2)*f.width)))
	g.blockN = ceilDiv(panels, min(panels, ceilDiv(blocksN, parts)*parts)) * f.width
	g.blocksN = ceilDiv(g.N, g.blockN)
	g.blockM = ceilDiv(g.M, parts/gcd(parts, g.blocksN))
	g.sumRows = stripRows
	if g.blockK < words {
		g.blockM = evenly(g.blockM, maxSumRows, stripRows)
		g.sumRows = g.blockM
	}
	g.blocksM = ceilDiv(g.M, g.blockM)
	g.perWorker = (g.blockK+g.sumRows+1)*g.blockN + (stripRows+max(stripRows, f.width))*g.blockK
	g.perWorker = ceilDiv(g.perWorker, maxLanes) * maxLanes
	return batch * g.blocksM * g.blocksN, threads, g.perWorker
}

// narrowBlock is one task's block of C, and its scratch space.
type narrowBlock struct {
	*NarrowGemm
	a, b, c            []byte // this product's matrices
	top, left          int
	rows, cols, padded int
	panels, bias       []uint32
	sums, strip, turn  []uint32
}

// RunTask computes one block of C.
func (g *NarrowGemm) RunTask(worker, task int) {
	f, perMatrix := g.format, g.blocksM*g.blocksN
	matrix, scratch := task/perMatrix, g.Scratch[worker*g.perWorker:][:g.perWorker]
	pair := g.Batch.Offsets(matrix)
	blk := narrowBlock{
		NarrowGemm: g, a: g.A[pair[0]*g.M*g.K*f.size:], b: g.B[pair[1]*g.K*g.N*f.size:], c: g.C[matrix*g.M*g.N*g.resultSize():],
		top: task % perMatrix / g.blocksN * g.blockM, left: task % g.blocksN * g.blockN,
	}
	blk.rows, blk.cols = min(g.blockM, g.M-blk.top), min(g.blockN, g.N-blk.left)
	blk.padded = ceilDiv(blk.cols, f.width) * f.width
	blk.panels, blk.bias = take(&scratch, g.blockK*g.blockN), take(&scratch, g.blockN)
	blk.sums, blk.strip, blk.turn = take(&scratch, g.sumRows*g.blockN), take(&scratch, stripRows*g.blockK), scratch
	for p := 0; p < g.K; p += g.blockK * f.per {
		blk.multiply(p, min(g.blockK*f.per, g.K-p))
	}
}

func (g *NarrowGemm) resultSize() int {
	if g.Type == Int8 {
		return 4
	}
	return 2
}

// multiply adds the k terms from p on.
func (blk *narrowBlock) multiply(p, k int) {
	f, last := blk.format, p+k == blk.K
	depth, flags := ceilDiv(k, f.per), 0
	blk.packB(p, k, depth)
	switch {
	case f.unsignedA: // the bias takes back what the 128s add
		for i := range depth {
			blk.strip[i] = signBits
		}
		blk.tiles(&f.tiles, Matrix[byte]{mem.Cast[byte](blk.bias), 0}, 4, Matrix[uint32]{blk.strip, depth}, 1, 0, blk.padded, depth, 0)
		for j, excess := range blk.bias[:blk.padded] {
			blk.bias[j] = -excess
		}
		flags = addBias
	case last && len(blk.Bias) > 0:
		clear(blk.bias)
		copy(mem.Cast[float32](blk.bias), blk.Bias[blk.left:][:blk.cols])
		flags = addBias
	}
	if p > 0 {
		flags |= accumulate
	}
	if last && blk.Activation == activation.ReLU {
		flags |= applyReLU
	}
	direct := 0 // the columns that go straight to C
	if f.rounded != nil && k == blk.K && blk.Activation != activation.Sigmoid {
		direct = blk.cols / f.width * f.width
	}
	for i := 0; i < blk.rows; i += stripRows {
		rows, sums := min(stripRows, blk.rows-i), Matrix[uint32]{blk.sums, blk.padded}.At(i%blk.sumRows, 0)
		a := blk.stripOfA(blk.top+i, rows, p, k, depth)
		c := Matrix[byte]{blk.c, blk.N * blk.resultSize()}.At(blk.top+i, blk.left*blk.resultSize())
		blk.tiles(f.rounded, c, blk.resultSize(), a, rows, 0, direct, depth, flags)
		blk.tiles(&f.tiles, Matrix[byte]{mem.Cast[byte](sums.Data), 4 * sums.Stride}, 4, a, rows, direct, blk.padded, depth, flags)
		if last && direct < blk.cols {
			blk.finish(c.At(0, direct*blk.resultSize()), sums.At(0, direct), rows, blk.cols-direct)
		}
	}
}

const signBits = 0x80808080

// tiles multiplies rows of a by the panels between two columns, into a c whose
// elements have the given size.
func (blk *narrowBlock) tiles(set *tileSet[float32], c Matrix[byte], size int, a Matrix[uint32], rows, from, to, depth, flags int) {
	width := blk.format.width
	a.mustHold(rows, depth)
	for j := from; j < to; j += width {
		c.mustHold(rows, (j+width)*size)
		panel, bias := mem.Cast[float32](blk.panels[j*depth:][:depth*width]), mem.Cast[float32](blk.bias[j:][:width])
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
func (f *wordFormat) stored(data []byte, cols, row, col int) Matrix[byte] {
	return Matrix[byte]{data, cols * f.size}.At(row, col*f.size)
}

// packB fills the panels, each of depth × width, with zeros beyond the last column.
func (blk *narrowBlock) packB(p, k, depth int) {
	f := blk.format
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
			panel, n := Matrix[uint32]{blk.panels[j*depth:], f.width}, min(f.width, blk.cols-j)
			if blk.TransB {
				Transpose(blk.Tier, panel, blk.words(blk.turn, f.stored(blk.b, blk.K, blk.left+j, p), n, k), n, depth)
			} else {
				f.across(panel.At(row/f.per, 0), f.stored(blk.b, blk.N, p+row, blk.left+j), min(step, k-row), n)
			}
		}
	}
}

// words returns rows of k elements as words: where they lie if it can, or else in space.
func (blk *narrowBlock) words(space []uint32, src Matrix[byte], rows, k int) Matrix[uint32] {
	f := blk.format
	if f.isRaw() && blk.K%f.per == 0 {
		return Matrix[uint32]{mem.Cast[uint32](src.Data), src.Stride / 4}
	}
	dst := Matrix[uint32]{space, ceilDiv(k, f.per)}
	f.along(dst, src, rows, k)
	return dst
}

// stripOfA returns rows × depth words of A.
func (blk *narrowBlock) stripOfA(top, rows, p, k, depth int) Matrix[uint32] {
	f, strip := blk.format, Matrix[uint32]{blk.strip, depth}
	switch {
	case blk.TransA:
		turned := Matrix[uint32]{blk.turn, rows}
		f.across(turned, f.stored(blk.a, blk.M, p, top), k, rows)
		Transpose(blk.Tier, strip, turned, depth, rows)
	case f.unsignedA:
		f.along(strip, f.stored(blk.a, blk.K, top, p), rows, k)
	default:
		return blk.words(blk.strip, f.stored(blk.a, blk.K, top, p), rows, k)
	}
	if f.unsignedA {
		pairs := mem.Cast[uint64](blk.strip)[:ceilDiv(rows*depth, 2)]
		for i := range pairs {
			pairs[i] ^= signBits<<32 | signBits
		}
	}
	return strip
}

// finish writes rows of sums to C.
func (blk *narrowBlock) finish(c Matrix[byte], sums Matrix[uint32], rows, cols int) {
	for i := range rows {
		row, out := mem.Cast[float32](sums.row(i, cols)), c.row(i, cols*blk.resultSize())
		if blk.Type == Int8 {
			copy(out, mem.Cast[byte](row))
			continue
		}
		if blk.Activation == activation.Sigmoid {
			KernelsFor[float32](blk.Tier).Sigmoid(row, row)
		}
		Narrow(blk.Tier, mem.Cast[uint16](out), row, blk.Type == BFloat16)
	}
}
