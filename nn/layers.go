package nn

import (
	"math"

	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// Sequential applies its layers in turn, and frees each result between two of them.
type Sequential []Layer

// Forward returns the last layer's output.
func (layers Sequential) Forward(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	x = s.Keep(x)
	for len(layers) > 0 {
		input := x
		x, layers = layers.step(s, input)
		input.Close()
	}
	return x
}

// step applies the first layer, or the first two if they fuse, and returns the rest.
func (layers Sequential) step(s *tensor.Session, x *tensor.Tensor) (*tensor.Tensor, Sequential) {
	if layers[0] == nil {
		return tensor.Failed(errorf("Sequential", tensor.ErrArgument, "a layer is nil")), nil
	}
	if len(layers) > 2 && layers[1] == Layer(ReLU{}) {
		// After the pool, a ReLU gives the same values, and its gradient has fewer elements.
		if pool, ok := layers[2].(MaxPool); ok && pool.Padding == nil {
			layers = append(Sequential{layers[0], pool, ReLU{}}, layers[3:]...)
		}
	}
	if len(layers) > 1 && layers[1] == Layer(ReLU{}) {
		switch layer := layers[0].(type) {
		case *Linear, *Conv1d, *Conv2d, *Conv3d, *ConvTranspose: // and no type that embeds one, whose Forward may be its own
			return layer.(product).apply(s, x, tensor.ReLU), layers[2:]
		}
	}
	scope := s.Scope()
	defer scope.Close()
	return s.Keep(layers[0].Forward(scope, x)), layers[1:]
}

// product is a layer that can fuse an activation.
type product interface {
	apply(s *tensor.Session, x *tensor.Tensor, activation tensor.Activation) *tensor.Tensor
}

// Func makes a layer of a function, such as (*tensor.Session).GELU.
type Func func(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor

// Forward calls f.
func (f Func) Forward(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor { return f(s, x) }

// ReLU is the layer max(0, x). A [Sequential] fuses it into a [Linear] or a convolution before it.
type ReLU struct{}

// Forward returns max(0, x).
func (ReLU) Forward(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor { return s.ReLU(x) }

// Flatten is the layer that makes [batch, ...] into [batch, features].
type Flatten struct{}

// Forward returns a view of x.
func (Flatten) Forward(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	features := 1
	for axis := 1; axis < x.Rank(); axis++ {
		features *= x.Dim(axis)
	}
	return s.Reshape(x, x.Dim(0), features)
}

// Linear is x·Weightᵀ + Bias.
type Linear struct {
	Weight *Parameter // [out, in]
	Bias   *Parameter // [out], or nil
}

// NewLinear returns a layer with a bias.
func NewLinear(init *Init, in, out int) *Linear {
	weight, bias := init.affine(out, in)
	return &Linear{weight, bias}
}

// Forward takes [..., in] to [..., out].
func (l *Linear) Forward(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	return l.apply(s, x, "")
}

func (l *Linear) apply(s *tensor.Session, x *tensor.Tensor, activation tensor.Activation) *tensor.Tensor {
	if l.Weight.quantized() != nil {
		return l.applyQuantized(s, x, activation)
	}
	o := tensor.MatMulOptions{TransposeB: true, Bias: l.Bias.value(), Activation: activation}
	if x.Rank() != 1 {
		return s.MatMulWith(x, l.Weight.value(), o)
	}
	scope := s.Scope()
	defer scope.Close()
	return s.Reshape(scope.MatMulWith(scope.Reshape(x, 1, x.Len()), l.Weight.value(), o), l.Weight.value().Dim(0))
}

// Embedding is a table of vectors.
type Embedding struct {
	Weight *Parameter // [count, dim]
}

// NewEmbedding returns a table of standard normal vectors.
func NewEmbedding(init *Init, count, dim int) *Embedding {
	return &Embedding{init.Normal(1, count, dim)}
}

// Forward takes int32 or int64 indices [...] to [..., dim]. One that is out of range is an error.
func (e *Embedding) Forward(s *tensor.Session, indices *tensor.Tensor) *tensor.Tensor {
	if table := e.Weight.quantized(); table != nil {
		scope := s.Scope()
		defer scope.Close()
		if indices.DType() == tensor.Int64 { // which must stay out of range if it is
			indices = scope.Cast(scope.Clamp(indices, -1, math.MaxInt32), tensor.Int32)
		}
		return ml.New(s).QuantizedRows(table, indices)
	}
	return s.Gather(e.Weight.value(), indices, 0)
}

// Dropout zeroes each element with probability P in training, and scales the
// others by 1/(1−P). Each call draws a new mask, which is the same on every back end.
type Dropout struct {
	Mode
	P float64 // from 0 up to but not including 1

	seed uint64 // of the next mask; checkpoints hold it
}

// NewDropout returns a layer whose masks follow from init's seed.
func NewDropout(init *Init, p float64) *Dropout { return &Dropout{P: p, seed: init.seeds.Uint64()} }

// Forward returns a tensor like x.
func (d *Dropout) Forward(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	if !(d.P >= 0 && d.P < 1) {
		return tensor.Failed(errorf("Dropout", tensor.ErrArgument, "P: got %v, want 0 ≤ P < 1", d.P))
	}
	assume(s, &d.Mode)
	assume(s, &d.P)
	if !d.Training() || d.P == 0 || x.Err() != nil {
		return s.Keep(x)
	}
	scope := s.Scope()
	defer scope.Close()
	constant, shape := scope.Unrecorded(), x.Shape()
	drawn, err := constant.Callback(func(s *tensor.Session, _ []*tensor.Tensor) ([]*tensor.Tensor, error) {
		d.seed++
		return []*tensor.Tensor{s.Uniform(shape, tensor.Float32, d.seed)}, nil
	})
	if err != nil {
		return tensor.Failed(err)
	}
	kept := constant.GreaterEqual(drawn[0], constant.Full(nil, tensor.Float32, d.P))
	return s.Where(kept, scope.Scale(x, 1/(1-d.P)), constant.Zeros(nil, x.DType()))
}
