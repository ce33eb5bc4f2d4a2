// Package columns measures and rescales the columns of a matrix.
package columns

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/knn"
)

// Moments returns each column's mean and standard deviation. They do not depend on the threads.
func Moments(m *knn.Matrix, threads int) (means, deviations []float64) {
	d, n := m.Columns(), m.Rows()
	means, deviations = make([]float64, d), make([]float64, d)
	if n == 0 {
		return means, deviations
	}
	// Sums are taken about the first row, so a constant column has no deviation at all.
	origin := Row(make([]float64, d), m, 0)
	parts := make([][]sums, max(1, min(32, n/1024, 1<<22/d)))
	each := (n + len(parts) - 1) / len(parts)
	_ = par.For(nil, threads, len(parts), 1, func(_, task, _ int) {
		part, i, end := make([]sums, d), task*each, min(n, (task+1)*each)
		for ; i+4 <= end && !m.IsSparse() && !m.IsFloat64(); i += 4 {
			addFourRows(part, origin, m.Row(i, nil), m.Row(i+1, nil), m.Row(i+2, nil), m.Row(i+3, nil))
		}
		for ; i < end; i++ {
			if indices, values := m.Entries(i); m.IsFloat64() {
				addRow(part, origin, indices, m.Entries64(i))
			} else {
				addRow(part, origin, indices, values)
			}
		}
		parts[task] = part
	})
	for column, o := range origin {
		var s sums
		for _, part := range parts {
			s = sums{s.first + part[column].first, s.second + part[column].second, s.count + part[column].count}
		}
		zeros, x := float64(n)-s.count, -o
		mean := (s.first + zeros*x) / float64(n)
		means[column], deviations[column] = mean-x, math.Sqrt(max(0, (s.second+zeros*x*x)/float64(n)-mean*mean))
	}
	return means, deviations
}

type sums struct{ first, second, count float64 }

func addRow[T float32 | float64](part []sums, origin []float64, indices []int32, values []T) {
	for column, v := range values {
		if indices != nil {
			column = int(indices[column])
		}
		x, s := float64(v)-origin[column], &part[column]
		s.first, s.second, s.count = s.first+x, s.second+x*x, s.count+1
	}
}

// addFourRows is addRow for each in turn, with a quarter of the stores.
func addFourRows(part []sums, origin []float64, a, b, c, d []float32) {
	n := len(part)
	a, b, c, d = a[:n], b[:n], c[:n], d[:n]
	for j, o := range origin[:n] {
		s, w, x, y, z := &part[j], float64(a[j])-o, float64(b[j])-o, float64(c[j])-o, float64(d[j])-o
		s.first, s.second, s.count = s.first+w+x+y+z, s.second+w*w+x*x+y*y+z*z, s.count+4
	}
}

// Row writes every column of row i to dst, as precisely as it is known.
func Row(dst []float64, m *knn.Matrix, i int) []float64 {
	scaleRow(Centring(make([]float64, len(dst))), dst, m, i, math.MaxFloat32)
	return dst
}

// Scaling takes a value x of column j to (x − Centres[j])·Factors[j].
type Scaling struct{ Centres, Factors []float64 }

// Standard returns the scaling that gives each column a deviation of 1, and makes a
// constant one 0. It centres dense columns, and leaves the zeros of sparse ones.
func Standard(means, deviations []float64, sparse bool) Scaling {
	s := Scaling{slices.Clone(means), make([]float64, len(means))}
	if sparse {
		clear(s.Centres)
	}
	for j, deviation := range deviations {
		if deviation > 1e-100 {
			s.Factors[j] = 1 / deviation
		}
	}
	return s
}

// Centring returns the scaling that only takes away each column's centre.
func Centring(centres []float64) Scaling {
	return Scaling{centres, slices.Repeat([]float64{1}, len(centres))}
}

func (s Scaling) scale(x float64, column int, limit float64) float64 {
	y := (x - s.Centres[column]) * s.Factors[column]
	if math.Abs(y) > limit {
		y = math.Copysign(limit, y)
	}
	return y
}

// Row writes every column of row i, scaled and kept within ±limit, to dst.
func (s Scaling) Row(dst []float32, m *knn.Matrix, i int, limit float64) {
	scaleRow(s, dst, m, i, limit)
}

func scaleRow[T float32 | float64](s Scaling, dst []T, m *knn.Matrix, i int, limit float64) {
	indices, values := m.Entries(i)
	if m.IsFloat64() {
		scaleEntries(s, dst, indices, m.Entries64(i), limit)
	} else {
		scaleEntries(s, dst, indices, values, limit)
	}
}

func scaleEntries[T, V float32 | float64](s Scaling, dst []T, indices []int32, values []V, limit float64) {
	if indices == nil {
		for column, x := range values {
			dst[column] = T(s.scale(float64(x), column, limit))
		}
		return
	}
	for column := range s.Centres {
		dst[column] = T(s.scale(0, column, limit))
	}
	for at, column := range indices {
		dst[column] = T(s.scale(float64(values[at]), int(column), limit))
	}
}

// Bytes returns about how much memory [Scaling.Apply] takes.
func (s Scaling) Bytes(m *knn.Matrix, wide bool) int64 { return MatrixBytes(m, s.keepsSparse(m), wide) }

// MatrixBytes returns the size of a copy of m: sparse, if m is, or dense, and with or without float64 values.
func MatrixBytes(m *knn.Matrix, sparse, wide bool) int64 {
	each := int64(4)
	if wide {
		each += 8
	}
	if !sparse {
		return each * int64(m.Rows()) * int64(m.Columns())
	}
	bytes := 8 * int64(m.Rows())
	for i := range m.Rows() {
		indices, _ := m.Entries(i)
		bytes += (each + 4) * int64(len(indices))
	}
	return bytes
}

func (s Scaling) keepsSparse(m *knn.Matrix) bool {
	return m.IsSparse() && !slices.ContainsFunc(s.Centres, func(c float64) bool { return c != 0 })
}

// Apply returns a scaled copy of m, in float64 if wide is set. It is sparse if m is and nothing is centred.
func (s Scaling) Apply(m *knn.Matrix, wide bool, threads int) (*knn.Matrix, error) {
	if wide {
		return apply(s, m, threads, knn.Dense64, knn.CSR64)
	}
	return apply(s, m, threads, knn.Dense, knn.CSR)
}

func apply[T float32 | float64](s Scaling, m *knn.Matrix, threads int,
	dense func([]T, int) (*knn.Matrix, error), sparse func([]int, []int32, []T, int) (*knn.Matrix, error),
) (*knn.Matrix, error) {
	d, n := m.Columns(), m.Rows()
	if s.keepsSparse(m) {
		offsets, columns, scaled := []int{0}, []int32{}, []T{}
		for i := range n {
			indices, values := m.Entries(i)
			wide := m.Entries64(i)
			for at, column := range indices {
				x := float64(values[at])
				if wide != nil {
					x = wide[at]
				}
				scaled = append(scaled, T(s.scale(x, int(column), math.MaxFloat32)))
			}
			offsets, columns = append(offsets, len(scaled)), append(columns, indices...)
		}
		return sparse(offsets, columns, scaled, d)
	}
	const grain = 256
	scaled := make([]T, n*d)
	_ = par.For(nil, threads, n, grain, func(_, start, end int) {
		for i := start; i < end; i++ {
			scaleRow(s, scaled[i*d:(i+1)*d], m, i, math.MaxFloat32)
		}
	})
	return dense(scaled, d)
}
