package ckks

import (
	"math/bits"
	"slices"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
)

// Polynomial returns Σ coefficients[k]·x^k in each slot, at x's scale. A
// polynomial of degree d takes as many levels as d has bits. Beyond a low degree,
// [Evaluator.Chebyshev] loses far less precision.
func (e *Evaluator) Polynomial(x *Ciphertext, coefficients []float64) (*Ciphertext, error) {
	return e.run("Polynomial", func(c *circuit) element {
		if len(coefficients) == 0 {
			return c.refuse("got no coefficients: %w", ErrRange)
		}
		y := c.polynomial(x.element, coefficients, false, x.scale)
		y.contents = x.contents.mapped(func(s slot) (sum slot) {
			for _, coefficient := range slices.Backward(coefficients) {
				sum = sum.times(s).plus(scalar(complex(coefficient, 0)))
			}
			return sum
		})
		return y
	}, x)
}

// series evaluates polynomials by Paterson and Stockmeyer's method. It hands each
// part the level and the scale that its result must have, so that all sums are
// exact (Bossuat, Mouchet, Troncoso-Pastoriza and Hubaux, 2021).
type series struct {
	*circuit
	chebyshev bool
	babies    int             // a part below this degree is a plain sum of powers
	powers    map[int]element // x^k or T_k
}

// polynomial gives its result a scale, and leaves the result's contents to the caller.
func (c *circuit) polynomial(x element, coefficients []float64, chebyshev bool, scale rlwe.Scale) element {
	x.contents, coefficients = contents{}, trimmed(coefficients)
	depth := bits.Len(uint(len(coefficients) - 1))
	switch {
	case depth > x.level:
		return c.refuse("degree %d takes %d levels, and %d are left: %w", len(coefficients)-1, depth, x.level, ErrLevel)
	case depth == 0:
		return c.combine(x.level, scale, complex(coefficients[0], 0), term{x, 0})
	}
	s := series{c, chebyshev, 1 << ((depth + 1) / 2), map[int]element{1: c.linear(x)}}
	return s.value(coefficients, x.level-depth, scale)
}

func trimmed(coefficients []float64) []float64 {
	for len(coefficients) > 1 && coefficients[len(coefficients)-1] == 0 {
		coefficients = coefficients[:len(coefficients)-1]
	}
	return coefficients
}

func (s series) power(k int) element {
	if x, ok := s.powers[k]; ok {
		return x
	}
	half := 1 << (bits.Len(uint(k-1)) - 1)
	x := s.product(s.power(half), s.power(k-half))
	defer x.t.Close()
	if s.chebyshev { // T_(a+b) = 2·T_a·T_b - T_(a-b)
		doubled := term{x, 2}
		if x.scale.Log2() > 2*s.prime(x.level).Log2()+1.5 { // so factors at twice the primes keep that scale
			doubled.scale, doubled.weight = x.scale.Div(rlwe.NewScale(2)), 1
		}
		if k == 2*half {
			x = s.combine(x.level, doubled.scale, -1, doubled)
		} else {
			x = s.combine(x.level, doubled.scale, 0, doubled, s.term(2*half-k, -1, doubled.scale))
		}
		defer x.t.Close()
	}
	s.powers[k] = s.finish(x)
	return s.powers[k]
}

// term returns a multiple of a power, for a sum at a scale.
func (s series) term(k int, weight float64, scale rlwe.Scale) term {
	const lostBits = 8
	x := s.power(k)
	if scale.Div(x.scale).Log2() < s.keys.params.DefaultScale().Log2()-lostBits {
		s.refuse("power %d has the scale 2^%.0f, which leaves its coefficient too few bits; start from a scale near the primes: %w", k, x.scale.Log2(), ErrScale)
	}
	return term{x, complex(weight, 0)}
}

// value returns a polynomial at a level and a scale.
func (s series) value(coefficients []float64, level int, scale rlwe.Scale) element {
	sum := s.unfinished(coefficients, level+1, scale.Mul(s.prime(level+1)))
	defer sum.t.Close()
	y := s.finish(sum)
	y.scale = scale
	return y
}

// unfinished is value before the last relinearisation and rescaling.
func (s series) unfinished(coefficients []float64, level int, scale rlwe.Scale) element {
	coefficients = trimmed(coefficients)
	degree := len(coefficients) - 1
	if degree < 2 || degree < s.babies && s.powers[1].level-bits.Len(uint(degree-1)) >= level {
		terms := []term{{s.powers[1], 0}}
		for k := 1; k <= degree; k++ {
			if coefficients[k] != 0 {
				terms = append(terms, s.term(k, coefficients[k], scale))
			}
		}
		return s.combine(level, scale, complex(coefficients[0], 0), terms...)
	}
	giant := 1 << (bits.Len(uint(degree)) - 1)
	quotient, remainder := slices.Clone(coefficients[giant:]), slices.Clone(coefficients[:giant])
	for k := 1; k < len(quotient) && s.chebyshev; k++ {
		remainder[giant-k] -= quotient[k]
		quotient[k] *= 2
	}
	upper := s.term(giant, quotient[0], scale)
	if len(quotient) > 1 {
		factor := s.value(quotient, level, scale.Div(upper.scale))
		upper = term{s.product(factor, upper.element), 1}
		factor.t.Close()
		defer upper.t.Close()
	}
	lower := s.unfinished(remainder, level, scale)
	defer lower.t.Close()
	return s.combine(level, scale, 0, upper, term{lower, 1})
}
