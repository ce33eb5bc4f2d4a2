//go:build linux

package main

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/las"
)

// The survey is over four times as dense as the model's, and 16-bit where that was 8-bit.
func TestSegmentFitsASurveyAsOneMachineDoes(t *testing.T) {
	dir, modelPath := t.TempDir(), filepath.Join(t.TempDir(), "model")
	model := putModel(modelPath, 8, 8)
	file := func(name string, x, gain float64) string {
		c := terrain(uint64(x), 2880, x, 0, 24, 24)
		for i := range c.Fields[0].Values {
			c.Fields[0].Values[i] *= gain
		}
		flags := make([]float64, c.Len())
		c.Labels[0], c.Labels[1], c.Labels[2], flags[2] = 9, 7, 0, 4 // water, noise, and a withheld point
		c.XYZ[5], c.XYZ[8] = -50, -50
		c.Fields = append(c.Fields, formats.Field{Name: "classification_flags", Count: 1, Values: flags})
		return putCloud(filepath.Join(dir, name), c)
	}
	paths := []string{file("a.las", 0, 256), file("b.las", 24, 256)}
	file("dim.las", 48, 1)
	file("unlit.las", 72, 0)

	l := finished(t, exitBadInput, "segment", modelPath, filepath.Join(dir, "*.las"), "--tile-points=3000")
	l.wantErrors(t, "dim.las:-1: its intensities are", "unlit.las:-1: .*has no intensity")
	alone, r := segmentAlone(model, paths...)
	got := contents(l.dir)
	relabelled(alone, paths, func(path string, want []byte) {
		if got[filepath.Base(path)] != string(want) {
			t.Errorf("%s differs from one machine's", filepath.Base(path))
		}
	})
	kept := must(las.ReadFile(filepath.Join(l.dir, "b.las"))).Labels[:3]
	if !slices.Equal(kept, []int32{9, 7, 0}) || r.Gain != 1.0/256 || r.Layers < 4 {
		t.Errorf("got the classes %v, and the fit %+v", kept, r.Fit)
	}
}
