package umap

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/columns"
	"github.com/kiln/kiln/internal/gpu/tuning"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap/internal/spectral"
)

// Fit embeds some rows. The model has its own copy of them, unless it is parametric.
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
	m, err := fitModel(ctx, rows, defaults, nil, append(slices.Clip(options), func(c *config) { c.rowless, c.positionsOnly = true, true }))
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
	graph      *Graph // nil if only a GPU has it
	components [][]int32
	ownLabels  []int32       // of the fitted rows
	radii      []float64     // of the fitted rows, for densMAP
	onDevice   *graphTensors // the graph, if it is connected and a GPU has it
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
	if c.encoder == nil {
		c.session = c.placed(rows.Rows())
	}
	if c.A == 0 {
		c.A, c.B = fitCurve(c.MinDist, c.Spread)
	}
	if c.Metric == knn.Precomputed && c.Disconnection == 0 {
		c.Disconnection = ceilingOf(rows)
	}
	c.Supervised = c.labels != nil || c.targets != nil
	m := &Model{settings: c.settings, sparse: rows.IsSparse(), rowless: c.rowless && !c.Parametric}
	if c.encoder != nil {
		m.encoder, m.encoderSession = c.encoder, c.caller
	}
	if earlier != nil {
		m.means, m.deviations, m.sparse, m.layers, m.losses = earlier.means, earlier.deviations, earlier.sparse, earlier.layers, slices.Clone(earlier.losses)
	} else {
		m.means, m.deviations = columns.Moments(rows, c.session.Threads())
	}

	f := &fit{config: c, model: m}
	if err := c.run(func() error { return f.embed(ctx, rows) }); err != nil {
		return nil, err
	}
	c.stage(0, 1)(1, 1)
	return m, nil
}

func (f *fit) embed(ctx context.Context, rows *knn.Matrix) error {
	if f.given != nil {
		f.adoptGraph(rows)
		return f.layOut(ctx, f.stage(0.1, 0.99))
	}
	searchShare := 0.55
	if f.Parametric {
		searchShare = networkSearchShare
	}
	if err := f.connect(ctx, rows, f.stage(0, searchShare)); err != nil {
		return err
	}
	if f.Parametric {
		return f.train(ctx, rows)
	}
	return f.layOut(ctx, f.stage(searchShare+0.1, 0.99))
}

// placed returns the session where a fit of so many rows will finish sooner.
func (c *config) placed(rows int) *tensor.Session {
	edges := float64(rows) * float64(c.Neighbors)
	if !c.Parametric {
		return c.session.For(tuning.UMAP, edges)
	}
	if c.Epochs < 0 {
		const mostEdges = 100_000 // past which the default number of steps stops growing
		edges = min(edges, mostEdges)
	}
	return c.session.For(tuning.ParametricUMAP, edges)
}

func (f *fit) defaultEpochs() int {
	epochs := 200
	if f.rows.Rows() <= 10000 {
		epochs = 500
	}
	if f.Density != nil {
		epochs += 200
	}
	return epochs
}

// pruningEpochs returns the epochs in which an edge must act once to be kept.
func (f *fit) pruningEpochs() int {
	if f.Epochs <= 10 || f.Parametric {
		return f.defaultEpochs()
	}
	return f.Epochs
}

// findDistinct sets the rows that are fitted.
func (f *fit) findDistinct(rows *knn.Matrix) (err error) {
	f.rows, err = f.model.standardized(f.host, rows, rows.IsFloat64())
	if err != nil {
		return err
	}
	_, f.firsts = newRowSet(f.host, f.rows)
	f.copies = copiesOf(f.firsts)
	if f.known != nil || f.Metric == knn.Precomputed || f.targets != nil {
		// Given neighbours, distances and targets speak of every row, so copies are joined only at the end.
		f.copies = noCopies(rows.Rows())
	} else if f.copies.any() {
		f.reserveCopy(f.rows)
		f.rows = f.rows.Select(f.copies.rows)
	}
	return nil
}

// findNeighbors returns the k neighbours of each fitted row. A model gets their lists, and one that will place rows their index.
func (f *fit) findNeighbors(ctx context.Context, k int, progress func(done, total int)) (indices, distances *tensor.Tensor, err error) {
	m := f.model
	search := append(slices.Clone(f.search), knn.WithSession(f.session.Unscoped()), knn.WithMetric(f.Metric), knn.WithSeed(f.Seed))
	f.reserveWords(f.rows.Rows(), 2*k)
	if f.known != nil {
		index, err := f.indexOfKnown(k, search)
		if err != nil {
			return nil, nil, err
		}
		f.keep(index)
		indices, distances = wrapLists(f.session, m.neighbors)
		return indices, distances, nil
	}
	found, err := knn.NewTensorGraph(ctx, f.rows, k, append(search, knn.WithProgress(progress))...)
	if err != nil {
		return nil, nil, err
	}
	defer found.Close()
	switch {
	case f.positionsOnly && f.Density == nil:
	case f.Parametric, f.rowless:
		m.neighbors, err = found.Neighbors()
	default:
		var index *knn.Index
		index, err = found.Index()
		if err == nil {
			f.keep(index)
		}
	}
	indices, distances = found.Tensors()
	return f.session.Keep(indices), f.session.Keep(distances), err
}

func (f *fit) keep(index *knn.Index) {
	f.model.neighbors = index.Neighbors()
	if !f.Parametric && !f.rowless {
		f.reserveCopy(index.Rows())
		f.model.index, f.model.rows = index, index.Rows()
	}
}

func (f *fit) indexOfKnown(k int, search []knn.Option) (*knn.Index, error) {
	neighbors, err := firstNeighbors(f.known, f.rows.Rows(), k)
	if err != nil {
		return nil, err
	}
	for i := range f.firsts {
		if neighbors.Distances[i*k] > 0 { // the rows are not what the neighbours were found from
			f.firsts[i] = int32(i)
		}
	}
	return knn.IndexFromNeighbors(f.rows, neighbors, search...)
}

// connect finds the distinct rows, their neighbours and their graph.
func (f *fit) connect(ctx context.Context, rows *knn.Matrix, progress func(done, total int)) (err error) {
	if err := f.findDistinct(rows); err != nil {
		return err
	}
	m, n := f.model, f.rows.Rows()
	k := min(f.Neighbors, n) - 1
	if n <= f.Neighbors {
		f.warn("%d distinct rows are too few for %d neighbours, so each has all the others", n, f.Neighbors)
	}
	epochs := f.pruningEpochs()
	m.neighbors, f.graph = &knn.Neighbors{Exact: true, Recall: 1}, &Graph{Offsets: []int32{0, 0}}
	if n > 1 {
		indices, distances, err := f.findNeighbors(ctx, k, progress)
		if err != nil {
			return err
		}
		if err := f.buildGraph(ctx, indices, distances, epochs); err != nil {
			return err
		}
	}
	f.findComponents()
	if f.Density != nil {
		f.radii = localRadii(f.graph, m.neighbors)
	}
	if !f.copies.any() || f.positionsOnly {
		return nil
	}
	f.reserveWords(rows.Rows(), 4*f.Neighbors) // two sets of lists for all the rows
	neighbors := m.neighbors
	m.neighbors = &knn.Neighbors{
		K: k, Exact: neighbors.Exact, Recall: neighbors.Recall,
		Indices: gather(f.copies.rows, 1, gather(neighbors.Indices, k, f.copies.fitted)), Distances: gather(neighbors.Distances, k, f.copies.fitted),
	}
	indices, distances := wrapLists(f.session, f.copies.neighbors(neighbors, min(f.Neighbors, rows.Rows())-1))
	m.graph, err = f.fuzzyGraph(ctx, indices, distances, f.labels, epochs)
	return err
}

// findComponents gives the model the graph, and notes its separate parts.
func (f *fit) findComponents() {
	m := f.model
	m.graph, m.components = f.graph, 1
	if f.onDevice == nil {
		f.components = f.graph.components()
		m.components, m.isolated = len(f.components), f.isolated()
	}
	if m.isolated != nil {
		f.warn("%d of the %d rows have no neighbour, so their positions say nothing of them", len(m.isolated), len(f.firsts))
	}
}

// buildGraph sets the graph of the fitted rows. It stays on a GPU unless the host has work to do on it.
func (f *fit) buildGraph(ctx context.Context, indices, distances *tensor.Tensor, epochs int) (err error) {
	if f.session.Backend() == tensor.CPU || f.Supervised || f.Density != nil || f.Parametric || spectral.IsSmall(f.rows.Rows(), f.Components) {
		f.ownLabels = f.copies.labels(f.labels)
		f.graph, err = f.fuzzyGraph(ctx, indices, distances, f.ownLabels, epochs)
		return err
	}
	g, connected, err := f.connectOnDevice(indices, distances, epochs)
	if err != nil {
		return err
	}
	f.graph = nil
	if connected {
		f.onDevice = &g
	}
	if !connected || !f.positionsOnly {
		f.graph, err = f.download(g)
	}
	return err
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
