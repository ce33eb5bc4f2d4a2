package nn

import (
	"fmt"
	"math"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/nn/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// The inputs of batchNormOp.
const (
	normX = iota
	normWeight
	normBias
	normResidual
)

// batchNormOp takes [rows, channels] or [batch, channels, positions]. It reads x
// three times and writes y once. With no rows, the statistics are 0. If x has 16 bits, they,
// the weight and the bias are float32.
var batchNormOp = tensor.MustRegister(&tensor.Op{
	Name: "nn.batch_norm", Doc: "each channel with mean 0 and variance 1, times weight, plus bias and residual, and optionally ReLU",
	Inputs: []string{"x", "weight", "bias", "residual"}, Optional: 1, Outputs: []string{"y", "mean", "variance"},
	Attrs: []tensor.Attr{{Name: "eps", Default: 1e-5}, {Name: "relu", Default: false}},
	Shape: func(p *tensor.Plan) error {
		if err := wantNormed(p, normResidual); err != nil {
			return err
		}
		if eps := p.Attrs.Float("eps"); !(eps >= 0) || math.IsInf(eps, 0) {
			return fmt.Errorf("eps: got %v, want a finite number that is not negative: %w", eps, tensor.ErrArgument)
		}
		x := p.In[normX]
		p.Output(x.DType, x.Shape...)
		p.Output(widerType(x.DType), x.Shape[1])
		p.Output(widerType(x.DType), x.Shape[1])
		return nil
	},
	Reference: batchNormReference,
	Bound:     batchNormBound,
	Compose: func(s *tensor.Session, attrs tensor.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
		x := widened(s, in[normX])
		mean, variance := channelStatistics(s, x)
		// Dividing by the square, and not by its root, makes NaN of a variance that has overflowed.
		square := s.AddScalar(variance, attrs.Float("eps"))
		scale := s.Mul(in[normWeight], s.Div(s.Sqrt(square), square))
		y := s.Apply(channelAffineOp, tensor.Attrs{"relu": attrs.Bool("relu")}, x, mean, scale, in[normBias], widened(s, in[normResidual]))
		return []*tensor.Tensor{as(s, y, in[normX].DType()), mean, variance}, nil
	},
	GPU: batchNormOnGPU, Supports: hasStrips, Kernels: gpu.ForwardKernels,
	Gradient: batchNormGradient,
	Cases:    batchNormCases,
})

// hasStrips reports why a batch norm or its gradient must be composed.
func hasStrips(p *tensor.Plan, _ tensor.DeviceInfo) error {
	if x := p.In[0]; len(x.Shape) != 2 || x.Len() == 0 || x.Shape[1]%prim.Quad != 0 || x.DType == tensor.Float64 {
		return tensor.ErrUnsupported
	}
	return nil
}

// batchNormOnGPU takes the steps of [channelStatistics].
func batchNormOnGPU(c *tensor.GPUCall) error {
	x, residual := c.In[normX], c.In[normResidual]
	strips, groups := gpu.StripsOf(x, x.Shape[0], x.Shape[1])
	sums := func() tensor.Buffer { return c.Scratch(tensor.Float32, gpu.SumRows(strips.Runs), strips.Channels) }
	pass := gpu.DeviationArgs[tensor.Buffer, int]{Strips: strips, Sums: sums(), Earlier: sums()}
	c.Launch(gpu.Deviations[x.DType], groups, pass)
	pass.Sums, pass.Earlier, pass.EarlierRuns = pass.Earlier, pass.Sums, strips.Runs
	c.Launch(gpu.Deviations[x.DType], groups, pass)
	c.Launch(gpu.Normalize[x.DType], groups, gpu.NormalizeArgs[tensor.Buffer, int, bool, float64]{
		Strips: strips, Y: c.Out[0], Mean: c.Out[1], Variance: c.Out[2], Sums: pass.Sums, Weight: c.In[normWeight], Bias: c.In[normBias],
		Residual: residual, HasResidual: residual.Present(), ReLU: c.Attrs.Bool("relu"), Eps: c.Attrs.Float("eps"),
	})
	return nil
}

// channelStatistics returns each channel's mean and biased variance. The first
// pass sums about the first row, so equal values have their own mean and a
// variance of exactly 0. The second also finds what that mean is out by.
func channelStatistics(s *tensor.Session, x *tensor.Tensor) (mean, variance *tensor.Tensor) {
	rows, channels := layoutOf(x.Shape()).rows, x.Dim(1)
	if rows == 0 {
		return s.Zeros([]int{channels}, x.DType()), s.Zeros([]int{channels}, x.DType())
	}
	first := s.Slice(x, 0, 0, 1)
	if x.Rank() == 3 {
		first = s.Slice(first, 2, 0, 1)
	}
	mean = s.Reshape(first, channels)
	var squares *tensor.Tensor
	for range 2 {
		var sum *tensor.Tensor
		sum, squares = moments(s, x, mean, nil)
		mean = s.Add(mean, s.Scale(sum, 1/float64(rows)))
	}
	return mean, s.Scale(squares, 1/float64(rows))
}

func batchNormReference(c *tensor.Call) error {
	x, l := tensor.Elements[float64](c.In[normX]), layoutOf(c.In[normX].Shape)
	rows := float64(l.rows)
	y, mean, variance := tensor.Elements[float64](c.Out[0]), tensor.Elements[float64](c.Out[1]), tensor.Elements[float64](c.Out[2])
	l.each(func(i, _, j int) { mean[j] += (x[i] - x[l.index(0, j)]) / rows })
	for j := 0; j < l.channels && l.rows > 0; j++ {
		mean[j] += x[l.index(0, j)]
	}
	l.each(func(i, _, j int) { variance[j] += (x[i] - mean[j]) * (x[i] - mean[j]) / rows })
	l.each(func(i, _, j int) {
		u := (x[i] - mean[j]) / math.Sqrt(variance[j]+c.Attrs.Float("eps"))
		y[i] = u*valueOr(c.In[normWeight], j, 1) + valueOr(c.In[normBias], j, 0) + valueOr(c.In[normResidual], i, 0)
	})
	rectifyIf(c.Attrs.Bool("relu"), y)
	return nil
}

// batchNormBound allows a sum one rounding for each row, the reference's
// included. An error in the mean shifts each value, and adds its square to the variance.
// Sums are about the first row, and rounding a mean moves it no further than that row is.
func batchNormBound(c *tensor.Call, unit float64) error {
	x, l := tensor.Elements[float64](c.In[normX]), layoutOf(c.In[normX].Shape)
	rows := float64(l.rows)
	y, mean, variance := tensor.Elements[float64](c.Out[0]), tensor.Elements[float64](c.Out[1]), tensor.Elements[float64](c.Out[2])
	ofSum := (rows + 6) * unit
	for j := range l.channels {
		spread, square := 0.0, variance[j]+c.Attrs.Float("eps")
		for row := range l.rows {
			spread += math.Abs(x[l.index(row, j)]-x[l.index(0, j)]) / rows
		}
		ofMean := ofSum*spread + min(2*unit*math.Abs(mean[j]), 2*spread)
		ofVariance, scale := ofSum*variance[j]+ofMean*ofMean, math.Abs(valueOr(c.In[normWeight], j, 1))/math.Sqrt(square)
		for row := range l.rows {
			i := l.index(row, j)
			added := math.Abs(valueOr(c.In[normBias], j, 0)) + math.Abs(valueOr(c.In[normResidual], i, 0))
			y[i] = scale*(ofMean+math.Abs(x[i]-mean[j])*(ofVariance/square+16*unit)) + 3*unit*added
		}
		mean[j], variance[j] = ofMean, ofVariance
	}
	return nil
}
