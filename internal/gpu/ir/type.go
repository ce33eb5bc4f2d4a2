package ir

// Type is the type of a value or of an element in memory.
type Type uint8

// The types of values, then those that exist only in memory, then the opaque
// 8×8 matrices of MSL.
const (
	Bool Type = iota + 1
	I32
	U32
	I64
	U64
	F32
	F64

	I8
	U8
	I16
	U16
	F16
	BF16
	TF32 // a tile's factors, which are F32 in memory

	MatF16
	MatF32
)

var types = [...]struct {
	name  string
	size  int
	value Type
}{
	Bool: {"bool", 0, Bool},
	I32:  {"i32", 4, I32}, U32: {"u32", 4, U32}, I64: {"i64", 8, I64}, U64: {"u64", 8, U64},
	F32: {"f32", 4, F32}, F64: {"f64", 8, F64},
	I8: {"i8", 1, I32}, U8: {"u8", 1, U32}, I16: {"i16", 2, I32}, U16: {"u16", 2, U32},
	F16: {"f16", 2, F32}, BF16: {"bf16", 2, F32}, TF32: {"tf32", 4, F32},
	MatF16: {"f16 matrix", 0, MatF16}, MatF32: {"f32 matrix", 0, MatF32},
}

// String returns the type's short name, such as "u32".
func (t Type) String() string { return types[t].name }

// Size returns the bytes that the type takes in memory.
func (t Type) Size() int { return types[t].size }

// Width returns the bits that the type takes in memory.
func (t Type) Width() int { return 8 * t.Size() }

// Loaded returns the type of the value that an element of type t loads to.
func (t Type) Loaded() Type { return types[t].value }

// Stored returns the type of the arrays that hold elements of type t.
func (t Type) Stored() Type {
	if t == TF32 {
		return F32
	}
	return t
}

// IsInt reports whether t is an integer value type.
func (t Type) IsInt() bool { return t >= I32 && t <= U64 }

// IsInt64 reports whether t is I64 or U64.
func (t Type) IsInt64() bool { return t == I64 || t == U64 }

// IsSigned reports whether t is I32 or I64.
func (t Type) IsSigned() bool { return t == I32 || t == I64 }

// IsFloat reports whether t is F32 or F64.
func (t Type) IsFloat() bool { return t == F32 || t == F64 }

// Unsigned returns the unsigned integer type as wide as the value type t.
func (t Type) Unsigned() Type {
	if t.Size() == 8 {
		return U64
	}
	return U32
}

// Mask returns the value of type t that has every bit set.
func (t Type) Mask() uint64 {
	if t == Bool {
		return 1
	}
	return ^uint64(0) >> (64 - t.Width())
}

// SignBit returns the value of type t that has only its top bit set.
func (t Type) SignBit() uint64 { return 1 << (t.Width() - 1) }
