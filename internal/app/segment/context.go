package segment

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/par"
)

// context describes a point's surroundings in terms that do not change when the cloud is turned about z:
// its height above the local ground at several scales, and the shape of the points near it.
type context [contextChannels]float32

var (
	groundCells = [...]int64{1, 3, 8} // in voxels; a plane is fitted to the lowest points of 5 × 5 cells
	ballRadii   = [...]float64{1.75, 3}
)

const (
	groundChannels, ballChannels = 3, 6
	contextChannels              = len(groundCells)*groundChannels + len(ballRadii)*ballChannels
	// contextReach is how many columns away a point can affect another's context.
	contextReach = 3 * 8
)

type vector [3]float64

func (v vector) minus(w vector) vector { return vector{v[0] - w[0], v[1] - w[1], v[2] - w[2]} }
func (v vector) dot(w vector) float64  { return v[0]*w[0] + v[1]*w[1] + v[2]*w[2] }

func (v vector) cross(w vector) vector {
	return vector{v[1]*w[2] - v[2]*w[1], v[2]*w[0] - v[0]*w[2], v[0]*w[1] - v[1]*w[0]}
}

func byHeight(a, b vector) int {
	return cmp.Or(cmp.Compare(a[2], b[2]), cmp.Compare(a[0], b[0]), cmp.Compare(a[1], b[1]))
}

// stacks is points, in voxels, by the cell that they stand in.
type stacks struct {
	cells   []column
	members map[column][]int32 // from the lowest up
}

func stack(places []vector, side int64) stacks {
	s := stacks{members: map[column][]int32{}}
	for i, p := range places {
		cell := column{floorDiv(int64(math.Floor(p[0])), side), floorDiv(int64(math.Floor(p[1])), side)}
		members := s.members[cell]
		if members == nil {
			s.cells = append(s.cells, cell)
		}
		s.members[cell] = append(members, int32(i))
	}
	for _, members := range s.members {
		slices.SortFunc(members, func(a, b int32) int { return byHeight(places[a], places[b]) })
	}
	return s
}

// each calls visit on each stack, with all the stacks up to so many cells from it.
func (s stacks) each(threads int, reach int64, visit func(own []int32, near [][]int32)) {
	par.Reserve(threads)
	_ = par.For(nil, threads, len(s.cells), 256, func(_, start, end int) {
		var near [][]int32
		for _, cell := range s.cells[start:end] {
			near = near[:0]
			for dx := -reach; dx <= reach; dx++ {
				for dy := -reach; dy <= reach; dy++ {
					if members := s.members[column{cell[0] + dx, cell[1] + dy}]; members != nil {
						near = append(near, members)
					}
				}
			}
			visit(s.members[cell], near)
		}
	})
}

// contexts returns each point's, or nil for a model from before they were used.
func (spec *Spec) contexts(points []point, threads int) []context {
	if spec.Version < 3 {
		return nil
	}
	places, contexts := make([]vector, len(points)), make([]context, len(points))
	for i := range points {
		places[i] = vector{points[i].xyz[0] / spec.Voxel, points[i].xyz[1] / spec.Voxel, points[i].xyz[2] / spec.Voxel}
	}
	for scale, side := range groundCells {
		s := stack(places, side)
		s.each(threads, 2, func(own []int32, near [][]int32) {
			origin := places[own[0]]
			lowest := make([]vector, 0, 25)
			for _, members := range near {
				lowest = append(lowest, places[members[0]].minus(origin))
			}
			ground := lowerEnvelope(lowest, float64(side))
			for _, i := range own {
				copy(contexts[i][scale*groundChannels:], []float32{squash(ground.above(places[i].minus(origin))), squash(ground.deviation), float32(ground.support)})
			}
		})
		if side == 1 {
			s.each(threads, 3, func(own []int32, near [][]int32) {
				for _, i := range own {
					describeBalls(contexts[i][len(groundCells)*groundChannels:], places, i, near)
				}
			})
		}
	}
	return contexts
}

// squash keeps steps of a fiftieth of a voxel, which matter on the ground, apart from tens of voxels in trees.
func squash(voxels float64) float32 {
	return float32(math.Copysign(math.Log1p(30*math.Abs(voxels))/2, voxels))
}

// scatterMatrix sums weighted points and their products.
type scatterMatrix struct{ w, x, y, z, xx, xy, yy, xz, yz, zz float64 }

func (s *scatterMatrix) add(p vector, w float64) {
	x, y, z := w*p[0], w*p[1], w*p[2]
	s.w, s.x, s.y, s.z = s.w+w, s.x+x, s.y+y, s.z+z
	s.xx, s.xy, s.yy, s.xz, s.yz, s.zz = s.xx+x*p[0], s.xy+x*p[1], s.yy+y*p[1], s.xz+x*p[2], s.yz+y*p[2], s.zz+z*p[2]
}

// centred returns the mean and the covariance.
func (s *scatterMatrix) centred() (mean vector, c [3]vector) {
	k := 1 / s.w
	x, y, z := k*s.x, k*s.y, k*s.z
	xy, xz, yz := k*s.xy-x*y, k*s.xz-x*z, k*s.yz-y*z
	return vector{x, y, z}, [3]vector{{k*s.xx - x*x, xy, xz}, {xy, k*s.yy - y*y, yz}, {xz, yz, k*s.zz - z*z}}
}

// envelope is a plane under some points.
type envelope struct {
	centre, normal     vector  // whose z is 1
	deviation, support float64 // of the points that lie on it, and their share of all
}

func (e envelope) above(p vector) float64 { return e.normal.dot(p.minus(e.centre)) }

// lowerEnvelope fits a plane again and again, with ever less weight on what lies above it (Kraus and Pfeifer, 1998).
func lowerEnvelope(points []vector, side float64) (e envelope) {
	e.centre, e.normal = slices.MinFunc(points, byHeight), vector{0, 0, 1}
	for _, slack := range [...]float64{side, 0.4 * side, 0.15 * side, 0.06 * side, 0.04 * side} {
		var s scatterMatrix
		var all float64
		for _, p := range points {
			near, over := 1/(side*side+p[0]*p[0]+p[1]*p[1]), max(e.above(p), 0)/slack
			s.add(p, near/(1+over*over*over*over))
			all += near
		}
		mean, c := s.centred()
		xx, yy := c[0][0]+0.002*side*side, c[1][1]+0.002*side*side // which levels it across points on a line
		determinant := xx*yy - c[0][1]*c[0][1]
		a, b := (c[0][2]*yy-c[1][2]*c[0][1])/determinant, (c[1][2]*xx-c[0][2]*c[0][1])/determinant
		e = envelope{mean, vector{-a, -b, 1}, math.Sqrt(max(0, c[2][2]-a*c[0][2]-b*c[1][2])), s.w / all}
	}
	return e
}

// describeBalls sets the features of the other points within each radius of point i.
func describeBalls(features []float32, places []vector, i int32, near [][]int32) {
	const most = 4 // of a stack, both above the point and below it
	var balls [len(ballRadii)]scatterMatrix
	for _, members := range near {
		if len(members) > most {
			level, _ := slices.BinarySearchFunc(members, places[i], func(j int32, p vector) int { return byHeight(places[j], p) })
			members = members[max(0, level-most):min(len(members), level+most)]
		}
		for _, j := range members {
			p := places[j].minus(places[i])
			for b, radius := range ballRadii {
				if w := 1 - p.dot(p)/(radius*radius); w > 0 && j != i {
					balls[b].add(p, w)
				}
			}
		}
	}
	for b, radius := range ballRadii {
		count := balls[b].w
		balls[b].add(vector{}, 0.01)
		mean, c := balls[b].centred()
		c[0][0], c[1][1] = c[0][0]+1e-4, c[1][1]+1e-4 // so that rounding does not choose the plane of a point or a line
		least, middle, normal := flattest(c)
		copy(features[b*ballChannels:], []float32{
			float32(math.Log1p(count)), squash(math.Sqrt(least)), float32(3 * math.Sqrt(middle) / radius),
			float32(math.Acos(min(normal[2], 1))), squash(-normal.dot(mean) * min(1, 10*normal[2])), squash(-mean[2]),
		})
	}
}

// flattest returns a covariance's two lesser eigenvalues, and the eigenvector of the least, which points up.
func flattest(c [3]vector) (least, middle float64, normal vector) {
	mean := (c[0][0] + c[1][1] + c[2][2]) / 3
	shifted := func(by float64) [3]vector {
		m := c
		m[0][0], m[1][1], m[2][2] = c[0][0]-by, c[1][1]-by, c[2][2]-by
		return m
	}
	m := shifted(mean)
	spread := math.Sqrt((m[0].dot(m[0]) + m[1].dot(m[1]) + m[2].dot(m[2])) / 6)
	if spread < 1e-9 {
		return max(mean, 0), max(mean, 0), vector{0, 0, 1}
	}
	angle := math.Acos(max(-1, min(m[0].dot(m[1].cross(m[2]))/(2*spread*spread*spread), 1))) / 3
	least, middle = mean+2*spread*math.Cos(angle+2*math.Pi/3), mean+2*spread*math.Cos(angle-2*math.Pi/3)
	m, normal = shifted(least), vector{0, 0, 1e-12}
	for row := range m {
		if across := m[row].cross(m[(row+1)%3]); across.dot(across) > normal.dot(normal) {
			normal = across
		}
	}
	length := math.Copysign(math.Sqrt(normal.dot(normal)), normal[2])
	return max(least, 0), max(middle, 0), vector{normal[0] / length, normal[1] / length, normal[2] / length}
}
