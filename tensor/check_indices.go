package tensor

import (
	"fmt"
	"sync/atomic"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/mem"
)

// IndicesBelow returns the check that every element of an Int32 or Int64 tensor
// is at least 0 and below n. Its error wraps [ErrArgument].
func IndicesBelow(n int) Check { return indexCheck{n, prim.NotNegative} }

// SortedIndicesBelow is [IndicesBelow] for elements that must also never decrease.
func SortedIndicesBelow(n int) Check { return indexCheck{n, prim.Sorted} }

type indexCheck struct {
	limit int
	rule  prim.IndexRule
}

func (k indexCheck) Find(c *Call, x Array) int {
	if x.DType == Int64 {
		return findBadIndex(c, k, mem.Cast[int64](x.Data))
	}
	return findBadIndex(c, k, mem.Cast[int32](x.Data))
}

// allInRange is quicker than a search for the first that is not.
func allInRange[T int32 | int64](c *Call, limit int, indices []T) bool {
	var outside atomic.Bool
	c.ParallelFor(len(indices), elementGrain, func(_, start, end int) {
		var least, greatest [1]T
		vec.Extremes(c.tier(), formula.Minimum, least[:], nil, indices[start:], end-start)
		vec.Extremes(c.tier(), formula.Maximum, greatest[:], nil, indices[start:], end-start)
		if least[0] < 0 || int64(greatest[0]) >= int64(limit) {
			outside.Store(true)
		}
	})
	return !outside.Load()
}

func findBadIndex[T int32 | int64](c *Call, k indexCheck, indices []T) int {
	if k.rule == prim.NotNegative && len(indices) > 512 && allInRange(c, k.limit, indices) {
		return -1
	}
	var least T
	for i, index := range indices {
		if index < least && k.rule != prim.NegativeAllowed || int64(index) >= int64(k.limit) {
			return i
		}
		if k.rule == prim.Sorted {
			least = index
		}
	}
	return -1
}

func (k indexCheck) Launch(c *GPUCall, fault, x Buffer) {
	c.LaunchThreads(prim.CheckIndices, x.Len(), fault, x, x.Len(), max(k.limit, 0), x.DType.Size()/4, int(k.rule))
}

func (k indexCheck) Explain(x Array, position int) error {
	var least int64
	if k.rule == prim.Sorted && position > 0 {
		least = array.IntegerAt(x, position-1)
	}
	return fmt.Errorf("element %d is %d, want %d to %d: %w", position, array.IntegerAt(x, position), least, k.limit-1, ErrArgument)
}
