package vec

import (
	"slices"
	"unsafe"

	"github.com/kiln/kiln/internal/cpu"
)

// leaf is the most elements that are added without splitting them in halves.
const leaf = 1024

// Sum returns the sum of x, in an order that depends only on its length and the
// tier. No element is rounded more than 260 + log₂ n times.
func (k *Kernels[T]) Sum(x []T) T {
	if len(x) > leaf {
		half := split(len(x))
		return k.Sum(x[:half]) + k.Sum(x[half:])
	}
	if k.folds(len(x)) {
		return k.foldOne(k.sum, x, x)
	}
	var s0, s1, s2, s3 T
	for ; len(x) >= 4; x = x[4:] {
		s0, s1, s2, s3 = s0+x[0], s1+x[1], s2+x[2], s3+x[3]
	}
	for _, v := range x {
		s3 += v
	}
	return (s0 + s1) + (s2 + s3)
}

// Dot is Sum of the products of x and y.
func (k *Kernels[T]) Dot(x, y []T) T {
	y = y[:len(x)]
	if len(x) > leaf {
		half := split(len(x))
		return k.Dot(x[:half], y) + k.Dot(x[half:], y[half:])
	}
	if k.folds(len(x)) {
		return k.foldOne(k.dot, x, y)
	}
	var s0, s1, s2, s3 T
	for ; len(x) >= 4; x, y = x[4:], y[4:] {
		s0, s1, s2, s3 = s0+x[0]*y[0], s1+x[1]*y[1], s2+x[2]*y[2], s3+x[3]*y[3]
	}
	for i, v := range x {
		s3 += v * y[i]
	}
	return (s0 + s1) + (s2 + s3)
}

// Max returns the greatest element of x, which is not empty, or NaN if one is.
func (k *Kernels[T]) Max(x []T) T {
	if k.folds(len(x)) {
		return k.foldOne(k.greatest, x, x)
	}
	return slices.Max(x)
}

// Min is Max for the least element.
func (k *Kernels[T]) Min(x []T) T {
	if k.folds(len(x)) {
		return k.foldOne(k.least, x, x)
	}
	return slices.Min(x)
}

// SumRows sets each element of dst, which is not empty, to the Sum of the next n of x.
func (k *Kernels[T]) SumRows(dst, x []T, n int) {
	if n <= leaf && k.folds(n) {
		k.foldRows(k.sum, dst, x, x, n)
		return
	}
	for i := range dst {
		dst[i] = k.Sum(x[i*n:][:n])
	}
}

func (k *Kernels[T]) dotRows(dst, x, y []T, n int) {
	if n <= leaf && k.folds(n) {
		k.foldRows(k.dot, dst, x, y, n)
		return
	}
	for i := range dst {
		dst[i] = k.Dot(x[i*n:][:n], y[i*n:])
	}
}

func (k *Kernels[T]) maxRows(dst, x []T, n int) {
	if k.folds(n) {
		k.foldRows(k.greatest, dst, x, x, n)
		return
	}
	for i := range dst {
		dst[i] = slices.Max(x[i*n:][:n])
	}
}

// folds reports whether the tier's kernels take n elements.
func (k *Kernels[T]) folds(n int) bool { return k.sum != nil && n >= k.shortestFold }

func (k *Kernels[T]) foldOne(kernel foldFunc[T], x, y []T) T {
	var result [1]T
	kernel(&cpu.OnStack(result[:])[0], &x[0], &y[0], k.keep(len(x)), len(x), 1)
	return result[0]
}

func (k *Kernels[T]) foldRows(kernel foldFunc[T], dst, x, y []T, n int) {
	_, _ = x[len(dst)*n-1], y[len(dst)*n-1]
	kernel(&dst[0], &x[0], &y[0], k.keep(n), n, len(dst))
}

// lastLanes is the widest vector with no bit set, and then with all.
var lastLanes = [16]int64{8: -1, -1, -1, -1, -1, -1, -1, -1}

// keep returns a vector whose bits are set in as many of the last lanes as n elements leave over.
func (k *Kernels[T]) keep(n int) *T {
	return (*T)(unsafe.Add(unsafe.Pointer(&lastLanes[8]), (n&(k.lanes-1)-k.lanes)*cpu.SizeOf[T]()))
}

// split returns about half of n, in whole leaves.
func split(n int) int { return (n/2 + leaf - 1) &^ (leaf - 1) }

// whole returns how many of n elements fill vectors, which is none on the portable tier.
func (k *Kernels[T]) whole(n int) int { return n &^ (k.lanes - 1) }
