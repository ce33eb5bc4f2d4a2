package sparse

import (
	"cmp"
	"fmt"
	"math"
	"math/bits"
	"slices"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/sparse/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// groupRowsOp prepares a kernel map for a GPU, whose tiles skip the taps that none of their rows has. A position's
// mask has the [faceBits] of the taps that are present. Masks descend, and positions with equal ones keep their order.
var groupRowsOp = tensor.MustRegister(&tensor.Op{
	Name: "sparse.group_rows", Internal: true, Doc: "a kernel map with its positions sorted by which of the window's faces they have taps on",
	Attrs:  []tensor.Attr{{Name: "size", Default: []int{}, Required: true}},
	Inputs: []string{"table", "order"}, Outputs: []string{"table", "order"},
	Shape: func(p *tensor.Plan) error {
		p.Output(tensor.Int32, p.In[0].Shape...)
		p.Output(tensor.Int32, p.In[1].Shape...)
		p.Require(1, permutationCheck{})
		p.Guarantee(1, permutationCheck{})
		size, err := tripleAttr(p.Attrs, "size", 1)
		return cmp.Or(wantTable(p, 0, 1), err, p.Want(0, tensor.Int32, size[0]*size[1]*size[2], tensor.Dynamic))
	},
	Reference: func(c *tensor.Call) error {
		table, positions := tensor.Elements[int32](c.In[0]), make([]int32, c.In[1].Len())
		masks, faces := make([]uint32, len(positions)), faceBits(c.Attrs)
		for at, row := range table {
			if row >= 0 {
				masks[at%len(masks)] |= faces[at/len(masks)]
			}
		}
		for p := range positions {
			positions[p] = int32(p)
		}
		slices.SortStableFunc(positions, func(a, b int32) int { return cmp.Compare(masks[b], masks[a]) })
		for i := range c.In {
			in, out := tensor.Elements[int32](c.In[i]), tensor.Elements[int32](c.Out[i])
			for at := range out {
				out[at] = in[at-at%len(positions)+int(positions[at%len(positions)])]
			}
		}
		return nil
	},
	CPU: groupRowsOnCPU,
	GPU: func(c *tensor.GPUCall) error {
		taps, n := c.In[0].Shape[0], c.In[1].Len()
		positions := c.Scratch(tensor.Int32, n)
		s := prim.QueueOn(c).NewEmptySorter(positions, n, gpu.MaskBits)
		c.LaunchThreads(gpu.TapMasks, n, s.Keys, s.Rows, c.In[0], c.Table(tensor.ArrayOf(faceBits(c.Attrs))), n, taps)
		s.Sort(gpu.MaskBits)
		c.LaunchThreads(gpu.GatherColumns, taps*n, c.Out[0], c.Out[1], c.In[0], c.In[1], positions, taps*n, n)
		return nil
	},
	Kernels: prim.SorterKernels(gpu.TapMasks, gpu.GatherColumns, prim.Fill, gpu.CheckPermutation),
	Cases:   groupRowsCases,
})

// faceBits returns for each tap a bit for every face of the window that it is on, or if there are few taps a bit of its own.
// On scans these six bits leave a tile fewer taps than sorting by all 27 does, and take one pass of the sort.
func faceBits(attrs tensor.Attrs) []uint32 {
	size, _ := tripleAttr(attrs, "size", 1)
	g := geometry{size: size}
	faces := make([]uint32, g.taps())
	for n := range faces {
		for axis, j := range g.tap(n) {
			faces[n] |= uint32(oneIf(j == 0)|oneIf(j == size[axis]-1)<<1) << (2 * axis)
		}
		if len(faces) <= gpu.MaskBits {
			faces[n] = 1 << n
		}
	}
	return faces
}

// wantTable checks the two inputs that are a kernel map.
func wantTable(p *tensor.Plan, table, order int) error {
	if err := p.Want(table, tensor.Int32, tensor.Dynamic, tensor.Dynamic); err != nil {
		return err
	}
	if shape := p.In[table].Shape; shape[0] < 1 || shape[0] > maxTaps || shape[1] > math.MaxInt32 {
		return fmt.Errorf("table: got shape %v, want 1 to %d taps and at most %d rows: %w", shape, maxTaps, math.MaxInt32, tensor.ErrShape)
	}
	return p.Want(order, tensor.Int32, p.In[table].Shape[1])
}

func groupRowsOnCPU(c *tensor.Call) error {
	table, faces, n := tensor.Elements[int32](c.In[0]), faceBits(c.Attrs), c.In[1].Len()
	positions, rowBits := tensor.Scratch[int32](c, n), bits.Len(uint(n-1))
	radixSort(c, n, rowBits, rowBits+gpu.MaskBits, func(keys []uint64, start int) {
		for i := range keys {
			keys[i] = (1<<gpu.MaskBits-1)<<rowBits | uint64(start+i)
		}
		for tap, face := range faces {
			for i, row := range table[tap*n+start:][:len(keys)] {
				keys[i] &^= uint64(^uint32(row>>31)&face) << rowBits
			}
		}
	}, func(keys []uint64, start int) {
		for i, key := range keys {
			positions[start+i] = int32(key & (1<<rowBits - 1))
		}
	})
	for i := range c.In {
		in, out := tensor.Elements[int32](c.In[i]), tensor.Elements[int32](c.Out[i])
		c.ParallelFor(len(out), par.Grain(c.Threads(), len(out), siteGrain, max(n, siteGrain)), func(_, start, end int) {
			for start < end {
				first := start / n * n // of this tap
				stop := min(end, first+n)
				for p, from := range positions[start-first : stop-first] {
					out[start+p] = in[first+int(from)]
				}
				start = stop
			}
		})
	}
	return nil
}
