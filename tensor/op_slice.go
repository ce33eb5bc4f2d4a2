package tensor

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Slice returns a copy of the part of x from start up to end along an axis,
// all of which count from the end if negative. Then, as in Go, 0 ≤ start ≤ end ≤ the length.
func (s *Session) Slice(x *Tensor, axis, start, end int) *Tensor {
	return s.Apply(sliceOp, Attrs{"axis": axis, "start": start, "end": end}, x)
}

// Concat joins one or more tensors along an axis, which counts from the end if
// negative. They have one type, and one shape but for that axis.
func (s *Session) Concat(axis int, xs ...*Tensor) *Tensor {
	return s.Apply(concatOp, Attrs{"axis": axis}, xs...)
}

// Split cuts x along an axis into copies of consecutive parts, whose sizes add up to
// its length. It returns a tensor for each size, all of which carry any error.
func (s *Session) Split(x *Tensor, axis int, sizes ...int) []*Tensor {
	parts, start := make([]*Tensor, len(sizes)), 0
	for i, n := range sizes {
		if n < 0 || n > x.Dim(axis) {
			start = -1
			break
		}
		parts[i] = s.Slice(x, axis, start, start+n)
		start += n
	}
	if start == x.Dim(axis) {
		return parts
	}
	for _, part := range parts {
		part.Close()
	}
	err := fmt.Errorf("kiln: Split: got sizes %v, want lengths that add up to axis %d of %v: %w", sizes, axis, x.shape(), ErrShape)
	return slices.Repeat([]*Tensor{Failed(cmp.Or(x.Err(), err))}, len(sizes))
}

var sliceOp, concatOp *Op

func init() {
	sliceOp = MustRegister(piecewise(&Op{
		Name: "slice", Doc: "x from start up to end along an axis",
		Inputs: []string{"x"},
		Attrs:  []Attr{{Name: "axis", Default: 0}, {Name: "start", Default: 0}, {Name: "end", Default: 0, Required: true}},
		Shape:  sliceShape, Gradient: sliceGradient, Cases: sliceCases,
	}, func(attrs Attrs, _ int, x, y axisView) piece {
		return piece{from: fromEnd(attrs.Int("start"), x.n), n: y.n}
	}))

	concatOp = MustRegister(piecewise(&Op{
		Name: "concat", Doc: "the inputs, joined along an axis",
		Inputs: []string{"x"}, Variadic: true,
		Attrs: []Attr{{Name: "axis", Default: 0}},
		Shape: concatShape, Gradient: concatGradient, Cases: concatCases,
	}, func(_ Attrs, done int, x, _ axisView) piece { return piece{to: done, n: x.n} }))
}

// piece is the n places along the axis that an input gives to the output.
type piece struct{ from, to, n int }

func (p piece) copy(x, y axisView) layout.Copy {
	c := layout.Copy{From: p.from * x.inner, To: p.to * y.inner}
	c.Append(x.outer, x.n*x.inner, y.n*y.inner)
	c.Append(p.n*x.inner, 1, 1)
	return c
}

// piecewise completes an op whose output is a piece of each input in turn.
// pieceOf is told how many places the inputs before have given.
func piecewise(op *Op, pieceOf func(attrs Attrs, done int, x, y axisView) piece) *Op {
	each := func(attrs Attrs, inputs int, shapeOf func(int) []int, out []int, visit func(i int, p piece, x, y axisView)) error {
		y, done := viewAround(out, attrs.Int("axis")), 0
		for i := range inputs {
			x := viewAround(shapeOf(i), attrs.Int("axis"))
			p := pieceOf(attrs, done, x, y)
			done += p.n
			if p.n > 0 {
				visit(i, p, x, y)
			}
		}
		return nil
	}
	onHost := func(c *Call, visit func(in Array, p piece, x, y axisView)) error {
		return each(c.Attrs, len(c.In), func(i int) []int { return c.In[i].Shape }, c.Out[0].Shape,
			func(i int, p piece, x, y axisView) { visit(c.In[i], p, x, y) })
	}
	op.Outputs, op.Kernels = []string{"y"}, gpu.CopyStrided.Kernels()
	op.Reference = func(c *Call) error {
		return onHost(c, func(in Array, p piece, x, y axisView) {
			for at := range x.outer * p.n * x.inner {
				o, j, i := at/x.inner/p.n, at/x.inner%p.n, at%x.inner
				copyElement(c.Out[0], y.at(o, p.to+j, i), in, x.at(o, p.from+j, i))
			}
		})
	}
	op.CPU = func(c *Call) error {
		y := c.Out[0]
		rows := viewAround(y.Shape, c.Attrs.Int("axis")).outer
		if len(c.In) == 1 || y.Len() <= elementGrain || y.Len()/rows > elementGrain/8 {
			return onHost(c, func(in Array, p piece, x, out axisView) { copyOnCPU(c, y, in, p.copy(x, out)) })
		}
		// Short rows are written once, while they are in the cache.
		c.ParallelFor(rows, elementGrain/(y.Len()/rows), func(_, start, end int) {
			must(onHost(c, func(in Array, p piece, x, out axisView) {
				plan := p.copy(x, out)
				copyRange(&plan, y, in, start*p.n*x.inner, end*p.n*x.inner)
			}))
		})
		return nil
	}
	op.GPU = func(c *GPUCall) error {
		return each(c.Attrs, len(c.In), func(i int) []int { return c.In[i].Shape }, c.Out[0].Shape, func(i int, p piece, x, y axisView) {
			copyOnGPU(c, c.Out[0], c.In[i], p.copy(x, y))
		})
	}
	return op
}

func (s axisView) at(outer, j, inner int) int { return (outer*s.n+j)*s.inner + inner }

func copyElement(dst Array, i int, src Array, j int) {
	copy(array.Slice(dst, i, i+1).Data, array.Slice(src, j, j+1).Data)
}

// withAxis returns a shape in which one axis is replaced by any number of others.
func withAxis(shape []int, axis int, dims ...int) []int {
	return appendWithAxis(make([]int, 0, MaxRank), shape, axis, dims) // which, inlined, may stay on the stack
}

func appendWithAxis(dst, shape []int, axis int, dims []int) []int {
	axis = fromEnd(axis, len(shape))
	return append(append(append(dst, shape[:axis]...), dims...), shape[axis+1:]...)
}

func sliceShape(p *Plan) error {
	x, axis, start, end := p.In[0], p.Attrs.Int("axis"), p.Attrs.Int("start"), p.Attrs.Int("end")
	if err := checkAxis("axis", axis, len(x.Shape)); err != nil {
		return err
	}
	n := viewAround(x.Shape, axis).n
	first, last := fromEnd(start, n), fromEnd(end, n)
	if first < 0 || first > last || last > n {
		return fmt.Errorf("got the range %d to %d, want one within 0 to %d, axis %d of %v: %w", start, end, n, axis, x.Shape, ErrArgument)
	}
	p.Output(x.DType, withAxis(x.Shape, axis, last-first)...)
	return nil
}

// fromEnd returns an index into n places, counted from the end if it is negative.
func fromEnd(index, n int) int {
	if index < 0 {
		return index + n
	}
	return index
}

func concatShape(p *Plan) error {
	first, axis, n := p.In[0], p.Attrs.Int("axis"), 0
	if err := checkAxis("axis", axis, len(first.Shape)); err != nil {
		return err
	}
	for i, x := range p.In {
		if !x.Present() {
			return fmt.Errorf("x[%d]: %w", i, errNilTensor)
		}
		if err := p.Want(i, first.DType, withAxis(first.Shape, axis, Dynamic)...); err != nil {
			return err
		}
		n = min(n+viewAround(x.Shape, axis).n, array.MaxBytes+1)
	}
	p.Output(first.DType, withAxis(first.Shape, axis, n)...)
	return nil
}

func sliceGradient(b *Backward) []*Tensor {
	s, x, axis := b.Session, b.In[0], b.Attrs.Int("axis")
	zeros := func(n int) *Tensor { return s.Zeros(withAxis(x.shape(), axis, n), x.DType()) }
	start, end := fromEnd(b.Attrs.Int("start"), x.Dim(axis)), fromEnd(b.Attrs.Int("end"), x.Dim(axis))
	return []*Tensor{s.Concat(axis, zeros(start), b.Grad[0], zeros(x.Dim(axis)-end))}
}

func concatGradient(b *Backward) []*Tensor {
	grads, axis, start := make([]*Tensor, len(b.In)), b.Attrs.Int("axis"), 0
	for i, x := range b.In {
		if b.Needs[i] {
			grads[i] = b.Session.Slice(b.Grad[0], axis, start, start+x.Dim(axis))
		}
		start += x.Dim(axis)
	}
	return grads
}

func sliceCases() []Case {
	slice := func(dtype DType, axis, start, end int, shape ...int) Case {
		return randomCase(Attrs{"axis": axis, "start": start, "end": end}, dtype, shape)
	}
	cases := []Case{
		smooth(slice(Float32, 1, 1, 3, 2, 5, 3)), smooth(slice(Float64, 0, 0, 2, 2, 3)),
		smooth(slice(Float32, -1, -3, -1, 3, 4)), refused(ErrArgument, slice(Float32, 1, -5, 2, 3, 4)),
		slice(Float32, -1, 2, 2, 3, 4), slice(Float32, 0, 0, 1, 1), slice(Float32, -1, 1, 300, 120, 301),
		refused(ErrArgument, slice(Float32, 2, 0, 1, 3, 4)), refused(ErrArgument, slice(Float32, 1, 0, 5, 3, 4)),
		refused(ErrArgument, slice(Float32, 1, -1, 2, 3, 4)), refused(ErrArgument, slice(Float32, 1, 3, 2, 3, 4)),
		timed(slice(Float32, 1, 0, 512, 4096, 1024)),
	}
	for _, dtype := range array.DTypes {
		cases = append(cases, slice(dtype, -2, 1, 4, 3, 5, 7))
	}
	return cases
}

func concatCases() []Case {
	along := func(axis int) Attrs { return Attrs{"axis": axis} }
	cases := []Case{
		smooth(randomCase(along(-1), Float32, []int{3, 2}, []int{3, 0}, []int{3, 4})),
		randomCase(along(0), Float32, []int{1}), randomCase(along(1), Float32, []int{0, 2}, []int{0, 3}),
		randomCase(along(1), Float32, []int{120, 301}, []int{120, 1}),
		refused(ErrShape, randomCase(along(0), Float32, []int{2, 3}, []int{2, 4})),
		refused(ErrArgument, randomCase(along(0), Float32, nil, nil)),
		timed(randomCase(along(1), Float32, []int{4096, 512}, []int{4096, 512})),
	}
	for _, dtype := range array.DTypes {
		cases = append(cases, randomCase(along(1), dtype, []int{3, 1, 5}, []int{3, 2, 5}, []int{3, 1, 5}))
	}
	return cases
}
