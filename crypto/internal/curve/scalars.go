package curve

import (
	"math/big"
	"math/bits"

	"github.com/consensys/gnark-crypto/ecc"

	"github.com/kiln/kiln/crypto/internal/field"
)

// halfScalar is a signed integer of 128 bits, in two's complement.
type halfScalar struct{ lo, hi uint64 }

const halfBits = 128

// minusProduct returns k − x·y.
func (k halfScalar) minusProduct(x, y halfScalar) halfScalar {
	hi, lo := bits.Mul64(x.lo, y.lo)
	lo, borrow := bits.Sub64(k.lo, lo, 0)
	return halfScalar{lo, k.hi - hi - x.lo*y.hi - x.hi*y.lo - borrow}
}

// digit returns the signed digit of so many bits at a position, which is at most
// 2^(width−1) either way. It is Booth's recoding, so it needs no other digit.
func (k halfScalar) digit(position, width uint) int {
	var v uint64
	switch p := position - 1; {
	case position == 0:
		v = k.lo << 1
	case p < 64:
		v = k.lo>>p | k.hi<<1<<((63-p)&63)
	default:
		v = uint64(int64(k.hi) >> (p - 64))
	}
	spare := (63 - width) & 63
	return int((int64(v<<spare)>>spare + 1) >> 1)
}

// magnitude returns k, or its complement if it is negative.
func (k halfScalar) magnitude() halfScalar {
	sign := uint64(int64(k.hi) >> 63)
	return halfScalar{k.lo ^ sign, k.hi ^ sign}
}

func (k halfScalar) or(other halfScalar) halfScalar {
	return halfScalar{k.lo | other.lo, k.hi | other.hi}
}

// length returns how many bits, with the sign, hold a magnitude.
func (k halfScalar) length() int {
	if k.hi != 0 {
		return 65 + bits.Len64(k.hi)
	}
	return 1 + bits.Len64(k.lo)
}

// halfClass is the places of some halves, and the union of their magnitudes' bits.
type halfClass struct {
	entries []uint32
	all     halfScalar
}

// sortHalves lists those that are not zero, in a list as long as they are. The short ones fit one digit.
func sortHalves(halves []halfScalar, list []uint32) (short, long halfClass) {
	front, back := 0, len(list)
	for i, k := range halves {
		switch m := k.magnitude(); {
		case m.hi != 0 || m.lo >= 1<<(maxWidth-1):
			list[front], long.all = uint32(i), long.all.or(m)
			front++
		case k != halfScalar{}:
			back--
			list[back], short.all = uint32(i), short.all.or(m)
		}
	}
	short.entries, long.entries = list[back:], list[:front]
	return short, long
}

// lattice splits scalars as Gallant, Lambert and Vanstone do.
type lattice struct {
	basis  [2][2]halfScalar // short vectors (a, b) with a + bλ = 0 mod r
	ratios [2][4]uint64     // the coordinates of (2^320, 0) in that basis
}

func newLattice(order, lambda *big.Int) *lattice {
	var short ecc.Lattice
	ecc.PrecomputeLattice(order, lambda, &short)
	u, v := &short.V1, &short.V2
	det := new(big.Int).Mul(&u[0], &v[1])
	det.Sub(det, new(big.Int).Mul(&u[1], &v[0]))
	var l lattice
	for i, numerator := range []*big.Int{&v[1], new(big.Int).Neg(&u[1])} {
		ratio := new(big.Int).Lsh(numerator, 320)
		sign := big.NewInt(int64(ratio.Quo(ratio, det).Sign()))
		l.ratios[i] = [4]uint64(field.Digits(ratio.Abs(ratio), 64, 4))
		for j := range 2 {
			words := field.Digits(new(big.Int).Mul(&[]*[2]big.Int{u, v}[i][j], sign), 64, 2)
			l.basis[i][j] = halfScalar{words[0], words[1]}
		}
	}
	return &l
}

// split returns a and b with a + bλ = k mod r, by subtracting the nearest point of
// the lattice. Each is at most half the sum of two entries of the basis, which
// for both curves is below 2^127.
func (l *lattice) split(k [4]uint64) (a, b halfScalar) {
	a = halfScalar{k[0], k[1]}
	for i := range l.ratios {
		var product [8]uint64
		for j, x := range k {
			var carry uint64
			for m, y := range &l.ratios[i] {
				hi, lo := bits.Mul64(x, y)
				lo, c1 := bits.Add64(lo, carry, 0)
				hi += c1
				product[j+m], c1 = bits.Add64(product[j+m], lo, 0)
				carry = hi + c1
			}
			product[j+4] = carry
		}
		lo, carry := bits.Add64(product[5], product[4]>>63, 0)
		nearest := halfScalar{lo, product[6] + carry}
		a, b = a.minusProduct(nearest, l.basis[i][0]), b.minusProduct(nearest, l.basis[i][1])
	}
	return a, b
}

// signedRef returns the flag of a reference that has the sign of digit, and its magnitude.
func signedRef(digit int) (negative uint32, magnitude int) {
	sign := digit >> (bits.UintSize - 1)
	return uint32(sign) & field.RefNegative, digit ^ sign - sign
}

// multiply sets each lane i of p, which is in the group, to
// (halves[0][i] + λ·halves[1][i]) times itself. The second list may be left out.
func (c *curve) multiply(a *field.Arena, p points, halves ...[]halfScalar) {
	defer a.Release(a.Mark())
	length := 0
	for _, list := range halves {
		for _, k := range list {
			length = max(length, k.magnitude().length())
		}
	}
	width, lanes := 3+len(halves), p.len()*field.Lanes
	multiples := 1<<(width-1) + 1
	table := c.rows(a, lanes*multiples)
	refs := field.Scratch[uint32](a, lanes)
	term := c.points(a, p.len())
	term.set(c.infinity())
	for m := range multiples {
		if m == 1 {
			term.set(p)
		} else if m > 1 {
			c.add(a, term, term, p)
		}
		term.scatter(table, refsTo(refs, lanes, m, multiples))
	}
	p.set(c.infinity())
	mark := a.Mark()
	for position := (length - 1) / width * width; position >= 0; position -= width {
		for which, list := range halves {
			for i := range refs {
				negative, magnitude := signedRef(list[min(i, len(list)-1)].digit(uint(position), uint(width)))
				refs[i] = uint32(i*multiples+magnitude)<<field.RefShift | negative
			}
			term.gather(table, refs, true)
			if which == 1 {
				term.x.Mul(term.x, c.beta)
			}
			c.add(a, p, p, term)
		}
		if position > 0 {
			c.double(a, p, width)
			a.Release(mark)
		}
	}
}

// ScalarMul sets each result to a point of the group times its scalar.
func (g *Group[P, S]) ScalarMul(h field.Host, result, all []P, scalars []uint64) error {
	affine := g.on(h).f.HasChords() && g.chainsPay(h, len(all))
	return perPoint(h, affine || lanesPay(h, len(all)), len(all), func(a *field.Arena, start, end int) {
		if affine {
			x, y := loadAffine(g.on(h), a, all[start:end])
			if g.on(h).tryAffineMultiples(a, affinePoints{x, y}, scalars[start:end]) {
				storeAffine(result[start:end], x, y)
				return
			}
		}
		c, halves := g.on(h), field.Scratch[halfScalar](a, end-start)
		for i := range halves {
			halves[i] = halfScalar{lo: scalars[start+i]}
		}
		p := load(c, a, all[start:end])
		c.multiply(a, p, halves)
		store(a, result[start:end], p)
	}, func(i int) { result[i] = g.times(&all[i], new(big.Int).SetUint64(scalars[i])) })
}
