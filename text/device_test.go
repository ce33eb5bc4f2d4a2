package text_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
)

const tinyConfig = `{"model_type": %q, "vocab_size": 4, "hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 2,
	"num_hidden_layers": 1, "max_position_embeddings": 16, "type_vocab_size": 1, "hidden_act": "gelu"}`

// tinyModel writes a model of the words a to d, whose weights are zeros in some shapes, but for its words' vectors and its norms.
func tinyModel(t *testing.T, files map[string]string, words, norms string, zeros map[string][]int) string {
	folder, weights := t.TempDir(), map[string]tensor.Array{words: tensor.ArrayOf(tinyWords, 4, 4)}
	for names, shape := range zeros {
		for name := range strings.FieldsSeq(names) {
			weights[name] = tensor.ArrayOf(make([]float32, tensor.Spec{DType: tensor.Float32, Shape: shape}.Len()), shape...)
		}
	}
	for name := range strings.FieldsSeq(norms) {
		weights[name+".weight"], weights[name+".bias"] = tensor.ArrayOf([]float32{1, 1, 1, 1}), tensor.ArrayOf(make([]float32, 4))
	}
	files["tokenizer.json"] = `{"pre_tokenizer": {"type": "Whitespace"}, "model": {"type": "WordPiece", "unk_token": "a", "max_input_chars_per_word": 9,
		"vocab": {"a": 0, "b": 1, "c": 2, "d": 3}}}`
	for name, contents := range files {
		must(0, os.MkdirAll(filepath.Dir(filepath.Join(folder, name)), 0o700))
		must(0, os.WriteFile(filepath.Join(folder, name), []byte(contents), 0o600))
	}
	return must(folder, safetensors.WriteFile(filepath.Join(folder, "model.safetensors"), weights, nil))
}

// A norm leaves each of these rows as it is.
var tinyWords = []float32{1, 1, -1, -1, 1, -1, 1, -1, -1, 1, 1, -1, -1, -1, 1, 1}

func TestPoolingStaysOnTheDevice(t *testing.T) {
	const at = " encoder.layer.0."
	texts := []string{"b", "a b b c", "c a"} // after the prompt d
	mean := []float32{0, -1, 1, 0, 0.2, -0.2, 0.6, -0.6, -1. / 3, 1. / 3, 1. / 3, -1. / 3}
	for pooling, want := range map[string][]float32{
		`"mean"`:                          mean,
		`"max"`:                           {1, -1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1},
		`"cls"`:                           {-1, -1, 1, 1, -1, -1, 1, 1, -1, -1, 1, 1},
		`"lasttoken"`:                     {1, -1, 1, -1, -1, 1, 1, -1, 1, 1, -1, -1},
		`"mean", "include_prompt": false`: mean,
	} {
		folder := tinyModel(t, map[string]string{
			"config.json": fmt.Sprintf(tinyConfig, "bert"), "modules.json": `[{"type": "x.Pooling", "path": "pool"}]`, "pool/config.json": `{"pooling_mode": ` + pooling + `}`,
			// Of a prompt's tokens the last counts as the one that ends a text, which this tokenizer does not add.
			"config_sentence_transformers.json": `{"prompts": {"short": "d ", "long": "d d "}}`,
		}, "embeddings.word_embeddings.weight", "embeddings.LayerNorm"+at+"attention.output.LayerNorm"+at+"output.LayerNorm", map[string][]int{
			"embeddings.position_embeddings.weight": {16, 4}, "embeddings.token_type_embeddings.weight": {1, 4},
			at + "attention.self.query.weight" + at + "attention.self.key.weight" + at + "attention.self.value.weight": {4, 4},
			at + "attention.output.dense.weight" + at + "intermediate.dense.weight" + at + "output.dense.weight":       {4, 4},
		})
		prompt := map[bool]string{false: "short", true: "long"}[strings.Contains(pooling, "include_prompt")]
		optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
			model := must(text.LoadEmbedder(t.Context(), s, folder, text.Options{}))
			before := s.Stats().BytesToHost
			got, _, err := model.Embed(t.Context(), texts, text.EmbedOptions{Prompt: prompt})
			if copied := s.Stats().BytesToHost - before; err != nil || !near(got, want) || copied > int64(8*len(want)) {
				t.Errorf("%s: got %v, %v, and %d bytes from the device; want %v", pooling, got, err, copied, want)
			}
		})
	}
}

func TestDecodingWaitsOnceForEachToken(t *testing.T) {
	const at = " layers.0."
	folder := tinyModel(t, map[string]string{"config.json": fmt.Sprintf(tinyConfig, "llama")}, "embed_tokens.weight", "norm"+at+"input_layernorm"+at+"post_attention_layernorm", map[string][]int{
		at + "self_attn.q_proj.weight" + at + "self_attn.k_proj.weight" + at + "self_attn.v_proj.weight" + at + "self_attn.o_proj.weight": {4, 4},
		at + "mlp.gate_proj.weight" + at + "mlp.up_proj.weight" + at + "mlp.down_proj.weight":                                             {4, 4},
	})
	optest.SkipGPU(t)
	cuda := gputest.NewCUDA(t, 90)
	model := must(text.LoadGenerator(t.Context(), optest.On(t, cuda.Driver), folder, text.Options{Precision: text.BFloat16}))
	traffic := func(tokens int) gputest.Traffic {
		return cuda.Profile(gputest.Calls, func() {
			if got := must(model.Generate(t.Context(), "a c", text.GenerateOptions{MaxTokens: tokens})).Tokens; len(got) != tokens || got[tokens-1] != 2 {
				t.Errorf("got %v, want the prompt's last token again and again", got)
			}
		}).Traffic
	}
	traffic(4)
	if few, more := traffic(4), traffic(12); more.Waits-few.Waits > 8 || more.Downloads-few.Downloads != 8 {
		t.Errorf("got %+v for 4 tokens and %+v for 12", few, more)
	}
}
