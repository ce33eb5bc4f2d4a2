package quantized

import (
	"math"
	"slices"

	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/ml/internal/quant"
)

// Share returns the values that one thread of Encode takes.
func Share(f *quant.Format) int { return max(f.Values, 32) }

// RowLargest takes the bits of each row's greatest magnitude, which start as
// zeros, x, and the parameters rows and k. It needs the threads of Encode for Int8.
var RowLargest = kernel.New("quantize_row_largest", groupSize, func(b *builder) {
	tops, x := kernel.Buffer(b, kernel.Uint32), kernel.Buffer(b, kernel.Uint32)
	e := newEncoder(b, quant.Int8, x)
	kernel.AtomicMax(tops, e.row, e.largest())
})

// Encode takes a status, the blocks, x [rows, k], for Int8 the result of RowLargest,
// and the parameters rows and k. It needs a thread for each Share of each row,
// and at least one for a row. A thread that fails lowers the status to twice its
// number, plus 1 for an overflow.
var Encode = familyOf(slices.DeleteFunc(slices.Clone(quant.Formats), func(f *quant.Format) bool { return !f.CanEncode() }), "quantize", func(b *builder, f *quant.Format) {
	status, out, x := kernel.Buffer(b, kernel.Uint32), kernel.Buffer(b, kernel.Uint8), kernel.Buffer(b, kernel.Uint32)
	var tops *kernel.Array[u32]
	if f == quant.Int8 {
		tops = kernel.Buffer(b, kernel.Uint32)
	}
	e := newEncoder(b, f, x)
	e.out, e.status, e.block = out, status, b.GlobalID().MulK(f.Bytes)
	if f == quant.Int8 {
		e.top = tops.Load(e.row)
	} else {
		e.top = e.largest()
	}
	e.failIf(e.top.GeK(quant.Infinity), 0)
	switch f {
	case quant.Int8:
		e.encodeInt8()
	case quant.Q8_0:
		e.putHalf(0, e.symmetric(e.block.AddK(2)), b.U32(0))
	case quant.Q4_0:
		e.encodeBiased(4)
	case quant.Q5_0:
		e.encodeBiased(5)
	case quant.Q4_K:
		e.encodeQ4K()
	case quant.Q6_K:
		e.encodeQ6K()
	}
})

// encoder is one thread's work, which follows that of package quant.
type encoder struct {
	b              *builder
	x, out, status *kernel.Array[u32] // x holds the bits of floats
	row, column, k u32
	count          u32 // of its values
	top            u32 // the greatest magnitude under its scale
	block          u32 // where its bytes start, but for Int8
}

func newEncoder(b *builder, f *quant.Format, x *kernel.Array[u32]) *encoder {
	rows, k := param(b), param(b)
	shares := ceilDiv(k, Share(f)).Max(b.U32(1))
	e := &encoder{b: b, x: x, k: k, row: b.GlobalID().Div(shares), column: b.GlobalID().Rem(shares).MulK(Share(f))}
	b.If(e.row.Ge(rows), b.Return)
	e.count = k.Sub(e.column).Min(b.U32(Share(f)))
	return e
}

func (e *encoder) value(i u32) u32 { return e.x.Load(e.row.Mul(e.k).Add(e.column).Add(i)) }

func (e *encoder) largest() u32 {
	top := kernel.NewVar(e.b.U32(0))
	e.b.For(e.count, func(i u32) { top.Set(top.Get().Max(magnitude(e.value(i)))) })
	return top.Get()
}

func (e *encoder) failIf(failed kernel.Bool, cause int) {
	e.b.If(failed, func() {
		kernel.AtomicMin(e.status, e.b.U32(0), e.b.GlobalID().MulK(2).AddK(cause))
		e.b.Return()
	})
}

// putHalf stores the float16 nearest to a magnitude, with a sign of 0 or 1.
func (e *encoder) putHalf(offset int, bits, sign u32) {
	h := toHalf(e.b, bits)
	e.failIf(h.GeK(quant.HalfInfinity), 1)
	e.out.Store(e.block.AddK(offset), h)
	e.out.Store(e.block.AddK(offset+1), h.ShrK(8).Or(sign.ShlK(7)))
}

func (e *encoder) constant(x float32) u32 { return kernel.Const[u32](e.b, math.Float32bits(x)) }

func (e *encoder) unlessTiny(bits u32) u32 {
	return kernel.Select(e.top.GeK(quant.Tiny), bits, e.b.U32(0))
}

// symmetric stores signed codes from a byte on, and returns their scale.
func (e *encoder) symmetric(at u32) u32 {
	b := e.b
	d := divide(b, e.top, e.constant(127))
	inverse := e.unlessTiny(divide(b, e.constant(1), d))
	b.For(e.count, func(i u32) {
		v := e.value(i)
		q := wholePart(b, fixedProduct(b, magnitude(v), inverse), 0.5)
		e.out.Store(at.Add(i), kernel.Select(v.ShrK(31).NeK(0), q.Neg(), q))
	})
	return e.unlessTiny(d)
}

func (e *encoder) encodeInt8() {
	row := e.row.Mul(e.k.AddK(quant.Int8.Header))
	d := e.symmetric(row.AddK(quant.Int8.Header).Add(e.column))
	e.b.If(e.column.EqK(0), func() {
		for i := range quant.Int8.Header {
			e.out.Store(row.AddK(i), d.ShrK(8*i))
		}
	})
}

func (e *encoder) encodeBiased(bits int) {
	b := e.b
	peak := kernel.NewVar(b.U32(0))
	b.For(e.count, func(i u32) {
		v := e.value(b.U32(31).Sub(i))
		peak.Set(kernel.Select(magnitude(v).Eq(e.top), v, peak.Get()))
	})
	d, sign := e.unlessTiny(e.top.SubK((bits-1)<<fractionBits)), peak.Get().Not().ShrK(31)
	inverse := e.unlessTiny(divide(b, e.constant(1), d).Or(sign.ShlK(31)))
	code := func(i u32) u32 {
		return wholePart(b, fixedProduct(b, e.value(i), inverse).AddK((1<<bits+1)<<(productBits-1)), 0).Min(b.U32(1<<bits - 1))
	}
	fifths, fifthBytes := kernel.NewVar(b.U32(0)), 4*(bits-4)
	b.For(b.U32(16), func(i u32) {
		low, high := code(i), code(i.AddK(16))
		e.out.Store(e.block.AddK(2+fifthBytes).Add(i), low.AndK(15).Or(high.ShlK(4)))
		fifths.Set(fifths.Get().Or(low.ShrK(4).Or(high.ShrK(4).ShlK(16)).Shl(i)))
	})
	for i := range fifthBytes {
		e.out.Store(e.block.AddK(2+i), fifths.Get().ShrK(8*i))
	}
	e.putHalf(0, d, sign)
}
