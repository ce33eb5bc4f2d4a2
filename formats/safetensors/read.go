// Package safetensors reads and writes .safetensors files: named tensors, and a
// map of strings.
//
// A file is memory-mapped, so opening one costs only its header, and a tensor
// costs memory only when it is asked for. Every tensor.DType is handled. A
// tensor of another type, such as F8_E4M3, is listed, and only
// [File.Widened] reads it. A header may take up to 100 MB, as in the format's own
// library, and a tensor may have up to tensor.MaxRank axes.
package safetensors

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kiln/kiln/formats/internal/mapped"
	"github.com/kiln/kiln/internal/array"
)

// ErrNotFound reports a name that the file does not have.
var ErrNotFound = errors.New("no such tensor")

// File is an open file. Its methods are safe for concurrent use.
type File struct {
	// Metadata is the header's map of strings, which may be nil.
	Metadata map[string]string

	path    string
	source  *mapped.File
	start   int64 // of the tensors' bytes
	entries map[string]entry
	shards  map[string]*File // of an index, by their names in it
}

// Open maps the file at path and checks its header: names must be distinct,
// each tensor's bytes must match its type and shape, and together they must
// cover the rest of the file with no gap or overlap.
//
// It also takes the index of a sharded checkpoint, such as
// model.safetensors.index.json. The shards in its folder then open as one file.
func Open(path string) (*File, error) {
	f, err := open(path, (*File).readHeaderOrIndex)
	if err != nil {
		return nil, fmt.Errorf("safetensors: %w", err)
	}
	return f, nil
}

func open(path string, read func(*File) error) (*File, error) {
	source, err := mapped.Open(path)
	if err != nil {
		return nil, err
	}
	f := &File{path: path, source: source}
	if err := read(f); err != nil {
		return nil, errors.Join(fmt.Errorf("%s: %w", path, err), f.Close())
	}
	return f, nil
}

func (f *File) readOwnHeader() error { return f.readHeader(f.source, f.source.Size()) }

// Names returns the names of the tensors, sorted.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.entries)) }

// Spec returns a tensor's type and shape without reading it. The error wraps
// [ErrNotFound], or tensor.ErrDType for a type that kiln does not have.
func (f *File) Spec(name string) (array.Spec, error) {
	e, ok := f.entries[name]
	if !ok {
		return array.Spec{}, f.errorAt(name, ErrNotFound)
	}
	spec, err := e.spec()
	if err != nil {
		return array.Spec{}, f.errorAt(name, err)
	}
	return spec, nil
}

// Array returns a copy of a tensor, which is aligned whatever its place in the
// file, and stays valid after Close. Its booleans are 0 or 1. Besides the errors
// of [File.Spec], it fails if the file has been closed or truncated.
func (f *File) Array(name string) (array.Array, error) {
	spec, err := f.Spec(name)
	if err != nil {
		return array.Array{}, err
	}
	data, err := f.bytesOf(f.entries[name])
	if err != nil {
		return array.Array{}, f.errorAt(name, err)
	}
	if spec.DType == array.Bool {
		for i, b := range data {
			data[i] = min(b, 1)
		}
	}
	return array.Array{Spec: spec, Data: data}, nil
}

// View is [File.Array] without the copy, where a tensor is aligned and not of booleans.
// Its bytes must not be written, and are valid only while
// f is open and reachable. Reading them crashes the program once another has truncated the file, which
// [File.Unchanged] detects.
func (f *File) View(name string) (array.Array, error) {
	spec, err := f.Spec(name)
	if err != nil || spec.DType == array.Bool {
		return f.Array(name)
	}
	e := f.entries[name]
	holder := cmp.Or(f.shards[e.shard], f)
	data, err := holder.source.View(holder.start+e.Offsets[0], e.Offsets[1]-e.Offsets[0], int64(spec.DType.Size()))
	if err != nil {
		return array.Array{}, f.errorAt(name, err)
	}
	return array.Array{Spec: spec, Data: data}, nil
}

// Evict gives back the memory that reading views has taken. They stay valid.
func (f *File) Evict() {
	f.source.Evict()
	for _, shard := range f.shards {
		shard.Evict()
	}
}

// Unchanged returns an error if the file or a shard is closed, or has been written since it was
// opened. Replacing it with another by a rename does no harm.
func (f *File) Unchanged() error {
	err := f.source.Unchanged()
	for _, shard := range f.shards {
		err = cmp.Or(err, shard.Unchanged())
	}
	return err
}

func (f *File) bytesOf(e entry) ([]byte, error) {
	if e.shard != "" {
		f = f.shards[e.shard]
	}
	return f.source.Copy(f.start+e.Offsets[0], e.Offsets[1]-e.Offsets[0])
}

// Close releases the file, and any shards. Later calls do nothing.
func (f *File) Close() error {
	err := f.source.Close()
	for _, shard := range f.shards {
		err = errors.Join(err, shard.Close())
	}
	return err
}

func (f *File) errorAt(name string, err error) error {
	return fmt.Errorf("safetensors: %s: tensor %q: %w", f.path, name, err)
}
