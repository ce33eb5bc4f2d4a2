package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/tensor"
)

// A checkpoint holds more than weights. This file says what else, and copies it with no loss.

// isScale reports whether a name is that of the scales of weights that are quantised already.
func isScale(name string) bool {
	return strings.Contains(name[strings.LastIndex(name, ".")+1:], "scale")
}

// isMask reports whether values are 0 and one other number, or reach beyond
// float16, as -Inf and -1e9 do. NaN is damage, and in no mask.
func isMask(values []float32) bool {
	const largestHalf = 65504
	var other float32
	zeros, third, huge := false, false, false
	for _, v := range values {
		switch {
		case math.IsNaN(float64(v)):
			return false
		case v == 0:
			zeros = true
		case other == 0:
			other = v
		case v != other:
			third = true
		}
		huge = huge || math.Abs(float64(v)) > largestHalf
	}
	return huge || zeros && other != 0 && !third
}

// copyBuffer returns an array with its values unchanged. GGUF has no bools or
// unsigned integers, so those get the narrowest signed type that holds them.
func copyBuffer(a tensor.Array) (gguf.Tensor, error) {
	switch a.DType {
	case tensor.Bool, tensor.Uint8:
		return asSigned(a.Data, a.Shape)
	case tensor.Uint16:
		return asSigned(tensor.Elements[uint16](a), a.Shape)
	case tensor.Uint32:
		return asSigned(tensor.Elements[uint32](a), a.Shape)
	case tensor.Uint64:
		return asSigned(tensor.Elements[uint64](a), a.Shape)
	default:
		return gguf.FromArray(a)
	}
}

func asSigned[T uint8 | uint16 | uint32 | uint64](values []T, shape []int) (gguf.Tensor, error) {
	var most uint64
	for _, v := range values {
		most = max(most, uint64(v))
	}
	switch {
	case most <= math.MaxInt8:
		return converted[int8](values, shape)
	case most <= math.MaxInt32:
		return converted[int32](values, shape)
	case most <= math.MaxInt64:
		return converted[int64](values, shape)
	}
	return gguf.Tensor{}, fmt.Errorf("got the value %d, and GGUF has no integer type that holds it: %w", most, tensor.ErrDType)
}

func converted[To int8 | int32 | int64, From uint8 | uint16 | uint32 | uint64](values []From, shape []int) (gguf.Tensor, error) {
	signed := make([]To, len(values))
	for i, v := range values {
		signed[i] = To(v)
	}
	a := tensor.ArrayOf(signed)
	a.Shape = shape
	return gguf.FromArray(a)
}
