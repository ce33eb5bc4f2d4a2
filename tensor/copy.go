package tensor

import (
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// This file has the one strided copy that slices, joins, pads and transposes share.

// stretch is the part of a copy along one axis: n places of the source, a step apart, go to consecutive ones.
type stretch struct{ from, step, to, n int }

// copyOf returns the copy between two shapes that has a stretch for each axis.
func copyOf(dst, src []int, stretches []stretch) layout.Copy {
	var c layout.Copy
	for axis, s := range stretches {
		from, to := ints.Product(src[axis+1:]), ints.Product(dst[axis+1:])
		c.Append(s.n, s.step*from, to)
		c.From, c.To = c.From+s.from*from, c.To+s.to*to
	}
	return c
}

// reversed returns the copy that takes the elements back.
func reversed(c layout.Copy) layout.Copy {
	c.From, c.To, c.Strides[0], c.Strides[1] = c.To, c.From, c.Strides[1], c.Strides[0]
	return c
}

func copyOnCPU(c *Call, dst, src Array, plan layout.Copy) {
	n, cost := plan.Len(), 2*dst.DType.Size()
	if cols, steps := plan.Inner(); cols*cost < 128 || steps != [2]int{1, 1} {
		cost = max(cost, slowElementCost)
	}
	grain := grainOf(n, cost)
	if grain == n { // so little that it must not allocate
		copyRange(&plan, dst, src, 0, n)
		return
	}
	shared := plan
	c.ParallelFor(n, grain, func(_, start, end int) { copyRange(&shared, dst, src, start, end) })
}

func copyRange(plan *layout.Copy, dst, src Array, start, end int) {
	size := dst.DType.Size()
	if _, steps := plan.Inner(); plan.Rank == 1 && steps == [2]int{1, 1} {
		copy(dst.Data[(plan.To+start)*size:], src.Data[(plan.From+start)*size:(plan.From+end)*size])
		return
	}
	switch size {
	case 1:
		layout.CopyRange(plan, dst.Data, src.Data, start, end)
	case 2:
		layout.CopyRange(plan, mem.Cast[uint16](dst.Data), mem.Cast[uint16](src.Data), start, end)
	case 4:
		layout.CopyRange(plan, mem.Cast[uint32](dst.Data), mem.Cast[uint32](src.Data), start, end)
	default:
		layout.CopyRange(plan, mem.Cast[uint64](dst.Data), mem.Cast[uint64](src.Data), start, end)
	}
}

func copyOnGPU(c *GPUCall, dst, src Buffer, plan layout.Copy) {
	size := dst.DType.Size()
	unit := size
	if length, steps := plan.Inner(); plan.Rank > 0 && steps == [2]int{1, 1} { // neighbours move together
		last := plan.Rank - 1
		unit = gpu.WidestUnit(size, slices.Concat([]int{length, plan.From, plan.To}, plan.Strides[0][:last], plan.Strides[1][:last])...)
		n := unit / size
		plan.Dims[last], plan.From, plan.To = length/n, plan.From/n, plan.To/n
		for axis := range last {
			plan.Strides[0][axis], plan.Strides[1][axis] = plan.Strides[0][axis]/n, plan.Strides[1][axis]/n
		}
	}
	c.LaunchThreads(gpu.CopyStrided[unit], plan.Len(), dst, src, plan.Len(), plan.From, plan.To, prim.WalkOf(&plan.Walk))
}

// scalarArray returns one element, converted as by [Session.Cast].
func scalarArray(dtype DType, value float64) Array {
	a := newArray(Spec{DType: dtype})
	array.SetFloat(a, 0, value)
	return a
}
