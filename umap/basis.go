package umap

import (
	"errors"

	"github.com/kiln/kiln/internal/linalg"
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
		u, ok := linalg.LeftSingularVectors(linalg.Build(d, basisWidth, func(i, j int) float64 { return float64(stretched[i*basisWidth+j]) }))
		if !ok {
			return nil, errors.New("the principal axes did not converge")
		}
		axes = matrixTensor(s, u)
	}
	return axes, nil
}
