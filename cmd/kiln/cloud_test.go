package main

import (
	"bytes"
	"encoding/json"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"testing"

	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
)

// expected.json was computed with NumPy, laspy and plyfile.
func TestCloudInfoGivesTheKnownFigures(t *testing.T) {
	text, err := os.ReadFile(testenv.Shared(t, "data/clouds/expected.json"))
	if err != nil {
		t.Fatal(err)
	}
	var files []struct {
		cloudInfo
		File  string
		Voxel float64
	}
	if err := json.Unmarshal(text, &files); err != nil {
		t.Fatal(err)
	}
	for _, want := range files {
		got := kilnJSON[cloudInfo](t, "cloud", "info", testenv.Shared(t, "data/clouds/"+want.File), "--voxel", strconv.FormatFloat(want.Voxel, 'g', -1, 64))
		for _, pair := range [][2][]float64{{got.Min, want.Min}, {got.Max, want.Max}} {
			for axis, v := range pair[1] { // a fused multiply-add may change a LAS coordinate's last bit
				if filepath.Ext(want.File) == ".las" && math.Abs(pair[0][axis]-v) <= 1e-12*math.Abs(v) {
					pair[0][axis] = v
				}
			}
		}
		got = cloudInfo{Points: got.Points, Finite: got.Finite, Min: got.Min, Max: got.Max, Voxels: got.Voxels, Pairs: got.Pairs}
		if !reflect.DeepEqual(got, want.cloudInfo) {
			t.Errorf("%s: got %+v, want %+v", want.File, got, want.cloudInfo)
		}
	}
	if len(files) < 16 {
		t.Errorf("read %d files, want 16 at least", len(files))
	}
}

// encodeScan returns the features and the sites of a real scan.
func encodeScan(t *testing.T, file, voxel string, flags ...string) (features, coords tensor.Array) {
	t.Helper()
	dir := t.TempDir()
	out, sites := filepath.Join(dir, "features.npy"), filepath.Join(dir, "coords.npy")
	r := kilnJSON[object](t, append([]string{"cloud", "encode", testenv.Shared(t, "data/clouds/"+file), "--voxel", voxel, "-o", out, "--coords", sites}, flags...)...)
	features, coords = loadArray(t, out), loadArray(t, sites)
	if wantKeys(t, r, "seconds"); r["voxels"] != float64(features.Shape[0]) || features.Shape[1] != 32 || coords.Shape[0] != features.Shape[0] {
		t.Errorf("got %v for %v and %v", r, features.Spec, coords.Spec)
	}
	return features, coords
}

func TestCloudEncode(t *testing.T) {
	one, _ := encodeScan(t, "colored_cloud.pcd", "0.02", "--threads", "1")
	two, _ := encodeScan(t, "colored_cloud.pcd", "0.02", "--threads", "2")
	other, _ := encodeScan(t, "colored_cloud.pcd", "0.02", "--seed", "5")
	if one.Shape[0] != 153 || !bytes.Equal(one.Data, two.Data) || bytes.Equal(one.Data, other.Data) {
		t.Error("want 153 rows that depend on the seed and not on the threads")
	}
	if testing.Short() {
		return
	}
	office, _ := encodeScan(t, "office1.pcd", "0.015")
	if office.Shape[0] != 101096 || slices.ContainsFunc(tensor.Elements[float32](office), func(v float32) bool { return !(v >= 0 && v < math.MaxFloat32) }) {
		t.Errorf("got %v, or a feature that is not finite", office.Spec)
	}
}

func TestEmptyAndBadClouds(t *testing.T) {
	const header = "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\n"
	out := filepath.Join(t.TempDir(), "out.npy")
	for _, text := range []string{header + "POINTS 0\nDATA binary\n", header + "POINTS 1\nDATA ascii\nnan nan nan\n"} {
		file := saveText(t, "empty.pcd", text)
		info := kilnJSON[object](t, "cloud", "info", file, "--voxel", "1")
		kilnJSON[object](t, "cloud", "encode", file, "--voxel", "1", "-o", out)
		if shape := loadArray(t, out).Shape; info["voxels"] != 0.0 || info["pairs"] != 0.0 || info["min"] != nil || !slices.Equal(shape, []int{0, 32}) {
			t.Errorf("got %v and shape %v", info, shape)
		}
	}

	point := saveText(t, "point.pcd", header+"POINTS 1\nDATA ascii\n1 2 3\n")
	for word, args := range map[string][]string{
		"empty":           {saveText(t, "zero.pcd", ""), "--voxel", "1"},
		"lying.pcd":       {saveText(t, "lying.pcd", header+"POINTS 100000000\nDATA binary\nabcd"), "--voxel", "1"},
		"got -1":          {point, "--voxel", "-1"},
		"got 0":           {point, "--voxel", "0"},
		"got NaN":         {point, "--voxel", "nan"},
		"overflows int32": {point, "--voxel", "1e-10"},
	} {
		wantRefusal(t, word, append([]string{"cloud", "info"}, args...)...)
		wantRefusal(t, word, append([]string{"cloud", "encode", "-o", out}, args...)...)
	}
	wantRefusal(t, "nowhere", "cloud", "encode", point, "--voxel", "1", "-o", filepath.Join(out+"nowhere", "out.npy"))
	wantRefusal(t, "out.npy", "cloud", "encode", point, "--voxel", "1", "-o", out, "--coords", out)
}
