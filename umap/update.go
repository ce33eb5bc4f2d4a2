package umap

import (
	"cmp"
	"context"
	"fmt"
	"slices"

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
