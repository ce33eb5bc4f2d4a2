package tensor

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Range is Python's start:end:step along one axis. A negative Start or End counts from
// the end, and either is then clipped to the axis, so math.MaxInt and math.MinInt
// stand for its ends. A Step of 0 is 1.
type Range struct{ Start, End, Step int }

// SliceRanges returns a copy of a range of each of x's first axes, and all of the others.
func (s *Session) SliceRanges(x *Tensor, ranges ...Range) *Tensor {
	var starts, ends, steps []int
	for _, r := range ranges {
		starts, ends, steps = append(starts, r.Start), append(ends, r.End), append(steps, cmp.Or(r.Step, 1))
	}
	return s.Apply(stridedSliceOp, Attrs{"starts": starts, "ends": ends, "steps": steps}, x)
}

// Flip returns x with its elements in reverse order along an axis, which counts from the end if negative.
func (s *Session) Flip(x *Tensor, axis int) *Tensor {
	if err := checkAxis("axis", axis, x.Rank()); err != nil {
		return Failed(cmp.Or(x.Err(), prefixed("Flip", err)))
	}
	whole := slices.Repeat([]Range{{End: math.MaxInt}}, fromEnd(axis, x.Rank()))
	return s.SliceRanges(x, append(whole, Range{-1, math.MinInt, -1})...)
}

var stridedSliceOp, stridedSliceBackwardOp *Op

func init() {
	attrs := []Attr{{Name: "starts", Default: []int{}}, {Name: "ends", Default: []int{}}, {Name: "steps", Default: []int{}}}
	stridedSliceOp = MustRegister(&Op{
		Name: "strided_slice", Doc: "x[start:end:step] along each of the first axes, as in Python",
		Inputs: oneInput, Outputs: []string{"y"}, Attrs: attrs,
		Shape: func(p *Plan) error {
			stretches, err := rangesOf(p.Attrs, p.In[0].Shape)
			p.Output(p.In[0].DType, lengthsOf(stretches)...)
			return err
		},
		Reference: func(c *Call) error {
			return eachInRanges(c.Attrs, c.In[0].Shape, func(part, whole int) { copyElement(c.Out[0], part, c.In[0], whole) })
		},
		CPU: func(c *Call) error {
			copyOnCPU(c, c.Out[0], c.In[0], rangesCopy(c.Attrs, c.Out[0].Shape, c.In[0].Shape))
			return nil
		},
		GPU: func(c *GPUCall) error {
			copyOnGPU(c, c.Out[0], c.In[0], rangesCopy(c.Attrs, c.Out[0].Shape, c.In[0].Shape))
			return nil
		},
		Kernels: gpu.CopyStrided.Kernels(),
		Gradient: func(b *Backward) []*Tensor {
			attrs := maps.Clone(b.Attrs)
			attrs["shape"] = b.In[0].shape()
			return []*Tensor{b.Session.Apply(stridedSliceBackwardOp, attrs, b.Grad[0])}
		},
		Cases: func() []Case { return stridedSliceCases(false) },
	})
	stridedSliceBackwardOp = MustRegister(&Op{
		Name: "strided_slice_backward", Internal: true, Doc: "zeros of a shape, with grad in some ranges",
		Inputs: []string{"grad"}, Outputs: []string{"dx"}, Attrs: append(slices.Clip(attrs), Attr{Name: "shape", Default: []int{}}),
		Shape: func(p *Plan) error {
			whole := Spec{DType: p.In[0].DType, Shape: p.Attrs.Ints("shape")}
			_, sizeErr := whole.Bytes()
			stretches, err := rangesOf(p.Attrs, whole.Shape)
			p.Output(whole.DType, whole.Shape...)
			return cmp.Or(sizeErr, err, p.WantDType(0, floatDTypes...), p.Want(0, whole.DType, lengthsOf(stretches)...))
		},
		Reference: func(c *Call) error {
			return eachInRanges(c.Attrs, c.Out[0].Shape, func(part, whole int) { copyElement(c.Out[0], whole, c.In[0], part) })
		},
		CPU: func(c *Call) error {
			dx := c.Out[0]
			c.ParallelFor(len(dx.Data), 4*elementGrain, func(_, start, end int) { clear(dx.Data[start:end]) })
			copyOnCPU(c, dx, c.In[0], reversed(rangesCopy(c.Attrs, c.In[0].Shape, dx.Shape)))
			return nil
		},
		GPU: func(c *GPUCall) error {
			fillOnGPU(c, c.Out[0], 0)
			copyOnGPU(c, c.Out[0], c.In[0], reversed(rangesCopy(c.Attrs, c.In[0].Shape, c.Out[0].Shape)))
			return nil
		},
		Kernels: append(gpu.CopyStrided.Kernels(), prim.Fill),
		Cases:   func() []Case { return stridedSliceCases(true) },
	})
}

// rangesOf returns what the attributes take of each axis of a shape.
func rangesOf(attrs Attrs, shape []int) ([]stretch, error) {
	return fillRanges(new([MaxRank]stretch), attrs, shape) // which, inlined, may stay on the stack
}

func fillRanges(space *[MaxRank]stretch, attrs Attrs, shape []int) ([]stretch, error) {
	starts, ends, steps := attrs.Ints("starts"), attrs.Ints("ends"), attrs.Ints("steps")
	if len(starts) > len(shape) || len(ends) != len(starts) || len(steps) != len(starts) && len(steps) > 0 || slices.Contains(steps, 0) {
		return nil, fmt.Errorf("got starts %v, ends %v and steps %v, want as many of each, at most one for each axis of %v, and no step of 0: %w",
			starts, ends, steps, shape, ErrArgument)
	}
	stretches := space[:min(len(shape), MaxRank)]
	for axis, n := range shape[:len(stretches)] {
		stretches[axis] = stretch{step: 1, n: n}
		if axis >= len(starts) {
			continue
		}
		step := 1
		if len(steps) > 0 {
			step = max(-n-1, min(steps[axis], n+1))
		}
		least := -int(truth(step < 0))
		clip := func(index int) int { return max(least, min(fromEnd(index, n), n+least)) }
		start, end := clip(starts[axis]), clip(ends[axis])
		stretches[axis] = stretch{from: start, step: step, n: max(0, (end-start+step-cmp.Compare(step, 0))/step)}
	}
	return stretches, nil
}

func lengthsOf(stretches []stretch) []int {
	lengths := make([]int, MaxRank)[:len(stretches)]
	for axis, s := range stretches {
		lengths[axis] = s.n
	}
	return lengths
}

func rangesCopy(attrs Attrs, part, whole []int) layout.Copy {
	stretches, _ := rangesOf(attrs, whole)
	return copyOf(part, whole, stretches)
}

// eachInRanges is the definition: it visits each element of the part, with its place in the whole.
func eachInRanges(attrs Attrs, shape []int, visit func(part, whole int)) error {
	stretches, err := rangesOf(attrs, shape)
	for part := range ints.Product(lengthsOf(stretches)) {
		whole, rest := 0, part
		for axis, s := range slices.Backward(stretches) {
			whole += (s.from + rest%s.n*s.step) * ints.Product(shape[axis+1:])
			rest /= s.n
		}
		visit(part, whole)
	}
	return err
}

func stridedSliceCases(backward bool) []Case {
	slice := func(dtype DType, shape, starts, ends []int, steps ...int) Case {
		attrs := Attrs{"starts": starts, "ends": ends, "steps": steps}
		if backward {
			stretches, _ := rangesOf(attrs, shape)
			attrs["shape"], shape = shape, lengthsOf(stretches)
		}
		c := randomCase(attrs, dtype, shape)
		c.Smooth = !backward && dtype.IsFloat() && ints.Product(shape) < 200
		return c
	}
	var cases []Case
	for _, dtype := range array.DTypes {
		if dtype.IsFloat() || !backward {
			cases = append(cases, slice(dtype, []int{3, 5, 7}, []int{1, -1, 0}, []int{9, -9, -1}, 1, -2, 3))
		}
	}
	return append(cases,
		slice(Float32, []int{4, 3}, []int{1}, []int{3}), slice(Float32, nil, nil, nil), slice(Float32, []int{4}, []int{3}, []int{1}),
		slice(Float32, []int{0, 2}, []int{0}, []int{1}, -1), slice(Float32, []int{9}, []int{math.MaxInt}, []int{math.MinInt}, math.MinInt),
		slice(Float32, []int{300, 6}, []int{0, 1}, []int{300, 4}), slice(Float32, []int{130, 600}, []int{0, 600}, []int{130, 0}, 1, -2),
		refused(ErrArgument, slice(Float32, []int{4}, []int{0}, []int{4}, 0)), refused(ErrArgument, slice(Float32, []int{4}, []int{0, 0}, []int{4, 4})),
		timed(slice(Float32, []int{4096, 1024}, []int{0, 0}, []int{4096, 1024}, 1, 2)))
}
