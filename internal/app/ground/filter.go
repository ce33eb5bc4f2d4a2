package ground

import (
	"slices"

	"github.com/kiln/kiln/internal/par"
)

// The filter's one setting, in metres. It was chosen on the ISPRS samples 11, 12, 23, 42 and 52,
// a corner of one survey by IGN, and made-up hills.
var (
	notSpike = tolerance{above: 0.3, slope: 1.5, distance: 0.03}
	growing  = tolerance{above: 0.3, slope: 0.6, roughness: 0.3, distance: 0.04}
	onGround = tolerance{above: 0.35, slope: 0.75, roughness: 0.8, distance: 0.02}
)

const (
	gentleRounds, steepRounds = 4, 24
	steep, smooth             = 0.3, 0.3 // a slope and a roughness
)

// workers runs parallel loops.
type workers struct {
	par.Stopper
	threads int
}

// those returns the cells that pass a test.
func (w workers) those(cells []int32, test func(cell int32) bool) (passed []int32) {
	passes := make([]bool, len(cells))
	_ = par.For(w.Stopper, w.threads, len(cells), 1024, func(_, start, end int) { // the caller asks whether it has stopped
		for i := start; i < end; i++ {
			passes[i] = test(cells[i])
		}
	})
	for i, cell := range cells {
		if passes[i] {
			passed = append(passed, cell)
		}
	}
	return passed
}

// filter finds the ground among the lowest points.
func filter(w workers, r *raster) *surface {
	s, cells := newSurface(r), r.occupied()
	// Low outliers would drag the openings down. The lone ones show among all points, and clusters of them among the ground.
	s.mark(cells, 1)
	s.mark(w.those(cells, func(cell int32) bool { return s.isLowOutlier(s.cells[cell]) && s.isAlone(cell) }), 0)
	sound := s.marked(cells, 1)
	s.seed(sound)
	low := w.those(s.marked(sound, 1), func(cell int32) bool { return s.isLowOutlier(s.cells[cell]) })
	if len(low) > 0 {
		s.mark(sound, 1)
		s.mark(low, 0)
		s.seed(s.marked(sound, 1))
	}
	s.dropRaised(s.marked(cells, 1))
	s.mark(w.those(s.marked(cells, 1), s.isSpike), 0)
	s.grow(w, s.marked(cells, 0))
	return s
}

func (s *surface) marked(cells []int32, isGround uint8) []int32 {
	return slices.DeleteFunc(slices.Clone(cells), func(cell int32) bool { return s.isGround[cell] != isGround })
}

func (s *surface) mark(cells []int32, isGround uint8) {
	for _, cell := range cells {
		s.isGround[cell] = isGround
	}
}

// isLowOutlier reports whether nearly all the ground around p is far above it.
func (s *surface) isLowOutlier(p position) bool {
	var room [maxNeighbours]position
	for _, n := range []int{4, 24} { // the first settles nearly every point
		near, support := s.nearest(p, room[:n]), 0
		for _, q := range near {
			if q.z < 1.5+0.2*q.distance() {
				support++
			}
		}
		if support >= min(4, (len(near)+1)/2) {
			return false
		}
	}
	return true
}

// isAlone reports whether hardly any point within searchRadius is level with a cell's. Ground under a thick canopy is not alone.
func (s *surface) isAlone(cell int32) bool {
	company := 0
	for _, step := range s.around[1:] {
		if s.isGround[int(cell)+step] != 0 && s.cells[int(cell)+step].from(s.cells[cell]).isLevel(0.5, 0.15) {
			company++
		}
	}
	return company < 3
}

func (s *surface) isSpike(cell int32) bool {
	var room [maxNeighbours]position
	near := s.nearest(s.cells[cell], room[:16])
	if len(near) < 3 {
		return false
	}
	f := fit(near)
	return !notSpike.admits(f) || isPit(f, near)
}

// isPit reports whether the origin is far below a smooth plane. On a slope that shows what isLowOutlier misses.
func isPit(f plane, near []position) bool {
	return len(near) >= 8 && f.above < -2-6*f.roughness-0.3*f.distance
}

// grow gives back the ground that the openings cut off ridges, banks and the tops of cliffs. After the first
// rounds it goes on only up steep slopes, since a gentle one that was cut off is a ramp or a bridge.
func (s *surface) grow(w workers, others []int32) {
	const patch = 2 * searchRadius / 3
	across := s.width/patch + 1
	patchOf := func(cell int32) int { return int(cell)/s.width/patch*across + int(cell)%s.width/patch }
	changed := slices.Repeat([]bool{true}, across*(s.height/patch+1))
	for round := range steepRounds {
		gained := w.those(others, func(cell int32) bool {
			return s.isGround[cell] == 0 && changed[patchOf(cell)] && s.joins(s.cells[cell], round)
		})
		if len(gained) == 0 {
			return
		}
		s.mark(gained, 1)
		clear(changed)
		for _, cell := range gained {
			for _, row := range []int{-across, 0, across} {
				copy(changed[patchOf(cell)+row-1:], []bool{true, true, true})
			}
		}
	}
}

func (s *surface) joins(p position, round int) bool {
	var room [maxNeighbours]position
	near := s.nearest(p, room[:10])
	if len(near) < 3 {
		return false
	}
	switch f := fit(near); {
	case round >= gentleRounds && (f.slope < steep || f.roughness > smooth):
		return false
	case growing.admits(f):
		return f.above > -1 || !isPit(f, near) && !s.isLowOutlier(p)
	}
	return round == 0 && continues(near, 0.15)
}

// continues reports whether the origin lies on the plane of those points that are about level with it,
// as at the top of a wall or a cliff.
func continues(near []position, step float32) bool {
	level := slices.DeleteFunc(near, func(q position) bool { return !q.isLevel(0.2, 0.4) })
	return len(level) >= 7 && tolerance{above: step, slope: 0.2}.admits(fit(level))
}

// holds reports whether any point of the raster's area is ground.
func (s *surface) holds(p position) bool {
	if cell := s.cellOf(p); s.isGround[cell] != 0 && s.cells[cell] == p {
		return true
	}
	var room [maxNeighbours]position
	near := s.nearest(p, room[:8])
	if len(near) == 0 {
		return false
	}
	if f := fit(near); onGround.admits(f) {
		return f.above > -1 || !isPit(f, near) && !s.isLowOutlier(p)
	}
	return continues(near, 0.1)
}
