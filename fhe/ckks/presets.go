package ckks

import (
	"fmt"
	"maps"
	"slices"

	"github.com/tuneinsight/lattigo/v6/circuits/ckks/bootstrapping"
	"github.com/tuneinsight/lattigo/v6/ring"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/rns"
)

// Parameters is lattigo's parameter set. kiln takes those on the standard ring,
// up to size 2^17, with at most 64 primes up to about 2^61, one or more of them
// special, and a scale from 2^20 to 2^64. Making keys and encrypting also need
// 128 bits of security, unless the caller waives that by name.
type Parameters = lattigo.Parameters

// Preset names parameters within the Homomorphic Encryption Standard's bounds
// for a uniform ternary secret. Each has the scale 2^40, and only primes below
// 2^50, which are the fastest. A result that has used every level has room for
// magnitudes up to 100; see [Evaluator.AssumeBound].
type Preset string

// The presets, named for the number of products that may follow one another.
const (
	Depth3  Preset = "depth3"  // 4,096 slots
	Depth5  Preset = "depth5"  // 8,192 slots
	Depth7  Preset = "depth7"  // 8,192 slots
	Depth9  Preset = "depth9"  // 16,384 slots
	Depth13 Preset = "depth13" // 16,384 slots
	Depth17 Preset = "depth17" // 16,384 slots
	// Bootstrap10 has 32,768 slots, and [Preset.BootstrapParameters] that give its ten levels back.
	Bootstrap10 Preset = "bootstrap10"
)

var presets = map[Preset]struct{ logN, first, depth, special int }{
	Depth3: {13, 48, 3, 1}, Depth5: {14, 49, 5, 3}, Depth7: {14, 49, 7, 2},
	Depth9: {15, 49, 9, 5}, Depth13: {15, 49, 13, 5}, Depth17: {15, 49, 17, 3}, Bootstrap10: {16, 48, 10, 6},
}

// SecurityBits returns the classical security that the standard claims, or 0 for an unknown name.
func (p Preset) SecurityBits() int {
	if _, ok := presets[p]; !ok {
		return 0
	}
	return 128
}

// Parameters returns the preset's parameters.
func (p Preset) Parameters() (Parameters, error) {
	const logScale, specialBits = 40, 49
	size, ok := presets[p]
	if !ok {
		return Parameters{}, fmt.Errorf("kiln: ckks.Preset: got the preset %q, want one of %s: %w", p, slices.Sorted(maps.Keys(presets)), ErrParameters)
	}
	return lattigo.NewParametersFromLiteral(lattigo.ParametersLiteral{
		LogN: size.logN, LogQ: append([]int{size.first}, slices.Repeat([]int{logScale}, size.depth)...),
		LogP: slices.Repeat([]int{specialBits}, size.special), LogDefaultScale: logScale,
	})
}

// BootstrapParameters returns those for [GenerateBootstrapKeys]. It fails with
// [ErrParameters] for any preset but [Bootstrap10].
func (p Preset) BootstrapParameters() (BootstrapParameters, error) {
	if p != Bootstrap10 {
		return BootstrapParameters{}, fmt.Errorf("kiln: ckks.Preset: got the preset %q, and only %s has room to bootstrap: %w", p, Bootstrap10, ErrParameters)
	}
	residual, err := p.Parameters()
	if err != nil {
		return BootstrapParameters{}, err
	}
	return narrowBootstrap(residual, slices.Repeat([]int{fastestBits}, 10))
}

// fastestBits is the width up to which the CPU reduces least often.
const fastestBits = 45

// narrowBootstrap adds only primes below 2^50. Its two transforms are cut alike, so they share their keys.
func narrowBootstrap(residual Parameters, logSpecial []int) (BootstrapParameters, error) {
	const widest, factors = 50, 4
	b, err := bootstrapping.NewParametersFromLiteral(residual, bootstrapping.ParametersLiteral{
		LogN: new(residual.LogN()), Xs: residual.Xs(), LogP: logSpecial, EvalModLogScale: new(widest),
		CoeffsToSlotsFactorizationDepthAndLogScales: slices.Repeat([][]int{{fastestBits}}, factors),
		SlotsToCoeffsFactorizationDepthAndLogScales: slices.Repeat([][]int{{39}}, factors),
	})
	if err != nil {
		return b, err
	}
	literal, last := b.BootstrappingParameters.ParametersLiteral(), uint64(1<<widest)
	for i, q := range literal.Q {
		if q > 3<<(widest-2) { // lattigo's lie on both sides of a power of two
			last = ntt.PrimeBelow(last, residual.N())
			literal.Q[i] = last
		}
	}
	b.BootstrappingParameters, err = lattigo.NewParametersFromLiteral(literal)
	return b, err
}

func checkParameters(p Parameters) error {
	switch {
	case p.RingQ() == nil:
		return fmt.Errorf("got empty parameters: %w", ErrParameters)
	case p.RingType() != ring.Standard || p.RingQ().NthRoot() != uint64(2*p.N()):
		return fmt.Errorf("got a ring with roots of order %d for size %d, want the standard ring: %w", p.RingQ().NthRoot(), p.N(), ErrParameters)
	case p.PCount() == 0:
		return fmt.Errorf("got no special prime P, want at least one: %w", ErrParameters)
	case p.LogDefaultScale() < 20 || p.LevelsConsumedPerRescaling() != 1:
		return fmt.Errorf("got the scale 2^%d, want 2^20 to 2^64: %w", p.LogDefaultScale(), ErrParameters)
	}
	if err := rns.CheckPrimes(p.QP(), p.N()); err != nil {
		return fmt.Errorf("%w: %w", err, ErrParameters)
	}
	return nil
}
