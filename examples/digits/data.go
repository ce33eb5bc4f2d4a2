package main

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"strconv"
	"strings"

	"github.com/kiln/kiln/tensor"
)

const (
	pixels    = 64
	classes   = 10
	brightest = 16
)

// digit is an image's pixels, from 0 to brightest, and then its label.
type digit [pixels + 1]int

// readDigits reads comma-separated rows of digits, under a header.
func readDigits(path string) ([]digit, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	reader := csv.NewReader(bytes.NewReader(bytes.TrimPrefix(text, []byte("\ufeff"))))
	reader.FieldsPerRecord = len(digit{})
	records, err := reader.ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w (want %d columns between commas)", path, err, len(digit{}))
	}
	if len(records) < 6 || !strings.EqualFold(strings.TrimSpace(records[0][pixels]), "label") {
		return nil, fmt.Errorf("%s: want a header whose last column is label, and at least 5 rows", path)
	}
	digits := make([]digit, len(records)-1)
	for row := range digits {
		for column, field := range records[row+1] {
			limit := brightest
			if column == pixels {
				limit = classes - 1
			}
			value, err := strconv.Atoi(strings.TrimSpace(field))
			if digits[row][column] = value; err != nil || value < 0 || value > limit {
				return nil, fmt.Errorf("%s: row %d, column %d: got %q, want a whole number from 0 to %d", path, row+2, column+1, field, limit)
			}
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
