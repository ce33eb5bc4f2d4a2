package text

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

type decoderConfig struct {
	Type       string  `json:"model_type"`
	Vocabulary int     `json:"vocab_size"`
	Width      int     `json:"hidden_size"`
	Inner      int     `json:"intermediate_size"`
	Heads      int     `json:"num_attention_heads"`
	KeyHeads   int     `json:"num_key_value_heads"`
	HeadDim    int     `json:"head_dim"`
	Layers     int     `json:"num_hidden_layers"`
	Positions  int     `json:"max_position_embeddings"`
	Eps        float64 `json:"rms_norm_eps"`
	Activation string  `json:"hidden_act"`
	Tied       bool    `json:"tie_word_embeddings"`

	Base      float64    `json:"rope_theta"`
	LocalBase float64    `json:"rope_local_base_freq"`
	Scaling   ropeConfig `json:"rope_scaling"`
	Ropes     struct {   // as transformers 5 writes those three
		ropeConfig
		Full    *ropeConfig `json:"full_attention"`
		Sliding *ropeConfig `json:"sliding_attention"`
	} `json:"rope_parameters"`

	Window     int      `json:"sliding_window"`
	UsesWindow bool     `json:"use_sliding_window"`
	FullLayers int      `json:"max_window_layers"`
	Pattern    int      `json:"sliding_window_pattern"`
	LayerTypes []string `json:"layer_types"`

	GemmaActivation string  `json:"hidden_activation"`
	QueryScalar     float64 `json:"query_pre_attn_scalar"`
	ScoreCap        float64 `json:"attn_logit_softcapping"`
	LogitCap        float64 `json:"final_logit_softcapping"`
	Bidirectional   bool    `json:"use_bidirectional_attention"`

	gpt2Config
}

type gpt2Config struct {
	NEmbd          int     `json:"n_embd"`
	NInner         int     `json:"n_inner"`
	NHead          int     `json:"n_head"`
	NLayer         int     `json:"n_layer"`
	NPositions     int     `json:"n_positions"`
	GPT2Eps        float64 `json:"layer_norm_epsilon"`
	GPT2Activation string  `json:"activation_function"`
	Scales         bool    `json:"scale_attn_weights"`
	ScalesByLayer  bool    `json:"scale_attn_by_inverse_layer_idx"`
}

func (f *files) decoderConfig() decoderConfig {
	if f.gguf != nil {
		return f.ggufConfig()
	}
	c := decoderConfig{Tied: true, Base: 1e4, LocalBase: 1e4, Eps: 1e-6, Pattern: 6, gpt2Config: gpt2Config{Scales: true, GPT2Eps: 1e-5}}
	f.json(configFile, &c)
	switch {
	case !slices.Contains([]string{"gpt2", "llama", "mistral", "qwen2", "qwen3", "gemma", "gemma3_text"}, c.Type) || c.Bidirectional:
		f.unsupported("decoder's architecture", c.Type)
	case c.ScoreCap != 0 || c.LogitCap != 0:
		f.unsupported("option", "softcapping")
	case !c.Scales || c.ScalesByLayer:
		f.unsupported("option", "scale_attn")
	case c.Type == "gpt2":
		c.Width, c.Inner, c.Heads, c.Layers, c.Positions = c.NEmbd, cmp.Or(c.NInner, 4*c.NEmbd), c.NHead, c.NLayer, c.NPositions
		c.Eps, c.Activation = c.GPT2Eps, c.GPT2Activation
	case c.isGemma():
		c.Activation = cmp.Or(c.GemmaActivation, "gelu_pytorch_tanh")
	}
	f.completeSizes(&c)
	return c
}

func (f *files) completeSizes(c *decoderConfig) {
	c.KeyHeads, c.HeadDim = cmp.Or(c.KeyHeads, c.Heads), cmp.Or(c.HeadDim, c.Width/max(c.Heads, 1))
	f.checkSizes(c.Vocabulary, c.Width, c.Inner, c.Heads, c.KeyHeads, c.HeadDim, c.Layers, c.Positions, c.Pattern)
}

func (c *decoderConfig) isGemma() bool { return strings.HasPrefix(c.Type, "gemma") }

func (c *decoderConfig) slides(layer int) bool {
	switch {
	case layer < len(c.LayerTypes):
		return c.LayerTypes[layer] == "sliding_attention"
	case c.Type == "gemma3_text":
		return (layer+1)%c.Pattern != 0
	}
	return c.Type == "mistral" || c.UsesWindow && layer >= c.FullLayers
}

// ropes returns those of the layers that see all tokens, and of those that slide.
func (c *decoderConfig) ropes() (full, sliding ropeConfig) {
	full = c.Scaling
	full.Base = cmp.Or(full.Base, c.Base)
	if c.Ropes.Base != 0 {
		full = c.Ropes.ropeConfig
	}
	full = *cmp.Or(c.Ropes.Full, &full)
	if c.Type == "gemma3_text" {
		return full, *cmp.Or(c.Ropes.Sliding, &ropeConfig{Base: c.LocalBase})
	}
	return full, full
}

var decoderPrefixes = []string{"model", "transformer"}

func (w *weights) decoder(c decoderConfig) *decoder {
	d := &decoder{mapping: w.mapping, keyHeads: c.KeyHeads, headDim: c.HeadDim, maxTokens: c.Positions}
	activation, words := w.activation(c.Activation), "embed_tokens"
	if w.gguf != nil {
		w.stored = func(name string) string {
			if name != ropeDivisors {
				name = ggufName(c.Type, name)
			}
			if _, err := w.gguf.Info(name); err != nil {
				return ""
			}
			return name
		}
	}
	if c.Type == "gpt2" {
		words = "wte"
		d.loadGPT2(w, c, activation)
	} else {
		d.loadLlama(w, c, activation)
	}
	if w.precision == Int4 {
		w.precision = Int8
	}
	d.words = w.linear(words, c.Vocabulary, c.Width)
	d.head = d.words
	if !c.Tied {
		d.head = w.linear("lm_head", c.Vocabulary, c.Width)
	}
	if w.gguf != nil {
		for _, name := range slices.DeleteFunc(w.gguf.Names(), func(name string) bool { return w.used[name] }) {
			w.unsupported("tensor", name)
		}
	}
	return d
}

func (d *decoder) loadLlama(w *weights, c decoderConfig, activation tensor.Activation) {
	fullConfig, slidingConfig := c.ropes()
	if w.gguf != nil && w.has(ropeDivisors) {
		fullConfig.divisors = slices.Clone(mem.Cast[float32](w.floats(ropeDivisors, c.HeadDim/2).Data))
	}
	full := w.rope(fullConfig, c.HeadDim)
	full.interleaved = w.gguf != nil && c.Type == "llama"
	sliding := full
	if c.Type == "gemma3_text" {
		sliding = w.rope(slidingConfig, c.HeadDim)
		d.scale = 1 / math.Sqrt(cmp.Or(c.QueryScalar, 256))
	}
	rmsNorm := func(name string, width int) norm {
		weight := w.tensor(name+".weight", width)
		if c.isGemma() && w.gguf == nil { // whose norms have the 1 in them
			weight = w.keep(func(s *tensor.Session) *tensor.Tensor { return s.AddScalar(weight, 1) })
		}
		return norm{weight: weight, eps: c.Eps}
	}
	for i := 0; i < c.Layers && w.err == nil; i++ {
		at, queries, keys := fmt.Sprintf("layers.%d.", i), c.Heads*c.HeadDim, c.KeyHeads*c.HeadDim
		l := decoderLayer{rope: full, layer: layer{
			q: w.linear(at+"self_attn.q_proj", queries, c.Width), k: w.linear(at+"self_attn.k_proj", keys, c.Width),
			v: w.linear(at+"self_attn.v_proj", keys, c.Width), out: w.linear(at+"self_attn.o_proj", c.Width, queries),
			attentionNorm: rmsNorm(at+"input_layernorm", c.Width), forwardNorm: rmsNorm(at+"post_attention_layernorm", c.Width),
			feedForward: feedForward{
				gate: w.linear(at+"mlp.gate_proj", c.Inner, c.Width), up: w.linear(at+"mlp.up_proj", c.Inner, c.Width),
				down: w.linear(at+"mlp.down_proj", c.Width, c.Inner), activation: activation,
			},
		}}
		if c.slides(i) {
			l.rope, l.window = sliding, c.Window
		}
		if c.Type == "qwen3" || c.Type == "gemma3_text" {
			l.qNorm, l.kNorm = rmsNorm(at+"self_attn.q_norm", c.HeadDim), rmsNorm(at+"self_attn.k_norm", c.HeadDim)
		}
		if c.Type == "gemma3_text" {
			l.afterAttention, l.forwardNorm = l.forwardNorm, rmsNorm(at+"pre_feedforward_layernorm", c.Width)
			l.afterForward = rmsNorm(at+"post_feedforward_layernorm", c.Width)
		}
		d.layers = append(d.layers, l)
	}
	if d.last = rmsNorm("norm", c.Width); c.isGemma() {
		d.wordScale = math.Sqrt(float64(c.Width))
	}
}

func (d *decoder) loadGPT2(w *weights, c decoderConfig, activation tensor.Activation) {
	for i := 0; i < c.Layers && w.err == nil; i++ {
		at := fmt.Sprintf("h.%d.", i)
		qkv := w.linears(at+"attn.c_attn", 3, c.Width, c.Width)
		d.layers = append(d.layers, decoderLayer{layer: layer{
			q: qkv[0], k: qkv[1], v: qkv[2], out: w.linear(at+"attn.c_proj", c.Width, c.Width),
			attentionNorm: w.layerNorm(at+"ln_1", c.Width, c.Eps), forwardNorm: w.layerNorm(at+"ln_2", c.Width, c.Eps),
			feedForward: feedForward{up: w.linear(at+"mlp.c_fc", c.Inner, c.Width), down: w.linear(at+"mlp.c_proj", c.Width, c.Inner), activation: activation},
		}})
	}
	d.positions.weight, d.last = w.tensor("wpe.weight", c.Positions, c.Width), w.layerNorm("ln_f", c.Width, c.Eps)
}
