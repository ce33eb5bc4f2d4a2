package curveops

import (
	"slices"

	"github.com/consensys/gnark-crypto/ecc/bls12-381/hash_to_curve"
)

// sswu is RFC 9380's simplified SWU map to y² = x³ + ax + b, and then an isogeny.
// That is x's numerator and denominator, then y's; the denominators lack their leading 1.
func sswu[E any](f formulas, u element, isogeny [4][]E, abz ...E) point {
	k := constants(f.tower, abz...)
	a, b, z := k[0], k[1], k[2]
	rightSide := func(x element) element { return f.add(f.mul(f.add(f.square(x), a), x), b) }
	zuu := f.mul(f.square(u), z)
	t := f.add(f.square(zuu), zuu)
	x := f.choose(f.nonzero(t), f.mul(f.add(f.invert(t), f.int(1)), f.neg(f.div(b, a))), f.div(b, f.mul(z, a)))
	x = f.choose(f.isSquare(rightSide(x)), x, f.mul(x, zuu))
	y := f.withSignOf(u, f.sqrt(rightSide(x)))

	var v [4]element
	for i := range v {
		v[i] = f.int(int64(i % 2))
		for _, c := range slices.Backward(constants(f.tower, isogeny[i]...)) {
			v[i] = f.add(f.mul(x, v[i]), c)
		}
	}
	p := point{f.mul(v[0], v[3]), f.mul(f.mul(y, v[2]), v[1]), f.mul(v[1], v[3])}
	return f.choosePoint(f.nonzero(p.z), p, f.infinity())
}

func (f formulas) withSignOf(u, y element) element { return f.negateIf(f.Xor(f.odd(u), f.odd(y)), y) }

func mapBLSG1(f formulas, u element) point {
	a, b := hash_to_curve.G1SSWUIsogenyCurveCoefficients()
	return sswu(f, u, hash_to_curve.G1IsogenyMap(), a, b, hash_to_curve.G1SSWUIsogenyZ())
}

func mapBLSG2(f formulas, u element) point {
	a, b := hash_to_curve.G2SSWUIsogenyCurveCoefficients()
	return sswu(f, u, hash_to_curve.G2IsogenyMap(), a, b, hash_to_curve.G2SSWUIsogenyZ())
}

// svdw is RFC 9380's map of Shallue and van de Woestijne, with Z = 1.
func svdw(f formulas, u element) point {
	one := f.int(1)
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

// These clear cofactors. Below, x is the curve's parameter.

func clearBLSG1(f formulas, p point) point { return f.times(p, blsSeed+1) }

// clearBLSG2 is Budroni and Pintore's (1 − x)(−xP − ψ(P)) − P + 2ψ²(P).
func clearBLSG2(f formulas, p point) point {
	image := f.endomorphism(p)
	return f.sum(f.times(f.sum(f.times(p, blsSeed), f.negate(image)), blsSeed+1), f.negate(p), f.double(f.endomorphism(image)))
}

func clearBNG1(_ formulas, p point) point { return p }

// clearBNG2 is xP + ψ(3xP) + ψ²(xP) + ψ³(P), from Fuentes-Castañeda, Knapp and Rodríguez-Henríquez.
func clearBNG2(f formulas, p point) point {
	psi, q := f.endomorphism, f.times(p, bnSeed)
	return f.sum(q, psi(f.sum(f.times(q, 3), psi(f.sum(q, psi(p))))))
}
