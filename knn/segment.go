package knn

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// batch is some rows and their ids.
type batch struct {
	rows *Matrix
	ids  []int64
}

// segment is a part of a [LiveIndex]. It never changes: to remove rows is to make another, which shares its index.
type segment struct {
	index   *Index
	ids     []int64
	byID    []int32 // the rows in the order of their ids
	radius  float64 // for inner products, the length of the index's lifted rows; otherwise 0
	removed []uint64
	live    int
	subset  func() *nearest.Subset // the live rows, or nil for all
}

// fewestWalked is the fewest rows for which a walk is quicker than measuring all.
const fewestWalked = 1024

// newSegment indexes a batch, for an index that will have a total of rows.
func newSegment(ctx context.Context, c config, b batch, k, total int) (_ *segment, err error) {
	rows, radius := b.rows, 0.0
	if c.metric == InnerProduct {
		c.metric = Euclidean
		rows, radius, err = liftRows(ctx, c, rows)
		if err != nil {
			return nil, err
		}
	}
	if c.method == bySize && total > c.exactLimit(&rows.rows) {
		c.method = checked
	}
	var index *Index
	if n := rows.Rows(); c.metric == Precomputed || n > k && (n == total || n >= fewestWalked && c.settled(rows).method != exact) {
		index, err = NewIndex(ctx, rows, k, c.option())
	} else {
		c.method = exact
		rows, err = c.copyOf(rows, true)
		index = new(Index).assemble(c, rows, &Neighbors{Exact: true, Recall: 1})
	}
	if err != nil {
		return nil, err
	}
	return segmentOf(index, b.ids, radius), nil
}

func segmentOf(index *Index, ids []int64, radius float64) *segment {
	index.tuning = nearest.Tuning{Prune: true, Lifted: radius > 0}
	g := &segment{
		index: index, ids: ids, byID: make([]int32, len(ids)), radius: radius,
		removed: make([]uint64, len(ids)/64+1), live: len(ids), subset: func() *nearest.Subset { return nil },
	}
	for row := range g.byID {
		g.byID[row] = int32(row)
	}
	slices.SortFunc(g.byID, func(a, b int32) int { return cmp.Compare(ids[a], ids[b]) })
	return g
}

func (g *segment) isLive(row int32) bool { return g.removed[row/64]>>(row%64)&1 == 0 }

// find returns the live row that has an id.
func (g *segment) find(id int64) (row int32, found bool) {
	at := int(id - g.ids[g.byID[0]]) // as for consecutive ids
	if at < 0 || at >= len(g.byID) || g.ids[g.byID[at]] != id {
		at, _ = slices.BinarySearchFunc(g.byID, id, func(row int32, id int64) int { return cmp.Compare(g.ids[row], id) })
	}
	if at == len(g.byID) || g.ids[g.byID[at]] != id {
		return 0, false
	}
	return g.byID[at], g.isLive(g.byID[at])
}

func (g *segment) without(rows []int32) *segment {
	if len(rows) == 0 {
		return g
	}
	next := *g
	next.removed = slices.Clone(g.removed)
	for _, row := range rows {
		if next.isLive(row) {
			next.removed[row/64] |= 1 << (row % 64)
			next.live--
		}
	}
	next.subset = sync.OnceValue(func() *nearest.Subset {
		return nearest.NewSubset(len(next.ids), func(yield func(int32) bool) {
			for row := range int32(len(next.ids)) {
				if next.isLive(row) && !yield(row) {
					return
				}
			}
		})
	})
	return &next
}

// among returns the live rows that have some ids.
func (g *segment) among(ids []int64) *nearest.Subset {
	return nearest.NewSubset(len(g.ids), func(yield func(int32) bool) {
		for _, id := range ids {
			if row, found := g.find(id); found && !yield(row) {
				return
			}
		}
	})
}

func (g *segment) liveIDs() []int64 {
	subset := g.subset()
	if subset == nil {
		return g.ids
	}
	ids := make([]int64, len(subset.Rows))
	for at, row := range subset.Rows {
		ids[at] = g.ids[row]
	}
	return ids
}

// liveRows returns the rows as they were added. They may share the index's memory.
func (g *segment) liveRows() batch {
	rows := g.index.rows
	if subset := g.subset(); subset != nil {
		rows = rows.Select(subset.Rows)
	}
	if g.radius > 0 {
		rows = &Matrix{rows: *rows.rows.Unlifted(), ownsAll: true}
	}
	return batch{rows, g.liveIDs()}
}

// query searches a subset that is not empty, or for nil all the rows.
func (g *segment) query(ctx context.Context, c config, queries *Matrix, k int, subset *nearest.Subset) (*Matches, error) {
	asked, size := queries, len(g.ids)
	if subset != nil {
		size = len(subset.Rows)
	}
	if c.method == bySize || g.index.neighbors.K == 0 {
		c.method = g.index.config.method
	}
	if g.radius > 0 {
		c.metric, asked = Euclidean, &Matrix{rows: *queries.rows.LiftedQueries(g.radius)}
	}
	found, err := g.index.query(ctx, c, asked, min(k, size), subset)
	if err != nil {
		return nil, err
	}
	if g.radius > 0 {
		nearest.InnerProducts(&g.index.rows.rows, &queries.rows, found.result())
	}
	out := noMatches(queries.Rows(), k)
	for i := range queries.Rows() {
		ids, distances := out.IDs[i*k:][:found.K], out.Distances[i*k:][:found.K]
		for at, row := range found.Indices[i*found.K:][:found.K] {
			id, d := g.ids[row], found.Distances[i*found.K+at]
			for ; at > 0 && (distances[at-1] > d || distances[at-1] == d && ids[at-1] > id); at-- {
				ids[at], distances[at] = ids[at-1], distances[at-1]
			}
			ids[at], distances[at] = id, d
		}
	}
	return out, nil
}

// liftRows returns rows in which the nearest to a lifted query has the greatest inner product, and their length.
func liftRows(ctx context.Context, c config, rows *Matrix) (lifted *Matrix, radius float64, err error) {
	err = c.sessionFor(ctx).RunOnHost(func(call *tensor.Call) error {
		call.Reserve(rows.bytes())
		lifted = &Matrix{ownsAll: true}
		lifted.rows, radius = rows.rows.Lifted()
		return checkRadius(radius)
	})
	return lifted, radius, err
}
