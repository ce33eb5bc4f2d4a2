package fhe

import (
	"fmt"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/tensor"
)

var (
	// ErrModulus reports a modulus that is not a prime up to about 2^61 and 1
	// modulo twice the size, or that is there twice.
	ErrModulus = rns.ErrModulus
	// ErrUnreduced reports a coefficient that is not below its modulus.
	ErrUnreduced = rns.ErrUnreduced
)

// Primes returns the count greatest primes of so many bits that suit size n.
// Those of at most 50 bits are the fastest on a CPU with IFMA.
func Primes(n, bits, count int) ([]uint64, error) {
	if err := rns.CheckSize(n); err != nil {
		return nil, fmt.Errorf("kiln: fhe.Primes: %w", err)
	}
	if bits < 1 || bits > ntt.MaxBits || count < 0 || count > rns.MaxLimbs {
		return nil, fmt.Errorf("kiln: fhe.Primes: got %d primes of %d bits, want at most %d of 1 to %d: %w", count, bits, rns.MaxLimbs, ntt.MaxBits, tensor.ErrArgument)
	}
	primes, p := make([]uint64, count), uint64(1)<<bits
	for i := range primes {
		if p = ntt.PrimeBelow(p, n); p < 1<<(bits-1) {
			return nil, fmt.Errorf("kiln: fhe.Primes: only %d primes of %d bits are 1 modulo %d: %w", i, bits, 2*n, ErrModulus)
		}
		primes[i] = p
	}
	return primes, nil
}

// NTT returns the negacyclic number-theoretic transform of polynomials modulo
// X^n + 1: their values at the odd powers of a root of unity ψ of order 2n. Value
// i is at ψ^(2j+1), where j is i with its bits reversed. The root and the order are lattigo's.
//
// Shapes: x is Uint64 [..., limbs, n], with a limb for each of at most 64 moduli;
// for one modulus, any [..., n]. n is a power of two up to 2^17. The result is like x.
//
// A bad modulus gives [ErrModulus], and a coefficient that is not below its
// modulus [ErrUnreduced]. That check is done once for each tensor, and a GPU waits for it.
func (f *FHE) NTT(x *tensor.Tensor, moduli ...uint64) *tensor.Tensor {
	return f.s.Apply(rns.NTT, tensor.Attrs{"moduli": moduli}, x)
}

// InverseNTT undoes [FHE.NTT], under the same rules.
func (f *FHE) InverseNTT(x *tensor.Tensor, moduli ...uint64) *tensor.Tensor {
	return f.s.Apply(rns.InverseNTT, tensor.Attrs{"moduli": moduli}, x)
}

// PolyMul returns the coefficients of a·b modulo X^n + 1. a and b are coefficients
// of one shape, under the rules of [FHE.NTT].
func (f *FHE) PolyMul(a, b *tensor.Tensor, moduli ...uint64) *tensor.Tensor {
	return f.s.Apply(rns.PolyMul, tensor.Attrs{"moduli": moduli}, a, b)
}

// ConvertBasis takes coefficients [..., len(from), n] to [..., len(to), n]. Each
// stands for the integer nearest to zero that has its residues. If P is the
// product of from, an integer within P/2^20 of -P/2 may instead come out P higher;
// it does so on every back end or on none.
func (f *FHE) ConvertBasis(x *tensor.Tensor, from, to []uint64) *tensor.Tensor {
	return f.s.Apply(rns.ConvertBasis, tensor.Attrs{"moduli": from, "to": to}, x)
}

// Automorphism takes the transform of p(X) to that of p(X^power), for an odd
// power. x is Uint64 [..., n].
func (f *FHE) Automorphism(x *tensor.Tensor, power int) *tensor.Tensor {
	return f.s.Apply(rns.Automorphism, tensor.Attrs{"power": power}, x)
}
