// Package nearest is the CPU side of package knn: distances, exact search, and
// approximate search by trees and NN-descent. Its callers have checked the
// arguments.
//
// A ruler defines each pair's distance. Searches pick the pairs that are worth
// measuring from a sketch of the rows, which is quicker and less accurate.
package nearest

import "slices"

// Rows is a matrix of finite values: dense, or CSR if it has Offsets.
type Rows struct {
	N, Columns int
	Values     []float32
	Offsets    []int
	Indices    []int32 // ascending in each row
	Largest    float32 // no value's magnitude is above it
}

// Sparse reports whether the matrix is CSR.
func (r *Rows) Sparse() bool { return r.Offsets != nil }

// Entries returns what is stored for a row. A dense one has no indices.
func (r *Rows) Entries(i int) (indices []int32, values []float32) {
	if !r.Sparse() {
		return nil, r.dense(i)
	}
	from, to := r.Offsets[i], r.Offsets[i+1]
	return r.Indices[from:to:to], r.Values[from:to:to]
}

func (r *Rows) dense(i int) []float32 {
	from, to := i*r.Columns, (i+1)*r.Columns
	return r.Values[from:to:to]
}

// Row returns a dense row itself, or a sparse one written out in dst.
func (r *Rows) Row(i int, dst []float32) []float32 {
	indices, values := r.Entries(i)
	if !r.Sparse() {
		return values
	}
	dst = slices.Grow(dst[:0], r.Columns)[:r.Columns]
	clear(dst)
	for p, column := range indices {
		dst[column] = values[p]
	}
	return dst
}

// Slice returns a view of consecutive rows.
func (r *Rows) Slice(from, to int) *Rows {
	part := *r
	if part.N = to - from; r.Sparse() {
		part.Offsets = r.Offsets[from : to+1]
	} else {
		part.Values = r.Values[from*r.Columns : to*r.Columns]
	}
	return &part
}

// As returns the matrix stored as CSR or dense, which is r if it already is.
func (r *Rows) As(sparse bool) *Rows {
	if sparse == r.Sparse() {
		return r
	}
	out := &Rows{N: r.N, Columns: r.Columns, Largest: r.Largest}
	if !sparse {
		out.Values = make([]float32, r.N*r.Columns)
		for i := range r.N {
			r.Row(i, out.dense(i))
		}
		return out
	}
	out.Offsets = make([]int, r.N+1)
	for i := range r.N {
		for column, v := range r.dense(i) {
			if v != 0 {
				out.Indices, out.Values = append(out.Indices, int32(column)), append(out.Values, v)
			}
		}
		out.Offsets[i+1] = len(out.Values)
	}
	return out
}
