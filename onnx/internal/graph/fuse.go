package graph

import (
	"maps"
	"math"
	"slices"

	"github.com/kiln/kiln/onnx/internal/file"
	"github.com/kiln/kiln/onnx/internal/operators"
	"github.com/kiln/kiln/tensor"
)

// rule replaces a pattern. Shapes are not known yet, so what it makes may decline a call: see node.parts.
type rule struct {
	pattern pattern
	// rewrite returns new nodes, of which the last gives the result, or nil if the match will not do.
	rewrite func(m match) []*node
}

// Each of these leaves a convolution that a later stage may take.
var batchNormFolding = []rule{
	{op("BatchNormalization", as("conv", op("Conv", x, constant("weight"))), constant("a"), constant("b"), constant("c"), constant("d")), foldBatchNorm},
}

var padFolding = []rule{
	{op("Conv", as("pad", op("Pad", x)), value("weight")), foldPad},
}

var fusions = []rule{
	{attentionPattern(), fuseAttention},
	{normPattern(as("centred", op("Sub", x, as("mean", op("ReduceMean", x))))), fuseNorm},
	{normPattern(x), fuseNorm},
	{erfGELU(x), becomes("Gelu", "x")},
	{tanhGELU(x), becomes("com.microsoft.FastGelu", "x")},
	{op("Mul", x, op("Sigmoid", x)), becomes("Swish", "x")},
	{op("DequantizeLinear", op("QuantizeLinear", x, constant("scale"), constant("zero")), constant("same scale"), constant("same zero")), fuseRequantize},
	{op("Relu", linear), fuseLinear(tensor.ReLU)},
	{linear, fuseLinear("")},
	{op("Relu", perhaps("Add", conv, value("residual"))), fuseConv(tensor.ReLU)},
	{op("Add", conv, value("residual")), fuseConv("")},
}

var (
	x      = value("x")
	conv   = as("conv", op("Conv", x, value("weight")))
	linear = op("Add", op("MatMul", x, constant("weight")), constant("bias"))
)

func fuse(g *graph, rules []rule, host *tensor.Session) {
	free := map[*node]bool{}
	for _, n := range g.nodes {
		free[n] = len(n.out) > 0
	}
	replaced := map[*node][]*node{}
	for _, r := range rules {
		for _, n := range slices.Backward(g.nodes) {
			if !free[n] {
				continue
			}
			r.pattern(n.out[0], match{host: host, free: free}, func(m match) bool { return m.isClosed() && r.apply(m, replaced) })
		}
	}
	var nodes []*node
	for _, n := range g.nodes {
		if free[n] {
			replaced[n] = []*node{n}
		}
		nodes = append(nodes, replaced[n]...)
	}
	g.nodes = nodes
}

func (r rule) apply(m match, replaced map[*node][]*node) bool {
	nodes, root := r.rewrite(m), m.nodes[0]
	if nodes == nil {
		return false
	}
	for _, n := range m.nodes {
		m.free[n] = false
	}
	last := nodes[len(nodes)-1]
	last.name, last.out, last.Opset = root.name, root.out, root.Opset
	root.out[0].producer, replaced[root] = last, nodes
	return true
}

// fused returns a node that stands for a match.
func (m match) fused(kind string, operator operators.Operator, inputs ...string) []*node {
	n := newNode("", kind, operator, m.edges(inputs...), 0)
	n.parts = m.distinct()
	return []*node{n}
}

func becomes(kind string, inputs ...string) func(match) []*node {
	return func(m match) []*node { return m.fused(kind, operators.Lookup(kind), inputs...) }
}

func fuseLinear(activation tensor.Activation) func(match) []*node {
	return func(m match) []*node { return m.fused("Gemm", operators.Linear(activation), "x", "weight", "bias") }
}

func fuseConv(activation tensor.Activation) func(match) []*node {
	return func(m match) []*node {
		conv, nodes := m.node("conv"), m.fused("Conv", operators.Conv(activation), "x", "weight", "bias", "residual")
		copy(nodes[0].in[:3], conv.in)
		nodes[0].Attributes = conv.Attributes
		return nodes
	}
}

func fuseRequantize(m match) []*node {
	differ := func(name string) bool { return m.number(m.edge(name)) != m.number(m.edge("same "+name)) }
	if differ("scale") || differ("zero") || m.nodes[0].Int("output_dtype", 0) != 0 {
		return nil
	}
	return m.fused("QuantizeLinear", operators.Requantize, "x", "scale", "zero")
}

// foldPad gives a convolution the zeros that are put around its input's spatial axes.
func foldPad(m match) []*node {
	conv, pad := m.nodes[0], m.node("pad")
	pads, own := m.ints(pad, "pads"), conv.Attribute("pads").Ints
	rank := len(pads) / 2
	isPlain := func(n *node, attribute, plain string) bool {
		return !slices.ContainsFunc(n.Attribute(attribute).Strings, func(s string) bool { return s != plain })
	}
	isZero := pad.Float("value", 0) == 0 && (len(pad.in) < 3 || len(pad.in) == 3 && (pad.in[2] == nil || m.number(pad.in[2]) == 0))
	if rank < 3 || !isZero || !isPlain(pad, "mode", "constant") || !isPlain(conv, "auto_pad", "NOTSET") || slices.Min(pads) < 0 ||
		max(pads[0], pads[1], pads[rank], pads[rank+1]) > 0 || own != nil && len(own) != len(pads)-4 {
		return nil
	}
	pads = slices.Concat(pads[2:rank], pads[rank+2:])
	for i, n := range own {
		pads[i] += n
	}
	attributes := map[string]*file.Attribute{}
	maps.Copy(attributes, conv.Attributes)
	attributes["pads"] = &file.Attribute{Ints: pads}
	conv.Attributes, conv.in[0] = attributes, m.edge("x")
	return []*node{conv}
}

func foldBatchNorm(m match) []*node {
	norm, conv := m.nodes[0], m.node("conv")
	bias := conv.in[2:]
	if norm.Int("training_mode", 0) != 0 || norm.Int("spatial", 1) == 0 || len(bias) > 0 && !bias[0].isConstant() {
		return nil
	}
	weights := newNode(norm.name, norm.kind, operators.FoldBatchNorm, append(m.edges("weight", "a", "b", "c", "d"), bias...), 2)
	weights.Attributes = norm.Attributes
	conv.in = append(conv.in[:1], weights.out...)
	return []*node{weights, conv}
}

func erfGELU(x pattern) pattern {
	return geluPattern(x, op("Erf", either(op("Div", x, near(math.Sqrt2)), op("Mul", x, near(1/math.Sqrt2)))))
}

func tanhGELU(x pattern) pattern {
	cube := either(op("Pow", x, near(3)), op("Mul", x, op("Mul", x, x)))
	return geluPattern(x, op("Tanh", op("Mul", near(math.Sqrt(2/math.Pi)), op("Add", x, op("Mul", near(0.044715), cube)))))
}

// geluPattern matches x·(1 + curve)/2, with its factors in any order.
func geluPattern(x, curve pattern) pattern {
	sum, half := op("Add", curve, near(1)), near(0.5)
	return either(op("Mul", op("Mul", x, sum), half), op("Mul", op("Mul", x, half), sum), op("Mul", x, op("Mul", sum, half)))
}

// normPattern matches a layer norm or an RMS norm, given its numerator.
func normPattern(numerator pattern) pattern {
	meanSquare := as("variance", op("ReduceMean", either(op("Pow", numerator, near(2)), op("Mul", numerator, numerator))))
	root := op("Sqrt", op("Add", meanSquare, scalar("epsilon")))
	normalized := either(op("Div", numerator, root), op("Mul", numerator, either(op("Reciprocal", root), op("Div", near(1), root))))
	return either(perhaps("Add", op("Mul", normalized, constant("weight")), constant("bias")), normalized)
}

// keptAxes returns the axes of a reduction that keeps them, or nil.
func (m match) keptAxes(n *node) []int {
	if n.Int("keepdims", 1) == 0 {
		return nil
	}
	return m.ints(n, "axes")
}

func fuseNorm(m match) []*node {
	axes, centred, kind := m.keptAxes(m.node("variance")), m.edge("mean") != nil, "RMSNormalization"
	if len(axes) == 0 || centred && !slices.Equal(axes, m.keptAxes(m.node("mean"))) {
		return nil
	}
	if centred {
		kind = "LayerNormalization"
	}
	return m.fused(kind, operators.Norm(centred, axes, m.number(m.edge("epsilon"))), "x", "weight", "bias")
}

func attentionPattern() pattern {
	transposed := as("transposed", op("Transpose", value("k")))
	product := op("MatMul", value("q"), either(op("Mul", transposed, value("key factor")), transposed, value("k")))
	scaled := either(op("Div", product, scalar("divisor")), op("Mul", product, scalar("factor")), product)
	weights := as("softmax", op("Softmax", perhaps("Cast", perhaps("Add", scaled, value("mask")))))
	orZeros := either(op("Where", op("IsNaN", weights), near(0), weights), weights)
	return op("MatMul", perhaps("Cast", perhaps("Cast", orZeros)), value("v"))
}

func fuseAttention(m match) []*node {
	softmax := m.node("softmax")
	scores := operators.Scores{Scale: 1, SoftmaxAxis: softmax.Int("axis", -1)}
	if softmax.Opset < 13 {
		scores.SoftmaxAxis = softmax.Int("axis", 1)
	}
	if m.edge("transposed") != nil {
		scores.KeyOrder = append([]int{}, m.node("transposed").Attribute("perm").Ints...)
	}
	if m.edge("divisor") != nil {
		scores.Scale = 1 / m.number(m.edge("divisor"))
	}
	if m.edge("factor") != nil {
		scores.Scale = m.number(m.edge("factor"))
	}
	for _, n := range m.nodes {
		if n.kind == "Cast" {
			scores.Casts = append(scores.Casts, file.Type(n.Int("to", 0)).DType())
		}
	}
	return m.fused("Attention", operators.Attention(scores), "q", "k", "v", "mask", "key factor")
}
