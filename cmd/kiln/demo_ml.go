package main

import (
	"cmp"
	"fmt"
	"math"

	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// attentionDemo runs causal attention, and checks it against the same sum spelled
// out with a whole matrix of scores.
func attentionDemo(s *tensor.Session) (demoResult, error) {
	const heads, length, dim = 8, 512, 64
	random := func(seed uint64) *tensor.Tensor { return s.Normal([]int{1, heads, length, dim}, tensor.Float32, seed) }
	q, k, v := random(1), random(2), random(3)
	var y *tensor.Tensor
	seconds, err := fastest(s.Sync, func() error {
		y.Close()
		y = ml.New(s).Attention(q, k, v, ml.AttentionOptions{Causal: true})
		return y.Err()
	})

	positions := make([]int32, length)
	for i := range positions {
		positions[i] = int32(i)
	}
	visible := s.LessEqual(tensor.FromSlice(s, positions), tensor.FromSlice(s, positions, length, 1))
	scores := s.Scale(s.MatMulWith(q, k, tensor.MatMulOptions{TransposeB: true}), 1/math.Sqrt(dim))
	want, wantErr := s.MatMul(s.Softmax(s.Where(visible, scores, s.Full(nil, tensor.Float32, -1e30)), -1), v).Float32s()
	got, gotErr := y.Float32s()
	off := relativeError(got, want)
	return demoResult{
		Name: "ml", Workload: fmt.Sprintf("causal attention, %d heads × %d × %d", heads, length, dim),
		Seconds: seconds, Checked: off <= 1e-5, Check: fmt.Sprintf("within %.1e of a softmax over all the scores, relative to the largest", off),
	}, cmp.Or(err, wantErr, gotErr)
}

// trainingDemo teaches a network the sign of x·y, and checks it on new points.
func trainingDemo(s *tensor.Session) (demoResult, error) {
	const steps, batch = 100, 256
	sample := func(s *tensor.Session, seed int) (points, labels *tensor.Tensor) {
		points = s.Normal([]int{batch, 2}, tensor.Float32, uint64(seed))
		product := s.Reshape(s.Mul(s.Slice(points, 1, 0, 1), s.Slice(points, 1, 1, 2)), batch)
		return points, s.Cast(s.Greater(product, s.Zeros(nil, tensor.Float32)), tensor.Int32)
	}
	init := nn.NewInit(s, 1)
	model := nn.Sequential{nn.NewLinear(init, 2, 32), nn.ReLU{}, nn.NewLinear(init, 32, 2)}
	optimizer := nn.NewAdamW(s, model, nn.AdamWOptions{LearningRate: 0.05})
	optimizer.Schedule = nn.Cosine(steps, 0)
	seconds, err := timed(s, func() (err error) {
		for step := 0; step < steps && err == nil; step++ {
			_, err = optimizer.Minimize(s, func(s *tensor.Session) *tensor.Tensor {
				points, labels := sample(s.Unrecorded(), step)
				return nn.CrossEntropy(s, model.Forward(s, points), labels)
			})
		}
		return err
	})
	points, labels := sample(s, steps)
	right, readErr := s.Mean(s.Cast(s.Equal(s.ArgMax(model.Forward(s, points), -1), labels), tensor.Float32)).Float32s()
	if err := cmp.Or(err, readErr); err != nil {
		return demoResult{}, err
	}
	return demoResult{
		Name: "nn", Workload: fmt.Sprintf("%d AdamW steps of a network that learns the sign of x·y", steps),
		Seconds: seconds, Checked: right[0] >= 0.95, Check: fmt.Sprintf("it is right on %.1f%% of new points", 100*right[0]),
	}, nil
}
