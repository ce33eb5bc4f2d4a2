// Package rns holds the ops on polynomials modulo X^n + 1 and a product of
// primes. A polynomial is [limbs, n] uint64: its residues modulo each prime.
// "Values" are what fhe.ntt gives, and "coefficients" what it takes.
//
// An op's primes are an attribute. It checks that its inputs are reduced, unless
// it has the attribute trusted and that is set.
package rns

import (
	"cmp"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"github.com/kiln/kiln/fhe/internal/memo"
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// The causes that package fhe exports.
var (
	ErrModulus   = errors.New("not an NTT prime for the size")
	ErrUnreduced = errors.New("unreduced coefficient")
)

// The limits on polynomials.
const (
	MaxSize  = 1 << 17
	MaxLimbs = 64
)

// maxPrime lets in the primes that lattigo gives for 61 bits, which lie on both sides of 2^61.
const maxPrime = 1<<ntt.MaxBits + 1<<48

// isOversize reports whether a word lacks room for 8p, which the lazy kernels need.
func isOversize(p uint64) bool { return p > 1<<ntt.MaxBits }

var (
	modulusAttr = tensor.Attr{Name: "modulus", Default: uint64(0)} // for a lone prime
	moduliAttr  = tensor.Attr{Name: "moduli", Default: []uint64{}}
	trustedAttr = tensor.Attr{Name: "trusted", Default: false}
)

// moduliOf returns the attribute moduli, or else modulus in its form.
func moduliOf(a tensor.Attrs) []uint64 {
	if a.Uint64("modulus") == 0 {
		return a.Uint64s("moduli")
	}
	return []uint64{a.Uint64("modulus")}
}

// primesKey is the bytes of a list of primes, which can be compared.
type primesKey string

func keyOf(primes []uint64) primesKey { return primesKey(mem.Cast[byte](primes)) }

func (k primesKey) primes() []uint64 {
	primes := make([]uint64, len(k)/8)
	copy(mem.Cast[byte](primes), k)
	return primes
}

type basisKey struct {
	primes primesKey
	n      int
}

var verdicts = memo.Cache[basisKey, error]{Limit: 1 << 22}

// CheckPrimes reports an error unless primes suit polynomials of size n.
func CheckPrimes(primes []uint64, n int) error {
	return verdicts.Get(basisKey{keyOf(primes), n}, 8*len(primes)+100, func() error { return testPrimes(primes, n) })
}

// CheckSize reports an error unless polynomials may have n coefficients.
func CheckSize(n int) error {
	if n < 2 || n > MaxSize || n&(n-1) != 0 {
		return fmt.Errorf("got polynomials of size %d, want a power of two from 2 to %d: %w", n, MaxSize, tensor.ErrShape)
	}
	return nil
}

func testPrimes(primes []uint64, n int) error {
	if err := CheckSize(n); err != nil {
		return err
	}
	if len(primes) == 0 {
		return fmt.Errorf("got no modulus, or 0: %w", ErrModulus)
	}
	if len(primes) > MaxLimbs {
		return fmt.Errorf("got %d moduli, want at most %d: %w", len(primes), MaxLimbs, tensor.ErrArgument)
	}
	for i, p := range primes {
		switch {
		case p > maxPrime:
			return fmt.Errorf("the modulus %d has %d bits, want at most 2^%d and a little: %w", p, bits.Len64(p), ntt.MaxBits, ErrModulus)
		case !ntt.IsPrime(p):
			return fmt.Errorf("the modulus %d is not prime: %w", p, ErrModulus)
		case p%uint64(2*n) != 1:
			return fmt.Errorf("the modulus %d is not 1 modulo %d, twice the size: %w", p, 2*n, ErrModulus)
		case slices.Contains(primes[:i], p):
			return fmt.Errorf("the modulus %d is there twice: %w", p, ErrModulus)
		}
	}
	return nil
}

// basis is the primes of a call whose shape rule has passed.
type basis struct {
	primes []uint64
	n      int
}

func basisOf(primes []uint64, x tensor.Spec) basis { return basis{primes, sizeOf(x)} }

// row returns polynomial i of one limb, in a list of those.
func (b basis) row(x []uint64, i int) []uint64 { return x[i*b.n : (i+1)*b.n] }

func words(a tensor.Array) []uint64 { return tensor.Elements[uint64](a) }

// wantPolynomials checks that an input is [..., limbs, n], or for one prime [..., n],
// and requires it to be reduced.
func wantPolynomials(p *tensor.Plan, input int) (basis, error) {
	shape := p.In[input].Shape
	if len(shape) == 0 {
		return basis{}, fmt.Errorf("got a scalar, want polynomials: %w", tensor.ErrShape)
	}
	if p.Attrs.Uint64("modulus") != 0 && len(p.Attrs.Uint64s("moduli")) > 0 {
		return basis{}, fmt.Errorf("got both modulus and moduli, want one: %w", tensor.ErrArgument)
	}
	b := basisOf(moduliOf(p.Attrs), p.In[input])
	err := CheckPrimes(b.primes, b.n)
	if limbs := len(b.primes); err == nil && limbs > 1 && (len(shape) < 2 || shape[len(shape)-2] != limbs) {
		err = fmt.Errorf("got shape %v, want [… %d %d], with a limb for each modulus: %w", shape, limbs, b.n, tensor.ErrShape)
	}
	p.Require(input, b.reduced())
	return b, cmp.Or(p.WantDType(input, tensor.Uint64), err)
}

// wantElements checks that the first inputs are each [polynomials, limbs, n], of
// at most three polynomials, and requires them to be reduced. Limbs beyond the moduli are ignored.
// Those for which mayBeShort holds, unless it is nil, may have a size that divides n.
func wantElements(p *tensor.Plan, inputs int, mayBeShort func(input int) bool) (basis, error) {
	if err := p.Want(0, tensor.Uint64, tensor.Dynamic, tensor.Dynamic, tensor.Dynamic); err != nil {
		return basis{}, err
	}
	n := p.In[0].Shape[2]
	primes := moduliOf(p.Attrs)
	err := CheckPrimes(primes, n)
	for i, x := range p.In[:inputs] {
		size := n
		if mayBeShort != nil && mayBeShort(i) && len(x.Shape) == 3 && sizeOf(x) > 1 && n%sizeOf(x) == 0 {
			size = sizeOf(x)
		}
		err = cmp.Or(err, p.Want(i, tensor.Uint64, tensor.Dynamic, tensor.Dynamic, size))
		if err == nil && (!x.Present() || x.Shape[0] > 3 || x.Shape[1] < len(primes)) {
			err = fmt.Errorf("input %d: got %v, want at most 3 polynomials of at least %d limbs: %w", i, x, len(primes), tensor.ErrShape)
		}
		if err == nil {
			requireLimbs(p, i, primes, nil)
		}
	}
	return basis{primes, n}, err
}

type limbKey struct {
	tier cpu.Tier
	p    uint64
	n    int
}

// limbs has room for the tables of the largest basis.
var limbs = memo.Cache[limbKey, *ntt.Limb]{Limit: MaxLimbs * limbBytes(MaxSize)}

func limbBytes(n int) int { return 32*n + 1024 }

// limb returns the CPU tables of prime j.
func (b basis) limb(c *tensor.Call, j int) *ntt.Limb {
	key := limbKey{cpu.Tier(c.InstructionSet()), b.primes[j], b.n}
	if isOversize(key.p) {
		key.tier = cpu.Portable // whose words stay below 4p
	}
	return limbs.Get(key, limbBytes(b.n), func() *ntt.Limb { return ntt.NewLimb(key.tier, key.p, key.n) })
}
