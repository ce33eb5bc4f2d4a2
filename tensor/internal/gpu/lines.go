package gpu

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
)

// These kernels work on each line along the middle axis of [outer, n, inner].
// After their buffers they take outer·inner, n and inner, and run on LineGroups.
var (
	// Softmax takes y and x, and last whether to give the logarithm.
	Softmax = prim.Floats("softmax", softmaxLine[float32], softmaxLine[float64])
	// SoftmaxBackward takes dx, grad and y, and last whether y is the logarithm.
	SoftmaxBackward = prim.Floats("softmax_backward", softmaxBackwardLine[float32], softmaxBackwardLine[float64])
	// Norm takes y, x, weight and bias, and last whether it is centred, eps as a
	// Scalar, and whether there is a weight and a bias.
	Norm = prim.Floats("norm", normLine[float32], normLine[float64])
	// NormBackward takes dx, the terms of the weight's gradient, grad, x and weight,
	// and last what Norm does but for the bias.
	NormBackward = prim.Floats("norm_backward", normBackwardLine[float32], normBackwardLine[float64])
)

const (
	// A line of more than subgroupLine elements gets a workgroup, and any other a subgroup.
	subgroupLine = 512
)

// LineGroups returns the workgroups for so many lines of n elements.
func LineGroups(lines, n int) int {
	if n > subgroupLine {
		return lines
	}
	return ints.CeilDiv(lines, prim.Subgroups)
}

// lineTeam is the threads that work on one line.
type lineTeam[T prim.Precision] struct {
	b                      *builder
	n, stride, start       u32
	member, members        u32
	exists, whole, vectors kernel.Bool
	shared                 *kernel.Array[kernel.Float[T]]
	held                   *heldLine[T] // or nil
}

// heldLine is a thread's stretches of a line, in registers.
type heldLine[T prim.Precision] struct {
	cols    []u32
	values  map[*kernel.Array[kernel.Float[T]]][][]kernel.Float[T]
	current int // the stretch that each is at
}

func newLineTeam[T prim.Precision](b *builder) *lineTeam[T] {
	lines, n, inner := prim.Param(b), prim.Param(b), prim.Param(b)
	t := &lineTeam[T]{b: b, n: n, stride: inner, whole: n.GtK(subgroupLine), shared: kernel.Shared(b, accumulatorOf[T](), prim.Subgroups)}
	line := kernel.Select(t.whole, b.GroupID(), b.GlobalID().DivK(kernel.SubgroupSize))
	t.member, t.members = kernel.Select(t.whole, b.ThreadID(), b.Lane()), kernel.Select(t.whole, b.U32(prim.GroupSize), b.U32(kernel.SubgroupSize))
	t.exists, t.vectors = line.Lt(lines), inner.EqK(1).And(n.AndK(MapWidth-1).EqK(0))
	t.start = line.Div(inner).Mul(n).Mul(inner).Add(line.Rem(inner))
	return t
}

// over runs a kernel's passes over its line in some arrays. On a device that compiles
// a second copy of them quickly, a short line of whole vectors is read once, into registers.
func (t *lineTeam[T]) over(passes func(), arrays ...*kernel.Array[kernel.Float[T]]) {
	const stretches = 4
	b := t.b
	if !b.HasSubgroups() {
		passes()
		return
	}
	b.IfElse(t.vectors.And(t.n.GtK(0)).And(t.n.Le(t.members.MulK(stretches*MapWidth))).Not(), passes, func() {
		start := kernel.Select(t.exists, t.start, b.U32(0))
		t.vectors, t.held = b.Bool(true), &heldLine[T]{values: map[*kernel.Array[kernel.Float[T]]][][]kernel.Float[T]{}}
		for i := range stretches {
			col := t.member.Add(t.members.MulK(i)).MulK(MapWidth)
			t.held.cols = append(t.held.cols, col)
			for _, a := range arrays {
				t.held.values[a] = append(t.held.values[a], a.LoadN(start.Add(col.Min(t.n.SubK(MapWidth))), MapWidth))
			}
		}
		passes()
	})
}

// each runs body on the first column of each of the thread's stretches.
func (t *lineTeam[T]) each(body func(col u32)) {
	end := kernel.Select(t.exists, t.n, t.b.U32(0))
	if t.held == nil {
		t.b.ForStep(t.member.MulK(MapWidth), end, t.members.MulK(MapWidth), body)
		return
	}
	for i, col := range t.held.cols {
		t.held.current = i
		t.b.If(col.Lt(end), func() { body(col) })
	}
}

// loadFrom returns a stretch, in which the line's last element stands for any past it.
func (t *lineTeam[T]) loadFrom(a *kernel.Array[kernel.Float[T]], start, col u32) []kernel.Float[T] {
	at := lanewise(func(j int) u32 { return start.Add(col.AddK(j).Min(t.n.SubK(1)).Mul(t.stride)) })
	return loadSpread(t.b, a, stretchPlace{at, t.vectors})
}

func (t *lineTeam[T]) load(a *kernel.Array[kernel.Float[T]], col u32) []kernel.Float[T] {
	if t.held != nil {
		return slices.Clone(t.held.values[a][t.held.current])
	}
	return t.loadFrom(a, t.start, col)
}

// loadParameter returns a stretch of a weight or bias, or a fallback if there is none.
func (t *lineTeam[T]) loadParameter(a *kernel.Array[kernel.Float[T]], present, col u32, fallback float64) []kernel.Float[T] {
	values := prim.Zeros[kernel.Float[T]](t.b, MapWidth)
	values.Set(lanewise(func(int) kernel.Float[T] { return prim.ConstantOf[T](t.b, fallback) }))
	t.b.If(present.NeK(0), func() { values.Set(t.loadFrom(a, t.b.U32(0), col)) })
	return values.Get()
}

func (t *lineTeam[T]) store(a *kernel.Array[kernel.Float[T]], col u32, value func(j int) kernel.Float[T]) {
	values := lanewise(value)
	t.b.IfElse(t.vectors, func() { a.StoreN(t.start.Add(col), values) }, func() {
		for j, v := range values {
			t.b.If(col.AddK(j).Lt(t.n), func() { a.Store(t.start.Add(col.AddK(j).Mul(t.stride)), v) })
		}
	})
}

// fold combines the terms of the whole line, and gives every member the result.
func (t *lineTeam[T]) fold(neutral float64, combine func(x, y kernel.Float[T]) kernel.Float[T], terms func(col u32) []kernel.Float[T]) kernel.Float[T] {
	b := t.b
	total := kernel.NewVar(prim.ConstantOf[T](b, neutral))
	t.each(func(col u32) {
		v := terms(col)
		for j := 1; j < MapWidth; j++ {
			v[j] = kernel.Select(t.vectors.Or(col.AddK(j).Lt(t.n)), v[j], prim.ConstantOf[T](b, neutral))
		}
		total.Set(combine(total.Get(), combine(combine(v[0], v[1]), combine(v[2], v[3]))))
	})
	total.Set(kernel.Reduce(total.Get(), combine))
	b.If(t.whole, func() {
		b.If(b.Lane().EqK(0), func() { t.shared.Store(b.SubgroupID(), total.Get()) })
		b.Barrier()
		all := t.shared.Load(b.U32(0))
		for i := 1; i < prim.Subgroups; i++ {
			all = combine(all, t.shared.Load(b.U32(i)))
		}
		total.Set(all)
		b.Barrier()
	})
	return total.Get()
}

func (t *lineTeam[T]) sum(terms func(col u32) []kernel.Float[T]) kernel.Float[T] {
	return t.fold(0, kernel.Float[T].Add, terms)
}

func (t *lineTeam[T]) mean(terms func(col u32) []kernel.Float[T]) kernel.Float[T] {
	return t.sum(terms).Div(kernel.Convert[kernel.Float[T]](t.n))
}

// softmaxSums returns a line's greatest element, and the sum of exp(x − that).
func (t *lineTeam[T]) softmaxSums(x *kernel.Array[kernel.Float[T]]) (most, total kernel.Float[T]) {
	type F = kernel.Float[T]
	lowest := -math.MaxFloat32
	if prim.IsDouble[T]() {
		lowest = -math.MaxFloat64
	}
	most = t.fold(lowest, F.Max, func(col u32) []F { return t.load(x, col) })
	return most, t.sum(func(col u32) []F {
		v := t.load(x, col)
		return lanewise(func(j int) F { return v[j].Sub(most).Exp() })
	})
}

func softmaxLine[T prim.Precision](b *builder, e kernel.Elem[kernel.Float[T]]) {
	type F = kernel.Float[T]
	y, x, t := kernel.Buffer(b, e), kernel.Buffer(b, e), newLineTeam[T](b)
	logarithm := prim.Param(b).NeK(0)
	t.over(func() {
		most, total := t.softmaxSums(x)
		shift, scale := total.Log(), prim.ConstantOf[T](b, 1).Div(total)
		t.each(func(col u32) {
			v := t.load(x, col)
			b.IfElse(logarithm,
				func() { t.store(y, col, func(j int) F { return v[j].Sub(most).Sub(shift) }) },
				func() { t.store(y, col, func(j int) F { return v[j].Sub(most).Exp().Mul(scale) }) })
		})
	}, x)
}

func softmaxBackwardLine[T prim.Precision](b *builder, e kernel.Elem[kernel.Float[T]]) {
	type F = kernel.Float[T]
	dx, grad, y, t := kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e), newLineTeam[T](b)
	logarithm := prim.Param(b).NeK(0)
	t.over(func() {
		total := t.sum(func(col u32) []F {
			g, v := t.load(grad, col), t.load(y, col)
			return lanewise(func(j int) F { return kernel.Select(logarithm, g[j], g[j].Mul(v[j])) })
		})
		t.each(func(col u32) {
			g, v := t.load(grad, col), t.load(y, col)
			t.store(dx, col, func(j int) F {
				return kernel.Select(logarithm, prim.Evaluate(b, formula.SubExpMul, g[j], v[j], total), prim.Evaluate(b, formula.SubMul, g[j], total, v[j]))
			})
		})
	}, grad, y)
}

// normalised returns a loader of x's line with a mean square of 1, and what scaled it.
// The mean is taken about the first element, so a line of equal values gives exactly 0.
func (t *lineTeam[T]) normalised(x *kernel.Array[kernel.Float[T]], centred kernel.Bool, eps kernel.Float[T]) (func(col u32) []kernel.Float[T], kernel.Float[T]) {
	type F = kernel.Float[T]
	b := t.b
	zero, one := prim.ConstantOf[T](b, 0), prim.ConstantOf[T](b, 1)
	origin, mean := prim.LoadOr(b, centred.And(t.exists), x, t.start, zero), kernel.NewVar(zero)
	deviations := func(f func(F) F) func(col u32) []F {
		return func(col u32) []F {
			v := t.load(x, col)
			return lanewise(func(j int) F { return f(v[j].Sub(origin).Sub(mean.Get())) })
		}
	}
	b.If(centred, func() { mean.Set(t.mean(deviations(func(d F) F { return d }))) })
	meanSquare := func(team *lineTeam[T], factor F) F {
		squares := deviations(func(d F) F { return d.Mul(factor).Mul(d.Mul(factor)) })
		return team.mean(squares).Add(eps.Mul(factor).Mul(factor))
	}

	// Only a line whose squares overflow or underflow is read again, times a power of two.
	least, lift := 0x1p-100, 0x1p80
	if prim.IsDouble[T]() {
		least, lift = 0x1p-900, 0x1p600
	}
	plain, again := meanSquare(t, one), *t
	outOfRange := plain.IsInf().Or(plain.LtK(least))
	again.exists = t.exists.And(outOfRange)
	factor := kernel.Select(outOfRange, kernel.Select(plain.IsInf(), prim.ConstantOf[T](b, 1/lift), prim.ConstantOf[T](b, lift)), one)
	scale := one.Div(kernel.Select(outOfRange, meanSquare(&again, factor), plain).Sqrt())
	return deviations(func(d F) F { return d.Mul(factor).Mul(scale) }), scale.Mul(factor)
}

func normLine[T prim.Precision](b *builder, e kernel.Elem[kernel.Float[T]]) {
	y, x, weight, bias, t := kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e), newLineTeam[T](b)
	centred, eps, hasWeight, hasBias := prim.Param(b).NeK(0), prim.ScalarParam[T](b), prim.Param(b), prim.Param(b)
	t.over(func() {
		unit, _ := t.normalised(x, centred, eps)
		t.each(func(col u32) {
			u, w, shift := unit(col), t.loadParameter(weight, hasWeight, col, 1), t.loadParameter(bias, hasBias, col, 0)
			t.store(y, col, func(j int) kernel.Float[T] { return u[j].FMA(w[j], shift[j]) })
		})
	}, x)
}

func normBackwardLine[T prim.Precision](b *builder, e kernel.Elem[kernel.Float[T]]) {
	type F = kernel.Float[T]
	dx, terms, grad, x, weight := kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e)
	t := newLineTeam[T](b)
	centred, eps, hasWeight := prim.Param(b).NeK(0), prim.ScalarParam[T](b), prim.Param(b)
	t.over(func() {
		unit, scale := t.normalised(x, centred, eps)
		weighted := func(col u32) []F {
			g, w := t.load(grad, col), t.loadParameter(weight, hasWeight, col, 1)
			return lanewise(func(j int) F { return g[j].Mul(w[j]) })
		}
		mean := kernel.NewVar(prim.ConstantOf[T](b, 0))
		b.If(centred, func() { mean.Set(t.mean(weighted)) })
		along := t.mean(func(col u32) []F {
			g, u := weighted(col), unit(col)
			return lanewise(func(j int) F { return g[j].Mul(u[j]) })
		})
		t.each(func(col u32) {
			g, w, u := t.load(grad, col), weighted(col), unit(col)
			t.store(dx, col, func(j int) F { return prim.Evaluate(b, formula.Project, w[j].Sub(mean.Get()), u[j], along, scale) })
			t.store(terms, col, func(j int) F { return g[j].Mul(u[j]) })
		})
	}, grad, x)
}
