package nearest

import (
	"math"
	"slices"
	"sync"

	"github.com/kiln/kiln/internal/cpu"
)

// Searcher answers queries by walking a graph of neighbours, from the leaf of a
// tree that each query falls in. It is safe for concurrent use.
type Searcher struct {
	Metric Metric
	Rows   *Rows
	Graph  Result
	Tuning

	mu         sync.Mutex
	estimators map[entryKey]*estimator
	entries    map[entryKey]*entryIndex

	efforts sync.Map // what EffortFor found, by effortKey
}

// Tuning says what a searcher's rows are for.
type Tuning struct {
	Prune  bool // there will be queries enough to repay thinning the graph
	Lifted bool // they stand for inner products
}

type entryKey struct {
	tier cpu.Tier
	most encoding
}

// entryIndex is an estimator and a tree of it. Its positions are rows.
type entryIndex struct {
	*estimator
	root    *node
	sorted  []int32 // the rows, leaf by leaf
	links   *links
	walkers sync.Pool
}

const (
	minDegree = 10 // the fewest neighbours that make a graph fit to walk
	minBeam   = 20 // at an effort of 1
	scanRatio = 16 // about the rows that a scan takes in the time of one place in a beam
	entryLeaf = 32 // the most rows that a walk starts from
)

// estimatorFor returns the rows in an encoding. The caller holds the lock. A cancelled build is not kept.
func (x *Searcher) estimatorFor(j *Job, most encoding) (*estimator, error) {
	if known := x.estimators[entryKey{j.Tier, most}]; known != nil {
		return known, nil
	}
	s := newSpace(j, x.Metric, x.Rows)
	base := newEstimator(j, s, s.bestEncoding(most), nil)
	if err := j.Context.Err(); err != nil {
		return nil, err
	}
	if x.estimators == nil {
		x.estimators, x.entries = map[entryKey]*estimator{}, map[entryKey]*entryIndex{}
	}
	x.estimators[entryKey{j.Tier, most}] = base
	return base, nil
}

// prepare returns an entry index, and builds what is missing. A cancelled build is not kept.
func (x *Searcher) prepare(j *Job, most encoding) (*entryIndex, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if g := x.entries[entryKey{j.Tier, most}]; g != nil {
		return g, nil
	}
	base, err := x.estimatorFor(j, most)
	if err != nil {
		return nil, err
	}
	graph := x.Graph
	if k := min(minDegree, x.Rows.N-1); graph.K < k {
		graph, _, err = Approximate(j.quiet(1), x.Metric, x.Rows, k)
		if err != nil {
			return nil, err
		}
	}
	g := &entryIndex{estimator: base, sorted: sequence(j, base.N), links: newLinks(j, graph, base.N)}
	sets := perWorker(j, func() *candidateSet { return newCandidateSet(j, base) })
	g.root = (&treeBuilder{job: j, base: base, sets: sets, leaf: entryLeaf}).build(g.sorted, j.Seed)
	if x.Prune && base.encoding >= encFloat32 {
		g.links = g.links.pruned(j, base, g.sorted)
	}
	if err := j.Context.Err(); err != nil {
		return nil, err
	}
	x.entries[entryKey{j.Tier, most}] = g
	return g, nil
}

// Scan returns what [Exact] would for the job's subset of the rows.
func (x *Searcher) Scan(j *Job, queries *Rows, k int) (Result, error) {
	most := encInt8
	if !x.Metric.inScreenRange(queries.Largest) {
		most = encExact
	}
	x.mu.Lock()
	base, err := x.estimatorFor(j, most)
	x.mu.Unlock()
	if err != nil {
		return Result{}, err
	}
	rows := base.order
	if j.Subset != nil {
		rows = j.Subset.Rows
	}
	return inBatches(j, base.space, queries, k, func(part stage, batch *space, out Result) {
		exactSearch(j, part, base, rows, base.forQueries(j, batch), out)
	})
}

// Query returns nearly the k nearest rows of the job's subset to each query. One whose walk meets too few of them is scanned.
func (x *Searcher) Query(j *Job, queries *Rows, k int) (Result, error) {
	if queries.N == 0 {
		return NewResult(j, 0, k), nil
	}
	if j.Subset != nil && scanRatio*x.widthFor(j, k) > len(j.Subset.Rows) {
		return x.Scan(j, queries, k)
	}
	g, err := x.prepare(j, encInt8)
	if err != nil {
		return Result{}, err
	}
	found, err := inBatches(j, g.space, queries, k, func(part stage, batch *space, out Result) {
		x.answer(j, part, g, batch, nil, out)
	})
	var short []int32
	for i := int32(0); int(i) < queries.N && j.Subset != nil; i++ {
		if found.farthest(i) == always {
			short = append(short, i)
		}
	}
	if err != nil || short == nil {
		return found, err
	}
	quiet := j.quiet(j.Effort)
	quiet.Subset = j.Subset
	scanned, err := x.Scan(quiet, queries.Select(short), k)
	list := make([]key, k)
	for at := 0; err == nil && at < len(short); at++ {
		scanned.get(int32(at), list)
		found.put(short[at], list)
	}
	return found, err
}

// widthFor returns a beam that is likely to hold as many rows of the job's subset as one would of all.
func (x *Searcher) widthFor(j *Job, k int) int {
	width := float64(beamWidth(k, j.Effort))
	if j.Subset != nil {
		width *= 1.25 * float64(x.Rows.N) / float64(len(j.Subset.Rows))
	}
	return int(min(width, float64(x.Rows.N)))
}

// answer searches for a batch of queries. If hidden is not nil, it has a row for each that its walk must not see.
func (x *Searcher) answer(j *Job, part stage, g *entryIndex, batch *space, hidden []int32, out Result) {
	query := g.forQueries(j, batch)
	x.walkAll(j, part, g, query, hidden, out, false)
	for j.Context.Err() == nil {
		var coarse []int32
		for p, i := range query.order {
			if query.tooCoarse(int32(p), out.farthest(i)) {
				coarse = append(coarse, i)
			}
		}
		if len(coarse) == 0 {
			return
		}
		if finer, err := x.prepare(j, query.encoding.finer()); err == nil { // otherwise the context is done
			query = newEstimator(j, batch, finer.encoding, coarse)
			x.walkAll(j, stage{part.to, part.to}, finer, query, hidden, out, true)
		}
	}
}

func beamWidth(k int, effort float64) int {
	return max(k, int(math.Ceil(float64(max(minBeam, k+k/3))*effort)))
}

// walkAll takes the queries in the order of their leaves, so that they share what is in cache.
func (x *Searcher) walkAll(j *Job, part stage, g *entryIndex, query *estimator, hidden []int32, out Result, merge bool) {
	defer j.Scope()()
	width, taken := x.widthFor(j, out.K), make([]*walker, j.Threads)
	walkers := func(worker int) *walker {
		if taken[worker] == nil {
			taken[worker] = g.walker(j, query, hidden, width, out.K)
		}
		return taken[worker]
	}
	defer g.release(taken)
	n := len(query.order)
	leaves, queue := alloc[*node](j, n), alloc[uint64](j, n)
	j.parallelFor(n, 64, func(worker, from, to int) {
		for p := from; p < to; p++ {
			leaves[p] = walkers(worker).find(g.root, query, int32(p))
			queue[p] = uint64(leaves[p].from)<<32 | uint64(p)
		}
	})
	slices.Sort(queue)
	j.parallelStage(part, n, 16, func(worker, from, to int) {
		w := walkers(worker)
		for _, entry := range queue[from:to] {
			p := int32(uint32(entry))
			fillEmpty(w.best)
			if merge {
				out.get(query.order[p], w.best)
			}
			w.search(p, leaves[p])
			out.put(query.order[p], w.best)
		}
	})
}
