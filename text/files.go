package text

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/hub"
	"github.com/kiln/kiln/text/internal/tokenizer"
)

// files reads a model's files. It keeps its first error, after which it reads no more.
type files struct {
	*hub.Model
	ctx     context.Context
	err     error
	gguf    *gguf.File // if the model is one
	mapping *mapping   // once weights are loaded
}

// load runs build on a model's files, and names the model in any error.
func load[T any](ctx context.Context, name string, o Options, build func(*files) *T) (*T, error) {
	f := &files{ctx: ctx}
	var model *T
	f.open(name, o)
	if f.err == nil {
		model = build(f)
	}
	if f.gguf != nil && f.mapping == nil {
		_ = f.gguf.Close() // which has only been read
	}
	if f.err != nil {
		return nil, fmt.Errorf("kiln: text: %s: %w", name, f.err)
	}
	return model, nil
}

// open takes a folder, a GGUF file, or a name on the hub, after which a GGUF file's may follow.
func (f *files) open(name string, o Options) {
	info, err := os.Stat(name)
	parts := strings.SplitN(name, "/", 3)
	switch {
	case err == nil && !info.IsDir():
		if f.gguf, err = gguf.Open(name); err != nil {
			f.fail("want a model's folder or a GGUF file: %w", err)
		}
	case err == nil || !strings.HasSuffix(name, ".gguf"):
		f.Model, f.err = hub.Open(name, o.Download)
	case len(parts) < 3 || filepath.IsAbs(name) || isFolder(parts[0]):
		f.err = err
	default:
		f.Model, f.err = hub.Open(parts[0]+"/"+parts[1], o.Download)
		path := f.path(parts[2])
		if path == "" {
			f.fail("the hub has no such file: %w", fs.ErrNotExist)
		} else if f.gguf, err = gguf.Open(path); err != nil {
			f.err = f.Damaged(parts[2], err)
		}
	}
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func (f *files) fail(format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf(format, args...)
	}
}

func (f *files) unsupported(what string, name any) {
	f.fail("the %s %q is not supported: %w", what, name, errors.ErrUnsupported)
}

// path returns "" for a file that the model lacks.
func (f *files) path(name string) string {
	if f.gguf != nil {
		f.fail("got a GGUF file, which is only for generating; want a model's folder: %w", errors.ErrUnsupported)
	}
	if f.err != nil {
		return ""
	}
	path, err := f.File(f.ctx, name)
	if err == nil {
		return path
	}
	if !errors.Is(err, fs.ErrNotExist) || name == configFile {
		f.err = err
	}
	return ""
}

const configFile = "config.json"

// parse hands a file's contents to a function, and reports whether the model has it.
func (f *files) parse(name string, use func([]byte) error) bool {
	path := f.path(name)
	if path == "" {
		return false
	}
	data, err := os.ReadFile(path)
	if err == nil {
		err = use(data)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		f.fail("%s: %w", name, err)
	} else if err != nil {
		f.err = f.Damaged(name, err)
	}
	return true
}

func (f *files) json(name string, into any) bool {
	return f.parse(name, func(data []byte) error { return json.Unmarshal(data, into) })
}

func (f *files) tokenizer() (t *tokenizer.Tokenizer) {
	if f.gguf != nil && f.err == nil {
		t, f.err = tokenizer.FromGGUF(f.gguf.Metadata)
		return t
	}
	if !f.parse("tokenizer.json", func(data []byte) (err error) { t, err = tokenizer.Parse(data); return err }) {
		f.fail("it has no tokenizer.json, which transformers' save_pretrained writes: %w", fs.ErrNotExist)
	}
	return t
}

// safetensors returns nil after an error.
func (f *files) safetensors() *safetensors.File {
	name := "model.safetensors"
	path := f.path(name)
	if path == "" {
		var index struct {
			Shards map[string]string `json:"weight_map"`
		}
		name += ".index.json"
		f.json(name, &index)
		for _, shard := range index.Shards {
			f.path(shard)
		}
		path = f.path(name)
	}
	if path == "" {
		f.fail("it has no model.safetensors, which transformers' save_pretrained writes: %w", fs.ErrNotExist)
		return nil
	}
	file, err := safetensors.Open(path)
	if err != nil {
		f.err = f.Damaged(name, err)
	}
	return file
}
