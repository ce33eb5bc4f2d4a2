package main

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/mem"
	. "github.com/kiln/kiln/internal/testing/onnxtest" //nolint:revive // models read better without the prefix
	"github.com/kiln/kiln/tensor"
)

func saveLinearModel(t *testing.T) string {
	return saveText(t, "model.onnx", string(Linear(Raw(Weights...))))
}

func TestONNXInfo(t *testing.T) {
	info := kilnJSON[object](t, "onnx", "info", filepath.Dir(saveLinearModel(t)))
	if got, want := fmt.Sprint(info["inputs"], info["unsupported"], info["operators"]), "[map[dtype:float32 name:x shape:[batch 2]]] [] map[MatMul:1 Relu:1]"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	odd := saveText(t, "odd.onnx", string(Model(Input("x", Float), Node("y", "Glaze\x1b", "x"), Output("y"))))
	if status, stdout, _ := kilnRun(t, "onnx", "info", odd); status != 0 || !strings.Contains(stdout, `unsupported  Glaze\x1b`) {
		t.Errorf("got the status %d and %q, want 0 and the operator that is missing", status, stdout)
	}
}

func TestONNXRun(t *testing.T) {
	model, x := saveLinearModel(t), saveArray(t, tensor.ArrayOf([]float32{1, 1}, 1, 2))
	a, b := filepath.Join(t.TempDir(), "a.npy"), filepath.Join(t.TempDir(), "b.npy")
	report := kilnJSON[object](t, "onnx", "run", model, "--input", "x="+x, "-o", a, b, "--repeat", "3", "--profile")
	wantArray[float32](t, a, 4, -2)
	wantArray[float32](t, b, 4, 0)
	if profile := fmt.Sprint(report["profile"]); !(report["seconds"].(float64) > 0) || !strings.Contains(profile, "name:product operator:MatMul") {
		t.Errorf("got %v, want a time and a profile", report)
	}
	kilnJSON[object](t, "onnx", "run", model, "-i", x, "-o", b)
	wantArray[float32](t, b, 4, -2)

	wide := saveText(t, "wide.onnx", string(Model(Input("x", Float, 1, 2), Initializer("w", []int64{2, 2048}, Raw(slices.Repeat([]float32{1.001}, 4096)...)),
		Node("y", "MatMul", "x w"), Output("y"))))
	report = kilnJSON[object](t, "onnx", "run", wide, "-i", x, "-o", b, "--precision", "bfloat16")
	if got := report["errors"].([]any)[0].(float64); math.Abs(got-0.001/1.001) > 1e-6 {
		t.Errorf("got an error of %v, want that of rounding 1.001 to 1", got)
	}

	wantRefusal(t, "x float32[batch 2]", "onnx", "run", model, "--input", "x="+x, "y="+x, "-o", a)
	wantRefusal(t, "want float32[batch 2]", "onnx", "run", model, "-i", saveArray(t, tensor.ArrayOf([]float64{1, 1}, 1, 2)), "-o", a)
	wantRefusal(t, "at most one", "onnx", "run", model, "-i", x, "-o", a, b, a)
	wantRefusal(t, "would replace", "onnx", "run", model, "-i", x, "-o", model)
	wantRefusal(t, "not a valid ONNX model", "onnx", "run", x, "-i", x, "-o", a)
}

func TestONNXFromTheHubsCache(t *testing.T) {
	cache, commit := t.TempDir(), strings.Repeat("c", 40)
	snapshot := "snapshots/" + commit + "/onnx/"
	for name, data := range map[string][]byte{
		"refs/main": []byte(commit), snapshot + "model.onnx": Linear(External("weights", "0")), snapshot + "weights": mem.Cast[byte](Weights),
		snapshot + "greedy.onnx": Linear(External("../../weights", "0")), snapshot + "partial.onnx": Linear(External("more", "0")),
	} {
		path := filepath.Join(cache, "models--potter--glaze", name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	t.Setenv("HF_HUB_CACHE", cache)
	t.Setenv("HF_HUB_OFFLINE", "1")
	x, y := saveArray(t, tensor.ArrayOf([]float32{1, 1}, 1, 2)), filepath.Join(t.TempDir(), "y.npy")
	kilnJSON[object](t, "onnx", "run", "potter/glaze", "-i", x, "-o", y)
	wantArray[float32](t, y, 4, -2)
	wantRefusal(t, "outside the model's folder", "onnx", "info", "potter/glaze/onnx/greedy.onnx")
	wantRefusal(t, "onnx/more is not in the cache", "onnx", "info", "potter/glaze/onnx/partial.onnx")
	for _, mistyped := range []string{"testdata/absent", "models/absent.onnx"} {
		if status, _, stderr := kilnRun(t, "onnx", "info", mistyped); status != exitBadInput || strings.Contains(stderr, "hub") {
			t.Errorf("%s: got the status %d and %q, want a missing file, with no word to the hub", mistyped, status, stderr)
		}
	}
}
