package main

import (
	"cmp"
	"fmt"
)

// config is the shape of a model.
type config struct {
	layers, dim, hidden, heads, keyHeads, context, vocabulary int
	eps, ropeBase                                             float64
}

func (c config) headDim() int { return c.dim / c.heads }

// shapes lists the model's tensors by llama.cpp's names, with row-major shapes.
func (c config) shapes() map[string][]int {
	keys := c.keyHeads * c.headDim()
	shapes := map[string][]int{embeddingName: {c.vocabulary, c.dim}, outputNormName: {c.dim}, outputName: {c.vocabulary, c.dim}}
	for layer := range c.layers {
		for part, shape := range map[string][]int{
			"attn_norm": {c.dim}, "attn_q": {c.dim, c.dim}, "attn_k": {keys, c.dim}, "attn_v": {keys, c.dim}, "attn_output": {c.dim, c.dim},
			"ffn_norm": {c.dim}, "ffn_gate": {c.hidden, c.dim}, "ffn_up": {c.hidden, c.dim}, "ffn_down": {c.dim, c.hidden},
		} {
			shapes[layerName(layer, part)] = shape
		}
	}
	return shapes
}

const (
	embeddingName  = "token_embd.weight"
	outputNormName = "output_norm.weight"
	outputName     = "output.weight" // if a file has none, the embedding serves
)

func layerName(layer int, part string) string { return fmt.Sprintf("blk.%d.%s.weight", layer, part) }

// readConfig reads all but the vocabulary from llama.cpp's metadata keys.
func readConfig(metadata map[string]any) (config, error) {
	if got := metadata["general.architecture"]; got != "llama" {
		return config{}, fmt.Errorf(`general.architecture: got %v, want "llama"`, got)
	}
	if got, ok := metadata["llama.rope.scaling.type"]; ok && got != "none" {
		return config{}, fmt.Errorf(`llama.rope.scaling.type: got %v, want "none"`, got)
	}
	var err error
	count := func(key string, fallback, most int) int {
		return int(setting(metadata, "llama."+key, uint32(fallback), uint32(most), &err))
	}
	const mostLayers, mostValues = 1 << 10, 1 << 28
	c := config{
		layers: count("block_count", 0, mostLayers), context: count("context_length", 0, mostValues),
		dim: count("embedding_length", 0, mostValues), hidden: count("feed_forward_length", 0, mostValues),
		heads:    count("attention.head_count", 0, mostValues),
		eps:      float64(setting[float32](metadata, "llama.attention.layer_norm_rms_epsilon", 0, 1, &err)),
		ropeBase: float64(setting[float32](metadata, "llama.rope.freq_base", 10000, 1e30, &err)),
	}
	if c.keyHeads = count("attention.head_count_kv", c.heads, mostValues); err != nil {
		return c, err
	}
	if c.dim%(2*c.heads) != 0 || c.heads%c.keyHeads != 0 {
		return c, fmt.Errorf("%d values cannot be split into %d heads of even length that share %d heads of keys", c.dim, c.heads, c.keyHeads)
	}
	if turned := count("rope.dimension_count", c.headDim(), mostValues); err == nil && turned != c.headDim() {
		return c, fmt.Errorf("llama.rope.dimension_count: got %d, want the whole head of %d", turned, c.headDim())
	}
	return c, err
}

// setting returns a positive value, or else sets *err unless that is set. A
// fallback of 0 makes the key required.
func setting[T uint32 | float32](metadata map[string]any, key string, fallback, most T, err *error) T {
	got, ok := metadata[key]
	if !ok && fallback > 0 {
		return fallback
	}
	if value, _ := got.(T); value > 0 && value <= most {
		return value
	}
	*err = cmp.Or(*err, fmt.Errorf("%s: got %v, want a positive %T up to %[3]v", key, got, most))
	return 0
}
