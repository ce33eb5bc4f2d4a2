package las_test

import (
	"bytes"
	"fmt"
	"log"
	"slices"

	"github.com/kiln/kiln/formats/las"
)

func ExampleRelabel() {
	const ground = 2
	var out bytes.Buffer
	err := las.Relabel(&out, "testdata/format0.laz", func(n int) ([]int32, error) {
		return slices.Repeat([]int32{ground}, n), nil
	})
	if err != nil {
		log.Fatal(err)
	}
	cloud, err := las.Read(bytes.NewReader(out.Bytes()), int64(out.Len()))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(cloud.Len(), cloud.Labels[:3])
	// Output: 101 [2 2 2]
}
