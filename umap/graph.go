package umap

import (
	"cmp"
	"context"
	"math"

	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// Graph is the symmetric fuzzy graph of a fit, in compressed sparse row form. Row i
// has edges to Columns[Offsets[i]:Offsets[i+1]], which ascend, with weights above 0 and up to 1.
type Graph struct {
	Offsets []int32
	Columns []int32
	Weights []float32
}

func (g *Graph) rows() int { return len(g.Offsets) - 1 }

// graphTensors is a [Graph] where the session keeps it.
type graphTensors struct{ offsets, columns, weights *tensor.Tensor }

func graphTensorsOf(outputs []*tensor.Tensor, err error) graphTensors {
	if err != nil {
		return graphTensors{tensor.Failed(err), tensor.Failed(err), tensor.Failed(err)}
	}
	return graphTensors{outputs[0], outputs[1], outputs[2]}
}

func (g *Graph) on(s *tensor.Session) graphTensors {
	return graphTensors{s.FromArray(vector(g.Offsets)), s.FromArray(vector(g.Columns)), s.FromArray(vector(g.Weights))}
}

func (g graphTensors) close() {
	g.offsets.Close()
	g.columns.Close()
	g.weights.Close()
}

func (c *config) download(g graphTensors) (*Graph, error) {
	c.reserveWords(max(g.columns.Len(), 0), 2)
	offsets, offsetsErr := g.offsets.Int32s()
	columns, columnsErr := g.columns.Int32s()
	weights, weightsErr := g.weights.Float32s()
	return &Graph{offsets, columns, weights}, cmp.Or(offsetsErr, columnsErr, weightsErr)
}

// wrapLists returns the indices and distances of some neighbours.
func wrapLists(s *tensor.Session, neighbors *knn.Neighbors) (indices, distances *tensor.Tensor) {
	n := len(neighbors.Indices) / neighbors.K
	return tensor.Wrap(s, neighbors.Indices, n, neighbors.K), tensor.Wrap(s, neighbors.Distances, n, neighbors.K)
}

// memberships is 0 for the neighbours that are too far.
func (c *config) memberships(s *tensor.Session, distances *tensor.Tensor, query bool) *tensor.Tensor {
	memberships := s.Apply(membershipsOp, tensor.Attrs{"local_connectivity": c.LocalConnectivity, "query": query}, distances)
	if limit := float64(c.disconnection()); !math.IsInf(limit, 1) {
		return s.Where(s.Less(distances, s.Full(nil, tensor.Float32, limit)), memberships, s.Zeros(nil, tensor.Float32))
	}
	return memberships
}

// fuzzyUnion returns the symmetric graph of some lists of neighbours.
func (c *config) fuzzyUnion(indices, distances *tensor.Tensor) graphTensors {
	s := c.session.Scope()
	defer s.Close()
	return graphTensorsOf(c.session.Run(fuzzyGraphOp, tensor.Attrs{"mix": c.MixRatio}, indices, c.memberships(s, distances, false)))
}

// fuzzyGraph is fuzzyUnion on the host, supervised, and without the edges that would never act in so many epochs.
func (c *config) fuzzyGraph(ctx context.Context, indices, distances *tensor.Tensor, labels []int32, epochs int) (*Graph, error) {
	union := c.fuzzyUnion(indices, distances)
	defer union.close()
	g, err := c.download(union)
	if err != nil {
		return nil, err
	}
	if labels != nil {
		c.supervise(g, labels)
	}
	if c.targets != nil {
		g, err = c.followTargets(ctx, g)
		if err != nil {
			return nil, err
		}
	}
	g.prune(max(g.strongest()/float32(epochs), math.SmallestNonzeroFloat32))
	return g, nil
}

// connectOnDevice is fuzzyGraph for a graph that stays on a GPU. It also reports whether that is connected.
func (c *config) connectOnDevice(indices, distances *tensor.Tensor, epochs int) (_ graphTensors, connected bool, err error) {
	s, union := c.session, c.fuzzyUnion(indices, distances)
	defer union.close()
	least := s.Maximum(s.Scale(s.Max(union.weights), 1/float64(epochs)), s.Full(nil, tensor.Float32, 0x1p-126))
	g := graphTensorsOf(s.Run(pruneOp, nil, union.offsets, union.columns, union.weights, least))
	last, err := s.Max(s.Apply(componentsOp, nil, g.offsets, g.columns)).Int32s()
	return g, err == nil && last[0] == 0, err
}

func (g *Graph) strongest() (w float32) {
	for _, weight := range g.Weights {
		if weight > w {
			w = weight
		}
	}
	return w
}

// prune drops the edges below a weight.
func (g *Graph) prune(least float32) {
	var kept, at int32
	for i := range g.rows() {
		for ; at < g.Offsets[i+1]; at++ {
			if g.Weights[at] >= least {
				g.Columns[kept], g.Weights[kept] = g.Columns[at], g.Weights[at]
				kept++
			}
		}
		g.Offsets[i+1] = kept
	}
	g.Columns, g.Weights = g.Columns[:kept], g.Weights[:kept]
}

// components returns the rows of each connected component, in breadth-first order.
func (g *Graph) components() (components [][]int32) {
	seen, order := make([]bool, g.rows()), make([]int32, 0, g.rows())
	for root := range seen {
		if seen[root] {
			continue
		}
		first := len(order)
		seen[root], order = true, append(order, int32(root))
		for next := first; next < len(order); next++ {
			for _, j := range g.Columns[g.Offsets[order[next]]:g.Offsets[order[next]+1]] {
				if !seen[j] {
					seen[j], order = true, append(order, j)
				}
			}
		}
		components = append(components, order[first:len(order):len(order)])
	}
	return components
}

// part returns the graph of one component, whose rows have the given places in it.
func (g *Graph) part(threads int, rows, places []int32) Graph {
	const grain = 1024
	offsets := make([]int32, len(rows)+1)
	for at, i := range rows {
		offsets[at+1] = offsets[at] + g.Offsets[i+1] - g.Offsets[i]
	}
	edges := offsets[len(rows)]
	p := Graph{offsets, make([]int32, edges), make([]float32, edges)}
	_ = par.For(nil, threads, len(rows), grain, func(_, start, end int) {
		for at := start; at < end; at++ {
			from, to := g.Offsets[rows[at]], g.Offsets[rows[at]+1]
			copy(p.Weights[offsets[at]:], g.Weights[from:to])
			for e, j := range g.Columns[from:to] {
				p.Columns[int(offsets[at])+e] = places[j]
			}
		}
	})
	return p
}
