package tensor

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/array"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Transpose returns a copy of x whose axis i is x's axis axes[i]; negative axes
// count from the end. With no axes it reverses them, as NumPy does.
func (s *Session) Transpose(x *Tensor, axes ...int) *Tensor {
	return s.Apply(transposeOp, Attrs{"axes": axes}, x)
}

var transposeOp *Op

// The gradient names the op, so a variable's initialiser cannot make it.
func init() {
	transposeOp = MustRegister(&Op{
		Name: "transpose", Doc: "x with its axes in another order",
		Inputs: []string{"x"}, Outputs: []string{"y"},
		Attrs: []Attr{{Name: "axes", Default: []int{}}},
		Shape: func(p *Plan) error {
			x := p.In[0]
			axes := axisOrder(make([]int, 0, MaxRank), p.Attrs, len(x.Shape))
			var seen axisSet
			for _, axis := range axes {
				seen |= 1 << uint(axis)
			}
			if len(axes) != len(x.Shape) || seen != 1<<len(axes)-1 {
				return fmt.Errorf("axes: got %v, want each axis of %v once: %w", p.Attrs.Ints("axes"), x.Shape, ErrArgument)
			}
			for i, axis := range axes {
				axes[i] = x.Shape[axis]
			}
			p.Output(x.DType, axes...)
			return nil
		},
		Reference: transposeReference,
		CPU:       transposeOnCPU,
		GPU:       transposeOnGPU,
		Kernels:   slices.Concat(gpu.CopyStrided.Kernels(), gpu.Transpose.Kernels()),
		Gradient: func(b *Backward) []*Tensor {
			inverse := make([]int, b.In[0].Rank())
			for i, axis := range axisOrder(make([]int, 0, MaxRank), b.Attrs, len(inverse)) {
				inverse[axis] = i
			}
			return []*Tensor{b.Session.Transpose(b.Grad[0], inverse...)}
		},
		Cases: transposeCases,
	})
}

// axisOrder appends the source's axis for each of the result's.
func axisOrder(axes []int, attrs Attrs, rank int) []int {
	axes = append(axes, attrs.Ints("axes")...)
	if len(axes) == 0 {
		for i := range rank {
			axes = append(axes, rank-1-i)
		}
	}
	for i := range axes {
		if axes[i] < 0 {
			axes[i] += rank
		}
	}
	return axes
}

func transposeReference(c *Call) error {
	x, y := c.In[0], c.Out[0]
	axes := axisOrder(make([]int, 0, MaxRank), c.Attrs, len(x.Shape))
	for i := range y.Len() {
		from, rest := 0, i
		for _, axis := range slices.Backward(axes) {
			from += rest % x.Shape[axis] * ints.Product(x.Shape[axis+1:])
			rest /= x.Shape[axis]
		}
		copy(array.Slice(y, i, i+1).Data, array.Slice(x, from, from+1).Data)
	}
	return nil
}

func transposeOnCPU(c *Call) error {
	x := c.In[0]
	p := layout.Permute(x.Shape, axisOrder(make([]int, 0, MaxRank), c.Attrs, len(x.Shape)))
	if min(p.Rows*p.Cols*4, x.Len()) <= layout.SmallBlock {
		copyOnCPU(c, c.Out[0], x, layout.Copy{Walk: p.Whole})
		return nil
	}
	switch x.DType.Size() {
	case 1:
		permute[uint8](c, p)
	case 2:
		permute[uint16](c, p)
	case 4:
		permute[uint32](c, p)
	default:
		permute[uint64](c, p)
	}
	return nil
}

func permute[T any](c *Call, p layout.Permutation) {
	src, dst := mem.Cast[T](c.In[0].Data), mem.Cast[T](c.Out[0].Data)
	const side = 128
	down, across := ints.CeilDiv(p.Rows, side), ints.CeilDiv(p.Cols, side)
	grain := elementGrain / (min(p.Rows, side) * min(p.Cols, side))
	c.ParallelFor(p.Batch.Len()*down*across, grain, func(_, start, end int) {
		for tile := start; tile < end; tile++ {
			at, i, j := p.Batch.Offsets(tile/(down*across)), tile%down*side, tile/down%across*side
			from := cpu.Matrix[T]{Data: src[at[0]:], Stride: p.Strides[0]}
			to := cpu.Matrix[T]{Data: dst[at[1]:], Stride: p.Strides[1]}
			cpu.Transpose(c.tier(), to.At(j, i), from.At(i, j), min(side, p.Rows-i), min(side, p.Cols-j))
		}
	})
}

func transposeOnGPU(c *GPUCall) error {
	x, y := c.In[0], c.Out[0]
	p := layout.Permute(x.Shape, axisOrder(make([]int, 0, MaxRank), c.Attrs, len(x.Shape)))
	const side = gpu.TransposeSide
	if min(p.Rows, p.Cols) < side/4 { // most of a tile would be idle
		copyOnGPU(c, y, x, layout.Copy{Walk: p.Whole})
		return nil
	}
	tiles := p.Batch.Len() * ints.CeilDiv(p.Rows, side) * ints.CeilDiv(p.Cols, side)
	c.Launch(gpu.Transpose[x.DType.Size()], tiles, y, x, p.Rows, p.Cols, p.Strides[0], p.Strides[1], prim.WalkOf(&p.Batch))
	return nil
}

func transposeCases() []Case {
	order := func(axes ...int) Attrs { return Attrs{"axes": axes} }
	var cases []Case
	for _, dtype := range array.DTypes {
		cases = append(cases, randomCase(nil, dtype, []int{33, 19}), randomCase(order(1, 0, 2), dtype, []int{3, 5, 7}))
	}
	for _, n := range []int{0, 1, 7, 8, 9, 31, 32, 65, 127, 129} {
		cases = append(cases, randomCase(nil, Float32, []int{n, 17}), randomCase(nil, Float32, []int{17, n}))
	}
	return append(cases,
		randomCase(nil, Float32, nil),
		randomCase(nil, Float32, []int{200, 300}),
		randomCase(order(0, 1), Float32, []int{200, 300}),
		randomCase(order(0, -1, -2), Float32, []int{3, 9, 40}),
		randomCase(nil, Float32, []int{4, 3000, 3}),
		randomCase(order(3, 1, 0, 2), Float32, []int{2, 3, 10, 9}),
		smooth(randomCase(order(2, 0, 1), Float32, []int{2, 3, 4})),
		randomCase(order(7, 5, 3, 1, 0, 2, 4, 6), Int32, []int{2, 3, 2, 1, 2, 3, 2, 2}),
		refused(ErrArgument, randomCase(order(0, 0), Float32, []int{2, 3})),
		refused(ErrArgument, randomCase(order(0, 2), Float32, []int{2, 3})),
		timed(randomCase(nil, Float32, []int{4096, 1024})))
}
