package main

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

// shardedCheckpoint returns an index of weights that are awkward for ggml, of
// buffers, and of the types that kiln lacks. Only the weights' names end in "weight".
func shardedCheckpoint(t *testing.T) string {
	t.Helper()
	r, dir := rand.New(rand.NewPCG(1, 2)), t.TempDir()
	mask := func(shown, hidden float32, shape ...int) tensor.Array {
		return tensor.ArrayOf(slices.Repeat([]float32{shown, hidden}, shape[0]*shape[1]/2), shape...)
	}
	weights := map[string]tensor.Array{
		strings.Repeat("encoder.", 8) + "a.weight": tensor.RandomArray(r, tensor.Float16, 2, 256),
		"conv3d.weight": tensor.RandomArray(r, tensor.Float32, 2, 1, 3, 1, 256),
	}
	buffers := map[string]tensor.Array{
		"bool": tensor.ArrayOf([]bool{true, false}), "uint8": tensor.ArrayOf([]uint8{0, 255}),
		"int16": tensor.ArrayOf([]int16{math.MinInt16, 7}), "uint16": tensor.ArrayOf([]uint16{math.MaxUint16}),
		"uint32": tensor.ArrayOf([]uint32{math.MaxUint32}), "uint64": tensor.ArrayOf([]uint64{5}, []int{}...),
		"infinite_mask": mask(0.5, float32(math.Inf(-1)), 2, 256), "ragged_mask": mask(0, -1e9, 4, 4), "ones_mask": mask(1, 0, 2, 256),
		"a.weight_scale_inv": tensor.RandomArray(r, tensor.Float32, 2, 3), "empty": tensor.ArrayOf([]float32{}, 0, 256),
	}
	foreign, err := os.ReadFile("../../formats/safetensors/testdata/foreign.safetensors")
	index := filepath.Join(dir, "model.safetensors.index.json")
	if err := errors.Join(err,
		os.WriteFile(filepath.Join(dir, "foreign"), foreign, 0o600),
		safetensors.WriteFile(filepath.Join(dir, "weights"), weights, nil), safetensors.WriteFile(filepath.Join(dir, "buffers"), buffers, nil),
		os.WriteFile(index, []byte(`{"weight_map": {"conv3d.weight": "weights", "bool": "buffers", "C64": "foreign"}}`), 0o600)); err != nil {
		t.Fatal(err)
	}
	return index
}

// storedValues returns each tensor of a GGUF file as kiln reads it.
func storedValues(t *testing.T, s *tensor.Session, path string) map[string]*tensor.Tensor {
	t.Helper()
	f, err := gguf.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	values := map[string]*tensor.Tensor{}
	for _, name := range f.Names() {
		if strings.HasSuffix(name, "weight") {
			values[name] = s.Cast(ml.New(s).Dequantize(ml.New(s).LoadQuantized(f, name)), tensor.Float64)
			continue
		}
		a, err := f.Array(name)
		if err != nil {
			t.Fatal(err)
		}
		values[name] = s.Cast(s.FromArray(a), tensor.Float64)
	}
	return values
}

func TestQuantizeCopiesBuffersAndFollowsShards(t *testing.T) {
	s, index, out := optest.Session(t), shardedCheckpoint(t), filepath.Join(t.TempDir(), "out.gguf")
	kilnJSON[quantizeReport](t, "quantize", index, "--type", "q8_0", "-o", out)
	in, err := safetensors.Open(index)
	if err != nil {
		t.Fatal(err)
	}
	defer in.Close()
	stored := storedValues(t, s, out)
	for _, name := range in.Names() {
		a, err := in.Widened(name)
		if err != nil {
			t.Fatal(err)
		}
		got, want := optest.Values[float64](t, stored[name]), optest.Values[float64](t, s.Cast(s.FromArray(a), tensor.Float64))
		same := slices.Compare(got, want) == 0
		if strings.HasSuffix(name, "weight") { // of magnitudes below 1, in 127 steps
			same = slices.EqualFunc(got, want, func(g, w float64) bool { return math.Abs(g-w) < 1.0/127 })
		}
		if !same || !slices.Equal(stored[name].Shape(), a.Shape) {
			t.Errorf("%s: got %v %v, want %v %v", name, stored[name], got, a.Shape, want)
		}
	}
}

func TestGGMLLoadsWhatQuantizeWrites(t *testing.T) {
	s, index := optest.Session(t), shardedCheckpoint(t)
	for _, format := range []string{"q8_0", "q4_0", "q4_k", "q6_k"} {
		out, decoded := filepath.Join(t.TempDir(), "out.gguf"), filepath.Join(t.TempDir(), "values.json")
		kilnJSON[quantizeReport](t, "quantize", index, "--type", format, "-o", out)
		testenv.GGML(t, "testdata/ggml_values.py", out, decoded)
		var theirs map[string][]string
		text, err := os.ReadFile(decoded)
		if err := errors.Join(err, json.Unmarshal(text, &theirs)); err != nil {
			t.Fatal(err)
		}
		for name, x := range storedValues(t, s, out) {
			if !slices.EqualFunc(optest.Values[float64](t, x), theirs[name], func(ours float64, text string) bool {
				v, err := strconv.ParseFloat(text, 64)
				return err == nil && (v == ours || math.IsNaN(v) && math.IsNaN(ours))
			}) {
				t.Errorf("%s: %s: ggml reads %v", format, name, theirs[name])
			}
		}
	}
}
