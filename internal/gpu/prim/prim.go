// Package prim is the primitives that the domains' GPU kernels share: families by
// element type, rows with ragged edges, a block's matmul, and scan and sort. The
// comment on a kernel lists its arguments.
package prim

import (
	"maps"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/kernel"
)

type (
	u32     = kernel.U32
	i32     = kernel.I32
	builder = kernel.Builder
)

const (
	// GroupSize is the threads in a workgroup of every kernel here.
	GroupSize = 256
	// VectorBytes is the widest access that a thread can make.
	VectorBytes = 16
)

// Family is one kernel for each element type that an op takes. Types that are
// handled alike share one.
type Family map[array.DType]*kernel.Kernel

// Kernels lists the family's kernels, each once.
func (f Family) Kernels() []*kernel.Kernel { return KernelsOf(f) }

// KernelsOf lists a table's kernels by name, each once.
func KernelsOf[K comparable](m map[K]*kernel.Kernel) []*kernel.Kernel {
	byName := map[string]*kernel.Kernel{}
	for _, k := range m {
		byName[k.Name()] = k
	}
	var list []*kernel.Kernel
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		list = append(list, byName[name])
	}
	return list
}

type (
	// Number is a device value that can be added.
	Number[V any] interface {
		kernel.Number
		Add(V) V
	}
	// Float is one that has the rest of the arithmetic.
	Float[V any] interface {
		Number[V]
		AddK(float64) V
		Div(V) V
		FMA(V, V) V
		Abs() V
		Neg() V
		Exp() V
		LtK(float64) kernel.Bool
		GtK(float64) kernel.Bool
		NeK(float64) kernel.Bool
		IsNaN() kernel.Bool
	}
)

// Define makes the kernel of a generic body for one element type.
func Define[V kernel.Number](name string, e kernel.Elem[V], body func(*builder, kernel.Elem[V])) *kernel.Kernel {
	return kernel.New(name+"_"+e.String(), GroupSize, func(b *builder) { body(b, e) })
}

// Floats returns the family of a body, instantiated for both widths of register.
func Floats(name string, single func(*builder, kernel.Elem[kernel.F32]), double func(*builder, kernel.Elem[kernel.F64])) Family {
	return Family{
		array.Float32:  Define(name, kernel.Float32, single),
		array.Float16:  Define(name, kernel.Float16, single),
		array.BFloat16: Define(name, kernel.BFloat16, single),
		array.Float64:  Define(name, kernel.Float64, double),
	}
}

// WithIntegers adds a body for which signs do not matter to a family.
func (f Family) WithIntegers(name string, word func(*builder, kernel.Elem[u32]), long func(*builder, kernel.Elem[kernel.U64])) Family {
	f[array.Uint8], f[array.Uint32], f[array.Uint64] = Define(name, kernel.Uint8, word), Define(name, kernel.Uint32, word), Define(name, kernel.Uint64, long)
	f[array.Uint16] = Define(name, kernel.Uint16, word)
	f[array.Int16] = f[array.Uint16]
	f[array.Int8], f[array.Bool], f[array.Int32], f[array.Int64] = f[array.Uint8], f[array.Uint8], f[array.Uint32], f[array.Uint64]
	return f
}

// WithEachInteger adds a body for which signs matter to a family.
func (f Family) WithEachInteger(
	name string, word func(*builder, kernel.Elem[i32]), unsignedWord func(*builder, kernel.Elem[u32]),
	long func(*builder, kernel.Elem[kernel.I64]), unsignedLong func(*builder, kernel.Elem[kernel.U64]),
) Family {
	f.WithIntegers(name, unsignedWord, unsignedLong)
	f[array.Int16] = Define(name, kernel.Int16, word)
	f[array.Int8], f[array.Int32], f[array.Int64] = Define(name, kernel.Int8, word), Define(name, kernel.Int32, word), Define(name, kernel.Int64, long)
	return f
}

// Param declares an unsigned parameter.
func Param(b *builder) kernel.U32 { return kernel.Param[u32](b) }

// CeilDiv returns n over side, rounded up.
func CeilDiv(n kernel.U32, side int) kernel.U32 { return n.AddK(side - 1).DivK(side) }

// EachThread runs body in the first n threads of the launch.
func EachThread(b *builder, n u32, body func(i u32)) {
	i := b.GlobalID()
	b.If(i.Lt(n), func() { body(i) })
}

// LoadOr returns a[i] if ok holds, and otherwise a fallback without touching a.
func LoadOr[V kernel.Number](b *builder, ok kernel.Bool, a *kernel.Array[V], i u32, fallback V) V {
	v := kernel.NewVar(fallback)
	b.If(ok, func() { v.Set(a.Load(i)) })
	return v.Get()
}

// FloatBuffer declares a buffer of float32.
func FloatBuffer(b *builder) *kernel.Array[kernel.F32] { return kernel.Buffer(b, kernel.Float32) }

// WideFloats is floats without the 16-bit types.
func WideFloats(name string, single func(*builder, kernel.Elem[kernel.F32]), double func(*builder, kernel.Elem[kernel.F64])) Family {
	return Family{array.Float32: Define(name, kernel.Float32, single), array.Float64: Define(name, kernel.Float64, double)}
}

// WordBuffer declares a buffer of uint32.
func WordBuffer(b *builder) *kernel.Array[u32] { return kernel.Buffer(b, kernel.Uint32) }

// Previous returns i - 1, or 0 for 0.
func Previous(b *builder, i kernel.U32) kernel.U32 { return i.Max(b.U32(1)).SubK(1) }
