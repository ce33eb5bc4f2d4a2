package ground

import (
	"math"

	"github.com/kiln/kiln/internal/par"
)

// model is the ground's height at the centre of each cell of a raster, or NaN.
type model struct {
	width   int
	heights []float32
}

var nan = float32(math.NaN())

// model fits planes near the ground's points, and interpolates across the gaps between them.
func (s *surface) model(w workers) model {
	const within3m = 37 // steps
	known := make([]float32, len(s.cells))
	for i := range known {
		known[i] = nan
	}
	const edge = margin - 3
	_ = par.For(w.Stopper, w.threads, s.height-2*edge, 8, func(_, start, end int) { // the caller asks whether it has stopped
		var cell [1]int
		var room [8]position
		for y := edge + start; y < edge+end; y++ {
			for x := edge; x < s.width-edge; x++ {
				if len(s.nearestCells(y*s.width+x, s.around[:within3m], cell[:])) > 0 {
					centre := position{float32(x) + 0.5, float32(y) + 0.5, s.cells[cell[0]].z - 1}
					known[y*s.width+x] = centre.z - fit(s.nearest(centre, room[:])).above
				}
			}
		}
	})
	return model{s.width, s.fillGaps(known)}
}

// fillGaps draws four lines through each cell that has no height, and takes the mean of the linear interpolations
// along them, favouring the short ones. A cell with ground on one side only takes that height if it is near a point.
func (s *surface) fillGaps(known []float32) []float32 {
	type reach struct{ z, steps float32 }
	sums, weights, behind := make([]float32, len(known)), make([]float32, len(known)), make([]reach, len(known))
	directions := s.directions()
	for line, step := range directions[:4] {
		for i, z := range known {
			switch {
			case !isNaN(z):
				behind[i] = reach{z, 0}
			case i < step || i%s.width == 0 || i%s.width == s.width-1:
				behind[i] = reach{0, none}
			default:
				behind[i] = reach{behind[i-step].z, behind[i-step].steps + 1}
			}
		}
		for i := len(known) - 1; i >= 0; i-- { // behind turns into ahead
			a, b := behind[i], reach{0, none}
			if a.steps == 0 {
				continue
			}
			if i+step < len(known) && i%s.width != 0 && i%s.width != s.width-1 {
				b = reach{behind[i+step].z, behind[i+step].steps + 1}
			}
			behind[i] = b
			if b.steps < a.steps {
				a, b = b, a
			}
			switch {
			case b.steps <= halo:
				weight := 1 / (a.steps * b.steps * float32(1+line/2))
				sums[i], weights[i] = sums[i]+weight*(a.z+(b.z-a.z)*a.steps/(a.steps+b.steps)), weights[i]+weight
			case a.steps <= halo && s.isNearPoint(i):
				weight := 1e-12 / (a.steps * a.steps)
				sums[i], weights[i] = sums[i]+weight*a.z, weights[i]+weight
			}
		}
	}
	for i, z := range known {
		if isNaN(z) {
			known[i] = sums[i] / weights[i]
		}
	}
	return known
}

func (s *surface) isNearPoint(cell int) bool {
	const within2m = 21 // steps
	for _, step := range s.around[:within2m] {
		if i := cell + step; i >= 0 && i < len(s.cells) && s.cells[i].z != none {
			return true
		}
	}
	return false
}

func isNaN(v float32) bool { return math.IsNaN(float64(v)) }

// at interpolates among those of the four nearest cells that have a height.
func (m model) at(x, y float32) float32 {
	column, row := int(x-0.5), int(y-0.5)
	u, v := x-0.5-float32(column), y-0.5-float32(row)
	var sum, total float32
	for i, weight := range [4]float32{(1 - u) * (1 - v), u * (1 - v), (1 - u) * v, u * v} {
		if z := m.heights[(row+i/2)*m.width+column+i%2]; !isNaN(z) {
			sum, total = sum+weight*z, total+weight
		}
	}
	return sum / total
}
