package main

import (
	"context"

	bnfr "github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kiln/kiln/tensor"
)

// poseidon gives each side its inputs in its own type, made before the clock starts.
func (b *cryptoBench) poseidon(ctx context.Context) error {
	inputs := make([]bnfr.Element, 2<<16)
	for i := range inputs {
		inputs[i].SetBytes(b.randomBytes(bnfr.Bytes))
	}
	// A full round has three S-boxes of 3 products and a matrix of 9; a partial one, 3 and 5.
	w := modular(1<<16*(8*18+57*8), bnfr.Bits, 2)
	return b.race(ctx, producing("65,536 Poseidon hashes of two inputs", w, map[string]tensor.Array{"scalars": rawArray(inputs)}, func() ([]byte, error) {
		hashes, err := b.c.PoseidonHashBatch(inputs, 2)
		return rawArray(hashes).Data, err
	}), 3, "poseidon", "go-iden3-crypto")
}
