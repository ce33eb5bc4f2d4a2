package main

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/onnx"
	"github.com/kiln/kiln/tensor"
)

// errorsAgainstFloat32 runs the model as it is stored, and returns how far each of the values is from its output.
func errorsAgainstFloat32(s *tensor.Session, path string, inputs map[string]*tensor.Tensor, values []tensor.Array) (shares []float64, err error) {
	s = s.Scope()
	defer s.Close()
	model, err := onnx.Load(s, path)
	if err != nil {
		return nil, err
	}
	outputs, err := model.Run(s, inputs)
	if err != nil {
		return nil, err
	}
	exact, err := readAll(outputs...)
	for i := range exact {
		shares = append(shares, shareOfRange(values[i], exact[i]))
	}
	return shares, err
}

// shareOfRange returns the greatest difference over the range of want and 0, and 1 for other shapes or where only one is finite.
func shareOfRange(got, want tensor.Array) float64 {
	if !slices.Equal(got.Shape, want.Shape) {
		return 1
	}
	x, y := make([]float64, got.Len()), make([]float64, want.Len())
	vec.Convert(cpu.Portable, tensor.ArrayOf(x), got)
	vec.Convert(cpu.Portable, tensor.ArrayOf(y), want)
	var low, high, worst float64
	for i, v := range y {
		distance := math.Abs(x[i] - v)
		switch {
		case distance < math.Inf(1):
			low, high, worst = min(low, v), max(high, v), max(worst, distance)
		case x[i] != v && (!math.IsNaN(x[i]) || !math.IsNaN(v)):
			return 1
		}
	}
	return worst / cmp.Or(high-low, worst, 1)
}
