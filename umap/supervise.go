package umap

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// WithLabels supervises the fit with a class for each row, or -1 where it is unknown.
func WithLabels(labels []int32) Option { return func(c *config) { c.labels = labels } }

// WithLabelDistances says how far apart the classes of [WithLabels] are, as grades or counts may be:
// a symmetric square in row-major order. By default any two are at 1.
func WithLabelDistances(distances []float32) Option {
	return func(c *config) { c.labelDistances = distances }
}

// WithTargets supervises the fit with continuous values, a row of them for each row. The fit's graph is
// intersected with theirs, which has so many neighbours, or for 0 as many as the fit.
func WithTargets(values *knn.Matrix, metric knn.Metric, neighbors int) Option {
	return func(c *config) { c.targets = &targets{values, metric, neighbors} }
}

// WithTargetWeight sets how much labels or targets count, from 0 to 1. The default is 0.5.
func WithTargetWeight(weight float64) Option { return func(c *config) { c.TargetWeight = weight } }

type targets struct {
	values    *knn.Matrix
	metric    knn.Metric
	neighbors int
}

// classes returns the side of the labels' distances.
func (c *config) classes() int { return int(math.Sqrt(float64(len(c.labelDistances)))) }

func (c *config) checkSupervision(n int) error {
	switch t, classes := c.targets, c.classes(); {
	case c.labels != nil && len(c.labels) != n:
		return fmt.Errorf("labels: got %d for %d rows: %w", len(c.labels), n, tensor.ErrShape)
	case slices.ContainsFunc(c.labels, func(label int32) bool { return label < -1 }):
		return fmt.Errorf("labels: got %d, want a class from 0, or -1: %w", slices.Min(c.labels), tensor.ErrArgument)
	case c.labelDistances != nil && (c.labels == nil || classes*classes != len(c.labelDistances) || int(slices.Max(c.labels)) >= classes):
		return fmt.Errorf("label distances: got %d, want a square with a row for each class of the labels: %w", len(c.labelDistances), tensor.ErrShape)
	case !finite(c.labelDistances) || slices.ContainsFunc(c.labelDistances, func(d float32) bool { return d < 0 }):
		return fmt.Errorf("label distances: want finite ones from 0: %w", tensor.ErrArgument)
	case t != nil && (t.values == nil || t.values.Rows() != n):
		return fmt.Errorf("targets: want a row for each of the %d rows: %w", n, tensor.ErrShape)
	case t != nil && (t.neighbors < 0 || t.neighbors == 1):
		return fmt.Errorf("the targets' neighbors: got %d, want 0, or 2 or more: %w", t.neighbors, tensor.ErrArgument)
	}
	return nil
}

// labelDistance returns how far apart two known classes are.
func (c *config) labelDistance(a, b int32) float64 {
	switch {
	case a == b:
		return 0
	case c.labelDistances == nil:
		return 1
	}
	return float64(c.labelDistances[int(min(a, b))*c.classes()+int(max(a, b))])
}

// supervise weakens the edges between classes, and then has each row hold its
// strongest edge fully again. It works on logarithms, since a target weight near 1
// takes a row with no neighbour of its class below the range of any float.
func (c *config) supervise(g *Graph, labels []int32) {
	logWeight := func(i int, at int32) float64 {
		a, b, w := labels[i], labels[g.Columns[at]], math.Log(float64(g.Weights[at]))
		if a < 0 || b < 0 {
			return w - 1
		}
		if d := c.labelDistance(a, b); d > 0 {
			return w - 2.5*d/(1-c.TargetWeight)
		}
		return w
	}
	peaks := slices.Repeat([]float64{-math.MaxFloat64}, g.rows())
	for i := range peaks {
		for at := g.Offsets[i]; at < g.Offsets[i+1]; at++ {
			peaks[i] = max(peaks[i], logWeight(i, at))
		}
	}
	for i := range peaks {
		for at := g.Offsets[i]; at < g.Offsets[i+1]; at++ {
			w := logWeight(i, at)
			a, b := math.Exp(w-peaks[i]), math.Exp(w-peaks[g.Columns[at]])
			g.Weights[at] = float32(a + b - a*b)
		}
	}
}

// followTargets returns the intersection of a graph of all the rows with that of their targets.
func (c *config) followTargets(ctx context.Context, g *Graph) (*Graph, error) {
	t := c.targets
	k := min(cmp.Or(t.neighbors, c.Neighbors), g.rows()) - 1
	found, err := knn.Graph(ctx, t.values, k, knn.WithSession(c.session.Unscoped()), knn.WithMetric(t.metric), knn.WithSeed(c.Seed))
	if err != nil {
		return nil, fmt.Errorf("targets: %w", err)
	}
	plain := config{settings: defaults, session: c.session, host: c.host}
	union := plain.fuzzyUnion(wrapLists(c.session, found))
	defer union.close()
	theirs, err := c.download(union)
	if err != nil {
		return nil, err
	}
	c.reserveWords(len(g.Weights)+len(theirs.Weights), 4)
	g = g.intersect(theirs, c.TargetWeight)
	g.restoreConnectivity(0)
	return g, nil
}

// gatherClasses moves each labelled row's start towards the mean of its class, by a share that grows with the target weight.
// Classes that barely touch take up the graph's first eigenvectors, which then draw each out into a strip that would tear.
func (f *fit) gatherClasses(s *tensor.Session, start *tensor.Tensor) *tensor.Tensor {
	y, err := start.Float32s()
	if err != nil {
		return tensor.Failed(err)
	}
	members, axes := map[int32][]int{}, f.Components
	for i, label := range f.ownLabels {
		members[label] = append(members[label], i)
	}
	delete(members, -1)
	share := float32(min(1.5*f.TargetWeight, 0.9))
	for _, rows := range members {
		for axis := range axes {
			var mean float64
			for _, i := range rows {
				mean += float64(y[i*axes+axis]) / float64(len(rows))
			}
			for _, i := range rows {
				y[i*axes+axis] += share * (float32(mean) - y[i*axes+axis])
			}
		}
	}
	return tensor.FromSlice(s, y, start.Shape()...)
}
