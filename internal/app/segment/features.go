// Package segment gives each point of a survey a class, with a sparse U-Net:
// its features, its training, its file, and the tiling of large clouds.
package segment

import (
	"fmt"
	"iter"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/app/survey"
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
		number, of := survey.Scalars(c, "return_number"), survey.Scalars(c, "number_of_returns")
		if number == nil || of == nil {
			return nil
		}
		return func(dst []float32, i int) {
			dst[0], dst[1] = finiteOrZero(min(number[i]-1, 3)), finiteOrZero(min(of[i]-number[i], 3))
		}
	}},
	{"intensity", 1, func(c *formats.Cloud) func([]float32, int) {
		if values := survey.Scalars(c, "intensity"); values != nil {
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

// attributes yields those that the network uses, each with its first channel.
// The names have been checked.
func (spec *Spec) attributes() iter.Seq2[int, attribute] {
	return func(yield func(int, attribute) bool) {
		at := 0
		for _, name := range spec.Features {
			a, _ := attributeNamed(name)
			unused := spec.Deviations != nil && slices.Max(spec.Deviations[at:][:a.channels]) == 0
			if !unused && !yield(at, a) {
				return
			}
			at += a.channels
		}
	}
}

// channelOf returns the first channel of an attribute, or -1 if it is not used.
func (spec *Spec) channelOf(name string) int {
	for at, a := range spec.attributes() {
		if a.name == name {
			return at
		}
	}
	return -1
}

func (spec *Spec) lacks(a attribute) error {
	return fmt.Errorf("the model uses the features %v, and the file has no %s; train one without it", spec.Features, a.name)
}

// column is a stack of voxels.
type column [2]int64

func (p *point) column(side float64) column {
	return column{int64(math.Floor(p.xyz[0] / side)), int64(math.Floor(p.xyz[1] / side))}
}

func (c column) hash() uint64 { return rand.NewPCG(uint64(c[0]), uint64(c[1])).Uint64() }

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

// features returns each point's input to the network.
func (spec *Spec) features(points []point, contexts []context, above []heights, below []float64) []float32 {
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
			value := float32(0) // for a channel that was constant, whose weights learnt nothing
			if spec.Deviations[c] > 0 {
				value = max(-5, min((points[i].attributes[c]-mean)/spec.Deviations[c], 5))
			}
			values = append(values, value)
		}
		if contexts != nil {
			values = append(values, contexts[i][:]...)
		}
	}
	return values
}
