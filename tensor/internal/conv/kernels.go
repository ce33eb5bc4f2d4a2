// Package conv is dense convolution and pooling on the CPU, in PyTorch's layout.
//
// A task stages a block of the input, with its padding, so that what a tap reads for all of the
// block's windows is one run of elements. A convolution is then a matmul of packed weights by
// runs at known offsets, whose vectors lie along the output's pixels.
package conv

import (
	"unsafe"

	"github.com/kiln/kiln/internal/cpu"
)

// kernels is one tier's kernels for one element type.
type kernels[T cpu.Float] struct {
	lanes  int
	strips []strip[T] // ever shorter, down to one row

	copyRows [3]rowCopy[T] // by the step along a row; nil where plain Go does the job

	halve, halveGradient halving[T] // or nil
}

// halving is a 2×2 max pool of some pairs of rows, whose width is even and at least 8. It sets
// pooled and ignores dx, or for the gradient sets dx from the gradient in pooled.
type halving[T cpu.Float] func(dx, x, pooled *T, pairs, width int)

// rowCopy takes at least 4 columns. Its strides are in bytes.
type rowCopy[T cpu.Float] func(dst, src *T, rows, cols, dstStride, srcStride int)

// strip is the tiles for so many output channels: ever narrower, down to one vector.
type strip[T cpu.Float] struct {
	rows  int
	tiles []tile[T]
}

// tile is a kernel. Its offsets and strides are in bytes, and the generator gives the Go that it stands for.
type tile[T cpu.Float] struct {
	vectors int
	run     func(c, a, b, bias, residual, limits *T, offsets *uint32, panels, k, cStride, ahead, pace, flags int)
}

// The bits of a tile's flags.
const (
	resume = 1 << iota
	addBias
	addResidual
	clamp
)

type tier struct {
	f32 kernels[float32]
	f64 kernels[float64]

	evaluate, interpolate transform // Winograd's, of the input and to the output
}

// The generated files add the other tiers.
var tiers = cpu.NewTable(&tier{portableKernels[float32](), portableKernels[float64](), portableTransform(inputTransform), portableTransform(outputTransform)})

func kernelsFor[T cpu.Float](name cpu.Tier) *kernels[T] {
	t := tiers.For(name)
	return cpu.OfType[kernels[T]](&t.f32, &t.f64)
}

// stripFor returns the tallest strip that so many rows fill.
func (k *kernels[T]) stripFor(rows int) *strip[T] {
	i := 0
	for k.strips[i].rows > rows {
		i++
	}
	return &k.strips[i]
}

const portableLanes = 4

func portableKernels[T cpu.Float]() kernels[T] {
	return kernels[T]{lanes: portableLanes, strips: []strip[T]{{2, []tile[T]{{1, portableTile[T](2)}}}, {1, []tile[T]{{1, portableTile[T](1)}}}}}
}

func portableTile[T cpu.Float](rows int) func(c, a, b, bias, residual, limits *T, offsets *uint32, panels, k, cStride, ahead, pace, flags int) {
	size := cpu.SizeOf[T]()
	at := func(base *T, bytes int) *T { return (*T)(unsafe.Add(unsafe.Pointer(base), bytes)) }
	vector := func(base *T, bytes int) *[portableLanes]T {
		return (*[portableLanes]T)(unsafe.Pointer(at(base, bytes)))
	}
	return func(c, a, b, bias, residual, limits *T, offsets *uint32, panels, k, cStride, _, _, flags int) {
		for col := 0; col < panels*portableLanes*size; col += portableLanes * size {
			sums := sumProducts(unsafe.Slice(a, k*rows), rows, unsafe.Add(unsafe.Pointer(b), col), unsafe.Slice(offsets, k))
			for row := range rows {
				for j, v := range sums[row] {
					if flags&resume != 0 {
						v += vector(c, row*cStride+col)[j]
					}
					if flags&addBias != 0 {
						v += *at(bias, row*size)
					}
					if flags&addResidual != 0 {
						v += vector(residual, row*cStride+col)[j]
					}
					if flags&clamp != 0 {
						v = min(*at(limits, size), max(*limits, v))
					}
					vector(c, row*cStride+col)[j] = v
				}
			}
		}
	}
}

// sumProducts converts each product explicitly, which stops the compiler from fusing some and not others.
func sumProducts[T cpu.Float](weights []T, rows int, pixels unsafe.Pointer, offsets []uint32) [2][portableLanes]T {
	var s0, s1, s2, s3, t0, t1, t2, t3 T
	for p, offset := range offsets {
		u, v, x := weights[p*rows], weights[p*rows+rows-1], (*[portableLanes]T)(unsafe.Add(pixels, offset))
		s0, t0 = s0+T(u*x[0]), t0+T(v*x[0])
		s1, t1 = s1+T(u*x[1]), t1+T(v*x[1])
		s2, t2 = s2+T(u*x[2]), t2+T(v*x[2])
		s3, t3 = s3+T(u*x[3]), t3+T(v*x[3])
	}
	return [2][portableLanes]T{{s0, s1, s2, s3}, {t0, t1, t2, t3}}
}
