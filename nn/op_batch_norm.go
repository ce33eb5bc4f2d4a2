package nn

import (
	"fmt"
	"math"

	"github.com/kiln/kiln/tensor"
)

// The inputs of batchNormOp.
const (
	normX = iota
	normWeight
	normBias
	normResidual
)

// batchNormOp reads x three times and writes y once. With no rows, the statistics are 0.
var batchNormOp = tensor.MustRegister(&tensor.Op{
	Name: "nn.batch_norm", Doc: "each channel with mean 0 and variance 1, times weight, plus bias and residual, and optionally ReLU",
	Inputs: []string{"x", "weight", "bias", "residual"}, Optional: 1, Outputs: []string{"y", "mean", "variance"},
	Attrs: []tensor.Attr{{Name: "eps", Default: 1e-5}, {Name: "relu", Default: false}},
	Shape: func(p *tensor.Plan) error {
		if err := wantChannels(p, normResidual); err != nil {
			return err
		}
		if eps := p.Attrs.Float("eps"); !(eps >= 0) || math.IsInf(eps, 0) {
			return fmt.Errorf("eps: got %v, want a finite number that is not negative: %w", eps, tensor.ErrArgument)
		}
		x := p.In[normX]
		p.Output(x.DType, x.Shape...)
		p.Output(x.DType, x.Shape[1])
		p.Output(x.DType, x.Shape[1])
		return nil
	},
	Reference: batchNormReference,
	Bound:     batchNormBound,
	Compose: func(s *tensor.Session, attrs tensor.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
		x, share := in[normX], 1/float64(max(1, in[normX].Dim(0)))
		sum, _ := moments(s, x, s.Zeros([]int{x.Dim(1)}, x.DType()), nil)
		mean := s.Scale(sum, share)
		_, squares := moments(s, x, mean, nil)
		variance := s.Scale(squares, share)
		scale := s.Div(in[normWeight], s.Sqrt(s.AddScalar(variance, attrs.Float("eps"))))
		y := s.Apply(channelAffineOp, tensor.Attrs{"relu": attrs.Bool("relu")}, x, mean, scale, in[normBias], in[normResidual])
		return []*tensor.Tensor{y, mean, variance}, nil
	},
	Gradient: batchNormGradient,
	Cases:    batchNormCases,
})

func batchNormReference(c *tensor.Call) error {
	x, rows, n := tensor.Elements[float64](c.In[normX]), float64(c.In[normX].Shape[0]), c.In[normX].Shape[1]
	y, mean, variance := tensor.Elements[float64](c.Out[0]), tensor.Elements[float64](c.Out[1]), tensor.Elements[float64](c.Out[2])
	for i, v := range x {
		mean[i%n] += v / rows
	}
	for i, v := range x {
		variance[i%n] += (v - mean[i%n]) * (v - mean[i%n]) / rows
	}
	for i, v := range x {
		u := (v - mean[i%n]) / math.Sqrt(variance[i%n]+c.Attrs.Float("eps"))
		y[i] = u*valueOr(c.In[normWeight], i%n, 1) + valueOr(c.In[normBias], i%n, 0) + valueOr(c.In[normResidual], i, 0)
	}
	rectifyIf(c.Attrs.Bool("relu"), y)
	return nil
}

// batchNormBound allows a sum one rounding for each row, the reference's
// included. An error in the mean shifts each value, and adds its square to the variance.
func batchNormBound(c *tensor.Call, unit float64) error {
	x, rows, n := tensor.Elements[float64](c.In[normX]), float64(c.In[normX].Shape[0]), c.In[normX].Shape[1]
	y, mean, variance := tensor.Elements[float64](c.Out[0]), tensor.Elements[float64](c.Out[1]), tensor.Elements[float64](c.Out[2])
	ofSum := (rows + 6) * unit
	for j := range n {
		ofMean, square := 0.0, variance[j]+c.Attrs.Float("eps")
		for i := j; i < len(x); i += n {
			ofMean += ofSum * math.Abs(x[i]) / rows
		}
		ofVariance, scale := ofSum*variance[j]+ofMean*ofMean, math.Abs(valueOr(c.In[normWeight], j, 1))/math.Sqrt(square)
		for i := j; i < len(x); i += n {
			added := math.Abs(valueOr(c.In[normBias], j, 0)) + math.Abs(valueOr(c.In[normResidual], i, 0))
			y[i] = scale*(ofMean+math.Abs(x[i]-mean[j])*(ofVariance/square+16*unit)) + 3*unit*added
		}
		mean[j], variance[j] = ofMean, ofVariance
	}
	return nil
}

// batchNormGradient takes one pass for two sums, and one for the gradient by x,
// which is affine in x and in the gradient by y.
func batchNormGradient(b *tensor.Backward) []*tensor.Tensor {
	s, g, x, mean := b.Session, beforeReLU(b), b.In[normX], b.Out[1]
	square := s.AddScalar(b.Out[2], b.Attrs.Float("eps"))
	deviation := s.Sqrt(square)
	first, second := moments(s, x, mean, g)
	grads := []*tensor.Tensor{normWeight: s.Div(second, deviation), normBias: first, normResidual: g}
	if b.Needs[normX] {
		scale, share := s.Div(b.In[normWeight], deviation), 1/float64(max(1, x.Dim(0)))
		slope := s.Sub(s.Scale(b.Grad[2], 2), s.Div(s.Mul(scale, second), square))
		shift := s.Sub(b.Grad[1], s.Mul(scale, first))
		grads[normX] = s.Apply(channelAffineOp, nil, x, mean, s.Scale(slope, share), s.Scale(shift, share), g, scale)
	}
	return grads
}
