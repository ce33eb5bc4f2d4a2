package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"strconv"

	"github.com/kiln/kiln/tensor"
)

// compareRowOps sets float32 softmax, layer norm and GELU against PyTorch.
func compareRowOps(ctx context.Context, b *bench) error {
	const rows, cols = 4096, 1024
	builds, err := installPyTorch(ctx)
	if err != nil {
		return err
	}
	script, err := filepath.Abs("peers/rows.py")
	if err != nil {
		return err
	}
	s := b.session.Scope()
	defer s.Close()
	rng := rand.New(rand.NewPCG(1, 2))
	values := make([]float32, rows*cols)
	for i := range values {
		values[i] = float32(rng.NormFloat64())
	}
	inputs := map[string]tensor.Array{
		"x": tensor.ArrayOf(values, rows, cols), "weight": tensor.ArrayOf(uniform(rng, cols)), "bias": tensor.ArrayOf(uniform(rng, cols)),
	}
	x, weight, bias := s.FromArray(inputs["x"]), s.FromArray(inputs["weight"]), s.FromArray(inputs["bias"])
	for _, op := range []struct {
		name string
		run  func() *tensor.Tensor
	}{
		{"softmax", func() *tensor.Tensor { return s.Softmax(x, -1) }},
		{"layer_norm", func() *tensor.Tensor { return s.LayerNorm(x, weight, bias, 1e-5) }},
		{"gelu", func() *tensor.Tensor { return s.GELU(x) }},
	} {
		want, err := op.run().Float32s()
		if err != nil {
			return err
		}
		var peers [][]string
		for _, build := range builds {
			peers = append(peers, []string{build[0], script, op.name, strconv.Itoa(cols)})
		}
		if _, err := b.compare(ctx, contest{
			name:   fmt.Sprintf("%s %dx%d", op.name, rows, cols),
			inputs: inputs,
			peers:  peers,
			work:   work{}.moving(2 * 4 * rows * cols),
			call:   discarding(op.run),
			check:  matches(want, sumTolerance(cols)),
		}); err != nil {
			return err
		}
	}
	return nil
}
