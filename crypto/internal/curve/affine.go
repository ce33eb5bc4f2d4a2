package curve

import (
	"math/bits"

	"github.com/kiln/kiln/crypto/internal/field"
)

// Without IFMA a sum costs a good part of a product. Long chains then run in affine coordinates, which need few
// sums, and all lanes share each step's inversion. These formulas have special cases, which they report.

// leastAffineBlocks is the blocks that repay an inversion in each step.
const leastAffineBlocks = 2

type affinePoints struct{ x, y field.Vec }

// tangent sets slope to that at p, and reports false if it is vertical in some lane.
func (p affinePoints) tangent(a *field.Arena, slope field.Vec) bool {
	defer a.Release(a.Mark())
	s, t := a.Like(slope), a.Like(slope)
	s.Add(p.y, p.y)
	if !slope.TryInvert(a, s) {
		return false
	}
	s.Square(p.x)
	t.Add(s, s)
	t.Add(t, s)
	slope.Mul(slope, t)
	return true
}

// chord is tangent for the line to q.
func (p affinePoints) chord(a *field.Arena, slope field.Vec, q affinePoints) bool {
	defer a.Release(a.Mark())
	t := a.Like(slope)
	t.Sub(q.x, p.x)
	if !slope.TryInvert(a, t) {
		return false
	}
	t.Sub(q.y, p.y)
	slope.Mul(slope, t)
	return true
}

// addAlong adds to p the point with some x on a line through p.
func (p affinePoints) addAlong(a *field.Arena, slope, x field.Vec) {
	defer a.Release(a.Mark())
	sum, t := a.Like(slope), a.Like(slope)
	sum.Square(slope)
	sum.Sub(sum, x)
	t.Set(p.x)
	p.x.Sub(sum, t)
	t.Sub(t, p.x)
	t.Mul(t, slope)
	p.y.Sub(t, p.y)
}

// walk takes p to k·p, for k > 0, and shows each line's slope before p moves along it. If it
// meets a special case it reports false, and p holds garbage.
func (p affinePoints) walk(a *field.Arena, k uint64, line func(slope field.Vec, doubles bool)) bool {
	defer a.Release(a.Mark())
	base, slope := affinePoints{a.Like(p.x), a.Like(p.x)}, a.Like(p.x)
	base.x.Set(p.x)
	base.y.Set(p.y)
	for bit := bits.Len64(k) - 2; bit >= 0; bit-- {
		if !p.tangent(a, slope) {
			return false
		}
		line(slope, true)
		p.addAlong(a, slope, p.x)
		if k>>bit&1 == 0 {
			continue
		}
		if !p.chord(a, slope, base) {
			return false
		}
		line(slope, false)
		p.addAlong(a, slope, base.x)
	}
	return true
}

// tryAffineTimes sets r to k·p, or reports false. Infinity is (0, 0), whose tangent is vertical.
func (c *curve) tryAffineTimes(a *field.Arena, r, p points, k uint64) bool {
	if !c.f.HasChords() || p.len() < leastAffineBlocks || k < 1<<8 {
		return false
	}
	defer a.Release(a.Mark())
	x, y := p.affine(a)
	if !(affinePoints{x, y}).walk(a, k, func(field.Vec, bool) {}) {
		return false
	}
	r.set(points{x, y, c.f.One()})
	return true
}

// tryAffineMultiples sets each lane of p to a multiple of itself, or reports false and leaves garbage. A scalar
// with its lowest bit set is a sum of odd digits, so no step adds infinity.
func (c *curve) tryAffineMultiples(a *field.Arena, p affinePoints, scalars []uint64) bool {
	const width, odd = 4, 1 << 3
	defer a.Release(a.Mark())
	lanes, slope, ok := p.x.Len()*field.Lanes, a.Like(p.x), true
	copyOf := func(q affinePoints) affinePoints {
		r := affinePoints{a.Like(q.x), a.Like(q.y)}
		r.x.Set(q.x)
		r.y.Set(q.y)
		return r
	}
	double := func(q affinePoints) {
		ok = ok && q.tangent(a, slope)
		q.addAlong(a, slope, q.x)
	}
	add := func(q, r affinePoints) {
		ok = ok && q.chord(a, slope, r)
		q.addAlong(a, slope, r.x)
	}
	table, refs, term, negated := c.rows(a, lanes*odd), field.Scratch[uint32](a, lanes), copyOf(p), copyOf(p)
	negated.y.Neg(negated.y)
	double(term)
	for m := range odd {
		if m > 0 {
			add(p, term)
		}
		p.x.Scatter(table, 0, refsTo(refs, lanes, m, odd))
		p.y.Scatter(table, table.Step/3, refs)
	}
	fetch := func(to affinePoints, position int) {
		for i := range refs {
			digit := int(scalars[min(i, len(scalars)-1)]>>position&(1<<(width+1)-1) | 1)
			if position < 64-width {
				digit -= 1 << width
			}
			negative, magnitude := signedRef(digit)
			refs[i] = uint32(i*odd+magnitude/2)<<field.RefShift | negative
		}
		to.x.Gather(table, 0, refs, false)
		to.y.Gather(table, table.Step/3, refs, true)
	}
	fetch(p, 64-width)
	for position := 64 - 2*width; position >= 0 && ok; position -= width {
		for range width {
			double(p)
		}
		fetch(term, position)
		add(p, term)
	}
	even, less := a.Mask(p.x.Len()), copyOf(p)
	for i, k := range scalars {
		if k%2 == 0 {
			even.Set(i)
		}
	}
	add(less, negated)
	p.x.Choose(even, less.x)
	p.y.Choose(even, less.y)
	return ok
}
