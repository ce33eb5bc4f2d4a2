package forces

import (
	"testing"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/testing/fence"
)

func TestKernelsStayInsideTheirBuffers(t *testing.T) {
	fence.Watch(t, tiers)
	fence.Sweep(t, "forces", cpu.Tiers(), 80, true, func(a *fence.Arena, tier cpu.Tier, n int) {
		axes, count := 1+n%3, n
		if n == 80 {
			count = MaxRun
		}
		others := Points{fence.Make[float32](a, axes*(count+Slack)), axes, count + Slack}
		for axis := range axes {
			copy(others.Plane(axis), fence.Floats[float32](a, count))
		}
		runs := fence.Of(a, Run{0, int32(count)}, Run{int32(count), 0}, Run{int32(count / 2), int32(count - count/2)})
		sums := fence.Floats[float32](a, len(runs)*axes)
		adder := NewAdder(tier, Law{A: 1.5, B: 0.9, Offset: 1.8, Softening: Softening, Times: 1})
		adder.Add(sums, fence.Floats[float32](a, len(sums)), runs, others, &fence.Make[[Space]float32](a, 1)[0])
		if a.Special == fence.Plain || a.Special == fence.Denormal { // a layout's positions are finite
			fence.Near(a, "sums", sums, 1e-5, 1e-5*float64(count))
		}
	})
	fence.Sweep(t, "active edges", cpu.Tiers(), 80, false, func(a *fence.Arena, tier cpu.Tier, n int) {
		if n == 80 {
			n = MaxRun
		}
		rates := fence.Fill(a, n, func(int) uint32 { return min(a.Uint32N(2*FullRate), FullRate) })
		columns := fence.Fill(a, n, func(int) int32 { return a.Int32() })
		marks := &fence.Make[Marks](a, 1)[0]
		fence.Exact(a, "ends", ListActive(tier, fence.Make[int32](a, n), marks, columns, rates, a.Uint32()))
		fence.Exact(a, "marks", marks[:n/markGroup+1])
	})
	fence.Sweep(t, "move", cpu.Tiers(), 80, false, func(a *fence.Arena, tier cpu.Tier, n int) {
		gradients, means, squares := fence.Floats[float32](a, n), fence.Floats[float32](a, n), fence.Fill(a, n, func(int) float32 { return a.Float32() })
		(&Adam{0.5, 0.5, 0.9, 0.1, 0.3, 1e-7}).Move(tier, gradients, fence.Floats[float32](a, n), means, squares)
		fence.Exact(a, "positions", gradients)
		fence.Exact(a, "means", means)
		fence.Exact(a, "squares", squares)
	})
	fence.Sweep(t, "spmm", cpu.Tiers(), 40, true, func(a *fence.Arena, tier cpu.Tier, n int) {
		vectors := func() [][4]float32 { return mem.Cast[[4]float32](fence.Floats[float32](a, 4*n)) }
		y := vectors()
		offsets := fence.Fill(a, n+1, func(i int) int32 { return int32(i * (i - 1) / 2) })
		columns := fence.Fill(a, int(offsets[n]), func(int) int32 { return a.Int32N(int32(n)) })
		SpMM(tier, y, vectors(), vectors(), offsets, columns, fence.Floats[float32](a, len(columns)), [3]float32{2, 3, -1})
		fence.Near(a, "rows", mem.Cast[float32](y), 0, 1e-35)
	})
}
