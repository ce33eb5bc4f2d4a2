package knn

import (
	"context"
	"math"

	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// TensorGraph is a [Graph] whose lists are tensors, so that those that a GPU finds stay there.
type TensorGraph struct {
	lists     lists
	neighbors Neighbors // without its lists, until they are on the host
	config    config    // with the method settled
	rows      *Matrix
	needsWide bool // whether float32 would blur the rows
}

// NewTensorGraph searches as [Graph] does. The result is for one goroutine.
func NewTensorGraph(ctx context.Context, rows *Matrix, k int, options ...Option) (*TensorGraph, error) {
	g, err := build(ctx, rows, k, options)
	return g, named("NewTensorGraph", err)
}

// Tensors returns the indices, Int32, and the distances, Float32, both [rows, k]. They must not be changed.
func (g *TensorGraph) Tensors() (indices, distances *tensor.Tensor) {
	return g.lists.indices, g.lists.distances
}

// Close frees the tensors.
func (g *TensorGraph) Close() { g.lists.close() }

// Neighbors returns the lists on the host.
func (g *TensorGraph) Neighbors() (*Neighbors, error) {
	if g.neighbors.Indices == nil {
		found, err := g.lists.download()
		if err != nil {
			return nil, err
		}
		g.neighbors.Indices, g.neighbors.Distances = found.Indices, found.Distances
	}
	found := g.neighbors
	return &found, nil
}

// Index returns the index that [NewIndex] would have.
func (g *TensorGraph) Index() (*Index, error) {
	found, err := g.Neighbors()
	if err != nil {
		return nil, err
	}
	own, err := g.config.copyOf(g.rows, g.needsWide)
	if err != nil {
		return nil, err
	}
	return new(Index).assemble(g.config, own, found), nil
}

func build(ctx context.Context, rows *Matrix, k int, options []Option) (*TensorGraph, error) {
	c, err := configure(options)
	if err == nil {
		err = checkRows(c.metric, rows, k)
	}
	if err != nil {
		return nil, err
	}
	g := &TensorGraph{config: c.settled(rows), rows: rows, neighbors: Neighbors{K: k}}
	return run(ctx, c, func(s *tensor.Session, j *nearest.Job) (*TensorGraph, error) {
		frame := nearest.NewFrame(j, c.metric.metric, &rows.rows)
		if err := g.search(s, j, frame.Rows); err != nil {
			return nil, err
		}
		if g.lists.indices != nil && !rows.IsFloat64() {
			return g, nil
		}
		found, err := g.Neighbors()
		g.Close()
		if err != nil {
			return nil, err
		}
		g.needsWide = frame.Refine(j, nil, nil, 0, found.result())
		g.lists = lists{tensor.Wrap(s, found.Indices, rows.Rows(), k), tensor.Wrap(s, found.Distances, rows.Rows(), k)}
		return g, ctx.Err()
	})
}

// exactLimit returns the most rows for which an exact graph is about as quick as an approximate one at an effort of 1.
func (c config) exactLimit(rows *nearest.Rows) int {
	const approximateWork = 50_000 // for each row, in the steps of an exact search, whose own grow with the rows
	if work := nearest.ExactWork(c.metric.metric, rows); work > 0 {
		return int(max(4096, min(float64(rows.N)*approximateWork/work, math.MaxInt32)))
	}
	if kind := c.metric.metric.Kind; rows.Sparse() || kind == nearest.Minkowski || kind == nearest.Jaccard || c.metric.metric.Scalar() {
		return 4096
	}
	return 16384
}

// settled returns the settings with the method chosen for some rows.
func (c config) settled(rows *Matrix) config {
	switch {
	case c.metric == Precomputed, c.method == bySize && rows.Rows() <= c.exactLimit(&rows.rows):
		c.method = exact
	case c.method == bySize:
		c.method = checked
	}
	return c
}

// checksRecall reports whether a search goes on until its recall is enough.
func (c config) checksRecall() bool { return c.method == checked && c.effort >= 1 }

// search finds the lists on the host or on a GPU.
func (g *TensorGraph) search(s *tensor.Session, j *nearest.Job, rows *nearest.Rows) error {
	c, k, queries := g.config, g.neighbors.K, rows.N
	if c.method != exact {
		queries = min(queries, c.exactLimit(rows)) // that take the CPU as long
	}
	s, useGPU := c.place(s, rows, queries)
	if !useGPU {
		keep := func(found nearest.Result) {
			g.neighbors.Indices, g.neighbors.Distances = found.Indices, found.Distances
		}
		return g.escalate(j, c.exactLimit(rows), func() (nearest.Recall, error) {
			defer j.Scope()()
			found, recall, err := nearest.Approximate(j, c.metric.metric, rows, k)
			keep(found)
			return recall, err
		}, func() error {
			found, err := nearest.Exact(j, c.metric.metric, rows, nil, k)
			keep(found)
			return err
		})
	}
	d := upload(s, j, c.metric, rows)
	defer d.session.Close()
	err := g.escalate(j, d.exactLimit(k), func() (recall nearest.Recall, err error) {
		g.Close()
		g.lists, recall, err = d.approximate(k)
		return recall, err
	}, func() error {
		g.Close()
		g.lists = d.nearestOf(nil, k)
		return g.lists.err()
	})
	g.lists = g.lists.keptBy(s)
	return err
}

// escalate raises the effort by the size and the recall, never by the clock, so that a seed has one result.
func (g *TensorGraph) escalate(j *nearest.Job, exactLimit int, approximately func() (nearest.Recall, error), exactly func() error) error {
	c, n, progress := &g.config, g.rows.Rows(), newAttempts(j)
	// A GPU's exact search may be the quicker, which says nothing of how to answer queries.
	for c.method == approximate || c.method == checked && n > exactLimit {
		progress.next(0.7)
		recall, err := approximately()
		if err != nil || recall.Enough() || !c.checksRecall() && recall.Mean > 0 {
			g.neighbors.Recall = recall.Mean
			return err
		}
		j.Effort *= effortStep(recall.Mean)
		if j.Effort > nearest.MaxEffort || float64(n) <= j.Effort*float64(exactLimit) {
			c.method = exact
		}
	}
	progress.next(1)
	g.neighbors.Exact, g.neighbors.Recall = true, 1
	return exactly()
}

// effortStep returns the factor on the effort that is likely to bring a recall up to 0.95.
func effortStep(recall float64) float64 {
	switch {
	case recall >= 0.88:
		return 2
	case recall >= 0.7:
		return 4
	case recall >= 0.55:
		return 8
	}
	return 16
}

// attempts shares a job's progress among searches, of which the number is not known beforehand.
type attempts struct {
	job    *nearest.Job
	report func(fraction float64)
	used   float64
}

func newAttempts(j *nearest.Job) *attempts { return &attempts{job: j, report: j.Progress} }

// next gives the coming search a share of what is left.
func (a *attempts) next(share float64) {
	from, size := a.used, share*(1-a.used)
	a.used += size
	if a.report != nil {
		a.job.Progress = func(fraction float64) { a.report(from + fraction*size) }
	}
}
