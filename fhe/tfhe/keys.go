package tfhe

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/entropy"
	"github.com/kiln/kiln/tensor"
)

// SecretKey is the secret of a key set.
type SecretKey struct {
	identity
	bits []uint8 // the small key, and then the GLWE key
}

// Format keeps the key out of whatever package fmt prints.
func (SecretKey) Format(f fmt.State, _ rune) { fmt.Fprint(f, "(a secret key)") }

// PublicKey encrypts, by adding a random half of many encryptions of zero. It
// holds only their bodies: the masks grow from a seed.
type PublicKey struct {
	identity
	seed   [32]byte
	bodies tensor.Array
}

// GenerateKey starts a new key set from crypto/rand.
func GenerateKey(params Parameters) (*SecretKey, error) {
	s := sets[params]
	if s == nil {
		return nil, named("GenerateKey", fmt.Errorf("got %q, want %q or %q: %w", params, Gates, Integers, ErrParameters))
	}
	seed, err := entropy.Seed()
	if err != nil {
		return nil, named("GenerateKey", err)
	}
	r, id := randomness(seed).generator("secret", 0), randomness(seed).seed("key set", 0)
	k := &SecretKey{identity{params, [16]byte(id[:])}, make([]uint8, s.n+s.flat())}
	for i := range k.bits {
		k.bits[i] = uint8(r.Uint64() & 1)
	}
	return k, nil
}

// Parameters returns the key set's parameters.
func (k *SecretKey) Parameters() Parameters { return k.keySet().params }

// Parameters returns the key set's parameters.
func (k *PublicKey) Parameters() Parameters { return k.keySet().params }

// Parameters returns the key set's parameters.
func (k *EvaluationKey) Parameters() Parameters { return k.keySet().params }

func (k *SecretKey) keySet() identity     { return orZero(k).identity }
func (k *PublicKey) keySet() identity     { return orZero(k).identity }
func (k *EvaluationKey) keySet() identity { return orZero(k).identity }

// orZero makes a nil pointer read as an empty value.
func orZero[T any](p *T) *T {
	if p == nil {
		return new(T)
	}
	return p
}

// PublicKey makes a new public key for the key set, on all cores, unless ctx ends first.
func (k *SecretKey) PublicKey(ctx context.Context) (*PublicKey, error) {
	return derive(ctx, "PublicKey", k, secret[uint32].publicKey, secret[uint64].publicKey)
}

// EvaluationKey makes a new evaluation key for the key set, on all cores, unless ctx ends first.
func (k *SecretKey) EvaluationKey(ctx context.Context) (*EvaluationKey, error) {
	return derive(ctx, "EvaluationKey", k, secret[uint32].evaluationKey, secret[uint64].evaluationKey)
}

// derive makes a key by the function for k's words. That leaves it unfinished if ctx ends.
func derive[K any](ctx context.Context, method string, k *SecretKey,
	narrow func(secret[uint32], context.Context, randomness) *K, wide func(secret[uint64], context.Context, randomness) *K,
) (key *K, err error) {
	seed, err := entropy.Seed()
	if err != nil {
		return nil, named(method, err)
	}
	switch s := k.keySet().set(); {
	case s == nil:
		return nil, named(method, errEmpty)
	case s.Width == 32:
		key = narrow(secretOf[uint32](k), ctx, seed)
	default:
		key = wide(secretOf[uint64](k), ctx, seed)
	}
	if err := ctx.Err(); err != nil {
		return nil, named(method, err)
	}
	return key, nil
}

// lweKey is an LWE secret, with the noise of its ciphertexts.
type lweKey[W ntt.Word] struct {
	bits      []W
	deviation float64
}

func (k lweKey[W]) dot(mask []W) (sum W) {
	for i, a := range mask[:len(k.bits)] {
		sum += a * k.bits[i]
	}
	return sum
}

func (k lweKey[W]) phase(row []W) W { return row[len(k.bits)] - k.dot(row) }

// body returns that of an encryption with a mask.
func (k lweKey[W]) body(r *rand.Rand, mask []W, message W) W {
	return k.dot(mask) + message + noise[W](r, k.deviation)
}

// secret is a secret key in words. rest is the one of its two that ciphertexts rest under.
type secret[W ntt.Word] struct {
	identity
	small, glwe, rest lweKey[W]
}

func secretOf[W ntt.Word](k *SecretKey) secret[W] {
	s, bits := k.set(), make([]W, len(k.bits))
	for i, bit := range k.bits {
		bits[i] = W(bit)
	}
	small, glwe := lweKey[W]{bits[:s.n], s.smallNoise}, lweKey[W]{bits[s.n:], s.freshNoise}
	if s.gates {
		return secret[W]{k.identity, small, glwe, small}
	}
	return secret[W]{k.identity, small, glwe, glwe}
}

// sampleRun is the samples of a public key that one stream of its seed gives. It divides their number.
const sampleRun = 16

// eachRun passes body each run of a public key's samples, as rows whose bodies are yet to be set.
func eachRun[W ntt.Word](ctx context.Context, s *set, seed [32]byte, threads int, body func(worker, first int, rows []W)) {
	size := sampleRun * s.row()
	spare := make([]W, threads*size)
	onAllCores(ctx, threads, s.samples()/sampleRun, func(worker, run int) {
		rows := spare[worker*size:][:size]
		expand(rows, seed, run)
		body(worker, run*sampleRun, rows)
	})
}

func (k secret[W]) publicKey(ctx context.Context, random randomness) *PublicKey {
	s, seed := k.set(), random.seed("masks", 0)
	bodies := make([]W, s.samples())
	eachRun(ctx, s, seed, cores(), func(_, first int, rows []W) {
		r := random.generator("noise", first)
		for i := range sampleRun {
			bodies[first+i] = k.rest.dot(rows[i*s.row():]) + noise[W](r, k.rest.deviation)
		}
	})
	return &PublicKey{k.identity, seed, tensor.ArrayOf(bodies)}
}
