// Package handwriting reads the 8×8 digits that the examples of encryption classify.
package handwriting

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/formats/table"
)

// The sizes of a picture and of its scores.
const (
	Pixels  = 64
	Classes = 10
)

// Digit is a picture, with pixels from 0 to 1, and its class.
type Digit struct {
	Pixels []float64
	Label  int
}

// Read returns the rows of a table, whose last column is the label.
func Read(path string) ([]Digit, error) {
	t, err := table.ReadFile(path, table.Options{})
	if err != nil {
		return nil, err
	}
	if t.Columns != Pixels+1 || t.Rows < 5 || t.Offsets != nil {
		return nil, fmt.Errorf("%s: got %d rows of %d numbers, want at least 5, each of %d pixels and a label", path, t.Rows, t.Columns, Pixels)
	}
	digits := make([]Digit, t.Rows)
	for i := range digits {
		for j, v := range t.Values[i*t.Columns:][:t.Columns] {
			if !(v >= 0 && v <= 16) {
				return nil, fmt.Errorf("%s: row %d, column %d: got %v, want 0 to 16", path, i+1, j+1, v)
			}
			digits[i].Pixels, digits[i].Label = append(digits[i].Pixels, float64(v)/16), int(v)
		}
		digits[i].Pixels = digits[i].Pixels[:Pixels]
	}
	return digits, nil
}

// Best returns the class with the highest score.
func Best(scores []float64) int { return slices.Index(scores, slices.Max(scores)) }
