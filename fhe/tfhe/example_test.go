package tfhe_test

import (
	"context"
	"fmt"

	"github.com/kiln/kiln/fhe/tfhe"
	"github.com/kiln/kiln/tensor"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The product of two encrypted bytes. must panics on an error.
func Example() {
	secret := must(tfhe.GenerateKey(tfhe.Integers))
	x, y := must(secret.EncryptUint(12, 8)), must(secret.EncryptUint(11, 8))

	e := must(tfhe.NewEvaluator(tensor.DefaultSession(), must(secret.EvaluationKey(context.Background())))) // it has no secret
	defer e.Close()
	product := must(e.Mul(x, y))

	fmt.Println(must(secret.DecryptUint(product))) // 132
}

func ExampleSecretKey_EncryptUint() {
	secret := must(tfhe.GenerateKey(tfhe.Integers))
	data := must(must(secret.EncryptUint(200, 8)).MarshalBinary())

	var x tfhe.Uint
	fmt.Println(len(data), x.UnmarshalBinary(data), must(secret.DecryptUint(&x)))
	// Output: 147 <nil> 200
}
