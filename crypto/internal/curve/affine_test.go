package curve

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fp"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/hash_to_curve"

	"github.com/kiln/kiln/crypto/internal/field"
)

// Each round spoils one lane, with a point or a scalar that the affine formulas must hand on or get right.
func TestLongChainsWithoutIFMAMatchGnark(t *testing.T) {
	const n = 27
	h, rng := field.Host{Threads: 1, Words: true}, rand.New(rand.NewPCG(1, 2))
	p, q, scalars := make([]bls12381.G1Affine, n), make([]bls12381.G2Affine, n), make([]uint64, n)
	for i := range p {
		scalars[i] = rng.Uint64()
		p[i].ScalarMultiplicationBase(new(big.Int).SetUint64(rng.Uint64()))
		q[i].ScalarMultiplicationBase(new(big.Int).SetUint64(rng.Uint64()))
	}
	scalars[1], scalars[2], scalars[3] = math.MaxUint64, 1<<63, 77
	for _, spoil := range []func(){func() {}, func() { scalars[4] = 0 }, func() { scalars[4] = 2 }, func() { q[5].SetInfinity() }, func() { p[6].SetInfinity() }} {
		spoil()
		multiples := make([]bls12381.G1Affine, n)
		err := BLSG1.ScalarMul(h, multiples, p, scalars)
		for i, got := range multiples {
			if want := new(bls12381.G1Affine).ScalarMultiplication(&p[i], new(big.Int).SetUint64(scalars[i])); err != nil || got != *want {
				t.Errorf("multiple %d differs: %v", i, err)
			}
		}
		loop, err := MillerLoop(h, p, q)
		if want, _ := bls12381.Pair(p, q); err != nil || bls12381.FinalExponentiation(&loop) != want {
			t.Errorf("the pairing differs: %v", err)
		}
	}

	outside := bls12381.MapToCurve1(new(fp.NewElement(5)))
	hash_to_curve.G1Isogeny(&outside.X, &outside.Y)
	ofOrderThree := bls12381.G1Affine{Y: fp.NewElement(2)}
	p[6] = p[0]
	for _, stranger := range []bls12381.G1Affine{outside, ofOrderThree, *new(bls12381.G1Affine).Add(&p[0], &ofOrderThree)} {
		verdicts := make([]Verdict, n)
		p[7] = stranger
		err := BLSG1.Check(h, verdicts, p)
		for i, got := range verdicts {
			if want := map[bool]Verdict{false: Valid, true: OutsideGroup}[i == 7]; err != nil || got != want {
				t.Errorf("point %d: got %v, %v; want %v", i, got, err, want)
			}
		}
	}
}
