package sparse

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/sparse/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// The inputs of poolGroupsOp.
const (
	poolFeats = iota
	poolMembers
	poolOwners
)

var poolModes = []string{gpu.GroupSum: "sum", gpu.GroupMax: "max", gpu.GroupArgMax: "argmax"}

func poolMode(attrs tensor.Attrs) int { return slices.Index(poolModes, attrs.Text("mode")) }

// poolGroupsOp is every pool, once it is known which rows go together: row
// members[p] is in the group owners[p], and owners ascend. The first NaN or else
// the first greatest member wins a maximum, and "argmax" gives its row. An empty
// group gives 0, or the row -1.
var poolGroupsOp *tensor.Op

func init() {
	poolGroupsOp = tensor.MustRegister(&tensor.Op{
		Name: "sparse.pool_groups", Internal: true, Doc: "y[g] = the sum, max or argmax of feats[members[p]] over the p with owners[p] = g",
		Inputs: []string{"feats", "members", "owners"}, Outputs: []string{"y"},
		Attrs:     []tensor.Attr{{Name: "groups", Default: 0, Required: true}, {Name: "mode", Default: "sum"}},
		Shape:     poolGroupsShape,
		Reference: poolGroupsReference,
		Bound:     poolGroupsBound,
		CPU: func(c *tensor.Call) error {
			if c.In[poolFeats].DType == tensor.Float64 {
				return poolGroupsOnCPU[float64](c)
			}
			return poolGroupsOnCPU[float32](c)
		},
		GPU:      poolGroupsOnGPU,
		Kernels:  gpu.PoolGroups.Kernels(),
		Gradient: poolGroupsGradient,
		Cases:    poolGroupsCases,
	})
}

func poolGroupsShape(p *tensor.Plan) error {
	x, groups, open := p.In[poolFeats], p.Attrs.Int("groups"), tensor.Dynamic
	if err := cmp.Or(p.WantDType(poolFeats, tensor.Float32, tensor.Float64), p.Want(poolFeats, x.DType, open, open),
		p.Want(poolMembers, tensor.Int32, open), p.Want(poolOwners, tensor.Int32, p.In[poolMembers].Len())); err != nil {
		return err
	}
	if poolMode(p.Attrs) < 0 || groups < 0 || max(groups, x.Shape[0]) > math.MaxInt32 {
		return fmt.Errorf("got the mode %q, %d groups and %d rows, want one of %q and counts from 0 to %d: %w",
			p.Attrs.Text("mode"), groups, x.Shape[0], poolModes, math.MaxInt32, tensor.ErrArgument)
	}
	if poolMode(p.Attrs) == gpu.GroupArgMax {
		x.DType = tensor.Int32
	}
	p.Require(poolMembers, tensor.IndicesBelow(x.Shape[0]))
	p.Require(poolOwners, tensor.SortedIndicesBelow(groups))
	p.Output(x.DType, groups, x.Shape[1])
	return nil
}

// eachPooled visits every member's channels in order, with their places in the output.
func eachPooled(c *tensor.Call, visit func(at int, row int32, v float64)) {
	x, owners, channels := tensor.Elements[float64](c.In[poolFeats]), tensor.Elements[int32](c.In[poolOwners]), c.Out[0].Shape[1]
	for p, row := range tensor.Elements[int32](c.In[poolMembers]) {
		for channel, v := range x[int(row)*channels:][:channels] {
			visit(int(owners[p])*channels+channel, row, v)
		}
	}
}

func poolGroupsReference(c *tensor.Call) error {
	y, winners := make([]float64, c.Out[0].Len()), slices.Repeat([]int32{-1}, c.Out[0].Len())
	sum := poolMode(c.Attrs) == gpu.GroupSum
	eachPooled(c, func(at int, row int32, v float64) {
		if sum {
			y[at] += v
		} else if winners[at] < 0 || v > y[at] || math.IsNaN(v) && !math.IsNaN(y[at]) {
			y[at], winners[at] = v, row
		}
	})
	copy(tensor.Elements[float64](c.Out[0]), y) // the output has one of the two types
	copy(tensor.Elements[int32](c.Out[0]), winners)
	return nil
}

// poolGroupsBound allows each addition to round the magnitude of its group.
func poolGroupsBound(c *tensor.Call, unit float64) error {
	y := tensor.Elements[float64](c.Out[0])
	clear(y)
	if poolMode(c.Attrs) != gpu.GroupSum {
		return nil
	}
	terms := make([]float64, len(y))
	eachPooled(c, func(at int, _ int32, v float64) { y[at], terms[at] = y[at]+math.Abs(v), terms[at]+1 })
	for at := range y {
		y[at] *= terms[at] * unit
	}
	return nil
}

func poolGroupsOnCPU[T float32 | float64](c *tensor.Call) error {
	x, members, owners := tensor.Elements[T](c.In[poolFeats]), tensor.Elements[int32](c.In[poolMembers]), tensor.Elements[int32](c.In[poolOwners])
	y, winners, groups, channels := tensor.Elements[T](c.Out[0]), tensor.Elements[int32](c.Out[0]), c.Out[0].Shape[0], c.Out[0].Shape[1]
	mode, tier := poolMode(c.Attrs), cpu.Tier(c.InstructionSet())
	combine := vec.For[T](tier).Add
	if mode != gpu.GroupSum {
		kernels := vec.For[T](tier)
		combine = func(dst, a, b []T) { kernels.Map(formula.Maximum, dst, a, b) }
	}
	if mode == gpu.GroupArgMax {
		y = tensor.Scratch[T](c, c.Threads()*cpu.Apart[T](channels))
	}
	c.ParallelFor(groups, (1<<15)/channels/(1+len(members)/groups), func(worker, start, end int) {
		p, _ := slices.BinarySearch(owners, int32(start))
		for group := start; group < end; group++ {
			first := p
			for p < len(owners) && int(owners[p]) == group {
				p++
			}
			if mode != gpu.GroupArgMax {
				foldRows(y[group*channels:][:channels], x, members[first:p], combine)
				continue
			}
			best := y[worker*cpu.Apart[T](channels):][:channels]
			foldRows(best, x, members[first:p], combine)
			findWinners(winners[group*channels:][:channels], best, x, members[first:p])
		}
	})
	return nil
}

func foldRows[T float32 | float64](y, x []T, rows []int32, combine func(dst, a, b []T)) {
	if len(rows) == 0 {
		clear(y)
		return
	}
	copy(y, x[int(rows[0])*len(y):])
	for _, row := range rows[1:] {
		combine(y, y, x[int(row)*len(y):][:len(y)])
	}
}

// findWinners finds the first row that has each channel's maximum.
func findWinners[T float32 | float64](winners []int32, best, x []T, rows []int32) {
	layout.Fill(winners, -1)
	for _, row := range slices.Backward(rows) {
		for channel, v := range x[int(row)*len(best):][:len(best)] {
			winner := row
			if v < best[channel] { // which holds for no NaN
				winner = winners[channel]
			}
			winners[channel] = winner
		}
	}
	for channel, v := range best {
		if math.IsNaN(float64(v)) {
			winners[channel] = rows[slices.IndexFunc(rows, func(row int32) bool { return math.IsNaN(float64(x[int(row)*len(best)+channel])) })]
		}
	}
}

func poolGroupsOnGPU(c *tensor.GPUCall) error {
	x, n := c.In[poolFeats], c.In[poolMembers].Len()
	y, winners, total := c.Out[0], c.Scratch(tensor.Int32, 0), c.Out[0].Len()
	if poolMode(c.Attrs) == gpu.GroupArgMax {
		y, winners = winners, y
	}
	c.LaunchThreads(gpu.PoolGroups[x.DType], total,
		y, winners, x, c.In[poolMembers], c.In[poolOwners], total, x.Shape[1], n, poolMode(c.Attrs))
	return nil
}

func poolGroupsGradient(b *tensor.Backward) []*tensor.Tensor {
	s, x, dy := b.Session, b.In[poolFeats], b.Grad[0]
	dx := s.Zeros(x.Shape(), x.DType())
	switch {
	case x.Len() == 0:
	case poolMode(b.Attrs) == gpu.GroupSum:
		dx = s.ScatterAdd(dx, b.In[poolMembers], s.Gather(dy, b.In[poolOwners], 0), 0)
	default: // an empty group adds 0 to row 0
		winners, zero := s.Apply(poolGroupsOp, tensor.Attrs{"groups": dy.Dim(0), "mode": "argmax"}, b.In...), s.Zeros(nil, tensor.Int32)
		dx = s.ScatterAddAlong(dx, s.Maximum(winners, zero), s.Where(s.Less(winners, zero), s.Zeros(nil, x.DType()), dy), 0)
	}
	return []*tensor.Tensor{dx}
}
