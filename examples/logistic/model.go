package main

import (
	"math"

	"github.com/kiln/kiln/examples/internal/handwriting"
)

const (
	pixels  = handwriting.Pixels
	classes = handwriting.Classes
	// reach bounds the logits. The sigmoid's polynomial holds only that far.
	reach = 16
)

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
func train(digits []handwriting.Digit) *model {
	const epochs, decay = 30, 2e-3
	m := new(model)
	for epoch := range epochs {
		rate := 0.1 * float64(epochs-epoch) / epochs
		for _, d := range digits {
			for class := range classes {
				miss := sigmoid(m.logit(class, d.Pixels))
				if class == d.Label {
					miss--
				}
				for j, x := range d.Pixels {
					m.weights[class][j] -= rate * (miss*x + decay*m.weights[class][j])
				}
				m.biases[class] -= rate * miss
			}
		}
	}
	return m
}
