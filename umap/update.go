package umap

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/columns"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// Update returns the model of the fit's rows followed by some more. Its graph is that of a fresh fit.
// Its layout starts from this one's, with the new rows where [Model.Transform] puts them, and moves a quarter as fast.
//
// It takes the options of Transform. A supervised fit, and one of precomputed distances, cannot be updated. A network has [Model.Continue].
func (m *Model) Update(ctx context.Context, rows *knn.Matrix, options ...Option) (*Model, error) {
	next, err := m.update(ctx, rows, options)
	return next, named("Update", err)
}

func (m *Model) update(ctx context.Context, rows *knn.Matrix, options []Option) (*Model, error) {
	if err := cmp.Or(m.checkColumns(rows), m.checkHoldsRows()); err != nil {
		return nil, err
	}
	if m.settings.Supervised {
		return nil, fmt.Errorf("the fit was supervised, and the model does not hold its labels; fit again: %w", tensor.ErrArgument)
	}
	var all *knn.Matrix
	var placed []float32
	err := m.use(ctx, append(slices.Clip(options), WithProgress(nil)), func(c *config) (err error) {
		placed, err = m.place(ctx, c, rows)
		if err != nil {
			return err
		}
		added, err := m.standardized(c.host, rows, m.rows.IsFloat64())
		if err != nil {
			return err
		}
		c.reserveCopy(m.rows)
		all, err = m.rows.Select(m.copies().fitted).Append(added)
		return err
	})
	if err != nil {
		return nil, err
	}
	s := m.settings
	s.Standardize = false // the rows are so already
	next, err := fitModel(ctx, all, s, nil, append(slices.Clip(options), func(c *config) {
		c.start, c.resumes = slices.Concat(m.embedding, placed), true
	}))
	if err == nil && m.settings.Standardize {
		next.settings.Standardize, next.means, next.deviations, next.sparse = true, m.means, m.deviations, m.sparse
	}
	return next, err
}

func (m *Model) checkHoldsRows() error {
	if m.index == nil || m.Metric() == knn.Precomputed {
		return fmt.Errorf("want a classic model of two or more distinct rows, and not of distances or a graph: %w", tensor.ErrArgument)
	}
	return nil
}

// copies finds which of the model's distinct rows stands for each row of the fit, by their positions.
func (m *Model) copies() copies {
	axes := m.Components()
	if len(m.anchors) == len(m.embedding) {
		return noCopies(len(m.anchors) / axes)
	}
	var c copies
	seen := map[string]int32{}
	for position := range slices.Chunk(m.embedding, axes) {
		key, next := string(mem.Cast[byte](position)), len(c.rows)*axes
		if next < len(m.anchors) && slices.Equal(position, m.anchors[next:next+axes]) {
			seen[key], c.rows = int32(len(c.rows)), append(c.rows, int32(len(c.fitted)))
		}
		c.fitted = append(c.fitted, seen[key])
	}
	return c
}

// InverseTransform returns a row, in row-major order, for each of some positions: the weighted mean of the
// rows that lie nearest to it. It takes [WithSession].
//
// It needs a Euclidean map of dense rows whose mean is a row too, as that of sets or of angles is not.
func (m *Model) InverseTransform(ctx context.Context, positions []float32, options ...Option) ([]float64, error) {
	rows, err := m.inverse(ctx, positions, options)
	return rows, named("InverseTransform", err)
}

var setMetrics = []knn.Metric{
	knn.Hamming, knn.Jaccard, knn.Matching, knn.Dice, knn.Kulsinski, knn.RogersTanimoto, knn.RussellRao, knn.SokalSneath, knn.Yule,
}

func (m *Model) inverse(ctx context.Context, positions []float32, options []Option) (rows []float64, err error) {
	if err := m.checkFitted(); err != nil {
		return nil, err
	}
	if len(positions)%m.Components() != 0 || !finite(positions) {
		return nil, fmt.Errorf("got %d values, want finite positions of %d: %w", len(positions), m.Components(), tensor.ErrShape)
	}
	if err := m.checkHoldsRows(); err != nil {
		return nil, err
	}
	if m.sparse || m.settings.Density != nil || m.settings.Output != "" || m.Metric() == knn.Haversine || slices.Contains(setMetrics, m.Metric()) {
		return nil, fmt.Errorf("there is no inverse for sparse rows, sets, angles, densMAP or another output metric: %w", tensor.ErrArgument)
	}
	err = m.use(ctx, options, func(c *config) (err error) {
		c.reserveWords(len(positions)/m.Components(), 2*m.Columns())
		rows, err = m.blend(ctx, c, positions)
		return err
	})
	return rows, err
}

// blend returns the means of the rows that lie near some positions.
func (m *Model) blend(ctx context.Context, c *config, positions []float32) ([]float64, error) {
	anchors, anchorsErr := knn.Dense(m.anchors, m.Components())
	queries, queriesErr := knn.Dense(positions, m.Components())
	if err := cmp.Or(anchorsErr, queriesErr); err != nil || queries.Rows() == 0 {
		return []float64{}, err
	}
	k, d := min(c.Neighbors, anchors.Rows()), m.Columns()
	found, err := knn.Search(ctx, anchors, queries, k, knn.WithSession(c.session))
	if err != nil {
		return nil, err
	}
	_, distances := wrapLists(c.session, found)
	weights, err := c.session.Apply(membershipsOp, tensor.Attrs{"query": true}, distances).Float32s()
	if err != nil {
		return nil, err
	}
	rows := make([]float64, queries.Rows()*d)
	c.host.ParallelFor(queries.Rows(), 64, func(_, start, end int) {
		neighbor := make([]float64, d)
		for i := start; i < end; i++ {
			row, total := rows[i*d:][:d], 0.0
			for at := i * k; at < (i+1)*k; at++ {
				total += float64(weights[at])
				for column, v := range columns.Row(neighbor, m.rows, int(found.Indices[at])) {
					row[column] += float64(weights[at]) * v
				}
			}
			for column := range row {
				row[column] /= total
				if m.settings.Standardize {
					row[column] = m.means[column] + m.deviations[column]*row[column]
				}
			}
		}
	})
	return rows, nil
}
