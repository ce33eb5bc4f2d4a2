// Chart draws the ratios in the benchmark's JSON lines as SVG.
//
//	go run -C bench . --json | go run -C bench ./chart > docs/speed.svg
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"image/color"
	"io"
	"log"
	"os"
	"slices"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
)

func main() {
	if err := draw(os.Stdin, os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func draw(in io.Reader, out io.Writer) error {
	var names []string
	var ratios plotter.Values
	for lines := json.NewDecoder(in); lines.More(); {
		var line struct {
			Case  string
			Ratio float64
		}
		if err := lines.Decode(&line); err != nil {
			return err
		}
		if name, _, _ := strings.Cut(line.Case, ": "); line.Ratio > 0 {
			names, ratios = append(names, name), append(ratios, line.Ratio)
		}
	}
	if len(names) == 0 {
		return errors.New("no line has a ratio")
	}
	slices.Reverse(names)
	slices.Reverse(ratios)
	var marks plotter.XYLabels // after the bars, where a viewer's wider font covers nothing
	for i, ratio := range ratios {
		marks.XYs, marks.Labels = append(marks.XYs, plotter.XY{X: max(ratio, 1), Y: float64(i)}), append(marks.Labels, fmt.Sprintf(" %.2f× %s", ratio, names[i]))
	}

	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	bars, barsErr := plotter.NewBarChart(ratios, 10)
	labels, labelsErr := plotter.NewLabels(marks)
	level, levelErr := plotter.NewLine(plotter.XYs{{X: 1, Y: -1}, {X: 1, Y: float64(len(names))}})
	if err := errors.Join(barsErr, labelsErr, levelErr); err != nil {
		return err
	}
	bars.Horizontal, bars.Color, bars.LineStyle.Width, labels.Offset.Y = true, color.RGBA{217, 95, 2, 255}, 0, -3
	level.Dashes, level.Width = []vg.Length{2, 2}, 0.5
	p := plot.New()
	p.X.Label.Text, p.X.Max = "the fastest peer's time over kiln's; the line is a draw", 1.35*slices.Max(ratios)
	p.Add(bars, level, labels)
	p.HideY()
	picture, err := p.WriterTo(760, vg.Length(50+14*len(names)), "svg")
	if err == nil {
		_, err = picture.WriteTo(out)
	}
	return err
}
