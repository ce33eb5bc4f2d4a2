package gpu

import (
	"math"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// CastWidth is the elements that each thread of a cast converts.
const CastWidth = 4

// Cast returns a kernel that takes y, x and the number of elements.
func Cast(from, to array.DType) *kernel.Kernel { return casts[[2]array.DType{from, to}] }

// CastKernels lists every kernel of Cast.
func CastKernels() []*kernel.Kernel { return prim.KernelsOf(casts) }

var casts = func() castTable {
	t := castTable{}
	castsFromFloat(t, array.Float32, kernel.Float32, nonZeroBits)
	castsFromFloat(t, array.Float16, kernel.Float16, nonZeroBits)
	castsFromFloat(t, array.BFloat16, kernel.BFloat16, nonZeroBits)
	castsFromFloat(t, array.Float64, kernel.Float64, func(x kernel.F64) kernel.Bool { return x.NeK(0) })
	castsFromInteger(t, kernel.Int8, array.Int8)
	castsFromInteger(t, kernel.Uint8, array.Uint8, array.Bool)
	castsFromInteger(t, kernel.Int16, array.Int16)
	castsFromInteger(t, kernel.Uint16, array.Uint16)
	castsFromInteger(t, kernel.Int32, array.Int32)
	castsFromInteger(t, kernel.Uint32, array.Uint32)
	castsFromInteger(t, kernel.Int64, array.Int64)
	castsFromInteger(t, kernel.Uint64, array.Uint64)
	return t
}()

// nonZeroBits also holds for the subnormal numbers that a comparison may flush.
func nonZeroBits(x kernel.F32) kernel.Bool { return kernel.Bitcast[u32](x).ShlK(1).NeK(0) }

type castTable map[[2]array.DType]*kernel.Kernel

// source is the types that are loaded alike.
type source[V kernel.Number] struct {
	table castTable
	elem  kernel.Elem[V]
	types []array.DType
}

func addCast[From, To kernel.Number](s source[From], e kernel.Elem[To], convert func(*builder, From) To, types ...array.DType) {
	k := kernel.New("cast_"+s.types[0].String()+"_to_"+types[0].String(), prim.GroupSize, func(b *builder) {
		y, x := kernel.Buffer(b, e), kernel.Buffer(b, s.elem)
		n := prim.Param(b)
		y, x = y.Prefix(n), x.Prefix(n)
		prim.EachThread(b, prim.CeilDiv(n, CastWidth), func(i u32) {
			var values []To
			for _, v := range x.LoadN(i.MulK(CastWidth), CastWidth) {
				values = append(values, convert(b, v))
			}
			y.StoreN(i.MulK(CastWidth), values)
		})
	})
	for _, from := range s.types {
		for _, to := range types {
			s.table[[2]array.DType{from, to}] = k
		}
	}
}

func convert[To, From kernel.Number](_ *builder, x From) To { return kernel.Convert[To](x) }

func castsToFloatAndBool[V kernel.Number](s source[V], nonZero func(V) kernel.Bool) {
	addCast(s, kernel.Float32, convert[kernel.F32, V], array.Float32)
	addCast(s, kernel.Float16, convert[kernel.F32, V], array.Float16)
	addCast(s, kernel.BFloat16, convert[kernel.F32, V], array.BFloat16)
	addCast(s, kernel.Float64, convert[kernel.F64, V], array.Float64)
	addCast(s, kernel.Uint8, func(_ *builder, x V) u32 { return kernel.Convert[u32](nonZero(x)) }, array.Bool)
}

func castsFromFloat[V kernel.Number](t castTable, name array.DType, e kernel.Elem[V], nonZero func(V) kernel.Bool) {
	s := source[V]{t, e, []array.DType{name}}
	castsToFloatAndBool(s, nonZero)
	clamp := func(least, most int) func(*builder, V) i32 {
		return func(b *builder, x V) i32 { return kernel.Convert[i32](x).Max(b.I32(least)).Min(b.I32(most)) }
	}
	addCast(s, kernel.Int8, clamp(math.MinInt8, math.MaxInt8), array.Int8)
	addCast(s, kernel.Int8, clamp(0, math.MaxUint8), array.Uint8)
	addCast(s, kernel.Int16, clamp(math.MinInt16, math.MaxInt16), array.Int16)
	addCast(s, kernel.Int16, clamp(0, math.MaxUint16), array.Uint16)
	addCast(s, kernel.Int32, convert[i32, V], array.Int32)
	addCast(s, kernel.Uint32, convert[u32, V], array.Uint32)
	addCast(s, kernel.Int64, convert[kernel.I64, V], array.Int64)
	addCast(s, kernel.Uint64, convert[kernel.U64, V], array.Uint64)
}

func castsFromInteger[V interface {
	kernel.Number
	NeK(int) kernel.Bool
}](t castTable, e kernel.Elem[V], names ...array.DType) {
	s := source[V]{t, e, names}
	castsToFloatAndBool(s, func(x V) kernel.Bool { return x.NeK(0) })
	addCast(s, kernel.Uint8, convert[u32, V], array.Uint8, array.Int8)
	addCast(s, kernel.Uint16, convert[u32, V], array.Uint16, array.Int16)
	addCast(s, kernel.Uint32, convert[u32, V], array.Uint32, array.Int32)
	addCast(s, kernel.Uint64, convert[kernel.U64, V], array.Uint64, array.Int64)
}
