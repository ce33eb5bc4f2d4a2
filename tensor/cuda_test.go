package tensor_test

import (
	"errors"
	"testing"

	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/nn"
	"github.com/kiln/kiln/tensor"
)

// One session stands for the other library. The stand-in runs queued work only when it is waited for.
func TestCUDAMemoryPassesBetweenLibraries(t *testing.T) {
	optest.SkipGPU(t)
	t.Setenv("KILN_GPU_EXACT_ALLOC", "1")
	driver := gputest.NewCUDA(t, 90).Driver
	owner, s := optest.On(t, driver), optest.On(t, driver)
	spec := tensor.Spec{DType: tensor.Float32, Shape: []int{3}}
	x := owner.Neg(tensor.FromSlice(owner, []float32{1, -2, 3}))
	at, err := owner.LendCUDA(x)
	if err != nil {
		t.Fatal(err)
	}
	borrowed, before := s.WrapCUDA(at, spec), s.Stats()
	y := s.Abs(borrowed)
	if after := s.Stats(); after.BytesToDevice != before.BytesToDevice || after.BytesToHost != before.BytesToHost || after.DeviceBytes != 12 {
		t.Errorf("got %+v after %+v, want no copies and only the result's memory", after, before)
	}
	late := s.Scale(borrowed, 2)
	x.Close() // too early for a user, but it must wait for the other's queued work
	wantValues(t, owner.Full([]int{3}, tensor.Float32, 9), float32(9), 9, 9)
	wantValues(t, y, float32(1), 2, 3)
	wantValues(t, late, float32(-2), 4, -6)

	layer := nn.Linear{Weight: &nn.Parameter{Value: s.Reshape(borrowed, 1, 3)}}
	updateErr := nn.NewSGD(s, &layer, nn.SGDOptions{LearningRate: 1}).Step(s, []*tensor.Tensor{s.Ones([]int{1, 3}, tensor.Float32)})
	_, lendErr := s.LendCUDA(tensor.Wrap(s, []float32{1}))
	for name, err := range map[string]error{
		"an update": updateErr, "lending a wrapped slice": lendErr, "the CPU": optest.Session(t).WrapCUDA(at, spec).Err(),
		"another device": s.WrapCUDA(tensor.CUDAMemory{Ordinal: 1, Address: at.Address}, spec).Err(),
		"out of line":    s.WrapCUDA(tensor.CUDAMemory{Address: at.Address + 4}, spec).Err(),
		"part of a word": s.WrapCUDA(at, tensor.Spec{DType: tensor.Int8, Shape: []int{3}}).Err(),
	} {
		if !errors.Is(err, tensor.ErrArgument) {
			t.Errorf("%s: got %v, want ErrArgument", name, err)
		}
	}
}
