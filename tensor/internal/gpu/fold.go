package gpu

import (
	"math"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
)

// These kernels take x as [outer, n, inner], and give y as [outer, parts, inner].
var (
	// Fold takes y, x, outer, n, inner, parts, the ID of Add, Maximum or Minimum, and
	// a Scalar that multiplies floats. y is float32 if x has 16 bits.
	Fold = prim.Floats("fold", foldFloats[float32], foldFloats[float64]).
		WithEachInteger("fold", foldIntegers[int32], foldIntegers[uint32], foldIntegers[int64], foldIntegers[uint64])
	// SumWide takes y, x, outer, n, inner and parts, and adds narrower integers in 64 bits.
	SumWide = prim.Family{
		array.Int8: prim.Define("sum_wide", kernel.Int8, sumWide[i32]), array.Int32: prim.Define("sum_wide", kernel.Int32, sumWide[i32]),
		array.Int16: prim.Define("sum_wide", kernel.Int16, sumWide[i32]), array.Uint16: prim.Define("sum_wide", kernel.Uint16, sumWide[u32]),
		array.Uint8: sumBytes, array.Bool: sumBytes, array.Uint32: prim.Define("sum_wide", kernel.Uint32, sumWide[u32]),
	}
	sumBytes = prim.Define("sum_wide", kernel.Uint8, sumWide[u32])
	// Find takes y, x, the whole Fold of x, outer, n, inner and parts. It gives the
	// first index at which a part has that value or NaN, or else the greatest int32.
	Find = prim.Floats("find", findFloat[float32], findFloat[float64]).WithIntegers("find", findInteger[uint32], findInteger[uint64])
)

const (
	subgroupTerms = 4096 // in a part that a subgroup folds
	threadTerms   = 64   // in a part that one thread folds
)

// FoldPlan returns the parts and the threads of a Fold or a Find.
func FoldPlan(outer, n, inner int) (parts, threads int) {
	if inner == 1 && n >= kernel.SubgroupSize {
		parts = ints.CeilDiv(n, subgroupTerms)
		return parts, outer * parts * kernel.SubgroupSize
	}
	parts = max(1, ints.CeilDiv(n, threadTerms))
	return parts, outer * parts * inner
}

// folding turns elements V into terms R, and combines those.
type folding[V, R kernel.Number] struct {
	x                      *kernel.Array[V]
	y                      *kernel.Array[R]
	outer, n, inner, parts u32

	neutral func(first u32) R // given where in x the line starts
	term    func(v V, index, line u32) R
	combine func(x, y R) R
	finish  func(R) R
}

// emit gives each part of a contiguous line to a subgroup. Otherwise a thread
// takes every parts'th row, so that neighbours read neighbouring elements.
func (f folding[V, R]) emit(b *builder) {
	b.IfElse(f.inner.EqK(1).And(f.n.GeK(kernel.SubgroupSize)), func() {
		at := b.GlobalID().DivK(kernel.SubgroupSize)
		exists := at.Lt(f.outer.Mul(f.parts))
		line, from := at.Div(f.parts).Min(f.outer.SubK(1)), at.Rem(f.parts).MulK(subgroupTerms)
		start := line.Mul(f.n)
		sum := kernel.NewVar(f.neutral(start))
		end := kernel.Select(exists, f.n.Min(from.AddK(subgroupTerms)), b.U32(0))
		col := from.Add(b.Lane().MulK(MapWidth))
		b.IfElse(f.n.RemK(MapWidth).EqK(0), func() {
			f.add(b, sum, col, end, b.U32(MapWidth*kernel.SubgroupSize), line, func(col u32) []V { return f.x.LoadN(start.Add(col), MapWidth) })
		}, func() {
			f.add(b, sum, col, end, b.U32(MapWidth*kernel.SubgroupSize), line, func(col u32) []V {
				return lanewise(func(j int) V { return f.x.Load(start.Add(col.AddK(j).Min(f.n.SubK(1)))) })
			})
		})
		total := kernel.Reduce(sum.Get(), f.combine)
		b.If(exists.And(b.Lane().EqK(0)), func() { f.y.Store(at, f.finish(total)) })
	}, func() {
		prim.EachThread(b, f.outer.Mul(f.parts).Mul(f.inner), func(at u32) {
			col, rest := at.Rem(f.inner), at.Div(f.inner)
			outer := rest.Div(f.parts)
			first := outer.Mul(f.n).Mul(f.inner).Add(col)
			sum := kernel.NewVar(f.neutral(first))
			f.add(b, sum, rest.Rem(f.parts), f.n, f.parts, outer.Mul(f.inner).Add(col), func(i u32) []V { return f.x.LoadN(first.Add(i.Mul(f.inner)), 1) })
			f.y.Store(at, f.finish(sum.Get()))
		})
	})
}

// add combines into sum, in order, the terms of the elements that load gives at each index of a range.
// Where it is quick to compile, several loads are in flight before the first is used.
func (f folding[V, R]) add(b *builder, sum *kernel.Var[R], from, end, step, line u32, load func(i u32) []V) {
	batch := 1
	if b.HasSubgroups() {
		batch = 8
	}
	b.ForRolled(from, end, step.MulK(batch), func(first u32) {
		loaded := make([][]V, batch)
		for n := range loaded {
			i := first.Add(step.MulK(n))
			loaded[n] = load(kernel.Select(i.Lt(end), i, first))
		}
		for n, values := range loaded {
			for j, v := range values {
				i := first.Add(step.MulK(n)).AddK(j)
				sum.Set(kernel.Select(i.Lt(end), f.combine(sum.Get(), f.term(v, i, line)), sum.Get()))
			}
		}
	})
}

// foldValues is Fold, given what combines two values and what finishes a result.
func foldValues[V prim.Number[V]](b *builder, in, out kernel.Elem[V], extreme func(greatest kernel.Bool, x, y V) V, scaler func() func(V) V) {
	f := folding[V, V]{y: kernel.Buffer(b, out), x: kernel.Buffer(b, in), outer: prim.Param(b), n: prim.Param(b), inner: prim.Param(b), parts: prim.Param(b)}
	id := prim.Param(b)
	adds := id.EqK(formula.Add.ID)
	f.neutral = func(first u32) V { return prim.LoadOr(b, adds.Not(), f.x, first, kernel.Const[V](b, 0)) }
	f.term = func(v V, _, _ u32) V { return v }
	f.combine = func(x, y V) V { return kernel.Select(adds, x.Add(y), extreme(id.EqK(formula.Maximum.ID), x, y)) }
	f.finish = scaler()
	f.emit(b)
}

// accumulatorOf returns the element type of a device float.
func accumulatorOf[T prim.Precision]() kernel.Elem[kernel.Float[T]] {
	if e, ok := any(kernel.Float32).(kernel.Elem[kernel.Float[T]]); ok {
		return e
	}
	return any(kernel.Float64).(kernel.Elem[kernel.Float[T]])
}

func foldFloats[T prim.Precision](b *builder, e kernel.Elem[kernel.Float[T]]) {
	foldValues(b, e, accumulatorOf[T](), func(greatest kernel.Bool, x, y kernel.Float[T]) kernel.Float[T] {
		return kernel.Select(y.IsNaN().Or(x.IsNaN().Not().And(x.Lt(y).Xor(greatest.Not()))), y, x)
	}, func() func(kernel.Float[T]) kernel.Float[T] { return prim.ScalarParam[T](b).Mul })
}

func foldIntegers[T integral](b *builder, e kernel.Elem[kernel.Int[T]]) {
	foldValues(b, e, e, func(greatest kernel.Bool, x, y kernel.Int[T]) kernel.Int[T] {
		return kernel.Select(greatest, x.Max(y), x.Min(y))
	}, func() func(kernel.Int[T]) kernel.Int[T] {
		prim.ScalarParam[float32](b)
		return func(x kernel.Int[T]) kernel.Int[T] { return x }
	})
}

func sumWide[V kernel.Number](b *builder, e kernel.Elem[V]) {
	folding[V, kernel.U64]{
		y: kernel.Buffer(b, kernel.Uint64), x: kernel.Buffer(b, e), outer: prim.Param(b), n: prim.Param(b), inner: prim.Param(b), parts: prim.Param(b),
		neutral: func(u32) kernel.U64 { return kernel.Const[kernel.U64](b, 0) },
		term:    func(v V, _, _ u32) kernel.U64 { return kernel.Convert[kernel.U64](v) },
		combine: kernel.U64.Add,
		finish:  func(sum kernel.U64) kernel.U64 { return sum },
	}.emit(b)
}

func findFirst[V kernel.Number](b *builder, in, wide kernel.Elem[V], matches func(v, winner V) kernel.Bool) {
	y, x, winners := kernel.Buffer(b, kernel.Int32), kernel.Buffer(b, in), kernel.Buffer(b, wide)
	none := b.I32(math.MaxInt32)
	folding[V, i32]{
		x: x, y: y, outer: prim.Param(b), n: prim.Param(b), inner: prim.Param(b), parts: prim.Param(b),
		neutral: func(u32) i32 { return none },
		term: func(v V, index, line u32) i32 {
			return kernel.Select(matches(v, winners.Load(line)), kernel.Convert[i32](index), none)
		},
		combine: i32.Min,
		finish:  func(index i32) i32 { return index },
	}.emit(b)
}

func findFloat[T prim.Precision](b *builder, e kernel.Elem[kernel.Float[T]]) {
	findFirst(b, e, accumulatorOf[T](), func(v, winner kernel.Float[T]) kernel.Bool {
		return v.IsNaN().Or(v.Eq(winner).And(winner.IsNaN().Not()))
	})
}

func findInteger[T integral](b *builder, e kernel.Elem[kernel.Int[T]]) {
	findFirst(b, e, e, kernel.Int[T].Eq)
}
