package ground

import (
	"math"
	"slices"
)

// position is a point in metres, with x and y counted from a raster's corner.
type position struct{ x, y, z float32 }

var none = float32(math.Inf(1))

// raster holds the lowest point in each cell of a square metre, with z none for an empty one.
// All cells within margin of its edges are empty, so that no search leaves it.
type raster struct {
	width, height int
	cells         []position
}

const margin = 16

func newRaster(width, height int) *raster {
	return &raster{width, height, slices.Repeat([]position{{z: none}}, width*height)}
}

func (r *raster) cellOf(p position) int { return int(p.y)*r.width + int(p.x) }

func (r *raster) add(p position) { r.cells[r.cellOf(p)].lower(p) }

// lower moves to q if that is lower. Ties go by place, so the order of points does not matter.
func (p *position) lower(q position) {
	if q.z < p.z || q.z == p.z && (q.x < p.x || q.x == p.x && q.y < p.y) {
		*p = q
	}
}

// occupied returns the cells that hold a point.
func (r *raster) occupied() (cells []int32) {
	for i, p := range r.cells {
		if p.z != none {
			cells = append(cells, int32(i))
		}
	}
	return cells
}

func (p position) from(origin position) position {
	return position{p.x - origin.x, p.y - origin.y, p.z - origin.z}
}

// distance is in the plane, from the origin.
func (p position) distance() float32 { return float32(math.Sqrt(float64(p.x*p.x + p.y*p.y))) }

// isLevel reports whether p is within a step and a slope of the origin's height.
func (p position) isLevel(step, slope float32) bool {
	return float32(math.Abs(float64(p.z))) < step+slope*p.distance()
}
