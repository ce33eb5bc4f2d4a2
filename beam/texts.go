package kilnbeam

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
)

func init() { register(embedTextsFn{}) }

// TextOptions is the settings of [EmbedTexts].
type TextOptions struct {
	Model     string // a folder that every worker can read, as [text.LoadEmbedder] takes it
	Precision string // a [text.Precision]
	Prompt    string // as in [text.EmbedOptions]
}

func (t TextOptions) load(ctx context.Context, s *tensor.Session) (model *text.Embedder, err error) {
	err = storage.Folder(ctx, t.Model, []string{"*.json", "*/*.json", "*.safetensors"}, func(local string) error {
		model, err = text.LoadEmbedder(ctx, s, local, text.Options{Precision: text.Precision(t.Precision)})
		return err
	})
	return model, err
}

// Check reports a model or a setting that would fail the job.
func (t TextOptions) Check(ctx context.Context) error {
	s, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU))
	if err != nil {
		return err
	}
	defer s.Close()
	model, err := t.load(ctx, s)
	if err != nil {
		return fmt.Errorf("the model: %w", err)
	}
	_, _, err = model.Embed(ctx, []string{"a"}, text.EmbedOptions{Prompt: t.Prompt})
	return err
}

// EmbedTexts gives a vector to each text in a collection of [File]: each line of a text
// file, or each cell of [Options.Column] in a Parquet file, with its [Options.IDColumn].
//
// It returns blocks of float32; one int64, the number of texts that were cut to the model's
// length; and the [Problems]. A text that is null or not UTF-8 keeps its place, with NaN.
func EmbedTexts(s beam.Scope, files beam.PCollection, t TextOptions, o Options) (vectors, cut, problems beam.PCollection) {
	s = s.Scope("kiln.EmbedTexts")
	spans, unread := numberRows(s, files, 0, reading{Options: o, Texts: true})
	blocks := beam.ParDo(s, packBlock, beam.ParDo(s, readBlocks, gather(s, o, spans)))
	vectors, counts, unused := beam.ParDo3(s, &embedTextsFn{o, t, time.Now().UnixNano()}, gather(s, o, blocks))
	return vectors, total(s, counts), beam.Flatten(s, unread, unused)
}

var textModels modelCache[text.Embedder]

type embedTextsFn struct {
	Options Options
	Text    TextOptions
	Job     int64 // a worker that serves another job loads the folder again
}

func (f *embedTextsFn) ProcessElement(ctx context.Context, t task, emit func(Block), count func(int64), fail func(Problems)) error {
	model, err := textModels.under(modelKey{fmt.Sprint(f.Text, f.Job), f.Options}, func() (*text.Embedder, error) {
		s, err := f.Options.lastingSession()
		if err != nil {
			return nil, err
		}
		return f.Text.load(ctx, s)
	})
	if err != nil {
		return err
	}
	b := only[Block](t)
	var texts []string
	var kept []int32
	for i, one := range b.Texts {
		if _, missing := b.missing(i); !missing {
			texts, kept = append(texts, one), append(kept, int32(i))
		}
	}
	vectors, cut, err := model.Embed(ctx, texts, text.EmbedOptions{Prompt: f.Text.Prompt})
	if err != nil {
		return fmt.Errorf("%s, from text %d: %w", b.File.Path, b.Start, err)
	}
	Problems{b.File.Path, slices.Clone(b.Missing)}.emitTo(fail)
	count(int64(cut))
	emit(b.With(lineUp(vectors, kept, b.Rows(), model.Dimensions(), nan)))
	return nil
}
