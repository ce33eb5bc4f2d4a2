package knn

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// Neighbors is K neighbours for each of some rows. Those of row i are at i·K up
// to (i+1)·K, nearest first, and with equal distances in order of index.
type Neighbors struct {
	K         int
	Indices   []int32
	Distances []float32
	// Exact reports whether an exact search found them.
	Exact bool
	// Recall is the share of them that are truly among the nearest: 1 if they are exact,
	// an estimate from 200 rows for an approximate graph, and otherwise 0, for unknown.
	Recall float64
}

func (g *Neighbors) result() nearest.Result {
	return nearest.Result{K: g.K, Indices: g.Indices, Distances: g.Distances}
}

func neighborsOf(found nearest.Result, isExact bool, recall float64) *Neighbors {
	return &Neighbors{K: found.K, Indices: found.Indices, Distances: found.Distances, Exact: isExact, Recall: recall}
}

// Graph returns each row's k nearest other rows. A row is left out of its own
// list by index, so its duplicates are listed, at distance 0.
//
// Unless [Exact] or [Approximate] says otherwise, the search is exact for up to
// 16,384 rows; or 4,096 if they are sparse, or the metric is Minkowski, Jaccard or one that only the CPU has.
// Sparse rows that share few columns are searched exactly for as long as that is the quicker.
// On a GPU it is for up to 32,768 rows, or 524,288 where tensor cores can screen them.
// A larger one measures its recall, and works harder or turns exact until that is 0.95.
func Graph(ctx context.Context, rows *Matrix, k int, options ...Option) (*Neighbors, error) {
	g, err := build(ctx, rows, k, options)
	if err != nil {
		return nil, named("Graph", err)
	}
	defer g.Close()
	found, err := g.Neighbors()
	return found, named("Graph", err)
}

// Search returns the k rows that are truly nearest to each query. Either matrix
// may be sparse. No queries give no neighbours.
func Search(ctx context.Context, rows, queries *Matrix, k int, options ...Option) (*Neighbors, error) {
	c, err := configure(options)
	if err == nil {
		err = checkQueries(c.metric, rows, queries, k)
	}
	if err == nil {
		err = c.metric.checkDomain(rows)
	}
	if err != nil {
		return nil, named("Search", err)
	}
	if c.metric == InnerProduct {
		found, err := searchLifted(ctx, c, rows, queries, k)
		return found, named("Search", err)
	}
	found, err := run(ctx, c, func(s *tensor.Session, j *nearest.Job) (*Neighbors, error) {
		frame := nearest.NewFrame(j, c.metric.metric, &rows.rows)
		return inFrame(j, frame, queries, func(narrowed *nearest.Rows) (*Neighbors, error) {
			return c.exact(s, j, frame.Rows, narrowed, k)
		})
	})
	return found, named("Search", err)
}

// searchLifted is [Search] by inner products.
func searchLifted(ctx context.Context, c config, rows, queries *Matrix, k int) (*Neighbors, error) {
	lifted, radius, err := liftRows(ctx, c, rows)
	if err != nil {
		return nil, err
	}
	c.metric, c.method = Euclidean, exact
	ids, _ := new(liveState).issue(nil, rows.Rows())
	matches, err := segmentOf(new(Index).assemble(c, lifted, &Neighbors{}), ids, radius).query(ctx, c, queries, k, nil)
	if err != nil {
		return nil, err
	}
	found := &Neighbors{K: k, Indices: make([]int32, len(matches.IDs)), Distances: matches.Distances, Exact: true, Recall: 1}
	for at, id := range matches.IDs {
		found.Indices[at] = int32(id)
	}
	return found, nil
}

// inFrame searches for the queries in float32, and corrects what that has blurred.
func inFrame(j *nearest.Job, frame *nearest.Frame, queries *Matrix, search func(*nearest.Rows) (*Neighbors, error)) (*Neighbors, error) {
	narrowed := frame.Narrow(j, &queries.rows)
	found, err := search(narrowed)
	if err != nil {
		return nil, err
	}
	frame.Refine(j, &queries.rows, narrowed, 0, found.result())
	return found, j.Context.Err()
}

// exact searches for some queries.
func (c config) exact(s *tensor.Session, j *nearest.Job, rows, queries *nearest.Rows, k int) (*Neighbors, error) {
	s, useGPU := c.place(s, rows, queries.N)
	if useGPU {
		found, err := searchOnDevice(s, j, c.metric, rows, queries, k)
		return neighborsOf(found, true, 1), err
	}
	found, err := nearest.Exact(j, c.metric.metric, rows, queries, k)
	return neighborsOf(found, true, 1), err
}

func checkRows(m Metric, rows *Matrix, k int) error {
	switch {
	case rows == nil:
		return fmt.Errorf("the rows are nil: %w", tensor.ErrArgument)
	case m == InnerProduct:
		return fmt.Errorf("the metric %v is no distance, so it makes no graph; use Search or a LiveIndex: %w", m, tensor.ErrArgument)
	case k >= rows.Rows() && k > 0:
		return fmt.Errorf("got %d rows, want more than k = %d: %w", rows.Rows(), k, ErrTooFewRows)
	}
	if err := cmp.Or(checkK(rows.Rows(), k), m.checkDomain(rows)); err != nil || m != Precomputed {
		return err
	}
	return checkDistances(rows, rows.Rows(), k, true)
}

func checkQueries(m Metric, rows, queries *Matrix, k int) error {
	switch {
	case rows == nil || queries == nil:
		return fmt.Errorf("the rows or the queries are nil: %w", tensor.ErrArgument)
	case k > rows.Rows():
		return fmt.Errorf("got %d rows, want at least k = %d: %w", rows.Rows(), k, ErrTooFewRows)
	case m != Precomputed && queries.Columns() != rows.Columns():
		return fmt.Errorf("queries: got %d columns, want %d as in the rows: %w", queries.Columns(), rows.Columns(), tensor.ErrShape)
	}
	if err := cmp.Or(checkK(queries.Rows(), k), m.checkDomain(queries)); err != nil || m != Precomputed {
		return err
	}
	return checkDistances(queries, rows.Rows(), k, false)
}

// checkK refuses a k below 1, and lists whose size is beyond any memory limit.
func checkK(lists, k int) error {
	if k < 1 {
		return fmt.Errorf("k: got %d, want at least 1: %w", k, tensor.ErrArgument)
	}
	const bytesEach = 16 // a result, and its place in a working list
	if need := float64(lists) * float64(k) * bytesEach; need > math.MaxInt/2 {
		return fmt.Errorf("%d neighbours for each of %d rows need %.1f GB: %w", k, lists, need/1e9, tensor.ErrOutOfMemory)
	}
	return nil
}

// checkDistances checks a matrix of precomputed distances to n rows.
func checkDistances(m *Matrix, n, k int, self bool) error {
	if m.Columns() != n {
		return fmt.Errorf("precomputed distances: got %d columns, want one for each of the %d rows: %w", m.Columns(), n, tensor.ErrShape)
	}
	for i := range m.Rows() {
		indices, values := m.Entries(i)
		known := len(values)
		for column, d := range values {
			if indices != nil {
				column = int(indices[column])
			}
			if self && column == i {
				known--
			} else if d < 0 {
				return fmt.Errorf("precomputed distances: row %d, column %d is %v, want at least 0: %w", i, column, d, tensor.ErrArgument)
			}
		}
		if known < k {
			return fmt.Errorf("precomputed distances: row %d stores %d to other rows, want at least k = %d: %w", i, known, k, ErrTooFewRows)
		}
	}
	return nil
}

func named(function string, err error) error { return fault.In("knn."+function, err) }
