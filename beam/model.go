package kilnbeam

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
)

func init() { register(readModel, digestOf, writeModelFn{}) }

// ReadModel returns a collection of one []byte: the model file at path, for
// [Segment] or [TransformUMAP]. The job fails if it cannot be read.
func ReadModel(s beam.Scope, path string) beam.PCollection {
	s = s.Scope("kiln.ReadModel")
	return beam.ParDo(s, readModel, beam.Create(s, path))
}

func readModel(ctx context.Context, path string) ([]byte, error) { return storage.ReadAll(ctx, path) }

// WriteModel writes the model from [FitUMAP] to a file, and returns its [Written].
func WriteModel(s beam.Scope, model beam.PCollection, path string) beam.PCollection {
	return beam.ParDo(s.Scope("kiln.WriteModel"), &writeModelFn{path}, model)
}

type writeModelFn struct{ Path string }

func (f *writeModelFn) ProcessElement(ctx context.Context, model []byte) (Written, error) {
	return Written{f.Path, 1}, storage.Write(ctx, f.Path, func(w io.Writer) error {
		_, err := w.Write(model)
		return err
	})
}

// modelInputs returns two side inputs: a model's digest, and the model.
func modelInputs(s beam.Scope, model beam.PCollection) []beam.Option {
	return []beam.Option{beam.SideInput{Input: beam.ParDo(s, digestOf, model)}, beam.SideInput{Input: model}}
}

func digestOf(model []byte) []byte { return new(sha256.Sum256(model))[:] }

// modelCache keeps the last model that a worker got from Beam, under its digest, so
// that the worker fetches and holds one copy however many bundles it runs.
type modelCache[M any] struct {
	sync.Mutex
	key   modelKey
	model *M
}

type modelKey struct {
	digest  string
	options Options
}

// under returns the model of a key, which it loads unless that was the last one.
func (c *modelCache[M]) under(key modelKey, load func() (*M, error)) (*M, error) {
	c.Lock()
	defer c.Unlock()
	if c.model == nil || c.key != key {
		model, err := load()
		if err != nil {
			return nil, err
		}
		c.key, c.model = key, model
	}
	return c.model, nil
}

// shared is a value that all tasks need.
type shared struct {
	Digest string
	Data   []byte
}

// fetch returns the model in the side inputs of [modelInputs].
func (c *modelCache[M]) fetch(digest, value func(*[]byte) bool, o Options, parse func(shared) (*M, error)) (*M, error) {
	digests := collect(digest)
	if len(digests) != 1 {
		return nil, fmt.Errorf("kiln: got %d models, want one", len(digests))
	}
	key := modelKey{string(digests[0]), o}
	return c.under(key, func() (*M, error) { return parse(shared{key.digest, collect(value)[0]}) })
}

// decoded returns a task's model, which is from [encode].
func (c *modelCache[M]) decoded(t task) *M {
	model, _ := c.under(modelKey{digest: t.Shared.Digest}, func() (*M, error) { return new(decode[M](t.Shared.Data)), nil })
	return model
}

// loadShared calls load on a file that holds the value.
func loadShared[M any](v shared, load func(path string) (*M, error)) (model *M, err error) {
	err = storage.Copied(bytes.NewReader(v.Data), "the model", func(f *os.File) error {
		model, err = load(f.Name())
		return err
	})
	return model, err
}
