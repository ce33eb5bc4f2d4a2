package tensor_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/tensor"
)

func TestLongListsOfIndices(t *testing.T) {
	const n = 1 << 20 // too long a line for one cache, so that threads share it
	s, r := optest.Session(t, tensor.WithThreads(3)), rand.New(rand.NewPCG(1, 2))
	indices, want := make([]int64, 100_000), make([]int32, n)
	for i := range indices {
		indices[i] = r.Int64N(n)
		want[indices[i]]++
	}
	count := func() *tensor.Tensor {
		return s.ScatterAdd(s.Zeros([]int{n}, tensor.Int32), tensor.FromSlice(s, indices), s.Ones([]int{len(indices)}, tensor.Int32), 0)
	}
	if !slices.Equal(optest.Values[int32](t, count()), want) {
		t.Error("the counts are wrong")
	}
	for _, bad := range []int64{-1, n} {
		indices[70_000] = bad
		if err := count().Err(); err == nil || !strings.Contains(err.Error(), "element 70000") {
			t.Errorf("with the index %d: got %v, want an error that names element 70000", bad, err)
		}
	}
}

// An op's own cases are small enough for the GPU stand-ins. These have any type and axis, and are large enough to be shared out.
func TestCPUKernelsOnRandomShapes(t *testing.T) {
	draws, most := 20, 150_000
	if os.Getenv("KILN_FULL") == "1" {
		draws, most = 40, 600_000
	}
	if testing.Short() {
		draws = 1
	}
	optest.EachTier(t, func(t *testing.T, s *tensor.Session) {
		for i, name := range []string{
			"sub", "maximum", "less", "logical_and", "exp", "clamp", "broadcast_to", "slice", "sum", "min", "argmax", "argsort", "softmax", "layer_norm",
		} {
			op, err := tensor.Lookup(name)
			if err != nil {
				t.Fatal(err)
			}
			own, r := *op, rand.New(rand.NewPCG(uint64(i), uint64(len(s.InstructionSet()))))
			var cases []tensor.Case
			for range draws {
				cases = append(cases, drawCase(r, name, drawShape(r, most)))
			}
			own.Cases = func() []tensor.Case { return cases }
			optest.Verify(t, s, &own)
		}
	})
}

func drawShape(r *rand.Rand, most int) []int {
	shape, rest := make([]int, 1+r.IntN(4)), float64(most)/math.Pow(30, r.Float64())
	for i := range shape[1:] {
		shape[i+1] = int(math.Pow(rest, r.Float64()*0.7))
		rest /= float64(shape[i+1])
	}
	shape[0] = int(rest)
	r.Shuffle(len(shape), func(i, j int) { shape[i], shape[j] = shape[j], shape[i] })
	return shape
}

func drawCase(r *rand.Rand, op string, shape []int) tensor.Case {
	floats := []tensor.DType{tensor.Float32, tensor.Float32, tensor.Float64, tensor.Float16, tensor.BFloat16}
	dtypes := append([]tensor.DType{tensor.Int8, tensor.Uint8, tensor.Int16, tensor.Uint32, tensor.Int64}, floats...)
	axis, partner := r.IntN(len(shape)), slices.Clone(shape[r.IntN(len(shape)):])
	for i := range partner {
		partner[i] = []int{1, partner[i]}[r.IntN(2)]
	}
	shapes, attrs := [][]int{shape}, tensor.Attrs{}
	switch op {
	case "logical_and":
		dtypes = []tensor.DType{tensor.Bool}
		fallthrough
	case "sub", "maximum", "less":
		shapes = slices.Insert(shapes, r.IntN(2), partner)
	case "exp":
		dtypes = floats
	case "clamp":
		attrs = tensor.Attrs{"low": 0, "high": 0.5}
	case "broadcast_to":
		shapes[0], attrs["shape"] = partner, shape
	case "slice":
		attrs = tensor.Attrs{"axis": axis, "start": r.IntN(shape[axis]), "end": shape[axis]}
	case "sum": // of integers, since the bound of a long sum of floats would prove little
		dtypes, attrs["axes"] = dtypes[:5], axis
	case "min":
		attrs["axes"] = axis
	case "argmax":
		attrs["axis"] = axis
	case "argsort":
		dtypes, attrs = dtypes[:3], tensor.Attrs{"axis": axis, "descending": r.IntN(2) == 0}
	case "softmax":
		dtypes, attrs["axis"] = floats, axis
	case "layer_norm":
		dtypes, shapes = floats, append(shapes, shape[len(shape)-1:], shape[len(shape)-1:])
	}
	dtype := dtypes[r.IntN(len(dtypes))]
	return tensor.Case{Name: fmt.Sprint(dtype, shapes, attrs), Attrs: attrs, Inputs: func(r *rand.Rand) (inputs []tensor.Array) {
		for _, shape := range shapes {
			inputs = append(inputs, tensor.RandomArray(r, dtype, shape...))
		}
		if x := inputs[0]; dtype.IsFloat() && (op == "argmax" || op == "min") {
			array.SetFloat(x, r.IntN(x.Len()), math.NaN())
		}
		return inputs
	}}
}
