package segment

import (
	"fmt"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/internal/gpu/tuning"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// DefaultSteps takes under two minutes on two cores, whatever the survey's size.
const DefaultSteps = 1300

// Options is the settings of Train.
type Options struct {
	Voxel    float64 // in the units of the first cloud that says what they are; 0 for the spacing of its points
	Unit     float64 // the metres in a unit of every cloud, or 0 to go by their headers
	Steps    int
	Seed     uint64
	Widths   []int    // of the U-Net's levels; nil for the default
	Features []string // the attributes to use; nil for all that every cloud has recorded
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
	s = s.For(tuning.SparseNetwork, float64(o.Steps)*patches*patchPoints*tuning.TrainingPasses)
	m, sampler := newModel(s, spec, o.Seed), newSampler(&spec, surveys, o.Seed, s.Threads())
	optimizer := nn.NewAdamW(s, m, nn.AdamWOptions{LearningRate: 8e-3, WeightDecay: 0.05})
	optimizer.Schedule, optimizer.ClipNorm = nn.Warmup(o.Steps/20, nn.Cosine(o.Steps-o.Steps/20, 0)), 2
	recent, last := 0.0, (o.Steps+9)/10
	next := make(chan batch, 1)
	next <- sampler.draw()
	for step := range o.Steps {
		b := <-next
		go func() { next <- sampler.draw() }() // during the step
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
	head, _ := m.Head[len(m.Head)-1].(*nn.Linear)
	head.Bias.Value = s.Sub(head.Bias.Value, tensor.FromSlice(s, sampler.favours()))
	nn.Eval(m)
	return m, recent, head.Bias.Value.Err()
}
