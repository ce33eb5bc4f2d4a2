package ckks

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"slices"

	"github.com/tuneinsight/lattigo/v6/core/rlwe"
	"github.com/tuneinsight/lattigo/v6/ring"
	"github.com/tuneinsight/lattigo/v6/ring/ringqp"

	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/tensor"
)

// keyPolys is the polynomials of a key that switches secrets, two for each digit.
//
// Where their limbs lie in order in one block, that block is the tensor that
// [rns.KeySwitch] takes, so lattigo and the CPU read the same memory.
type keyPolys []ringqp.Poly

func digitsOf(moduli, special int) int { return ints.CeilDiv(moduli, special) }

func limbsOf(polys ...ringqp.Poly) (limbs [][]uint64) {
	for _, poly := range polys {
		limbs = append(append(limbs, poly.Q.Coeffs...), poly.P.Coeffs...)
	}
	return limbs
}

// block returns the memory of all the limbs, or nil if they lie apart.
func (polys keyPolys) block() []uint64 {
	limbs := limbsOf(polys...)
	n := len(limbs[0])
	if cap(limbs[0]) < len(limbs)*n {
		return nil
	}
	block := limbs[0][:len(limbs)*n]
	for i, limb := range limbs {
		if &limb[0] != &block[i*n] {
			return nil
		}
	}
	return block
}

// gather moves the limbs, which may be empty, to one block with n words for each.
func (polys keyPolys) gather(n int) {
	block := mem.Cast[uint64](mem.Large(8 * n * len(limbsOf(polys...))))
	for _, poly := range polys {
		for _, limbs := range [][][]uint64{poly.Q.Coeffs, poly.P.Coeffs} {
			for j, limb := range limbs {
				copy(block, limb)
				limbs[j], block = block[:n], block[n:]
			}
		}
	}
}

func (polys keyPolys) tensor(s *tensor.Session, inPlace bool) *tensor.Tensor {
	limbs := limbsOf(polys...)
	shape := []int{len(polys) / 2, 2, len(limbs) / len(polys), len(limbs[0])}
	switch block := polys.block(); {
	case block == nil:
		return tensor.FromSlice(s, slices.Concat(limbs...), shape...)
	case inPlace:
		return tensor.Wrap(s, block, shape...)
	default:
		return tensor.FromSlice(s, block, shape...)
	}
}

// newSwitchingKey returns a key of zeros, in one block.
func newSwitchingKey(p Parameters) *rlwe.EvaluationKey {
	polys := make(keyPolys, 2*digitsOf(p.QCount(), p.PCount()))
	for i := range polys {
		polys[i].Q.Coeffs, polys[i].P.Coeffs = make([][]uint64, p.QCount()), make([][]uint64, p.PCount())
	}
	polys.gather(p.N())
	key := new(rlwe.EvaluationKey)
	for digit := range slices.Chunk(polys, 2) {
		key.Value = append(key.Value, []rlwe.VectorQP{rlwe.VectorQP(digit)})
	}
	return key
}

// generateEvaluationKeys makes the relinearisation key, and the Galois keys for some powers, on all the cores.
func generateEvaluationKeys(ctx context.Context, p Parameters, secret *rlwe.SecretKey, powers []uint64) (*rlwe.MemEvaluationKeySet, error) {
	powers = slices.DeleteFunc(slices.Compact(slices.Sorted(slices.Values(powers))), func(power uint64) bool { return power == 1 })
	relinearization, galois := new(rlwe.RelinearizationKey), make([]*rlwe.GaloisKey, len(powers))
	par.Reserve(runtime.GOMAXPROCS(0)) // there may be no session yet
	if err := par.For(ctx, runtime.GOMAXPROCS(0), len(powers)+1, 1, func(_, i, _ int) {
		generator, key := rlwe.NewKeyGenerator(p), *newSwitchingKey(p)
		if i == len(powers) {
			relinearization.EvaluationKey = key
			generator.GenRelinearizationKey(secret, relinearization)
			return
		}
		galois[i] = &rlwe.GaloisKey{EvaluationKey: key}
		generator.GenGaloisKey(powers[i], secret, galois[i])
	}); err != nil {
		return nil, err
	}
	return rlwe.NewMemEvaluationKeySet(relinearization, galois...), nil
}

// checkPoly reports an error unless a polynomial has size n, and the limbs of these primes.
func checkPoly(poly ring.Poly, primes []uint64, n int) error {
	if len(poly.Coeffs) != len(primes) {
		return fmt.Errorf("got a polynomial of %d limbs, want %d: %w", len(poly.Coeffs), len(primes), ErrMismatch)
	}
	for j, limb := range poly.Coeffs {
		if len(limb) != n {
			return fmt.Errorf("got a polynomial of size %d, want %d: %w", len(limb), n, ErrMismatch)
		}
		if most := slices.Max(limb); most >= primes[j] {
			return fmt.Errorf("limb %d holds %d, which is not below its prime %d: %w, or %w", j, most, primes[j], rns.ErrUnreduced, ErrMismatch)
		}
	}
	return nil
}

func checkKey(p Parameters, polys ...ringqp.Poly) error {
	for _, poly := range polys {
		if err := checkPoly(poly.Q, p.Q(), p.N()); err != nil {
			return err
		}
		if err := checkPoly(poly.P, p.P(), p.N()); err != nil {
			return err
		}
	}
	return nil
}

// polysOf returns a key's polynomials, if it is of the plain kind and for these primes.
func polysOf(p Parameters, key *rlwe.EvaluationKey) (polys keyPolys, _ error) {
	if digits := digitsOf(p.QCount(), p.PCount()); len(key.Value) != digits {
		return nil, fmt.Errorf("got %d digits, want %d: %w", len(key.Value), digits, ErrMismatch)
	}
	for _, digit := range key.Value {
		if key.BaseTwoDecomposition != 0 || len(digit) != 1 || len(digit[0]) != 2 {
			return nil, fmt.Errorf("it is compressed or has a base-two decomposition, want a plain one: %w", ErrParameters)
		}
		polys = append(polys, digit[0]...)
	}
	return polys, checkKey(p, polys...)
}

// switchingKey is the relinearisation key, with the power 0, or the Galois key for a power of X.
type switchingKey struct {
	power uint64
	polys keyPolys
}

// switchingKeys checks the keys of a set, and lists them by power.
func switchingKeys(p Parameters, set rlwe.EvaluationKeySet) (keys []switchingKey, _ error) {
	found := map[uint64]*rlwe.EvaluationKey{}
	if key, absent := set.GetRelinearizationKey(); absent == nil && key != nil {
		found[0] = &key.EvaluationKey
	}
	for _, power := range set.GetGaloisKeysList() {
		key, err := set.GetGaloisKey(power)
		switch {
		case err != nil || key == nil || key.GaloisElement != power:
			return nil, fmt.Errorf("the Galois key %d is listed, and not given: %w", power, ErrMissingKey)
		case power%2 == 0 || power >= uint64(2*p.N()):
			return nil, fmt.Errorf("got the Galois element %d, want an odd one below %d: %w", power, 2*p.N(), ErrMismatch)
		}
		found[power] = &key.EvaluationKey
	}
	for _, power := range slices.Sorted(maps.Keys(found)) {
		polys, err := polysOf(p, found[power])
		switch {
		case err != nil && power == 0:
			return nil, fmt.Errorf("the relinearisation key: %w", err)
		case err != nil:
			return nil, fmt.Errorf("the Galois key %d: %w", power, err)
		}
		keys = append(keys, switchingKey{power, polys})
	}
	return keys, nil
}
