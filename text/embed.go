package text

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"sync"

	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text/internal/tokenizer"
)

// Embedder gives each text a vector, as sentence-transformers does: with the pooling, prompts and length
// that the model's files give. One that has no such files takes the mean of its tokens' vectors.
type Embedder struct {
	encoder       *encoder
	pooling       string
	poolsPrompt   bool
	normalizes    bool
	lowercases    bool
	prompts       map[string]string
	defaultPrompt string
}

// LoadEmbedder loads a BERT, DistilBERT, RoBERTa, XLM-R or MPNet model.
func LoadEmbedder(ctx context.Context, s *tensor.Session, model string, o Options) (*Embedder, error) {
	return load(ctx, model, o, func(f *files) *Embedder {
		c, e := f.encoderConfig(), &Embedder{pooling: "mean", poolsPrompt: true}
		var modules []struct{ Path, Type string }
		var settings struct {
			MaxTokens int  `json:"max_seq_length"`
			Lowercase bool `json:"do_lower_case"`
			Prompts   map[string]string
			Default   string `json:"default_prompt_name"`
		}
		if f.json("modules.json", &modules) {
			f.json("sentence_bert_config.json", &settings)
			f.json("config_sentence_transformers.json", &settings)
		}
		for _, m := range modules {
			switch kind := path.Ext(m.Type); {
			case kind == ".Pooling":
				e.readPooling(f, path.Join(m.Path, configFile))
			case kind == ".Normalize":
				e.normalizes = true
			case kind != ".Transformer" || m.Path != "":
				f.unsupported("module", m.Type)
			}
		}
		e.lowercases, e.prompts, e.defaultPrompt = settings.Lowercase, settings.Prompts, settings.Default
		e.encoder = f.encoder(s, c, o.Precision, settings.MaxTokens, func(*weights) {})
		return e
	})
}

var poolings = map[string]string{
	"cls": "cls", "cls_token": "cls", "mean": "mean", "mean_tokens": "mean", "max": "max", "max_tokens": "max", "lasttoken": "last",
}

func (e *Embedder) readPooling(f *files, name string) {
	var settings map[string]any
	var modes []string
	if !f.json(name, &settings) {
		f.fail("it lacks %s, which its modules.json names: %w", name, fs.ErrNotExist)
	}
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if mode, ok := strings.CutPrefix(key, "pooling_mode_"); ok && settings[key] == true {
			modes = append(modes, mode)
		} else if key == "pooling_mode" {
			modes = append(modes, strings.Trim(fmt.Sprint(settings[key]), "[]"))
		}
	}
	mode := strings.Join(modes, " and ")
	if e.pooling, e.poolsPrompt = poolings[mode], settings["include_prompt"] != false; e.pooling == "" {
		f.unsupported("pooling", mode)
	}
}

// Dimensions returns the length of a vector.
func (e *Embedder) Dimensions() int { return e.encoder.width }

// MaxTokens returns the tokens that are kept of a text, the special ones included.
func (e *Embedder) MaxTokens() int { return e.encoder.maxTokens }

// EmbedOptions says how to embed some texts.
type EmbedOptions struct {
	// Prompt names one of the model's prompts, such as "query", to go before each text in place of its default one.
	Prompt string
	// Progress, if not nil, is told how many texts are done. Its calls never overlap.
	Progress func(done, total int)
}

// Embed returns a vector for each text, one after another, and how many texts were cut to
// [Embedder.MaxTokens]. On one device, a text's bits do not depend on the others.
func (e *Embedder) Embed(ctx context.Context, texts []string, o EmbedOptions) (vectors []float32, cut int, err error) {
	prompt, known := e.prompts[cmp.Or(o.Prompt, e.defaultPrompt)]
	if !known && o.Prompt != "" {
		return nil, 0, fmt.Errorf("kiln: text: got the prompt %q, and the model has %q: %w", o.Prompt, slices.Sorted(maps.Keys(e.prompts)), tensor.ErrArgument)
	}
	skipped, width := 0, e.Dimensions()
	if prompt != "" && !e.poolsPrompt {
		skipped = len(e.input(prompt).IDs) - 1
	}
	inputs, cut, err := e.encoder.tokenize(ctx, len(texts), func(i int) tokenizer.Input { return e.input(prompt + texts[i]) })
	if err != nil {
		return nil, 0, err
	}
	vectors = make([]float32, len(texts)*width)
	var mu sync.Mutex
	done := 0
	err = e.encoder.each(ctx, inputs, func(s *tensor.Session, batch []int, x *tensor.Tensor) error {
		spans, rows := make([]span, len(batch)), 0
		for j, i := range batch {
			length := len(inputs[i].IDs)
			spans[j], rows = span{rows + min(skipped, length-1), rows + length}, rows+length
		}
		a, err := e.pool(s, x, spans).View()
		if err != nil {
			return err
		}
		for j, i := range batch {
			vector := vectors[i*width:][:width]
			copy(vector, tensor.Elements[float32](a)[j*width:])
			e.finish(vector, spans[j])
		}
		mu.Lock()
		defer mu.Unlock()
		if done += len(batch); o.Progress != nil {
			o.Progress(done, len(texts))
		}
		return nil
	})
	if err != nil {
		return nil, 0, err
	}
	return vectors, cut, nil
}

func (e *Embedder) input(text string) tokenizer.Input {
	if e.lowercases {
		text = strings.ToLower(text)
	}
	t := e.encoder.tokenizer
	return t.Input(e.MaxTokens(), t.Encode(strings.TrimSpace(text)))
}

// span is the rows that a text's vector is made of.
type span struct{ start, end int }

// pool returns a row for each span of x, which for the mean is their sum. Only those then leave a GPU.
func (e *Embedder) pool(s *tensor.Session, x *tensor.Tensor, spans []span) *tensor.Tensor {
	switch {
	case x.Err() != nil:
		return x
	case e.pooling == "max":
		rows := make([]*tensor.Tensor, len(spans))
		for i, text := range spans {
			rows[i] = s.Max(s.Slice(x, 0, text.start, text.end), 0)
		}
		return s.Concat(0, rows...)
	case e.pooling == "mean":
		owners := slices.Repeat([]int32{int32(len(spans))}, x.Dim(0)) // one more row takes the prompts
		for i, text := range spans {
			for row := text.start; row < text.end; row++ {
				owners[row] = int32(i)
			}
		}
		return s.ScatterAdd(s.Zeros([]int{len(spans) + 1, x.Dim(1)}, tensor.Float32), tensor.Wrap(s, owners), x, 0)
	}
	rows := make([]int32, len(spans))
	for i, text := range spans {
		rows[i] = int32(text.start)
		if e.pooling == "last" {
			rows[i] = int32(text.end - 1)
		}
	}
	return s.Gather(x, tensor.Wrap(s, rows), 0)
}

// finish makes a text's vector of its row from pool.
func (e *Embedder) finish(vector []float32, text span) {
	if e.pooling == "mean" {
		divide(vector, float32(text.end-text.start))
	}
	if e.normalizes {
		squares := 0.0
		for _, v := range vector {
			squares += float64(v) * float64(v)
		}
		divide(vector, float32(max(math.Sqrt(squares), 1e-12)))
	}
}

func divide(vector []float32, by float32) {
	for i := range vector {
		vector[i] /= by
	}
}
