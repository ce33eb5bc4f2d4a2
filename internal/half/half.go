// Package half converts between float32 and the two 16-bit float formats.
// Every narrowing rounds once, to nearest with ties to even.
package half

import (
	"math"

	"github.com/x448/float16"
)

// F16 returns the bits of the IEEE binary16 nearest to x.
func F16(x float32) uint16 { return float16.Fromfloat32(x).Bits() }

// FromF16 returns the value of binary16 bits.
func FromF16(h uint16) float32 { return float16.Frombits(h).Float32() }

// BF16 returns the bits of the bfloat16 nearest to x.
func BF16(x float32) uint16 {
	b := math.Float32bits(x)
	if b&^(1<<31) > 0x7f800000 {
		return uint16(b>>16) | 0x40 // rounding could carry a NaN into Inf or zero
	}
	return uint16((b + 0x7fff + b>>16&1) >> 16)
}

// FromBF16 returns the value of bfloat16 bits.
func FromBF16(h uint16) float32 { return math.Float32frombits(uint32(h) << 16) }
