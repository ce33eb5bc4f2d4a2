package tensor

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Softmax returns exp(x) divided by its sum along an axis, which counts from the
// end if negative. x is a float tensor, and the result has its type and shape.
//
// Nothing overflows, and -Inf gives 0. A line that holds NaN or +Inf, or only
// -Inf, gives NaN. A line's bits do not depend on the other lines.
func (s *Session) Softmax(x *Tensor, axis int) *Tensor {
	return s.Apply(softmaxOp, Attrs{"axis": axis}, x)
}

// LogSoftmax returns the logarithm of [Session.Softmax], also where that underflows.
func (s *Session) LogSoftmax(x *Tensor, axis int) *Tensor {
	return s.Apply(logSoftmaxOp, Attrs{"axis": axis}, x)
}

var (
	softmaxOp    = registerSoftmax("softmax", "exp(x) divided by its sum along an axis", false)
	logSoftmaxOp = registerSoftmax("log_softmax", "the logarithm of softmax", true)
)

// softmax is one of the two ops, or its gradient from grad and y.
type softmax struct{ log, backward bool }

func registerSoftmax(name, doc string, log bool) *Op {
	backward := softmax{log, true}.op(name+"_backward", "the gradient of "+name+" with respect to x", gpu.SoftmaxBackward, "grad", "y")
	backward.Internal = true
	MustRegister(backward)
	op := softmax{log, false}.op(name, doc, gpu.Softmax, "x")
	op.Gradient = func(b *Backward) []*Tensor { return []*Tensor{b.Session.Apply(backward, b.Attrs, b.Grad[0], b.Out[0])} }
	return MustRegister(op)
}

func (m softmax) op(name, doc string, family prim.Family, inputs ...string) *Op {
	output, reference, bound := "y", m.reference, m.bound
	if m.backward {
		output, reference, bound = "dx", m.backwardReference, m.backwardBound
	}
	return &Op{
		Name: name, Doc: doc, Inputs: inputs, Outputs: []string{output},
		Attrs: []Attr{{Name: "axis", Default: -1}},
		Shape: func(p *Plan) error {
			x := p.In[0]
			p.Output(x.DType, x.Shape...)
			return cmp.Or(p.WantDType(0, floatDTypes...), p.Want(len(inputs)-1, x.DType, x.Shape...), checkAxis("axis", p.Attrs.Int("axis"), len(x.Shape)))
		},
		Reference: func(c *Call) error { return eachLine(c, c.Attrs.Int("axis"), len(inputs), reference) },
		Bound: func(c *Call, unit float64) error {
			return eachLine(c, c.Attrs.Int("axis"), len(inputs), func(in, out [][]float64) { bound(in, out[0], unit) })
		},
		CPU: func(c *Call) error {
			if c.In[0].DType == Float64 {
				softmaxOnCPU[float64](c, m)
			} else {
				softmaxOnCPU[float32](c, m)
			}
			return nil
		},
		GPU: func(c *GPUCall) error {
			launchLines(c, family, c.Attrs.Int("axis"), m.log)
			return nil
		},
		Kernels: family.Kernels(),
		Cases:   m.cases,
	}
}

func (m softmax) reference(in, out [][]float64) {
	x, y := in[0], out[0]
	most := slices.Max(x)
	total := sumOver(len(x), func(i int) float64 { return math.Exp(x[i] - most) })
	for i := range y {
		y[i] = math.Exp(x[i]-most) / total
		if m.log {
			y[i] = x[i] - most - math.Log(total)
		}
	}
}

// bound allows each exp 12 roundings, and one for each unit that its argument is
// below the greatest. Weighted as in the sum, the latter come to at most ln n.
func (m softmax) bound(in [][]float64, y []float64, unit float64) {
	most, logN := slices.Max(in[0]), math.Log(float64(len(y)))
	total := lineRoundings(len(y), unit) + 12 + logN
	for i, x := range in[0] {
		if m.log {
			y[i] = unit * (total + 8*logN + 2*math.Abs(y[i]))
		} else {
			y[i] = unit*(total+12+6+min(most-x, 1024))*y[i] + smallestNormal(unit)
		}
	}
}

func (m softmax) backwardReference(in, out [][]float64) {
	grad, y, dx := in[0], in[1], out[0]
	total, along := sumOver(len(y), func(i int) float64 { return grad[i] }), sumOver(len(y), func(i int) float64 { return grad[i] * y[i] })
	for i := range dx {
		dx[i] = (grad[i] - along) * y[i]
		if m.log {
			dx[i] = grad[i] - math.Exp(y[i])*total
		}
	}
}

func (m softmax) backwardBound(in [][]float64, dx []float64, unit float64) {
	grad, y, sum := in[0], in[1], lineRoundings(len(dx), unit)
	total, along := sumOver(len(y), func(i int) float64 { return math.Abs(grad[i]) }), sumOver(len(y), func(i int) float64 { return math.Abs(grad[i] * y[i]) })
	for i := range dx {
		inherited := (sum + 1) * along * math.Abs(y[i])
		if m.log {
			inherited = (sum + 13) * total * math.Exp(y[i])
		}
		dx[i] = unit*(inherited+2*math.Abs(dx[i])) + (1+total)*smallestNormal(unit)
	}
}

func softmaxOnCPU[T cpu.Float](c *Call, m softmax) {
	s := viewAround(c.In[0].Shape, c.Attrs.Int("axis"))
	if !m.backward && s.inColumns() {
		columnKernel[T]{logarithm: m.log}.onColumns(c, s)
		return
	}
	if r, b, ok := singleBlock[T](c, s, len(c.In)); ok {
		softmaxBlock(m, r, b)
		return
	}
	eachLineBlock(c, s, len(c.In), func(r vec.Rows[T], b lineBlock[T]) { softmaxBlock(m, r, b) })
}

func softmaxBlock[T cpu.Float](m softmax, r vec.Rows[T], b lineBlock[T]) {
	switch {
	case m.backward && m.log:
		r.LogSoftmaxBackward(b.out[0], b.in[0], b.in[1])
	case m.backward:
		r.SoftmaxBackward(b.out[0], b.in[0], b.in[1])
	case m.log:
		r.LogSoftmax(b.out[0], b.in[0])
	default:
		r.Softmax(b.out[0], b.in[0])
	}
}

func (m softmax) cases() []Case {
	along := func(axis int, dtype DType, shape ...int) Case {
		if m.backward {
			return randomCase(Attrs{"axis": axis}, dtype, shape, shape)
		}
		return mapped(func(x float64) float64 { return 4 * x }, randomCase(Attrs{"axis": axis}, dtype, shape))
	}
	strided := along(1, Float32, 3, 5, 7)
	strided.Smooth = !m.backward
	cases := append(lineCases(!m.backward, func(dtype DType, shape ...int) Case { return along(-1, dtype, shape...) }),
		strided, along(1, Float32, 2, 3, 300), along(0, BFloat16, 70, 19), along(1, Float16, 2, 3, 20), along(-2, Float64, 2, 513, 3),
		refused(ErrArgument, along(2, Float32, 2, 3)), refused(ErrArgument, along(-1, Float32)), timed(along(0, Float32, 1024, 4096)))
	if m.backward {
		return append(cases, refused(ErrShape, randomCase(nil, Float32, []int{2, 3}, []int{3})))
	}
	inf := math.Inf(1)
	for _, dtype := range []DType{Float32, Float64} {
		for _, n := range []int{11, 67} {
			cases = append(cases, withRows("edge values", 0, along(-1, dtype, 9, n),
				[]float64{0, -inf}, []float64{-inf}, []float64{0, 0, inf}, []float64{0, 0, math.NaN()},
				[]float64{1000, 999, 913, 0}, []float64{-3e38}, []float64{3e38, 0}, []float64{-1e4, -1e4 - 1}))
		}
	}
	return cases
}
