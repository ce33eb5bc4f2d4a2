package knn

import (
	"context"
	"fmt"
	"math"

	"github.com/kiln/kiln/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// Index is some rows and the graph of their neighbours, which it can search for
// the neighbours of other rows. It is safe for concurrent use.
type Index struct {
	config    config // with the method settled
	rows      *Matrix
	neighbors *Neighbors
	searcher  nearest.Searcher
}

// NewIndex returns an index whose graph is that of [Graph]. What only queries
// need is built by the first of them.
func NewIndex(ctx context.Context, rows *Matrix, k int, options ...Option) (*Index, error) {
	x, err := newIndex(ctx, rows, k, options)
	return x, named("NewIndex", err)
}

func newIndex(ctx context.Context, rows *Matrix, k int, options []Option) (*Index, error) {
	c, err := configure(options)
	if err == nil {
		err = checkRows(c.metric, rows, k)
	}
	if err != nil {
		return nil, err
	}
	c = c.settled(rows)
	found, err := c.graph(ctx, rows, k)
	if err != nil {
		return nil, err
	}
	return new(Index).assemble(c, rows, found), nil
}

func (x *Index) assemble(c config, rows *Matrix, neighbors *Neighbors) *Index {
	c.progress = nil
	*x = Index{config: c, rows: rows, neighbors: neighbors,
		searcher: nearest.Searcher{Metric: c.metric.metric, Rows: &rows.rows, Graph: nearest.Result(*neighbors)}}
	return x
}

// IndexFromNeighbors returns an index with a graph that is already known, and
// that must not change afterwards. Each list holds distinct other rows, at
// finite distances that ascend from 0 or more.
func IndexFromNeighbors(rows *Matrix, neighbors *Neighbors, options ...Option) (*Index, error) {
	x, err := indexFromNeighbors(rows, neighbors, options)
	return x, named("IndexFromNeighbors", err)
}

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

// Rows returns the rows.
func (x *Index) Rows() *Matrix { return x.rows }

// Metric returns the metric.
func (x *Index) Metric() Metric { return x.config.metric }

// IsExact reports whether queries are exact unless an option says otherwise. So
// is the graph then, if [NewIndex] made it.
func (x *Index) IsExact() bool { return x.config.method == exact }

// Query returns the k nearest rows to each query. A query that equals a row
// always finds it, or a duplicate, at distance 0.
//
// The session, method and effort are the index's unless options change them. The
// metric and the seed cannot change.
func (x *Index) Query(ctx context.Context, queries *Matrix, k int, options ...Option) (*Neighbors, error) {
	found, err := x.query(ctx, queries, k, options)
	return found, named("Index.Query", err)
}

func (x *Index) query(ctx context.Context, queries *Matrix, k int, options []Option) (*Neighbors, error) {
	c, err := x.config.with(options)
	if err != nil {
		return nil, err
	}
	if c.seed = x.config.seed; c.metric != x.Metric() {
		return nil, fmt.Errorf("got the metric %v, want the index's, %v: %w", c.metric, x.Metric(), tensor.ErrArgument)
	}
	if err := checkQueries(c.metric, x.rows, queries, k); err != nil {
		return nil, err
	}
	if c.method == exact || c.metric == Precomputed {
		return c.exact(ctx, x.rows, &queries.rows, k)
	}
	return c.run(ctx, func(_ *tensor.Session, j *nearest.Job) (nearest.Result, error) {
		return x.searcher.Query(j, &queries.rows, k)
	})
}
