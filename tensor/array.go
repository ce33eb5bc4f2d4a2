package tensor

import "github.com/kiln/kiln/internal/array"

// MaxRank is the most axes that a tensor may have.
const MaxRank = array.MaxRank

type (
	// DType is the type of a tensor's elements. The zero value is invalid. Its
	// methods are String, Size (in bytes) and IsFloat.
	DType = array.DType
	// Spec is the element type and shape of a tensor, in the fields DType and Shape.
	// The zero Spec stands for an optional input that was left out. Its methods are
	// Len (in elements), Bytes, Present and String.
	Spec = array.Spec
	// Array is a [Spec] and its elements, in the field Data, that belong to no session:
	// what a CPU kernel sees, and what files are read into. Elements are in row-major
	// order and the machine's byte order, and Data is aligned for their type. Its
	// method Check reports whether Data has the Spec's size.
	Array = array.Array
	// F16 holds the bits of a [Float16] element. Its method Float32 returns the value.
	F16 = array.F16
	// BF16 holds the bits of a [BFloat16] element. Its method Float32 returns the value.
	BF16 = array.BF16
	// Element lists the Go types of tensor elements, one for each [DType].
	Element = array.Element
)

// The element types.
const (
	Float32  = array.Float32
	Float64  = array.Float64
	Float16  = array.Float16  // IEEE 754 binary16; in Go, an [F16]
	BFloat16 = array.BFloat16 // the upper half of a float32; in Go, a [BF16]
	Int8     = array.Int8
	Uint8    = array.Uint8
	Int16    = array.Int16
	Uint16   = array.Uint16
	Int32    = array.Int32
	Int64    = array.Int64
	Uint32   = array.Uint32
	Uint64   = array.Uint64
	Bool     = array.Bool // one byte, 0 or 1
)

var (
	floatDTypes  = []DType{Float32, Float64, Float16, BFloat16}
	numberDTypes = []DType{Float32, Float64, Float16, BFloat16, Int8, Uint8, Int16, Uint16, Int32, Int64, Uint32, Uint64}
)

// ParseDType returns the type whose String is name.
func ParseDType(name string) (DType, error) { return array.ParseDType(name) }

// NewF16 returns the float16 nearest to x, ties to even.
func NewF16(x float32) F16 { return array.NewF16(x) }

// NewBF16 returns the bfloat16 nearest to x, ties to even.
func NewBF16(x float32) BF16 { return array.NewBF16(x) }

// ArrayOf wraps values without copying them. With no shape it is a vector.
// Whether the shape matches the values is checked where the array is used.
func ArrayOf[T Element](values []T, shape ...int) Array { return array.Of(values, shape...) }

// Elements returns the elements of a without copying them, or nil if T is not
// their type.
func Elements[T Element](a Array) []T { return array.Elements[T](a) }

func truth(b bool) byte {
	if b {
		return 1
	}
	return 0
}
