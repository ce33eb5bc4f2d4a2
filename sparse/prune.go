package sparse

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"github.com/kiln/kiln/tensor"
)

// Prune returns some of x's rows. keep is an int32 or int64 list of distinct
// rows, which come in that order, or a bool [n] mask. The batch count, the tensor
// stride and the way back for [Tensor.ConvTranspose3d] stay. Rows that are left
// out get the gradient 0.
func (x *Tensor) Prune(keep *tensor.Tensor) *Tensor {
	if err := cmp.Or(x.Err(), keep.Err()); err != nil {
		return &Tensor{err: err}
	}
	mask := keep.DType() == tensor.Bool
	if keep.Rank() != 1 || mask && keep.Len() != x.Len() {
		return &Tensor{err: named("Prune", fmt.Errorf("keep: got %v %v, want a list of rows or a mask of %d: %w", keep.DType(), keep.Shape(), x.Len(), tensor.ErrShape))}
	}
	s := x.session.Scope()
	defer s.Close()
	if mask {
		keep = trueRows(s, keep)
	}
	y := x.onSites(s.Gather(x.Coords(), keep, 0), s.Gather(x.features, keep, 0), x.level.finer)
	if errors.Is(y.err, tensor.ErrArgument) {
		y.err = named("Prune", fmt.Errorf("keep: want distinct rows from 0 to %d: %w", x.Len()-1, y.err))
	}
	return y
}

// TopKRows returns ascending int32 rows for [Tensor.Prune]: in each batch b the
// floor(counts[b]·rho) whose channel 0 is greatest, or all if it has fewer. Ties
// go to the lower row, and NaN ranks last.
//
// Features are floats. There is a count of 0 or more for each batch, and rho is
// positive and finite: 1 takes the counts as they are.
func (x *Tensor) TopKRows(counts []int, rho float64) *tensor.Tensor {
	if err := cmp.Or(x.Err(), named("TopKRows", x.checkTopK(counts, rho))); err != nil {
		return tensor.Failed(err)
	}
	s := x.session.Unrecorded().Scope()
	defer s.Close()
	_, byScore := s.Sort(s.Neg(column(s, x.features, 0)), 0, false) // NaN is greatest
	batches, places := s.Sort(s.Gather(column(s, x.Coords(), 0), byScore, 0), 0, false)
	runs, err := runsOf(s, batches)
	if err != nil {
		return tensor.Failed(err)
	}
	ends := overRuns(s, batches, x.batches, runs, func(r run) int32 {
		return r.start + int32(min(float64(counts[r.batch])*rho, float64(r.end-r.start)))
	})
	picked := s.Gather(places, trueRows(s, s.Less(countUp(s, x.Len()), ends)), 0)
	rows, _ := s.Sort(s.Gather(byScore, picked, 0), 0, false)
	return x.session.Keep(rows)
}

func (x *Tensor) checkTopK(counts []int, rho float64) error {
	switch {
	case len(counts) != x.Batches():
		return fmt.Errorf("counts: got %d, want one for each of %d batches: %w", len(counts), x.Batches(), tensor.ErrShape)
	case !(rho > 0) || math.IsInf(rho, 0):
		return fmt.Errorf("rho: got %v, want a positive, finite number: %w", rho, tensor.ErrArgument)
	case x.Channels() == 0:
		return fmt.Errorf("got no channels, want scores in channel 0: %w", tensor.ErrShape)
	}
	for batch, n := range counts {
		if n < 0 {
			return fmt.Errorf("counts: got %d for batch %d, want 0 or more: %w", n, batch, tensor.ErrArgument)
		}
	}
	return wantFloats(x.features)
}
