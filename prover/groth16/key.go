package groth16

import (
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc"
	gnark "github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/constraint"

	"github.com/kiln/kiln/prover/internal/curves"
	"github.com/kiln/kiln/tensor"
)

// key is a circuit and a proving key that fits it.
type key[V ~[]S, S, P1, P2 comparable] struct {
	*curves.Curve[S, P1, P2]
	ccs        constraint.ConstraintSystem
	solutionOf func(any) *solution[V]
	export     func(*proof[P1, P2]) gnark.Proof

	n              int // the size of the domain
	alpha          P1
	beta, delta    P2
	a, k, z        *curves.Bases[P1, S]
	b              *curves.Bases[P2, S]
	notInA, notInB []bool // by wire
	notInK         []bool

	commitments      constraint.Groth16Commitments
	basis, knowledge []*curves.Bases[P1, S] // of each commitment, and of its proof
}

// set fails unless pk has the sizes and the wires that the circuit wants.
func (k *key[V, S, P1, P2]) set(system *constraint.System, root S, pk provingKey[P1, P2]) error {
	var ok bool
	k.commitments, ok = system.CommitmentInfo.(constraint.Groth16Commitments)
	if !ok || system.Type != constraint.SystemR1CS {
		return fmt.Errorf("ccs: want a circuit compiled with r1cs.NewBuilder: %w", tensor.ErrArgument)
	}
	k.n = max(int(pk.size), int(ecc.NextPowerOfTwo(uint64(system.GetNbConstraints())))) // a ceremony's may be larger than it need be
	k.notInA, k.notInB, k.notInK = absentWires(system, k.commitments)
	wires := len(k.notInA)
	sizes := []curves.Size{
		{What: "the size of the domain", Got: int(pk.size), Want: k.n},
		{What: "wires", Got: len(pk.infinityA), Want: wires},
		{What: "points in G1.A", Got: len(pk.g1.A), Want: wires - count(k.notInA)},
		{What: "points in G1.B", Got: len(pk.g1.B), Want: wires - count(k.notInB)},
		{What: "points in G2.B", Got: len(pk.g2.B), Want: wires - count(k.notInB)},
		{What: "points in G1.K", Got: len(pk.g1.K), Want: wires - count(k.notInK)},
		{What: "points in G1.Z", Got: len(pk.g1.Z), Want: k.n - 1},
		{What: "commitments", Got: len(pk.commitments), Want: len(k.commitments)},
	}
	for i, c := range pk.commitments[:min(len(pk.commitments), len(k.commitments))] {
		for _, points := range [][]P1{c.Basis, c.BasisExpSigma} {
			sizes = append(sizes, curves.Size{What: "committed wires", Got: len(points), Want: len(k.commitments[i].PrivateCommitted)})
		}
		k.basis, k.knowledge = append(k.basis, k.G1.Bases(c.Basis)), append(k.knowledge, k.G1.Bases(c.BasisExpSigma))
	}
	if err := curves.CheckSizes(sizes...); err != nil {
		return err
	}
	if !slices.Equal(pk.infinityA, k.notInA) || !slices.Equal(pk.infinityB, k.notInB) {
		return curves.Mismatch("the wires in A and B", "some", "others")
	}
	if want, err := k.Fr.RootOfOrder(pk.size); err != nil || root != want {
		return curves.Mismatch("the domain's root of unity", "another", "gnark-crypto's")
	}
	k.alpha, k.beta, k.delta = pk.g1.Alpha, pk.g2.Beta, pk.g2.Delta
	k.a, k.k, k.z, k.b = k.G1.Bases(pk.g1.A), k.G1.Bases(pk.g1.K), k.G1.Bases(pk.g1.Z), k.G2.Bases(pk.g2.B)
	return nil
}

// absentWires returns the wires that no constraint has on its left, and on its right, and those
// that the verifier accounts for: public wires, commitments, and what they commit to.
func absentWires(system *constraint.System, commitments constraint.Groth16Commitments) (a, b, k []bool) {
	internal, secret, public := system.GetNbVariables()
	a = slices.Repeat([]bool{true}, internal+secret+public)
	b, k = slices.Clone(a), make([]bool, len(a))
	mark := func(absent []bool, side constraint.LinearExpression) {
		for _, term := range side {
			if term.CoeffID() != constraint.CoeffIdZero {
				absent[term.WireID()] = false
			}
		}
	}
	rows := system.GetR1CIterator()
	for row := rows.Next(); row != nil; row = rows.Next() {
		mark(a, row.L)
		mark(b, row.R)
	}
	for wire := range public {
		k[wire] = true
	}
	for _, c := range commitments {
		k[c.CommitmentIndex] = true
		for _, wire := range c.PrivateCommitted {
			k[wire] = true
		}
	}
	return a, b, k
}

func (k *key[V, S, P1, P2]) prepare(s *tensor.Session) error {
	for _, bases := range slices.Concat(k.basis, k.knowledge, []*curves.Bases[P1, S]{k.a, k.k, k.z}) {
		if err := bases.Prepare(s); err != nil {
			return err
		}
	}
	return k.b.Prepare(s)
}
