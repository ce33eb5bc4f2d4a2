package operators

import (
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// Lower gives a float32 matrix in a 16-bit float, or in int8 with a scale for each output feature.
func Lower(dtype tensor.DType, transposed bool) Operator {
	return unary(func(c *Call, weight *Tensor) *Tensor {
		if dtype != tensor.Int8 {
			return c.Cast(weight, dtype)
		}
		depth := 0
		if transposed {
			depth = 1
		}
		values, scales := ml.New(c.Session).RoundToInt8(weight, depth)
		c.setOutput(1, scales)
		return values
	})
}

// LoweredLinear is a linear layer on float32. It takes x, the outputs of [Lower], and perhaps a bias.
func LoweredLinear(activation tensor.Activation, transposed bool) Operator {
	return func(c *Call) *Tensor {
		x, weight, bias := c.ranked(0, 1, tensor.MaxRank), c.in(1), c.optional(3)
		cols := weight.Dim(1)
		if transposed {
			cols = weight.Dim(0)
		}
		multiply := func(bias *Tensor, activation tensor.Activation) *Tensor {
			if c.has(2) {
				return ml.New(c.Session).ScaledMatMul(x, weight, c.in(2), ml.ScaledOptions{TransposeB: transposed, Bias: bias, Activation: activation})
			}
			if bias != nil {
				bias = c.like(bias, weight)
			}
			o := tensor.MatMulOptions{TransposeB: transposed, Bias: bias, Activation: activation}
			return c.like(c.asMatrices(c.like(x, weight), weight, func(a, b *Tensor) *Tensor { return c.MatMulWith(a, b, o) }), x)
		}
		switch {
		case bias == nil:
			return multiply(nil, activation)
		case isRow(bias, cols) && bias.Rank() <= x.Rank():
			return multiply(c.flat(bias), activation)
		}
		return c.Activate(c.Add(multiply(nil, ""), bias), activation)
	}
}

// IntegerLinear is MatMulInteger on its four inputs, as float32, times a fifth, plus perhaps a sixth, and an activation.
func IntegerLinear(activation tensor.Activation) Operator {
	return func(c *Call) *Tensor {
		return c.scaledProduct(c.in(0), c.optional(2), 1, 3, c.in(4), c.optional(5), activation)
	}
}

// scaledProduct returns activation(integerProduct·scales + bias). The usual kind is one op, whose bias takes in a's zero point.
func (c *Call) scaledProduct(a, aZero *Tensor, b, bZero int, scales, bias *Tensor, activation tensor.Activation) *Tensor {
	weight := c.peek(b)
	fits := func(t *Tensor) bool {
		return t == nil || t.DType() == tensor.Float32 && t.Rank() <= a.Rank() && (t.Len() == 1 || isRow(t, weight.Dim(1)))
	}
	isUsual := c.isCentred(b, bZero) && weight.Rank() == 2 && weight.Len() > 0 && weight.Dim(0) < 1<<17 && (aZero == nil || aZero.Len() == 1)
	if !isUsual || a.Rank() == 0 || !fits(scales) || !fits(bias) {
		return c.Activate(c.affine(c.integerProduct(a, aZero, b, bZero), scales, bias), activation)
	}
	sums := c.derive("float sums", []int{b}, func(c *Call) *Tensor { return c.Cast(c.Sum(c.in(b), 0), tensor.Float32) })
	scales = c.expand(c.flat(scales), weight.Dim(1))
	offsets := c.Neg(c.Mul(c.Mul(sums, c.Cast(c.Reshape(c.signedZero(aZero, a)), tensor.Float32)), scales))
	if bias != nil {
		offsets = c.Add(offsets, c.flat(bias))
	}
	o := ml.ScaledOptions{ScalesOfA: c.number(scales, 1), Bias: offsets, Activation: activation}
	return ml.New(c.Session).ScaledMatMul(c.signed(a), c.in(b), scales, o)
}
