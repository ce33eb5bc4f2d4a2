package main

import (
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// randomModel returns a small untrained model whose matrices take each of GGML's
// formats in turn. Its bytes are the same on every machine.
func randomModel(s *tensor.Session) (map[string]gguf.Tensor, map[string]any, error) {
	metadata := map[string]any{
		"general.architecture":                   "llama",
		"llama.block_count":                      uint32(2),
		"llama.context_length":                   uint32(256),
		"llama.embedding_length":                 uint32(256),
		"llama.feed_forward_length":              uint32(512),
		"llama.attention.head_count":             uint32(8),
		"llama.attention.head_count_kv":          uint32(2),
		"llama.attention.layer_norm_rms_epsilon": float32(1e-5),
		"llama.rope.freq_base":                   float32(500),
	}
	c, err := readConfig(metadata)
	if err != nil {
		return nil, nil, err
	}
	c.vocabulary = 96
	s = s.Scope()
	defer s.Close()
	rng, formats := rand.New(rand.NewPCG(1, 2)), []ml.Format{ml.Q8_0, ml.Q4_0, ml.Q4_K, ml.Q6_K}
	tensors, shapes := map[string]gguf.Tensor{}, c.shapes()
	for i, name := range slices.Sorted(maps.Keys(shapes)) {
		shape := shapes[name]
		values := make([]float32, tensor.Spec{DType: tensor.Float32, Shape: shape}.Len())
		if len(shape) == 1 {
			fill(rng, values, 0.5, 1.5)
			tensors[name], err = gguf.FromArray(tensor.ArrayOf(values))
		} else {
			fill(rng, values, -0.125, 0.125) // which about keeps the size of a vector
			tensors[name], err = ml.New(s).Quantize(tensor.FromSlice(s, values, shape...), formats[i%len(formats)]).GGUF()
		}
		if err != nil {
			return nil, nil, err
		}
	}
	return tensors, metadata, nil
}

func fill(rng *rand.Rand, values []float32, low, high float32) {
	for i := range values {
		values[i] = low + float32((high-low)*rng.Float32())
	}
}
