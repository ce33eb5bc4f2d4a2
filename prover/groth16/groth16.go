// Package groth16 makes gnark's Groth16 proofs on BN254 and BLS12-381, on any of kiln's back ends.
// Circuits, keys, witnesses, options and proofs are gnark's own, and so are Setup and Verify.
//
// It has not been audited, and its time and memory accesses depend on the witness.
package groth16

import (
	"context"
	"fmt"
	"io"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark/backend"
	gnark "github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/prover/internal/curves"
	"github.com/kiln/kiln/tensor"
)

// Prove takes the place of gnark's, and runs on [tensor.DefaultSession].
//
// A witness that does not satisfy the circuit gives gnark's error. A key of another curve, or of
// a circuit with other wires or sizes, gives [tensor.ErrArgument]. To tell any other circuit's
// key, see [WithVerifyingKey]. The key's points are trusted.
func Prove(ccs constraint.ConstraintSystem, pk gnark.ProvingKey, w witness.Witness, opts ...backend.ProverOption) (gnark.Proof, error) {
	return ProveOn(tensor.DefaultSession(), ccs, pk, w, opts...)
}

// ProveOn is [Prove] with a session's back end, threads, context and memory limit.
func ProveOn(s *tensor.Session, ccs constraint.ConstraintSystem, pk gnark.ProvingKey, w witness.Witness, opts ...backend.ProverOption) (gnark.Proof, error) {
	k, err := newKey(ccs, pk)
	if err != nil {
		return nil, fault.In("groth16.Prove", err)
	}
	return k.prove(s, w, opts)
}

// PreparedKey is a circuit and its key, checked once and in the form that its session reads fastest.
// On a GPU it stays on the device. It belongs to the session's scope.
type PreparedKey struct {
	scope *tensor.Session
	key   anyKey
}

// Prepare returns a key for many proofs. It keeps ccs, and needs pk no longer.
func Prepare(s *tensor.Session, ccs constraint.ConstraintSystem, pk gnark.ProvingKey) (*PreparedKey, error) {
	k, err := newKey(ccs, pk)
	if err != nil {
		return nil, fault.In("groth16.Prepare", err)
	}
	p := &PreparedKey{s.Scope(), k}
	if err := k.prepare(p.scope); err != nil {
		p.Close()
		return nil, fault.In("groth16.Prepare", err)
	}
	return p, nil
}

// Prove is like the function [Prove]. It is safe for concurrent use if gnark's solver is for the circuit.
func (p *PreparedKey) Prove(ctx context.Context, w witness.Witness, opts ...backend.ProverOption) (gnark.Proof, error) {
	if p == nil || p.key == nil {
		return nil, fault.In("groth16.Prove", fmt.Errorf("the key is not from Prepare: %w", tensor.ErrArgument))
	}
	return p.key.prove(p.scope.WithContext(ctx), w, opts)
}

// Close gives the session its memory back.
func (p *PreparedKey) Close() {
	if p != nil {
		_ = p.scope.Close() // a scope's has no error
	}
}

// ReadProvingKey reads what a key's WriteTo or WriteRawTo wrote, and no more. It checks every point, as
// [github.com/kiln/kiln/crypto.Group.ReadPoints] does. A cut file gives [io.ErrUnexpectedEOF].
func ReadProvingKey(s *tensor.Session, curve ecc.ID, r io.Reader) (pk gnark.ProvingKey, err error) {
	switch curve {
	case ecc.BN254:
		pk, err = readBN254(s, r)
	case ecc.BLS12_381:
		pk, err = readBLS12381(s, r)
	default:
		err = curves.Unsupported("curve", fmt.Sprintf("the ID %d", curve))
	}
	if err != nil {
		return nil, fault.In("groth16.ReadProvingKey", err)
	}
	return pk, nil
}
