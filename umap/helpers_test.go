package umap_test

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/umap"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fit fits on the CPU, and checks that every position is finite.
func fit(t *testing.T, rows *knn.Matrix, options ...umap.Option) *umap.Model {
	t.Helper()
	m, err := umap.Fit(t.Context(), rows, append([]umap.Option{umap.WithSession(optest.Session(t))}, options...)...)
	if err != nil {
		t.Fatal(err)
	}
	wantFinite(t, m.Embedding(), rows.Rows()*m.Components())
	return m
}

func transform(t *testing.T, m *umap.Model, rows *knn.Matrix) []float32 {
	t.Helper()
	positions, err := m.Transform(t.Context(), rows, umap.WithSession(optest.Session(t)))
	if err != nil {
		t.Fatal(err)
	}
	wantFinite(t, positions, rows.Rows()*m.Components())
	return positions
}

func wantFinite(t *testing.T, values []float32, n int) {
	t.Helper()
	if len(values) != n || slices.ContainsFunc(values, func(v float32) bool { return !(math.Abs(float64(v)) <= math.MaxFloat32) }) {
		t.Fatalf("got %d values, from %v, want %d finite ones", len(values), values[:min(len(values), 8)], n)
	}
}

// blobs returns rows of 6 columns, a third of them zero, around some centres, and which each is near.
func blobs(seed uint64, n, centres int) (values []float32, labels []int32) {
	r := rand.New(rand.NewPCG(seed, 1))
	for i := range n {
		centre := rand.New(rand.NewPCG(uint64(i%centres), 2))
		for j := range 6 {
			v := float32(30*centre.NormFloat64() + r.NormFloat64())
			values = append(values, v*float32(min((i%centres+j)%3, 1)))
		}
		labels = append(labels, int32(i%centres))
	}
	return values, labels
}

func blobRows(seed uint64, n, centres int) *knn.Matrix {
	values, _ := blobs(seed, n, centres)
	return must(knn.Dense(values, 6))
}

func sparseOf(m *knn.Matrix) *knn.Matrix {
	offsets, indices, values := []int{0}, []int32{}, []float32{}
	for i := range m.Rows() {
		for j, v := range m.Row(i, nil) {
			if v != 0 {
				indices, values = append(indices, int32(j)), append(values, v)
			}
		}
		offsets = append(offsets, len(values))
	}
	return must(knn.CSR(offsets, indices, values, m.Columns()))
}

func realTable(t *testing.T, name, label string) (*knn.Matrix, []int32) {
	t.Helper()
	if testing.Short() {
		t.Skip("fits a real table")
	}
	read := must(table.ReadFile(testenv.Shared(t, "data/tables/"+name), table.Options{Text: []string{label}}))
	classes := slices.Compact(slices.Sorted(slices.Values(read.Text[0].Cells)))
	labels := make([]int32, read.Rows)
	for i, cell := range read.Text[0].Cells {
		labels[i] = int32(slices.Index(classes, cell))
	}
	return must(knn.Dense(read.Values, read.Columns)), labels
}

// vote returns the share of rows whose neighbours' commonest label is their own.
func vote(neighbors *knn.Neighbors, theirs, own []int32) (share float64) {
	for i, label := range own {
		counts := make([]int, slices.Max(theirs)+1)
		for _, j := range neighbors.Indices[i*neighbors.K:][:neighbors.K] {
			counts[theirs[j]]++
		}
		if slices.Index(counts, slices.Max(counts)) == int(label) {
			share += 1 / float64(len(own))
		}
	}
	return share
}

func accuracy(t *testing.T, m *umap.Model, labels []int32, k int) float64 {
	return vote(must(knn.Graph(t.Context(), must(knn.Dense(m.Embedding(), m.Components())), k)), labels, labels)
}

// trustworthiness is Venna and Kaski's, at 15 neighbours.
func trustworthiness(t *testing.T, rows *knn.Matrix, m *umap.Model) float64 {
	const k = 15
	near, n, penalty := must(knn.Graph(t.Context(), must(knn.Dense(m.Embedding(), m.Components())), k)), rows.Rows(), 0
	squares := make([]float32, n)
	for i := range n {
		own := rows.Row(i, nil)
		for j := range squares {
			var sum float32
			for c, v := range rows.Row(j, nil) {
				sum += (v - own[c]) * (v - own[c])
			}
			squares[j] = sum
		}
		for _, j := range near.Indices[i*k:][:k] {
			rank := 0
			for other, s := range squares {
				if s < squares[j] || s == squares[j] && other < int(j) {
					rank++
				}
			}
			penalty += max(0, rank-k)
		}
	}
	return 1 - 2*float64(penalty)/(float64(n)*k*float64(2*n-3*k-1))
}

func denseGraph(g *umap.Graph) []float32 {
	n := len(g.Offsets) - 1
	dense := make([]float32, n*n)
	for i := range n {
		for at := g.Offsets[i]; at < g.Offsets[i+1]; at++ {
			dense[i*n+int(g.Columns[at])] = g.Weights[at]
		}
	}
	return dense
}

func near(tolerance float64) func(a, b float32) bool {
	return func(a, b float32) bool { return math.Abs(float64(a-b)) <= tolerance }
}

func second[T any](_ T, err error) error { return err }
