package cpu

// Tier names an instruction set that there are kernels for.
type Tier string

// The tiers.
const (
	AVX512   Tier = "avx512"
	AVX2     Tier = "avx2"
	NEON     Tier = "neon"
	Portable Tier = "portable"
)

// Tiers returns the tiers that this machine and build can run, fastest first.
func Tiers() []Tier {
	names := make([]Tier, len(tiers))
	for i, t := range tiers {
		names[i] = t.name
	}
	return names
}

// Float is an element type that there are kernels for.
type Float interface{ float32 | float64 }

// KernelsFor returns a tier's kernels, or the portable ones if this machine
// cannot run it.
func KernelsFor[T Float](name Tier) *Kernels[T] {
	t := name.lookup()
	if k, ok := any(t.f32).(*Kernels[T]); ok {
		return k
	}
	return any(t.f64).(*Kernels[T])
}

// Kernels is one tier's micro-kernels for one element type. In their
// arguments, strides are in bytes. The generator gives the Go that each stands for.
type Kernels[T Float] struct {
	Lanes int // elements in a vector
	tier  *tier

	tiles []tileSet[T] // for panels of 1, 2, … vectors

	training trainingKernels[T]

	// sweep, copyRows, scatter and sigmoid are nil where plain Go does the job.
	sweep    func(sums, a, b []T, n, bStride int)
	copyRows func(dst, src []T, rows, n, dstStride, srcStride, ahead int)
	scatter  func(dst, sums, bias, residual []T, order []int32, rows, n, flags int)
	add      func(dst, x, y []T, n int)
	relu     func(dst, x []T, n int)
	sigmoid  func(dst, x []T, constants []uint32, n int)

	sigmoidConstants []uint32
}

// tileSet is the kernels that multiply by a panel of one width.
type tileSet[T Float] struct {
	height int // rows in a strip, at most maxHeight
	dense  denseFunc[T]
	short  []denseFunc[T] // for the rows left over: strips of 1, 2, 4
	gather gatherFunc[T]
}

const maxHeight = 8

type (
	denseFunc[T Float]  func(c, a, b, bias []T, strips, k, cStride, aStride, bStride, flags int)
	gatherFunc[T Float] func(c, a, b []T, from, to []int32, strips, k, cStride, aStride, bStride int)
)

// The bits of a kernel's flags.
const (
	accumulate = 1 << iota
	addBias
	applyReLU
)

type tier struct {
	name Tier
	f32  *Kernels[float32]
	f64  *Kernels[float64]

	// These are nil where plain Go does the job.
	compact   func(from, to, table, counting []int32, ahead int, limit uint32) int
	bounds    func(bounds, rows []int32)
	merge     func(table, rows []int32, keys, queries []int64, step int64, p, groups, run, stride int) int
	transpose func(dst, src []uint32, bands, blocks, dstStride, srcStride int)
	widen     func(dst []float32, src []uint16)
	narrow    func(dst []uint16, src []float32)
}

var tiers = func() []*tier {
	all := append(vectorTiers(), &tier{name: Portable, f32: portableKernels[float32](), f64: portableKernels[float64]()})
	for _, t := range all {
		t.f32.tier, t.f64.tier = t, t
	}
	return all
}()

func (name Tier) lookup() *tier {
	for _, t := range tiers {
		if t.name == name {
			return t
		}
	}
	return tiers[len(tiers)-1]
}
