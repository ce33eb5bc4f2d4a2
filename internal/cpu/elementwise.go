package cpu

import (
	"math"
	"math/bits"
)

// maxLanes is the most elements in any tier's vector.
const maxLanes = 16

// Add sets dst[i] = x[i] + y[i]. As with ReLU and Sigmoid, dst may be an input.
func (k *Kernels[T]) Add(dst, x, y []T) {
	x, y = x[:len(dst)], y[:len(dst)]
	whole := k.wholeVectors(len(dst))
	k.add(dst, x, y, whole)
	for i := whole; i < len(dst); i++ {
		dst[i] = x[i] + y[i]
	}
}

// ReLU sets dst[i] = max(0, x[i]). NaN stays NaN.
func (k *Kernels[T]) ReLU(dst, x []T) { k.mapPadded(dst, x, k.relu) }

// Sigmoid sets dst[i] = 1 / (1 + exp(-x[i])), to within 8 roundings or the
// smallest normal number.
func (k *Kernels[T]) Sigmoid(dst, x []T) {
	if k.sigmoid == nil {
		for i, v := range x[:len(dst)] {
			dst[i] = T(Sigmoid(float64(v)))
		}
		return
	}
	k.mapPadded(dst, x, func(dst, x []T, n int) { k.sigmoid(dst, x, k.sigmoidConstants, n) })
}

// Sigmoid returns 1 / (1 + exp(-x)), in a form that cannot overflow.
func Sigmoid(x float64) float64 {
	t := math.Exp(-math.Abs(x))
	if x < 0 {
		return t / (1 + t)
	}
	return 1 / (1 + t)
}

func (k *Kernels[T]) wholeVectors(n int) int { return n &^ (k.Lanes - 1) }

// vectors returns how many whole vectors n elements make.
func (k *Kernels[T]) vectors(n int) int { return n >> bits.TrailingZeros(uint(k.Lanes)) }

// roundUp returns n rounded up to whole vectors.
func (k *Kernels[T]) roundUp(n int) int { return k.wholeVectors(n + k.Lanes - 1) }

// mapPadded runs a kernel that takes only whole vectors.
func (k *Kernels[T]) mapPadded(dst, x []T, kernel func(dst, x []T, n int)) {
	x = x[:len(dst)]
	whole := k.wholeVectors(len(dst))
	kernel(dst, x, whole)
	if whole < len(dst) {
		var buffer [maxLanes]T
		last := onStack(buffer[:])
		copy(last, x[whole:])
		kernel(last, last, k.Lanes)
		copy(dst[whole:], last)
	}
}
