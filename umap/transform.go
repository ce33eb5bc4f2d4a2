package umap

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"

	"github.com/kiln/kiln/internal/gpu/tuning"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// Transform returns the position of each of some rows, in row-major order. A row of
// the fit gets the position that it has there. For precomputed distances, a row is the
// distances to each row of the fit.
//
// It takes [WithSession], [WithProgress] and [WithSearch]. An option that would change the model is an error.
func (m *Model) Transform(ctx context.Context, rows *knn.Matrix, options ...Option) ([]float32, error) {
	positions, err := m.transform(ctx, rows, options)
	return positions, named("Transform", err)
}

func (m *Model) checkFitted() error {
	if m == nil || m.Columns() == 0 {
		return fmt.Errorf("the model has not been fitted: %w", tensor.ErrArgument)
	}
	if m.rowless {
		return fmt.Errorf("the model was fitted WithoutRows: %w", tensor.ErrArgument)
	}
	return nil
}

func (m *Model) checkColumns(rows *knn.Matrix) error {
	switch err := m.checkFitted(); {
	case err != nil:
		return err
	case m.settings.FromGraph:
		return fmt.Errorf("the model is of a graph, and has no rows to place others among: %w", errors.ErrUnsupported)
	case rows == nil:
		return fmt.Errorf("the rows are nil: %w", tensor.ErrArgument)
	case rows.Columns() != m.Columns():
		return fmt.Errorf("got rows of %d columns, and the model has %d: %w", rows.Columns(), m.Columns(), tensor.ErrShape)
	}
	return nil
}

// use does some work with the model's settings, which the options may not change.
func (m *Model) use(ctx context.Context, options []Option, work func(c *config) error) error {
	c, err := configure(ctx, m.settings, m.withEncoder(options))
	if err != nil {
		return err
	}
	defer c.session.Close()
	if m.encoder == nil {
		c.session = c.session.For(tuning.Small, 0) // a row's result may not depend on how many others there are
	}
	if !reflect.DeepEqual(c.settings, m.settings) || c.labels != nil || c.targets != nil || c.start != nil || c.known != nil {
		return fmt.Errorf("an option belongs to the fit, and cannot change now: %w", tensor.ErrArgument)
	}
	if err := c.run(func() error { return work(c) }); err != nil {
		return err
	}
	c.stage(0, 1)(1, 1)
	return nil
}

func (m *Model) transform(ctx context.Context, rows *knn.Matrix, options []Option) (positions []float32, err error) {
	if err := m.checkColumns(rows); err != nil {
		return nil, err
	}
	if m.settings.Density != nil {
		return nil, fmt.Errorf("a densMAP cannot place rows, since their density is a matter of all the others; fit again, or update it: %w", errors.ErrUnsupported)
	}
	err = m.use(ctx, options, func(c *config) (err error) {
		c.reserveWords(rows.Rows(), m.Components())
		switch {
		case m.IsParametric():
			positions, err = m.forward(c, rows, c.stage(0, 0.99))
		case m.index == nil || rows.Rows() == 0:
			positions = make([]float32, rows.Rows()*m.Components())
		default:
			positions, err = m.place(ctx, c, rows)
		}
		return err
	})
	return positions, err
}

// TransformGraph returns the edges from each of some rows to its nearest rows of the fit, with the weights
// that [Model.Transform] gives them. Of equal rows of the fit, an edge leads to the first. It takes the same options.
func (m *Model) TransformGraph(ctx context.Context, rows *knn.Matrix, options ...Option) (*Graph, error) {
	err := m.checkColumns(rows)
	if err == nil && m.index == nil {
		err = m.checkHoldsRows()
	}
	if err != nil {
		return nil, named("TransformGraph", err)
	}
	g := &Graph{Offsets: make([]int32, rows.Rows()+1)}
	err = m.use(ctx, options, func(c *config) error {
		rows, err := m.standardized(c.host, rows, m.rows.IsFloat64())
		if err != nil || rows.Rows() == 0 {
			return err
		}
		neighbors, weights, err := m.attach(ctx, c, rows)
		if err != nil {
			return err
		}
		firsts, k := m.copies().rows, neighbors.K
		if len(firsts) != m.rows.Rows() {
			return fmt.Errorf("its positions are not those of its rows: %w", ErrFormat)
		}
		for i := range rows.Rows() {
			list := neighbors.Indices[i*k:][:k]
			for _, j := range slices.Sorted(slices.Values(list)) {
				g.Columns, g.Weights = append(g.Columns, firsts[j]), append(g.Weights, weights[i*k+slices.Index(list, j)])
			}
			g.Offsets[i+1] = int32(len(g.Columns))
		}
		g.prune(math.SmallestNonzeroFloat32)
		return nil
	})
	if err != nil {
		return nil, named("TransformGraph", err)
	}
	return g, nil
}

// attach finds the neighbours of standardised rows among the fit's, and their memberships.
func (m *Model) attach(ctx context.Context, c *config, rows *knn.Matrix) (*knn.Neighbors, []float32, error) {
	k := min(c.Neighbors, m.rows.Rows())
	if int64(rows.Rows())*int64(k) > math.MaxInt32 {
		return nil, nil, fmt.Errorf("got %d rows of %d neighbours, want fewer than 2³¹ in all; transform them in parts: %w", rows.Rows(), k, tensor.ErrShape)
	}
	neighbors, err := m.index.Query(ctx, rows, k, append(slices.Clone(c.search), knn.WithSession(c.session), knn.WithProgress(c.stage(0, 0.8)))...)
	if err != nil {
		return nil, nil, err
	}
	c.reserveWords(len(neighbors.Indices), 4) // the lists, their weights and their rates
	_, distances := wrapLists(c.session, neighbors)
	weights, err := c.memberships(c.session, distances, true).Float32s()
	return neighbors, weights, err
}

// place looks up the rows that the fit had, and lays the others out among them.
func (m *Model) place(ctx context.Context, c *config, rows *knn.Matrix) ([]float32, error) {
	axes := m.Components()
	rows, err := m.standardized(c.host, rows, m.rows.IsFloat64())
	if err != nil {
		return nil, err
	}
	fitted := m.rowSet(c.host)
	positions := make([]float32, rows.Rows()*axes)
	var fresh []int32
	var keys []uint32
	for i, hash := range hashRows(c.host, rows, m.rows.IsFloat64()) {
		if same := fitted.find(rows, i, hash); same >= 0 {
			copy(positions[i*axes:], m.anchors[same*axes:][:axes])
		} else {
			fresh, keys = append(fresh, int32(i)), append(keys, uint32(hash>>32))
		}
	}
	if fresh == nil {
		return positions, nil
	}
	if len(fresh) < rows.Rows() {
		c.reserveCopy(rows)
		rows = rows.Select(fresh)
	}
	neighbors, weights, err := m.attach(ctx, c, rows)
	if err != nil {
		return nil, err
	}
	placed, err := m.settle(c, neighbors, weights, keys)
	if err != nil {
		return nil, err
	}
	for at, i := range fresh {
		position := positions[int(i)*axes:][:axes]
		copy(position, placed[at*axes:])
		if neighbors.Distances[at*neighbors.K] >= c.disconnection() {
			m.extent.beside(position, uint64(keys[at]))
		}
	}
	return positions, nil
}

// settle starts each row at the weighted mean of its neighbours, and runs the layout with the fit's rows fixed.
func (m *Model) settle(c *config, neighbors *knn.Neighbors, weights []float32, keys []uint32) ([]float32, error) {
	s, axes, k := c.session, m.Components(), neighbors.K
	start, offsets, sums := make([]float32, 0, len(keys)*axes), make([]int32, len(keys)+1), make([]float64, axes)
	averaged := k
	if c.Output != "" { // a mean of coordinates may lie anywhere
		averaged = 1
	}
	for i := range keys {
		total := 0.0
		for at := i * k; at < i*k+averaged; at++ {
			total += float64(weights[at])
			for axis, y := range m.anchors[int(neighbors.Indices[at])*axes:][:axes] {
				sums[axis] += float64(weights[at]) * float64(y)
			}
		}
		for _, sum := range sums {
			start = append(start, float32(sum/cmp.Or(total, 1)))
		}
		offsets[i+1] = int32((i + 1) * k)
		clear(sums)
	}
	epochs := 100
	if c.Epochs >= 0 {
		epochs = c.Epochs / 3
	}
	l := layout{epochs: epochs, rate: cmp.Or(c.LearningRate, 1) / 4, progress: c.stage(0.8, 0.99)}
	return c.optimize(l, tensor.FromSlice(s, start, len(keys), axes),
		tensor.FromSlice(s, offsets), tensor.FromSlice(s, neighbors.Indices), tensor.FromSlice(s, ratesOf(weights, 1)),
		tensor.FromSlice(s, m.anchors, m.rows.Rows(), axes), tensor.FromSlice(s, keys))
}
