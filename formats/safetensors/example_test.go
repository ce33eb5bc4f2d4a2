package safetensors_test

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/tensor"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "model.safetensors")

	arrays := map[string]tensor.Array{"weight": tensor.ArrayOf([]float32{1, 2, 3, 4, 5, 6}, 2, 3)}
	if err := safetensors.WriteFile(path, arrays, map[string]string{"epoch": "3"}); err != nil {
		panic(err)
	}
	f, err := safetensors.Open(path)
	if err != nil {
		panic(err)
	}
	defer f.Close()
	a, err := f.Array("weight")
	fmt.Println(f.Names(), f.Metadata, a.Spec, tensor.Elements[float32](a), err)
	// Output: [weight] map[epoch:3] float32[2 3] [1 2 3 4 5 6] <nil>
}
