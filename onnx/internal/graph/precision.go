package graph

import (
	"slices"

	"github.com/kiln/kiln/onnx/internal/operators"
	"github.com/kiln/kiln/tensor"
)

// activated returns the rules for a product with each activation after it, and alone.
func activated(product pattern, rewrite func(match, tensor.Activation) []*node) (rules []rule) {
	product = as("product", product)
	add := func(p pattern, a tensor.Activation) {
		rules = append(rules, rule{p, func(m match) []*node { return rewrite(m, a) }})
	}
	add(erfGELU(product), tensor.GELU)
	add(tanhGELU(product), tensor.GELUTanh)
	add(op("Relu", product), tensor.ReLU)
	add(product, "")
	return rules
}

// integerLinear is how a quantiser spells a linear layer.
var integerLinear = perhaps("Add", op("Mul", as("cast", op("Cast", as("sums", op("MatMulInteger", x, constant("weight"))))), value("scales")), constant("bias"))

func fuseIntegerLinear(m match, activation tensor.Activation) []*node {
	const float32InONNX = 1
	if m.node("cast").Int("to", 0) != float32InONNX {
		return nil
	}
	nodes := m.fused("MatMulInteger", operators.IntegerLinear(activation), "x", "weight", "zero", "weight's zero", "scales", "bias")
	copy(nodes[0].in[:4], m.node("sums").in)
	return nodes
}

// leastLowered is the elements of a matrix that is worth a lower precision.
const leastLowered = 1 << 12

// lowering returns the rules that hold the matrices of linear layers in a type, or none for float32.
func lowering(dtype tensor.DType) []rule {
	if dtype == tensor.Float32 {
		return nil
	}
	matrix := as("weight", where(func(_ match, e *edge) bool {
		t := e.constant.Tensor
		return t != nil && t.DType() == tensor.Float32 && t.Rank() == 2 && t.Len() >= leastLowered && max(t.Dim(0), t.Dim(1)) < 1<<17
	}))
	rewrite := func(m match, activation tensor.Activation) []*node {
		bias, transposed, isGemm := m.edge("bias"), false, m.edge("gemm") != nil
		if isGemm {
			gemm := m.node("gemm")
			if gemm.Int("transA", 0) != 0 || gemm.Float("alpha", 1) != 1 || gemm.Float("beta", 1) != 1 {
				return nil
			}
			bias, transposed = append(slices.Clip(gemm.in), nil)[2], gemm.Int("transB", 0) != 0
		}
		weights := newNode("", "Cast", operators.Lower(dtype, transposed), m.edges("weight"), 2)
		inputs := []*edge{m.edge("x"), weights.out[0], nil, bias}
		if dtype == tensor.Int8 {
			inputs[2] = weights.out[1]
		}
		return []*node{weights, newNode("", "Gemm", operators.LoweredLinear(activation, transposed), inputs, 0)}
	}
	return activated(either(perhaps("Add", op("MatMul", x, matrix), constant("bias")), as("gemm", op("Gemm", x, matrix))), rewrite)
}
