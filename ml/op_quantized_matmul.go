package ml

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/ml/internal/gpu/quantized"
	"github.com/kiln/kiln/ml/internal/quant"
	"github.com/kiln/kiln/tensor"
)

var quantizedMatMulOp = tensor.MustRegister(&tensor.Op{
	Name: "ml.quantized_matmul", Doc: "x times the transpose of quantised weights, with activations as coarse as int8",
	Inputs: []string{"x", "w"}, Outputs: []string{"y"}, Attrs: formatAttr,
	Shape: func(p *tensor.Plan) error {
		n, k, err := matrixOf(p, 1)
		if err != nil {
			return err
		}
		x := p.In[0].Shape
		if len(x) == 0 || lastAxis(x) != k {
			return fmt.Errorf("x: got shape %v, want a last axis of %d to match w [%d %d]: %w", x, k, n, k, tensor.ErrShape)
		}
		p.Output(tensor.Float32, withLast(x, n)...)
		return p.WantDType(0, tensor.Float32)
	},
	Reference: func(c *tensor.Call) error {
		sumOverWeights(c, func(x []float64, i int, scaled, offset float64) float64 { return x[i] * (scaled - offset) })
		return nil
	},
	Bound: quantizedMatMulBound,
	CPU:   quantizedMatMulOnCPU,
	GPU: func(c *tensor.GPUCall) error {
		if n := c.In[1].Shape[0]; n > 0 {
			quantized.MatMul(c, layoutOf(c.Attrs), c.Out[0], c.In[0], c.In[1], c.Out[0].Len()/n, n, lastAxis(c.In[0].Shape))
		}
		return nil
	},
	Kernels:     quantized.MatMulKernels(),
	HasVariants: true,
	Gradient: func(b *tensor.Backward) []*tensor.Tensor {
		s, shape, rows := b.Session, b.In[0].Shape(), 1
		for _, length := range shape[:len(shape)-1] {
			rows *= length
		}
		grad := s.MatMul(s.Reshape(b.Grad[0], rows, b.In[1].Dim(0)), s.Apply(dequantizeOp, b.Attrs, b.In[1]))
		return []*tensor.Tensor{s.Reshape(grad, shape...), nil}
	},
	Cases: quantizedMatMulCases,
})

// sumOverWeights sets each output to the sum of a term for each column i of its
// row of x and of weights.
func sumOverWeights(c *tensor.Call, term func(x []float64, i int, scaled, offset float64) float64) {
	f, x, y := layoutOf(c.Attrs), tensor.Elements[float64](c.In[0]), tensor.Elements[float64](c.Out[0])
	n, size, k := c.In[1].Shape[0], c.In[1].Shape[1], lastAxis(c.In[0].Shape)
	clear(y)
	for column := range n {
		for i := range k {
			scaled, offset := storedTerms(f, c.In[1].Data[column*size:], i)
			for r := range len(y) / n {
				y[r*n+column] += term(x[r*k:][:k], i, scaled, offset)
			}
		}
	}
}

// quantizedMatMulBound allows what rounding the activations to int8 does to each sum, sign
// and all, since a kernel rounds either all of them or none. It adds a step for each
// that could round either way, and float32 sums in any order, with a weight's two terms kept apart.
func quantizedMatMulBound(c *tensor.Call, unit float64) error {
	const roundingsBesidesTheSum = 16 // of the two scales, their products, and a quotient on WebGPU
	y := tensor.Elements[float64](c.Out[0])
	sumOverWeights(c, func(x []float64, i int, scaled, offset float64) float64 {
		rounded, _ := roundedActivation(x, i, unit)
		return (rounded - x[i]) * (scaled - offset)
	})
	shifts := slices.Clone(y)
	sumOverWeights(c, func(x []float64, i int, scaled, offset float64) float64 {
		rounded, doubt := roundedActivation(x, i, unit)
		size := max(math.Abs(x[i]), math.Abs(rounded)) + doubt
		rounding := float64(len(x)+roundingsBesidesTheSum) * unit
		return doubt*math.Abs(scaled-offset) + rounding*size*(math.Abs(scaled)+math.Abs(offset)) + 0x1p-126
	})
	for at, shift := range shifts {
		y[at] += math.Abs(shift)
	}
	return nil
}

// roundedActivation returns x[i] at the nearest int8 step of its group, and how far from that
// a kernel may put it: a step if it is close to a tie, or all of it if the group is below 2^-100.
func roundedActivation(x []float64, i int, unit float64) (rounded, doubt float64) {
	group := x[i-i%quant.Group:]
	group = group[:min(len(group), quant.Group)]
	largest := max(slices.Max(group), -slices.Min(group))
	if largest < 0x1p-100 {
		return x[i], largest
	}
	step := largest / 127
	code := math.Round(x[i] / step)
	if math.Abs(x[i]/step-code) > 0.5-127*8*unit {
		doubt = step
	}
	return code * step, doubt
}

const (
	// weightBytesPerTask, at most, stay in a core's cache while activationBytesPerTask use them.
	weightBytesPerTask     = 128 << 10
	activationBytesPerTask = 128 << 10
)

// narrowKey keeps with some weights whether they are narrow.
type narrowKey struct{}

func quantizedProduct(c *tensor.Call, k int) quant.MatMul {
	tier, f := cpu.Tier(c.InstructionSet()), layoutOf(c.Attrs)
	if narrow, exists := quant.NewNarrowMatMul(tier, k); exists && f == quant.Q8_0 {
		known := tensor.Packed(c, 1, narrowKey{}, 1, func(is []bool) { is[0] = quant.IsNarrow(c.In[1].Data) })
		if known != nil && known[0] {
			return narrow
		}
	}
	return quant.NewMatMul(tier, f, k)
}

func quantizedMatMulOnCPU(c *tensor.Call) error {
	x, w, y := tensor.Elements[float32](c.In[0]), c.In[1].Data, tensor.Elements[float32](c.Out[0])
	n, size, k := c.In[1].Shape[0], c.In[1].Shape[1], lastAxis(c.In[0].Shape)
	if k == 0 {
		clear(y)
		return nil
	}
	product, m := quantizedProduct(c, k), len(y)/n
	stride := product.PackedBytes()
	packed := tensor.Scratch[uint8](c, m*stride)
	c.ParallelFor(m, 1+codingGrain/k, func(_, start, end int) {
		for r := start; r < end; r++ {
			product.Pack(packed[r*stride:][:stride], x[r*k:][:k])
		}
	})

	// Whole cache lines of outputs keep threads off each other's.
	height := max(activationBytesPerTask/stride&^3, 64)
	down := ints.CeilDiv(m, height)
	most := weightBytesPerTask / size
	width := par.Grain(c.Threads(), n*down, most/min(8*m, 64), most)
	width = min(max(width-width%product.Width(), product.Width()), n)
	across, own := ints.CeilDiv(n, width), cpu.Apart[byte](product.ScratchBytes(min(m, height)))
	scratch := tensor.Scratch[uint8](c, c.Threads()*own)
	c.ParallelFor(across*down, 1, func(worker, task, _ int) {
		top, left := task/across*height, task%across*width
		bottom, right := min(top+height, m), min(left+width, n)
		product.Multiply(y[top*n+left:], n, packed[top*stride:bottom*stride], w[left*size:right*size], scratch[worker*own:][:own])
	})
	return nil
}
