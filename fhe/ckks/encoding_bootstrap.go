package ckks

import (
	"cmp"
	"fmt"

	"github.com/tuneinsight/lattigo/v6/circuits/ckks/bootstrapping"
	"github.com/tuneinsight/lattigo/v6/circuits/ckks/dft"
	"github.com/tuneinsight/lattigo/v6/circuits/ckks/mod1"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/fhe/internal/sealed"
)

// bootstrapHeader is followed by the primes, the powers of the switching keys, those
// keys, and the two of the ephemeral secret unless its weight is 0.
type bootstrapHeader struct {
	Moduli, Special, LogSlots             uint8
	Keys, EphemeralWeight                 uint32
	Noise                                 distribution
	CoeffsToSlots, SlotsToCoeffs          dftHeader
	Reduction, LogScale, LogMessageRatio  uint8
	K, Degree, DoubleAngle, ArcsineDegree uint16
}

type dftHeader struct {
	LogRatio uint8
	Factors  [16]uint8 // at each level, and then zeros
}

func dftHeaderOf(d dft.MatrixLiteral) dftHeader {
	h := dftHeader{LogRatio: uint8(d.LogBSGSRatio)}
	for i, factors := range d.Levels {
		h.Factors[i] = uint8(factors)
	}
	return h
}

func headerOf(b BootstrapParameters, keys int) bootstrapHeader {
	p, m := b.BootstrappingParameters, b.Mod1ParametersLiteral
	return bootstrapHeader{
		uint8(p.QCount()), uint8(p.PCount()), uint8(b.LogMaxSlots()), uint32(keys), uint32(b.EphemeralSecretWeight), distributionOf(p.Xe()),
		dftHeaderOf(b.CoeffsToSlotsParameters), dftHeaderOf(b.SlotsToCoeffsParameters),
		uint8(m.Mod1Type), uint8(m.LogScale), uint8(m.LogMessageRatio), uint16(m.K), uint16(m.Mod1Degree), uint16(m.DoubleAngle), uint16(m.Mod1InvDegree),
	}
}

func (h bootstrapHeader) parameters(residual, p Parameters) BootstrapParameters {
	transform := func(kind dft.Type, of dftHeader, level int) dft.MatrixLiteral {
		d := dft.MatrixLiteral{Type: kind, LogSlots: int(h.LogSlots), LevelQ: level, LevelP: p.MaxLevelP(), Format: dft.RepackImagAsReal, LogBSGSRatio: int(of.LogRatio)}
		for _, factors := range of.Factors {
			if factors > 0 {
				d.Levels = append(d.Levels, int(factors))
			}
		}
		return d
	}
	encode := transform(dft.HomomorphicEncode, h.CoeffsToSlots, p.MaxLevel())
	reduce := mod1.ParametersLiteral{
		LevelQ: encode.LevelQ - len(encode.Levels), LogScale: int(h.LogScale), Mod1Type: mod1.Type(h.Reduction), LogMessageRatio: int(h.LogMessageRatio),
		K: int(h.K), Mod1Degree: int(h.Degree), DoubleAngle: int(h.DoubleAngle), Mod1InvDegree: int(h.ArcsineDegree),
	}
	return BootstrapParameters{
		ResidualParameters: residual, BootstrappingParameters: p, EphemeralSecretWeight: int(h.EphemeralWeight), CoeffsToSlotsParameters: encode,
		Mod1ParametersLiteral: reduce, SlotsToCoeffsParameters: transform(dft.HomomorphicDecode, h.SlotsToCoeffs, reduce.LevelQ-reduce.Depth()),
	}
}

func (k *bootstrapKeys) appendParts(parts []any) ([]any, error) {
	p := k.params.BootstrappingParameters
	if distributionOf(p.Xe()).parameters(p.N()) == nil {
		return nil, fmt.Errorf("want a bootstrap with ternary or Gaussian noise: %w", ErrParameters)
	}
	powers, switching, err := evaluationParts(p, k.MemEvaluationKeySet)
	ephemeral, ephemeralErr := k.ephemeral()
	parts = append(append(parts, headerOf(k.params, len(powers)), p.QP(), powers), switching...)
	for _, polys := range ephemeral {
		parts = append(parts, partsOf(polys...)...)
	}
	return parts, cmp.Or(err, ephemeralErr)
}

func readBootstrapKeys(r *sealed.Reader, residual Parameters) (*bootstrapKeys, error) {
	var h bootstrapHeader
	r.Read(&h)
	n, count := residual.N(), int(h.Moduli)+int(h.Special)
	if h.Moduli == 0 || h.Special == 0 || count > rns.MaxLimbs || h.Keys == 0 || h.Keys > uint32(n+1) || h.Noise.parameters(n) == nil {
		r.Fail("it has the bootstrap parameters %+v, which kiln does not write", h)
		return nil, r.Finish()
	}
	primes, powers := sealed.Take[uint64](r, count), sealed.Take[uint64](r, int(h.Keys))
	if !r.Has(int64(h.Keys+min(h.EphemeralWeight, 1)) * int64(digitsOf(int(h.Moduli), int(h.Special))) * int64(2*count*n*8)) {
		return nil, r.Finish()
	}
	if err := rns.CheckPrimes(primes, n); err != nil {
		return nil, err
	}
	p, err := lattigo.NewParametersFromLiteral(lattigo.ParametersLiteral{
		LogN: residual.LogN(), Q: primes[:h.Moduli], P: primes[h.Moduli:], LogDefaultScale: residual.LogDefaultScale(), Xs: residual.Xs(), Xe: h.Noise.parameters(n),
	})
	if err != nil {
		return nil, err
	}
	k := &bootstrapKeys{h.parameters(residual, p), new(bootstrapping.EvaluationKeys)}
	first, err := firstPrimes(p)
	if err := cmp.Or(err, checkBootstrap(residual, k.params)); err != nil {
		return nil, err
	}
	if headerOf(k.params, len(powers)) != h {
		r.Fail("it has a level of a transform with no factors")
	}
	k.MemEvaluationKeySet = readEvaluationKeys(r, p, powers)
	if h.EphemeralWeight > 0 {
		k.EvkDenseToSparse, k.EvkSparseToDense = readSwitchingKey(r, first), readSwitchingKey(r, p)
	}
	_, err = k.checked()
	return k, err
}
