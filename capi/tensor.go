package main

// #include "support.h"
import "C"

import (
	"unsafe"

	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// The C constants are the Go ones.
var _ = [1]int{}[(C.KILN_FLOAT32-tensor.Float32)|(C.KILN_INT8-tensor.Int8)|(C.KILN_UINT16-tensor.Uint16)|(C.KILN_MAX_RANK-tensor.MaxRank)]

// A shape of int64_t is a shape of Go's.
var _ = [1]int{}[unsafe.Sizeof(0)-8]

type tensorHandle struct {
	pins
	*tensor.Tensor
}

func newTensor(t *tensor.Tensor) *tensorHandle {
	check(t.Err())
	return &tensorHandle{Tensor: t}
}

func tensorOf(name string, h *C.kiln_tensor) *tensor.Tensor {
	return get[*tensorHandle](name, h).Tensor
}

func optionalTensor(name string, h *C.kiln_tensor) *tensor.Tensor {
	if h == nil {
		return nil
	}
	return tensorOf(name, h)
}

// unborrowed returns a tensor of the caller's to close, with the same elements in memory of kiln's own.
func unborrowed(s *tensor.Session, name string, h *C.kiln_tensor) *tensor.Tensor {
	t := tensorOf(name, h)
	if t.IsWrapped() {
		return s.FromArray(must(t.View()))
	}
	return s.Keep(t)
}

func arrayOf(dtype C.kiln_dtype, shape *C.const_int64, rank C.size_t, data unsafe.Pointer, size C.size_t) tensor.Array {
	if dtype < C.KILN_FLOAT32 || dtype > C.KILN_UINT16 {
		fail(C.KILN_ERR_DTYPE, "got the element type %d, want %d to %d", dtype, C.KILN_FLOAT32, C.KILN_UINT16)
	}
	if rank > tensor.MaxRank {
		fail(C.KILN_ERR_SHAPE, "got %d axes, want at most %d", rank, tensor.MaxRank)
	}
	return tensor.Array{Spec: tensor.Spec{DType: tensor.DType(dtype), Shape: borrow[int]("shape", shape, rank)}, Data: borrow[byte]("data", (*byte)(data), size)}
}

//export go_tensor_create
func go_tensor_create(s *C.kiln_session, dtype C.kiln_dtype, shape *C.const_int64, rank C.size_t, data C.const_data, size C.size_t, out **C.kiln_tensor) C.kiln_status {
	return create(out, func() any {
		return newTensor(sessionOf(s).FromArray(arrayOf(dtype, shape, rank, unsafe.Pointer(data), size)))
	})
}

//export go_tensor_wrap
func go_tensor_wrap(s *C.kiln_session, dtype C.kiln_dtype, shape *C.const_int64, rank C.size_t, data unsafe.Pointer, size C.size_t, out **C.kiln_tensor) C.kiln_status {
	return create(out, func() any { return newTensor(sessionOf(s).WrapArray(arrayOf(dtype, shape, rank, data, size))) })
}

//export go_tensor_wrap_cuda
func go_tensor_wrap_cuda(s *C.kiln_session, dtype C.kiln_dtype, shape *C.const_int64, rank C.size_t, ordinal C.int32_t, address C.uint64_t, out **C.kiln_tensor) C.kiln_status {
	return create(out, func() any {
		at := tensor.CUDAMemory{Ordinal: int(ordinal), Address: uintptr(address)}
		return newTensor(sessionOf(s).WrapCUDA(at, arrayOf(dtype, shape, rank, nil, 0).Spec))
	})
}

//export go_tensor_cuda_data
func go_tensor_cuda_data(s *C.kiln_session, h *C.kiln_tensor, ordinal *C.int32_t, address *C.uint64_t) C.kiln_status {
	return guard(func() {
		at := must(sessionOf(s).LendCUDA(tensorOf("tensor", h)))
		*result("ordinal", ordinal), *result("address", address) = C.int32_t(at.Ordinal), C.uint64_t(at.Address)
	})
}

//export go_tensor_describe
func go_tensor_describe(h *C.kiln_tensor, dtype *C.kiln_dtype, shape *C.int64_t, capacity C.size_t, rank *C.size_t) C.kiln_status {
	return guard(func() {
		t := tensorOf("tensor", h)
		check(t.Err())
		*result("dtype", dtype), *result("rank", rank) = C.kiln_dtype(t.DType()), C.size_t(t.Rank())
		for axis, lengths := 0, output[int64]("shape", shape, capacity, t.Rank()); axis < len(lengths); axis++ {
			lengths[axis] = int64(t.Dim(axis))
		}
	})
}

//export go_tensor_read
func go_tensor_read(h *C.kiln_tensor, data unsafe.Pointer, capacity C.size_t) C.kiln_status {
	return guard(func() {
		elements := must(tensorOf("tensor", h).View()).Data
		copy(output[byte]("data", (*byte)(data), capacity, len(elements)), elements)
	})
}

//export go_tensor_data
func go_tensor_data(h *C.kiln_tensor, data *unsafe.Pointer, size *C.size_t) C.kiln_status {
	return guard(func() {
		t := get[*tensorHandle]("tensor", h)
		t.lend(must(t.View()).Data, data, size)
	})
}

//export go_tensor_free
func go_tensor_free(h *C.kiln_tensor) C.kiln_status {
	return free(h, func(t *tensorHandle) {
		t.Close()
		t.release()
	})
}

//export go_matmul
func go_matmul(s *C.kiln_session, a, b *C.kiln_tensor, out **C.kiln_tensor) C.kiln_status {
	return create(out, func() any { return newTensor(sessionOf(s).MatMul(tensorOf("a", a), tensorOf("b", b))) })
}

//export go_attention
func go_attention(s *C.kiln_session, q, k, v, mask *C.kiln_tensor, causal C.int32_t, scale C.double, out **C.kiln_tensor) C.kiln_status {
	return create(out, func() any {
		o := ml.AttentionOptions{Causal: causal != 0, Mask: optionalTensor("mask", mask), Scale: float64(scale)}
		return newTensor(ml.New(sessionOf(s).Session).Attention(tensorOf("q", q), tensorOf("k", k), tensorOf("v", v), o))
	})
}

func quantizedOf(blocks *C.kiln_tensor, format *C.const_char) *ml.Quantized {
	return ml.QuantizedFromBlocks(tensorOf("blocks", blocks), ml.Format(text("format", format)))
}

//export go_quantize
func go_quantize(s *C.kiln_session, weights *C.kiln_tensor, format *C.const_char, out **C.kiln_tensor) C.kiln_status {
	return create(out, func() any {
		return newTensor(ml.New(sessionOf(s).Session).Quantize(tensorOf("weights", weights), ml.Format(text("format", format))).Blocks())
	})
}

//export go_dequantize
func go_dequantize(s *C.kiln_session, blocks *C.kiln_tensor, format *C.const_char, out **C.kiln_tensor) C.kiln_status {
	return create(out, func() any { return newTensor(ml.New(sessionOf(s).Session).Dequantize(quantizedOf(blocks, format))) })
}

//export go_quantized_matmul
func go_quantized_matmul(s *C.kiln_session, x, blocks *C.kiln_tensor, format *C.const_char, out **C.kiln_tensor) C.kiln_status {
	return create(out, func() any {
		return newTensor(ml.New(sessionOf(s).Session).QuantizedMatMul(tensorOf("x", x), quantizedOf(blocks, format)))
	})
}
