package main

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
)

// tileFolder returns a folder with a survey in two LAZ files, the same cut short, and a survey of another place.
func tileFolder(t *testing.T) (folder, joined string) {
	t.Helper()
	const name = "file_with_both_wkt_and_geotiff_vlrs.las"
	west, east := halves(t, name)
	folder = t.TempDir()
	err := errors.Join(las.WriteFile(filepath.Join(folder, "west.laz"), readCloud(t, west)), las.WriteFile(filepath.Join(folder, "east.LAZ"), readCloud(t, east)))
	packed, _ := os.ReadFile(filepath.Join(folder, "west.laz"))
	elsewhere, _ := os.ReadFile(testenv.Shared(t, "data/clouds/test1_4.las"))
	for name, data := range map[string][]byte{"damaged.laz": packed[:len(packed)/2], "a_stranger.las": elsewhere, "notes.txt": nil, "._west.laz": nil} {
		err = errors.Join(err, os.WriteFile(filepath.Join(folder, name), data, 0o600))
	}
	if err != nil {
		t.Fatal(err)
	}
	return folder, testenv.Shared(t, "data/clouds/"+name)
}

func TestAFolderIsOneSurveyAndItsBadFilesAreNamed(t *testing.T) {
	folder, joined := tileFolder(t)
	model := filepath.Join(t.TempDir(), "model")
	kilnJSON[object](t, "cloud", "train", joined, "--voxel", "2", "--steps", "20", "--widths", "4", "--features", "none", "-o", model)
	for _, command := range [][]string{{"cloud", "ground"}, {"cloud", "segment", model}} {
		out := filepath.Join(t.TempDir(), "new", "out")
		status, stdout, stderr := kilnRun(t, append(command, folder, "-o", out, "--json")...)
		var report struct {
			Points, Files int
			Failed        []string
		}
		written, _ := os.ReadDir(out)
		if err := json.Unmarshal([]byte(stdout), &report); err != nil || status != exitBadInput || report.Points != 25408 || report.Files != 2 || len(report.Failed) != 2 || len(written) != 2 ||
			!strings.Contains(stderr, "damaged.laz: las: LAZ: truncated") || !strings.Contains(stderr, "a_stranger.las: its coordinate system") {
			t.Fatalf("%v: got status %d, %s, %s and the files %v", command, status, stdout, stderr, written)
		}
		kilnJSON[object](t, append(command, joined, "-o", out+".npy")...)
		whole, east := readCloud(t, joined), readCloud(t, filepath.Join(out, "east.LAZ"))
		border := math.Inf(1)
		for xyz := range slices.Chunk(east.XYZ, 3) {
			border = min(border, xyz[0])
		}
		var want []int32
		for i, label := range tensor.Elements[int32](loadArray(t, out+".npy")) {
			if whole.XYZ[3*i] >= border {
				want = append(want, label)
			}
		}
		if packed, _ := os.ReadFile(filepath.Join(out, "east.LAZ")); !slices.Equal(east.Labels, want) || slices.Min(want) == slices.Max(want) || len(packed) > 15*east.Len() {
			t.Errorf("%v: the tile has other classes than the whole survey, or only one, or is not compressed", command)
		}
	}
}

func TestGroundWritesHeightsAndATerrain(t *testing.T) {
	source, out := testenv.Shared(t, "data/clouds/warsaw_small.las"), filepath.Join(t.TempDir(), "out")
	r := kilnJSON[object](t, "cloud", "ground", source, "-o", out+".laz", "-o", out+".ply", "-o", out+".html", "--height", "--dtm", out+".tif")
	packed, plain := readCloud(t, out+".laz"), readCloud(t, out+".ply")
	heights, found := packed.Field("heightaboveground").Values, 0.0
	for i, label := range packed.Labels {
		if label == 2 {
			found++
		}
		if label == 2 && math.Abs(heights[i]) > 1 {
			t.Errorf("point %d is ground, and %v above it", i, heights[i])
		}
	}
	if terrain, _ := os.ReadFile(out + ".tif"); r["points"] != 3000.0 || r["ground"] != found || slices.Max(heights) < 10 || !strings.HasPrefix(string(terrain), "II*") ||
		!slices.Equal(plain.Labels, packed.Labels) || !slices.Equal(plain.Field("heightaboveground").Values, heights) {
		t.Errorf("got %v for %v points of ground, or the files disagree", r, found)
	}
}

func TestGroundRefuses(t *testing.T) {
	folder, one := t.TempDir(), saveText(t, "one.xyz", "0 0 0\n1 1 0\n")
	out, inPlace := filepath.Join(folder, "out.npy"), filepath.Dir(saveText(t, "a.laz", ""))
	for word, args := range map[string][]string{
		"holds no .las":         {t.TempDir(), "-o", folder},
		"want one folder":       {one, one, "-o", out},
		"would both be written": {one, saveText(t, "one.csv", "0,0,0\n"), "-o", folder},
		"would replace":         {inPlace, "-o", inPlace},
		"ends in .tif":          {one, "-o", out, "--dtm", out + ".png"},
		"give --dtm":            {one, "-o", out, "--resolution", "2"},
		"at least 0.1 m":        {one, "-o", out, "--dtm", out + ".tif", "--resolution", "0.001"},
		"has no ground":         {saveText(t, "canopy.csv", "x,y,z,return_number,number_of_returns\n0,0,9,1,2\n"), "-o", out, "--dtm", out + ".tif"},
		"far.xyz: point 1":      {saveText(t, "far.xyz", "0 0 0\n1e300 0 0\n"), "-o", out},
	} {
		wantRefusal(t, word, append([]string{"cloud", "ground"}, args...)...)
	}
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("%v were left", left)
	}
}

func TestInfoDescribesASurvey(t *testing.T) {
	got := kilnJSON[cloudInfo](t, "cloud", "info", testenv.Shared(t, "data/lidar/test_semis_2023_0292_6833_LA93_IGN69.laz"))
	const spacing = 1.86 // a square kilometre
	if got.EPSG != 2154 || got.Unit != 1 || got.Voxels != nil || math.Abs(got.Spacing/spacing-1) > 0.2 || !slices.Contains(got.Fields, "gps_time") || got.Classes[1].Name != "Ground (2)" {
		t.Errorf("got %+v", got)
	}
}

func TestProgressGoesToALogUnlessJSONIsSet(t *testing.T) {
	for asJSON, want := range map[bool]string{false: "step 1\n", true: ""} {
		var stderr strings.Builder
		e := &environment{common: common{JSON: asJSON}, stderr: &stderr}
		e.log(0)("step %d", 1)
		e.log(time.Hour)("step %d", 2)
		if stderr.String() != want {
			t.Errorf("got %q, want %q", stderr.String(), want)
		}
	}
}
