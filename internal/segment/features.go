// Package segment gives each point of a survey a class, with a sparse U-Net:
// its features, its training, its file, and the tiling of large clouds.
package segment

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
)

// attribute is something that a file may record for each point, as features.
type attribute struct {
	name     string
	channels int
	// reader returns nil if the cloud lacks it.
	reader func(c *formats.Cloud) func(dst []float32, i int)
}

var attributes = []attribute{
	{"returns", 2, func(c *formats.Cloud) func([]float32, int) {
		number, of := scalars(c, "return_number"), scalars(c, "number_of_returns")
		if number == nil || of == nil {
			return nil
		}
		return func(dst []float32, i int) {
			dst[0], dst[1] = finiteOrZero(min(number[i]-1, 3)), finiteOrZero(min(of[i]-number[i], 3))
		}
	}},
	{"intensity", 1, func(c *formats.Cloud) func([]float32, int) {
		if values := scalars(c, "intensity"); values != nil {
			return func(dst []float32, i int) { dst[0] = finiteOrZero(values[i]) }
		}
		return nil
	}},
	{"color", 3, func(c *formats.Cloud) func([]float32, int) {
		if c.Color == nil {
			return nil
		}
		return func(dst []float32, i int) {
			dst[0], dst[1], dst[2] = float32(c.Color[3*i]), float32(c.Color[3*i+1]), float32(c.Color[3*i+2])
		}
	}},
}

// maxAttributes is the channels of all attributes together.
const maxAttributes = 6

func scalars(c *formats.Cloud, name string) []float64 {
	if f := c.Field(name); f != nil && f.Count == 1 {
		return f.Values
	}
	return nil
}

func finiteOrZero(v float64) float32 {
	if math.Abs(v) <= math.MaxFloat32 {
		return float32(v)
	}
	return 0
}

func attributeNamed(name string) (attribute, error) {
	if i := slices.IndexFunc(attributes, func(a attribute) bool { return a.name == name }); i >= 0 {
		return attributes[i], nil
	}
	return attribute{}, fmt.Errorf("unknown feature %q, want returns, intensity or color", name)
}

// point is all that the network needs of one. It holds no pointer, so that it
// can be spooled to disk as it is.
type point struct {
	xyz        [3]float64
	index      int64 // in its file
	label      int32 // -1 for none
	attributes [maxAttributes]float32
}

// pointsOf returns the finite points of a cloud, numbered from first, with the
// named attributes. Their voxels fit int32.
func pointsOf(c *formats.Cloud, names []string, voxel float64, first int64) ([]point, error) {
	var readers []func(p *point, i int)
	at := 0
	for _, name := range names {
		a, err := attributeNamed(name)
		if err != nil {
			return nil, err
		}
		read, start := a.reader(c), at
		if at += a.channels; read == nil && c.Len() > 0 {
			return nil, fmt.Errorf("the model uses the features %v, and the file has no %s; train one without it", names, name)
		}
		readers = append(readers, func(p *point, i int) { read(p.attributes[start:], i) })
	}
	points := make([]point, 0, c.Len())
	for i := range c.Len() {
		p := point{xyz: [3]float64(c.XYZ[3*i:]), index: first + int64(i), label: -1}
		extent := max(math.Abs(p.xyz[0]), math.Abs(p.xyz[1]), math.Abs(p.xyz[2]))
		if slices.ContainsFunc(p.xyz[:], func(v float64) bool { return math.IsNaN(v) || math.IsInf(v, 0) }) {
			continue
		}
		if extent/voxel >= math.MaxInt32 {
			return nil, fmt.Errorf("the voxel size %v puts point %d, %v, at a coordinate that overflows int32", voxel, p.index, p.xyz)
		}
		if c.Labels != nil {
			p.label = max(c.Labels[i], -1)
		}
		for _, read := range readers {
			read(&p, i)
		}
		points = append(points, p)
	}
	return points, nil
}

// column is a stack of voxels.
type column [2]int64

func (p *point) column(side float64) column {
	return column{int64(math.Floor(p.xyz[0] / side)), int64(math.Floor(p.xyz[1] / side))}
}

// radii are the half-widths, in columns, of the squares whose lowest points a
// point's heights are measured from.
var radii = [...]int64{0, 1, 3}

// heights is how far a point is, in voxels, above the lowest point of each square.
type heights [len(radii)]float64

// surround returns each point's heights, and its depth below its own column's highest point.
func surround(points []point, voxel float64) (above []heights, below []float64) {
	type extent struct {
		low  heights
		high float64
	}
	places, extents, of := map[column]int32{}, []extent{}, make([]int32, len(points))
	for i := range points {
		at, z := points[i].column(voxel), points[i].xyz[2]
		place, seen := places[at]
		if !seen {
			place, extents = int32(len(extents)), append(extents, extent{heights{z}, z})
			places[at] = place
		}
		e := &extents[place]
		of[i], e.low[0], e.high = place, min(e.low[0], z), max(e.high, z)
	}
	for at, place := range places {
		e := &extents[place]
		e.low[1], e.low[2] = e.low[0], e.low[0]
		for dx := -radii[2]; dx <= radii[2]; dx++ {
			for dy := -radii[2]; dy <= radii[2]; dy++ {
				if other, ok := places[column{at[0] + dx, at[1] + dy}]; ok {
					if e.low[2] = min(e.low[2], extents[other].low[0]); max(dx, -dx, dy, -dy) <= radii[1] {
						e.low[1] = min(e.low[1], extents[other].low[0])
					}
				}
			}
		}
	}
	above, below = make([]heights, len(points)), make([]float64, len(points))
	for i, place := range of {
		z := points[i].xyz[2]
		for r, low := range extents[place].low {
			above[i][r] = (z - low) / voxel
		}
		below[i] = (extents[place].high - z) / voxel
	}
	return above, below
}

// shapeChannels is the features that every cloud has: 1, the place in the
// voxel, the heights, whether each is 0, and the depth.
const shapeChannels = 1 + 3 + 2*len(radii) + 1

// features returns each point's input to the network. It depends on no point
// more than the last of the radii away.
func (spec *Spec) features(points []point, above []heights, below []float64) []float32 {
	// Steps of a fiftieth of a voxel matter on the ground, and tens of voxels in trees.
	squash := func(voxels float64) float32 { return float32(math.Log1p(30*voxels) / 2) }
	values := make([]float32, 0, len(points)*spec.channels())
	for i := range points {
		values = append(values, 1, squash(below[i]))
		for _, v := range points[i].xyz {
			values = append(values, float32(2*(v/spec.Voxel-math.Floor(v/spec.Voxel))-1))
		}
		for _, height := range above[i] {
			values = append(values, squash(height), float32(1-math.Ceil(min(height, 1))))
		}
		for c, mean := range spec.Means {
			values = append(values, max(-5, min((points[i].attributes[c]-mean)/spec.Deviations[c], 5)))
		}
	}
	return values
}
