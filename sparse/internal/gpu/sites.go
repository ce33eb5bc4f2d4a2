package gpu

import (
	"math"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// The kernels here have a thread for each of n sites, which are four int32s.

type sites struct{ *kernel.Array[i32] }

func sitesBuffer(b *builder) sites { return sites{kernel.Buffer(b, kernel.Int32)} }

func (s sites) get(row u32) []i32     { return s.LoadN(row.MulK(4), 4) }
func (s sites) set(row u32, to []i32) { s.StoreN(row.MulK(4), to) }

// less reports whether site x comes before y.
func less(x, y []i32) kernel.Bool {
	result := x[3].Lt(y[3])
	for axis := 2; axis >= 0; axis-- {
		result = x[axis].Lt(y[axis]).Or(x[axis].Eq(y[axis]).And(result))
	}
	return result
}

// floorDiv divides by a positive number.
func floorDiv(x, by i32) i32 {
	sign := x.ShrK(31)
	return x.Xor(sign).Div(by).Xor(sign)
}

// How sites may fall short of being distinct and in ascending order.
const (
	Repeated = 1 + iota
	Unsorted
)

// SiteBounds takes a survey, coords and n. It widens the box in the survey's
// first 8 words to hold the sites, and raises the ninth to Repeated or Unsorted.
var SiteBounds = kernel.New("site_bounds", prim.GroupSize, func(b *builder) {
	survey, coords, n := kernel.Buffer(b, kernel.Int32), sitesBuffer(b), prim.Param(b)
	i := b.GlobalID().Min(n.SubK(1)) // spare threads repeat the last site
	s := coords.get(i)
	previous := coords.get(prim.Previous(b, i))
	// A workgroup gathers its own first, since atomics on one word of a buffer take turns.
	const words = 9
	own, id := kernel.Shared(b, kernel.Int32, words), b.ThreadID()
	b.If(id.LtK(words), func() { own.Store(id, kernel.Select(id.LtK(4), b.I32(math.MaxInt32), b.I32(math.MinInt32))) })
	b.Barrier()
	disorder := kernel.Select(less(s, previous), b.I32(Unsorted), kernel.Select(i.EqK(0).Or(less(previous, s)), b.I32(0), b.I32(Repeated)))
	for axis, v := range append(s, disorder) {
		least, most := kernel.Reduce(v, i32.Min), kernel.Reduce(v, i32.Max)
		b.If(b.Lane().EqK(0), func() {
			if axis < len(s) {
				kernel.AtomicMin(own, b.U32(axis), least)
			}
			kernel.AtomicMax(own, b.U32(4+axis), most)
		})
	}
	b.Barrier()
	b.If(id.LtK(4), func() { kernel.AtomicMin(survey, id, own.Load(id)) })
	b.If(id.GeK(4).And(id.LtK(words)), func() { kernel.AtomicMax(survey, id, own.Load(id)) })
})

// SiteKeys takes keys, coords, order, n, whether to start the order, and for each axis a corner
// and a factor. It sets keys[i] = Σ (coords[order[i]] − corner)·factor.
var SiteKeys = kernel.New("site_keys", prim.GroupSize, func(b *builder) {
	keys, coords, order, n := kernel.Buffer(b, kernel.Int32), sitesBuffer(b), prim.WordBuffer(b), prim.Param(b)
	starts := prim.Param(b).NeK(0)
	var corner, factor [4]i32
	for axis := range corner {
		corner[axis], factor[axis] = kernel.Param[i32](b), kernel.Param[i32](b)
	}
	prim.EachThread(b, n, func(i u32) {
		b.If(starts, func() { order.Store(i, i) })
		key := b.I32(0)
		for axis, v := range coords.get(order.Load(i)) {
			key = key.Add(v.Sub(corner[axis]).Mul(factor[axis]))
		}
		keys.Store(i, key)
	})
})

// rises reports whether site i is the first, or above the one before.
func (s sites) rises(b *builder, i u32) kernel.Bool {
	return i.EqK(0).Or(less(s.get(prim.Previous(b, i)), s.get(i)))
}

// CheckAscending takes a fault, coords and n. It lowers the fault to the first
// site that is not above the one before.
var CheckAscending = kernel.New("check_ascending", prim.GroupSize, func(b *builder) {
	fault, coords := prim.WordBuffer(b), sitesBuffer(b)
	prim.EachThread(b, prim.Param(b), func(i u32) {
		b.If(coords.rises(b, i).Not(), func() { kernel.AtomicMin(fault, b.U32(0), i) })
	})
})

// CheckPermutation takes a fault, n zeros, order and n. It lowers the fault
// unless order has each row once.
var CheckPermutation = kernel.New("check_permutation", prim.GroupSize, func(b *builder) {
	fault, seen, order, n := prim.WordBuffer(b), prim.WordBuffer(b), prim.WordBuffer(b), prim.Param(b)
	prim.EachThread(b, n, func(i u32) {
		row := order.Load(i)
		again := kernel.AtomicExchange(seen, row.Min(n.SubK(1)), b.U32(1)).NeK(0)
		b.If(row.Ge(n).Or(again), func() { kernel.AtomicMin(fault, b.U32(0), i) })
	})
})

// GatherSites takes y, coords, order and n, and sets y[i] = coords[order[i]].
var GatherSites = kernel.New("gather_sites", prim.GroupSize, func(b *builder) {
	y, coords, order := sitesBuffer(b), sitesBuffer(b), prim.WordBuffer(b)
	prim.EachThread(b, prim.Param(b), func(i u32) { y.set(i, coords.get(order.Load(i))) })
})

// DivideArgs is the arguments of DivideSites.
type DivideArgs[B, I, U any] struct {
	Y, Coords, Outside B // Outside is set if a site is not within Least and Most
	N, Levels          U
	Batches            I // is added to the batch index for each further level
	Stride             [3]I
	Least, Most        [4]I
}

// DivideSites sets the N rows of each level of Y to floor(site / stride) of the level before.
var DivideSites = kernel.New("divide_sites", prim.GroupSize, func(b *builder) {
	args := kernel.Args[DivideArgs[kernel.Slot, i32, u32]](b)
	y, coords, outside := sites{kernel.BufferAt(args.Y, kernel.Int32)}, sites{kernel.BufferAt(args.Coords, kernel.Int32)}, kernel.BufferAt(args.Outside, kernel.Uint32)
	prim.EachThread(b, args.N, func(i u32) {
		s := prim.Zeros[i32](b, 4)
		s.Set(coords.get(i))
		for axis, v := range s.Get() {
			b.If(v.Lt(args.Least[axis]).Or(v.Gt(args.Most[axis])), func() { kernel.AtomicOr(outside, b.U32(0), b.U32(1)) })
		}
		b.For(args.Levels, func(level u32) {
			for axis, stride := range args.Stride {
				s[axis+1].Set(floorDiv(s[axis+1].Get(), stride))
			}
			y.set(level.Mul(args.N).Add(i), s.Get())
			s[0].Set(s[0].Get().Add(args.Batches))
		})
	})
})

// MarkDistinct takes marks, sorted sites and n, and marks with 1 the first of
// each run of equal sites.
var MarkDistinct = kernel.New("mark_distinct", prim.GroupSize, func(b *builder) {
	marks, sorted := prim.WordBuffer(b), sitesBuffer(b)
	prim.EachThread(b, prim.Param(b), func(i u32) { marks.Store(i, kernel.Convert[u32](sorted.rises(b, i))) })
})

// CountLevels takes ends, the scanned marks, their sum, n and the levels, which have n marks
// each. It sets ends[1+l] to the number of marks up to the end of level l.
var CountLevels = kernel.New("count_levels", 1, func(b *builder) {
	ends, places, sum, n, levels := prim.WordBuffer(b), prim.WordBuffer(b), prim.WordBuffer(b), prim.Param(b), prim.Param(b)
	b.ForStep(b.U32(1), levels, b.U32(1), func(level u32) { ends.Store(level, places.Load(level.Mul(n))) })
	ends.Store(levels, sum.Load(b.U32(0)))
})

// KeepDistinct takes y, its rows, the scanned marks, the sorted sites, n, a level and the batches
// of DivideArgs. It copies the level's marked sites to y, and numbers them.
var KeepDistinct = kernel.New("keep_distinct", prim.GroupSize, func(b *builder) {
	y, rows, places, sorted := sitesBuffer(b), prim.WordBuffer(b), prim.WordBuffer(b), sitesBuffer(b)
	n, level, batches := prim.Param(b), prim.Param(b), prim.Param(b)
	prim.EachThread(b, n, func(i u32) {
		first := level.Mul(n)
		b.If(sorted.rises(b, first.Add(i)), func() {
			row, s := places.Load(first.Add(i)).Sub(places.Load(first)), sorted.get(first.Add(i))
			s[0] = s[0].Sub(kernel.Bitcast[i32](level.Mul(batches)))
			y.set(row, s)
			rows.Store(row, row)
		})
	})
})
