// Package gguf reads and writes GGUF files, in which llama.cpp keeps a model's
// tensors and metadata. Package ml computes on the quantised tensors.
//
// It reads little-endian files of versions 2 and 3, and writes version 3. A file
// is memory-mapped, so opening one costs only its header, and a tensor costs
// memory only when it is asked for. Tensors of every type are listed.
//
// A metadata value is a uint8, int8, uint16, int16, uint32, int32, uint64, int64,
// float32, float64, bool or string; a slice of one of those; or a []any of such
// slices, nested up to 8 deep. A header may take up to 256 MiB, and a tensor may
// have up to tensor.MaxRank axes. ggml loads any tensor that [Write] stores,
// but no file with nested arrays.
package gguf

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/kiln/kiln/formats/internal/mapped"
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/fault"
)

// ErrNotFound reports a name that the file does not have.
var ErrNotFound = errors.New("no such tensor")

// File is an open file. Its methods are safe for concurrent use.
type File struct {
	// Metadata holds each value with the type that it has in the file.
	Metadata map[string]any

	path    string
	source  *mapped.File
	start   int64 // of the tensors' bytes
	entries map[string]entry
}

// Open maps the file at path and checks its header: keys and names must be
// distinct, and each tensor must be aligned, lie inside the file, and overlap no other.
func Open(path string) (*File, error) {
	source, err := mapped.Open(path)
	if err != nil {
		return nil, fmt.Errorf("gguf: %w", err)
	}
	f := &File{path: path, source: source}
	if err := f.readHeader(source, source.Size()); err != nil {
		return nil, errors.Join(fmt.Errorf("gguf: %s: %w", path, err), source.Close())
	}
	return f, nil
}

// Names returns the names of the tensors, sorted.
func (f *File) Names() []string { return slices.Sorted(maps.Keys(f.entries)) }

// Info returns a tensor's type and shape without reading it, or [ErrNotFound].
func (f *File) Info(name string) (Info, error) {
	e, ok := f.entries[name]
	if !ok {
		return Info{}, f.errorAt(name, ErrNotFound)
	}
	return Info{e.Type, slices.Clone(e.Shape)}, nil
}

// Tensor returns a copy of a tensor's stored bytes, which stays valid after
// Close. It fails with tensor.ErrDType if the size of the type's blocks is
// unknown, and also if the file has been closed or truncated.
func (f *File) Tensor(name string) (Tensor, error) { return f.read(name, f.source.Copy) }

// View is [File.Tensor] without the copy. Its bytes must not be written, and are valid only while
// f is open and reachable. Reading them crashes the program once another has truncated the file, which
// [File.Unchanged] detects.
func (f *File) View(name string) (Tensor, error) {
	return f.read(name, func(offset, n int64) ([]byte, error) { return f.source.View(offset, n, 8) })
}

// Unchanged returns an error if the file is closed, or has been written since it was opened.
// Replacing it with another by a rename does no harm.
func (f *File) Unchanged() error { return f.source.Unchanged() }

func (f *File) read(name string, bytes func(offset, n int64) ([]byte, error)) (Tensor, error) {
	info, err := f.Info(name)
	if err != nil {
		return Tensor{}, err
	}
	size, err := info.bytes()
	if err != nil {
		return Tensor{}, f.errorAt(name, err)
	}
	data, err := bytes(f.start+int64(f.entries[name].offset), int64(size))
	if err != nil {
		return Tensor{}, f.errorAt(name, err)
	}
	return Tensor{info, data}, nil
}

// Array is [File.Tensor] for a type that has a [Type.DType]. Any other gives
// tensor.ErrDType.
func (f *File) Array(name string) (array.Array, error) {
	info, err := f.Info(name)
	if err != nil {
		return array.Array{}, err
	}
	dtype, ok := info.Type.DType()
	if !ok {
		return array.Array{}, f.errorAt(name, fmt.Errorf("%v is not an element type of kiln: %w", info.Type, fault.ErrDType))
	}
	t, err := f.Tensor(name)
	if err != nil {
		return array.Array{}, err
	}
	return array.Array{Spec: array.Spec{DType: dtype, Shape: t.Shape}, Data: t.Data}, nil
}

// Close releases the file. Later calls do nothing.
func (f *File) Close() error { return f.source.Close() }

func (f *File) errorAt(name string, err error) error {
	return fmt.Errorf("gguf: %s: tensor %q: %w", f.path, name, err)
}
