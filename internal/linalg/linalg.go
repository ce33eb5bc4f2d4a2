// Package linalg is the little dense algebra in float64 that the host does, by gonum's BLAS and
// LAPACK. Calling them directly, and not through package mat, keeps the routines that
// kiln does not use out of its programs, which saves a megabyte.
package linalg

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/blas64"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/lapack"
	"gonum.org/v1/gonum/lapack/gonum"
)

// Matrix is row-major, and has at least one row and one column.
type Matrix struct {
	Rows, Cols int
	Data       []float64
}

// New returns a matrix of zeros.
func New(rows, cols int) Matrix { return Matrix{rows, cols, make([]float64, rows*cols)} }

// Build returns the matrix of f's values.
func Build(rows, cols int, f func(i, j int) float64) Matrix {
	m := New(rows, cols)
	for at := range m.Data {
		m.Data[at] = f(at/cols, at%cols)
	}
	return m
}

// At returns an element.
func (m Matrix) At(i, j int) float64 { return m.Data[i*m.Cols+j] }

// Row returns a row's own memory.
func (m Matrix) Row(i int) []float64 { return m.Data[i*m.Cols:][:m.Cols] }

func (m Matrix) general() blas64.General {
	return blas64.General{Rows: m.Rows, Cols: m.Cols, Stride: m.Cols, Data: m.Data}
}

// Mul returns a·b.
func Mul(a, b Matrix) Matrix {
	c := New(a.Rows, b.Cols)
	blas64.Gemm(blas.NoTrans, blas.NoTrans, 1, a.general(), b.general(), 0, c.general())
	return c
}

// Inner returns aᵀ·b.
func Inner(a, b Matrix) Matrix {
	c := New(a.Cols, b.Cols)
	blas64.Gemm(blas.Trans, blas.NoTrans, 1, a.general(), b.general(), 0, c.general())
	return c
}

// Symmetric returns the matrix with the upper triangle of some n×n values.
func Symmetric(n int, values []float64) Matrix {
	return Build(n, n, func(i, j int) float64 { return values[min(i, j)*n+max(i, j)] })
}

// withWork asks a routine how much room it wants, and then runs it.
func withWork(routine func(work []float64, length int) bool) bool {
	wanted := []float64{0}
	routine(wanted, -1)
	return routine(make([]float64, int(wanted[0])), int(wanted[0]))
}

// Eigen returns the eigenvalues of a symmetric matrix from the greatest down, and its
// eigenvectors as columns in that order. It fails if an element is not finite.
func Eigen(m Matrix) (values []float64, vectors Matrix, ok bool) {
	if sum := floats.Sum(m.Data); math.IsNaN(sum) || math.IsInf(sum, 0) {
		return nil, Matrix{}, false
	}
	values, vectors = make([]float64, m.Rows), Build(m.Rows, m.Rows, func(i, j int) float64 { return -m.At(i, j) })
	ok = withWork(func(work []float64, length int) bool {
		return gonum.Implementation{}.Dsyev(lapack.EVCompute, blas.Upper, m.Rows, vectors.Data, m.Rows, values, work, length)
	})
	floats.Scale(-1, values)
	return values, vectors, ok
}

// LeftSingularVectors returns those of a matrix with no more columns than rows, from the greatest value down.
func LeftSingularVectors(m Matrix) (u Matrix, ok bool) {
	u, spoilt, values := New(m.Rows, m.Cols), slices.Clone(m.Data), make([]float64, m.Cols)
	return u, withWork(func(work []float64, length int) bool {
		return gonum.Implementation{}.Dgesvd(lapack.SVDStore, lapack.SVDNone, m.Rows, m.Cols, spoilt, m.Cols, values, u.Data, m.Cols, nil, 1, work, length)
	})
}

// Solve returns the x for which m·x = b, unless m is singular.
func Solve(m Matrix, b []float64) (x []float64, ok bool) {
	x = slices.Clone(b)
	return x, gonum.Implementation{}.Dgesv(m.Rows, 1, slices.Clone(m.Data), m.Cols, make([]int, m.Rows), x, 1)
}

// Covariance returns the means of x and y, and the mean of the products of their deviations.
func Covariance(x, y []float64) (meanX, meanY, covariance float64) {
	n := float64(len(x))
	meanX, meanY = floats.Sum(x)/n, floats.Sum(y)/n
	for i, v := range x {
		covariance += (v - meanX) * (y[i] - meanY)
	}
	return meanX, meanY, covariance / n
}
