package crypto_test

import (
	"errors"
	"fmt"
	"log"
	"math/big"

	"github.com/consensys/gnark-crypto/ecc/bn254/fr"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/tensor"
)

func ExampleCrypto_PoseidonHash() {
	c := crypto.New(tensor.DefaultSession())
	fmt.Println(c.PoseidonHash([]*big.Int{big.NewInt(1), big.NewInt(2)}))
	// Output: 7853200120776062878684798364095072458815029376092732009249414926327459813530 <nil>
}

// A list of accounts and balances is committed to, and one balance is proved.
func ExamplePermutation_MerkleTree() {
	p, err := crypto.New(tensor.DefaultSession()).Poseidon(3)
	if err != nil {
		log.Fatal(err)
	}
	var accounts []fr.Element
	for id := range uint64(100) {
		accounts = append(accounts, fr.NewElement(id), fr.NewElement(1000+id))
	}
	leaves, err := p.Hash(accounts)
	if err != nil {
		log.Fatal(err)
	}
	tree, err := p.MerkleTree(leaves)
	if err != nil {
		log.Fatal(err)
	}
	proof, err := tree.Proof(42)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(proof), "siblings")

	fmt.Println(p.VerifyMerkleProof(tree.Root(), 100, 42, leaves[42:43], proof))
	err = p.VerifyMerkleProof(tree.Root(), 100, 42, leaves[43:44], proof)
	fmt.Println(errors.Is(err, crypto.ErrVerification))
	// Output:
	// 7 siblings
	// <nil>
	// true
}
