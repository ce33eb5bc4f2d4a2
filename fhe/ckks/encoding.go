package ckks

import (
	"cmp"
	"errors"
	"fmt"
	"math/big"
	"slices"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	"github.com/tuneinsight/lattigo/v6/ring"
	"github.com/tuneinsight/lattigo/v6/ring/ringqp"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/fhe/internal/sealed"
	"github.com/kiln/kiln/tensor"
)

// lattigo's own forms have no version, checksum or key set.
var format = sealed.Format{Magic: "kilnCKKS", Version: 1}

// bootstrapFormat is for the public keys of a set that bootstraps. Those keys follow what version 1 holds.
var bootstrapFormat = sealed.Format{Magic: format.Magic, Version: 2}

const (
	keysKind   = "public keys"
	secretKind = "secret key"
)

// keysHeader is followed by the primes, the powers of the switching keys, the
// public key and those keys. The label counts the powers.
type keysHeader struct {
	LogN, Moduli, Special, LogScale uint8
	Secret, Noise                   distribution
}

// distribution is ternary, with one of its first two fields, or Gaussian, with the other two.
type distribution struct {
	Weight                    uint32
	Density, Deviation, Bound float64
}

func distributionOf(d ring.DistributionParameters) distribution {
	switch d := d.(type) {
	case ring.Ternary:
		return distribution{Weight: uint32(d.H), Density: d.P}
	case ring.DiscreteGaussian:
		return distribution{Deviation: d.Sigma, Bound: d.Bound}
	}
	return distribution{}
}

// parameters returns nil for what lattigo could not sample.
func (d distribution) parameters(n int) ring.DistributionParameters {
	switch {
	case d == distribution{Weight: d.Weight} && d.Weight > 0 && d.Weight <= uint32(n), d == distribution{Density: d.Density} && d.Density >= 0x1p-20 && d.Density < 1:
		return ring.Ternary{H: int(d.Weight), P: d.Density}
	case d == distribution{Deviation: d.Deviation, Bound: d.Bound} && d.Deviation > 0 && d.Deviation <= d.Bound && d.Bound <= 0x1p50:
		return ring.DiscreteGaussian{Sigma: d.Deviation, Bound: d.Bound}
	}
	return nil
}

// partsOf lists the limbs of keys' polynomials, which are in Montgomery form.
func partsOf(polys ...ringqp.Poly) (parts []any) {
	for _, limb := range limbsOf(polys...) {
		parts = append(parts, limb)
	}
	return parts
}

// readKey fills a key's polynomials.
func readKey(r *sealed.Reader, polys ...ringqp.Poly) {
	for _, limb := range limbsOf(polys...) {
		r.Read(limb)
	}
}

// MarshalBinary returns the parameters, the public key and the evaluation keys.
func (k *Keys) MarshalBinary() ([]byte, error) {
	if k == nil || k.public == nil {
		return nil, named("MarshalBinary", fmt.Errorf("got no keys: %w", ErrMissingKey))
	}
	p := k.params
	h := keysHeader{uint8(p.LogN()), uint8(p.QCount()), uint8(p.PCount()), uint8(p.LogDefaultScale()), distributionOf(p.Xs()), distributionOf(p.Xe())}
	if h.Secret.parameters(p.N()) == nil || h.Noise.parameters(p.N()) == nil || !p.DefaultScale().Equal(rlwe.NewScale(new(big.Int).Lsh(big.NewInt(1), uint(h.LogScale)))) {
		return nil, named("MarshalBinary", fmt.Errorf("want a ternary or Gaussian secret and noise, and a scale that is a power of two: %w", ErrParameters))
	}
	powers, switching, err := evaluationParts(p, k.evaluation)
	f, parts := format, slices.Concat([]any{h, p.QP(), powers}, partsOf(k.public.Value...), switching)
	if err == nil && k.bootstrap != nil {
		f = bootstrapFormat
		parts, err = k.bootstrap.appendParts(parts)
	}
	if err != nil {
		return nil, named("MarshalBinary", err)
	}
	return f.Seal(sealed.Label{Kind: keysKind, KeySet: k.id, Count: len(powers)}, parts...)
}

// evaluationParts returns the powers of a set's keys, and their limbs.
func evaluationParts(p Parameters, set rlwe.EvaluationKeySet) (powers []uint64, parts []any, _ error) {
	keys, err := switchingKeys(p, set)
	for _, key := range keys {
		powers, parts = append(powers, key.power), append(parts, partsOf(key.polys...)...)
	}
	return powers, parts, err
}

// UnmarshalBinary reads what [Keys.MarshalBinary] wrote into zero Keys, or fails with
// [ErrFormat]. The parameters are those in the data, whatever their security.
func (k *Keys) UnmarshalBinary(data []byte) error {
	if k == nil || k.public != nil {
		return named("UnmarshalBinary", fmt.Errorf("want zero Keys to fill: %w", tensor.ErrArgument))
	}
	read, err := parseKeys(data)
	if err == nil {
		*k = *read
	}
	return named("UnmarshalBinary", malformed(err))
}

func parseKeys(data []byte) (*Keys, error) {
	r, err := bootstrapFormat.Open(data, keysKind)
	if err != nil {
		return nil, err
	}
	var h keysHeader
	r.Read(&h)
	n, count := 1<<min(h.LogN, 30), int(h.Moduli)+int(h.Special)
	if n > rns.MaxSize || h.Moduli == 0 || h.Special == 0 || count > rns.MaxLimbs || r.Count > n+1 || h.Secret.parameters(n) == nil || h.Noise.parameters(n) == nil || r.Params != "" {
		r.Fail("it has %d keys and the parameters %+v, which kiln does not write", r.Count, h)
		return nil, r.Finish()
	}
	primes, powers := sealed.Take[uint64](r, count), sealed.Take[uint64](r, r.Count)
	if !r.Has(int64(1+r.Count*digitsOf(int(h.Moduli), int(h.Special))) * int64(2*count*n*8)) {
		return nil, r.Finish()
	}
	if err := rns.CheckPrimes(primes, n); err != nil {
		return nil, err
	}
	p, err := lattigo.NewParametersFromLiteral(lattigo.ParametersLiteral{
		LogN: int(h.LogN), Q: primes[:h.Moduli], P: primes[h.Moduli:], LogDefaultScale: int(h.LogScale), Xs: h.Secret.parameters(n), Xe: h.Noise.parameters(n),
	})
	if err != nil {
		return nil, err
	}
	public := rlwe.NewPublicKey(p)
	readKey(r, public.Value...)
	evaluation := readEvaluationKeys(r, p, powers)
	var bootstrap *bootstrapKeys
	if r.Version == bootstrapFormat.Version {
		bootstrap, err = readBootstrapKeys(r, p)
	}
	if err := cmp.Or(err, r.Finish()); err != nil {
		return nil, err
	}
	k, err := NewKeys(p, public, evaluation)
	if err == nil {
		k.bootstrap = bootstrap
		_, err = switchingKeys(p, evaluation)
	}
	if err == nil && k.id != r.KeySet {
		err = fmt.Errorf("its header names the key set %x, and its public key is of %x", r.KeySet[:4], k.id[:4])
	}
	if err != nil {
		return nil, err
	}
	return k, nil
}

func readEvaluationKeys(r *sealed.Reader, p Parameters, powers []uint64) *rlwe.MemEvaluationKeySet {
	set := rlwe.NewMemEvaluationKeySet(nil)
	for i, power := range powers {
		if i > 0 && power <= powers[i-1] {
			r.Fail("its keys are not in ascending order")
		}
		key := readSwitchingKey(r, p)
		if power == 0 {
			set.RelinearizationKey = &rlwe.RelinearizationKey{EvaluationKey: *key}
		} else {
			set.GaloisKeys[power] = &rlwe.GaloisKey{GaloisElement: power, NthRoot: uint64(2 * p.N()), EvaluationKey: *key}
		}
	}
	return set
}

func readSwitchingKey(r *sealed.Reader, p Parameters) *rlwe.EvaluationKey {
	key := newSwitchingKey(p)
	for _, digit := range key.Value {
		readKey(r, digit[0]...)
	}
	return key
}

// open reads the header of something that belongs to the key set.
func (k *Keys) open(f sealed.Format, data []byte, kind string) (*sealed.Reader, error) {
	r, err := f.Open(data, kind)
	if err == nil && r.KeySet != k.id {
		err = fmt.Errorf("got a %s of key set %x, want %x: %w", kind, r.KeySet[:4], k.id[:4], ErrMismatch)
	}
	if r.Count != 0 || r.Params != "" {
		r.Fail("its header has a count or parameters, which no %s has", kind)
	}
	return r, err
}

// MarshalBinary returns the key, not encrypted, for [ParseSecretKey].
func (k *SecretKey) MarshalBinary() ([]byte, error) {
	if k == nil || k.keys == nil {
		return nil, named("MarshalBinary", fmt.Errorf("got no secret key: %w", ErrMissingKey))
	}
	return format.Seal(sealed.Label{Kind: secretKind, KeySet: k.keys.id}, partsOf(k.secret.Value)...)
}

// ParseSecretKey reads what [SecretKey.MarshalBinary] wrote. It fails with
// [ErrFormat], or with [ErrMismatch] for the secret of another key set.
func ParseSecretKey(keys *Keys, data []byte) (*SecretKey, error) {
	if keys == nil || keys.public == nil {
		return nil, named("ParseSecretKey", fmt.Errorf("got no keys: %w", ErrMissingKey))
	}
	r, err := keys.open(format, data, secretKind)
	if err != nil {
		return nil, named("ParseSecretKey", err)
	}
	secret := rlwe.NewSecretKey(keys.params)
	readKey(r, secret.Value)
	if err := r.Finish(); err != nil {
		return nil, named("ParseSecretKey", err)
	}
	k, err := NewSecretKey(keys, secret)
	return k, malformed(err)
}

// malformed gives the cause ErrFormat to a fault that was found in data.
func malformed(err error) error {
	if err == nil || errors.Is(err, ErrFormat) {
		return err
	}
	return fmt.Errorf("%w: %w", err, ErrFormat)
}
