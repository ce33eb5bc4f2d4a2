package text

import (
	"cmp"
	"reflect"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/tensor"
)

// number returns a metadata value of the GGUF file's, of any width.
func (f *files) number(key string, otherwise float64) float64 {
	switch v := reflect.ValueOf(f.gguf.Metadata[key]); {
	case v.CanInt() || v.CanUint() || v.CanFloat():
		return v.Convert(reflect.TypeFor[float64]()).Float()
	case v.IsValid():
		f.unsupported("list or text for", key)
	}
	return otherwise
}

func (f *files) text(key string) string {
	text, _ := f.gguf.Metadata[key].(string)
	return text
}

func (f *files) ggufConfig() decoderConfig {
	c, architecture := decoderConfig{Activation: "silu", LocalBase: 1e4, Pattern: 6}, f.text("general.architecture")
	for own, stored := range ggufArchitectures {
		if stored == architecture {
			c.Type = own
		}
	}
	number := func(key string, otherwise float64) float64 { return f.number(architecture+"."+key, otherwise) }
	switch {
	case c.Type == "":
		f.unsupported("decoder's architecture", architecture)
	case f.number("split.count", 1) > 1:
		f.unsupported("file", "split in several; llama-gguf-split --merge joins them")
	case number("expert_count", 0) > 0:
		f.unsupported("option", "experts")
	case number("attn_logit_softcapping", 0) != 0 || number("final_logit_softcapping", 0) != 0:
		f.unsupported("option", "softcapping")
	case c.isGemma() || c.Type == "gpt2":
		c.Activation = "gelu_pytorch_tanh"
	}
	for key, size := range c.ggufSizes() {
		*size = int(number(key, 0))
	}
	if words, err := f.gguf.Info("token_embd.weight"); err == nil && len(words.Shape) == 2 {
		c.Vocabulary = words.Shape[0]
	}
	c.Tied, c.Eps, c.Base = !slices.Contains(f.gguf.Names(), "output.weight"), number(c.ggufEpsKey(), 1e-5), number("rope.freq_base", 1e4)
	c.Scaling = ropeConfig{Type: f.text(architecture + ".rope.scaling.type"), Factor: number("rope.scaling.factor", number("rope.scale_linear", 0))}
	if c.Scaling.Type == "none" {
		c.Scaling = ropeConfig{}
	} else if c.Scaling.Factor > 0 {
		c.Scaling.Type = cmp.Or(c.Scaling.Type, "linear")
	}
	f.completeSizes(&c)
	if f.err != nil {
		return c
	}
	if int(number("rope.dimension_count", float64(c.HeadDim))) != c.HeadDim {
		f.unsupported("option", "RoPE on part of a head")
	}
	if c.Type == "gemma3_text" {
		c.Window, c.QueryScalar = int(number("attention.sliding_window", 0)), c.ggufQueryScalar()
		c.LocalBase, c.Pattern = number("rope.freq_base_swa", c.LocalBase), int(number("attention.sliding_window_pattern", 6))
		f.checkSizes(c.Pattern)
		if c.Window == 0 { // then no layer slides
			c.Pattern = 1
		}
	}
	return c
}

// turnEnders is the tokens that end an answer in chat models, whose files often name only one of them.
var turnEnders = []string{"<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>", "<end_of_turn>"}

func (f *files) ggufChat() (t chatTemplate, ends []int32) {
	tokens, _ := f.gguf.Metadata["tokenizer.ggml.tokens"].([]string)
	t = chatTemplate{source: f.text("tokenizer.chat_template"), tokens: map[string]any{}}
	for role, name := range map[string]string{"bos": "bos", "eos": "eos", "eot": "eot", "eom": "eom", "unknown": "unk", "padding": "pad"} {
		if id := f.number("tokenizer.ggml."+role+"_token_id", -1); id >= 0 && id < float64(len(tokens)) {
			t.tokens[name+"_token"] = tokens[int(id)]
			if strings.HasPrefix(role, "eo") {
				ends = append(ends, int32(id))
			}
		}
	}
	for id, token := range tokens {
		if slices.Contains(turnEnders, token) {
			ends = append(ends, int32(id))
		}
	}
	return t, ends
}

// ggufTensor returns a tensor of a shape, in the file's mapping.
func (w *weights) ggufTensor(name string, shape []int) gguf.Tensor {
	t, err := w.gguf.View(name)
	if err != nil {
		w.fail("%w", err)
	} else if !slices.Equal(t.Shape, shape) {
		w.fail("%s is %v, and the metadata calls for %v: %w", name, t.Info, shape, tensor.ErrShape)
	}
	return t
}
