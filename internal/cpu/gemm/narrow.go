package gemm

import (
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
)

// NarrowMatMul is a [Problem] in 16-bit floats, which it sums in float32 and rounds once,
// or in int8, whose sums are int32 and wrap. Operands are converted a block
// at a time, as they are packed.
type NarrowMatMul struct {
	Problem
	Type    NarrowType
	A, B, C []byte
	Bias    []float32 // for a C of floats only, as is the activation
	Packed  []uint32  // B from PackAll, or nil
	// RowScales, of M elements or one, and ColumnScales multiply the sums of int8. C is then float32.
	RowScales, ColumnScales []float32
	SmallPairs              bool // what HasSmallPairs reports, or false

	format          *wordFormat
	plan            plan // whose elements are words
	sumRows, widest int  // in a worker's sums
	perWorker       int
	shared, scratch []uint32
}

// maxSumRows bounds the rows of a block whose sums wait for another slice of K.
const maxSumRows = 44 * stripRows

// Plan cuts the work for so many threads, and returns the words of scratch space that Run needs.
func (g *NarrowMatMul) Plan(threads int) (scratch int) {
	return g.planWith(g.chooseFormat(), threads)
}

func (g *NarrowMatMul) chooseFormat() *wordFormat {
	f := narrowFormats[g.Type].For(g.Tier)
	if g.SmallPairs && f.forSmallPairs != nil {
		return f.forSmallPairs
	}
	return f
}

// HasSmallPairs reports whether the tier gains by each pair of int8 along K adding up to
// at most 128 in magnitude, and one matrix of B has that. Times any bytes, such a pair fits an int16.
func (g *NarrowMatMul) HasSmallPairs() bool {
	if narrowFormats[g.Type].For(g.Tier).forSmallPairs == nil {
		return false
	}
	b, isSmall := mem.Cast[int8](g.B), true
	check := func(x, y int8) { isSmall = isSmall && uint(int(x)+int(y)+128) <= 256 }
	if g.TransB {
		for j := range g.N {
			for row := b[j*g.K:][:g.K]; len(row) > 1; row = row[2:] {
				check(row[0], row[1])
			}
		}
		return isSmall
	}
	for p := 0; p+1 < g.K; p += 2 {
		next := b[(p+1)*g.N:][:g.N]
		for j, x := range b[p*g.N:][:g.N] {
			check(x, next[j])
		}
	}
	return isSmall
}

func (g *NarrowMatMul) planWith(f *wordFormat, threads int) (scratch int) {
	p, words := &g.plan, ints.CeilDiv(g.K, f.per)
	*p = plan{
		batch: g.Batch.Len(), m: g.M, n: g.N, k: words, height: f.tiles.height, width: f.width,
		sliceK: sliceOf(words, 4), maxRows: g.M, packsA: true, packsB: g.Packed == nil, isPacked: g.Packed != nil,
	}
	p.maxPanels = panelsInCache(max(4*p.sliceK, maxSliceBytes/2) * f.width) // a short slice leaves room for its sums
	if p.sliceK < words {
		p.maxRows = maxSumRows
	}
	p.choose(threads, 4) // converting B costs as much as a few rows

	rows, cols := p.largest(p.grid)
	g.format, g.sumRows, g.widest = f, stripRows, ints.RoundUp(cols, f.width)
	if p.sliceK < words && !p.splitK {
		g.sumRows = rows
	}
	g.perWorker = (g.sumRows+1)*g.widest + (stripRows+max(stripRows, f.width))*p.sliceK
	if g.packsOwnPanels() {
		g.perWorker += p.sliceK * g.widest
	}
	g.perWorker = ints.RoundUp(g.perWorker, cpu.MaxLanes)
	return p.sharedLen() + p.threads*g.perWorker
}

func (g *NarrowMatMul) packsOwnPanels() bool { return g.Packed == nil && !g.plan.sharedB }

// PackedLen returns the words that PackAll needs, or 0 if they would be many times B. All of C must have one matrix of B.
func (g *NarrowMatMul) PackedLen() int {
	f := g.chooseFormat()
	if padded := ints.RoundUp(g.N, f.width); f.per > 1 && padded <= 2*g.N {
		words := ints.CeilDiv(g.K, f.per)
		return (words + ints.CeilDiv(words, sliceOf(words, 4))) * padded // with a row for each slice's excess
	}
	return 0
}

// PackAll packs B, for any later NarrowMatMul by it on this tier.
func (g *NarrowMatMul) PackAll(stop par.Stopper, threads int, packed []uint32) error {
	const cols = 256 // a multiple of every panel
	g.format = g.chooseFormat()
	words, across := ints.CeilDiv(g.K, g.format.per), ints.CeilDiv(g.N, cols)
	g.plan = plan{n: g.N, k: words, width: g.format.width, sliceK: sliceOf(words, 4)}
	p, spaces := &g.plan, make([][]uint32, threads)
	return par.For(stop, threads, ints.CeilDiv(words, p.sliceK)*across, 1, func(worker, i, _ int) {
		if spaces[worker] == nil {
			spaces[worker] = make([]uint32, (p.width+1)*p.sliceK)
		}
		from, left := i/across*p.sliceK, i%across*cols
		t := task{left: left, cols: min(cols, g.N-left)}
		blk := narrowBlock{
			NarrowMatMul: g, task: t, b: g.B, padded: ints.RoundUp(t.cols, p.width), panels: packed[p.packedAt(t, from):],
			strip: spaces[worker][:p.sliceK], transposed: spaces[worker][p.sliceK:], bias: packed[g.excessAt(t, from):],
		}
		blk.packB(g.terms(from))
		if g.format.unsignedA {
			blk.cancelExcess(min(p.sliceK, words-from))
		}
	})
}

// excessAt returns where Packed has what cancelExcess gives, for a task's slice of K.
func (g *NarrowMatMul) excessAt(t task, from int) int {
	return (g.plan.k+from/g.plan.sliceK)*g.plan.paddedN() + t.left
}

// Run computes C, unless it is stopped.
func (g *NarrowMatMul) Run(stop par.Stopper, scratch []uint32) error {
	g.shared = cpu.Take(&scratch, g.plan.sharedLen())
	g.scratch = scratch
	return g.plan.run(stop, g)
}

// terms returns the first of the terms in the slice of K that starts at a word, and their number.
func (g *NarrowMatMul) terms(from int) (p, k int) {
	p = from * g.format.per
	return p, min(g.plan.sliceK*g.format.per, g.K-p)
}

// result returns the bytes of a task's block of C.
func (g *NarrowMatMul) result(t task) cpu.Matrix[byte] {
	size := g.resultSize()
	return cpu.View(g.C[t.matrix*g.M*g.N*size:], g.N*size).At(t.top, t.left*size)
}

func (g *NarrowMatMul) pack(worker int, t task) {
	blk := g.block(worker, t)
	blk.panels = g.shared[g.plan.packedAt(t, t.from):]
	blk.packB(g.terms(t.from))
}

func (g *NarrowMatMul) multiply(worker int, t task) {
	blk, p := g.block(worker, t), &g.plan
	if p.splitK {
		blk.sums = cpu.View(g.shared[p.partialAt(t, t.from):], p.paddedN())
	}
	for from := t.from; from < t.to; from += p.sliceK {
		switch {
		case g.Packed != nil:
			blk.panels = g.Packed[p.packedAt(task{left: t.left}, from):]
		case p.sharedB:
			blk.panels = g.shared[p.packedAt(t, from):]
		default:
			blk.packB(g.terms(from))
		}
		blk.addTerms(g.terms(from))
	}
}

func (g *NarrowMatMul) reduce(t task) {
	p, k := &g.plan, For[float32](g.Tier)
	sums := g.shared[p.partialAt(t, 0):][:t.cols]
	floats := mem.Cast[float32](sums)
	for from := p.sliceK; from < p.k; from += p.sliceK {
		more := g.shared[p.partialAt(t, from):][:t.cols]
		if g.Type != Int8 {
			k.Vec.Add(floats, mem.Cast[float32](more), floats)
			continue
		}
		for j, sum := range more {
			sums[j] += sum
		}
	}
	if g.Type != Int8 && len(g.Bias) > 0 {
		k.Vec.Add(floats, floats, g.Bias[t.left:])
	}
	if g.Type != Int8 && g.Activation == activation.ReLU {
		k.epilogue(floats, nil, activation.ReLU)
	}
	g.finish(t, cpu.View(sums, t.cols))
}

func (g *NarrowMatMul) resultSize() int {
	if g.Type == Int8 {
		return 4
	}
	return 2
}

// finish writes a block of C from its sums.
func (g *NarrowMatMul) finish(t task, sums cpu.Matrix[uint32]) {
	if g.ColumnScales != nil {
		g.finishScaled(t, sums)
		return
	}
	c := g.result(t)
	for i := range t.rows {
		row, out := mem.Cast[float32](sums.Row(i, t.cols)), c.Row(i, t.cols*g.resultSize())
		if g.Type == Int8 {
			copy(out, mem.Cast[byte](row))
			continue
		}
		if g.Activation > activation.ReLU {
			vec.For[float32](g.Tier).Activate(row, g.Activation)
		}
		cpu.Narrow(g.Tier, mem.Cast[uint16](out), row, g.Type == BFloat16)
	}
}

var noBias = []float32{0}

func (g *NarrowMatMul) finishScaled(t task, sums cpu.Matrix[uint32]) {
	k, c := vec.For[float32](g.Tier), cpu.View(mem.Cast[float32](g.C), g.N).At(t.top, t.left)
	all := sums.Data[:(t.rows-1)*sums.Stride+t.cols]
	vec.ConvertSlice(g.Tier, mem.Cast[float32](all), mem.Cast[int32](all))
	bias := noBias
	if len(g.Bias) > 0 {
		bias = g.Bias[t.left:][:t.cols]
	}
	floats, ofRows := cpu.View(mem.Cast[float32](all), sums.Stride), g.RowScales[min(t.top, len(g.RowScales)-1):]
	k.MapRows(formula.Affine, t.rows, t.cols, c, vec.Whole(floats), vec.ByRow(ofRows), vec.ByColumn(g.ColumnScales[t.left:][:t.cols]), vec.ByColumn(bias))
	k.ApplyToRows(g.Activation.Function(), c, t.rows, t.cols)
}
