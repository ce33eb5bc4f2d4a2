package text_test

import (
	"errors"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
)

const smolLM = "HuggingFaceTB/SmolLM2-135M-Instruct"

func writeGGUF(t *testing.T, model, kind string) (string, error) {
	testenv.MiniLM(t)
	path := filepath.Join(t.TempDir(), "model.gguf")
	return path, text.WriteGGUF(t.Context(), optest.Session(t), model, path, text.GGUFOptions{Type: kind})
}

// wantLlamaCpp compares what kiln and llama.cpp add to a prompt.
func wantLlamaCpp(t *testing.T, path, prompt string) {
	program := filepath.Join(testenv.Install(t, "peers/ggml", "python", "llama.cpp=*=cpu*"), "bin", "llama-completion")
	out, err := exec.CommandContext(t.Context(), program, "-m", path, "-p", prompt, "-n", "16", "-c", "64", "-t", "1", "--temp", "0",
		"-no-cnv", "--no-display-prompt", "-ctk", "f32", "-ctv", "f32", "-fa", "off").Output()
	if err != nil {
		t.Fatal(err)
	}
	got := must(load(t, optest.Session(t), path, "", text.LoadGenerator).Generate(t.Context(), prompt, text.GenerateOptions{MaxTokens: 16}))
	valid := func(s string) string {
		return strings.TrimSpace(strings.ReplaceAll(strings.ToValidUTF8(s, ""), "\ufffd", ""))
	}
	if valid(got.Text) != valid(string(out)) || valid(got.Text) == "" {
		t.Errorf("got %q, and from llama.cpp %q", got.Text, out)
	}
}

// checkGGUF holds each decoder's file to transformers' tokens, in kiln, and to kiln's, in llama.cpp.
func (e expected) checkGGUF(t *testing.T) {
	for name, want := range e.Greedy {
		t.Run(filepath.Base(name), func(t *testing.T) {
			path, err := writeGGUF(t, name, "f32")
			if slices.Contains([]string{"gemma3_text-decoder", "qwen2-decoder"}, filepath.Base(name)) && errors.Is(err, errors.ErrUnsupported) {
				return
			}
			if err != nil {
				t.Fatal(err)
			}
			if filepath.Base(name) == "mistral-decoder" { // whose window becomes its context
				if _, err := must(text.LoadGenerator(t.Context(), optest.Session(t), path, text.Options{})).Chat(t.Context(), e.Chat, text.GenerateOptions{}); err == nil || !strings.Contains(err.Error(), "want 1 to 7") {
					t.Errorf("got %v", err)
				}
				return
			}
			expected{Query: e.Query, Chat: e.Chat, Greedy: map[string][]int32{path: want}}.checkModels(t, optest.Session(t))
			wantLlamaCpp(t, path, "The capital of France is")
		})
	}
}

func TestSmolLMInLlamaCpp(t *testing.T) {
	if os.Getenv("KILN_FULL") != "1" {
		t.Skip("set KILN_FULL=1 to compare with llama.cpp")
	}
	readExpected(t, "testdata").checkGGUF(t)
	// The two round activations differently, so this is a text with no near ties.
	for _, kind := range []string{"f16", "q8_0", "q4_k_m", "q4_0"} {
		wantLlamaCpp(t, must(writeGGUF(t, smolLM, kind)), "January, February, March, April,")
	}
}

func TestAQuantizedGGUFFile(t *testing.T) {
	e, path := readExpected(t, "testdata"), must(writeGGUF(t, smolLM, "q8_0"))
	e.Tokenizers[path] = e.Tokenizers[smolLM]
	maps.DeleteFunc(e.Tokenizers, func(name string, _ struct{ Tokens, Decoded []string }) bool { return name != path })
	e.checkTokenizers(t)

	s := optest.Session(t).Scope()
	g := must(text.LoadGenerator(t.Context(), s, path, text.Options{}))
	ask := func() (text.Generation, error) { // in transformers each token of this answer wins by over 1.6, so rounding cannot change it
		return g.Chat(t.Context(), []text.Message{{Role: "user", Content: "What is the capital of France? Answer briefly."}}, text.GenerateOptions{MaxTokens: 12})
	}
	if got, err := ask(); err != nil || got.Text != "The capital of France is Paris." || !got.Ended {
		t.Errorf("got %+v, %v", got, err)
	}
	if _, err := text.LoadEmbedder(t.Context(), s, path, text.Options{}); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("as an embedder: got %v", err)
	}
	pieces := 0
	touch := func(string) error {
		pieces++
		return os.Chtimes(path, time.Time{}, time.Unix(1, 0))
	}
	written := must(os.Stat(path)).ModTime()
	if _, err := g.Generate(t.Context(), "1, 2,", text.GenerateOptions{MaxTokens: 4, Stream: touch}); err == nil || !strings.Contains(err.Error(), "overwritten") || pieces != 1 {
		t.Errorf("a file that changes during a call: got %v after %d pieces", err, pieces)
	}
	if err := os.Chtimes(path, time.Time{}, written); err != nil {
		t.Fatal(err)
	}
	if os.Truncate(path, 1000) == nil { // which Windows refuses
		if _, err := ask(); err == nil || !strings.Contains(err.Error(), "overwritten") {
			t.Errorf("a truncated file: got %v", err)
		}
	}
	_ = s.Close()
	if _, err := ask(); !errors.Is(err, tensor.ErrClosed) {
		t.Errorf("a closed scope: got %v", err)
	}
}

func TestBadGGUFFilesNameTheCause(t *testing.T) {
	zeros := func(shape ...int) gguf.Tensor {
		return must(gguf.FromArray(must(optest.Session(t).Zeros(shape, tensor.Float32).Array())))
	}
	for want, change := range map[string]map[string]any{
		"":                       {},
		`architecture "mamba"`:   {"general.architecture": "mamba"},
		`tokenizer "rwkv"`:       {"tokenizer.ggml.model": "rwkv"},
		`pre-tokenizer "tekken"`: {"tokenizer.ggml.model": "gpt2", "tokenizer.ggml.pre": "tekken"},
		`scaling "yarn"`:         {"llama.rope.scaling.type": "yarn"},
		"experts":                {"llama.expert_count": uint32(8)},
		"2 tokens, 1 types":      {"tokenizer.ggml.token_type": []int32{1}},
		"lack layers.1":          {"llama.block_count": uint32(2)},
		"has the sizes":          {"llama.attention.head_count": uint32(0)},
		"calls for [8 4]":        {"llama.feed_forward_length": uint64(8)},
		`tensor "blk.0.more"`:    {},
	} {
		metadata := map[string]any{
			"general.architecture": "llama", "llama.context_length": uint32(9), "llama.embedding_length": uint32(4), "llama.feed_forward_length": uint32(4),
			"llama.block_count": uint32(1), "llama.attention.head_count": uint32(2), "tokenizer.ggml.model": "llama", "tokenizer.ggml.tokens": []string{"a", "b"},
		}
		maps.Copy(metadata, change)
		tensors := map[string]gguf.Tensor{"token_embd.weight": zeros(2, 4), "output_norm.weight": zeros(4), "blk.0.attn_norm.weight": zeros(4), "blk.0.ffn_norm.weight": zeros(4)}
		for _, name := range strings.Fields("attn_q attn_k attn_v attn_output ffn_gate ffn_up ffn_down") {
			tensors["blk.0."+name+".weight"] = zeros(4, 4)
		}
		if strings.HasPrefix(want, "tensor") {
			tensors["blk.0.more"] = zeros(1)
		}
		path, s := filepath.Join(t.TempDir(), "model.gguf"), optest.Session(t).Scope()
		_, err := text.LoadGenerator(t.Context(), s, must(path, gguf.WriteFile(path, tensors, metadata)), text.Options{})
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		_ = s.Close()
	}
}
