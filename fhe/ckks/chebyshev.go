package ckks

import (
	"math"
	"slices"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
)

// Chebyshev returns Σ coefficients[k]·T_k(u) in each slot, where u goes from -1 to
// 1 as x goes from low to high. It takes the levels of [Evaluator.Polynomial], and
// one more unless 2/(high-low) is whole. The interval's width times the number of
// coefficients is at most twice the prime of x's level, which is 2·10^12 in the presets.
//
// Every value of the caller's must be in that interval: outside it the polynomial
// soon overflows, and no slot can be decrypted. The slots after those values need
// not be. Any of them that is outside holds 0 in the result.
func (e *Evaluator) Chebyshev(x *Ciphertext, coefficients []float64, low, high float64) (*Ciphertext, error) {
	return e.run("Chebyshev", func(c *circuit) element {
		if !(low < high) || math.IsInf(high-low, 0) {
			return c.refuse("got the interval from %v to %v, want a finite one: %w", low, high, ErrRange)
		}
		if len(coefficients) == 0 {
			return c.refuse("got no coefficients: %w", ErrRange)
		}
		return c.chebyshev(x.element, chebyshevSeries{coefficients, low, high})
	}, x)
}

type chebyshevSeries struct {
	coefficients []float64
	low, high    float64
}

// at evaluates the series by Clenshaw's recurrence.
func (f chebyshevSeries) at(x complex128) complex128 {
	u := (2*x - complex(f.low+f.high, 0)) / complex(f.high-f.low, 0)
	var next, after complex128
	for _, c := range slices.Backward(f.coefficients[1:]) {
		next, after = complex(c, 0)+2*u*next-after, next
	}
	return complex(f.coefficients[0], 0) + u*next - after
}

// misses reports whether all of a slot's disc is outside the interval, by more than a rounding.
func (f chebyshevSeries) misses(s slot) bool {
	beyond := max(0, f.low-real(s.center), real(s.center)-f.high)
	return math.Hypot(beyond, imag(s.center)) > s.radius+0x1p-30*(f.high-f.low)
}

// strays reports whether a slot is padding whose value is known, and outside the interval.
func (f chebyshevSeries) strays(s slot) bool {
	return s.origin != callerValue && s.radius == 0 && f.misses(s)
}

// of describes the result in a slot. That a value is in the interval is the caller's word.
func (f chebyshevSeries) of(s slot) slot {
	switch {
	case f.strays(s):
		return slot{}
	case s.origin == callerValue:
		radius := 0.0
		for _, c := range f.coefficients[1:] {
			radius += math.Abs(c)
		}
		return slot{callerValue, complex(f.coefficients[0], 0), radius}
	case s.radius == 0:
		return slot{origin: movedPadding, center: f.at(s.center)}
	}
	return unknownSlot(movedPadding)
}

// chebyshev takes padding that strays to the middle of the interval, and afterwards to 0.
func (c *circuit) chebyshev(x element, f chebyshevSeries) element {
	given, middle := x.contents, complex((f.low+f.high)/2, 0)
	if slices.ContainsFunc(given.spans, func(s span) bool { return s.origin == callerValue && f.misses(s.slot) }) {
		return c.refuse("some values are known to be outside the interval from %v to %v: %w", f.low, f.high, ErrRange)
	}
	addToStrays := func(y element, amount func(slot) complex128) element {
		if !slices.ContainsFunc(given.spans, func(s span) bool { return f.strays(s.slot) }) || c.err != nil {
			return y
		}
		amounts := make([]complex128, given.len())
		for i, s := range given.slots() {
			if f.strays(s) {
				amounts[i] = amount(s)
			}
		}
		return c.combine(y.level, y.scale, 0, term{y, 1}, term{c.encoded(amounts, y.level, y.scale), 1})
	}
	x.contents = contents{}
	x = addToStrays(x, func(s slot) complex128 { return middle - s.center })
	atMiddle := f.at(middle)
	y := addToStrays(c.polynomial(c.toUnitInterval(x, f), f.coefficients, true, x.scale), func(slot) complex128 { return -atMiddle })
	y.contents = given.mapped(f.of)
	return y
}

// toUnitInterval maps f's interval to that from -1 to 1. A wide one has a factor of few bits,
// whose rounding goes into the result's scale and so leaves no error.
func (c *circuit) toUnitInterval(x element, f chebyshevSeries) element {
	factor, constant := 2/(f.high-f.low), complex((f.low+f.high)/(f.low-f.high), 0)
	if factor == math.Trunc(factor) {
		return c.affine(x, complex(factor, 0), constant)
	}
	prime, terms := float64(c.primes[x.level]), float64(len(f.coefficients))
	if factor*prime < terms { // the scales of the powers would drift apart
		return c.refuse("got an interval %.3g wide, and degree %.0f has room for %.3g; scale the values down: %w", f.high-f.low, terms-1, 2*prime/terms, ErrRange)
	}
	scale := x.scale.Mul(rlwe.NewScale(math.Round(factor * prime))).Div(rlwe.NewScale(factor))
	return c.rescale(c.combine(x.level, scale, constant, term{x, complex(factor, 0)}))
}

// Interpolate returns the coefficients, for [Evaluator.Chebyshev], of the
// polynomial of a degree that equals f at the Chebyshev nodes from low to high.
// It returns none for a degree that is not from 0 to 65,535.
func Interpolate(f func(float64) float64, low, high float64, degree int) []float64 {
	if degree < 0 || degree > math.MaxUint16 {
		return nil
	}
	coefficients := make([]float64, degree+1)
	for node := range coefficients {
		angle := math.Pi * (float64(node) + 0.5) / float64(degree+1)
		y := f((low+high)/2+(high-low)/2*math.Cos(angle)) * 2 / float64(degree+1)
		for k := range coefficients {
			coefficients[k] += y * math.Cos(float64(k)*angle)
		}
	}
	coefficients[0] /= 2
	return coefficients
}
