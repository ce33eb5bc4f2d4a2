package main

import (
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/kiln/kiln/tensor"
)

// denseDemo multiplies two matrices, and checks one element of each row and
// column against a sum in float64.
func denseDemo(s *tensor.Session) (demoResult, error) {
	const n = 1024
	r := rand.New(rand.NewPCG(1, 1))
	arrays := []tensor.Array{tensor.RandomArray(r, tensor.Float32, n, n), tensor.RandomArray(r, tensor.Float32, n, n)}
	inputs := load(s, arrays)
	var y *tensor.Tensor
	seconds, err := fastest(s.Sync, func() error {
		y.Close()
		y = s.MatMul(inputs[0], inputs[1])
		return y.Err()
	})
	if err != nil {
		return demoResult{}, err
	}
	got, err := y.Float32s()
	if err != nil {
		return demoResult{}, err
	}

	a, b := tensor.Elements[float32](arrays[0]), tensor.Elements[float32](arrays[1])
	worst, within := 0.0, true
	for i, j := range r.Perm(n) {
		var sum, magnitude float64
		for k := range n {
			product := float64(a[i*n+k]) * float64(b[k*n+j])
			sum, magnitude = sum+product, magnitude+math.Abs(product)
		}
		off := math.Abs(float64(got[i*n+j]) - sum)
		worst, within = max(worst, off), within && off <= n*0x1p-24*magnitude
	}
	return demoResult{
		Name: "dense", Workload: fmt.Sprintf("a %d×%[1]d×%[1]d product in float32, at %.3g GFLOP/s", n, 2e-9*n*n*n/seconds),
		Seconds: seconds, Checked: within, Check: fmt.Sprintf("%d elements are within %.1e of sums in float64", n, worst),
	}, nil
}
