package gpu

import (
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

type u64 = kernel.U64

// keying is how the elements of some types become keys that ascend as they do, with NaN
// last and both zeros equal. A type of 8 bytes has keys of two words, and the others of one.
type keying struct {
	name    string
	declare func(*builder) (keyAt func(i u32) u64) // the next buffer, as such elements
	types   []array.DType
}

func keyingOf[V kernel.Number](e kernel.Elem[V], key func(*builder, V) u64, types ...array.DType) keying {
	return keying{types[0].String(), func(b *builder) func(u32) u64 {
		x := kernel.Buffer(b, e)
		return func(i u32) u64 { return key(b, x.Load(i)) }
	}, types}
}

var keyings = []keying{
	keyingOf(kernel.Float32, singleKey, array.Float32),
	keyingOf(kernel.Float16, singleKey, array.Float16),
	keyingOf(kernel.BFloat16, singleKey, array.BFloat16),
	keyingOf(kernel.Uint64, func(b *builder, x u64) u64 { return floatKey(b, x, 0x7ff<<52) }, array.Float64),
	keyingOf(kernel.Int8, signedKey, array.Int8),
	keyingOf(kernel.Int16, signedKey, array.Int16),
	keyingOf(kernel.Int32, signedKey, array.Int32),
	keyingOf(kernel.Uint64, func(b *builder, x u64) u64 { return x.Xor(signBit(b)) }, array.Int64),
	keyingOf(kernel.Uint8, convert[u64, u32], array.Uint8, array.Bool),
	keyingOf(kernel.Uint16, convert[u64, u32], array.Uint16),
	keyingOf(kernel.Uint32, convert[u64, u32], array.Uint32),
	keyingOf(kernel.Uint64, convert[u64, u64], array.Uint64),
}

// byKeying returns the family of a body, for the types of up to so many bytes.
func byKeying(name string, widest int, body func(*builder, keying)) prim.Family {
	f := prim.Family{}
	for _, k := range keyings {
		made := kernel.New(name+"_"+k.name, prim.GroupSize, func(b *builder) { body(b, k) })
		for _, dtype := range k.types {
			if dtype.Size() <= widest {
				f[dtype] = made
			}
		}
	}
	return f
}

// ValueKeys takes keys, x, rows, their number, which word of the key of x[rows[i]] to make, and a mask to flip it by.
var ValueKeys = byKeying("value_keys", 8, func(b *builder, k keying) {
	keys, keyAt, rows := prim.WordBuffer(b), k.declare(b), prim.WordBuffer(b)
	total, word, flip := prim.Param(b), prim.Param(b), prim.Param(b)
	prim.EachThread(b, total, func(i u32) {
		keys.Store(i, kernel.Convert[u32](keyAt(rows.Load(i)).Shr(word.MulK(32))).Xor(flip))
	})
})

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
