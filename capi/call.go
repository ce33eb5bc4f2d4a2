// Command capi is libkiln, the C library, and the only part of kiln that uses cgo.
// The headers in include/kiln are its manual, and scripts/install-lib builds it.
//
// The function kiln_NAME, in entries.c, calls the export go_NAME. Each export runs
// inside [guard], and reports a fault by calling [check] or [fail].
package main

//go:generate go run ./internal/gen

// #cgo CFLAGS: -I${SRCDIR}/../include
// #include "support.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/bits"
	"runtime/debug"
	"slices"
	"strings"
	"unsafe"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/fhe/tfhe"
	"github.com/kiln/kiln/hdbscan"
	"github.com/kiln/kiln/internal/entropy"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/onnx"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

func main() {}

// failure ends a call. Only guard sees it.
type failure struct {
	status  C.kiln_status
	message string
}

func fail(status C.kiln_status, format string, args ...any) {
	panic(failure{status, fmt.Sprintf(format, args...)})
}

// statuses is in order of precedence. An error with none of these causes is a bad argument.
var statuses = []struct {
	status C.kiln_status
	causes []error
}{
	{C.KILN_ERR_CANCELLED, []error{context.Canceled}},
	{C.KILN_ERR_INTERNAL, []error{tensor.ErrPanic}},
	{C.KILN_ERR_HANDLE, []error{tensor.ErrClosed}},
	{C.KILN_ERR_MEMORY, []error{tensor.ErrOutOfMemory}},
	{C.KILN_ERR_UNAVAILABLE, []error{tensor.ErrUnavailable, tensor.ErrUnsupported, errors.ErrUnsupported, errors.ErrUnsupported, entropy.ErrStuck}},
	{C.KILN_ERR_DEVICE, []error{tensor.ErrDeviceLost, tensor.ErrCompile}},
	{C.KILN_ERR_FORMAT, []error{
		hdbscan.ErrFormat, knn.ErrFormat, onnx.ErrFormat, umap.ErrFormat, tfhe.ErrFormat, crypto.ErrEncoding, crypto.ErrNotOnCurve, crypto.ErrNotInSubgroup, crypto.ErrInfinity,
	}},
	{C.KILN_ERR_INVALID, []error{crypto.ErrVerification}},
	{C.KILN_ERR_SHAPE, []error{tensor.ErrShape}},
	{C.KILN_ERR_DTYPE, []error{tensor.ErrDType}},
}

func check(err error) {
	if err == nil {
		return
	}
	for _, s := range statuses {
		for _, cause := range s.causes {
			if errors.Is(err, cause) {
				fail(s.status, "%v", err)
			}
		}
	}
	if _, ok := errors.AsType[*fs.PathError](err); ok {
		fail(C.KILN_ERR_FILE, "%v", err)
	}
	fail(C.KILN_ERR_ARGUMENT, "%v", err)
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// guard runs the body of an export, and turns whatever ends it early into a status and a message.
func guard(body func()) (status C.kiln_status) {
	defer func() {
		caught := recover()
		if caught == nil {
			return
		}
		f, ok := caught.(failure)
		if !ok {
			f = failure{C.KILN_ERR_INTERNAL, fmt.Sprint("internal fault: ", caught)}
		}
		C.support_keep_error(C.CString(strings.ToValidUTF8(strings.ReplaceAll(f.message, "kiln: ", ""), "?")))
		status = f.status
	}()
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	body()
	return C.KILN_OK
}

// result returns a parameter for a result, which it has cleared.
func result[T any](name string, p *T) *T {
	if p == nil {
		fail(C.KILN_ERR_ARGUMENT, "%s is NULL", name)
	}
	var zero T
	*p = zero
	return p
}

// count returns a size, or a product of sizes, that memory could have.
func count(name string, factors ...C.size_t) int {
	const most = min(1<<46, math.MaxInt/16)
	n := 1
	for _, f := range factors {
		if high, low := bits.Mul64(uint64(n), uint64(f)); f > most || high != 0 || low > most {
			fail(C.KILN_ERR_ARGUMENT, "%s: %v is too many", name, slices.Clone(factors))
		}
		n *= int(f)
	}
	return n
}

// borrow returns the caller's array as a slice of T, which has the size of the C type.
func borrow[T, CType any](name string, p *CType, factors ...C.size_t) []T {
	var element T
	switch n := count(name, factors...); {
	case n == 0:
		return []T{}
	case p == nil:
		fail(C.KILN_ERR_ARGUMENT, "%s is NULL", name)
	case uintptr(unsafe.Pointer(p))%unsafe.Alignof(element) != 0:
		fail(C.KILN_ERR_ARGUMENT, "%s is not aligned for its type", name)
	default:
		return unsafe.Slice((*T)(unsafe.Pointer(p)), n)
	}
	return nil
}

// output is borrow for an array that gets need elements.
func output[T, CType any](name string, p *CType, capacity C.size_t, need int) []T {
	if capacity < C.size_t(need) {
		fail(C.KILN_ERR_BUFFER, "%s has room for %d elements, and needs %d", name, capacity, need)
	}
	return borrow[T](name, p, C.size_t(need))
}

func ints(name string, p *C.const_int64, n C.size_t) (list []int) {
	values := borrow[int64](name, p, n)
	list = slices.Grow(list, len(values))
	for _, v := range values {
		if list = append(list, int(v)); int64(int(v)) != v {
			fail(C.KILN_ERR_ARGUMENT, "%s: %d is out of range", name, v)
		}
	}
	return list
}

// view returns a C string's bytes, where they lie.
func view(name string, p *C.const_char) []byte {
	if p == nil {
		fail(C.KILN_ERR_ARGUMENT, "%s is NULL", name)
	}
	n := 0
	for *(*byte)(unsafe.Add(unsafe.Pointer(p), n)) != 0 {
		n++
	}
	return unsafe.Slice((*byte)(unsafe.Pointer(p)), n)
}

func text(name string, p *C.const_char) string { return string(view(name, p)) }

func bytesOf(name string, b C.kiln_bytes) []byte { return borrow[byte](name, (*byte)(b.data), b.size) }
