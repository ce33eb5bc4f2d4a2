package kernel

import "github.com/kiln/kiln/internal/ir"

// Word is a 32-bit integer. The atomic functions work on [Int32] and [Uint32]
// elements of buffers and workgroup arrays. Each returns the element's old
// value, and orders no other access to memory.
type Word interface {
	Number
	I32 | U32
}

func atomic[V Word](op ir.Op, a *Array[V], i U32, operands ...V) V {
	return wrap[V](a.b.Atomic(op, a.a, i.node(), nodes(operands)...))
}

// AtomicAdd adds x to a[i].
func AtomicAdd[V Word](a *Array[V], i U32, x V) V { return atomic(ir.OpAtomicAdd, a, i, x) }

// AtomicMin sets a[i] to x if x is less.
func AtomicMin[V Word](a *Array[V], i U32, x V) V { return atomic(ir.OpAtomicMin, a, i, x) }

// AtomicMax sets a[i] to x if x is greater.
func AtomicMax[V Word](a *Array[V], i U32, x V) V { return atomic(ir.OpAtomicMax, a, i, x) }

// AtomicAnd clears the bits of a[i] that are clear in x.
func AtomicAnd[V Word](a *Array[V], i U32, x V) V { return atomic(ir.OpAtomicAnd, a, i, x) }

// AtomicOr sets the bits of a[i] that are set in x.
func AtomicOr[V Word](a *Array[V], i U32, x V) V { return atomic(ir.OpAtomicOr, a, i, x) }

// AtomicExchange sets a[i] to x.
func AtomicExchange[V Word](a *Array[V], i U32, x V) V { return atomic(ir.OpAtomicExchange, a, i, x) }

// AtomicCompareExchange sets a[i] to x if it equals expected. It did so if and
// only if it returns expected.
func AtomicCompareExchange[V Word](a *Array[V], i U32, expected, x V) V {
	return atomic(ir.OpAtomicCAS, a, i, expected, x)
}
