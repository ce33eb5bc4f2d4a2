package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/kiln/kiln/internal/app/ground"
	"github.com/kiln/kiln/internal/app/survey"
	"github.com/kiln/kiln/internal/atomicfile"
)

type cloudGroundCommand struct {
	surveyArguments
	DTM        string  `name:"dtm" placeholder:"OUT.tif" help:"Also write the terrain of the whole survey, as GeoTIFF."`
	Resolution float64 `placeholder:"S" help:"The side of the terrain's pixels, in the files' units (default: 1 m, or 3 feet)."`
	Height     bool    `help:"Add each point's height above the ground to LAS, LAZ and PLY, as the field HeightAboveGround."`
}

func (c cloudGroundCommand) Run(e *environment) error {
	var terrain []string
	switch {
	case c.DTM == "" && c.Resolution != 0:
		return errors.New("--resolution is that of the terrain; give --dtm too")
	case c.DTM == "":
	case !slices.Contains([]string{".tif", ".tiff"}, extension(c.DTM)):
		return fmt.Errorf("--dtm: got %s, want a name that ends in .tif", c.DTM)
	default:
		terrain = []string{c.DTM}
	}
	b, err := c.plan(terrain)
	if err != nil {
		return err
	}
	s, err := e.smallSession()
	if err != nil {
		return err
	}
	start := time.Now()
	update, finish := e.progress("ground")
	r, err := ground.Find(e.ctx, b.sources(), ground.Options{
		Unit: survey.Units[c.Unit], Heights: c.Height, Terrain: c.DTM != "", Pixel: c.Resolution, Threads: s.Threads(), Progress: update,
	})
	finish()
	if err != nil {
		return err
	}
	defer r.Close()

	var others []atomicfile.File
	for _, path := range terrain {
		others = append(others, atomicfile.File{Path: path, Write: r.WriteTerrain})
	}
	var found int64
	if err := b.write(r.Files, func(file int) (classed, error) {
		labels, heights, err := r.Points(file)
		for _, label := range labels {
			if label == survey.Ground {
				found++
			}
		}
		return classed{labels: labels, asprs: true, heights: heights}, err
	}, others...); err != nil {
		return err
	}
	seconds := time.Since(start).Seconds()
	return b.report(e, map[string]any{"ground": found, "seconds": seconds}, func(w io.Writer) {
		fmt.Fprintf(w, "%d of %s are ground, which took %s\nwrote %s\n", found, plural(int(b.points), "point"), duration(seconds), b.written())
		for _, path := range terrain {
			fmt.Fprintf(w, "wrote the terrain to %s\n", path)
		}
	})
}
