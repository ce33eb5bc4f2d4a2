package main

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"

	goethkzg "github.com/crate-crypto/go-eth-kzg"

	"github.com/kiln/kiln/crypto"
)

type kzgCommand struct {
	Commit      kzgCommitCommand      `cmd:"" help:"Print a blob's commitment and versioned hash."`
	Prove       kzgProveCommand       `cmd:"" help:"Print a blob's commitment and proof, or the proof of one value."`
	Verify      kzgVerifyCommand      `cmd:"" help:"Verify a blob against its commitment and proof."`
	VerifyPoint kzgVerifyPointCommand `cmd:"" help:"Verify the proof of one value."`
	Cells       kzgCellsCommand       `cmd:"" help:"Compute a blob's 128 cells and their proofs."`
	VerifyCells kzgVerifyCellsCommand `cmd:"" help:"Verify a file of cells."`
	Recover     kzgRecoverCommand     `cmd:"" help:"Recover all cells, and the blob, from at least half."`
}

// maxKZGFile is far more than a blob or its cells take in any text.
const maxKZGFile = 16 << 20

// blobFile is the argument that names a blob.
type blobFile struct {
	Blob string `arg:"" placeholder:"BLOB" help:"A file of 131072 bytes, raw or in hex."`
}

// open returns the blob, and the session's KZG.
func (b blobFile) open(e *environment) (*crypto.KZG, *goethkzg.Blob, error) {
	data, err := readBounded(b.Blob, maxKZGFile)
	if err != nil {
		return nil, nil, err
	}
	blob, err := parseBlob(data)
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", b.Blob, err)
	}
	c, err := e.crypto()
	return c.KZG(), blob, err
}

// parseBlob takes whatever reads as hex for hex, so that half a blob in hex cannot
// pass for a raw one.
func parseBlob(data []byte) (*goethkzg.Blob, error) {
	blob := new(goethkzg.Blob)
	var decoded hexText
	text, err := io.ReadAll(asUTF8(data))
	if err == nil {
		err = decoded.UnmarshalText(text)
	}
	switch {
	case err == nil:
		return blob, decoded.copyTo(blob[:], "the blob in hex")
	case len(data) != len(blob) || isHexText(text):
		return nil, fmt.Errorf("the file has %d bytes, where a raw blob has %d, and as hex: %w", len(data), len(blob), err)
	}
	copy(blob[:], data)
	return blob, nil
}

// isHexText reports whether text has only what a file of hex may have.
func isHexText(text []byte) bool {
	return len(bytes.TrimLeft(text, "0123456789abcdefABCDEFxX \t\r\n")) == 0
}

// reportHex prints pairs of a name and a value.
func (e *environment) reportHex(names []string, values ...hexText) error {
	object := map[string]hexText{}
	for i, name := range names {
		object[name] = values[i]
	}
	return e.report(object, func(w io.Writer) {
		for i, name := range names {
			fmt.Fprintf(w, "%s\t%v\n", name, values[i])
		}
	})
}

// reportVerdict prints whether well-formed input verified.
func (e *environment) reportVerdict(verdict error) error {
	word := "valid"
	if errors.Is(verdict, crypto.ErrVerification) {
		word, verdict = "invalid", fmt.Errorf("%w: the proof does not verify", errCheckFailed)
	} else if verdict != nil {
		return verdict
	}
	return cmp.Or(e.report(map[string]bool{"valid": verdict == nil}, func(w io.Writer) { fmt.Fprintln(w, word) }), verdict)
}

type kzgCommitCommand struct{ blobFile }

func (c *kzgCommitCommand) Run(e *environment) error {
	k, blob, err := c.open(e)
	if err != nil {
		return err
	}
	commitment, err := k.BlobToKZGCommitment(blob, 0)
	if err != nil {
		return err
	}
	hash := sha256.Sum256(commitment[:])
	hash[0] = 1 // EIP-4844's version
	return e.reportHex([]string{"commitment", "versioned_hash"}, commitment[:], hash[:])
}

type kzgProveCommand struct {
	blobFile
	At *hexText `placeholder:"POINT" help:"Prove the polynomial's value at these 32 bytes of hex."`
}

func (c *kzgProveCommand) Run(e *environment) error {
	k, blob, err := c.open(e)
	if err != nil {
		return err
	}
	commitment, err := k.BlobToKZGCommitment(blob, 0)
	if err != nil {
		return err
	}
	if c.At == nil {
		proof, err := k.ComputeBlobKZGProof(blob, commitment, 0)
		if err != nil {
			return err
		}
		return e.reportHex([]string{"commitment", "proof"}, commitment[:], proof[:])
	}
	var point goethkzg.Scalar
	if err := c.At.copyTo(point[:], "--at"); err != nil {
		return err
	}
	proof, value, err := k.ComputeKZGProof(blob, point, 0)
	if err != nil {
		return err
	}
	return e.reportHex([]string{"commitment", "point", "value", "proof"}, commitment[:], point[:], value[:], proof[:])
}

type kzgVerifyCommand struct {
	blobFile
	Commitment hexText `arg:"" help:"48 bytes of hex."`
	Proof      hexText `arg:"" help:"48 bytes of hex."`
}

func (c *kzgVerifyCommand) Run(e *environment) error {
	var commitment goethkzg.KZGCommitment
	var proof goethkzg.KZGProof
	k, blob, err := c.open(e)
	if err := cmp.Or(err, c.Commitment.copyTo(commitment[:], "commitment"), c.Proof.copyTo(proof[:], "proof")); err != nil {
		return err
	}
	return e.reportVerdict(k.VerifyBlobKZGProof(blob, commitment, proof))
}

type kzgVerifyPointCommand struct {
	Commitment hexText `arg:"" help:"48 bytes of hex."`
	Point      hexText `arg:"" help:"32 bytes of hex."`
	Value      hexText `arg:"" help:"32 bytes of hex."`
	Proof      hexText `arg:"" help:"48 bytes of hex."`
}

func (c *kzgVerifyPointCommand) Run(e *environment) error {
	var commitment goethkzg.KZGCommitment
	var point, value goethkzg.Scalar
	var proof goethkzg.KZGProof
	cr, err := e.crypto()
	if err := cmp.Or(err, c.Commitment.copyTo(commitment[:], "commitment"), c.Point.copyTo(point[:], "point"),
		c.Value.copyTo(value[:], "value"), c.Proof.copyTo(proof[:], "proof")); err != nil {
		return err
	}
	return e.reportVerdict(cr.KZG().VerifyKZGProof(commitment, point, value, proof))
}
