package ckks_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	"github.com/tuneinsight/lattigo/v6/ring"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/fhe"
	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// toy has no security. Its primes take each kind of arithmetic, and its last digit is short.
var toy = lattigo.ParametersLiteral{LogN: 8, LogQ: []int{55, 40, 40, 40, 40, 40, 40}, LogP: []int{61, 49}, LogDefaultScale: 40}

const slots = 128

type party struct {
	*ckks.Evaluator
	secret *ckks.SecretKey
	keys   *ckks.Keys
	r      *rand.Rand
}

func newParty(s *tensor.Session, literal lattigo.ParametersLiteral, rotations ...int) party {
	secret, keys, err := ckks.GenerateInsecureKeys(context.Background(), must(lattigo.NewParametersFromLiteral(literal)), rotations...)
	return party{must(ckks.NewEvaluator(s, must(keys, err))), secret, keys, rand.New(rand.NewPCG(1, 2))}
}

// random returns values in the unit disc, and their encryption.
func (p party) random() ([]complex128, *ckks.Ciphertext) {
	values := make([]complex128, p.keys.Parameters().MaxSlots())
	for i := range values {
		values[i] = cmplx.Rect(p.r.Float64(), 7*p.r.Float64())
	}
	return values, must(p.EncryptComplex(values))
}

// tolerance is 2^8·N/scale: rounding leaves an error of deviation N/6 in a slot,
// and the tests' circuits multiply it by less than 100.
const tolerance = 0x1p-24

func (p party) want(t *testing.T, name string, x *ckks.Ciphertext, level int, slot func(i int) complex128) {
	t.Helper()
	if x.Level() != level {
		t.Errorf("%s: got level %d, want %d", name, x.Level(), level)
	}
	rounded := must(p.secret.DecryptComplex(x))
	for i, got := range must(p.secret.DecryptWithNoise(x)) {
		if !(cmplx.Abs(got-slot(i)) <= tolerance && cmplx.Abs(rounded[i]-slot(i)) <= tolerance) {
			t.Errorf("%s: slot %d: got %v, rounded to %v, want %v", name, i, got, rounded[i], slot(i))
			return
		}
	}
}

func TestArithmetic(t *testing.T) {
	p := newParty(optest.Session(t), toy, append(ckks.InnerSumRotations(3, 11), 1, -5)...)
	a, x := p.random()
	b, y := p.random()
	plain, product := must(p.EncodeComplex(b)), must(p.Product(x, y))
	p.want(t, "Add", must(p.Add(x, y)), 6, func(i int) complex128 { return a[i] + b[i] })
	p.want(t, "Sub", must(p.Sub(x, must(p.DropTo(y, 0)))), 0, func(i int) complex128 { return a[i] - b[i] })
	p.want(t, "AddPlain", must(p.AddPlain(x, plain)), 6, func(i int) complex128 { return a[i] + b[i] })
	p.want(t, "SubPlain", must(p.SubPlain(product, plain)), 6, func(i int) complex128 { return a[i]*b[i] - b[i] })
	p.want(t, "AddScalar", must(p.AddScalar(x, 0.3-2i)), 6, func(i int) complex128 { return a[i] + 0.3 - 2i })
	p.want(t, "MulScalar, whole", must(p.MulScalar(x, -2+3i)), 6, func(i int) complex128 { return a[i] * (-2 + 3i) })
	p.want(t, "MulScalar", must(p.MulScalar(x, 0.3-0.7i)), 5, func(i int) complex128 { return a[i] * (0.3 - 0.7i) })
	for name, z := range map[string]*ckks.Ciphertext{
		"Mul": must(p.Mul(x, y)), "MulPlain": must(p.MulPlain(x, plain)), "ProductPlain": must(p.Rescale(must(p.ProductPlain(x, plain)))),
		"Relinearize": must(p.Rescale(must(p.Relinearize(product)))), "Rescale": must(p.Relinearize(must(p.Rescale(product)))),
	} {
		if p.want(t, name, z, 5, func(i int) complex128 { return a[i] * b[i] }); z.Degree() != 1 {
			t.Errorf("%s: got degree %d", name, z.Degree())
		}
	}
	p.want(t, "Mul of degree 2", must(p.Mul(must(p.Rescale(product)), x)), 4, func(i int) complex128 { return a[i] * b[i] * a[i] })
	p.want(t, "Conjugate", must(p.Conjugate(x)), 6, func(i int) complex128 { return cmplx.Conj(a[i]) })
	p.want(t, "Rotate of degree 2", must(p.Rotate(product, 1)), 6, func(i int) complex128 { return a[(i+1)%slots] * b[(i+1)%slots] })
	steps := []int{1, 0, -5, slots + 1}
	for n, z := range must(p.RotateMany(x, steps...)) {
		p.want(t, "RotateMany", z, 6, func(i int) complex128 { return a[(i+steps[n]+slots)%slots] })
		if !must(z.Export()).Equal(must(must(p.Rotate(x, steps[n])).Export())) {
			t.Errorf("a hoisted rotation by %d has other bits", steps[n])
		}
	}
	p.want(t, "InnerSum", must(p.InnerSum(x, 3, 11)), 6, func(i int) (sum complex128) {
		for k := range 11 {
			sum += a[(i+3*k)%slots]
		}
		return sum
	})
}

// A sum that ignored the scales here would be off by far more than the tolerance.
func TestSumsAlignTheirScales(t *testing.T) {
	skewed := toy
	skewed.LogQ = []int{55, 41, 40, 41, 40, 40, 41}
	p := newParty(optest.Session(t), skewed)
	a, x := p.random()
	square := must(p.Mul(x, x))
	want := func(i int) complex128 { return a[i]*a[i] - a[i] }
	p.want(t, "a whole ratio", must(p.Sub(must(p.Product(x, x)), x)), 6, want)
	p.want(t, "a level to spare", must(p.Sub(square, x)), 5, want)
	odd := must(p.Mul(must(p.DropTo(x, 5)), must(p.DropTo(x, 5))))
	p.want(t, "the first has a level to spare", must(p.Sub(x, odd)), 4, func(i int) complex128 { return -want(i) })
	p.want(t, "a plaintext", must(p.SubPlain(odd, must(p.EncodeComplex(a)))), 4, want)
	p.want(t, "one level", must(p.Sub(odd, must(p.DropTo(x, 4)))), 3, want)
	if _, err := p.Sub(must(p.DropTo(odd, 0)), must(p.DropTo(x, 0))); !errors.Is(err, ckks.ErrScale) {
		t.Errorf("at level 0: got %v, want ErrScale", err)
	}
}

func TestMatVec(t *testing.T) {
	sizes := [][2]int{{1, 1}, {3, 7}, {9, 2}}
	if !testing.Short() {
		sizes = append(sizes, [2]int{slots, slots})
	}
	for _, size := range sizes {
		p := newParty(optest.Session(t), toy, ckks.MatrixRotations(size[0], size[1])...)
		a, x := p.random()
		rows := make([][]float64, size[0])
		for i := range rows {
			for range size[1] {
				rows[i] = append(rows[i], p.r.Float64()-0.5)
			}
		}
		rows[0][size[1]-1] = 0 // a whole diagonal
		m := must(p.NewMatrix(rows))
		p.want(t, fmt.Sprint(size), must(p.MatVec(m, x)), 5, func(slot int) (sum complex128) {
			for j := 0; j < size[1] && slot%m.Block() < size[0]; j++ {
				sum += complex(rows[slot%m.Block()][j], 0) * a[slot-slot%m.Block()+j]
			}
			return sum
		})
	}
}

func TestPolynomialsOfEveryDegree(t *testing.T) {
	p := newParty(optest.Session(t), toy)
	values := make([]float64, slots)
	for i := range values {
		values[i] = 1.8*p.r.Float64() - 0.9
	}
	x := must(p.Encrypt(values))
	for degree := range 64 {
		if testing.Short() && degree > 4 && degree != 15 {
			continue
		}
		coefficients := make([]float64, degree+2) // the last stays 0
		for k := range degree + 1 {
			if k == degree || p.r.IntN(4) > 0 {
				coefficients[k] = (p.r.Float64() + 0.1) / float64(k+1)
			}
		}
		level := 6 - int(math.Ceil(math.Log2(float64(degree+1))))
		sum := func(basis func(x, k float64) float64) func(int) complex128 {
			return func(i int) (y complex128) {
				for k, c := range coefficients {
					y += complex(c*basis(values[i], float64(k)), 0)
				}
				return y
			}
		}
		p.want(t, fmt.Sprint("degree ", degree), must(p.Polynomial(x, coefficients)), level, sum(math.Pow))
		p.want(t, fmt.Sprint("Chebyshev, degree ", degree), must(p.Chebyshev(x, coefficients, -1, 1)), level,
			sum(func(x, k float64) float64 { return math.Cos(k * math.Acos(x)) }))
	}
	p.want(t, "exp", must(p.Chebyshev(x, ckks.Interpolate(math.Exp, -1, 2, 15), -1, 2)), 1, func(i int) complex128 { return complex(math.Exp(values[i]), 0) })
}

func TestAgainstLattigo(t *testing.T) {
	lone := toy
	lone.LogP = []int{60}
	for _, literal := range []lattigo.ParametersLiteral{toy, lone} {
		p := newParty(optest.Session(t), literal, 3)
		_, evaluation := p.keys.Lattigo()
		peer := lattigo.NewEvaluator(p.keys.Parameters(), evaluation)
		_, x := p.random()
		_, y := p.random()
		theirX, theirY := must(x.Export()), must(y.Export())
		product := must(peer.MulNew(theirX, theirY))
		rescaled := product.CopyNew()
		if err := peer.Rescale(rescaled, rescaled); err != nil {
			t.Fatal(err)
		}
		for name, pair := range map[string]struct {
			ours   *ckks.Ciphertext
			theirs *rlwe.Ciphertext
			exact  bool // key switches round differently
		}{
			"Add":         {must(p.Add(x, y)), must(peer.AddNew(theirX, theirY)), true},
			"Product":     {must(p.Product(x, y)), product, true},
			"Rescale":     {must(p.Rescale(must(p.Import(product)))), rescaled, false},
			"Relinearize": {must(p.Mul(x, y)), must(peer.RelinearizeNew(rescaled)), false},
			"Rotate":      {must(p.Rotate(x, 3)), must(peer.RotateNew(theirX, 3)), false},
			"Conjugate":   {must(p.Conjugate(x)), must(peer.ConjugateNew(theirX)), false},
		} {
			ours := must(pair.ours.Export())
			if !ours.MetaData.Equal(pair.theirs.MetaData) || pair.exact && !ours.Equal(pair.theirs) {
				t.Errorf("%s: the ciphertexts differ", name)
			}
			want := must(p.secret.DecryptComplex(must(p.Import(pair.theirs))))
			p.want(t, name, pair.ours, pair.theirs.Level(), func(i int) complex128 { return want[i] })
		}
	}
}

func TestEveryBackEndGivesTheSameBits(t *testing.T) {
	p := newParty(optest.Session(t), toy, 1, 2)
	_, x := p.random()
	circuit := func(e *ckks.Evaluator) *rlwe.Ciphertext {
		x := must(e.Import(must(x.Export())))
		rotated := must(e.RotateMany(must(e.Mul(x, x)), 1, 2))
		return must(must(e.Add(must(e.MulScalar(rotated[0], 0.5i)), must(e.Conjugate(rotated[1])))).Export())
	}
	want := circuit(p.Evaluator)
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		if !circuit(must(ckks.NewEvaluator(s, p.keys))).Equal(want) {
			t.Error("the bits differ")
		}
	})
}

func TestPresetsKeepToTheStandard(t *testing.T) {
	if testing.Short() {
		t.Skip("the parameters are slow to make under emulation")
	}
	limits := map[int]float64{13: 218, 14: 438, 15: 881} // the standard's bits, for 128-bit security and a ternary secret
	for preset, depth := range map[ckks.Preset]int{ckks.Depth3: 3, ckks.Depth5: 5, ckks.Depth7: 7, ckks.Depth9: 9, ckks.Depth13: 13, ckks.Depth17: 17} {
		params := must(preset.Parameters())
		if params.LogQP() > limits[params.LogN()] || params.MaxLevel() != depth || slices.Max(params.QP()) >= 1<<50 || preset.SecurityBits() != 128 ||
			params.Xs() != (ring.Ternary{P: 2.0 / 3}) || params.NoiseFreshSK() < 3.19 {
			t.Errorf("%s: got %.1f bits at size 2^%d, depth %d, secret %v", preset, params.LogQP(), params.LogN(), params.MaxLevel(), params.Xs())
		}
		secret, keys, err := ckks.GenerateKeys(context.Background(), params)
		e := must(ckks.NewEvaluator(optest.Session(t), must(keys, err)))
		x, factor := must(e.Encrypt([]float64{99})), must(e.Encrypt([]float64{-1}))
		for range depth {
			x = must(e.Mul(x, factor))
		}
		if got := must(secret.Decrypt(x))[0]; math.Abs(got+99) > 1e-3 {
			t.Errorf("%s: got %v, want -99", preset, got)
		}
	}
}

func TestAWarmEvaluatorAllocatesNoPolynomials(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a large ring")
	}
	large := toy
	large.LogN = 13
	p := newParty(optest.Session(t), large, 1)
	_, x := p.random()
	least := uint64(math.MaxUint64)
	for range 10 { // a collection may take the free blocks
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		must(p.Mul(x, x)).Close()
		must(p.Rotate(x, 1)).Close()
		runtime.ReadMemStats(&after)
		least = min(least, after.TotalAlloc-before.TotalAlloc)
	}
	if t.Log(least); least > 8<<13/4 {
		t.Errorf("a product and a rotation allocate %d bytes, more than a quarter of one limb", least)
	}
}

func TestConcurrentUseAndScopes(t *testing.T) {
	s := optest.Session(t)
	p := newParty(s, toy, 1)
	held := s.Stats().HostBytes
	var wg sync.WaitGroup
	for n := range 4 {
		wg.Go(func() {
			scope := s.Scope()
			defer scope.Close()
			e := p.In(scope)
			x := must(e.Encrypt(slices.Repeat([]float64{float64(n)}, slots)))
			p.want(t, "square", must(e.Rotate(must(e.Mul(x, x)), 1)), 5, func(int) complex128 { return complex(float64(n*n), 0) })
		})
	}
	wg.Wait()
	if p.Close(); held == 0 || s.Stats().HostBytes != 0 {
		t.Errorf("the keys took %d bytes, and %d are left", held, s.Stats().HostBytes)
	}
}

func failure[T any](_ T, err error) error { return err }

func TestBadInput(t *testing.T) {
	s, small := optest.Session(t), toy
	small.LogN = 7
	p, stranger, foreign := newParty(s, toy), newParty(s, toy), newParty(s, small)
	params := p.keys.Parameters()
	_, x := p.random()
	_, theirs := stranger.random()
	_, alien := foreign.random()
	public, _ := p.keys.Lattigo()
	alienPublic, alienKeys := foreign.keys.Lattigo()
	keyless, last, closed := must(ckks.NewEvaluator(s, must(ckks.NewKeys(params, public, nil)).AllowInsecure())), must(p.DropTo(x, 0)), must(p.DropTo(x, 1))
	closed.Close()
	altered := func(change func(x *rlwe.Ciphertext)) error {
		exported := must(x.Export())
		change(exported)
		return failure(p.Import(exported))
	}
	unsupported := func(change func(l *lattigo.ParametersLiteral)) error {
		literal := toy
		change(&literal)
		_, _, err := ckks.GenerateInsecureKeys(context.Background(), must(lattigo.NewParametersFromLiteral(literal)))
		return err
	}
	compressed := rlwe.NewKeyGenerator(params).GenRelinearizationKeyNew(p.secret.Lattigo(), rlwe.EvaluationKeyParameters{Compressed: true})
	stopped, stop := context.WithCancel(t.Context())
	stop()
	for want, errs := range map[error][]error{
		ckks.ErrMismatch: {
			failure(p.Add(x, theirs)), failure(p.Mul(alien, x)), failure(stranger.secret.Decrypt(x)), failure(p.Import(must(alien.Export()))),
			failure(p.MulPlain(x, must(foreign.Encode(nil)))), failure(p.MatVec(must(foreign.NewMatrix([][]float64{{1}})), x)),
			failure(ckks.NewKeys(params, alienPublic, nil)), failure(ckks.NewEvaluator(s, must(ckks.NewKeys(params, public, alienKeys)))),
			failure(ckks.NewSecretKey(p.keys, stranger.secret.Lattigo())), altered(func(x *rlwe.Ciphertext) { x.Value[1].Coeffs = nil }),
		},
		ckks.ErrMissingKey: {
			failure(p.Rotate(x, 1)), failure(p.RotateMany(x, 0, 1, 2)), failure(p.InnerSum(x, 1, 2)), failure(keyless.Mul(x, x)), failure(keyless.Conjugate(x)),
			failure(p.MatVec(must(p.NewMatrix([][]float64{{1, 2}})), x)), failure(keyless.Polynomial(x, []float64{1, 2, 3, 4, 5})),
			failure(ckks.NewEvaluator(s, nil)), failure(ckks.NewKeys(params, nil, nil)),
		},
		ckks.ErrLevel: {
			failure(p.Mul(x, last)), failure(p.Rescale(last)), failure(p.MulScalar(last, 0.5)), failure(p.DropTo(last, 1)),
			failure(p.Polynomial(x, append(make([]float64, 64), 1))), failure(p.DropTo(must(p.Product(x, x)), 0)),
		},
		ckks.ErrScale: {failure(p.Rescale(x)), altered(func(x *rlwe.Ciphertext) { x.Scale = rlwe.Scale{} })},
		ckks.ErrRange: {
			failure(p.Encrypt(make([]float64, slots+1))), failure(p.Encrypt([]float64{math.NaN()})), failure(p.Encode([]float64{1e300})),
			failure(p.AddScalar(last, 1e9)), failure(p.MulScalar(x, cmplx.NaN())), failure(p.MulScalar(x, cmplx.Inf())), failure(p.Polynomial(x, nil)),
			failure(p.Polynomial(x, []float64{1, math.Inf(1), 1})), failure(p.Chebyshev(x, []float64{1}, 1, 1)), failure(p.NewMatrix([][]float64{{math.NaN()}})),
		},
		ckks.ErrParameters: {
			failure(ckks.Preset("fast").Parameters()), failure(ckks.NewKeys(ckks.Parameters{}, public, nil)), altered(func(x *rlwe.Ciphertext) { x.IsNTT = false }),
			unsupported(func(l *lattigo.ParametersLiteral) { l.LogP = nil }), unsupported(func(l *lattigo.ParametersLiteral) { l.RingType = ring.ConjugateInvariant }),
			unsupported(func(l *lattigo.ParametersLiteral) { l.LogDefaultScale = 80 }),
			failure(ckks.NewEvaluator(s, must(ckks.NewKeys(params, public, rlwe.NewMemEvaluationKeySet(compressed))))),
		},
		fhe.ErrUnreduced: {altered(func(x *rlwe.Ciphertext) { x.Value[0].Coeffs[2][5] = params.Q()[2] })},
		tensor.ErrArgument: {
			failure(p.Add(x, nil)), failure(p.Add(x, new(ckks.Ciphertext))), failure(p.AddPlain(x, nil)), failure(p.MulPlain(x, nil)), failure(p.Import(nil)),
			failure(p.MatVec(nil, x)), failure(p.InnerSum(x, 2, slots)), failure(p.secret.Decrypt(nil)), failure(new(ckks.Evaluator).Add(x, x)),
		},
		tensor.ErrShape:  {failure(p.NewMatrix(nil)), failure(p.NewMatrix([][]float64{{1}, {1, 2}}))},
		tensor.ErrClosed: {failure(p.Add(x, closed)), failure(p.Rotate(closed, 0)), failure(closed.Export())},
		context.Canceled: {failure(p.In(s.WithContext(stopped)).Mul(x, x)), func() error {
			_, _, err := ckks.GenerateInsecureKeys(stopped, p.keys.Parameters())
			return err
		}()},
	} {
		for i, err := range errs {
			if !errors.Is(err, want) {
				t.Errorf("case %d: got %v, want %v", i, err, want)
			}
		}
	}
	if got := must(must(ckks.NewSecretKey(p.keys, p.secret.Lattigo())).Decrypt(must(keyless.Encrypt([]float64{3})))); math.Abs(got[0]-3) > tolerance {
		t.Errorf("keys that were joined again decrypt to %v, want 3", got[0])
	}
}
