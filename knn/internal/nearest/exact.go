package nearest

import (
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/par"
)

// Exact returns the k nearest rows to each query, or with no queries to each row.
func Exact(j *Job, m Metric, rows, queries *Rows, k int) (Result, error) {
	if m.Kind == Precomputed {
		if queries == nil {
			return Least(j, rows, k, true)
		}
		return Least(j, queries, k, false)
	}
	s := newSpace(j, m, rows)
	if queries == nil {
		return exactGraph(j, s, k)
	}
	f := s.bestEncoding(encInt8)
	if f >= encFloat32 && !m.inScreenRange(queries.Largest) {
		f = encExact
	} else if queries.N < 32 { // too few to repay a copy of the rows
		f = s.bestEncoding(encFloat32)
		if f == encFloat32 && s.screenColumns() != s.Columns {
			f = encExact
		}
	}
	base := newEstimator(j, s, f, nil)
	return inBatches(j, s, queries, k, func(part stage, batch *space, out Result) {
		exactSearch(j, part, base, base.order, base.forQueries(j, batch), out)
	})
}

// inBatches calls search for parts of the queries, stored as the rows are.
func inBatches(j *Job, s *space, queries *Rows, k int, search func(stage, *space, Result)) (Result, error) {
	out, size := NewResult(j, queries.N, k), 1<<16
	if !s.Sparse() {
		size = max(1, min(size, 1<<24/s.Columns))
	}
	for from := 0; from < queries.N && j.Context.Err() == nil; from += size {
		to, n := min(queries.N, from+size), float64(queries.N)
		endScope := j.Scope()
		batch := newSpace(j, s.Metric, queries.Slice(from, to).As(j, s.Sparse()))
		search(stage{float64(from) / n, float64(to) / n}, batch, out.slice(from, to))
		endScope()
	}
	return out, j.Context.Err()
}

// Least returns the k least entries of each row of distances. With self it
// leaves out the diagonal.
func Least(j *Job, distances *Rows, k int, self bool) (Result, error) {
	out := NewResult(j, distances.N, k)
	j.parallelStage(stage{0, 1}, distances.N, 64, func(_, from, to int) {
		list := make([]key, k)
		for i := from; i < to; i++ {
			fillEmpty(list)
			columns, values := distances.Entries(i)
			for column, d := range values {
				if columns != nil {
					column = int(columns[column])
				}
				if entry := keyOf(max(d, 0), int32(column)); entry < list[k-1] && (!self || column != i) {
					insert(list, entry)
				}
			}
			out.put(int32(i), list)
		}
	})
	return out, j.Context.Err()
}

// blockSize returns how many rows make a block, of which two stay in cache.
func (k *estimator) blockSize() int {
	if k.encoding < encFloat32 {
		return 64
	}
	return max(16, min(maxBaseRows, 1<<18/k.bytes)&^3)
}

// exactGraph screens each pair of blocks once. A tree puts near rows in the same
// block, and those go first, so that limits are tight from the start.
func exactGraph(j *Job, s *space, k int) (Result, error) {
	base := newEstimator(j, s, s.bestEncoding(encInt8), nil)
	if s.usesPostings(s.Rows) {
		out := NewResult(j, s.N, k)
		searchPostings(j, stage{0, 1}, base, s, out)
		return out, j.Context.Err()
	}
	sets := perWorker(j, func() *candidateSet { return newCandidateSet(j, base) })
	size := base.blockSize()
	positions := sequence(j, s.N)
	if base.encoding >= encFloat32 && s.N > 4*size {
		(&treeBuilder{job: j, base: base, sets: sets, leaf: size / 2}).build(positions, 0)
	}
	l, blocks := newLists(j, s.N, k), ints.CeilDiv(s.N, size)
	block := func(b int) []int32 { return positions[b*size : min(s.N, (b+1)*size)] }
	// Pair p is block p%blocks, and the block a gap of p/blocks further on. A loop takes
	// the fewest whole gaps that keep the threads busy.
	pairs := blocks * (blocks + 1) / 2
	step := ints.RoundUp(par.TasksPerThread*j.Threads, max(blocks, 1))
	for first := 0; first < pairs; first += step {
		end := min(first+step, pairs)
		j.parallelStage(stage{float64(first) / float64(pairs), float64(end) / float64(pairs)}, end-first, 1, func(worker, i, _ int) {
			b, gap := (first+i)%blocks, (first+i)/blocks
			if gap == 0 {
				sets(worker).measure(l, block(b), base, nil)
			} else {
				sets(worker).measure(l, block(b), base, block((b+gap)%blocks))
			}
		})
	}
	out := NewResult(j, s.N, k)
	l.copyTo(j, out)
	return out, j.Context.Err()
}

// exactSearch searches some rows of the base.
func exactSearch(j *Job, part stage, base *estimator, rows []int32, query *estimator, out Result) {
	if base.usesPostings(base.Rows) && len(rows) == base.N {
		searchPostings(j, part, base, query.space, out)
		return
	}
	defer j.Scope()()
	sets := perWorker(j, func() *candidateSet { return newCandidateSet(j, base) })
	size := base.blockSize()
	l, blocks := newLists(j, query.N, out.K), ints.CeilDiv(len(rows), size)
	j.parallelStage(part, blocks*ints.CeilDiv(query.N, size), 1, func(worker, task, _ int) {
		row, first := task%blocks*size, task/blocks*size
		sets(worker).measure(l, rows[row:min(len(rows), row+size)], query, query.order[first:min(query.N, first+size)])
	})
	l.copyTo(j, out)
}

func (l *lists) copyTo(j *Job, out Result) {
	j.parallelFor(len(l.lasts), 4096, func(_, from, to int) {
		for i := int32(from); i < int32(to); i++ {
			out.put(i, l.of(i))
		}
	})
}

// measure offers every pair of a base row and a query that could belong in a list,
// or with no queries every such pair of base rows. Only queries have lists, unless they
// are from the base. Positions are rows in both estimators.
func (s *candidateSet) measure(l *lists, baseRows []int32, query *estimator, queryRows []int32) {
	base, mutual := s.base, query == s.base
	var worst float32 // of the Errors
	for _, p := range baseRows {
		worst = max(worst, base.codes[p].Error)
	}
	for _, p := range queryRows {
		worst = max(worst, query.codes[p].Error)
	}
	limit := func(k *estimator, p int32, last key) float32 {
		return k.maxEstimate(valueOf(last), k.codes[p].Error+worst)
	}
	s.n = 0
	for _, p := range baseRows {
		if mutual {
			s.add(base, p, limit(base, p, l.last(p)))
		} else {
			s.add(base, p, never)
		}
	}
	baseQuads := s.pad()
	for _, p := range queryRows {
		s.add(query, p, limit(query, p, l.last(p)))
	}
	first := baseQuads * count(queryRows != nil)
	for quad, quads := first, s.pad(); quad < quads; quad++ {
		pairs, estimates := s.screen(query, quad, min(baseQuads, quad+1))
		for h, pair := range pairs {
			a, b := slots(pair)
			p, q, d := s.at[a], s.at[b], estimates[h]
			errors := query.codes[p].Error + base.codes[q].Error
			wants := func(last key, other int32) bool { // among duplicates, the index decides
				return keyOf(0, other) < last && d <= base.maxEstimate(valueOf(last), errors)
			}
			if !wants(l.last(p), q) && (!mutual || !wants(l.last(q), p)) {
				continue
			}
			if base.encoding != encExact {
				d = s.between(query.space, p, base.space, q)
			}
			s.setLimit(a, limit(query, p, l.offer(p, keyOf(d, q))))
			if mutual {
				s.setLimit(b, limit(base, q, l.offer(q, keyOf(d, p))))
			}
		}
	}
}

// Pairwise writes the distance from each row of x to each row of y.
func Pairwise(j *Job, m Metric, out []float32, x, y *Rows) error {
	a, b := newSpace(j, m, x), newSpace(j, m, y)
	computers, size := perWorker(j, a.newDistanceComputer), max(4, min(256, 1<<15/x.Columns))
	across := ints.CeilDiv(y.N, size)
	j.parallelFor(ints.CeilDiv(x.N, size)*across, 1, func(worker, task, _ int) {
		r, top, left := computers(worker), task/across*size, task%across*size
		for i := top; i < min(x.N, top+size); i++ {
			for k := left; k < min(y.N, left+size); k++ {
				out[i*y.N+k] = r.between(a, int32(i), b, int32(k))
			}
		}
	})
	return j.Context.Err()
}

// InCells lists, for each row, the nearest others in the cells that it probes, of which
// the first is its own. What a list lacks has the index -1.
func InCells(j *Job, m Metric, rows *Rows, probes []int32, out Result) error {
	s, width, members := newSpace(j, m, rows), len(probes)/rows.N, map[int32][]int32{}
	for i := range rows.N {
		members[probes[i*width]] = append(members[probes[i*width]], int32(i))
	}
	computers := perWorker(j, s.newDistanceComputer)
	j.parallelFor(rows.N, 64, func(worker, from, to int) {
		list := make([]key, out.K)
		for i := int32(from); i < int32(to); i++ {
			fillEmpty(list)
			for _, cell := range probes[int(i)*width:][:width] {
				for _, row := range members[cell] {
					if row != i {
						insert(list, keyOf(computers(worker).between(s, i, s, row), row))
					}
				}
			}
			out.put(i, list)
			for p := out.K - 1; p >= 0 && list[p] == emptyKey; p-- {
				out.Indices[int(i)*out.K+p] = -1
			}
		}
	})
	return j.Context.Err()
}
