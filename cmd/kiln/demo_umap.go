package main

import (
	"context"
	"fmt"
	"math/rand/v2"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

// umapDemo maps clusters that no two columns tell apart, and checks that each point's nearest on the map is of its cluster.
func umapDemo(s *tensor.Session) (demoResult, error) {
	const n, columns, clusters, epochs = 2000, 32, 8, 100
	r, values := rand.New(rand.NewPCG(3, 3)), make([]float32, n*columns)
	for i := range values {
		if values[i] = float32(r.NormFloat64()); i%clusters == i/columns%clusters {
			values[i] += 4
		}
	}
	rows, err := knn.Dense(values, columns)
	if err != nil {
		return demoResult{}, err
	}
	ctx := context.Background()
	var positions []float32
	seconds, err := timed(s, func() (err error) {
		positions, err = umap.FitTransform(ctx, rows, umap.WithSession(s), umap.WithEpochs(epochs))
		return err
	})
	if err != nil {
		return demoResult{}, err
	}
	if rows, err = knn.Dense(positions, 2); err != nil {
		return demoResult{}, err
	}
	nearest, err := knn.Graph(ctx, rows, 1, knn.WithSession(s))
	if err != nil {
		return demoResult{}, err
	}
	alike := 0
	for i, j := range nearest.Indices {
		if i%clusters == int(j)%clusters {
			alike++
		}
	}
	return demoResult{
		Name: "umap", Workload: fmt.Sprintf("%d rows of %d columns to a map, in %d epochs", n, columns, epochs),
		Seconds: seconds, Checked: alike >= n*99/100, Check: fmt.Sprintf("%d of the points lie nearest to one of their own cluster", alike),
	}, nil
}
