package ckks

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"runtime"
	"slices"

	"github.com/tuneinsight/lattigo/v6/circuits/ckks/bootstrapping"
	"github.com/tuneinsight/lattigo/v6/circuits/ckks/dft"
	"github.com/tuneinsight/lattigo/v6/circuits/ckks/mod1"
	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/internal/entropy"
)

// BootstrapParameters is lattigo's. kiln takes those that bootstrap in the ring of
// the key set, in one iteration and in lattigo's default order of steps.
type BootstrapParameters = bootstrapping.Parameters

type bootstrapKeys struct {
	params BootstrapParameters
	*bootstrapping.EvaluationKeys
}

// GenerateBootstrapKeys returns the same key set, with the keys for [Evaluator.Bootstrap].
// It stops between two keys if ctx ends. It fails with [ErrInsecure] unless params
// are known to give 128 bits of security, or keys are from [Keys.AllowInsecure].
func GenerateBootstrapKeys(ctx context.Context, secret *SecretKey, keys *Keys, params BootstrapParameters) (*Keys, error) {
	with, err := generateBootstrapKeys(ctx, secret, keys, params)
	return with, named("GenerateBootstrapKeys", err)
}

func generateBootstrapKeys(ctx context.Context, secret *SecretKey, keys *Keys, b BootstrapParameters) (*Keys, error) {
	switch {
	case secret == nil || secret.keys == nil || keys == nil || keys.public == nil:
		return nil, fmt.Errorf("got no key: %w", ErrMissingKey)
	case secret.keys.id != keys.id:
		return nil, fmt.Errorf("got the secret of key set %x, want %x: %w", secret.keys.id[:4], keys.id[:4], ErrMismatch)
	}
	if err := cmp.Or(checkBootstrap(keys.params, b), entropy.Check()); err != nil {
		return nil, err
	}
	if err := checkBootstrapSecurity(keys.params, b); err != nil && !keys.insecure {
		return nil, fmt.Errorf("%w; Keys.AllowInsecure takes them", err)
	}
	p := b.BootstrappingParameters
	extended, spare := rlwe.NewSecretKey(p), p.RingQ().NewPoly()
	rlwe.ExtendBasisSmallNormAndCenterNTTMontgomery(p.RingQ(), p.RingQ(), secret.secret.Value.Q, spare, extended.Value.Q)
	rlwe.ExtendBasisSmallNormAndCenterNTTMontgomery(p.RingQ(), p.RingP(), secret.secret.Value.Q, spare, extended.Value.P)
	set, err := generateEvaluationKeys(ctx, p, extended, b.GaloisElements(p))
	first, firstErr := firstPrimes(p)
	if err := cmp.Or(err, firstErr); err != nil {
		return nil, err
	}
	made := &bootstrapping.EvaluationKeys{MemEvaluationKeySet: set}
	if b.EphemeralSecretWeight > 0 {
		generator := rlwe.NewKeyGenerator(first)
		sparse := generator.GenSecretKeyWithHammingWeightNew(b.EphemeralSecretWeight)
		made.EvkDenseToSparse, made.EvkSparseToDense = newSwitchingKey(first), newSwitchingKey(p)
		generator.GenEvaluationKey(extended, sparse, made.EvkDenseToSparse)
		rlwe.NewKeyGenerator(p).GenEvaluationKey(sparse, extended, made.EvkSparseToDense)
	}
	with := *keys
	with.bootstrap = &bootstrapKeys{b, made}
	return &with, nil
}

// firstPrimes returns the parameters of the key that switches to the ephemeral secret.
func firstPrimes(p Parameters) (Parameters, error) {
	return lattigo.NewParametersFromLiteral(lattigo.ParametersLiteral{
		LogN: p.LogN(), Q: p.Q()[:1], P: p.P()[:1], Xs: p.Xs(), Xe: p.Xe(), LogDefaultScale: p.LogDefaultScale(),
	})
}

// WithBootstrap returns the same key set, with lattigo's keys for [Evaluator.Bootstrap].
// That they are for its secret is taken on trust.
//
// It moves their limbs to memory that kiln and lattigo can both read, so that there is one
// copy. Nothing may use them during the call, or change them afterwards.
func (k *Keys) WithBootstrap(params BootstrapParameters, keys *bootstrapping.EvaluationKeys) (*Keys, error) {
	if k == nil || k.public == nil || keys == nil || keys.MemEvaluationKeySet == nil {
		return nil, named("WithBootstrap", fmt.Errorf("got no keys: %w", ErrMissingKey))
	}
	if err := checkBootstrap(k.params, params); err != nil {
		return nil, named("WithBootstrap", err)
	}
	with := *k
	with.bootstrap = &bootstrapKeys{params, keys}
	all, err := with.bootstrap.checked()
	if err != nil {
		return nil, named("WithBootstrap", err)
	}
	const garbageWords = 1 << 25
	moved := 0
	for _, polys := range all {
		if polys.block() != nil {
			continue
		}
		polys.gather(k.params.N())
		if moved += len(polys.block()); moved > garbageWords { // or the old limbs would stay until the heap had doubled
			moved = 0
			runtime.GC()
		}
	}
	return &with, nil
}

// LattigoBootstrap returns what lattigo needs to bootstrap, which must not be changed. The keys are nil if the set has none.
func (k *Keys) LattigoBootstrap() (BootstrapParameters, *bootstrapping.EvaluationKeys) {
	if k == nil || k.bootstrap == nil {
		return BootstrapParameters{}, nil
	}
	return k.bootstrap.params, k.bootstrap.EvaluationKeys
}

// ephemeral returns the keys to the ephemeral secret and back, or none if there is no such secret.
func (k *bootstrapKeys) ephemeral() ([]keyPolys, error) {
	switch {
	case k.params.EphemeralSecretWeight == 0:
		return nil, nil
	case k.EvkDenseToSparse == nil || k.EvkSparseToDense == nil:
		return nil, fmt.Errorf("the bootstrap keys lack one to or from the ephemeral secret: %w", ErrMissingKey)
	}
	first, firstErr := firstPrimes(k.params.BootstrappingParameters)
	if firstErr != nil {
		return nil, firstErr
	}
	to, toErr := polysOf(first, k.EvkDenseToSparse)
	from, fromErr := polysOf(k.params.BootstrappingParameters, k.EvkSparseToDense)
	if err := cmp.Or(toErr, fromErr); err != nil {
		return nil, fmt.Errorf("a key of the ephemeral secret: %w", err)
	}
	return []keyPolys{to, from}, nil
}

// checked returns every key, if none is malformed or missing.
func (k *bootstrapKeys) checked() ([]keyPolys, error) {
	p := k.params.BootstrappingParameters
	if k.RelinearizationKey == nil {
		return nil, fmt.Errorf("the bootstrap keys lack the relinearisation key: %w", ErrMissingKey)
	}
	for _, power := range k.params.GaloisElements(p) {
		if power != 1 && k.GaloisKeys[power] == nil {
			return nil, fmt.Errorf("the bootstrap keys lack the Galois key %d: %w", power, ErrMissingKey)
		}
	}
	all, ephemeralErr := k.ephemeral()
	keys, err := switchingKeys(p, k.MemEvaluationKeySet)
	for _, key := range keys {
		all = append(all, key.polys)
	}
	return all, cmp.Or(ephemeralErr, err)
}

// checkBootstrap reports an error unless b is of the kind that kiln runs, for a key set with some parameters.
func checkBootstrap(residual Parameters, b BootstrapParameters) error {
	p, encode, reduce, decode := b.BootstrappingParameters, b.CoeffsToSlotsParameters, b.Mod1ParametersLiteral, b.SlotsToCoeffsParameters
	if err := cmp.Or(checkParameters(b.ResidualParameters), checkParameters(p)); err != nil {
		return err
	}
	switch {
	case ringOf(b.ResidualParameters) != ringOf(residual) || p.QCount() < residual.QCount() || !slices.Equal(p.Q()[:residual.QCount()], residual.Q()):
		return fmt.Errorf("got bootstrap parameters for other primes than the key set's: %w", ErrMismatch)
	case p.N() != residual.N():
		return fmt.Errorf("got a bootstrap in a ring of size %d, want the key set's %d: %w", p.N(), residual.N(), ErrParameters)
	case b.IterationsParameters != nil || b.CircuitOrder != bootstrapping.ModUpThenEncode:
		return fmt.Errorf("got a bootstrap with iterations or another order of steps, want one pass of ModUpThenEncode: %w", ErrParameters)
	}
	if err := cmp.Or(checkDFT(p, encode, dft.HomomorphicEncode), checkDFT(p, decode, dft.HomomorphicDecode), checkReduction(reduce), checkDigits(p)); err != nil {
		return err
	}
	if encode.LogSlots != decode.LogSlots || encode.LevelQ != p.MaxLevel() || encode.LevelQ-len(encode.Levels) != reduce.LevelQ ||
		reduce.LevelQ-reduce.Depth() != decode.LevelQ || decode.LevelQ-len(decode.Levels) != residual.MaxLevel() {
		return fmt.Errorf("got steps that differ in their slots, or do not lead from level %d to %d: %w", p.MaxLevel(), residual.MaxLevel(), ErrParameters)
	}
	// Raising the modulus adds to a coefficient a multiple of it, which is a sum of as many roundings as the secret has weight.
	const deviations = 6
	weight := cmp.Or(b.EphemeralSecretWeight, residual.XsHammingWeight())
	if least := deviations * math.Sqrt(float64(weight+1)/12); weight < 1 || weight > p.N() || float64(reduce.K) < least {
		return fmt.Errorf("got K = %d for a secret of weight %d, want at least %.0f: %w", reduce.K, weight, math.Ceil(least), ErrParameters)
	}
	return nil
}

// checkDigits reports an error if the noise of a rotation would swamp a bootstrap.
func checkDigits(p Parameters) error {
	const spareBits = 12
	for digit := range slices.Chunk(p.Q(), p.PCount()) {
		bits := 0.0
		for _, q := range digit {
			bits += math.Log2(float64(q))
		}
		if bits > p.LogP()+spareBits {
			return fmt.Errorf("got special primes of %.0f bits in all, want about the %.0f of as many moduli in a row: %w", p.LogP(), bits, ErrParameters)
		}
	}
	return nil
}

func checkDFT(p Parameters, d dft.MatrixLiteral, kind dft.Type) error {
	const mostStages, mostRatio = 8, 8
	switch {
	case d.Type != kind || d.Format != dft.RepackImagAsReal || d.BitReversed || d.Scaling != nil || d.LevelP != p.MaxLevelP() || d.LogBSGSRatio < 0 || d.LogBSGSRatio > mostRatio:
		return fmt.Errorf("got the transform %+v, want one as from bootstrapping.NewParametersFromLiteral: %w", d, ErrParameters)
	case len(d.Levels) == 0 || slices.Min(d.Levels) < 1 || d.LogSlots > p.LogMaxSlots() || d.LogSlots < d.Depth(false) || d.LogSlots > mostStages*d.Depth(false):
		return fmt.Errorf("got a transform of 2^%d slots in %v factors, want at most 2^%d slots, and 1 to %d stages in a factor: %w",
			d.LogSlots, d.Levels, p.LogMaxSlots(), mostStages, ErrParameters)
	}
	return nil
}

func checkReduction(m mod1.ParametersLiteral) error {
	within := func(x, least, most int) bool { return least <= x && x <= most }
	degrees := within(m.Mod1Degree, 1, 1023)
	if m.Mod1Type == mod1.CosDiscrete {
		degrees = within(m.Mod1Degree, max(1, 2*(m.K-1)), 255)
	}
	if m.Mod1Type > mod1.CosContinuous || !degrees || !within(m.K, 1, 1024) || !within(m.DoubleAngle, 0, 15) || !within(m.Mod1InvDegree, 0, 255) ||
		!within(m.LogScale, 20, 61) || !within(m.LogMessageRatio, 2, m.LogScale-1) || m.Scaling != 0 && m.Scaling != 1 {
		return fmt.Errorf("got the modular reduction %+v, which is scaled or out of range: %w", m, ErrParameters)
	}
	return nil
}
