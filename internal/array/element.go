package array

import (
	"math"

	"github.com/kiln/kiln/internal/mem"
)

// This file reads and writes one element of any type, slowly, for references.

// IsSigned reports whether d is a type of signed integers.
func IsSigned(d DType) bool { return d == Int8 || d == Int16 || d == Int32 || d == Int64 }

// IsHalf reports whether d is one of the 16-bit floats.
func IsHalf(d DType) bool { return d == Float16 || d == BFloat16 }

// Round returns x in the precision of a float type. The 16-bit types are
// reached through float32.
func Round(d DType, x float64) float64 {
	switch d {
	case Float32:
		return float64(float32(x))
	case Float16:
		return float64(NewF16(float32(x)).Float32())
	case BFloat16:
		return float64(NewBF16(float32(x)).Float32())
	default:
		return x
	}
}

// FloatAt returns an element of a float array.
func FloatAt(a Array, i int) float64 {
	switch a.DType {
	case Float32:
		return float64(mem.Cast[float32](a.Data)[i])
	case Float16:
		return float64(mem.Cast[F16](a.Data)[i].Float32())
	case BFloat16:
		return float64(mem.Cast[BF16](a.Data)[i].Float32())
	default:
		return mem.Cast[float64](a.Data)[i]
	}
}

// IntegerAt returns an element of any other array; a uint64 keeps its bits.
func IntegerAt(a Array, i int) int64 {
	switch a.DType {
	case Int8:
		return int64(int8(a.Data[i]))
	case Uint8, Bool:
		return int64(a.Data[i])
	case Int16:
		return int64(mem.Cast[int16](a.Data)[i])
	case Uint16:
		return int64(mem.Cast[uint16](a.Data)[i])
	case Int32:
		return int64(mem.Cast[int32](a.Data)[i])
	case Uint32:
		return int64(mem.Cast[uint32](a.Data)[i])
	default:
		return mem.Cast[int64](a.Data)[i]
	}
}

// SetInteger keeps the low bits of v in an array that is not of floats.
func SetInteger(a Array, i int, v int64) {
	switch a.DType.Size() {
	case 1:
		a.Data[i] = byte(v)
	case 2:
		mem.Cast[int16](a.Data)[i] = int16(v)
	case 4:
		mem.Cast[int32](a.Data)[i] = int32(v)
	default:
		mem.Cast[int64](a.Data)[i] = v
	}
}

// SetFloat stores x in an array of any type, by the rules of a cast.
func SetFloat(a Array, i int, x float64) {
	switch a.DType {
	case Float32:
		mem.Cast[float32](a.Data)[i] = float32(x)
	case Float64:
		mem.Cast[float64](a.Data)[i] = x
	case Float16:
		mem.Cast[F16](a.Data)[i] = NewF16(float32(x))
	case BFloat16:
		mem.Cast[BF16](a.Data)[i] = NewBF16(float32(x))
	case Bool:
		a.Data[i] = 0
		if x != 0 {
			a.Data[i] = 1
		}
	default:
		SetInteger(a, i, Saturate(a.DType, x))
	}
}

// Saturate drops the fraction of x and clamps it to an integer type.
func Saturate(d DType, x float64) int64 {
	bits, least := 8*d.Size(), 0.0
	if IsSigned(d) {
		bits--
		least = -math.Ldexp(1, bits)
	}
	switch {
	case math.IsNaN(x):
		return 0
	case x >= math.Ldexp(1, bits):
		return int64(uint64(math.MaxUint64) >> (64 - bits))
	case x <= least:
		return int64(least)
	case x < 0:
		return int64(x)
	}
	return int64(uint64(x))
}

// Slice returns elements start to end, as a vector with no shape.
func Slice(a Array, start, end int) Array {
	return Array{Spec{DType: a.DType}, a.Data[start*a.DType.Size() : end*a.DType.Size()]}
}
