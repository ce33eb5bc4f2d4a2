package text

import (
	"regexp"
	"strings"
)

var (
	layerPattern = regexp.MustCompile(`^(?:layers|h)\.(\d+)\.(.*)$`)

	// ggufStems has llama.cpp's name for each of transformers'.
	ggufStems = map[string]string{
		"embed_tokens": "token_embd", "norm": "output_norm", "lm_head": "output", "input_layernorm": "attn_norm", "post_attention_layernorm": "ffn_norm",
		"self_attn.q_proj": "attn_q", "self_attn.k_proj": "attn_k", "self_attn.v_proj": "attn_v", "self_attn.o_proj": "attn_output",
		"self_attn.q_norm": "attn_q_norm", "self_attn.k_norm": "attn_k_norm",
		"mlp.gate_proj": "ffn_gate", "mlp.up_proj": "ffn_up", "mlp.down_proj": "ffn_down",
		"pre_feedforward_layernorm": "ffn_norm", "post_feedforward_layernorm": "post_ffw_norm",

		"wte": "token_embd", "wpe": "position_embd", "ln_f": "output_norm", "ln_1": "attn_norm", "ln_2": "ffn_norm",
		"attn.c_attn": "attn_qkv", "attn.c_proj": "attn_output", "mlp.c_fc": "ffn_up", "mlp.c_proj": "ffn_down",
	}

	// ggufArchitectures likewise. Mistral is stored as Llama.
	ggufArchitectures = map[string]string{"gpt2": "gpt2", "llama": "llama", "qwen2": "qwen2", "qwen3": "qwen3", "gemma": "gemma", "gemma3_text": "gemma3"}
)

// ropeDivisors is the tensor that divides each of RoPE's frequencies.
const ropeDivisors = "rope_freqs.weight"

// ggufName returns llama.cpp's name for a tensor of an architecture.
func ggufName(architecture, name string) string {
	var block string
	if parts := layerPattern.FindStringSubmatch(name); parts != nil {
		block, name = "blk."+parts[1]+".", parts[2]
	}
	dot := strings.LastIndex(name, ".")
	stem := ggufStems[name[:dot]]
	if architecture == "gemma3_text" && name[:dot] == "post_attention_layernorm" {
		stem = "post_attention_norm"
	}
	return block + stem + name[dot:]
}

// ggufSizes returns the fields of a config by their metadata keys, without the architecture's name.
func (c *decoderConfig) ggufSizes() map[string]*int {
	return map[string]*int{
		"context_length": &c.Positions, "embedding_length": &c.Width, "feed_forward_length": &c.Inner, "block_count": &c.Layers,
		"attention.head_count": &c.Heads, "attention.head_count_kv": &c.KeyHeads, "attention.key_length": &c.HeadDim,
	}
}

func (c *decoderConfig) ggufEpsKey() string {
	if c.Type == "gpt2" {
		return "attention.layer_norm_epsilon"
	}
	return "attention.layer_norm_rms_epsilon"
}

// ggufQueryScalar is what llama.cpp takes for Gemma 3, whose files do not say. It knows the largest model by its layers.
func (c *decoderConfig) ggufQueryScalar() float64 {
	if c.Layers == 62 {
		return float64(c.Width / c.Heads)
	}
	return float64(c.HeadDim)
}
