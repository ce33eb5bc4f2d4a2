// Package spectral finds the few leading eigenvectors of a graph, and the few
// principal components of a table. Results depend on a seed, and not on the threads.
package spectral

import (
	"math"

	"github.com/kiln/kiln/internal/linalg"
)

// Ritz takes XᵀX and XᵀAX for a block X of n vectors, and reads their upper triangles. It returns A's Ritz values
// from the greatest down, and the R for which XR holds their vectors, orthonormal.
// Directions that X has only to within a share tiny of its longest give zeros.
func Ritz(n int, gram, projected []float64, tiny float64) ([]float64, linalg.Matrix, bool) {
	lengths, basis, ok := linalg.Eigen(linalg.Symmetric(n, gram))
	if !ok {
		return nil, basis, false
	}
	rank := 0
	for rank < n && lengths[rank] > tiny*tiny*lengths[0] {
		rank++
	}
	values, rotation := make([]float64, n), linalg.New(n, n)
	if rank == 0 {
		return values, rotation, true
	}
	whitening := linalg.Build(n, rank, func(i, j int) float64 { return basis.At(i, j) / math.Sqrt(lengths[j]) })
	found, vectors, ok := linalg.Eigen(linalg.Inner(whitening, linalg.Mul(linalg.Symmetric(n, projected), whitening)))
	if ok {
		copy(values, found)
		vectors = linalg.Mul(whitening, vectors)
		for i := range n {
			copy(rotation.Row(i), vectors.Row(i))
		}
	}
	return values, rotation, ok
}

// Whitening takes XᵀX, and returns an R for which XR is about orthonormal. It stretches no
// direction to more than 1/tiny times the longest, so it can work from rounded sums.
func Whitening(n int, gram []float64, tiny float64) (linalg.Matrix, bool) {
	lengths, basis, ok := linalg.Eigen(linalg.Symmetric(n, gram))
	if !ok || !(lengths[0] > 0) {
		return basis, false
	}
	return linalg.Build(n, n, func(i, j int) float64 { return basis.At(i, j) / math.Sqrt(max(lengths[j], tiny*tiny*lengths[0])) }), true
}

// fixSigns makes the largest element of each column of a row-major matrix positive.
func fixSigns(vectors []float32, columns int) {
	for j := range columns {
		var largest float64
		for at := j; at < len(vectors); at += columns {
			if v := float64(vectors[at]); math.Abs(v) > math.Abs(largest) {
				largest = v
			}
		}
		for at := j; largest < 0 && at < len(vectors); at += columns {
			vectors[at] = -vectors[at]
		}
	}
}
