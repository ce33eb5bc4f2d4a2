package conv

import (
	"errors"
	"testing"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/internal/testing/fence"
)

// fencedHost runs on one thread, with its scratch space against guard pages.
type fencedHost struct {
	arena *fence.Arena
	tier  cpu.Tier
}

func (h fencedHost) Tier() cpu.Tier { return h.tier }
func (fencedHost) Threads() int     { return 1 }
func (fencedHost) Mark() [2]int     { return [2]int{} }
func (fencedHost) Release([2]int)   {}

func (h fencedHost) Scratch(bytes int) []byte {
	return mem.Cast[byte](fence.Make[uint64](h.arena, ints.CeilDiv(bytes, 8)))[:bytes]
}

func (fencedHost) ParallelFor(n, grain int, body func(worker, start, end int)) {
	_ = par.For(nil, 1, n, grain, body)
}

func TestKernelsStayInsideTheirBuffers(t *testing.T) {
	fence.Watch(t, tiers)
	fence.Sweep(t, "float32", cpu.Tiers(), 40, true, fencedConvolution[float32])
	fence.Sweep(t, "float64", cpu.Tiers(), 40, true, fencedConvolution[float64])
	fence.Sweep(t, "Winograd", cpu.Tiers(), 24, false, fencedWinograd)
	fence.Sweep(t, "pool", cpu.Tiers(), 20, false, fencedPool)
}

func fencedPool(a *fence.Arena, name cpu.Tier, n int) {
	h, g := fencedHost{a, name}, Geometry{Unit, {4, 2, 2, 0, 1, 2}, {2 * n, n, 2, 0, 1, 2}}
	x, y, dx := fence.Floats[float32](a, g.pixels()), fence.Make[float32](a, g.windows()), fence.Make[float32](a, g.pixels())
	Pool(h, g, y, x, true)
	MaxPoolGradient(h, g, dx, x, y, nil) // which finite values do not call
	fence.Near(a, "gradient", dx, 0, 0)
}

// fencedConvolution has output channels for every strip, and as n grows pixels for every tile.
func fencedConvolution[T cpu.Float](a *fence.Arena, name cpu.Tier, n int) {
	for _, outs := range []int{11, 2} {
		h, stride, rows := fencedHost{a, name}, 1+n%2, 1+n%7
		p := Problem{Geometry{Unit, {rows, rows, 1, -1, 1, 3}, {(n-1)*stride + 1, n, stride, -1, 1, 3}}, 1, 1, 1, outs}
		x, y, packed := fence.Floats[T](a, p.pixels()), fence.Make[T](a, outs*p.windows()), fence.Make[T](a, p.WeightsLen())
		Pack(h, &p, packed, fence.Floats[T](a, len(packed)))
		e := Epilogue[T]{fence.Floats[T](a, outs), fence.Floats[T](a, len(y)), activation.ReLU6.Function()}
		if err := Forward(h, p, y, x, packed, e); err != nil {
			panic(err)
		}
		fence.Near(a, "convolution", y, 0, fence.Tiny)
	}
}

// fencedWinograd has ragged tiles and channels, and as n grows more than one block.
func fencedWinograd(a *fence.Arena, name cpu.Tier, n int) {
	h, rows, cols := fencedHost{a, name}, 9+n%7, 9+5*n
	p := Problem{Geometry{Unit, {rows, rows, 1, -1, 1, 3}, {cols, cols, 1, -1, 1, 3}}, 1, 1, 24 + n, 16 + n}
	x, y, packed := fence.Floats[float32](a, p.In*p.pixels()), fence.Make[float32](a, p.Out*p.windows()), fence.Make[float32](a, p.WinogradLen())
	PackWinograd(h, &p, packed, fence.Floats[float32](a, 9*p.In*p.Out))
	e := Epilogue[float32]{fence.Floats[float32](a, p.Out), fence.Floats[float32](a, len(y)), activation.ReLU6.Function()}
	if err := Winograd(h, p, y, x, packed, e, func(int) error { return errors.New("the numbers are too large") }); err != nil {
		panic(err)
	}
	fence.Near(a, "convolution", y, 0, 1e-3) // of sums near 10, whose terms the tiers round differently
}
