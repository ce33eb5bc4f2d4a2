package operators

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

var quantization = map[string]Operator{
	"QuantizeLinear": unary(quantizeLinear), "DequantizeLinear": unary(dequantizeLinear), "DynamicQuantizeLinear": unary(dynamicQuantizeLinear),
	"MatMulInteger": func(c *Call) *Tensor { return c.integerProduct(c.in(0), c.optional(2), 1, 3) },
	"ConvInteger":   func(c *Call) *Tensor { return c.Cast(c.integerConv(0, 2, 1, 3, nil), tensor.Int32) },
	"QLinearMatMul": qLinearMatMul, "QLinearConv": qLinearConv,
}

// spread makes a scale or a zero point, which may be nil, broadcast to x: from one for all, for each channel, or for each block.
func (c *Call) spread(parameter, x *Tensor) *Tensor {
	switch {
	case parameter == nil:
		return nil
	case parameter.Len() == 1:
		return c.Reshape(parameter)
	case c.flag("block_size"):
		axis, size := c.axis(x, 1), c.positive("block_size")
		return c.pick(parameter, axis, x.Dim(axis), func(i int) int { return i / size })
	}
	return c.perChannel(parameter, x, c.axis(x, 1))
}

// centred returns x less a zero point that may be nil, as float32.
func (c *Call) centred(x, zero *Tensor) *Tensor {
	if zero == nil {
		return c.as(x, tensor.Float32)
	}
	return c.Sub(c.as(x, tensor.Float32), c.as(zero, tensor.Float32))
}

func (c *Call) dequantize(x, scale, zero *Tensor) *Tensor {
	return c.Mul(c.centred(x, c.spread(zero, x)), c.as(c.spread(scale, x), tensor.Float32))
}

// round returns x plus a zero point in that one's type, which saturates. A nil one is 0 in the given type.
func (c *Call) round(x, zero *Tensor, dtype tensor.DType) *Tensor {
	x = c.as(c.Round(x), tensor.Float32)
	if zero == nil {
		return c.Cast(x, dtype)
	}
	return c.Cast(c.Add(x, c.as(c.spread(zero, x), tensor.Float32)), zero.DType())
}

func (c *Call) quantize(x, scale, zero *Tensor, dtype tensor.DType) *Tensor {
	return c.round(c.Div(c.like(x, scale), c.spread(scale, x)), zero, dtype)
}

func quantizeLinear(c *Call, x *Tensor) *Tensor {
	return c.quantize(x, c.in(1), c.optional(2), c.dtype("output_dtype", tensor.Uint8))
}

func dequantizeLinear(c *Call, x *Tensor) *Tensor {
	return c.as(c.dequantize(x, c.in(1), c.optional(2)), c.dtype("output_dtype", c.peek(1).DType()))
}

// Requantize is a quantisation of float32 and its reverse, with no integers between. It takes x, and one scale and zero point.
var Requantize = unary(func(c *Call, x *Tensor) *Tensor {
	scale, zero := c.in(1), c.peek(2)
	declineUnless(x.DType() == tensor.Float32 && scale.DType() == x.DType() && scale.Len() == 1 && zero.Len() == 1 && !zero.DType().IsFloat())
	limit := func(sign int) float64 {
		return float64(array.Saturate(zero.DType(), math.Inf(sign))) - c.floatFrom(2, 0)
	}
	scale = c.Reshape(scale)
	return c.Mul(c.Clamp(c.Round(c.Div(x, scale)), limit(-1), limit(1)), scale)
})

func (c *Call) dynamicQuantize(x *Tensor) (y, scale, zero *Tensor) {
	low, high := c.Minimum(c.least(x), c.number(x, 0)), c.ReLU(c.greatest(x))
	scale = c.keepWhere(c.NotEqual(low, high), c.Div(c.Sub(high, low), c.number(x, 255)), 1)
	zero = c.round(c.Neg(c.Div(low, scale)), nil, tensor.Uint8)
	return c.quantize(x, scale, zero, 0), scale, zero
}

func dynamicQuantizeLinear(c *Call, x *Tensor) *Tensor {
	y, scale, zero := c.dynamicQuantize(x)
	c.setOutput(1, scale)
	c.setOutput(2, zero)
	return y
}

// signed returns bytes as Int8, having taken 128 from unsigned ones.
func (c *Call) signed(x *Tensor) *Tensor {
	if x.DType() == tensor.Uint8 {
		return c.Cast(c.plus(x, 128), tensor.Int8)
	}
	return x
}

// signedZero returns, as Int32, the zero point that x has once it is signed.
func (c *Call) signedZero(zero, x *Tensor) *Tensor {
	return c.Cast(c.signed(cmp.Or(zero, c.number(x, 0))), tensor.Int32)
}

// perRow shapes a parameter of a product's first operand.
func (c *Call) perRow(parameter *Tensor) *Tensor {
	switch {
	case parameter.Len() == 1:
		return c.Reshape(parameter)
	case parameter.Rank() == 1:
		return c.insertAxis(parameter, 1)
	}
	return parameter
}

// integerProduct returns (a - aZero)·(b - bZero) exactly, given which inputs b and its zero point are.
func (c *Call) integerProduct(a, aZero *Tensor, b, bZero int) *Tensor {
	weight := c.in(b)
	aZero = c.perRow(c.signedZero(aZero, a))
	if weight.DType() != tensor.Int8 {
		weight = c.derive("signed", []int{b}, func(c *Call) *Tensor { return c.signed(c.in(b)) })
	}
	sums := c.derive("sums", []int{b}, func(c *Call) *Tensor {
		weight := c.signed(c.in(b))
		return c.Cast(c.KeepDims(c.Sum, weight, max(0, weight.Rank()-2)), tensor.Int32)
	})
	return c.asMatrices(c.signed(a), weight, func(a, weight *Tensor) *Tensor {
		y := c.Sub(ml.New(c.Session).MatMulInt8(a, weight), c.Mul(aZero, sums))
		if c.isCentred(b, bZero) {
			return y
		}
		rows := c.Sub(c.Cast(c.KeepDims(c.Sum, a, -1), tensor.Int32), c.times(aZero, float64(a.Dim(-1))))
		return c.Sub(y, c.Mul(rows, c.signedZero(c.optional(bZero), c.peek(b))))
	})
}

// isCentred reports whether an input is int8 whose zero point is known to be 0.
func (c *Call) isCentred(input, zero int) bool {
	isNonzero := func(b byte) bool { return b != 0 }
	return c.peek(input).DType() == tensor.Int8 && (!c.has(zero) || c.isFixed(zero) && !slices.ContainsFunc(read(c.peek(zero)).Data, isNonzero))
}

func qLinearMatMul(c *Call) *Tensor {
	float := func(input int) *Tensor { return c.as(c.in(input), tensor.Float32) }
	factor := c.Div(c.Mul(c.perRow(float(1)), float(4)), float(6))
	return c.round(c.Mul(c.Cast(c.integerProduct(c.in(0), c.in(2), 3, 5), tensor.Float32), factor), c.in(7), 0)
}

// integerConv takes the numbers of inputs. It sums in float32, and so is exact up to 2²⁴.
func (c *Call) integerConv(x, xZero, weight, weightZero int, bias *Tensor) *Tensor {
	centred := c.derive("weight", []int{weight, weightZero}, func(c *Call) *Tensor {
		return c.centred(c.image(weight), c.perChannel(c.optional(weightZero), c.peek(weight), 0))
	})
	return c.conv(c.centred(c.image(x), c.optional(xZero)), centred, tensor.ConvOptions{Bias: bias})
}

func qLinearConv(c *Call) *Tensor {
	var bias *Tensor
	if c.has(8) {
		bias = c.Cast(c.in(8), tensor.Float32)
	}
	y := c.integerConv(0, 2, 3, 5, bias)
	return c.round(c.Mul(y, c.perChannel(c.Div(c.Mul(c.in(1), c.in(4)), c.in(6)), y, 1)), c.in(7), 0)
}
