package sparse

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/gpuops"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

var sortSitesOp = tensor.MustRegister(&tensor.Op{
	Name: "sparse.sort_sites", Doc: "the rows of distinct sites in ascending order, and the greatest batch index (-1 if none)",
	Inputs: []string{"coords"}, Outputs: []string{"order", "last_batch"},
	Shape: func(p *tensor.Plan) error {
		rows, err := wantCoords(p, 0)
		p.Output(tensor.Int32, rows)
		p.Output(tensor.Int32)
		return err
	},
	Reference: func(c *tensor.Call) error {
		sites, order := sitesOf(c.In[0]), tensor.Elements[int32](c.Out[0])
		ascending(sites, order)
		setLastBatch(c, sites, order)
		return checkSites(sites, order)
	},
	CPU: func(c *tensor.Call) error {
		sites, order := sitesOf(c.In[0]), tensor.Elements[int32](c.Out[0])
		if len(sites) > 0 {
			if b := boxOf(c, sites); sortSites(c, sites, b, order) || b[0][0] < 0 {
				return checkSites(sites, order)
			}
		}
		setLastBatch(c, sites, order)
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		coords, order, last := c.In[0], c.Out[0], int32(-1)
		if n := order.Len(); n > 0 {
			b := sortSitesOnGPU(c, coords, order)
			if b[0][0] < 0 || firstFault(c, gpuops.CheckAscending, n, coords, order, n) >= 0 {
				return checkSites(sitesOf(c.Download(coords)), tensor.Elements[int32](c.Download(order)))
			}
			last = b[1][0]
		}
		c.Launch(gpuops.Fill, 1, c.Out[1], 1, last, last)
		return nil
	},
	Kernels: slices.Concat(siteKernels, []*kernel.Kernel{gpuops.CheckAscending, gpuops.Fill}),
	Cases:   sortSitesCases,
})

func setLastBatch(c *tensor.Call, sites []site, order []int32) {
	last := tensor.Elements[int32](c.Out[1])
	if last[0] = -1; len(order) > 0 {
		last[0] = sites[order[len(order)-1]][0]
	}
}

// checkSites names the first of some sorted sites that is not allowed.
func checkSites(sites []site, order []int32) error {
	for i, row := range order {
		if sites[row][0] < 0 {
			return fmt.Errorf("coords: row %d is %v, want a batch index of 0 or more: %w", row, sites[row], tensor.ErrArgument)
		}
		if i > 0 && sites[row] == sites[order[i-1]] {
			return fmt.Errorf("coords: rows %d and %d are both %v, want distinct sites: %w", order[i-1], row, sites[row], tensor.ErrArgument)
		}
	}
	return nil
}
