package cpu

import (
	"github.com/kiln/kiln/internal/half"
	"github.com/kiln/kiln/internal/mem"
)

// Widen converts the bits of float16, or of bfloat16, to float32.
func Widen(tier Tier, dst []float32, src []uint16, bfloat16 bool) {
	k := moves.For(tier)
	dst = dst[:len(src)]
	if bfloat16 {
		done := k.fromBF16.convert(mem.Cast[byte](dst), mem.Cast[byte](src), len(src))
		for i := done; i < len(src); i++ {
			dst[i] = half.FromBF16(src[i])
		}
		return
	}
	done := 0
	if k.fromF16 != nil && len(src) >= f16Lanes {
		k.fromF16(dst, src[:len(src)&^(f16Lanes-1)])
		if last := len(src) - f16Lanes; last%f16Lanes > 0 {
			k.fromF16(dst[last:], src[last:])
		}
		done = len(src)
	}
	for i := done; i < len(src); i++ {
		dst[i] = half.FromF16(src[i])
	}
}

// Narrow is the reverse of Widen, and rounds to nearest even.
func Narrow(tier Tier, dst []uint16, src []float32, bfloat16 bool) {
	k := moves.For(tier)
	dst = dst[:len(src)]
	if bfloat16 {
		done := k.toBF16.convert(mem.Cast[byte](dst), mem.Cast[byte](src), len(src))
		for i := done; i < len(src); i++ {
			dst[i] = half.BF16(src[i])
		}
		return
	}
	done := 0
	if k.toF16 != nil && len(src) >= f16Lanes {
		k.toF16(dst, src[:len(src)&^(f16Lanes-1)])
		if last := len(src) - f16Lanes; last%f16Lanes > 0 {
			k.toF16(dst[last:], src[last:])
		}
		done = len(src)
	}
	for i := done; i < len(src); i++ {
		dst[i] = half.F16(src[i])
	}
}

// f16Lanes is the elements that fromF16 and toF16 take at a time.
const f16Lanes = 8

type bfloat16Kernel struct {
	run       func(dst, a, b, c *byte, constants []uint32, n int)
	constants []uint32
}

// convert does the whole vectors of n elements, and returns how many elements that is.
func (k *bfloat16Kernel) convert(dst, src []byte, n int) int {
	n &^= MaxLanes - 1
	if k.run == nil || n == 0 {
		return 0
	}
	k.run(&dst[0], &src[0], nil, nil, k.constants, n)
	return n
}
