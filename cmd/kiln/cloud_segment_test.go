package main

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/cloud"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/formats/ply"
	"github.com/kiln/kiln/internal/app/segment"
	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
)

func readCloud(t *testing.T, path string) *formats.Cloud {
	t.Helper()
	c, err := cloud.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

// halves splits a real survey at its median x.
func halves(t *testing.T, file string) (west, east string) {
	t.Helper()
	whole := readCloud(t, testenv.Shared(t, "data/clouds/"+file))
	var xs []float64
	for p := range slices.Chunk(whole.XYZ, 3) {
		xs = append(xs, p[0])
	}
	median := slices.Sorted(slices.Values(xs))[len(xs)/2]
	write := func(name string, western bool) string {
		pick := func(values []float64, width int) (picked []float64) {
			for i, x := range xs {
				if x < median == western {
					picked = append(picked, values[i*width:][:width]...)
				}
			}
			return picked
		}
		part := &formats.Cloud{XYZ: pick(whole.XYZ, 3), Header: whole.Header}
		for _, f := range whole.Fields {
			part.Fields = append(part.Fields, formats.Field{Name: f.Name, Count: f.Count, Values: pick(f.Values, f.Count)})
		}
		for i, x := range xs {
			if x < median == western {
				if part.Labels = append(part.Labels, whole.Labels[i]); whole.Color != nil {
					part.Color = append(part.Color, whole.Color[3*i:][:3]...)
				}
			}
		}
		path := filepath.Join(t.TempDir(), name)
		if err := atomicfile.Write(path, func(w io.Writer) error { return las.Write(w, part) }); err != nil {
			t.Fatal(err)
		}
		return path
	}
	return write("west.las", true), write("east.las", false)
}

type segmentReport struct {
	Points, Tiles  int
	Kept           int
	Accuracy, MIoU float64
	Baselines      struct{ Majority, Height segment.Score }
}

// A short training serves here; KILN_FULL=1 takes the defaults.
func TestTheNetworkBeatsBothBaselines(t *testing.T) {
	if testing.Short() {
		t.Skip("training is too slow under emulation")
	}
	west, east := halves(t, "autzen_trim.las")
	model := filepath.Join(t.TempDir(), "model")
	train := []string{"cloud", "train", west, "--voxel", "3", "-o", model}
	if os.Getenv("KILN_FULL") == "" {
		train = append(train, "--steps", "120", "--widths", "16,16")
	}
	wantKeys(t, kilnJSON[object](t, train...), "seconds", "loss")
	r := kilnJSON[segmentReport](t, "cloud", "segment", model, east, "-o", model+".npy")
	if t.Logf("%+v", r); r.MIoU <= r.Baselines.Height.MIoU || r.Baselines.Height.MIoU <= r.Baselines.Majority.MIoU {
		t.Error("want the network above the height rule, and that above the majority class")
	}
}

// The model was written by version 1 of the format, and every later one must open it.
const tinyModel = "testdata/segment_v1.safetensors"

func TestSegmentWritesEachFormat(t *testing.T) {
	source, out := testenv.Shared(t, "data/clouds/warsaw_small.las"), filepath.Join(t.TempDir(), "out")
	r := kilnJSON[segmentReport](t, "cloud", "segment", tinyModel, source, "-o", out+".npy", "-o", out+".LAS", "-o", out+".ply", "-o", out+".html")
	labels, truth, right := tensor.Elements[int32](loadArray(t, out+".npy")), readCloud(t, source).Labels, 0
	for i, label := range labels {
		if label == truth[i] {
			right++
		}
	}
	const unlabelled, kept = 433, 257 + 27 // of class 0, and of the classes that the model lacks
	if r.Points != 3000 || r.Kept != kept || r.Accuracy != float64(right-kept)/(3000-unlabelled-kept) || !slices.Equal(readCloud(t, out+".LAS").Labels, labels) || !slices.Equal(readCloud(t, out+".ply").Labels, labels) {
		t.Errorf("got %+v with %d right, or the files disagree", r, right)
	}

	before, _ := os.ReadFile(source)
	after, _ := os.ReadFile(out + ".LAS")
	changed := 0
	for i := range min(len(before), len(after)) {
		if before[i] != after[i] {
			changed++
		}
	}
	if page, _ := os.ReadFile(out + ".html"); len(after) != len(before) || changed != 3000-right || !bytes.Contains(page, []byte("mIoU")) {
		t.Errorf("%d bytes of the LAS file changed for %d classes, or the page lacks the scores", changed, 3000-right)
	}

	kilnJSON[object](t, "cloud", "encode", source, "--voxel", "0.5", "--model", tinyModel, "-o", out+".npy")
	if shape := loadArray(t, out+".npy").Shape; !slices.Equal(shape, []int{2964, 4}) {
		t.Errorf("encode gave the shape %v", shape)
	}
	empty := saveText(t, "empty.pcd", "FIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nPOINTS 0\nDATA ascii\n")
	if r := kilnJSON[object](t, "cloud", "segment", tinyModel, empty, "-o", out+".npy", "-o", out+".html", "-o", out+".ply"); r["points"] != 0.0 || r["miou"] != nil {
		t.Errorf("an empty cloud gave %v", r)
	}
}

// The counts are those of the kiln that wrote each model. A class may hang on a rounding.
func TestEveryVersionOfAModelGivesItsClasses(t *testing.T) {
	source, out := testenv.Shared(t, "data/clouds/warsaw_small.las"), filepath.Join(t.TempDir(), "out.npy")
	for model, want := range map[string]int{tinyModel: 1674, "testdata/segment_v2.safetensors": 1612, "testdata/segment_v3.safetensors": 1533} {
		kilnJSON[object](t, "cloud", "segment", model, source, "-o", out, "--reclassify")
		ground := slices.DeleteFunc(tensor.Elements[int32](loadArray(t, out)), func(class int32) bool { return class != 2 })
		if len(ground) < want-2 || len(ground) > want+2 {
			t.Errorf("%s: got %d points of ground, want %d", model, len(ground), want)
		}
	}
}

func TestASurveyThatWasNeverClassifiedHasNoScore(t *testing.T) {
	survey, path := readCloud(t, testenv.Shared(t, "data/clouds/warsaw_small.las")), filepath.Join(t.TempDir(), "raw")
	clear(survey.Labels)
	if err := errors.Join(las.WriteFile(path+".las", survey), ply.WriteFile(path+".ply", survey)); err != nil {
		t.Fatal(err)
	}
	for _, source := range []string{path + ".las", path + ".ply"} {
		r := kilnJSON[object](t, "cloud", "segment", tinyModel, source, "-o", path+".html")
		if page, _ := os.ReadFile(path + ".html"); r["accuracy"] != nil || r["kept"] != 0.0 || bytes.Contains(page, []byte("Mistakes")) {
			t.Errorf("%s: got %v, or a page of mistakes", source, r)
		}
	}
}

func TestTrainAndSegmentRefuse(t *testing.T) {
	out := filepath.Join(t.TempDir(), "out.npy")
	plain, two := saveText(t, "plain.xyz", "0 0 0\n1 1 1\n"), saveText(t, "two.csv", "x,y,z,label\n0,0,0,1\n1,1,1,2\n")
	model, err := os.ReadFile(tinyModel)
	if err != nil {
		t.Fatal(err)
	}
	altered := func(old, changed string) string {
		return saveText(t, "altered", strings.Replace(string(model), old, changed, 1))
	}
	for word, args := range map[string][]string{
		"no class labels":         {"train", plain, "--voxel", "1", "-o", out},
		"want 2 to 255":           {"train", saveText(t, "one.csv", "x,y,z,label\n0,0,0,1\n"), "--voxel", "1", "-o", out},
		"voxel size -1":           {"train", two, "--voxel", "-1", "-o", out},
		"overflows int32":         {"train", two, "--voxel", "1e-12", "-o", out},
		"has no color":            {"train", two, "--voxel", "1", "--features", "color", "-o", out},
		"unknown feature":         {"train", two, "--voxel", "1", "--features", "smell", "-o", out},
		"widths":                  {"train", two, "--voxel", "1", "--widths", "0", "-o", out},
		"steps":                   {"train", two, "--voxel", "1", "--steps", "0", "-o", out},
		"would replace":           {"train", two, "--voxel", "1", "-o", two},
		"has no returns":          {"segment", tinyModel, plain, "-o", out},
		"ends in .las":            {"segment", tinyModel, plain, "-o", out + ".txt"},
		"tiles of 0":              {"segment", tinyModel, plain, "-o", out, "--tile-points", "0"},
		"not a model":             {"segment", altered("kiln.segment", "kiln.segmenx"), plain, "-o", out},
		"does not record its own": {"segment", tinyModel, plain, "-o", out, "--unit", "foot"},
		"--unit must be":          {"train", two, "--voxel", "1", "--unit", "cubit", "-o", out},
		"never classified":        {"train", saveText(t, "zero.csv", "x,y,z,label\n0,0,0,0\n1,1,1,0\n"), "--voxel", "1", "-o", out},
		"version 4":               {"segment", altered(`\"version\":1`, `\"version\":4`), plain, "-o", out},
		"does not fit":            {"segment", altered(`\"widths\":[4,4]`, `\"widths\":[4,5]`), plain, "-o", out},
		"at a voxel size of 0.5":  {"encode", plain, "--voxel", "1", "--model", tinyModel, "-o", out},
	} {
		wantRefusal(t, word, append([]string{"cloud"}, args...)...)
	}
}
