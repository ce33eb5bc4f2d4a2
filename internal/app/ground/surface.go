package ground

import (
	"cmp"
	"math"
	"slices"
)

// searchRadius is how far, in metres, a point's neighbours may be.
const searchRadius = 12

// surface is a raster, some of whose points are ground.
type surface struct {
	*raster
	isGround []uint8 // 0 or 1
	around   []int   // the steps to the cells within searchRadius, nearest first
}

func newSurface(r *raster) *surface {
	var steps [][2]int
	square := func(step [2]int) int { return step[0]*step[0] + step[1]*step[1] }
	for dy := -searchRadius; dy <= searchRadius; dy++ {
		for dx := -searchRadius; dx <= searchRadius; dx++ {
			if square([2]int{dx, dy}) <= searchRadius*searchRadius {
				steps = append(steps, [2]int{dx, dy})
			}
		}
	}
	slices.SortStableFunc(steps, func(a, b [2]int) int { return cmp.Compare(square(a), square(b)) })
	s := &surface{raster: r, isGround: make([]uint8, len(r.cells))}
	for _, step := range steps {
		s.around = append(s.around, step[1]*r.width+step[0])
	}
	return s
}

const maxNeighbours = 32

// nearestCells returns the first cells with ground among some steps from a centre, as many as fill found.
func (s *surface) nearestCells(centre int, steps, found []int) []int {
	n, isGround := 0, s.isGround
	for _, step := range steps {
		if n >= len(found) {
			break
		}
		found[n] = centre + step
		n += int(isGround[centre+step])
	}
	return found[:n]
}

// nearest fills found with the ground points nearest to p, other than p, as seen from p.
func (s *surface) nearest(p position, found []position) []position {
	var cells [maxNeighbours]int
	centre, steps := s.cellOf(p), s.around
	if s.cells[centre] == p {
		steps = steps[1:]
	}
	near := s.nearestCells(centre, steps, cells[:len(found)])
	for i, cell := range near {
		found[i] = s.cells[cell].from(p)
	}
	return found[:len(near)]
}

// plane is a fit to some points, as seen from the origin.
type plane struct {
	above     float32 // the origin's height above it
	slope     float32
	roughness float32 // the points' deviation from it
	distance  float32 // of the points
}

// fit returns the plane of least squares, with weights that fall as the fourth power of the distance.
func fit(points []position) plane {
	var w, x, y, z, xx, xy, yy, xz, yz, zz float64
	for _, p := range points {
		px, py, pz := float64(p.x), float64(p.y), float64(p.z)
		k := 1 / (px*px + py*py + 1)
		k *= k
		w, x, y, z = w+k, x+k*px, y+k*py, z+k*pz
		xx, xy, yy, xz, yz, zz = xx+k*px*px, xy+k*px*py, yy+k*py*py, xz+k*px*pz, yz+k*py*pz, zz+k*pz*pz
	}
	const ridge = 0.05 // levels the plane across points that lie on a line
	w = 1 / w
	x, y, z = x*w, y*w, z*w
	distance := math.Sqrt((xx + yy) * w)
	xx, xy, yy, xz, yz, zz = xx*w-x*x+ridge, xy*w-x*y, yy*w-y*y+ridge, xz*w-x*z, yz*w-y*z, zz*w-z*z
	determinant := xx*yy - xy*xy
	a, b := (xz*yy-yz*xy)/determinant, (yz*xx-xz*xy)/determinant
	return plane{float32(a*x + b*y - z), float32(math.Sqrt(a*a + b*b)), float32(math.Sqrt(max(0, zz-a*xz-b*yz))), float32(distance)}
}

// tolerance is how far above a plane ground may lie: some metres, and shares of the plane's other measures.
type tolerance plane

func (t tolerance) admits(p plane) bool {
	return p.above < t.above+t.slope*p.slope+t.roughness*p.roughness+t.distance*p.distance
}
