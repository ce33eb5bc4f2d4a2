package gpu

import (
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

const (
	// SumInputs is the buffers that one launch sums. With its result they are as many as WebGPU binds.
	SumInputs = 7
	// SumParts is the workgroups that share each.
	SumParts = 64
)

// SumArgs is the arguments of [SumInParts].
type SumArgs[B, U any] struct {
	Parts  B // [inputs, SumParts]
	First  U
	Inputs [SumInputs]struct {
		X      B
		Length U
	}
}

// SumInParts sets the Parts of some inputs from the First on.
var SumInParts = kernel.New("sum_in_parts", prim.GroupSize, func(b *builder) {
	args, sum := kernel.Args[SumArgs[kernel.Slot, u32]](b), kernel.NewVar(b.F32(0))
	const threads = SumParts * prim.GroupSize
	for i, input := range args.Inputs {
		x, quads, own := kernel.BufferAt(input.X, kernel.Float32), input.Length.DivK(prim.Quad), b.GlobalID().RemK(threads)
		b.If(b.GroupID().DivK(SumParts).EqK(i), func() {
			sum.Set(prim.LoadOr(b, own.Lt(input.Length.RemK(prim.Quad)), x, quads.MulK(prim.Quad).Add(own), b.F32(0)))
			b.ForStep(own, quads, b.U32(threads), func(at u32) {
				v := x.LoadN(at.MulK(prim.Quad), prim.Quad)
				sum.Set(sum.Get().Add(v[0].Add(v[1]).Add(v[2].Add(v[3]))))
			})
		})
	}
	subtotals, subtotal := kernel.Shared(b, kernel.Float32, prim.Subgroups), kernel.Reduce(sum.Get(), f32.Add)
	b.If(b.Lane().EqK(0), func() { subtotals.Store(b.SubgroupID(), subtotal) })
	b.Barrier()
	parts := kernel.BufferAt(args.Parts, kernel.Float32)
	b.If(b.ThreadID().EqK(0), func() {
		parts.Store(args.First.MulK(SumParts).Add(b.GroupID()), sumOf(b, subtotals, b.U32(0), prim.Subgroups))
	})
})

// AddParts takes the sums, their parts and their number, on a thread for each.
var AddParts = kernel.New("add_parts", prim.GroupSize, func(b *builder) {
	sums, parts := prim.FloatBuffer(b), prim.FloatBuffer(b)
	prim.EachThread(b, prim.Param(b), func(i u32) { sums.Store(i, sumOf(b, parts, i.MulK(SumParts), SumParts)) })
})

func sumOf(b *builder, values *kernel.Array[f32], first u32, n int) f32 {
	sum := kernel.NewVar(b.F32(0))
	b.Unroll(n, func(i u32) { sum.Set(sum.Get().Add(values.Load(first.Add(i)))) })
	return sum.Get()
}
