// Package columns measures and rescales the columns of a matrix.
package columns

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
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
	origin := m.Row(0, nil)
	type sums struct{ first, second, count float64 }
	parts := make([][]sums, max(1, min(32, n/1024, 1<<22/d)))
	each := (n + len(parts) - 1) / len(parts)
	cpu.Run(threads, len(parts), cpu.TaskFunc(func(_, task int) {
		part := make([]sums, d)
		for i := task * each; i < min(n, (task+1)*each); i++ {
			indices, values := m.Entries(i)
			for column, v := range values {
				if indices != nil {
					column = int(indices[column])
				}
				x, s := float64(v)-float64(origin[column]), &part[column]
				s.first, s.second, s.count = s.first+x, s.second+x*x, s.count+1
			}
		}
		parts[task] = part
	}))
	for column, o := range origin {
		var s sums
		for _, part := range parts {
			s = sums{s.first + part[column].first, s.second + part[column].second, s.count + part[column].count}
		}
		zeros, x := float64(n)-s.count, -float64(o)
		mean := (s.first + zeros*x) / float64(n)
		means[column], deviations[column] = mean-x, math.Sqrt(max(0, (s.second+zeros*x*x)/float64(n)-mean*mean))
	}
	return means, deviations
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

func (s Scaling) scale(x float32, column int, limit float64) float32 {
	y := (float64(x) - s.Centres[column]) * s.Factors[column]
	if math.Abs(y) > limit {
		y = math.Copysign(limit, y)
	}
	return float32(y)
}

// Row writes every column of row i, scaled and kept within ±limit, to dst.
func (s Scaling) Row(dst []float32, m *knn.Matrix, i int, limit float64) {
	for column, x := range m.Row(i, dst) {
		dst[column] = s.scale(x, column, limit)
	}
}

// Apply returns a scaled copy of m, which is sparse if m is and nothing is centred.
func (s Scaling) Apply(m *knn.Matrix, threads int) (*knn.Matrix, error) {
	d, n := m.Columns(), m.Rows()
	if m.IsSparse() && !slices.ContainsFunc(s.Centres, func(c float64) bool { return c != 0 }) {
		offsets, columns, scaled := []int{0}, []int32{}, []float32{}
		for i := range n {
			indices, values := m.Entries(i)
			for at, x := range values {
				scaled = append(scaled, s.scale(x, int(indices[at]), math.MaxFloat32))
			}
			offsets, columns = append(offsets, len(scaled)), append(columns, indices...)
		}
		return knn.CSR(offsets, columns, scaled, d)
	}
	const grain = 256
	scaled := make([]float32, n*d)
	cpu.Run(threads, (n+grain-1)/grain, cpu.TaskFunc(func(_, task int) {
		for i := task * grain; i < min(n, (task+1)*grain); i++ {
			s.Row(scaled[i*d:(i+1)*d], m, i, math.MaxFloat32)
		}
	}))
	return knn.Dense(scaled, d)
}
