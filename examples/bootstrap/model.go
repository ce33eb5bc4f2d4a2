package main

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/examples/internal/handwriting"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// sizes are the lengths of the input and of each layer's output. A tanh follows every layer but the last.
var sizes = []int{handwriting.Pixels, 32, 32, 32, handwriting.Classes}

type layer struct {
	weights [][]float64
	biases  []float64
}

// reach bounds the layer's outputs, for any inputs between -1 and 1.
func (l layer) reach() (most float64) {
	for i, row := range l.weights {
		sum := math.Abs(l.biases[i])
		for _, w := range row {
			sum += math.Abs(w)
		}
		most = max(most, sum)
	}
	return most
}

func (l layer) over(divisor float64) (scaled layer) {
	for i, row := range l.weights {
		row = slices.Clone(row)
		for j := range row {
			row[j] /= divisor
		}
		scaled.weights, scaled.biases = append(scaled.weights, row), append(scaled.biases, l.biases[i]/divisor)
	}
	return scaled
}

// plainScores is the network without encryption.
func plainScores(layers []layer, x []float64) []float64 {
	for n, l := range layers {
		y := slices.Clone(l.biases)
		for i, row := range l.weights {
			for j, w := range row {
				y[i] += w * x[j]
			}
			if n < len(layers)-1 {
				y[i] = math.Tanh(y[i])
			}
		}
		x = y
	}
	return x
}

// train takes all the digits in each step.
func train(s *tensor.Session, digits []handwriting.Digit) ([]layer, error) {
	const steps = 200
	s = s.Scope()
	defer s.Close()
	var pixels []float32
	var labels []int32
	for _, d := range digits {
		for _, v := range d.Pixels {
			pixels = append(pixels, float32(v))
		}
		labels = append(labels, int32(d.Label))
	}
	init := nn.NewInit(s, 1)
	var linears []*nn.Linear
	for i, outputs := range sizes[1:] {
		linears = append(linears, nn.NewLinear(init, sizes[i], outputs))
	}
	minimize := nn.NewAdamW(s, linears, nn.AdamWOptions{LearningRate: 0.01, WeightDecay: 0.1}).Compile(s, func(s *tensor.Session, batch []*tensor.Tensor) *tensor.Tensor {
		x := linears[0].Forward(s, batch[0])
		for _, l := range linears[1:] {
			x = l.Forward(s, s.Tanh(x))
		}
		return nn.CrossEntropy(s, x, batch[1])
	})
	x, y := tensor.FromSlice(s, pixels, len(digits), handwriting.Pixels), tensor.FromSlice(s, labels)
	for range steps {
		if _, err := minimize(s, x, y); err != nil {
			return nil, err
		}
	}
	layers := make([]layer, len(linears))
	for i, l := range linears {
		weights, weightsErr := float64s(l.Weight.Value)
		biases, err := float64s(l.Bias.Value)
		if err := cmp.Or(weightsErr, err); err != nil {
			return nil, err
		}
		layers[i] = layer{slices.Collect(slices.Chunk(weights, sizes[i])), biases}
	}
	return layers, nil
}

func float64s(t *tensor.Tensor) (values []float64, _ error) {
	narrow, err := t.Float32s()
	for _, v := range narrow {
		values = append(values, float64(v))
	}
	return values, err
}
