package tensor

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/ints"
)

// ResizeOptions says how [Session.Resize] samples. The zero value takes element ⌊i·old/new⌋, which is PyTorch's "nearest".
type ResizeOptions struct {
	Linear       bool // interpolates floats between the centres of elements, with no antialiasing
	AlignCorners bool // with Linear: the first and the last elements stay where they are
}

// Resize returns x with new lengths for its last len(size) axes, as PyTorch's interpolate does.
func (s *Session) Resize(x *Tensor, size []int, o ResizeOptions) *Tensor {
	return s.Apply(resizeOp, Attrs{"size": size, "linear": o.Linear, "align_corners": o.AlignCorners}, x)
}

// Interpolate returns so many samples of float32 or float64 along an axis: x at the places offset + i·step,
// which are clipped to the axis, and linear between its elements.
func (s *Session) Interpolate(x *Tensor, axis, samples int, offset, step float64) *Tensor {
	return s.Apply(interpolateOp, Attrs{"axis": axis, "samples": samples, "offset": offset, "step": step}, x)
}

var resizeOp = MustRegister(&Op{
	Name: "resize", Doc: "x with new lengths for its last axes, from the nearest elements or with linear between them",
	Inputs: oneInput, Outputs: []string{"y"},
	Attrs:     []Attr{{Name: "size", Default: []int{}, Required: true}, {Name: "linear", Default: false}, {Name: "align_corners", Default: false}},
	Shape:     resizeShape,
	Reference: func(c *Call) error { return resizeSums(c, func(x float64) float64 { return x }) },
	Bound: func(c *Call, unit float64) error {
		if !c.Attrs.Bool("linear") {
			clear(Elements[float64](c.Out[0]))
			return nil
		}
		return resizeSums(c, func(x float64) float64 { return 4 * float64(len(c.Attrs.Ints("size"))) * unit * math.Abs(x) })
	},
	Compose: composeResize,
	Cases:   resizeCases,
})

func resizeShape(p *Plan) error {
	x, size := p.In[0], p.Attrs.Ints("size")
	kept := len(x.Shape) - len(size)
	if kept < 0 || slices.ContainsFunc(size, func(n int) bool { return n < 0 || n > math.MaxInt32 }) || slices.Contains(x.Shape[kept:], 0) {
		return fmt.Errorf("size: got %v, want lengths from 0 to 2^31 for some last axes of %v that are not empty: %w", size, x.Shape, ErrShape)
	}
	p.Output(x.DType, slices.Concat(x.Shape[:kept], size)...)
	switch {
	case p.Attrs.Bool("linear"):
		return p.WantDType(0, floatDTypes...)
	case p.Attrs.Bool("align_corners"):
		return fmt.Errorf("align_corners needs linear: %w", ErrArgument)
	}
	return nil
}

// sampling is the places offset + i·step along an axis of n elements.
type sampling struct {
	n, samples   int
	offset, step float64
}

func resampling(attrs Attrs, n, samples int) sampling {
	if attrs.Bool("align_corners") {
		return sampling{n, samples, 0, float64(n-1) / float64(max(samples-1, 1))}
	}
	step := float64(n) / float64(max(samples, 1))
	return sampling{n, samples, (step - 1) / 2, step}
}

// neighbors returns the elements on either side of a sample, and their weights. An element that
// is sampled exactly is both, so that an infinite neighbour has no effect.
func (s sampling) neighbors(i int) (indices [2]int, weights [2]float64) {
	whole, fraction := s.place(i)
	if fraction == 0 {
		return [2]int{whole, whole}, [2]float64{0.5, 0.5}
	}
	return [2]int{whole, whole + 1}, [2]float64{1 - fraction, fraction}
}

// place returns the element at or before a sample, and how far after it the sample lies.
func (s sampling) place(i int) (whole int, fraction float64) {
	switch at := s.offset + float64(float64(i)*s.step); {
	case at <= 0:
		return 0, 0
	case at < float64(s.n-1):
		return int(at), at - float64(int(at))
	}
	return s.n - 1, 0
}

// tables returns each sample's first neighbour and then each one's second, and their weights.
func (s sampling) tables(dtype DType) (indices []int32, weights Array) {
	indices, weights = make([]int32, 2*s.samples), newArray(Spec{DType: dtype, Shape: []int{2 * s.samples}})
	for i := range s.samples {
		at, shares := s.neighbors(i)
		for side := range 2 {
			indices[side*s.samples+i] = int32(at[side])
			array.SetFloat(weights, side*s.samples+i, shares[side])
		}
	}
	return indices, weights
}

func nearestIndex(i, n, samples int) int { return int(int64(i) * int64(n) / int64(samples)) }

// resizeSums is the definition, with f applied to each float that is interpolated.
func resizeSums(c *Call, f func(float64) float64) error {
	x, y := c.In[0], c.Out[0]
	var sample func(axis, rest, from int) float64
	sample = func(axis, rest, from int) float64 {
		if axis < 0 {
			return f(array.FloatAt(x, from))
		}
		n, stride := y.Shape[axis], ints.Product(x.Shape[axis+1:])
		at, weights := resampling(c.Attrs, x.Shape[axis], n).neighbors(rest % n)
		if n == x.Shape[axis] {
			return sample(axis-1, rest/n, from+rest%n*stride)
		}
		return weights[0]*sample(axis-1, rest/n, from+at[0]*stride) + weights[1]*sample(axis-1, rest/n, from+at[1]*stride)
	}
	for i := range y.Len() {
		if c.Attrs.Bool("linear") {
			array.SetFloat(y, i, sample(len(y.Shape)-1, i, 0))
			continue
		}
		from, rest := 0, i
		for axis, n := range slices.Backward(y.Shape) {
			from, rest = from+nearestIndex(rest%n, x.Shape[axis], n)*ints.Product(x.Shape[axis+1:]), rest/n
		}
		copyElement(y, i, x, from)
	}
	return nil
}

// composeResize takes the axes that shrink first and the last axis when the tensor is least, since that is the slowest.
func composeResize(s *Session, attrs Attrs, in []*Tensor) ([]*Tensor, error) {
	y, size, linear := in[0], attrs.Ints("size"), attrs.Bool("linear")
	if linear {
		y = s.as(y, accumulatorOf(y.DType()))
	}
	var shrinking, growing []int
	for axis := -len(size); axis < 0; axis++ {
		switch cmp.Compare(size[len(size)+axis], y.Dim(axis)) {
		case -1:
			shrinking = append(shrinking, axis)
		case 1:
			growing = slices.Insert(growing, 0, axis)
		}
	}
	for _, axis := range slices.Concat(shrinking, growing) {
		along := resampling(attrs, y.Dim(axis), size[len(size)+axis])
		if linear {
			y = s.Interpolate(y, axis, along.samples, along.offset, along.step)
			continue
		}
		indices := make([]int64, along.samples)
		for i := range indices {
			indices[i] = int64(nearestIndex(i, along.n, along.samples))
		}
		y = s.Gather(y, FromSlice(s, indices), axis)
	}
	if y.DType() == in[0].DType() && len(shrinking)+len(growing) > 0 {
		return []*Tensor{y}, nil
	}
	return []*Tensor{s.Cast(y, in[0].DType())}, nil
}

func resizeCases() []Case {
	var cases []Case
	for _, dtype := range array.DTypes {
		cases = append(cases, randomCase(Attrs{"size": []int{7, 3}}, dtype, []int{2, 3, 5}))
	}
	for _, dtype := range floatDTypes {
		cases = append(cases, smooth(randomCase(Attrs{"size": []int{7, 3}, "linear": true, "align_corners": dtype == Float64}, dtype, []int{2, 3, 5})))
	}
	return append(cases,
		smooth(randomCase(Attrs{"size": []int{6}}, Float32, []int{2, 3})), randomCase(Attrs{"size": []int{3}}, Float32, []int{3}),
		randomCase(Attrs{"size": []int{40, 1, 50}, "linear": true, "align_corners": true}, Float32, []int{2, 9, 4, 20}),
		randomCase(Attrs{"size": []int{0}, "linear": true}, Float32, []int{3}),
		refused(ErrShape, randomCase(Attrs{"size": []int{2}}, Float32, []int{0})), refused(ErrDType, randomCase(Attrs{"size": []int{2}, "linear": true}, Uint8, []int{3})),
		refused(ErrArgument, randomCase(Attrs{"size": []int{2}, "align_corners": true}, Float32, []int{3})),
		timed(randomCase(Attrs{"size": []int{256, 256}, "linear": true}, Float32, []int{64, 128, 128})))
}
