package ground

// border counts, over the lines of sight that leave a segment, where the next ground lies.
type border struct{ lower, level, higher, absent, cells int32 }

// largestRoof is in cells.
const largestRoof = 50_000

// isRoof wants more proof of a large segment, which may be a plateau.
func (b *border) isRoof() bool {
	if b.cells <= 4000 {
		return b.lower > 2*b.higher+b.level+3*b.absent/10
	}
	return b.cells <= largestRoof && b.lower > 4*(b.higher+b.level+b.absent)
}

// dropRaised unmarks the segments of ground that stand above what is around them, as roofs on
// a hillside and at the edge of a survey do. It follows Sithole and Vosselman (2005).
func (s *surface) dropRaised(ground []int32) {
	segments := s.segments(ground)
	borders := map[int32]*border{}
	for _, cell := range ground {
		root := segments.find(cell)
		if borders[root] == nil {
			borders[root] = new(border)
		}
		b := borders[root]
		b.cells++
		if b.cells <= largestRoof {
			s.lookAround(int(cell), segments, b)
		}
	}
	for _, cell := range ground {
		if borders[segments.find(cell)].isRoof() {
			s.isGround[cell] = 0
		}
	}
}

// forest is a partition of cells, each of which names another of its set, or itself for the root.
type forest []int32

func (f forest) find(cell int32) int32 {
	for f[cell] != cell {
		f[cell] = f[f[cell]]
		cell = f[cell]
	}
	return cell
}

// segments joins the neighbours that have no step between them.
func (s *surface) segments(ground []int32) forest {
	const within3m = 37 // steps
	f := make(forest, len(s.cells))
	for _, cell := range ground {
		f[cell] = cell
	}
	var room [8]int
	for _, cell := range ground {
		for _, other := range s.nearestCells(int(cell), s.around[1:within3m], room[:]) {
			if s.cells[other].from(s.cells[cell]).isLevel(0.7, 0.3) {
				f[f.find(int32(other))] = f.find(cell)
			}
		}
	}
	return f
}

func (s *surface) lookAround(cell int, segments forest, b *border) {
	root := segments.find(int32(cell))
	for _, step := range s.directions() {
		other, seen := s.nextGround(cell, step)
		if !seen {
			b.absent++
			continue
		}
		switch p := s.cells[other].from(s.cells[cell]); {
		case segments.find(int32(other)) == root:
		case p.isLevel(1, 0.1):
			b.level++
		case p.z < 0:
			b.lower++
		default:
			b.higher++
		}
	}
}

func (s *surface) nextGround(cell, step int) (int, bool) {
	for range margin {
		cell += step
		if s.isGround[cell] != 0 {
			return cell, true
		}
	}
	return 0, false
}

// directions returns the steps to a cell's neighbours. The last four are the reverse of the first.
func (r *raster) directions() [8]int {
	w := r.width
	return [8]int{1, w, w + 1, w - 1, -1, -w, -w - 1, -w + 1}
}
