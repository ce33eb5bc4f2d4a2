package ground

import (
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
)

// radii are those of the openings, in metres. They are so close that a slope of 45° loses
// less from one to the next than a wall does.
var radii = []int{1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 18, 21, 24, 27, 30, 33, 36, 40, maxRadius}

// maxRadius is half the width of the widest building that an opening removes.
const maxRadius = 44

// octagon is about a disc: the sum of two lines along the axes and two diagonal ones, of these half-lengths.
type octagon struct{ straight, diagonal int }

func octagonOf(radius int) octagon {
	diagonal := (2*radius + 2) / 7
	return octagon{radius - 2*diagonal, diagonal}
}

// morphology erodes and dilates rasters that have empty rows before and after them, and empty columns between their rows.
type morphology struct {
	*vec.Kernels[float32]
	width int
	spare []float32
}

// apply returns the Minimum or the Maximum within an octagon of each value. It takes over v.
func (m *morphology) apply(f *formula.Formula, v []float32, o octagon) []float32 {
	for _, line := range [][2]int{{1, o.straight}, {m.width, o.straight}, {m.width - 1, o.diagonal}, {m.width + 1, o.diagonal}} {
		stride, half := line[0], line[1]
		for length, behind := 1, half; length <= 2*half; { // the window doubles in each pass
			step := min(length, 2*half+1-length)
			back := min(step, behind)
			start, end := back*stride, len(v)-(step-back)*stride
			copy(m.spare[:start], v)
			copy(m.spare[end:], v[end:])
			m.Map(f, m.spare[start:end], v[:end-start], v[step*stride:])
			v, m.spare, length, behind = m.spare, v, length+step, behind-back
		}
	}
	return v
}

// seed marks as ground those of cells that no opening cuts more off than a slope would explain. This is the
// filter of Pingel, Clarke and McBride (2013), on a raster whose gaps are not filled.
func (s *surface) seed(cells []int32) {
	const pad = maxRadius
	width := s.width + pad
	eroded := slices.Repeat([]float32{none}, width*(s.height+2*pad))
	m, opened := morphology{vec.For[float32](cpu.Best()), width, make([]float32, len(eroded))}, make([]float32, len(eroded))
	places, last := make([]int32, len(cells)), make([]float32, len(cells))
	clear(s.isGround)
	for i, cell := range cells {
		places[i], last[i] = cell+int32((int(cell)/s.width+width)*pad), s.cells[cell].z
		eroded[places[i]], s.isGround[cell] = last[i], 1
	}
	// A disc must be centred near some point, or it would carry a roof at the edge of a lake or of the survey.
	ceiling := m.apply(formula.Minimum, slices.Clone(eroded), octagonOf(4))
	for i, z := range ceiling {
		if z == none {
			ceiling[i] = -none
		} else {
			ceiling[i] = none
		}
	}
	var done octagon
	for _, radius := range radii {
		o := octagonOf(radius)
		o.straight = max(o.straight, done.straight)
		eroded, done = m.apply(formula.Minimum, eroded, octagon{o.straight - done.straight, o.diagonal - done.diagonal}), o
		m.Map(formula.Minimum, opened, eroded, ceiling)
		opened = m.apply(formula.Maximum, opened, o)
		allowed := min(0.07+0.2*float32(radius), 4+0.05*float32(radius))
		for i, place := range places {
			if last[i]-opened[place] > allowed {
				s.isGround[cells[i]] = 0
			}
			last[i] = opened[place]
		}
	}
}
