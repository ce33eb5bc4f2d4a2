package sparse

import (
	"fmt"

	"github.com/kiln/kiln/tensor"
)

// bundleChannels is the fewest channels that fill the kernels' vectors.
const bundleChannels = 16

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

// groupedConv convolves bundles of groups apart. Narrow groups share a bundle, whose weights are block-diagonal.
func groupedConv(s *tensor.Session, features, weight *tensor.Tensor, o *ConvOptions, convolve func(s *tensor.Session, features, weight, bias, residual *tensor.Tensor) *tensor.Tensor) *tensor.Tensor {
	if o.Groups <= 1 {
		return convolve(s, features, weight, o.Bias, o.Residual.Features())
	}
	return denseScoped(s, func(s *tensor.Session) *tensor.Tensor {
		in, out := weight.Dim(4), weight.Dim(0)/o.Groups
		bundle := max(1, bundleChannels/max(1, in, out))
		var parts []*tensor.Tensor
		for first := 0; first < o.Groups; first += bundle {
			end := min(first+bundle, o.Groups)
			slice := func(t *tensor.Tensor, axis, width int) *tensor.Tensor {
				if t == nil {
					return nil
				}
				return s.Slice(t, axis, first*width, end*width)
			}
			dense := blockDiagonal(s, slice(weight, 0, out), end-first)
			parts = append(parts, convolve(s, slice(features, 1, in), dense, slice(o.Bias, 0, out), slice(o.Residual.Features(), 1, out)))
		}
		return s.Concat(1, parts...)
	})
}

// blockDiagonal returns the weights of some groups as those of one. s is a scope.
func blockDiagonal(s *tensor.Session, weight *tensor.Tensor, groups int) *tensor.Tensor {
	if groups == 1 || weight.Err() != nil {
		return weight
	}
	shape, w := weight.Shape(), weightsOf(weight.Shape())
	own := s.Equal(s.Reshape(countUp(s, groups), groups, 1, 1, 1), s.Reshape(countUp(s, groups), 1, 1, groups, 1))
	spread := s.Where(own, s.Reshape(weight, groups, w.out/groups*w.taps, 1, w.in), s.Zeros(nil, weight.DType()))
	shape[4] *= groups
	return s.Reshape(spread, shape...)
}
