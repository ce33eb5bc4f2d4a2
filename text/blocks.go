package text

import (
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// linear is a matrix [out, in], as floats or quantised, and a bias that may be nil.
type linear struct {
	weight, bias *tensor.Tensor
	quantized    *ml.Quantized
}

var activations = map[string]tensor.Activation{
	"gelu": tensor.GELU, "gelu_new": tensor.GELUTanh, "gelu_pytorch_tanh": tensor.GELUTanh, "relu": tensor.ReLU, "silu": tensor.SiLU, "swish": tensor.SiLU,
}

var activate = map[tensor.Activation]func(*tensor.Session, *tensor.Tensor) *tensor.Tensor{
	tensor.GELU: (*tensor.Session).GELU, tensor.GELUTanh: (*tensor.Session).GELUTanh, tensor.ReLU: (*tensor.Session).ReLU,
	tensor.SiLU: (*tensor.Session).SiLU, tensor.Tanh: (*tensor.Session).Tanh,
}

// apply gives float32.
func (l linear) apply(s *tensor.Session, x *tensor.Tensor, a tensor.Activation) *tensor.Tensor {
	return as(s, l.product(s, x, a), tensor.Float32)
}

// input returns x in the type that the matrix multiplies. Matrices that read one x can share that cast.
func (l linear) input(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	if l.quantized != nil {
		return as(s, x, tensor.Float32)
	}
	return as(s, x, l.weight.DType())
}

// product gives the type that the matrix multiplies.
func (l linear) product(s *tensor.Session, x *tensor.Tensor, a tensor.Activation) *tensor.Tensor {
	x = l.input(s, x)
	if l.quantized == nil {
		return s.MatMulWith(x, l.weight, tensor.MatMulOptions{TransposeB: true, Bias: l.bias, Activation: a})
	}
	y := ml.New(s).QuantizedMatMul(x, l.quantized)
	if l.bias != nil {
		y = s.Add(y, l.bias)
	}
	if a != "" {
		y = activate[a](s, y)
	}
	return y
}

// rows looks tokens up in the matrix. They are wrapped, so that the host checks them and no GPU is waited for.
func (l linear) rows(s *tensor.Session, ids []int32) *tensor.Tensor {
	if l.quantized != nil {
		return ml.New(s).QuantizedRows(l.quantized, tensor.Wrap(s, ids))
	}
	return as(s, s.Gather(l.weight, tensor.Wrap(s, ids), 0), tensor.Float32)
}

func as(s *tensor.Session, x *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	if x.DType() == dtype {
		return x
	}
	return s.Cast(x, dtype)
}

// norm is a layer norm, or with no bias an RMS norm. With no weight it does nothing.
type norm struct {
	weight, bias *tensor.Tensor
	eps          float64
}

func (n norm) apply(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	switch {
	case n.weight == nil:
		return x
	case n.bias == nil:
		return s.RMSNorm(x, n.weight, n.eps)
	}
	return s.LayerNorm(x, n.weight, n.bias, n.eps)
}

// feedForward has a gate unless that is the zero value.
type feedForward struct {
	gate, up, down linear
	activation     tensor.Activation
}

func (f feedForward) apply(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	x = f.up.input(s, x)
	if f.gate == (linear{}) {
		return f.down.apply(s, f.up.product(s, x, f.activation), "")
	}
	gate := f.up.input(s, f.gate.product(s, x, f.activation)) // in a GGUF file, their types may differ
	return f.down.apply(s, s.Mul(gate, f.up.product(s, x, "")), "")
}

// layer is a block of a transformer. An encoder normalises after each half, and a decoder before.
type layer struct {
	q, k, v, out               linear
	attentionNorm, forwardNorm norm
	feedForward
}

// splitHeads turns the rows of texts of one length into [texts, heads, length, dim].
func splitHeads(s *tensor.Session, x *tensor.Tensor, length, dim int) *tensor.Tensor {
	if x.Err() != nil {
		return x
	}
	return swapHeads(s, s.Reshape(x, x.Dim(0)/length, length, x.Dim(1)/dim, dim))
}

func joinHeads(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	if x.Err() != nil {
		return x
	}
	return s.Reshape(swapHeads(s, x), x.Dim(0)*x.Dim(2), x.Dim(1)*x.Dim(3))
}

// swapHeads swaps the axes of heads and tokens, which for one token moves nothing.
func swapHeads(s *tensor.Session, x *tensor.Tensor) *tensor.Tensor {
	if x.Err() == nil && min(x.Dim(1), x.Dim(2)) == 1 {
		return s.Reshape(x, x.Dim(0), x.Dim(2), x.Dim(1), x.Dim(3))
	}
	return s.Transpose(x, 0, 2, 1, 3)
}

// through passes x through so many steps, and frees what each made when it is done.
func through(s *tensor.Session, x *tensor.Tensor, steps int, step func(s *tensor.Session, i int, x *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	for i := 0; i < steps && x.Err() == nil; i++ {
		scope := s.Scope()
		y := s.Keep(step(scope, i, x))
		_ = scope.Close()
		x.Close()
		x = y
	}
	return x
}
