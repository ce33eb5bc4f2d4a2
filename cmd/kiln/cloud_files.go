package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/cloud"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/atomicfile"
)

// surveyArguments is the files of a survey, and where their classes go.
type surveyArguments struct {
	Files  []string `arg:"" name:"file" help:"Clouds with z up, or folders of them, which make one survey."`
	Output []string `short:"o" required:"" sep:"none" placeholder:"OUT" help:"A .las, .laz, .ply, .npy or .html file; may be repeated. For several clouds, a folder."`
	unitFlag
}

// batch is a survey's files, and the outputs of each.
type batch struct {
	paths   []string
	outputs [][]string
	folder  string // of the outputs, unless they are named one by one
	points  int64  // in the files that have been written
	failed  []string
}

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

// cloudsIn puts the clouds in each folder in its place, in the order of their names.
func cloudsIn(arguments []string) (paths []string, _ error) {
	for _, argument := range arguments {
		if !isFolder(argument) {
			paths = append(paths, argument)
			continue
		}
		entries, err := os.ReadDir(argument)
		if err != nil {
			return nil, err
		}
		before := len(paths)
		for _, entry := range entries {
			if name := entry.Name(); !entry.IsDir() && name[0] != '.' && slices.Contains([]string{".las", ".laz", ".ply", ".pcd", ".xyz"}, extension(name)) {
				paths = append(paths, filepath.Join(argument, name))
			}
		}
		if len(paths) == before {
			return nil, fmt.Errorf("%s holds no .las, .laz, .ply, .pcd or .xyz file", argument)
		}
	}
	return paths, nil
}

// plan checks that every output, and any others, can be written, and that none replaces an input or one of keep.
func (a surveyArguments) plan(others []string, keep ...string) (*batch, error) {
	paths, err := cloudsIn(a.Files)
	if err != nil {
		return nil, err
	}
	b, first := &batch{paths: paths, outputs: [][]string{a.Output}}, a.Output[0]
	if len(paths) > 1 || isFolder(a.Files[0]) && cloudWriters[extension(first)] == nil || isFolder(first) || strings.HasSuffix(first, "/") {
		if len(a.Output) > 1 || cloudWriters[extension(first)] != nil && !isFolder(first) {
			return nil, fmt.Errorf("-o: got %s, want one folder for %s", strings.Join(a.Output, ", "), plural(len(paths), "cloud"))
		}
		if err := b.nameOutputs(first); err != nil {
			return nil, err
		}
	}
	outputs := slices.Concat(b.outputs...)
	if i := slices.IndexFunc(outputs, func(path string) bool { return cloudWriters[extension(path)] == nil }); i >= 0 {
		return nil, fmt.Errorf("-o: got %s, want a name that ends in .las, .laz, .ply, .npy or .html", outputs[i])
	}
	return b, checkOutputs(append(outputs, others...), slices.Concat(paths, keep)...)
}

// nameOutputs gives each file its own name in a folder, which it makes. LAS and LAZ keep their format, and the others become PLY.
func (b *batch) nameOutputs(folder string) error {
	b.folder, b.outputs = folder, nil
	taken := map[string]string{}
	for _, path := range b.paths {
		name := filepath.Base(path)
		stem := strings.TrimSuffix(name, filepath.Ext(name))
		switch {
		case extension(stem) == ".copc": // its index is not kept
			name = strings.TrimSuffix(stem, filepath.Ext(stem)) + ".laz"
		case extension(name) != ".las" && extension(name) != ".laz":
			name = stem + ".ply"
		}
		if other, ok := taken[strings.ToLower(name)]; ok {
			return fmt.Errorf("%s and %s would both be written to %s", other, path, filepath.Join(folder, name))
		}
		taken[strings.ToLower(name)], b.outputs = path, append(b.outputs, []string{filepath.Join(folder, name)})
	}
	return os.MkdirAll(folder, 0o777)
}

func (b *batch) sources() (sources []survey.Source) {
	for _, path := range b.paths {
		sources = append(sources, func(visit func(*formats.Cloud) error) error { return cloud.Scan(path, visit) })
	}
	return sources
}

// write writes the outputs of each file that has classes, and then some others. A lone file's appear with
// those, or none does. In a folder a file that fails is noted, and the rest are finished.
func (b *batch) write(files []survey.File, classesOf func(file int) (classed, error), others ...atomicfile.File) error {
	for i, f := range files {
		path, err := b.paths[i], f.Err
		var c classed
		if err == nil {
			c, err = classesOf(i)
		}
		var outputs []atomicfile.File
		for _, output := range b.outputs[i] {
			c.path = path
			outputs = append(outputs, atomicfile.File{Path: output, Write: func(w io.Writer) error { return cloudWriters[extension(output)](c, w) }})
		}
		if b.folder == "" {
			outputs, others = append(outputs, others...), nil
		}
		if err == nil {
			err = atomicfile.WriteAll(outputs...)
		} else if !strings.Contains(err.Error(), path) {
			err = fmt.Errorf("%s: %w", path, err)
		}
		switch {
		case err == nil:
			b.points += f.Points
		case b.folder == "", errors.Is(err, atomicfile.ErrAborted):
			return err
		default:
			b.failed = append(b.failed, err.Error())
		}
	}
	if len(b.failed) == len(files) {
		return b.err()
	}
	if err := atomicfile.WriteAll(others...); err != nil {
		return errors.Join(err, b.err())
	}
	return nil
}

// written names what has been written.
func (b *batch) written() string {
	if b.folder == "" {
		return strings.Join(b.outputs[0], ", ")
	}
	return fmt.Sprintf("%s to %s", plural(len(b.paths)-len(b.failed), "file"), b.folder)
}

// report prints a report, and then returns an error if any file failed.
func (b *batch) report(e *environment, value map[string]any, text func(io.Writer)) error {
	value["points"], value["files"], value["failed"] = b.points, len(b.paths)-len(b.failed), append([]string{}, b.failed...)
	return errors.Join(e.report(value, text), b.err())
}

func (b *batch) err() error {
	if b.failed == nil {
		return nil
	}
	return fmt.Errorf("%d of %s failed: %s", len(b.failed), plural(len(b.paths), "file"), strings.Join(b.failed, "; "))
}
