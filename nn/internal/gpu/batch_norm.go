package gpu

import (
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
)

// Batch norm of [rows, channels], where the channels are whole quads. A workgroup has a strip of
// the channels in a run of the rows. It writes two sums for each channel, and every workgroup
// of the next kernel adds up those of its own strip, so that no launch does only that.
const (
	stripLanes = 8
	stripWidth = stripLanes * prim.Quad
	stripRows  = prim.GroupSize / stripLanes
	rowsAtOnce = 4 // for each thread
)

type (
	f32  = kernel.F32
	quad = []f32
)

// Strips is how a matrix is shared out, and what every kernel of it reads.
type Strips[B, U any] struct {
	X                    B
	Rows, Channels, Runs U
}

// StripsOf also returns the number of workgroups. The shape alone fixes them, and so the order of the sums.
func StripsOf[B any](x B, rows, channels int) (_ Strips[B, int], groups int) {
	const enoughGroups = 256
	strips := ints.CeilDiv(channels, stripWidth)
	runs := min(ints.CeilDiv(rows, rowsAtOnce*stripRows), ints.CeilDiv(enoughGroups, strips))
	return Strips[B, int]{x, rows, channels, runs}, runs * strips
}

func floats(slot kernel.Slot) *kernel.Array[f32] { return kernel.BufferAt(slot, kernel.Float32) }

type strip struct {
	Strips[kernel.Slot, u32]
	b           *builder
	x           *kernel.Array[f32]
	run, column u32 // past the last channel, a thread repeats the last quad
	exists      kernel.Bool
}

func newStrip(b *builder, e kernel.Elem[f32], args Strips[kernel.Slot, u32]) strip {
	strips := prim.CeilDiv(args.Channels, stripWidth)
	column := b.GroupID().Rem(strips).MulK(stripWidth).Add(b.ThreadID().RemK(stripLanes).MulK(prim.Quad))
	return strip{args, b, kernel.BufferAt(args.X, e), b.GroupID().Div(strips), column.Min(args.Channels.SubK(prim.Quad)), column.Lt(args.Channels)}
}

func (s strip) ofChannels(slot kernel.Slot) quad {
	return floats(slot).LoadN(s.column, prim.Quad)
}

// setChannels writes the strip's values once.
func (s strip) setChannels(slot kernel.Slot, values quad) {
	s.storeOnce(floats(slot), s.column, values)
}

func (s strip) storeOnce(to *kernel.Array[f32], at u32, values quad) {
	s.b.If(s.exists.And(s.run.EqK(0)).And(s.b.ThreadID().LtK(stripLanes)), func() { to.StoreN(at, values) })
}

// each visits the thread's quads of x, and of other matrices, which are zeros unless they are present.
func (s strip) each(others []*kernel.Array[f32], present []kernel.Bool, visit func(at u32, x quad, others []quad)) {
	b := s.b
	b.ForRolled(s.run.MulK(rowsAtOnce*stripRows).Add(b.ThreadID().DivK(stripLanes)), s.Rows, s.Runs.MulK(rowsAtOnce*stripRows), func(first u32) {
		var visits []func()
		for i := range rowsAtOnce { // the loads go first, so that they are in flight together
			row := first.AddK(i * stripRows)
			at := row.Min(s.Rows.SubK(1)).Mul(s.Channels).Add(s.column)
			x, values := s.x.LoadN(at, prim.Quad), make([]prim.Variables[f32], len(others))
			for j, other := range others {
				values[j] = prim.Zeros[f32](b, prim.Quad)
				b.If(present[j], func() { values[j].Set(other.LoadN(at, prim.Quad)) })
			}
			visits = append(visits, func() {
				var quads []quad
				for _, v := range values {
					quads = append(quads, v.Get())
				}
				b.If(s.exists.And(row.Lt(s.Rows)), func() { visit(at, x, quads) })
			})
		}
		for _, visit := range visits {
			visit()
		}
	})
}

// total gives every thread the workgroup's sums for its channels.
func (s strip) total(own prim.Variables[f32]) (first, second quad) {
	b, values := s.b, own.Get()
	staged := kernel.Shared(b, kernel.Float32, prim.Subgroups*2*stripWidth)
	for i := range values {
		for mask := stripLanes; mask < kernel.SubgroupSize; mask *= 2 {
			values[i] = values[i].Add(kernel.ShuffleXor(values[i], mask))
		}
	}
	place := func(subgroup u32, half int) u32 {
		return subgroup.MulK(2 * stripWidth).Add(b.ThreadID().RemK(stripLanes).MulK(prim.Quad)).AddK(half * stripWidth)
	}
	b.If(b.Lane().LtK(stripLanes), func() {
		staged.StoreN(place(b.SubgroupID(), 0), values[:prim.Quad])
		staged.StoreN(place(b.SubgroupID(), 1), values[prim.Quad:])
	})
	b.Barrier()
	own.Clear(b)
	b.Unroll(prim.Subgroups, func(i u32) {
		own.Set(prim.AddAll(own.Get(), append(staged.LoadN(place(i, 0), prim.Quad), staged.LoadN(place(i, 1), prim.Quad)...)))
	})
	return own[:prim.Quad].Get(), own[prim.Quad:].Get()
}

// SumRows returns the rows of a buffer of sums: two for each run, and then three of other
// values that a kernel passes on, since WebGPU binds only eight buffers.
func SumRows(runs int) int { return 2*runs + 3 }

func (s strip) passOn(sums *kernel.Array[f32], values ...quad) {
	for i, v := range values {
		s.storeOnce(sums, s.sumsAt(s.Runs, i), v)
	}
}

func (s strip) passed(sums *kernel.Array[f32], i int) quad {
	return sums.LoadN(s.sumsAt(s.Runs, i), prim.Quad)
}

func (s strip) sumsAt(run u32, half int) u32 {
	return run.MulK(2).AddK(half).Mul(s.Channels).Add(s.column)
}

func (s strip) readSums(sums *kernel.Array[f32], runs u32) (first, second quad) {
	b, own := s.b, prim.Zeros[f32](s.b, 2*prim.Quad)
	b.ForStep(b.ThreadID().DivK(stripLanes), runs, b.U32(stripRows), func(run u32) {
		own.Set(prim.AddAll(own.Get(), append(sums.LoadN(s.sumsAt(run, 0), prim.Quad), sums.LoadN(s.sumsAt(run, 1), prim.Quad)...)))
	})
	return s.total(own)
}

func (s strip) writeSums(sums *kernel.Array[f32], own prim.Variables[f32]) {
	first, second := s.total(own)
	s.b.If(s.exists.And(s.b.ThreadID().LtK(stripLanes)), func() {
		sums.StoreN(s.sumsAt(s.run, 0), first)
		sums.StoreN(s.sumsAt(s.run, 1), second)
	})
}

func (s strip) perRow(sum f32) f32 { return sum.Div(kernel.Convert[f32](s.Rows)) }

func quadOf(value func(j int) f32) quad {
	values := make(quad, prim.Quad)
	for j := range values {
		values[j] = value(j)
	}
	return values
}

// accumulate adds g and g·d.
func accumulate(own prim.Variables[f32], g, d quad) {
	own.Set(append(prim.AddAll(own[:prim.Quad].Get(), g), quadOf(func(j int) f32 { return g[j].FMA(d[j], own[prim.Quad+j].Get()) })...))
}

func inFloat32(name string, body func(*builder, kernel.Elem[f32])) prim.Family {
	return prim.Family{
		array.Float32: prim.Define(name, kernel.Float32, body), array.Float16: prim.Define(name, kernel.Float16, body), array.BFloat16: prim.Define(name, kernel.BFloat16, body),
	}
}

// DeviationArgs is the arguments of [Deviations].
type DeviationArgs[B, U any] struct {
	Strips[B, U]
	Sums, Earlier B
	EarlierRuns   U
}

// Deviations sums x − centre and its square, and passes on the centre: the first row, plus the mean of any Earlier sums.
var Deviations = inFloat32("batch_norm_deviations", func(b *builder, e kernel.Elem[f32]) {
	args := kernel.Args[DeviationArgs[kernel.Slot, u32]](b)
	s, sums := newStrip(b, e, args.Strips), floats(args.Sums)
	origin := s.x.LoadN(s.column, prim.Quad)
	earlier, _ := s.readSums(floats(args.Earlier), args.EarlierRuns)
	centre, own := quadOf(func(j int) f32 { return origin[j].Add(s.perRow(earlier[j])) }), prim.Zeros[f32](b, 2*prim.Quad)
	s.passOn(sums, centre)
	s.each(nil, nil, func(_ u32, x quad, _ []quad) {
		d := quadOf(func(j int) f32 { return x[j].Sub(centre[j]) })
		accumulate(own, d, d)
	})
	s.writeSums(sums, own)
})

// NormalizeArgs is the arguments of [Normalize].
type NormalizeArgs[B, U, T, F any] struct {
	Strips[B, U]
	Y, Mean, Variance, Sums, Weight, Bias, Residual B
	HasResidual, ReLU                               T
	Eps                                             F
}

// Normalize finishes a batch norm, from the second results of [Deviations].
var Normalize = inFloat32("batch_norm", func(b *builder, e kernel.Elem[f32]) {
	args := kernel.Args[NormalizeArgs[kernel.Slot, u32, kernel.Bool, f32]](b)
	s, sums, y := newStrip(b, e, args.Strips), floats(args.Sums), kernel.BufferAt(args.Y, e)
	centre, weight, bias := s.passed(sums, 0), s.ofChannels(args.Weight), s.ofChannels(args.Bias)
	sum, squares := s.readSums(sums, s.Runs)
	mean, variance := quadOf(func(j int) f32 { return centre[j].Add(s.perRow(sum[j])) }), quadOf(func(j int) f32 { return s.perRow(squares[j]) })
	s.setChannels(args.Mean, mean)
	s.setChannels(args.Variance, variance)
	scale := quadOf(func(j int) f32 {
		square := variance[j].Add(args.Eps)
		return weight[j].Mul(square.Sqrt().Div(square)) // which is NaN if the variance has overflowed
	})
	s.each([]*kernel.Array[f32]{kernel.BufferAt(args.Residual, e)}, []kernel.Bool{args.HasResidual}, func(at u32, x quad, residual []quad) {
		y.StoreN(at, quadOf(func(j int) f32 {
			v := x[j].Sub(mean[j]).FMA(scale[j], bias[j]).Add(residual[0][j])
			return kernel.Select(args.ReLU, prim.ReLU(b, v), v)
		}))
	})
})

// GradientSumArgs is the arguments of [GradientSums].
type GradientSumArgs[B, U, T any] struct {
	Strips[B, U]
	Passed, Sums, Grad, Y, Mean, OfMean, OfVariance B
	HasY                                            T
}

// GradientSums sets Passed to Grad, but to 0 where Y is, and sums that and its product with x − Mean.
var GradientSums = inFloat32("batch_norm_gradient_sums", func(b *builder, e kernel.Elem[f32]) {
	args := kernel.Args[GradientSumArgs[kernel.Slot, u32, kernel.Bool]](b)
	s, passed, hasY := newStrip(b, e, args.Strips), kernel.BufferAt(args.Passed, e), args.HasY
	sums, mean, own := floats(args.Sums), s.ofChannels(args.Mean), prim.Zeros[f32](b, 2*prim.Quad)
	s.passOn(sums, mean, s.ofChannels(args.OfMean), s.ofChannels(args.OfVariance))
	s.each([]*kernel.Array[f32]{kernel.BufferAt(args.Grad, e), kernel.BufferAt(args.Y, e)}, []kernel.Bool{b.Bool(true), hasY}, func(at u32, x quad, in []quad) {
		g := quadOf(func(j int) f32 { return kernel.Select(hasY.And(in[1][j].EqK(0)), b.F32(0), in[0][j]) })
		passed.StoreN(at, g)
		accumulate(own, g, quadOf(func(j int) f32 { return x[j].Sub(mean[j]) }))
	})
	s.writeSums(sums, own)
})

// GradientArgs is the arguments of [Gradients]. The first three are its results.
type GradientArgs[B, U, F any] struct {
	Strips[B, U]
	OfX, OfWeight, OfBias, Passed, Sums, Weight, Variance B
	Eps                                                   F
}

// Gradients finishes those of a batch norm, from the results of [GradientSums].
var Gradients = inFloat32("batch_norm_gradients", func(b *builder, e kernel.Elem[f32]) {
	args := kernel.Args[GradientArgs[kernel.Slot, u32, f32]](b)
	s, sums, out := newStrip(b, e, args.Strips), floats(args.Sums), kernel.BufferAt(args.OfX, e)
	weight, mean, variance, ofMean, ofVariance := s.ofChannels(args.Weight), s.passed(sums, 0), s.ofChannels(args.Variance), s.passed(sums, 1), s.passed(sums, 2)
	first, second := s.readSums(sums, s.Runs)
	square := quadOf(func(j int) f32 { return variance[j].Add(args.Eps) })
	scale := quadOf(func(j int) f32 { return weight[j].Div(square[j].Sqrt()) })
	slope := quadOf(func(j int) f32 { return s.perRow(ofVariance[j].MulK(2).Sub(scale[j].Mul(second[j]).Div(square[j]))) })
	shift := quadOf(func(j int) f32 { return s.perRow(ofMean[j].Sub(scale[j].Mul(first[j]))) })
	s.setChannels(args.OfWeight, quadOf(func(j int) f32 { return second[j].Div(square[j].Sqrt()) }))
	s.setChannels(args.OfBias, first)
	s.each([]*kernel.Array[f32]{kernel.BufferAt(args.Passed, e)}, []kernel.Bool{b.Bool(true)}, func(at u32, x quad, g []quad) {
		out.StoreN(at, quadOf(func(j int) f32 { return g[0][j].FMA(scale[j], x[j].Sub(mean[j]).FMA(slope[j], shift[j])) }))
	})
})

// ForwardKernels and BackwardKernels list those of a batch norm and of its gradient.
var (
	ForwardKernels  = slices.Concat(Deviations.Kernels(), Normalize.Kernels())
	BackwardKernels = slices.Concat(GradientSums.Kernels(), Gradients.Kernels())
)

// Blend takes y, a, b, their length and their factors, on a thread for each element.
var Blend = kernel.New("blend", prim.GroupSize, func(b *builder) {
	y, first, second, n := prim.FloatBuffer(b), prim.FloatBuffer(b), prim.FloatBuffer(b), prim.Param(b)
	kept, added := kernel.Param[f32](b), kernel.Param[f32](b)
	prim.EachThread(b, n, func(i u32) { y.Store(i, first.Load(i).FMA(kept, second.Load(i).Mul(added))) })
})
