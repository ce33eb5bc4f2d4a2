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

// InverseTransform returns a row, in row-major order, for each of some positions: the weighted mean of the
// rows that lie nearest to it, or what a network's decoder makes of it. It takes [WithSession].
//
// A classic model needs a Euclidean map of dense rows whose mean is a row too, as that of sets or of angles is not.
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
	if m.decoder == nil {
		if err := m.checkBlends(); err != nil {
			return nil, err
		}
	}
	err = m.use(ctx, options, func(c *config) (err error) {
		c.reserveWords(len(positions)/m.Components(), 3*m.Columns())
		if m.decoder != nil {
			rows, err = m.decode(c, positions)
		} else {
			rows, err = m.blend(ctx, c, positions)
		}
		return err
	})
	return rows, err
}

func (m *Model) checkBlends() error {
	switch {
	case m.IsParametric():
		return fmt.Errorf("the network was fitted without a decoder: %w", tensor.ErrArgument)
	case m.sparse || m.settings.Density != nil || m.settings.Output != "" || m.Metric() == knn.Haversine || slices.Contains(setMetrics, m.Metric()):
		return fmt.Errorf("there is no inverse for sparse rows, sets, angles, densMAP or another output metric: %w", tensor.ErrArgument)
	}
	return m.checkHoldsRows()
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
