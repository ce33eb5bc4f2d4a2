package sparse

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/tensor"
)

// Relation lists pairs of rows: the target's row Out[i] has the input's row In[i] as a neighbour, at Distance[i].
// Pairs go by Out, then by distance, and then by In. [Tensor.ToPoints] of In gathers the neighbours' features.
type Relation struct {
	In, Out  []int32
	Distance []float64 // between the sites' centres, in voxels of the finest grid
}

// Nearest returns, for each site of a target, the k nearest of x's sites in its batch, or all if there are fewer.
// Ties go to the lower row. With a nil target it is x, each of whose sites is its own nearest. It runs on the host.
func (x *Tensor) Nearest(target *Tensor, k int) (Relation, error) {
	if k < 1 {
		return Relation{}, named("Nearest", fmt.Errorf("k: got %d, want 1 or more: %w", k, tensor.ErrArgument))
	}
	return x.relate("Nearest", target, k, math.Inf(1))
}

// Within is [Tensor.Nearest] for the sites up to a radius away. most keeps only so many of the nearest, or with 0 all.
func (x *Tensor) Within(target *Tensor, radius float64, most int) (Relation, error) {
	if !(radius >= 0) || most < 0 {
		return Relation{}, named("Within", fmt.Errorf("got the radius %v and %d at most, want 0 or more of each: %w", radius, most, tensor.ErrArgument))
	}
	return x.relate("Within", target, cmp.Or(most, math.MaxInt), radius)
}

// maxPairs is the most that a Relation holds: 4 GiB.
const maxPairs = 1 << 28

func (x *Tensor) relate(function string, target *Tensor, k int, radius float64) (r Relation, _ error) {
	target = cmp.Or(target, x)
	if err := cmp.Or(x.Err(), target.Err()); err != nil {
		return r, err
	}
	sites, err := x.level.read()
	queries, queriesErr := target.level.read()
	if err := cmp.Or(err, queriesErr); err != nil {
		return r, err
	}
	trees := map[int32]kdTree{}
	for row, s := range sites {
		trees[s[0]] = append(trees[s[0]], kdPoint{at: x.level.centre(s), row: int32(row)})
	}
	for _, tree := range trees {
		tree.build()
	}
	// Queries go in rounds, so that a relation that is too large is refused before it is held.
	round := max(1, min(1<<14, maxPairs/8/max(1, min(k, len(sites)))))
	found := make([][]neighbor, round)
	for first := 0; first < len(queries); first += round {
		part := queries[first:min(first+round, len(queries))]
		if err := par.For(x.session, x.session.Threads(), len(part), 32, func(_, start, end int) {
			for i := start; i < end; i++ {
				s := kdSearch{at: target.level.centre(part[i]), k: k, radius: radius, found: found[i][:0]}
				s.visit(trees[part[i][0]])
				found[i] = s.best()
			}
		}); err != nil {
			return Relation{}, named(function, err)
		}
		for i := range part {
			if len(r.In)+len(found[i]) > maxPairs {
				return Relation{}, named(function, fmt.Errorf("the relation is over the limit of %d pairs: %w", maxPairs, tensor.ErrOutOfMemory))
			}
			for _, n := range found[i] {
				r.In, r.Out, r.Distance = append(r.In, n.row), append(r.Out, int32(first+i)), append(r.Distance, n.distance)
			}
		}
	}
	return r, nil
}

type kdPoint struct {
	at   [3]float64
	row  int32
	axis uint8 // on which it divides the others of its subtree
}

// kdTree has its root in the middle, and a subtree on each side.
type kdTree []kdPoint

const kdLeaf = 8

func (t kdTree) build() {
	if len(t) <= kdLeaf {
		return
	}
	widest, width := 0, -1.0
	for axis := range 3 {
		low, high := t[0].at[axis], t[0].at[axis]
		for i := range t {
			low, high = min(low, t[i].at[axis]), max(high, t[i].at[axis])
		}
		if high-low > width {
			widest, width = axis, high-low
		}
	}
	slices.SortFunc(t, func(a, b kdPoint) int { return cmp.Compare(a.at[widest], b.at[widest]) })
	t[len(t)/2].axis = uint8(widest)
	t[:len(t)/2].build()
	t[len(t)/2+1:].build()
}

type neighbor struct {
	distance float64
	row      int32
}

type kdSearch struct {
	at     [3]float64
	k      int
	radius float64 // shrinks once k have been found
	found  []neighbor
}

func (s *kdSearch) visit(t kdTree) {
	if len(t) <= kdLeaf {
		for i := range t {
			s.offer(&t[i])
		}
		return
	}
	root, near, far := &t[len(t)/2], t[:len(t)/2], t[len(t)/2+1:]
	gap := s.at[root.axis] - root.at[root.axis]
	if gap > 0 {
		near, far = far, near
	}
	s.visit(near)
	if math.Abs(gap) <= s.radius {
		s.offer(root)
		s.visit(far)
	}
}

func (s *kdSearch) offer(p *kdPoint) {
	x, y, z := p.at[0]-s.at[0], p.at[1]-s.at[1], p.at[2]-s.at[2]
	// The conversions forbid a fused multiply-add, so all machines agree.
	distance := math.Sqrt(float64(x*x) + float64(y*y) + float64(z*z))
	if distance > s.radius {
		return
	}
	s.found = append(s.found, neighbor{distance, p.row})
	if len(s.found)/2 >= s.k {
		s.radius = s.best()[s.k-1].distance
	}
}

// best keeps the k nearest of those found, in order.
func (s *kdSearch) best() []neighbor {
	slices.SortFunc(s.found, func(a, b neighbor) int { return cmp.Or(cmp.Compare(a.distance, b.distance), cmp.Compare(a.row, b.row)) })
	s.found = s.found[:min(len(s.found), s.k)]
	return s.found
}
