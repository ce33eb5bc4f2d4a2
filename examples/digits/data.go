package main

import (
	"fmt"
	"strconv"

	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/tensor"
)

const (
	pixels    = 64
	classes   = 10
	brightest = 16
)

// digit is an image's pixels, from 0 to brightest, and then its label.
type digit [pixels + 1]int

// readDigits reads a table of pixels that has a column named label.
func readDigits(path string) ([]digit, error) {
	t, err := table.ReadFile(path, table.Options{Text: []string{"label"}})
	if err != nil {
		return nil, err
	}
	labels, err := t.Column("label")
	if err != nil || t.Columns != pixels || t.Rows < 5 || t.Offsets != nil {
		return nil, fmt.Errorf("%s: got %d rows of %d numbers, want a label and %d pixels in at least 5", path, t.Rows, t.Columns, pixels)
	}
	digits := make([]digit, t.Rows)
	for row := range digits {
		for column, v := range t.Values[row*pixels:][:pixels] {
			if digits[row][column] = int(v); float32(int(v)) != v || v < 0 || v > brightest {
				return nil, fmt.Errorf("%s: %s: got %v, want a whole number from 0 to %d", path, t.Place(row, column), v, brightest)
			}
		}
		label, err := strconv.Atoi(labels.Cells[row])
		if digits[row][pixels] = label; err != nil || label < 0 || label >= classes {
			return nil, fmt.Errorf("%s: row %d: got the label %q, want 0 to %d", path, row+1, labels.Cells[row], classes-1)
		}
	}
	return digits, nil
}

// tensorsOf returns images [n, pixels], from 0 to 1, and labels [n].
func tensorsOf(s *tensor.Session, digits []digit) (images, labels *tensor.Tensor) {
	var values []float32
	var answers []int32
	for _, d := range digits {
		for _, pixel := range d[:pixels] {
			values = append(values, float32(pixel)/brightest)
		}
		answers = append(answers, int32(d[pixels]))
	}
	return tensor.FromSlice(s, values, len(digits), pixels), tensor.FromSlice(s, answers)
}
