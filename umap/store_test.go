package umap_test

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kiln/kiln/internal/testing/fuzztest"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

func TestALoadedModelIsTheSame(t *testing.T) {
	fresh := blobRows(2, 5, 2)
	for name, options := range kinds {
		for file, n := range map[string]int{"m.safetensors": 40, "m.gguf": 40, "one.gguf": 1} {
			m, path := fit(t, sparseOf(blobRows(1, n, 2)), options...), filepath.Join(t.TempDir(), file)
			must(0, m.Save(path))
			loaded := must(umap.Load(path))
			if !slices.Equal(transform(t, loaded, fresh), transform(t, m, fresh)) || !slices.Equal(loaded.ColumnNames(), m.ColumnNames()) || !slices.Equal(loaded.Losses(), m.Losses()) ||
				!m.IsParametric() && (!slices.Equal(loaded.Embedding(), m.Embedding()) || n > 1 && !reflect.DeepEqual(loaded.Graph(), m.Graph())) {
				t.Errorf("%s in %s: the loaded model differs", name, file)
			}
		}
	}
}

// These files in testdata are of format version 1, and every later version must open them.
// Each was fitted to blobRows(1, 20, 2), and its row 1 lay at the position given here.
var fixtures = map[string][]float32{
	"classic-v1.safetensors":    {1.0788561, 3.4863331},
	"classic-v1.gguf":           {1.0788561, 3.4863331},
	"parametric-v1.safetensors": {0.03091981, -0.07207044},
	"parametric-v1.gguf":        {0.03091981, -0.07207044},
}

func TestStoredModelsStillOpen(t *testing.T) {
	for file, want := range fixtures {
		m := must(umap.Load(filepath.Join("testdata", file)))
		if got := transform(t, m, blobRows(1, 2, 2))[2:]; !slices.EqualFunc(got, want, near(1e-4)) {
			t.Errorf("%s: got %v, want %v", file, got, want)
		}
	}
}

func TestVersion2Opens(t *testing.T) {
	m := must(umap.Load("testdata/classic-v2.safetensors"))
	got := transform(t, m, must(knn.Dense64([]float64{1700000051, 1700000050, 1700005000}, 1)))
	if !slices.Equal(got[:4], []float32{8.852396, 3.4729996, 9.503775, 3.4545653}) || got[4] < 12 || !slices.Equal(m.IsolatedRows(), []int32{6}) {
		t.Errorf("got the positions %v and the isolated rows %v", got, m.IsolatedRows())
	}
}

// parametric-v3.safetensors has a decoder, and sphere-v3.safetensors another output metric. Both were fitted to blobRows(1, 20, 2).
func TestVersion3Opens(t *testing.T) {
	rows := blobRows(1, 20, 2)
	network := must(umap.Load("testdata/parametric-v3.safetensors"))
	if got := meanSquare(must(network.InverseTransform(t.Context(), transform(t, network, rows))), rows); got > 2 {
		t.Errorf("the decoder has a mean square error of %v", got)
	}
	sphere := must(umap.Load("testdata/sphere-v3.safetensors"))
	_, err := sphere.Transform(t.Context(), rows, umap.WithOutputMetric(umap.Haversine))
	if err != nil || !slices.Equal(transform(t, sphere, rows), sphere.Embedding()) {
		t.Errorf("the sphere is not one, or its rows move: %v", err)
	}
}

func TestALaterVersionIsRefused(t *testing.T) {
	for file := range fixtures {
		path := filepath.Join(t.TempDir(), file)
		must(0, os.WriteFile(path, regexp.MustCompile(`(version\\?":)1`).ReplaceAll(must(os.ReadFile(filepath.Join("testdata", file))), []byte("${1}7")), 0o600))
		if _, err := umap.Load(path); !errors.Is(err, umap.ErrFormat) || !strings.Contains(err.Error(), "version 7") {
			t.Errorf("%s: got %v", file, err)
		}
	}
}

func TestBadFilesAreRefused(t *testing.T) {
	whole := must(os.ReadFile("testdata/classic-v1.safetensors"))
	change := func(from, to string) []byte { return bytes.Replace(whole, []byte(from), []byte(to), 1) }
	for want, data := range map[string][]byte{
		"no kiln.umap": change("kiln.umap", "kiln.else"), "anchors": change("anchors", "anchorz"),
		"embedding": change(`components\":2`, `components\":3`), "": whole[:len(whole)-1],
	} {
		path := filepath.Join(t.TempDir(), "model")
		must(0, os.WriteFile(path, data, 0o600))
		if _, err := umap.Load(path); !errors.Is(err, umap.ErrFormat) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

// With no header, the data is a whole file.
func FuzzLoad(f *testing.F) {
	for file := range fixtures {
		path := filepath.Join("testdata", file)
		f.Add("", must(os.ReadFile(path)))
		fuzztest.Seed(f, must(must(umap.Load(path)).MarshalBinary()))
	}
	path, fresh := filepath.Join(f.TempDir(), "model"), blobRows(2, 2, 2)
	f.Fuzz(func(t *testing.T, header string, data []byte) {
		if header != "" {
			data = fuzztest.Join(header, data)
		}
		must(0, os.WriteFile(path, data, 0o600))
		m, err := umap.Load(path)
		if err != nil {
			if !errors.Is(err, umap.ErrFormat) {
				t.Errorf("got %v, want ErrFormat", err)
			}
			return
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second) // a model may ask for a million epochs
		defer cancel()
		if positions, err := m.Transform(ctx, fresh); errors.Is(err, tensor.ErrPanic) || err == nil && len(positions) != 2*m.Components() {
			t.Errorf("got %d values for two rows, and %v", len(positions), err)
		}
	})
}
