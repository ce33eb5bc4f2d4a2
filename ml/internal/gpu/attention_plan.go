package gpu

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
)

// Tensor cores cannot let a weight of 0 cancel NaN or Inf. So their kernels mark in Redo
// each row whose result is not finite, and the plain kernel then makes those rows alone.

// redoMarks has 1 or 0 for each row, from a place in an array on.
type redoMarks struct {
	*kernel.Array[f32]
	at u32
}

// forwardArgs is the arguments of the forward pass.
type forwardArgs[B, U, F any] struct {
	Y, LSE, Total, Redo B
	Redoes              U // whether the plain kernel heeds Redo
	Problem             problemArgs[B, U, F]
}

// backwardArgs is those of the backward pass. WebGPU promises a kernel only 8 buffers, so some are shared.
type backwardArgs[B, U, F any] struct {
	Own, DV, DY    B // Own is dq or dk
	Stats          B // statWords for each query; from RedoAt on, a mark for each query, or each key
	RedoAt, Redoes U
	Problem        problemArgs[B, U, F]
}

// fewQueries is the most for which a GPU splits the keys, and not the queries.
const fewQueries = 4

// AttentionForward launches the kernels that set y, lse and total.
func AttentionForward[B prim.Buffer](c prim.Call[B], p *AttentionCall[B], y, lse, total B) {
	if p.Queries <= fewQueries {
		decode(c, p, y, lse, total)
		return
	}
	args := forwardArgs[B, int, float64]{Y: y, LSE: lse, Total: total, Redo: c.Scratch(array.Float32, lse.Len()), Problem: p.args()}
	if kernels, shapes := launchable(c, p, flashForward); kernels != nil {
		c.Launch(kernels[0], p.Matrices()*ints.CeilDiv(p.Rows(), shapes[0].rows()), args)
		args.Redoes = 1
	}
	c.Launch(plainForward[p.DType], plainGroups(p, p.Rows()), args)
}

// AttentionBackwardBuffers is what the backward pass has besides an AttentionCall.
type AttentionBackwardBuffers[B any] struct{ Y, LSE, Total, DY, DLSE, DQ, DK, DV B }

// AttentionBackward launches the kernels that set DQ, DK and DV, in float32.
func AttentionBackward[B prim.Buffer](c prim.Call[B], p *AttentionCall[B], x AttentionBackwardBuffers[B]) {
	dtype, queries := p.DType, x.LSE.Len()
	args := backwardArgs[B, int, float64]{
		DV: x.DV, DY: x.DY, RedoAt: queries * statWords, Problem: p.args(),
		Stats: c.Scratch(array.Float32, queries*statWords+max(queries, p.Matrices()*p.Capacity)),
	}
	c.LaunchThreads(queryStats[dtype], queries*kernel.SubgroupSize, args.Stats, x.Y, x.LSE, x.Total, x.DY, x.DLSE, queries, p.Dim)
	byQueries, shape := chooseFlash(c, p, flashByQueries)
	pass := func(flash, plain *kernel.Kernel, own B, rows int) {
		args.Own = own
		if byQueries != nil {
			c.Launch(flash, p.Matrices()*ints.CeilDiv(rows, shape.rows()), args)
			args.Redoes = 1
		}
		c.Launch(plain, plainGroups(p, rows), args)
	}
	pass(byQueries, plainByQueries[dtype], x.DQ, p.Rows())
	pass(flashByKeys.kernels[p.flashVariant(shape)], plainByKeys[dtype], x.DK, p.Capacity)
}

func (p *AttentionCall[B]) flashVariant(shape flashShape) flashVariant {
	return flashVariant{p.DType, ints.CeilDiv(p.Dim, 64) * 64, p.RoundWeights, shape}
}

// launchable returns a family's kernels that the device has the tensor cores for.
func launchable[B prim.Buffer](c prim.Call[B], p *AttentionCall[B], family flashFamily) (kernels []*kernel.Kernel, shapes []flashShape) {
	for _, shape := range family.shapes {
		if k := family.kernels[p.flashVariant(shape)]; k != nil && c.CanLaunch(k) {
			kernels, shapes = append(kernels, k), append(shapes, shape)
		}
	}
	return kernels, shapes
}

// chooseFlash returns one of those, or nil, for a family whose shapes give the same bits.
func chooseFlash[B prim.Buffer](c prim.Call[B], p *AttentionCall[B], family flashFamily) (*kernel.Kernel, flashShape) {
	kernels, shapes := launchable(c, p, family)
	if len(kernels) == 0 {
		return nil, flashShape{}
	}
	i := c.Choose(fmt.Sprintf("%s keys=%d", kernels[0].Name(), prim.SizeClass(p.Keys/64)), kernels...)
	return kernels[i], shapes[i]
}

// AttentionForwardKernels lists every kernel of AttentionForward.
func AttentionForwardKernels() []*kernel.Kernel {
	list := slices.Concat(plainForward.Kernels(), prim.KernelsOf(flashForward.kernels), mergeSpans.Kernels())
	for _, d := range decoders {
		list = append(list, d.Kernels()...)
	}
	return list
}

// AttentionBackwardKernels lists those of AttentionBackward.
func AttentionBackwardKernels() []*kernel.Kernel {
	return slices.Concat(queryStats.Kernels(), plainByQueries.Kernels(), plainByKeys.Kernels(),
		prim.KernelsOf(flashByQueries.kernels), prim.KernelsOf(flashByKeys.kernels))
}
