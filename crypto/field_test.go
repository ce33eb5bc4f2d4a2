package crypto_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	blsfft "github.com/consensys/gnark-crypto/ecc/bls12-381/fr/fft"
	bnfr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
	bnfft "github.com/consensys/gnark-crypto/ecc/bn254/fr/fft"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/crypto/internal/field"
	"github.com/kiln/kiln/tensor"
)

func checkField[E comparable, P field.Element[E]](t *testing.T, f crypto.Field[E]) {
	rng := rand.New(rand.NewPCG(1, 1))
	for _, n := range shortOr([]int{0, 1, 131}, []int{0, 1, 31, 33, 128, 131, 2048, 4500}) {
		x, y := randomElements[E, P](rng, n), randomElements[E, P](rng, n)
		for i := 3; i < n; i += 29 {
			clear(x[i : i+1])
		}
		products, inverses := slices.Clone(y), slices.Clone(x)
		if f.Mul(products, x, products) != nil || f.Invert(inverses, inverses) != nil {
			t.Fatalf("%d elements were refused", n)
		}
		for i := range x {
			var want E
			if *P(&want).Mul(&x[i], &y[i]) != products[i] || *P(&want).Inverse(&x[i]) != inverses[i] {
				t.Fatalf("%T: element %d of %d is wrong", want, i, n)
			}
		}
	}
	x := make([]E, 5)
	wantCause(t, "a short operand", f.Mul(x, x, x[:4]), tensor.ErrShape)
	wantCause(t, "a shifted operand", f.Invert(x[1:], x[:4]), tensor.ErrArgument)
}

func TestFieldsMatchGnark(t *testing.T) {
	everywhere(t, func(t *testing.T, c *crypto.Crypto) {
		checkField(t, c.BLS12381Fp())
		checkField(t, c.BLS12381Fr().Field)
		checkField(t, c.BN254Fp())
		checkField(t, c.BN254Fr().Field)
	})
}

func checkFFT[E comparable, P field.Element[E]](t *testing.T, f crypto.ScalarField[E], gnark func(x []E, coset bool)) {
	rng := rand.New(rand.NewPCG(2, 2))
	for _, log := range shortOr([]int{0, 1, 6, 9}, []int{0, 1, 2, 5, 6, 7, 8, 9, 12, 13, 15}) {
		x := randomElements[E, P](rng, 1<<log)
		for _, o := range []crypto.FFTOptions{{}, {Coset: true}, {BitReversed: true}, {Coset: true, BitReversed: true}} {
			got, want := slices.Clone(x), slices.Clone(x)
			if gnark(want, o.Coset); !o.BitReversed {
				bitReverse(want)
			}
			if err := f.FFT(got, o); err != nil || !slices.Equal(got, want) {
				t.Fatalf("FFT of 2^%d, %+v: wrong values, %v", log, o, err)
			}
			if err := f.InverseFFT(got, o); err != nil || !slices.Equal(got, x) {
				t.Fatalf("InverseFFT of 2^%d, %+v: wrong coefficients, %v", log, o, err)
			}
		}
	}
	if !testing.Short() { // its rows are longer than a run of lazy levels
		x := slices.Repeat(randomElements[E, P](rng, 1<<21/509+1), 509)[:1<<21]
		want := slices.Clone(x)
		if gnark(want, false); f.FFT(x, crypto.FFTOptions{BitReversed: true}) != nil || !slices.Equal(x, want) {
			t.Error("FFT of 2^21: wrong values")
		}
	}
	wantCause(t, "no elements", f.FFT(nil, crypto.FFTOptions{}), tensor.ErrShape)
	wantCause(t, "twelve elements", f.InverseFFT(make([]E, 12), crypto.FFTOptions{}), tensor.ErrShape)
}

func TestFFTMatchesGnark(t *testing.T) {
	onCPUOrWithFull(t, func(t *testing.T, c *crypto.Crypto) {
		checkFFT(t, c.BLS12381Fr(), func(x []blsfr.Element, coset bool) {
			blsfft.NewDomain(uint64(len(x))).FFT(x, blsfft.DIF, map[bool][]blsfft.Option{true: {blsfft.OnCoset()}}[coset]...)
		})
		checkFFT(t, c.BN254Fr(), func(x []bnfr.Element, coset bool) {
			bnfft.NewDomain(uint64(len(x))).FFT(x, bnfft.DIF, map[bool][]bnfft.Option{true: {bnfft.OnCoset()}}[coset]...)
		})
	})
}
