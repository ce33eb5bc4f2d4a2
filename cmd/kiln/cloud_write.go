package main

import (
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln/kiln/cmd/kiln/internal/viewer"
	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/cloud"
	"github.com/kiln/kiln/formats/las"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/formats/ply"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/tensor"
)

// classed is a cloud's file and its new classes.
type classed struct {
	path    string
	labels  []int32
	asprs   bool      // the labels are LAS's classes, whatever the file's are
	heights []float32 // above the ground, or nil
	scored  []bool    // whether to set each label against the file's; nil for none
	notes   []string  // for a page
}

// heightField is PDAL's name for it.
const heightField = "HeightAboveGround"

var cloudWriters = map[string]func(classed, io.Writer) error{
	".las": classed.writeLAS, ".html": classed.writePage,
	".laz": func(c classed, w io.Writer) error { return las.Compress(w, c.writeLAS) },
	".ply": func(c classed, w io.Writer) error { return c.writeWhole(w, ply.Write, c.heights) },
	".npy": func(c classed, w io.Writer) error { return npy.Write(w, tensor.ArrayOf(c.labels)) },
}

func (c classed) writeLAS(w io.Writer) error {
	if c.heights != nil {
		return las.AddField(w, heightField, c.heights, c.relabel)
	}
	return c.relabel(w)
}

func (c classed) relabel(w io.Writer) error {
	if !cloud.IsLAS(c.path) {
		return c.writeWhole(w, las.Write, nil)
	}
	done := 0
	return las.Relabel(w, c.path, func(n int) ([]int32, error) {
		done += n
		if done > len(c.labels) {
			return nil, survey.ErrChanged
		}
		return c.labels[done-n : done], nil
	})
}

func (c classed) writeWhole(w io.Writer, write func(io.Writer, *formats.Cloud) error, heights []float32) error {
	whole, err := cloud.ReadFile(c.path)
	if err != nil {
		return err
	}
	whole.Labels = c.labels
	field := formats.Field{Name: strings.ToLower(heightField), Count: 1}
	if c.heights != nil {
		whole.Fields = slices.DeleteFunc(whole.Fields, func(f formats.Field) bool { return f.Name == field.Name })
	}
	for _, height := range heights {
		field.Values = append(field.Values, float64(height))
	}
	if heights != nil {
		whole.Fields = append(whole.Fields, field)
	}
	return write(w, whole)
}

// describer returns how a file's classes are shown.
func describer(asprs bool) func(int32) viewer.Class {
	if asprs {
		return viewer.ASPRS
	}
	return viewer.Numbered
}

// writePage reads only the points that the page will hold.
func (c classed) writePage(w io.Writer) error {
	var sample formats.Cloud
	var predicted, truth []int32 // truth is -1 for a point that is not scored
	every, done := max(1, (len(c.labels)+viewer.MaxPoints-1)/viewer.MaxPoints), 0
	if err := cloud.Scan(c.path, func(part *formats.Cloud) error {
		first := done
		done += part.Len()
		if done > len(c.labels) {
			return survey.ErrChanged
		}
		sample.ASPRS = part.ASPRS
		for i := (every - first%every) % every; i < part.Len(); i += every {
			sample.XYZ, predicted = append(sample.XYZ, part.XYZ[3*i:3*i+3]...), append(predicted, c.labels[first+i])
			if part.Color != nil {
				sample.Color = append(sample.Color, part.Color[3*i:3*i+3]...)
			}
			if part.Labels != nil {
				sample.Labels = append(sample.Labels, part.Labels[i])
			}
			if c.scored != nil && c.scored[first+i] {
				truth = append(truth, part.Labels[i])
			} else {
				truth = append(truth, -1)
			}
		}
		return nil
	}); err != nil {
		return err
	}

	describe := describer(sample.ASPRS || c.asprs)
	scene := viewer.Scene{Title: filepath.Base(c.path), XYZ: sample.XYZ, Notes: c.notes, Colorings: []viewer.Coloring{viewer.Classes("Predicted class", predicted, describe)}}
	if every > 1 {
		scene.Total = len(c.labels)
	}
	if c.scored != nil {
		scene.Colorings = append(scene.Colorings, viewer.Classes("The file's class", sample.Labels, describe), viewer.Mistakes("Mistakes", predicted, truth))
	}
	scene.Colorings = append(scene.Colorings, viewer.Height())
	if sample.Color != nil {
		scene.Colorings = append(scene.Colorings, viewer.Colors("The file's colours", sample.Color))
	}
	return viewer.Write(w, scene)
}
