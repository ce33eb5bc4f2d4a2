package pcd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/columns"
	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/internal/half"
)

// readASCII reads one point from each line. Writers differ on whether padding
// fields have values there, so the first point decides.
func readASCII(lines *input.Lines, h *header) (*formats.Cloud, error) {
	cloud := h.fields.newCloud(0)
	layout, limit, budget := h.fields, h.maxPoints(), new(input.Budget)
	for {
		words, err := lines.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		if err != nil {
			return nil, err
		}
		if cloud.Len() == 0 && len(words) < layout.values() && len(words) == layout.withoutPadding().values() {
			layout = layout.withoutPadding()
		}
		switch {
		case cloud.Len() == h.points:
			err = fmt.Errorf("more data after the %d points that the header claims", h.points)
		case cloud.Len() == limit:
			err = fmt.Errorf("over the limit of %d points for these fields", limit)
		case len(words) != layout.values():
			err = fmt.Errorf("got %d values, want %d separated by spaces", len(words), layout.values())
		default:
			err = cmp.Or(budget.Spend(columns.AppendedBytes*int64(len(words))), appendPoint(cloud, layout, words))
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", lines.Number(), err)
		}
	}
	if cloud.Len() < h.points {
		return nil, fmt.Errorf("line %d: truncated: the file holds %d of the %d points that its header claims: %w",
			lines.Number(), cloud.Len(), h.points, io.ErrUnexpectedEOF)
	}
	return cloud, nil
}

func appendPoint(c *formats.Cloud, layout fields, words [][]byte) error {
	var xyz [3]float64
	for i := range layout {
		f := &layout[i]
		for _, word := range words[:f.count] {
			var value float64
			ok := true
			switch f.role {
			case padding:
			case coordinate:
				xyz[f.index], ok = f.parseValue(string(word))
			case extra:
				value, ok = f.parseValue(string(word))
				c.Fields[f.index].Values = append(c.Fields[f.index].Values, value)
			case color:
				var packed uint32
				packed, ok = f.parseColor(string(word))
				c.Color = append(c.Color, uint8(packed>>16), uint8(packed>>8), uint8(packed))
			}
			if !ok {
				return fmt.Errorf("field %.40q: got %.40q, want a number that fits %s", f.name, word, f.typeName())
			}
		}
		words = words[f.count:]
	}
	c.XYZ = append(c.XYZ, xyz[:]...)
	return nil
}

func (f *field) parseValue(word string) (value float64, ok bool) {
	if f.kind != float {
		return f.parseInteger(word)
	}
	value, err := strconv.ParseFloat(word, max(32, 8*f.size))
	if err != nil {
		return parseNonFinite(word)
	}
	if f.size == 2 {
		rounded := float64(half.FromF16(half.F16(float32(value))))
		return rounded, math.IsInf(rounded, 0) == math.IsInf(value, 0)
	}
	return value, true
}

// parseNonFinite reads the spellings of C libraries that strconv does not know.
func parseNonFinite(word string) (value float64, ok bool) {
	word, negative := strings.CutPrefix(strings.ToLower(word), "-")
	switch strings.TrimRight(word, "0") {
	case "nan", "nan(ind)", "nan(snan)", "1.#qnan", "1.#snan", "1.#ind":
		return math.NaN(), true
	case "1.#inf":
		if negative {
			return math.Inf(-1), true
		}
		return math.Inf(1), true
	}
	return 0, false
}

// parseInteger also takes whole numbers written as floats, such as 3.0.
func (f *field) parseInteger(word string) (value float64, ok bool) {
	low, span := 0.0, math.Ldexp(1, 8*f.size)
	if f.kind == signed {
		low = -span / 2
	}
	value, err := strconv.ParseFloat(word, 64)
	// With 64 bits, the subtraction rounds just as the largest value does.
	return value, err == nil && value == math.Trunc(value) && value >= low && value <= low+span-1
}

// parseColor returns the bits 0xAARRGGBB. A float field holds them as the bits
// of a float, but some writers print the integer there instead. No colour with
// an alpha of 0 or 255 is a float that prints as a positive integer.
func (f *field) parseColor(word string) (packed uint32, ok bool) {
	if n, err := strconv.ParseUint(word, 10, 32); err == nil {
		return uint32(n), true
	}
	value, ok := f.parseValue(word)
	switch {
	case !ok || math.IsNaN(value):
		return 0, ok
	case f.kind == float:
		return math.Float32bits(float32(value)), true
	}
	return uint32(int64(value)), true
}
