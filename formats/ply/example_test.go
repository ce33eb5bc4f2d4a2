package ply_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/ply"
)

func Example() {
	var file bytes.Buffer
	if err := ply.Write(&file, &formats.Cloud{XYZ: []float64{512203.97, 5403586.01, 251.12}, Labels: []int32{6}}); err != nil {
		log.Fatal(err)
	}
	cloud, err := ply.Read(&file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%.2f %v\n", cloud.XYZ, cloud.Labels)
	// Output: [512203.97 5403586.01 251.12] [6]
}
