package gpu

import (
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// ValueKeys takes keys, x, rows, their number, which word of the key to make
// and a mask to flip it by. Keys ascend as x[rows[i]] does, with NaN last and
// both zeros equal. A type of 8 bytes has two words, and the others one.
var ValueKeys = prim.Family{
	array.Float32:  prim.Define("value_keys", kernel.Float32, valueKeys(singleKey)),
	array.Float16:  prim.Define("value_keys", kernel.Float16, valueKeys(singleKey)),
	array.BFloat16: prim.Define("value_keys", kernel.BFloat16, valueKeys(singleKey)),
	array.Float64:  prim.Define("value_keys_double", kernel.Uint64, valueKeys(func(b *builder, x u64) u64 { return floatKey(b, x, 0x7ff<<52) })),
	array.Int8:     prim.Define("value_keys", kernel.Int8, valueKeys(signedKey)),
	array.Int16:    prim.Define("value_keys", kernel.Int16, valueKeys(signedKey)),
	array.Uint16:   prim.Define("value_keys", kernel.Uint16, valueKeys(convert[u64, u32])),
	array.Int32:    prim.Define("value_keys", kernel.Int32, valueKeys(signedKey)),
	array.Int64:    prim.Define("value_keys", kernel.Int64, valueKeys(func(b *builder, x kernel.I64) u64 { return kernel.Convert[u64](x).Xor(signBit(b)) })),
	array.Uint8:    byteKeys,
	array.Bool:     byteKeys,
	array.Uint32:   prim.Define("value_keys", kernel.Uint32, valueKeys(convert[u64, u32])),
	array.Uint64:   prim.Define("value_keys", kernel.Uint64, valueKeys(convert[u64, u64])),
}

type u64 = kernel.U64

var byteKeys = prim.Define("value_keys", kernel.Uint8, valueKeys(convert[u64, u32]))

func signBit(b *builder) u64 { return kernel.Const[u64](b, uint64(1<<63)) }

func signedKey(b *builder, x i32) u64 {
	return kernel.Convert[u64](kernel.Convert[u32](x.Xor(b.I32(-1 << 31))))
}

func singleKey(b *builder, x kernel.F32) u64 {
	return floatKey(b, kernel.Convert[u64](kernel.Bitcast[u32](x)).ShlK(32), 0xff<<55).ShrK(32)
}

// floatKey takes the bits of a float and of its type's infinity, from the top bit down.
func floatKey(b *builder, bits u64, infinity uint64) u64 {
	sign := signBit(b)
	magnitude := bits.And(sign.Not())
	key := kernel.Select(bits.Ge(sign), sign.Sub(magnitude), sign.Add(magnitude))
	return kernel.Select(magnitude.Gt(kernel.Const[u64](b, infinity)), sign.Or(sign.Not()), key)
}

func valueKeys[V kernel.Number](key func(*builder, V) u64) func(*builder, kernel.Elem[V]) {
	return func(b *builder, e kernel.Elem[V]) {
		keys, x, rows := prim.WordBuffer(b), kernel.Buffer(b, e), prim.WordBuffer(b)
		total, word, flip := prim.Param(b), prim.Param(b), prim.Param(b)
		prim.EachThread(b, total, func(i u32) {
			keys.Store(i, kernel.Convert[u32](key(b, x.Load(rows.Load(i))).Shr(word.MulK(32))).Xor(flip))
		})
	}
}

// LineKeys takes keys, rows, their number, n and inner. It sets each key to the
// number of the line along n that the row's element is in.
var LineKeys = kernel.New("line_keys", prim.GroupSize, func(b *builder) {
	keys, rows, total, n, inner := prim.WordBuffer(b), prim.WordBuffer(b), prim.Param(b), prim.Param(b), prim.Param(b)
	prim.EachThread(b, total, func(i u32) {
		element := rows.Load(i)
		keys.Store(i, element.Div(inner).Div(n).Mul(inner).Add(element.Rem(inner)))
	})
})

// FirstOfLines takes y, rows sorted by line, the number of elements, n, k and
// inner. It writes the places along n of each line's first k rows to [outer, k, inner].
var FirstOfLines = kernel.New("first_of_lines", prim.GroupSize, func(b *builder) {
	y, rows, total, n, k, inner := prim.WordBuffer(b), prim.WordBuffer(b), prim.Param(b), prim.Param(b), prim.Param(b), prim.Param(b)
	prim.EachThread(b, total, func(i u32) {
		line := i.Div(inner).Div(k).Mul(inner).Add(i.Rem(inner))
		y.Store(i, rows.Load(line.Mul(n).Add(i.Div(inner).Rem(k))).Div(inner).Rem(n))
	})
})
