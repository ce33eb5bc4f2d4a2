package nearest

import (
	"math"
	"math/bits"
	"slices"
)

const (
	kdColumns = 8  // the most for which boxes rule out enough rows
	kdLeaf    = 24 // the most rows in a leaf
)

// kdPoint is a row, padded with zeros.
type kdPoint [kdColumns]float32

type kdBox struct{ low, high kdPoint }

// KDTree halves dense rows of a few columns, again and again, for exact Euclidean searches.
// Node 1 is the root, and node t has the children 2t and 2t + 1. A row's place in it is its position.
//
// Searches compare squares in float32, so rows that nearly tie may change places.
type KDTree struct {
	points    []kdPoint // by position
	rows      []int32   // likewise
	boxes     []kdBox
	spans     [][2]int32 // each node's positions
	firstLeaf int
	columns   int
}

// SuitsKDTree reports whether there are few columns, whose squares are within range.
func SuitsKDTree(m Metric, rows *Rows) bool {
	return m.Kind == Euclidean && !rows.Sparse() && rows.Columns <= kdColumns && rows.Largest >= 1e-6 && rows.Largest <= 1e14
}

// NewKDTree takes rows that suit one.
func NewKDTree(j *Job, rows *Rows) *KDTree {
	leaves := 1 << bits.Len(uint((rows.N-1)/kdLeaf))
	t := &KDTree{
		points: allocLarge[kdPoint](j, rows.N), rows: sequence(j, rows.N),
		boxes: allocLarge[kdBox](j, 2*leaves), spans: alloc[[2]int32](j, 2*leaves), firstLeaf: leaves, columns: rows.Columns,
	}
	for i := range t.points {
		copy(t.points[i][:], rows.dense(i))
	}
	t.spans[1] = [2]int32{0, int32(rows.N)}
	for level := 1; level <= leaves; level *= 2 {
		j.parallelFor(level, max(1, level/16), func(_, from, to int) {
			for node := level + from; node < level+to; node++ {
				t.split(node)
			}
		})
	}
	return t
}

// split finds a node's box, and halves it across its longest side.
func (t *KDTree) split(node int) {
	from, to := int(t.spans[node][0]), int(t.spans[node][1])
	box, widest := &t.boxes[node], 0
	for column := range t.columns {
		low, high := t.points[from][column], t.points[from][column]
		for p := from; p < to; p++ {
			if v := t.points[p][column]; v < low {
				low = v
			} else if v > high {
				high = v
			}
		}
		box.low[column], box.high[column] = low, high
		if high-low > box.high[widest]-box.low[widest] {
			widest = column
		}
	}
	if node < t.firstLeaf {
		middle := (from + to) / 2
		t.partition(from, to-1, middle, widest)
		t.spans[2*node], t.spans[2*node+1] = [2]int32{int32(from), int32(middle)}, [2]int32{int32(middle), int32(to)}
	}
}

// partition is Hoare's selection: no position before the middle is left with more in a column than one after it.
func (t *KDTree) partition(first, last, middle, column int) {
	for first < last {
		pivot := t.points[first+int(mix(uint64(first), uint64(last))%uint64(last-first+1))][column]
		p, q := first, last
		for p <= q {
			for t.points[p][column] < pivot {
				p++
			}
			for t.points[q][column] > pivot {
				q--
			}
			if p <= q {
				t.points[p], t.points[q] = t.points[q], t.points[p]
				t.rows[p], t.rows[q] = t.rows[q], t.rows[p]
				p, q = p+1, q-1
			}
		}
		if middle > q {
			first = p
		}
		if middle < p {
			last = q
		}
	}
}

// squares writes the squared distance from a point to each of some others. Its sums are those of [kdBox.gap], so that is never above them.
func (t *KDTree) squares(out *[kdLeaf]float32, x *kdPoint, others []kdPoint) []float32 {
	dst := out[:len(others)]
	x0, x1, x2, x3, x4 := x[0], x[1], x[2], x[3], x[4]
	for p := range others {
		y := &others[p]
		a, b, c, d, e := x0-y[0], x1-y[1], x2-y[2], x3-y[3], x4-y[4]
		dst[p] = float32(a*a) + float32(b*b) + float32(c*c) + float32(d*d) + float32(e*e)
	}
	for column := 5; column < t.columns; column++ {
		for p := range others {
			d := x[column] - others[p][column]
			dst[p] += float32(d * d)
		}
	}
	return dst
}

// gap returns the squared distance from a point to the box.
func (b *kdBox) gap(x *kdPoint, columns int) (sum float32) {
	for column := range min(columns, kdColumns) {
		// The bits of floats that are not negative have their order, and those of the others are below 0.
		below, above := int32(math.Float32bits(b.low[column]-x[column])), int32(math.Float32bits(x[column]-b.high[column]))
		d := math.Float32frombits(uint32(max(below, above, 0)))
		sum += float32(d * d)
	}
	return sum
}

// kdStack is the nodes that a search has yet to look at, with their gaps.
type kdStack struct {
	keys [64]key
	n    int
}

// push adds a node's children, the nearer on top.
func (s *kdStack) push(t *KDTree, node int32, x *kdPoint) {
	a, b := keyOf(t.boxes[2*node].gap(x, t.columns), 2*node), keyOf(t.boxes[2*node+1].gap(x, t.columns), 2*node+1)
	s.keys[s.n], s.keys[s.n+1] = max(a, b), min(a, b)
	s.n += 2
}

// start has a search begin at a leaf, and go on to the siblings of the nodes above it.
func (s *kdStack) start(t *KDTree, leaf int32, x *kdPoint) {
	s.n = bits.Len32(uint32(leaf))
	s.keys[s.n-1] = keyOf(0, leaf)
	for at, node := s.n-2, leaf; at >= 0; at, node = at-1, node/2 {
		s.keys[at] = keyOf(t.boxes[node^1].gap(x, t.columns), node^1)
	}
}

func (s *kdStack) pop() (node int32, gap float32) {
	s.n--
	return indexOf(s.keys[s.n]), valueOf(s.keys[s.n])
}

func root(square float32) float32 { return float32(math.Sqrt(float64(square))) }

// Graph returns the k nearest other positions to each position.
func (t *KDTree) Graph(j *Job, k int) Result {
	out := NewResult(j, len(t.points), k)
	j.parallelStage(stage{0, 0.6}, t.firstLeaf, 32, func(_, from, to int) {
		list := make([]key, k)
		for leaf := int32(t.firstLeaf + from); leaf < int32(t.firstLeaf+to); leaf++ {
			for p := t.spans[leaf][0]; p < t.spans[leaf][1]; p++ {
				t.nearest(fillEmpty(list), leaf, p)
				for at, found := range list {
					list[at] = keyOf(root(valueOf(found)), indexOf(found))
				}
				out.put(p, list)
			}
		}
	})
	return out
}

func (t *KDTree) nearest(list []key, leaf, p int32) {
	var stack kdStack
	var space [kdLeaf]float32
	x, limit := &t.points[p], always
	for stack.start(t, leaf, x); stack.n > 0; {
		node, gap := stack.pop()
		if gap >= limit {
			continue
		}
		if int(node) < t.firstLeaf {
			stack.push(t, node, x)
			continue
		}
		first := t.spans[node][0]
		for at, square := range t.squares(&space, x, t.points[first:t.spans[node][1]]) {
			if square >= limit || first+int32(at) == p {
				continue
			}
			entry, place := keyOf(square, first+int32(at)), len(list)-1
			for ; place > 0 && list[place-1] > entry; place-- {
				list[place] = list[place-1]
			}
			list[place] = entry
			limit = valueOf(list[len(list)-1])
		}
	}
}

// ByRow returns lists of positions as lists of rows.
func (t *KDTree) ByRow(j *Job, lists Result) Result {
	out := NewResult(j, len(t.rows), lists.K)
	j.parallelFor(len(t.rows), 4096, func(_, from, to int) {
		list := make([]key, lists.K)
		for p := int32(from); p < int32(to); p++ {
			lists.get(p, list)
			for at, found := range list {
				list[at] = keyOf(valueOf(found), t.rows[indexOf(found)])
			}
			if !slices.IsSorted(list) {
				slices.Sort(list)
			}
			out.put(t.rows[p], list)
		}
	})
	return out
}

// SpanningTree is the function of that name, from lists and core distances by position. Its edges join rows.
func (t *KDTree) SpanningTree(j *Job, lists Result, core []float32) ([]Edge, error) {
	s := &kdOutside{KDTree: t, owners: alloc[int32](j, len(t.boxes)), leastCore: alloc[float32](j, len(t.boxes)), leaves: alloc[int32](j, len(core))}
	for node := len(t.boxes) - 1; node > 0; node-- {
		if node < t.firstLeaf {
			s.leastCore[node] = min(s.leastCore[2*node], s.leastCore[2*node+1])
			continue
		}
		s.leastCore[node] = slices.Min(core[t.spans[node][0]:t.spans[node][1]])
		for p := t.spans[node][0]; p < t.spans[node][1]; p++ {
			s.leaves[p] = int32(node)
		}
	}
	edges, err := span(j, lists, core, true, s.search)
	for i, e := range edges {
		edges[i] = Edge{t.rows[e.A], t.rows[e.B], e.Weight}
	}
	return edges, err
}

// kdOutside is the tree's [outsideSearch].
type kdOutside struct {
	*KDTree
	owners    []int32 // the component that has all of a node, or -1
	leastCore []float32
	leaves    []int32 // of each position
}

func (s *kdOutside) search(f *forest, rows []int32) {
	for node := len(s.boxes) - 1; node > 0; node-- {
		members := f.component[s.spans[node][0]:s.spans[node][1]]
		if node < s.firstLeaf {
			members = s.owners[2*node : 2*node+2]
		}
		s.owners[node] = members[0]
		if slices.ContainsFunc(members, func(component int32) bool { return component != members[0] }) {
			s.owners[node] = -1
		}
	}
	f.job.parallelFor(len(rows), 256, func(_, from, to int) {
		for _, p := range rows[from:to] {
			if bound := f.bound(p); f.floor[p] <= bound {
				f.settle(p, s.lightest(f, p, bound), bound)
			}
		}
	})
}

// lightest returns the first, in an order that the tree fixes, of a position's lightest edges, if that is within a bound.
func (s *kdOutside) lightest(f *forest, p int32, bound float32) key {
	var stack kdStack
	var space [kdLeaf]float32
	x, own, best := &s.points[p], f.component[p], emptyKey
	limit := math.Nextafter32(bound, always) // edges must be lighter
	for stack.start(s.KDTree, s.leaves[p], x); stack.n > 0 && limit > f.core[p]; {
		node, gap := stack.pop()
		if s.owners[node] == own || root(gap) >= limit || s.leastCore[node] >= limit {
			continue
		}
		if int(node) < s.firstLeaf {
			stack.push(s.KDTree, node, x)
			continue
		}
		first := s.spans[node][0]
		for at, square := range s.squares(&space, x, s.points[first:s.spans[node][1]]) {
			q := first + int32(at)
			if d := root(square); d < limit && f.component[q] != own && f.core[q] < limit && f.core[p] < limit {
				limit = max(d, f.core[p], f.core[q])
				best = keyOf(limit, q)
			}
		}
	}
	return best
}
