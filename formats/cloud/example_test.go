package cloud_test

import (
	"fmt"
	"log"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/cloud"
)

func ExampleScan() {
	points := 0
	err := cloud.Scan("../las/testdata/format3.laz", func(part *formats.Cloud) error {
		points += part.Len()
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(points)
	// Output: 500
}
