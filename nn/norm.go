package nn

import (
	"cmp"
	"context"

	"github.com/kiln/kiln/tensor"
)

// LayerNorm normalises the last axis; see [tensor.Session.LayerNorm].
type LayerNorm struct {
	Weight, Bias *Parameter // [dim], or nil
	Eps          float64
}

// NewLayerNorm returns a layer with a weight of ones, a bias of zeros and an Eps of 1e-5.
func NewLayerNorm(init *Init, dim int) *LayerNorm {
	return &LayerNorm{init.Full(1, dim), init.Full(0, dim), 1e-5}
}

// Forward returns a tensor like x, [..., dim].
func (l *LayerNorm) Forward(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	return s.LayerNorm(x, l.Weight.value(), l.Bias.value(), l.Eps)
}

// BatchNorm normalises each channel of [batch, channels, ...] over all other axes.
//
// Training uses the batch's mean and biased variance, and moves the running
// statistics by Momentum towards the mean and the unbiased variance. A batch
// with fewer than two values for each channel leaves them alone. Evaluation uses them.
//
// Input and parameters of 16 bits are worked on in float32, and the result is rounded once.
type BatchNorm struct {
	Mode
	Weight, Bias            *Parameter // [channels], or nil
	RunningMean, RunningVar *Parameter // [channels], frozen
	NumBatchesTracked       *Parameter // an int64, frozen, as PyTorch's files have
	Eps, Momentum           float64

	session *tensor.Session // owns the statistics
}

// NewBatchNorm returns a layer with an Eps of 1e-5 and a Momentum of 0.1.
func NewBatchNorm(init *Init, channels int) *BatchNorm {
	frozen := func(value *tensor.Tensor) *Parameter { return &Parameter{Value: value, Frozen: true} }
	return &BatchNorm{
		Weight: init.Full(1, channels), Bias: init.Full(0, channels),
		RunningMean: frozen(init.Full(0, channels).Value), RunningVar: frozen(init.Full(1, channels).Value),
		NumBatchesTracked: frozen(init.session.Zeros(nil, tensor.Int64)),
		Eps:               1e-5, Momentum: 0.1, session: init.session,
	}
}

// Forward returns a tensor like x.
func (b *BatchNorm) Forward(outer *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	mean, variance := b.RunningMean.value(), b.RunningVar.value()
	if err := cmp.Or(x.Err(), mean.Err(), variance.Err()); err != nil {
		return tensor.Failed(err)
	}
	channels := mean.Len()
	if x.Rank() < 2 || x.Dim(1) != channels {
		return tensor.Failed(errorf("BatchNorm", tensor.ErrShape, "x: got shape %v, want [batch %d ...]", x.Shape(), channels))
	}
	if x.Rank() == 2 {
		return b.Fused(outer, x, nil, false)
	}
	s := outer.Scope()
	defer s.Close()
	positions := 1
	for _, n := range x.Shape()[2:] {
		positions *= n
	}
	return outer.Reshape(b.normalise(s, s.Reshape(x, x.Dim(0), channels, positions), nil, false), x.Shape()...)
}

// Fused is Forward for [n, channels] that in the same pass adds a residual,
// which is like x or nil, and then applies ReLU if asked.
func (b *BatchNorm) Fused(s *tensor.Session, x, residual *tensor.Tensor, relu bool) *tensor.Tensor {
	mean := b.RunningMean.value()
	if err := cmp.Or(x.Err(), mean.Err()); err != nil {
		return tensor.Failed(err)
	}
	if x.Rank() != 2 || x.Dim(1) != mean.Len() {
		return tensor.Failed(errorf("BatchNorm", tensor.ErrShape, "x: got shape %v, want [n %d]", x.Shape(), mean.Len()))
	}
	return b.normalise(s, x, residual, relu)
}

// normalise is Fused for an x that has been checked, and that may also be [batch, channels, positions].
func (b *BatchNorm) normalise(outer *tensor.Session, x, residual *tensor.Tensor, relu bool) *tensor.Tensor {
	s := outer.Scope()
	defer s.Close()
	dtype, wide := x.DType(), widerType(b.RunningMean.value().DType())
	// In training a GPU reads 16 bits as they are. The CPU would widen them again for the gradient.
	if dtype != widerType(dtype) && (!b.Training() || wide != tensor.Float32 || s.Backend() == tensor.CPU) {
		x = s.Cast(x, wide)
		if residual.DType() == dtype {
			residual = s.Cast(residual, wide)
		}
	}
	var y *tensor.Tensor
	weight, bias := b.affine(s)
	assume(s, &b.Mode)
	if b.Training() {
		results, err := s.Run(batchNormOp, tensor.Attrs{"eps": b.Eps, "relu": relu}, x, weight, bias, residual)
		if err == nil {
			y = results[0]
			n := layoutOf(x.Shape()).rows
			_, err = s.Unrecorded().Callback(func(s *tensor.Session, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
				return nil, b.track(s, in[0], in[1], n)
			}, results[1:3]...)
		}
		if err != nil {
			return tensor.Failed(err)
		}
	} else {
		y = s.Apply(channelAffineOp, tensor.Attrs{"relu": relu}, x, widened(s, b.RunningMean.value()), b.scale(s, weight), bias, residual)
	}
	if y.DType() != dtype {
		return outer.Cast(y, dtype)
	}
	return outer.Keep(y)
}

// Folded returns the two [channels] tensors for which evaluation is
// x·scale + shift, so that the layer before can take the work over.
func (b *BatchNorm) Folded(outer *tensor.Session) (scale, shift *tensor.Tensor) {
	s := outer.Scope()
	defer s.Close()
	weight, bias := b.affine(s)
	scale = b.scale(s, weight)
	return outer.Keep(scale), outer.Sub(bias, s.Mul(widened(s, b.RunningMean.value()), scale))
}

func (b *BatchNorm) scale(s *tensor.Session, weight *tensor.Tensor) *tensor.Tensor {
	return s.Div(weight, s.Sqrt(s.AddScalar(widened(s, b.RunningVar.value()), b.Eps)))
}

// affine returns the weight and the bias, or what stands for an absent one.
func (b *BatchNorm) affine(s *tensor.Session) (weight, bias *tensor.Tensor) {
	weight, bias, like := widened(s, b.Weight.value()), widened(s, b.Bias.value()), b.RunningMean.value()
	if weight == nil {
		weight = s.Ones(like.Shape(), widerType(like.DType()))
	}
	if bias == nil {
		bias = s.Zeros(like.Shape(), widerType(like.DType()))
	}
	return weight, bias
}

// track moves the statistics, all or none, towards the mean and the biased variance of n values.
func (b *BatchNorm) track(s *tensor.Session, mean, variance *tensor.Tensor, n int) error {
	if err := b.RunningVar.value().Err(); err != nil || n < 2 {
		return err
	}
	blend := func(old *Parameter, measured *tensor.Tensor, factor float64) *tensor.Tensor {
		return as(s, s.Apply(blendOp, tensor.Attrs{"kept": 1 - b.Momentum, "added": b.Momentum * factor}, widened(s, old.Value), measured), old.Value.DType())
	}
	next := map[*Parameter]*tensor.Tensor{b.RunningMean: blend(b.RunningMean, mean, 1), b.RunningVar: blend(b.RunningVar, variance, float64(n)/float64(n-1))}
	if count := b.NumBatchesTracked; count != nil {
		next[count] = s.Add(count.Value, s.Ones(nil, tensor.Int64))
	}
	return replace(cmp.Or(b.session, s.Unscoped()), next)
}

// replace gives parameters new values, which an owner keeps, unless one carries an error.
func replace(owner *tensor.Session, next map[*Parameter]*tensor.Tensor) error {
	for _, value := range next {
		if err := cmp.Or(value.Err(), owner.Err()); err != nil {
			return err
		}
	}
	owner = owner.WithContext(context.Background()) // stopping half way would lose values
	for p, value := range next {
		p.Value.Close()
		p.Value = owner.Detach(value)
	}
	return nil
}
