package segment

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"unicode/utf8"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// strip returns a long survey across x = 0: ground (2), and clutter above it (5).
// Its first point is not finite, and its second has no label.
func strip(n int, length float64) *formats.Cloud {
	r, c := rand.New(rand.NewPCG(1, 1)), new(formats.Cloud)
	for range n {
		x, y, label := length*(r.Float64()-0.5), 4*r.Float64(), int32(2)
		z := math.Sin(x / 7)
		if r.IntN(3) == 0 {
			z, label = z+1+3*r.Float64(), 5
		}
		c.XYZ, c.Labels = append(c.XYZ, x, y, z), append(c.Labels, label)
	}
	c.XYZ[1], c.Labels[1] = math.NaN(), -1
	return c
}

// classes is a result with those of its first file.
type classes struct {
	*Result
	labels []int32
	scored []bool
}

func segmentOne(s *tensor.Session, m *Model, c *formats.Cloud, tilePoints int) (classes, error) {
	r, err := m.SegmentFiles(s, []survey.Source{whole(c)}, tilePoints, nil)
	if err != nil {
		return classes{}, err
	}
	defer r.Close()
	labels, scored, err := r.Points(0)
	return classes{r, labels, scored}, errors.Join(err, r.Files[0].Err)
}

func whole(c *formats.Cloud) survey.Source {
	return func(visit func(*formats.Cloud) error) error { return visit(c) }
}

// Random weights make every class hang on small differences, so a halo that is
// too narrow shows.
func TestTilesGiveTheSameLabels(t *testing.T) {
	test := func(t *testing.T, s *tensor.Session) {
		survey, scratch := strip(1500, 200), t.TempDir()
		t.Setenv("TMPDIR", scratch)
		spec, _, err := describe([]*formats.Cloud{survey}, Options{Voxel: 1, Widths: []int{8, 8}})
		if err != nil {
			t.Fatal(err)
		}
		spec.Classes = []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
		m := newModel(s, spec, 1)
		for _, p := range nn.Parameters(m) {
			if p.Value.Rank() > 1 {
				p.Value = s.Scale(p.Value, 6)
			}
		}
		nn.Eval(m)
		one, err := segmentOne(s, m, survey, DefaultTilePoints)
		if err != nil {
			t.Fatal(err)
		}
		many, err := segmentOne(s, m, survey, 500)
		if err != nil {
			t.Fatal(err)
		}
		want := one.labels
		if !slices.Equal(many.labels, want) || many.Network.MIoU != one.Network.MIoU || many.Height.MIoU != one.Height.MIoU {
			t.Error("the tiles gave other labels or scores")
		}
		left, _ := os.ReadDir(scratch)
		if kinds := len(slices.Compact(slices.Sorted(slices.Values(want)))); one.Tiles != 1 || many.Tiles < 4 || want[0] != -1 || kinds < 4 || len(left) > 0 {
			t.Errorf("got %d and %d tiles, %d kinds of label, %d for NaN, and %v left on disk", one.Tiles, many.Tiles, kinds, want[0], left)
		}
	}
	optest.EachTier(t, test)
	t.Run("webgpu", func(t *testing.T) {
		optest.SkipGPU(t)
		test(t, optest.On(t, gputest.WebGPU(t)))
	})
}

func TestEveryCellIsOwnedOnceAndSeenAcrossTheHalo(t *testing.T) {
	const halo = 2
	r, counts := rand.New(rand.NewPCG(2, 2)), map[column]int64{}
	for range 400 {
		counts[column{r.Int64N(40) - 20, r.Int64N(30) - 15}] += 1 + r.Int64N(9)
	}
	tiling := newTiling(counts, halo, 150)
	for cell := range counts {
		owners := slices.DeleteFunc(slices.Clone(tiling.seenBy[cell]), func(i int32) bool { return !tiling.tiles[i].holds(cell, 0) })
		if len(owners) != 1 {
			t.Fatalf("the cell %v has the owners %v", cell, owners)
		}
		for other := range counts {
			if (tile{cell, cell}).holds(other, halo) && !slices.Contains(tiling.seenBy[other], owners[0]) {
				t.Fatalf("the owner of %v does not see %v", cell, other)
			}
		}
	}
	if len(tiling.tiles) < 10 {
		t.Errorf("got %d tiles", len(tiling.tiles))
	}
}

// Class 9 is only predicted, so it has no IoU of its own.
func TestScore(t *testing.T) {
	got := confusion{{1, 1}: 6, {1, 2}: 1, {1, 9}: 1, {2, 2}: 1, {2, 1}: 1}.score()
	if got.Accuracy != 0.7 || got.IoU[1] != 6.0/9 || got.IoU[2] != 1.0/3 || math.Abs(got.MIoU-0.5) > 1e-15 || len(got.IoU) != 2 {
		t.Errorf("got %+v", got)
	}
}

func TestTrainingIsRepeatable(t *testing.T) {
	var losses []float64
	for _, threads := range []int{1, 2} {
		_, loss, err := Train(optest.Session(t, tensor.WithThreads(threads)), []*formats.Cloud{strip(200, 30)}, Options{Voxel: 1, Steps: 3, Widths: []int{4, 4}})
		if losses = append(losses, loss); err != nil {
			t.Fatal(err)
		}
	}
	if losses[0] != losses[1] || !(losses[0] > 0) {
		t.Errorf("got the losses %v", losses)
	}
}

// A spec that passes its check gets weights that fit it, and must then class a survey.
func FuzzLoad(f *testing.F) {
	session, survey, path := optest.Session(f), strip(20, 5), filepath.Join(f.TempDir(), "model")
	survey.Color = make([]uint8, len(survey.XYZ))
	survey.Color[7] = 1
	spec, _, err := describe([]*formats.Cloud{survey}, Options{Voxel: 1, Widths: []int{2, 3}})
	if err != nil {
		f.Fatal(err)
	}
	seed, _ := json.Marshal(spec)
	f.Add(seed)
	f.Fuzz(func(t *testing.T, text []byte) {
		s := session.Scope()
		defer s.Close()
		weights, fits := spec, false
		if claimed := (Spec{}); json.Unmarshal(text, &claimed) == nil && claimed.check() == nil && slices.Max(claimed.Widths) <= 16 {
			weights, fits = claimed, utf8.Valid(text)
		}
		if nn.SaveWithMetadata(path, newModel(s, weights, 1), map[string]string{specKey: string(text)}) != nil {
			return
		}
		m, err := Load(s, path)
		if err != nil {
			if fits {
				t.Error(err)
			}
			return
		}
		r, err := segmentOne(s, m, survey, DefaultTilePoints)
		if errors.Is(err, tensor.ErrPanic) || err == nil && slices.Min(r.labels[1:]) < 0 {
			t.Errorf("got %v, or a finite point with no class", err)
		}
	})
}
