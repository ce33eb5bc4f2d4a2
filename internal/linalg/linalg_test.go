package linalg

import (
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
)

func TestAgainstPackageMat(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	a := Build(40, 7, func(_, _ int) float64 { return r.NormFloat64() })
	dense := func(m Matrix) *mat.Dense { return mat.NewDense(m.Rows, m.Cols, m.Data) }
	same := func(what string, ok bool, got Matrix, want mat.Matrix) {
		t.Helper()
		if !ok || !mat.EqualApprox(dense(got), want, 1e-12) {
			t.Errorf("%s: got %v, %v, want %v", what, got, ok, want)
		}
	}
	var product, u mat.Dense
	gram := Inner(a, a)
	product.Mul(dense(a).T(), dense(a))
	same("Inner", true, Symmetric(7, gram.Data), &product)

	values, vectors, ok := Eigen(gram)
	same("Eigen", ok && values[0] > values[1], Mul(gram, vectors), dense(Build(7, 7, func(i, j int) float64 { return vectors.At(i, j) * values[j] })))
	if _, _, ok := Eigen(Matrix{1, 1, []float64{math.NaN()}}); ok {
		t.Error("NaN has eigenvalues")
	}

	var svd mat.SVD
	svd.Factorize(dense(a), mat.SVDThinU)
	svd.UTo(&u)
	left, ok := LeftSingularVectors(a)
	same("LeftSingularVectors", ok, left, &u)

	x, ok := Solve(gram, a.Row(0))
	same("Solve", ok, Mul(gram, Matrix{7, 1, x}), mat.NewVecDense(7, a.Row(0)))

	meanX, _, covariance := Covariance(a.Row(0), a.Row(1))
	if want := []float64{stat.Mean(a.Row(0), nil), stat.Covariance(a.Row(0), a.Row(1), nil) * 6 / 7}; !floats.EqualApprox([]float64{meanX, covariance}, want, 1e-12) {
		t.Errorf("Covariance: got %v and %v, want %v", meanX, covariance, want)
	}
}
