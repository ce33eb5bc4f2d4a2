package optest_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	_ "github.com/kiln/kiln"
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

func eachOp(t *testing.T, test func(t *testing.T, op *tensor.Op)) {
	for _, op := range tensor.Ops() {
		t.Run(op.Name, func(t *testing.T) { test(t, op) })
	}
}

// working returns the cases that are small and succeed.
func working(op *tensor.Op) []tensor.Case {
	return slices.DeleteFunc(op.Cases(), func(c tensor.Case) bool { return c.Bench || c.Err != nil })
}

func load(s *tensor.Session, arrays []tensor.Array) []*tensor.Tensor {
	inputs := make([]*tensor.Tensor, len(arrays))
	for i, a := range arrays {
		if a.Present() {
			inputs[i] = s.FromArray(a)
		}
	}
	return inputs
}

// resultBytes returns every output of a case, and every input after it.
func resultBytes(t *testing.T, s *tensor.Session, op *tensor.Op, c tensor.Case) []byte {
	t.Helper()
	s = s.Scope()
	defer s.Close()
	inputs := load(s, c.Generate())
	outputs, err := s.Run(op, c.Attrs, inputs...)
	if err != nil {
		t.Fatalf("case %q: %v", c.Name, err)
	}
	return bytesOf(t, op, inputs, outputs)
}

func bytesOf(t *testing.T, op *tensor.Op, inputs, outputs []*tensor.Tensor) []byte {
	t.Helper()
	for _, i := range op.Updates {
		outputs = append(outputs, inputs[i])
	}
	var all []byte
	for _, y := range outputs {
		a, err := y.Array()
		if err != nil {
			t.Fatal(err)
		}
		all = append(all, a.Data...)
	}
	return all
}

func TestEveryOpMatchesItsReferenceOnTheCPU(t *testing.T) {
	for _, name := range optest.Tiers() {
		for _, threads := range []int{1, 2} {
			t.Run(fmt.Sprintf("%s/threads=%d", name, threads), func(t *testing.T) {
				s := optest.Session(t, tensor.WithInstructionSet(name), tensor.WithThreads(threads))
				eachOp(t, func(t *testing.T, op *tensor.Op) { optest.Verify(t, s, op) })
				if held := s.Stats().HostBytes; held != 0 {
					t.Errorf("%d bytes are still in use", held)
				}
			})
		}
	}
}

func TestBitsDoNotDependOnThreads(t *testing.T) {
	for _, name := range optest.Tiers() {
		t.Run(name, func(t *testing.T) {
			on := map[int]*tensor.Session{}
			for _, threads := range []int{1, 2, 7} {
				on[threads] = optest.Session(t, tensor.WithInstructionSet(name), tensor.WithThreads(threads))
			}
			eachOp(t, func(t *testing.T, op *tensor.Op) {
				for _, c := range working(op) {
					inputs := c.Generate()
					c.Inputs = func(*rand.Rand) []tensor.Array { return inputs }
					want := resultBytes(t, on[1], op, c)
					for _, threads := range []int{2, 7} {
						if !bytes.Equal(resultBytes(t, on[threads], op, c), want) {
							t.Errorf("case %q has other bits on %d threads than on 1", c.Name, threads)
						}
					}
				}
			})
		})
	}
}

// neverEmpty is the ops whose definitions rule out an empty result. They must refuse an empty input.
var neverEmpty = []string{"crypto.fft", "crypto.msm", "crypto.pairing", "nn.sums", "umap.knn"}

// TestEveryOpIsComplete holds the built-in ops to more than Register asks.
func TestEveryOpIsComplete(t *testing.T) {
	eachOp(t, func(t *testing.T, op *tensor.Op) {
		if op.Doc == "" || op.Compose == nil && (op.CPU == nil || op.GPU == nil || len(op.Kernels) == 0) {
			t.Error("want a Doc, and CPU and GPU kernels or Compose")
		}
		if !slices.ContainsFunc(op.Cases(), func(c tensor.Case) bool { return c.Bench }) {
			t.Error("no case is for timing")
		}
		if op.Gradient != nil && !slices.ContainsFunc(op.Cases(), func(c tensor.Case) bool { return c.Smooth }) {
			t.Error("no case checks the gradient")
		}
		s, empty := optest.Session(t), false
		for _, c := range working(op) {
			inputs := load(s, c.Generate())
			outputs, err := s.Run(op, c.Attrs, inputs...)
			for _, i := range op.Updates {
				outputs = append(outputs, inputs[i])
			}
			empty = empty || err == nil && slices.ContainsFunc(outputs, func(y *tensor.Tensor) bool { return y.Len() == 0 })
		}
		refusesEmpty := func(c tensor.Case) bool { return c.Err != nil && c.Generate()[0].Len() == 0 }
		switch exempt := slices.Contains(neverEmpty, op.Name); {
		case !exempt && !empty:
			t.Error("no case gives an empty result")
		case exempt && (empty || !slices.ContainsFunc(op.Cases(), refusesEmpty)):
			t.Error("it is listed as never empty, and has an empty result or no case that refuses an empty input")
		}
	})
}

// TestCasesCoverEveryType gives the first case's inputs each type in turn: one
// that the op takes must also be the type of some case.
func TestCasesCoverEveryType(t *testing.T) {
	s, r := optest.Session(t), rand.New(rand.NewPCG(1, 1))
	eachOp(t, func(t *testing.T, op *tensor.Op) {
		cases := working(op)
		covered := map[[2]int]bool{}
		for _, c := range cases {
			for i, a := range c.Generate() {
				covered[[2]int{i, int(a.DType)}] = true
			}
		}
		model := cases[0].Generate()
		for i := range model {
			for _, dtype := range array.DTypes {
				arrays := slices.Clone(model)
				for j, a := range arrays {
					if a.DType == model[i].DType {
						arrays[j] = tensor.RandomArray(r, dtype, a.Shape...)
					}
				}
				if _, err := s.Run(op, cases[0].Attrs, load(s, arrays)...); err == nil && !covered[[2]int{i, int(dtype)}] {
					t.Errorf("input %d may be %v, and no case has that", i, dtype)
				}
			}
		}
	})
}

func BenchmarkOps(b *testing.B) {
	s := optest.Session(b)
	for _, op := range tensor.Ops() {
		for _, c := range op.Cases() {
			if !c.Bench {
				continue
			}
			b.Run(op.Name+"/"+c.Name, func(b *testing.B) {
				inputs := load(s, c.Generate())
				b.ReportAllocs()
				for b.Loop() {
					outputs, err := s.Run(op, c.Attrs, inputs...)
					if err != nil {
						b.Fatal(err)
					}
					for _, y := range outputs {
						y.Close()
					}
				}
			})
		}
	}
}
