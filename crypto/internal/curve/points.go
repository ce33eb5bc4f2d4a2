package curve

import (
	"math/bits"
	"unsafe"

	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/mem"
)

// curve is y² = x³ + b on lanes.
type curve struct {
	f       *field.Field
	b       field.Vec
	beta    field.Vec // in the prime field: (βx, y) is λ·(x, y) in the group
	lattice *lattice
	psiX    field.Vec // the factors of ψ, in G2
	psiY    field.Vec

	times3b func(z, x field.Vec) // z must not be x
	// inGroup returns the lanes, among those on the curve, that are in the group.
	// It is nil if all are.
	inGroup func(a *field.Arena, p points) field.Mask
	hasher  func() *hasher // nil for BN254
}

// newCurve takes the words of a point G of the group and of λG.
func newCurve(f *field.Field, words []uint64, l *lattice) *curve {
	a := field.NewArena()
	defer a.Close()
	size := f.Words()
	x := field.Constant(f, words)
	y := field.Constant(f, words[size:])
	lambdaX := field.Constant(f, words[2*size:])
	b, b3, beta := f.New(1), f.New(1), f.New(1)
	beta.Square(x)
	beta.Mul(beta, x)
	b.Square(y)
	b.Sub(b, beta)
	b3.Scale(3, b)
	beta.Set(x)
	beta.Invert(a, beta)
	beta.Mul(beta, lambdaX)
	return &curve{f: f, b: b.Repeat(), beta: beta.Part(0).Repeat(), lattice: l, times3b: func(z, x field.Vec) { z.Mul(x, b3.Repeat()) }}
}

// points is homogeneous projective points, where infinity is (0 : 1 : 0). The
// formulas are Renes, Costello and Batina's complete ones: all four curves have
// odd order, so no pair of points on them, in the group or not, is a special case.
type points struct{ x, y, z field.Vec }

func (c *curve) points(a *field.Arena, blocks int) points {
	return points{a.Vec(c.f, blocks), a.Vec(c.f, blocks), a.Vec(c.f, blocks)}
}

func (c *curve) infinity() points { return points{c.f.Zero(), c.f.One(), c.f.Zero()} }

func (p points) len() int { return p.x.Len() }

func (p points) slice(from, to int) points {
	return points{p.x.Slice(from, to), p.y.Slice(from, to), p.z.Slice(from, to)}
}

func (p points) set(q points) {
	p.x.Set(q.x)
	p.y.Set(q.y)
	p.z.Set(q.z)
}

func (p points) choose(lanes field.Mask, q points) {
	p.x.Choose(lanes, q.x)
	p.y.Choose(lanes, q.y)
	p.z.Choose(lanes, q.z)
}

func (p points) negate() { p.y.Neg(p.y) }

// gather and scatter move rows of x, y and z.
func (p points) gather(t *field.Tables, refs []uint32, signed bool) {
	p.x.Gather(t, 0, refs, false)
	p.y.Gather(t, t.Step/3, refs, signed)
	p.z.Gather(t, 2*t.Step/3, refs, false)
}

func (p points) scatter(t *field.Tables, refs []uint32) {
	p.x.Scatter(t, 0, refs)
	p.y.Scatter(t, t.Step/3, refs)
	p.z.Scatter(t, 2*t.Step/3, refs)
}

// rows returns a table for so many projective points.
func (c *curve) rows(a *field.Arena, n int) *field.Tables {
	words := a.Words(n * 3 * c.f.RowWords())
	return &field.Tables{First: words, Second: words, Step: 3 * c.f.RowWords()}
}

// refsTo fills refs with the rows first, first + step, …; those past count repeat the last.
func refsTo(refs []uint32, count, first, step int) []uint32 {
	for i := range refs {
		refs[i] = uint32(first+min(i, count-1)*step) << field.RefShift
	}
	return refs
}

// one returns p as a slice.
func one[P any](p *P) []P { return unsafe.Slice(p, 1) }

// loadAffine returns the coordinates of gnark-crypto's points, whose infinity is (0, 0).
func loadAffine[P any](c *curve, a *field.Arena, from []P) (x, y field.Vec) {
	words, size := mem.Cast[uint64](from), c.f.Words()
	x, y = a.Vec(c.f, field.Blocks(len(from))), a.Vec(c.f, field.Blocks(len(from)))
	x.Load(words, len(from), 2*size)
	y.Load(words[size:], len(from), 2*size)
	return x, y
}

func storeAffine[P any](to []P, x, y field.Vec) {
	words, size := mem.Cast[uint64](to), x.Field().Words()
	x.Store(words, len(to), 2*size)
	y.Store(words[size:], len(to), 2*size)
}

func load[P any](c *curve, a *field.Arena, from []P) points {
	x, y := loadAffine(c, a, from)
	p := points{x, y, a.Like(x)}
	p.z.Set(c.f.One())
	p.choose(x.Zeros(a).And(y.Zeros(a)), c.infinity())
	return p
}

// affine returns the affine coordinates of p, with (0, 0) for infinity.
func (p points) affine(a *field.Arena) (x, y field.Vec) {
	x, y = a.Like(p.x), a.Like(p.x)
	y.Invert(a, p.z)
	x.Mul(p.x, y)
	y.Mul(p.y, y)
	return x, y
}

func store[P any](a *field.Arena, to []P, p points) {
	x, y := p.affine(a)
	storeAffine(to, x, y)
}

// rightSide sets z, which must not be x, to x³ + b.
func (c *curve) rightSide(z, x field.Vec) {
	z.Square(x)
	z.Mul(z, x)
	z.Add(z, c.b)
}

// equal returns the lanes where p and q are the same point.
func (c *curve) equal(a *field.Arena, p, q points) field.Mask {
	s, t := a.Like(p.x), a.Like(p.x)
	s.Mul(p.x, q.z)
	t.Mul(q.x, p.z)
	same := s.Equal(a, t)
	s.Mul(p.y, q.z)
	t.Mul(q.y, p.z)
	return same.And(s.Equal(a, t))
}

// add sets r to p + q.
func (c *curve) add(a *field.Arena, r, p, q points) {
	defer a.Release(a.Mark())
	next := func() field.Vec { return a.Like(r.x) }
	xx, yy, zz, t := next(), next(), next(), next()
	xx.Mul(p.x, q.x)
	yy.Mul(p.y, q.y)
	zz.Mul(p.z, q.z)
	// cross returns u1·v2 + u2·v1.
	cross := func(u1, v1, u2, v2, uu, vv field.Vec) field.Vec {
		s := next()
		s.Add(u1, v1)
		t.Add(u2, v2)
		s.Mul(s, t)
		s.Sub(s, uu)
		s.Sub(s, vv)
		return s
	}
	xy := cross(p.x, p.y, q.x, q.y, xx, yy)
	yz := cross(p.y, p.z, q.y, q.z, yy, zz)
	xz := cross(p.x, p.z, q.x, q.z, xx, zz)
	c.times3b(t, zz)
	sum, difference := zz, yy
	sum.Add(yy, t)
	difference.Sub(yy, t)
	c.times3b(t, xz)
	xx.Scale(3, xx)

	r.x.Mul(xy, difference)
	xz.Mul(yz, t)
	r.x.Sub(r.x, xz)
	r.y.Mul(sum, difference)
	xz.Mul(xx, t)
	r.y.Add(r.y, xz)
	r.z.Mul(sum, yz)
	xz.Mul(xx, xy)
	r.z.Add(r.z, xz)
}

// tangent is y², 3bz² and 2yz: the terms of a doubling that a pairing's line shares.
type tangent struct{ yy, bzz, yz field.Vec }

// double doubles p so many times, and returns the last tangent, which is in a.
func (c *curve) double(a *field.Arena, p points, times int) tangent {
	l, t := tangent{a.Like(p.x), a.Like(p.x), a.Like(p.x)}, a.Like(p.x)
	for range times {
		l.yy.Square(p.y)
		t.Square(p.z)
		p.y.Add(p.y, p.y)
		c.times3b(l.bzz, t)
		l.yz.Mul(p.y, p.z)
		p.x.Mul(p.x, p.y)
		t.Combine(1, l.yy, 3, l.bzz)
		p.z.Scale(4, l.yy)
		p.x.Mul(p.x, t) // 2xy(y² − 9bz²)
		p.y.Combine(2, l.yy, 1, t)
		p.z.Mul(p.z, l.yz) // 8y³z
		t.Square(l.bzz)
		p.y.Square(p.y)
		p.y.Combine(1, p.y, 12, t) // (y² + 9bz²)² − 108b²z⁴
	}
	return l
}

// times returns k·p, for k > 0.
func (c *curve) times(a *field.Arena, p points, k uint64) points {
	r := c.points(a, p.len())
	if c.tryAffineTimes(a, r, p, k) {
		return r
	}
	r.set(p)
	mark := a.Mark()
	for bit := bits.Len64(k) - 2; bit >= 0; bit-- {
		c.double(a, r, 1)
		if k>>bit&1 != 0 {
			c.add(a, r, r, p)
		}
		a.Release(mark)
	}
	return r
}
