package main

import (
	"context"
	"errors"
	"math/big"
	"slices"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/tensor"
)

// proofParts is an MSM in each group, of uniform scalars and of a witness's, and a coset FFT.
func proofParts(ctx context.Context, b *bench) error {
	cb, err := newCryptoBench(ctx, b)
	if err != nil {
		return err
	}
	return errors.Join(
		witnessMSMs(ctx, cb, "BN254 G1", cb.c.BN254G1(), "gnark-crypto", "arkworks"),
		witnessMSMs(ctx, cb, "BN254 G2", cb.c.BN254G2(), "gnark-crypto", "arkworks"),
		witnessMSMs(ctx, cb, "BLS12-381 G1", cb.c.BLS12381G1(), "gnark-crypto", "blst", "arkworks"),
		witnessMSMs(ctx, cb, "BLS12-381 G2", cb.c.BLS12381G2(), "gnark-crypto", "blst", "arkworks"),
		cb.fftWith(ctx, "coset FFT 2^20", "coset fft", crypto.FFTOptions{Coset: true, BitReversed: true}),
	)
}

type (
	affine[P any] interface {
		*P
		Add(p, q *P) *P
		ScalarMultiplicationBase(k *big.Int) *P
	}
	scalar[S any] interface {
		*S
		SetBytes(data []byte) *S
	}
)

func witnessMSMs[P comparable, S any, PP affine[P], PS scalar[S]](ctx context.Context, b *cryptoBench, group string, g crypto.Group[P, S], libraries ...string) error {
	const n = 1 << 20
	names := []string{group + " MSM 2^20", group + " MSM 2^20, 95% zeros and ones"}
	if !slices.ContainsFunc(names, b.wants) {
		return nil
	}
	// Each point is the sum of the two before, so none repeats.
	points, scalars := make([]P, n), make([]S, n)
	for i := range points {
		if i < 2 {
			PP(&points[i]).ScalarMultiplicationBase(new(big.Int).SetBytes(b.randomBytes(32)))
		} else {
			PP(&points[i]).Add(&points[i-1], &points[i-2])
		}
		PS(&scalars[i]).SetBytes(b.randomBytes(48))
	}
	for _, name := range names {
		c := producing(name, work{}, map[string]tensor.Array{"points": rawArray(points), "scalars": rawArray(scalars)}, func() ([]byte, error) {
			sum, err := g.MSM(points, scalars)
			return rawArray([]P{sum}).Data, err
		})
		if err := b.race(ctx, c, longRounds, "msm in "+group, libraries...); err != nil {
			return err
		}
		for i, r := range b.randomBytes(n) {
			if r < 243 {
				PS(&scalars[i]).SetBytes([]byte{r & 1})
			}
		}
	}
	return nil
}
