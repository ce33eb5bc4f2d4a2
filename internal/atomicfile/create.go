package atomicfile

import (
	"io"
	"io/fs"
	"os"
)

// NewFile is a path that must not exist yet, and the function that writes its contents.
type NewFile struct {
	Path    string
	Private bool // only its owner may read it, from the first byte on
	Write   func(io.Writer) error
}

// CreateAll writes several new files, all or none. It replaces nothing, not even
// a file that appears meanwhile or a link that leads nowhere: the error for a
// path that exists wraps [fs.ErrExist], and comes before any writing if it can.
func CreateAll(files ...NewFile) error {
	for _, file := range files {
		if _, err := os.Lstat(file.Path); err == nil {
			return named(file.Path, fs.ErrExist)
		}
	}
	var moves []move
	for _, file := range files {
		t, err := resolve(file.Path)
		if err == nil && (t.direct || t.existing != nil) {
			err = fs.ErrExist
		}
		if err != nil {
			return named(file.Path, err)
		}
		t.private = file.Private
		f, err := process.create(t)
		if err != nil {
			return named(file.Path, err)
		}
		defer process.discard(f)
		if err := process.write(f, file.Write); err != nil {
			return named(file.Path, err)
		}
		moves = append(moves, move{f, t})
	}
	return process.claim(moves)
}

// claim gives temporary files their names, unless one is taken.
func (p *pending) claim(moves []move) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.name(moves); err != nil {
		return err
	}
	for i, m := range moves {
		if err := link(m.from.Name(), m.to.path); err != nil {
			for _, done := range moves[:i] {
				_ = os.Remove(done.to.path)
			}
			return named(m.to.given, err)
		}
	}
	return nil
}

// link fails if to exists. On a file system without hard links, it takes the
// name with an empty file, and renames over that.
func link(from, to string) error {
	if os.Link(from, to) == nil {
		return nil
	}
	f, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_ = f.Close()
	if err = os.Rename(from, to); err != nil {
		_ = os.Remove(to)
	}
	return err
}
