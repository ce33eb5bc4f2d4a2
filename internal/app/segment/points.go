package segment

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/app/survey"
)

// Reading is what the caller knows of a survey better than its file does.
type Reading struct {
	// Unit is the metres in a unit of x, y and z, or 0 to go by the file.
	Unit float64
	// Reclassify gives a class to the points that would keep their own, unless they are withheld.
	Reclassify bool
}

// point is all that the network needs of one. It holds no pointer, so that it
// can be spooled to disk as it is.
type point struct {
	xyz        [3]float64 // in the model's units
	index      int64      // in its file
	label      int32      // -1 for none
	role       role
	attributes [maxAttributes]float32
}

type role int32

const (
	classed role = iota // the network sees it, and gives it a class
	kept                // the network sees it, and it keeps its class
	ignored             // it feeds nothing, and keeps its class
)

// reader turns clouds into points for a model. In training its spec has no classes yet.
type reader struct {
	spec *Spec
	Reading
}

// points returns the finite points of a cloud, numbered from first. Their voxels fit int32.
func (r reader) points(c *formats.Cloud, first int64) ([]point, error) {
	fill, err := r.attributesOf(c)
	if err != nil {
		return nil, err
	}
	scale, isWithheld := r.scale(c.Header), survey.Withheld(c)
	points := make([]point, 0, c.Len())
	for i := range c.Len() {
		given := [3]float64(c.XYZ[3*i:])
		if !survey.IsFinite(given) {
			continue
		}
		p := point{xyz: [3]float64{given[0] * scale[0], given[1] * scale[1], given[2] * scale[2]}, index: first + int64(i), label: -1}
		if err := survey.CheckProjected(c.Header, p.index, given); err != nil && r.Unit == 0 {
			return nil, err
		}
		if max(math.Abs(p.xyz[0]), math.Abs(p.xyz[1]), math.Abs(p.xyz[2]))/r.spec.Voxel >= math.MaxInt32 {
			return nil, fmt.Errorf("the voxel size %v puts point %d, %v, at a coordinate that overflows int32", r.spec.Voxel, p.index, given)
		}
		if c.Labels != nil {
			p.label = max(c.Labels[i], -1)
		}
		if isWithheld(i) {
			p.role = ignored
		} else {
			p.label, p.role = r.judge(p.label, c.ASPRS)
		}
		fill(&p, i)
		points = append(points, p)
	}
	return points, nil
}

// judge returns what a label is worth as the truth, and what becomes of its point.
func (r reader) judge(label int32, asprs bool) (int32, role) {
	_, known := slices.BinarySearch(r.spec.Classes, label)
	training := r.spec.Classes == nil
	switch {
	case label < 0, asprs && label == survey.NeverClassified:
		return -1, classed
	case known:
		return label, classed
	case asprs && (label == survey.LowNoise || label == survey.HighNoise) && !r.Reclassify:
		return label, ignored
	case training:
		return label, classed
	case label == survey.NeverClassified, asprs && label == survey.Unclassified:
		return -1, classed
	case r.Reclassify:
		return label, classed
	}
	return label, kept
}

// unit returns the metres in a unit of a cloud's x and y, or 0 if nothing says.
func (r Reading) unit(h *formats.Header) float64 {
	if r.Unit == 0 && h != nil {
		return h.Unit
	}
	return r.Unit
}

// scale returns the factors that take a cloud's axes to the model's units. Where
// either does not say, they are taken to be the same.
func (r reader) scale(h *formats.Header) [3]float64 {
	horizontal := r.unit(h)
	if horizontal == 0 || r.spec.Version == 1 {
		return [3]float64{1, 1, 1}
	}
	vertical := horizontal
	if r.Unit == 0 {
		vertical = cmp.Or(h.VerticalUnit, horizontal)
	}
	factor := func(unit float64) float64 {
		ratio := unit / cmp.Or(r.spec.Unit, horizontal)
		if math.Abs(ratio-1) < 1e-9 { // one unit, written to different numbers of digits
			return 1
		}
		return ratio
	}
	return [3]float64{factor(horizontal), factor(horizontal), factor(vertical)}
}

// attributesOf returns what fills in a point's attributes.
func (r reader) attributesOf(c *formats.Cloud) (func(p *point, i int), error) {
	var readers []func(p *point, i int)
	for at, a := range r.spec.attributes() {
		read := a.reader(c)
		if read == nil && c.Len() > 0 {
			return nil, r.spec.lacks(a)
		}
		readers = append(readers, func(p *point, i int) { read(p.attributes[at:], i) })
	}
	return func(p *point, i int) {
		for _, read := range readers {
			read(p, i)
		}
	}, nil
}

// whole returns the points of a cloud that the network sees, and its census.
func (r reader) whole(c *formats.Cloud) ([]point, *Census, error) {
	points, err := r.points(c, 0)
	if err != nil {
		return nil, nil, err
	}
	census := newCensus()
	census.count(r, c, points)
	census.sample()
	return slices.DeleteFunc(points, isIgnored), census, nil
}

func isIgnored(p point) bool { return p.role == ignored }
