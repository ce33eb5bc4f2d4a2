package nearest

import "slices"

// links is each row's neighbours, and some of the rows that list it.
type links struct {
	starts []int
	rows   []int32
}

func (l *links) of(row int32) []int32 { return l.rows[l.starts[row]:l.starts[row+1]] }

// newLinks gives a row the reverse links of those that rank it highest, up to twice its own number.
func newLinks(j *Job, graph Result, n int) *links {
	degree := min(graph.K, 32)
	l, next := &links{starts: alloc[int](j, n+1)}, alloc[int](j, n)
	for i := range n {
		for _, row := range graph.Indices[i*graph.K:][:degree] {
			next[row]++
		}
	}
	for i, listed := range next {
		l.starts[i+1] = l.starts[i] + degree + min(listed, 2*degree)
	}
	l.rows = alloc[int32](j, l.starts[n])
	for i := range n {
		next[i] = l.starts[i] + copy(l.rows[l.starts[i]:], graph.Indices[i*graph.K:][:degree])
	}
	for rerank := range degree {
		for i := range n {
			if row := graph.Indices[i*graph.K+rerank]; next[row] < l.starts[row+1] {
				l.rows[next[row]] = int32(i)
				next[row]++
			}
		}
	}
	return l
}

// pruned drops each link that leads where a nearer one does, as HNSW and Vamana do, so that a walk
// estimates fewer rows. Links that are kept then go both ways. The estimator's positions are rows.
func (l *links) pruned(j *Job, base *estimator) *links {
	kept, sizes := alloc[int32](j, len(l.rows)), alloc[int32](j, base.N)
	sets := perWorker(j, func() *candidateSet { return newCandidateSet(j, base) })
	j.parallelFor(base.N, 256, func(worker, from, to int) {
		var p pruner
		for row := int32(from); row < int32(to); row++ {
			sizes[row] = int32(len(p.diverse(sets(worker), row, l.of(row), kept[l.starts[row]:][:0])))
		}
	})
	own := func(row int32) []int32 { return kept[l.starts[row]:][:sizes[row]] }
	eachReverse := func(visit func(from, to int32)) {
		for row := range int32(base.N) {
			for _, other := range own(row) {
				if !slices.Contains(own(other), row) {
					visit(other, row)
				}
			}
		}
	}
	out, next := &links{starts: alloc[int](j, base.N+1)}, alloc[int](j, base.N)
	eachReverse(func(from, _ int32) { next[from]++ })
	for row, more := range next {
		out.starts[row+1] = out.starts[row] + min(int(sizes[row])+more, maxLinks)
	}
	out.rows = allocLarge[int32](j, out.starts[base.N])
	for row := range int32(base.N) {
		next[row] = out.starts[row] + copy(out.of(row), own(row))
	}
	eachReverse(func(from, to int32) {
		if next[from] < out.starts[from+1] {
			out.rows[next[from]] = to
			next[from]++
		}
	})
	return out
}

const maxLinks = 96 // three times the greatest degree

// pruner is a worker's space.
type pruner struct {
	rows      []int32
	order     []key
	estimates [maxLinks + 1][maxLinks + 1]float32 // by later and earlier slot
}

// diverse appends those of a row's candidates to which no nearer one that is kept is much nearer than the row is.
func (p *pruner) diverse(s *candidateSet, row int32, candidates, kept []int32) []int32 {
	slack := float32(1.15) // on a distance
	if s.base.encoding >= encFloat32 && s.base.squared() || s.base.Angular() {
		slack *= slack
	}
	p.rows = append(p.rows[:0], candidates...)
	slices.Sort(p.rows)
	p.rows = append(slices.Compact(p.rows), row)
	s.n = 0
	for _, other := range p.rows {
		s.add(s.base, other, always)
		s.prefetch()
	}
	for quad := range s.pad() {
		pairs, estimates := s.screen(s.base, quad, quad+1)
		for h, pair := range pairs {
			a, b := slots(pair)
			p.estimates[a][b] = estimates[h]
		}
	}
	last := len(p.rows) - 1
	p.order = p.order[:0]
	for slot, e := range p.estimates[last][:last] {
		p.order = append(p.order, keyOf(e, int32(slot)))
	}
	slices.Sort(p.order)
	chosen := p.order[:0]
	for _, k := range p.order {
		isCovered := slices.ContainsFunc(chosen, func(nearer key) bool {
			a, b := indexOf(k), indexOf(nearer)
			return slack*p.estimates[max(a, b)][min(a, b)] < valueOf(k)
		})
		if !isCovered {
			chosen, kept = append(chosen, k), append(kept, p.rows[indexOf(k)])
		}
	}
	return kept
}
