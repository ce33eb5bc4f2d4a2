package main

import (
	"cmp"
	"context"
	"fmt"

	"github.com/consensys/gnark-crypto/ecc"
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	gnark "github.com/consensys/gnark/backend/groth16"
	"github.com/consensys/gnark/frontend"
	"github.com/consensys/gnark/frontend/cs/r1cs"
	"github.com/consensys/gnark/logger"

	"github.com/kiln/kiln/prover/groth16"
	"github.com/kiln/kiln/tensor"
)

// squarings is the circuit of Y = X^(2^n), whose wires are all large and in both sides of a constraint.
type squarings struct {
	X frontend.Variable
	Y frontend.Variable `gnark:",public"`
	n int
}

func (c *squarings) Define(api frontend.API) error {
	x := c.X
	for range c.n {
		x = api.Mul(x, x)
	}
	api.AssertIsEqual(x, c.Y)
	return nil
}

// proofTask is as large as gnark's Setup allows in a few seconds.
func proofTask(m *maker) (*task, error) {
	logger.Disable()
	log, field := pick(m.size, 2, 15, 18), ecc.BN254.ScalarField()
	circuit, y := &squarings{n: 1<<log - 1}, fr.NewElement(3)
	for range circuit.n {
		y.Square(&y)
	}
	ccs, ccsErr := frontend.Compile(field, r1cs.NewBuilder, circuit)
	witness, err := frontend.NewWitness(&squarings{X: 3, Y: y}, field)
	if err := cmp.Or(ccsErr, err); err != nil {
		return nil, err
	}
	public, publicErr := witness.Public()
	pk, vk, err := gnark.Setup(ccs)
	prepared := func(s *tensor.Session) (program, error) {
		key, err := groth16.Prepare(s, ccs, pk)
		var proof gnark.Proof
		return selfChecking(func(*tensor.Session) (err error) {
			proof, err = key.Prove(context.Background(), witness)
			return err
		}, func() error { return gnark.Verify(proof, vk, public) }), err
	}
	return &task{
		description: fmt.Sprintf("a Groth16 proof on BN254, 2^%d constraints, with a prepared key, solver included", log), items: 1, start: prepared,
		rivals: []rival{{"kiln on the CPU", prepared}, {"gnark on the CPU", func(*tensor.Session) (program, error) {
			var proof gnark.Proof
			return selfChecking(func(*tensor.Session) (err error) {
				proof, err = gnark.Prove(ccs, pk, witness)
				return err
			}, func() error { return gnark.Verify(proof, vk, public) }), nil
		}}},
	}, cmp.Or(publicErr, err)
}
