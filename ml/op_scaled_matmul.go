package ml

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/gemm"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/opcase"
	"github.com/kiln/kiln/tensor"
)

// ScaledOptions is what [ML.ScaledMatMul] fuses into a product.
type ScaledOptions struct {
	TransposeB bool           // b is [n, k]
	ScalesOfA  *tensor.Tensor // for an int8 a: one for each row, or one for all
	Bias       *tensor.Tensor // [n], added to each row; or nil
	Activation tensor.Activation
}

// ScaledMatMul is a linear layer in int8: activation(a·b·scales + bias), in float32, with exact sums.
//
// Shapes: a is [..., k], b is int8 [k, n], scales is [n], and the result is [..., n]. k is at most 131,071.
//
// Each row of a float32 a is first rounded to steps of 1/127 of its largest, so its result depends on no other row.
func (m *ML) ScaledMatMul(a, b, scales *tensor.Tensor, o ScaledOptions) *tensor.Tensor {
	attrs := tensor.Attrs{"transpose_b": o.TransposeB, "activation": string(o.Activation)}
	return m.s.Apply(scaledMatMulOp, attrs, a, b, scales, o.Bias, o.ScalesOfA)
}

// RoundToInt8 returns weights as int8 values, and a float32 scale for each line along the axis that is summed, which
// the scales lack. Each value times its scale is within half that scale of x. No two
// neighbours in a line add up to more than 128, which lets AVX2 multiply them as bytes.
func (m *ML) RoundToInt8(x *tensor.Tensor, axis int) (values, scales *tensor.Tensor) {
	s := m.s.Scope()
	defer s.Close()
	x = s.Cast(x, tensor.Float32)
	largest := s.KeepDims(s.Max, s.Abs(x), axis)
	if k := x.Dim(axis); k > 1 {
		pairs := s.Add(s.Slice(x, axis, 0, k-1), s.Slice(x, axis, 1, k))
		largest = s.Maximum(largest, s.KeepDims(s.Max, s.Abs(pairs), axis))
	}
	values, scales = inSteps(s, x, largest)
	return m.s.Keep(values), m.s.Keep(s.Squeeze(scales, axis))
}

// inSteps rounds x to steps of 1/127 of largest, which broadcasts.
func inSteps(s *tensor.Session, x, largest *tensor.Tensor) (values, scales *tensor.Tensor) {
	scales = s.Div(s.Clamp(largest, leastRange, math.Inf(1)), s.Full(nil, tensor.Float32, math.MaxInt8))
	return s.Cast(s.Round(s.Div(x, scales)), tensor.Int8), scales
}

// leastRange keeps a scale and its reciprocal normal.
const leastRange = 0x1p-100

var scaledMatMulOp = tensor.MustRegister(&tensor.Op{
	Name: "ml.scaled_matmul", Doc: "activation(a·b·scales + bias), with b in int8 and a rounded to it",
	Inputs: []string{"a", "b", "scales", "bias", "scales_of_a"}, Optional: 2, Outputs: []string{"y"},
	Attrs: []tensor.Attr{{Name: "transpose_b", Default: false}, {Name: "activation", Default: ""}},
	Shape: scaledMatMulShape,
	Reference: func(c *tensor.Call) error {
		y := tensor.Elements[float64](c.Out[0])
		scaledSums(c, y, func(a, b float64) float64 { return math.RoundToEven(a) * b }, func(x float64) float64 { return x })
		activation.Of(c.Attrs).Apply(y)
		return nil
	},
	Bound:   scaledMatMulBound,
	CPU:     scaledMatMulOnCPU,
	Compose: composeScaledMatMul,
	Cases:   scaledMatMulCases,
})

func scaledSizes(attrs tensor.Attrs, a, b []int) (rows, k, n int) {
	k, n = b[0], b[1]
	if attrs.Bool("transpose_b") {
		k, n = n, k
	}
	return ints.Product(a[:len(a)-1]), k, n
}

func scaledMatMulShape(plan *tensor.Plan) error {
	a, b, ofA := plan.In[0], plan.In[1], plan.In[4]
	if len(a.Shape) == 0 || len(b.Shape) != 2 {
		return fmt.Errorf("a and b: got shapes %v and %v, want [..., k] and a matrix: %w", a.Shape, b.Shape, tensor.ErrShape)
	}
	rows, k, n := scaledSizes(plan.Attrs, a.Shape, b.Shape)
	last := len(a.Shape) - 1
	if err := activation.CheckAny(plan.Attrs); err != nil {
		return fmt.Errorf("%w: %w", err, tensor.ErrArgument)
	}
	switch {
	case a.Shape[last] != k || k == 0 || k > maxInt8Terms:
		return fmt.Errorf("b: got shape %v, want the k of a %v, from 1 to %d: %w", b.Shape, a.Shape, maxInt8Terms, tensor.ErrShape)
	case (a.DType == tensor.Int8) != ofA.Present():
		return fmt.Errorf("a: got %v, want int8 with scales_of_a, or float32 without: %w", a, tensor.ErrDType)
	case ofA.Present() && ofA.Len() != 1 && ofA.Len() != rows:
		return fmt.Errorf("scales_of_a: got %v, want one element or %d to match a %v: %w", ofA, rows, a.Shape, tensor.ErrShape)
	}
	plan.Output(tensor.Float32, append(slices.Clone(a.Shape[:last]), n)...)
	return cmp.Or(plan.WantDType(0, tensor.Float32, tensor.Int8), plan.WantDType(1, tensor.Int8),
		plan.Want(2, tensor.Float32, n), plan.Want(3, tensor.Float32, n), plan.WantDType(4, tensor.Float32))
}

// scaledSums sets y = f(Σ term(a in steps of its scale, b) · both scales) + f(bias).
func scaledSums(c *tensor.Call, y []float64, term func(a, b float64) float64, f func(float64) float64) {
	rows, k, n := scaledSizes(c.Attrs, c.In[0].Shape, c.In[1].Shape)
	b, scales := tensor.Elements[int8](c.In[1]), tensor.Elements[float64](c.In[2])
	bias, ofA := tensor.Elements[float64](c.In[3]), tensor.Elements[float64](c.In[4])
	bCol, bStep := 1, n
	if c.Attrs.Bool("transpose_b") {
		bCol, bStep = k, 1
	}
	row := make([]float64, k)
	for i := range rows {
		var scale float64
		if ofA != nil {
			scale = ofA[min(i, len(ofA)-1)]
			for p, x := range tensor.Elements[int8](c.In[0])[i*k:][:k] {
				row[p] = float64(x)
			}
		} else {
			a := tensor.Elements[float64](c.In[0])[i*k:][:k]
			scale = max(slices.Max(a), -slices.Min(a), leastRange) / math.MaxInt8
			for p, x := range a {
				row[p] = x / scale
			}
		}
		for j := range n {
			sum := 0.0
			for p, x := range row {
				sum += term(x, float64(b[j*bCol+p*bStep]))
			}
			y[i*n+j] = f(sum * scale * scales[j])
			if bias != nil {
				y[i*n+j] += f(bias[j])
			}
		}
	}
}

// scaledMatMulBound lets an element of a that is within a few ulp of a tie go either way.
func scaledMatMulBound(c *tensor.Call, unit float64) error {
	y, kind := tensor.Elements[float64](c.Out[0]), activation.Of(c.Attrs)
	magnitudes, ties := make([]float64, len(y)), make([]float64, len(y))
	scaledSums(c, magnitudes, func(a, b float64) float64 { return math.RoundToEven(a) * b }, math.Abs)
	unbiased := *c
	unbiased.In = slices.Clone(c.In)
	unbiased.In[3] = tensor.Array{}
	scaledSums(&unbiased, ties, func(a, b float64) float64 {
		if 0.5-math.Abs(a-math.RoundToEven(a)) > 12*unit*math.Abs(a) {
			return 0
		}
		return math.Abs(b)
	}, math.Abs)
	kind.Bound(y, magnitudes, 5, unit)
	for i := range y {
		y[i] += kind.Slope()*ties[i]*(1+10*unit) + 0x1p-126
	}
	return nil
}

func scaledMatMulOnCPU(c *tensor.Call) error {
	rows, k, n := scaledSizes(c.Attrs, c.In[0].Shape, c.In[1].Shape)
	g := &gemm.NarrowMatMul{
		Problem: gemm.Problem{Tier: cpu.Tier(c.InstructionSet()), M: rows, N: n, K: k, TransB: c.Attrs.Bool("transpose_b"), Activation: activation.Of(c.Attrs)},
		Type:    gemm.Int8, A: c.In[0].Data, B: c.In[1].Data, C: c.Out[0].Data,
		ColumnScales: tensor.Elements[float32](c.In[2]), Bias: tensor.Elements[float32](c.In[3]), RowScales: tensor.Elements[float32](c.In[4]),
	}
	if g.RowScales == nil {
		g.A, g.RowScales = roundRows(c, tensor.Elements[float32](c.In[0]), k)
	}
	return runInt8(c, g)
}

// toLowBits rounds what it is added to, and leaves that integer in the sum's low bits.
var toLowBits = []float32{0x1.8p23}

// roundRows is inSteps on rows of k elements.
func roundRows(c *tensor.Call, x []float32, k int) (values []byte, scales []float32) {
	tier, rows := cpu.Tier(c.InstructionSet()), len(x)/k
	kernels, stride := vec.For[float32](tier), cpu.Apart[float32](k+1)
	values, scales = tensor.Scratch[byte](c, len(x)), tensor.Scratch[float32](c, rows)
	space := tensor.Scratch[float32](c, c.Threads()*stride)
	c.ParallelFor(rows, max(1, 1<<14/k), func(worker, start, end int) {
		own := space[worker*stride:]
		sums, reciprocal := own[:k], own[k:][:1]
		for i := start; i < end; i++ {
			row := x[i*k:][:k]
			scales[i] = max(kernels.Max(row), -kernels.Min(row), leastRange) / math.MaxInt8
			reciprocal[0] = 1 / scales[i]
			kernels.Map(formula.MulAdd, sums, row, reciprocal, toLowBits)
			vec.ConvertSlice(tier, mem.Cast[int8](values[i*k:][:k]), mem.Cast[int32](sums))
		}
	})
	return values, scales
}

func composeScaledMatMul(s *tensor.Session, attrs tensor.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
	m, a, bias, ofA := New(s), in[0], in[3], in[4]
	rows, k, n := scaledSizes(attrs, a.Shape(), in[1].Shape())
	shape := a.Shape()
	shape[len(shape)-1] = n
	if ofA == nil {
		a, ofA = inSteps(s, a, s.KeepDims(s.Max, s.Abs(a), -1))
	}
	sums := m.MatMulInt8With(s.Reshape(a, rows, k), in[1], MatMulInt8Options{TransposeB: attrs.Bool("transpose_b")})
	y := s.Mul(s.Mul(s.Cast(sums, tensor.Float32), s.Reshape(ofA, ofA.Len(), 1)), in[2])
	if bias != nil {
		y = s.Add(y, bias)
	}
	return []*tensor.Tensor{s.Reshape(s.Activate(y, tensor.Activation(attrs.Text("activation"))), shape...)}, nil
}

func scaledMatMulCases() []tensor.Case {
	// product has so many scales of an int8 a, or with 0 a float32 one.
	product := func(a []int, n, scalesOfA int, attrs tensor.Attrs) tensor.Case {
		b := []int{a[len(a)-1], n}
		if attrs["transpose_b"] == true {
			slices.Reverse(b)
		}
		return tensor.Case{Name: fmt.Sprint(a, " ", b, " ", scalesOfA, " ", attrs), Attrs: attrs, Inputs: func(r *rand.Rand) []tensor.Array {
			scales := tensor.RandomArray(r, tensor.Float32, n)
			for j := range n {
				tensor.Elements[float32](scales)[j] /= 1024
			}
			in := []tensor.Array{tensor.RandomArray(r, tensor.Float32, a...), tensor.RandomArray(r, tensor.Int8, b...), scales, {}, {}}
			if n%3 > 0 {
				in[3] = tensor.RandomArray(r, tensor.Float32, n)
			}
			if scalesOfA > 0 {
				in[0], in[4] = tensor.RandomArray(r, tensor.Int8, a...), tensor.RandomArray(r, tensor.Float32, scalesOfA)
			}
			return in
		}}
	}
	var cases []tensor.Case
	for i, s := range [][3]int{{3, 5, 7}, {0, 3, 4}, {3, 4, 0}, {1, 1, 1}, {7, 4, 17}, {25, 65, 64}, {65, 33, 130}, {26, 2052, 9}, {2, 260, 530}} {
		attrs := tensor.Attrs{"transpose_b": i%2 == 1, "activation": activation.Kind(i % int(activation.GELUTanh+1)).String()}
		cases = append(cases, product(s[:2], s[2], 0, attrs), product(s[:2], s[2], max(1, s[0]*(i%2)), attrs))
	}
	zeros := product([]int{2, 40}, 5, 0, nil)
	random := zeros.Inputs
	zeros.Inputs = func(r *rand.Rand) []tensor.Array {
		in := random(r)
		clear(tensor.Elements[float32](in[0])[:40])
		return in
	}
	return append(cases, product([]int{2, 3, 9}, 4, 0, nil), product([]int{9}, 4, 0, nil), opcase.Named("a row of zeros", zeros),
		opcase.Timed(product([]int{2048, 384}, 1536, 0, nil)),
		opcase.Refused(tensor.ErrShape, product([]int{3, 0}, 4, 0, nil)), opcase.Refused(tensor.ErrShape, product([]int{3, 5}, 4, 2, nil)),
		opcase.Refused(tensor.ErrArgument, product([]int{3, 5}, 4, 0, tensor.Attrs{"activation": "step"})))
}
