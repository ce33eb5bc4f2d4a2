// Package atomicfile writes files that appear whole or not at all.
//
// Each file is written beside its target, synced, and renamed. On Linux it has no
// name until then, so that even a process that is killed leaves nothing behind.
// Elsewhere that leaves a hidden file, whose name starts with .kiln-tmp-.
//
// A symbolic link is followed and stays a link. An existing file keeps
// its permissions; a new one gets 0666 less the umask. A target that cannot be
// replaced, such as a pipe, /dev/null or /dev/stdout, is written directly.
package atomicfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
)

// ErrAborted reports a write that [Abort] stopped.
var ErrAborted = errors.New("interrupted")

// File is a path and the function that writes its contents.
type File struct {
	Path  string
	Write func(io.Writer) error
}

// Write replaces the file at path with what write writes. If it fails, the path
// is left as it was.
func Write(path string, write func(io.Writer) error) error {
	return WriteAll(File{path, write})
}

// WriteAll writes several files, and renames none until all are written. Two
// paths that lead to the same file are an error, unless it is written directly.
// Only a rename that fails can leave some files replaced and others not.
func WriteAll(files ...File) error { return process.writeAll(files) }

// Check reports what would make writing to path fail at the start: a missing or
// read-only directory, or a target that is a directory or is read-only. Call it
// before long work. It leaves nothing behind.
func Check(path string) error {
	t, err := resolve(path)
	if err != nil || t.direct {
		return named(path, err)
	}
	f, err := process.create(t)
	if err == nil {
		process.discard(f)
	}
	return named(path, err)
}

// Abort removes the temporary files of all writes under way, and makes those
// and all later ones fail with [ErrAborted]. A signal handler calls it before it
// exits. A WriteAll that has begun to rename finishes first.
func Abort() { process.abort() }

func (p *pending) writeAll(files []File) error {
	targets, err := resolveAll(files)
	if err != nil {
		return err
	}
	var moves []move
	for i, t := range targets {
		if t.direct {
			continue
		}
		f, err := p.create(t)
		if err != nil {
			return named(t.given, err)
		}
		defer p.discard(f)
		if err := p.write(f, files[i].Write); err != nil {
			return named(t.given, err)
		}
		moves = append(moves, move{f, t})
	}
	// What is written directly cannot be taken back, so it goes last.
	for i, t := range targets {
		if t.direct {
			if err := p.writeDirectly(t, files[i].Write); err != nil {
				return named(t.given, err)
			}
		}
	}
	return p.commit(moves)
}

func (p *pending) writeDirectly(t target, write func(io.Writer) error) error {
	if err := p.cause(nil); err != nil {
		return err
	}
	// Appending keeps what a shell's >> has already put behind /dev/stdout.
	f, err := os.OpenFile(t.given, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	defer f.Close()
	if err := fill(f, write); err != nil {
		return err
	}
	return f.Close()
}

func fill(f io.Writer, write func(io.Writer) error) error {
	w := bufio.NewWriterSize(f, 64<<10)
	if err := write(w); err != nil {
		return err
	}
	return w.Flush()
}

// named returns err, if any, as an error about path. Temporary names, which
// mean nothing to the user, are dropped.
func named(path string, err error) error {
	if err == nil {
		return nil
	}
	if e, ok := errors.AsType[*fs.PathError](err); ok && (e.Path == path || isTemporary(e.Path)) {
		err = e.Err
	} else if e, ok := errors.AsType[*os.LinkError](err); ok && isTemporary(e.Old) {
		err = e.Err
	}
	return fmt.Errorf("writing %s: %w", path, err)
}
