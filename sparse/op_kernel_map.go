package sparse

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/gpuops"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// The inputs of kernelMapOp.
const (
	inCoords = iota
	inOrder
	outCoords
	outOrder
)

var kernelMapOp = tensor.MustRegister(&tensor.Op{
	Name:   "sparse.kernel_map",
	Doc:    "table[n][p]: the input row that tap n of output row out_order[p] reads, or -1",
	Inputs: []string{"in_coords", "in_order", "out_coords", "out_order"}, Outputs: []string{"table"},
	Attrs: slices.Concat(windowAttrs, []tensor.Attr{{Name: "size", Default: []int{}, Required: true}, {Name: "transposed", Default: false}}),
	Shape: func(p *tensor.Plan) error {
		ins, inErr := wantCoords(p, inCoords)
		outs, outErr := wantCoords(p, outCoords)
		g, err := mapGeometry(p.Attrs)
		p.Output(tensor.Int32, g.taps(), outs)
		return cmp.Or(inErr, outErr, p.Want(inOrder, tensor.Int32, ins), p.Want(outOrder, tensor.Int32, outs), err)
	},
	Reference: kernelMapReference,
	CPU:       kernelMapOnCPU,
	GPU:       kernelMapOnGPU,
	Kernels:   []*kernel.Kernel{gpuops.CheckAscending, gpuops.GatherSites, gpuops.FindNeighbours},
	Cases:     kernelMapCases,
})

func mapGeometry(attrs tensor.Attrs) (geometry, error) {
	size, err := tripleAttr(attrs, "size", 1)
	if err != nil {
		return geometry{}, err
	}
	return geometryOf(attrs, size, attrs.Bool("transposed"))
}

// reads returns the input site that tap n of an output site reads, if that is a site at all.
func (g geometry) reads(out site, n int) (site, bool) {
	in := out
	for axis, j := range g.tap(n) {
		o, s := int64(out[axis+1]), int64(g.stride[axis])
		i := s*o + g.offset(axis, j)
		if g.transposed {
			if i = (o - g.offset(axis, j)) / s; s*i+g.offset(axis, j) != o {
				return in, false
			}
		}
		if i < math.MinInt32 || i > math.MaxInt32 {
			return in, false
		}
		in[axis+1] = int32(i)
	}
	return in, true
}

func rowsBySite(sites []site) map[site]int32 {
	rows := make(map[site]int32, len(sites))
	for row, s := range sites {
		rows[s] = int32(row)
	}
	return rows
}

func kernelMapReference(c *tensor.Call) error {
	g, err := mapGeometry(c.Attrs)
	if err = cmp.Or(err, checkOrders(c)); err != nil {
		return err
	}
	g.fillTable(tensor.Elements[int32](c.Out[0]), sitesOf(c.In[inCoords]), sitesOf(c.In[outCoords]), tensor.Elements[int32](c.In[outOrder]))
	return nil
}

// fillTable is the definition.
func (g geometry) fillTable(table []int32, ins, outs []site, order []int32) {
	rows := rowsBySite(ins)
	for at := range table {
		in, ok := g.reads(outs[order[at%len(order)]], at/len(order))
		if row, present := rows[in]; ok && present {
			table[at] = row
		} else {
			table[at] = -1
		}
	}
}

// checkOrders reports an error unless both orders sort their sites.
func checkOrders(c *tensor.Call) error {
	for _, coords := range []int{inCoords, outCoords} {
		sites, order := sitesOf(c.In[coords]), tensor.Elements[int32](c.In[coords+1])
		for p, row := range order {
			if row < 0 || int(row) >= len(sites) || p > 0 && sites[order[p-1]].compare(sites[row]) >= 0 {
				return unsortedError(coords, p)
			}
		}
	}
	return nil
}

func unsortedError(coords, position int) error {
	side := map[int]string{inCoords: "in", outCoords: "out"}[coords]
	return fmt.Errorf("%s_order: entry %d is out of place, want the rows of distinct %[1]s_coords in ascending order: %[3]w",
		side, position, tensor.ErrArgument)
}

func kernelMapOnGPU(c *tensor.GPUCall) error {
	g, err := mapGeometry(c.Attrs)
	for _, coords := range []int{inCoords, outCoords} {
		n := c.In[coords].Shape[0]
		if at := firstFault(c, gpuops.CheckAscending, n, c.In[coords], c.In[coords+1], n); at >= 0 {
			return unsortedError(coords, at)
		}
	}
	ins, outs := c.In[inOrder].Len(), c.In[outOrder].Len()
	sorted := c.Scratch(tensor.Int32, ins, 4)
	c.LaunchThreads(gpuops.GatherSites, ins, sorted, c.In[inCoords], c.In[inOrder], ins)
	args := []any{c.Out[0], sorted, c.In[inOrder], c.In[outCoords], c.In[outOrder], ins, outs, g.transposed}
	for axis := range 3 {
		args = append(args, g.size[axis], g.stride[axis], g.dilation[axis], g.padding[axis])
	}
	c.LaunchThreads(gpuops.FindNeighbours, outs*g.size[0]*g.size[1], args...)
	return err
}
