package npy_test

import (
	"bytes"
	"fmt"
	"log"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/tensor"
)

func Example() {
	var file bytes.Buffer
	if err := npy.Write(&file, tensor.ArrayOf([]float32{1, 2, 3, 4, 5, 6}, 2, 3)); err != nil {
		log.Fatal(err)
	}
	a, err := npy.Read(&file)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(a.Spec, tensor.Elements[float32](a))
	// Output: float32[2 3] [1 2 3 4 5 6]
}
