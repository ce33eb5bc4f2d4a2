package nearest

import (
	"math"

	"github.com/kiln/kiln/internal/mem"
)

// A row is lifted by one more column, which gives all rows one length, and a query by a 0. The nearest
// row to a query is then the one with the greatest inner product (Bachrach and others, 2014).

func squaredLength(values []float32) (sum float64) {
	for _, v := range values {
		sum += float64(v) * float64(v)
	}
	return sum
}

// Lifted returns the lifted rows, in float32, and their length, which is above 0.
func (r *Rows) Lifted() (Rows, float64) {
	squares, greatest := make([]float64, r.N), 0x1p-200
	for i := range squares {
		_, values := r.Entries(i)
		squares[i] = squaredLength(values)
		greatest = max(greatest, squares[i])
	}
	return *r.widened(func(i int) (float64, float64) { return 1, math.Sqrt(greatest - squares[i]) }), math.Sqrt(greatest)
}

// LiftedQueries also scales each query to the rows' length, which changes no order and keeps the distances precise.
func (r *Rows) LiftedQueries(radius float64) *Rows {
	return r.widened(func(i int) (float64, float64) {
		_, values := r.Entries(i)
		return radius / max(math.Sqrt(squaredLength(values)), 0x1p-200), 0
	})
}

// widened returns the rows, each times a scale and with one more column.
func (r *Rows) widened(change func(i int) (scale, last float64)) *Rows {
	out := &Rows{N: r.N, Columns: r.Columns + 1, Values: mem.Cast[float32](mem.Large(4 * (len(r.Values) + r.N)))[:0]}
	if r.Sparse() {
		out.Offsets, out.Indices = []int{0}, []int32{}
	}
	for i := range r.N {
		columns, values := r.Entries(i)
		scale, last := change(i)
		first := len(out.Values)
		for _, v := range values {
			out.Values = append(out.Values, float32(scale*float64(v)))
		}
		out.Values = append(out.Values, float32(last))
		out.Largest = max(out.Largest, largest(out.Values[first:]))
		if r.Sparse() {
			out.Indices = append(append(out.Indices, columns...), int32(r.Columns))
			out.Offsets = append(out.Offsets, len(out.Values))
		}
	}
	return out
}

// Unlifted returns a copy of the rows without their last column.
func (r *Rows) Unlifted() *Rows {
	out := &Rows{N: r.N, Columns: r.Columns - 1, Values: make([]float32, 0, len(r.Values)), Largest: r.Largest}
	if r.Sparse() {
		out.Offsets, out.Indices = []int{0}, []int32{}
	}
	for i := range r.N {
		columns, values := r.Entries(i)
		n := len(values)
		if n > 0 && int(columnAt(columns, n-1)) == out.Columns {
			n--
		}
		out.Values = append(out.Values, values[:n]...)
		if r.Sparse() {
			out.Indices, out.Offsets = append(out.Indices, columns[:n]...), append(out.Offsets, len(out.Values))
		}
	}
	return out
}

// InnerProducts replaces the distances to lifted rows by 1 minus each one's inner product with its query, which is not lifted.
func InnerProducts(lifted, queries *Rows, found Result) {
	var pair aligned[float32]
	for at, row := range found.Indices {
		queryColumns, query := queries.Entries(at / found.K)
		columns, values := lifted.Entries(int(row))
		var sum float64
		switch {
		case !queries.Sparse():
			sum = sparseDot(columns, values, query)
		case !lifted.Sparse():
			sum = sparseDot(queryColumns, query, values)
		default:
			pair.align(queryColumns, query, columns, values)
			sum = sparseDot(nil, pair.a, pair.b)
		}
		found.Distances[at] = clamp(1 - sum)
	}
}

// sparseDot multiplies a row, which is dense if it has no columns, by a dense one, as far as that goes.
func sparseDot(columns []int32, values, dense []float32) float64 {
	var even, odd float64
	if columns != nil {
		for p, column := range columns {
			if int(column) < len(dense) {
				even += float64(values[p]) * float64(dense[column])
			}
		}
		return even
	}
	for ; len(values) >= 2 && len(dense) >= 2; values, dense = values[2:], dense[2:] {
		even, odd = even+float64(values[0])*float64(dense[0]), odd+float64(values[1])*float64(dense[1])
	}
	if len(values) > 0 && len(dense) > 0 {
		even += float64(values[0]) * float64(dense[0])
	}
	return even + odd
}
