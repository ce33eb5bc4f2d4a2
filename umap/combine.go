package umap

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// combinedTotal is what a row's weights add up to in a fit with the default neighbours. Products of weights are brought back to it.
var combinedTotal = math.Log2(15)

// Intersection returns the graph of what is near in both of two views of the same rows.
func (g *Graph) Intersection(other *Graph) (*Graph, error) {
	return g.combine("Intersection", other, combinedTotal, func() *Graph { return g.intersect(other, 0.5) })
}

// Union returns the graph of what is near in either of two views of the same rows.
func (g *Graph) Union(other *Graph) (*Graph, error) {
	return g.combine("Union", other, 0, func() *Graph {
		return g.merge(other, func(a, b float64) float64 { return a + b - a*b })
	})
}

// Difference returns the graph of what is near in g, and not in another view of the same rows.
func (g *Graph) Difference(other *Graph) (*Graph, error) {
	return g.combine("Difference", other, combinedTotal, func() *Graph {
		const least = 1e-8 // so that a row whose edges are all in the other graph keeps them
		return g.merge(other, func(a, b float64) float64 { return a * max(1-b, least) })
	})
}

func (g *Graph) combine(name string, other *Graph, total float64, merge func() *Graph) (*Graph, error) {
	for _, each := range []*Graph{g, other} {
		if err := each.check(); err != nil {
			return nil, named("Graph."+name, err)
		}
	}
	if g.rows() != other.rows() {
		return nil, named("Graph."+name, fmt.Errorf("got graphs of %d and %d rows, want the same rows: %w", g.rows(), other.rows(), tensor.ErrShape))
	}
	combined := merge()
	combined.prune(math.SmallestNonzeroFloat32)
	combined.restoreConnectivity(total)
	return combined, nil
}

// check accepts a square graph whose columns ascend, with finite weights that are not negative.
func (g *Graph) check() error {
	if g == nil || len(g.Offsets) < 2 {
		return fmt.Errorf("the graph has no rows: %w", knn.ErrTooFewRows)
	}
	offsets := make([]int, len(g.Offsets))
	for i, at := range g.Offsets {
		offsets[i] = int(at)
	}
	if _, err := knn.CSR(offsets, g.Columns, g.Weights, g.rows()); err != nil {
		return fmt.Errorf("the graph: %w", err)
	}
	if slices.ContainsFunc(g.Weights, func(w float32) bool { return w < 0 }) {
		return fmt.Errorf("the graph: got the weight %v, want 0 or more: %w", slices.Min(g.Weights), tensor.ErrArgument)
	}
	return nil
}

// edge returns where the edge from i to j is stored, if there is one.
func (g *Graph) edge(i, j int32) (at int, found bool) {
	at, found = slices.BinarySearch(g.Columns[g.Offsets[i]:g.Offsets[i+1]], j)
	return int(g.Offsets[i]) + at, found
}

// merge returns the graph with the edges of either. An edge that one lacks has the weight 0 there.
func (g *Graph) merge(other *Graph, weigh func(a, b float64) float64) *Graph {
	merged := &Graph{Offsets: make([]int32, len(g.Offsets))}
	for i := range g.rows() {
		for p, q := g.Offsets[i], other.Offsets[i]; p < g.Offsets[i+1] || q < other.Offsets[i+1]; {
			inFirst := q == other.Offsets[i+1] || p < g.Offsets[i+1] && g.Columns[p] <= other.Columns[q]
			inSecond := p == g.Offsets[i+1] || q < other.Offsets[i+1] && other.Columns[q] <= g.Columns[p]
			var column int32
			var a, b float32
			if inFirst {
				column, a, p = g.Columns[p], g.Weights[p], p+1
			}
			if inSecond {
				column, b, q = other.Columns[q], other.Weights[q], q+1
			}
			merged.Columns = append(merged.Columns, column)
			merged.Weights = append(merged.Weights, float32(weigh(float64(a), float64(b))))
		}
		merged.Offsets[i+1] = int32(len(merged.Columns))
	}
	return merged
}

// intersect multiplies weights, and gives the other graph a share of the say. Neither graph
// lists all pairs, so an edge that one lacks counts there as half of its weakest.
func (g *Graph) intersect(other *Graph, share float64) *Graph {
	floor := func(g *Graph) float64 {
		return max(float64(slices.Min(append([]float32{1}, g.Weights...)))/2, 1e-8)
	}
	floorA, floorB := floor(g), floor(other)
	larger := max(share, 1-share)
	return g.merge(other, func(a, b float64) float64 {
		return math.Pow(max(a, floorA), (1-share)/larger) * math.Pow(max(b, floorB), share/larger)
	})
}

// restoreConnectivity has each row of a symmetric graph hold its strongest edge fully, and takes the fuzzy
// union of the two directions. If total is not 0, a row's weights are first raised to the power at which they add up to it.
func (g *Graph) restoreConnectivity(total float64) {
	directed := make([]float64, len(g.Weights))
	for i := range g.rows() {
		weights, row := g.Weights[g.Offsets[i]:g.Offsets[i+1]], directed[g.Offsets[i]:g.Offsets[i+1]]
		if len(row) == 0 {
			continue
		}
		peak := float64(slices.Max(weights))
		for at, w := range weights {
			row[at] = math.Log(float64(w) / peak)
		}
		power := 1.0
		if total > 0 {
			power = powerFor(row, total)
		}
		for at, logarithm := range row {
			row[at] = math.Exp(power * logarithm)
		}
	}
	for i := range int32(g.rows()) {
		for at := g.Offsets[i]; at < g.Offsets[i+1]; at++ {
			a, b := directed[at], 0.0
			if mirror, found := g.edge(g.Columns[at], i); found {
				b = directed[mirror]
			}
			g.Weights[at] = float32(a + b - a*b)
		}
	}
	g.prune(math.SmallestNonzeroFloat32)
}

// powerFor finds p for which Σexp(p·logarithm) is a total, by Newton's method from 0. The sum is convex, so no step overshoots.
func powerFor(logarithms []float64, total float64) (power float64) {
	const steps, tolerance, greatest = 32, 1e-5, 64
	for range steps {
		var sum, slope float64
		for _, x := range logarithms {
			term := math.Exp(power * x)
			sum, slope = sum+term, slope-x*term
		}
		if sum-total < tolerance || slope == 0 || power == greatest {
			break
		}
		power = min(power+(sum-total)/slope, greatest)
	}
	return power
}

// FitGraph lays out a weighted graph, such as scanpy's connectivities or the [Graph.Union] of two fits'. Weights may
// have any scale. An edge has the greater weight of its two directions, and one from a row to itself is ignored.
//
// It takes the options of the layout. The model has no rows, so it cannot place others.
func FitGraph(ctx context.Context, graph *Graph, options ...Option) (*Model, error) {
	m, err := fitGraph(ctx, graph, options)
	return m, named("FitGraph", err)
}

func fitGraph(ctx context.Context, graph *Graph, options []Option) (*Model, error) {
	if err := graph.check(); err != nil {
		return nil, err
	}
	// The start sees the rows as distances of which none is known.
	rows, err := knn.CSR(make([]int, len(graph.Offsets)), nil, nil, graph.rows())
	if err != nil {
		return nil, err
	}
	return fitModel(ctx, rows, defaults, nil, append(slices.Clip(options), func(c *config) {
		c.Metric, c.FromGraph, c.given = knn.Precomputed, true, graph
		if c.Parametric || c.Standardize || c.Density != nil || c.Init == PCA || c.labels != nil || c.targets != nil || c.known != nil {
			c.invalid = "a network, standardising, density, the PCA start, supervision and known neighbours need rows, and not only a graph"
		}
	}))
}

// adoptGraph takes the place of the search.
func (f *fit) adoptGraph(rows *knn.Matrix) {
	f.reserveWords(len(f.given.Weights), 8)
	f.rows, f.copies = rows, noCopies(rows.Rows())
	f.firsts = f.copies.rows
	g := f.given.merge(f.given.transposed(), math.Max)
	for i := range int32(g.rows()) {
		if at, found := g.edge(i, i); found {
			g.Weights[at] = 0
		}
	}
	if g.strongest() > 1 {
		scaleTo(g.Weights, 1)
	}
	g.prune(max(g.strongest()/float32(f.pruningEpochs()), math.SmallestNonzeroFloat32))
	f.graph, f.model.neighbors = g, &knn.Neighbors{}
	f.findComponents()
}

func (g *Graph) transposed() *Graph {
	t := &Graph{make([]int32, len(g.Offsets)), make([]int32, len(g.Columns)), make([]float32, len(g.Weights))}
	for _, j := range g.Columns {
		t.Offsets[j+1]++
	}
	for i := range g.rows() {
		t.Offsets[i+1] += t.Offsets[i]
	}
	next := slices.Clone(t.Offsets)
	for i := range g.rows() {
		for at := g.Offsets[i]; at < g.Offsets[i+1]; at++ {
			j := g.Columns[at]
			t.Columns[next[j]], t.Weights[next[j]] = int32(i), g.Weights[at]
			next[j]++
		}
	}
	return t
}
