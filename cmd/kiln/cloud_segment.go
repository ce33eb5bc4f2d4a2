package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/kiln/kiln/internal/app/segment"
	"github.com/kiln/kiln/internal/app/survey"
)

type cloudSegmentCommand struct {
	Model string `arg:"" help:"A model from kiln cloud train."`
	surveyArguments
	TilePoints int  `default:"${tile_points}" help:"About the most points to work on at a time. It does not change the result."`
	Reclassify bool `help:"Also class noise, and points whose class the model lacks; by default they keep it."`
}

// segmented is a survey's new classes.
type segmented struct{ *segment.Result }

func (c cloudSegmentCommand) Run(e *environment) error {
	b, err := c.plan(nil, c.Model)
	if err != nil {
		return err
	}
	s, err := e.session()
	if err != nil {
		return err
	}
	start := time.Now()
	m, err := segment.Load(s, c.Model)
	if err == nil {
		m, err = m.With(segment.Reading{Unit: survey.Units[c.Unit], Reclassify: c.Reclassify})
	}
	if err != nil {
		return err
	}
	update, finish := e.progress("tiles")
	result, err := m.SegmentFiles(s, b.sources(), c.TilePoints, update)
	finish()
	if err != nil {
		return err
	}
	defer result.Close()
	r := segmented{result}
	if err := b.write(r.Files, r.classed); err != nil {
		return err
	}

	seconds := time.Since(start).Seconds()
	value := map[string]any{"tiles": r.Tiles, "seconds": seconds, "kept": r.Kept, "intensity_gain": r.Gain, "layers": r.Layers}
	if r.Network != nil {
		value["accuracy"], value["miou"], value["iou"] = r.Network.Accuracy, r.Network.MIoU, r.Network.IoU
		value["classes"], value["baselines"] = namedCounts(r.Network.Counts, r.ASPRS), map[string]any{"majority": r.Majority, "height": r.Height}
	}
	return b.report(e, value, func(w io.Writer) {
		fmt.Fprintf(w, "%s in %s took %s on %s\nwrote %s\n", plural(int(b.points), "point"), plural(r.Tiles, "tile"), duration(seconds), describe(ranOn(s)), b.written())
		r.writeAdjustments(w)
		if r.Network != nil {
			r.writeScores(w)
		}
	})
}

func (r segmented) classed(file int) (classed, error) {
	labels, scored, err := r.Points(file)
	if r.Network == nil {
		return classed{labels: labels}, err
	}
	c := classed{labels: labels, scored: scored}
	for i, score := range r.scores() {
		name := []string{"network", "majority class", "height above the local minimum"}[i]
		c.notes = append(c.notes, fmt.Sprintf("%s: accuracy %.3f, mIoU %.3f", name, score.Accuracy, score.MIoU))
	}
	return c, err
}

func (r segmented) writeAdjustments(w io.Writer) {
	if r.Kept > 0 {
		fmt.Fprintf(w, "%s kept the file's class: withheld, noise, or of a class that the model lacks\n", plural(int(r.Kept), "point"))
	}
	if r.Gain != 1 {
		fmt.Fprintf(w, "intensities were multiplied by %.4g, to match the model's\n", r.Gain)
	}
	if r.Layers > 1 {
		fmt.Fprintf(w, "the survey is %d times as dense as the model's, and was classed as that many thinner ones\n", r.Layers)
	}
}

func (r segmented) scores() []*segment.Score {
	return []*segment.Score{r.Network, r.Majority, r.Height}
}

func (r segmented) writeScores(w io.Writer) {
	fmt.Fprintln(w, "\nIoU against the file's classes\tpoints\tnetwork\tmajority class\theight above the local minimum")
	line := func(name string, points int64, value func(*segment.Score) float64) {
		fmt.Fprintf(w, "%s\t%d", name, points)
		for _, score := range r.scores() {
			fmt.Fprintf(w, "\t%.3f", value(score))
		}
		fmt.Fprintln(w)
	}
	var total int64
	for _, class := range namedCounts(r.Network.Counts, r.ASPRS) {
		line(class.Name, class.Points, func(s *segment.Score) float64 { return s.IoU[class.Class] })
		total += class.Points
	}
	line("mIoU", total, func(s *segment.Score) float64 { return s.MIoU })
	line("accuracy", total, func(s *segment.Score) float64 { return s.Accuracy })
}

type classCount struct {
	Class  int32  `json:"class"`
	Name   string `json:"name"`
	Points int64  `json:"points"`
}

func namedCounts(counts map[int32]int64, asprs bool) []classCount {
	named := []classCount{}
	for _, class := range slices.Sorted(maps.Keys(counts)) {
		named = append(named, classCount{class, describer(asprs)(class).Name, counts[class]})
	}
	return named
}
