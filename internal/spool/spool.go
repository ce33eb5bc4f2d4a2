// Package spool holds data that may be larger than memory, in the temporary directory.
package spool

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/internal/mem"
)

// inMemory is the most bytes that a Buffer holds without a file.
const inMemory = 16 << 20

// Buffer is bytes that are appended, and read back from any place. Its zero value is empty.
type Buffer struct {
	held    []byte
	size    int64
	file    *os.File
	cleanup func()
}

// Len returns the number of bytes written.
func (b *Buffer) Len() int64 { return b.size }

func (b *Buffer) Write(p []byte) (int, error) {
	if b.file == nil && len(b.held)+len(p) > inMemory {
		if err := b.spill(); err != nil {
			return 0, err
		}
	}
	b.size += int64(len(p))
	if b.file != nil {
		return b.file.Write(p)
	}
	if len(p) > cap(b.held)-len(b.held) { // append alone would grow it by a quarter at a time
		b.held = slices.Grow(b.held, min(len(p)+2*len(b.held), inMemory-len(b.held)))
	}
	b.held = append(b.held, p...)
	return len(p), nil
}

func (b *Buffer) spill() error {
	dir, cleanup, err := atomicfile.TempDir("kiln-spool-")
	if err != nil {
		return err
	}
	file, err := os.Create(filepath.Join(dir, "data"))
	if err != nil {
		cleanup()
		return err
	}
	_, err = file.Write(b.held)
	b.file, b.cleanup, b.held = file, cleanup, nil
	return err
}

// ReadAt implements [io.ReaderAt].
func (b *Buffer) ReadAt(p []byte, at int64) (int, error) {
	if b.file != nil {
		return b.file.ReadAt(p, at)
	}
	return bytes.NewReader(b.held).ReadAt(p, at)
}

// Close removes the file, if there is one.
func (b *Buffer) Close() {
	if b.file != nil {
		_ = b.file.Close() // its data is no longer wanted
		b.cleanup()
	}
	*b = Buffer{}
}

// Runs keeps slices of a type that holds no pointer, under keys. Its zero value is empty.
type Runs[K comparable, T any] struct {
	buffer Buffer
	runs   map[K][]run
}

type run struct {
	at     int64
	length int
}

// Add appends a copy of values to those of a key.
func (r *Runs[K, T]) Add(key K, values []T) error {
	if r.runs == nil {
		r.runs = map[K][]run{}
	}
	r.runs[key] = append(r.runs[key], run{r.buffer.Len(), len(values)})
	_, err := r.buffer.Write(mem.Cast[byte](values))
	return err
}

// Keys returns those that have been added, in the given order.
func (r *Runs[K, T]) Keys(compare func(a, b K) int) []K {
	return slices.SortedFunc(maps.Keys(r.runs), compare)
}

// Each calls visit on a key's runs, in the order that they were added. A run is valid until visit returns.
func (r *Runs[K, T]) Each(key K, visit func(values []T) error) error {
	var values []T
	for _, run := range r.runs[key] {
		if run.length == 0 {
			continue
		}
		values = slices.Grow(values[:0], run.length)[:run.length]
		if _, err := r.buffer.ReadAt(mem.Cast[byte](values), run.at); err != nil {
			return err
		}
		if err := visit(values); err != nil {
			return err
		}
	}
	return nil
}

// Close forgets all runs.
func (r *Runs[K, T]) Close() {
	r.buffer.Close()
	r.runs = nil
}
