package text_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
)

// expected is what testdata/language_models.py writes.
type expected struct {
	Texts, Sentences []string
	Query            string
	Chat             []text.Message
	Tokenizers       map[string]struct{ Tokens, Decoded []string }
	Vectors, Scores  map[string][]float32
	Greedy           map[string][]int32
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func readExpected(t *testing.T, folder string) (e expected) {
	if err := json.Unmarshal(must(os.ReadFile(filepath.Join(folder, "expected.json"))), &e); err != nil {
		t.Fatal(err)
	}
	return e
}

func load[T any](t *testing.T, s *tensor.Session, name string, p text.Precision, load func(context.Context, *tensor.Session, string, text.Options) (T, error)) T {
	t.Helper()
	testenv.MiniLM(t)
	s = s.Scope()
	t.Cleanup(func() { _ = s.Close() })
	model, err := load(t.Context(), s, name, text.Options{Precision: p})
	if err != nil {
		t.Fatal(err)
	}
	return model
}

func cosine(a, b []float32) float64 {
	var ab, aa, bb float64
	for i := range a {
		ab, aa, bb = ab+float64(a[i]*b[i]), aa+float64(a[i]*a[i]), bb+float64(b[i]*b[i])
	}
	return ab / math.Sqrt(aa*bb)
}

func near(got, want []float32) bool {
	return slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) <= 1e-4*max(1, math.Abs(float64(b))) })
}

func (e expected) checkTokenizers(t *testing.T) {
	testenv.MiniLM(t)
	for name, want := range e.Tokenizers {
		tokenizer, wrong := must(text.LoadTokenizer(t.Context(), name, text.Options{})), 0
		for i := 0; i < len(e.Texts) && wrong < 3; i++ {
			ids := tokenizer.Encode(e.Texts[i])
			if got := strings.Trim(fmt.Sprint(ids), "[]"); got != want.Tokens[i] || tokenizer.Decode(ids) != want.Decoded[i] {
				t.Errorf("%s: %+q:\ngot  %s %+q\nwant %s %+q", name, e.Texts[i], got, tokenizer.Decode(ids), want.Tokens[i], want.Decoded[i])
				wrong++
			}
		}
	}
}

func (e expected) checkModels(t *testing.T, s *tensor.Session) {
	for name, want := range e.Vectors {
		got, cut, err := load(t, s, name, "", text.LoadEmbedder).Embed(t.Context(), e.Sentences, text.EmbedOptions{})
		if err != nil || cut != 1 || !near(got, want) {
			t.Errorf("%s: got %v, %d texts cut, and a cosine of %v", name, err, cut, cosine(got, want))
		}
	}
	for name, want := range e.Scores {
		if got, _, err := load(t, s, name, "", text.LoadReranker).Rerank(t.Context(), e.Query, e.Sentences); err != nil || !near(got, want) {
			t.Errorf("%s: got %v, %v; want %v", name, got, err, want)
		}
	}
	for name, want := range e.Greedy {
		var streamed []string
		g, o := load(t, s, name, "", text.LoadGenerator), text.GenerateOptions{MaxTokens: 24, Stream: func(piece string) error {
			streamed = append(streamed, piece)
			return nil
		}}
		got, err := g.Chat(t.Context(), e.Chat, o)
		if !g.CanChat() {
			got, err = g.Generate(t.Context(), e.Query, o)
		}
		if err != nil || !slices.Equal(got.Tokens, want) {
			t.Errorf("%s: got %v, %v; want %v", name, got.Tokens, err, want)
		}
		if strings.Join(streamed, "") != got.Text || slices.ContainsFunc(streamed, func(piece string) bool { return !utf8.ValidString(piece) }) {
			t.Errorf("%s: streamed %q for %q", name, streamed, got.Text)
		}
	}
}

func TestPublishedTokenizers(t *testing.T) { readExpected(t, "testdata").checkTokenizers(t) }

func TestPublishedModels(t *testing.T) { readExpected(t, "testdata").checkModels(t, optest.Session(t)) }

func TestEveryArchitectureAndKindOfTokenizer(t *testing.T) {
	testenv.MiniLM(t)
	folder := t.TempDir()
	testenv.Transformers(t, "testdata/language_models.py", "generated", folder)
	e := readExpected(t, folder)
	e.checkTokenizers(t)
	e.checkModels(t, optest.Session(t))
	t.Run("GGUF", e.checkGGUF)
	optest.EachGPU(t, e.checkModels)
}

const miniLM = "sentence-transformers/all-MiniLM-L6-v2"

func TestAVectorDoesNotDependOnItsBatch(t *testing.T) {
	e := readExpected(t, "testdata")
	texts := slices.Concat(e.Texts, e.Sentences, []string{"one", "two", "three"})
	for precision, least := range map[text.Precision]float64{text.Float32: 0.9999, text.BFloat16: 0.995, text.Int8: 0.995} {
		model := load(t, optest.Session(t), miniLM, precision, text.LoadEmbedder)
		all, _, err := model.Embed(t.Context(), texts, text.EmbedOptions{})
		if err != nil {
			t.Fatal(err)
		}
		for i, vector := range slices.Collect(slices.Chunk(all, model.Dimensions())) {
			if alone, _, _ := model.Embed(t.Context(), texts[i:i+1], text.EmbedOptions{}); !slices.Equal(alone, vector) {
				t.Errorf("%s: %q has other bits by itself", precision, texts[i])
			}
			if at := i - len(e.Texts); at >= 0 && at < len(e.Sentences) {
				if c := cosine(vector, e.Vectors[miniLM][at*len(vector):]); !(c >= least) {
					t.Errorf("%s: %q has a cosine of %v, want %v", precision, texts[i], c, least)
				}
			}
		}
	}
}

func TestBadCalls(t *testing.T) {
	model := load(t, optest.Session(t), miniLM, "", text.LoadEmbedder)
	if _, _, err := model.Embed(t.Context(), []string{"a"}, text.EmbedOptions{Prompt: "query"}); !errors.Is(err, tensor.ErrArgument) {
		t.Errorf("a prompt that it lacks: got %v", err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := model.Embed(ctx, []string{"a"}, text.EmbedOptions{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want it cancelled", err)
	}
	if vectors, _, err := model.Embed(t.Context(), nil, text.EmbedOptions{}); err != nil || len(vectors) != 0 {
		t.Errorf("no texts: got %v, %v", vectors, err)
	}
	if _, err := text.LoadReranker(t.Context(), optest.Session(t), miniLM, text.Options{}); err == nil || !strings.Contains(err.Error(), "no cross-encoder") {
		t.Errorf("got %v", err)
	}
}

func TestBadModelsNameTheCause(t *testing.T) {
	const config = `{"model_type": "bert", "vocab_size": 2, "hidden_size": 4, "intermediate_size": 4, "num_attention_heads": 2,
		"num_hidden_layers": 1, "max_position_embeddings": 9, "type_vocab_size": 1, "hidden_act": "gelu"}`
	const tokenizer = `{"model": {"type": "WordPiece", "unk_token": "?", "vocab": {"?": 0}}}`
	for want, changed := range map[string][2]string{
		`architecture "t5"`:               {"config.json", `{"model_type": "t5"}`},
		`activation "mish"`:               {"config.json", strings.Replace(config, "gelu", "mish", 1)},
		"3 heads":                         {"config.json", strings.Replace(config, `heads": 2`, `heads": 3`, 1)},
		"has the sizes":                   {"config.json", strings.Replace(config, `layers": 1`, `layers": -1`, 1)},
		"config.json: unexpected end":     {"config.json", config[:20]},
		`normalizer "Nmt"`:                {"tokenizer.json", `{"normalizer": {"type": "Nmt"}, ` + tokenizer[1:]},
		`model "WordLevel"`:               {"tokenizer.json", strings.Replace(tokenizer, "WordPiece", "WordLevel", 1)},
		`module "x.Dense"`:                {"modules.json", `[{"type": "x.Dense"}]`},
		"outside the model's folder":      {"modules.json", `[{"type": "x.Pooling", "path": "../elsewhere"}]`},
		"model.safetensors: safetensors":  {"model.safetensors", "cut short"},
		"lack embeddings.word_embeddings": {"model.safetensors", "\x02\x00\x00\x00\x00\x00\x00\x00{}"},
		"it has no model.safetensors":     {"pytorch_model.bin", ""},
	} {
		folder, s := t.TempDir(), optest.Session(t)
		for _, file := range [][2]string{{"config.json", config}, {"tokenizer.json", tokenizer}, changed} {
			if err := os.WriteFile(filepath.Join(folder, file[0]), []byte(file[1]), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		if _, err := text.LoadEmbedder(t.Context(), s, folder, text.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}
