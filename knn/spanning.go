package knn

import (
	"context"
	"fmt"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// Edge joins two rows.
type Edge struct {
	A, B   int32
	Weight float32
}

// SpanningTree is a minimum spanning tree of some rows.
type SpanningTree struct {
	// Edges ascend by weight.
	Edges []Edge
	// Core is each row's distance to its k-th nearest other.
	Core []float32
	// Neighbors is the lists that the search began with. The tree is exact if they are.
	Neighbors *Neighbors
}

// NewSpanningTree returns the minimum spanning tree of mutual reachability, in which an edge weighs the greatest of
// its length and the distances from its ends to their k-th nearest others. With a k of 0 that is the length.
//
// Euclidean rows of up to 8 dense columns go through a k-d tree, which is exact. Others are searched as in [Graph].
// If that is approximate, the tree keeps to the edges of its lists, and joins what is left, and the last eight parts, from 256 rows of each.
// Parts that sparse precomputed distances leave apart are joined at the largest float32.
func NewSpanningTree(ctx context.Context, rows *Matrix, k int, options ...Option) (*SpanningTree, error) {
	t, err := spanningTree(ctx, rows, k, options)
	return t, named("NewSpanningTree", err)
}

func spanningTree(ctx context.Context, rows *Matrix, k int, options []Option) (*SpanningTree, error) {
	c, err := configure(options)
	if err != nil {
		return nil, err
	}
	if k < 0 {
		return nil, fmt.Errorf("k: got %d, want 0 or more: %w", k, tensor.ErrArgument)
	}
	if err := checkRows(c.metric, rows, max(k, 1)); err != nil {
		return nil, err
	}
	// Longer lists leave fewer edges to search for.
	listed := func(least int) int { return max(k, min(least, rows.Rows()-1)) }
	return run(ctx, c, func(s *tensor.Session, j *nearest.Job) (*SpanningTree, error) {
		m, t := c.metric.metric, new(SpanningTree)
		narrowed := nearest.NewFrame(j, m, &rows.rows).Rows
		var edges []nearest.Edge
		if nearest.SuitsKDTree(m, narrowed) && c.method != approximate {
			tree := nearest.NewKDTree(j, narrowed)
			lists := tree.Graph(j, listed(8))
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			t.Neighbors = neighborsOf(tree.ByRow(j, lists), true, 1)
			edges, err = tree.SpanningTree(j, lists, kthDistances(lists, k))
		} else {
			least := 16
			if c.metric == Precomputed {
				least = 1 // no more need be stored
			}
			g := &TensorGraph{config: c.settled(rows), rows: rows, neighbors: Neighbors{K: listed(least)}}
			defer g.Close()
			if err := g.search(s, j, narrowed); err != nil {
				return nil, err
			}
			t.Neighbors, err = g.Neighbors()
			if err != nil {
				return nil, err
			}
			lists := t.Neighbors.result()
			edges, err = nearest.SpanningTree(j, m, narrowed, lists, kthDistances(lists, k), t.Neighbors.Exact)
		}
		t.Edges, t.Core = mem.Cast[Edge](edges), kthDistances(t.Neighbors.result(), k)
		return t, err
	})
}

// kthDistances returns the k-th of each list, or zeros for a k of 0.
func kthDistances(lists nearest.Result, k int) []float32 {
	distances := make([]float32, len(lists.Distances)/lists.K)
	for i := 0; i < len(distances) && k > 0; i++ {
		distances[i] = lists.Distances[i*lists.K+k-1]
	}
	return distances
}
