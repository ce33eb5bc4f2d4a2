package plonk

import (
	"slices"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/internal/ints"
)

// The quotient t is (gates + α·copies + α²·(z − 1)·L₀)/(Xⁿ − 1), and has 3n + 6 coefficients. Each of
// the three parts divides by itself, and the last is just α²·(z − 1)/(n·(X − 1)).
//
// The rest is found modulo Xⁿ − c for three values of c, each from its values on a coset. Its top
// six coefficients, which would take a fourth, follow from those of the factors of copies.
const topTerms = 6

// cosets returns their shifts. A domain of under 8 rows has enough to do without the top coefficients.
func (a *algebra[S]) cosets() (shifts []S) {
	count := 3
	if a.n < topTerms {
		count += ints.CeilDiv(topTerms, a.n)
	}
	for i := range count {
		shifts = append(shifts, a.Power(a.Shift, i+1))
	}
	return shifts
}

// coset is the roots of Xⁿ − c. Values there are in bit-reversed order, on the session's device.
type coset[S comparable] struct {
	*algebra[S]
	shift, c     S
	powers, back *crypto.Vector[S]         // of shift, and of its inverse over c − 1
	x            *crypto.Vector[S]         // the points
	kept         map[int]*crypto.Vector[S] // the values of the circuit's polynomials, in a prepared key
}

var bitReversed = crypto.FFTOptions{BitReversed: true}

func (a *algebra[S]) newCoset(shift S) *coset[S] {
	c := &coset[S]{algebra: a, shift: shift, c: a.Power(shift, a.n), kept: map[int]*crypto.Vector[S]{}}
	geometric := func(first, ratio S) *crypto.Vector[S] {
		return c.addScalar(a.padded(nil), first).MulPowers(ratio)
	}
	c.powers, c.back = geometric(a.One, shift), geometric(a.Power(a.Minus(c.c, a.One), -1), a.Power(shift, -1))
	c.x = a.padded([]S{a.Int(0), shift}).FFT(bitReversed)
	return c
}

func (c *coset[S]) close() { closeAll(c.powers, c.back, c.x) }

func closeAll[S any](vectors ...*crypto.Vector[S]) {
	for _, v := range vectors {
		v.Close()
	}
}

// padded returns a vector of n elements that starts with a few.
func (a *algebra[S]) padded(start []S) *crypto.Vector[S] {
	v := a.field.Vector(start)
	defer v.Close()
	return v.Slice(0, a.n)
}

// using applies one of a vector's methods to an operand, and closes that.
func using[S any](method func(*crypto.Vector[S]) *crypto.Vector[S], operand *crypto.Vector[S]) *crypto.Vector[S] {
	defer operand.Close()
	return method(operand)
}

func (a *algebra[S]) addScalar(v *crypto.Vector[S], x S) *crypto.Vector[S] {
	return using(v.Add, a.field.Vector([]S{x}))
}

// times returns a new vector of x times each element of v, which may be a prepared key's.
func (a *algebra[S]) times(v *crypto.Vector[S], x S) *crypto.Vector[S] {
	return a.addScalar(a.padded(nil), x).Mul(v)
}

// evaluate returns the values of a polynomial of n coefficients, or a few more.
func (c *coset[S]) evaluate(p []S) *crypto.Vector[S] {
	v := c.field.Vector(p[:c.n])
	if len(p) > c.n {
		wrapped := make([]S, min(len(p)-c.n, c.n))
		for i := c.n; i < len(p); i++ {
			wrapped[i%c.n] = c.Sum(wrapped[i%c.n], c.Product(p[i], c.Power(c.c, i/c.n)))
		}
		using(v.Add, c.padded(wrapped))
	}
	return v.Mul(c.powers).FFT(bitReversed)
}

// residue returns the first two parts of the quotient, modulo Xⁿ − c, but for the gates' constants.
func (p *prover[V, S, P]) residue(c *coset[S], shiftedZ []S) []S {
	// with applies a method to the values of one of the circuit's polynomials.
	with := func(method func(*crypto.Vector[S]) *crypto.Vector[S], which int) *crypto.Vector[S] {
		if kept := c.kept[which]; kept != nil {
			return method(kept)
		}
		return using(method, c.evaluate(p.polynomials[which]))
	}
	l, r := c.evaluate(p.wires[0]), c.evaluate(p.wires[1])
	gates := with(with(r.Slice(0, p.n).Mul, selectorM).Add, selectorL).Mul(l)
	using(gates.Add, with(r.Slice(0, p.n).Mul, selectorR))
	o := c.evaluate(p.wires[2])
	using(gates.Add, with(o.Slice(0, p.n).Mul, selectorO))
	for i, committed := range p.committed {
		using(gates.Add, with(c.evaluate(committed).Mul, selectorQcp+i))
	}

	// Each factor of copies is taken over β, which then multiplies only the wires and the whole.
	after, before, overBeta := c.evaluate(shiftedZ), c.evaluate(p.z), p.Power(p.beta, -1)
	for i, wire := range []*crypto.Vector[S]{l, r, o} {
		p.mulScalar(p.addScalar(wire, p.gamma), overBeta)
		using(after.Mul, with(wire.Slice(0, p.n).Add, permutation1+i))
		if i == 0 {
			wire.Add(c.x)
		} else {
			using(wire.Add, p.times(c.x, p.Power(p.Shift, i)))
		}
		using(before.Mul, wire)
	}
	copies := p.mulScalar(using(after.Sub, before), p.Product(p.alpha, p.Power(p.beta, 3)))
	defer gates.Close()
	return p.elements(using(gates.Add, copies).InverseFFT(bitReversed).Mul(c.back), p.n)
}

func (a *algebra[S]) mulScalar(v *crypto.Vector[S], x S) *crypto.Vector[S] {
	return using(v.Mul, a.field.Vector([]S{x}))
}

// top returns the quotient's coefficients from X³ⁿ on, for at least 8 rows. They are those of α·copies from X⁴ⁿ on.
func (p *prover[V, S, P]) top(shiftedZ []S) []S {
	// leading returns a factor's highest coefficients, from that of X^(len(f)−1) down.
	leading := func(f, linear []S, constant S) (high []S) {
		for i := len(f) - 1; len(high) < topTerms; i-- {
			c := f[i]
			if i < len(linear) {
				c = p.Sum(c, p.Product(constant, linear[i]))
			}
			high = append(high, c)
		}
		return high
	}
	times := func(x, y []S) []S {
		product := make([]S, topTerms)
		for i := range x {
			for j := range y[:topTerms-i] {
				product[i+j] = p.Sum(product[i+j], p.Product(x[i], y[j]))
			}
		}
		return product
	}
	after, before := leading(shiftedZ, nil, p.beta), leading(p.z, nil, p.beta)
	for i, wire := range p.wires { // whose terms in X and 1 are too low to count
		after, before = times(after, leading(wire, p.polynomials[permutation1+i], p.beta)), times(before, leading(wire, nil, p.beta))
	}
	for i := range after {
		after[i] = p.Product(p.alpha, p.Minus(after[i], before[i]))
	}
	slices.Reverse(after)
	return after
}

// quotient returns t. constants is the polynomial of the gates' constants and the public inputs.
func (p *prover[V, S, P]) quotient(constants []S) []S {
	n, shifts, shiftedZ := p.n, p.algebra.cosets(), p.mulPowers(p.z, p.root)
	t := make([]S, max(3*n+topTerms, len(shifts)*n)+2) // with room for split's blinds
	var top []S
	if n >= topTerms {
		top = p.top(shiftedZ)
		copy(t[3*n:], top)
	}
	moduli := make([]S, len(shifts))
	for i, shift := range shifts {
		moduli[i] = p.Power(shift, n)
	}
	for i, shift := range shifts {
		var c *coset[S]
		if p.circuit.cosets == nil {
			c = p.newCoset(shift)
		} else {
			c = new(*p.circuit.cosets[i])
			c.algebra = p.algebra
		}
		residue := p.residue(c, shiftedZ)
		if p.circuit.cosets == nil {
			c.close()
		}
		p.accumulate(residue, term[S]{p.Power(p.Minus(c.c, p.One), -1), constants}, term[S]{p.Neg(p.Power(c.c, 3)), top})
		// As a polynomial in Xⁿ, t has these residues as its values at the moduli.
		for j, weight := range p.lagrangeBasis(moduli, i) {
			p.accumulate(t[j*n:][:n], term[S]{weight, residue})
		}
	}
	copy(shiftedZ, p.z)
	start, _ := p.divide(shiftedZ, p.One)
	p.accumulate(t[:len(start)], term[S]{p.Product(p.alpha, p.alpha, p.Power(p.Int(n), -1)), start})
	return t[:3*n+topTerms]
}

// lagrangeBasis returns the polynomial that is 1 at one of some points, and 0 at the others.
func (a *algebra[S]) lagrangeBasis(points []S, which int) []S {
	basis := []S{a.One}
	for i, x := range points {
		if i == which {
			continue
		}
		scale, next := a.Power(a.Minus(points[which], x), -1), make([]S, len(basis)+1)
		for j, c := range basis {
			next[j], next[j+1] = a.Minus(next[j], a.Product(c, scale, x)), a.Product(c, scale)
		}
		basis = next
	}
	return basis
}
