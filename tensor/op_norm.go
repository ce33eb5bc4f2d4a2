package tensor

import (
	"cmp"
	"fmt"
	"math"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// LayerNorm returns (x - mean)/√(variance + eps)·weight + bias, where the mean
// and the variance (the mean square deviation) are those of each row.
//
// Shapes: x is a float tensor [..., n], as is the result. weight and bias are [n]
// with x's type, or nil. eps is finite and not negative.
//
// Sums are kept in float32, or float64 for that type. A row of equal values has
// a variance of exactly 0, and one whose squares would overflow or underflow is
// rescaled. A row's bits do not depend on the other rows.
func (s *Session) LayerNorm(x, weight, bias *Tensor, eps float64) *Tensor {
	return s.Apply(layerNormOp, Attrs{"eps": eps}, x, weight, bias)
}

// RMSNorm returns x/√(mean(x²) + eps)·weight, by the rules of [Session.LayerNorm].
func (s *Session) RMSNorm(x, weight *Tensor, eps float64) *Tensor {
	return s.Apply(rmsNormOp, Attrs{"eps": eps}, x, weight)
}

var (
	layerNormOp = registerNorm("layer_norm", "each row with mean 0 and variance 1, times weight plus bias", true, "x", "weight", "bias")
	rmsNormOp   = registerNorm("rms_norm", "each row with mean square 1, times weight", false, "x", "weight")
)

// rowNorm is one of the two ops, or its gradient from grad, x and weight.
type rowNorm struct{ centred, backward bool }

func registerNorm(name, doc string, centred bool, inputs ...string) *Op {
	backward := rowNorm{centred, true}.op(name+"_backward", "the gradient of "+name+" with respect to x, and each row's terms of that for weight",
		gpu.NormBackward, []string{"grad", "x", "weight"}, "dx", "terms")
	backward.Internal = true
	MustRegister(backward)
	op := rowNorm{centred, false}.op(name, doc, gpu.Norm, inputs, "y")
	op.Gradient = inFloat32If(func(b *Backward) bool { return b.Needs[1] }, func(b *Backward) []*Tensor {
		s, grads := b.Session, make([]*Tensor, len(b.In))
		if b.Needs[0] || b.Needs[1] {
			results, err := s.Run(backward, b.Attrs, b.Grad[0], b.In[0], b.In[1])
			must(err)
			grads[0] = results[0]
			if b.Needs[1] {
				grads[1] = s.sumTo(results[1], b.In[1].shape())
			}
		}
		if centred && b.Needs[2] {
			grads[2] = s.sumTo(b.Grad[0], b.In[2].shape())
		}
		return grads
	})
	return MustRegister(op)
}

// rows returns how many inputs have x's shape. The weight comes next.
func (m rowNorm) rows() int { return 1 + int(truth(m.backward)) }

func (m rowNorm) op(name, doc string, family prim.Family, inputs []string, outputs ...string) *Op {
	return &Op{
		Name: name, Doc: doc, Inputs: inputs, Optional: len(inputs) - m.rows(), Outputs: outputs,
		Attrs:     []Attr{{Name: "eps", Default: 1e-5}},
		Shape:     m.shape,
		Reference: m.reference,
		Bound:     m.bound,
		CPU: func(c *Call) error {
			if c.In[0].DType == Float64 {
				normOnCPU[float64](c, m)
			} else {
				normOnCPU[float32](c, m)
			}
			return nil
		},
		GPU: func(c *GPUCall) error {
			low, high := prim.Scalar(c.In[0].DType, c.Attrs.Float("eps"))
			params := []any{m.centred, low, high}
			for _, b := range c.In[m.rows():] {
				params = append(params, b.Present())
			}
			if !m.centred && !m.backward {
				params = append(params, c.In[0], false) // for the bias
			}
			launchLines(c, family, -1, params...)
			return nil
		},
		Kernels: family.Kernels(),
		Cases:   m.cases,
	}
}

func (m rowNorm) shape(p *Plan) error {
	x := p.In[0]
	if len(x.Shape) == 0 {
		return fmt.Errorf("%s: got no axes, want at least one: %w", p.op.inputName(0), ErrShape)
	}
	if eps := p.Attrs.Float("eps"); !(eps >= 0) || math.IsInf(eps, 0) {
		return fmt.Errorf("eps: got %v, want a finite number that is not negative: %w", eps, ErrArgument)
	}
	for range m.rows() {
		p.Output(x.DType, x.Shape...)
	}
	err := cmp.Or(p.WantDType(0, floatDTypes...), p.Want(m.rows()-1, x.DType, x.Shape...))
	for i := m.rows(); i < len(p.In); i++ {
		err = cmp.Or(err, p.Want(i, x.DType, x.Shape[len(x.Shape)-1]))
	}
	return err
}

// normParameter returns element i of a weight or bias, or what stands for an absent one.
func normParameter(c *Call, input, i int, absent float64) float64 {
	if input >= len(c.In) || !c.In[input].Present() {
		return absent
	}
	return array.FloatAt(c.In[input], i)
}

func meanOver(n int, term func(i int) float64) float64 { return sumOver(n, term) / float64(n) }

// centre is the mean of the terms for a layer norm, and 0 for an RMS norm.
func (m rowNorm) centre(n int, term func(i int) float64) float64 {
	if !m.centred {
		return 0
	}
	return meanOver(n, term)
}

// normalise returns a row with a mean square of about 1, and what scaled it. It
// takes the mean about the first element, which loses nothing to a common offset.
func (m rowNorm) normalise(x []float64, eps float64) (u []float64, scale float64) {
	origin := m.centre(1, func(int) float64 { return x[0] })
	mean := m.centre(len(x), func(i int) float64 { return x[i] - origin })
	root := math.Sqrt(eps)
	for _, v := range x {
		root = math.Hypot(root, (v-origin-mean)/math.Sqrt(float64(len(x))))
	}
	for _, v := range x {
		u = append(u, (v-origin-mean)/root)
	}
	return u, 1 / root
}

func (m rowNorm) reference(c *Call) error {
	weight := func(i int) float64 { return normParameter(c, m.rows(), i, 1) }
	return eachLine(c, -1, m.rows(), func(in, out [][]float64) {
		u, scale := m.normalise(in[m.rows()-1], c.Attrs.Float("eps"))
		if !m.backward {
			for i := range u {
				out[0][i] = u[i]*weight(i) + normParameter(c, 2, i, 0)
			}
			return
		}
		g := func(i int) float64 { return in[0][i] * weight(i) }
		mean, along := m.centre(len(u), g), meanOver(len(u), func(i int) float64 { return g(i) * u[i] })
		for i := range u {
			out[0][i], out[1][i] = (g(i)-mean-u[i]*along)*scale, in[0][i]*u[i]
		}
	})
}

// bound follows the error of the mean, which shifts the normalised row, and
// that of the scale: half the mean square's, a root, a quotient, and the shift's
// share of the variance. A kernel sums the row about its first element, or about
// 0 if the mean is within 4 deviations of that, and may round the two's sum.
func (m rowNorm) bound(c *Call, unit float64) error {
	weight := func(i int) float64 { return math.Abs(normParameter(c, m.rows(), i, 1)) }
	return eachLine(c, -1, m.rows(), func(in, out [][]float64) {
		x := in[m.rows()-1]
		u, scale := m.normalise(x, c.Attrs.Float("eps"))
		n, ofMean := len(x), (lineRoundings(len(x), unit)+6)*unit
		aboutFirst := m.centre(n, func(i int) float64 { return math.Abs(x[i] - x[0]) })
		aboutZero := m.centre(n, func(i int) float64 { return math.Abs(x[i]) })
		deviation := math.Sqrt(m.centre(n, func(i int) float64 { return u[i] * u[i] })) / scale
		shift := scale * (ofMean*max(aboutFirst, min(aboutZero, 6*deviation)) + min(unit*aboutZero, aboutFirst))
		ofScale := ofMean/2 + 16*unit + shift*shift
		ofU := func(i int) float64 { return shift + (ofScale+3*unit)*math.Abs(u[i]) }
		if !m.backward {
			for i, y := range out[0] {
				out[0][i] = (ofU(i)+unit*math.Abs(u[i]))*weight(i) + unit*math.Abs(y)
			}
			return
		}
		g := func(i int) float64 { return math.Abs(in[0][i]) * weight(i) }
		mean, along := m.centre(n, g), meanOver(n, func(i int) float64 { return g(i) * math.Abs(u[i]) })
		ofAlong := (ofMean+2*unit)*along + meanOver(n, func(i int) float64 { return g(i) * ofU(i) })
		for i := range u {
			size := g(i) + mean + math.Abs(u[i])*along
			out[0][i] = scale * (ofMean*mean + ofU(i)*along + math.Abs(u[i])*ofAlong + (ofScale+4*unit)*size)
			out[1][i] = math.Abs(in[0][i]) * (ofU(i) + unit*math.Abs(u[i]))
		}
	})
}

func normOnCPU[T cpu.Float](c *Call, m rowNorm) {
	s := viewAround(c.In[0].Shape, -1)
	operand := func(input int, absent T) []T {
		if input < len(c.In) && c.In[input].Present() {
			return inputIn[T](c, input)
		}
		one := Scratch[T](c, 1)
		one[0] = absent
		return one
	}
	o := vec.Norm[T]{Centred: m.centred, Eps: T(c.Attrs.Float("eps")), Weight: operand(m.rows(), 1), Bias: operand(m.rows()+1, 0)}
	if !m.backward && s.inColumns() {
		columnKernel[T]{isNorm: true, norm: o}.onColumns(c, s)
		return
	}
	if r, b, ok := singleBlock[T](c, s, m.rows()); ok {
		normBlock(m, o, r, b)
		return
	}
	eachLineBlock(c, s, m.rows(), func(r vec.Rows[T], b lineBlock[T]) { normBlock(m, o, r, b) })
}

func normBlock[T cpu.Float](m rowNorm, o vec.Norm[T], r vec.Rows[T], b lineBlock[T]) {
	if m.backward {
		r.NormBackward(&o, b.out[0], b.out[1], b.in[0], b.in[1])
	} else {
		r.Norm(&o, b.out[0], b.in[0])
	}
}

func (m rowNorm) cases() []Case {
	most := 1 + int(truth(m.centred && !m.backward))
	with := func(attrs Attrs, parameters int, dtype DType, shape ...int) Case {
		shapes := [][]int{shape, shape}[:m.rows()]
		for range parameters {
			shapes = append(shapes, shape[len(shape)-1:])
		}
		return randomCase(attrs, dtype, shapes...)
	}
	bare := with(Attrs{"eps": 0.5}, 0, Float32, 4, 9)
	bare.Smooth = !m.backward
	offset := mapped(func(x float64) float64 { return 100 + x }, with(nil, most, Float32, 2, 96))
	offset.Name += " far from zero"
	cases := lineCases(!m.backward, func(dtype DType, shape ...int) Case { return with(nil, most, dtype, shape...) })
	for _, n := range []int{9, 21, 768} {
		for _, dtype := range []DType{Float32, BFloat16, Float64} {
			large := 1e30
			if dtype == Float64 {
				large = 1e200
			}
			cases = append(cases,
				withRows("equal values", m.rows()-1, with(Attrs{"eps": 1e-12}, most, dtype, 3, n), []float64{10.1}, []float64{-large}),
				withRows("squares out of range", m.rows()-1, with(Attrs{"eps": 0.0}, most, dtype, 3, n), []float64{large, -large, large / 3}, []float64{1 / large, -2 / large}))
		}
	}
	return append(cases,
		bare, offset, with(Attrs{"eps": 0.0}, 1, Float32, 2, 70),
		withRows("edge values", 0, with(nil, most, Float32, 4, 21), []float64{3}, []float64{0, math.NaN()}, []float64{1e-12, -1e-12}),
		refused(ErrShape, with(nil, 0, Float32)),
		refused(ErrShape, randomCase(nil, Float32, []int{2, 3}, []int{2})),
		refused(ErrArgument, with(Attrs{"eps": -1.0}, 0, Float32, 2, 3)))
}
