package ckks

import "math"

// Inverse returns 1/x in each slot, for values from low to high, which have one sign.
// Its relative error is 10^-6, and the noise. The rules of [Evaluator.Chebyshev] hold.
//
// It takes 5 levels if high is 4 times low, and one more for each further factor of 4.
func (e *Evaluator) Inverse(x *Ciphertext, low, high float64) (*Ciphertext, error) {
	return e.run("Inverse", func(c *circuit) element {
		if !(low < high && (low > 0 || high < 0)) || math.IsInf(high-low, 0) {
			return c.refuse("got the interval from %v to %v, want a finite one without 0: %w", low, high, ErrRange)
		}
		return c.approximate(x.element, func(v float64) float64 { return 1 / v }, low, high)
	}, x)
}

// Sqrt returns the square root of each slot, for values from low, which is above 0, to high.
// Its error and its rules are those of [Evaluator.Inverse], and it takes no more levels.
func (e *Evaluator) Sqrt(x *Ciphertext, low, high float64) (*Ciphertext, error) {
	return e.run("Sqrt", func(c *circuit) element {
		if !(0 < low && low < high) || math.IsInf(high, 0) {
			return c.refuse("got the interval from %v to %v, want a finite one above 0: %w", low, high, ErrRange)
		}
		return c.approximate(x.element, math.Sqrt, low, high)
	}, x)
}

// approximate interpolates f in the fewest levels. Its singularity is at 0, so the relative error peaks at an end.
func (c *circuit) approximate(x element, f func(float64) float64, low, high float64) element {
	const tolerance, mostDegree = 1e-6, 4095
	for degree := 1; degree <= mostDegree; degree = 2*degree + 1 {
		series := chebyshevSeries{Interpolate(f, low, high, degree), low, high}
		off := func(v float64) float64 { return math.Abs(real(series.at(complex(v, 0)))/f(v) - 1) }
		if max(off(low), off(high)) <= tolerance {
			return c.chebyshev(x, series)
		}
	}
	return c.refuse("the interval from %v to %v needs a degree above %d, so narrow it: %w", low, high, mostDegree, ErrRange)
}
