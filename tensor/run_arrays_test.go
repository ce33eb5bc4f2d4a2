package tensor_test

import (
	"errors"
	"math"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

func roomFor(floats int) []tensor.Array {
	return []tensor.Array{{Data: tensor.ArrayOf(make([]float32, floats)).Data}}
}

func TestRunArraysFillsARoomOrLeavesATensor(t *testing.T) {
	s := optest.Session(t)
	values := []float32{-1, 2, -3, 4, -5, 6}
	for _, c := range []struct {
		op    string
		attrs tensor.Attrs
		shape []int
		want  []float32
	}{
		{"abs", nil, []int{2, 3}, []float32{1, 2, 3, 4, 5, 6}},
		{"cast", tensor.Attrs{"dtype": "float32"}, []int{2, 3}, values},
		{"variance", tensor.Attrs{"axes": []int{0}, "correction": 0}, []int{3}, []float32{6.25, 12.25, 20.25}},
	} {
		for _, floats := range []int{0, len(c.want) - 1, len(c.want), 100} {
			outputs := roomFor(floats)
			room := outputs[0].Data
			large, err := s.RunArrays(outputs, lookup(t, c.op), c.attrs, tensor.ArrayOf(values, 2, 3))
			if err != nil {
				t.Fatal(err)
			}
			y, fits := outputs[0], floats >= len(c.want)
			if !slices.Equal(tensor.Elements[float32](y), c.want) || !slices.Equal(y.Shape, c.shape) || (large == nil) != fits || fits && &y.Data[0] != &room[0] {
				t.Errorf("%s with room for %d: got %v %v and the tensors %v", c.op, floats, y.Spec, tensor.Elements[float32](y), large)
			}
			if !fits {
				wantValues(t, large[0], c.want...)
				large[0].Close()
			}
		}
	}
	if held := s.Stats().HostBytes; held != 0 {
		t.Errorf("%d bytes are still in use", held)
	}
}

func TestRunArraysRefusesBadInput(t *testing.T) {
	s, x := optest.Session(t), tensor.ArrayOf([]float32{1, 2})
	two := tensor.Array{Spec: tensor.Spec{DType: tensor.Bool, Shape: []int{40}}, Data: append(make([]byte, 39), 2)}
	for name, c := range map[string]struct {
		op      string
		outputs []tensor.Array
		input   tensor.Array
		want    error
	}{
		"no outputs":      {"abs", nil, x, tensor.ErrArgument},
		"an absent input": {"abs", roomFor(2), tensor.Array{}, tensor.ErrArgument},
		"a wrong shape":   {"abs", roomFor(2), tensor.ArrayOf([]float32{1, 2}, 3), tensor.ErrShape},
		"a bool of 2":     {"logical_not", roomFor(10), two, tensor.ErrArgument},
	} {
		if _, err := s.RunArrays(c.outputs, lookup(t, c.op), nil, c.input); !errors.Is(err, c.want) {
			t.Errorf("%s: got the error %v, want %v", name, err, c.want)
		}
	}
}

func TestRunArraysAllocatesNothing(t *testing.T) {
	s, op, outputs, x := optest.Session(t), lookup(t, "add"), roomFor(4), tensor.ArrayOf([]float32{1, 2, 3, 4})
	least := math.Inf(1) // of several runs, since the race detector has sync.Pool drop things at random
	for range 100 {
		least = min(least, testing.AllocsPerRun(1, func() {
			if _, err := s.RunArrays(outputs, op, nil, x, x); err != nil {
				t.Fatal(err)
			}
		}))
	}
	if least > 0 {
		t.Errorf("got %v allocations", least)
	}
}
