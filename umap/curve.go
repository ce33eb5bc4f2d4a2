package umap

import "math"

// fitCurve returns the a and b for which 1/(1 + a·d²ᵇ) is nearest, by least squares,
// to the curve that is 1 up to minDist and then falls as exp(−(d − minDist)/spread).
// It fits in units of the spread, by damped Gauss–Newton steps on log a and b.
func fitCurve(minDist, spread float64) (a, b float64) {
	const points, steps, damping = 300, 100, 0.5
	logA, b := 0.0, 1.0
	for range steps {
		var aa, ab, bb, ra, rb float64
		for i := 1; i < points; i++ {
			d := 3 * float64(i) / (points - 1)
			q := 1 / (1 + math.Exp(logA+2*b*math.Log(d)))
			residual, byA := math.Exp(min(0, minDist/spread-d))-q, -q*(1-q)
			byB := byA * 2 * math.Log(d)
			aa, ab, bb, ra, rb = aa+byA*byA, ab+byA*byB, bb+byB*byB, ra+byA*residual, rb+byB*residual
		}
		scale := damping / (aa*bb - ab*ab)
		logA, b = logA+scale*(bb*ra-ab*rb), b+scale*(aa*rb-ab*ra)
	}
	return math.Exp(logA) / math.Pow(spread, 2*b), b
}
