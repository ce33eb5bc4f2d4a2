// Package mapped reads a memory-mapped file. Only View hands out the mapping,
// so elsewhere neither Close nor a file that shrinks can crash the program.
package mapped

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/internal/mem"
)

// File is an open file. It is safe for concurrent use.
type File struct {
	size    int64
	changed time.Time
	mu      sync.RWMutex
	file    *os.File // nil after Close
	data    []byte   // nil if the system cannot map the file, which is then read
	cleanup runtime.Cleanup
}

// CheckByteOrder reports an error on a machine whose elements are not
// little-endian, as those in the files are.
func CheckByteOrder() error {
	if cpu.IsBigEndian {
		return fmt.Errorf("this machine is big-endian: %w", errors.ErrUnsupported)
	}
	return nil
}

// Open maps the regular file at path, which must not be empty.
func Open(path string) (*File, error) {
	info, err := os.Stat(path) // opening a pipe would wait for its writer
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s: not a regular file", path)
	case info.Size() == 0:
		return nil, fmt.Errorf("%s: %w", path, input.ErrEmpty)
	}
	if err := CheckByteOrder(); err != nil {
		return nil, err
	}
	f := &File{size: info.Size(), changed: info.ModTime()}
	if f.file, err = os.Open(path); err != nil {
		return nil, err
	}
	if f.size <= math.MaxInt/2 {
		f.data = mapFile(f.file, int(f.size))
	}
	if f.data != nil {
		f.cleanup = runtime.AddCleanup(f, func(data []byte) { _ = unmap(data) }, f.data)
	}
	return f, nil
}

// Size returns the length that the file had when it was opened.
func (f *File) Size() int64 { return f.size }

var errShrunk = fmt.Errorf("the file was truncated or became unreadable while it was open: %w", io.ErrUnexpectedEOF)

// ReadAt implements [io.ReaderAt].
func (f *File) ReadAt(p []byte, offset int64) (int, error) {
	f.mu.RLock()
	defer f.mu.RUnlock()
	switch {
	case f.file == nil:
		return 0, os.ErrClosed
	case f.data == nil:
		return f.file.ReadAt(p, offset)
	case offset < 0 || offset > f.size:
		return 0, io.EOF
	}
	n, ok := copyMapped(p, f.data[offset:])
	// What was cut from the last page reads as zeros, with no fault.
	if info, err := f.file.Stat(); !ok || err != nil || info.Size() < offset+int64(n) {
		return 0, errShrunk
	}
	if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

// copyMapped is copy, and reports whether every page of src was there.
func copyMapped(dst, src []byte) (n int, ok bool) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() { ok = recover() == nil }()
	return copy(dst, src), true
}

// Copy returns n bytes from offset on, in new memory that starts on a cache line.
// It does not read the mapping, whose pages would count as the process's a second time.
func (f *File) Copy(offset, n int64) ([]byte, error) {
	if total := mem.Total(); n > math.MaxInt/2 || total > 0 && n > total {
		return nil, fmt.Errorf("%d bytes are more than this process can hold: %w", n, fault.ErrOutOfMemory)
	}
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.file == nil {
		return nil, os.ErrClosed
	}
	data := mem.Uninitialized[byte](int(n))
	switch err := input.ReadAt(f.file, data, offset); {
	case errors.Is(err, io.EOF):
		return nil, errShrunk
	case err != nil:
		return nil, err
	}
	return data, nil
}

// View is Copy, but returns the mapping itself if there is one and offset is a multiple of alignment.
func (f *File) View(offset, n, alignment int64) ([]byte, error) {
	if err := f.Unchanged(); err != nil {
		return nil, err
	}
	f.mu.RLock()
	data := f.data
	f.mu.RUnlock()
	if data == nil || offset%alignment != 0 {
		return f.Copy(offset, n)
	}
	return data[offset : offset+n : offset+n], nil
}

// Evict takes the pages that views have touched out of the process, until they are read again.
func (f *File) Evict() {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.data != nil {
		evict(f.data)
	}
}

// Unchanged returns an error if the file is closed, or has been written since it was opened.
func (f *File) Unchanged() error {
	f.mu.RLock()
	defer f.mu.RUnlock()
	if f.file == nil {
		return os.ErrClosed
	}
	info, err := f.file.Stat()
	if err == nil && (info.Size() != f.size || !info.ModTime().Equal(f.changed)) {
		return fmt.Errorf("%s was overwritten while it was open", f.file.Name())
	}
	return err
}

// Close waits for the reads under way, and releases the file. Later calls do nothing.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.file == nil {
		return nil
	}
	err := f.file.Close()
	if f.data != nil {
		f.cleanup.Stop()
		err = errors.Join(err, unmap(f.data))
	}
	f.file, f.data = nil, nil
	return err
}
