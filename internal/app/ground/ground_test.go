package ground

import (
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/cloud"
	"github.com/kiln/kiln/formats/geotiff"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/testing/testenv"
)

type terrain func(x, y float64) float64

var terrains = map[string]terrain{
	"flat":      func(_, _ float64) float64 { return 100 },
	"slope":     func(x, y float64) float64 { return 0.8*x + 0.6*y },
	"cliffside": func(x, _ float64) float64 { return 1.7 * x },
	"ridge":     func(x, _ float64) float64 { return 200 - math.Abs(x-80) },
	"hills":     func(x, y float64) float64 { return 20 * math.Sin(x/20) * math.Cos(y/25) },
}

// scene returns a square of some terrain with trees, a house every 80 m, and a few low outliers, classed 2 and 1.
func scene(ground terrain, side, density float64) *formats.Cloud {
	r, c := rand.New(rand.NewPCG(1, 2)), new(formats.Cloud)
	for range int(side * side * density) {
		x, y := side*r.Float64(), side*r.Float64()
		z, label := ground(x, y)+0.04*r.NormFloat64(), int32(1)
		u, v := math.Mod(x, 80)-40, math.Mod(y, 80)-40
		switch {
		case r.Float64() < 0.001:
			z -= 5 + 30*r.Float64()
		case math.Abs(u) < 6 && math.Abs(v) < 8:
			z = max(ground(x-u-6, y-v-8), ground(x-u+6, y-v-8), ground(x-u-6, y-v+8), ground(x-u+6, y-v+8)) + 5
		case math.Sin(x/3)*math.Sin(y/4) > 0.4 && r.Float64() < 0.8:
			z += 3 + 12*r.Float64()
		default:
			label = 2
		}
		c.XYZ, c.Labels = append(c.XYZ, x, y, z), append(c.Labels, label)
	}
	return c
}

func find(t *testing.T, o Options, clouds ...*formats.Cloud) *Result {
	t.Helper()
	var sources []survey.Source
	for _, c := range clouds {
		sources = append(sources, func(visit func(*formats.Cloud) error) error { return visit(c) })
	}
	o.Threads = max(o.Threads, 1)
	r, err := Find(t.Context(), sources, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func classes(t *testing.T, r *Result, file int) []int32 {
	t.Helper()
	labels, _, err := r.Points(file)
	if err != nil || r.Files[file].Err != nil {
		t.Fatal(err, r.Files[file].Err)
	}
	return labels
}

func changed(c *formats.Cloud, change func(xyz []float64)) *formats.Cloud {
	other := *c
	other.XYZ = slices.Clone(c.XYZ)
	for xyz := range slices.Chunk(other.XYZ, 3) {
		change(xyz)
	}
	return &other
}

// split returns the points that pass a test and the others.
func split(c *formats.Cloud, test func(xyz []float64) bool) (yes, no *formats.Cloud) {
	parts := map[bool]*formats.Cloud{true: {}, false: {}}
	for i, label := range c.Labels {
		part := parts[test(c.XYZ[3*i:])]
		part.XYZ, part.Labels = append(part.XYZ, c.XYZ[3*i:3*i+3]...), append(part.Labels, label)
	}
	return parts[true], parts[false]
}

func TestSlopesTreesHousesAndLowOutliers(t *testing.T) {
	for name, ground := range terrains {
		for _, density := range []float64{0.25, 4} {
			c := scene(ground, 160, density)
			if got := Kappa(classes(t, find(t, Options{}, c), 0), c.Labels); got < 0.97 {
				t.Errorf("%s at %v points a square metre: got a kappa of %.3f", name, density, got)
			}
		}
	}
}

// PDAL's filters.smrf has these kappas.
func TestRealSurveysBeatSMRF(t *testing.T) {
	for name, smrf := range map[string]float64{"test_semis_2023_0292_6833_LA93_IGN69.laz": 0.855, "test_semis_2021_0382_6565_LA93_IGN69_cropped.laz": 0.877} {
		c, err := cloud.ReadFile(testenv.Shared(t, "data/lidar/"+name))
		if err != nil {
			t.Fatal(err)
		}
		if got := Kappa(classes(t, find(t, Options{Threads: 2}, c), 0), c.Labels); got < smrf+0.04 {
			t.Errorf("%s: got a kappa of %.3f, want 0.04 over %v", name, got, smrf)
		}
	}
}

func TestFilesBlocksAndThreadsChangeNothing(t *testing.T) {
	c := scene(terrains["hills"], 160, 1)
	west, east := split(c, func(xyz []float64) bool { return xyz[0] < 42 }) // through a house
	joined := &formats.Cloud{XYZ: slices.Concat(west.XYZ, east.XYZ)}
	want, apart := classes(t, find(t, Options{}, joined), 0), find(t, Options{Threads: 2}, east, west)
	if !slices.Equal(append(classes(t, apart, 1), classes(t, apart, 0)...), want) {
		t.Error("two files got other classes than one")
	}
	onFourBlocks := changed(joined, func(xyz []float64) { xyz[0], xyz[1] = xyz[0]-40, xyz[1]+6_000_960 })
	if got := Kappa(classes(t, find(t, Options{}, onFourBlocks), 0), want); got < 0.9995 {
		t.Errorf("across the corner of four blocks, got a kappa of %v with the classes in one", got)
	}
}

func TestATileThatIsAllRoofHasNoGround(t *testing.T) {
	isRoof := func(xyz []float64) bool { return max(math.Abs(xyz[0]-120), math.Abs(xyz[1]-120)) < 70 } // too wide for any opening
	roof, around := split(scene(terrains["flat"], 240, 1), isRoof)
	roof = changed(roof, func(xyz []float64) { xyz[2] = 108 })
	if slices.Contains(classes(t, find(t, Options{}, roof, around), 0), survey.Ground) {
		t.Error("the roof has ground")
	}
}

func TestTerrainAndHeightsInFeet(t *testing.T) {
	const foot = 0.3048
	ground := terrains["slope"]
	c := changed(scene(ground, 160, 1), func(xyz []float64) { xyz[0], xyz[1] = (xyz[0]-70)/foot, (xyz[1]-90)/foot })
	c.Header = &formats.Header{Unit: foot, VerticalUnit: 1, CRS: formats.CRS{WKT: "in feet, with z in metres"}}
	r := find(t, Options{Heights: true, Terrain: true}, c)
	_, heights, _ := r.Points(0)
	var worst, sum float64
	for i, height := range heights {
		off := math.Abs(float64(height) - (c.XYZ[3*i+2] - ground(c.XYZ[3*i]*foot+70, c.XYZ[3*i+1]*foot+90)))
		worst, sum = max(worst, off), sum+off
	}
	if mean := sum / float64(len(heights)); !(mean < 0.08 && worst < 6) {
		t.Errorf("the heights are off by %v on average, and by up to %v", mean, worst)
	}
	tile, err := r.pixels.tile(0, 0)
	if size := r.pixels.bounds.Size(); err != nil || r.pixels.side != 3 || size != image.Pt(175, 175) {
		t.Fatalf("got %v pixels of side %v, and %v", size, r.pixels.side, err)
	}
	for row := 5; row < 170; row++ {
		for column := 5; column < 170; column++ {
			x, y := float64(r.pixels.bounds.Min.X+column)+0.5, -float64(r.pixels.bounds.Min.Y+row)-0.5
			if got, want := float64(tile[row*geotiff.TileSide+column]), ground(3*foot*x+70, 3*foot*y+90); !(math.Abs(got-want) < 1) {
				t.Fatalf("pixel %d, %d: got %v, want %v", column, row, got, want)
			}
		}
	}
}

func TestPointsThatCannotBeGround(t *testing.T) {
	c := &formats.Cloud{
		XYZ: []float64{0, 0, 0, 1, 0, 0, 2, 0, 0, 3, 0, 0, math.NaN(), 0, 0, 0, 1, 0}, Labels: []int32{6, 7, 5, 2, 0, 0}, ASPRS: true,
		Fields: []formats.Field{
			{Name: "classification_flags", Count: 1, Values: []float64{0, 0, 4, 0, 0, 0}},
			{Name: "return_number", Count: 1, Values: []float64{1, 1, 1, 1, 1, 0}},
			{Name: "number_of_returns", Count: 1, Values: []float64{1, 1, 1, 2, 1, 1}},
		},
	}
	if got, want := classes(t, find(t, Options{Heights: true}, c, new(formats.Cloud)), 0), []int32{2, 7, 5, 1, -1, 2}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
