package kilnbeam

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln/kiln/beam/internal/storage"
)

func init() { register(packFile) }

// File is a shard of a job's input. Shards count in the order of their paths' bytes.
type File struct {
	Path string
	// Name is what its outputs are called, before their endings. No two files may share one.
	Name string
}

// Written is a finished output file, and how many rows, points or lines it holds.
type Written struct {
	Path    string `json:"path"`
	Records int64  `json:"records"`
}

// Match lists the files that match some patterns, for [beam.CreateList]. A file's
// name is its path below the directory that holds them all, without its extension.
//
// A pattern that matches nothing is an error. A path with no wildcard is listed
// even if it is missing, and the transform that reads it reports that.
func Match(ctx context.Context, patterns ...string) ([]File, error) {
	var paths []string
	for _, pattern := range patterns {
		found := []string{pattern}
		if strings.ContainsAny(pattern, "*?[") {
			var err error
			if found, err = storage.List(ctx, pattern); err != nil {
				return nil, fmt.Errorf("%s: %w", pattern, err)
			} else if len(found) == 0 {
				return nil, fmt.Errorf("%s: no file matches", pattern)
			}
		}
		for _, p := range found {
			p, err := storage.Absolute(p)
			if err != nil {
				return nil, err
			}
			paths = append(paths, filepath.ToSlash(p))
		}
	}
	slices.Sort(paths)
	paths = slices.Compact(paths)

	files, named, common := make([]File, len(paths)), map[string]string{}, commonDirectory(paths)
	for i, p := range paths {
		name := strings.TrimLeft(path.Clean("/"+strings.Replace(strings.TrimSuffix(p[common:], path.Ext(p)), "://", "/", 1)), "/")
		if other, taken := named[name]; taken {
			return nil, fmt.Errorf("%s and %s would have outputs of the same name", other, p)
		}
		files[i], named[name] = File{p, name}, p
	}
	return files, nil
}

// commonDirectory returns the length of the directory that sorted paths start with.
func commonDirectory(paths []string) (length int) {
	if len(paths) == 0 {
		return 0
	}
	first, last := paths[0], paths[len(paths)-1]
	for i := 0; i < min(len(first), len(last)) && first[i] == last[i]; i++ {
		if first[i] == '/' {
			length = i + 1
		}
	}
	return length
}

// packFile makes each file a task of its own.
func packFile(f File) parcel { return pack(f, "", f.Path) }
