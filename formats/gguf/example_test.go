package gguf_test

import (
	"fmt"
	"os"
	"path/filepath"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/tensor"
)

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "model.gguf")

	norm, err := gguf.FromArray(tensor.ArrayOf([]float32{1, 2, 3}))
	if err != nil {
		panic(err)
	}
	metadata := map[string]any{"llama.block_count": uint32(2)}
	if err := gguf.WriteFile(path, map[string]gguf.Tensor{"output_norm.weight": norm}, metadata); err != nil {
		panic(err)
	}
	f, err := gguf.Open(path)
	if err != nil {
		panic(err)
	}
	defer f.Close()
	a, err := f.Array("output_norm.weight")
	fmt.Println(f.Metadata, a.Spec, tensor.Elements[float32](a), err)
	// Output: map[llama.block_count:2] float32[3] [1 2 3] <nil>
}
