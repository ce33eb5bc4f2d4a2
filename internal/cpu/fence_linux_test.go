package cpu

import (
	"math"
	"os"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/kiln/kiln/internal/activation"
	"github.com/kiln/kiln/internal/mem"
)

// fenced returns n copies of a value that end at a page which faults.
func fenced[T any](t *testing.T, n int, value T) []T {
	page := os.Getpagesize()
	size := ceilDiv(n*sizeOf[T](), page) * page
	all, err := unix.Mmap(-1, 0, size+page, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_ANON|unix.MAP_PRIVATE)
	if err == nil {
		t.Cleanup(func() { _ = unix.Munmap(all) })
		err = unix.Mprotect(all[size:], unix.PROT_NONE)
	}
	if err != nil {
		t.Fatal(err)
	}
	values := mem.Cast[T](all[size-n*sizeOf[T]() : size : size])
	for i := range values {
		values[i] = value
	}
	return values
}

func wantAll[T comparable](t *testing.T, what string, n int, got []T, want T) {
	t.Helper()
	if slices.ContainsFunc(got, func(v T) bool { return v != want }) {
		t.Errorf("%s at size %d: got %v, want all %v", what, n, got, want)
	}
}

func TestKernelsStayInsideTheirBuffers(t *testing.T) {
	for _, name := range Tiers() {
		for n := 1; n <= 70; n++ {
			t.Run(string(name), func(t *testing.T) {
				floatKernelsAtSize[float32](t, name, n)
				floatKernelsAtSize[float64](t, name, n)
				integerKernelsAtSize(t, name, n)
			})
		}
	}
}

func floatKernelsAtSize[T Float](t *testing.T, name Tier, n int) {
	k, rows, depth := KernelsFor[T](name), 1+n%27, 1+n%11
	y := fenced(t, n, T(0))
	k.Add(y, fenced(t, n, T(1)), fenced(t, n, T(-3)))
	k.ReLU(y, y)
	k.Sigmoid(y, y)
	wantAll(t, "elementwise", n, y, 0.5)

	for layout := range 4 {
		g := &Gemm[T]{
			Kernels: k, M: rows, N: n, K: depth, TransA: layout&1 != 0, TransB: layout&2 != 0, Activation: activation.ReLU,
			A: fenced(t, rows*depth, T(2)), B: fenced(t, depth*n, T(3)), Bias: fenced(t, n, T(1)), C: fenced(t, rows*n, T(0)),
		}
		tasks, _, scratch := g.Plan(1)
		g.Scratch = fenced(t, scratch, T(0))
		Run(1, tasks, g)
		wantAll(t, "product", n, g.C, T(6*depth+1))
	}

	c := &Conv[T]{
		Kernels: k, Offsets: 2, In: depth, Out: n, Flat: n%2 == 0, X: fenced(t, 3*depth, T(2)), W: fenced(t, 2*depth*n, T(3)),
		Table: fenced(t, 2*rows, int32(2)), Order: fenced(t, rows, int32(0)),
		Bias: fenced(t, n, T(1)), Residual: fenced(t, rows*n, T(5)), Y: fenced(t, rows*n, T(0)),
	}
	for p := range c.Order {
		c.Order[p] = int32(p)
	}
	tasks, packed, sums, lists := c.Plan(1)
	c.Packed, c.Sums, c.Lists = fenced(t, packed, T(0)), fenced(t, sums, T(0)), fenced(t, lists, int32(math.MaxInt32))
	c.PackOffsets(0, 2)
	Run(1, tasks, c)
	wantAll(t, "convolution", n, c.Y, T(12*depth+6))

	g := &ConvGradient[T]{Kernels: k, Offsets: 2, In: depth, Out: n, X: c.X, Table: c.Table, Order: c.Order}
	tasks, partial, lists := g.Plan()
	g.Grad, g.Partial, g.Lists = fenced(t, rows*g.Stride(), T(3)), fenced(t, partial, T(9)), fenced(t, lists, int32(math.MaxInt32))
	Run(1, tasks, g)
	g.Finish(c.W, 0, 2*depth)
	wantAll(t, "weight gradient", n, c.W, T(6*rows))

	ones, moments := c.Bias, fenced(t, 2*n, T(9))
	(&ChannelAffine[T]{Centre: ones, Scale: ones, Shift: ones, Gain: ones}).Apply(k, c.Y, c.Residual, c.Residual)
	wantAll(t, "affine", n, c.Y, 10)
	k.ChannelMoments(moments, c.Y, c.Residual, ones, fenced(t, n, T(4)))
	wantAll(t, "moments", n, moments, T(9*rows))
}

func integerKernelsAtSize(t *testing.T, name Tier, n int) {
	dst := fenced(t, 9*n, uint32(0))
	Transpose(name, Matrix[uint32]{dst, 9}, Matrix[uint32]{fenced(t, 9*n, uint32(7)), n}, 9, n)
	wantAll(t, "transpose", n, dst, 7)

	halves, floats := fenced(t, n, uint16(0)), fenced(t, n, float32(0))
	Narrow(name, halves, fenced(t, n, float32(1.5)), false)
	Widen(name, floats, halves, false)
	wantAll(t, "float16", n, floats, 1.5)

	var bounds [8]int32
	Bounds(name, &bounds, fenced(t, 4*n, int32(-4)))
	wantAll(t, "bounds", n, bounds[:], -4)

	keys := fenced(t, n+MergeSlack, int64(math.MaxInt64))
	for i := range n {
		keys[i] = int64(i)
	}
	m := Merge{Keys: keys, Rows: fenced(t, len(keys), int32(5)), Queries: keys[:n], Step: int64(n), Run: 1 + n%MaxRun, Stride: n}
	m.Table = fenced(t, m.Run*n, int32(0))
	m.Find(name)
	wantAll(t, "merge", n, m.Table, -1)
}
