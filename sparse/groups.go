package sparse

import (
	"fmt"

	"github.com/kiln/kiln/tensor"
)

// groups says that row members[p] is in the group owners[p], of count. Owners ascend.
type groups struct {
	members, owners *tensor.Tensor
	count           int
}

// reduce returns the Sum, Mean or Max of each group's features, or 0 if it is
// empty. Each later stage groups the results of the one before, and has no
// member that was empty there. The 16-bit floats go through float32. s is a scope.
func reduce(s *tensor.Session, features *tensor.Tensor, how Reduction, stages ...groups) *tensor.Tensor {
	through := func(mode string, y *tensor.Tensor) *tensor.Tensor {
		for _, g := range stages {
			y = s.Apply(poolGroupsOp, tensor.Attrs{"groups": g.count, "mode": mode}, y, g.members, g.owners)
		}
		return y
	}
	dtype := features.DType()
	switch {
	case dtype == tensor.Float16 || dtype == tensor.BFloat16:
		return s.Cast(reduce(s, s.Cast(features, tensor.Float32), how, stages...), dtype)
	case how == Max:
		return through("max", features)
	case how == Sum:
		return through("sum", features)
	}
	sizes := s.Maximum(through("sum", s.Ones([]int{features.Dim(0), 1}, dtype)), s.Ones(nil, dtype))
	return s.Div(through("sum", features), sizes)
}

// checkPool reports whether reduce takes features and a reduction.
func checkPool(features *tensor.Tensor, how Reduction) error {
	if how != Mean && how != Sum && how != Max {
		return fmt.Errorf("got the reduction %d, want Mean, Sum or Max: %w", how, tensor.ErrArgument)
	}
	return wantFloats(features)
}

func wantFloats(features *tensor.Tensor) error {
	if !features.DType().IsFloat() {
		return fmt.Errorf("features: got %v, want floats: %w", features.DType(), tensor.ErrDType)
	}
	return nil
}

// windows returns the input rows of each output row, by tap. They last as long as the map.
func (m *KernelMap) windows(s *tensor.Session) (groups, error) {
	if err := m.Err(); err != nil {
		return groups{}, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.byRow.members != nil {
		return m.byRow, nil
	}
	s = s.Scope()
	defer s.Close()
	taps, rows := m.table.Dim(0), m.table.Dim(1)
	places := s.ScatterAdd(s.Zeros([]int{rows}, tensor.Int32), m.order, countUp(s, rows), 0)
	entries := s.Reshape(s.Gather(s.Transpose(m.table, 1, 0), places, 0), rows*taps)
	present := trueRows(s, s.GreaterEqual(entries, integer(s, 0)))
	members, owners := s.Gather(entries, present, 0), s.Div(present, integer(s, taps))
	for _, t := range []*tensor.Tensor{members, owners} {
		if err := t.Err(); err != nil {
			return groups{}, err
		}
	}
	m.byRow = groups{s.Unscoped().Keep(members), s.Unscoped().Keep(owners), rows}
	return m.byRow, nil
}

// batchPart is the rows that are reduced together before their batch's parts
// are, so that a large batch is parallel work and its sum has a small error.
const batchPart = 256

// batchGroups returns the two stages that reduce each batch's rows, in order. s is a scope.
func (x *Tensor) batchGroups(s *tensor.Session) ([]groups, error) {
	batches, members := s.Sort(column(s, x.Coords(), 0), 0, false)
	runs, err := runsOf(s, batches)
	if err != nil {
		return nil, err
	}
	var batchOfPart []int32
	firstParts := overRuns(s, batches, x.batches, runs, func(r run) int32 {
		first := len(batchOfPart)
		for range (r.end-r.start-1)/batchPart + 1 {
			batchOfPart = append(batchOfPart, r.batch)
		}
		return int32(first)
	})
	places := s.Sub(countUp(s, x.Len()), overRuns(s, batches, x.batches, runs, func(r run) int32 { return r.start }))
	parts := len(batchOfPart)
	return []groups{
		{members, s.Add(firstParts, s.Div(places, integer(s, batchPart))), parts},
		{countUp(s, parts), tensor.FromSlice(s, batchOfPart, parts), x.batches},
	}, nil
}
