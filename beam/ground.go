package kilnbeam

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/internal/app/ground"
	"github.com/kiln/kiln/internal/app/survey"
)

func init() { register(lowestFn{}, agreeFn{}, filterFn{}, classifyFn{}) }

// Ground finds the bare earth in a collection of [File], in LAS or LAZ format, as kiln cloud ground does,
// and copies each into dir as [WriteLAS] would, with class 2 for ground and 1 for the rest. The files are
// one survey. Only the lowest point of each square metre is shuffled, and each file is fetched twice.
//
// It returns a collection of [Written]; one int64, the number of points that are ground; and the
// [Problems] of the files that cannot be read or compressed, or are in another coordinate system than most.
func Ground(s beam.Scope, files beam.PCollection, dir string, o Options) (written, found, problems beam.PCollection) {
	s = s.Scope("kiln.Ground")
	headers, lowest, unread := beam.ParDo3(s, &lowestFn{o}, gather(s, o, beam.ParDo(s, packFile, files)))
	sound, leftOut, misfits := beam.ParDo3(s, &agreeFn{o}, gather(s, o, headers))
	surfaces := beam.ParDo(s, &filterFn{o}, gatherWith(s, o, leftOut, lowest))
	written, counts, unwritten := beam.ParDo3(s, &classifyFn{o, dir}, gather(s, o, sound, surfaces))
	return written, total(s, counts), beam.Flatten(s, unread, misfits, unwritten)
}

func (o Options) ground() ground.Options {
	return ground.Options{Unit: o.Unit, Threads: orDefault(o.Threads, runtime.GOMAXPROCS(0))}
}

// surveyed is a file that could be read.
type surveyed struct {
	File   File
	Header *formats.Header
	Points int64
}

type filePatch struct {
	Path  string
	Patch ground.Patch
}

type lowestFn struct{ Options Options }

func (f *lowestFn) ProcessElement(ctx context.Context, t task, header, lowest func(parcel), fail func(Problems)) {
	file := only[File](t)
	found, patches := ground.Lowest(sourceOf(ctx, file), f.Options.ground())
	if found.Err != nil {
		fail(unreadable(file.Path, found.Err))
		return
	}
	if h := found.Header; h != nil {
		found.Header = &formats.Header{Unit: h.Unit, VerticalUnit: h.VerticalUnit, Geographic: h.Geographic, CRS: h.CRS}
	}
	header(pack(surveyed{file, found.Header, found.Points}, file.Path, "survey"))
	for _, p := range patches {
		lowest(pack(filePatch{file.Path, p}, file.Path, fmt.Sprint(p.Block)))
	}
}

type agreeFn struct{ Options Options }

func (f *agreeFn) ProcessElement(t task, emit func(parcel), leaveOut func([]byte), fail func(Problems)) {
	all := unpackAll[surveyed](t.Pieces)
	files := make([]survey.File, len(all))
	for i, one := range all {
		files[i] = survey.File{Header: one.Header, Points: one.Points}
	}
	survey.Agree(files, f.Options.Unit != 0)
	var leftOut []string
	for i, one := range all {
		if files[i].Err != nil {
			leftOut = append(leftOut, one.File.Path)
			fail(unreadable(one.File.Path, files[i].Err))
		} else {
			emit(pack(surveyed{File: one.File, Points: one.Points}, "", one.File.Path))
		}
	}
	leaveOut(encode(leftOut))
}

type filterFn struct{ Options Options }

func (f *filterFn) ProcessElement(ctx context.Context, t task, emit func(parcel)) error {
	leftOut := decode[[]string](t.Shared.Data)
	var paths []string
	var patches []ground.Patch
	for _, p := range unpackAll[filePatch](t.Pieces) {
		if !slices.Contains(leftOut, p.Path) {
			paths, patches = append(paths, p.Path), append(patches, p.Patch)
		}
	}
	if err := ground.Filter(ctx, patches, f.Options.ground()); err != nil {
		return err
	}
	for i, p := range patches {
		if !p.Bounds.Empty() {
			emit(pack(p, fmt.Sprint(p.Block), paths[i]))
		}
	}
	return nil
}

// decompressed calls use on a temporary LAS file with the contents of f, which is quicker to read twice than LAZ.
func decompressed(ctx context.Context, f File, use func(local string) error) error {
	return storage.Scratch(func(plain *os.File) error {
		if err := storage.Seekable(ctx, f.Path, func(local string) error { return las.Relabel(plain, local, nil) }); err != nil {
			return err
		}
		return use(plain.Name())
	})
}

type classifyFn struct {
	Options Options
	Dir     string
}

// ProcessElement fails the bundle on an error, for the runner to try again: the file was sound before.
func (f *classifyFn) ProcessElement(ctx context.Context, t task, emit func(Written), count func(int64), fail func(Problems)) error {
	file := only[surveyed](t)
	written := Written{f.Options.cloudPath(f.Dir, file.File), file.Points}
	found := 0
	if err := decompressed(ctx, file.File, func(local string) error {
		source := func(visit func(*formats.Cloud) error) error { return las.Scan(local, visit) }
		classes, err := ground.Classify(ctx, source, file.Points, unpackAll[ground.Patch](t.Pieces[1:]), f.Options.ground())
		if err != nil {
			return err
		}
		found = bytes.Count(classes, []byte{survey.Ground})
		return f.Options.writeCloud(ctx, written.Path, local, classes)
	}); isUnfit(err) {
		fail(unreadable(file.File.Path, err))
		return nil
	} else if err != nil {
		return fmt.Errorf("kiln: writing %s: %w", written.Path, err)
	}
	count(int64(found))
	emit(written)
	return nil
}
