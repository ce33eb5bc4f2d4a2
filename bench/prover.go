package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
)

// proverSuite times whole proofs, solver included, and what they are made of. gnark's Setup is slow, so its keys are kept in the cache.
func proverSuite(ctx context.Context, b *bench) error {
	program := filepath.Join(b.scratch, "contestant")
	if _, err := output(exec.CommandContext(ctx, "go", "build", "-C", filepath.Join(repository, "prover"), "-o", program, "./internal/contestant")); err != nil {
		return err
	}
	long := *b
	long.schedule.rounds, long.schedule.long = 3, true
	for _, scheme := range []string{"Groth16", "PLONK"} {
		for _, c := range []struct{ name, curve, circuit string }{
			{"BN254, 2^17", "bn254", "17"}, {"BLS12-381, 2^17", "bls12_381", "17"}, {"BN254, SHA-256", "bn254", "sha256"}, {"BN254, 2^20", "bn254", "20"},
		} {
			dir, err := cacheDir("gnark", scheme+"-"+c.curve+"-"+c.circuit)
			if err != nil {
				return err
			}
			command := func(side string, more ...string) []string {
				return append([]string{"env", "-C", dir, fmt.Sprint("OMP_NUM_THREADS=", b.threads), program, side, scheme, c.curve}, more...)
			}
			if err := long.proofs(ctx, scheme+", "+c.name, c.circuit, command); err != nil {
				return err
			}
		}
	}
	return proofParts(ctx, b)
}

// proofs runs the cases of one circuit.
func (b *bench) proofs(ctx context.Context, name, circuit string, command func(side string, more ...string) []string) error {
	race := func(what, side, job string) contest {
		return contest{
			name: name + ": " + what, kiln: command(side, job), peers: [][]string{command("gnark", job)},
			check: func(result []byte) error { return sameBytes(result, []byte("valid")) },
		}
	}
	contests := []contest{race("a proof", "kiln", "prove"), race("with a prepared key", "prepared", "prove"), race("loading the key", "kiln", "load")}
	memory := name + ": peak memory of a process, over gnark's"
	if b.serial || !b.wants(memory) && !slices.ContainsFunc(contests, func(c contest) bool { return b.wants(c.name) }) {
		return nil
	}
	setup := command("setup", circuit)
	if _, err := output(exec.CommandContext(ctx, setup[0], setup[1:]...)); err != nil {
		return err
	}
	for _, c := range contests {
		if _, err := b.compare(ctx, c); err != nil {
			return err
		}
	}
	if !b.wants(memory) {
		return nil
	}
	var peaks [2]float64
	for i, side := range []string{"kiln", "gnark"} {
		var err error
		peaks[i], err = peakMemory(ctx, command(side, "prove", "once")...)
		if err != nil {
			return err
		}
	}
	return b.report.addFigure(memory, peaks[0]/peaks[1], "×")
}
