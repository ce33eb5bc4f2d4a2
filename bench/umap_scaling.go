package main

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"time"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

const clusterColumns = 50

// clusters returns rows, in random order, from 30 Gaussian clusters of rank 10, with a little noise.
func clusters(n int) []float32 {
	const count, rank = 30, 10
	r := rand.New(rand.NewPCG(1, 1))
	var bases [count][1 + rank][clusterColumns]float64 // a centre, and then directions
	for c := range bases {
		for d := range bases[c] {
			for j := range clusterColumns {
				bases[c][d][j] = r.NormFloat64() * map[bool]float64{true: 3, false: 1 / math.Sqrt(rank)}[d == 0]
			}
		}
	}
	values := make([]float32, 0, n*clusterColumns)
	for range n {
		basis := &bases[r.IntN(count)]
		row := basis[0]
		for d := 1; d <= rank; d++ {
			z := r.NormFloat64()
			for j := range row {
				row[j] += z * basis[d][j]
			}
		}
		for _, v := range row {
			values = append(values, float32(v+0.05*r.NormFloat64()))
		}
	}
	return values
}

// measureScaling fits a million rows, between two fits of a tenth of them.
func (f *fashion) measureScaling(ctx context.Context) error {
	const n = 1000000
	values := clusters(n)
	var large *umap.Model
	var seconds [3]float64
	for i, rows := range []int{n / 10, n, n / 10} {
		start := time.Now()
		model, err := f.fit(ctx, values[:rows*clusterColumns], clusterColumns)
		if err != nil {
			return err
		}
		if seconds[i] = time.Since(start).Seconds(); rows == n {
			large = model
		}
	}
	rows, err := knn.Dense(values, clusterColumns)
	path := filepath.Join(f.scratch, "clusters.npy")
	if err := errors.Join(err, npy.WriteFile(path, tensor.ArrayOf(values, n, clusterColumns))); err != nil {
		return err
	}
	recall, recallErr := f.recall(ctx, rows, large.Neighbors().Indices, large.Neighbors().K)
	peak, peakErr := f.commandMemory(ctx, "umap", "fit", path, "-o", filepath.Join(f.scratch, "positions.npy"))
	if err := errors.Join(recallErr, peakErr); err != nil {
		return err
	}
	const name = scalingCase
	return errors.Join(f.report.addFigure(name, seconds[1], "s"), f.report.addFigure(name+", over that of 100,000", 2*seconds[1]/(seconds[0]+seconds[2]), "×"),
		f.report.addFigure(name+", recall", 100*recall, "%"), f.report.addFigure(name+", peak resident memory", peak/1e6, "MB"))
}
