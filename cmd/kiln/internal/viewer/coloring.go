package viewer

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
)

// Coloring is one way to colour the points of a scene.
type Coloring struct {
	name   string
	encode func(*sample) (layer, error)
}

// layer is the type Layer of web/controls.js.
type layer struct {
	Name    string     `json:"name"`
	Kind    string     `json:"kind"`
	Data    []byte     `json:"data"`
	Classes []entry    `json:"classes,omitempty"`
	Range   []float64  `json:"range,omitempty"`
	Trimmed [2]bool    `json:"trimmed"`
	Missing int        `json:"missing,omitempty"`
	Ramp    [][3]uint8 `json:"ramp,omitempty"`
}

type entry struct {
	Name  string   `json:"name"`
	Color [3]uint8 `json:"color"`
	Count int      `json:"count"`
}

// maxEntries is the most lines in a legend.
const maxEntries = 256

// Classes colours each point by its label, with a legend that counts and
// filters. describe is [ASPRS], [Numbered] or the caller's own. Of more than 256
// classes, the rarest share one entry.
func Classes(name string, labels []int32, describe func(label int32) Class) Coloring {
	return Coloring{name, func(s *sample) (layer, error) {
		if len(labels) != s.len() {
			return layer{}, fmt.Errorf("got %d labels for %d points", len(labels), s.len())
		}
		return classLayer(s, func(i int) int32 { return labels[i] }, describe), nil
	}}
}

// Mistakes colours each point by whether its predicted label is its true one. A negative truth is none.
func Mistakes(name string, predicted, truth []int32) Coloring {
	return Coloring{name, func(s *sample) (layer, error) {
		if len(predicted) != s.len() || len(truth) != s.len() {
			return layer{}, fmt.Errorf("got %d and %d labels for %d points", len(predicted), len(truth), s.len())
		}
		classes := []Class{{"Right", [3]uint8{128, 140, 156}}, {"Wrong", [3]uint8{255, 84, 64}}, {"Not scored", [3]uint8{70, 76, 88}}}
		return classLayer(s, func(i int) int32 {
			if truth[i] < 0 {
				return 2
			}
			if predicted[i] == truth[i] {
				return 0
			}
			return 1
		}, func(wrong int32) Class { return classes[wrong] }), nil
	}}
}

func classLayer(s *sample, label func(point int) int32, describe func(int32) Class) layer {
	counts := map[int32]int{}
	for _, i := range s.points {
		counts[label(i)]++
	}
	listed := slices.Sorted(maps.Keys(counts))
	if len(listed) > maxEntries {
		slices.SortStableFunc(listed, func(a, b int32) int { return cmp.Compare(counts[b], counts[a]) })
		listed = listed[:maxEntries-1]
		slices.Sort(listed)
	}
	l := layer{Kind: "classes", Data: make([]byte, len(s.points))}
	for _, id := range listed {
		class := describe(id)
		l.Classes = append(l.Classes, entry{Name: class.Name, Color: class.Color})
	}
	if rest := len(counts) - len(listed); rest > 0 {
		l.Classes = append(l.Classes, entry{Name: grouped(rest) + " other classes", Color: grey})
	}
	for j, i := range s.points {
		index, found := slices.BinarySearch(listed, label(i))
		if !found {
			index = len(listed)
		}
		l.Data[j] = byte(index)
		l.Classes[index].Count++
	}
	return l
}

// Height colours each point by its z, on a scale that ignores the highest and
// lowest half percent.
func Height() Coloring {
	return Coloring{"Height", func(s *sample) (layer, error) {
		return rampLayer(s, func(i int) float64 { return s.xyz[3*i+2] }), nil
	}}
}

// noValue is the byte of a ramp's point that has no value. The scale takes those below it.
const noValue = 255

// rampLayer colours each point by a value, which may be NaN.
func rampLayer(s *sample, value func(point int) float64) layer {
	low, high := s.span(value, 0.005)
	if low == high { // as for a count that is nearly always 0
		low, high = s.span(value, 0)
	}
	l := layer{Kind: "ramp", Data: make([]byte, len(s.points)), Range: []float64{low, high}, Ramp: rampColors()}
	for j, i := range s.points {
		v := value(i)
		l.Trimmed = [2]bool{l.Trimmed[0] || v < low, l.Trimmed[1] || v > high}
		if span := high/2 - low/2; math.IsNaN(v) {
			l.Data[j] = noValue
			l.Missing++
		} else if span > 0 {
			l.Data[j] = byte(math.Round((noValue - 1) * min(max((v/2-low/2)/span, 0), 1)))
		}
	}
	return l
}

var rampStops = [][3]uint8{{70, 80, 180}, {45, 150, 205}, {70, 200, 160}, {185, 222, 90}, {250, 205, 80}, {250, 130, 80}}

// rampColors returns the colour of each byte of a ramp.
func rampColors() (colors [][3]uint8) {
	for i := range noValue {
		stop, t := math.Modf(float64(i*(len(rampStops)-1)) / noValue)
		var color [3]uint8
		for c, from := range rampStops[int(stop)] {
			color[c] = uint8(float64(from)*(1-t) + float64(rampStops[int(stop)+1][c])*t)
		}
		colors = append(colors, color)
	}
	return append(colors, grey)
}

// Colors gives each point its own red, green and blue.
func Colors(name string, rgb []uint8) Coloring {
	return Coloring{name, func(s *sample) (layer, error) {
		if len(rgb) != 3*s.len() {
			return layer{}, fmt.Errorf("got %d colour values, want three for each of %d points", len(rgb), s.len())
		}
		l := layer{Kind: "rgb", Data: make([]byte, 0, 3*len(s.points))}
		for _, i := range s.points {
			l.Data = append(l.Data, rgb[3*i:3*i+3]...)
		}
		return l, nil
	}}
}
