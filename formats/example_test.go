package formats_test

import (
	"fmt"

	"github.com/kiln/kiln/formats"
)

func ExampleCloud() {
	cloud := formats.Cloud{
		XYZ:    []float64{0, 0, 1, 2, 0, 1},
		Fields: []formats.Field{{Name: "intensity", Count: 1, Values: []float64{7, 9}}},
	}
	for i := range cloud.Len() {
		fmt.Println(cloud.XYZ[3*i:3*i+3], cloud.Field("intensity").Values[i])
	}
	// Output:
	// [0 0 1] 7
	// [2 0 1] 9
}
