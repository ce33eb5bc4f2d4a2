package operators

import (
	"cmp"
	"math"

	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/tensor"
)

// These are what ONNX Runtime's optimisers and quantisers write.
var microsoft = inDomain("com.microsoft", map[string]Operator{
	"Gelu":      unary((*Call).GELU),
	"BiasGelu":  unary(func(c *Call, x *Tensor) *Tensor { return c.GELU(c.Add(x, c.in(1))) }),
	"FastGelu":  unary(func(c *Call, x *Tensor) *Tensor { return c.GELUTanh(c.addIf(x, c.optional(1))) }),
	"QuickGelu": composed(func(c *Call, x *Tensor) *Tensor { return c.swish(x, c.Float("alpha", 1.702)) }),

	"SkipLayerNormalization": skipNorm(true), "SkipSimplifiedLayerNormalization": skipNorm(false),
	"EmbedLayerNormalization": embedLayerNormalization,
	"FusedMatMul":             fusedMatMul, "FusedGemm": fusedGemm, "FusedConv": fusedConv,

	"Attention": packedAttention, "MultiHeadAttention": multiHeadAttention, "GroupQueryAttention": groupQueryAttention,
	"RotaryEmbedding": wide(microsoftRotaryEmbedding),

	"QuantizeLinear": unary(quantizeLinear), "DequantizeLinear": unary(dequantizeLinear),
	"DynamicQuantizeMatMul": unary(dynamicQuantizeMatMul), "MatMulIntegerToFloat": unary(matMulIntegerToFloat),
	"MatMulNBits": unary(matMulNBits), "QGemm": qGemm, "QLinearConcat": qLinearConcat,
	"QLinearAdd": quantized(2, binary((*Call).Add)), "QLinearMul": quantized(2, binary((*Call).Mul)),
	"QLinearSigmoid": quantized(1, activation("Sigmoid")), "QLinearLeakyRelu": quantized(1, activation("LeakyRelu")),
	"QLinearAveragePool": quantized(1, averagePool), "QLinearGlobalAveragePool": quantized(1, globalPool((*Call).Mean)),
	"QLinearSoftmax": quantized(1, qLinearSoftmax),
})

func inDomain(domain string, table map[string]Operator) map[string]Operator {
	named := map[string]Operator{}
	for name, op := range table {
		named[domain+"."+name] = op
	}
	return named
}

func skipNorm(centred bool) Operator {
	return unary(func(c *Call, x *Tensor) *Tensor {
		offset, bias := c.optional(3), c.optional(4)
		if !centred {
			offset, bias = nil, offset
		}
		sum := c.addIf(c.Add(x, c.in(1)), bias)
		c.setOutput(3, sum)
		return c.normalize(sum, axisIn(sum.Rank(), -1), centred, c.in(2), offset, c.Float("epsilon", 1e-12))
	})
}

func embedLayerNormalization(c *Call) *Tensor {
	ids, positions := c.ranked(0, 2, 2), c.optional(8)
	if positions == nil {
		positions = c.positions(ids.Dim(1), 1, 2)
	}
	sum := c.Add(c.Gather(c.in(2), ids, 0), c.Gather(c.in(3), positions, 0))
	if c.has(1) {
		sum = c.Add(sum, c.Gather(c.in(4), c.in(1), 0))
	}
	lengths := c.Zeros(ids.Shape()[:1], tensor.Int32)
	if c.has(7) {
		lengths = c.Cast(c.Sum(c.in(7), 1), tensor.Int32)
	}
	c.setOutput(1, lengths)
	c.setOutput(2, sum)
	return c.normalize(sum, 2, true, c.in(5), c.in(6), c.Float("epsilon", 1e-12))
}

func fusedMatMul(c *Call) *Tensor {
	operand := func(input int, name string) *Tensor {
		x := c.in(input)
		if c.flag("transBatch" + name) {
			x = c.moveAxis(x, 0, -2)
		}
		if c.flag("trans"+name) && x.Rank() > 1 {
			x = c.swapLast(x)
		}
		return x
	}
	return c.scaled(c.matMul(operand(0, "A"), operand(1, "B")), c.Float("alpha", 1))
}

func fusedGemm(c *Call) *Tensor {
	name := first(c.Attribute("activation").Strings, "")
	return c.activate(gemm(c), name, c.Attribute("activation_alpha").Floats, c.Attribute("activation_beta").Floats)
}

func fusedConv(c *Call) *Tensor {
	y, parameters := Conv("")(c), c.Attribute("activation_params").Floats
	if !c.isSet("activation") {
		return y
	}
	return c.activate(y, first(c.Attribute("activation").Strings, ""), parameters, parameters[min(1, len(parameters)):])
}

// hideKeys applies a padding mask, which may be nil: lengths, or 1 for each key that a sequence or a query sees.
func (c *Call) hideKeys(a *attending, mask *Tensor) {
	fill := c.Float("mask_filter_value", -10000)
	switch rank := mask.Rank(); {
	case mask == nil:
	case rank == 1 && mask.Len() == a.q.Dim(0):
		c.hideBeyond(a, mask, fill)
	case rank == 2 || rank == 3:
		c.hide(a, c.above(c.Reshape(mask, mask.Dim(0), 1, -1, mask.Dim(-1)), 0), fill)
	default:
		unsupported("a mask of %v", mask)
	}
}

func (c *Call) refuseAny(attributes ...string) {
	for _, name := range attributes {
		if c.Int(name, 0) > 0 {
			unsupported("the attribute %s", name)
		}
	}
}

func (c *Call) refuseInputsFrom(first int) {
	for i := first; i < len(c.Inputs); i++ {
		if c.has(i) {
			unsupported("input %d of this operator", i)
		}
	}
}

func packedAttention(c *Call) *Tensor {
	c.refuseAny("do_rotary", "past_present_share_buffer")
	packed, heads := c.addIf(c.MatMul(c.ranked(0, 3, 3), c.in(1)), c.optional(2)), c.positive("num_heads")
	sizes := c.ints("qkv_hidden_sizes")
	if len(sizes) != 3 {
		third := packed.Dim(2) / 3
		sizes = []int{third, third, third}
	}
	parts := c.Split(packed, 2, sizes...)
	a := attending{
		q: c.splitHeads(parts[0], heads), k: c.splitHeads(parts[1], heads), v: c.splitHeads(parts[2], heads),
		mask: c.optional(5), causal: c.flag("unidirectional"), scale: c.Float("scale", 0),
	}
	if c.has(4) {
		c.remember(&a, c.at(c.in(4), 0, 0), c.at(c.in(4), 0, 1))
	}
	if c.wants(1) {
		c.setOutput(1, c.stack(0, []*Tensor{a.k, a.v}))
	}
	c.hideKeys(&a, c.optional(3))
	return c.joinHeads(c.attend(a))
}

func multiHeadAttention(c *Call) *Tensor {
	c.refuseInputsFrom(8)
	heads, start := c.positive("num_heads"), 0
	operand := func(input int) *Tensor {
		x := c.ranked(input, 3, 4)
		if c.has(3) && x.Rank() == 3 {
			x, start = c.Add(x, c.Slice(c.in(3), 0, start, start+x.Dim(2))), start+x.Dim(2)
		}
		return c.splitHeads(x, heads)
	}
	a := attending{q: operand(0), k: operand(1), v: operand(2), mask: c.optional(5), causal: c.flag("unidirectional"), scale: c.Float("scale", 0)}
	c.remember(&a, c.optional(6), c.optional(7))
	c.setOutput(1, a.k)
	c.setOutput(2, a.v)
	c.hideKeys(&a, c.optional(4))
	return c.joinHeads(c.attend(a))
}

func groupQueryAttention(c *Call) *Tensor {
	c.refuseAny("smooth_softmax", "qk_output")
	c.refuseInputsFrom(11)
	heads, keyHeads := c.positive("num_heads"), c.positive("kv_num_heads")
	a := attending{mask: c.optional(10), scale: c.Float("scale", 0), softcap: c.Float("softcap", 0)}
	if c.has(1) {
		a.q, a.k, a.v = c.splitHeads(c.in(0), heads), c.splitHeads(c.in(1), keyHeads), c.splitHeads(c.in(2), keyHeads)
	} else {
		parts := c.Split(c.splitHeads(c.in(0), heads+2*keyHeads), 1, heads, keyHeads, keyHeads)
		a.q, a.k, a.v = parts[0], parts[1], parts[2]
	}
	batch, tokens, total, lasts := checked(a.q).Dim(0), a.q.Dim(2), c.intFrom(6, 0), intsOf(c.peek(5))
	require(len(lasts) == batch, "got the lengths %v, want one for each of %d sequences", lasts, batch)
	places := c.intTable([]int{batch, tokens}, func(i int) int { return max(0, lasts[i/tokens]+1-tokens) + i%tokens })
	if c.flag("do_rotary") {
		positions := cmp.Or(c.optional(9), places)
		cos, sin, interleaved := c.Gather(c.in(7), positions, 0), c.Gather(c.in(8), positions, 0), c.flag("rotary_interleaved")
		a.q, a.k = c.rotate(a.q, cos, sin, interleaved), c.rotate(a.k, cos, sin, interleaved)
	}
	a.causal = c.value(3).Tensor.Dim(2)+tokens == total
	for _, last := range lasts {
		a.causal = a.causal && last+1 == total
	}
	if a.causal {
		c.remember(&a, c.optional(3), c.optional(4))
	} else { // the cache has room, or its sequences differ in length
		a.k, a.v = c.writeCache(c.optional(3), a.k, places, total), c.writeCache(c.optional(4), a.v, places, total)
		c.hideOutside(&a, c.at(places, 1, 0), -1, 0)
	}
	c.hideOutside(&a, c.at(places, 1, 0), c.Int("local_window_size", 0)-1, -1)
	c.setOutput(1, a.k)
	c.setOutput(2, a.v)
	return c.joinHeads(c.attend(a))
}

// writeCache returns a cache, which may be nil, with room for so many tokens and x at its places.
func (c *Call) writeCache(cache, x, places *Tensor, total int) *Tensor {
	if cache == nil {
		cache = c.Slice(x, 2, 0, 0)
	}
	cache = checked(c.padAxis(cache, 2, 0, max(0, total-cache.Dim(2)), c.number(x, 0)))
	return c.scatterAlong(cache, 2, c.expand(c.insertAxis(c.inRange(places, cache.Dim(2)), 1), x.Shape()[:3]...), x)
}

func microsoftRotaryEmbedding(c *Call) *Tensor {
	x, positions, cos := c.peek(0), c.in(1), c.in(2)
	if positions.Len() == 1 { // the first
		positions = c.Add(c.positions(x.Dim(-2), 1, 2), c.Reshape(positions))
	}
	return c.rotateInput(cmp.Or(c.Int("num_heads", 0), x.Dim(2)/max(1, 2*cos.Dim(1))), cos, c.in(3), positions)
}

func dynamicQuantizeMatMul(c *Call, x *Tensor) *Tensor {
	x, scale, zero := c.dynamicQuantize(x)
	return c.scaledProduct(x, zero, 1, 3, c.Mul(scale, c.in(2)), c.optional(4), "")
}

func matMulIntegerToFloat(c *Call, x *Tensor) *Tensor {
	return c.scaledProduct(x, c.optional(4), 1, 5, c.Mul(c.perRow(c.in(2)), c.in(3)), c.optional(6), "")
}

// matMulNBits expands its weights, once.
func matMulNBits(c *Call, x *Tensor) *Tensor {
	k, n, block, bits := c.positive("K"), c.positive("N"), c.positive("block_size"), c.Int("bits", 4)
	if bits != 2 && bits != 4 && bits != 8 || c.has(4) {
		unsupported("weights of %d bits, or in reordered groups", bits)
	}
	weight := c.derive("weight", []int{1, 2, 3}, func(c *Call) *Tensor {
		blocks, zero := ints.CeilDiv(k, block), c.optional(3)
		switch {
		case zero == nil:
			zero = c.number(x, math.Ldexp(0.5, bits))
		case zero.DType() == tensor.Uint8:
			zero = c.Reshape(c.part(c.unpack(zero, n, bits), 1, 0, blocks), n, blocks, 1)
		default:
			zero = c.Reshape(zero, n, blocks, 1)
		}
		values := c.centred(c.Reshape(c.unpack(c.in(1), n, bits), n, blocks, block), zero)
		values = c.Mul(values, c.Reshape(c.as(c.in(2), tensor.Float32), n, blocks, 1))
		return c.like(c.part(c.matrix(values, 1), 1, 0, k), x)
	})
	return c.MatMulWith(x, weight, tensor.MatMulOptions{TransposeB: true, Bias: c.optional(5)})
}

// unpack returns rows of the fields of some bytes, the lowest first.
func (c *Call) unpack(packed *Tensor, rows, bits int) *Tensor {
	bytes, each := read(packed).Data, 8/bits
	return c.build(tensor.Uint8, []int{rows, len(bytes) * each / rows}, func(a tensor.Array) {
		for i := range a.Data {
			a.Data[i] = bytes[i/each] >> (i % each * bits) & byte(1<<bits-1)
		}
	})
}

// quantized runs an operator between a dequantisation of its inputs, each followed by its scale and zero point, and a quantisation.
func quantized(inputs int, op Operator) Operator {
	return func(c *Call) *Tensor {
		c.refuseAny("channels_last")
		inner := *c
		inner.Inputs = nil
		for i := range inputs {
			inner.Inputs = append(inner.Inputs, Value{Tensor: checked(c.dequantizeInput(3 * i))})
		}
		return c.quantize(op(&inner), c.in(3*inputs), c.optional(3*inputs+1), c.peek(0).DType())
	}
}

func (c *Call) dequantizeInput(i int) *Tensor {
	return c.dequantize(c.in(i), c.in(i+1), c.optional(i+2))
}

func qLinearSoftmax(c *Call) *Tensor {
	x := c.in(0)
	if c.Int("opset", 13) >= 13 {
		return c.Softmax(x, c.axis(x, -1))
	}
	return c.Reshape(c.Softmax(c.matrix(x, c.axis(x, -1)), 1), x.Shape()...)
}

func qLinearConcat(c *Call) *Tensor {
	var parts []*Tensor
	for i := 2; i < len(c.Inputs); i += 3 {
		parts = append(parts, c.dequantizeInput(i))
	}
	return c.quantize(c.Concat(c.Int("axis", 0), parts...), c.in(0), c.in(1), 0)
}

func qGemm(c *Call) *Tensor {
	weight := c.derive("weight", []int{3, 5}, func(c *Call) *Tensor {
		weight := c.ranked(3, 2, 2)
		if c.flag("transB") {
			weight = c.Transpose(weight)
		}
		return c.centred(weight, c.optional(5))
	})
	y := c.MatMulWith(c.centred(c.in(0), c.optional(2)), weight, tensor.MatMulOptions{TransposeA: c.flag("transA")})
	if c.has(6) {
		y = c.Add(y, c.Cast(c.in(6), tensor.Float32))
	}
	y = c.affine(y, c.Mul(c.perRow(c.scaled(c.in(1), c.Float("alpha", 1))), c.in(4)), nil)
	if !c.has(7) {
		return y
	}
	return c.quantize(y, c.in(7), c.optional(8), c.peek(0).DType())
}
