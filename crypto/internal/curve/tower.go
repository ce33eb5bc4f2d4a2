package curve

import (
	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"

	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/mem"
)

func block(v field.Vec, i int) field.Vec { return v.Slice(i, i+1) }

// fp12 is one block of even + odd·w, where w² = v and v³ = 1 + u. An element of
// Fp6 is three blocks: its coefficients of 1, v and v².
type fp12 struct{ even, odd field.Vec }

func newOne(a *field.Arena, f *field.Field) fp12 {
	one := fp12{a.Vec(f, 3), a.Vec(f, 3)}
	one.even.Set(f.Zero())
	one.odd.Set(f.Zero())
	block(one.even, 0).Set(f.One())
	return one
}

// addTimesXi sets z, which must not be y, to x + (1 + u)·y.
func addTimesXi(z, x, y field.Vec) {
	z.Add(x, y)
	z.Part(0).Sub(z.Part(0), y.Part(1))
	z.Part(1).Add(z.Part(1), y.Part(0))
}

// addTimesV sets z, which must not be y, to x + v·y.
func addTimesV(z, x, y field.Vec) {
	addTimesXi(block(z, 0), block(x, 0), block(y, 2))
	z.Slice(1, 3).Add(x.Slice(1, 3), y.Slice(0, 2))
}

// timesLinear returns x·(y0 + y1·v), by five products.
func timesLinear(a *field.Arena, x, y0, y1 field.Vec) field.Vec {
	z, t := a.Like(x), a.Like(x)
	x0 := block(x, 0)
	x1 := block(x, 1)
	x2 := block(x, 2)
	z0 := block(z, 0)
	z1 := block(z, 1)
	z2 := block(z, 2)
	z1.Add(x0, x1)
	block(t, 0).Add(y0, y1)
	z0.Mul(x0, y0)
	z2.Mul(x2, y0)
	z1.Mul(z1, block(t, 0))
	t.Slice(1, 3).Mul(x.Slice(1, 3), y1.Repeat())
	z1.Sub(z1, z0)
	z2.Add(z2, block(t, 1))
	z1.Sub(z1, block(t, 1))
	addTimesXi(z0, z0, block(t, 2))
	return z
}

func times6(a *field.Arena, x, y field.Vec) field.Vec {
	z := a.Like(x)
	z.Mul(x, block(y, 0).Repeat())
	addTimesV(z, z, timesLinear(a, x, block(y, 1), block(y, 2)))
	return z
}

func (f fp12) square(a *field.Arena) {
	defer a.Release(a.Mark())
	s, t := a.Like(f.even), a.Like(f.even)
	s.Add(f.even, f.odd)
	addTimesV(t, f.even, f.odd)
	cross, whole := times6(a, f.even, f.odd), times6(a, s, t)
	addTimesV(t, cross, cross)
	f.even.Sub(whole, t)
	f.odd.Add(cross, cross)
}

func (f fp12) timesLine(a *field.Arena, l0, l2, l3 field.Vec) {
	defer a.Release(a.Mark())
	sum, l23, t, odd := a.Like(f.even), a.Like(l2), a.Like(f.even), a.Like(f.even)
	sum.Add(f.even, f.odd)
	l23.Add(l2, l3)
	even, whole := timesLinear(a, f.even, l0, l2), timesLinear(a, sum, l0, l23)
	t.Mul(f.odd, l3.Repeat())
	addTimesXi(block(odd, 0), t.Field().Zero(), block(t, 2))
	odd.Slice(1, 3).Set(t.Slice(0, 2))
	addTimesV(f.even, even, odd)
	f.odd.Sub(whole, even)
	f.odd.Sub(f.odd, odd)
}

// timesMonicLine is timesLine for an l3 of 1. Times w³ = v·w, even + odd·w is v²·odd + v·even·w.
func (f fp12) timesMonicLine(a *field.Arena, l0, l2 field.Vec) {
	defer a.Release(a.Mark())
	even, odd := timesLinear(a, f.even, l0, l2), timesLinear(a, f.odd, l0, l2)
	addTimesXi(block(even, 0), block(even, 0), block(f.odd, 1))
	addTimesXi(block(even, 1), block(even, 1), block(f.odd, 2))
	block(even, 2).Add(block(even, 2), block(f.odd, 0))
	addTimesV(f.odd, odd, f.even)
	f.even.Set(even)
}

// move loads or stores the lanes.
func (f fp12) move(how func(v field.Vec, words []uint64, count, step int), values []bls12381.GT) {
	words, size := mem.Cast[uint64](values), f.even.Field().Words()
	for i := range 3 {
		how(block(f.even, i), words[i*size:], field.Lanes, 6*size)
		how(block(f.odd, i), words[(3+i)*size:], field.Lanes, 6*size)
	}
}

func (f fp12) times(a *field.Arena, g fp12) {
	defer a.Release(a.Mark())
	even, odd := times6(a, f.even, g.even), times6(a, f.odd, g.odd)
	f.even.Add(f.even, f.odd)
	f.odd.Add(g.even, g.odd)
	f.odd.Sub(times6(a, f.even, f.odd), even)
	f.odd.Sub(f.odd, odd)
	addTimesV(f.even, even, odd)
}

// cyclotomicSquare is Granger and Scott's, for an f that has had the easy part of the final exponentiation.
// Over Fp4 = Fp2[w³], it takes p + q·w + r·w² to (3p² − 2p̄) + (3w³r² + 2q̄)·w + (3q² − 2r̄)·w².
func (f fp12) cyclotomicSquare(a *field.Arena) {
	defer a.Release(a.Mark())
	type fp4 [2]field.Vec
	square := func(x fp4) fp4 {
		re, im, t := a.Like(x[0]), a.Like(x[0]), a.Like(x[0])
		im.Add(x[0], x[1])
		im.Square(im)
		re.Square(x[0])
		t.Square(x[1])
		im.Sub(im, re)
		im.Sub(im, t)
		addTimesXi(re, re, t)
		return fp4{re, im}
	}
	minus := func(x, square field.Vec) { x.Combine(3, square, 2, x) }
	plus := func(x, square field.Vec) {
		x.Neg(x)
		minus(x, square)
	}
	p, q, r := fp4{block(f.even, 0), block(f.odd, 1)}, fp4{block(f.odd, 0), block(f.even, 2)}, fp4{block(f.even, 1), block(f.odd, 2)}
	pp, qq, rr := square(p), square(q), square(r)
	turned := a.Like(rr[1])
	addTimesXi(turned, turned.Field().Zero(), rr[1])
	minus(p[0], pp[0])
	plus(p[1], pp[1])
	plus(q[0], turned)
	minus(q[1], rr[0])
	minus(r[0], qq[0])
	plus(r[1], qq[1])
}
