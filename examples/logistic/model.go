package main

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/formats/table"
)

const (
	pixels  = 64
	classes = 10
	// reach bounds the logits. The sigmoid's polynomial holds only that far.
	reach = 16
)

// digit is a picture, with pixels from 0 to 1, and its class.
type digit struct {
	pixels []float64
	label  int
}

func readDigits(path string) ([]digit, error) {
	t, err := table.ReadFile(path, table.Options{})
	if err != nil {
		return nil, err
	}
	if t.Columns != pixels+1 || t.Rows < 5 || t.Offsets != nil {
		return nil, fmt.Errorf("%s: got %d rows of %d numbers, want at least 5, each of %d pixels and a label", path, t.Rows, t.Columns, pixels)
	}
	digits := make([]digit, t.Rows)
	for i := range digits {
		for j, v := range t.Values[i*t.Columns:][:t.Columns] {
			if !(v >= 0 && v <= 16) {
				return nil, fmt.Errorf("%s: row %d, column %d: got %v, want 0 to 16", path, i+1, j+1, v)
			}
			digits[i].pixels, digits[i].label = append(digits[i].pixels, float64(v)/16), int(v)
		}
		digits[i].pixels = digits[i].pixels[:pixels]
	}
	return digits, nil
}

// model is a logistic regression for each class against the rest.
type model struct {
	weights [classes][pixels]float64
	biases  [classes]float64
}

func sigmoid(x float64) float64 { return 1 / (1 + math.Exp(-x)) }

func (m *model) logit(class int, x []float64) float64 {
	sum := m.biases[class]
	for j, w := range m.weights[class] {
		sum += w * x[j]
	}
	return sum
}

// train descends the gradient a row at a time. Its weight decay keeps the logits within reach.
func train(digits []digit) *model {
	const epochs, decay = 30, 2e-3
	m := new(model)
	for epoch := range epochs {
		rate := 0.1 * float64(epochs-epoch) / epochs
		for _, d := range digits {
			for class := range classes {
				miss := sigmoid(m.logit(class, d.pixels))
				if class == d.label {
					miss--
				}
				for j, x := range d.pixels {
					m.weights[class][j] -= rate * (miss*x + decay*m.weights[class][j])
				}
				m.biases[class] -= rate * miss
			}
		}
	}
	return m
}

func best(scores []float64) int { return slices.Index(scores, slices.Max(scores)) }
