package ckks

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	"github.com/tuneinsight/lattigo/v6/ring"
	"github.com/tuneinsight/lattigo/v6/ring/ringqp"
	lattigo "github.com/tuneinsight/lattigo/v6/schemes/ckks"

	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// Keys is the public part of a key set. Two Keys are the same set if they have
// the same primes and the same public key.
type Keys struct {
	params     Parameters
	public     *rlwe.PublicKey
	evaluation rlwe.EvaluationKeySet
	ring       string // the size and the primes
	id         [sha256.Size]byte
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
	k := &Keys{params: params, public: public, evaluation: evaluation, ring: fmt.Sprint(params.N(), params.Q(), params.P())}
	if set, ok := evaluation.(*rlwe.MemEvaluationKeySet); evaluation == nil || ok && set == nil {
		k.evaluation = rlwe.NewMemEvaluationKeySet(nil)
	}
	digest := sha256.New()
	digest.Write([]byte(k.ring))
	for _, poly := range public.Value {
		words, err := k.appendKey(nil, poly)
		if err != nil {
			return nil, named("NewKeys", fmt.Errorf("the public key: %w", err))
		}
		digest.Write(mem.Cast[byte](words))
	}
	digest.Sum(k.id[:0])
	return k, nil
}

// GenerateKeys makes a key set from crypto/rand, with the keys for products, for
// conjugation, and for these rotations.
func GenerateKeys(params Parameters, rotations ...int) (*SecretKey, *Keys, error) {
	if err := checkParameters(params); err != nil {
		return nil, nil, named("GenerateKeys", err)
	}
	powers := append(params.GaloisElements(rotations), params.GaloisElementForComplexConjugation())
	slices.Sort(powers)
	powers = slices.DeleteFunc(slices.Compact(powers), func(power uint64) bool { return power == 1 })
	generator := rlwe.NewKeyGenerator(params)
	secret, public := generator.GenKeyPairNew()
	keys, err := NewKeys(params, public, rlwe.NewMemEvaluationKeySet(generator.GenRelinearizationKeyNew(secret), generator.GenGaloisKeysNew(powers, secret)...))
	if err != nil {
		return nil, nil, err
	}
	return &SecretKey{keys, secret}, keys, nil
}

// Parameters returns the keys' parameters.
func (k *Keys) Parameters() Parameters { return k.params }

// Lattigo returns lattigo's keys, to store or to use with its evaluator.
func (k *Keys) Lattigo() (*rlwe.PublicKey, rlwe.EvaluationKeySet) { return k.public, k.evaluation }

// appendPoly appends a polynomial's limbs, if they are those of these primes.
func (k *Keys) appendPoly(words []uint64, poly ring.Poly, primes []uint64) ([]uint64, error) {
	if len(poly.Coeffs) != len(primes) {
		return nil, fmt.Errorf("got a polynomial of %d limbs, want %d: %w", len(poly.Coeffs), len(primes), ErrMismatch)
	}
	for j, limb := range poly.Coeffs {
		if len(limb) != k.params.N() {
			return nil, fmt.Errorf("got a polynomial of size %d, want %d: %w", len(limb), k.params.N(), ErrMismatch)
		}
		if most := slices.Max(limb); most >= primes[j] {
			return nil, fmt.Errorf("limb %d holds %d, which is not below its prime %d: %w, or %w", j, most, primes[j], rns.ErrUnreduced, ErrMismatch)
		}
		words = append(words, limb...)
	}
	return words, nil
}

// appendKey appends a key's polynomial, out of the Montgomery form that lattigo keeps it in.
func (k *Keys) appendKey(words []uint64, poly ringqp.Poly) ([]uint64, error) {
	start := len(words)
	words, err := k.appendPoly(words, poly.Q, k.params.Q())
	if err != nil {
		return nil, err
	}
	if words, err = k.appendPoly(words, poly.P, k.params.P()); err != nil {
		return nil, err
	}
	for j, r := range slices.Concat(k.params.RingQ().SubRings, k.params.RingP().SubRings) {
		limb := words[start+j*r.N:][:r.N]
		r.IMForm(limb, limb)
	}
	return words, nil
}

// load returns a switching key as [rns.KeySwitch] takes it.
func (k *Keys) load(s *tensor.Session, key *rlwe.EvaluationKey) (*tensor.Tensor, error) {
	p := k.params
	digits := (p.QCount() + p.PCount() - 1) / p.PCount()
	if len(key.Value) != digits {
		return nil, fmt.Errorf("got %d digits, want %d: %w", len(key.Value), digits, ErrMismatch)
	}
	words := make([]uint64, 0, digits*2*p.QPCount()*p.N())
	for _, digit := range key.Value {
		if key.BaseTwoDecomposition != 0 || len(digit) != 1 || len(digit[0]) != 2 {
			return nil, fmt.Errorf("got a key that is compressed or has a base-two decomposition, want a plain one: %w", ErrParameters)
		}
		for _, poly := range digit[0] {
			var err error
			if words, err = k.appendKey(words, poly); err != nil {
				return nil, err
			}
		}
	}
	t := tensor.FromSlice(s, words, digits, 2, p.QPCount(), p.N())
	return t, t.Err()
}

// SecretKey decrypts the ciphertexts of one key set, on the host.
type SecretKey struct {
	keys   *Keys
	secret *rlwe.SecretKey
}

// NewSecretKey wraps lattigo's secret key, if it is the one behind the public key of keys.
func NewSecretKey(keys *Keys, secret *rlwe.SecretKey) (*SecretKey, error) {
	if keys == nil || keys.public == nil || secret == nil {
		return nil, named("NewSecretKey", fmt.Errorf("got no key: %w", ErrMissingKey))
	}
	if _, err := keys.appendKey(nil, secret.Value); err != nil {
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

// Lattigo returns lattigo's key, to store or to make further keys with.
func (k *SecretKey) Lattigo() *rlwe.SecretKey { return k.secret }

// Decrypt returns the real part of each slot. Keep the result private: with the
// ciphertext, it reveals the key.
func (k *SecretKey) Decrypt(x *Ciphertext) ([]float64, error) { return decrypt[float64](k, x) }

// DecryptComplex is [SecretKey.Decrypt] with the imaginary parts.
func (k *SecretKey) DecryptComplex(x *Ciphertext) ([]complex128, error) {
	return decrypt[complex128](k, x)
}

func decrypt[T float64 | complex128](k *SecretKey, x *Ciphertext) ([]T, error) {
	if k == nil || k.keys == nil {
		return nil, named("Decrypt", fmt.Errorf("got no secret key: %w", ErrMissingKey))
	}
	exported, err := x.Export()
	if err = cmp.Or(k.keys.owns(x), err); err != nil {
		return nil, named("Decrypt", err)
	}
	values := make([]T, exported.Slots())
	plain := rlwe.NewDecryptor(k.keys.params, k.secret).DecryptNew(exported)
	return values, named("Decrypt", lattigo.NewEncoder(k.keys.params).Decode(plain, values))
}

func (k *Keys) owns(x *Ciphertext) error {
	switch {
	case x == nil || x.keys == nil:
		return errNoCiphertext
	case x.keys.id != k.id:
		return fmt.Errorf("got a ciphertext of key set %x, want %x: %w", x.keys.id[:4], k.id[:4], ErrMismatch)
	}
	return nil
}
