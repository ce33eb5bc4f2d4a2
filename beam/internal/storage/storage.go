// Package storage reads and writes files through Beam's file systems.
package storage

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/apache/beam/sdks/v2/go/pkg/beam/io/filesystem"
	_ "github.com/apache/beam/sdks/v2/go/pkg/beam/io/filesystem/local" // for paths with no scheme

	"github.com/kiln/kiln/internal/atomicfile"
)

// IsLocal reports whether a path has no scheme.
func IsLocal(path string) bool { return !strings.Contains(path, "://") }

// Absolute returns a path that means the same in any working directory.
func Absolute(path string) (string, error) {
	if IsLocal(path) {
		return filepath.Abs(path)
	}
	return path, nil
}

// Join returns the path of a file in a directory.
func Join(dir, name string) string { return strings.TrimSuffix(dir, "/") + "/" + name }

// List returns the files that match a pattern.
func List(ctx context.Context, pattern string) ([]string, error) {
	fs, err := filesystem.New(ctx, pattern)
	if err != nil {
		return nil, err
	}
	defer fs.Close()
	return fs.List(ctx, pattern)
}

// Read calls read on the contents of a file, and their size.
func Read(ctx context.Context, path string, read func(r io.Reader, size int64) error) error {
	// Opening a pipe could wait for ever, and it cannot be read twice.
	if info, err := os.Stat(path); IsLocal(path) && err == nil && !info.Mode().IsRegular() {
		return errors.New("not a regular file")
	}
	fs, err := filesystem.New(ctx, path)
	if err != nil {
		return err
	}
	defer fs.Close()
	size, err := fs.Size(ctx, path)
	if err != nil {
		return err
	}
	r, err := fs.OpenRead(ctx, path)
	if err != nil {
		return err
	}
	defer r.Close()
	return read(r, size)
}

// ReadAll returns the contents of a file.
func ReadAll(ctx context.Context, path string) (data []byte, err error) {
	err = Read(ctx, path, func(r io.Reader, _ int64) error {
		data, err = io.ReadAll(r)
		return err
	})
	return data, err
}

// Seekable calls use on the name of a local file with the contents of path: the
// file itself, or else a temporary copy, since Beam's file systems cannot seek.
func Seekable(ctx context.Context, path string, use func(local string) error) error {
	return Read(ctx, path, func(r io.Reader, _ int64) error {
		return AsFile(r, path, func(f *os.File) error { return use(f.Name()) })
	})
}

// AsFile is [Seekable] for what [Read] has opened.
func AsFile(r io.Reader, path string, use func(*os.File) error) error {
	if f, ok := r.(*os.File); ok {
		return use(f)
	}
	return Copied(r, path, use)
}

// Folder calls use on the absolute name of a local directory: path itself, or else a temporary one with the files that match some patterns.
func Folder(ctx context.Context, path string, patterns []string, use func(local string) error) error {
	if IsLocal(path) {
		local, err := filepath.Abs(path)
		if err != nil {
			return err
		}
		if info, err := os.Stat(local); err != nil || !info.IsDir() {
			return errors.New(path + " is not a folder")
		}
		return use(local)
	}
	dir, remove, err := atomicfile.TempDir("kiln-beam-")
	if err != nil {
		return err
	}
	defer remove()
	for _, pattern := range patterns {
		found, err := List(ctx, Join(path, pattern))
		if err != nil {
			return err
		}
		for _, file := range found {
			name := strings.TrimPrefix(file, Join(path, ""))
			if !filepath.IsLocal(name) {
				return errors.New(file + " is outside its folder")
			}
			if err := Read(ctx, file, func(r io.Reader, _ int64) error {
				return Write(ctx, filepath.Join(dir, name), func(w io.Writer) error {
					_, err := io.Copy(w, r)
					return err
				})
			}); err != nil {
				return err
			}
		}
	}
	if err := use(dir); err != nil {
		return renamed{err, dir, path}
	}
	return nil
}

// Copied calls use on a temporary file that holds what r does. An error calls the file name.
func Copied(r io.Reader, name string, use func(*os.File) error) error {
	return Scratch(func(f *os.File) error {
		if _, err := io.Copy(f, r); err != nil {
			return err
		}
		if err := use(f); err != nil {
			return renamed{err, f.Name(), name}
		}
		return nil
	})
}

type renamed struct {
	error
	from, to string
}

func (e renamed) Error() string { return strings.ReplaceAll(e.error.Error(), e.from, e.to) }
func (e renamed) Unwrap() error { return e.error }

// Scratch calls use on an empty temporary file, and then removes it.
func Scratch(use func(*os.File) error) error {
	dir, remove, err := atomicfile.TempDir("kiln-beam-")
	if err != nil {
		return err
	}
	defer remove()
	f, err := os.Create(filepath.Join(dir, "scratch"))
	if err != nil {
		return err
	}
	defer f.Close()
	return use(f)
}

// Write replaces a file with what write writes, whole or not at all. Beam's local
// file system writes in place, so a local file is renamed into place instead. Any
// other must make a file appear when it is closed, as object stores do.
func Write(ctx context.Context, path string, write func(io.Writer) error) error {
	if IsLocal(path) {
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			return err
		}
		return atomicfile.Write(path, write)
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	fs, err := filesystem.New(ctx, path)
	if err != nil {
		return err
	}
	defer fs.Close()
	w, err := fs.OpenWrite(ctx, path)
	if err != nil {
		return err
	}
	if err := write(w); err != nil {
		// Closing publishes the part, unless the file system heeds the context's end.
		// S3's does, and holds a goroutine and its buffers until it is closed.
		if abandon(); strings.HasPrefix(path, "s3://") {
			_ = w.Close()
		}
		return err
	}
	return w.Close()
}

// Remove deletes a file, if it is there.
func Remove(ctx context.Context, path string) error {
	fs, err := filesystem.New(ctx, path)
	if err != nil {
		return err
	}
	defer fs.Close()
	remover, ok := fs.(filesystem.Remover)
	if !ok {
		return errors.New(path + ": its file system cannot remove files")
	}
	if err = remover.Remove(ctx, path); err == nil || errors.Is(err, os.ErrNotExist) {
		return nil
	}
	// Each object store has its own error for a missing file.
	if found, listErr := fs.List(ctx, path); !IsLocal(path) && listErr == nil && len(found) == 0 {
		return nil
	}
	return err
}
