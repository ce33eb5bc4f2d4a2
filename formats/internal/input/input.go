// Package input reads files whose headers cannot be trusted: memory is
// allocated for the bytes that are there, never for those a header claims.
package input

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
)

// ErrEmpty reports input of zero bytes.
var ErrEmpty = errors.New("the file is empty")

// firstChunk is the most that is allocated before a stream delivers anything.
const firstChunk = 64 << 10

// Reader is a buffered reader that knows, where it can be known, how many bytes
// are left.
type Reader struct {
	*bufio.Reader
	Budget
	source *io.LimitedReader // nil for a stream of unknown length
}

// NewReader wraps r. It learns the length of regular files and of readers in
// memory.
func NewReader(r io.Reader) *Reader {
	var source *io.LimitedReader
	if size := remaining(r); size > 0 {
		source = &io.LimitedReader{R: r, N: size}
		r = source
	}
	return &Reader{Reader: bufio.NewReader(r), source: source}
}

// remaining returns the unread length of r, or 0 if that is unknown.
func remaining(r io.Reader) int64 {
	switch r := r.(type) {
	case *os.File:
		info, err := r.Stat()
		if err != nil || !info.Mode().IsRegular() {
			return 0
		}
		offset, err := r.Seek(0, io.SeekCurrent)
		if err != nil {
			return 0
		}
		return info.Size() - offset
	case interface {
		Len() int
		Size() int64
	}:
		return int64(r.Len())
	}
	return 0
}

// Take reads exactly n bytes into new memory that starts on a cache line. If
// there are fewer, the error wraps [io.ErrUnexpectedEOF] and calls the bytes
// what.
func (r *Reader) Take(n int, what string) ([]byte, error) {
	capacity := min(n, firstChunk)
	if r.source != nil {
		if left := r.source.N + int64(r.Buffered()); left < int64(n) {
			return nil, truncated(what, left, n)
		}
		capacity = n
	}
	if err := r.Spend(int64(capacity)); err != nil {
		return nil, err
	}
	if r.source != nil && n >= 4*piece {
		if file, ok := r.source.R.(*os.File); ok {
			return r.takeInPieces(file, n, what)
		}
	}
	data, filled := mem.Bytes(capacity), 0
	for {
		got, err := io.ReadFull(r, data[filled:])
		filled += got
		switch {
		case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
			return nil, truncated(what, int64(filled), n)
		case err != nil:
			return nil, err
		case filled == n:
			return data, nil
		}
		capacity = filled + min(filled, n-filled)
		if err := r.Spend(int64(capacity)); err != nil {
			return nil, err
		}
		grown := mem.Bytes(capacity)
		copy(grown, data)
		data = grown
	}
}

func (r *Reader) takeInPieces(file *os.File, n int, what string) ([]byte, error) {
	data := mem.Uninitialized[byte](n)
	buffered, _ := r.Read(data[:r.Buffered()]) // which cannot fail
	rest := int64(n - buffered)
	end, err := file.Seek(rest, io.SeekCurrent)
	if err == nil {
		r.source.N -= rest
		err = ReadAt(file, data[buffered:], end-rest)
	}
	switch {
	case errors.Is(err, io.EOF):
		return nil, fmt.Errorf("truncated: the file shrank during the reading of %s: %w", what, io.ErrUnexpectedEOF)
	case err != nil:
		return nil, err
	}
	return data, nil
}

// piece is what a thread reads at once.
const piece = 512 << 10

// ReadAt fills data from an offset of a file, on all threads.
func ReadAt(file *os.File, data []byte, offset int64) error {
	threads, errs := runtime.GOMAXPROCS(0), make([]error, len(data)/piece+1)
	par.Reserve(threads)
	_ = par.For(nil, threads, len(data), piece, func(_, start, end int) {
		_, errs[start/piece] = file.ReadAt(data[start:end], offset+int64(start))
	})
	return cmp.Or(errs...)
}

func truncated(what string, got int64, want int) error {
	return fmt.Errorf("truncated: the file holds %d of the %d bytes of %s: %w", got, want, what, io.ErrUnexpectedEOF)
}

// File opens path and calls read on it. Every error names the path.
func File[T any](path string, read func(io.Reader) (T, error)) (T, error) {
	var none T
	f, err := os.Open(path)
	if err != nil {
		return none, err
	}
	defer f.Close()
	value, err := read(f)
	if err != nil {
		return none, fmt.Errorf("%s: %w", path, err)
	}
	return value, nil
}
