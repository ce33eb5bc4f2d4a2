package segment

import (
	"errors"
	"fmt"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/tensor"
)

// DefaultTilePoints keeps a run to about a gigabyte.
const DefaultTilePoints = 1_000_000

// Source delivers a cloud in parts, and the same each time that it is called.
type Source func(visit func(part *formats.Cloud) error) error

// Result is a class for each point of a cloud.
type Result struct {
	Tiles int
	// These are nil if no point of the cloud has a label.
	Network, Majority, Height *Score

	classes []int32
	codes   []uint8 // for each point, 0 for none, or one more than its place in classes
}

// Len returns the number of points.
func (r *Result) Len() int { return len(r.codes) }

// Labels returns the classes of the points from start up to end, with -1 for
// one that is not finite.
func (r *Result) Labels(start, end int) []int32 {
	labels := make([]int32, end-start)
	for i, code := range r.codes[start:end] {
		if labels[i] = -1; code > 0 {
			labels[i] = r.classes[code-1]
		}
	}
	return labels
}

// ErrChanged reports a source that gave another number of points when read again.
var ErrChanged = errors.New("the file changed while it was being read")

// Segment classes every point. It holds a byte for each, and otherwise about
// tilePoints at a time: a larger cloud is cut into tiles, on the voxels' one
// grid and with a halo as wide as the model's reach, so the result is the same.
// progress, which may be nil, is called after each tile.
func (m *Model) Segment(s *tensor.Session, source Source, tilePoints int, progress func(done, tiles int)) (*Result, error) {
	if tilePoints < 1 {
		return nil, fmt.Errorf("got tiles of %d points, want 1 or more", tilePoints)
	}
	// A cell is a column of the U-Net's coarsest sites.
	stride := int64(m.UNet.Stride())
	cellOf := func(p *point) column {
		c := p.column(m.Voxel)
		return column{floorDiv(c[0], stride), floorDiv(c[1], stride)}
	}
	counts := map[column]int64{}
	total, err := m.eachPoint(source, func(p *point) error {
		counts[cellOf(p)]++
		return nil
	})
	if err != nil {
		return nil, err
	}

	tiling := newTiling(counts, (m.reach()+stride-1)/stride, int64(tilePoints))
	sp := &spool{limit: int64(tilePoints), tiles: make([][]point, len(tiling.tiles))}
	defer sp.close()
	again, err := m.eachPoint(source, func(p *point) (err error) {
		for _, tile := range tiling.seenBy[cellOf(p)] {
			err = errors.Join(err, sp.add(tile, *p))
		}
		return err
	})
	if err == nil && again != total {
		err = ErrChanged
	}
	if err != nil {
		return nil, err
	}

	r := &Result{Tiles: len(tiling.tiles), classes: m.Classes, codes: make([]uint8, total)}
	tallies := [3]confusion{{}, {}, {}}
	for i, tile := range tiling.tiles {
		points, err := sp.take(i)
		if err == nil {
			err = m.classify(s, points, func(p *point) bool { return tile.holds(cellOf(p), 0) }, r, tallies)
		}
		if err != nil {
			return nil, err
		}
		if progress != nil {
			progress(i+1, len(tiling.tiles))
		}
	}
	if len(tallies[0]) > 0 {
		r.Network, r.Majority, r.Height = new(tallies[0].score()), new(tallies[1].score()), new(tallies[2].score())
	}
	return r, nil
}

func floorDiv(a, b int64) int64 { return (a - (a%b+b)%b) / b }

// eachPoint visits the finite points, and returns how many there are of any kind.
func (m *Model) eachPoint(source Source, visit func(*point) error) (total int64, err error) {
	err = source(func(part *formats.Cloud) error {
		points, err := pointsOf(part, m.Features, m.Voxel, total)
		for i := 0; i < len(points) && err == nil; i++ {
			err = visit(&points[i])
		}
		total += int64(part.Len())
		return err
	})
	return total, err
}

// headPoints is how many points go through the head at a time.
const headPoints = 1 << 15

// classify records the classes of those of a tile's points that are its own.
func (m *Model) classify(s *tensor.Session, points []point, owns func(*point) bool, r *Result, tallies [3]confusion) error {
	s = s.Scope()
	defer s.Close()
	above, below := surround(points, m.Voxel)
	features := m.features(points, above, below)
	x, rows, err := m.voxelize(s, points, features)
	if err != nil {
		return err
	}
	y := m.UNet.Forward(x)
	var own []int
	for i := range points {
		if owns(&points[i]) {
			own = append(own, i)
		}
	}
	for chosen := range slices.Chunk(own, headPoints) {
		scope := s.Scope()
		winners, err := scope.ArgMax(m.logits(scope, y, rows, features, chosen), -1).Int32s()
		if err := errors.Join(err, scope.Close()); err != nil {
			return err
		}
		for n, i := range chosen {
			if r.codes[points[i].index] = uint8(winners[n] + 1); points[i].label >= 0 {
				for tally, class := range []int32{m.Classes[winners[n]], m.Majority, m.Height.classify(above[i])} {
					tallies[tally][[2]int32{points[i].label, class}]++
				}
			}
		}
	}
	return nil
}
