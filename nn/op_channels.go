package nn

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/nn/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// The two passes that batch norm and its gradient are made of. x is [rows, channels], or
// [batch, channels, positions], in which case a row is one position of one batch entry.
var (
	channelAffineOp = tensor.MustRegister(&tensor.Op{
		Name: "nn.channel_affine", Internal: true, Doc: "(x − centre)·scale + shift + extra·gain for each row, and optionally ReLU",
		Inputs: []string{"x", "centre", "scale", "shift", "extra", "gain"}, Optional: 2, Outputs: []string{"y"},
		Attrs: []tensor.Attr{{Name: "relu", Default: false}},
		Shape: func(p *tensor.Plan) error {
			p.Output(p.In[0].DType, p.In[0].Shape...)
			return wantChannels(p, affineExtra)
		},
		Reference: func(c *tensor.Call) error {
			y := affineSums(c, func(x float64) float64 { return x })
			rectifyIf(c.Attrs.Bool("relu"), y)
			return nil
		},
		Bound: func(c *tensor.Call, unit float64) error {
			affineSums(c, func(x float64) float64 { return 5 * unit * math.Abs(x) })
			return nil
		},
		CPU:      byWidth(affineOnCPU[float32], affineOnCPU[float64]),
		GPU:      affineOnGPU,
		Kernels:  gpu.ChannelAffine.Kernels(),
		Gradient: affineGradient,
		Cases:    channelAffineCases,
	})
	channelMomentsOp = tensor.MustRegister(&tensor.Op{
		Name: "nn.channel_moments", Internal: true, Doc: "for each run of rows, the sums of g and of g·(x − centre), where g is grad or else x − centre",
		Inputs: []string{"x", "centre", "grad"}, Optional: 1, Outputs: []string{"sums"},
		Shape: func(p *tensor.Plan) error {
			err := wantChannels(p, 2)
			if err == nil {
				l := layoutOf(p.In[0].Shape)
				p.Output(p.In[0].DType, ints.CeilDiv(l.rows, l.run()), 2, l.channels)
			}
			return err
		},
		Reference: func(c *tensor.Call) error { return momentSums(c, func(x float64) float64 { return x }) },
		Bound: func(c *tensor.Call, unit float64) error {
			l := layoutOf(c.In[0].Shape)
			terms := float64(min(l.run(), l.rows))
			return momentSums(c, func(x float64) float64 { return (terms + 4) * unit * math.Abs(x) })
		},
		CPU:     byWidth(momentsOnCPU[float32], momentsOnCPU[float64]),
		GPU:     momentsOnGPU,
		Kernels: append(gpu.ChannelMoments.Kernels(), gpu.PlaneMoments.Kernels()...),
		Cases:   channelMomentsCases,
	})
)

// The inputs of channelAffineOp.
const (
	affineX = iota
	affineCentre
	affineScale
	affineShift
	affineExtra
	affineGain
)

// channelGrain is the elements in a CPU task.
const channelGrain = 1 << 14

// channelLayout says where the rows of x are. Unless positions is 1, each channel of a
// batch entry is a plane of its own.
type channelLayout struct{ rows, channels, positions int }

func layoutOf(shape []int) channelLayout {
	if len(shape) == 3 {
		return channelLayout{shape[0] * shape[2], shape[1], shape[2]}
	}
	return channelLayout{shape[0], shape[1], 1}
}

// hasLongPlanes reports whether vectors along a plane beat vectors across a batch entry.
func (l channelLayout) hasLongPlanes() bool { return l.positions >= 128 }

// run returns how many rows share a sum of channelMomentsOp.
func (l channelLayout) run() int {
	if l.hasLongPlanes() {
		return 1024
	}
	return gpu.MomentRows * max(l.positions, 1)
}

// index returns the element of x that has a row's value in a channel.
func (l channelLayout) index(row, channel int) int {
	return (row/l.positions*l.channels+channel)*l.positions + row%l.positions
}

// each visits every element in the order of its row.
func (l channelLayout) each(visit func(i, row, channel int)) {
	for row := range l.rows {
		for channel := range l.channels {
			visit(l.index(row, channel), row, channel)
		}
	}
}

// wantChannels checks that the first input has two or three axes, that one other
// is like it, and that the rest are [channels].
func wantChannels(p *tensor.Plan, matrix int) error {
	return cmp.Or(p.WantDType(0, tensor.Float32, tensor.Float64), wantNormed(p, matrix))
}

// wantNormed is wantChannels for any floats, of which 16-bit ones have float32 for each channel.
func wantNormed(p *tensor.Plan, matrices ...int) error {
	x := p.In[0]
	err := p.WantDType(0, tensor.Float32, tensor.Float64, tensor.Float16, tensor.BFloat16)
	if len(x.Shape) != 3 {
		err = cmp.Or(err, p.Want(0, x.DType, tensor.Dynamic, tensor.Dynamic))
	}
	for i := 1; i < len(p.In) && err == nil; i++ {
		if slices.Contains(matrices, i) {
			err = p.Want(i, x.DType, x.Shape...)
		} else {
			err = p.Want(i, widerType(x.DType), x.Shape[1])
		}
	}
	return err
}

func byWidth(single, double func(*tensor.Call)) func(*tensor.Call) error {
	return func(c *tensor.Call) error {
		if c.In[0].DType == tensor.Float64 {
			double(c)
		} else {
			single(c)
		}
		return nil
	}
}

// valueOr returns an element of a reference's input, or what stands for an absent one.
func valueOr(a tensor.Array, i int, absent float64) float64 {
	if !a.Present() {
		return absent
	}
	return tensor.Elements[float64](a)[i]
}

func rectifyIf(relu bool, y []float64) {
	for i := 0; relu && i < len(y); i++ {
		y[i] = max(0, y[i])
	}
}

// affineSums sets the output to the sums, with f applied to each term.
func affineSums(c *tensor.Call, f func(float64) float64) []float64 {
	y, x := tensor.Elements[float64](c.Out[0]), tensor.Elements[float64](c.In[affineX])
	layoutOf(c.In[affineX].Shape).each(func(i, _, j int) {
		channel := func(input int) float64 { return valueOr(c.In[input], j, 1) }
		y[i] = f((x[i]-channel(affineCentre))*channel(affineScale)) + f(channel(affineShift)) + f(valueOr(c.In[affineExtra], i, 0)*channel(affineGain))
	})
	return y
}

func affineOnGPU(c *tensor.GPUCall) error {
	x, extra, gain := c.In[affineX], c.In[affineExtra], c.In[affineGain]
	c.LaunchThreads(gpu.ChannelAffine[x.DType], x.Len(), c.Out[0], x, c.In[affineCentre], c.In[affineScale], c.In[affineShift],
		extra, gain, x.Len(), x.Shape[1], layoutOf(x.Shape).positions, extra.Present(), gain.Present(), c.Attrs.Bool("relu"))
	return nil
}

// beforeReLU returns the gradient with respect to what an op's attribute "relu" applies to.
func beforeReLU(b *tensor.Backward) *tensor.Tensor {
	if !b.Attrs.Bool("relu") {
		return b.Grad[0]
	}
	return b.Session.Apply(internalOp("relu_backward"), nil, b.Grad[0], b.Out[0])
}

func affineGradient(b *tensor.Backward) []*tensor.Tensor {
	s, g := b.Session, beforeReLU(b)
	first, second := moments(s, b.In[affineX], b.In[affineCentre], g)
	grads := []*tensor.Tensor{affineCentre: s.Neg(s.Mul(first, b.In[affineScale])), affineScale: second, affineShift: first, affineExtra: g, affineGain: nil}
	times := func(factors *tensor.Tensor) *tensor.Tensor {
		if g.Rank() == 3 {
			factors = s.Reshape(factors, factors.Len(), 1)
		}
		return s.Mul(g, factors)
	}
	if b.Needs[affineX] {
		grads[affineX] = times(b.In[affineScale])
	}
	if gain := b.In[affineGain]; gain != nil {
		grads[affineExtra], grads[affineGain] = times(gain), s.Zeros(gain.Shape(), gain.DType())
		if b.In[affineExtra] != nil {
			_, grads[affineGain] = moments(s, b.In[affineExtra], grads[affineGain], g)
		}
	}
	return grads
}

// moments returns the two sums of channelMomentsOp over all rows.
func moments(s *tensor.Session, x, centre, grad *tensor.Tensor) (first, second *tensor.Tensor) {
	sums := s.Sum(s.Apply(channelMomentsOp, nil, x, centre, grad), 0)
	return s.Reshape(s.Slice(sums, 0, 0, 1), centre.Len()), s.Reshape(s.Slice(sums, 0, 1, 2), centre.Len())
}

// momentSums sets the output to the sums, with f applied to each term.
func momentSums(c *tensor.Call, f func(float64) float64) error {
	sums, centre := tensor.Elements[float64](c.Out[0]), tensor.Elements[float64](c.In[1])
	clear(sums)
	l := layoutOf(c.In[0].Shape)
	l.each(func(i, row, channel int) {
		d, at := tensor.Elements[float64](c.In[0])[i]-centre[channel], row/l.run()*2*l.channels+channel
		g := valueOr(c.In[2], i, d)
		sums[at] += f(g)
		sums[at+l.channels] += f(g * d)
	})
	return nil
}

func momentsOnGPU(c *tensor.GPUCall) error {
	x, centre, grad, sums := c.In[0], c.In[1], c.In[2], c.Out[0]
	l := layoutOf(x.Shape)
	if l.positions == 1 {
		c.LaunchThreads(gpu.ChannelMoments[x.DType], sums.Len()/2, sums, x, centre, grad, l.rows, l.channels, grad.Present())
	} else {
		c.Launch(gpu.PlaneMoments[x.DType], ints.CeilDiv(sums.Len()/2, prim.Subgroups), sums, x, centre, grad, l.rows, l.channels, l.positions, l.run(), grad.Present())
	}
	return nil
}
