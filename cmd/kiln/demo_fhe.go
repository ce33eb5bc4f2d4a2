package main

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/kiln/kiln/fhe/ckks"
	"github.com/kiln/kiln/tensor"
)

// fheDemo evaluates a polynomial on an encrypted vector, and checks it on the plain one.
func fheDemo(s *tensor.Session) (demoResult, error) {
	params, err := ckks.Depth3.Parameters()
	if err != nil {
		return demoResult{}, err
	}
	secret, keys, err := ckks.GenerateKeys(context.Background(), params)
	if err != nil {
		return demoResult{}, err
	}
	e, err := ckks.NewEvaluator(s, keys)
	if err != nil {
		return demoResult{}, err
	}
	values := make([]float64, params.MaxSlots())
	for i := range values {
		values[i] = math.Cos(float64(i))
	}
	x, encryptErr := e.Encrypt(values)
	var y *ckks.Ciphertext
	seconds, err := fastest(s.Sync, func() (err error) {
		y.Close()
		y, err = e.Polynomial(x, []float64{0, 1, 0, -1.0 / 6, 0, 1.0 / 120, 0, -1.0 / 5040})
		return err
	})
	got, decryptErr := secret.Decrypt(y)
	off := 0.0
	for i := range got {
		off = max(off, math.Abs(got[i]-math.Sin(values[i])))
	}
	return demoResult{
		Name: "fhe", Workload: fmt.Sprintf("the sine of %d encrypted numbers, by a polynomial of degree 7 under CKKS", len(values)),
		Seconds: seconds, Checked: off <= 1e-5, Check: fmt.Sprintf("decrypts to within %.1e of the plain sine", off),
	}, cmp.Or(encryptErr, err, decryptErr)
}
