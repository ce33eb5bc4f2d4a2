package cpu

import (
	"github.com/kiln/kiln/internal/half"
	"github.com/kiln/kiln/internal/mem"
)

// Widen converts float16 bits, or with brain bfloat16 bits, to float32.
func Widen(name Tier, dst []float32, src []uint16, brain bool) {
	dst = dst[:len(src)]
	if brain {
		done := bfloatKernels[name.lookup().name].widen.convert(mem.Cast[byte](dst), mem.Cast[byte](src), len(src))
		for i := done; i < len(src); i++ {
			dst[i] = half.FromBF16(src[i])
		}
		return
	}
	done := 0
	if widen := name.lookup().widen; widen != nil && len(src) >= halfLanes {
		done = len(src) &^ (halfLanes - 1)
		widen(dst, src[:done])
	}
	for i := done; i < len(src); i++ {
		dst[i] = half.FromF16(src[i])
	}
}

// Narrow is the reverse of Widen, and rounds to nearest even.
func Narrow(name Tier, dst []uint16, src []float32, brain bool) {
	dst = dst[:len(src)]
	if brain {
		done := bfloatKernels[name.lookup().name].narrow.convert(mem.Cast[byte](dst), mem.Cast[byte](src), len(src))
		for i := done; i < len(src); i++ {
			dst[i] = half.BF16(src[i])
		}
		return
	}
	done := 0
	if narrow := name.lookup().narrow; narrow != nil && len(src) >= halfLanes {
		done = len(src) &^ (halfLanes - 1)
		narrow(dst, src[:done])
	}
	for i := done; i < len(src); i++ {
		dst[i] = half.F16(src[i])
	}
}

// halfLanes is the elements that a tier's widen and narrow take at a time.
const halfLanes = 8
