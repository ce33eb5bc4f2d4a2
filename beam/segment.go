package kilnbeam

import (
	"context"
	"fmt"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/internal/segment"
)

func init() { register(Labels{}, countFn{}, planFn{}, cutFn{}, labelFn{}) }

// Labels is the classes of the points that a file has in one tile. A file with no
// points has one, which is empty.
type Labels struct {
	File       File
	FilePoints int64
	Indices    []int64 // ascending, in the file
	Classes    []int32
}

// Segment classes the points of a collection of [File], in LAS or LAZ format, by a
// model from kiln cloud train that [ReadModel] read. The files are one survey: a
// tile's halo crosses their borders, so the classes are those that one machine
// gives to all the points joined in order.
//
// It returns a collection of [Labels], and the [Problems] of the files that were
// left out. Each file is read twice, to count its points and to cut it into tiles.
func Segment(s beam.Scope, model, files beam.PCollection, o Options) (labels, problems beam.PCollection) {
	s = s.Scope("kiln.Segment")
	weights, user := modelInputs(s, model), modelUser{Options: o}
	counts, problems := beam.ParDo2(s, &countFn{user}, gather(s, o, beam.ParDo(s, packFile, files)), weights...)
	plans := beam.ParDo(s, &planFn{o}, gather(s, o, counts))
	runs := beam.ParDo(s, &cutFn{user}, gather(s, o, plans), weights...)
	return beam.ParDo(s, &labelFn{user}, gather(s, o, runs), weights...), problems
}

var segmentModels modelCache[segment.Model]

// modelUser is the part of a DoFn that has the segmentation model.
type modelUser struct {
	Options Options
	model   *segment.Model
}

func (u *modelUser) load(digest, file func(*[]byte) bool) (m *segment.Model, err error) {
	if u.model == nil {
		u.model, err = segmentModels.get(digest, file, u.Options, func(path string) (*segment.Model, error) {
			// The weights outlive the bundle, so their scope is left to the collector.
			s, err := u.Options.session(context.Background())
			if err != nil {
				return nil, err
			}
			return segment.Load(s, path)
		})
	}
	return u.model, err
}

func (o Options) tilePoints() int { return orDefault(o.TilePoints, segment.DefaultTilePoints) }

func sourceOf(ctx context.Context, f File) segment.Source {
	return func(visit func(*formats.Cloud) error) error {
		return storage.Seekable(ctx, f.Path, func(local string) error { return las.Scan(local, visit) })
	}
}

// census is where a file's points lie, and then which tiles need them.
type census struct {
	File   File
	Points int64
	Counts map[segment.Patch]int64
	Tiles  map[segment.Patch][]segment.Tile
}

type countFn struct{ User modelUser }

func (f *countFn) ProcessElement(ctx context.Context, t task, digest, weights func(*[]byte) bool, emit func(parcel), fail func(Problems)) error {
	m, err := f.User.load(digest, weights)
	if err != nil {
		return err
	}
	c := census{File: only[File](t)}
	if c.Counts, c.Points, err = m.Count(sourceOf(ctx, c.File)); err != nil {
		fail(unreadable(c.File.Path, err))
	} else {
		emit(pack(c, c.File.Path, "survey"))
	}
	return nil
}

type planFn struct{ Options Options }

func (f *planFn) ProcessElement(t task, emit func(parcel)) {
	var files []census
	counts := map[segment.Patch]int64{}
	for _, p := range t.Pieces {
		c := unpack[census](p)
		for patch, n := range c.Counts {
			counts[patch] += n
		}
		files = append(files, c)
	}
	tilesOf := segment.Plan(counts, f.Options.tilePoints())
	for _, c := range files {
		plan := census{File: c.File, Points: c.Points, Tiles: map[segment.Patch][]segment.Tile{}}
		for patch := range c.Counts {
			plan.Tiles[patch] = tilesOf(patch)
		}
		emit(pack(plan, "", c.File.Path))
	}
}

// run is some of the points that a file has in a tile or its halo.
type run struct {
	File       File
	FilePoints int64
	Tile       segment.Tile
	Points     []byte
}

type cutFn struct{ User modelUser }

// ProcessElement fails the bundle on an error, for the runner to try again: the file was sound before.
func (f *cutFn) ProcessElement(ctx context.Context, t task, digest, weights func(*[]byte) bool, emit func(parcel)) error {
	m, err := f.User.load(digest, weights)
	if err != nil {
		return err
	}
	plan := only[census](t)
	if plan.Points == 0 {
		emit(pack(run{File: plan.File}, "", "empty "+plan.File.Path))
		return nil
	}
	sent := map[segment.Tile]int64{}
	points, err := m.Cut(sourceOf(ctx, plan.File), plan.Tiles, max(f.User.Options.tilePoints()/4, 1<<12), func(tile segment.Tile, points []byte) {
		emit(pack(run{plan.File, plan.Points, tile, points}, place(plan.File.Path, sent[tile]), fmt.Sprint(tile)))
		sent[tile]++
	})
	if err == nil && points != plan.Points {
		err = errChanged
	}
	if err != nil {
		return fmt.Errorf("kiln: reading %s: %w", plan.File.Path, err)
	}
	return nil
}

type labelFn struct{ User modelUser }

func (f *labelFn) ProcessElement(ctx context.Context, t task, digest, weights func(*[]byte) bool, emit func(Labels)) error {
	m, err := f.User.load(digest, weights)
	if err != nil {
		return err
	}
	s, err := f.User.Options.session(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	var tile segment.Tile
	var points [][]byte
	var ofRun, ofFile []*Labels
	// The pieces are in the order of the survey, on which the bits of a voxel's sums depend.
	for _, p := range t.Pieces {
		r := unpack[run](p)
		if r.FilePoints == 0 {
			emit(Labels{File: r.File})
			return nil
		}
		if len(ofFile) == 0 || ofFile[len(ofFile)-1].File != r.File {
			ofFile = append(ofFile, &Labels{File: r.File, FilePoints: r.FilePoints})
		}
		tile, points, ofRun = r.Tile, append(points, r.Points), append(ofRun, ofFile[len(ofFile)-1])
	}
	if err := m.Label(s, tile, points, func(run int, index int64, class int32) {
		l := ofRun[run]
		l.Indices, l.Classes = append(l.Indices, index), append(l.Classes, class)
	}); err != nil {
		return err
	}
	for _, l := range ofFile {
		if len(l.Indices) > 0 {
			emit(*l)
		}
	}
	return nil
}
