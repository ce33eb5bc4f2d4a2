// Package npy reads and writes NumPy's .npy files.
//
// It handles every tensor.DType that NumPy has, which is all but bfloat16, in
// arrays of up to tensor.MaxRank axes.
// [ReadContents] also reads strings. Files of other types, such as complex, object and
// structured arrays, get an error that names the type and wraps tensor.ErrDType.
// Nothing is ever unpickled.
package npy

import (
	"errors"
	"fmt"
	"io"
	"math/bits"

	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/mem"
)

// Read reads the one array that r holds, in format version 1, 2 or 3.
//
// Whatever the file's byte order, and Fortran order or not, the result is
// row-major in the machine's byte order, and its booleans are 0 or 1.
//
// Input that is empty, ends early or goes on after the array is an error.
// Memory grows with the bytes that r holds, not with what its header claims.
func Read(r io.Reader) (array.Array, error) {
	a, err := read(input.NewReader(r))
	if err != nil {
		return array.Array{}, fmt.Errorf("npy: %w", err)
	}
	return a, nil
}

// ReadFile is [Read] on the file at path.
func ReadFile(path string) (array.Array, error) { return input.File(path, Read) }

func read(r *input.Reader) (array.Array, error) {
	h, err := readNumbersHeader(r)
	if err != nil {
		return array.Array{}, err
	}
	return readArray(r, h)
}

func readArray(r *input.Reader, h header) (array.Array, error) {
	size, err := h.Bytes()
	if err != nil {
		return array.Array{}, fmt.Errorf("header: %w", err)
	}
	data, err := r.Take(h.Len()*h.DType.Size(), "the "+h.String()+" that its header claims")
	if err != nil {
		return array.Array{}, err
	}
	if _, err := r.ReadByte(); err == nil {
		return array.Array{}, fmt.Errorf("trailing bytes after the %v that the header claims", h.Spec)
	} else if !errors.Is(err, io.EOF) {
		return array.Array{}, err
	}
	if err := r.Spend(int64(size - len(data))); err != nil {
		return array.Array{}, err
	}
	data = h.normalize(data)
	if h.fortran && len(h.Shape) > 1 && size > 0 {
		if err := r.Spend(int64(size)); err != nil {
			return array.Array{}, err
		}
		data = toRowMajor(data, h.Spec)
	}
	return array.Array{Spec: h.Spec, Data: data}, nil
}

// normalize puts elements in the machine's byte order, and makes booleans 0 or 1.
func (h header) normalize(data []byte) []byte {
	if h.swapped {
		swapBytes(data, h.DType.Size())
	}
	if h.DType == array.Bool {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	return data
}

func swapBytes(data []byte, size int) {
	switch size {
	case 2:
		replace(mem.Cast[uint16](data), bits.ReverseBytes16)
	case 4:
		replace(mem.Cast[uint32](data), bits.ReverseBytes32)
	case 8:
		replace(mem.Cast[uint64](data), bits.ReverseBytes64)
	}
}

func replace[T any](values []T, f func(T) T) {
	for i, v := range values {
		values[i] = f(v)
	}
}

// toRowMajor returns a copy of column-major data in row-major order.
func toRowMajor(data []byte, spec array.Spec) []byte {
	out := mem.Bytes(len(data))
	switch spec.DType.Size() {
	case 1:
		reverseAxes(out, data, spec.Shape, 1)
	case 2:
		reverseAxes(mem.Cast[uint16](out), mem.Cast[uint16](data), spec.Shape, 1)
	case 4:
		reverseAxes(mem.Cast[uint32](out), mem.Cast[uint32](data), spec.Shape, 1)
	default:
		reverseAxes(mem.Cast[uint64](out), mem.Cast[uint64](data), spec.Shape, 1)
	}
	return out
}

// reverseAxes fills dst from src, in which the first axis has the given stride
// and each later axis steps over all of the one before.
func reverseAxes[T any](dst, src []T, shape []int, stride int) {
	if len(shape) == 1 {
		for i := range dst {
			dst[i] = src[i*stride]
		}
		return
	}
	inner := len(dst) / shape[0]
	for i := range shape[0] {
		reverseAxes(dst[i*inner:(i+1)*inner], src[i*stride:], shape[1:], stride*shape[0])
	}
}
