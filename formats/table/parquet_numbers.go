package table

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/parquetfile"
)

type float interface{ float32 | float64 }

// numberColumn is a column of numbers, or of lists of one length, as embeddings are stored.
type numberColumn struct {
	leaf
	width int
	// One of these has the values, in row-major order.
	singles []float32
	doubles []float64
}

// readNumbers takes a list that is null or empty for one of missing values. The width is 0 if all are missing.
func readNumbers[T float](p *parquetReader, l leaf) (values []T, width int, err error) {
	if l.claimed <= 4*l.stored { // and so within what the file could hold
		if err := p.spend(8 * l.claimed); err != nil {
			return nil, 0, err
		}
		values = mem.Uninitialized[T](int(l.claimed))[:0]
	}
	var starts []int
	err = p.eachPage(l, func(page parquet.Page) (bool, error) {
		if extra := int64(len(values)) + page.NumValues() - int64(cap(values)); extra > 0 {
			if err := p.spend(valueBytes * max(extra, int64(len(values)/4))); err != nil {
				return false, err
			}
		}
		levels := page.RepetitionLevels()
		for at := 0; ; at++ {
			next := bytes.IndexByte(levels[at:], 0)
			if next < 0 {
				break
			}
			at += next
			starts = append(starts, len(values)+at)
		}
		if l.Plain && page.NumNulls() == 0 {
			values = appendPage(values, page)
			return true, nil
		}
		return parquetfile.EachValue(page, func(v parquet.Value) bool {
			if v.IsNull() {
				values = append(values, T(math.NaN()))
			} else {
				values = append(values, T(l.Number(v)))
			}
			return true
		})
	})
	switch {
	case err != nil || p.rows > 0 && !slices.ContainsFunc(values, func(v T) bool { return !math.IsNaN(float64(v)) }):
		return nil, 0, err
	case l.MaxRepetitionLevel() > 0:
		return padLists(p, values, append(starts, len(values)))
	case len(values) != p.rows:
		return nil, 0, fmt.Errorf("it has %d values, and the file %d rows", len(values), p.rows)
	}
	return values, 1, nil
}

// appendPage takes a page of plain numbers with no nulls.
func appendPage[T float](values []T, page parquet.Page) []T {
	data := page.Data()
	if page.Dictionary() == nil {
		return appendData(values, data, nil)
	}
	return appendData(values, page.Dictionary().Page().Data(), data.Int32())
}

func appendData[T float](values []T, data encoding.Values, indices []int32) []T {
	switch data.Kind() {
	case encoding.Int32:
		return appendNumbers(values, data.Int32(), indices)
	case encoding.Int64:
		return appendNumbers(values, data.Int64(), indices)
	case encoding.Float:
		return appendNumbers(values, data.Float(), indices)
	}
	return appendNumbers(values, data.Double(), indices)
}

func appendNumbers[T float, S int32 | int64 | float](values []T, source []S, indices []int32) []T {
	if same, ok := any(source).([]T); ok && indices == nil {
		return append(values, same...)
	}
	values = slices.Grow(values, len(indices))[:len(values)+len(indices)]
	added := values[len(values)-len(indices):][:len(indices)]
	for n, i := range indices {
		added[n] = T(source[i])
	}
	for i := 0; indices == nil && i < len(source); i++ {
		values = append(values, T(source[i]))
	}
	return values
}

func padLists[T float](p *parquetReader, values []T, starts []int) ([]T, int, error) {
	width := 1
	for row := range p.rows {
		width = max(width, starts[row+1]-starts[row])
	}
	if len(values) == p.rows*width {
		return values, width, nil
	}
	if err := p.spend(8 * int64(p.rows) * int64(width)); err != nil {
		return nil, 0, err
	}
	padded := slices.Repeat([]T{T(math.NaN())}, p.rows*width)
	for row := range p.rows {
		list := values[starts[row]:starts[row+1]]
		if len(list) != width && (len(list) > 1 || !math.IsNaN(float64(list[0]))) {
			return nil, 0, fmt.Errorf("row %d has a list of %d numbers, and another row one of %d; drop the column if it is no feature", row+1, len(list), width)
		}
		copy(padded[row*width:], list)
	}
	return padded, width, nil
}

func sideBySide[T float](columns []numberColumn, rows, width int) []T {
	values := mem.Uninitialized[T](rows * width)
	const tile = 4096 // values, which stay in the cache
	inParallel(rows, tile/max(width, 1)+8, func(start, end int) {
		at := start * width
		for rest := columns; len(rest) > 0; rest = rest[1:] {
			c := &rest[0]
			if len(rest) >= 4 && len(c.doubles) == rows && len(rest[1].doubles) == rows && len(rest[2].doubles) == rows && len(rest[3].doubles) == rows {
				interleave(values[at:], width, c.doubles[start:end], rest[1].doubles[start:], rest[2].doubles[start:], rest[3].doubles[start:])
				at, rest = at+4, rest[3:]
				continue
			}
			if c.singles != nil {
				spread(values[at:], c.singles[start*c.width:end*c.width], c.width, width)
			} else {
				spread(values[at:], c.doubles[start*c.width:end*c.width], c.width, width)
			}
			at += c.width
		}
	})
	return values
}

// interleave copies four columns to rows that are stride apart.
func interleave[T float](dst []T, stride int, a, b, c, d []float64) {
	b, c, d = b[:len(a)], c[:len(a)], d[:len(a)]
	for i := range a {
		row := (*[4]T)(dst[i*stride:])
		row[0], row[1], row[2], row[3] = T(a[i]), T(b[i]), T(c[i]), T(d[i])
	}
}

// spread copies rows of some width to rows that are stride apart.
func spread[T, S float](dst []T, src []S, width, stride int) {
	if width == 1 {
		for i, v := range src {
			dst[i*stride] = T(v)
		}
		return
	}
	for at := 0; len(src) > 0; at, src = at+stride, src[width:] {
		for i, v := range src[:width] {
			dst[at+i] = T(v)
		}
	}
}
