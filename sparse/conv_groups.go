package sparse

import (
	"fmt"

	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/tensor"
)

func (o *ConvOptions) checkGroups(x *Tensor, weight *tensor.Tensor) error {
	if o.Groups < 0 || o.Groups > 1 && x.Channels()%o.Groups != 0 {
		return fmt.Errorf("groups: got %d, want a divisor of the %d input channels: %w", o.Groups, x.Channels(), tensor.ErrArgument)
	}
	if o.Groups <= 1 {
		return nil
	}
	switch out := weight.Dim(0); {
	case weight.Rank() != 5 || out%o.Groups != 0:
		return fmt.Errorf("weight: got shape %v, want [out kx ky kz in/groups] with out a multiple of %d groups: %w", weight.Shape(), o.Groups, tensor.ErrShape)
	case o.Bias != nil && (o.Bias.Rank() != 1 || o.Bias.Len() != out), o.Residual != nil && o.Residual.Channels() != out:
		return fmt.Errorf("want %d channels in the bias and the residual: %w", out, tensor.ErrShape)
	}
	return nil
}

// groupedConv convolves each group apart. Block-diagonal weights would fill more lanes, but their zeros would spread a NaN.
func groupedConv(s *tensor.Session, features, weight *tensor.Tensor, o *ConvOptions, convolve func(s *tensor.Session, features, weight, bias, residual *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	if o.Groups <= 1 {
		return convolve(s, features, weight, o.Bias, o.Residual.Features())
	}
	return denseScoped(s, func(s *tensor.Session) *tensor.Tensor {
		in, out := weight.Dim(4), weight.Dim(0)/o.Groups
		var parts []*tensor.Tensor
		for group := range o.Groups {
			slice := func(t *tensor.Tensor, axis, width int) *tensor.Tensor {
				if t == nil {
					return nil
				}
				return s.Slice(t, axis, group*width, (group+1)*width)
			}
			parts = append(parts, convolve(s, slice(features, 1, in), slice(weight, 0, out), slice(o.Bias, 0, out), slice(o.Residual.Features(), 1, out)))
		}
		return s.Concat(1, parts...)
	})
}

// isDepthwise reports whether each group has one input channel. It leaves mixed types and other activations for convMappedOp to refuse.
func (o *ConvOptions) isDepthwise(features, weight *tensor.Tensor) bool {
	if o.Groups <= 1 || o.Groups != features.Dim(1) || weight.Dim(4) != 1 {
		return false
	}
	differs := func(t *tensor.Tensor) bool { return t != nil && t.DType() != features.DType() }
	return !differs(weight) && !differs(o.Bias) && !differs(o.Residual.Features()) && activation.Check(activationAttrs(o.Activation)) == nil
}

// depthwiseConv puts the channels across the lanes. maps is the inputs of depthwiseOp from its table on.
func depthwiseConv(s *tensor.Session, features, weight *tensor.Tensor, o *ConvOptions, maps ...*tensor.Tensor) *tensor.Tensor {
	return denseScoped(s, func(s *tensor.Session) *tensor.Tensor {
		w, wide := weightsOf(weight.Shape()), sumType(features.DType())
		x := as(s, features, wide)
		if each := w.out / o.Groups; each != 1 {
			x = s.Reshape(s.BroadcastTo(s.Reshape(x, x.Dim(0), o.Groups, 1), x.Dim(0), o.Groups, each), x.Dim(0), w.out)
		}
		y := s.Apply(depthwiseOp, nil, append([]*tensor.Tensor{x, s.Transpose(s.Reshape(as(s, weight, wide), w.out, w.taps), 1, 0)}, maps...)...)
		for _, term := range []*tensor.Tensor{o.Bias, o.Residual.Features()} {
			if term != nil {
				y = s.Add(y, as(s, term, wide))
			}
		}
		return as(s, s.Activate(y, o.Activation), features.DType())
	})
}
