package knn_test

import (
	"context"
	"fmt"
	"log"

	"github.com/kiln/kiln/knn"
)

func Example() {
	ctx := context.Background()
	rows, err := knn.Dense([]float32{0, 0, 3, 4, 3, 5, 9, 13}, 2)
	if err != nil {
		log.Fatal(err)
	}
	index, err := knn.NewIndex(ctx, rows, 1)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(index.Neighbors().Indices, index.Neighbors().Distances)

	queries, err := knn.Dense([]float32{3, 7}, 2)
	if err != nil {
		log.Fatal(err)
	}
	found, err := index.Query(ctx, queries, 2)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(found.Indices, found.Distances)
	// Output:
	// [1 2 1 2] [5 1 1 10]
	// [2 1] [2 3]
}
