package kernel

import "github.com/kiln/kiln/internal/gpu/ir"

// Elem is the type of an element in memory that loads to a V.
type Elem[V Number] struct {
	_ is[V]
	t ir.Type
}

// The element types. A store to a narrow integer keeps the low bits. A store to
// a 16-bit float rounds to nearest even, overflows to infinity, and keeps NaNs
// and subnormal numbers.
var (
	Int8     = Elem[I32]{t: ir.I8}
	Uint8    = Elem[U32]{t: ir.U8}
	Int16    = Elem[I32]{t: ir.I16}
	Uint16   = Elem[U32]{t: ir.U16}
	Int32    = Elem[I32]{t: ir.I32}
	Uint32   = Elem[U32]{t: ir.U32}
	Int64    = Elem[I64]{t: ir.I64}
	Uint64   = Elem[U64]{t: ir.U64}
	Float16  = Elem[F32]{t: ir.F16}
	BFloat16 = Elem[F32]{t: ir.BF16}
	Float32  = Elem[F32]{t: ir.F32}
	Float64  = Elem[F64]{t: ir.F64}

	// TFloat32 is Float32 in memory. A [Tile] of it may round its factors to 11 bits.
	TFloat32 = Elem[F32]{t: ir.TF32}
)

// Size returns the bytes in one element.
func (e Elem[V]) Size() int { return e.t.Size() }

// String returns a short name, such as "bf16".
func (e Elem[V]) String() string { return e.t.String() }

func (e Elem[V]) irType() ir.Type {
	if e.t == 0 {
		ir.Invalid("an element type was never assigned")
	}
	return e.t
}

// Array is a buffer, a workgroup array or a local array. An index counts
// elements. It must be inside the array and below 2^31: devices do not check.
type Array[V Number] struct {
	b   *ir.Builder
	a   *ir.Array
	end *ir.Value // of a Prefix
}

// Buffer declares the kernel's next buffer. The kernel writes it if the body
// has a store or an atomic on it.
func Buffer[V Number](b *Builder, e Elem[V]) *Array[V] {
	return &Array[V]{b: b.ir, a: b.ir.Buffer(e.irType())}
}

// Shared declares n elements of workgroup memory, which hold anything at first.
func Shared[V Number](b *Builder, e Elem[V], n int) *Array[V] {
	return &Array[V]{b: b.ir, a: b.ir.NewArray(ir.Shared, e.irType(), n)}
}

// Local declares an array of n zeros for each thread, which lasts to the end of
// the block. It lives in registers if every index is a constant.
func Local[V Number](b *Builder, n int) *Array[V] {
	return &Array[V]{b: b.ir, a: b.ir.NewArray(ir.Local, typeOf[V](), n)}
}

// Prefix returns the first n elements of a buffer, for vectors that start among
// them and may reach past their end. What LoadN gives for those lanes is
// undefined, and StoreN may write them only to a buffer's padding. On CUDA neither
// touches them, so the buffer need have no padding.
func (a *Array[V]) Prefix(n U32) *Array[V] { return &Array[V]{a.b, a.a, n.node()} }

// Streamed returns the buffer, and says that a workgroup reads each element once. On CUDA,
// unless the kernel writes it, its loads then leave the first-level cache to other buffers.
func (a *Array[V]) Streamed() *Array[V] {
	a.a.Streamed = true
	return a
}

// Load returns element i.
func (a *Array[V]) Load(i U32) V { return a.LoadN(i, 1)[0] }

// LoadN returns n elements from i on, up to 16 bytes in one access. The number
// n must be a power of two, and i a multiple of it.
func (a *Array[V]) LoadN(i U32, n int) []V { return wrapAll[V](a.b.LoadBelow(a.a, i.node(), a.end, n)) }

// Store sets element i.
func (a *Array[V]) Store(i U32, x V) { a.b.Store(a.a, i.node(), x.node()) }

// StoreN sets the elements from i on, under the rules of LoadN.
func (a *Array[V]) StoreN(i U32, xs []V) { a.b.StoreBelow(a.a, i.node(), a.end, nodes(xs)) }

// LoadWords returns the 2 or 4 words that hold 8- or 16-bit elements from i on, as they are in memory.
func (a *Array[V]) LoadWords(i U32, n int) []U32 {
	return wrapAll[U32](a.b.LoadWords(a.a, i.node(), n))
}

// StoreWords sets them.
func (a *Array[V]) StoreWords(i U32, words []U32) { a.b.StoreWords(a.a, i.node(), nodes(words)) }

// LoadUniform returns element i, loaded between two barriers. The index must be
// uniform and so is the result: a branch or loop on it may contain barriers.
func (a *Array[V]) LoadUniform(i U32) V { return wrap[V](a.b.LoadUniform(a.a, i.node())) }

// CopyAsync starts to copy n elements from src[j], in a buffer, to dst[i], in
// workgroup memory. If valid is false it writes zeros and does not read src.
// The n elements must be 4, 8 or 16 bytes, and i and j multiples of n.
//
// The thread may use them after CommitCopies and WaitCopies; other threads need
// a Barrier after that. The copy overlaps other work on CUDA from sm_80.
func CopyAsync[V Number](dst *Array[V], i U32, src *Array[V], j U32, n int, valid Bool) {
	dst.b.Copy(dst.a, i.node(), src.a, j.node(), n, valid.node())
}

// CommitCopies makes one batch of the thread's copies since the last batch.
func (b *Builder) CommitCopies() { b.ir.Emit(ir.Inst{Op: ir.OpCopyCommit}) }

// WaitCopies waits for all of the thread's batches but the newest pending ones.
func (b *Builder) WaitCopies(pending int) {
	if pending < 0 {
		ir.Invalid("WaitCopies: got %d batches, want at least 0", pending)
	}
	b.ir.Emit(ir.Inst{Op: ir.OpCopyWait, N: pending})
}
