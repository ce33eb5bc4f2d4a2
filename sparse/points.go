package sparse

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/tensor"
)

// VoteLabels returns the commonest label of each voxel's points, with ties to
// the lowest, or -1 for a voxel in which none votes. Point i has labels[i] and
// lies in the voxel rows[i], as from [Voxelize]. A point does not vote if its
// label is negative or its row is -1. Like Voxelize, it runs on the host.
func VoteLabels(rows, labels []int32, voxels int) ([]int32, error) {
	if len(labels) != len(rows) || voxels < 0 || voxels > math.MaxInt32 {
		return nil, named("VoteLabels", fmt.Errorf("got %d labels and %d voxels, want a label for each of %d points and 0 to %d voxels: %w",
			len(labels), voxels, len(rows), math.MaxInt32, tensor.ErrShape))
	}
	if err := checkPointRows(rows, voxels); err != nil {
		return nil, named("VoteLabels", err)
	}
	// A counting sort puts each voxel's votes together, and leaves next at their ends.
	next := make([]int, voxels)
	for i, row := range rows {
		if row >= 0 && labels[i] >= 0 {
			next[row]++
		}
	}
	total := 0
	for row, n := range next {
		next[row], total = total, total+n
	}
	votes := make([]int32, total)
	for i, row := range rows {
		if row >= 0 && labels[i] >= 0 {
			votes[next[row]] = labels[i]
			next[row]++
		}
	}
	winners, start := make([]int32, voxels), 0
	for row, end := range next {
		winners[row], start = commonest(votes[start:end]), end
	}
	return winners, nil
}

func commonest(votes []int32) int32 {
	slices.Sort(votes)
	winner, most := int32(-1), 0
	for i, label := range votes {
		if votes[i-most] == label { // its run is longer than any before
			winner, most = label, most+1
		}
	}
	return winner
}

func checkPointRows(rows []int32, voxels int) error {
	for i, row := range rows {
		if row < -1 || int(row) >= voxels {
			return fmt.Errorf("rows: point %d is in row %d, want -1 to %d: %w", i, row, voxels-1, tensor.ErrArgument)
		}
	}
	return nil
}

// ToPoints returns [len(rows), channels]: for each point the features of its
// row, or zeros if that is -1. A row's gradient is the sum over its points.
func (x *Tensor) ToPoints(rows []int32) *tensor.Tensor {
	if err := x.Err(); err != nil {
		return tensor.Failed(err)
	}
	if err := checkPointRows(rows, x.Len()); err != nil {
		return tensor.Failed(named("ToPoints", err))
	}
	s := x.session.Scope()
	defer s.Close()
	indices := tensor.FromSlice(s, rows, len(rows))
	if slices.Contains(rows, -1) {
		return x.session.Keep(rowsOrZeros(s, x.features, indices))
	}
	return x.session.Gather(x.features, indices, 0)
}

// rowsOrZeros gathers rows of features, with zeros for the row -1. s is a scope.
func rowsOrZeros(s *tensor.Session, features, rows *tensor.Tensor) *tensor.Tensor {
	padded := s.Concat(0, s.Zeros([]int{1, features.Dim(1)}, features.DType()), features)
	return s.Gather(padded, s.Add(rows, s.Ones(nil, tensor.Int32)), 0)
}
