//go:build cgo && peers

package main

import (
	"crypto/sha256"
	"slices"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	goethkzg "github.com/crate-crypto/go-eth-kzg"
	ckzg "github.com/ethereum/c-kzg-4844/v2/bindings/go"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/internal/ceremony"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

func pointers[T any](values []T) (list []*T) {
	for i := range values {
		list = append(list, &values[i])
	}
	return list
}

func joined(cells [goethkzg.CellsPerExtBlob]*goethkzg.Cell, proofs [goethkzg.CellsPerExtBlob]goethkzg.KZGProof, err error) []byte {
	check(err)
	data := make([]byte, 0, len(cells)*(goethkzg.BytesPerCell+goethkzg.CompressedG1Size))
	for _, cell := range cells {
		data = append(data, cell[:]...)
	}
	return append(data, mem.Cast[byte](proofs[:])...)
}

// batchWays verifies n entries in one batch, or in one for each thread.
func batchWays(n int, verify func(from, to int) bool) []func() bool {
	return []func() bool{func() bool { return verify(0, n) }, func() bool { return inParts(n, threads, verify) }}
}

// prover is the methods that between them need all of a setup.
type prover interface {
	BlobToKZGCommitment(*goethkzg.Blob, int) (goethkzg.KZGCommitment, error)
	ComputeCellsAndKZGProofs(*goethkzg.Blob, int) ([goethkzg.CellsPerExtBlob]*goethkzg.Cell, [goethkzg.CellsPerExtBlob]goethkzg.KZGProof, error)
}

func setupJob(p prover) job {
	return producer(func() []byte {
		blob := &input[goethkzg.Blob]("blobs")[0]
		commitment, digest := must(p.BlobToKZGCommitment(blob, threads)), sha256.Sum256(joined(p.ComputeCellsAndKZGProofs(blob, threads)))
		return append(commitment[:], digest[:]...)
	})
}

// kilnJob is for what only a fresh process can measure.
func kilnJob(name string) job {
	c := crypto.New(must(tensor.NewSession(tensor.RequireBackend(tensor.CPU), tensor.WithThreads(threads))))
	switch name {
	case "setup":
		return setupJob(c.KZG())
	case "msm":
		return producer(func() []byte {
			sum := must(c.BLS12381G1().MSM(input[bls12381.G1Affine]("points"), input[fr.Element]("scalars")))
			return new(sum.Bytes())[:]
		})
	}
	return unknown(name)
}

func goEthKZGJob(name string) job {
	k := must(goethkzg.NewContext4096Secure())
	blobs, commitments := pointers(input[goethkzg.Blob]("blobs")), input[goethkzg.KZGCommitment]("commitments")
	proofs, cells, indices := input[goethkzg.KZGProof]("proofs"), pointers(input[goethkzg.Cell]("cells")), input[uint64]("indices")
	withThreads := func(call func(n int) []byte) job {
		return producer(func() []byte { return call(threads) }, func() []byte { return call(2 * threads) })
	}
	switch name {
	case "setup":
		return setupJob(k)
	case "commit":
		return withThreads(func(n int) []byte { return new(must(k.BlobToKZGCommitment(blobs[0], n)))[:] })
	case "prove":
		return withThreads(func(n int) []byte { return new(must(k.ComputeBlobKZGProof(blobs[0], commitments[0], n)))[:] })
	case "cells":
		return producer(func() []byte { return joined(k.ComputeCellsAndKZGProofs(blobs[0], threads)) })
	case "recover":
		return producer(func() []byte { return joined(k.RecoverCellsAndComputeKZGProofs(indices, cells, threads)) })
	case "verify-blobs":
		return verifier(blobs[len(blobs)-1][:], append(batchWays(len(blobs), func(i, j int) bool {
			return k.VerifyBlobKZGProofBatch(blobs[i:j], commitments[i:j], proofs[i:j]) == nil
		}), func() bool { return k.VerifyBlobKZGProofBatchPar(blobs, commitments, proofs) == nil })...)
	case "verify-cells":
		return verifier(cells[len(cells)-1][:], batchWays(len(cells), func(i, j int) bool {
			return k.VerifyCellKZGProofBatch(commitments[i:j], indices[i:j], cells[i:j], proofs[i:j]) == nil
		})...)
	}
	return unknown(name)
}

// cKZGJob gives one call one core, as c-kzg has no threads, and splits a batch among all.
func cKZGJob(name string) job {
	var precompute uint
	if name == "cells" || name == "recover" {
		precompute = 8 // its authors' advice for speed, and of no use to the other cases
	}
	check(ckzg.LoadTrustedSetup(slices.Concat(ceremony.Monomial()...), slices.Concat(ceremony.Lagrange()...), slices.Concat(ceremony.G2()...), precompute))
	blobs, commitments := input[ckzg.Blob]("blobs"), input[ckzg.Bytes48]("commitments")
	proofs, cells, indices := input[ckzg.Bytes48]("proofs"), input[ckzg.Cell]("cells"), input[uint64]("indices")
	join := func(cells [ckzg.CellsPerExtBlob]ckzg.Cell, proofs [ckzg.CellsPerExtBlob]ckzg.KZGProof, err error) []byte {
		check(err)
		return slices.Concat(mem.Cast[byte](cells[:]), mem.Cast[byte](proofs[:]))
	}
	switch name {
	case "commit":
		return producer(func() []byte { return new(must(ckzg.BlobToKZGCommitment(&blobs[0])))[:] })
	case "prove":
		return producer(func() []byte { return new(must(ckzg.ComputeBlobKZGProof(&blobs[0], commitments[0])))[:] })
	case "cells":
		return producer(func() []byte { return join(ckzg.ComputeCellsAndKZGProofs(&blobs[0])) })
	case "recover":
		return producer(func() []byte { return join(ckzg.RecoverCellsAndKZGProofs(indices, cells)) })
	case "verify-blobs":
		return verifier(mem.Cast[byte](blobs), batchWays(len(blobs), func(i, j int) bool {
			return must(ckzg.VerifyBlobKZGProofBatch(blobs[i:j], commitments[i:j], proofs[i:j]))
		})...)
	case "verify-cells":
		return verifier(mem.Cast[byte](cells), batchWays(len(cells), func(i, j int) bool {
			return must(ckzg.VerifyCellKZGProofBatch(commitments[i:j], indices[i:j], cells[i:j], proofs[i:j]))
		})...)
	}
	return unknown(name)
}
