package umap

import (
	"sync"

	"github.com/kiln/kiln/internal/columns"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// Model is a fitted embedding. It shares no memory with the arguments of its fit, never changes and is
// safe for concurrent use, so the slices that its methods return must not be changed either.
type Model struct {
	settings          settings
	means, deviations []float64 // of the columns that it was fitted to
	sparse            bool

	// What a fit found, in terms of all its rows. A parametric model that was loaded has none of it.
	embedding  []float32
	neighbors  *knn.Neighbors
	graph      *Graph
	components int
	isolated   []int32
	warnings   []string

	// A classic model has its distinct rows and their positions.
	rowless bool // unless this is set
	rows    *knn.Matrix
	index   *knn.Index // nil for a single row
	anchors []float32
	extent  extent
	setMu   sync.Mutex
	set     *rowSet

	// A parametric model has a network.
	layers, decoder map[string]tensor.Array
	encoder         nn.Layer // the caller's own, of whose parameters the layers are a copy
	encoderSession  *tensor.Session
	losses          []float64
}

// Embedding returns the position of each row of the fit, in row-major order. A
// parametric model's file does not hold it, nor the graph or the neighbours.
func (m *Model) Embedding() []float32 { return m.embedding }

// Components returns the dimensions of a position.
func (m *Model) Components() int { return m.settings.Components }

// Columns returns the number of values in a row.
func (m *Model) Columns() int { return len(m.means) }

// ColumnNames returns those of [WithColumnNames], or nil.
func (m *Model) ColumnNames() []string { return m.settings.Names }

// ColumnMeans returns the mean of each column of the first fit, with which missing values can be filled.
func (m *Model) ColumnMeans() []float64 { return m.means }

// Metric returns the distance between rows.
func (m *Model) Metric() knn.Metric { return m.settings.Metric }

// Curve returns the a and b of the similarity 1/(1 + a·d²ᵇ) between positions.
func (m *Model) Curve() (a, b float64) { return m.settings.A, m.settings.B }

// Neighbors returns the nearest other distinct rows to each row of the fit. Of equal rows, the first is listed.
func (m *Model) Neighbors() *knn.Neighbors { return m.neighbors }

// Graph returns the fuzzy graph of all the fit's rows, in which equal rows are each other's nearest.
func (m *Model) Graph() *Graph { return m.graph }

// ConnectedComponents returns how many parts of the graph have no edge between them.
// Where parts lie in the embedding says little about how far apart they are.
func (m *Model) ConnectedComponents() int { return m.components }

// IsolatedRows returns the rows that have no edge to a different row, as when they are beyond the
// [WithDisconnectionDistance] of all. A classic model puts those, and new rows like them, in a band beside the map.
func (m *Model) IsolatedRows() []int32 { return m.isolated }

// Warnings says where the fit could not do as it was asked, and what it did.
func (m *Model) Warnings() []string { return m.warnings }

// IsParametric reports whether the model is a network.
func (m *Model) IsParametric() bool { return m.settings.Parametric }

// IsFromGraph reports whether [FitGraph] made the model.
func (m *Model) IsFromGraph() bool { return m.settings.FromGraph }

// Losses returns a network's mean loss in each epoch of its training so far: about the distance from
// a row's position to its target, as a share of the map's radius.
func (m *Model) Losses() []float64 { return m.losses }

// standardized returns rows as the search for neighbours sees them.
func (m *Model) standardized(c *tensor.Call, rows *knn.Matrix, wide bool) (*knn.Matrix, error) {
	if !m.settings.Standardize {
		return rows, nil
	}
	return scaled(c, columns.Standard(m.means, m.deviations, m.sparse), rows, wide)
}

// scaled returns a copy of some rows, which counts against the memory limit.
func scaled(c *tensor.Call, scaling columns.Scaling, rows *knn.Matrix, wide bool) (*knn.Matrix, error) {
	c.Reserve(scaling.Bytes(rows, wide))
	return scaling.Apply(rows, wide, c.Threads())
}

// rowSet returns the set of the fit's rows, which the first transform makes.
func (m *Model) rowSet(c *tensor.Call) *rowSet {
	m.setMu.Lock()
	defer m.setMu.Unlock()
	if m.set == nil {
		m.set, _ = newRowSet(c, m.rows)
	}
	return m.set
}
