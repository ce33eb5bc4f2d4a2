//go:build cgo && peers

package main

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"testing"

	goethkzg "github.com/crate-crypto/go-eth-kzg"
	ckzg "github.com/ethereum/c-kzg-4844/v2/bindings/go"
	blst "github.com/supranational/blst/bindings/go"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/internal/ceremony"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// flipSometimes changes one bit of data in a third of calls, often among its flags.
func flipSometimes(rng *rand.Rand, data []byte) {
	switch rng.IntN(6) {
	case 0:
		data[0] ^= 0x80 >> rng.IntN(4)
	case 1:
		data[rng.IntN(len(data))] ^= 1 << rng.IntN(8)
	}
}

func TestBLSAgreesWithBlst(t *testing.T) {
	source, c := rand.NewChaCha8([32]byte{1}), crypto.New(tensor.DefaultSession())
	rng := rand.New(source)
	var keys, messages, signatures [][]byte
	var invalid []int
	for i := range 500 {
		seed, message := make([]byte, 32+i%9), make([]byte, 1+i%70)
		must(source.Read(seed))
		must(source.Read(message))
		ours, theirs := must(crypto.BLSGenerateKey(seed)), blst.KeyGen(seed)
		key, signature := ours.PublicKey().Bytes(), must(c.BLSSign(ours, message))
		proof := new(blst.P2Affine).Sign(theirs, key, []byte("BLS_POP_BLS12381G2_XMD:SHA-256_SSWU_RO_POP_"))
		if !bytes.Equal(ours.Bytes(), theirs.Serialize()) || !bytes.Equal(key, new(blst.P1Affine).From(theirs).Compress()) ||
			!bytes.Equal(signature, new(blst.P2Affine).Sign(theirs, message, signatureTag).Compress()) ||
			!bytes.Equal(must(c.BLSProvePossession(ours)), proof.Compress()) {
			t.Fatalf("seed %x: the keys, signatures or proofs differ", seed)
		}
		flipSometimes(rng, [][]byte{key, message, signature}[i%3])
		if !new(blst.P2Affine).VerifyCompressed(signature, true, key, true, message, signatureTag) {
			invalid = append(invalid, i)
		}
		keys, messages, signatures = append(keys, key), append(messages, message), append(signatures, signature)
	}
	err := c.BLSVerifyBatch(signatures, messages, keys)
	if batch, ok := errors.AsType[*crypto.BatchError](err); !ok || !slices.Equal(batch.Invalid, invalid) {
		t.Errorf("got %v, and from blst %v", err, invalid)
	}
}

func TestKZGAgreesWithCKZG(t *testing.T) {
	check(ckzg.LoadTrustedSetup(slices.Concat(ceremony.Monomial()...), slices.Concat(ceremony.Lagrange()...), slices.Concat(ceremony.G2()...), 0))
	source, k := rand.NewChaCha8([32]byte{2}), crypto.New(tensor.DefaultSession()).KZG()
	rng := rand.New(source)
	agree := func(ours error, valid bool, malformed error) {
		t.Helper()
		if (ours == nil) != valid || errors.Is(ours, crypto.ErrVerification) != (!valid && malformed == nil) {
			t.Errorf("got %v, and from c-kzg %v, %v", ours, valid, malformed)
		}
	}
	for _, length := range []int{4096, 4096, 1000, 1} { // of the part that is not zero
		blob := new(goethkzg.Blob)
		for i := range length {
			must(source.Read(blob[32*i:][:32]))
			blob[32*i] &= 0x3f
		}
		commitment := must(k.BlobToKZGCommitment(blob, 0))
		proof := must(k.ComputeBlobKZGProof(blob, commitment, 0))
		cells, proofs, err := ckzg.ComputeCellsAndKZGProofs((*ckzg.Blob)(blob))
		if err != nil || commitment != goethkzg.KZGCommitment(must(ckzg.BlobToKZGCommitment((*ckzg.Blob)(blob)))) ||
			proof != goethkzg.KZGProof(must(ckzg.ComputeBlobKZGProof((*ckzg.Blob)(blob), ckzg.Bytes48(commitment)))) ||
			!bytes.Equal(joined(k.ComputeCellsAndKZGProofs(blob, 0)), slices.Concat(mem.Cast[byte](cells[:]), mem.Cast[byte](proofs[:]))) {
			t.Fatalf("%d scalars: the commitments, cells or proofs differ: %v", length, err)
		}
		for round := range 60 {
			b, c, p := *blob, commitment, proof
			flipSometimes(rng, [][]byte{b[:], c[:], p[:]}[round%3])
			valid, err := ckzg.VerifyBlobKZGProof((*ckzg.Blob)(&b), ckzg.Bytes48(c), ckzg.Bytes48(p))
			agree(k.VerifyBlobKZGProof(&b, c, p), valid, err)

			var cs, ps []ckzg.Bytes48
			var some []ckzg.Cell
			var indices []uint64
			for range 1 + rng.IntN(20) {
				i := rng.Uint64N(goethkzg.CellsPerExtBlob)
				cs, ps, some, indices = append(cs, ckzg.Bytes48(commitment)), append(ps, ckzg.Bytes48(proofs[i])), append(some, cells[i]), append(indices, i)
			}
			flipSometimes(rng, [][]byte{mem.Cast[byte](cs), mem.Cast[byte](ps), mem.Cast[byte](some), mem.Cast[byte](indices)}[round%4])
			valid, err = ckzg.VerifyCellKZGProofBatch(cs, indices, some, ps)
			agree(k.VerifyCellKZGProofBatch(mem.Cast[goethkzg.KZGCommitment](cs), indices, pointers(mem.Cast[goethkzg.Cell](some)), mem.Cast[goethkzg.KZGProof](ps)), valid, err)
		}
	}
}
