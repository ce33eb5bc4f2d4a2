package umap

import (
	"errors"

	"gonum.org/v1/gonum/mat"

	"github.com/kiln/kiln/tensor"
)

// A new network for a wide table is trained on its leading principal axes, which are
// then folded into the first layer. A step takes less work, and since Adam scales each
// axis by itself, it can take longer ones.
const basisWidth = 128

// principalAxes returns orthonormal columns [d, basisWidth] that are near the leading
// principal axes of n centred rows, by a few rounds of subspace iteration on a sample.
func principalAxes(s *tensor.Session, inputs source, n int, seed uint64) (*tensor.Tensor, error) {
	const rounds, mostRows = 2, 4096
	sample := make([]int32, min(n, mostRows))
	for i := range sample {
		sample[i] = int32(int64(i) * int64(n) / int64(len(sample)))
	}
	rows := inputs(s, sample)
	defer rows.Close()
	d := rows.Dim(1)
	axes := s.Normal([]int{d, basisWidth}, tensor.Float32, seed)
	for range rounds {
		scope := s.Scope()
		stretched, err := scope.MatMulWith(rows, scope.MatMul(rows, axes), tensor.MatMulOptions{TransposeA: true}).Float32s()
		_ = scope.Close()
		if err != nil {
			return nil, err
		}
		wide := make([]float64, len(stretched))
		for i, v := range stretched {
			wide[i] = float64(v)
		}
		var svd mat.SVD
		if !svd.Factorize(mat.NewDense(d, basisWidth, wide), mat.SVDThinU) {
			return nil, errors.New("the principal axes did not converge")
		}
		var u mat.Dense
		svd.UTo(&u)
		for i := range stretched {
			stretched[i] = float32(u.At(i/basisWidth, i%basisWidth))
		}
		axes = tensor.FromSlice(s, stretched, d, basisWidth)
	}
	return axes, nil
}
