package gpu

import (
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// DepthwisePart is the positions that make one partial sum of a depthwise convolution's weight gradient.
const DepthwisePart = 256

// Depthwise takes the result, x, the other factor, table, order, the number of elements in the result, of rows of x, of
// positions, of taps and of channels, and whether the result is the weight gradient. It has a thread for each element.
var Depthwise = prim.Family{
	array.Float32: prim.Define("depthwise", kernel.Float32, depthwise[float32]),
	array.Float64: prim.Define("depthwise", kernel.Float64, depthwise[float64]),
}

func depthwise[T float32 | float64](b *builder, e kernel.Elem[kernel.Float[T]]) {
	y, x, factors := kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e)
	table, order := prim.WordBuffer(b), prim.WordBuffer(b)
	total, ins, outs, taps, channels, isGradient := prim.Param(b), prim.Param(b), prim.Param(b), prim.Param(b), prim.Param(b), prim.Param(b)
	prim.EachThread(b, total, func(i u32) {
		row, channel, sum := i.Div(channels), i.Rem(channels), kernel.NewVar(kernel.Const[kernel.Float[T]](b, 0))
		at := func(row u32) u32 { return row.Mul(channels).Add(channel) }
		add := func(tap, p, factor u32) {
			from := table.Load(tap.Mul(outs).Add(p))
			b.If(from.Lt(ins), func() { sum.Set(sum.Get().Add(x.Load(at(from)).Mul(factors.Load(at(factor))))) })
		}
		rowOf := func(p u32) u32 { return order.Load(p).Min(outs.SubK(1)) } // the order's check may fail later
		b.IfElse(isGradient.EqK(0), func() {
			b.ForStep(b.U32(0), taps, b.U32(1), func(tap u32) { add(tap, row, tap) })
			y.Store(at(rowOf(row)), sum.Get())
		}, func() {
			first := row.Div(taps).MulK(DepthwisePart)
			b.ForStep(first, first.AddK(DepthwisePart).Min(outs), b.U32(1), func(p u32) { add(row.Rem(taps), p, rowOf(p)) })
			y.Store(i, sum.Get())
		})
	})
}
