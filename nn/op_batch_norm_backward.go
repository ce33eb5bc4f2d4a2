package nn

import (
	"cmp"
	"math"

	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/nn/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// The inputs of batchNormBackwardOp.
const (
	backX = iota
	backWeight
	backMean
	backVariance
	backOfMean
	backOfVariance
	backGrad
	backY
)

func batchNormGradient(b *tensor.Backward) []*tensor.Tensor {
	var y *tensor.Tensor
	if b.Attrs.Bool("relu") {
		y = b.Out[0]
	}
	grads, err := b.Session.Run(batchNormBackwardOp, tensor.Attrs{"eps": b.Attrs.Float("eps")}, b.In[normX], b.In[normWeight], b.Out[1], b.Out[2], b.Grad[1], b.Grad[2], b.Grad[0], y)
	if failed := tensor.Failed(err); err != nil {
		return []*tensor.Tensor{failed, failed, failed, failed}
	}
	return grads
}

// batchNormBackwardOp takes one pass for two sums, and one for the gradient with
// respect to x, which is affine in x and in that for y.
var batchNormBackwardOp = tensor.MustRegister(&tensor.Op{
	Name: "nn.batch_norm_backward", Internal: true, Doc: "the gradients of nn.batch_norm, from those of its results; y is given if it had a ReLU",
	Inputs: []string{"x", "weight", "mean", "variance", "mean_grad", "variance_grad", "grad", "y"}, Optional: 1,
	Outputs: []string{"x", "weight", "bias", "residual"}, Attrs: []tensor.Attr{{Name: "eps", Default: 1e-5}},
	Shape: func(p *tensor.Plan) error {
		if err := wantNormed(p, backGrad, backY); err != nil {
			return err
		}
		x := p.In[backX]
		p.Output(x.DType, x.Shape...)
		p.Output(widerType(x.DType), x.Shape[1])
		p.Output(widerType(x.DType), x.Shape[1])
		p.Output(x.DType, x.Shape...)
		return nil
	},
	Reference: func(c *tensor.Call) error { return backwardSums(c, func(x float64) float64 { return x }, 1) },
	Bound: func(c *tensor.Call, unit float64) error {
		defer clear(tensor.Elements[float64](c.Out[normResidual]))
		return backwardSums(c, math.Abs, float64(layoutOf(c.In[backX].Shape).rows+24)*unit)
	},
	Compose: func(s *tensor.Session, attrs tensor.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
		passed := in[backGrad]
		if in[backY] != nil {
			passed = s.Apply(internalOp("relu_backward"), nil, passed, in[backY])
		}
		g, x, mean, square := widened(s, passed), widened(s, in[backX]), in[backMean], s.AddScalar(in[backVariance], attrs.Float("eps"))
		deviation := s.Sqrt(square)
		first, second := moments(s, x, mean, g)
		scale, share := s.Div(in[backWeight], deviation), 1/float64(max(1, layoutOf(x.Shape()).rows))
		slope := s.Sub(s.Scale(in[backOfVariance], 2), s.Div(s.Mul(scale, second), square))
		shift := s.Sub(in[backOfMean], s.Mul(scale, first))
		ofX := s.Apply(channelAffineOp, nil, x, mean, s.Scale(slope, share), s.Scale(shift, share), g, scale)
		return []*tensor.Tensor{as(s, ofX, passed.DType()), s.Div(second, deviation), first, passed}, nil
	},
	Supports: hasStrips, Kernels: gpu.BackwardKernels,
	GPU: func(c *tensor.GPUCall) error {
		in, dtype := c.In, c.In[backX].DType
		strips, groups := gpu.StripsOf(in[backX], in[backX].Shape[0], in[backX].Shape[1])
		sums := c.Scratch(tensor.Float32, gpu.SumRows(strips.Runs), strips.Channels)
		c.Launch(gpu.GradientSums[dtype], groups, gpu.GradientSumArgs[tensor.Buffer, int, bool]{
			Strips: strips, Passed: c.Out[normResidual], Sums: sums, Grad: in[backGrad], Y: in[backY], HasY: in[backY].Present(),
			Mean: in[backMean], OfMean: in[backOfMean], OfVariance: in[backOfVariance],
		})
		c.Launch(gpu.Gradients[dtype], groups, gpu.GradientArgs[tensor.Buffer, int, float64]{
			Strips: strips, OfX: c.Out[normX], OfWeight: c.Out[normWeight], OfBias: c.Out[normBias], Passed: c.Out[normResidual], Sums: sums,
			Weight: in[backWeight], Variance: in[backVariance], Eps: c.Attrs.Float("eps"),
		})
		return nil
	},
	Cases: batchNormBackwardCases,
})

// backwardSums sets the outputs to a factor times their sums, with f applied to each term.
func backwardSums(c *tensor.Call, f func(float64) float64, factor float64) error {
	out := func(i int) []float64 { return tensor.Elements[float64](c.Out[i]) }
	l, g, first, second := layoutOf(c.In[backX].Shape), out(normResidual), out(normBias), out(normWeight)
	d := func(i, j int) float64 { return valueOr(c.In[backX], i, 0) - valueOr(c.In[backMean], j, 0) }
	square := func(j int) float64 { return valueOr(c.In[backVariance], j, 0) + c.Attrs.Float("eps") }
	clear(first)
	clear(second)
	l.each(func(i, _, j int) {
		if g[i] = 0; valueOr(c.In[backY], i, 1) != 0 {
			g[i] = valueOr(c.In[backGrad], i, 0)
		}
		first[j] += factor * f(g[i])
		second[j] += factor * f(g[i]*d(i, j)) / math.Sqrt(square(j))
	})
	l.each(func(i, _, j int) {
		scale := valueOr(c.In[backWeight], j, 0) / math.Sqrt(square(j))
		direct := factor * (f(valueOr(c.In[backOfMean], j, 0)) + f(2*d(i, j)*valueOr(c.In[backOfVariance], j, 0)))
		out(normX)[i] = factor*f(g[i]*scale) + (direct+f(-scale*first[j])+f(-scale*second[j]*d(i, j)/math.Sqrt(square(j))))/float64(l.rows)
	})
	return nil
}

// blendOp moves running statistics.
var blendOp = tensor.MustRegister(&tensor.Op{
	Name: "nn.blend", Internal: true, Doc: "old·kept + measured·added",
	Inputs: []string{"old", "measured"}, Outputs: []string{"y"}, Attrs: []tensor.Attr{{Name: "kept", Default: 0.5}, {Name: "added", Default: 0.5}},
	Shape: func(p *tensor.Plan) error {
		p.Output(p.In[0].DType, p.In[0].Shape...)
		return cmp.Or(p.WantDType(0, tensor.Float32, tensor.Float64), p.Want(1, p.In[0].DType, p.In[0].Shape...))
	},
	Reference: func(c *tensor.Call) error { return blendSums(c, func(x float64) float64 { return x }) },
	Bound: func(c *tensor.Call, unit float64) error {
		return blendSums(c, func(x float64) float64 { return 3 * unit * math.Abs(x) })
	},
	Compose: func(s *tensor.Session, attrs tensor.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
		return []*tensor.Tensor{s.Add(s.Scale(in[0], attrs.Float("kept")), s.Scale(in[1], attrs.Float("added")))}, nil
	},
	Supports: func(p *tensor.Plan, _ tensor.DeviceInfo) error { return p.WantDType(0, tensor.Float32) },
	GPU: func(c *tensor.GPUCall) error {
		c.LaunchThreads(gpu.Blend, c.Out[0].Len(), c.Out[0], c.In[0], c.In[1], c.Out[0].Len(), c.Attrs.Float("kept"), c.Attrs.Float("added"))
		return nil
	},
	Kernels: []*kernel.Kernel{gpu.Blend}, Cases: blendCases,
})

func blendSums(c *tensor.Call, f func(float64) float64) error {
	for i := range c.Out[0].Len() {
		tensor.Elements[float64](c.Out[0])[i] = f(valueOr(c.In[0], i, 0)*c.Attrs.Float("kept")) + f(valueOr(c.In[1], i, 0)*c.Attrs.Float("added"))
	}
	return nil
}
