package tensor

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Sum adds up a tensor of any type along some axes, which the result drops. No
// axes means all, and a negative one counts from the end. An empty sum is 0.
//
// As in NumPy, signed integers and bools give [Int64] and unsigned integers
// [Uint64], which wrap only beyond 64 bits. Floats keep their type. They are added
// in float32, or float64 for that type, in a tree that depends only on the shape
// and the device, so the error grows with the logarithm of the length.
func (s *Session) Sum(x *Tensor, axes ...int) *Tensor { return s.Apply(sumOp, Attrs{"axes": axes}, x) }

// Mean is [Session.Sum] of a float tensor, divided by the number of terms. An empty mean is NaN.
func (s *Session) Mean(x *Tensor, axes ...int) *Tensor {
	return s.Apply(meanOp, Attrs{"axes": axes}, x)
}

// Max returns the greatest element along axes that are given as for
// [Session.Sum] and are not empty, or NaN if one is NaN. x may have any type.
// Equal elements share the gradient evenly.
func (s *Session) Max(x *Tensor, axes ...int) *Tensor { return s.Apply(maxOp, Attrs{"axes": axes}, x) }

// Min is [Session.Max] for the least element.
func (s *Session) Min(x *Tensor, axes ...int) *Tensor { return s.Apply(minOp, Attrs{"axes": axes}, x) }

// ArgMax returns, as [Int32], the index of the first greatest element along an
// axis that is not empty, or of the first NaN. The result drops that axis, which
// counts from the end if negative. x may have any type.
func (s *Session) ArgMax(x *Tensor, axis int) *Tensor {
	return s.Apply(argMaxOp, Attrs{"axis": axis}, x)
}

// ArgMin is [Session.ArgMax] for the least element. NaN wins here too.
func (s *Session) ArgMin(x *Tensor, axis int) *Tensor {
	return s.Apply(argMinOp, Attrs{"axis": axis}, x)
}

var sumOp, meanOp, maxOp, minOp, argMaxOp, argMinOp *Op

func init() {
	sumOp = reduction{name: "sum", fold: formula.Add, dtypes: array.DTypes}.register("the sum along axes; integers and bools are summed in 64 bits")
	meanOp = reduction{name: "mean", fold: formula.Add, dtypes: floatDTypes, mean: true}.register("the mean along axes")
	maxOp = reduction{name: "max", fold: formula.Maximum, dtypes: array.DTypes}.register("the greatest element along axes")
	minOp = reduction{name: "min", fold: formula.Minimum, dtypes: array.DTypes}.register("the least element along axes")
	argMaxOp = reduction{name: "argmax", fold: formula.Maximum, dtypes: array.DTypes, index: true}.register("the index of the first greatest element along an axis")
	argMinOp = reduction{name: "argmin", fold: formula.Minimum, dtypes: array.DTypes, index: true}.register("the index of the first least element along an axis")
}

var keepDimsAttr = Attr{Name: "keepdims", Default: false}

// reduction is an op that folds axes with Add, Maximum or Minimum.
type reduction struct {
	name        string
	fold        *formula.Formula
	dtypes      []DType
	mean, index bool
}

func (r reduction) register(doc string) *Op {
	op := &Op{
		Name: r.name, Doc: doc, Inputs: oneInput, Outputs: []string{"y"},
		Attrs: []Attr{{Name: "axes", Default: []int{}}, keepDimsAttr},
		Shape: r.shape, Reference: r.reference, CPU: r.onCPU, GPU: r.onGPU, Gradient: r.gradient, Cases: r.cases,
		Kernels: append(gpu.Fold.Kernels(), gpu.Cast(Float32, Float16), gpu.Cast(Float32, BFloat16)),
	}
	if r.index {
		op.Attrs, op.Gradient, op.Kernels = []Attr{{Name: "axis", Default: -1}, keepDimsAttr}, nil, append(gpu.Fold.Kernels(), gpu.Find.Kernels()...)
	}
	if r.fold == formula.Add {
		op.Bound, op.Kernels = r.bound, append(op.Kernels, gpu.SumWide.Kernels()...)
	}
	return MustRegister(op)
}

// axisSet has a bit for each axis.
type axisSet uint

func (set axisSet) has(axis int) bool { return set>>axis&1 != 0 }

// axesOf returns the axes that a call folds.
func (r reduction) axesOf(attrs Attrs, rank int) (axisSet, error) {
	if r.index {
		return axisSetOf("axis", []int{attrs.Int("axis")}, rank)
	}
	return axisSetOf("axes", attrs.Ints("axes"), rank)
}

// axisSetOf checks some axes, of which none means all.
func axisSetOf(name string, axes []int, rank int) (axisSet, error) {
	if len(axes) == 0 {
		return 1<<rank - 1, nil
	}
	var set axisSet
	for _, axis := range axes {
		if err := checkAxis(name, axis, rank); err != nil {
			return 0, err
		}
		axis = fromEnd(axis, rank)
		if set.has(axis) {
			return 0, fmt.Errorf("axes: got %v, want no axis twice: %w", slices.Clone(axes), ErrArgument)
		}
		set |= 1 << axis
	}
	return set, nil
}

func checkAxis(name string, axis, rank int) error {
	if axis < -rank || axis >= rank {
		return fmt.Errorf("%s: got %d, want one of the %d axes of x: %w", name, axis, rank, ErrArgument)
	}
	return nil
}

// kept returns a checked call's shape with 1 for each folded axis, and how many elements make each result.
func (r reduction) kept(attrs Attrs, shape []int) (kept []int, terms int) {
	set, _ := r.axesOf(attrs, len(shape))
	kept, terms = slices.Clone(shape), 1
	for axis, n := range shape {
		if set.has(axis) {
			kept[axis], terms = 1, terms*n
		}
	}
	return kept, terms
}

func (r reduction) shape(p *Plan) error {
	x := p.In[0]
	set, err := r.axesOf(p.Attrs, len(x.Shape))
	if err != nil {
		return err
	}
	shape := make([]int, 0, MaxRank)
	for axis, n := range x.Shape {
		switch {
		case !set.has(axis):
			shape = append(shape, n)
		case n == 0 && r.fold != formula.Add:
			return fmt.Errorf("x: got shape %v, want elements along axis %d: %w", x.Shape, axis, ErrShape)
		case r.index && n > math.MaxInt32:
			return fmt.Errorf("x: got shape %v, want indices along axis %d that fit int32: %w", x.Shape, axis, ErrShape)
		case p.Attrs.Bool("keepdims"):
			shape = append(shape, 1)
		}
	}
	p.Output(r.resultType(x.DType), shape...)
	return p.WantDType(0, r.dtypes...)
}

func (r reduction) resultType(x DType) DType {
	if r.index {
		return Int32
	}
	if x.IsFloat() {
		return x
	}
	return r.foldType(x)
}

// foldType returns the type in which kernels fold elements of x.
func (r reduction) foldType(x DType) DType {
	switch {
	case x.IsFloat() || r.fold != formula.Add:
		return accumulatorOf(x)
	case array.IsSigned(x) || x == Bool:
		return Int64
	}
	return Uint64
}

func (r reduction) reference(c *Call) error {
	x, y := c.In[0], c.Out[0]
	kept, terms := r.kept(c.Attrs, x.Shape)
	if r.fold == formula.Add {
		for i := range x.Len() {
			if at := broadcastIndex(i, x.Shape, kept); x.DType.IsFloat() {
				array.SetFloat(y, at, array.FloatAt(y, at)+array.FloatAt(x, i))
			} else {
				array.SetInteger(y, at, array.IntegerAt(y, at)+array.IntegerAt(x, i))
			}
		}
		for at := 0; r.mean && at < y.Len(); at++ {
			array.SetFloat(y, at, array.FloatAt(y, at)/float64(terms))
		}
		return nil
	}
	best, seen := make([]int, y.Len()), make([]int64, y.Len())
	isNaN := func(i int) bool { return x.DType.IsFloat() && math.IsNaN(array.FloatAt(x, i)) }
	for i := range x.Len() {
		at := broadcastIndex(i, x.Shape, kept)
		less, _, greater := orderOf(x, i, x, best[at])
		if seen[at] == 0 || isNaN(i) && !isNaN(best[at]) || r.fold == formula.Maximum && greater || r.fold == formula.Minimum && less {
			best[at] = i
			if r.index {
				array.SetInteger(y, at, seen[at])
			} else {
				copy(array.Slice(y, at, at+1).Data, array.Slice(x, i, i+1).Data)
			}
		}
		seen[at]++
	}
	return nil
}

// sumRoundings bounds the roundings that a term of a sum of n goes through: a
// kernel adds at most 260 in a row, and then starts a new level of its tree with
// at most a 64th as many terms. In float64 the reference's own n count too.
func sumRoundings(n int, unit float64) float64 {
	count := min(float64(n), 260*math.Ceil(math.Log2(float64(n+1))/6))
	return count + float64(n)*0x1p-53/unit
}

func (r reduction) bound(c *Call, unit float64) error {
	x, y := Elements[float64](c.In[0]), Elements[float64](c.Out[0])
	kept, terms := r.kept(c.Attrs, c.In[0].Shape)
	each := sumRoundings(terms, unit) * unit
	if r.mean {
		each = (each + 2*unit) / float64(terms)
	}
	clear(y)
	for i, v := range x {
		y[broadcastIndex(i, c.In[0].Shape, kept)] += each * math.Abs(v)
	}
	return nil
}

func (r reduction) gradient(b *Backward) []*Tensor {
	s, x := b.Session, b.In[0]
	kept, terms := r.kept(b.Attrs, x.shape())
	grad := s.Reshape(b.Grad[0], kept...)
	if r.mean {
		grad = s.Scale(grad, 1/float64(terms))
	}
	if r.fold == formula.Add {
		return []*Tensor{s.BroadcastTo(grad, x.shape()...)}
	}
	wide := accumulatorOf(x.DType())
	won := s.Cast(s.Equal(x, s.Reshape(b.Out[0], kept...)), wide)
	ties := s.Reshape(s.Sum(won, b.Attrs.Ints("axes")...), kept...)
	return []*Tensor{s.as(s.Mul(won, s.Div(s.as(grad, wide), ties)), x.DType())} // NaN where a NaN won
}

// axisView is a tensor seen as [outer, n, inner], around the axis that is worked on.
type axisView struct{ outer, n, inner int }

func viewAround(shape []int, axis int) axisView {
	axis = fromEnd(axis, len(shape))
	return axisView{ints.Product(shape[:axis]), shape[axis], ints.Product(shape[axis+1:])}
}

// appendAxisViews appends the steps that fold a checked call's axes, neighbours together
// and the last first. There is at least one.
func (r reduction) appendAxisViews(steps []axisView, attrs Attrs, shape []int) []axisView {
	set, _ := r.axesOf(attrs, len(shape))
	terms, inner := 1, 1
	for end := len(shape); end > 0; end-- {
		start := end
		for start > 0 && (set.has(start-1) || shape[start-1] == 1) {
			start--
		}
		n := ints.Product(shape[start:end])
		if n > 1 {
			steps = append(steps, axisView{ints.Product(shape[:start]), n, inner})
		}
		terms, end = terms*n, start
		if start > 0 {
			inner *= shape[start-1]
		}
	}
	if terms <= 1 {
		return append(steps[:0], axisView{1, terms, inner})
	}
	return steps
}
