package nearest

import (
	"errors"
	"fmt"
	"math"
	"slices"
)

// Scalar reports whether the metric has only the plain code of this file: no vector or GPU kernel, and no estimate.
func (m Metric) Scalar() bool { return m.Kind > Precomputed }

// CheckDomain returns an error if the metric is not defined for some row.
func (m Metric) CheckDomain(rows *Rows) error {
	var want string
	var outside func(values []float32) bool
	switch m.Kind {
	case Haversine:
		if rows.Columns != 2 || rows.Sparse() {
			return errors.New("want two dense columns, latitude and longitude in radians")
		}
		want = "a latitude in radians, from -π to π"
		outside = func(values []float32) bool { return values[0] < -math.Pi || values[0] > math.Pi }
	case Hellinger, SymmetricKL, LLDirichlet:
		want = "no value below 0"
		outside = func(values []float32) bool { return len(values) > 0 && slices.Min(values) < 0 }
	case Poincare:
		want = "a length below 1"
		outside = func(values []float32) bool { return m.total(values) >= 1 }
	default:
		return nil
	}
	for i := range rows.N {
		if _, values := rows.Entries(i); outside(values) {
			return fmt.Errorf("row %d: want %s", i, want)
		}
	}
	return nil
}

// scalar is [wide] for a [Metric.Scalar].
func scalar[T float32 | float64](kind Kind, a, b []T, columns int) float64 {
	switch kind {
	case Canberra:
		return canberra(a, b)
	case BrayCurtis:
		return brayCurtis(a, b)
	case Haversine:
		return haversine(float64(a[0]), float64(a[1]), float64(b[0]), float64(b[1]))
	case Hellinger:
		return hellinger(a, b)
	case Poincare:
		return poincare(a, b)
	case SymmetricKL:
		return symmetricKL(a, b, columns)
	case LLDirichlet:
		return llDirichlet(a, b)
	}
	var both, onlyA, onlyB int
	for i, x := range a {
		p, q := count(x != 0), count(b[i] != 0)
		both, onlyA, onlyB = both+p&q, onlyA+p&^q, onlyB+q&^p
	}
	return ofSets(kind, float64(both), float64(onlyA), float64(onlyB), float64(columns))
}

// ofSets returns the distance between two sets of columns. Equal sets are at 0.
func ofSets(kind Kind, both, onlyA, onlyB, n float64) float64 {
	one := onlyA + onlyB
	if one == 0 {
		return 0
	}
	switch kind {
	case Matching:
		return one / n
	case Dice:
		return one / (2*both + one)
	case Kulsinski:
		return (one - both + n) / (one + n)
	case RogersTanimoto:
		return 2 * one / (n + one)
	case RussellRao:
		return (n - both) / n
	case SokalSneath:
		return one / (both/2 + one)
	}
	discordant := onlyA * onlyB // Yule
	return 2 * discordant / max(both*(n-both-one)+discordant, 1)
}

func canberra[T float32 | float64](a, b []T) (sum float64) {
	for i, x := range a {
		if x != b[i] {
			sum += math.Abs(float64(x)-float64(b[i])) / (math.Abs(float64(x)) + math.Abs(float64(b[i])))
		}
	}
	return sum
}

func brayCurtis[T float32 | float64](a, b []T) float64 {
	var differences, sums float64
	for i, x := range a {
		differences += math.Abs(float64(x) - float64(b[i]))
		sums += math.Abs(float64(x) + float64(b[i]))
	}
	if differences == 0 {
		return 0
	}
	return differences / sums
}

func haversine(latitudeA, longitudeA, latitudeB, longitudeB float64) float64 {
	north, east := math.Sin((latitudeA-latitudeB)/2), math.Sin((longitudeA-longitudeB)/2)
	square := north*north + math.Cos(latitudeA)*math.Cos(latitudeB)*east*east
	return 2 * math.Asin(math.Sqrt(max(0, min(square, 1))))
}

func sumsOf[T float32 | float64](a, b []T) (sumA, sumB float64) {
	for i, x := range a {
		sumA, sumB = sumA+float64(x), sumB+float64(b[i])
	}
	return sumA, sumB
}

func hellinger[T float32 | float64](a, b []T) float64 {
	sumA, sumB := sumsOf(a, b)
	if sumA == 0 || sumB == 0 {
		return float64(count(sumA != sumB))
	}
	var overlap float64
	for i, x := range a {
		overlap += math.Sqrt(float64(x) * float64(b[i]))
	}
	return math.Sqrt(max(0, 1-overlap/math.Sqrt(sumA*sumB)))
}

func poincare[T float32 | float64](a, b []T) float64 {
	var apart, squaresA, squaresB float64
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		apart, squaresA, squaresB = apart+(x-y)*(x-y), squaresA+x*x, squaresB+y*y
	}
	return 2 * math.Asinh(math.Sqrt(apart/((1-squaresA)*(1-squaresB))))
}

func symmetricKL[T float32 | float64](a, b []T, columns int) float64 {
	const smoothing = 1e-11 // added to every column, so that no share is 0
	sumA, sumB := sumsOf(a, b)
	sumA, sumB = sumA+smoothing*float64(columns), sumB+smoothing*float64(columns)
	term := func(x, y float64) float64 {
		p, q := (x+smoothing)/sumA, (y+smoothing)/sumB
		return (max(p, q) - min(p, q)) * math.Log(max(p, q)/min(p, q))
	}
	sum, empty := 0.0, columns
	for i, x := range a {
		if x != 0 || b[i] != 0 {
			sum, empty = sum+term(float64(x), float64(b[i])), empty-1
		}
	}
	return (sum + float64(empty)*term(0, 0)) / 2
}

// llDirichlet compares the log-likelihood of each row's counts under the other's Dirichlet-multinomial with that under its own.
func llDirichlet[T float32 | float64](a, b []T) float64 {
	sumA, sumB := sumsOf(a, b)
	if sumA == 0 || sumB == 0 {
		return float64(count(sumA != sumB))
	}
	cross, ownA, ownB := -logBeta(sumA, sumB), -logBeta(sumA, sumA), -logBeta(sumB, sumB)
	for i := range a {
		x, y := float64(a[i]), float64(b[i])
		cross, ownA, ownB = cross+logBeta(x, y), ownA+logBeta(x, x), ownB+logBeta(y, y)
	}
	return math.Sqrt(max(0, (cross-ownA)/sumA+(cross-ownB)/sumB))
}

// logBeta is 0 where a count is.
func logBeta(x, y float64) float64 {
	if x == 0 || y == 0 {
		return 0
	}
	first, _ := math.Lgamma(x)
	second, _ := math.Lgamma(y)
	whole, _ := math.Lgamma(x + y)
	return first + second - whole
}
