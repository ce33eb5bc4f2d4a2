package sparse

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/opcase"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/sparse/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// depthwise is a convolution that has a group for each channel, or its gradient with respect to the weight.
// Both multiply rows of feats by those of their second input, and have the first inputs of convMappedOp.
type depthwise struct{ isGradient bool }

const depthwiseBackTable, depthwiseBackOrder = convOrder + 1, convOrder + 2

var (
	depthwiseOp = depthwise{}.register(&tensor.Op{
		Name: "sparse.depthwise_conv", Doc: "y[order[p]] = Σ_n weight[n] ⊙ feats[table[n][p]]",
		Inputs: []string{"feats", "weight", "table", "order", "back_table", "back_order"}, Optional: 2,
	})
	depthwiseGradientOp = depthwise{isGradient: true}.register(&tensor.Op{
		Name: "sparse.depthwise_weight_gradient", Doc: "y[part][n] = Σ grad[order[p]] ⊙ feats[table[n][p]], over the p of each part",
		Inputs: []string{"feats", "grad", "table", "order"},
	})
)

// The gradient names its op, so the variable's initialiser cannot hold it.
func init() { depthwiseOp.Gradient = depthwiseGradient }

func (d depthwise) register(op *tensor.Op) *tensor.Op {
	op.Internal, op.Outputs, op.Shape, op.Cases = true, []string{"y"}, d.shape, d.cases
	op.Reference = func(c *tensor.Call) error {
		d.sums(c, func(x float64) float64 { return x })
		return nil
	}
	op.Bound = func(c *tensor.Call, unit float64) error {
		d.sums(c, math.Abs)
		y, terms := tensor.Elements[float64](c.Out[0]), c.In[convTable].Shape[0]
		if d.isGradient {
			terms = min(c.In[convOrder].Len(), gpu.DepthwisePart)
		}
		activation.None.Bound(y, y, terms+1, unit)
		return nil
	}
	op.CPU = func(c *tensor.Call) error {
		if c.In[convFeats].DType == tensor.Float64 {
			depthwiseOnCPU[float64](c, d)
		} else {
			depthwiseOnCPU[float32](c, d)
		}
		return nil
	}
	op.GPU = func(c *tensor.GPUCall) error {
		x, y, table := c.In[convFeats], c.Out[0], c.In[convTable]
		c.LaunchThreads(gpu.Depthwise[x.DType], y.Len(), y, x, c.In[convWeight], table, c.In[convOrder],
			y.Len(), x.Shape[0], table.Shape[1], table.Shape[0], x.Shape[1], oneIf(d.isGradient))
		return nil
	}
	op.Kernels = slices.Concat(gpu.Depthwise.Kernels(), []*kernel.Kernel{prim.Fill, gpu.CheckPermutation})
	return tensor.MustRegister(op)
}

func (d depthwise) shape(p *tensor.Plan) error {
	if err := cmp.Or(wantFeats(p, convFeats, tensor.Float32, tensor.Float64), wantTable(p, convTable, convOrder)); err != nil {
		return err
	}
	x, taps, rows := p.In[convFeats], p.In[convTable].Shape[0], p.In[convOrder].Shape[0]
	p.Require(convOrder, permutationCheck{})
	if d.isGradient {
		p.Output(x.DType, ints.CeilDiv(rows, gpu.DepthwisePart), taps, x.Shape[1])
		return p.Want(convGrad, x.DType, rows, x.Shape[1])
	}
	p.Output(x.DType, rows, x.Shape[1])
	return cmp.Or(p.Want(convWeight, x.DType, taps, x.Shape[1]),
		p.Want(depthwiseBackTable, tensor.Int32, taps, x.Shape[0]), p.Want(depthwiseBackOrder, tensor.Int32, x.Shape[0]))
}

// eachPair calls f for each pair of one part, with its rows of the output, of feats and of the second input.
func (d depthwise) eachPair(c *tensor.Call, part int, f func(y, x, factor int)) {
	table, order := tensor.Elements[int32](c.In[convTable]), tensor.Elements[int32](c.In[convOrder])
	first, taps, ins := part*gpu.DepthwisePart, c.In[convTable].Shape[0], uint32(c.In[convFeats].Shape[0])
	rows := order[first:min(first+gpu.DepthwisePart, len(order))]
	var present [gpu.DepthwisePart]uint8
	for tap := range taps {
		entries, n := table[tap*len(order)+first:][:len(rows)], 0
		for i, from := range entries {
			present[n] = uint8(i)
			n += int((uint64(uint32(from)) - uint64(ins)) >> 63) // a branch would be mispredicted
		}
		for _, i := range present[:n] {
			if d.isGradient {
				f(part*taps+tap, int(entries[i]), int(rows[i]))
			} else {
				f(int(rows[i]), int(entries[i]), tap)
			}
		}
	}
}

// sums sets the output to the sums, with f applied to each product.
func (d depthwise) sums(c *tensor.Call, f func(float64) float64) {
	y, x, factors := tensor.Elements[float64](c.Out[0]), tensor.Elements[float64](c.In[convFeats]), tensor.Elements[float64](c.In[convWeight])
	order, taps, channels := tensor.Elements[int32](c.In[convOrder]), c.In[convTable].Shape[0], c.In[convFeats].Shape[1]
	clear(y)
	for at, from := range tensor.Elements[int32](c.In[convTable]) {
		tap, p := at/len(order), at%len(order)
		to, factor := int(order[p]), tap
		if d.isGradient {
			to, factor = p/gpu.DepthwisePart*taps+tap, to
		}
		for i := 0; i < channels && from >= 0 && int(from) < c.In[convFeats].Shape[0]; i++ {
			y[to*channels+i] += f(x[int(from)*channels+i] * factors[factor*channels+i])
		}
	}
}

func depthwiseOnCPU[T cpu.Float](c *tensor.Call, d depthwise) {
	y, x, factors := tensor.Elements[T](c.Out[0]), tensor.Elements[T](c.In[convFeats]), tensor.Elements[T](c.In[convWeight])
	k, n := vec.For[T](cpu.Tier(c.InstructionSet())), c.In[convFeats].Shape[1]
	c.ParallelFor(len(y), 4*convGrain, func(_, start, end int) { clear(y[start:end]) })
	c.ParallelFor(ints.CeilDiv(c.In[convOrder].Len(), gpu.DepthwisePart), 1, func(_, part, _ int) {
		d.eachPair(c, part, func(to, from, factor int) {
			sums := y[to*n:][:n]
			k.Map(formula.MulAdd, sums, x[from*n:][:n], factors[factor*n:][:n], sums)
		})
	})
}

func depthwiseGradient(b *tensor.Backward) []*tensor.Tensor {
	s, grad, grads := b.Session, b.Grad[0], make([]*tensor.Tensor, len(b.In))
	switch table, order := b.In[depthwiseBackTable], b.In[depthwiseBackOrder]; {
	case !b.Needs[convFeats]:
	case table == nil || order == nil:
		grads[convFeats] = tensor.Failed(errNoBackTable)
	default:
		grads[convFeats] = s.Apply(depthwiseOp, nil, grad, b.In[convWeight], table, order)
	}
	if b.Needs[convWeight] {
		grads[convWeight] = s.Sum(s.Apply(depthwiseGradientOp, nil, b.In[convFeats], grad, b.In[convTable], b.In[convOrder]), 0)
	}
	return grads
}

func (d depthwise) cases() []tensor.Case {
	of := func(dtype tensor.DType, taps, ins, outs, channels int) tensor.Case {
		reversible := mapped{dtype: dtype, taps: taps, ins: ins, outs: outs, in: channels}.smoothCase()
		name := fmt.Sprintf("%v, %d taps, %d to %d rows of %d", dtype, taps, ins, outs, channels)
		return tensor.Case{Name: name, Smooth: !d.isGradient && outs < 30, Inputs: func(r *rand.Rand) []tensor.Array {
			in := slices.Delete(reversible.Inputs(r), convBias, convBackTable)
			in[convWeight] = tensor.RandomArray(r, dtype, taps, channels)
			if d.isGradient {
				in = append(in[:convGrad], tensor.RandomArray(r, dtype, outs, channels), in[convTable], in[convOrder])
			}
			return in
		}}
	}
	plain := of(tensor.Float32, 4, 30, 41, 19)
	return []tensor.Case{
		plain, of(tensor.Float32, 4, 20, 25, 5), of(tensor.Float64, 5, 9, 12, 1), of(tensor.Float32, 5, 400, 513, 64),
		of(tensor.Float32, 3, 0, 4, 3), of(tensor.Float32, 3, 40, 0, 3), of(tensor.Float32, 3, 9, 40, 0),
		spoiled(plain, "a row out of range", convOrder, func(order []int32) { order[3] = 41 }),
		opcase.Refused(tensor.ErrDType, of(tensor.Float16, 1, 2, 30, 2)), opcase.Timed(of(tensor.Float32, 27, 40000, 40000, 64)),
	}
}
