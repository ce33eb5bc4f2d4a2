package pcd_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/kiln/kiln/formats/pcd"
)

func ExampleRead() {
	cloud, err := pcd.Read(strings.NewReader(`FIELDS x y z rgb label
SIZE 4 4 4 4 1
TYPE F F F U U
POINTS 2
DATA ascii
0 0.5 1 16711680 7
nan nan nan 255 0
`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%d %v %d %v\n", cloud.Len(), cloud.XYZ, cloud.Color, cloud.Labels)
	// Output: 2 [0 0.5 1 NaN NaN NaN] [255 0 0 0 0 255] [7 0]
}
