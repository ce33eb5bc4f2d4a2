package sparse

import (
	"cmp"
	"slices"

	"github.com/kiln/kiln/tensor"
)

// The functions here compose lists of rows from ops. Their s is a scope, which
// is left with what they make on the way.

// denseScoped returns what f makes in a scope of its own.
func denseScoped(s *tensor.Session, f func(s *tensor.Session) *tensor.Tensor) *tensor.Tensor {
	scope := s.Scope()
	defer scope.Close()
	return s.Keep(f(scope))
}

func trueRows(s *tensor.Session, mask *tensor.Tensor) *tensor.Tensor {
	return s.Apply(trueRowsOp, nil, mask)
}

// countUp returns the rows 0 to n-1.
func countUp(s *tensor.Session, n int) *tensor.Tensor {
	return trueRows(s, s.Ones([]int{n}, tensor.Bool))
}

func integer(s *tensor.Session, v int) *tensor.Tensor { return s.Full(nil, tensor.Int32, float64(v)) }

func column(s *tensor.Session, x *tensor.Tensor, i int) *tensor.Tensor {
	return s.Reshape(s.Slice(x, 1, i, i+1), x.Dim(0))
}

// firstRows returns the row in which each distinct site first appears, in ascending order.
func firstRows(s *tensor.Session, coords *tensor.Tensor) *tensor.Tensor {
	return trueRows(s, s.Equal(Lookup(s, coords, coords), countUp(s, coords.Dim(0))))
}

// run is the places that one batch has in a sorted list.
type run struct{ batch, start, end int32 }

// runsOf reads the runs of ascending batch indices.
func runsOf(s *tensor.Session, batches *tensor.Tensor) ([]run, error) {
	n := batches.Len()
	previous := s.Slice(s.Concat(0, s.Full([]int{1}, tensor.Int32, -1), batches), 0, 0, n)
	heads := trueRows(s, s.NotEqual(batches, previous))
	starts, startsErr := heads.Int32s()
	indices, err := s.Gather(batches, heads, 0).Int32s()
	if err := cmp.Or(batches.Err(), startsErr, err); err != nil {
		return nil, err
	}
	runs, bounds := make([]run, len(starts)), slices.Concat(starts, []int32{int32(n)})
	for i, batch := range indices {
		runs[i] = run{batch, bounds[i], bounds[i+1]}
	}
	return runs, nil
}

// overRuns returns, for each place in the sorted list of batches, a value of its run.
func overRuns(s *tensor.Session, batches *tensor.Tensor, count int, runs []run, value func(run) int32) *tensor.Tensor {
	indices, values := make([]int32, len(runs)), make([]int32, len(runs))
	for i, r := range runs {
		indices[i], values[i] = r.batch, value(r)
	}
	byBatch := s.ScatterAdd(s.Zeros([]int{count}, tensor.Int32), tensor.FromSlice(s, indices, len(runs)), tensor.FromSlice(s, values, len(runs)), 0)
	return s.Gather(byBatch, batches, 0)
}
