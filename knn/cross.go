package knn

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// Cross is the step between two shards of an exact graph. The rows before split
// are one shard, and the rest are the other. Each row gets its k nearest in the
// other shard that are no further than limits[row], which is best its k-th
// distance so far. What a list lacks has the index -1 and the distance +Inf.
//
// On the CPU it screens each pair once, where a [Search] each way would do so twice.
func Cross(ctx context.Context, rows *Matrix, split, k int, limits []float32, options ...Option) (*Neighbors, error) {
	c, err := configure(options)
	switch {
	case err != nil:
		return nil, err
	case rows == nil || c.metric == Precomputed || c.metric == InnerProduct:
		return nil, fmt.Errorf("the rows are nil, or the metric is precomputed or the inner product: %w", tensor.ErrArgument)
	case split < 1 || split >= rows.Rows() || len(limits) != rows.Rows():
		return nil, fmt.Errorf("got a split at %d and %d limits, want a split inside the %d rows and a limit for each: %w", split, len(limits), rows.Rows(), tensor.ErrShape)
	case slices.ContainsFunc(limits, func(d float32) bool { return d != d || math.Signbit(float64(d)) }):
		return nil, fmt.Errorf("a limit is negative or NaN: %w", tensor.ErrArgument)
	}
	if err := cmp.Or(checkK(rows.Rows(), k), c.metric.checkDomain(rows)); err != nil {
		return nil, err
	}
	found, err := run(ctx, c, func(s *tensor.Session, j *nearest.Job) (*Neighbors, error) {
		frame, reach := nearest.NewFrame(j, c.metric.metric, &rows.rows), slices.Clone(limits)
		for i := 0; i < len(reach) && rows.IsFloat64(); i++ {
			reach[i] *= 1 + nearest.Tolerance
		}
		var found nearest.Result
		s, useGPU := c.place(s, frame.Rows, min(split, rows.Rows()-split))
		if useGPU {
			found, err = crossOnDevice(s, j, c.metric, frame.Rows, split, k)
		} else {
			found, err = nearest.Cross(j, c.metric.metric, frame.Rows, split, k, reach)
		}
		if err != nil {
			return nil, err
		}
		frame.Refine(j, nil, nil, split, found)
		return neighborsOf(found, true, 1), ctx.Err()
	})
	if err != nil {
		return nil, err
	}
	for at, row := range found.Indices {
		if row == math.MaxInt32 || found.Distances[at] > limits[at/k] {
			found.Indices[at], found.Distances[at] = -1, float32(math.Inf(1))
		}
	}
	return found, nil
}

func crossOnDevice(s *tensor.Session, j *nearest.Job, m Metric, rows *nearest.Rows, split, k int) (nearest.Result, error) {
	out := nearest.NewResult(j, rows.N, k)
	for at := range out.Indices {
		out.Indices[at], out.Distances[at] = math.MaxInt32, math.MaxFloat32
	}
	sides := [2][2]int{{0, split}, {split, rows.N}}
	for side, own := range sides {
		other := sides[1-side]
		found, err := searchOnDevice(s, j, m, rows.Slice(other[0], other[1]), rows.Slice(own[0], own[1]), min(k, other[1]-other[0]))
		if err != nil {
			return out, err
		}
		for at, row := range found.Indices {
			to := (own[0]+at/found.K)*k + at%found.K
			out.Indices[to], out.Distances[to] = row+int32(other[0]), found.Distances[at]
		}
	}
	return out, nil
}
