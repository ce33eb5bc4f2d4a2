package crypto_test

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"

	goethkzg "github.com/crate-crypto/go-eth-kzg"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/internal/mem"
)

type kzgInput struct {
	Blob                       string
	Blobs                      []string
	Commitment, Proof, Z, Y    hexBytes
	Commitments, Proofs, Cells []hexBytes
	CellIndices                []uint64     `json:"cell_indices"`
	CommitmentIndices          []int        `json:"commitment_indices"`
	Evaluations                [][]hexBytes `json:"cosets_evals"`
}

// typedInput is a vector's input in the API's arrays.
type typedInput struct {
	blobs       []*goethkzg.Blob
	commitments []goethkzg.KZGCommitment
	proofs      []goethkzg.KZGProof
	scalars     []goethkzg.Scalar // z, then y
	cells       []*goethkzg.Cell
	indices     []uint64
}

// arrays converts the strings that are present, and clears fits if one has the wrong length.
func arrays[A any](fits *bool, list ...hexBytes) []A {
	result := make([]A, 0, len(list))
	for _, data := range list {
		if data != nil {
			result = result[:len(result)+1]
			to := mem.Cast[byte](result[len(result)-1:])
			*fits = *fits && len(data) == len(to)
			copy(to, data)
		}
	}
	return result
}

func pointers[A any](list []A) (result []*A) {
	for i := range list {
		result = append(result, &list[i])
	}
	return result
}

func (in kzgInput) typed(t *testing.T) (_ typedInput, fits bool) {
	var blobs []hexBytes
	for _, name := range append(in.Blobs, in.Blob) {
		if name != "" {
			blobs = append(blobs, vectorFile(t, "kzg/"+strings.TrimPrefix(name, "@")))
		}
	}
	for _, scalars := range in.Evaluations {
		in.Cells = append(in.Cells, slices.Concat(scalars...))
	}
	fits = true
	typed := typedInput{
		pointers(arrays[goethkzg.Blob](&fits, blobs...)), arrays[goethkzg.KZGCommitment](&fits, append(in.Commitments, in.Commitment)...),
		arrays[goethkzg.KZGProof](&fits, append(in.Proofs, in.Proof)...), arrays[goethkzg.Scalar](&fits, in.Z, in.Y),
		pointers(arrays[goethkzg.Cell](&fits, in.Cells...)), in.CellIndices,
	}
	return typed, fits
}

// kzgVectors checks that run refuses the cases whose output is null as malformed,
// and agrees with the others. An array's type refuses a wrong length before kiln
// can; the command line's tests cover those.
func kzgVectors[Out any](t *testing.T, name string, run func(in typedInput, want Out) (agrees bool, err error)) {
	eachVector(t, "kzg/"+name, func(t *testing.T, in kzgInput, want *Out) {
		typed, fits := in.typed(t)
		switch {
		case !fits && want != nil:
			t.Error("a valid case does not fit the types")
		case fits && want == nil:
			if _, err := run(typed, *new(Out)); err == nil || errors.Is(err, crypto.ErrVerification) {
				t.Errorf("got %v, want malformed input to be named", err)
			}
		case fits:
			if agrees, err := run(typed, *want); err != nil || !agrees {
				t.Errorf("wrong result, %v", err)
			}
		}
	})
}

func cellBytes(cells [goethkzg.CellsPerExtBlob]*goethkzg.Cell) (data []byte) {
	for _, cell := range cells {
		if cell != nil {
			data = append(data, cell[:]...)
		}
	}
	return data
}

func TestKZGProverVectors(t *testing.T) {
	if testing.Short() {
		t.Skip("prepares the whole setup")
	}
	onCPUAndWebGPU(t, func(t *testing.T, c *crypto.Crypto) {
		k := c.KZG()
		kzgVectors(t, "blob_to_kzg_commitment.json", func(in typedInput, want hexBytes) (bool, error) {
			got, err := k.BlobToKZGCommitment(in.blobs[0], 0)
			return bytes.Equal(got[:], want), err
		})
		kzgVectors(t, "compute_kzg_proof.json", func(in typedInput, want [2]hexBytes) (bool, error) {
			proof, y, err := k.ComputeKZGProof(in.blobs[0], in.scalars[0], 0)
			return bytes.Equal(proof[:], want[0]) && bytes.Equal(y[:], want[1]), err
		})
		kzgVectors(t, "compute_blob_kzg_proof.json", func(in typedInput, want hexBytes) (bool, error) {
			got, err := k.ComputeBlobKZGProof(in.blobs[0], in.commitments[0], 1)
			return bytes.Equal(got[:], want), err
		})
		kzgVectors(t, "compute_cells.json.gz", func(in typedInput, want []hexBytes) (bool, error) {
			cells, err := k.ComputeCells(in.blobs[0], 0)
			return bytes.Equal(cellBytes(cells), slices.Concat(want...)), err
		})
		kzgVectors(t, "compute_cells_and_kzg_proofs.json.gz", func(in typedInput, want [2][]hexBytes) (bool, error) {
			cells, proofs, err := k.ComputeCellsAndKZGProofs(in.blobs[0], 0)
			return bytes.Equal(cellBytes(cells), slices.Concat(want[0]...)) && bytes.Equal(mem.Cast[byte](proofs[:]), slices.Concat(want[1]...)), err
		})
		kzgVectors(t, "recover_cells_and_kzg_proofs.json.gz", func(in typedInput, want [2][]hexBytes) (bool, error) {
			cells, proofs, err := k.RecoverCellsAndComputeKZGProofs(in.indices, in.cells, 0)
			return bytes.Equal(cellBytes(cells), slices.Concat(want[0]...)) && bytes.Equal(mem.Cast[byte](proofs[:]), slices.Concat(want[1]...)), err
		})
	})
}

func TestKZGVerifierVectors(t *testing.T) {
	everywhere(t, func(t *testing.T, c *crypto.Crypto) {
		k := c.KZG()
		verdicts := func(name string, verify func(in typedInput) error) {
			kzgVectors(t, name, func(in typedInput, want bool) (bool, error) {
				if err := verify(in); !errors.Is(err, crypto.ErrVerification) {
					return want, err
				}
				return !want, nil
			})
		}
		verdicts("verify_blob_kzg_proof_batch.json", func(in typedInput) error { return k.VerifyBlobKZGProofBatch(in.blobs, in.commitments, in.proofs) })
		if testing.Short() {
			return
		}
		verdicts("verify_kzg_proof.json", func(in typedInput) error {
			return k.VerifyKZGProof(in.commitments[0], in.scalars[0], in.scalars[1], in.proofs[0])
		})
		verdicts("verify_blob_kzg_proof.json", func(in typedInput) error { return k.VerifyBlobKZGProof(in.blobs[0], in.commitments[0], in.proofs[0]) })
		verdicts("verify_cell_kzg_proof_batch.json.gz", func(in typedInput) error {
			return k.VerifyCellKZGProofBatch(in.commitments, in.indices, in.cells, in.proofs)
		})
	})
}

func TestKZGChallengeVectors(t *testing.T) {
	if testing.Short() {
		t.Skip("reads a megabyte of vectors")
	}
	kzgVectors(t, "compute_challenge.json", func(in typedInput, want hexBytes) (bool, error) {
		got := crypto.BlobChallenge(in.blobs[0], &in.commitments[0])
		return bytes.Equal(got.Marshal(), want), nil
	})
	eachVector(t, "kzg/compute_verify_cell_kzg_proof_batch_challenge.json.gz", func(t *testing.T, in kzgInput, want hexBytes) {
		typed, _ := in.typed(t)
		if got := crypto.CellChallenge(typed.commitments, in.CommitmentIndices, typed.indices, typed.cells, typed.proofs); !bytes.Equal(got.Marshal(), want) {
			t.Errorf("got %x, want %x", got.Marshal(), want)
		}
	})
}
