package umap

import (
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/knn"
)

// Rows that have nothing in common are all at one distance, and which of them a list holds is
// an accident of their order. So no edge is that long, and a row that is left with none stands apart.

// disconnection returns the distance from which rows have no edge.
func (s *settings) disconnection() float32 {
	const rounding = 1e-5
	switch {
	case s.Disconnection > 0:
		return float32(s.Disconnection)
	case s.Metric == knn.Cosine, s.Metric == knn.Correlation, s.Metric == knn.Hellinger:
		return 1 - rounding
	case s.Metric == knn.Jaccard, s.Metric == knn.Hamming, s.Metric == knn.Dice, s.Metric == knn.SokalSneath:
		return 1
	}
	return float32(math.Inf(1))
}

// ceilingOf returns the greatest of some dense precomputed distances if many pairs are at it, and otherwise 0.
func ceilingOf(distances *knn.Matrix) float64 {
	if distances.IsSparse() {
		return 0
	}
	var greatest float32
	count := 0
	for i := range distances.Rows() {
		for _, d := range distances.Row(i, nil) {
			if d > greatest {
				greatest, count = d, 0
			}
			if d == greatest {
				count++
			}
		}
	}
	if count <= distances.Rows() {
		return 0
	}
	return float64(greatest)
}

// connected returns the rows that have an edge.
func (f *fit) connected() (rows []int32) {
	for i := range f.rows.Rows() {
		if f.onDevice != nil || f.graph.Offsets[i+1] > f.graph.Offsets[i] {
			rows = append(rows, int32(i))
		}
	}
	return rows
}

// isolated returns the rows, of all, whose fitted row has no edge.
func (f *fit) isolated() (rows []int32) {
	for i, fitted := range f.copies.fitted {
		if f.graph.rows() > 1 && f.graph.Offsets[fitted+1] == f.graph.Offsets[fitted] {
			rows = append(rows, int32(i))
		}
	}
	return rows
}

// only returns the fit of some ascending rows, which no edge leaves.
func (f *fit) only(rows []int32) *fit {
	if len(rows) == f.rows.Rows() {
		return f
	}
	places := make([]int32, f.rows.Rows())
	for place, i := range rows {
		places[i] = int32(place)
	}
	graph := f.graph.part(f.session.Threads(), rows, places)
	part := &fit{
		config: f.config, model: f.model, rows: f.rows.Select(rows), copies: copies{rows: gather(f.copies.rows, 1, rows)},
		graph: &graph, components: graph.components(),
	}
	if f.radii != nil {
		part.radii = gather(f.radii, 1, rows)
	}
	if f.ownLabels != nil {
		part.ownLabels = gather(f.ownLabels, 1, rows)
	}
	return part
}

// extent is the least value on each axis, and then the greatest, of the rows that have edges.
type extent []float32

func extentOf(positions []float32, axes int) extent {
	if len(positions) == 0 {
		return make(extent, 2*axes)
	}
	e := slices.Concat(positions[:axes], positions[:axes])
	for at, v := range positions {
		axis := at % axes
		e[axis], e[axes+axis] = min(e[axis], v), max(e[axes+axis], v)
	}
	return e
}

// beside puts a row, by its hash, somewhere in a band beyond the end of the first axis.
func (e extent) beside(position []float32, hash uint64) {
	const gap, width, leastSide = 0.25, 0.15, 10
	r := rand.New(rand.NewPCG(hash, 0))
	for axis := range position {
		low, high := e[axis], e[len(position)+axis]
		side := max(high-low, leastSide)
		position[axis] = low + side*r.Float32()
		if axis == 0 {
			position[axis] = high + side*(gap+width*r.Float32())
		}
	}
}
