package main

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
)

// checkpoint is a language model with seeded weights, as transformers saves one.
type checkpoint struct {
	*maker
	dtype                                   tensor.DType
	vocabulary, width, inner, heads, layers int
	weights                                 arrays
}

func (c *checkpoint) weight(name string, deviation float64, shape ...int) {
	c.weights[name] = c.scaled(c.dtype, deviation, shape...)
}

func (c *checkpoint) linear(name string, out, in int, biased bool) {
	c.weight(name+".weight", 1/math.Sqrt(float64(in)), out, in)
	if biased {
		c.weight(name+".bias", 0.1, out)
	}
}

func (c *checkpoint) norm(name string, biased bool) {
	c.weights[name+".weight"] = c.array(c.host.AddScalar(c.host.WrapArray(c.scaled(c.dtype, 0.1, c.width)), 1))
	if biased {
		c.weight(name+".bias", 0.1, c.width)
	}
}

// word spells a token in letters.
func word(token int) string {
	letters := []byte("aaaa")
	for i := range letters {
		letters[i], token = 'a'+byte(token%26), token/26
	}
	return string(letters)
}

// texts returns n of so many tokens, or more.
func (c *checkpoint) texts(n, shortest, longest int) []string {
	r, texts := rand.New(rand.NewPCG(1, 1)), make([]string, n)
	for i := range texts {
		words := make([]string, shortest+r.IntN(longest-shortest+1))
		for j := range words {
			words[j] = word(r.IntN(c.vocabulary))
		}
		texts[i] = strings.Join(words, " ")
	}
	return texts
}

// save writes the folder "model" where the peers look for it, with a tokenizer for which each word is a token.
func (c *checkpoint) save(config line) (folder string, err error) {
	config["vocab_size"], config["hidden_size"], config["intermediate_size"] = c.vocabulary, c.width, c.inner
	config["num_attention_heads"], config["num_hidden_layers"] = c.heads, c.layers
	vocabulary := map[string]int{}
	for token := range c.vocabulary {
		vocabulary[word(token)] = token
	}
	tokenizer := line{
		"pre_tokenizer": line{"type": "BertPreTokenizer"},
		"model":         line{"type": "WordPiece", "vocab": vocabulary, "unk_token": word(0), "continuing_subword_prefix": "##", "max_input_chars_per_word": 100},
	}
	folder = filepath.Join(os.TempDir(), "model")
	err = os.MkdirAll(folder, 0o700)
	for name, contents := range map[string]line{"config.json": config, "tokenizer.json": tokenizer} {
		data, marshalErr := json.Marshal(contents)
		err = cmp.Or(err, marshalErr, os.WriteFile(filepath.Join(folder, name), data, 0o600))
	}
	return folder, cmp.Or(err, safetensors.WriteFile(filepath.Join(folder, "model.safetensors"), c.weights, map[string]string{"format": "pt"}))
}

func joined(texts []string) tensor.Array { return tensor.ArrayOf([]byte(strings.Join(texts, "\n"))) }

// embeddingTask has the architecture of all-MiniLM-L6-v2.
func embeddingTask(m *maker) (*task, error) {
	c := &checkpoint{m, tensor.Float32, 30522, 384, 1536, 12, 6, arrays{}}
	if m.size == forRehearsal {
		c = &checkpoint{m, tensor.Float32, 100, 32, 64, 2, 2, arrays{}}
	}
	const positions, segments = 512, 2
	c.weight("embeddings.word_embeddings.weight", 1, c.vocabulary, c.width)
	c.weight("embeddings.position_embeddings.weight", 1, positions, c.width)
	c.weight("embeddings.token_type_embeddings.weight", 1, segments, c.width)
	c.norm("embeddings.LayerNorm", true)
	for i := range c.layers {
		at := fmt.Sprintf("encoder.layer.%d.", i)
		for _, name := range []string{"self.query", "self.key", "self.value", "output.dense"} {
			c.linear(at+"attention."+name, c.width, c.width, true)
		}
		c.norm(at+"attention.output.LayerNorm", true)
		c.linear(at+"intermediate.dense", c.inner, c.width, true)
		c.linear(at+"output.dense", c.width, c.inner, true)
		c.norm(at+"output.LayerNorm", true)
	}
	folder, err := c.save(line{"model_type": "bert", "hidden_act": "gelu", "max_position_embeddings": positions, "type_vocab_size": segments})
	shortest, longest := pick(m.size, 3, 16, 16), pick(m.size, 20, 128, 128)
	texts := c.texts(pick(m.size, 6, 64, 2048), shortest, longest)
	return &task{
		description: fmt.Sprintf("embedding, MiniLM-L6 with random weights, float32 without tf32, %d texts of %d to %d tokens, from strings to vectors on the host", len(texts), shortest, longest),
		constants:   arrays{"texts": joined(texts)}, items: float64(len(texts)), tolerance: float32Tolerance,
		start: func(s *tensor.Session) (program, error) {
			model, err := text.LoadEmbedder(context.Background(), s, folder, text.Options{})
			embed := func(*tensor.Session, tensors) (tensor.Array, error) {
				vectors, _, err := model.Embed(context.Background(), texts, text.EmbedOptions{})
				return tensor.ArrayOf(vectors, len(texts), c.width), err
			}
			return program{result: embed, call: func(s *tensor.Session, in tensors) error {
				_, err := embed(s, in)
				return err
			}}, err
		},
	}, err
}

// generationTask has the architecture of Qwen2.5-0.5B. A call continues the first prompt, and the result is a few tokens after each.
func generationTask(m *maker) (*task, error) {
	const keyHeads = 2
	c := &checkpoint{m, tensor.BFloat16, 151936, 896, 4864, 14, 24, arrays{}}
	if m.size == forRehearsal {
		c = &checkpoint{m, tensor.BFloat16, 100, 64, 64, 4, 2, arrays{}}
	}
	c.weight("model.embed_tokens.weight", 0.02, c.vocabulary, c.width)
	for i := range c.layers {
		at := fmt.Sprintf("model.layers.%d.", i)
		c.norm(at+"input_layernorm", false)
		c.linear(at+"self_attn.q_proj", c.width, c.width, true)
		c.linear(at+"self_attn.k_proj", c.width/c.heads*keyHeads, c.width, true)
		c.linear(at+"self_attn.v_proj", c.width/c.heads*keyHeads, c.width, true)
		c.linear(at+"self_attn.o_proj", c.width, c.width, false)
		c.norm(at+"post_attention_layernorm", false)
		c.linear(at+"mlp.gate_proj", c.inner, c.width, false)
		c.linear(at+"mlp.up_proj", c.inner, c.width, false)
		c.linear(at+"mlp.down_proj", c.width, c.inner, false)
	}
	c.norm("model.norm", false)
	folder, err := c.save(line{
		"model_type": "qwen2", "hidden_act": "silu", "max_position_embeddings": 32768, "num_key_value_heads": keyHeads, "rope_theta": 1e6, "tie_word_embeddings": true,
	})
	length, timed, checked := pick(m.size, 3, 8, 8), pick(m.size, 4, 16, 64), 6
	prompts := c.texts(pick(m.size, 4, 12, 12), length, length)
	return &task{
		description: fmt.Sprintf("greedy generation, Qwen2.5-0.5B with random weights, bfloat16, %d tokens after %d", timed, length),
		constants:   arrays{"texts": joined(prompts), "counts": tensor.ArrayOf([]int32{int32(timed), int32(checked)})}, items: float64(timed),
		// Random weights leave the two likeliest tokens close, so rounding often swaps them. A wrong step after the prompt gives 0.5.
		difference: otherChoices, tolerance: 0.3,
		start: func(s *tensor.Session) (program, error) {
			model, err := text.LoadGenerator(context.Background(), s, folder, text.Options{Precision: text.BFloat16})
			generate := func(prompt string, n int) ([]int32, error) {
				g, err := model.Generate(context.Background(), prompt, text.GenerateOptions{MaxTokens: n})
				return g.Tokens, err
			}
			return program{call: func(*tensor.Session, tensors) error {
				_, err := generate(prompts[0], timed)
				return err
			}, result: func(*tensor.Session, tensors) (tensor.Array, error) {
				var all []int32
				for _, prompt := range prompts {
					tokens, err := generate(prompt, checked)
					if err != nil {
						return tensor.Array{}, err
					}
					all = append(all, tokens...)
				}
				return tensor.ArrayOf(all, len(prompts), checked), nil
			}}, err
		},
	}, err
}

// otherChoices returns the share of tokens that differ, of those that follow the same tokens in their rows.
func otherChoices(got, want tensor.Array) float64 {
	var compared, differing float64
	rest := tensor.Elements[int32](want)
	for row := range slices.Chunk(tensor.Elements[int32](got), got.Shape[1]) {
		for i, token := range row {
			compared++
			if token != rest[i] {
				differing++
				break
			}
		}
		rest = rest[len(row):]
	}
	return differing / compared
}
