package knn

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// maxSide is the most rows, and the most columns, of a matrix.
const maxSide = math.MaxInt32 - 1

// Matrix is rows of finite values within float32's range, dense or sparse. It shares the
// slices that it was made from, which must not change while it is in use; an [Index] or a
// model has its own copy. It has fewer than 2³¹ − 1 rows and columns, and is safe for concurrent use.
type Matrix struct {
	rows nearest.Rows
	// These say that no caller has the float32 values, or any of the slices.
	ownsValues, ownsAll bool
}

// Dense returns the matrix whose rows follow one another in values. A NaN or an
// infinity is an error that names its row and column, counted from 0.
func Dense(values []float32, columns int) (*Matrix, error) {
	m, err := dense(values, columns)
	return m, named("Dense", err)
}

// Dense64 is [Dense] for float64 values, whose differences count even where float32 could not hold
// them, as between timestamps. A value beyond float32's range is an error.
func Dense64(values []float64, columns int) (*Matrix, error) {
	m, err := dense(convert(values), columns)
	return m.roundedFrom(values), named("Dense64", err)
}

// CSR64 is [CSR] for float64 values, which count as in [Dense64].
func CSR64(offsets []int, indices []int32, values []float64, columns int) (*Matrix, error) {
	m, err := csr(offsets, indices, convert(values), columns)
	return m.roundedFrom(values), named("CSR64", err)
}

func (m *Matrix) roundedFrom(values []float64) *Matrix {
	if m != nil {
		m.rows.Wide, m.ownsValues = values, true
	}
	return m
}

// grain is how many values a task of a pass over a matrix takes. A matrix has no
// session, so such a pass takes whichever workers are idle.
const grain = 1 << 18

// convert returns a copy of some values in float32.
func convert[T float32 | float64](values []T) []float32 {
	out := mem.LargeUninitialized[float32](len(values))
	_ = par.For(nil, math.MaxInt, len(values), grain, func(_, start, end int) {
		part, dst := values[start:end], out[start:]
		if same, ok := any(part).([]float32); ok {
			copy(dst, same)
			return
		}
		for i, v := range part {
			dst[i] = float32(v)
		}
	})
	return out
}

func dense(values []float32, columns int) (*Matrix, error) {
	if columns < 1 || columns > maxSide || len(values)%columns != 0 || len(values)/columns > maxSide {
		return nil, fmt.Errorf("got %d values, want up to %d whole rows of %d columns, and at least one column: %w",
			len(values), maxSide, columns, tensor.ErrShape)
	}
	largest, bad := scan(values)
	if bad >= 0 {
		return nil, fmt.Errorf("row %d, column %d is %v in float32: %w", bad/columns, bad%columns, values[bad], ErrNotFinite)
	}
	return &Matrix{rows: nearest.Rows{N: len(values) / columns, Columns: columns, Values: values, Largest: largest}}, nil
}

// CSR returns a sparse matrix in compressed sparse row form. Row i has the values
// from offsets[i] up to offsets[i+1], in the columns that indices gives for them,
// which must ascend. Its other columns are 0. Values are checked as in [Dense].
func CSR(offsets []int, indices []int32, values []float32, columns int) (*Matrix, error) {
	m, err := csr(offsets, indices, values, columns)
	return m, named("CSR", err)
}

func csr(offsets []int, indices []int32, values []float32, columns int) (*Matrix, error) {
	fail := func(cause error, format string, args ...any) (*Matrix, error) {
		return nil, fmt.Errorf("%s: %w", fmt.Sprintf(format, args...), cause)
	}
	n := len(offsets) - 1
	switch {
	case columns < 1 || columns > maxSide || n > maxSide:
		return fail(tensor.ErrShape, "got %d rows of %d columns, want up to %d of each, and at least one column", n, columns, maxSide)
	case len(indices) != len(values):
		return fail(tensor.ErrShape, "got %d indices for %d values", len(indices), len(values))
	case n < 0 || offsets[0] != 0 || offsets[n] != len(values) || !slices.IsSorted(offsets):
		return fail(tensor.ErrArgument, "the offsets must rise from 0 to %d, the number of values", len(values))
	}
	largest, bad := scan(values)
	for i := range n {
		last := int32(-1)
		for p := offsets[i]; p < offsets[i+1]; p++ {
			switch column := indices[p]; {
			case column < 0 || int(column) >= columns:
				return fail(tensor.ErrArgument, "row %d has column %d, want 0 to %d", i, column, columns-1)
			case column <= last:
				return fail(tensor.ErrArgument, "row %d has column %d after column %d, want them to ascend", i, column, last)
			case p == bad:
				return fail(ErrNotFinite, "row %d, column %d is %v in float32", i, column, values[p])
			}
			last = indices[p]
		}
	}
	if indices == nil {
		indices = []int32{} // nil indices mean a dense row
	}
	return &Matrix{rows: nearest.Rows{N: n, Columns: columns, Values: values, Offsets: offsets, Indices: indices, Largest: largest}}, nil
}

// scan returns the largest magnitude, and the place of the first value that is not finite or -1.
func scan(values []float32) (largest float32, bad int) {
	const infinity = 0xff << 24 // without its sign
	bits := mem.Cast[uint32](values)
	greatest := make([]uint32, len(bits)/grain+1)
	_ = par.For(nil, math.MaxInt, len(bits), grain, func(_, start, end int) {
		greatest[start/grain] = greatestDoubled(bits[start:end])
	})
	if most := slices.Max(greatest); most < infinity {
		return math.Float32frombits(most >> 1), -1
	}
	return 0, slices.IndexFunc(bits, func(v uint32) bool { return v<<1 >= infinity })
}

// greatestDoubled shifts the sign out of each float's bits, which then have the order of the magnitudes.
func greatestDoubled(bits []uint32) uint32 {
	var a, b, c, d uint32
	for ; len(bits) >= 4; bits = bits[4:] {
		a, b, c, d = max(a, bits[0]<<1), max(b, bits[1]<<1), max(c, bits[2]<<1), max(d, bits[3]<<1)
	}
	for _, v := range bits {
		a = max(a, v<<1)
	}
	return max(a, b, c, d)
}

// Rows returns the number of rows.
func (m *Matrix) Rows() int { return m.rows.N }

// Columns returns the number of columns.
func (m *Matrix) Columns() int { return m.rows.Columns }

// IsSparse reports whether the matrix is stored as CSR.
func (m *Matrix) IsSparse() bool { return m.rows.Sparse() }

// Row returns every column of row i. For a dense matrix that is a view, which
// must not be changed. A sparse row is written to dst, if that has the capacity.
// Like a slice, it panics if i is out of range.
func (m *Matrix) Row(i int, dst []float32) []float32 { return m.rows.Row(i, dst) }

// Entries returns a view of what is stored for row i: its values, and for a
// sparse matrix their columns. It panics if i is out of range.
func (m *Matrix) Entries(i int) (indices []int32, values []float32) { return m.rows.Entries(i) }

// IsFloat64 reports whether the matrix holds float64 values, which [Matrix.Row] and [Matrix.Entries] round.
func (m *Matrix) IsFloat64() bool { return m.rows.Wide != nil }

// Entries64 returns a view of the values of [Matrix.Entries] before rounding, or nil unless [Matrix.IsFloat64].
func (m *Matrix) Entries64(i int) []float64 {
	if !m.IsFloat64() {
		return nil
	}
	from, to := m.rows.Span(i)
	return m.rows.Wide[from:to:to]
}

// Select returns a copy of the given rows, in that order and stored the same
// way. It panics if one is out of range.
func (m *Matrix) Select(rows []int32) *Matrix {
	out := m.rows.Select(rows)
	out.Largest, _ = scan(out.Values)
	return &Matrix{rows: *out, ownsAll: true}
}

// Append returns a copy of the matrix with more rows after its own. They are stored as its own are, in float64 if any are.
func (m *Matrix) Append(more ...*Matrix) (*Matrix, error) {
	parts, rows, values := append([]*Matrix{m}, more...), 0, 0
	all := nearest.Rows{Columns: m.Columns()}
	for _, part := range parts {
		if part == nil || part.Columns() != m.Columns() || part.Rows() > maxSide-rows {
			return nil, named("Matrix.Append", fmt.Errorf("want rows of %d columns, and up to %d in all: %w", m.Columns(), maxSide, tensor.ErrShape))
		}
		rows, values = rows+part.Rows(), values+len(part.rows.Values)
		if part.IsFloat64() {
			all.Wide = []float64{}
		}
	}
	all.Values = mem.LargeUninitialized[float32](values)[:0]
	if m.IsSparse() {
		all.Offsets, all.Indices = []int{0}, []int32{}
	}
	for _, part := range parts {
		all.Append(&part.rows)
	}
	return &Matrix{rows: all, ownsAll: true}, nil
}

// bytes returns the size of the matrix's slices.
func (m *Matrix) bytes() int64 {
	r := &m.rows
	return 8*int64(len(r.Wide)+len(r.Offsets)) + 4*int64(len(r.Values)+len(r.Indices))
}

// detached returns the matrix in memory that no caller can change, and in float32 unless wide is set.
func (m *Matrix) detached(c *tensor.Call, wide bool) *Matrix {
	rows := m.rows
	if !wide {
		rows.Wide = nil
	}
	if !m.ownsAll {
		c.Reserve(8*int64(len(rows.Wide)+len(rows.Offsets)) + 4*int64(len(rows.Indices)))
		rows.Wide, rows.Offsets, rows.Indices = slices.Clone(rows.Wide), slices.Clone(rows.Offsets), slices.Clone(rows.Indices)
	}
	if !m.ownsAll && !m.ownsValues {
		c.Reserve(4 * int64(len(rows.Values)))
		rows.Values = convert(rows.Values)
	}
	return &Matrix{rows: rows, ownsAll: true}
}
