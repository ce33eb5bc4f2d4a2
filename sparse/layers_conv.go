package sparse

import (
	"math"

	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// Conv3d is the layer of [Tensor.Conv3d]. Its parameters are rounded to the type
// of the features for each call, so 16-bit features train float32 weights.
type Conv3d struct {
	Weight *nn.Parameter // [out, kx, ky, kz, in]
	Bias   *nn.Parameter // [out], or nil
	Window
}

// NewConv3d returns a layer with a bias, drawn uniformly within 1/√(taps·in).
func NewConv3d(init *nn.Init, in, out int, w Window) *Conv3d {
	limit := 1 / math.Sqrt(max(1, float64(in)*float64(w.Size[0])*float64(w.Size[1])*float64(w.Size[2])))
	return &Conv3d{init.Uniform(limit, out, w.Size[0], w.Size[1], w.Size[2], in), init.Uniform(limit, out), w}
}

// GroupedConv3d is a [Conv3d] whose channels are in groups that do not mix. With a group for each channel, it is depthwise.
type GroupedConv3d struct {
	Conv3d
	Groups int
}

// NewGroupedConv3d returns a layer whose weights are [out, kx, ky, kz, in/groups], drawn as by [NewConv3d].
func NewGroupedConv3d(init *nn.Init, in, out, groups int, w Window) *GroupedConv3d {
	return &GroupedConv3d{*NewConv3d(init, in/max(1, groups), out, w), groups}
}

// Forward takes [n, in] features to [sites, out].
func (c *GroupedConv3d) Forward(x *Tensor) *Tensor { return c.forward(x, epilogue{}) }

func (c *GroupedConv3d) forward(x *Tensor, e epilogue) *Tensor {
	if c == nil {
		return missing("GroupedConv3d", "the layer")
	}
	return c.run(inGroups(c.Groups), x, e)
}

func inGroups(groups int) func(*Tensor, *tensor.Tensor, ConvOptions) *Tensor {
	return func(x *Tensor, weight *tensor.Tensor, o ConvOptions) *Tensor {
		o.Groups = groups
		return x.Conv3d(weight, o)
	}
}

// Forward takes [n, in] features to [sites, out].
func (c *Conv3d) Forward(x *Tensor) *Tensor { return c.forward(x, epilogue{}) }

func (c *Conv3d) forward(x *Tensor, e epilogue) *Tensor { return c.run((*Tensor).Conv3d, x, e) }

// ConvTranspose3d is the layer of [Tensor.ConvTranspose3d], with the fields of a [Conv3d].
type ConvTranspose3d Conv3d

// NewConvTranspose3d returns a layer whose parameters are drawn as by [NewConv3d].
func NewConvTranspose3d(init *nn.Init, in, out int, w Window) *ConvTranspose3d {
	return (*ConvTranspose3d)(NewConv3d(init, in, out, w))
}

// Forward takes [n, in] features to [sites, out], on the sites that x was strided from.
func (c *ConvTranspose3d) Forward(x *Tensor) *Tensor { return c.forward(x, epilogue{}) }

func (c *ConvTranspose3d) forward(x *Tensor, e epilogue) *Tensor {
	return (*Conv3d)(c).run((*Tensor).ConvTranspose3d, x, e)
}

// convolution is a layer that can take over what follows it.
type convolution interface {
	forward(x *Tensor, e epilogue) *Tensor
}

// epilogue is what may follow a convolution, in this order.
type epilogue struct {
	norm     *BatchNorm
	residual *Tensor
	relu     bool
}

// run folds a batch norm in evaluation into the weights.
func (c *Conv3d) run(convolve func(*Tensor, *tensor.Tensor, ConvOptions) *Tensor, x *Tensor, e epilogue) *Tensor {
	if c == nil || c.Weight == nil {
		return missing("Conv3d", "the layer or its weight")
	}
	if e.norm != nil && e.norm.Training() {
		e.norm.folded.drop()
		y := c.run(convolve, x, epilogue{})
		defer y.Close()
		return e.norm.normalise(y, e.residual, e.relu)
	}
	return scoped(x, func(s *tensor.Session, x *Tensor) *Tensor {
		prepared, err := c.prepare(s, e.norm, x.features.DType())
		if err != nil {
			return &Tensor{err: err}
		}
		weight, o := prepared[0], ConvOptions{Window: c.Window, Bias: prepared[1], Residual: e.residual}
		if e.relu {
			o.Activation = tensor.ReLU
		}
		return convolve(x, weight, o)
	})
}

// BatchNorm normalises each channel over all rows of all batches; see [nn.BatchNorm].
type BatchNorm struct {
	nn.BatchNorm
	folded *foldedWeights `nn:"-"`
}

// NewBatchNorm returns a layer with an Eps of 1e-5 and a Momentum of 0.1.
func NewBatchNorm(init *nn.Init, channels int) *BatchNorm {
	b := &BatchNorm{*nn.NewBatchNorm(init, channels), new(foldedWeights)}
	init.Session().Defer(b.folded.drop)
	return b
}

// Forward returns a tensor like x.
func (b *BatchNorm) Forward(x *Tensor) *Tensor { return b.normalise(x, nil, false) }

func (b *BatchNorm) normalise(x, residual *Tensor, relu bool) *Tensor {
	err := x.Err()
	if err == nil && residual != nil {
		if err = residual.Err(); err == nil {
			err = x.level.mustEqual(x.session, "BatchNorm", residual.level)
		}
	}
	if err != nil {
		return &Tensor{err: err}
	}
	return x.result(x.session, x.level, b.Fused(x.session, x.features, residual.Features(), relu))
}
