package ckks_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

// between returns fewer values than the slots, with both ends, evenly spread in their logarithms.
func between(low, high float64) []float64 {
	values := make([]float64, slots-3)
	for i := range values {
		values[i] = low * math.Pow(high/low, float64(i)/float64(len(values)-1))
	}
	return values
}

func TestInverseAndSqrt(t *testing.T) {
	literal := toy
	literal.LogQ = append(slices.Clone(toy.LogQ), 40, 40, 40, 40, 40)
	p := newParty(optest.Session(t), literal)
	inverse := func(x float64) float64 { return 1 / x }
	for _, c := range []struct {
		method    func(*ckks.Ciphertext, float64, float64) (*ckks.Ciphertext, error)
		f         func(float64) float64
		low, high float64
		levels    int
	}{
		{p.Inverse, inverse, 1, 4, 5}, {p.Inverse, inverse, -16, -1, 6}, {p.Inverse, inverse, 0.1, 25, 8},
		{p.Sqrt, math.Sqrt, 1, 4, 5}, {p.Sqrt, math.Sqrt, 0.01, 10, 9},
	} {
		values := between(c.low, c.high)
		y := must(c.method(must(p.Encrypt(values)), c.low, c.high))
		if 11-y.Level() > c.levels {
			t.Errorf("from %v to %v: took %d levels, want %d", c.low, c.high, 11-y.Level(), c.levels)
		}
		for i, got := range must(p.secret.Decrypt(y)) {
			want := 0.0 // in the padding
			if i < len(values) {
				want = c.f(values[i])
			}
			if !(math.Abs(got-want) <= 1e-6*math.Abs(want)+16*tolerance) {
				t.Fatalf("from %v to %v: slot %d: got %v, want %v", c.low, c.high, i, got, want)
			}
		}
	}
}

// 2/(high-low) has few bits at the scale of a prime, which must not show in the result.
func TestWideIntervalsKeepTheirPrecision(t *testing.T) {
	p := newParty(optest.Session(t), toy)
	const low, high = 1e10, 4e10
	values := between(low, high)
	x := must(p.Encrypt(values))
	roots, line := must(p.secret.Decrypt(must(p.Sqrt(x, low, high)))), must(p.secret.Decrypt(must(p.Chebyshev(x, []float64{0, 1}, 0, high))))
	for i, v := range values {
		if !(math.Abs(roots[i]/math.Sqrt(v)-1) <= 1e-6 && math.Abs(line[i]-(2*v/high-1)) <= tolerance) {
			t.Fatalf("%v: got the root %v, want %v, and on a line %v, want %v", v, roots[i], math.Sqrt(v), line[i], 2*v/high-1)
		}
	}
	for i, err := range []error{failure(p.Sqrt(x, low, 100*high)), failure(p.Chebyshev(x, []float64{0, 1}, 0, 1e13)), failure(p.Sign(x, 1e13, 1e13))} {
		if !errors.Is(err, ckks.ErrRange) {
			t.Errorf("case %d: got %v, want ErrRange for an interval that maps to a point", i, err)
		}
	}
}

func TestSignStagesHoldForEveryGap(t *testing.T) {
	for gap := 1.0; gap >= 0x1p-20; gap *= 0.83 {
		stages := ckks.SignStages(gap)
		if most := 4 + math.Ceil(math.Log(0.01/gap)/math.Log(5)); float64(len(stages)) > max(4, most) {
			t.Errorf("gap %v: got %d stages, want at most %v", gap, len(stages), most)
		}
		for _, x := range append(between(gap, 1), gap/2, gap/100) {
			y := x
			for _, stage := range stages {
				angle, sum := math.Acos(min(y, 1)), 0.0
				for k, c := range stage {
					sum += c * math.Cos(float64(k)*angle)
				}
				if y = sum; !(y > 0 && y < 1+1e-6) {
					t.Fatalf("gap %v: %v passes through %v", gap, x, y)
				}
			}
			if x >= gap && !(math.Abs(y-1) <= 1e-5) {
				t.Fatalf("gap %v: got %v for %v", gap, y, x)
			}
		}
	}
}

func TestComparisons(t *testing.T) {
	const gap, limit = 0.03, 3
	long := toy
	long.LogQ = append([]int{55}, slices.Repeat([]int{40}, 15)...)
	for name, p := range map[string]party{"levelled": newParty(optest.Session(t), long), "bootstrapped": newBootstrapParty(optest.Session(t), shallow)} {
		differences := between(gap, limit)
		a, b := make([]float64, len(differences)), make([]float64, len(differences))
		for i := range a {
			a[i] = 10 * p.r.NormFloat64()
			b[i] = a[i] + differences[i]*float64(i%3-1)
		}
		x, y := must(p.Encrypt(a)), must(p.Encrypt(b))
		for method, c := range map[string]struct {
			got  *ckks.Ciphertext
			want func(i int) float64
		}{
			"Sign":    {must(p.Sign(must(p.Sub(y, x)), gap, limit)), func(i int) float64 { return float64(i%3 - 1) }},
			"Greater": {must(p.Greater(y, x, gap, limit)), func(i int) float64 { return float64(i%3) / 2 }},
			"Max":     {must(p.Max(x, y, gap, limit)), func(i int) float64 { return max(a[i], b[i]) }},
			"Min":     {must(p.Min(x, y, gap, limit)), func(i int) float64 { return min(a[i], b[i]) }},
		} {
			for i, got := range must(p.secret.Decrypt(c.got))[:len(a)] {
				allowed := 2e-5 * limit
				if a[i] == b[i] { // the slope at 0 multiplies the noise
					allowed = refreshed * limit / gap
				}
				if !(math.Abs(got-c.want(i)) <= allowed) {
					t.Fatalf("%s, %s of %v and %v: got %v, want %v", name, method, a[i], b[i], got, c.want(i))
				}
			}
		}
	}
}

func (p party) matrix(rows, columns int) [][]float64 {
	m := make([][]float64, rows)
	for i := range m {
		for range columns {
			m[i] = append(m[i], p.r.Float64()-0.5)
		}
	}
	return m
}

func TestDenseLayersShareThreeKeys(t *testing.T) {
	for _, sizes := range [][]int{{1, 1}, {2, 2}, {5, 12, 3}, {30, 1, 30}, {slots, 40}} {
		packing := ckks.Packing{Width: slices.Max(sizes)}
		if len(packing.Rotations()) > 3 {
			t.Errorf("%v: got the rotations %v", sizes, packing.Rotations())
		}
		p := newParty(optest.Session(t), toy, packing.Rotations()...)
		want := p.matrix(max(1, packing.Capacity(p.keys.Parameters())-1), sizes[0])
		x := must(p.EncryptRows(packing, want))
		for layer, outputs := range sizes[1:] {
			weights, biases := p.matrix(outputs, sizes[layer]), p.matrix(1, outputs)[0]
			for i := range weights { // leave some giant steps empty
				clear(weights[i][min(i+8, sizes[layer]):min(i+40, sizes[layer])])
			}
			x = must(p.Dense(must(p.NewDense(packing, weights, biases)), x))
			for n, v := range want {
				want[n] = slices.Clone(biases)
				for i, row := range weights {
					for j, w := range row {
						want[n][i] += w * v[j]
					}
				}
			}
		}
		got := must(p.secret.DecryptRows(packing, x, len(want), len(want[0])))
		near := func(a, b float64) bool { return math.Abs(a-b) <= 4*tolerance }
		if !slices.EqualFunc(got, want, func(a, b []float64) bool { return slices.EqualFunc(a, b, near) }) || x.Level() != 7-len(sizes) {
			t.Errorf("%v: got %v at level %d, want %v", sizes, got, x.Level(), want)
		}
	}
}

func TestBadFunctionsAndLayers(t *testing.T) {
	p, packing := newParty(optest.Session(t), toy), ckks.Packing{Width: 4}
	x, square := must(p.Encrypt([]float64{2, 3})), p.matrix(4, 4)
	for want, errs := range map[error][]error{
		ckks.ErrRange: {
			failure(p.Inverse(x, -1, 4)), failure(p.Inverse(x, 1, math.Inf(1))), failure(p.Inverse(x, 5, 6)), failure(p.Sqrt(x, 0, 4)), failure(p.Sqrt(x, math.NaN(), 4)),
			failure(p.Sign(x, 0, 4)), failure(p.Sign(x, 1e-9, 4)), failure(p.Sign(x, 1, 1)), failure(p.Greater(x, x, 5, 4)), failure(p.Max(x, x, 1, math.NaN())),
			failure(p.NewDense(packing, square, []float64{0, 0, 0, math.NaN()})), failure(p.NewDense(packing, [][]float64{{math.Inf(1)}}, nil)),
		},
		ckks.ErrLevel:      {failure(p.Inverse(x, 0.01, 4)), failure(p.Min(x, x, 0.01, 4)), failure(p.Dense(must(p.NewDense(packing, [][]float64{{1}}, nil)), must(p.DropTo(x, 0))))},
		ckks.ErrMissingKey: {failure(p.Dense(must(p.NewDense(packing, square, nil)), x))},
		tensor.ErrShape: {
			failure(p.NewDense(ckks.Packing{}, square, nil)), failure(p.NewDense(ckks.Packing{Width: 3}, square, nil)), failure(p.NewDense(packing, square, []float64{1})),
			failure(p.EncryptRows(packing, p.matrix(33, 4))), failure(p.EncryptRows(packing, p.matrix(1, 5))), failure(p.EncryptRows(ckks.Packing{Width: slots + 1}, square)),
			failure(p.secret.DecryptRows(packing, x, 33, 1)), failure(p.secret.DecryptRows(packing, x, 1, 5)),
		},
		tensor.ErrArgument: {failure(p.Dense(nil, x)), failure(p.Dense(new(ckks.Dense), x)), failure(p.Max(x, nil, 1, 2)), failure(new(ckks.Evaluator).EncryptRows(packing, square))},
	} {
		for i, err := range errs {
			if !errors.Is(err, want) {
				t.Errorf("case %d: got %v, want %v", i, err, want)
			}
		}
	}
}
