package segment

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/gpu/tuning"
	"github.com/kiln/kiln/internal/spool"
	"github.com/kiln/kiln/tensor"
)

// DefaultTilePoints keeps a run to about a gigabyte.
const DefaultTilePoints = 1_000_000

// SegmentFiles classes every point of some files as one survey, but for those that keep their class: withheld
// points, noise, and classes that the model lacks. It holds about tilePoints at a time: a larger survey is cut into
// tiles, on the voxels' one grid and with a halo as wide as the model's reach, so the result is the same.
// A file that cannot be read, or does not go with the others, is left out, and its entry in Files says why.
// progress, which may be nil, is called after each tile.
func (m *Model) SegmentFiles(s *tensor.Session, sources []survey.Source, tilePoints int, progress func(done, tiles int)) (*Result, error) {
	if tilePoints < 1 {
		return nil, fmt.Errorf("got tiles of %d points, want 1 or more", tilePoints)
	}
	files, counts, census := m.countFiles(sources)
	fit, err := m.Fit(census)
	if err != nil {
		return nil, err
	}
	r, stride := newResult(files, fit), int64(m.UNet.Stride())
	r.ASPRS = census.ASPRS
	tiling := newTiling(counts, (m.reach()+stride-1)/stride, int64(tilePoints))
	if err := m.segmentTiles(s.For(tuning.SparseNetwork, float64(census.Points)), sources, tiling, r, progress); err != nil {
		r.Close()
		return nil, err
	}
	if census.Classified && len(r.tallies[0]) > 0 {
		r.Network, r.Majority, r.Height = new(r.tallies[0].score()), new(r.tallies[1].score()), new(r.tallies[2].score())
	}
	return r, nil
}

// cellOf returns a point's column of the U-Net's coarsest sites.
func (m *Model) cellOf(p *point) column {
	c, stride := p.column(m.Voxel), int64(m.UNet.Stride())
	return column{floorDiv(c[0], stride), floorDiv(c[1], stride)}
}

// countFiles returns the points in each cell and the census, of the files that make one survey.
func (m *Model) countFiles(sources []survey.Source) ([]survey.File, map[column]int64, *Census) {
	files, counts, censuses := make([]survey.File, len(sources)), make([]map[column]int64, len(sources)), make([]*Census, len(sources))
	for i, source := range sources {
		f := &files[i]
		counts[i], censuses[i], f.Err = m.count(func(visit func(*formats.Cloud) error) error {
			return source(func(part *formats.Cloud) error {
				f.Header = part.Header
				return visit(part)
			})
		}, m.cellOf)
		f.Points = censuses[i].Points
	}
	survey.Agree(files, m.reading.Unit != 0)
	join := func() *Census {
		var kept []*Census
		for i, f := range files {
			if f.Err == nil {
				kept = append(kept, censuses[i])
			}
		}
		return Join(kept...)
	}
	all, total := join(), map[column]int64{}
	for i := range files {
		files[i].Err = cmp.Or(files[i].Err, m.CheckPart(censuses[i], all))
		if files[i].Err != nil {
			continue
		}
		for cell, n := range counts[i] {
			total[cell] += n
		}
	}
	return files, total, join()
}

func (m *Model) segmentTiles(s *tensor.Session, sources []survey.Source, tiling *tiling, r *Result, progress func(done, tiles int)) error {
	var waiting spool.Runs[int32, point]
	defer waiting.Close()
	for i, source := range sources {
		if r.Files[i].Err != nil {
			continue
		}
		var failed error
		n, err := scatter(m, source, 1<<17, func(p *point) ([]int32, bool) {
			p.index += r.starts[i]
			tiles, planned := tiling.seenBy[m.cellOf(p)]
			return tiles, planned && p.index < r.starts[i+1]
		}, func(tile int32, run []point) { failed = cmp.Or(failed, waiting.Add(tile, run)) })
		if err == nil && n != r.Files[i].Points {
			err = survey.ErrChanged
		}
		if err := cmp.Or(failed, err); err != nil {
			return err
		}
	}
	r.Tiles = len(tiling.tiles)
	var points []point
	for i, tile := range tiling.tiles {
		points = points[:0]
		err := waiting.Each(int32(i), func(run []point) error {
			points = append(points, run...)
			return nil
		})
		if err == nil {
			err = m.classify(s, points, func(p *point) bool { return tile.holds(m.cellOf(p), 0) }, r)
		}
		if err := cmp.Or(err, r.flush()); err != nil {
			return err
		}
		if progress != nil {
			progress(i+1, len(tiling.tiles))
		}
	}
	return nil
}

func floorDiv(a, b int64) int64 { return (a - (a%b+b)%b) / b }

// count returns the finite points in each place, and the census.
func (m *Model) count(source survey.Source, placeOf func(*point) column) (map[column]int64, *Census, error) {
	counts, census := map[column]int64{}, newCensus()
	err := source(func(part *formats.Cloud) error {
		points, err := m.reader().points(part, census.Points)
		census.count(m.reader(), part, points)
		for i := range points {
			counts[placeOf(&points[i])]++
		}
		return err
	})
	census.sample()
	return counts, census, err
}

// scatter deals a file's finite points to the tiles that need them, holding at most limit. It calls emit
// with runs of a tile's points in the file's order, and returns the number of points of any kind.
func scatter[T comparable](m *Model, source survey.Source, limit int, tilesOf func(*point) (tiles []T, planned bool), emit func(T, []point)) (total int64, err error) {
	runs, held := map[T][]point{}, 0
	flush := func() {
		for tile, points := range runs {
			emit(tile, points)
		}
		clear(runs)
		held = 0
	}
	err = source(func(part *formats.Cloud) error {
		points, err := m.reader().points(part, total)
		total += int64(part.Len())
		for i := range points {
			tiles, planned := tilesOf(&points[i])
			if !planned {
				return survey.ErrChanged
			}
			for _, tile := range tiles {
				runs[tile] = append(runs[tile], points[i])
			}
			held += len(tiles)
			if held >= limit {
				flush()
			}
		}
		return err
	})
	flush()
	return total, err
}

// headPoints is how many points go through the head at a time.
const headPoints = 1 << 15

// classify records the classes of those of a tile's points that are its own. It spoils points.
func (m *Model) classify(s *tensor.Session, points []point, owns func(*point) bool, r *Result) error {
	for i := range points {
		if p := &points[i]; p.role != classed && owns(p) {
			r.record(p, p.label)
		}
	}
	points = slices.DeleteFunc(points, isIgnored)
	m.amplify(points, r.Gain)
	for _, layer := range deal(points, m.Voxel, r.Layers) {
		if err := m.predict(s, layer, owns, r); err != nil {
			return err
		}
	}
	return nil
}

// predict runs the network on some points.
func (m *Model) predict(s *tensor.Session, points []point, owns func(*point) bool, r *Result) error {
	var own []int
	for i := range points {
		if points[i].role == classed && owns(&points[i]) {
			own = append(own, i)
		}
	}
	if len(own) == 0 {
		return nil
	}
	s = s.Scope()
	defer s.Close()
	above, below := surround(points, m.Voxel)
	features := m.features(points, m.contexts(points, s.Threads()), above, below)
	x, rows, err := m.voxelize(s, points, features)
	if err != nil {
		return err
	}
	y := m.UNet.Forward(x)
	for chosen := range slices.Chunk(own, headPoints) {
		scope := s.Scope()
		winners, err := scope.ArgMax(m.logits(scope, y, rows, features, chosen), -1).Int32s()
		if err := errors.Join(err, scope.Close()); err != nil {
			return err
		}
		for n, i := range chosen {
			p, winner := &points[i], m.Classes[winners[n]]
			r.record(p, winner)
			if p.label >= 0 {
				for tally, class := range []int32{winner, m.Majority, m.Height.classify(above[i])} {
					r.tallies[tally][[2]int32{p.label, class}]++
				}
			}
		}
	}
	return nil
}
