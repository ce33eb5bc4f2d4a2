package survey

import (
	"maps"
	"math"
	"slices"
)

// Spacing estimates how far apart points are, seen from above, in bounded memory. Its zero value has no points.
type Spacing struct {
	exponent int // the cells' side is 2 to this
	cells    map[[2]float64]int64
}

const mostCells = 1 << 16

// Add counts some points, of three coordinates each.
func (s *Spacing) Add(xyz []float64) {
	if s.cells == nil {
		s.exponent, s.cells = -20, map[[2]float64]int64{}
	}
	for p := range slices.Chunk(xyz, 3) {
		if !IsFinite([3]float64(p)) || max(math.Abs(p[0]), math.Abs(p[1])) > 1e100 {
			continue
		}
		s.cells[[2]float64{math.Floor(math.Ldexp(p[0], -s.exponent)), math.Floor(math.Ldexp(p[1], -s.exponent))}]++
		for len(s.cells) > mostCells {
			s.coarsen()
		}
	}
}

func (s *Spacing) coarsen() {
	coarse := make(map[[2]float64]int64, len(s.cells))
	for cell, n := range s.cells {
		coarse[[2]float64{math.Floor(cell[0] / 2), math.Floor(cell[1] / 2)}] += n
	}
	s.exponent, s.cells = s.exponent+1, coarse
}

// Estimate returns the side of the square that holds one point, in the median occupied cell of the
// finest grid where that cell holds 32 or more. It is 0 for fewer than two places. It ends the counting.
func (s *Spacing) Estimate() float64 {
	for len(s.cells) > 1 {
		counts := slices.Sorted(maps.Values(s.cells))
		if median := counts[len(counts)/2]; median >= 32 || len(counts) <= 4 && s.exponent > -20 && s.touches() {
			return math.Ldexp(1, s.exponent) / math.Sqrt(float64(median))
		}
		s.coarsen()
	}
	return 0
}

// touches reports whether all the cells are next to each other.
func (s *Spacing) touches() bool {
	for a := range s.cells {
		for b := range s.cells {
			if max(a[0]-b[0], a[1]-b[1]) > 1 {
				return false
			}
		}
	}
	return true
}
