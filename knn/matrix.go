package knn

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// maxSide is the most rows, and the most columns, of a matrix.
const maxSide = math.MaxInt32 - 1

// Matrix is rows of finite float32 values, dense or sparse. It shares the slices
// that it was made from, which must not change afterwards. It has fewer than
// 2³¹ − 1 rows and columns, and is safe for concurrent use.
type Matrix struct{ rows nearest.Rows }

// Dense returns the matrix whose rows follow one another in values. A NaN or an
// infinity is an error that names its row and column, counted from 0.
func Dense(values []float32, columns int) (*Matrix, error) {
	if columns < 1 || columns > maxSide || len(values)%columns != 0 || len(values)/columns > maxSide {
		return nil, fmt.Errorf("kiln: knn.Dense: got %d values, want up to %d whole rows of %d columns, and at least one column: %w",
			len(values), maxSide, columns, tensor.ErrShape)
	}
	largest, bad := scan(values)
	if bad >= 0 {
		return nil, fmt.Errorf("kiln: knn.Dense: row %d, column %d is %v: %w", bad/columns, bad%columns, values[bad], ErrNotFinite)
	}
	return &Matrix{nearest.Rows{N: len(values) / columns, Columns: columns, Values: values, Largest: largest}}, nil
}

// CSR returns a sparse matrix in compressed sparse row form. Row i has the values
// from offsets[i] up to offsets[i+1], in the columns that indices gives for them,
// which must ascend. Its other columns are 0. Values are checked as in [Dense].
func CSR(offsets []int, indices []int32, values []float32, columns int) (*Matrix, error) {
	fail := func(cause error, format string, args ...any) (*Matrix, error) {
		return nil, fmt.Errorf("kiln: knn.CSR: %s: %w", fmt.Sprintf(format, args...), cause)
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
				return fail(ErrNotFinite, "row %d, column %d is %v", i, column, values[p])
			}
			last = indices[p]
		}
	}
	if indices == nil {
		indices = []int32{} // nil indices mean a dense row
	}
	return &Matrix{nearest.Rows{N: n, Columns: columns, Values: values, Offsets: offsets, Indices: indices, Largest: largest}}, nil
}

// scan returns the largest magnitude, and the place of the first value that is not finite or -1.
func scan(values []float32) (largest float32, bad int) {
	const infinity = 0xff << 24 // without its sign
	const grain = 1 << 18
	bits := mem.Cast[uint32](values)
	greatest := make([]uint32, len(bits)/grain+1)
	// A matrix has no session, so this takes whichever workers are idle.
	cpu.Run(len(greatest), len(greatest), cpu.TaskFunc(func(_, task int) {
		greatest[task] = greatestDoubled(bits[task*grain : min(len(bits), (task+1)*grain)])
	}))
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

// Select returns a copy of the given rows, in that order and stored the same
// way. It panics if one is out of range.
func (m *Matrix) Select(rows []int32) *Matrix {
	total := 0
	for _, i := range rows {
		_, values := m.Entries(int(i))
		total += len(values)
	}
	out := nearest.Rows{N: len(rows), Columns: m.Columns(), Values: make([]float32, 0, total)}
	if m.IsSparse() {
		out.Offsets, out.Indices = make([]int, 1, len(rows)+1), make([]int32, 0, total)
	}
	for _, i := range rows {
		indices, values := m.Entries(int(i))
		if out.Values = append(out.Values, values...); m.IsSparse() {
			out.Offsets, out.Indices = append(out.Offsets, len(out.Values)), append(out.Indices, indices...)
		}
	}
	out.Largest, _ = scan(out.Values)
	return &Matrix{out}
}
