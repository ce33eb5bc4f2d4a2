package sparse

import (
	"math"

	"github.com/kiln/kiln/internal/gpuops"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

var (
	scanKernels = []*kernel.Kernel{gpuops.ScanBlocks, gpuops.AddBlockTotals}
	sortKernels = append([]*kernel.Kernel{gpuops.CountDigits, gpuops.ScatterDigits}, scanKernels...)
	siteKernels = append([]*kernel.Kernel{gpuops.SiteBounds, gpuops.Iota, gpuops.SiteKeys, gpuops.GatherSites}, sortKernels...)
)

// scanOnGPU replaces each of the first n values by the sum of those before it,
// and returns a buffer that holds the sum of them all.
func scanOnGPU(c *tensor.GPUCall, values tensor.Buffer, n int) tensor.Buffer {
	blocks := ceilDiv(n, gpuops.ScanBlock)
	totals := c.Scratch(tensor.Uint32, blocks)
	c.Launch(gpuops.ScanBlocks, blocks, values, totals, n)
	if blocks == 1 {
		return totals
	}
	sum := scanOnGPU(c, totals, blocks)
	c.Launch(gpuops.AddBlockTotals, blocks, values, totals, n)
	return sum
}

// gpuSorter sorts rows by 32-bit keys, stably, from one pair of buffers to the other.
type gpuSorter struct {
	c           *tensor.GPUCall
	n           int
	keys, rows  [2]tensor.Buffer // [0] holds the current ones
	digitCounts tensor.Buffer
}

// newGPUSorter starts with the rows in their own order, and arranges for them
// to end in result after keys of the given widths have been sorted by.
func newGPUSorter(c *tensor.GPUCall, result tensor.Buffer, widths ...int) *gpuSorter {
	n := result.Len()
	s := &gpuSorter{c: c, n: n, rows: [2]tensor.Buffer{result}}
	if len(widths) > 0 {
		s.keys = [2]tensor.Buffer{c.Scratch(tensor.Uint32, n), c.Scratch(tensor.Uint32, n)}
		s.rows[1] = c.Scratch(tensor.Int32, n)
		s.digitCounts = c.Scratch(tensor.Uint32, 1<<gpuops.DigitBits, ceilDiv(n, gpuops.SortBlock))
	}
	for _, width := range widths {
		for range ceilDiv(width, gpuops.DigitBits) {
			s.swap()
		}
	}
	c.LaunchThreads(gpuops.Iota, n, s.rows[0], n)
	return s
}

func (s *gpuSorter) swap() {
	s.keys[0], s.keys[1], s.rows[0], s.rows[1] = s.keys[1], s.keys[0], s.rows[1], s.rows[0]
}

// sort orders the rows by the low bits of the current keys.
func (s *gpuSorter) sort(width int) {
	blocks := ceilDiv(s.n, gpuops.SortBlock)
	for shift := 0; shift < width; shift += gpuops.DigitBits {
		s.c.Launch(gpuops.CountDigits, blocks, s.digitCounts, s.keys[0], s.n, shift)
		scanOnGPU(s.c, s.digitCounts, s.digitCounts.Len())
		s.c.Launch(gpuops.ScatterDigits, blocks, s.keys[1], s.rows[1], s.keys[0], s.rows[0], s.digitCounts, s.n, shift)
		s.swap()
	}
}

// sortSitesOnGPU is sortSites, but returns the sites' box.
func sortSitesOnGPU(c *tensor.GPUCall, coords, sorted, order tensor.Buffer) box {
	type survey struct {
		box      box
		unsorted int32
	}
	n := order.Len()
	found := c.Upload(tensor.ArrayOf(mem.Cast[int32]([]survey{{box: emptyBox}})))
	c.LaunchThreads(gpuops.SiteBounds, n, found, coords, n)
	result := mem.Cast[survey](c.Download(found).Data)[0]
	b := result.box

	// Whole axes, from z up, are packed into as few 32-bit keys as they fit.
	var widths []int
	var factors [][4]uint32
	for axis := 3; axis >= 0 && result.unsorted != 0; axis-- {
		if b.bits(axis) == 0 {
			continue
		}
		if len(widths) == 0 || widths[len(widths)-1]+b.bits(axis) > 32 {
			widths, factors = append(widths, 0), append(factors, [4]uint32{})
		}
		last := len(widths) - 1
		factors[last][axis] = 1 << widths[last]
		widths[last] += b.bits(axis)
	}
	s := newGPUSorter(c, order, widths...)
	for i, f := range factors {
		c.LaunchThreads(gpuops.SiteKeys, n, s.keys[0], coords, s.rows[0], n,
			b[0][0], f[0], b[0][1], f[1], b[0][2], f[2], b[0][3], f[3])
		s.sort(widths[i])
	}
	c.LaunchThreads(gpuops.GatherSites, n, sorted, coords, order, n)
	return b
}

// firstFault launches a kernel that takes a buffer for the least faulty
// position, then args. It returns that position, or -1.
func firstFault(c *tensor.GPUCall, k *kernel.Kernel, threads int, args ...any) int {
	fault := c.Upload(tensor.ArrayOf([]int32{math.MaxInt32}))
	c.LaunchThreads(k, threads, append([]any{fault}, args...)...)
	if at := tensor.Elements[int32](c.Download(fault))[0]; at != math.MaxInt32 {
		return int(at)
	}
	return -1
}
