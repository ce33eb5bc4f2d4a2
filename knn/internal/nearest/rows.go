// Package nearest is the CPU side of package knn: distances, exact search, and
// approximate search by trees and NN-descent. Its callers have checked the
// arguments.
//
// A distance computer defines each pair's distance. Searches pick the pairs that are worth
// measuring from an estimator of the rows, which is quicker and less accurate.
package nearest

import "slices"

// Rows is a matrix of finite values: dense, or CSR if it has Offsets.
type Rows struct {
	N, Columns int
	Values     []float32
	Offsets    []int
	Indices    []int32 // ascending in each row
	Largest    float32 // no value's magnitude is above it
	// Wide, if it is not nil, is what Values were rounded from. Only a [Frame] reads it.
	Wide []float64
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

// Span returns where a row lies in the values.
func (r *Rows) Span(i int) (from, to int) {
	if r.Sparse() {
		return r.Offsets[i], r.Offsets[i+1]
	}
	return i * r.Columns, (i + 1) * r.Columns
}

// wideEntries is Entries with a copy of the values in dst, as precise as they are known.
func (r *Rows) wideEntries(i int, dst []float64) ([]int32, []float64) {
	indices, values := r.Entries(i)
	if r.Wide != nil {
		from, to := r.Span(i)
		return indices, append(dst[:0], r.Wide[from:to]...)
	}
	dst = dst[:0]
	for _, v := range values {
		dst = append(dst, float64(v))
	}
	return indices, dst
}

// columnAt returns the column of a row's entry, given the indices of a sparse row.
func columnAt(indices []int32, entry int) int32 {
	if indices == nil {
		return int32(entry)
	}
	return indices[entry]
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

// Slice returns a view of consecutive rows, in float32.
func (r *Rows) Slice(from, to int) *Rows {
	part := *r
	part.Wide = nil
	part.N = to - from
	if r.Sparse() {
		part.Offsets = r.Offsets[from : to+1]
	} else {
		part.Values = r.Values[from*r.Columns : to*r.Columns]
	}
	return &part
}

// As returns the matrix stored as CSR or dense, which is r if it already is.
func (r *Rows) As(j *Job, sparse bool) *Rows {
	if sparse == r.Sparse() {
		return r
	}
	out := &Rows{N: r.N, Columns: r.Columns, Largest: r.Largest}
	if !sparse {
		out.Values = alloc[float32](j, r.N*r.Columns)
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

// Append adds some rows, however they are stored, in the way of r's own.
func (r *Rows) Append(more *Rows) {
	r.N, r.Largest = r.N+more.N, max(r.Largest, more.Largest)
	if !r.Sparse() && !more.Sparse() && r.Wide == nil {
		r.Values = append(r.Values, more.Values...)
		return
	}
	var values []float64
	whole := make([]float64, r.Columns*count(!r.Sparse()))
	for i := range more.N {
		var columns []int32
		columns, values = more.wideEntries(i, values)
		row := whole
		clear(row)
		for p, v := range values {
			if !r.Sparse() {
				row[columnAt(columns, p)] = v
			} else if v != 0 || more.Sparse() {
				r.Indices, row = append(r.Indices, columnAt(columns, p)), append(row, v)
			}
		}
		for _, v := range row {
			r.Values = append(r.Values, float32(v))
		}
		if r.Wide != nil {
			r.Wide = append(r.Wide, row...)
		}
		if r.Sparse() {
			r.Offsets = append(r.Offsets, len(r.Values))
		}
	}
}

// Select returns a copy of some rows, with the Largest of all.
func (r *Rows) Select(rows []int32) *Rows {
	out := &Rows{N: len(rows), Columns: r.Columns, Largest: r.Largest, Values: selectEntries(r, r.Values, rows)}
	if r.Wide != nil {
		out.Wide = selectEntries(r, r.Wide, rows)
	}
	if r.Sparse() {
		out.Offsets, out.Indices = make([]int, len(rows)+1), selectEntries(r, r.Indices, rows)
		for at, i := range rows {
			out.Offsets[at+1] = out.Offsets[at] + r.Offsets[i+1] - r.Offsets[i]
		}
	}
	return out
}

func selectEntries[T any](r *Rows, entries []T, rows []int32) []T {
	total := 0
	for _, i := range rows {
		from, to := r.Span(int(i))
		total += to - from
	}
	picked := make([]T, 0, total)
	for _, i := range rows {
		from, to := r.Span(int(i))
		picked = append(picked, entries[from:to:len(entries)]...)
	}
	return picked
}

// SampleOf cuts n rows into size runs, and draws one row from each.
func SampleOf(n, size int, seed uint64) []int32 {
	rows := make([]int32, min(n, size))
	for i := range rows {
		from, to := uint64(i)*uint64(n)/uint64(len(rows)), uint64(i+1)*uint64(n)/uint64(len(rows))
		rows[i] = int32(from + mix(seed, uint64(i))%(to-from))
	}
	return rows
}

func (r *Rows) sample(size int) *Rows { return r.Select(SampleOf(r.N, size, 0)) }

// aligned is two sparse rows, on the columns where either is not 0.
type aligned[T float32 | float64] struct {
	columns []int32
	a, b    []T
}

func (r *aligned[T]) align(columnsA []int32, a []T, columnsB []int32, b []T) {
	r.columns, r.a, r.b = r.columns[:0], r.a[:0], r.b[:0]
	for p, q := 0, 0; p < len(a) || q < len(b); {
		takeA := q == len(b) || p < len(a) && columnsA[p] <= columnsB[q]
		takeB := p == len(a) || q < len(b) && columnsB[q] <= columnsA[p]
		var u, v T
		var column int32
		if takeA {
			u, column, p = a[p], columnsA[p], p+1
		}
		if takeB {
			v, column, q = b[q], columnsB[q], q+1
		}
		if u != 0 || v != 0 {
			r.columns, r.a, r.b = append(r.columns, column), append(r.a, u), append(r.b, v)
		}
	}
}
