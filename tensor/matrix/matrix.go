// Package matrix converts between tensors and gonum's matrices. It is apart
// from package tensor so that only its users compile gonum.
package matrix

import (
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/kiln/kiln/tensor"
)

// Tensor returns a copy of any matrix as a [rows, columns] tensor, converted on
// the host to an element type as by [tensor.Session.Cast].
func Tensor(s *tensor.Session, m mat.Matrix, dtype tensor.DType) *tensor.Tensor {
	if m == nil {
		return tensor.Failed(fmt.Errorf("kiln: matrix.Tensor: got no matrix: %w", tensor.ErrArgument))
	}
	rows, cols := m.Dims()
	var values []float64
	if rows > 0 && cols > 0 {
		values = mat.DenseCopyOf(m).RawMatrix().Data
	}
	a, err := convert(tensor.ArrayOf(values, rows, cols), dtype)
	if err != nil {
		return tensor.Failed(err)
	}
	return s.FromArray(a)
}

// Dense returns a copy of a tensor of any type and two axes, or of one axis as
// a column. gonum has no matrix with an axis of length 0, so that gives an empty Dense.
func Dense(t *tensor.Tensor) (*mat.Dense, error) {
	a, err := t.Array()
	if err != nil {
		return nil, err
	}
	if t.Rank() != 1 && t.Rank() != 2 {
		return nil, fmt.Errorf("kiln: matrix.Dense: got shape %v, want one or two axes: %w", a.Shape, tensor.ErrShape)
	}
	if t.Len() == 0 {
		return new(mat.Dense), nil
	}
	if a, err = convert(a, tensor.Float64); err != nil {
		return nil, err
	}
	return mat.NewDense(t.Dim(0), t.Len()/t.Dim(0), tensor.Elements[float64](a)), nil
}

// convert casts on the CPU, since not every GPU has float64.
func convert(a tensor.Array, dtype tensor.DType) (tensor.Array, error) {
	if a.DType == dtype {
		return a, nil
	}
	host, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU))
	if err != nil {
		return tensor.Array{}, err
	}
	defer host.Close()
	return host.Cast(host.FromArray(a), dtype).Array()
}
