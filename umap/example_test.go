package umap_test

import (
	"context"
	"fmt"
	"log"
	"math"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/umap"
)

// Two rings, far apart in three dimensions, are fitted. A new row then lands on its own ring.
func ExampleFit() {
	var values []float32
	for i := range 60 {
		sin, cos := math.Sincos(float64(i) * 2 * math.Pi / 30)
		values = append(values, float32(sin), float32(cos), float32(i/30*100))
	}
	rows, err := knn.Dense(values, 3)
	if err != nil {
		log.Fatal(err)
	}
	model, err := umap.Fit(context.Background(), rows, umap.WithNeighbors(5), umap.WithEpochs(60))
	if err != nil {
		log.Fatal(err)
	}
	fresh, _ := knn.Dense([]float32{0.1, 1, 100}, 3)
	placed, err := model.Transform(context.Background(), fresh)
	if err != nil {
		log.Fatal(err)
	}
	away := func(row int) float64 {
		at := model.Embedding()[2*row:]
		return math.Hypot(float64(placed[0]-at[0]), float64(placed[1]-at[1]))
	}
	fmt.Println(model.ConnectedComponents(), away(30) < away(0))
	// Output: 2 true
}
