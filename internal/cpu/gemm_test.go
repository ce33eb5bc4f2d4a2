package cpu

import (
	"slices"
	"testing"
)

func TestBlocksCoverTheColumnsEvenly(t *testing.T) {
	for _, name := range Tiers() {
		for n := 1; n < 3000; n += 1 + n/40 {
			for _, threads := range []int{1, 2, 3, 16} {
				g := &Gemm[float32]{Kernels: KernelsFor[float32](name), M: 256, N: n, K: 1024}
				g.Plan(threads)
				var widths []int
				for block := range g.blocksN {
					widths = append(widths, g.firstColumn(block+1)-g.firstColumn(block))
				}
				panel := g.Kernels.panelWidth()
				if slices.Min(widths) < max(0, n/g.blocksN-panel) || slices.Max(widths) > ceilDiv(n, g.blocksN)+panel {
					t.Fatalf("%s: %d columns on %d threads are cut into %v", name, n, threads, widths)
				}
			}
		}
	}
}
