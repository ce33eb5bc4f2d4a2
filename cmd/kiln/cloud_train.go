package main

import (
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/cloud"
	"github.com/kiln/kiln/internal/app/segment"
	"github.com/kiln/kiln/internal/app/survey"
)

type cloudTrainCommand struct {
	Files []string `arg:"" name:"file" help:"Clouds whose points have class labels, or folders of them."`
	Voxel float64  `placeholder:"S" help:"A voxel's side, in the first file's units (default: the spacing of the points)."`
	unitFlag
	Output   string   `short:"o" required:"" placeholder:"MODEL" help:"The model, a safetensors file."`
	Steps    int      `default:"${train_steps}" help:"Training steps; each takes about the same time for any survey."`
	Seed     uint64   `placeholder:"N" help:"The seed of the first weights and of the batches (default: 0)."`
	Features []string `placeholder:"NAME" help:"What to use besides shape, out of returns, intensity and color; or none (default: all that every file has recorded)."`
	Widths   []int    `placeholder:"N" help:"The channels at each level of the U-Net (default: 24,32,48,48)."`
}

func (c cloudTrainCommand) Run(e *environment) error {
	paths, err := cloudsIn(c.Files)
	if err != nil {
		return err
	}
	if err := checkOutputs([]string{c.Output}, paths...); err != nil {
		return err
	}
	s, err := e.session()
	if err != nil {
		return err
	}
	start, points := time.Now(), 0
	var clouds []*formats.Cloud
	for _, path := range paths {
		one, err := cloud.ReadFile(path)
		if err != nil {
			return err
		}
		if one.Labels == nil && one.Len() > 0 {
			return fmt.Errorf("%s has no class labels", path)
		}
		clouds, points = append(clouds, one), points+one.Len()
	}
	if slices.Equal(c.Features, []string{"none"}) {
		c.Features = []string{}
	}
	update, finish := e.progress("training")
	log := e.log(10 * time.Second)
	m, loss, err := segment.Train(s, clouds, segment.Options{
		Voxel: c.Voxel, Unit: survey.Units[c.Unit], Steps: c.Steps, Seed: c.Seed, Features: c.Features, Widths: c.Widths,
		Progress: func(step int, loss float64) {
			update(step, c.Steps)
			log("training: step %d of %d, loss %.3f", step, c.Steps, loss)
		},
	})
	if finish(); err == nil {
		err = m.Save(c.Output)
	}
	if err != nil {
		return err
	}
	seconds, features := time.Since(start).Seconds(), append([]string{"shape"}, m.Features...)
	return e.report(map[string]any{"seconds": seconds, "loss": loss, "points": points, "classes": m.Classes, "features": features, "unit": m.Unit, "voxel": m.Voxel}, func(w io.Writer) {
		fmt.Fprintf(w, "back end\t%s\npoints\t%d\nclasses\t%v\nfeatures\t%v\n", describe(ranOn(s)), points, m.Classes, features)
		fmt.Fprintf(w, "voxel\t%v\nunit\t%s\n", m.Voxel, unitName(m.Unit))
		fmt.Fprintf(w, "trained\t%s in %s, to a loss of %.3f\nmodel\t%s\n", plural(c.Steps, "step"), duration(seconds), loss, c.Output)
	})
}

// unitFlag is for files that do not say what their unit is, or say it wrongly.
type unitFlag struct {
	Unit string `enum:",metre,meter,foot,us-foot" default:"" placeholder:"U" help:"The unit of x, y and z: metre, foot or us-foot (default: what a LAS file declares)."`
}

func unitName(metres float64) string {
	if metres == 0 {
		return "not declared, so the model converts no file; --unit gives it one"
	}
	return fmt.Sprintf("%.7g m", metres)
}
