// Package scalar converts the numbers of binary point records to and from float64.
package scalar

import (
	"encoding/binary"
	"math"
)

// Type is how a number is stored.
type Type uint8

// The types, numbered as in the extra bytes of a LAS file.
const (
	Uint8 Type = iota + 1
	Int8
	Uint16
	Int16
	Uint32
	Int32
	Uint64
	Int64
	Float32
	Float64
)

// Size returns the number of bytes.
func (t Type) Size() int { return int([...]uint8{0, 1, 1, 2, 2, 4, 4, 8, 8, 4, 8}[t]) }

// Get returns the little-endian number at the start of b.
func (t Type) Get(b []byte) float64 {
	le := binary.LittleEndian
	switch t {
	case Uint8:
		return float64(b[0])
	case Int8:
		return float64(int8(b[0]))
	case Uint16:
		return float64(le.Uint16(b))
	case Int16:
		return float64(int16(le.Uint16(b)))
	case Uint32:
		return float64(le.Uint32(b))
	case Int32:
		return float64(int32(le.Uint32(b)))
	case Uint64:
		return float64(le.Uint64(b))
	case Int64:
		return float64(int64(le.Uint64(b)))
	case Float32:
		return float64(math.Float32frombits(le.Uint32(b)))
	}
	return math.Float64frombits(le.Uint64(b))
}

// Holds reports whether t stores v exactly. The floats hold NaN.
func (t Type) Holds(v float64) bool {
	if t >= Float32 {
		return t == Float64 || float64(float32(v)) == v || math.IsNaN(v)
	}
	low, span := 0.0, 2*float64(uint64(1)<<(8*t.Size()-1))
	if t%2 == 0 {
		low = -span / 2
	}
	return v == math.Trunc(v) && v >= low && v < low+span
}

// HoldsAll reports whether t stores every value exactly.
func (t Type) HoldsAll(values []float64) bool {
	for _, v := range values {
		if !t.Holds(v) {
			return false
		}
	}
	return true
}

// Put stores v, which t must hold, at the start of b in little-endian order.
func (t Type) Put(b []byte, v float64) {
	var bits uint64
	switch t {
	case Float32:
		bits = uint64(math.Float32bits(float32(v)))
	case Float64:
		bits = math.Float64bits(v)
	case Uint64:
		bits = uint64(v)
	default:
		bits = uint64(int64(v))
	}
	for i := range t.Size() {
		b[i] = byte(bits >> (8 * i))
	}
}
