package xyz_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/kiln/kiln/formats/xyz"
)

func ExampleRead() {
	cloud, err := xyz.Read(strings.NewReader("Point;Northing;Easting;Elevation (m);Class\nP1;20,5;10,25;3;2\n"))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cloud.XYZ, cloud.Labels)
	// Output: [10.25 20.5 3] [2]
}
