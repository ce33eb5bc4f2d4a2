package ckks_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"math/cmplx"
	"math/rand/v2"
	"os"
	"slices"
	"testing"

	"github.com/tuneinsight/lattigo/v6/circuits/ckks/bootstrapping"
	"github.com/tuneinsight/lattigo/v6/circuits/ckks/comparison"
	"github.com/tuneinsight/lattigo/v6/circuits/ckks/minimax"
	"github.com/tuneinsight/lattigo/v6/circuits/ckks/mod1"
	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	"github.com/tuneinsight/lattigo/v6/ring"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

// shallow is the preset that bootstraps, in a small ring and with fewer levels.
var shallow = lattigo.ParametersLiteral{LogN: 8, LogQ: []int{48, 40, 40, 40, 40, 40}, LogP: []int{49, 49}, LogDefaultScale: 40}

// refreshed bounds the error of a bootstrap with the preset's primes: a coefficient m loses (2π/256)²·m³/6.
const refreshed = 0x1p-13

func newBootstrapParty(s *tensor.Session, literal lattigo.ParametersLiteral, rotations ...int) party {
	p := newParty(s, literal, rotations...)
	p.keys = must(ckks.GenerateBootstrapKeys(context.Background(), p.secret, p.keys, must(ckks.NarrowBootstrap(p.keys.Parameters()))))
	p.Evaluator = must(ckks.NewEvaluator(s, p.keys))
	return p
}

// errorOf returns the root mean square of the differences.
func (p party) errorOf(x *ckks.Ciphertext, want []complex128) (sum float64) {
	got := must(p.secret.DecryptWithNoise(x))
	for i := range got {
		sum += math.Pow(cmplx.Abs(got[i]-want[i]), 2)
	}
	return math.Sqrt(sum / float64(len(got)))
}

// Both run on the keys that lattigo made, after kiln has moved them.
func TestBootstrapAgainstLattigo(t *testing.T) {
	type literal = bootstrapping.ParametersLiteral
	one := func(bits ...int) [][]int { return [][]int{bits} }
	for name, c := range map[string]struct {
		first, scale int
		literal
	}{
		"default":         {60, 40, literal{}},
		"a narrow first":  {55, 40, literal{LogMessageRatio: new(13)}},
		"a wide first":    {60, 40, literal{EvalModLogScale: new(55)}},
		"few slots":       {55, 40, literal{LogSlots: new(5)}},
		"half the slots":  {55, 40, literal{LogSlots: new(6)}},
		"two slots":       {55, 40, literal{LogSlots: new(1)}},
		"one factor":      {55, 40, literal{LogSlots: new(3), CoeffsToSlotsFactorizationDepthAndLogScales: one(56), SlotsToCoeffsFactorizationDepthAndLogScales: one(39)}},
		"a shared prime":  {55, 30, literal{SlotsToCoeffsFactorizationDepthAndLogScales: [][]int{{30}, {30, 30}}, EvalModLogScale: new(55)}},
		"arcsine":         {60, 45, literal{LogMessageRatio: new(2), Mod1InvDegree: new(7)}},
		"degree 32":       {55, 40, literal{Mod1Type: mod1.CosContinuous, Mod1Degree: new(32), K: new(12)}},
		"sine":            {55, 40, literal{Mod1Type: mod1.SinContinuous, Mod1Degree: new(255), DoubleAngle: new(0)}},
		"no other secret": {55, 40, literal{Mod1Type: mod1.CosContinuous, Mod1Degree: new(63), K: new(25), EphemeralSecretWeight: new(0)}},
	} {
		if testing.Short() && name != "one factor" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			s := optest.Session(t)
			p := newParty(s, lattigo.ParametersLiteral{LogN: 8, LogQ: []int{c.first, c.scale}, LogP: []int{61}, LogDefaultScale: c.scale, Xs: ring.Ternary{H: 64}})
			residual := p.keys.Parameters()
			c.LogN, c.Xs = new(8), residual.Xs()
			params := must(bootstrapping.NewParametersFromLiteral(residual, c.literal))
			keys, _, err := params.GenEvaluationKeys(p.secret.Lattigo())
			e := must(ckks.NewEvaluator(s, must(p.keys.WithBootstrap(params, must(keys, err)))))
			peer := must(bootstrapping.NewEvaluator(params, keys))

			for _, size := range []complex128{1, 1.0 / 64} { // the error of the sine hides the noise, unless the values are small
				var ours, theirs float64
				for range max(1, 32>>params.LogMaxSlots()) {
					values, _ := p.random()
					values = values[:1<<params.LogMaxSlots()]
					for i := range values {
						values[i] *= size
					}
					plain := lattigo.NewPlaintext(residual, 0)
					plain.LogDimensions = params.LogMaxDimensions()
					x := must(rlwe.NewEncryptor(residual, p.secret.Lattigo()).EncryptNew(must(plain, lattigo.NewEncoder(residual).Encode(values, plain))))
					y := must(must(e.Bootstrapper()).Bootstrap(x))
					want := must(peer.Bootstrap(x))
					if !y.MetaData.Equal(want.MetaData) || y.Level() != want.Level() {
						t.Fatalf("got %+v at level %d, want %+v at level %d", y.MetaData, y.Level(), want.MetaData, want.Level())
					}
					ours, theirs = max(ours, p.errorOf(must(e.Import(y)), values)), max(theirs, p.errorOf(must(e.Import(want)), values))
				}
				if t.Logf("%.1f bits, and lattigo %.1f", -math.Log2(ours), -math.Log2(theirs)); !(ours <= 2*theirs && ours < 0x1p-10) {
					t.Errorf("got the error %.2g, and from lattigo %.2g", ours, theirs)
				}
			}
		})
	}
}

func TestBootstrapTakesAnyLevelAndScale(t *testing.T) {
	p := newBootstrapParty(optest.Session(t), shallow)
	a, x := p.random()
	squares := make([]complex128, len(a))
	for i := range a {
		squares[i] = a[i] * a[i]
	}
	ones := slices.Repeat([]complex128{1}, slots)
	for name, c := range map[string]struct {
		x    *ckks.Ciphertext
		want []complex128
	}{
		"fresh": {x, a}, "a drifted scale at level 0": {must(p.DropTo(must(p.Mul(x, x)), 0)), squares},
		"degree 2, not rescaled": {must(p.Product(x, x)), squares}, "one large coefficient": {must(p.EncryptComplex(ones)), ones},
	} {
		y, limit := must(p.Bootstrap(c.x)), 0x1p-21
		if c.want[0] == 1 {
			limit = refreshed
		}
		if got := p.errorOf(y, c.want); !(got < limit) || y.Level() != 5 || y.Scale() != 0x1p40 || y.Degree() != 1 {
			t.Errorf("%s: got the error %.2g at level %d and the scale %g", name, got, y.Level(), y.Scale())
		}
	}
}

func TestBootstrapGivesTheSameBitsEverywhere(t *testing.T) {
	small := shallow
	small.LogN, small.LogQ = 7, small.LogQ[:2]
	p := newBootstrapParty(optest.Session(t), small)
	_, fresh := p.random()
	x := must(fresh.Export())
	want := must(must(p.Bootstrapper()).Bootstrap(x))
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		if !must(must(must(ckks.NewEvaluator(s, p.keys)).Bootstrapper()).Bootstrap(x)).Equal(want) {
			t.Error("the bits differ")
		}
	})
}

func TestLattigosCircuitsTakeTheBootstrapper(t *testing.T) {
	if testing.Short() {
		t.Skip("lattigo is slow under emulation")
	}
	p := newBootstrapParty(optest.Session(t), shallow)
	params, values := p.keys.Parameters(), make([]float64, slots)
	for i := range values {
		values[i] = math.Copysign(0.01+0.9*p.r.Float64(), p.r.NormFloat64())
	}
	_, evaluation := p.keys.Lattigo()
	refresher := must(p.Bootstrapper())
	peer := comparison.NewEvaluator(params, minimax.NewEvaluator(params, lattigo.NewEvaluator(params, evaluation), refresher),
		minimax.NewPolynomial(comparison.DefaultCompositePolynomialForSign[5:]))
	signs := must(refresher.BootstrapMany([]rlwe.Ciphertext{*must(peer.Sign(must(must(p.Encrypt(values)).Export())))}))
	for i, got := range must(p.secret.Decrypt(must(p.Import(&signs[0])))) {
		if want := math.Copysign(1, values[i]); !(math.Abs(got-want) < refreshed) {
			t.Fatalf("the sign of %v: got %v", values[i], got)
		}
	}
	theirs := must(bootstrapping.NewEvaluator(p.keys.LattigoBootstrap()))
	if refresher.Depth() != theirs.Depth() || refresher.OutputLevel() != theirs.OutputLevel() {
		t.Errorf("got the depth %d and the level %d, want %d and %d", refresher.Depth(), refresher.OutputLevel(), theirs.Depth(), theirs.OutputLevel())
	}
}

func TestTheCPUKeepsNoCopyOfTheKeys(t *testing.T) {
	p, s := newParty(optest.Session(t), shallow), optest.Session(t)
	params := must(ckks.NarrowBootstrap(p.keys.Parameters()))
	keys, _, err := params.GenEvaluationKeys(p.secret.Lattigo())
	before := must(must(keys, err).MarshalBinary())
	e := must(ckks.NewEvaluator(s, must(p.keys.WithBootstrap(params, keys))))
	if !bytes.Equal(must(keys.MarshalBinary()), before) {
		t.Error("lattigo's keys have changed")
	}
	if held := s.Stats().HostBytes; held == 0 || held > int64(len(before)/4) {
		t.Errorf("the session holds %d bytes, and the keys have %d", held, len(before))
	}
	if e.Close(); s.Stats().HostBytes != 0 {
		t.Errorf("%d bytes are left", s.Stats().HostBytes)
	}
}

func TestBadBootstraps(t *testing.T) {
	s, ctx := optest.Session(t), t.Context()
	p, plain := newBootstrapParty(s, shallow), newParty(s, toy)
	params, keys := p.keys.LattigoBootstrap()
	_, x := p.random()
	_, keyless := plain.random()
	without := func(change func(k *bootstrapping.EvaluationKeys)) error {
		fewer := *keys
		fewer.MemEvaluationKeySet = &rlwe.MemEvaluationKeySet{RelinearizationKey: keys.RelinearizationKey, GaloisKeys: keys.GaloisKeys}
		change(&fewer)
		return failure(p.keys.WithBootstrap(params, &fewer))
	}
	with := func(change func(b *ckks.BootstrapParameters)) error {
		other := params
		change(&other)
		return failure(ckks.GenerateBootstrapKeys(ctx, p.secret, p.keys, other))
	}
	few := must(bootstrapping.NewParametersFromLiteral(p.keys.Parameters(), bootstrapping.ParametersLiteral{LogN: new(8), LogSlots: new(2)}))
	noisy := must(bootstrapping.NewParametersFromLiteral(p.keys.Parameters(), bootstrapping.ParametersLiteral{LogN: new(8), LogP: []int{45, 45}}))
	sparse := must(ckks.NewEvaluator(s, must(ckks.GenerateBootstrapKeys(ctx, p.secret, p.keys, few))))
	large := must(must(p.DropTo(x, 0)).Export())
	large.Scale = rlwe.NewScale(0x1p43)
	stopped, stop := context.WithCancel(ctx)
	stop()
	for want, errs := range map[error][]error{
		ckks.ErrMissingKey: {
			failure(plain.Bootstrap(keyless)), failure(plain.Bootstrapper()), failure(p.keys.WithBootstrap(params, nil)), failure(ckks.GenerateBootstrapKeys(ctx, nil, p.keys, params)),
			without(func(k *bootstrapping.EvaluationKeys) { k.GaloisKeys = nil }), without(func(k *bootstrapping.EvaluationKeys) { k.RelinearizationKey = nil }),
			without(func(k *bootstrapping.EvaluationKeys) { k.EvkSparseToDense = nil }),
		},
		ckks.ErrMismatch: {
			failure(p.Bootstrap(keyless)), failure(plain.keys.WithBootstrap(params, keys)), failure(ckks.GenerateBootstrapKeys(ctx, plain.secret, p.keys, params)),
			failure(sparse.Bootstrap(x)), without(func(k *bootstrapping.EvaluationKeys) { k.EvkDenseToSparse = k.EvkSparseToDense }),
		},
		ckks.ErrParameters: {
			failure(p.keys.WithBootstrap(noisy, keys)), with(func(b *ckks.BootstrapParameters) { b.Mod1ParametersLiteral.LogMessageRatio = 0 }),
			failure(ckks.Depth7.BootstrapParameters()), failure(p.keys.WithBootstrap(ckks.BootstrapParameters{}, keys)),
			with(func(b *ckks.BootstrapParameters) { b.IterationsParameters = new(bootstrapping.IterationsParameters) }),
			with(func(b *ckks.BootstrapParameters) { b.EphemeralSecretWeight = 0 }), with(func(b *ckks.BootstrapParameters) { b.Mod1ParametersLiteral.DoubleAngle++ }),
			with(func(b *ckks.BootstrapParameters) { b.Mod1ParametersLiteral.K = 99 }), with(func(b *ckks.BootstrapParameters) { b.CoeffsToSlotsParameters.Levels = nil }),
		},
		ckks.ErrInsecure:   {failure(ckks.GenerateBootstrapKeys(ctx, p.secret, must(parseKeys(must(p.keys.MarshalBinary()))), params))},
		ckks.ErrOverflow:   {failure(p.Bootstrap(must(p.MulScalar(x, 3)))), failure(p.Bootstrap(must(p.ParseCiphertext(must(x.MarshalBinary())))))},
		ckks.ErrScale:      {failure(must(p.Bootstrapper()).Bootstrap(large))},
		tensor.ErrArgument: {failure(p.Bootstrap(nil)), failure(must(p.Bootstrapper()).Bootstrap(nil))},
		context.Canceled:   {failure(p.In(s.WithContext(stopped)).Bootstrap(x)), failure(ckks.GenerateBootstrapKeys(stopped, p.secret, p.keys, params))},
	} {
		for i, err := range errs {
			if !errors.Is(err, want) {
				t.Errorf("case %d: got %v, want %v", i, err, want)
			}
		}
	}
}

// The preset's keys take 4 GB.
func TestTheBootstrapPresetIsSecureAndPrecise(t *testing.T) {
	if testing.Short() {
		t.Skip("the parameters are slow to make under emulation")
	}
	params := must(ckks.Bootstrap10.BootstrapParameters())
	if all := params.BootstrappingParameters; all.LogN() != 16 || all.LogQP() > 1747 || slices.Max(all.QP()) >= 1<<50 || params.ResidualParameters.Xs() != (ring.Ternary{P: 2.0 / 3}) {
		t.Errorf("got the primes %v at size 2^%d, and the secret %v", all.QP(), all.LogN(), params.ResidualParameters.Xs())
	}
	generate, limit := ckks.GenerateKeys, refreshed
	if os.Getenv("KILN_FULL") != "1" { // the same primes in a small ring, where the noise is less
		generate, limit = ckks.GenerateInsecureKeys, 0x1p-21
		for _, p := range []*ckks.Parameters{&params.ResidualParameters, &params.BootstrappingParameters} {
			literal := p.ParametersLiteral()
			literal.LogN = 9
			*p = must(lattigo.NewParametersFromLiteral(literal))
		}
		params.CoeffsToSlotsParameters.LogSlots, params.SlotsToCoeffsParameters.LogSlots = 8, 8
	}
	secret, keys, err := generate(t.Context(), params.ResidualParameters)
	keys = must(ckks.GenerateBootstrapKeys(t.Context(), secret, must(keys, err), params))
	p := party{must(ckks.NewEvaluator(optest.Session(t), keys)), secret, keys, rand.New(rand.NewPCG(1, 2))}
	values, x := p.random()
	got := p.errorOf(must(p.Bootstrap(x)), values)
	if t.Logf("%.1f bits", -math.Log2(got)); !(got < limit) {
		t.Errorf("got the error %.2g", got)
	}
}
