package crypto_test

import (
	"errors"
	"fmt"
	"log"
	"math/big"

	bls12381 "github.com/consensys/gnark-crypto/ecc/bls12-381"
	"github.com/consensys/gnark-crypto/ecc/bls12-381/fr"
	goethkzg "github.com/crate-crypto/go-eth-kzg"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/tensor"
)

func ExampleCrypto_BLSVerifyBatch() {
	c := crypto.New(tensor.DefaultSession())
	key, err := crypto.BLSGenerateKey([]byte("use 32 bytes from crypto/rand here"))
	if err != nil {
		log.Fatal(err)
	}
	signature, err := c.BLSSign(key, []byte("yes"))
	if err != nil {
		log.Fatal(err)
	}
	public := key.PublicKey().Bytes()

	err = c.BLSVerifyBatch([][]byte{signature, signature}, [][]byte{[]byte("yes"), []byte("no")}, [][]byte{public, public})
	if batch, ok := errors.AsType[*crypto.BatchError](err); ok {
		fmt.Println(batch.Invalid, batch.Causes)
	}
	// Output: [1] [verification failed]
}

func ExampleGroup_MSM() {
	g := crypto.New(tensor.DefaultSession()).BLS12381G1()
	var p, q, want bls12381.G1Affine
	p.ScalarMultiplicationBase(big.NewInt(2))
	q.ScalarMultiplicationBase(big.NewInt(3))

	sum, err := g.MSM([]bls12381.G1Affine{p, q}, []fr.Element{fr.NewElement(10), fr.NewElement(100)})
	fmt.Println(sum.Equal(want.ScalarMultiplicationBase(big.NewInt(320))), err)
	// Output: true <nil>
}

func ExampleScalarField_FFT() {
	f := crypto.New(tensor.DefaultSession()).BLS12381Fr()
	x := fr.Vector{fr.NewElement(5), fr.NewElement(2)} // 5 + 2x, at 1 and −1
	err := f.FFT(x, crypto.FFTOptions{})
	fmt.Println(x, err)
	// Output: [7,3] <nil>
}

func ExampleKZG() {
	k := crypto.New(tensor.DefaultSession()).KZG()
	var blob goethkzg.Blob
	copy(blob[1:], "each 32 bytes hold 31 of data")
	cells, err := k.ComputeCells(&blob, 0)
	if err != nil {
		log.Fatal(err)
	}

	var indices []uint64
	for i := range uint64(64) {
		indices = append(indices, 64+i)
	}
	recovered, err := k.RecoverCells(indices, cells[64:], 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", recovered[0][1:30])
	// Output: each 32 bytes hold 31 of data
}
