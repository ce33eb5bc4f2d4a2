package segment

import (
	"fmt"

	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// This file has the steps of SegmentFiles apart, for a survey of many files on many
// machines: Count each file, Plan and Fit once, Cut each file, and Label each tile.

// Patch is a square of columns as wide as a model's halo, on the grid of its stride.
type Patch = column

// Tile is a rectangle of patches. Its halo is the patches around it.
type Tile = tile

func (m *Model) patcher() func(*point) Patch {
	stride := int64(m.UNet.Stride())
	side := (m.reach() + stride - 1) / stride * stride
	return func(p *point) Patch {
		c := p.column(m.Voxel)
		return Patch{floorDiv(c[0], side), floorDiv(c[1], side)}
	}
}

// Count returns the finite points in each patch, and the file's census.
func (m *Model) Count(source survey.Source) (map[Patch]int64, *Census, error) {
	return m.count(source, m.patcher())
}

// Plan makes tiles of about tilePoints, halo included, and returns those that need each patch.
func Plan(counts map[Patch]int64, tilePoints int) func(Patch) []Tile {
	t := newTiling(counts, 1, int64(tilePoints))
	return func(p Patch) (tiles []Tile) {
		for _, i := range t.seenBy[p] {
			tiles = append(tiles, t.tiles[i])
		}
		return tiles
	}
}

// Cut deals a file's points to the tiles that need them, holding at most limit.
// It calls emit with runs of a tile's points, in the file's order and in the form
// that Label takes, and returns the number of points of any kind.
func (m *Model) Cut(source survey.Source, tiles map[Patch][]Tile, limit int, emit func(t Tile, run []byte)) (int64, error) {
	patchOf := m.patcher()
	return scatter(m, source, limit, func(p *point) ([]Tile, bool) {
		needy, planned := tiles[patchOf(p)]
		return needy, planned
	}, func(t Tile, run []point) { emit(t, mem.Cast[byte](run)) })
}

// Label classes a tile from all its runs, in the order of the survey's files and
// their points. It calls visit on each point outside the halo, with its index in
// its file. The classes are those that SegmentFiles gives.
// It clears runs, so that they can be collected meanwhile.
func (m *Model) Label(s *tensor.Session, t Tile, fit Fit, runs [][]byte, visit func(run int, index int64, class int32)) error {
	n := 0
	for _, run := range runs {
		n += len(mem.Cast[point](run))
	}
	if n == 0 {
		return fmt.Errorf("the tile %v has no points", t)
	}
	points, indices, ends := make([]point, 0, n), make([]int64, n), make([]int, len(runs))
	for i, run := range runs {
		points = append(points, mem.Cast[point](run)...)
		ends[i], runs[i] = len(points), nil
	}
	for i := range points {
		indices[i], points[i].index = points[i].index, int64(i)
	}
	r, patchOf := newResult(nil, fit), m.patcher()
	if err := m.classify(s, points, func(p *point) bool { return t.holds(patchOf(p), 0) }, r); err != nil {
		return err
	}
	run := 0
	for _, v := range r.sorted() {
		for v.index >= int64(ends[run]) {
			run++
		}
		if v.class >= 0 {
			visit(run, indices[v.index], v.class)
		}
	}
	return nil
}
