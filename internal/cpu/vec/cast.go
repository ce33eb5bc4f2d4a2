package vec

import (
	"math"
	"math/bits"
	"sync"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/mem"
)

// castBlock is the elements that go through int32 or float32 at a time.
const castBlock = 1024

// Convert casts src to dst, which has as many elements. It takes every type.
func Convert(name cpu.Tier, dst, src array.Array) {
	from, to := src.DType, dst.DType
	switch {
	case to == from || to != array.Bool && !to.IsFloat() && !from.IsFloat() && to.Size() == from.Size():
		copy(dst.Data, src.Data)
	case array.IsHalf(from) && to == array.Float32:
		cpu.Widen(name, mem.Cast[float32](dst.Data), mem.Cast[uint16](src.Data), from == array.BFloat16)
	case from == array.Float32 && array.IsHalf(to):
		cpu.Narrow(name, mem.Cast[uint16](dst.Data), mem.Cast[float32](src.Data), to == array.BFloat16)
	case array.IsHalf(from) || array.IsHalf(to):
		inBlocks(array.Float32, dst, src, func(dst, between, src array.Array) {
			Convert(name, between, src)
			Convert(name, dst, between)
		})
	case to == array.Bool:
		Compare(name, formula.NotEqual, dst.Data, src, view(from, zeros[:from.Size()]))
	default:
		convertNumbers(name, view(to, dst.Data), view(numeric(from), src.Data))
	}
}

// ConvertSlice is Convert for slices.
func ConvertSlice[To, From array.Element](name cpu.Tier, dst []To, src []From) {
	Convert(name, view(array.DTypeOf[To](), mem.Cast[byte](dst)), view(array.DTypeOf[From](), mem.Cast[byte](src)))
}

var zeros = mem.Cast[byte](make([]uint64, 1))

func view(d array.DType, data []byte) array.Array {
	return array.Array{Spec: array.Spec{DType: d}, Data: data}
}

func lengthOf(a array.Array) int { return len(a.Data) >> bits.TrailingZeros(uint(a.DType.Size())) }

var castSpace = sync.Pool{New: func() any { return new([castBlock]uint32) }}

// inBlocks calls convert on blocks of dst and src, with as many elements of a 32-bit type.
func inBlocks(through array.DType, dst, src array.Array, convert func(dst, between, src array.Array)) {
	space := castSpace.Get().(*[castBlock]uint32)
	for start, n := 0, lengthOf(src); start < n; start += castBlock {
		end := min(n, start+castBlock)
		convert(array.Slice(dst, start, end), view(through, mem.Cast[byte](space[:end-start])), array.Slice(src, start, end))
	}
	castSpace.Put(space)
}

// signed gives the type that has the same bits, where a value wraps.
var signed = [types]array.DType{
	array.Float32: array.Float32, array.Float64: array.Float64, array.Int8: array.Int8, array.Uint8: array.Int8,
	array.Int16: array.Int16, array.Uint16: array.Int16,
	array.Int32: array.Int32, array.Uint32: array.Int32, array.Int64: array.Int64, array.Uint64: array.Int64,
}

// convertNumbers goes through int32 where no one kernel does the job. Plain Go
// takes the last elements, and any block with a value that int32 would change.
func convertNumbers(name cpu.Tier, dst, src array.Array) {
	t, n := typedTiers.For(name), lengthOf(src)
	from, to, whole := src.DType, dst.DType, n&^(group-1)
	direct := t.casts[from][signed[to]]
	if from.IsFloat() && to.Size() < 4 { // these saturate
		direct = t.casts[from][to]
	}
	switch {
	case whole == 0 || t.casts[array.Int8][array.Int32] == nil:
		whole = 0
	case direct != nil && (to.IsFloat() || !from.IsFloat() || to.Size() < 4):
		direct(&dst.Data[: whole*to.Size() : len(dst.Data)][0], &src.Data[0], whole/group)
	case n < 4*group: // passes would cost more than they save
		whole = 0
	default:
		inBlocks(array.Int32, array.Slice(dst, 0, whole), array.Slice(src, 0, whole), func(dst, between, src array.Array) {
			if !t.throughInt32(name, dst, between, src) {
				plainCasts[from](dst, src)
			}
		})
	}
	if whole < n {
		plainCasts[from](array.Slice(dst, whole, n), array.Slice(src, whole, n))
	}
}

// limits has the least and the greatest int32 that each integer type holds.
var limits = [types][]int32{
	array.Int8: {math.MinInt8, math.MaxInt8}, array.Uint8: {0, math.MaxUint8}, array.Int16: {math.MinInt16, math.MaxInt16}, array.Uint16: {0, math.MaxUint16},
	array.Uint32: {0, math.MaxInt32}, array.Uint64: {0, math.MaxInt32},
}

// throughInt32 casts whole groups, or reports that it cannot.
func (t *typedTier) throughInt32(name cpu.Tier, dst, between, src array.Array) bool {
	from, to, groups := src.DType, dst.DType, lengthOf(src)/group
	first, second := t.casts[from][array.Int32], t.casts[array.Int32][signed[to]]
	if from == array.Uint64 {
		first = t.casts[array.Int64][array.Int32]
	}
	if second == nil {
		between.Data = dst.Data
	}
	wraps := !from.IsFloat() && !to.IsFloat() // only to 32 bits or fewer, if it starts with more
	if first == nil {
		between.Data = src.Data
	} else if !first(&between.Data[0], &src.Data[0], groups) && !wraps {
		return false
	}
	if (from == array.Uint32 || from == array.Uint64) && !wraps {
		var least [1]int32
		Extremes(name, formula.Minimum, least[:], nil, mem.Cast[int32](between.Data), groups*group)
		if least[0] < 0 {
			return false
		}
	}
	if bounds := limits[to]; bounds != nil && from.IsFloat() {
		ClampIntegers(name, between, between, view(array.Int32, mem.Cast[byte](bounds[:1])), view(array.Int32, mem.Cast[byte](bounds[1:])))
	}
	return second == nil || second(&dst.Data[0], &between.Data[0], groups)
}

// Number is a type that kernels compute in.
type Number interface{ Integer | cpu.Float }

var plainCasts = [types]func(dst, src array.Array){
	array.Float32: convertFloats[float32], array.Float64: convertFloats[float64], array.Int8: convertFrom[int8], array.Uint8: convertFrom[uint8],
	array.Int16: convertFrom[int16], array.Uint16: convertFrom[uint16],
	array.Int32: convertFrom[int32], array.Uint32: convertFrom[uint32], array.Int64: convertFrom[int64], array.Uint64: convertFrom[uint64],
}

// convertFrom wraps, so the sign of the result's type does not matter.
func convertFrom[T Integer](dst, src array.Array) {
	switch values := mem.Cast[T](src.Data); signed[dst.DType] {
	case array.Float32:
		convertEach(mem.Cast[float32](dst.Data), values)
	case array.Float64:
		convertEach(mem.Cast[float64](dst.Data), values)
	case array.Int8:
		convertEach(mem.Cast[int8](dst.Data), values)
	case array.Int16:
		convertEach(mem.Cast[int16](dst.Data), values)
	case array.Int32:
		convertEach(mem.Cast[int32](dst.Data), values)
	default:
		convertEach(mem.Cast[int64](dst.Data), values)
	}
}

func convertFloats[T cpu.Float](dst, src array.Array) {
	switch values := mem.Cast[T](src.Data); dst.DType {
	case array.Float32:
		convertEach(mem.Cast[float32](dst.Data), values)
	case array.Float64:
		convertEach(mem.Cast[float64](dst.Data), values)
	case array.Int8:
		convertToInteger(mem.Cast[int8](dst.Data), values, math.MinInt8, math.MaxInt8)
	case array.Uint8:
		convertToInteger(dst.Data, values, 0, math.MaxUint8)
	case array.Int16:
		convertToInteger(mem.Cast[int16](dst.Data), values, math.MinInt16, math.MaxInt16)
	case array.Uint16:
		convertToInteger(mem.Cast[uint16](dst.Data), values, 0, math.MaxUint16)
	case array.Int32:
		convertToInteger(mem.Cast[int32](dst.Data), values, math.MinInt32, math.MaxInt32)
	case array.Uint32:
		convertToInteger(mem.Cast[uint32](dst.Data), values, 0, math.MaxUint32)
	case array.Int64:
		convertToInteger(mem.Cast[int64](dst.Data), values, math.MinInt64, math.MaxInt64)
	case array.Uint64:
		convertToInteger(mem.Cast[uint64](dst.Data), values, 0, math.MaxUint64)
	}
}

func convertEach[To, From Number](dst []To, src []From) {
	dst = dst[:len(src)]
	for i, v := range src {
		dst[i] = To(v)
	}
}

func convertToInteger[To Integer, From cpu.Float](dst []To, src []From, least, most To) {
	low, high := From(least), From(most)
	for i, v := range src {
		switch {
		case v > low && v < high:
			dst[i] = To(v)
		case v <= low:
			dst[i] = least
		case v >= high:
			dst[i] = most
		default: // NaN
			dst[i] = 0
		}
	}
}
