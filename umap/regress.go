package umap

import (
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

const (
	leastEpochSteps = 32
	// Unless they are given, the epochs are so many, or as many as it takes to reach so many steps.
	networkEpochs = 100
	usualSteps    = 8000
)

// source returns a value for each of some distinct rows.
type source func(s *tensor.Session, rows []int32) *tensor.Tensor

func sourceOf(all *tensor.Tensor) source {
	return func(s *tensor.Session, rows []int32) *tensor.Tensor {
		return s.Gather(all, tensor.FromSlice(s, rows), 0)
	}
}

// regression teaches a network to take each of some rows' inputs to its target.
type regression struct {
	network         nn.Layer
	rows            []int32
	inputs, targets source
	loss            func(s *tensor.Session, got, want *tensor.Tensor) *tensor.Tensor
	rate            float64
	stopping        Stopping
	progress        func(done, total int)
}

// schedule returns the rows in a step, the steps in an epoch, and the epochs.
func (c *config) schedule(rows int) (batch, steps, epochs int) {
	const fewestEpochs = 3
	batch = min(c.BatchSize, rows)
	steps = max(rows/batch, leastEpochSteps)
	if c.Epochs >= 0 {
		return batch, steps, c.Epochs
	}
	return batch, steps, max(fewestEpochs, min(networkEpochs, ints.CeilDiv(usualSteps, steps)))
}

// regress returns each epoch's mean loss. The rate rises briefly, and falls to 0 by the last step or by the timeout.
func (c *config) regress(r regression, random *rand.Rand) (losses []float64, err error) {
	if len(r.rows) == 0 {
		return nil, nil
	}
	s := c.session.Scope()
	defer s.Close()
	nn.Train(r.network)
	defer nn.Eval(r.network)
	batch, steps, epochs := c.schedule(len(r.rows))
	timeUsed := c.timer()
	optimizer := nn.NewAdamW(s, r.network, nn.AdamWOptions{LearningRate: r.rate, Beta2: 0.99})
	optimizer.Schedule = func(step int) float64 {
		done := max(float64(step+1)/(float64(steps)*float64(epochs)+1), timeUsed())
		return max(0, min(20*done, 1-done))
	}
	minimize := optimizer.Compile(s, func(s *tensor.Session, batch []*tensor.Tensor) *tensor.Tensor {
		return r.loss(s, r.network.Forward(s, batch[0]), batch[1])
	})
	next := shuffled(slices.Clone(r.rows), batch, random)
	for epoch := 0; epoch < epochs && (epoch == 0 || !r.stopping.isDone(losses) && !c.isLate()); epoch++ {
		sum, taken := 0.0, 0
		for taken == 0 || taken < steps && !c.isLate() {
			scope, rows := s.Scope(), next()
			loss, err := minimize(scope, r.inputs(scope, rows), r.targets(scope, rows))
			_ = scope.Close()
			if err != nil {
				return nil, err
			}
			sum, taken = sum+loss, taken+1
		}
		losses = append(losses, sum/float64(taken))
		r.progress(epoch+1, epochs)
	}
	return losses, nil
}

// shuffled returns a function that deals batches, and shuffles when too few rows are left for one.
func shuffled(rows []int32, size int, random *rand.Rand) func() []int32 {
	var left []int32
	return func() (batch []int32) {
		if len(left) < size {
			random.Shuffle(len(rows), func(i, j int) { rows[i], rows[j] = rows[j], rows[i] })
			left = rows
		}
		batch, left = left[:size], left[size:]
		return batch
	}
}

// softDistance is the mean of √(d² + w²) − w, where d is the distance from a target in some unit. It is like a
// square near the target and like d far from it, so that a few strays do not rule it.
func softDistance(s *tensor.Session, got, want, unit *tensor.Tensor) *tensor.Tensor {
	const width = 0.125
	deltas := s.Div(s.Sub(got, want), unit)
	squares := s.AddScalar(s.Sum(s.Mul(deltas, deltas), -1), width*width)
	return s.Mean(s.AddScalar(s.Sqrt(squares), -width))
}
