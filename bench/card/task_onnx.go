package main

import (
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kiln/kiln/onnx"
	"github.com/kiln/kiln/tensor"
)

// scaled returns normal numbers of a deviation.
func (m *maker) scaled(dtype tensor.DType, deviation float64, shape ...int) tensor.Array {
	m.seed++
	x := m.host.Normal(shape, dtype, m.seed)
	defer x.Close()
	return m.array(m.host.Scale(x, deviation))
}

// message is a protocol buffer. The numbers of its fields are those of onnx.proto.
type message []byte

func (m message) bytes(field protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, field, protowire.BytesType), value)
}

func (m message) strings(field protowire.Number, values ...string) message {
	for _, value := range values {
		m = m.bytes(field, []byte(value))
	}
	return m
}

func (m message) ints(field protowire.Number, values ...int) message {
	for _, value := range values {
		m = protowire.AppendVarint(protowire.AppendTag(m, field, protowire.VarintType), uint64(value))
	}
	return m
}

const onnxFloat, onnxInt, onnxInts = 1, 2, 7

func intsAttribute(name string, values ...int) message {
	return message{}.strings(1, name).ints(20, onnxInts).ints(8, values...)
}

func windowAttributes(size, stride int) []message {
	return []message{intsAttribute("kernel_shape", size, size), intsAttribute("strides", stride, stride), intsAttribute("pads", slices.Repeat([]int{size / 2}, 4)...)}
}

// onnxGraph is a graph that is being written, with seeded weights.
type onnxGraph struct {
	*maker
	graph   message
	values  int
	weights arrays
}

// node returns the name of its output.
func (g *onnxGraph) node(operator string, attributes []message, inputs ...string) string {
	g.values++
	output := fmt.Sprint(operator, g.values)
	node := message{}.strings(1, inputs...).strings(2, output).strings(4, operator)
	for _, attribute := range attributes {
		node = node.bytes(5, attribute)
	}
	g.graph = g.graph.bytes(1, node)
	return output
}

// layer is a node with a weight and a bias, which multiplies the deviation of x by gain.
func (g *onnxGraph) layer(operator string, attributes []message, name, x string, gain float64, shape ...int) string {
	fanIn := tensor.Spec{DType: tensor.Float32, Shape: shape[1:]}.Len()
	g.weights[name+".weight"] = g.scaled(tensor.Float32, gain/math.Sqrt(float64(fanIn)), shape...)
	g.weights[name+".bias"] = g.scaled(tensor.Float32, 0.1, shape[0])
	inputs := []string{x, name + ".weight", name + ".bias"}
	for _, name := range inputs[1:] {
		a := g.weights[name]
		g.graph = g.graph.bytes(5, message{}.ints(1, a.Shape...).ints(2, onnxFloat).strings(8, name).bytes(9, a.Data))
	}
	return g.node(operator, attributes, inputs...)
}

// model returns the file of a graph from floats to floats.
func (g *onnxGraph) model(input, output string) []byte {
	const irVersion, opset = 8, 17
	floats := message{}.bytes(1, message{}.ints(1, onnxFloat))
	graph := g.graph.bytes(11, message{}.strings(1, input).bytes(2, floats)).bytes(12, message{}.strings(1, output).bytes(2, floats))
	return message{}.ints(1, irVersion).bytes(7, graph).bytes(8, message{}.ints(2, opset))
}

// resNet has the nodes that PyTorch's exporter gives for torchvision's, which folds each batch norm into its convolution.
func (g *onnxGraph) resNet(x string, width, classes int, stages []int) string {
	conv := func(name, x string, gain float64, in, out, size, stride int) string {
		return g.layer("Conv", windowAttributes(size, stride), name, x, gain, out, in, size, size)
	}
	relu := func(x string) string { return g.node("Relu", nil, x) }
	x = g.node("MaxPool", windowAttributes(3, 2), relu(conv("stem", x, 1, 3, width, 7, 2)))
	in := width
	for stage, blocks := range stages {
		inner, stride := width<<stage, min(stage+1, 2)
		for block := range blocks {
			name := fmt.Sprintf("%d.%d.", stage, block)
			y := relu(conv(name+"reduce", x, math.Sqrt2, in, inner, 1, 1))
			y = relu(conv(name+"mix", y, math.Sqrt2, inner, inner, 3, stride))
			y = conv(name+"expand", y, 0.5, inner, 4*inner, 1, 1)
			if block == 0 {
				x = conv(name+"shortcut", x, 1, in, 4*inner, 1, stride)
			}
			x, in, stride = relu(g.node("Add", nil, y, x)), 4*inner, 1
		}
	}
	x = g.node("Flatten", nil, g.node("GlobalAveragePool", nil, x))
	return g.layer("Gemm", []message{message{}.strings(1, "transB").ints(20, onnxInt).ints(3, 1)}, "classifier", x, 1, classes, in)
}

func resNetTask(m *maker) (*task, error) {
	batch, side := pick(m.size, 2, 4, 32), pick(m.size, 16, 224, 224)
	g, fifty := &onnxGraph{maker: m, weights: arrays{}}, []int{3, 4, 6, 3}
	file := g.model("images", g.resNet("images", pick(m.size, 4, 64, 64), pick(m.size, 10, 1000, 1000), pick(m.size, []int{2, 1}, fifty, fifty)))
	return &task{
		description: fmt.Sprintf("ResNet-50 from ONNX, random weights, float32 without tf32, %d images of %d²", batch, side),
		inputs:      arrays{"images": m.normal(tensor.Float32, batch, 3, side, side)},
		constants:   g.weights, items: float64(batch),
		tolerance: 4 * float32Tolerance, // for fifty layers, some by Winograd's method
		start: func(s *tensor.Session) (program, error) {
			model, err := onnx.FromBytes(s, file)
			return replayed(func(s *tensor.Session, in tensors) *tensor.Tensor {
				outputs, err := model.Run(s, in)
				if err != nil {
					return tensor.Failed(err)
				}
				return outputs[0]
			}), err
		},
	}, nil
}

// replayed is [returning] for a function whose first call is traced. Its result is the second's.
func replayed(f func(s *tensor.Session, in tensors) *tensor.Tensor) program {
	p := returning(f)
	p.result = func(s *tensor.Session, in tensors) (tensor.Array, error) {
		if err := p.call(s, in); err != nil {
			return tensor.Array{}, err
		}
		return f(s, in).Array()
	}
	return p
}
