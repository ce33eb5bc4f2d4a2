package kilnbeam

import (
	"context"
	"fmt"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

func init() { register(firstRow, listFirstRows, withinFn{}, acrossFn{}) }

// NeighborsOptions is the settings of [Neighbors] and [ApproximateNeighbors].
type NeighborsOptions struct {
	K      int    // the neighbours of each row, not counting itself
	Metric string // as for [knn.ParseMetric], but not precomputed; by default Euclidean

	// These are for an approximate graph.
	Recall   float64 // the least to aim at, above 0 and below 1; by default [DefaultRecall]
	CellRows int     // the mean of a cell's own rows; by default 2,048 to 32,768, or the root of all rows if that is more
}

// maxK keeps the lists of a block within what runners carry.
const maxK = 1024

// Check reports a setting that would fail the job.
func (g NeighborsOptions) Check() error {
	if g.K < 1 || g.K > maxK {
		return fmt.Errorf("k: got %d, want 1 to %d: %w", g.K, maxK, tensor.ErrArgument)
	}
	if !(g.Recall >= 0 && g.Recall < 1) || g.CellRows < 0 {
		return fmt.Errorf("got a recall of %v and cells of %d rows, want a recall below 1 and neither below 0: %w", g.Recall, g.CellRows, tensor.ErrArgument)
	}
	_, err := parseMetric(g.Metric)
	return err
}

// Neighbors finds the exact nearest neighbours of each row of a collection of
// [Block]. It returns blocks of int64 row numbers among all files, nearest first
// and with ties in order of number, and blocks of their float32 distances.
//
// A row that is not finite is among the [Problems], is in no list, and has -1 and
// NaN. The job fails if the others are no more than K.
//
// Each block is searched by itself, and then each pair of blocks for what could
// improve on that. So time, and the bytes shuffled, grow with the square of the rows.
func Neighbors(s beam.Scope, blocks beam.PCollection, g NeighborsOptions, o Options) (indices, distances, problems beam.PCollection) {
	s = s.Scope("kiln.Neighbors")
	firsts := beam.ParDo(s, listFirstRows, beam.Impulse(s), beam.SideInput{Input: beam.ParDo(s, firstRow, blocks)})
	sides, within, problems := beam.ParDo3(s, &withinFn{graphSearch{o, g}}, gatherWith(s, o, firsts, beam.ParDo(s, packBlock, blocks)))
	across := beam.ParDo(s, &acrossFn{graphSearch{o, g}}, gather(s, o, sides))
	indices, distances = mergeLists(s, g.K, o, within, across)
	return indices, distances, problems
}

func firstRow(b Block, emit func(int64)) {
	if b.Rows() > 0 {
		emit(b.First)
	}
}

func listFirstRows(_ []byte, next func(*int64) bool) []byte { return encode(collect(next)) }

// graphSearch is the part of a DoFn that searches.
type graphSearch struct {
	Options Options
	Graph   NeighborsOptions
}

// open returns the options of an exact search, in a scope that the caller closes.
func (g graphSearch) open(ctx context.Context) (*tensor.Session, []knn.Option, error) {
	if err := g.Graph.Check(); err != nil {
		return nil, nil, err
	}
	metric, _ := parseMetric(g.Graph.Metric)
	s, err := g.Options.session(ctx)
	return s, []knn.Option{knn.Exact(), knn.WithMetric(metric), knn.WithSession(s)}, err
}

// side is the usable rows of a block, as one of a pair.
type side struct {
	Rows   rowSet
	Limits []float32 // each one's k-th distance in its own block
}

type withinFn struct{ Search graphSearch }

func (f *withinFn) ProcessElement(ctx context.Context, t task, pair, merge func(parcel), fail func(Problems)) error {
	s, options, err := f.Search.open(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	b := only[Block](t)
	u, err := b.usable()
	if err != nil {
		return err
	}
	u.bad.emitTo(fail)
	n, k := len(u.kept), f.Search.Graph.K
	own := side{u.rowSet(b), slices.Repeat([]float32{infinity}, n)}
	merge(homeOf(b, own.Rows, k))
	if n > 1 {
		rows, err := unionOf(own.Rows)
		if err != nil {
			return err
		}
		found, err := knn.Graph(ctx, rows.Matrix, min(k, n-1), options...)
		if err != nil {
			return err
		}
		for i := 0; i < n && found.K == k; i++ {
			own.Limits[i] = found.Distances[i*k+k-1]
		}
		rows.sendLists(found, []rowSet{own.Rows}, "within", merge)
	}

	var pairs []string
	for _, other := range decode[[]int64](t.Shared.Data) {
		if other != b.First {
			pairs = append(pairs, fmt.Sprint(min(other, b.First), max(other, b.First)))
		}
	}
	if n > 0 && pairs != nil {
		pair(pack(own, b.id(), pairs...))
	}
	return nil
}

type acrossFn struct{ Search graphSearch }

func (f *acrossFn) ProcessElement(ctx context.Context, t task, merge func(parcel)) error {
	s, options, err := f.Search.open(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	if len(t.Pieces) < 2 { // the other has no usable row
		return nil
	}
	a, b := unpack[side](t.Pieces[0]), unpack[side](t.Pieces[1])
	rows, err := unionOf(a.Rows, b.Rows)
	if err != nil {
		return err
	}
	found, err := knn.Cross(ctx, rows.Matrix, len(a.Limits), f.Search.Graph.K, slices.Concat(a.Limits, b.Limits), options...)
	if err == nil {
		rows.sendLists(found, []rowSet{a.Rows, b.Rows}, fmt.Sprint(a.Rows.Block.First, b.Rows.Block.First), merge)
	}
	return err
}
