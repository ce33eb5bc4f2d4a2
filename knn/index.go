package knn

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// Index is a copy of some rows and the graph of their neighbours, which it can search for
// the neighbours of other rows. It is safe for concurrent use.
type Index struct {
	config    config // with the method settled
	rows      *Matrix
	neighbors *Neighbors // with a K of 0 in a segment that has no graph
	tuning    nearest.Tuning

	mu       sync.Mutex // of the first query, which sets the rest
	frame    *nearest.Frame
	searcher *nearest.Searcher
}

// NewIndex returns an index whose graph is that of [Graph]. What only queries
// need is built by the first of them. It keeps float64 rows as float32 if that blurs none of their distances.
func NewIndex(ctx context.Context, rows *Matrix, k int, options ...Option) (*Index, error) {
	g, err := build(ctx, rows, k, options)
	if err != nil {
		return nil, named("NewIndex", err)
	}
	defer g.Close()
	x, err := g.Index()
	return x, named("NewIndex", err)
}

// copyOf returns an index's own copy of some rows, if that fits the session's memory limit.
func (c config) copyOf(rows *Matrix, wide bool) (own *Matrix, err error) {
	err = c.sessionFor(context.Background()).RunOnHost(func(call *tensor.Call) error {
		own = rows.detached(call, wide)
		return nil
	})
	return own, err
}

func (x *Index) assemble(c config, rows *Matrix, neighbors *Neighbors) *Index {
	c.progress = nil
	*x = Index{config: c, rows: rows, neighbors: neighbors}
	return x
}

// IndexFromNeighbors returns an index with a copy of a graph that is already known. Each
// list holds distinct other rows, at finite distances that ascend from 0 or more.
func IndexFromNeighbors(rows *Matrix, neighbors *Neighbors, options ...Option) (*Index, error) {
	x, err := indexFromNeighbors(rows, neighbors, options)
	if err != nil {
		return nil, named("IndexFromNeighbors", err)
	}
	copied, err := x.config.copyOf(rows, true)
	if err != nil {
		return nil, named("IndexFromNeighbors", err)
	}
	own := *neighbors
	own.Indices, own.Distances = slices.Clone(own.Indices), slices.Clone(own.Distances)
	return x.assemble(x.config, copied, &own), nil
}

// indexFromNeighbors shares the memory of its arguments.
func indexFromNeighbors(rows *Matrix, neighbors *Neighbors, options []Option) (*Index, error) {
	c, err := configure(options)
	if err != nil {
		return nil, err
	}
	if neighbors == nil {
		return nil, fmt.Errorf("the neighbours are nil: %w", tensor.ErrArgument)
	}
	if err := checkRows(c.metric, rows, neighbors.K); err != nil {
		return nil, err
	}
	if err := neighbors.check(rows.Rows()); err != nil {
		return nil, err
	}
	return new(Index).assemble(c.settled(rows), rows, neighbors), nil
}

func (g *Neighbors) check(n int) error {
	if len(g.Indices) != n*g.K || len(g.Distances) != n*g.K {
		return fmt.Errorf("got %d indices and %d distances, want %d for each of %d rows: %w", len(g.Indices), len(g.Distances), g.K, n, tensor.ErrShape)
	}
	listedBy := make([]int32, n) // a row plus one
	for i := range n {
		var last float32
		for p := i * g.K; p < (i+1)*g.K; p++ {
			j, d := g.Indices[p], g.Distances[p]
			switch {
			case j < 0 || int(j) >= n || int(j) == i:
				return fmt.Errorf("row %d lists row %d, want another row from 0 to %d: %w", i, j, n-1, tensor.ErrArgument)
			case listedBy[j] == int32(i+1):
				return fmt.Errorf("row %d lists row %d twice: %w", i, j, tensor.ErrArgument)
			case !(d >= last && d <= math.MaxFloat32):
				return fmt.Errorf("row %d has a distance of %v after %v, want finite ones that ascend from 0: %w", i, d, last, tensor.ErrArgument)
			}
			listedBy[j], last = int32(i+1), d
		}
	}
	return nil
}

// Neighbors returns the graph, which must not be changed.
func (x *Index) Neighbors() *Neighbors { return x.neighbors }

// Rows returns the index's copy of the rows.
func (x *Index) Rows() *Matrix { return x.rows }

// Metric returns the metric.
func (x *Index) Metric() Metric { return x.config.metric }

// IsExact reports whether queries are exact unless an option says otherwise. So
// is the graph then, if [NewIndex] made it.
func (x *Index) IsExact() bool { return x.config.method == exact }

// Query returns the k nearest rows to each query. A query that equals a row
// always finds it, or a duplicate, at distance 0. An approximate index works as hard as
// it must for a recall of 0.95 on queries that are like its rows, or else searches exactly.
//
// The session, method and effort are the index's unless options change them. The
// metric and the seed cannot change.
func (x *Index) Query(ctx context.Context, queries *Matrix, k int, options ...Option) (*Neighbors, error) {
	c, err := x.config.overridden(options)
	if err != nil {
		return nil, named("Index.Query", err)
	}
	found, err := x.query(ctx, c, queries, k, nil)
	return found, named("Index.Query", err)
}

// query searches a subset of at least k rows, or for nil all of them.
func (x *Index) query(ctx context.Context, c config, queries *Matrix, k int, subset *nearest.Subset) (*Neighbors, error) {
	if err := checkQueries(c.metric, x.rows, queries, k); err != nil {
		return nil, err
	}
	return run(ctx, c, func(s *tensor.Session, j *nearest.Job) (*Neighbors, error) {
		j.Subset = subset
		if err := x.prepare(j); err != nil {
			return nil, err
		}
		return inFrame(j, x.frame, queries, func(narrowed *nearest.Rows) (*Neighbors, error) {
			return x.search(c, s, j, narrowed, k)
		})
	})
}

// prepare makes the frame and the searcher. A cancelled frame is not kept.
func (x *Index) prepare(j *nearest.Job) error {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.frame != nil {
		return nil
	}
	frame := nearest.NewFrame(j, x.Metric().metric, &x.rows.rows)
	if err := j.Context.Err(); err != nil {
		return err
	}
	x.frame, x.searcher = frame, &nearest.Searcher{Metric: x.Metric().metric, Rows: frame.Rows, Graph: x.neighbors.result(), Tuning: x.tuning}
	return nil
}

func (x *Index) search(c config, s *tensor.Session, j *nearest.Job, queries *nearest.Rows, k int) (_ *Neighbors, err error) {
	if c.checksRecall() && queries.N > 0 {
		j.Effort, err = x.searcher.EffortFor(j, k)
		if err != nil {
			return nil, err
		}
	}
	if c.method == exact || c.metric == Precomputed || j.Effort == 0 {
		if _, useGPU := c.place(s, x.frame.Rows, queries.N); c.metric == Precomputed || useGPU && j.Subset == nil {
			return c.exact(s, j, x.frame.Rows, queries, k)
		}
		found, err := x.searcher.Scan(j, queries, k)
		return neighborsOf(found, true, 1), err
	}
	found, err := x.searcher.Query(j, queries, k)
	return neighborsOf(found, false, 0), err
}
