package quant

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/kiln/kiln/internal/half"
)

// The reasons why values cannot be quantised.
var (
	ErrNotFinite = errors.New("got NaN or Inf")
	ErrOverflow  = errors.New("the scale of a block overflows float16")
)

// These are bits of floats.
const (
	SignBit      = 1 << 31
	Infinity     = 0x7f800000
	HalfInfinity = 0x7c00
	// Tiny is 2^-100. A block with nothing as large counts as zeros, which keeps
	// subnormal numbers, and reciprocals that overflow, out of the arithmetic.
	Tiny = (127 - 100) << 23
)

// largest returns the bits of the greatest magnitude: at least Infinity if any
// value is not finite.
func largest(x []float32) (bits uint32) {
	for _, v := range x {
		bits = max(bits, math.Float32bits(v)&^SignBit)
	}
	return bits
}

func putHalf(dst []byte, x float32) error {
	h := half.F16(x)
	if h&HalfInfinity == HalfInfinity {
		return ErrOverflow
	}
	binary.LittleEndian.PutUint16(dst, h)
	return nil
}

// symmetric fills codes with x over a scale that takes the greatest magnitude to
// 127, rounding halves away from zero, and returns the scale.
func symmetric(codes []byte, x []float32) (float32, error) {
	top := largest(x)
	if top >= Infinity {
		return 0, ErrNotFinite
	}
	var d, inverse float32
	if top >= Tiny {
		d = math.Float32frombits(top) / 127
		inverse = 1 / d
	}
	for i, v := range x {
		scaled := float64(float32(v * inverse)) // the inner conversion forbids fusing
		codes[i] = byte(int32(scaled + math.Copysign(0.5, scaled)))
	}
	return d, nil
}

func encodeInt8(dst []byte, x []float32) error {
	d, err := symmetric(dst[4:], x)
	binary.LittleEndian.PutUint32(dst, math.Float32bits(d))
	return err
}

func encodeQ8(dst []byte, x []float32) error {
	d, err := symmetric(dst[2:], x)
	if err != nil {
		return err
	}
	return putHalf(dst, d)
}

func encodeQ4(dst []byte, x []float32) error { return encodeBiased(dst, x, 8) }
func encodeQ5(dst []byte, x []float32) error { return encodeBiased(dst, x, 16) }

// encodeBiased takes the first value of the greatest magnitude to -bias.
func encodeBiased(dst []byte, x []float32, bias int32) error {
	top, first := largest(x), 0
	if top >= Infinity {
		return ErrNotFinite
	}
	for math.Float32bits(x[first])&^SignBit != top {
		first++
	}
	d, inverse := x[first]/float32(-bias), 0.0
	if top >= Tiny {
		inverse = float64(1 / d)
	}
	// The product is exact in float64, so it does not matter whether it is fused.
	code := func(v float32) uint32 {
		return uint32(min(int32(float32(float64(v)*inverse+(float64(bias)+0.5))), 2*bias-1))
	}
	var fifths uint32
	for i := range 16 {
		low, high := code(x[i]), code(x[16+i])
		dst[len(dst)-16+i], fifths = byte(low&15|high<<4), fifths|low>>4<<i|high>>4<<(16+i)
	}
	if bias > 8 {
		binary.LittleEndian.PutUint32(dst[2:], fifths)
	}
	return putHalf(dst, d)
}
