package cpu

import "unsafe"

// onStack returns s, hiding from escape analysis that it is the same slice.
// The compiler assumes that a function value keeps its arguments, and would move
// s to the heap; no kernel keeps any.
//
//go:nosplit
//go:nocheckptr
func onStack[T any](s []T) []T {
	address := uintptr(unsafe.Pointer(unsafe.SliceData(s)))
	return unsafe.Slice(*(**T)(unsafe.Pointer(&address)), len(s))
}
