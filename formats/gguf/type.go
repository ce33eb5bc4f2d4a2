package gguf

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/fault"
)

// Type is how a tensor's values are stored, by GGML's number for it.
type Type uint32

// The types that kiln computes on. A file may hold others.
//
//nolint:revive // these are GGML's names
const (
	F32  Type = 0
	F16  Type = 1
	Q4_0 Type = 2
	Q4_1 Type = 3
	Q5_0 Type = 6
	Q5_1 Type = 7
	Q8_0 Type = 8
	Q2_K Type = 10
	Q3_K Type = 11
	Q4_K Type = 12
	Q5_K Type = 13
	Q6_K Type = 14
	I8   Type = 24
	I16  Type = 25
	I32  Type = 26
	I64  Type = 27
	F64  Type = 28
	BF16 Type = 30
)

// layout is a type's name, and the values and bytes in one of its blocks.
type layout struct {
	name          string
	values, bytes int
}

var layouts = map[Type]layout{
	F32: {"F32", 1, 4}, F16: {"F16", 1, 2}, F64: {"F64", 1, 8}, BF16: {"BF16", 1, 2},
	I8: {"I8", 1, 1}, I16: {"I16", 1, 2}, I32: {"I32", 1, 4}, I64: {"I64", 1, 8},
	Q4_0: {"Q4_0", 32, 18}, Q4_1: {"Q4_1", 32, 20}, Q5_0: {"Q5_0", 32, 22}, Q5_1: {"Q5_1", 32, 24}, Q8_0: {"Q8_0", 32, 34},
	Q2_K: {"Q2_K", 256, 84}, Q3_K: {"Q3_K", 256, 110}, Q4_K: {"Q4_K", 256, 144}, Q5_K: {"Q5_K", 256, 176},
	Q6_K: {"Q6_K", 256, 210}, 15: {"Q8_K", 256, 292},
	16: {"IQ2_XXS", 256, 66}, 17: {"IQ2_XS", 256, 74}, 18: {"IQ3_XXS", 256, 98}, 19: {"IQ1_S", 256, 50},
	20: {"IQ4_NL", 32, 18}, 21: {"IQ3_S", 256, 110}, 22: {"IQ2_S", 256, 82}, 23: {"IQ4_XS", 256, 136},
	29: {"IQ1_M", 256, 56}, 34: {"TQ1_0", 256, 54}, 35: {"TQ2_0", 256, 66},
	39: {"MXFP4", 32, 17}, 40: {"NVFP4", 64, 36}, 41: {"Q1_0", 128, 18},
}

var dtypes = map[Type]array.DType{
	F32: array.Float32, F16: array.Float16, F64: array.Float64, BF16: array.BFloat16,
	I8: array.Int8, I16: array.Int16, I32: array.Int32, I64: array.Int64,
}

// String returns GGML's name for the type, such as "Q4_K".
func (t Type) String() string {
	if l, ok := layouts[t]; ok {
		return l.name
	}
	return fmt.Sprintf("type %d", uint32(t))
}

// DType returns the element type of a type that is not quantised, and reports
// whether kiln has one.
func (t Type) DType() (array.DType, bool) {
	dtype, ok := dtypes[t]
	return dtype, ok
}

// Info describes a tensor. Shape is row-major, as everywhere in kiln, which is the
// reverse of the order in the file: blocks lie along its last axis.
type Info struct {
	Type  Type
	Shape []int
}

// String returns the type and shape, as in "Q4_K[64 256]".
func (i Info) String() string { return fmt.Sprintf("%v%v", i.Type, i.Shape) }

// bytes returns the size of a tensor. The error wraps tensor.ErrDType if the
// type's layout is unknown.
func (i Info) bytes() (int, error) {
	l, ok := layouts[i.Type]
	if !ok {
		return 0, fmt.Errorf("%v is unknown: %w", i.Type, fault.ErrDType)
	}
	values, err := array.Spec{DType: array.Uint8, Shape: i.Shape}.Bytes()
	if err != nil {
		return 0, err
	}
	row := 1
	if len(i.Shape) > 0 {
		row = i.Shape[len(i.Shape)-1]
	}
	if row%l.values != 0 {
		return 0, fmt.Errorf("got rows of %d values, want a multiple of %d for %v: %w", row, l.values, i.Type, fault.ErrShape)
	}
	return array.Spec{DType: array.Uint8, Shape: []int{values / l.values, l.bytes}}.Bytes()
}

// Tensor is a tensor as a file stores it.
type Tensor struct {
	Info
	Data []byte
}

// FromArray returns a tensor that shares the bytes of a. The format has no
// unsigned integers or booleans, which give tensor.ErrDType.
func FromArray(a array.Array) (Tensor, error) {
	for t, dtype := range dtypes {
		if dtype == a.DType {
			return Tensor{Info{t, slices.Clone(a.Shape)}, a.Data}, a.Check()
		}
	}
	return Tensor{}, fmt.Errorf("gguf: the format has no type for %v: %w", a.DType, fault.ErrDType)
}
