package atomicfile

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// maxLinks bounds a chain of symbolic links.
const maxLinks = 255

// target is where a file is to be written.
type target struct {
	given    string      // the path as the caller spelled it
	path     string      // absolute, with no symbolic links
	existing fs.FileInfo // nil for a new file
	direct   bool        // cannot be replaced by renaming
	private  bool        // a new file is for its owner alone
}

func resolveAll(files []File) ([]target, error) {
	targets := make([]target, 0, len(files))
	for _, f := range files {
		t, err := resolve(f.Path)
		if err != nil {
			return nil, named(f.Path, err)
		}
		for _, earlier := range targets {
			if !t.direct && (t.path == earlier.path || os.SameFile(t.existing, earlier.existing)) {
				return nil, fmt.Errorf("%s and %s are the same file; give each output its own", earlier.given, t.given)
			}
		}
		targets = append(targets, t)
	}
	return targets, nil
}

func resolve(path string) (target, error) {
	t := target{given: path}
	if path == "" {
		return t, errors.New("the path is empty")
	}
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		return t, err
	case info.IsDir():
		return t, errors.New("it is a directory")
	case !info.Mode().IsRegular():
		t.direct = true
		return t, nil
	default:
		// Renaming would replace a file that its owner made read-only.
		f, err := os.OpenFile(path, os.O_WRONLY, 0)
		if err != nil {
			return t, err
		}
		_ = f.Close()
		t.existing = info
	}
	t.path, t.direct, err = followLinks(path)
	return t, err
}

// followLinks returns the file that path leads to, which need not exist, or
// reports that it leads to an open descriptor, as /dev/stdout does.
func followLinks(path string) (resolved string, descriptor bool, err error) {
	for range maxLinks {
		// Cleaning the path first would misread ".." after a link.
		parent, name := filepath.Split(path)
		dir, err := realDirectory(parent)
		if err != nil {
			return "", false, err
		}
		if dir == "/dev/fd" || strings.HasPrefix(dir, "/proc/") && filepath.Base(dir) == "fd" {
			return "", true, nil
		}
		path = filepath.Join(dir, name)
		if info, err := os.Lstat(path); err != nil || info.Mode()&fs.ModeSymlink == 0 {
			return path, false, nil //nolint:nilerr // a file that does not exist yet is a valid target
		}
		if path, err = os.Readlink(path); err != nil {
			return "", false, err
		}
		if !filepath.IsAbs(path) {
			path = dir + string(filepath.Separator) + path
		}
	}
	return "", false, errors.New("too many symbolic links")
}

// realDirectory returns the absolute path of dir, with no symbolic links.
func realDirectory(dir string) (string, error) {
	resolved, err := filepath.EvalSymlinks(dir + ".")
	if errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("no directory %s: %w", dir, fs.ErrNotExist)
	}
	if err != nil || filepath.IsAbs(resolved) {
		return resolved, err
	}
	working, err := os.Getwd()
	if err != nil {
		return "", err
	}
	if working, err = filepath.EvalSymlinks(working); err != nil {
		return "", err
	}
	if os.IsPathSeparator(resolved[0]) || filepath.VolumeName(resolved) != "" {
		return filepath.Abs(resolved) // on Windows, relative to a drive
	}
	return filepath.Join(working, resolved), nil
}
