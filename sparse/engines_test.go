package sparse_test

import (
	"errors"
	"path/filepath"
	"testing"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/sparse"
	"github.com/kiln/kiln/tensor"
)

func TestRecordedResultsOfOtherEngines(t *testing.T) { checkEngines(t, "testdata") }

func TestLiveResultsOfOtherEngines(t *testing.T) {
	dir := t.TempDir()
	testenv.SparseEngines(t, "testdata/engines.py", dir)
	checkEngines(t, dir)
}

// spconvModel is the network of testdata/engines.py.
func spconvModel(init *nn.Init) sparse.Sequential {
	plain := func(in, out int, w sparse.Window) *sparse.Conv3d {
		c := sparse.NewConv3d(init, in, out, w)
		c.Bias = nil
		return c
	}
	down := sparse.Window{Size: sparse.Cube(3), Stride: sparse.Cube(2), Sites: sparse.Touched, Shape: sparse.Cube(6)}
	return sparse.Sequential{
		plain(4, 3, sparse.Window{Size: sparse.Triple{3, 1, 3}}), sparse.NewBatchNorm(init, 3), sparse.ReLU{},
		plain(3, 4, down), sparse.NewConv3d(init, 4, 3, sparse.Window{Size: sparse.Cube(1)}), (*sparse.ConvTranspose3d)(plain(3, 2, down)),
		plain(2, 3, sparse.Window{Size: sparse.Cube(1), Stride: sparse.Cube(2), Sites: sparse.Touched}),
		(*sparse.GenerativeConvTranspose3d)(plain(3, 2, sparse.Window{Size: sparse.Cube(2), Stride: sparse.Cube(2)})),
	}
}

func checkEngines(t *testing.T, dir string) {
	s := optest.Session(t).Scope()
	f, err := safetensors.Open(filepath.Join(dir, "engines.safetensors"))
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	get := func(name string) *tensor.Tensor {
		a, err := f.Array(name)
		if err != nil {
			t.Fatal(err)
		}
		return s.FromArray(a)
	}
	model, path := spconvModel(nn.NewInit(s, 0)), filepath.Join(t.TempDir(), "model")
	if err := errors.Join(sparse.ConvertFile(path, filepath.Join(dir, "spconv.safetensors"), sparse.Spconv, model), nn.Load(s, path, model)); err != nil {
		t.Fatal(err)
	}
	nn.Eval(model)

	x, two, three := sparse.New(s, get("coords"), get("features"), sparse.WithStride(sparse.Cube(2))), get("two"), get("three")
	halve, top := sparse.ConvOptions{Window: sparse.Window{Stride: sparse.Cube(2)}}, x.TopKRows([]int{5, 9}, 0.5)
	results := map[string]*sparse.Tensor{
		"spconv": model.Forward(x), "conv": x.Conv3d(three, sparse.ConvOptions{}), "halving": x.Conv3d(two, halve), "strided": x.Conv3d(three, halve),
		"dilated": x.Conv3d(three, sparse.ConvOptions{Window: sparse.Window{Dilation: sparse.Cube(2)}}), "generative": x.GenerativeConvTranspose3d(two, halve), "prune": x.Prune(top),
	}
	for name, how := range map[string]sparse.Reduction{"sum": sparse.Sum, "avg": sparse.Mean, "max": sparse.Max} {
		results[name], results["global_"+name] = x.Pool3d(how, sparse.PoolOptions{Window: sparse.Window{Size: sparse.Cube(2)}}), x.GlobalPool(how)
	}
	for name, y := range results { // the engines order their sites in their own ways
		rows := optest.Values[int32](t, sparse.Lookup(s, y.Coords(), s.Cast(get(name+".coords"), tensor.Int32)))
		if len(rows) != y.Len() {
			t.Errorf("%s: got %d sites, want %d", name, y.Len(), len(rows))
		}
		wantNear(t, name, optest.Values[float32](t, y.ToPoints(rows)), optest.Values[float32](t, get(name+".features")), 1e-5)
	}
	shifted, ascending := get("shifted"), func(name string) *tensor.Tensor { return sparse.Downsample(s, get(name), sparse.Cube(1)) }
	for got, want := range map[*tensor.Tensor]*tensor.Tensor{
		top: s.Cast(get("top"), tensor.Int32), sparse.Downsample(s, shifted, sparse.Cube(2)): ascending("downsample"), sparse.Lookup(s, x.Coords(), shifted): get("lookup"),
		sparse.Union(s, x.Coords(), shifted): get("union"), sparse.Intersection(s, x.Coords(), shifted): get("intersection"),
	} {
		wantValues(t, got, optest.Values[int32](t, want)...)
	}
}
