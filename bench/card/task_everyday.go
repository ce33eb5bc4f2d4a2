package main

import (
	"fmt"
	"math/rand/v2"

	"github.com/kiln/kiln/tensor"
)

// everydayJobs are single calls on x, a transformer's activations in bfloat16. Each has a namesake in peers/everyday.py.
func everydayJobs() (list []job) {
	type session = *tensor.Session
	for _, call := range []struct {
		name string
		f    func(s session, in tensors) *tensor.Tensor
	}{
		{"gelu", func(s session, in tensors) *tensor.Tensor { return s.GELU(in["x"]) }},
		{"add_bias", func(s session, in tensors) *tensor.Tensor { return s.Add(in["x"], in["bias"]) }},
		{"layer_norm", func(s session, in tensors) *tensor.Tensor {
			return s.LayerNorm(in["x"], in["weight"], in["bias"], 1e-5)
		}},
		{"softmax", func(s session, in tensors) *tensor.Tensor { return s.Softmax(in["x"], 1) }},
		{"sum_columns", func(s session, in tensors) *tensor.Tensor { return s.Sum(in["x"], 0) }},
		{"split_heads", func(s session, in tensors) *tensor.Tensor {
			return s.Transpose(s.Reshape(in["x"], 8, -1, 16, in["x"].Dim(1)/16), 0, 2, 1, 3)
		}},
		{"gather_rows", func(s session, in tensors) *tensor.Tensor { return s.Gather(in["x"], in["rows"], 0) }},
		{"top_k", func(s session, in tensors) *tensor.Tensor {
			values, _ := s.TopK(in["x"], 8, 1)
			return values
		}},
	} {
		list = append(list, job{name: "op-" + call.name, peers: []string{"everyday.call " + call.name}, task: func(m *maker) (*task, error) {
			rows, cols := pick(m.size, 16, 4096, 16384), pick(m.size, 32, 2048, 2048)
			order := make([]int32, rows)
			for i, row := range rand.New(rand.NewPCG(1, 1)).Perm(rows) {
				order[i] = int32(row)
			}
			return &task{
				description: fmt.Sprintf("%s of [%d %d], bfloat16", call.name, rows, cols),
				inputs: arrays{
					"x": m.normal(tensor.BFloat16, rows, cols), "weight": m.normal(tensor.BFloat16, cols), "bias": m.normal(tensor.BFloat16, cols),
					"rows": tensor.ArrayOf(order, rows),
				},
				tolerance: bfloat16Tolerance, start: stateless(call.f),
			}, nil
		}})
	}
	return list
}
