package umap

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/linalg"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap/internal/forces"
	"github.com/kiln/kiln/umap/internal/gpu"
)

// densitySettings are those of densMAP (Narayan, Berger and Cho, 2021).
type densitySettings struct {
	Weight        float64 `json:"weight"`
	Share         float64 `json:"share"`
	VarianceShift float64 `json:"variance_shift"`
}

// WithDensity makes the fit a densMAP, in which rows that are spread out stay so. In a last share of the
// epochs, the layout also raises the correlation, times a weight, between each row's log radius there and its
// [Model.LocalRadii]. varianceShift is added to the variance of the first. umap-learn's values are 2, 0.3 and 0.1.
//
// The default number of epochs grows by 200. Such a model cannot place other rows.
func WithDensity(weight, share, varianceShift float64) Option {
	return func(c *config) { c.Density = &densitySettings{weight, share, varianceShift} }
}

const leastRadius = 1e-8

// LocalRadii returns, for each row of the fit, the logarithm of its mean squared distance to its neighbours,
// weighted by the graph. It is nil for a model of a graph, and for a network that was loaded.
func (m *Model) LocalRadii() []float64 {
	if m.graph == nil || m.settings.FromGraph {
		return nil
	}
	return localRadii(m.graph, m.neighbors)
}

func localRadii(g *Graph, neighbors *knn.Neighbors) []float64 {
	radii, totals, k := make([]float64, g.rows()), make([]float64, g.rows()), neighbors.K
	for p, j := range neighbors.Indices {
		i := int32(p / k)
		at, found := g.edge(i, j)
		if !found {
			continue
		}
		w, d := float64(g.Weights[at]), float64(neighbors.Distances[p])
		radii[i], totals[i] = radii[i]+w*d*d, totals[i]+w
		if !slices.Contains(neighbors.Indices[int(j)*k:][:k], i) {
			radii[j], totals[j] = radii[j]+w*d*d, totals[j]+w
		}
	}
	for i, total := range totals {
		radii[i] = math.Log(leastRadius + radii[i]/max(total, 1e-300))
	}
	return radii
}

// density finds the gradient of densMAP's correlation.
type density struct {
	*config
	graph  *Graph
	wanted []float64 // the rows' log radii, standardised
	scale  float64   // of the correlation against the sum of the edges' losses

	squares, nearness []float32 // of each edge: its squared length, and the similarity q of that
	totals, radii     []float64 // of each row: Σq, and Σq·square/Σq
	logs              []float64
}

func (f *fit) newDensity() *density {
	g, n := f.graph, f.graph.rows()
	f.reserveWords(len(g.Weights)+4*n, 2)
	d := &density{
		config: f.config, graph: g, wanted: slices.Clone(f.radii),
		squares: make([]float32, len(g.Weights)), nearness: make([]float32, len(g.Weights)),
		totals: make([]float64, n), radii: make([]float64, n), logs: make([]float64, n),
	}
	mean, _, variance := linalg.Covariance(d.wanted, d.wanted)
	for i, r := range d.wanted {
		d.wanted[i] = (r - mean) / max(math.Sqrt(variance), 1e-6)
	}
	for _, w := range g.Weights {
		d.scale += f.Density.Weight * float64(w) / float64(2*n)
	}
	return d
}

// push returns Adam's moments with the density's gradient in them, as if the coming epoch had found it too.
func (d *density) push(positions, moments *tensor.Tensor) *tensor.Tensor {
	y, err := positions.Float32s()
	if err != nil {
		return tensor.Failed(err)
	}
	values, err := moments.Float32s()
	if err != nil {
		return tensor.Failed(err)
	}
	defer moments.Close()
	for at, g := range d.gradient(y) {
		values[at] += (1 - gpu.MeanDecay) / gpu.MeanDecay * g
		values[len(y)+at] += (1 - gpu.SquareDecay) / gpu.SquareDecay * g * g
	}
	return tensor.FromSlice(d.session, values, moments.Shape()...)
}

const densityGrain = 256

// measure finds the radii of some positions.
func (d *density) measure(y []float32) {
	g, axes := d.graph, d.Components
	d.host.ParallelFor(g.rows(), densityGrain, func(_, start, end int) {
		for i := start; i < end; i++ {
			var total, sum float64
			for at := g.Offsets[i]; at < g.Offsets[i+1]; at++ {
				square := 1e-12
				for axis, there := range y[int(g.Columns[at])*axes:][:axes] {
					delta := float64(y[i*axes+axis] - there)
					square += delta * delta
				}
				q := 1 / (1 + d.A*math.Exp(min(d.B*math.Log(square), forces.GreatestExponent)))
				d.squares[at], d.nearness[at] = float32(square), float32(q)
				total, sum = total+q, sum+q*square
			}
			d.totals[i], d.radii[i] = total, leastRadius+sum/total
			d.logs[i] = math.Log(d.radii[i])
		}
	})
}

// gradient returns the force on each coordinate. An edge's is clipped as a pull is, and counts as often as the edge acts.
func (d *density) gradient(y []float32) []float32 {
	d.measure(y)
	g, axes := d.graph, d.Components
	mean, _, variance := linalg.Covariance(d.logs, d.logs)
	variance = max(variance+d.Density.VarianceShift, 1e-12)
	_, _, covariance := linalg.Covariance(d.logs, d.wanted)
	covariance *= float64(len(d.logs)) / float64(len(d.logs)-1) // of a sample
	slopes := d.logs                                            // of the scaled correlation by each log radius, over the row's Σq
	for i, r := range d.logs {
		slopes[i] = d.scale * (d.wanted[i] - covariance*(r-mean)/variance) / math.Sqrt(variance) / d.totals[i]
	}
	gradient := make([]float32, len(y))
	d.host.ParallelFor(g.rows(), densityGrain, func(_, start, end int) {
		for i := start; i < end; i++ {
			for at := g.Offsets[i]; at < g.Offsets[i+1]; at++ {
				j, q := int(g.Columns[at]), float64(d.nearness[at])
				fall := d.B * (1 - q) // of log q, by the logarithm of the square
				bySquare := q * ((1-fall)*(slopes[i]/d.radii[i]+slopes[j]/d.radii[j]) + fall/float64(d.squares[at])*(slopes[i]+slopes[j]))
				limit := forces.Greatest * float64(g.Weights[at])
				for axis, there := range y[j*axes:][:axes] {
					force := 2 * bySquare * float64(y[i*axes+axis]-there)
					gradient[i*axes+axis] += float32(2 * max(-limit, min(force, limit)))
				}
			}
		}
	})
	return gradient
}
