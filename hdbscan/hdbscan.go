// Package hdbscan finds clusters of any shape and density, and leaves the rows between them as noise
// (Campello, Moulavi and Sander, 2013). Its parameters and defaults are those of scikit-learn's HDBSCAN.
//
// The result is the same on any number of threads. [knn.NewSpanningTree] says where it is exact.
//
// Errors wrap [ErrFormat], [knn.ErrTooFewRows], [tensor.ErrShape], [tensor.ErrArgument], or the error of a context.
package hdbscan

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// Noise is the label of a row that is in no cluster.
const Noise = -1

// Options are the settings of [Fit]. The zero value has the defaults.
type Options struct {
	// MinClusterSize is the fewest rows in a cluster, from 2. The default is 5.
	MinClusterSize int
	// MinSamples is the size of the neighbourhood that gives a row its density, which counts the row
	// itself. More leaves more rows as noise. The default is MinClusterSize.
	MinSamples int
	// MaxClusterSize, unless it is 0, has a larger cluster give way to its parts. Epsilon may join them again.
	MaxClusterSize int
	// Epsilon keeps clusters whole that would part only below this distance.
	Epsilon float64
	// Leaves chooses the finest clusters, and not those that last longest.
	Leaves bool
	// AllowSingleCluster lets all the rows be one cluster. Otherwise rows that never part in two are all noise.
	AllowSingleCluster bool
}

// Model is a clustering, with its own copy of the rows. It never changes and is safe for concurrent use,
// so the slices that its methods return must not be changed either.
type Model struct {
	index         *knn.Index
	minSamples    int
	labels        []int32
	probabilities []float32
	core          []float32
	departures    []float32 // the distance at which each row falls out of the hierarchy
	// For each cluster, the greatest distance at which a row is in it, and the one from which its probability is 1.
	reaches, peaks []float32
}

// Fit clusters some rows. The search takes a metric, a session, and the other options of [knn.Graph].
func Fit(ctx context.Context, rows *knn.Matrix, o Options, search ...knn.Option) (*Model, error) {
	m, err := fit(ctx, rows, o, search)
	return m, named("Fit", err)
}

func fit(ctx context.Context, rows *knn.Matrix, o Options, search []knn.Option) (*Model, error) {
	o.MinClusterSize = cmp.Or(o.MinClusterSize, 5)
	o.MinSamples = cmp.Or(o.MinSamples, o.MinClusterSize)
	if err := o.check(rows); err != nil {
		return nil, err
	}
	tree, err := knn.NewSpanningTree(ctx, rows, o.MinSamples-1, search...)
	if err != nil {
		return nil, err
	}
	index, err := knn.IndexFromNeighbors(rows, tree.Neighbors, search...)
	if err != nil {
		return nil, err
	}
	h := condense(tree.Edges, o.MinClusterSize)
	m := &Model{index: index, minSamples: o.MinSamples, core: tree.Core, departures: h.departures}
	m.label(h, h.choose(o), o.Epsilon)
	return m, nil
}

func (o Options) check(rows *knn.Matrix) error {
	switch {
	case rows == nil:
		return fmt.Errorf("the rows are nil: %w", tensor.ErrArgument)
	case o.MinClusterSize < 2:
		return fmt.Errorf("min cluster size: got %d, want 2 or more: %w", o.MinClusterSize, tensor.ErrArgument)
	case o.MinSamples < 1:
		return fmt.Errorf("min samples: got %d, want 1 or more: %w", o.MinSamples, tensor.ErrArgument)
	case o.MaxClusterSize < 0:
		return fmt.Errorf("max cluster size: got %d, want 0 or more: %w", o.MaxClusterSize, tensor.ErrArgument)
	case !(o.Epsilon >= 0 && o.Epsilon <= math.MaxFloat32):
		return fmt.Errorf("epsilon: got %v, want a finite distance from 0: %w", o.Epsilon, tensor.ErrArgument)
	case rows.Rows() < max(o.MinSamples, 2):
		return fmt.Errorf("got %d rows, want at least 2 and min samples, which is %d: %w", rows.Rows(), o.MinSamples, knn.ErrTooFewRows)
	}
	return nil
}

// label numbers the chosen clusters, and puts each row in the one that it was in.
func (m *Model) label(h *hierarchy, chosen []int32, epsilon float64) {
	labels := slices.Repeat([]int32{Noise}, len(h.clusters))
	for label, at := range chosen {
		c := h.clusters[at]
		if at == 0 { // the root has no birth
			c.birth = cmp.Or(float32(epsilon), c.death)
		}
		labels[at], m.reaches, m.peaks = int32(label), append(m.reaches, c.birth), append(m.peaks, c.death)
	}
	for at, c := range h.clusters {
		if labels[at] == Noise {
			labels[at] = labels[c.parent]
		}
	}
	m.labels, m.probabilities = make([]int32, len(h.homes)), make([]float32, len(h.homes))
	for i, home := range h.homes {
		m.labels[i], m.probabilities[i] = m.membership(labels[home], h.departures[i])
	}
}

// membership returns the label and probability of a row that hangs on a cluster at a distance.
func (m *Model) membership(label int32, distance float32) (int32, float32) {
	switch {
	case label == Noise || distance > m.reaches[label]:
		return Noise, 0
	case distance <= m.peaks[label]:
		return label, 1
	}
	return label, m.peaks[label] / distance
}

// Labels returns each row's cluster, or [Noise]. Clusters are numbered from 0, the largest first.
func (m *Model) Labels() []int32 { return m.labels }

// Probabilities returns how firmly each row is in its cluster, from 1 at the cluster's densest to 0 for noise.
func (m *Model) Probabilities() []float32 { return m.probabilities }

// Clusters returns how many there are, which may be 0.
func (m *Model) Clusters() int { return len(m.reaches) }

// Neighbors returns the lists of the fit's search, which say whether it was exact.
func (m *Model) Neighbors() *knn.Neighbors { return m.index.Neighbors() }

// Predict returns the label and probability that each of some rows would have if it joined the
// fit and changed no cluster. A row of the fit gets its own. The search takes the options of [knn.Index.Query].
func (m *Model) Predict(ctx context.Context, rows *knn.Matrix, search ...knn.Option) (labels []int32, probabilities []float32, err error) {
	if m == nil || m.index == nil {
		return nil, nil, named("Predict", errNotFitted)
	}
	k := min(2*m.minSamples, len(m.labels))
	found, err := m.index.Query(ctx, rows, k, search...)
	if err != nil {
		return nil, nil, named("Predict", err)
	}
	labels, probabilities = make([]int32, rows.Rows()), make([]float32, rows.Rows())
	for i := range labels {
		neighbors, distances := found.Indices[i*k:][:k], found.Distances[i*k:][:k]
		if distances[0] == 0 {
			labels[i], probabilities[i] = m.labels[neighbors[0]], m.probabilities[neighbors[0]]
			continue
		}
		core, nearest, least := distances[max(m.minSamples-2, 0)], neighbors[0], float32(math.Inf(1))
		for at, j := range neighbors {
			if reach := max(distances[at], core, m.core[j]); reach < least {
				nearest, least = j, reach
			}
		}
		labels[i], probabilities[i] = m.membership(m.labels[nearest], max(least, m.departures[nearest]))
	}
	return labels, probabilities, nil
}

var errNotFitted = fmt.Errorf("the model has not been fitted: %w", tensor.ErrArgument)

func named(function string, err error) error { return fault.In("hdbscan."+function, err) }
