package ckks

import (
	"context"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"

	"github.com/kiln/kiln/internal/entropy"
)

// Keys is the public part of a key set. Two Keys are the same set if they have
// the same primes and the same public key.
type Keys struct {
	params     Parameters
	public     *rlwe.PublicKey
	evaluation rlwe.EvaluationKeySet
	bootstrap  *bootstrapKeys // or nil
	ring       string         // the size and the primes
	id         [16]byte
	insecure   bool // the caller has waived the check of security
}

// NewKeys joins lattigo's keys, which must not change afterwards. evaluation may
// be nil. That its keys and the public key are for one secret is taken on trust.
func NewKeys(params Parameters, public *rlwe.PublicKey, evaluation rlwe.EvaluationKeySet) (*Keys, error) {
	if err := checkParameters(params); err != nil {
		return nil, named("NewKeys", err)
	}
	if public == nil || len(public.Value) != 2 {
		return nil, named("NewKeys", fmt.Errorf("got no public key: %w", ErrMissingKey))
	}
	k := &Keys{params: params, public: public, evaluation: evaluation, ring: ringOf(params)}
	if set, ok := evaluation.(*rlwe.MemEvaluationKeySet); evaluation == nil || ok && set == nil {
		k.evaluation = rlwe.NewMemEvaluationKeySet(nil)
	}
	if err := checkKey(params, public.Value...); err != nil {
		return nil, named("NewKeys", fmt.Errorf("the public key: %w", err))
	}
	digest, words := sha256.New(), make([]uint64, params.N())
	digest.Write([]byte(k.ring))
	rings := slices.Concat(params.RingQ().SubRings, params.RingP().SubRings)
	for i, limb := range limbsOf(public.Value...) {
		rings[i%len(rings)].IMForm(limb, words)
		_ = binary.Write(digest, binary.LittleEndian, words) // a hash takes all
	}
	k.id = [16]byte(digest.Sum(nil))
	return k, nil
}

func ringOf(p Parameters) string { return fmt.Sprint(p.N(), p.Q(), p.P()) }

// GenerateKeys makes a key set from crypto/rand, with the keys for products, for
// conjugation, and for these rotations. It stops between two keys if ctx ends.
// It fails with [ErrInsecure] unless params are known to give 128 bits of security.
func GenerateKeys(ctx context.Context, params Parameters, rotations ...int) (*SecretKey, *Keys, error) {
	if err := checkParameters(params); err != nil {
		return nil, nil, named("GenerateKeys", err)
	}
	if err := checkSecurity(params, params); err != nil {
		return nil, nil, named("GenerateKeys", fmt.Errorf("%w; GenerateInsecureKeys takes them", err))
	}
	secret, keys, err := generateKeys(ctx, params, rotations)
	return secret, keys, named("GenerateKeys", err)
}

// GenerateInsecureKeys is [GenerateKeys] for parameters of any security, as tests
// want. The keys are as from [Keys.AllowInsecure].
func GenerateInsecureKeys(ctx context.Context, params Parameters, rotations ...int) (*SecretKey, *Keys, error) {
	if err := checkParameters(params); err != nil {
		return nil, nil, named("GenerateInsecureKeys", err)
	}
	secret, keys, err := generateKeys(ctx, params, rotations)
	return secret, keys.AllowInsecure(), named("GenerateInsecureKeys", err)
}

func generateKeys(ctx context.Context, params Parameters, rotations []int) (*SecretKey, *Keys, error) {
	if err := entropy.Check(); err != nil {
		return nil, nil, err
	}
	secret, public := rlwe.NewKeyGenerator(params).GenKeyPairNew()
	evaluation, err := generateEvaluationKeys(ctx, params, secret, append(params.GaloisElements(rotations), params.GaloisElementForComplexConjugation()))
	if err != nil {
		return nil, nil, err
	}
	keys, err := NewKeys(params, public, evaluation)
	if err != nil {
		return nil, nil, err
	}
	return &SecretKey{keys, secret}, keys, nil
}

// Parameters returns the keys' parameters.
func (k *Keys) Parameters() Parameters { return k.params }

// Lattigo returns lattigo's keys, which must not be changed.
func (k *Keys) Lattigo() (*rlwe.PublicKey, rlwe.EvaluationKeySet) { return k.public, k.evaluation }

// SecretKey decrypts the ciphertexts of one key set, on the host.
type SecretKey struct {
	keys   *Keys
	secret *rlwe.SecretKey
}

// Format keeps the key out of whatever package fmt prints.
func (SecretKey) Format(f fmt.State, _ rune) { fmt.Fprint(f, "(a secret key)") }

// NewSecretKey wraps lattigo's secret key, if it is the one behind the public key of keys.
func NewSecretKey(keys *Keys, secret *rlwe.SecretKey) (*SecretKey, error) {
	if keys == nil || keys.public == nil || secret == nil {
		return nil, named("NewSecretKey", fmt.Errorf("got no key: %w", ErrMissingKey))
	}
	if err := checkKey(keys.params, secret.Value); err != nil {
		return nil, named("NewSecretKey", err)
	}
	// The public key encrypts zero, so under its secret only noise is left.
	r, public := keys.params.RingQ().AtLevel(0), keys.public.Value
	noise, q := r.NewPoly(), keys.params.Q()[0]
	r.MulCoeffsMontgomery(public[1].Q, secret.Value.Q, noise)
	r.Add(noise, public[0].Q, noise)
	r.IMForm(noise, noise)
	r.INTT(noise, noise)
	if slices.ContainsFunc(noise.Coeffs[0], func(x uint64) bool { return min(x, q-x) > q/16 }) {
		return nil, named("NewSecretKey", fmt.Errorf("the public key is not this secret key's: %w", ErrMismatch))
	}
	return &SecretKey{keys, secret}, nil
}

// Lattigo returns lattigo's key, to make further keys with.
func (k *SecretKey) Lattigo() *rlwe.SecretKey { return k.secret }

func (k *Keys) owns(x *Ciphertext) error {
	switch {
	case x == nil || x.keys == nil:
		return errNoCiphertext
	case x.keys.id != k.id:
		return fmt.Errorf("got a ciphertext of key set %x, want %x: %w", x.keys.id[:4], k.id[:4], ErrMismatch)
	}
	return nil
}
