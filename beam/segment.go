package kilnbeam

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/internal/app/segment"
	"github.com/kiln/kiln/internal/app/survey"
)

func init() { register(countFn{}, planFn{}, cutFn{}, labelFn{}) }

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
// gives to all the points joined in order. Withheld points, noise and points of a
// class that the model lacks keep their class.
//
// It returns a collection of [Labels], and the [Problems] of the files that were
// left out. Each file is read twice, to count its points and to cut it into tiles.
func Segment(s beam.Scope, model, files beam.PCollection, o Options) (labels, problems beam.PCollection) {
	s = s.Scope("kiln.Segment")
	user := modelUser{Options: o}
	counts, problems := beam.ParDo2(s, &countFn{user}, gatherWith(s, o, model, beam.ParDo(s, packFile, files)))
	plans, unfit := beam.ParDo2(s, &planFn{user}, gatherWith(s, o, model, counts))
	runs := beam.ParDo(s, &cutFn{user}, gatherWith(s, o, model, plans))
	return beam.ParDo(s, &labelFn{user}, gatherWith(s, o, model, runs)), beam.Flatten(s, problems, unfit)
}

var segmentModels modelCache[segment.Model]

// modelUser is the part of a DoFn that has the segmentation model.
type modelUser struct {
	Options Options
	model   *segment.Model
}

func (u *modelUser) load(t task) (m *segment.Model, err error) {
	if u.model != nil {
		return u.model, nil
	}
	m, err = segmentModels.under(modelKey{t.Shared.Digest, u.Options}, func() (*segment.Model, error) {
		s, err := u.Options.lastingSession()
		if err != nil {
			return nil, err
		}
		return loadShared(t.Shared, func(path string) (*segment.Model, error) { return segment.Load(s, path) })
	})
	if err == nil {
		u.model, err = m.With(segment.Reading{Unit: u.Options.Unit, Reclassify: u.Options.Reclassify})
	}
	return u.model, err
}

func (o Options) tilePoints() int { return orDefault(o.TilePoints, segment.DefaultTilePoints) }

func sourceOf(ctx context.Context, f File) survey.Source {
	return func(visit func(*formats.Cloud) error) error {
		return storage.Seekable(ctx, f.Path, func(local string) error { return las.Scan(local, visit) })
	}
}

// census is where a file's points lie, and then which tiles need them.
type census struct {
	File   File
	Counts map[segment.Patch]int64
	Found  *segment.Census

	Points int64
	Tiles  map[segment.Patch][]segment.Tile
	Fit    segment.Fit
}

type countFn struct{ User modelUser }

func (f *countFn) ProcessElement(ctx context.Context, t task, emit func(parcel), fail func(Problems)) error {
	m, err := f.User.load(t)
	if err != nil {
		return err
	}
	c := census{File: only[File](t)}
	c.Counts, c.Found, err = m.Count(sourceOf(ctx, c.File))
	if err != nil {
		fail(unreadable(c.File.Path, err))
	} else {
		emit(pack(c, c.File.Path, "survey"))
	}
	return nil
}

type planFn struct{ User modelUser }

// fitting returns the files that the model can class together, and what makes them fit it.
func fitting(m *segment.Model, files []census, fail func(Problems)) ([]census, segment.Fit) {
	joined := func() *segment.Census {
		var found []*segment.Census
		for _, c := range files {
			found = append(found, c.Found)
		}
		return segment.Join(found...)
	}
	survey := joined()
	files = slices.DeleteFunc(files, func(c census) bool {
		err := m.CheckPart(c.Found, survey)
		if err != nil {
			fail(unreadable(c.File.Path, err))
		}
		return err != nil
	})
	fit, err := m.Fit(joined())
	if err != nil {
		for _, c := range files {
			fail(unreadable(c.File.Path, err))
		}
		return nil, fit
	}
	return files, fit
}

func (f *planFn) ProcessElement(t task, emit func(parcel), fail func(Problems)) error {
	m, err := f.User.load(t)
	if err != nil {
		return err
	}
	files, fit := fitting(m, unpackAll[census](t.Pieces), fail)
	counts := map[segment.Patch]int64{}
	for _, c := range files {
		for patch, n := range c.Counts {
			counts[patch] += n
		}
	}
	tilesOf := segment.Plan(counts, f.User.Options.tilePoints())
	for _, c := range files {
		plan := census{File: c.File, Points: c.Found.Points, Tiles: map[segment.Patch][]segment.Tile{}, Fit: fit}
		for patch := range c.Counts {
			plan.Tiles[patch] = tilesOf(patch)
		}
		emit(pack(plan, "", c.File.Path))
	}
	return nil
}

// run is some of the points that a file has in a tile or its halo.
type run struct {
	File       File
	FilePoints int64
	Tile       segment.Tile
	Fit        segment.Fit
	Points     []byte
}

type cutFn struct{ User modelUser }

// ProcessElement fails the bundle on an error, for the runner to try again: the file was sound before.
func (f *cutFn) ProcessElement(ctx context.Context, t task, emit func(parcel)) error {
	m, err := f.User.load(t)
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
		emit(pack(run{plan.File, plan.Points, tile, plan.Fit, points}, place(plan.File.Path, sent[tile]), fmt.Sprint(tile)))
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

func (f *labelFn) ProcessElement(ctx context.Context, t task, emit func(Labels)) error {
	m, err := f.User.load(t)
	if err != nil {
		return err
	}
	s, err := f.User.Options.session(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	var tile segment.Tile
	var fit segment.Fit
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
		tile, fit = r.Tile, r.Fit
		points, ofRun = append(points, r.Points), append(ofRun, ofFile[len(ofFile)-1])
	}
	if err := m.Label(s, tile, fit, points, func(run int, index int64, class int32) {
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
