package plonk

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/consensys/gnark-crypto/ecc"
	gnark "github.com/consensys/gnark/backend/plonk"
	"github.com/consensys/gnark/constraint"

	"github.com/kiln/kiln/prover/internal/curves"
	"github.com/kiln/kiln/tensor"
)

// The circuit's own polynomials, in the order in which the transcript takes their commitments.
const (
	permutation1 = iota
	permutation2
	permutation3
	selectorL
	selectorR
	selectorM
	selectorO
	selectorK
	selectorQcp // the first of one for each commitment
)

// extraPowers is how many more coefficients than rows a blinded polynomial may have.
const extraPowers = 3

// key is a circuit and a proving key of its size.
type key[V ~[]S, S, P comparable] struct {
	fr           *curves.Field[S]
	g1           *curves.Group[P, S]
	ccs          constraint.ConstraintSystem
	system       *constraint.System
	coefficients []S
	vk           gnark.VerifyingKey
	digests      []P // of the circuit's polynomials
	solutionOf   func(any) *solution[V]
	export       func(*proof[S, P]) gnark.Proof

	n, public        int // rows in all, and those that come first and hold the public inputs
	root             S
	commitments      constraint.PlonkCommitments
	powers, lagrange *curves.Bases[P, S]
	low, high        [extraPowers]P // of powers, from 0 and from n
	prepared         *circuit[S]
}

func (k *key[V, S, P]) set(size, public uint64, powers, lagrange []P) (err error) {
	var ok bool
	k.commitments, ok = k.system.CommitmentInfo.(constraint.PlonkCommitments)
	if !ok || k.system.Type != constraint.SystemSparseR1CS {
		return fmt.Errorf("ccs: want a circuit compiled with scs.NewBuilder: %w", tensor.ErrArgument)
	}
	k.public = k.system.GetNbPublicVariables()
	k.n = max(int(ecc.NextPowerOfTwo(uint64(k.public+k.system.GetNbConstraints()))), 2)
	k.root, err = k.fr.RootOfOrder(uint64(k.n))
	if err := cmp.Or(err, curves.CheckSizes(
		curves.Size{What: "the size of the domain", Got: int(size), Want: k.n},
		curves.Size{What: "public inputs", Got: int(public), Want: k.public},
		curves.Size{What: "commitments", Got: len(k.digests) - selectorQcp, Want: len(k.commitments)},
		curves.Size{What: "points in Kzg", Got: min(len(powers), k.n+extraPowers), Want: k.n + extraPowers},
		curves.Size{What: "points in KzgLagrange", Got: len(lagrange), Want: k.n},
	)); err != nil {
		return err
	}
	k.powers, k.lagrange = k.g1.Bases(powers[:k.n+extraPowers]), k.g1.Bases(lagrange)
	k.low, k.high = [extraPowers]P(powers), [extraPowers]P(powers[k.n:])
	return nil
}

func (k *key[V, S, P]) prepare(s *tensor.Session) error {
	a := newAlgebra(s, k.fr, k.n, k.root)
	k.prepared = k.newCircuit(a)
	for _, shift := range a.cosets() {
		c := a.newCoset(shift)
		for i, p := range k.prepared.polynomials {
			if i != selectorK {
				c.kept[i] = c.evaluate(p)
				a.fail(c.kept[i].Err())
			}
		}
		k.prepared.cosets = append(k.prepared.cosets, c)
	}
	return cmp.Or(a.err, k.powers.Prepare(s), k.lagrange.Prepare(s))
}

// circuit is what a proof needs of the constraints.
type circuit[S comparable] struct {
	polynomials [][]S
	// sigma is the copy constraints' permutation of the wires: all the left ones, the right ones, and the outputs.
	sigma  []uint32
	labels labels[S]
	cosets []*coset[S] // in a prepared key
}

// newCircuit lays out the rows as gnark's Setup does: one for each public input, the constraints, and empty ones.
func (k *key[V, S, P]) newCircuit(a *algebra[S]) *circuit[S] {
	columns, n := make([][]S, len(k.digests)), k.n
	for i := range columns {
		columns[i] = make([]S, n)
	}
	variables := make([]uint32, 3*n) // a wire that is not used has variable 0
	for row := range k.public {
		columns[selectorL][row], variables[row] = k.fr.Neg(k.fr.One), uint32(row)
	}
	gates, row := k.system.GetSparseR1CIterator(), k.public
	for gate := gates.Next(); gate != nil; gate = gates.Next() {
		for i, id := range [...]uint32{gate.QL, gate.QR, gate.QM, gate.QO, gate.QC} {
			columns[selectorL+i][row] = k.coefficients[id]
		}
		variables[row], variables[n+row], variables[2*n+row] = gate.XA, gate.XB, gate.XC
		row++
	}
	for i, c := range k.commitments {
		for _, gate := range c.Committed {
			columns[selectorQcp+i][k.public+gate] = k.fr.One
		}
	}
	c := &circuit[S]{polynomials: columns, sigma: cycles(variables), labels: a.newLabels()}
	a.each(n, func(start, end int) {
		for i := range 3 {
			for row := start; row < end; row++ {
				c.labels.at(&columns[permutation1+i][row], c.sigma[i*n+row])
			}
		}
	})
	for _, column := range columns {
		a.interpolate(column)
	}
	return c
}

// cycles replaces each wire's variable with the wire before it that has the same, or for the first with the last.
func cycles(variables []uint32) []uint32 {
	previous := make([]uint32, slices.Max(variables)+1)
	for wire, v := range variables {
		previous[v] = uint32(wire)
	}
	for wire, v := range variables {
		variables[wire], previous[v] = previous[v], uint32(wire)
	}
	return variables
}
