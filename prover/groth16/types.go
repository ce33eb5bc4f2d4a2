package groth16

import (
	"fmt"
	"io"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	"github.com/consensys/gnark-crypto/ecc/bn254"
	bnfr "github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/consensys/gnark/backend"
	gnark "github.com/consensys/gnark/backend/groth16"
	blsgroth "github.com/consensys/gnark/backend/groth16/bls12-381"
	bngroth "github.com/consensys/gnark/backend/groth16/bn254"
	"github.com/consensys/gnark/backend/witness"
	"github.com/consensys/gnark/constraint"
	blscs "github.com/consensys/gnark/constraint/bls12-381"
	bncs "github.com/consensys/gnark/constraint/bn254"

	"github.com/kiln/kiln/prover/internal/curves"
	"github.com/kiln/kiln/tensor"
)

// gnark has a type of key, proof and solution for each curve. These have the same fields, for any.
type (
	pointsG1[P any] = struct {
		Alpha, Beta, Delta P
		A, B, Z, K         []P
	}
	pointsG2[P any] = struct {
		Beta, Delta P
		B           []P
	}
	commitmentKey[P any] = struct{ Basis, BasisExpSigma []P }

	provingKey[P1, P2 any] struct {
		size                 uint64 // of the domain
		g1                   pointsG1[P1]
		g2                   pointsG2[P2]
		infinityA, infinityB []bool // the wires that A and B leave out
		commitments          []commitmentKey[P1]
	}
	proof[P1, P2 any] struct {
		Ar, Krs       P1
		Bs            P2
		Commitments   []P1
		CommitmentPok P1
	}
	// solution is the wires, and the three sides of each constraint.
	solution[V any] = struct{ W, A, B, C V }
)

// anyKey is a [key] of either curve.
type anyKey interface {
	prepare(s *tensor.Session) error
	prove(s *tensor.Session, w witness.Witness, opts []backend.ProverOption) (gnark.Proof, error)
}

func newKey(ccs constraint.ConstraintSystem, pk gnark.ProvingKey) (anyKey, error) {
	if curves.IsNil(pk) {
		return nil, curves.Unsupported("pk", nil)
	}
	switch pk := pk.(type) {
	case keyPair:
		k, err := newKey(ccs, pk.ProvingKey)
		if err == nil && (curves.IsNil(pk.vk) || pk.vk.CurveID() != pk.CurveID()) {
			err = fmt.Errorf("vk: want a key of %v: %w", pk.CurveID(), tensor.ErrArgument)
		}
		return checkedKey{k, pk.vk}, err
	case *bngroth.ProvingKey:
		system, err := curves.System[*bncs.R1CS](ccs, pk.CurveID())
		if err != nil {
			return nil, err
		}
		k := &key[bnfr.Vector, bnfr.Element, bn254.G1Affine, bn254.G2Affine]{
			Curve: curves.BN254, ccs: ccs,
			solutionOf: func(s any) *solution[bnfr.Vector] { return (*solution[bnfr.Vector])(s.(*bncs.R1CSSolution)) },
			export:     func(p *proof[bn254.G1Affine, bn254.G2Affine]) gnark.Proof { return (*bngroth.Proof)(p) },
		}
		return k, k.set(&system.System, pk.Domain.Generator, provingKey[bn254.G1Affine, bn254.G2Affine]{
			pk.Domain.Cardinality, pk.G1, pk.G2, pk.InfinityA, pk.InfinityB, plainKeys[bn254.G1Affine](pk.CommitmentKeys),
		})
	case *blsgroth.ProvingKey:
		system, err := curves.System[*blscs.R1CS](ccs, pk.CurveID())
		if err != nil {
			return nil, err
		}
		k := &key[blsfr.Vector, blsfr.Element, bls12381.G1Affine, bls12381.G2Affine]{
			Curve: curves.BLS12381, ccs: ccs,
			solutionOf: func(s any) *solution[blsfr.Vector] { return (*solution[blsfr.Vector])(s.(*blscs.R1CSSolution)) },
			export:     func(p *proof[bls12381.G1Affine, bls12381.G2Affine]) gnark.Proof { return (*blsgroth.Proof)(p) },
		}
		return k, k.set(&system.System, pk.Domain.Generator, provingKey[bls12381.G1Affine, bls12381.G2Affine]{
			pk.Domain.Cardinality, pk.G1, pk.G2, pk.InfinityA, pk.InfinityB, plainKeys[bls12381.G1Affine](pk.CommitmentKeys),
		})
	}
	return nil, curves.Unsupported("pk", fmt.Sprintf("a key of %v", pk.CurveID()))
}

func plainKeys[P any, K ~commitmentKey[P]](keys []K) (plain []commitmentKey[P]) {
	for _, k := range keys {
		plain = append(plain, k)
	}
	return plain
}

func readBN254(s *tensor.Session, r io.Reader) (gnark.ProvingKey, error) {
	pk := new(bngroth.ProvingKey)
	k, err := readKey(curves.BN254.NewReader(s, r), curves.BN254.Fr, &pk.Domain, &pk.CommitmentKeys)
	pk.G1, pk.G2, pk.InfinityA, pk.InfinityB = k.g1, k.g2, k.infinityA, k.infinityB
	pk.NbInfinityA, pk.NbInfinityB = uint64(count(k.infinityA)), uint64(count(k.infinityB))
	return pk, err
}

func readBLS12381(s *tensor.Session, r io.Reader) (gnark.ProvingKey, error) {
	pk := new(blsgroth.ProvingKey)
	k, err := readKey(curves.BLS12381.NewReader(s, r), curves.BLS12381.Fr, &pk.Domain, &pk.CommitmentKeys)
	pk.G1, pk.G2, pk.InfinityA, pk.InfinityB = k.g1, k.g2, k.infinityA, k.infinityB
	pk.NbInfinityA, pk.NbInfinityB = uint64(count(k.infinityA)), uint64(count(k.infinityB))
	return pk, err
}
