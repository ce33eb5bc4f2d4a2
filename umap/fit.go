package umap

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/columns"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// Fit embeds some rows. The model shares their memory, unless it is parametric.
//
// Equal rows are fitted once, and get one position. If there are no more distinct
// rows than neighbours, each row has all the others, and the model has a warning.
// A single distinct row lies at the origin.
func Fit(ctx context.Context, rows *knn.Matrix, options ...Option) (*Model, error) {
	m, err := fitModel(ctx, rows, defaults, nil, options)
	return m, named("Fit", err)
}

// FitTransform returns the [Model.Embedding] of a [Fit].
func FitTransform(ctx context.Context, rows *knn.Matrix, options ...Option) ([]float32, error) {
	m, err := fitModel(ctx, rows, defaults, nil, options)
	if err != nil {
		return nil, named("FitTransform", err)
	}
	return m.embedding, nil
}

// fit is a fit under way.
type fit struct {
	*config
	model      *Model
	rows       *knn.Matrix // distinct, and standardised if that was asked for
	firsts     []int32     // for each row, the first that equals it
	copies     copies
	index      *knn.Index // nil for a single row
	graph      *Graph
	components [][]int32
}

func (f *fit) warn(format string, args ...any) {
	f.model.warnings = append(f.model.warnings, fmt.Sprintf(format, args...))
}

// fitModel fits a new model, or goes on from the network of an earlier one.
func fitModel(ctx context.Context, rows *knn.Matrix, s settings, earlier *Model, options []Option) (*Model, error) {
	c, err := configure(ctx, s, options)
	if err != nil {
		return nil, err
	}
	defer c.session.Close()
	if err := cmp.Or(earlier.checkContinuation(c), c.checkRows(rows)); err != nil {
		return nil, err
	}
	if c.A == 0 {
		c.A, c.B = fitCurve(c.MinDist, c.Spread)
	}
	m := &Model{settings: c.settings, sparse: rows.IsSparse()}
	if earlier != nil {
		m.means, m.deviations, m.sparse, m.layers, m.losses = earlier.means, earlier.deviations, earlier.sparse, earlier.layers, slices.Clone(earlier.losses)
	} else {
		m.means, m.deviations = columns.Moments(rows, c.session.Threads())
	}

	f, searchShare := &fit{config: c, model: m}, 0.55
	if c.Parametric {
		searchShare = 0.1
	}
	if err := f.connect(ctx, rows, c.stage(0, searchShare)); err != nil {
		return nil, err
	}
	if c.Parametric {
		err = f.train(rows, c.stage(searchShare, 0.99))
	} else {
		err = f.layOut(ctx, c.stage(searchShare+0.1, 0.99))
	}
	if err != nil {
		return nil, err
	}
	c.stage(0, 1)(1, 1)
	return m, nil
}

func (f *fit) defaultEpochs() int {
	if f.rows.Rows() <= 10000 {
		return 500
	}
	return 200
}

// connect finds the distinct rows, their neighbours and their graph.
func (f *fit) connect(ctx context.Context, rows *knn.Matrix, progress func(done, total int)) (err error) {
	m := f.model
	if f.rows, err = m.standardized(rows, f.session.Threads()); err != nil {
		return err
	}
	_, f.firsts = newRowSet(f.rows, f.session.Threads())
	if f.copies = copiesOf(f.firsts); f.known != nil || f.Metric == knn.Precomputed {
		// Given neighbours and distances speak of every row, so copies are joined only at the end.
		f.copies = copies{make([]int32, rows.Rows()), nil}
		for i := range f.copies.fitted {
			f.copies.fitted[i] = int32(i)
		}
		f.copies.rows = f.copies.fitted
	} else if f.copies.any() {
		f.rows = f.rows.Select(f.copies.rows)
	}
	n := f.rows.Rows()
	k := min(f.Neighbors, n) - 1
	if n <= f.Neighbors {
		f.warn("%d distinct rows are too few for %d neighbours, so each has all the others", n, f.Neighbors)
	}

	neighbors := &knn.Neighbors{}
	if f.graph = (&Graph{Offsets: []int32{0, 0}}); n > 1 {
		search := append(slices.Clone(f.search), knn.WithSession(f.session.Unscoped().WithContext(context.Background())), knn.WithMetric(f.Metric), knn.WithSeed(f.Seed))
		if f.known == nil {
			f.index, err = knn.NewIndex(ctx, f.rows, k, append(search, knn.WithProgress(progress))...)
		} else if neighbors, err = firstNeighbors(f.known, n, k); err == nil {
			f.index, err = knn.IndexFromNeighbors(f.rows, neighbors, search...)
		}
		if err != nil {
			return err
		}
		var labels []int32
		if f.labels != nil {
			labels = f.copies.labels(f.labels)
		}
		epochs := f.Epochs
		if epochs <= 10 || f.Parametric {
			epochs = f.defaultEpochs()
		}
		neighbors = f.index.Neighbors()
		if f.graph, err = f.fuzzyGraph(neighbors, labels, epochs); err != nil {
			return err
		}
	}
	f.components = f.graph.components()
	m.graph, m.neighbors, m.components = f.graph.spread(f.copies), neighbors, len(f.components)
	if f.copies.any() {
		indices := gather(f.copies.rows, 1, gather(neighbors.Indices, k, f.copies.fitted))
		m.neighbors = &knn.Neighbors{K: k, Indices: indices, Distances: gather(neighbors.Distances, k, f.copies.fitted)}
	}
	return nil
}

// firstNeighbors returns a copy of the first k of each row's neighbours.
func firstNeighbors(known *knn.Neighbors, n, k int) (*knn.Neighbors, error) {
	if known.K < k || len(known.Indices)/known.K != n || len(known.Indices)%known.K != 0 || len(known.Distances) != len(known.Indices) {
		return nil, fmt.Errorf("known neighbors: got %d indices and %d distances in lists of %d, want lists of at least %d for %d rows: %w",
			len(known.Indices), len(known.Distances), known.K, k, n, tensor.ErrShape)
	}
	first := &knn.Neighbors{K: k}
	for at := 0; at < len(known.Indices); at += known.K {
		first.Indices, first.Distances = append(first.Indices, known.Indices[at:at+k]...), append(first.Distances, known.Distances[at:at+k]...)
	}
	return first, nil
}

// layOut gives a classic model its positions.
func (f *fit) layOut(ctx context.Context, progress func(done, total int)) (err error) {
	m, positions := f.model, make([]float32, f.Components)
	if f.index != nil {
		if positions, err = f.startPositions(ctx); err != nil {
			return err
		}
		epochs := f.Epochs
		if epochs < 0 {
			epochs = f.defaultEpochs()
		}
		s := f.session
		g := f.graph
		edges := []*tensor.Tensor{s.FromArray(vector(g.Offsets)), s.FromArray(vector(g.Columns)), s.FromArray(vector(ratesOf(g.Weights, g.strongest())))}
		if positions, err = f.optimize(positions, epochs, cmp.Or(f.LearningRate, 1), edges, progress); err != nil {
			return err
		}
	}
	m.embedding = gather(positions, f.Components, gather(f.copies.fitted, 1, f.firsts))
	m.rows, m.index, m.anchors = f.rows, f.index, gather(m.embedding, f.Components, f.copies.rows)
	return nil
}

// optimize runs the layout op, with these inputs after the positions and moments.
func (c *config) optimize(start []float32, epochs int, rate float64, inputs []*tensor.Tensor, progress func(done, total int)) ([]float32, error) {
	s, n := c.session, len(start)/c.Components
	inputs = append([]*tensor.Tensor{tensor.FromSlice(s, start, n, c.Components), s.Zeros([]int{2, n, c.Components}, tensor.Float32)}, inputs...)
	attrs := tensor.Attrs{"a": c.A, "b": c.B, "repulsion": c.Repulsion, "negative_samples": c.NegativeSamples, "seed": c.Seed}
	for t := range epochs {
		attrs["epoch"], attrs["learning_rate"] = t, rate*(1-float64(t)/float64(epochs))
		next := s.Apply(layoutOp, attrs, inputs...)
		if err := next.Err(); err != nil {
			return nil, err
		}
		inputs[inPositions].Close()
		inputs[inPositions] = next
		progress(t+1, epochs)
	}
	return inputs[inPositions].Float32s()
}
