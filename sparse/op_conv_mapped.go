package sparse

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/sparse/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// The inputs of convMappedOp.
const (
	convFeats = iota
	convWeight
	convTable
	convOrder
	convBias
	convResidual
	convBackTable
	convBackOrder
)

// convMappedOp is every convolution, once its kernel map is known. A table
// entry that is not a row of feats is absent. Only the gradient by feats reads
// back_table and back_order, which must be the same pairs reversed.
//
// That gradient is the op again, with reversed: the weights' input and output channels change places.
// mirrored says that back_table, or with reversed the table, lists its taps from the last to the first.
var convMappedOp = tensor.MustRegister(&tensor.Op{
	Name: "sparse.conv_mapped", Internal: true,
	Doc:    "y[order[p]] = activation(Σ_n weight[n]·feats[table[n][p]] + bias + residual[order[p]])",
	Inputs: []string{"feats", "weight", "table", "order", "bias", "residual", "back_table", "back_order"}, Optional: 4, Outputs: []string{"feats"},
	Attrs: []tensor.Attr{{Name: "activation", Default: ""}, {Name: "reversed", Default: false}, {Name: "mirrored", Default: false}},
	Shape: func(p *tensor.Plan) error {
		w, err := wantWeight(p, convFeats, convWeight, p.Attrs.Bool("reversed"))
		if err := cmp.Or(err, wantTable(p, convTable, convOrder)); err != nil {
			return err
		}
		if err := activation.Check(p.Attrs); err != nil {
			return fmt.Errorf("%w: %w", err, tensor.ErrArgument)
		}
		dtype, rows := p.In[convFeats].DType, p.In[convOrder].Shape[0]
		p.Output(dtype, rows, w.out)
		p.Require(convOrder, permutationCheck{})
		return cmp.Or(p.Want(convTable, tensor.Int32, w.taps, rows), p.Want(convBias, dtype, w.out), p.Want(convResidual, dtype, rows, w.out),
			p.Want(convBackTable, tensor.Int32, w.taps, p.In[convFeats].Shape[0]), p.Want(convBackOrder, tensor.Int32, p.In[convFeats].Shape[0]))
	},
	Reference: func(c *tensor.Call) error {
		y := tensor.Elements[float64](c.Out[0])
		convSums(c, y, func(x float64) float64 { return x })
		activation.Of(c.Attrs).Apply(y)
		return nil
	},
	Bound: func(c *tensor.Call, unit float64) error {
		y := tensor.Elements[float64](c.Out[0])
		magnitudes := make([]float64, len(y))
		convSums(c, magnitudes, math.Abs)
		activation.Of(c.Attrs).Bound(y, magnitudes, weightsIn(c.Attrs, c.In[convWeight].Shape).roundings(), unit)
		return nil
	},
	CPU:         convOnCPU,
	GPU:         convOnGPU,
	Kernels:     slices.Concat(gpu.ConvKernels(), []*kernel.Kernel{prim.Fill, gpu.CheckPermutation}),
	HasVariants: true,
	Cases:       convMappedCases,
})

// weights is the shape of a convolution's weights, which are in rows along the input channels, or if flat along the output's.
type weights struct {
	taps, in, out int
	flat          bool
	gpu.WeightLayout[int]
}

// weightsOf takes [out, kx, ky, kz, in], or flat, [taps, in, out].
func weightsOf(shape []int) weights {
	if len(shape) == 3 {
		return weights{shape[0], shape[1], shape[2], true, gpu.WeightLayout[int]{TapStride: shape[1] * shape[2], RowStride: shape[2]}}
	}
	taps := shape[1] * shape[2] * shape[3]
	return weights{taps, shape[4], shape[0], false, gpu.WeightLayout[int]{TapStride: shape[4], RowStride: taps * shape[4]}}
}

func (w weights) reversedIf(reversed bool) weights {
	if reversed {
		w.in, w.out, w.flat = w.out, w.in, !w.flat
	}
	return w
}

// weightsIn returns the weights as a call of convMappedOp sees them.
func weightsIn(attrs tensor.Attrs, shape []int) weights {
	w := weightsOf(shape).reversedIf(attrs.Bool("reversed"))
	if attrs.Bool("reversed") && attrs.Bool("mirrored") {
		w.Start, w.TapStride = (w.taps-1)*w.TapStride, -w.TapStride
	}
	return w
}

func (w weights) index(tap, in, out int) int {
	if w.flat {
		in, out = out, in
	}
	return w.Start + tap*w.TapStride + out*w.RowStride + in
}

// roundings is the most that a product goes through: kernels sum each tap's
// channels, then the taps, and then add the bias and the residual.
func (w weights) roundings() int { return w.in + w.taps + 2 }

func wantFeats(p *tensor.Plan, feats int, dtypes ...tensor.DType) error {
	x := p.In[feats]
	err := cmp.Or(p.WantDType(feats, dtypes...), p.Want(feats, x.DType, tensor.Dynamic, tensor.Dynamic))
	if err == nil && x.Shape[0] > math.MaxInt32 {
		return fmt.Errorf("feats: got %d rows, want at most %d: %w", x.Shape[0], math.MaxInt32, tensor.ErrShape)
	}
	return err
}

// wantWeight checks features and the weights that multiply them.
func wantWeight(p *tensor.Plan, feats, weight int, reversed bool) (weights, error) {
	x, shape := p.In[feats], p.In[weight].Shape
	if err := cmp.Or(wantFeats(p, feats, tensor.Float32, tensor.Float64, tensor.Float16, tensor.BFloat16), p.WantDType(weight, x.DType)); err != nil {
		return weights{}, err
	}
	if len(shape) != 3 && len(shape) != 5 || weightsOf(shape).reversedIf(reversed).in != x.Shape[1] {
		return weights{}, fmt.Errorf("weight: got shape %v, want [out kx ky kz %d] or [taps %[2]d out] to match feats %v: %w",
			shape, x.Shape[1], x.Shape, tensor.ErrShape)
	}
	return weightsOf(shape).reversedIf(reversed), nil
}

// convSums sets y to the sums, with f applied to each of their inputs.
func convSums(c *tensor.Call, y []float64, f func(float64) float64) {
	in := func(i int) []float64 { return tensor.Elements[float64](c.In[i]) }
	table, order := tensor.Elements[int32](c.In[convTable]), tensor.Elements[int32](c.In[convOrder])
	w := weightsIn(c.Attrs, c.In[convWeight].Shape)
	for p, row := range order {
		out := y[int(row)*w.out:][:w.out]
		for tap := range w.taps {
			if from := int(table[tap*len(order)+p]); from >= 0 && from < c.In[convFeats].Shape[0] {
				w.addProduct(out, in(convWeight), tap, in(convFeats)[from*w.in:][:w.in], f)
			}
		}
		addMapped(out, in(convBias), f)
		if c.In[convResidual].Present() {
			addMapped(out, in(convResidual)[int(row)*w.out:][:w.out], f)
		}
	}
}

// addProduct adds f(values[tap])·f(x) to y.
func (w weights) addProduct(y, values []float64, tap int, x []float64, f func(float64) float64) {
	for o := range y {
		for i := range x {
			y[o] += f(values[w.index(tap, i, o)]) * f(x[i])
		}
	}
}

func addMapped(y, x []float64, f func(float64) float64) {
	for i := range x {
		y[i] += f(x[i])
	}
}

func mapArgs(c *tensor.GPUCall, w weights) gpu.MapArgs[tensor.Buffer, int] {
	x, order := c.In[convFeats], c.In[convOrder]
	return gpu.MapArgs[tensor.Buffer, int]{X: x, Table: c.In[convTable], Order: order, Ins: x.Shape[0], Outs: order.Len(), Taps: w.taps, In: w.in, Out: w.out}
}

func convOnGPU(c *tensor.GPUCall) error {
	w, bias, residual := weightsIn(c.Attrs, c.In[convWeight].Shape), c.In[convBias], c.In[convResidual]
	gpu.Conv(c, c.Out[0].DType, gpu.ConvArgs[tensor.Buffer, int]{
		Y: c.Out[0], Weights: c.In[convWeight], Bias: bias, Residual: residual, Map: mapArgs(c, w), Layout: w.WeightLayout,
		HasBias: oneIf(bias.Present()), HasResidual: oneIf(residual.Present()), Activation: int(activation.Of(c.Attrs)),
	}, w.flat)
	return nil
}

func oneIf(ok bool) int {
	if ok {
		return 1
	}
	return 0
}
