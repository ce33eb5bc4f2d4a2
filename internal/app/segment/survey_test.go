package segment

import (
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/nn"
)

// field returns a strip as a LAS file in feet would give it, with 16-bit intensities.
// Its coordinates are at the middles of a fine grid, so that no rounding moves one to another voxel.
func field(n int) *formats.Cloud {
	c, r := strip(n, 200), rand.New(rand.NewPCG(2, 2))
	c.XYZ[1], c.Labels[1] = 1, 2
	c.ASPRS, c.Header = true, &formats.Header{Unit: 0.3048}
	c.Fields = []formats.Field{{Name: "intensity", Count: 1}, {Name: "classification_flags", Count: 1, Values: make([]float64, n)}}
	for i, v := range c.XYZ {
		c.XYZ[i] = (math.Floor(v*1024) + 0.5) / 1024
	}
	for range n {
		c.Fields[0].Values = append(c.Fields[0].Values, float64(256*r.IntN(256)))
	}
	return c
}

func scaled(values []float64, factors ...float64) {
	for i := range values {
		values[i] *= factors[i%len(factors)]
	}
}

// touchy returns a model whose random weights make classes hang on every input.
func touchy(t *testing.T, clouds ...*formats.Cloud) *Model {
	t.Helper()
	spec, _, err := describe(clouds, Options{Voxel: 1, Widths: []int{8, 8}})
	if err != nil {
		t.Fatal(err)
	}
	return touchyOf(t, spec)
}

func touchyOf(t *testing.T, spec Spec) *Model {
	t.Helper()
	spec.Classes = []int32{2, 3, 4, 5, 6, 20, 21, 22}
	s := optest.Session(t)
	m := newModel(s, spec, 1)
	for _, p := range nn.Parameters(m) {
		if p.Value.Rank() > 1 {
			p.Value = s.Scale(p.Value, 6)
		}
	}
	nn.Eval(m)
	return m
}

func segmented(t *testing.T, m *Model, c *formats.Cloud, tilePoints int) (classes, []int32) {
	t.Helper()
	r, err := segmentOne(optest.Session(t), m, c, tilePoints)
	if err != nil {
		t.Fatal(err)
	}
	return r, r.labels
}

func differences(a, b []int32) (n int) {
	for i := range a {
		if a[i] != b[i] {
			n++
		}
	}
	return n
}

func TestWithheldPointsAndNoiseFeedNothing(t *testing.T) {
	const n = 1500
	clean, dirty := field(n), field(n)
	extra := []int32{2, 0, 7, 18, 7, 2}
	for i, label := range extra {
		withheld := 0.0
		if label != 7 && label != 18 {
			withheld = 4
		}
		dirty.XYZ, dirty.Labels = append(dirty.XYZ, float64(i*i*i)*20-90, 2, -20), append(dirty.Labels, label) // the last has a tile to itself
		dirty.Fields[0].Values, dirty.Fields[1].Values = append(dirty.Fields[0].Values, 9), append(dirty.Fields[1].Values, withheld)
	}
	m := touchy(t, clean)
	before, want := segmented(t, m, clean, DefaultTilePoints)
	after, got := segmented(t, m, dirty, 400)
	if !slices.Equal(got, append(want, extra...)) || after.Kept != 6 || after.Network.Accuracy != before.Network.Accuracy {
		t.Errorf("%d classes changed, and %d points kept theirs: %v", differences(want, got), after.Kept, got[n:])
	}
	_, a, errA := describe([]*formats.Cloud{clean}, Options{Voxel: 1})
	spec, b, errB := describe([]*formats.Cloud{dirty}, Options{Voxel: 1})
	if errA != nil || errB != nil || !slices.Equal(a[0], b[0]) || !slices.Equal(spec.Classes, []int32{2, 5}) {
		t.Errorf("training sees other points, or the classes %v: %v, %v", spec.Classes, errA, errB)
	}

	m.reading.Reclassify = true
	if r, got := segmented(t, m, dirty, DefaultTilePoints); r.Kept != 3 || differences(want, got) == 0 {
		t.Errorf("with Reclassify, %d points keep their class, or noise changes nothing", r.Kept)
	}
}

func TestClassesThatTheModelLacksAreKept(t *testing.T) {
	c := field(1500)
	m := touchy(t, c)
	_, want := segmented(t, m, c, DefaultTilePoints)
	copy(c.Labels, []int32{9, 17, 0, 1}) // water, a bridge, and two with no class yet
	want[0], want[1] = 9, 17
	r, got := segmented(t, m, c, DefaultTilePoints)
	if !slices.Equal(got, want) || r.Kept != 2 || len(r.Network.IoU) != 2 || r.scored[0] || r.scored[2] || r.scored[3] || !r.scored[4] {
		t.Errorf("got %v first, want %v; %d kept, and the scores %v", got[:4], want[:4], r.Kept, r.Network.IoU)
	}
}

func TestClassZeroIsALabelOnlyOutsideLAS(t *testing.T) {
	mixed, raw, ones := field(100), field(100), field(100)
	mixed.Labels[5] = 0
	clear(raw.Labels)
	ones.Labels = slices.Repeat([]int32{1}, 100)
	spec, surveys, err := describe([]*formats.Cloud{mixed, raw, ones}, Options{Voxel: 1})
	if err != nil || !slices.Equal(spec.Classes, []int32{2, 5}) || len(surveys) != 1 {
		t.Errorf("LAS: got the classes %v from %d surveys, and %v", spec.Classes, len(surveys), err)
	}
	mixed.ASPRS, mixed.Labels[6] = false, 7
	if spec, _, err := describe([]*formats.Cloud{mixed}, Options{Voxel: 1}); err != nil || !slices.Equal(spec.Classes, []int32{0, 2, 5, 7}) {
		t.Errorf("other labels: got the classes %v and %v", spec.Classes, err)
	}
}

func TestUnitsAndIntensitiesAreConverted(t *testing.T) {
	const n = 1500
	m := touchy(t, field(n))
	_, want := segmented(t, m, field(n), DefaultTilePoints)
	for name, change := range map[string]func(c *formats.Cloud, r *Reading){
		"metres": func(c *formats.Cloud, _ *Reading) {
			scaled(c.XYZ, 0.3048)
			c.Header.Unit = 1
		},
		"heights in metres": func(c *formats.Cloud, _ *Reading) {
			scaled(c.XYZ, 1, 1, 0.3048)
			c.Header.VerticalUnit = 1
		},
		"metres, declared as feet": func(c *formats.Cloud, r *Reading) {
			scaled(c.XYZ, 0.3048)
			r.Unit = 1
		},
		"8 bits":  func(c *formats.Cloud, _ *Reading) { scaled(c.Fields[0].Values, 1.0/256) },
		"12 bits": func(c *formats.Cloud, _ *Reading) { scaled(c.Fields[0].Values, 1.0/16) },
		"0 to 1":  func(c *formats.Cloud, _ *Reading) { scaled(c.Fields[0].Values, 1.0/65536) },
	} {
		c, other := field(n), *m
		change(c, &other.reading)
		if _, got := segmented(t, &other, c, DefaultTilePoints); !slices.Equal(got, want) {
			t.Errorf("%s: %d classes changed", name, differences(got, want))
		}
		if other.reading.Unit != 0 {
			continue
		}
		_, surveys, err := describe([]*formats.Cloud{field(n), c}, Options{Voxel: 1})
		if p, q := surveys[0][9], surveys[1][9]; err != nil || p.attributes != q.attributes || math.Abs(p.xyz[0]-q.xyz[0])+math.Abs(p.xyz[2]-q.xyz[2]) > 1e-12 {
			t.Errorf("%s: training sees %v and %v, with %v", name, p, q, err)
		}
	}
}

func TestADenseSurveyIsClassedAtTheModelsDensity(t *testing.T) {
	const n, times = 1000, 20
	m, dense := touchy(t, field(n)), field(times*n)
	r, want := segmented(t, m, dense, DefaultTilePoints)
	if _, tiled := segmented(t, m, dense, 5000); r.Layers < times-2 || r.Layers > times+2 || !slices.Equal(tiled, want) || slices.Min(want) < 0 {
		t.Errorf("got %d layers, and tiles change %d classes", r.Layers, differences(tiled, want))
	}
	points, _, _ := m.reader().whole(dense)
	for _, layer := range deal(points, 1, times) {
		if len(layer) < n*9/10 || len(layer) > n*11/10 {
			t.Errorf("got a layer of %d points, want about %d", len(layer), n)
		}
	}
}

func TestWhatCannotBeConvertedIsRefused(t *testing.T) {
	m := touchy(t, field(10000))
	for want, change := range map[string]func(c *formats.Cloud){
		"1/9 of the density": func(c *formats.Cloud) { *c = *field(1100) },
		"has no intensity":   func(c *formats.Cloud) { clear(c.Fields[0].Values) },
		"degrees":            func(c *formats.Cloud) { c.Header = &formats.Header{Geographic: true} },
		"give its --unit": func(c *formats.Cloud) {
			scaled(c.XYZ, 0.1)
			c.Header = nil
		},
	} {
		c := field(10000)
		change(c)
		if _, err := segmentOne(optest.Session(t), m, c, DefaultTilePoints); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestConstantFeaturesAreDropped(t *testing.T) {
	black, colored := field(1500), field(1500)
	black.Color, colored.Color = make([]uint8, 4500), slices.Repeat([]uint8{1, 2, 3, 200, 100, 0}, 750)
	for i, o := range []struct {
		clouds []*formats.Cloud
		asked  []string
	}{{[]*formats.Cloud{black}, nil}, {[]*formats.Cloud{black}, []string{"color", "intensity"}}, {[]*formats.Cloud{colored, black}, nil}} {
		if spec, _, err := describe(o.clouds, Options{Voxel: 1, Features: o.asked}); err != nil || !slices.Equal(spec.Features, []string{"intensity"}) {
			t.Errorf("case %d: got the features %v and %v", i, spec.Features, err)
		}
	}

	// Version 1 kept such a feature, with the deviation 1.
	old, path := touchy(t, colored), filepath.Join(t.TempDir(), "model")
	old.Version = 1
	old = touchyOf(t, old.Spec)
	copy(old.Means[1:], []float32{0, 0, 0})
	copy(old.Deviations[1:], []float32{1, 1, 1})
	if err := old.Save(path); err != nil {
		t.Fatal(err)
	}
	m, err := Load(optest.Session(t), path)
	if err != nil {
		t.Fatal(err)
	}
	_, want := segmented(t, m, black, DefaultTilePoints)
	for _, c := range []*formats.Cloud{colored, field(1500)} {
		if _, got := segmented(t, m, c, DefaultTilePoints); !slices.Equal(got, want) {
			t.Errorf("colour changes %d classes", differences(got, want))
		}
	}
}

func TestACensusIsTheSameHoweverASurveyIsCut(t *testing.T) {
	c := field(30000)
	scaled(c.XYZ, 100, 10, 1) // more cells than are sampled
	m := touchy(t, c)
	_, want, _ := m.Count(whole(c))
	var files []*Census
	for _, rows := range [][2]int{{0, 7}, {7, 20000}, {20000, 30000}} {
		part := *c
		part.XYZ, part.Labels = c.XYZ[3*rows[0]:3*rows[1]], c.Labels[rows[0]:rows[1]]
		part.Fields = []formats.Field{{Name: "intensity", Count: 1, Values: c.Fields[0].Values[rows[0]:rows[1]]}}
		_, census, _ := m.Count(whole(&part))
		files = append(files, census)
	}
	if got := Join(files...); !reflect.DeepEqual(got, want) || len(got.Cells) != sampledCells {
		t.Errorf("got %d cells of density %v, want %d of %v", len(got.Cells), got.density(), len(want.Cells), want.density())
	}
}
