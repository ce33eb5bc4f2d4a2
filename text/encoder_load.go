package text

import (
	"cmp"
	"fmt"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// encoderConfig has DistilBERT's names beside BERT's.
type encoderConfig struct {
	Type        string  `json:"model_type"`
	Vocabulary  int     `json:"vocab_size"`
	Width       int     `json:"hidden_size"`
	Inner       int     `json:"intermediate_size"`
	Heads       int     `json:"num_attention_heads"`
	Layers      int     `json:"num_hidden_layers"`
	Positions   int     `json:"max_position_embeddings"`
	Segments    int     `json:"type_vocab_size"`
	Padding     int32   `json:"pad_token_id"`
	Eps         float64 `json:"layer_norm_eps"`
	Activation  string  `json:"hidden_act"`
	Positioning string  `json:"position_embedding_type"`
	IsDecoder   bool    `json:"is_decoder"`

	Dim              int
	HiddenDim        int    `json:"hidden_dim"`
	NHeads           int    `json:"n_heads"`
	NLayers          int    `json:"n_layers"`
	DistilActivation string `json:"activation"`

	OldScoring string `json:"sbert_ce_default_activation_function"`
	Library    struct {
		Scoring string `json:"activation_fn"`
	} `json:"sentence_transformers"`
}

// family is the names of an architecture's weights.
type family struct {
	layer                                              string // with a place for its number
	q, k, v, out, attentionNorm, up, down, forwardNorm string
	pooler, classifier                                 string
	pooling                                            tensor.Activation
	countsFromPadding                                  bool
}

var families = func() map[string]family {
	bert := family{
		layer: "encoder.layer.%d.", q: "attention.self.query", k: "attention.self.key", v: "attention.self.value", out: "attention.output.dense",
		attentionNorm: "attention.output.LayerNorm", up: "intermediate.dense", down: "output.dense", forwardNorm: "output.LayerNorm",
		pooler: "pooler.dense", classifier: "classifier", pooling: tensor.Tanh,
	}
	roberta := bert
	roberta.pooler, roberta.classifier, roberta.countsFromPadding = "classifier.dense", "classifier.out_proj", true
	mpnet := roberta
	mpnet.q, mpnet.k, mpnet.v, mpnet.out = "attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o"
	mpnet.attentionNorm = "attention.LayerNorm"
	return map[string]family{
		"bert": bert, "roberta": roberta, "xlm-roberta": roberta, "mpnet": mpnet,
		"distilbert": {
			layer: "transformer.layer.%d.", q: "attention.q_lin", k: "attention.k_lin", v: "attention.v_lin", out: "attention.out_lin",
			attentionNorm: "sa_layer_norm", up: "ffn.lin1", down: "ffn.lin2", forwardNorm: "output_layer_norm",
			pooler: "pre_classifier", classifier: "classifier", pooling: tensor.ReLU,
		},
	}
}()

func (f *files) encoderConfig() encoderConfig {
	c := encoderConfig{Eps: 1e-12, Positioning: "absolute", Padding: 1}
	f.json(configFile, &c)
	c.Width, c.Inner, c.Heads, c.Layers = cmp.Or(c.Width, c.Dim), cmp.Or(c.Inner, c.HiddenDim), cmp.Or(c.Heads, c.NHeads), cmp.Or(c.Layers, c.NLayers)
	names, known := families[c.Type]
	switch {
	case !known || c.IsDecoder:
		f.unsupported("encoder's architecture", c.Type)
	case c.Positioning != "absolute":
		f.unsupported("position_embedding_type", c.Positioning)
	case !names.countsFromPadding:
		c.Padding = -1
	}
	f.checkSizes(c.Vocabulary, c.Width, c.Inner, c.Heads, c.Layers, c.Positions-int(c.Padding)-1, int(c.Padding)+2)
	if f.err == nil && c.Width%c.Heads != 0 {
		f.fail("config.json has %d heads for a width of %d: %w", c.Heads, c.Width, tensor.ErrShape)
	}
	return c
}

// encoder loads one that takes at most so many tokens, or for 0 as many as its files allow. head may load more weights.
func (f *files) encoder(s *tensor.Session, c encoderConfig, p Precision, maxTokens int, head func(*weights)) *encoder {
	var limit struct {
		Tokens float64 `json:"model_max_length"`
	}
	if maxTokens <= 0 && f.json("tokenizer_config.json", &limit) {
		maxTokens = int(max(min(limit.Tokens, 1<<24), 0))
	}
	room := c.Positions - int(c.Padding) - 1
	e := &encoder{s: s, tokenizer: f.tokenizer(), width: c.Width, heads: c.Heads, padding: c.Padding, maxTokens: min(cmp.Or(maxTokens, room), room)}
	if f.err == nil && len(e.tokenizer.Input(0, nil, nil).IDs) >= e.maxTokens {
		f.fail("it takes %d tokens, which leaves no room for a text: %w", e.maxTokens, tensor.ErrShape)
	}
	names, activation := families[c.Type], f.activation(cmp.Or(c.Activation, c.DistilActivation))
	f.withWeights(s, p, []string{"bert", "roberta", "distilbert", "mpnet"}, func(w *weights) {
		e.mapping, w.narrow = w.mapping, true
		table := func(name string, shape ...int) *tensor.Tensor {
			a := w.floats(name+".weight", shape...)
			if w.err != nil {
				return nil
			}
			t := w.inPlace(a)
			w.err = t.Err()
			return t
		}
		e.words = table("embeddings.word_embeddings", c.Vocabulary, c.Width)
		e.positions = table("embeddings.position_embeddings", c.Positions, c.Width)
		if c.Type == "mpnet" {
			e.distances = mem.Cast[float32](w.floats("encoder.relative_attention_bias.weight", distanceBuckets, c.Heads).Data)
		} else if c.Type != "distilbert" {
			e.segments = table("embeddings.token_type_embeddings", c.Segments, c.Width)
		}
		e.first = w.layerNorm("embeddings.LayerNorm", c.Width, c.Eps)
		for i := 0; i < c.Layers && w.err == nil; i++ {
			at := fmt.Sprintf(names.layer, i)
			square := func(name string) linear { return w.linear(at+name, c.Width, c.Width) }
			e.layers = append(e.layers, layer{
				q: square(names.q), k: square(names.k), v: square(names.v), out: square(names.out),
				attentionNorm: w.layerNorm(at+names.attentionNorm, c.Width, c.Eps), forwardNorm: w.layerNorm(at+names.forwardNorm, c.Width, c.Eps),
				feedForward: feedForward{up: w.linear(at+names.up, c.Inner, c.Width), down: w.linear(at+names.down, c.Width, c.Inner), activation: activation},
			})
		}
		head(w)
	})
	return e
}
