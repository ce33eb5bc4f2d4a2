package crypto_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	goethkzg "github.com/crate-crypto/go-eth-kzg"

	"github.com/kiln/kiln/crypto"
)

// These are for profiles. The comparisons with peers are in bench/.

func loop(b *testing.B, name string, call func() error) {
	b.Run(name, func(b *testing.B) {
		best := time.Hour
		for b.Loop() {
			start := time.Now()
			if err := call(); err != nil {
				b.Fatal(err)
			}
			best = min(best, time.Since(start))
		}
		b.ReportMetric(best.Seconds()*1e3, "ms/fastest")
	})
}

func BenchmarkArithmetic(b *testing.B) {
	c, rng := crypto.New(cpuSession(b)), rand.New(rand.NewPCG(1, 1))
	points, x := walk[bls12381.G1Affine, fr.Element](rng, 1<<16), randomElements[fr.Element](rng, 1<<20)
	loop(b, "msm_2^12", func() error { _, err := c.BLS12381G1().MSM(points[:1<<12], x[:1<<12]); return err })
	loop(b, "msm_2^16", func() error { _, err := c.BLS12381G1().MSM(points, x[:1<<16]); return err })
	loop(b, "fft_2^20", func() error { return c.BLS12381Fr().FFT(x, crypto.FFTOptions{BitReversed: true}) })
	loop(b, "fft_2^20_in_order", func() error { return c.BLS12381Fr().FFT(x, crypto.FFTOptions{}) })
}

func BenchmarkBLS(b *testing.B) {
	c := crypto.New(cpuSession(b))
	batch := signBatch(c, 128, 128)
	loop(b, "one", func() error { return c.BLSVerify(batch.signatures[0], batch.messages[0], batch.keys[0]) })
	loop(b, "batch", func() error { return batch.verify(c) })
	good := batch.signatures
	for _, bad := range []int{1, 2, 4, 13, 128} {
		rng := rand.New(rand.NewPCG(1, 2))
		loop(b, fmt.Sprint(bad, "_bad"), func() error {
			batch.signatures = slices.Clone(good)
			for _, i := range rng.Perm(len(good))[:bad] {
				batch.signatures[i] = good[(i+1)%len(good)]
			}
			if err := batch.verify(c); !errors.Is(err, crypto.ErrVerification) {
				return errors.Join(errors.New("the batch did not fail"), err)
			}
			return nil
		})
	}
}

func BenchmarkKZG(b *testing.B) {
	k, blob := crypto.New(cpuSession(b)).KZG(), randomBlob(rand.New(rand.NewPCG(1, 1)))
	commitment := mustGet(k.BlobToKZGCommitment(blob, 0))
	proof := mustGet(k.ComputeBlobKZGProof(blob, commitment, 0))
	cells, proofs, err := k.ComputeCellsAndKZGProofs(blob, 0)
	if err != nil {
		b.Fatal(err)
	}
	var indices []uint64
	for i := range cells {
		indices = append(indices, uint64(i))
	}
	commitments := slices.Repeat([]goethkzg.KZGCommitment{commitment}, len(cells))
	loop(b, "commit", func() error { _, err := k.BlobToKZGCommitment(blob, 0); return err })
	loop(b, "prove", func() error { _, err := k.ComputeBlobKZGProof(blob, commitment, 0); return err })
	loop(b, "cells", func() error { _, _, err := k.ComputeCellsAndKZGProofs(blob, 0); return err })
	loop(b, "recover", func() error { _, err := k.RecoverCells(indices[64:], cells[64:], 0); return err })
	loop(b, "verify_cells", func() error { return k.VerifyCellKZGProofBatch(commitments, indices, cells[:], proofs[:]) })
	loop(b, "verify_blobs", func() error {
		return k.VerifyBlobKZGProofBatch(slices.Repeat([]*goethkzg.Blob{blob}, 16), commitments[:16], slices.Repeat([]goethkzg.KZGProof{proof}, 16))
	})
}
