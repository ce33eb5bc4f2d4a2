package ckks

import (
	"math"
	"math/bits"
	"slices"

	"github.com/kiln/kiln/internal/linalg"
)

// Sign returns 1 in each slot that is at least gap, and -1 in each that is at most -gap,
// to within 10^-5 and the noise. Others give something between. No magnitude may
// be above limit, under the rules of [Evaluator.Chebyshev], and gap is at least limit/2^20.
//
// It takes 12 levels if limit is 100 times gap, and 3 more for each further factor of 5. One more
// goes to the interval unless 1/limit is whole. If the key set bootstraps, x needs only that
// level and 3 more. A bootstrap's error must then be below the gap that the levels of x have widened.
func (e *Evaluator) Sign(x *Ciphertext, gap, limit float64) (*Ciphertext, error) {
	return e.run("Sign", func(c *circuit) element { return c.sign(x.element, gap, limit, 1, 0) }, x)
}

// Greater returns 1 in each slot where x is above y, 0 where it is below, and ½ where
// they are equal. gap and limit bound the difference, as for [Evaluator.Sign].
func (e *Evaluator) Greater(x, y *Ciphertext, gap, limit float64) (*Ciphertext, error) {
	return e.run("Greater", func(c *circuit) element { return c.sign(c.add(x.element, y.element, -1), gap, limit, 0.5, 0.5) }, x, y)
}

// Max returns the greater of x and y in each slot, and something between them where they
// are closer than gap. It takes a level more than [Evaluator.Greater].
func (e *Evaluator) Max(x, y *Ciphertext, gap, limit float64) (*Ciphertext, error) {
	return e.run("Max", func(c *circuit) element { return c.choose(x.element, y.element, gap, limit, 0.5) }, x, y)
}

// Min is [Evaluator.Max] for the lesser.
func (e *Evaluator) Min(x, y *Ciphertext, gap, limit float64) (*Ciphertext, error) {
	return e.run("Min", func(c *circuit) element { return c.choose(x.element, y.element, gap, limit, -0.5) }, x, y)
}

// choose returns y + (x-y)·(½ + factor·sign(x-y)).
func (c *circuit) choose(x, y element, gap, limit, factor float64) element {
	difference := c.add(x, y, -1)
	share := c.withLevels(c.sign(difference, gap, limit, factor, 0.5), 1)
	z := c.add(y, c.finish(c.product(difference, share)), 1)
	z.contents = x.contents.zip(y.contents, func(a, b slot) slot {
		if a.origin == zeroPadding && b.origin == zeroPadding {
			return slot{}
		}
		return slot{max(a.origin, b.origin), 0, max(a.magnitude(), b.magnitude())}
	})
	return z
}

// withLevels bootstraps x, whose values are at most about 1, if it has too few levels and that would give it enough.
func (c *circuit) withLevels(x element, levels int) element {
	if x.level < levels && c.bootstrapper != nil && levels <= c.keys.params.MaxLevel() {
		return c.bootstrap(x)
	}
	return x
}

// sign returns factor·sign(x) + offset.
func (c *circuit) sign(x element, gap, limit, factor, offset float64) element {
	const finest = 0x1p-20
	if !(0 < gap && gap <= limit && gap >= finest*limit) || math.IsInf(limit, 1) {
		return c.refuse("got the gap %v and the limit %v, want a finite limit that is 1 to 2^20 times the gap: %w", gap, limit, ErrRange)
	}
	stages, depth := signStages(gap/limit), bits.Len(signDegree)
	last := stages[len(stages)-1]
	for k := range last {
		last[k] *= factor
	}
	last[0] = offset
	if levels := len(stages) * depth; levels > x.level && c.bootstrapper == nil {
		return c.refuse("a gap of 1/%.0f of the limit takes %d levels, and %d are left; widen it, or use keys that bootstrap: %w", limit/gap, levels, x.level, ErrLevel)
	}
	for i, stage := range stages {
		if i > 0 { // until then the values may be too large for a bootstrap
			x = c.withLevels(x, depth)
		}
		y := c.step(c.loaded, func(c *circuit) element { return c.chebyshev(x, chebyshevSeries{stage, -limit, limit}) })
		y.contents = y.contents.mapped(func(s slot) slot {
			if s.origin == callerValue {
				return slot{callerValue, 0, 1}
			}
			return s
		})
		x, limit = y, 1
	}
	return x
}

// signDegree takes three levels, which multiply the gap by more than 5.
const signDegree = 7

// signStages returns Chebyshev series whose composition takes each value from gap to 1 close
// to 1 (Lee, Lee, No and Kim, 2022). They are odd, and keep every value between -1 and 1.
func signStages(gap float64) (stages [][]float64) {
	// Each holds a little beyond 1, where noise may take a value, and where it is steep.
	const margin, tolerance = 0x1p-6, 1e-5
	for 1-gap > tolerance {
		high := 1 + margin*(1-gap)
		// (35x - 35x³ + 21x⁵ - 5x⁷)/16 is flat at 1, and serves where the fit would be ill-conditioned.
		stage := []float64{0, 1225.0 / 1024, 0, -245.0 / 1024, 0, 49.0 / 1024, 0, -5.0 / 1024}
		if gap < 0.97 {
			stage = fitOne(gap, high)
		}
		stages, gap = append(stages, stage), seriesAt(stage, gap)
	}
	if stages == nil {
		return [][]float64{{0, 1}}
	}
	return stages
}

func seriesAt(coefficients []float64, x float64) float64 {
	return real(chebyshevSeries{coefficients, -1, 1}.at(complex(x, 0)))
}

// fitOne returns the odd series whose greatest value from low to high is 1, and
// whose least, at low, is as high as it can be. It is Remez's exchange, on a grid.
func fitOne(low, high float64) []float64 {
	const terms, rounds, grid = (signDegree + 1) / 2, 8, 4096
	at := func(i int) float64 { return low + (high-low)*float64(i)/grid }
	points, series, peak := make([]int, terms+1), make([]float64, signDegree+1), 0.0
	for i := range points {
		points[i] = int(grid * (1 - math.Cos(math.Pi*float64(i)/terms)) / 2)
	}
	for range rounds {
		system := linalg.New(terms+1, terms+1)
		for row, i := range points {
			for k := range terms {
				system.Row(row)[k] = seriesAt(append(make([]float64, 2*k+1), 1), at(i))
			}
			system.Row(row)[terms] = float64(1 - 2*(row%2)) // the error alternates
		}
		solution, _ := linalg.Solve(system, slices.Repeat([]float64{1}, terms+1)) // distinct points make it regular
		for k := range terms {
			series[2*k+1] = solution[k]
		}
		values := make([]float64, grid+1)
		for i := range values {
			values[i] = seriesAt(series, at(i))
		}
		for i, turn := 1, 1; i < grid && turn < terms; i++ {
			if (values[i] > values[i-1]) != (values[i+1] > values[i]) {
				points[turn], turn = i, turn+1
			}
		}
		peak = slices.Max(values)
	}
	for k := range series {
		series[k] /= peak
	}
	return series
}
