package gpu

import (
	"math"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// A device takes the first of these shapes that it can. They take keys in tiles of different lengths, and so round differently.
var (
	wideFlash      = flashShape{"", 4, 32, false}
	warpgroupFlash = flashShape{"_wgmma", 8, 16, true}
	// narrowFlash is for devices with little workgroup memory. It keeps the queries in registers.
	narrowFlash = flashShape{"_narrow", 4, 16, false}

	flashForward = newFlashFamily("flash", forwardOnTiles, warpgroupFlash, wideFlash, narrowFlash)
)

// forward is a workgroup's state as it goes through the keys.
type forward struct {
	flash
	sums          *kernel.Tile
	owned         []u32               // the lane's rows
	peaks, totals prim.Variables[f32] // of each: the highest score so far, and the lane's part of the total weight
	nearest       u32
	viewers       func(rows []u32) []viewer
}

func forwardOnTiles(f flash) {
	b, narrow := f.b, f.flashShape == narrowFlash
	b.Require(narrow != b.HasAsyncCopy(), "another shape of attention")
	b.Occupancy(2)
	args := kernel.Args[forwardArgs[kernel.Slot, u32, f32]](b)
	f.place(args.Problem, args.Problem.Rows, true)

	p := forward{flash: f, sums: f.newTile(f.dim), nearest: f.nearest(f.top, f.rows()), viewers: f.ownViewers()}
	p.owned, _ = f.places(p.sums, b.U32(0))
	p.peaks, p.totals = prim.Zeros[f32](b, len(p.owned)), prim.Zeros[f32](b, len(p.owned))
	for _, peak := range p.peaks {
		peak.Set(b.F32(lowestScore))
	}
	if f.warpgroups {
		p.streamOverlapped()
	} else {
		p.stream()
	}
	b.WaitCopies(0) // of the queries, if there was no key

	results, factors := newSoftmaxSums(args.LSE, args.Total), make([]f32, len(p.owned))
	for i, row := range p.owned {
		total := kernel.ReduceRow(p.totals[i].Get(), f32.Add).MulK(math.Exp2(-f.lift()))
		factors[i] = results.finish(b, f.leads(row, f.Rows), f.index.Mul(f.Rows).Add(row), p.peaks[i].Get(), total).MulK(math.Exp2(-f.lift()))
	}
	f.mark(redoMarks{kernel.BufferAt(args.Redo, kernel.Float32), b.U32(0)}, p.sums, f.Rows, f.store(f.queriesOf(kernel.BufferAt(args.Y, f.e), f.index), p.sums, factors))
}

// stream adds up the weighted values, a tile of keys at a time.
func (p forward) stream() {
	b, zero := p.b, p.b.U32(0)
	var keys, values prim.Panel[f32]
	var multiply func(scores *kernel.Tile, keys kernel.Matrix, prefetch func())
	if p.flashShape == narrowFlash {
		panels := p.panels(0, p.streamed(0, 16))
		keys, values = panels[0], panels[1]
		passage := keys // the queries pass through both panels
		passage.Rows = p.rows()
		p.load(passage, zero, p.queriesOf(p.q, p.index), p.top)
		b.Barrier()
		queries := p.sums.LoadFactor(p.own(passage), p.dim)
		b.Barrier()
		multiply = func(scores *kernel.Tile, keys kernel.Matrix, prefetch func()) {
			scores.MulAddFactor(queries, keys, prefetch)
		}
	} else {
		panels := p.panels(1, min(p.streamed(p.rows(), 32), 48*128/p.dim)) // more scores would spill
		keys, values = panels[1], panels[2]
		p.load(panels[0], zero, p.queriesOf(p.q, p.index), p.top)
		multiply = func(scores *kernel.Tile, keys kernel.Matrix, prefetch func()) {
			scores.MulAddWhile(p.own(panels[0]), keys, p.dim, prefetch)
		}
	}
	prim.Pipeline(b, 2, p.slices(keys), func(slice, stage u32) {
		p.load(keys, stage, p.keysOf(p.k, p.index), slice.MulK(keys.Rows))
		p.load(values, stage, p.keysOf(p.v, p.index), slice.MulK(keys.Rows))
	}, func(slice, stage u32, prefetch func()) {
		scores := p.newTile(keys.Rows)
		multiply(scores, keys.View(stage, true), prefetch)
		p.weigh(scores, scores, slice.MulK(keys.Rows), keys.Rows, func(decays []f32) { p.rescale(p.sums, decays) })
		p.addWeighted(p.sums, scores, scores.Get(), values.View(stage, false))
	})
}

// streamOverlapped is stream for products that run beside other instructions. The values lag a
// tile behind the keys, so that one tile's weights are made while those before them are
// multiplied, as in FlashAttention-3 (Shah and others, 2024).
func (p forward) streamOverlapped() {
	b, zero := p.b, p.b.U32(0)
	if p.dim > 64 {
		b.KeepRegisters()
	}
	panels := p.panels(1, p.dim*(5-p.terms())/4) // more scores would spill
	queries, keys, values := panels[0], panels[1], panels[2]
	n, weights, decays := p.slices(keys), p.newTile(keys.Rows), prim.Zeros[f32](b, len(p.owned))
	load := func(panel prim.Panel[f32], array *kernel.Array[f32], slice u32) {
		b.If(slice.Lt(n), func() { p.load(panel, slice.AndK(1), p.keysOf(array, p.index), slice.MulK(keys.Rows)) })
	}
	arrive := func() {
		b.CommitCopies()
		b.WaitCopies(0)
		b.Barrier()
	}
	score := func(slice u32, meanwhile func()) (weigh func()) {
		scores := p.newTile(keys.Rows)
		scores.MulAddWhile(p.own(queries), keys.View(slice.AndK(1), true), p.dim, func() {
			load(keys, p.k, slice.AddK(1))
			load(values, p.v, slice)
			meanwhile()
		})
		return func() { p.weigh(weights, scores, slice.MulK(keys.Rows), keys.Rows, decays.Set) }
	}
	rescale := func() { p.rescale(p.sums, decays.Get()) }

	b.If(n.GtK(0), func() {
		p.load(queries, zero, p.queriesOf(p.q, p.index), p.top)
		load(keys, p.k, zero)
		arrive()
		score(zero, func() {})()
		b.ForRolled(b.U32(1), n, b.U32(1), func(slice u32) {
			factor := weights.Factor(weights.Get(), p.terms())
			arrive()
			weigh := score(slice, rescale)
			p.sums.MulAddFactor(factor, values.View(slice.SubK(1).AndK(1), false), weigh)
		})
		rescale()
		arrive()
		p.addWeighted(p.sums, weights, weights.Get(), values.View(n.SubK(1).AndK(1), false))
	})
}

// slices returns how many of a panel's tiles hold keys that the workgroup sees.
func (p forward) slices(keys prim.Panel[f32]) u32 {
	return prim.CeilDiv(p.furthest(p.top, p.rows()), keys.Rows)
}

// weigh sets the weights from t, the products with n keys from first on. It shrinks
// the totals to the new peaks, and gives shrink the factors by which the sums must follow.
func (p forward) weigh(weights, t *kernel.Tile, first u32, n int, shrink func(decays []f32)) {
	b, decays, quick := p.b, make([]f32, len(p.peaks)), p.isQuick(p.nearest, first, n)
	b.If(quick.Not(), func() {
		_, cols := p.places(t, first)
		p.toScores(t, p.viewers(p.owned), cols, false)
	})
	scale, lift := kernel.Select(quick, p.Scale, b.F32(1)), b.F32(p.lift())
	for i, row := range t.Get() {
		old := p.peaks[i].Get()
		p.peaks[i].Set(old.Max(greatest(row).Mul(scale)))
		decays[i] = weight(old.Sub(p.peaks[i].Get()), b.F32(math.Log2E), b.F32(0))
		p.totals[i].Set(p.totals[i].Get().Mul(decays[i]))
	}
	shrink(decays)
	peaks := p.peaks.Get()
	raise := func(power func(peak, x f32) f32) func() {
		return func() {
			values := t.Get()
			for i, row := range values {
				for j, x := range row {
					row[j] = power(peaks[i], x)
					p.totals[i].Set(p.totals[i].Get().Add(row[j]))
				}
			}
			weights.Set(values)
		}
	}
	// Without a branch around the powers, the compiler would wait for a running product before them.
	b.IfElse(quick,
		raise(func(peak, x f32) f32 { return weight(x, p.Scale.MulK(math.Log2E), quickOffset(b, peak, lift)) }),
		raise(func(peak, x f32) f32 { return weight(x.Sub(peak), b.F32(math.Log2E), lift) }))
}
