package text

import (
	"cmp"
	"context"
	"path"

	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text/internal/tokenizer"
)

// Reranker is a cross-encoder: it reads a query and a text together, and scores how well they match.
type Reranker struct {
	encoder            *encoder
	pooler, classifier linear
	pooling, scoring   tensor.Activation
}

// LoadReranker loads a model of the architectures of [LoadEmbedder] that classifies a sequence with one label.
func LoadReranker(ctx context.Context, s *tensor.Session, model string, o Options) (*Reranker, error) {
	return load(ctx, model, o, func(f *files) *Reranker {
		c := f.encoderConfig()
		var saved struct {
			Scoring string `json:"activation_fn"`
		}
		f.json("config_sentence_transformers.json", &saved)
		names, scoring := families[c.Type], cmp.Or(saved.Scoring, c.Library.Scoring, c.OldScoring, ".Sigmoid")
		r := &Reranker{pooling: names.pooling}
		if kind := path.Ext(scoring); kind == ".Sigmoid" {
			r.scoring = tensor.Sigmoid
		} else if kind != ".Identity" {
			f.unsupported("activation", scoring)
		}
		r.encoder = f.encoder(s, c, o.Precision, 0, func(w *weights) {
			if !w.has(names.classifier + ".weight") {
				w.fail("it has no classifier, and so is no cross-encoder: %w", tensor.ErrArgument)
			}
			w.precision = Float32
			r.pooler, r.classifier = w.linear(names.pooler, c.Width, c.Width), w.linear(names.classifier, 1, c.Width)
		})
		return r
	})
}

// MaxTokens returns the tokens that are kept of a query and a text together.
func (r *Reranker) MaxTokens() int { return r.encoder.maxTokens }

// Rerank returns each text's score, which is higher for a better match, and how many pairs were cut to [Reranker.MaxTokens].
func (r *Reranker) Rerank(ctx context.Context, query string, texts []string) (scores []float32, cut int, err error) {
	t := r.encoder.tokenizer
	asked := t.Encode(query)
	inputs, cut, err := r.encoder.tokenize(ctx, len(texts), func(i int) tokenizer.Input { return t.Input(r.MaxTokens(), asked, t.Encode(texts[i])) })
	if err != nil {
		return nil, 0, err
	}
	scores = make([]float32, len(texts))
	err = r.encoder.each(ctx, inputs, func(s *tensor.Session, batch []int, x *tensor.Tensor) error {
		firsts := make([]int32, len(batch))
		for j, i := range batch[:len(batch)-1] {
			firsts[j+1] = firsts[j] + int32(len(inputs[i].IDs))
		}
		pooled := r.pooler.apply(s, s.Gather(x, tensor.Wrap(s, firsts), 0), r.pooling)
		values, err := r.classifier.apply(s, pooled, r.scoring).Float32s()
		for j, score := range values {
			scores[batch[j]] = score
		}
		return err
	})
	if err != nil {
		return nil, 0, err
	}
	return scores, cut, nil
}
