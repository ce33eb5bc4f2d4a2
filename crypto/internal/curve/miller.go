package curve

import (
	"cmp"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"

	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/ints"
)

// MillerLoop returns the product of the Miller loops of pairs of points of
// BLS12-381's groups, up to a factor that the final exponentiation removes.
func MillerLoop(h field.Host, p []bls12381.G1Affine, q []bls12381.G2Affine) (bls12381.GT, error) {
	lanes, grain := h.IFMA && len(p) > 2*h.Threads, h.Grain(len(p), 2*taskBlocks)
	affine := !h.IFMA && BLSG2.on(h).f.HasChords() && len(p) >= 3*field.Lanes*h.Threads
	if !lanes && !affine {
		grain = min(max(ints.CeilDiv(len(p), h.Threads), 1), 64)
	}
	parts := make([]bls12381.GT, ints.CeilDiv(len(p), grain))
	failures := make([]error, ints.CeilDiv(len(p), grain))
	err := h.For(len(p), grain, func(a *field.Arena, start, end int) {
		task, values := start/grain, []bls12381.GT(nil)
		if lanes {
			values = millerLanes(h, a, p[start:end], q[start:end])
		} else if affine {
			values = millerAffine(h, a, p[start:end], q[start:end])
		}
		if values == nil {
			parts[task], failures[task] = bls12381.MillerLoop(p[start:end], q[start:end])
			return
		}
		for i := 1; i < len(values); i++ {
			values[0].Mul(&values[0], &values[i])
		}
		parts[task].Conjugate(&values[0]) // the curve's parameter is negative
	})
	var product bls12381.GT
	if err := cmp.Or(err, cmp.Or(failures...)); err != nil {
		return product, err
	}
	product.SetOne()
	for i := range parts {
		product.Mul(&product, &parts[i])
	}
	return product, nil
}

// millerLanes multiplies the lines of all blocks into one block, so that they
// share its squarings. It returns each lane's product.
func millerLanes(h field.Host, a *field.Arena, ps []bls12381.G1Affine, qs []bls12381.G2Affine) []bls12381.GT {
	c := BLSG2.on(h)
	px, py := loadAffine(BLSG1.on(h), a, ps)
	q := load(c, a, qs)
	t, blocks := c.points(a, q.len()), q.len()
	t.set(q)

	// The lines of spare lanes, and of pairs with infinity, are 1.
	idle := a.Mask(blocks)
	for i := range blocks * field.Lanes {
		if i >= len(ps) || ps[i].IsInfinity() || qs[i].IsInfinity() {
			idle.Set(i)
		}
	}
	px.Neg(px)
	px.Choose(idle, px.Field().Zero())
	py.Choose(idle, py.Field().Zero())
	px3 := a.Like(px)
	px3.Scale(3, px)

	f := newOne(a, c.f)
	l0, l2, l3 := a.Like(t.x), a.Like(t.x), a.Like(t.x) // a line is l0 + l2·w² + l3·w³
	absorb := func() {
		l0.Choose(idle, c.f.One())
		for i := range blocks {
			f.timesLine(a, block(l0, i), block(l2, i), block(l3, i))
		}
	}
	mark := a.Mark()
	for bit := 62; bit >= 0; bit-- {
		if bit < 62 {
			f.square(a)
		}
		l2.Square(t.x)
		l2.Mul(l2, px3)
		tangent := c.double(a, t, 1)
		l0.Sub(tangent.yy, tangent.bzz)
		l3.Mul(tangent.yz, py)
		absorb()
		if blsSeed>>bit&1 != 0 {
			rise, run, product := l2, l3, a.Like(l0)
			rise.Mul(q.y, t.z)
			rise.Sub(t.y, rise)
			run.Mul(q.x, t.z)
			run.Sub(t.x, run)
			l0.Mul(rise, q.x)
			product.Mul(run, q.y)
			l0.Sub(l0, product)
			l2.Mul(rise, px)
			l3.Mul(run, py)
			absorb()
			c.add(a, t, t, q)
		}
		a.Release(mark)
	}
	values := field.Scratch[bls12381.GT](a, field.Lanes)
	f.move(field.Vec.Store, values)
	return values
}

// millerAffine is millerLanes in affine coordinates. It returns nil if a pair has infinity.
//
// A line is divided by P's y, which the final exponentiation removes, as it does w³.
func millerAffine(h field.Host, a *field.Arena, ps []bls12381.G1Affine, qs []bls12381.G2Affine) []bls12381.GT {
	c := BLSG2.on(h)
	px, py := loadAffine(BLSG1.on(h), a, ps)
	x, y := loadAffine(c, a, qs)
	inverse := a.Like(py)
	if !inverse.TryInvert(a, py) {
		return nil
	}
	spare := a.Mask(x.Len())
	for i := len(ps); i < x.Len()*field.Lanes; i++ {
		spare.Set(i)
	}
	inverse.Choose(spare, py.Field().Zero()) // so that their lines are w³
	px.Mul(px, inverse)
	px.Neg(px)

	f, l0, l2 := newOne(a, c.f), a.Like(x), a.Like(x)
	if !(affinePoints{x, y}).walk(a, blsSeed, func(slope field.Vec, doubles bool) {
		if doubles {
			f.square(a)
		}
		l0.Mul(slope, x)
		l0.Sub(l0, y)
		l0.Mul(l0, inverse)
		l2.Mul(slope, px)
		for i := range x.Len() {
			f.timesMonicLine(a, block(l0, i), block(l2, i))
		}
	}) {
		return nil
	}
	values := field.Scratch[bls12381.GT](a, field.Lanes)
	f.move(field.Vec.Store, values)
	return values
}
