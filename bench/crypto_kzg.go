package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"time"

	goethkzg "github.com/crate-crypto/go-eth-kzg"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// kzgData is the arguments of a case.
type kzgData struct {
	blobs       []*goethkzg.Blob
	commitments []goethkzg.KZGCommitment
	proofs      []goethkzg.KZGProof
	cells       []*goethkzg.Cell
	indices     []uint64
}

func pointees[T any](pointers []*T) (values []T) {
	for _, p := range pointers {
		values = append(values, *p)
	}
	return values
}

func (d kzgData) files() map[string]tensor.Array {
	return map[string]tensor.Array{
		"blobs": rawArray(pointees(d.blobs)), "commitments": rawArray(d.commitments), "proofs": rawArray(d.proofs),
		"cells": rawArray(pointees(d.cells)), "indices": rawArray(d.indices),
	}
}

func cellsAndProofs(cells [goethkzg.CellsPerExtBlob]*goethkzg.Cell, proofs [goethkzg.CellsPerExtBlob]goethkzg.KZGProof, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	data := make([]byte, 0, len(cells)*(goethkzg.BytesPerCell+goethkzg.CompressedG1Size))
	for _, cell := range cells {
		data = append(data, cell[:]...)
	}
	return append(data, mem.Cast[byte](proofs[:])...), nil
}

func (b *cryptoBench) kzg(ctx context.Context) error {
	k := b.c.KZG()
	var batch kzgData
	for range 16 {
		blob := goethkzg.SerializePoly(b.scalars(goethkzg.ScalarsPerBlob))
		commitment, err := k.BlobToKZGCommitment(blob, 0)
		if err != nil {
			return err
		}
		proof, err := k.ComputeBlobKZGProof(blob, commitment, 0)
		if err != nil {
			return err
		}
		batch.blobs, batch.commitments, batch.proofs = append(batch.blobs, blob), append(batch.commitments, commitment), append(batch.proofs, proof)
	}
	blob := batch.blobs[0]
	cells, proofs, err := k.ComputeCellsAndKZGProofs(blob, 0)
	if err != nil {
		return err
	}
	all := kzgData{commitments: slices.Repeat(batch.commitments[:1], len(cells)), proofs: proofs[:], cells: cells[:]}
	var half kzgData
	for i := range uint64(len(cells)) {
		if all.indices = append(all.indices, i); i%2 == 1 {
			half.indices, half.cells = append(half.indices, i), append(half.cells, cells[i])
		}
	}
	// A blob's scalar takes a product to decode, and two to evaluate or divide.
	const evaluation = 3 * goethkzg.ScalarsPerBlob * scalarProduct
	commitment, transform := msmProducts(goethkzg.ScalarsPerBlob, true), butterflies(1, 2*goethkzg.ScalarsPerBlob)*scalarProduct
	for _, c := range []struct {
		contest
		job    string
		rounds int
	}{
		{verifying("verify 128 cells", baseField(openingProducts(128, 1, 64)), all.files(), cells[len(cells)-1][:], func() error {
			return k.VerifyCellKZGProofBatch(all.commitments, all.indices, all.cells, all.proofs)
		}), "verify-cells", 5},
		{verifying("verify 16 blobs", baseField(openingProducts(16, 16, 1)+16*evaluation), batch.files(), batch.blobs[15][:], func() error {
			return k.VerifyBlobKZGProofBatch(batch.blobs, batch.commitments, batch.proofs)
		}), "verify-blobs", 5},
		{producing("recover cells and proofs from half", baseField(cellProofProducts()+4*transform), half.files(), func() ([]byte, error) {
			return cellsAndProofs(k.RecoverCellsAndComputeKZGProofs(half.indices, half.cells, 0))
		}), "recover", 3},
		{producing("cells and proofs", baseField(cellProofProducts()+2*transform), batch.files(), func() ([]byte, error) { return cellsAndProofs(k.ComputeCellsAndKZGProofs(blob, 0)) }), "cells", 3},
		{producing("blob proof", baseField(commitment+2*evaluation), batch.files(), func() ([]byte, error) {
			proof, err := k.ComputeBlobKZGProof(blob, batch.commitments[0], 0)
			return proof[:], err
		}), "prove", 5},
		{producing("blob commitment", baseField(commitment), batch.files(), func() ([]byte, error) {
			commitment, err := k.BlobToKZGCommitment(blob, 0)
			return commitment[:], err
		}), "commit", 5},
	} {
		if err := b.race(ctx, c.contest, c.rounds, c.job, "go-eth-kzg", "c-kzg"); err != nil {
			return err
		}
	}
	return b.kzgSetup(ctx, batch)
}

// kzgSetup times fresh processes. Each makes a commitment
// and a blob's cells, which leaves no part of kiln's setup unprepared but a verifier's
// 66 points.
func (b *cryptoBench) kzgSetup(ctx context.Context, data kzgData) error {
	const name = "load the setup, then a commitment and cells"
	if !b.wants(name) {
		return nil
	}
	if err := b.writeInputs(data.files()); err != nil {
		return err
	}
	var seconds [2]float64
	var results [2]string
	for i, library := range []string{"kiln", "go-eth-kzg"} {
		cmd := exec.CommandContext(ctx, b.program, library, "setup", "once")
		cmd.Dir, cmd.Env = b.scratch, peerEnvironment(os.Environ(), b.threads)
		start := time.Now()
		result, err := output(cmd)
		if err != nil {
			return fmt.Errorf("setup: %w", err)
		}
		seconds[i], results[i] = time.Since(start).Seconds(), result
	}
	return b.report.addComparison(comparison{
		Case: name, KilnSeconds: seconds[0], Peer: "go-eth-kzg", PeerSeconds: seconds[1],
		Ratio: seconds[1] / seconds[0], Checked: results[0] != "" && results[0] == results[1],
	})
}
