package sparse_test

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/sparse"
	"github.com/kiln/kiln/tensor"
)

func TestTrainingOnVotedLabels(t *testing.T) {
	s := optest.Session(t)
	x, model := line(s, []int32{0, 1, 2}, []float32{1, 2, 4}), sparse.NewUNet(nn.NewInit(s, 1), 1, 2, 4, 4)
	voted, err := sparse.VoteLabels([]int32{0, 2}, []int32{0, 1}, x.Len()) // which leaves the second site -1
	if err != nil {
		t.Fatal(err)
	}
	optimizer, labels := nn.NewAdamW(s, model, nn.AdamWOptions{LearningRate: 0.05}), tensor.FromSlice(s, voted)
	_, err = optimizer.Minimize(s, func(tape *tensor.Session) *tensor.Tensor {
		return nn.CrossEntropy(tape, model.Forward(x).Features(), labels)
	})
	if !errors.Is(err, tensor.ErrUnreached) || !strings.Contains(err.Error(), "stem.conv.weight") {
		t.Errorf("with x off the tape: got the error %v, want one that names the parameters", err)
	}
	var loss float64
	for range 30 {
		loss, err = optimizer.Minimize(s, func(tape *tensor.Session) *tensor.Tensor {
			return nn.CrossEntropy(tape, model.Forward(x.In(tape)).Features(), labels)
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	if loss > 0.05 {
		t.Errorf("got the loss %v on two labels", loss)
	}
}

func TestAnEmptyCloudReachesItsParameters(t *testing.T) {
	s := optest.Session(t)
	x, model := line(s, nil, nil, sparse.WithBatches(1)), sparse.NewUNet(nn.NewInit(s, 1), 1, 2, 4, 4)
	_, err := nn.NewSGD(s, model, nn.SGDOptions{}).Minimize(s, func(tape *tensor.Session) *tensor.Tensor {
		y := model.Forward(x.In(tape))
		empty := nn.CrossEntropy(tape, y.Features(), tensor.FromSlice(tape, []int32{}))
		return tape.Add(tape.Detach(empty), tape.Sum(y.ToDense(sparse.Triple{}, sparse.Cube(2))))
	})
	if err != nil {
		t.Error(err)
	}
}

func TestBatchNormOfEqualFeaturesIsZero(t *testing.T) {
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		xs := make([]int32, 768)
		for i := range xs {
			xs[i] = int32(i)
		}
		layer := sparse.NewBatchNorm(nn.NewInit(s, 1), 1)
		layer.Eps = 1e-12
		wantValues(t, layer.Forward(line(s, xs, slices.Repeat([]float32{10.1}, len(xs)))).Features(), make([]float32, len(xs))...)
	})
}

// Only a large map is grouped, and the gradient reads that one mirrored.
func TestGradientsThroughALargeMapAreTheCPUs(t *testing.T) {
	const side = 70
	var coords []int32
	for i := range int32(side * side) {
		coords = append(coords, 0, i%side, i/side, i*i/7%3)
	}
	whole := func(s *tensor.Session, period int, shape ...int) *tensor.Tensor { // numbers whose sums are exact
		values := make([]float32, tensor.Spec{DType: tensor.Float32, Shape: shape}.Len())
		for i := range values {
			values[i] = float32(i*i%period - 3)
		}
		return tensor.FromSlice(s, values, shape...)
	}
	gradients := func(s *tensor.Session) []float32 {
		features, weight, tape := whole(s, 7, side*side, 1), whole(s, 11, 1, 3, 3, 3, 1), s.Record()
		defer tape.Close()
		y := sparse.New(tape, tensor.FromSlice(s, coords, side*side, 4), features).Conv3d(weight, sparse.ConvOptions{})
		grads, err := tape.Gradients(tape.Sum(tape.Mul(y.Features(), whole(s, 5, side*side, 1))), features, weight)
		if err != nil {
			t.Fatal(err)
		}
		return append(optest.Values[float32](t, grads[0]), optest.Values[float32](t, grads[1])...)
	}
	want := gradients(optest.Session(t))
	optest.EachGPU(t, func(t *testing.T, s *tensor.Session) {
		if s.Backend() != tensor.WebGPU && os.Getenv("KILN_FULL") != "1" {
			t.Skip("is slow")
		}
		if !slices.Equal(gradients(s), want) {
			t.Error("the gradients differ")
		}
	})
}
