package segment

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// DefaultSteps takes about two minutes on two cores, whatever the survey's size.
const DefaultSteps = 1000

// Options is the settings of Train.
type Options struct {
	Voxel    float64
	Steps    int
	Seed     uint64
	Widths   []int    // of the U-Net's levels; nil for the default
	Features []string // the attributes to use; nil for all that every cloud has
	// Progress, if not nil, is called after each step.
	Progress func(step int, loss float64)
}

// Train fits a model to labelled clouds, and returns its mean loss over the last
// tenth of the steps. On one device the result depends only on the arguments.
func Train(s *tensor.Session, clouds []*formats.Cloud, o Options) (*Model, float64, error) {
	if o.Steps < 1 {
		return nil, 0, fmt.Errorf("got %d steps, want 1 or more", o.Steps)
	}
	spec, surveys, err := describe(clouds, o)
	if err != nil {
		return nil, 0, err
	}
	m, sampler := newModel(s, spec, o.Seed), newSampler(&spec, surveys, o.Seed)
	optimizer := nn.NewAdamW(s, m, nn.AdamWOptions{LearningRate: 4e-3, WeightDecay: 0.05})
	optimizer.Schedule, optimizer.ClipNorm = nn.Warmup(o.Steps/20, nn.Cosine(o.Steps-o.Steps/20, 0)), 2
	recent, last := 0.0, (o.Steps+9)/10
	for step := range o.Steps {
		b := sampler.draw()
		loss, err := optimizer.Minimize(s, func(s *tensor.Session) *tensor.Tensor {
			x, rows, err := m.voxelize(s, b.points, b.features)
			if err != nil {
				return tensor.Failed(err)
			}
			return nn.CrossEntropy(s, m.logits(s, m.UNet.Forward(x), rows, b.features, b.chosen), tensor.FromSlice(s, b.classes))
		})
		if err != nil {
			return nil, 0, err
		}
		if step >= o.Steps-last {
			recent += loss / float64(last)
		}
		if o.Progress != nil {
			o.Progress(step+1, loss)
		}
	}
	nn.Eval(m)
	return m, recent, nil
}

// describe works out all of a model but its weights.
func describe(clouds []*formats.Cloud, o Options) (Spec, [][]point, error) {
	spec := Spec{Version: specVersion, Voxel: o.Voxel, Widths: o.Widths, Features: o.Features}
	if !(o.Voxel > 0) || math.IsInf(o.Voxel, 0) {
		return spec, nil, spec.check()
	}
	if spec.Widths == nil {
		spec.Widths = []int{32, 32, 64, 64}
	}
	channels := 0
	for _, a := range attributes {
		if o.Features == nil && !slices.ContainsFunc(clouds, func(c *formats.Cloud) bool { return c.Len() > 0 && a.reader(c) == nil }) {
			spec.Features = append(spec.Features, a.name)
		}
		if slices.Contains(spec.Features, a.name) {
			channels += a.channels
		}
	}
	if len(slices.Compact(slices.Sorted(slices.Values(spec.Features)))) < len(spec.Features) {
		return spec, nil, fmt.Errorf("got the features %v, want each once", spec.Features)
	}

	var surveys [][]point
	var byHeight heightCounts
	totals := map[int32]int64{}
	for _, c := range clouds {
		points, err := pointsOf(c, spec.Features, spec.Voxel, 0)
		if err != nil {
			return spec, nil, err
		}
		for i := range points {
			totals[points[i].label]++
		}
		surveys = append(surveys, points)
		byHeight.add(points, spec.Voxel)
	}
	delete(totals, -1)
	if spec.Classes = slices.Sorted(maps.Keys(totals)); len(totals) == 0 {
		return spec, nil, errors.New("no finite point has a class label")
	} else if len(totals) < 2 || len(totals) > MaxClasses {
		return spec, nil, spec.check()
	}
	spec.Majority = slices.MaxFunc(spec.Classes, func(a, b int32) int { return cmp.Compare(totals[a], totals[b]) })
	spec.Height = byHeight.fit(spec.Classes, totals)
	for c := range channels {
		mean := average(surveys, func(p *point) float64 { return float64(p.attributes[c]) })
		deviation := math.Sqrt(average(surveys, func(p *point) float64 { return math.Pow(float64(p.attributes[c])-mean, 2) }))
		spec.Means, spec.Deviations = append(spec.Means, float32(mean)), append(spec.Deviations, cmp.Or(float32(deviation), 1))
	}
	return spec, surveys, spec.check()
}

func average(surveys [][]point, value func(*point) float64) float64 {
	var sum, n float64
	for _, points := range surveys {
		for i := range points {
			sum, n = sum+value(&points[i]), n+1
		}
	}
	return sum / n
}
