package curveops

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/hash_to_curve"
)

// sswu is RFC 9380's simplified SWU map to y² = x³ + ax + b, and then an isogeny.
// That is x's numerator and denominator, then y's; the denominators lack their leading 1.
func sswu[E any](f formulas, u func() element, isogeny [4][]E, abz ...E) point {
	k := constants(f.tower, abz...)
	a, b, z := k[0], k[1], k[2]
	rightSide := func(x element) element { return f.add(f.mul(f.add(f.square(x), a), x), b) }
	zuu := func() element { return f.mul(f.square(u()), z) }
	t := zuu()
	t = f.add(f.square(t), t)

	// The first candidate is above/below, and its right side is side/below³. One power of the norm of side·below³, which is never zero, tells
	// whether that is a square, and gives the inverse for x and a root of the right side's norm, or of its negative.
	above, below := f.mul(f.add(t, f.int(1)), b), f.mul(f.choose(f.nonzero(t), f.neg(t), z), a)
	belowSquared := f.square(below)
	cube := f.mul(belowSquared, below)
	side := f.add(f.mul(f.add(f.square(above), f.mul(belowSquared, a)), above), f.mul(cube, b))
	product := f.mul(side, cube)
	x, length, norm := f.mul(f.mul(f.mul(above, side), belowSquared), f.cofactor(product)), f.norm(side), f.norm(product)
	power := f.inverseRoot(norm)
	inverse := f.Mul(power, power)
	sign := f.Mul(inverse, norm)
	x, length = f.scale(x, f.Mul(inverse, sign)), f.Mul(length, power)

	// The second candidate is zu² times the first, and its right side the cube of that times the first's.
	second, base, normOfU := f.Xor(sign, f.Int(1)), f.base(), element{f.norm(u())}
	normOfZ := element{f.norm(z)}
	factor := base.mul(base.mul(base.square(normOfU), normOfU), base.mul(base.sqrt(base.neg(normOfZ)), normOfZ))
	x = f.choose(second, f.mul(x, zuu()), x)
	y := f.sqrtByLength(rightSide(x), f.Select(second, f.Mul(length, factor[0]), length))
	y = f.withSignOf(u(), y)

	polynomial := func(i int) element {
		v := f.int(int64(i % 2))
		for _, c := range slices.Backward(constants(f.tower, isogeny[i]...)) {
			v = f.add(f.mul(x, v), c)
		}
		return v
	}
	y = f.mul(y, polynomial(2))
	belowX := polynomial(1)
	y = f.mul(y, belowX)
	belowY := polynomial(3)
	p := point{y: y, z: f.mul(belowX, belowY)}
	p.x = f.mul(polynomial(0), belowY)
	return f.choosePoint(f.nonzero(p.z), p, f.infinity())
}

func (f formulas) withSignOf(u, y element) element { return f.negateIf(f.Xor(f.odd(u), f.odd(y)), y) }

func mapBLSG1(f formulas, u func() element) point {
	a, b := hash_to_curve.G1SSWUIsogenyCurveCoefficients()
	return sswu(f, u, hash_to_curve.G1IsogenyMap(), a, b, hash_to_curve.G1SSWUIsogenyZ())
}

func mapBLSG2(f formulas, u func() element) point {
	a, b := hash_to_curve.G2SSWUIsogenyCurveCoefficients()
	return sswu(f, u, hash_to_curve.G2IsogenyMap(), a, b, hash_to_curve.G2SSWUIsogenyZ())
}

// svdw is RFC 9380's map of Shallue and van de Woestijne, with Z = 1.
func svdw(f formulas, load func() element) point {
	one, u := f.int(1), load()
	atZ, middle := f.rightSide(one), f.div(f.int(-1), f.int(2))
	root := f.withSignOf(f.int(0), f.sqrt(f.mul(atZ, f.int(-3))))
	t := f.mul(f.square(u), atZ)
	plus, minus := f.add(one, t), f.sub(one, t)
	inverse := f.invert(f.mul(plus, minus))
	spread := f.mul(f.mul(f.mul(u, minus), inverse), root)
	x := f.add(f.mul(f.square(f.mul(f.square(plus), inverse)), f.div(f.mul(atZ, f.int(-4)), f.int(3))), one)
	for _, better := range []element{f.add(middle, spread), f.sub(middle, spread)} {
		x = f.choose(f.isSquare(f.rightSide(better)), better, x)
	}
	return point{x, f.withSignOf(u, f.sqrt(f.rightSide(x))), one}
}

// A clearingStep is a stage of clearing the cofactor of P, the second input. The first is what
// the stage before gave, or P. Short stages compile sooner. Below, x is the curve's parameter.
type clearingStep func(f formulas) point

var clearBLSG1 = []clearingStep{func(f formulas) point { return f.multiple(f.loadPoint(0), blsSeed+1) }}

// clearBLSG2 is Budroni and Pintore's (1 − x)(−xP − ψ(P)) − P + 2ψ²(P).
var clearBLSG2 = []clearingStep{
	func(f formulas) point {
		return f.sum(f.multiple(f.loadPoint(0), blsSeed), f.negate(f.endomorphism(f.loadPoint(1))))
	},
	func(f formulas) point { return f.sum(f.multiple(f.loadPoint(0), blsSeed+1), f.negate(f.loadPoint(1))) },
	func(f formulas) point {
		return f.sum(f.double(f.endomorphism(f.endomorphism(f.loadPoint(1)))), f.loadPoint(0))
	},
}

// clearBNG2 is xP + ψ(3xP) + ψ²(xP) + ψ³(P), from Fuentes-Castañeda, Knapp and Rodríguez-Henríquez.
var clearBNG2 = []clearingStep{
	func(f formulas) point { return f.multiple(f.loadPoint(0), bnSeed) },
	func(f formulas) point {
		psi, q := f.endomorphism, f.loadPoint(0)
		return f.sum(q, psi(f.sum(f.sum(f.double(q), q), psi(f.sum(q, psi(f.loadPoint(1)))))))
	},
}
