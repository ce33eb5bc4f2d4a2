package sparse

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/sparse/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

var sortSitesOp = tensor.MustRegister(&tensor.Op{
	Name: "sparse.sort_sites", Internal: true, Doc: "distinct sites in ascending order, their rows, and their least and greatest coordinates",
	Inputs: []string{"coords"}, Outputs: []string{"sorted", "order", "bounds"},
	Shape: func(p *tensor.Plan) error {
		rows, err := wantCoords(p, 0)
		p.Output(tensor.Int32, rows, 4)
		p.Output(tensor.Int32, rows)
		p.Output(tensor.Int32, 2, 4)
		p.Guarantee(0, ascendingCheck{})
		p.Guarantee(1, permutationCheck{})
		return err
	},
	Reference: func(c *tensor.Call) error {
		sorted, order := sitesOf(c.Out[0]), tensor.Elements[int32](c.Out[1])
		sortByComparison(sitesOf(c.In[0]), sorted, order)
		bounds := emptyBox
		for _, s := range sorted {
			bounds.add(s)
		}
		copy(sitesOf(c.Out[2]), bounds[:])
		return checkSites(sorted, order)
	},
	CPU: func(c *tensor.Call) error {
		sites, sorted, order := sitesOf(c.In[0]), sitesOf(c.Out[0]), tensor.Elements[int32](c.Out[1])
		bounds := emptyBox
		if len(sites) > 0 {
			bounds = boxOf(c, sites)
			if sortSites(c, sites, bounds, sorted, order) || bounds[0][0] < 0 {
				return checkSites(sorted, order)
			}
		}
		copy(sitesOf(c.Out[2]), bounds[:])
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		sorted, order, bounds := c.Out[0], c.Out[1], emptyBox
		if n := order.Len(); n > 0 {
			b, ascending := sortSitesOnGPU(c, c.In[0], sorted, order)
			if b[0][0] < 0 || !ascending && c.FirstFault(gpu.CheckAscending, n, sorted, n) >= 0 {
				return checkSites(sitesOf(c.Download(sorted)), tensor.Elements[int32](c.Download(order)))
			}
			bounds = b
		}
		c.SetOutput(2, coordsOf(bounds[:]))
		return nil
	},
	Kernels: slices.Concat(siteKernels, []*kernel.Kernel{gpu.CheckAscending}),
	Cases:   sortSitesCases,
})

// checkSites names the first of some sorted sites that is not allowed.
func checkSites(sorted []site, order []int32) error {
	for p, s := range sorted {
		if s[0] < 0 {
			return fmt.Errorf("coords: row %d is %v, want a batch index of 0 or more: %w", order[p], s, tensor.ErrArgument)
		}
		if p > 0 && s == sorted[p-1] {
			return fmt.Errorf("coords: rows %d and %d are both %v, want distinct sites: %w", order[p-1], order[p], s, tensor.ErrArgument)
		}
	}
	return nil
}
