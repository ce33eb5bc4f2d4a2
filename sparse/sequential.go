package sparse

import (
	"fmt"

	"github.com/kiln/kiln/tensor"
)

// Layer is a module with one sparse input and one output, which runs on and
// belongs to the input's session handle. Package nn finds its parameters, sets
// its mode, trains, saves and loads it. To train, pass x.In(tape).
type Layer interface {
	Forward(x *Tensor) *Tensor
}

// Sequential applies its layers in turn, and frees each result between two of
// them. A convolution takes over a [BatchNorm] and a [ReLU] after it, as in a
// [ConvBlock].
type Sequential []Layer

// Forward returns the last layer's output.
func (layers Sequential) Forward(x *Tensor) *Tensor {
	if err := x.Err(); err != nil {
		return &Tensor{err: err}
	}
	x = x.In(x.session)
	for len(layers) > 0 {
		x = consume(x, func(x *Tensor) (y *Tensor) {
			y, layers = layers.step(x)
			return y
		})
	}
	return x
}

// step applies the first layer with those that it fuses, and returns the rest.
func (layers Sequential) step(x *Tensor) (*Tensor, Sequential) {
	first, rest := layers[0], layers[1:]
	switch {
	case x.Err() != nil:
		return &Tensor{err: x.Err()}, nil
	case first == nil:
		return missing("Sequential", "a layer"), nil
	}
	conv := convolutionOf(first)
	if conv == nil {
		return scoped(x, func(_ *tensor.Session, x *Tensor) *Tensor { return first.Forward(x) }), rest
	}
	var e epilogue
	if len(rest) > 0 {
		if e.norm, _ = rest[0].(*BatchNorm); e.norm != nil {
			rest = rest[1:]
		}
	}
	if len(rest) > 0 {
		if _, e.relu = rest[0].(ReLU); e.relu {
			rest = rest[1:]
		}
	}
	return conv.forward(x, e), rest
}

// convolutionOf returns nil for any other layer, even one that embeds a
// convolution, since that may have a Forward of its own.
func convolutionOf(l Layer) convolution {
	switch conv := l.(type) {
	case *Conv3d:
		return conv
	case *GroupedConv3d:
		return conv
	case *ConvTranspose3d:
		return conv
	case *GenerativeConvTranspose3d:
		return conv
	}
	return nil
}

// consume returns f(x), and closes x.
func consume(x *Tensor, f func(*Tensor) *Tensor) *Tensor {
	defer x.Close()
	return f(x)
}

// scoped returns f(x) on x's handle, and frees all else that f makes.
func scoped(x *Tensor, f func(s *tensor.Session, x *Tensor) *Tensor) *Tensor {
	if err := x.Err(); err != nil {
		return &Tensor{err: err}
	}
	s := x.session.Scope()
	defer s.Close()
	return f(s, x.In(s)).In(x.session)
}

func missing(function, what string) *Tensor {
	return &Tensor{err: named(function, fmt.Errorf("%s is nil: %w", what, tensor.ErrArgument))}
}
