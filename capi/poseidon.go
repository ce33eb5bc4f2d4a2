package main

// #include "support.h"
import "C"

import (
	"github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kiln/kiln/crypto"
)

//export go_poseidon_hash
func go_poseidon_hash(s *C.kiln_session, inputs C.kiln_bytes, perHash C.size_t, out *C.uint8_t, capacity C.size_t) C.kiln_status {
	return guard(func() {
		hashes := must(cryptoOf(s).PoseidonHashBatch(scalarsOf[fr.Element]("inputs", inputs), count("inputs_per_hash", perHash)))
		give("hashes", out, capacity, encodeScalars(hashes))
	})
}

// permutation and merkleTree are those of package crypto, on encoded elements.
type (
	permutation struct {
		permute func(states C.kiln_bytes) []byte
		tree    func(leaves C.kiln_bytes) merkleTree
		verify  func(root C.kiln_bytes, leaves, index int, leaf, proof C.kiln_bytes)
	}
	merkleTree struct {
		root  []byte
		prove func(index int) []byte
	}
)

func instance[S comparable, PS scalar[S]](open func(*crypto.Crypto, int) (*crypto.Permutation[S], error)) func(*crypto.Crypto, int) permutation {
	decode, encode := scalarsOf[S, PS], encodeScalars[S, PS]
	return func(c *crypto.Crypto, width int) permutation {
		p := must(open(c, width))
		return permutation{
			permute: func(states C.kiln_bytes) []byte {
				x := decode("states", states)
				check(p.Permute(x))
				return encode(x)
			},
			tree: func(leaves C.kiln_bytes) merkleTree {
				t := must(p.MerkleTree(decode("leaves", leaves)))
				return merkleTree{encode(t.Root()), func(index int) []byte { return encode(must(t.Proof(index))) }}
			},
			verify: func(root C.kiln_bytes, leaves, index int, leaf, proof C.kiln_bytes) {
				check(p.VerifyMerkleProof(decode("root", root), leaves, index, decode("leaf", leaf), decode("proof", proof)))
			},
		}
	}
}

var instances = map[string]func(*crypto.Crypto, int) permutation{
	"poseidon":             instance((*crypto.Crypto).Poseidon),
	"poseidon2-bn254":      instance((*crypto.Crypto).BN254Poseidon2),
	"poseidon2-bls12-381":  instance((*crypto.Crypto).BLS12381Poseidon2),
	"poseidon2-goldilocks": instance((*crypto.Crypto).GoldilocksPoseidon2),
	"poseidon2-babybear":   instance((*crypto.Crypto).BabyBearPoseidon2),
}

func permutationOf(s *C.kiln_session, name *C.const_char, width C.size_t) permutation {
	return choose("instance", text("instance", name), instances)(cryptoOf(s), count("width", width))
}

//export go_permute
func go_permute(s *C.kiln_session, name *C.const_char, width C.size_t, states C.kiln_bytes, out *C.uint8_t, capacity C.size_t) C.kiln_status {
	return guard(func() { give("result", out, capacity, permutationOf(s, name, width).permute(states)) })
}

//export go_merkle_create
func go_merkle_create(s *C.kiln_session, name *C.const_char, width C.size_t, leaves C.kiln_bytes, out **C.kiln_merkle) C.kiln_status {
	return create(out, func() any { return permutationOf(s, name, width).tree(leaves) })
}

//export go_merkle_root
func go_merkle_root(h *C.kiln_merkle, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any { return newBuffer(get[merkleTree]("tree", h).root) })
}

//export go_merkle_prove
func go_merkle_prove(h *C.kiln_merkle, index C.size_t, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any { return newBuffer(get[merkleTree]("tree", h).prove(count("index", index))) })
}

//export go_merkle_verify
func go_merkle_verify(s *C.kiln_session, name *C.const_char, width C.size_t, root C.kiln_bytes, leaves, index C.size_t, leaf, proof C.kiln_bytes) C.kiln_status {
	return guard(func() {
		permutationOf(s, name, width).verify(root, count("leaf_count", leaves), count("index", index), leaf, proof)
	})
}

//export go_merkle_free
func go_merkle_free(h *C.kiln_merkle) C.kiln_status { return free[merkleTree](h, nil) }
