package manual_test

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/hdbscan"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/umap"
)

func TestUMAP(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, values, text := t.Context(), random[float32](50*3), "x,y,z,label\n"
	for row := range slices.Chunk(values, 3) {
		text += fmt.Sprintf("%v,%v,%v,7\n", row[0], row[1], row[2])
	}
	check(os.WriteFile("digits.csv", []byte(text), 0o600))
	newRows := must(knn.Dense(values[:2*3], 3))

	data, err := table.ReadFile("digits.csv", table.Options{Text: []string{"label"}})
	check(err)
	rows, err := knn.Dense64(data.Float64s(), data.Columns) // or knn.CSR64
	check(err)
	model, err := umap.Fit(ctx, rows, umap.WithNeighbors(30), umap.WithMetric(knn.Cosine))
	check(err)
	positions := model.Embedding() // row-major
	placed, err := model.Transform(ctx, newRows)
	check(err)
	wantNear(t, placed, positions[:4], 0)

	clusters, err := hdbscan.Fit(ctx, rows, hdbscan.Options{MinClusterSize: 15})
	check(err)
	labels, firmness := clusters.Labels(), clusters.Probabilities() // noise is -1, and 0 the largest cluster
	newLabels, newFirmness, err := clusters.Predict(ctx, newRows)
	check(err)
	if !slices.Equal(newLabels, labels[:2]) || !slices.Equal(newFirmness, firmness[:2]) {
		t.Errorf("got %v and %v for the first rows of the fit", newLabels, newFirmness)
	}
}

func TestNearestNeighbours(t *testing.T) {
	t.Chdir(t.TempDir())
	ctx, values := t.Context(), random[float32](20*784)
	queries := must(knn.Dense(values[:784], 784))

	rows, err := knn.Dense(values, 784) // or knn.CSR; only an index copies
	check(err)
	index, err := knn.NewIndex(ctx, rows, 15, knn.WithMetric(knn.Cosine))
	check(err)
	graph := index.Neighbors() // row i's are at i*15 up to (i+1)*15
	found, err := index.Query(ctx, queries, 10)
	check(err)
	err = index.Save("rows.knn")
	check(err)
	wantNear(t, found.Distances, append([]float32{0}, graph.Distances[:9]...), 0)

	live, err := knn.NewLiveIndex(ctx, rows, nil, 15, knn.WithMetric(knn.InnerProduct)) // or your own ids, for nil
	check(err)
	ids, err := live.Add(ctx, queries, []int64{1001})
	check(err)
	err = live.Remove(ctx, []int64{3, 4})
	check(err)
	matches, err := live.QueryAmong(ctx, queries, 10, ids) // or Query, of all
	check(err)
	err = live.Save(ctx, "live.knn")
	check(err)
	live, err = knn.MapLiveIndex("live.knn") // or LoadLiveIndex
	check(err)
	if matches.IDs[0] != 1001 || matches.IDs[1] != -1 || live.Len() != 19 {
		t.Errorf("got the ids %v, and %d rows", matches.IDs, live.Len())
	}
	check(live.Close())
}
