package segment

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/app/survey"
)

// Census is what one pass over a survey finds. Those of its files add up to its own.
type Census struct {
	Points int64 // of any kind
	Seen   int64 // those that the network sees; the rest is of them

	Cells       map[column]int64 // the points in a sample of the cells
	Intensities [1 << 11]int64   // those above 0, by the leading bits of their float32
	Low, High   [maxAttributes]float32

	Classified bool // some point has a class that a file does not get by default
	ASPRS      bool // some file's labels are LAS's classes
	Unitless   bool // some file does not say what its unit is
}

const (
	sampledCells = 4096
	// fewPoints is too few to judge a survey by.
	fewPoints     = 1000
	intensityBits = 20 // that are dropped
)

func newCensus() *Census { return &Census{Cells: map[column]int64{}} }

// count adds some points, which a reader made of a cloud.
func (c *Census) count(r reader, cloud *formats.Cloud, points []point) {
	c.Points += int64(cloud.Len())
	c.Unitless, c.ASPRS = c.Unitless || r.unit(cloud.Header) == 0, c.ASPRS || cloud.ASPRS
	intensity := r.spec.channelOf("intensity")
	for i := range points {
		p := &points[i]
		if p.role == ignored {
			continue
		}
		c.include(1, p.attributes, p.attributes)
		c.Cells[p.column(cellSide*r.spec.Voxel)]++
		c.Classified = c.Classified || p.label > survey.Unclassified || p.label == survey.Unclassified && !cloud.ASPRS
		if intensity >= 0 && p.attributes[intensity] > 0 {
			c.Intensities[math.Float32bits(p.attributes[intensity])>>intensityBits]++
		}
	}
}

func (c *Census) include(points int64, low, high [maxAttributes]float32) {
	if c.Seen == 0 {
		c.Low, c.High = low, high
	}
	c.Seen += points
	for i := range low {
		c.Low[i], c.High[i] = min(c.Low[i], low[i]), max(c.High[i], high[i])
	}
}

// sample keeps the cells of least hash. A cell that a survey keeps is then kept by
// each of its files, so its count is whole however the survey is cut.
func (c *Census) sample() {
	cells := slices.SortedFunc(maps.Keys(c.Cells), func(a, b column) int {
		return cmp.Or(cmp.Compare(a.hash(), b.hash()), slices.Compare(a[:], b[:]))
	})
	sampled := map[column]int64{}
	for _, cell := range cells[:min(len(cells), sampledCells)] {
		sampled[cell] = c.Cells[cell]
	}
	c.Cells = sampled
}

// Join returns the census of a survey from those of its files.
func Join(files ...*Census) *Census {
	c := newCensus()
	for _, file := range files {
		c.Points += file.Points
		if file.Seen == 0 {
			continue
		}
		c.include(file.Seen, file.Low, file.High)
		c.Classified, c.ASPRS, c.Unitless = c.Classified || file.Classified, c.ASPRS || file.ASPRS, c.Unitless || file.Unitless
		for cell, n := range file.Cells {
			c.Cells[cell] += n
		}
		for band, n := range file.Intensities {
			c.Intensities[band] += n
		}
	}
	c.sample()
	return c
}

// quantile returns the index at which a fraction of the sum of counts is reached.
func quantile(counts []int64, fraction float64) int {
	var total, sum int64
	for _, n := range counts {
		total += n
	}
	return slices.IndexFunc(counts, func(n int64) bool {
		sum += n
		return n > 0 && float64(sum) >= fraction*float64(total)
	})
}

// density returns the points for each column of voxels in the cell of the median point.
func (c *Census) density() float64 {
	counts := slices.Sorted(maps.Values(c.Cells))
	if len(counts) == 0 {
		return 0
	}
	return float64(counts[quantile(counts, 0.5)]) / (cellSide * cellSide)
}

// brightness returns the 90th percentile of the intensities above 0, or 0 if there are none.
func (c *Census) brightness() float64 {
	return intensityOf(max(0, quantile(c.Intensities[:], 0.9)))
}

func (c *Census) meanIntensity() (mean float64) {
	for band, n := range c.Intensities {
		if n > 0 {
			mean += intensityOf(band) * float64(n) / float64(c.Seen)
		}
	}
	return mean
}

// intensityOf returns the least intensity in a band.
func intensityOf(band int) float64 {
	return float64(math.Float32frombits(uint32(band) << intensityBits))
}

// isConstant reports whether every point has the same value of an attribute, whose channels start at at.
func (c *Census) isConstant(at int, a attribute) bool {
	return slices.Equal(c.Low[at:][:a.channels], c.High[at:][:a.channels])
}

// isBlank reports whether a file has room for an attribute, and has not recorded it.
// A survey of single returns is constant, but only one of return 0 is blank.
func (c *Census) isBlank(at int, a attribute) bool {
	return c.Seen >= fewPoints && c.isConstant(at, a) && (a.name != "returns" || c.Low[at] < 0)
}

// Fit is what makes a survey like those that a model was trained on.
type Fit struct {
	// Gain multiplies the intensities.
	Gain float32
	// Layers is how many times denser the survey is. Its points are dealt into so many
	// clouds, which go through the network apart.
	Layers int
}

const (
	// leastDensity is a fraction of the training density. Accuracy falls by about 0.05 there, and steadily below.
	leastDensity = 1.0 / 4
	maxLayers    = 10_000
	// unitLayers is a density that could well be a file in metres for a model in feet, which is 11 times.
	unitLayers = 5
)

// Fit returns what a survey needs, or an error if nothing can make it fit.
func (m *Model) Fit(c *Census) (Fit, error) {
	for at, a := range m.attributes() {
		if c.isBlank(at, a) {
			return Fit{}, m.lacks(a)
		}
	}
	fit := Fit{Gain: m.gain(c), Layers: 1}
	if m.Version == 1 || c.Seen == 0 {
		return fit, nil
	}
	sparser, denser := c.density()/m.Densities[0], math.Round(c.density()/m.Densities[1])
	switch {
	case sparser < leastDensity && c.Seen >= fewPoints:
		return Fit{}, fmt.Errorf("the survey has 1/%.0f of the density of points that the model was trained on; "+
			"check its unit, or train a model on surveys as sparse", 1/sparser)
	case denser > maxLayers, denser >= unitLayers && c.Unitless && m.Unit != 0:
		return Fit{}, fmt.Errorf("the survey has %.0f times the density of points that the model was trained on, "+
			"so it may be in another unit; give its --unit", denser)
	}
	fit.Layers = max(1, int(denser))
	return fit, nil
}

// gain returns what brings a survey's intensities to the level of the training's.
// It leaves them alone within the difference that other ground could make, and is
// exact for a change between 8 and 16 bits.
func (spec *Spec) gain(c *Census) float32 {
	at := spec.channelOf("intensity")
	if at < 0 || c.brightness() == 0 {
		return 1
	}
	ratio, slack := spec.Brightness/c.brightness(), 2.0
	if spec.Version == 1 { // it has only the mean, which varies more
		ratio, slack = float64(spec.Means[at])/c.meanIntensity(), 4
	}
	if c.Seen < fewPoints {
		slack = 8
	}
	for _, exact := range []float64{1, 256, 1.0 / 256} {
		if ratio >= exact/slack && ratio <= exact*slack {
			return float32(exact)
		}
	}
	if !(ratio > 0) {
		return 1
	}
	return float32(min(ratio, math.MaxFloat32))
}

// CheckPart reports a file whose attributes are not on the scale of the rest of its survey.
func (m *Model) CheckPart(file, all *Census) error {
	for at, a := range m.attributes() {
		if file.isBlank(at, a) {
			return m.lacks(a)
		}
	}
	if ratio := file.brightness() / all.brightness(); file.Seen >= fewPoints && (ratio > 16 || ratio < 1.0/16) {
		return fmt.Errorf("its intensities are %.3g times those of the other files; segment it apart", ratio)
	}
	return nil
}

// amplify multiplies the points' intensities.
func (spec *Spec) amplify(points []point, gain float32) {
	if at := spec.channelOf("intensity"); at >= 0 && gain != 1 {
		for i := range points {
			points[i].attributes[at] *= gain
		}
	}
}

// deal shares the points of each column evenly among some layers. A column lies in
// one tile, and in its order, so the layers do not depend on the tiles.
func deal(points []point, voxel float64, layers int) [][]point {
	if layers == 1 {
		return [][]point{points}
	}
	dealt, counts := make([][]point, layers), map[column]uint64{}
	for i := range points {
		at := points[i].column(voxel)
		layer := (at.hash() + counts[at]) % uint64(layers)
		dealt[layer] = append(dealt[layer], points[i])
		counts[at]++
	}
	return dealt
}
