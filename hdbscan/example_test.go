package hdbscan_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kiln/kiln/hdbscan"
	"github.com/kiln/kiln/knn"
)

func ExampleFit() {
	rows, err := knn.Dense([]float32{0, 1, 2, 3, 20, 21, 22, 90}, 1)
	if err != nil {
		log.Fatal(err)
	}
	model, err := hdbscan.Fit(context.Background(), rows, hdbscan.Options{MinClusterSize: 3})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(model.Labels())
	// Output: [0 0 0 0 1 1 1 -1]
}
