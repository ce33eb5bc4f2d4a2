package nearest

import "slices"

// walker searches for one query at a time.
type walker struct {
	*candidateSet
	entryIndex *entryIndex
	subset     *Subset
	wanted     int // of the subset's rows in the beam
	query      *estimator
	hidden     []int32

	seen    bitset
	visited []int32
	beam    []key // the nearest so far by estimate, flagged until their links are followed
	next    int   // no key of the beam before this one is flagged
	best    []key // the nearest by distance
}

// walker returns one that has been used before, if there is any.
func (g *entryIndex) walker(j *Job, query *estimator, hidden []int32, width, k int) *walker {
	w, _ := g.walkers.Get().(*walker)
	if w == nil {
		w = &walker{candidateSet: newCandidateSet(j, g.estimator), entryIndex: g, seen: *newBitset(g.N)}
	}
	w.query, w.hidden, w.subset, w.wanted = query, hidden, j.Subset, beamWidth(k, j.Effort)
	w.beam, w.best = slices.Grow(w.beam[:0], width)[:width], slices.Grow(w.best[:0], k)[:k]
	return w
}

func (g *entryIndex) release(walkers []*walker) {
	for _, w := range walkers {
		if w != nil {
			w.query, w.hidden, w.subset = nil, nil, nil
			g.walkers.Put(w)
		}
	}
}

func (w *walker) search(p int32, leaf *node) {
	g, own := w.entryIndex, w.query.order[p]
	hidden := int32(-1)
	if w.hidden != nil {
		hidden = w.hidden[own]
	}
	consider := func(row int32) {
		if row != hidden && w.subset.has(row) {
			insert(w.best, keyOf(w.between(w.query.space, own, g.space, row), row))
		}
	}
	if g.encoding >= encFloat32 && !g.inScreenRange(w.query.Largest) && !g.inScreenRange(largest(w.query.dense(int(own)))) {
		for row := range int32(g.N) { // estimates would overflow
			consider(row)
		}
		return
	}
	// An equal row is in this leaf and has this tag, but its estimate may tie with many.
	tag := w.query.tag(p)
	for _, row := range g.sorted[leaf.from:leaf.to] {
		if g.tag(row) == tag {
			consider(row)
			if valueOf(w.best[len(w.best)-1]) == 0 {
				return
			}
		}
	}
	fillEmpty(w.beam)
	size := max(len(w.beam), min(leaf.to-leaf.from, maxBaseRows))
	if hidden >= 0 {
		w.seen.add(hidden)
		w.visited = append(w.visited, hidden)
		size = min(size+1, g.N)
	}
	w.next = 0
	for seeds := g.sorted[min(leaf.from, g.N-size):][:size]; len(seeds) > 0; seeds = seeds[min(len(seeds), maxBaseRows):] {
		w.visit(p, seeds[:min(len(seeds), maxBaseRows)])
	}
	for w.next < len(w.beam) {
		k := &w.beam[w.next]
		w.next++
		if *k&newFlag != 0 {
			*k &^= newFlag
			w.visit(p, g.links.of(indexOf(*k)))
		}
	}
	for _, row := range w.visited {
		w.seen.forget(row)
	}
	w.visited = w.visited[:0]
	w.finish(p)
}

// finish measures those of the beam's rows that their estimates do not rule out. It leaves
// the list empty if too few are in the subset, as when that lies away from the query.
func (w *walker) finish(p int32) {
	g, beam := w.entryIndex, w.beam
	if w.subset != nil {
		beam = slices.DeleteFunc(beam, func(k key) bool { return k == emptyKey || !w.subset.has(indexOf(k)) })
		if len(beam) < max(len(w.best), w.wanted/2) {
			fillEmpty(w.best)
			return
		}
	}
	for _, k := range beam[:len(w.best)] {
		g.prefetch(indexOf(k))
	}
	for _, k := range beam {
		row, d := indexOf(k), valueOf(k)
		if d > g.maxEstimate(valueOf(w.best[len(w.best)-1]), w.query.codes[p].Error+g.codes[row].Error) {
			continue
		}
		if g.encoding != encExact {
			d = w.between(w.query.space, w.query.order[p], g.space, row)
		}
		insert(w.best, keyOf(d, row))
	}
}

// visit puts in the beam those of some rows that are new and near enough.
func (w *walker) visit(p int32, rows []int32) {
	first := len(w.visited)
	w.visited = append(w.visited, rows...)
	end := first
	for _, row := range rows {
		w.visited[end] = row
		end += w.seen.add(row)
	}
	w.visited = w.visited[:end]
	if end == first {
		return
	}
	w.n = 0
	for _, row := range w.visited[first:] {
		w.add(w.base, row, never)
		w.prefetch()
	}
	quad := w.pad()
	w.add(w.query, p, valueOf(w.beam[len(w.beam)-1]))
	w.pad()
	pairs, estimates := w.screen(w.query, quad, quad)
	for h, pair := range pairs {
		_, b := slots(pair)
		w.next = min(w.next, insert(w.beam, keyOf(estimates[h], w.at[b])|newFlag))
	}
}

func largest(values []float32) float32 { return max(slices.Max(values), -slices.Min(values)) }
