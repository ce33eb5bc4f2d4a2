package sparse

import (
	"math/bits"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/sparse/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

var siteKernels = prim.SorterKernels(gpu.SiteBounds, gpu.SiteKeys, gpu.GatherSites)

// surveyOnGPU waits for the box of one site or more, and for gpu.Repeated, gpu.Unsorted or 0.
func surveyOnGPU(c *tensor.GPUCall, coords tensor.Buffer) (b box, disorder int32) {
	type survey struct {
		box      box
		disorder int32
	}
	found := c.Upload(tensor.ArrayOf(mem.Cast[int32]([]survey{{box: emptyBox}})))
	c.LaunchThreads(gpu.SiteBounds, coords.Shape[0], found, coords, coords.Shape[0])
	result := mem.Cast[survey](c.Download(found).Data)[0]
	return result.box, result.disorder
}

// sortSitesOnGPU is sortSites, but returns the sites' box, and whether they were
// already distinct and in ascending order.
func sortSitesOnGPU(c *tensor.GPUCall, coords, sorted, order tensor.Buffer) (b box, ascending bool) {
	b, disorder := surveyOnGPU(c, coords)
	if disorder == gpu.Unsorted {
		sortWithin(c, b, coords, sorted, order)
	} else {
		sortWithin(c, box{}, coords, sorted, order)
	}
	return b, disorder == 0
}

// sortWithin sorts sites by the axes on which their box has any length.
func sortWithin(c *tensor.GPUCall, b box, coords, sorted, order tensor.Buffer) {
	n := order.Len()
	// Whole axes, from z up, are packed into as few 32-bit keys as they fit.
	widths, factors, values := []int{0}, [][4]uint32{{}}, uint64(1)
	for axis := 3; axis >= 0; axis-- {
		length := uint64(uint32(b[1][axis])-uint32(b[0][axis])) + 1
		if length > 1<<32/values {
			widths, factors, values = append(widths, 0), append(factors, [4]uint32{}), 1
		}
		if last := len(widths) - 1; length > 1 {
			factors[last][axis], values = uint32(values), values*length
			widths[last] = bits.Len64(values - 1)
		}
	}
	s := prim.QueueOn(c).NewEmptySorter(order, n, widths...)
	for i, f := range factors {
		c.LaunchThreads(gpu.SiteKeys, n, s.Keys, coords, s.Rows, n, i == 0,
			b[0][0], f[0], b[0][1], f[1], b[0][2], f[2], b[0][3], f[3])
		s.Sort(widths[i])
	}
	c.LaunchThreads(gpu.GatherSites, n, sorted, coords, order, n)
}
