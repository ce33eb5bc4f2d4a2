package array

import (
	"fmt"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/internal/half"
)

// DType is the type of a tensor's elements. The zero value is invalid.
type DType uint8

// The element types.
const (
	Float32 DType = iota + 1
	Float64
	Float16  // IEEE 754 binary16; in Go, an [F16]
	BFloat16 // the upper half of a float32; in Go, a [BF16]
	Int8
	Uint8
	Int32
	Int64
	Uint32
	Uint64
	Bool // one byte, 0 or 1
	Int16
	Uint16
)

var dtypes = [...]struct {
	name string
	size int
}{
	Float32: {"float32", 4}, Float64: {"float64", 8}, Float16: {"float16", 2}, BFloat16: {"bfloat16", 2},
	Int8: {"int8", 1}, Uint8: {"uint8", 1}, Int32: {"int32", 4}, Int64: {"int64", 8},
	Uint32: {"uint32", 4}, Uint64: {"uint64", 8}, Bool: {"bool", 1}, Int16: {"int16", 2}, Uint16: {"uint16", 2},
}

func (d DType) valid() bool { return d >= Float32 && int(d) < len(dtypes) }

// String returns the type's name in lower case, such as "float32".
func (d DType) String() string {
	if !d.valid() {
		return fmt.Sprintf("dtype(%d)", uint8(d))
	}
	return dtypes[d].name
}

// Size returns the bytes in one element, or 0 if d is invalid.
func (d DType) Size() int {
	if !d.valid() {
		return 0
	}
	return dtypes[d].size
}

// IsFloat reports whether d is one of the four floating-point types.
func (d DType) IsFloat() bool { return d >= Float32 && d <= BFloat16 }

// ParseDType returns the type whose [DType.String] is name.
func ParseDType(name string) (DType, error) {
	for _, d := range DTypes {
		if d.String() == name {
			return d, nil
		}
	}
	return 0, fmt.Errorf("got %q, want one of %v: %w", name, DTypes, fault.ErrDType)
}

// DTypes lists every type.
var DTypes = []DType{Float32, Float64, Float16, BFloat16, Int8, Uint8, Int32, Int64, Uint32, Uint64, Bool, Int16, Uint16}

// F16 holds the bits of a [Float16] element.
type F16 uint16

// NewF16 returns the float16 nearest to x, ties to even.
func NewF16(x float32) F16 { return F16(half.F16(x)) }

// Float32 returns the value, exactly.
func (h F16) Float32() float32 { return half.FromF16(uint16(h)) }

// BF16 holds the bits of a [BFloat16] element.
type BF16 uint16

// NewBF16 returns the bfloat16 nearest to x, ties to even.
func NewBF16(x float32) BF16 { return BF16(half.BF16(x)) }

// Float32 returns the value, exactly.
func (h BF16) Float32() float32 { return half.FromBF16(uint16(h)) }

// Element lists the Go types of tensor elements, one for each [DType].
type Element interface {
	float32 | float64 | F16 | BF16 | int8 | uint8 | int16 | uint16 | int32 | int64 | uint32 | uint64 | bool
}

// DTypeOf returns the type whose elements are Ts.
func DTypeOf[T Element]() DType {
	switch any((*T)(nil)).(type) {
	case *float32:
		return Float32
	case *float64:
		return Float64
	case *F16:
		return Float16
	case *BF16:
		return BFloat16
	case *int8:
		return Int8
	case *uint8:
		return Uint8
	case *int16:
		return Int16
	case *uint16:
		return Uint16
	case *int32:
		return Int32
	case *int64:
		return Int64
	case *uint32:
		return Uint32
	case *uint64:
		return Uint64
	default:
		return Bool
	}
}
