package cpu

import "unsafe"

// OnStack returns s, hiding from escape analysis that it is the same slice.
// The compiler assumes that a function value keeps its arguments, and would move
// s to the heap; no kernel keeps any.
func OnStack[T any](s []T) []T {
	return unsafe.Slice((*T)(hide(unsafe.Pointer(unsafe.SliceData(s)))), len(s))
}

// hide must not be inlined: the caller could then keep the address as an integer, which does not follow a stack that moves.
//
//go:noinline
//go:nosplit
//go:nocheckptr
func hide(p unsafe.Pointer) unsafe.Pointer {
	address := uintptr(p)
	return *(*unsafe.Pointer)(unsafe.Pointer(&address))
}

// Take cuts n elements from the start of some scratch space.
func Take[T any](scratch *[]T, n int) []T {
	s := (*scratch)[:n:n]
	*scratch = (*scratch)[n:]
	return s
}

// SizeOf returns the bytes in a T.
func SizeOf[T any]() int { return int(unsafe.Sizeof(*new(T))) }

// Apart returns how far apart to lay the workers' scratch spaces of n elements. Kernels prefetch past the end of
// what they work on, and would otherwise keep taking the next worker's cache lines away.
func Apart[T any](n int) int {
	const gap, line = 5 << 10, 64
	return ((n*SizeOf[T]()+gap)&^(line-1) + SizeOf[T]() - 1) / SizeOf[T]()
}
