package nearest

import "sync"

// postings lists, for each column of sparse rows, the rows that store it. A query's products with all rows
// then take one step for each column that it shares with one, which for words or genes is few.
type postings struct {
	mu         sync.Mutex
	starts     []int
	rows       []int32
	values     []float32
	leastTotal int32 // the shortest row
}

// usesPostings reports whether exact searches go by the columns' lists.
func (m Metric) usesPostings(rows *Rows) bool {
	return rows.Sparse() && rows.Columns <= 1<<22 && m.squared()
}

// ExactWork returns about how many steps an exact search takes for each row by postings, or 0 if it has none.
func ExactWork(m Metric, rows *Rows) float64 {
	if !m.usesPostings(rows) || rows.N == 0 {
		return 0
	}
	counts, pairs := make([]int32, rows.Columns), 0.0
	for _, column := range rows.Indices {
		pairs += float64(2*counts[column] + 1)
		counts[column]++
	}
	work := pairs / float64(rows.N)
	const estimate = 4 // steps, for a row that shares a column, or under another metric than cosine for any
	if m.Kind == Cosine {
		return 1 + work + estimate*min(work, float64(rows.N))
	}
	return work + estimate*float64(rows.N)
}

// postingsFor returns the estimator's postings, which the first call builds.
func (k *estimator) postingsFor(j *Job) *postings {
	p := &k.postings
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.starts == nil {
		p.build(j, k.space)
	}
	return p
}

func (p *postings) build(j *Job, s *space) {
	from, to := s.Offsets[0], s.Offsets[s.N]
	starts, rows, values := alloc[int](j, s.Columns+2), alloc[int32](j, to-from), alloc[float32](j, to-from)
	for _, column := range s.Indices[from:to] {
		starts[column+2]++
	}
	for column := range s.Columns {
		starts[column+2] += starts[column+1]
	}
	for row := range int32(s.N) {
		columns, entries := s.Entries(int(row))
		for at, column := range columns {
			rows[starts[column+1]], values[starts[column+1]] = row, entries[at]
			starts[column+1]++
		}
		if s.totals[row] < s.totals[p.leastTotal] {
			p.leastTotal = row
		}
	}
	p.starts, p.rows, p.values = starts, rows, values
}

// accumulator is a worker's products of one query with the rows that share a column with it.
type accumulator struct {
	distanceComputer
	sums    []float64
	seen    bitset
	touched []int32
}

// searchPostings is an exact search of all the base's rows. If the queries are the base's own, each is left out of its list.
func searchPostings(j *Job, part stage, base *estimator, queries *space, out Result) {
	defer j.Scope()()
	p := base.postingsFor(j)
	workers := perWorker(j, func() *accumulator {
		return &accumulator{sums: alloc[float64](j, base.N), seen: *newBitset(base.N), touched: alloc[int32](j, base.N+1)}
	})
	j.parallelStage(part, queries.N, 64, func(worker, from, to int) {
		list := make([]key, out.K)
		for i := int32(from); i < int32(to); i++ {
			workers(worker).search(fillEmpty(list), p, base.space, queries, i)
			out.put(i, list)
		}
	})
}

func (a *accumulator) search(list []key, p *postings, base, queries *space, i int32) {
	consider := func(row int32, product float64) {
		if keyOf(queries.fromProduct(i, base, row, product), row) < list[len(list)-1] && (queries != base || row != i) {
			insert(list, keyOf(a.between(queries, i, base, row), row))
		}
	}
	touched := a.multiply(p, queries, i)
	for _, row := range touched {
		consider(row, a.sums[row])
	}
	// Of the rows that share nothing, the shortest is the nearest, unless the metric is correlation.
	if base.Kind == Correlation || queries.fromProduct(i, base, p.leastTotal, 0) <= valueOf(list[len(list)-1]) {
		for row := range int32(base.N) {
			if !a.seen.has(row) {
				consider(row, 0)
			}
		}
	}
	for _, row := range touched {
		a.sums[row] = 0
		a.seen.forget(row)
	}
}

// multiply returns the rows that share a column with a query.
func (a *accumulator) multiply(p *postings, queries *space, i int32) []int32 {
	columns, values := queries.Entries(int(i))
	n := 0
	for at, column := range columns {
		x, rows := float64(values[at]), p.rows[p.starts[column]:p.starts[column+1]]
		for k, y := range p.values[p.starts[column]:][:len(rows)] {
			row := rows[k]
			a.sums[row] += x * float64(y)
			a.touched[n] = row
			n += a.seen.add(row)
		}
	}
	return a.touched[:n]
}
