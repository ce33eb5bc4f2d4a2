package knn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// Neighbors is K neighbours for each of some rows. Those of row i are at i·K up
// to (i+1)·K, nearest first, and with equal distances in order of index.
type Neighbors struct {
	K         int
	Indices   []int32
	Distances []float32
}

// Graph returns each row's k nearest other rows. A row is left out of its own
// list by index, so its duplicates are listed, at distance 0.
//
// Unless [Exact] or [Approximate] says otherwise, the search is exact for up to
// 16,384 rows; or 4,096 if they are sparse, or the metric is Minkowski or Jaccard.
func Graph(ctx context.Context, rows *Matrix, k int, options ...Option) (*Neighbors, error) {
	x, err := newIndex(ctx, rows, k, options)
	if err != nil {
		return nil, named("Graph", err)
	}
	return x.neighbors, nil
}

// Search returns the k rows that are truly nearest to each query. Either matrix
// may be sparse. No queries give no neighbours.
func Search(ctx context.Context, rows, queries *Matrix, k int, options ...Option) (*Neighbors, error) {
	c, err := configure(options)
	if err == nil {
		err = checkQueries(c.metric, rows, queries, k)
	}
	if err != nil {
		return nil, named("Search", err)
	}
	found, err := c.exact(ctx, rows, &queries.rows, k)
	return found, named("Search", err)
}

func (c config) graph(ctx context.Context, rows *Matrix, k int) (*Neighbors, error) {
	if c.method == exact {
		return c.exact(ctx, rows, nil, k)
	}
	return c.run(ctx, func(_ *tensor.Session, j *nearest.Job) (nearest.Result, error) {
		return nearest.Approximate(j, c.metric.metric, &rows.rows, k)
	})
}

// exact searches for the queries, or if they are nil for the rows themselves.
func (c config) exact(ctx context.Context, rows *Matrix, queries *nearest.Rows, k int) (*Neighbors, error) {
	return c.run(ctx, func(s *tensor.Session, j *nearest.Job) (nearest.Result, error) {
		if s.Backend() != tensor.CPU && !rows.IsSparse() && c.metric != Precomputed {
			return exactOnDevice(s, j, c.metric, &rows.rows, queries, k)
		}
		return nearest.Exact(j, c.metric.metric, &rows.rows, queries, k)
	})
}

// exactOnDevice sends the rows to the device once, and the queries in batches.
func exactOnDevice(s *tensor.Session, j *nearest.Job, m Metric, rows, queries *nearest.Rows, k int) (nearest.Result, error) {
	s = s.Unrecorded().WithContext(j.Context).Scope()
	defer s.Close()
	self := queries == nil
	if self {
		queries = rows
	}
	out := nearest.Result{K: k, Indices: make([]int32, 0, queries.N*k), Distances: make([]float32, 0, queries.N*k)}
	onDevice := tensor.FromSlice(s, rows.Values, rows.N, rows.Columns)
	size := max(1, min(1<<14, 1<<24/max(k, rows.Columns)))
	for from := 0; from < queries.N; from += size {
		batch, attrs := queries.Slice(from, min(queries.N, from+size)).As(false), tensor.Attrs{"k": k, "metric": m.String()}
		if self {
			attrs["self"] = from
		}
		scope := s.Scope()
		asked := onDevice
		if !self || batch.N < rows.N {
			asked = tensor.Wrap(scope, batch.Values, batch.N, batch.Columns)
		}
		found, err := scope.Run(nearestOp, attrs, onDevice, asked)
		if err != nil {
			return out, errors.Join(err, scope.Close())
		}
		indices, indicesErr := found[0].Int32s()
		distances, distancesErr := found[1].Float32s()
		if err := cmp.Or(indicesErr, distancesErr, scope.Close()); err != nil {
			return out, err
		}
		if out.Indices, out.Distances = append(out.Indices, indices...), append(out.Distances, distances...); j.Progress != nil {
			j.Progress(float64(from+batch.N) / float64(queries.N))
		}
	}
	return out, nil
}

// settled returns the settings with the method chosen for some rows.
func (c config) settled(rows *Matrix) config {
	limit := 16384
	if kind := c.metric.metric.Kind; rows.IsSparse() || kind == nearest.Minkowski || kind == nearest.Jaccard {
		limit = 4096
	}
	switch {
	case c.metric == Precomputed, c.method == bySize && rows.Rows() <= limit:
		c.method = exact
	case c.method == bySize:
		c.method = approximate
	}
	return c
}

func checkRows(m Metric, rows *Matrix, k int) error {
	switch {
	case rows == nil:
		return fmt.Errorf("the rows are nil: %w", tensor.ErrArgument)
	case k >= rows.Rows() && k > 0:
		return fmt.Errorf("got %d rows, want more than k = %d: %w", rows.Rows(), k, ErrTooFewRows)
	}
	if err := checkK(rows.Rows(), k); err != nil || m != Precomputed {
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
	if err := checkK(queries.Rows(), k); err != nil || m != Precomputed {
		return err
	}
	return checkDistances(queries, rows.Rows(), k, false)
}

var totalMemory = sync.OnceValue(mem.Total)

// checkK refuses lists that would not fit, since Go cannot recover from running out of memory.
func checkK(lists, k int) error {
	if k < 1 {
		return fmt.Errorf("k: got %d, want at least 1: %w", k, tensor.ErrArgument)
	}
	const bytesEach = 16 // a result, and its place in a working list
	need, have := float64(lists)*float64(k)*bytesEach, float64(totalMemory())
	if need > math.MaxInt || have > 0 && need > have {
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
