package ckks_test

import (
	"context"
	"fmt"

	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/tensor"
)

// The dot product of two encrypted vectors. must panics on an error.
func Example() {
	params := must(ckks.Depth3.Parameters())
	secret, keys, err := ckks.GenerateKeys(context.Background(), params, ckks.InnerSumRotations(1, 2)...)
	if err != nil {
		panic(err)
	}

	e := must(ckks.NewEvaluator(tensor.DefaultSession(), keys)) // it has no secret
	defer e.Close()
	x, y := must(e.Encrypt([]float64{1.5, 2})), must(e.Encrypt([]float64{4, -0.25}))
	dot := must(e.InnerSum(must(e.Mul(x, y)), 1, 2))

	fmt.Printf("%.4f\n", must(secret.Decrypt(dot))[0])
	// Output: 5.5000
}
