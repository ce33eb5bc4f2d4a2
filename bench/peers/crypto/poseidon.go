//go:build cgo && peers

package main

import (
	"math/big"
	"runtime/debug"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"
	"github.com/iden3/go-iden3-crypto/poseidon"

	"github.com/kiln/kiln/internal/mem"
)

// iden3Job splits the hashes among the threads, as the library has no batches.
func iden3Job(name string) job {
	if name != "poseidon" {
		return unknown(name)
	}
	var inputs []*big.Int
	for _, x := range input[fr.Element]("scalars") {
		inputs = append(inputs, x.BigInt(new(big.Int)))
	}
	hashes := make([]*big.Int, len(inputs)/2)
	withGC := func(percent int) func() {
		return func() {
			debug.SetGCPercent(percent) // it allocates in every round
			inParts(len(hashes), threads, func(from, to int) bool {
				for i := from; i < to; i++ {
					hashes[i] = must(poseidon.Hash(inputs[2*i : 2*i+2]))
				}
				return true
			})
		}
	}
	return job{[]func(){withGC(100), withGC(800)}, func() []byte {
		elements := make([]fr.Element, len(hashes))
		for i, hash := range hashes {
			elements[i].SetBigInt(hash)
		}
		return mem.Cast[byte](elements)
	}}
}
