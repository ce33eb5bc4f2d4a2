package tensor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Activation is a function that an op applies to each of its results. The zero
// value applies none.
type Activation string

// The activations. Sparse convolutions take the first two.
const (
	ReLU     Activation = "relu"
	Sigmoid  Activation = "sigmoid"
	ReLU6    Activation = "relu6" // between 0 and 6
	Tanh     Activation = "tanh"
	SiLU     Activation = "silu"
	GELU     Activation = "gelu"
	GELUTanh Activation = "gelu_tanh"
)

func checkActivation(attrs Attrs) error {
	if err := activation.CheckAny(attrs); err != nil {
		return fmt.Errorf("%w: %w", err, ErrArgument)
	}
	return nil
}

// applyActivated applies an op that fuses an activation. On a tape, one whose gradient needs the sums is an op of its own.
func (s *Session) applyActivated(op *Op, attrs Attrs, a Activation, inputs ...*Tensor) *Tensor {
	attrs["activation"] = string(a)
	if !s.Recording() || a != SiLU && a != GELU && a != GELUTanh {
		return s.Apply(op, attrs, inputs...)
	}
	attrs["activation"] = ""
	return s.Apply(registered(string(a)), nil, s.Apply(op, attrs, inputs...))
}

// Activate applies an activation to each element of a float tensor.
func (s *Session) Activate(x *Tensor, a Activation) *Tensor {
	attrs := Attrs{"activation": string(a)}
	if err := checkActivation(attrs); err != nil {
		return Failed(prefixed("Activate", err))
	}
	return s.activate(x, activation.Of(attrs))
}

func (s *Session) activate(x *Tensor, kind activation.Kind) *Tensor {
	switch kind {
	case activation.None:
		return s.Keep(x)
	case activation.ReLU6:
		return s.Clamp(x, 0, 6)
	}
	return s.Apply(registered(kind.String()), nil, x)
}

// activationGradient returns the gradient with respect to the sums of an op that fuses an activation.
func activationGradient(b *Backward, op *Op) *Tensor {
	s, grad, from, kind := b.Session, b.Grad[0], b.Out[0], activation.Of(b.Attrs)
	switch {
	case kind == activation.None:
		return grad
	case kind == activation.ReLU6:
		return s.clampGradient(grad, from, 0, 6)
	case kind >= activation.SiLU:
		plain := maps.Clone(b.Attrs)
		plain["activation"] = ""
		from = s.Apply(op, plain, b.In...)
	}
	return s.Apply(registered(kind.String()+"_backward"), nil, grad, from)
}

func activateOnGPU(c *GPUCall, y, x Buffer, kind activation.Kind) {
	if kind == activation.ReLU6 {
		clampOnGPU(c, y, x, 0, 6)
		return
	}
	c.LaunchThreads(registered(kind.String()).fusable.kernels[y.DType], ints.CeilDiv(y.Len(), gpu.MapWidth), y, x, y.Len(), 0, 0)
}

func activationKernels() []*kernel.Kernel {
	return slices.Concat(clampOp.Kernels, tanhOp.Kernels, siluOp.Kernels, geluOp.Kernels, geluTanhOp.Kernels)
}
