package kilnbeam

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"sync"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
)

func init() { register(readModel, writeModelFn{}) }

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

// modelCache keeps the last model that a worker decoded, so that its bundles share
// one copy. Each DoFn still gets the model's bytes from Beam, and they are the key.
type modelCache[M any] struct {
	sync.Mutex
	key   modelKey
	model *M
}

type modelKey struct {
	digest  [sha256.Size]byte
	options Options
}

// get returns the model in a side input. load reads it from a file.
func (c *modelCache[M]) get(side func(*[]byte) bool, o Options, load func(path string) (*M, error)) (*M, error) {
	files := collect(side)
	if len(files) != 1 {
		return nil, fmt.Errorf("kiln: got %d models, want one", len(files))
	}
	key := modelKey{sha256.Sum256(files[0]), o}
	c.Lock()
	defer c.Unlock()
	if c.model != nil && c.key == key {
		return c.model, nil
	}
	var model *M
	if err := storage.Copied(bytes.NewReader(files[0]), "the model", func(path string) (err error) {
		model, err = load(path)
		return err
	}); err != nil {
		return nil, err
	}
	c.key, c.model = key, model
	return model, nil
}
