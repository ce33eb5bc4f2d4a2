package onnx_test

import (
	"errors"
	"math/rand/v2"
	"testing"

	. "github.com/kiln/kiln/internal/testing/onnxtest" //nolint:revive // models read better without the prefix
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/onnx"
	"github.com/kiln/kiln/tensor"
)

func TestLowerPrecisionsAreNearFloat32(t *testing.T) {
	s, r := optest.Session(t), rand.New(rand.NewPCG(1, 2))
	weights := func(name string, shape ...int64) []byte {
		n := 1
		for _, length := range shape {
			n *= int(length)
		}
		return Initializer(name, shape, Raw(tensor.Elements[float32](tensor.RandomArray(r, tensor.Float32, n))...))
	}
	data := Model(Input("x", Float, -1, 64), weights("w", 64, 80), weights("v", 64, 80), weights("row", 80), weights("rows", 3, 1, 80), weights("c", 64),
		Node("a", "MatMul", "x w"), Node("b", "Add", "a row"), Node("biased", "Relu", "b"),
		Node("d", "MatMul", "x w"), Node("broadcast", "Add", "d rows"),
		Node("transposed", "Gemm", "biased v c", Attribute("transB", Ints(3, 1))), Node("plain", "Gemm", "x v"),
		Output("biased"), Output("broadcast"), Output("transposed"), Output("plain"))
	set := dataSet{inputs: []tensor.Array{tensor.RandomArray(r, tensor.Float32, 5, 64)}}
	exact, err := onnx.FromBytes(s, data)
	if err != nil {
		t.Fatal(err)
	}
	outputs, err := exact.Run(s, set.feed(s, exact))
	if err != nil {
		t.Fatal(err)
	}
	for _, y := range outputs {
		a, _ := y.Array()
		set.outputs = append(set.outputs, a)
	}
	for dtype, share := range map[tensor.DType]float64{tensor.Int8: 1e-2, tensor.BFloat16: 1e-2, tensor.Float16: 1e-3} {
		m, err := onnx.Options{Precision: dtype}.FromBytes(s, data)
		if err != nil {
			t.Fatal(err)
		}
		if err := set.check(s, m, 3, ofRange(share)); err != nil {
			t.Errorf("%v: %v", dtype, err)
		}
		lowered, _ := m.Run(s, set.feed(s, m))
		for i, y := range lowered {
			if compare(y, set.outputs[i], ofRange(share/100)) == nil {
				t.Errorf("%v: output %d is still computed in float32", dtype, i)
			}
		}
	}
	if _, err := (onnx.Options{Precision: tensor.Int32}).FromBytes(s, data); !errors.Is(err, tensor.ErrArgument) {
		t.Errorf("int32: got %v, want ErrArgument", err)
	}
}
