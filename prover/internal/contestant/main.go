// Contestant is both sides of the benchmark's suite prover. It is here because gnark needs an older gnark-crypto than that module has.
//
//	contestant setup SCHEME CURVE CIRCUIT        writes a circuit, its keys and a witness to the working directory, unless it has that circuit's
//	contestant SIDE SCHEME CURVE JOB             follows the protocol of bench's type peer
//	contestant SIDE SCHEME CURVE JOB once        does the job once
//
// A circuit is sha256, or the logarithm of a chain's constraints. A side is gnark, kiln or prepared, and a job is prove or load.
// The result is "valid" if gnark accepts the last proof, or one made with the last key that was loaded.
package main

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log"
	"os"
	"runtime"
	"runtime/debug"
	"strconv"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/frontend"
	gnarkio "github.com/consensys/gnark/io"
	"github.com/consensys/gnark/logger"

	"github.com/kiln/kiln/internal/testing/turns"
	"github.com/kiln/kiln/prover/internal/circuits"
	"github.com/kiln/kiln/prover/internal/circuits/gadgets"
	"github.com/kiln/kiln/prover/internal/schemes"
	"github.com/kiln/kiln/tensor"
)

func main() {
	if len(os.Args) < 5 {
		log.Fatal("usage: contestant setup|gnark|kiln|prepared SCHEME CURVE CIRCUIT|JOB [once]")
	}
	if n, err := strconv.Atoi(os.Getenv("OMP_NUM_THREADS")); err == nil {
		runtime.GOMAXPROCS(n)
	}
	logger.Disable()
	side, scheme, curve := os.Args[1], schemes.Groth16, must(ecc.IDFromString(os.Args[3]))
	if os.Args[2] == schemes.PLONK.Name {
		scheme = schemes.PLONK
	}
	if side == "setup" {
		setup(scheme, curve, os.Args[4])
		return
	}
	call, result := contest(side, scheme, curve, os.Args[4])
	call()
	if len(os.Args) == 5 {
		check(turns.Serve(side, call, result))
	}
}

func setup(scheme *schemes.Scheme, curve ecc.ID, circuit string) {
	c := gadgets.SHA256(40)
	if log2, err := strconv.Atoi(circuit); err == nil {
		steps := 1<<log2 - 8
		if scheme == schemes.PLONK {
			steps /= 2
		}
		c = circuits.Chain(curve, steps, 1)
	}
	ccs := must(frontend.Compile(curve.ScalarField(), scheme.Builder, c.Circuit))
	compiled := bytesOf(ccs.WriteTo)
	if old, err := os.ReadFile("ccs"); err == nil && bytes.Equal(old, compiled) {
		return
	}
	check(os.RemoveAll("ccs")) // it is written last, and so vouches for the rest
	pk, vk, err := scheme.Setup(ccs)
	check(err)
	for name, write := range map[string]func(io.Writer) (int64, error){
		"pk": pk.WriteTo, "raw": pk.WriteRawTo, "vk": vk.WriteTo,
		"witness": must(frontend.NewWitness(c.Assignment, curve.ScalarField())).WriteTo,
	} {
		check(os.WriteFile(name, bytesOf(write), 0o600))
	}
	check(os.WriteFile("ccs", compiled, 0o600))
}

func bytesOf(write func(io.Writer) (int64, error)) []byte {
	var data bytes.Buffer
	must(write(&data))
	return data.Bytes()
}

func read(name string, from func(io.Reader) (int64, error)) {
	f := must(os.Open(name))
	defer f.Close()
	must(from(bufio.NewReaderSize(f, 1<<20)))
}

func contest(side string, scheme *schemes.Scheme, curve ecc.ID, job string) (call func(), result func() []byte) {
	s := must(tensor.NewSession(tensor.RequireBackend(tensor.CPU)))
	ccs, w := scheme.NewSystem(curve), must(witness.New(curve.ScalarField()))
	pk, vk := scheme.NewKeys(curve)
	read("ccs", ccs.ReadFrom)
	read("witness", w.ReadFrom)
	read("vk", vk.ReadFrom)
	var proof schemes.Stored
	result = func() []byte {
		if proof == nil {
			proof = must(scheme.Prove(s, ccs, pk, w))
		}
		check(scheme.Verify(proof, vk, must(w.Public())))
		return []byte("valid")
	}
	if job == "load" {
		file := must(os.ReadFile("pk"))
		if side == "gnark" {
			return func() { pk, _ = scheme.NewKeys(curve); must(pk.ReadFrom(bytes.NewReader(file))) }, result
		}
		return func() { pk = must(scheme.Read(s, curve, bytes.NewReader(file))) }, result
	}
	read("raw", pk.(gnarkio.UnsafeReaderFrom).UnsafeReadFrom)
	debug.FreeOSMemory()
	switch side {
	case "gnark":
		return func() { proof = must(scheme.GnarkProve(ccs, pk, w)) }, result
	case "prepared":
		prove := must(scheme.Prepare(s, ccs, pk))
		return func() { proof = must(prove(context.Background(), w)) }, result
	}
	return func() { proof = must(scheme.Prove(s, ccs, pk, w)) }, result
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}
