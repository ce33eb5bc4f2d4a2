package gemm

import (
	"fmt"
	"testing"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/testing/fence"
)

func TestKernelsStayInsideTheirBuffers(t *testing.T) {
	const most = 80 // past the widest panel and a vector
	fence.Watch(t, tiers, &narrowFormats, "avx2BytesToInt16")
	fence.Sweep(t, "float32", cpu.Tiers(), most, true, fencedMatMul[float32])
	fence.Sweep(t, "float64", cpu.Tiers(), most, true, fencedMatMul[float64])
	for of, table := range narrowFormats {
		formats := table.All()
		for _, f := range formats {
			if f.forSmallPairs != nil {
				formats = append(formats, f.forSmallPairs)
			}
		}
		fence.Sweep(t, fmt.Sprint("narrow type ", of), formats, most, true, func(a *fence.Arena, f *wordFormat, n int) {
			fencedNarrowMatMul(a, NarrowType(of), f, n)
		})
	}
}

// heights have every short strip, after whole strips of 6 and of 8 and after none.
var heights = []int{15, 11, 1, 26, 7}

func fencedMatMul[T cpu.Float](a *fence.Arena, name cpu.Tier, n int) {
	for layout := range 5 {
		rows, depth := heights[(layout+n/2)%len(heights)], 1+(n+layout)%11
		if layout == 4 {
			rows, depth = 1, gemvDepth
		}
		g := &MatMul[T]{
			Problem: Problem{Tier: name, M: rows, N: n, K: depth, TransA: layout&1 != 0, TransB: layout&2 != 0, Activation: activation.Kind(n % 2)},
			A:       fence.Floats[T](a, rows*depth), B: fence.Floats[T](a, depth*n), Bias: fence.Floats[T](a, n), C: fence.Make[T](a, rows*n),
		}
		_ = g.Run(nil, fence.Make[T](a, g.Plan(1)))
		fence.Near(a, "product", g.C, 0, fence.Tiny)
	}
}

func fencedNarrowMatMul(a *fence.Arena, of NarrowType, f *wordFormat, n int) {
	operand := func(n int) []byte {
		if of == Int8 {
			return fence.Fill(a, n, func(int) byte { return byte(int8(a.Uint32()) >> 1) })
		}
		return mem.Cast[byte](fence.Halves(a, n, of == BFloat16))
	}
	for i := range 2 {
		rows, depth, layout := heights[i+n%2*2], 1+(n+7*i)%37, n/2+i
		g := &NarrowMatMul{
			Problem: Problem{Tier: f.tier, M: rows, N: n, K: depth, TransA: layout&1 != 0, TransB: layout&2 != 0},
			Type:    of, A: operand(rows * depth), B: operand(depth * n),
		}
		g.C = fence.Make[byte](a, rows*n*g.resultSize())
		if of != Int8 {
			g.Bias = fence.Floats[float32](a, n)
		}
		_ = g.Run(nil, fence.Make[uint32](a, g.planWith(f, 1)))
		if of == Int8 {
			fence.Exact(a, "int8 product", g.C)
		} else {
			fence.NearHalves(a, "16-bit product", mem.Cast[uint16](g.C), of == BFloat16)
		}
	}
}
