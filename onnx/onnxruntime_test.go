package onnx_test

import (
	"archive/zip"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/onnx"
	"github.com/kiln/kiln/tensor"
)

// recorded opens what testdata/small_models.py wrote.
func recorded(t testing.TB, path string) fs.FS {
	archive, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = archive.Close() })
	return archive
}

const fixtures = "testdata/onnxruntime.zip"

func checkSmallModels(t *testing.T, s *tensor.Session, cases fs.FS) {
	names, _ := fs.Glob(cases, "small/*")
	if len(names) < 60 {
		t.Fatalf("got only the cases %v", names)
	}
	for _, name := range names {
		if err := checkCase(s, cases, name, ofRange(1e-5)); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestSmallModelsMatchONNXRuntime(t *testing.T) {
	checkSmallModels(t, optest.Session(t), recorded(t, fixtures))
}

func TestSmallModelsMatchALiveONNXRuntime(t *testing.T) {
	path := filepath.Join(t.TempDir(), "live.zip")
	testenv.ONNXRuntime(t, "testdata/small_models.py", path)
	checkSmallModels(t, optest.Session(t), recorded(t, path))
}

func loadWithData(t *testing.T, s *tensor.Session, path string, cases fs.FS, name string) (*onnx.Model, []dataSet) {
	t.Helper()
	sets, err := readDataSets(cases, name)
	if err != nil {
		t.Fatal(err)
	}
	m, err := onnx.Load(s, path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(m.Close)
	return m, sets
}

func TestMiniLMMatchesONNXRuntimeAndIsFused(t *testing.T) {
	if testing.Short() {
		t.Skip("the model must be downloaded")
	}
	path := testenv.Hub(t, "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
	s := optest.Session(t)
	m, sets := loadWithData(t, s, path, recorded(t, fixtures), "minilm")
	if err := sets[0].check(s, m, 2, ofRange(1e-4)); err != nil {
		t.Error(err)
	}
	times, err := m.Profile(s, sets[0].feed(s, m))
	counts := map[string]int{}
	for _, node := range times {
		counts[node.Operator]++
	}
	want := map[string]int{"Attention": 6, "LayerNormalization": 13, "Gelu": 6, "Gemm": 36, "MatMul": 0, "Softmax": 0}
	for operator, n := range want {
		if counts[operator] != n || err != nil {
			t.Fatalf("got the nodes %v and %v, want %v", counts, err, want)
		}
	}
}

// realModels has the share of its range by which each model's output may differ. In the cut model, each
// quantiser is given ONNX Runtime's input, so that no rounding error moves an activation by a step. All 24 parts are compared.
var realModels = map[string]float64{
	"minilm": 1e-4, "minilm-int8-cut": 1e-5, "piper": 1e-4, "resnet50": 1e-4, "vit": 1e-4, "whisper-encoder": 1e-4, "whisper-decoder": 1e-4,
}

func loadRealModel(t *testing.T, s *tensor.Session, name string) (*onnx.Model, []dataSet) {
	dir := filepath.Join(filepath.Dir(installOwnTests(t)), "peers", "onnx-models") // as in the benchmarks
	testenv.ONNXRuntime(t, "testdata/real_models.py", dir, name)
	return loadWithData(t, s, filepath.Join(dir, name), os.DirFS(dir), name)
}

func checkRealModel(t *testing.T, s *tensor.Session, name string, dataSets, runs int) {
	m, sets := loadRealModel(t, s, name)
	for _, set := range sets[:dataSets] {
		if err := set.check(s, m, runs, ofRange(realModels[name])); err != nil {
			t.Error(err)
		}
	}
}

func needFull(t *testing.T) {
	if os.Getenv("KILN_FULL") != "1" || testing.Short() {
		t.Skip("set KILN_FULL=1 for real models and GPUs")
	}
}

func TestRealModelsMatchONNXRuntime(t *testing.T) {
	needFull(t)
	for name := range maps.Keys(realModels) {
		t.Run(name, func(t *testing.T) { checkRealModel(t, optest.Session(t), name, 3, 2) })
	}
}

// Uncut, the model spreads each such step through its layers, so two runtimes agree only in the size of their errors.
func TestQuantisedMiniLMIsAsNearItsFloatsAsInONNXRuntime(t *testing.T) {
	needFull(t)
	s := optest.Session(t)
	_, floats := loadRealModel(t, s, "minilm") // whose inputs are the same
	m, sets := loadRealModel(t, s, "minilm-int8")
	var ours, theirs float64
	for i, set := range sets {
		outputs, err := m.Run(s, set.feed(s, m))
		if err != nil {
			t.Fatal(err)
		}
		got, _ := outputs[0].Float32s()
		for j, want := range tensor.Elements[float32](floats[i].outputs[0]) {
			ours += math.Pow(float64(got[j]-want), 2)
			theirs += math.Pow(float64(tensor.Elements[float32](set.outputs[0])[j]-want), 2)
		}
	}
	ratio := math.Sqrt(ours / theirs)
	t.Logf("the error is %.3f times ONNX Runtime's", ratio)
	if !(ratio < 1.05) {
		t.Fail()
	}
}

func TestModelsOnGPUs(t *testing.T) {
	needFull(t)
	for _, driver := range []gputest.Driver{gputest.WebGPU(t), gputest.NewCUDA(t, 90).Driver} {
		t.Run(driver.Name+"/small", func(t *testing.T) { checkSmallModels(t, optest.On(t, driver), recorded(t, fixtures)) })
		for name := range strings.FieldsSeq("minilm minilm-int8-cut piper") {
			t.Run(driver.Name+"/"+name, func(t *testing.T) { checkRealModel(t, optest.On(t, driver), name, 1, 2) })
		}
	}
}
