package nearest

import (
	"math"
	"math/bits"
)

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
// estimates fewer rows. Links that are kept then go both ways. The estimator's positions are rows,
// and order has each once, with near ones together so that they share what is in cache.
func (l *links) pruned(j *Job, base *estimator, order []int32) *links {
	kept, sizes := alloc[int32](j, len(l.rows)), alloc[int32](j, base.N)
	pruners := perWorker(j, func() *pruner { return &pruner{candidateSet: newCandidateSet(j, base), seen: *newBitset(base.N)} })
	j.parallelFor(base.N, 256, func(worker, from, to int) {
		for _, row := range order[from:to] {
			sizes[row] = int32(len(pruners(worker).diverse(row, l.of(row), kept[l.starts[row]:][:0])))
		}
	})
	own := func(row int32) []int32 { return kept[l.starts[row]:][:sizes[row]] }
	oneWay := alloc[linkSet](j, base.N)
	j.parallelFor(base.N, 1024, func(_, from, to int) {
		for _, row := range order[from:to] {
			for at, other := range own(row) {
				var back int
				for _, end := range own(other) {
					back |= count(end == row)
				}
				oneWay[row][at>>6] |= uint64(1-back) << (at & 63)
			}
		}
	})
	eachReverse := func(visit func(from, to int32)) {
		for row := range int32(base.N) {
			for word, set := range oneWay[row] {
				for ; set != 0; set &= set - 1 {
					visit(own(row)[64*word+bits.TrailingZeros64(set)], row)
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

// linkSet is a set of up to maxLinks places in a row's links.
type linkSet [2]uint64

func (s *linkSet) add(at int) { s[at>>6&1] |= 1 << (at & 63) }

// pruner is a worker's space.
type pruner struct {
	*candidateSet
	seen         bitset
	keys, sorted [maxLinks]key
	near         [maxLinks]linkSet // for each slot, the earlier ones that are much nearer to it than the row is
}

// diverse appends those of a row's candidates to which no nearer one that is kept is much nearer than the row is.
func (p *pruner) diverse(row int32, candidates, kept []int32) []int32 {
	slack := float32(1.15) // on a distance
	if p.base.encoding >= encFloat32 && p.base.squared() || p.base.Angular() {
		slack *= slack
	}
	n := 0
	for _, other := range candidates {
		p.keys[n] = keyOf(0, other)
		n += p.seen.add(other)
	}
	p.n = 0
	for _, k := range p.keys[:n] {
		p.seen.forget(indexOf(k))
		p.add(p.base, indexOf(k), never)
	}
	pairs, estimates := p.screenAgainst(p.base, row)
	for h, pair := range pairs {
		_, b := slots(pair)
		p.keys[b] = keyOf(estimates[h], p.at[b])
	}
	sortDistinct(p.sorted[:n], p.keys[:n])

	// With the nearest first, a pair's greater limit is that of its later slot.
	p.n = 0
	for _, k := range p.sorted[:n] {
		p.add(p.base, indexOf(k), math.Nextafter32(valueOf(k)/slack, never))
	}
	clear(p.near[:n])
	for quad := range p.pad() {
		pairs, _ := p.screen(p.base, quad, quad+1)
		for _, pair := range pairs {
			a, b := slots(pair)
			p.near[a].add(b)
		}
	}
	var chosen linkSet
	for slot, near := range p.near[:n] {
		if near[0]&chosen[0]|near[1]&chosen[1] == 0 {
			chosen.add(slot)
			kept = append(kept, p.at[slot])
		}
	}
	return kept
}

// sortDistinct puts a few keys in dst by their ranks, which takes no branch that depends on them.
func sortDistinct(dst, keys []key) {
	for _, k := range keys {
		rank := 0
		for _, other := range keys {
			rank += count(other < k)
		}
		dst[rank] = k
	}
}
