package nearest

import (
	"math"
	"slices"
)

// Kind is a metric without its parameter.
type Kind uint8

// The kinds.
const (
	Euclidean Kind = iota
	Cosine
	Manhattan
	Chebyshev
	Minkowski
	Correlation
	Hamming
	Jaccard
	Precomputed
	Canberra
	BrayCurtis
	Haversine
	Hellinger
	Poincare
	SymmetricKL
	LLDirichlet
	Matching
	Dice
	Kulsinski
	RogersTanimoto
	RussellRao
	SokalSneath
	Yule
	InnerProduct // which no search sees, since its rows are lifted
)

// Metric is a distance between rows.
type Metric struct {
	Kind Kind
	P    float64 // Minkowski's power
}

// Angular reports whether the metric is half the squared distance between rows
// that have been scaled to length 1.
func (m Metric) Angular() bool { return m.Kind == Cosine || m.Kind == Correlation }

// unit takes a row to length 1: x becomes (x − mean)·scale. A row with no
// direction has a scale of 0.
type unit struct{ mean, scale float64 }

// unitOf takes a row's stored values; the rest of its columns are zeros.
func unitOf[T float32 | float64](m Metric, values []T, columns int) (u unit) {
	if m.Kind == Correlation {
		for _, v := range values {
			u.mean += float64(v)
		}
		u.mean /= float64(columns)
		if len(values) == columns && !slices.ContainsFunc(values, func(v T) bool { return v != values[0] }) {
			return unit{mean: float64(values[0])} // a sum of float64 values may have been rounded
		}
	}
	var even, odd float64
	rest := values
	for ; len(rest) >= 2; rest = rest[2:] {
		x, y := float64(rest[0])-u.mean, float64(rest[1])-u.mean
		even, odd = even+x*x, odd+y*y
	}
	for _, v := range rest {
		even += (float64(v) - u.mean) * (float64(v) - u.mean)
	}
	if sum := even + odd + float64(columns-len(values))*u.mean*u.mean; sum > 0 {
		u.scale = 1 / math.Sqrt(sum)
	}
	return u
}

func (u unit) of(x float64) float64 { return float64((x - u.mean) * u.scale) }

// wide returns the distance in float64 between rows that hold a and b in the
// same columns, and zeros in the rest. The units matter only to angular metrics.
func wide[T float32 | float64](m Metric, a, b []T, ua, ub unit, columns int) float64 {
	b = b[:len(a)]
	if m.Scalar() {
		return scalar(m.Kind, a, b, columns)
	}
	var sum float64
	switch m.Kind {
	case Euclidean:
		for i, x := range a {
			d := float64(x) - float64(b[i])
			sum += d * d
		}
		return math.Sqrt(sum)
	case Cosine, Correlation:
		if ua.scale == 0 || ub.scale == 0 {
			return float64(count(ua.scale != ub.scale))
		}
		for i, x := range a {
			d := ua.of(float64(x)) - ub.of(float64(b[i]))
			sum += d * d
		}
		d := ua.of(0) - ub.of(0)
		return min(2, (sum+float64(columns-len(a))*d*d)/2)
	case Manhattan:
		for i, x := range a {
			sum += math.Abs(float64(x) - float64(b[i]))
		}
		return sum
	case Hamming:
		unequal := 0
		for i, x := range a {
			unequal += count(x != b[i])
		}
		return float64(unequal) / float64(columns)
	case Jaccard:
		var one, either int
		for i, x := range a {
			p, q := count(x != 0), count(b[i] != 0)
			one, either = one+(p^q), either+(p|q)
		}
		return float64(one) / float64(max(either, 1))
	}
	var largest float64
	for i, x := range a {
		if d := math.Abs(float64(x) - float64(b[i])); d > largest {
			largest = d
		}
	}
	if m.Kind == Chebyshev || largest == 0 {
		return largest
	}
	// Dividing by the largest difference keeps any power within range.
	for i, x := range a {
		if x != b[i] {
			sum += power(math.Abs(float64(x)-float64(b[i]))/largest, m.P)
		}
	}
	return largest * math.Pow(sum, 1/m.P)
}

func power(x, p float64) float64 {
	n := int(min(p, 64))
	if float64(n) != p {
		return math.Exp(p * math.Log(x))
	}
	y := 1.0
	for ; n > 0; n, x = n>>1, x*x {
		if n&1 != 0 {
			y *= x
		}
	}
	return y
}

func count(b bool) int {
	if b {
		return 1
	}
	return 0
}

// narrow rounds a distance, and keeps it finite.
func narrow(d float64) float32 { return float32(min(d, math.MaxFloat32)) }
