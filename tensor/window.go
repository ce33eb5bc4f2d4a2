package tensor

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/ints"
)

// Window is how a convolution's or a pool's windows slide. Each field has one
// value for all spatial axes, one for each, or none for the default. Values are
// at most 2^20.
type Window struct {
	Stride   []int // by default 1, or for a pool its size
	Padding  []int // on both sides; by default 0
	Dilation []int // by default 1
}

func (w Window) attrs() Attrs {
	return Attrs{"stride": w.Stride, "padding": w.Padding, "dilation": w.Dilation}
}

func windowAttrs(others ...Attr) []Attr {
	return append([]Attr{{Name: "stride", Default: []int{}}, {Name: "padding", Default: []int{}}, {Name: "dilation", Default: []int{}}}, others...)
}

// sliding is windows along one axis of an image.
type sliding struct{ length, size, stride, dilation, padding, windows int }

// reads returns the place that a tap of a window reads, and whether that is inside the image.
func (s sliding) reads(window, tap int) (int, bool) {
	place := window*s.stride + tap*s.dilation - s.padding
	return place, place >= 0 && place < s.length
}

// inside returns the range of windows whose tap is inside the image.
func (s sliding) inside(tap int) (first, end int) {
	offset := tap*s.dilation - s.padding
	end = min(s.windows, ints.CeilDiv(max(0, s.length-offset), s.stride))
	return min(end, ints.CeilDiv(max(0, -offset), s.stride)), end
}

// patches is windows over the rows and the columns of an image. An image of one
// spatial axis is one row.
type patches struct {
	rows, cols sliding
	rank       int
}

// patchesOf checks windows of a size over an image's spatial shape.
func patchesOf(attrs Attrs, image, size []int, tiled bool) (patches, error) {
	p := patches{rows: sliding{1, 1, 1, 1, 0, 1}, rank: len(image)}
	if p.rank != 1 && p.rank != 2 {
		return p, fmt.Errorf("got %d spatial axes, want 1 or 2: %w", p.rank, ErrShape)
	}
	var err error
	value := func(name string, values []int, axis, fallback, least int) int {
		if len(values) > 0 {
			fallback = values[min(axis, len(values)-1)]
		}
		if len(values) > 1 && len(values) != p.rank || fallback < least || fallback > 1<<20 {
			err = fmt.Errorf("%s: got %v, want one value or %d, from %d to 2^20: %w", name, values, p.rank, least, ErrArgument)
		}
		return fallback
	}
	for axis, s := range []*sliding{&p.rows, &p.cols}[2-p.rank:] {
		s.length, s.size, s.stride = image[axis], value("size", size, axis, 0, 1), 1
		if tiled {
			s.stride = max(s.size, 1)
		}
		s.stride = value("stride", attrs.Ints("stride"), axis, s.stride, 1)
		s.dilation, s.padding = value("dilation", attrs.Ints("dilation"), axis, 1, 1), value("padding", attrs.Ints("padding"), axis, 0, 0)
		if err != nil {
			return p, err
		}
		room := int64(s.length) + 2*int64(s.padding) - int64(s.dilation)*int64(s.size-1)
		if room < 1 {
			return p, fmt.Errorf("got an image of %v, want one that holds a window of %v with its padding: %w", image, size, ErrShape)
		}
		s.windows = (int(room)-1)/s.stride + 1
	}
	return p, nil
}

func (p patches) taps() int    { return p.rows.size * p.cols.size }
func (p patches) windows() int { return p.rows.windows * p.cols.windows }
func (p patches) pixels() int  { return p.rows.length * p.cols.length }

// each returns a value for each spatial axis.
func (p patches) each(value func(sliding) int) []int {
	return []int{value(p.rows), value(p.cols)}[2-p.rank:]
}

// output returns the shape that has the windows' axes after others.
func (p patches) output(leading ...int) []int {
	return slices.Concat(leading, p.each(func(s sliding) int { return s.windows }))
}

// attrs spells out every default.
func (p patches) attrs() Attrs {
	return Attrs{
		"size": p.each(func(s sliding) int { return s.size }), "stride": p.each(func(s sliding) int { return s.stride }),
		"padding": p.each(func(s sliding) int { return s.padding }), "dilation": p.each(func(s sliding) int { return s.dilation }),
	}
}

// pixel is the definition: the pixel that a tap of a window reads, if that is no padding.
func (p patches) pixel(window, tap int) (int, bool) {
	row, inRows := p.rows.reads(window/p.cols.windows, tap/p.cols.size)
	col, inCols := p.cols.reads(window%p.cols.windows, tap%p.cols.size)
	return row*p.cols.length + col, inRows && inCols
}

// spatial returns the axes of [batch, channels, ...].
func spatial(shape []int) []int { return shape[min(2, len(shape)):] }
