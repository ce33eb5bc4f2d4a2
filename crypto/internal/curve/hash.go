package curve

import (
	"cmp"
	"crypto/sha256"
	"unsafe"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/hash_to_curve"

	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/internal/mem"
)

// hasher is RFC 9380's simplified SWU map to y² = x³ + ax + b, the isogeny from
// there to one of BLS12-381's curves, and the way on into the group.
type hasher struct {
	*curve
	a, b, z      field.Vec
	minusBOverA  field.Vec
	exceptionalX field.Vec      // b/(za)
	zRoot        field.Vec      // a root of −norm(z)³
	isogeny      [4][]field.Vec // x's numerator and denominator, then y's; the denominators lack their leading 1
	odd          func(words []uint64) bool
	clear        func(a *field.Arena, p points) points
}

func newHasher[E any](c *curve, a, b, z E, isogeny [4][]E, sign func(*E) uint64) *hasher {
	constant := func(e E) field.Vec { return field.Constant(c.f, []E{e}) }
	m := &hasher{curve: c, a: constant(a), b: constant(b), z: constant(z)}
	m.odd = func(words []uint64) bool { return sign(&mem.Cast[E](words)[0]) != 0 }
	for i, coefficients := range isogeny {
		for _, e := range coefficients {
			m.isogeny[i] = append(m.isogeny[i], constant(e))
		}
	}
	arena := field.NewArena()
	defer arena.Close()
	ratio, x, cube, root := c.f.New(1), c.f.New(1), c.f.New(1), c.f.Prime().New(1)
	x.Mul(m.z, m.a)
	x.Invert(arena, x)
	x.Mul(x, m.b)
	ratio.Mul(x, m.z)
	ratio.Neg(ratio)
	cube.Square(m.z)
	cube.Mul(cube, m.z)
	root.NormRoot(arena, cube)
	m.minusBOverA, m.exceptionalX, m.zRoot = ratio.Repeat(), x.Repeat(), root.Repeat()
	return m
}

func newG1Hasher(c *curve) *hasher {
	a, b := hash_to_curve.G1SSWUIsogenyCurveCoefficients()
	m := newHasher(c, a, b, hash_to_curve.G1SSWUIsogenyZ(), hash_to_curve.G1IsogenyMap(), hash_to_curve.G1Sgn0)
	m.clear = func(a *field.Arena, p points) points { return c.times(a, p, blsSeed+1) }
	return m
}

func newG2Hasher(c *curve) *hasher {
	a, b := hash_to_curve.G2SSWUIsogenyCurveCoefficients()
	m := newHasher[bls12381.E2](c, a, b, hash_to_curve.G2SSWUIsogenyZ(), hash_to_curve.G2IsogenyMap(), hash_to_curve.G2Sgn0)
	// Budroni and Pintore: (x² − x − 1)P + (x − 1)ψ(P) + 2ψ²(P), which is
	// (1 − x)(−xP − ψ(P)) − P + 2ψ²(P).
	m.clear = func(a *field.Arena, p points) points {
		sum, image := c.times(a, p, blsSeed), c.psi(a, p)
		second := c.psi(a, image)
		image.negate()
		c.add(a, sum, sum, image)
		sum = c.times(a, sum, blsSeed+1)
		c.double(a, second, 1)
		c.add(a, sum, sum, second)
		p.negate()
		c.add(a, sum, sum, p)
		return sum
	}
	return m
}

// rightSide sets z, which must not be x, to x³ + ax + b.
func (m *hasher) rightSide(z, x field.Vec) {
	z.Square(x)
	z.Add(z, m.a)
	z.Mul(z, x)
	z.Add(z, m.b)
}

// mapToCurve maps whole blocks of gnark-crypto's elements.
func (m *hasher) mapToCurve(a *field.Arena, words []uint64) points {
	f, size := m.f, m.f.Words()
	u := a.Vec(f, len(words)/size/field.Lanes)
	u.Load(words, len(words)/size, size)
	zuu, x, y, t := a.Like(u), a.Like(u), a.Like(u), a.Like(u)
	zuu.Square(u)
	zuu.Mul(zuu, m.z)
	t.Square(zuu)
	t.Add(t, zuu)
	x.Invert(a, t)
	x.Add(x, f.One())
	x.Mul(x, m.minusBOverA)
	x.Choose(t.Zeros(a), m.exceptionalX)

	// If g(x) is no square then g(zu²x) = z³u⁶·g(x) is, and the root of its norm
	// follows from the one that failed.
	root := a.Vec(f.Prime(), u.Len())
	other := a.Vec(f.Prime(), u.Len())
	norm := a.Vec(f.Prime(), u.Len())
	m.rightSide(t, x)
	second := root.NormRoot(a, t).Not()
	norm.Norm(a, u)
	other.Square(norm)
	other.Mul(other, norm)
	other.Mul(other, m.zRoot)
	other.Mul(other, root)
	root.Choose(second, other)
	t.Mul(x, zuu)
	x.Choose(second, t)
	m.rightSide(t, x)
	y.SqrtFrom(a, t, root)

	ys, flip := a.Words(len(words)), a.Mask(u.Len())
	y.Store(ys, len(words)/size, size)
	for i := range len(words) / size {
		if m.odd(words[i*size:][:size]) != m.odd(ys[i*size:][:size]) {
			flip.Set(i)
		}
	}
	y.NegateIn(a, flip)
	return m.applyIsogeny(a, x, y)
}

func (m *hasher) applyIsogeny(a *field.Arena, x, y field.Vec) points {
	var values [4]field.Vec
	for i, coefficients := range m.isogeny {
		v, last := a.Like(x), len(coefficients)-1
		v.Set(coefficients[last])
		if i%2 == 1 {
			v.Add(v, x)
		}
		for j := last - 1; j >= 0; j-- {
			v.Mul(v, x)
			v.Add(v, coefficients[j])
		}
		values[i] = v
	}
	p := points{values[0], values[2], values[1]}
	p.x.Mul(p.x, values[3])
	p.y.Mul(p.y, y)
	p.y.Mul(p.y, p.z)
	p.z.Mul(p.z, values[3])
	p.choose(p.z.Zeros(a), m.infinity())
	return p
}

// ShortTag returns the domain separation tag that RFC 9380 uses in place of one
// of any length.
func ShortTag(tag []byte) []byte {
	if len(tag) <= 255 {
		return tag
	}
	sum := sha256.Sum256(append([]byte("H2C-OVERSIZE-DST-"), tag...))
	return sum[:]
}

// HashToField is RFC 9380's hash_to_field: so many coordinates for each message, as words.
func (g *Group[P, S]) HashToField(h field.Host, messages [][]byte, tag []byte, count int) ([]uint64, error) {
	size, tag := count*g.Size/8, ShortTag(tag)
	h.Reserve(8 * size * len(messages))
	all := make([]uint64, len(messages)*size)
	failures := make([]error, len(messages))
	err := h.For(len(messages), h.Grain(len(messages), taskBlocks), func(_ *field.Arena, start, end int) {
		for i := start; i < end; i++ {
			var u []uint64
			u, failures[i] = g.family.expand(messages[i], tag, size)
			copy(all[i*size:], u)
		}
	})
	return all, cmp.Or(err, cmp.Or(failures...))
}

// expandWith returns a family's expand, from gnark-crypto's hash to its prime field.
func expandWith[E any](hash func(msg, tag []byte, count int) ([]E, error)) func([]byte, []byte, int) ([]uint64, error) {
	return func(msg, tag []byte, words int) ([]uint64, error) {
		elements, err := hash(msg, tag, 8*words/int(unsafe.Sizeof(*new(E))))
		return mem.Cast[uint64](elements), err
	}
}

// mapWith returns a family's mapOne, from gnark-crypto's map to a curve, and the isogeny from that or nil.
func mapWith[E, P any](toCurve func(*E) P, isogeny func(x, y *E)) func([]uint64) P {
	return func(u []uint64) P {
		p := toCurve(&mem.Cast[E](u)[0])
		if isogeny != nil {
			coordinates := mem.Cast[E](one(&p))
			isogeny(&coordinates[0], &coordinates[1])
		}
		return p
	}
}

// Map finishes what [Group.HashToField] began, for a count of 1 or 2.
func (g *Group[P, S]) Map(h field.Host, result []P, u []uint64, count int) error {
	size := g.Size / 8
	if (h.IFMA || g.chainsPay(h, len(result))) && g.on(h).hasher != nil {
		return g.mapLanes(h, result, count, func(i int) []uint64 { return u[i*count*size:][:count*size] })
	}
	return h.For(len(result), 1, func(_ *field.Arena, i, _ int) {
		parts := make([]P, count)
		for j := range parts {
			parts[j] = g.family.mapOne(u[(i*count+j)*size:][:size])
		}
		result[i] = g.horner(parts, 1)
		if g.family.clearCofactor != nil {
			g.family.clearCofactor(&result[i], &result[i])
		}
	})
}

// mapLanes sets each result from the words of so many coordinates.
func (g *Group[P, S]) mapLanes(h field.Host, result []P, count int, coordinates func(i int) []uint64) error {
	c, size := g.on(h), g.Size/8
	// mapped returns the points of a range of results. Each one's second is stride lanes on.
	mapped := func(a *field.Arena, start, end, stride int) points {
		u := a.Words(field.Blocks(count*stride) * field.Lanes * size)
		clear(u)
		for i := start; i < end; i++ {
			words := coordinates(i)
			for j := range len(words) / size {
				copy(u[(j*stride+i-start)*size:][:size], words[j*size:])
			}
		}
		return c.hasher().mapToCurve(a, u)
	}
	return perPoint(h, g.chainsPay(h, len(result)), len(result), func(a *field.Arena, start, end int) {
		blocks := field.Blocks(end - start)
		all := mapped(a, start, end, blocks*field.Lanes)
		p := all.slice(0, blocks)
		if count == 2 {
			c.add(a, p, p, all.slice(blocks, 2*blocks))
		}
		store(a, result[start:end], c.hasher().clear(a, p))
	}, func(i int) { // the map gains from lanes even so
		a, parts := field.NewArena(), make([]P, count)
		defer a.Close()
		store(a, parts, mapped(a, i, i+1, 1))
		result[i] = g.horner(parts, 1)
		g.family.clearCofactor(&result[i], &result[i])
	})
}
