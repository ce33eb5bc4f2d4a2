// Quickstart multiplies two matrices, and signs and verifies a message, on one session.
package main

import (
	"crypto/rand"
	"fmt"
	"log"
	"slices"

	"github.com/kiln/kiln"
	"github.com/kiln/kiln/crypto"
)

func main() {
	sess := kiln.DefaultSession()

	a := kiln.FromSlice(sess, []float32{1, 2, 3, -4, -5, -6}, 2, 3)
	values, err := sess.ReLU(sess.MatMul(a, sess.Ones([]int{3, 2}, kiln.Float32))).Float32s()
	if err != nil || !slices.Equal(values, []float32{6, 6, 0, 0}) {
		log.Fatal(values, err)
	}
	fmt.Println(values, "on", sess.DeviceInfo().Name)

	key, err := crypto.BLSGenerateKey([]byte(rand.Text() + rand.Text()))
	if err != nil {
		log.Fatal(err)
	}
	message := []byte("hello")
	signature, err := sess.Crypto().BLSSign(key, message)
	if err != nil {
		log.Fatal(err)
	}
	if err := sess.Crypto().BLSVerify(signature, message, key.PublicKey().Bytes()); err != nil {
		log.Fatal(err)
	}
	fmt.Println("the signature verifies")
}
