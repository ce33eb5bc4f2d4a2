package knn

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/kiln/kiln/tensor"
)

var caseMetrics = []Metric{Euclidean, Cosine, Manhattan, Chebyshev, Minkowski(2.5), Correlation, Hamming, Jaccard}

type (
	inputs = func(*rand.Rand) []tensor.Array
	entry  = func(r *rand.Rand, row, column int) float64
)

// matrices returns inputs of the given shapes, each a pair of lengths.
func matrices(value entry, sides ...int) inputs {
	return func(r *rand.Rand) (arrays []tensor.Array) {
		for at := 0; at < len(sides); at += 2 {
			values := make([]float32, sides[at]*sides[at+1])
			for i := range values {
				values[i] = float32(value(r, i/sides[at+1], i%sides[at+1]))
			}
			arrays = append(arrays, tensor.ArrayOf(values, sides[at], sides[at+1]))
		}
		return arrays
	}
}

func normal(r *rand.Rand, _, _ int) float64 { return r.NormFloat64() }

// small gives integers, whose distances are exact and often tie.
func small(r *rand.Rand, _, _ int) float64 { return float64(r.IntN(4) - 1) }

// awkward makes row 1 zeros and row 2 constant.
func awkward(r *rand.Rand, row, _ int) float64 {
	if row == 1 || row == 2 {
		return float64(row-1) * 0.3
	}
	return max(0, r.NormFloat64())
}

func affine(scale, offset float64) entry {
	return func(r *rand.Rand, _, _ int) float64 { return r.NormFloat64()*scale + offset }
}

// mostlyZeros makes all rows equal but for a few, of which the first is one.
func mostlyZeros(r *rand.Rand, row, column int) float64 {
	if row%50 != 0 {
		return 0
	}
	return 5 + small(r, row, column)
}

func nanInRow2(_ *rand.Rand, row, _ int) float64 { return math.Sqrt(1.5 - float64(row)) }

func distancesCases() []tensor.Case {
	with := func(m Metric) tensor.Attrs { return tensor.Attrs{"metric": m.String()} }
	cases := []tensor.Case{
		{Name: "one pair", Inputs: matrices(normal, 1, 1, 1, 1)},
		{Name: "empty", Inputs: matrices(normal, 0, 3, 4, 3)},
		{Name: "several tiles", Inputs: matrices(normal, 65, 5, 130, 5)},
		{Name: "squares overflow", Inputs: matrices(affine(1e30, 0), 3, 17, 5, 17)},
		{Name: "squares underflow", Inputs: matrices(affine(1e-30, 0), 3, 17, 5, 17)},
		{Name: "large offset", Inputs: matrices(affine(1, 1e4), 3, 17, 5, 17)},
		{Name: "correlation at an offset", Attrs: with(Correlation), Inputs: matrices(affine(1, 1e6), 3, 17, 5, 17)},
		{Name: "NaN", Inputs: matrices(nanInRow2, 2, 3, 4, 3), Err: ErrNotFinite},
		{Name: "other columns", Inputs: matrices(normal, 2, 3, 2, 4), Err: tensor.ErrShape},
		{Name: "precomputed", Attrs: with(Precomputed), Inputs: matrices(normal, 2, 2, 2, 2), Err: tensor.ErrArgument},
		{Name: "2048x2048x128", Inputs: matrices(normal, 2048, 128, 2048, 128), Bench: true},
	}
	for _, m := range caseMetrics {
		cases = append(cases, tensor.Case{Name: m.String(), Attrs: with(m), Inputs: matrices(awkward, 6, 19, 9, 19)})
	}
	return cases
}

func nearestCases() []tensor.Case {
	twice := func(in inputs) inputs {
		return func(r *rand.Rand) []tensor.Array { x := in(r)[0]; return []tensor.Array{x, x} }
	}
	cases := []tensor.Case{
		{Name: "one row", Attrs: tensor.Attrs{"k": 1}, Inputs: matrices(normal, 1, 2, 1, 2)},
		{Name: "empty", Attrs: tensor.Attrs{"k": 2}, Inputs: matrices(normal, 4, 3, 0, 3)},
		{Name: "all others, with ties", Attrs: tensor.Attrs{"k": 33, "self": 0}, Inputs: twice(matrices(small, 34, 2))},
		{Name: "spans, with ties", Attrs: tensor.Attrs{"k": 9, "self": 250}, Inputs: matrices(small, 515, 3, 70, 3)},
		{Name: "codes", Attrs: tensor.Attrs{"k": 4}, Inputs: matrices(small, 40, 25, 33, 25)},
		{Name: "screened", Attrs: tensor.Attrs{"k": 3}, Inputs: matrices(affine(1, 1e3), 2100, 12, 5, 12)},
		{Name: "screened, two slices", Attrs: tensor.Attrs{"k": 3}, Inputs: matrices(normal, 650, 70, 131, 70)},
		{Name: "screened, three slices", Attrs: tensor.Attrs{"k": 3}, Inputs: matrices(normal, 513, 132, 3, 132)},
		{Name: "screened, cosine", Attrs: tensor.Attrs{"k": 2, "metric": "cosine", "self": 9}, Inputs: matrices(normal, 513, 9, 2, 9)},
		{Name: "screened, with too many ties", Attrs: tensor.Attrs{"k": 2, "self": 1}, Inputs: matrices(mostlyZeros, 700, 9, 4, 9)},
		{Name: "NaN", Attrs: tensor.Attrs{"k": 1}, Inputs: matrices(nanInRow2, 4, 3, 2, 3), Err: ErrNotFinite},
		{Name: "too few rows", Attrs: tensor.Attrs{"k": 3, "self": 0}, Inputs: matrices(normal, 3, 2, 3, 2), Err: ErrTooFewRows},
		{Name: "self beyond the rows", Attrs: tensor.Attrs{"k": 1, "self": 2}, Inputs: matrices(normal, 3, 2, 2, 2), Err: tensor.ErrArgument},
		{Name: "8192x8192x128", Attrs: tensor.Attrs{"k": 15}, Inputs: matrices(normal, 8192, 128, 8192, 128), Bench: true},
	}
	for _, m := range caseMetrics {
		value := normal
		if m == Hamming || m == Jaccard {
			value = small
		}
		cases = append(cases, tensor.Case{Name: m.String(), Attrs: tensor.Attrs{"k": 3, "metric": m.String()}, Inputs: matrices(value, 35, 7, 5, 7)})
	}
	return cases
}

func selectCases() []tensor.Case {
	special := func(r *rand.Rand, _, _ int) float64 {
		return []float64{math.NaN(), math.Inf(1), math.Inf(-1), 0, math.Copysign(0, -1), -2, 1}[r.IntN(7)]
	}
	apart := func(_ *rand.Rand, row, column int) float64 { return float64((3*row+5*column)%7) + 0.5 }
	of := func(name string, value entry, n, k int) tensor.Case {
		return tensor.Case{Name: fmt.Sprintf("%s, %d of %d", name, k, n), Attrs: tensor.Attrs{"k": k}, Inputs: matrices(value, n, n)}
	}
	smooth, tooMany, bench := of("apart", apart, 6, 3), of("too many", normal, 3, 3), of("normal", normal, 4096, 15)
	smooth.Smooth, tooMany.Err, bench.Bench = true, tensor.ErrArgument, true
	return []tensor.Case{
		of("normal", normal, 2, 1), of("special values", special, 9, 8), of("ties", small, 35, 4), smooth, tooMany, bench,
		{Name: "empty", Attrs: tensor.Attrs{"k": 1}, Inputs: matrices(normal, 0, 0), Err: tensor.ErrArgument},
		{Name: "not square", Attrs: tensor.Attrs{"k": 1}, Inputs: matrices(normal, 3, 4), Err: tensor.ErrShape},
	}
}

func selectBackwardCases() []tensor.Case {
	of := func(n, k int) tensor.Case {
		column := func(r *rand.Rand, _, _ int) float64 { return float64(r.IntN(n+2) - 1) }
		return tensor.Case{Name: fmt.Sprintf("%d of %d", k, n), Bench: n > 1000, Inputs: func(r *rand.Rand) []tensor.Array {
			return append(matrices(column, n, 2*k)(r), matrices(normal, n, 2*k)(r)...)
		}}
	}
	return []tensor.Case{of(2, 1), of(0, 1), of(9, 8), of(260, 2), of(4096, 15)}
}
