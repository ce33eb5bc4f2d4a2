package sparse

import (
	"cmp"
	"fmt"

	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// onFeatures returns f of x's features, on its sites. f gets a scope.
func onFeatures(x *Tensor, f func(s *tensor.Session, features *tensor.Tensor) *tensor.Tensor) *Tensor {
	return scoped(x, func(s *tensor.Session, x *Tensor) *Tensor { return x.WithFeatures(f(s, x.features)) })
}

// Activation is a layer that applies one of package tensor's, as Activation(tensor.GELU).
type Activation tensor.Activation

// Forward returns a tensor like x.
func (a Activation) Forward(x *Tensor) *Tensor {
	return onFeatures(x, func(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor { return s.Activate(x, tensor.Activation(a)) })
}

// LeakyReLU multiplies the features that are not above 0 by Slope.
type LeakyReLU struct{ Slope float64 }

// Forward returns a tensor like x.
func (l LeakyReLU) Forward(x *Tensor) *Tensor {
	return onFeatures(x, func(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
		return s.Where(s.Less(s.Zeros(nil, x.DType()), x), x, s.Scale(x, l.Slope))
	})
}

// Softplus is log(1 + exp(features)).
type Softplus struct{}

// Forward returns a tensor like x.
func (Softplus) Forward(x *Tensor) *Tensor {
	return onFeatures(x, func(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
		positive, zero := s.Less(s.Zeros(nil, x.DType()), x), s.Zeros(nil, x.DType())
		return s.Add(s.Where(positive, x, zero), s.Log(s.AddScalar(s.Exp(s.Where(positive, s.Neg(x), x)), 1)))
	})
}

// Dropout is [nn.Dropout] on the features.
type Dropout struct{ nn.Dropout }

// NewDropout returns a layer whose masks follow from init's seed.
func NewDropout(init *nn.Init, p float64) *Dropout { return &Dropout{*nn.NewDropout(init, p)} }

// Forward returns a tensor like x.
func (d *Dropout) Forward(x *Tensor) *Tensor {
	if d == nil {
		return missing("Dropout", "the layer")
	}
	return onFeatures(x, d.Dropout.Forward)
}

// LayerNorm normalises each row. Its parameters are rounded to the type of the features for each call.
type LayerNorm nn.LayerNorm

// NewLayerNorm returns a layer with a weight of ones, a bias of zeros and an Eps of 1e-5.
func NewLayerNorm(init *nn.Init, channels int) *LayerNorm {
	return (*LayerNorm)(nn.NewLayerNorm(init, channels))
}

// Forward returns a tensor like x.
func (l *LayerNorm) Forward(x *Tensor) *Tensor {
	if l == nil {
		return missing("LayerNorm", "the layer")
	}
	return onFeatures(x, func(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
		return s.LayerNorm(x, as(s, valueOf(l.Weight), x.DType()), as(s, valueOf(l.Bias), x.DType()), l.Eps)
	})
}

// RMSNorm divides each row by its root mean square.
type RMSNorm struct {
	Weight *nn.Parameter // [channels], or nil
	Eps    float64
}

// NewRMSNorm returns a layer with a weight of ones and an Eps of 1e-5.
func NewRMSNorm(init *nn.Init, channels int) *RMSNorm { return &RMSNorm{init.Full(1, channels), 1e-5} }

// Forward returns a tensor like x.
func (l *RMSNorm) Forward(x *Tensor) *Tensor {
	if l == nil {
		return missing("RMSNorm", "the layer")
	}
	return onFeatures(x, func(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
		return s.RMSNorm(x, as(s, valueOf(l.Weight), x.DType()), l.Eps)
	})
}

// GroupNorm normalises each group of channels over the rows of each batch, by the biased variance.
type GroupNorm struct {
	Weight, Bias *nn.Parameter // [channels], or nil
	Groups       int
	Eps          float64
}

// NewGroupNorm returns a layer with a weight of ones, a bias of zeros and an Eps of 1e-5. With a
// group for each channel, it is an instance norm.
func NewGroupNorm(init *nn.Init, groups, channels int) *GroupNorm {
	return &GroupNorm{init.Full(1, channels), init.Full(0, channels), groups, 1e-5}
}

// Forward returns a tensor like x.
func (l *GroupNorm) Forward(x *Tensor) *Tensor {
	if l == nil {
		return missing("GroupNorm", "the layer")
	}
	return onFeatures(x, func(s *tensor.Session, features *tensor.Tensor) *tensor.Tensor {
		stages, err := x.batchGroups(s)
		if err := cmp.Or(err, named("GroupNorm", l.check(features))); err != nil {
			return tensor.Failed(err)
		}
		dtype, batches := sumType(features.DType()), column(s, x.Coords(), 0)
		mean := func(y *tensor.Tensor) *tensor.Tensor { // of each row's batch and group
			means := reduce(s, s.Mean(y, 2), Mean, stages...)
			return s.Reshape(s.Gather(means, batches, 0), x.Len(), l.Groups, 1)
		}
		y := s.Reshape(as(s, features, dtype), x.Len(), l.Groups, x.Channels()/l.Groups)
		y = s.Sub(y, mean(y))
		y = s.Reshape(s.Div(y, s.Sqrt(s.AddScalar(mean(s.Mul(y, y)), l.Eps))), features.Shape()...)
		if l.Weight != nil {
			y = s.Mul(y, as(s, l.Weight.Value, dtype))
		}
		if l.Bias != nil {
			y = s.Add(y, as(s, l.Bias.Value, dtype))
		}
		return as(s, y, features.DType())
	})
}

func (l *GroupNorm) check(features *tensor.Tensor) error {
	channels := features.Dim(1)
	if l.Groups < 1 || channels%l.Groups != 0 || l.Weight != nil && l.Weight.Value.Len() != channels {
		return fmt.Errorf("got %d channels, want those of the weight, in %d groups: %w", channels, l.Groups, tensor.ErrShape)
	}
	return wantFloats(features)
}
