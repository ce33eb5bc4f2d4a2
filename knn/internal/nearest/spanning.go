package nearest

import (
	"cmp"
	"math"
	"slices"
	"sync/atomic"
)

// Edge joins two rows.
type Edge struct {
	A, B   int32
	Weight float32
}

// forest grows a minimum spanning tree by Borůvka's method: in each round, every component takes the
// lightest edge that leaves it. An edge weighs the greatest of its length and its ends' core distances.
//
// The rows' lists of neighbours settle most edges. The rest are searched for, within the weight of the
// component's lightest so far. Threads lower that bound in any order, but a row whose edge is
// within its final value finds the same edge under any looser one, so the tree does not depend on them.
type forest struct {
	job       *Job
	lists     Result
	core      []float32
	parent    []int32 // of union–find
	component []int32 // in this round

	lightest []key           // each row's known edge out of its component, or emptyKey
	floor    []float32       // no edge out of its component is lighter, but for those of its list
	bounds   []atomic.Uint32 // the bits of the least weight that is known for each component
	edges    []Edge
}

// outsideSearch gives each of some rows its lightest edge out of its component, by [forest.settle].
type outsideSearch func(f *forest, rows []int32)

// SpanningTree returns the edges of a minimum spanning tree of mutual reachability, lightest first. If the lists
// are not exact, the tree keeps to their edges, and joins what is left, and the last few parts, from a sample of each part.
func SpanningTree(j *Job, m Metric, rows *Rows, lists Result, core []float32, exact bool) ([]Edge, error) {
	search := scanOutside(rows)
	if m.Kind != Precomputed {
		s := newSpace(j, m, rows)
		search = screenOutside(newEstimator(j, s, s.bestEncoding(encInt8), nil))
	}
	return span(j, lists, core, exact, search)
}

func span(j *Job, lists Result, core []float32, exact bool, search outsideSearch) ([]Edge, error) {
	n := len(core)
	f := &forest{
		job: j, lists: lists, core: core, parent: sequence(j, n), component: sequence(j, n),
		lightest: fillEmpty(alloc[key](j, n)), floor: alloc[float32](j, n), bounds: alloc[atomic.Uint32](j, n), edges: alloc[Edge](j, n-1)[:0],
	}
	for len(f.edges) < n-1 {
		// What a search leaves behind depends on the threads, so it must not steer a sample.
		open := f.readLists(len(f.edges) == 0 || !exact)
		if !exact {
			open = f.sample(open)
		}
		search(f, open)
		if err := j.Context.Err(); err != nil {
			return nil, err
		}
		f.merge()
	}
	slices.SortFunc(f.edges, func(a, b Edge) int {
		if a.Weight != b.Weight {
			return cmp.Compare(a.Weight, b.Weight)
		}
		return cmp.Or(cmp.Compare(a.A, b.A), cmp.Compare(a.B, b.B))
	})
	return f.edges, nil
}

func (f *forest) bound(i int32) float32 {
	return math.Float32frombits(f.bounds[f.component[i]].Load())
}

// offer lowers the bound of a row's component to the weight of its edge.
func (f *forest) offer(i int32) {
	bound, weight := &f.bounds[f.component[i]], uint32(f.lightest[i]>>32)
	for old := bound.Load(); weight < old && !bound.CompareAndSwap(old, weight); {
		old = bound.Load()
	}
}

// settle takes the result of a search that saw every edge of a row up to a weight.
func (f *forest) settle(i int32, found key, upTo float32) {
	if valueOf(found) <= upTo {
		f.lightest[i] = found
		f.offer(i)
	}
	f.floor[i] = max(f.floor[i], min(valueOf(found), upTo))
}

// readLists starts a round, and returns the rows that may have a lighter edge than is known for their component.
func (f *forest) readLists(afresh bool) (open []int32) {
	for i := range f.bounds {
		f.bounds[i].Store(math.Float32bits(always))
	}
	k := f.lists.K
	f.job.parallelFor(len(f.core), 4096, func(_, from, to int) {
		for i := int32(from); i < int32(to); i++ {
			own, best := f.component[i], f.lightest[i]
			if afresh {
				f.floor[i] = max(f.core[i], f.lists.farthest(i))
			}
			if afresh || best != emptyKey && f.component[indexOf(best)] == own {
				best = emptyKey
				for p, row := range f.lists.Indices[int(i)*k:][:k] {
					if f.component[row] != own {
						best = min(best, keyOf(max(f.lists.Distances[int(i)*k+p], f.core[i], f.core[row]), row))
					}
				}
			}
			f.lightest[i] = best
			f.offer(i)
		}
	})
	for i := range int32(len(f.core)) {
		if valueOf(f.lightest[i]) > max(f.core[i], f.lists.farthest(i)) && f.floor[i] <= f.bound(i) {
			open = append(open, i)
		}
	}
	return open
}

// sample keeps some of the open rows of each component that no known edge leaves, and of each of the last few.
func (f *forest) sample(open []int32) []int32 {
	const most, few = 256, 8
	sizes := map[int32]uint64{}
	for _, own := range f.component {
		sizes[own]++
	}
	return slices.DeleteFunc(open, func(i int32) bool {
		return f.bound(i) < always && len(sizes) > few || mix(f.job.Seed, uint64(i))%sizes[f.component[i]] >= most
	})
}

func (f *forest) find(i int32) int32 {
	for f.parent[i] != i {
		f.parent[i] = f.parent[f.parent[i]]
		i = f.parent[i]
	}
	return i
}

// join passes over an edge that would close a cycle. All the edges of such a cycle weigh the same.
func (f *forest) join(a, b int32, weight float32) {
	rootA, rootB := f.find(a), f.find(b)
	if rootA != rootB {
		f.parent[max(rootA, rootB)] = min(rootA, rootB)
		f.edges = append(f.edges, Edge{a, b, weight})
	}
}

// merge ends a round. If no edge was found, as among sparse distances, the components join at the greatest weight.
func (f *forest) merge() {
	before := len(f.edges)
	for i, edge := range f.lightest {
		if i := int32(i); edge != emptyKey && valueOf(edge) == f.bound(i) {
			f.join(i, indexOf(edge), valueOf(edge))
			f.bounds[f.component[i]].Store(math.Float32bits(-1))
		}
	}
	stranded := len(f.edges) == before
	for i := range int32(len(f.core)) {
		if stranded {
			f.join(0, i, math.MaxFloat32)
		}
		f.component[i] = f.find(i)
	}
}

// scanOutside searches precomputed distances.
func scanOutside(distances *Rows) outsideSearch {
	return func(f *forest, rows []int32) {
		f.job.parallelFor(len(rows), 16, func(_, from, to int) {
			for _, i := range rows[from:to] {
				best := emptyKey
				columns, values := distances.Entries(int(i))
				for p, d := range values {
					if row := columnAt(columns, p); f.component[row] != f.component[i] {
						best = min(best, keyOf(max(d, f.core[i], f.core[row]), row))
					}
				}
				f.settle(i, best, always)
			}
		})
	}
}

// screenOutside searches as [Exact] does. Rows are sorted by component, so that most blocks within one can be skipped.
func screenOutside(base *estimator) outsideSearch {
	var worst float32 // of the Errors
	for _, code := range base.codes {
		worst = max(worst, code.Error)
	}
	return func(f *forest, rows []int32) {
		defer f.job.Scope()()
		const queries = 64
		all := sequence(f.job, base.N)
		for _, list := range [][]int32{all, rows} {
			slices.SortFunc(list, func(a, b int32) int { return cmp.Or(cmp.Compare(f.component[a], f.component[b]), cmp.Compare(a, b)) })
		}
		sets := perWorker(f.job, func() *candidateSet { return newCandidateSet(f.job, base) })
		f.job.parallelFor(len(rows), queries, func(worker, from, to int) {
			asking, best := rows[from:to], fillEmpty(make([]key, to-from))
			own := f.component[asking[0]]
			for block := range slices.Chunk(all, base.blockSize()) {
				if f.component[block[0]] != own || f.component[block[len(block)-1]] != own || f.component[asking[len(asking)-1]] != own {
					sets(worker).lighten(f, best, asking, block, worst)
				}
			}
			for at, i := range asking {
				f.settle(i, best[at], f.bound(i))
			}
		})
	}
}

// lighten lowers the best edge of each of some rows by those to a block of others.
func (s *candidateSet) lighten(f *forest, best []key, asking, block []int32, worst float32) {
	base := s.base
	s.n = 0
	for _, row := range block {
		s.add(base, row, never)
	}
	quads := s.pad()
	for at, i := range asking {
		s.add(base, i, base.maxEstimate(min(valueOf(best[at]), f.bound(i)), base.codes[i].Error+worst))
	}
	for quad, end := quads, s.pad(); quad < end; quad++ {
		pairs, estimates := s.screen(base, quad, quads)
		for h, pair := range pairs {
			a, b := slots(pair)
			i, row, edge := s.at[a], s.at[b], &best[a-4*quads]
			if f.component[i] == f.component[row] || keyOf(max(f.core[i], f.core[row]), row) > *edge ||
				estimates[h] > base.maxEstimate(valueOf(*edge), base.codes[i].Error+base.codes[row].Error) {
				continue
			}
			*edge = min(*edge, keyOf(max(s.between(base.space, i, base.space, row), f.core[i], f.core[row]), row))
		}
	}
}
