package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// model is a decoder with the keys and values of the tokens that it has seen.
type model struct {
	config
	s        *tensor.Session
	norms    map[string]*tensor.Tensor
	matrices map[string]*ml.Quantized
	caches   []*ml.KVCache
}

// load reads a model that has room for so many tokens. Its memory belongs to the scope of s.
func load(s *tensor.Session, path string, tokens int) (*model, error) {
	file, err := gguf.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	m := &model{s: s, norms: map[string]*tensor.Tensor{}, matrices: map[string]*ml.Quantized{}}
	if m.config, err = readConfig(file.Metadata); err == nil {
		err = m.checkTensors(file)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if tokens > m.context {
		return nil, fmt.Errorf("%s: got %d tokens, and its context is %d", path, tokens, m.context)
	}
	shapes := m.shapes()
	for _, name := range file.Names() {
		if len(shapes[name]) == 2 {
			m.matrices[name] = ml.New(s).LoadQuantized(file, name)
			err = m.matrices[name].Err()
		} else if a, readErr := file.Array(name); readErr != nil {
			err = readErr
		} else {
			m.norms[name] = s.Cast(s.FromArray(a), tensor.Float32)
		}
		if err != nil {
			return nil, err
		}
	}
	if m.matrices[outputName] == nil {
		m.matrices[outputName] = m.matrices[embeddingName]
	}
	for range m.layers {
		m.caches = append(m.caches, ml.New(s).NewKVCache(tensor.Float32, 1, m.keyHeads, tokens, m.headDim()))
	}
	return m, nil
}

// checkTensors learns the vocabulary, and names each tensor that is missing, extra or misshapen.
func (m *model) checkTensors(file *gguf.File) error {
	if info, err := file.Info(embeddingName); err == nil && len(info.Shape) > 0 {
		m.vocabulary = info.Shape[0]
	} else {
		return fmt.Errorf("tensor %q is missing, or has no axes", embeddingName)
	}
	var faults []error
	shapes := m.shapes()
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		info, err := file.Info(name)
		if err != nil && name != outputName {
			faults = append(faults, fmt.Errorf("tensor %q is missing", name))
		} else if err == nil && !slices.Equal(info.Shape, shapes[name]) {
			faults = append(faults, fmt.Errorf("tensor %q: got shape %v, want %v", name, info.Shape, shapes[name]))
		}
	}
	for _, name := range file.Names() {
		if shapes[name] == nil {
			faults = append(faults, fmt.Errorf("tensor %q is no part of this model", name))
		}
	}
	return errors.Join(faults...)
}

// forward takes the next tokens, and returns the logits after each, as [tokens, vocabulary].
func (m *model) forward(tokens []int32) ([]float32, error) {
	s := m.s.Scope()
	defer s.Close()
	x := ml.New(s).QuantizedRows(m.matrices[embeddingName], tensor.FromSlice(s, tokens))
	for layer := range m.layers {
		x = m.layer(s, layer, x)
	}
	x = s.RMSNorm(x, m.norms[outputNormName], m.eps)
	return ml.New(s).QuantizedMatMul(x, m.matrices[outputName]).Float32s()
}

// layer is one block on x [tokens, dim]. All but its result is freed when it returns.
func (m *model) layer(outer *tensor.Session, layer int, x *tensor.Tensor) *tensor.Tensor {
	s := outer.Scope()
	defer s.Close()
	ops, cache, tokens := ml.New(s), m.caches[layer], x.Dim(0)
	norm := func(x *tensor.Tensor, part string) *tensor.Tensor {
		return s.RMSNorm(x, m.norms[layerName(layer, part)], m.eps)
	}
	linear := func(x *tensor.Tensor, part string) *tensor.Tensor {
		return ops.QuantizedMatMul(x, m.matrices[layerName(layer, part)])
	}
	split := func(x *tensor.Tensor, heads int) *tensor.Tensor {
		return s.Transpose(s.Reshape(x, 1, tokens, heads, m.headDim()), 0, 2, 1, 3)
	}

	h, rope := norm(x, "attn_norm"), tensor.RoPEOptions{Offset: cache.Len(), Base: m.ropeBase, Interleaved: true}
	q, k := s.RoPE(split(linear(h, "attn_q"), m.heads), rope), s.RoPE(split(linear(h, "attn_k"), m.keyHeads), rope)
	if err := ops.Append(cache, k, split(linear(h, "attn_v"), m.keyHeads)); err != nil {
		return tensor.Failed(err)
	}
	mixed := ops.CachedAttention(q, cache, ml.AttentionOptions{Causal: true})
	x = s.Add(x, linear(s.Reshape(s.Transpose(mixed, 0, 2, 1, 3), tokens, m.dim), "attn_output"))

	h = norm(x, "ffn_norm")
	return outer.Keep(s.Add(x, linear(s.Mul(s.SiLU(linear(h, "ffn_gate")), linear(h, "ffn_up")), "ffn_down")))
}
