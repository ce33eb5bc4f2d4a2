package sparse

import (
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// Linear is the layer of [Tensor.Linear]. Like those of a [Conv3d], its
// parameters are rounded to the type of the features for each call.
type Linear struct {
	Weight *nn.Parameter // [out, in]
	Bias   *nn.Parameter // [out], or nil
}

// NewLinear returns a layer with a bias, drawn uniformly within 1/√in.
func NewLinear(init *nn.Init, in, out int) *Linear {
	dense := nn.NewLinear(init, in, out)
	return &Linear{dense.Weight, dense.Bias}
}

// Forward takes [n, in] features to [n, out], on the same sites.
func (l *Linear) Forward(x *Tensor) *Tensor {
	if l == nil || l.Weight == nil {
		return missing("Linear", "the layer or its weight")
	}
	return scoped(x, func(s *tensor.Session, x *Tensor) *Tensor {
		weight, bias := l.Weight.Value, (*tensor.Tensor)(nil)
		if l.Bias != nil {
			bias = l.Bias.Value
		}
		if dtype := x.features.DType(); dtype.IsFloat() {
			weight, bias = as(s, weight, dtype), as(s, bias, dtype)
		}
		return x.Linear(weight, bias)
	})
}

// GenerativeConvTranspose3d is the layer of [Tensor.GenerativeConvTranspose3d],
// with the fields of a [Conv3d].
type GenerativeConvTranspose3d Conv3d

// NewGenerativeConvTranspose3d returns a layer whose parameters are drawn as by [NewConv3d].
func NewGenerativeConvTranspose3d(init *nn.Init, in, out int, w Window) *GenerativeConvTranspose3d {
	return (*GenerativeConvTranspose3d)(NewConv3d(init, in, out, w))
}

// Forward takes [n, in] features to [sites, out], on every site that x reaches.
func (c *GenerativeConvTranspose3d) Forward(x *Tensor) *Tensor { return c.forward(x, epilogue{}) }

func (c *GenerativeConvTranspose3d) forward(x *Tensor, e epilogue) *Tensor {
	return (*Conv3d)(c).run((*Tensor).GenerativeConvTranspose3d, x, e)
}

// ReLU is the layer of [Tensor.ReLU]. A [Sequential] fuses it into a convolution before it.
type ReLU struct{}

// Forward returns a tensor like x.
func (ReLU) Forward(x *Tensor) *Tensor { return x.ReLU() }

// Sigmoid is the layer of [Tensor.Sigmoid].
type Sigmoid struct{}

// Forward returns a tensor like x.
func (Sigmoid) Forward(x *Tensor) *Tensor { return x.Sigmoid() }

// SumPool3d is the layer of [Tensor.Pool3d] with [Sum]. A zero Stride means Size.
type SumPool3d Window

// Forward takes [n, channels] features to [sites, channels].
func (p SumPool3d) Forward(x *Tensor) *Tensor { return x.Pool3d(Sum, PoolOptions{Window: Window(p)}) }

// MaxPool3d is the layer of [Tensor.Pool3d] with [Max]. A zero Stride means Size.
type MaxPool3d Window

// Forward takes [n, channels] features to [sites, channels].
func (p MaxPool3d) Forward(x *Tensor) *Tensor { return x.Pool3d(Max, PoolOptions{Window: Window(p)}) }

// AvgPool3d is the layer of [Tensor.Pool3d] with [Mean]. A zero Stride means Size.
type AvgPool3d Window

// Forward takes [n, channels] features to [sites, channels].
func (p AvgPool3d) Forward(x *Tensor) *Tensor { return x.Pool3d(Mean, PoolOptions{Window: Window(p)}) }

// PoolTranspose3d is the layer of [Tensor.PoolTranspose3d]. A zero Stride means Size, and a zero Reduce averages.
type PoolTranspose3d struct {
	Window
	Reduce Reduction
}

// Forward takes [n, channels] features to the sites that x was strided from.
func (p PoolTranspose3d) Forward(x *Tensor) *Tensor {
	return x.PoolTranspose3d(p.Reduce, PoolOptions{Window: p.Window})
}

// Upsample is the layer of [Tensor.Upsample].
type Upsample struct{}

// Forward takes [n, channels] features to the sites that x was strided from.
func (Upsample) Forward(x *Tensor) *Tensor { return x.Upsample(nil) }

// GlobalPool is the layer of [Tensor.GlobalPool]. The zero value averages.
type GlobalPool struct{ Reduce Reduction }

// Forward takes [n, channels] features to [batches, channels].
func (p GlobalPool) Forward(x *Tensor) *Tensor { return x.GlobalPool(p.Reduce) }

// GlobalSumPool is the layer of [Tensor.GlobalPool] with [Sum].
type GlobalSumPool struct{}

// Forward takes [n, channels] features to [batches, channels].
func (GlobalSumPool) Forward(x *Tensor) *Tensor { return x.GlobalPool(Sum) }

// GlobalAvgPool is the layer of [Tensor.GlobalPool] with [Mean].
type GlobalAvgPool struct{}

// Forward takes [n, channels] features to [batches, channels].
func (GlobalAvgPool) Forward(x *Tensor) *Tensor { return x.GlobalPool(Mean) }

// GlobalMaxPool is the layer of [Tensor.GlobalPool] with [Max].
type GlobalMaxPool struct{}

// Forward takes [n, channels] features to [batches, channels].
func (GlobalMaxPool) Forward(x *Tensor) *Tensor { return x.GlobalPool(Max) }
