package sparse

import (
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// QuantizedConv3d is a convolution whose weights are kept, saved and loaded in 8 or 4 bits. They are
// expanded for each call, so it saves memory and no time. It does not train.
type QuantizedConv3d struct {
	Blocks *nn.Parameter // a row for each output channel, padded with zeros to whole blocks
	Bias   *nn.Parameter // [out], or nil

	format   ml.Format
	shape    []int
	window   Window
	convolve func(*Tensor, *tensor.Tensor, ConvOptions) *Tensor
}

// Quantize returns the layer with its weights in a format, such as [ml.PerChannelInt8] or [ml.Q4_0]. It belongs to s, and shares the bias.
func (c *Conv3d) Quantize(s *tensor.Session, f ml.Format) *QuantizedConv3d {
	return c.quantize(s, f, (*Tensor).Conv3d)
}

// Quantize is [Conv3d.Quantize].
func (c *ConvTranspose3d) Quantize(s *tensor.Session, f ml.Format) *QuantizedConv3d {
	return (*Conv3d)(c).quantize(s, f, (*Tensor).ConvTranspose3d)
}

// Quantize is [Conv3d.Quantize].
func (c *GenerativeConvTranspose3d) Quantize(s *tensor.Session, f ml.Format) *QuantizedConv3d {
	return (*Conv3d)(c).quantize(s, f, (*Tensor).GenerativeConvTranspose3d)
}

// Quantize is [Conv3d.Quantize].
func (c *GroupedConv3d) Quantize(s *tensor.Session, f ml.Format) *QuantizedConv3d {
	return c.quantize(s, f, inGroups(c.Groups))
}

func (c *Conv3d) quantize(s *tensor.Session, f ml.Format, convolve func(*Tensor, *tensor.Tensor, ConvOptions) *Tensor) *QuantizedConv3d {
	if c == nil || c.Weight == nil {
		return nil
	}
	weight, block := c.Weight.Value, max(1, f.BlockLen())
	blocks := denseScoped(s, func(s *tensor.Session) *tensor.Tensor {
		rows := s.Reshape(weight, weight.Dim(0), -1)
		padding := ints.CeilDiv(rows.Dim(1), block)*block - rows.Dim(1)
		return ml.New(s).Quantize(s.Pad(rows, []int{0, 0}, []int{0, padding}, tensor.PadOptions{}), f).Blocks()
	})
	return &QuantizedConv3d{&nn.Parameter{Value: blocks, Frozen: true}, c.Bias, f, weight.Shape(), c.Window, convolve}
}

// Forward is that of the layer that was quantised.
func (q *QuantizedConv3d) Forward(x *Tensor) *Tensor {
	if q == nil || q.Blocks == nil || q.convolve == nil {
		return missing("QuantizedConv3d", "the layer or its weight")
	}
	return scoped(x, func(s *tensor.Session, x *Tensor) *Tensor {
		rows, length := ml.New(s).Dequantize(ml.QuantizedFromBlocks(q.Blocks.Value, q.format)), 1
		for _, n := range q.shape[min(1, len(q.shape)):] {
			length *= n
		}
		c := Conv3d{&nn.Parameter{Value: s.Reshape(s.Slice(rows, 1, 0, length), q.shape...)}, q.Bias, q.window}
		return c.run(q.convolve, x, epilogue{})
	})
}
