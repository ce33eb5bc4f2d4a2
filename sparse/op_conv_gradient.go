package sparse

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/sparse/internal/conv"
	"github.com/kiln/kiln/sparse/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// The gradient names its op, so the variable's initialiser cannot hold it.
func init() { convMappedOp.Gradient = convGradient }

// applyConv runs convMappedOp on the map between two site sets. On a tape it also gives
// the op the reversed map, which is cached like any other, unless it is the same one mirrored.
func applyConv(s *tensor.Session, m *KernelMap, in, out *siteSet, features, weight *tensor.Tensor, o *ConvOptions) *tensor.Tensor {
	table, order, err := m.on(s)
	var backTable, backOrder *tensor.Tensor
	attrs, depthwise := activationAttrs(o.Activation), o.isDepthwise(features, weight)
	switch g := m.key.geometry; {
	case err != nil || !s.Recording():
	case in == out && g.isCentred() && !depthwise:
		attrs, backTable, backOrder = tensor.Attrs{"activation": string(o.Activation), "mirrored": true}, table, order
	default:
		g.transposed = !g.transposed
		backTable, backOrder, err = mapBetween(s, out, in, g).on(s)
	}
	if err != nil {
		return tensor.Failed(err)
	}
	if depthwise {
		return depthwiseConv(s, features, weight, o, table, order, backTable, backOrder)
	}
	return groupedConv(s, features, weight, o, func(s *tensor.Session, features, weight, bias, residual *tensor.Tensor) *tensor.Tensor {
		return s.Apply(convMappedOp, attrs, features, weight, table, order, bias, residual, backTable, backOrder)
	})
}

// isCentred reports whether each tap has an opposite one, which reads the other way.
func (g geometry) isCentred() bool {
	for axis, size := range g.size {
		if g.stride[axis] != 1 || g.offset(axis, 0) != -g.offset(axis, size-1) {
			return false
		}
	}
	return true
}

var errNoBackTable = fmt.Errorf("feats: their gradient needs back_table and back_order: %w", tensor.ErrArgument)

func convGradient(b *tensor.Backward) []*tensor.Tensor {
	s, grad, weight := b.Session, b.Grad[0], b.In[convWeight]
	if name := b.Attrs.Text("activation"); name != "" {
		op, err := tensor.Lookup(name + "_backward")
		if grad = tensor.Failed(err); err == nil {
			grad = s.Apply(op, nil, b.Grad[0], b.Out[0])
		}
	}
	w, grads := weightsOf(weight.Shape()), make([]*tensor.Tensor, len(b.In))
	grads[convResidual] = grad
	if b.Attrs.Bool("reversed") {
		return slices.Repeat([]*tensor.Tensor{tensor.Failed(fmt.Errorf("a reversed call has no gradient: %w", tensor.ErrArgument))}, len(b.In))
	}
	if b.Needs[convBias] {
		grads[convBias] = s.Sum(grad, 0)
	}
	switch {
	case !b.Needs[convFeats]:
	case b.In[convBackTable] == nil || b.In[convBackOrder] == nil:
		grads[convFeats] = tensor.Failed(errNoBackTable)
	default:
		attrs := tensor.Attrs{"reversed": true, "mirrored": b.Attrs.Bool("mirrored")}
		grads[convFeats] = s.Apply(convMappedOp, attrs, grad, weight, b.In[convBackTable], b.In[convBackOrder])
	}
	if b.Needs[convWeight] {
		sums := s.Apply(weightGradientOp, nil, b.In[convFeats], grad, b.In[convTable], b.In[convOrder])
		if !w.flat {
			sums = s.Reshape(s.Transpose(sums, 2, 0, 1), weight.Shape()...)
		}
		grads[convWeight] = as(s, sums, weight.DType())
	}
	return grads
}

// sumType returns the type in which sums of a float type are kept.
func sumType(dtype tensor.DType) tensor.DType {
	if dtype == tensor.Float64 {
		return dtype
	}
	return tensor.Float32
}

// as returns t itself if it is nil or has the type, and otherwise a cast.
func as(s *tensor.Session, t *tensor.Tensor, dtype tensor.DType) *tensor.Tensor {
	if t == nil || t.DType() == dtype {
		return t
	}
	return s.Cast(t, dtype)
}

// weightGradientOp has the gradient by the output where convMappedOp has the weights.
var weightGradientOp = tensor.MustRegister(&tensor.Op{
	Name: "sparse.conv_weight_gradient", Internal: true,
	Doc:    "weight[n] = Σ_p feats[table[n][p]]ᵀ·grad[order[p]], as [taps, in, out] of float32 or float64",
	Inputs: []string{"feats", "grad", "table", "order"}, Outputs: []string{"weight"},
	Shape: func(p *tensor.Plan) error {
		x := p.In[convFeats]
		if err := cmp.Or(wantFeats(p, convFeats, tensor.Float32, tensor.Float64, tensor.Float16, tensor.BFloat16), wantTable(p, convTable, convOrder)); err != nil {
			return err
		}
		if err := p.Want(convGrad, x.DType, p.In[convOrder].Shape[0], tensor.Dynamic); err != nil {
			return err
		}
		p.Output(sumType(x.DType), p.In[convTable].Shape[0], x.Shape[1], p.In[convGrad].Shape[1])
		p.Require(convOrder, permutationCheck{})
		return nil
	},
	Reference: func(c *tensor.Call) error {
		outerSums(c, func(x float64) float64 { return x })
		return nil
	},
	Bound: func(c *tensor.Call, unit float64) error {
		outerSums(c, math.Abs)
		sums := tensor.Elements[float64](c.Out[0])
		activation.None.Bound(sums, sums, c.In[convOrder].Len(), unit)
		return nil
	},
	CPU: func(c *tensor.Call) error {
		if c.In[convFeats].DType == tensor.Float64 {
			return weightGradientOnCPU[float64](c)
		}
		return weightGradientOnCPU[float32](c)
	},
	GPU:     weightGradientOnGPU,
	Kernels: slices.Concat(gpu.WeightGradientKernels(), []*kernel.Kernel{prim.Fill, gpu.CheckPermutation}),
	Cases:   weightGradientCases,
})

const convGrad = convWeight

// outerSums sets the output to the sums, with f applied to each product.
func outerSums(c *tensor.Call, f func(float64) float64) {
	table, order := tensor.Elements[int32](c.In[convTable]), tensor.Elements[int32](c.In[convOrder])
	x, grad, sums := tensor.Elements[float64](c.In[convFeats]), tensor.Elements[float64](c.In[convGrad]), tensor.Elements[float64](c.Out[0])
	w := weightsOf(c.Out[0].Shape)
	clear(sums)
	for at, from := range table {
		if from < 0 || int(from) >= c.In[convFeats].Shape[0] {
			continue
		}
		for i, v := range x[int(from)*w.in:][:w.in] {
			for o, g := range grad[int(order[at%len(order)])*w.out:][:w.out] {
				sums[w.index(at/len(order), i, o)] += f(v * g)
			}
		}
	}
}

// widened returns the elements of an input, in scratch space if they have 16 bits.
func widened[T float32 | float64](c *tensor.Call, a tensor.Array) []T {
	if a.DType.Size() > 2 {
		return mem.Cast[T](a.Data)
	}
	wide, halves := tensor.Scratch[float32](c, a.Len()), mem.Cast[uint16](a.Data)
	c.ParallelFor(len(wide), convGrain, func(_, start, end int) {
		cpu.Widen(cpu.Tier(c.InstructionSet()), wide[start:end], halves[start:end], a.DType == tensor.BFloat16)
	})
	return mem.Cast[T](wide)
}

func weightGradientOnCPU[T float32 | float64](c *tensor.Call) error {
	order, w := tensor.Elements[int32](c.In[convOrder]), weightsOf(c.Out[0].Shape)
	v := &conv.WeightGradient[T]{
		Tier: cpu.Tier(c.InstructionSet()), Offsets: w.taps, In: w.in, Out: w.out,
		X: widened[T](c, c.In[convFeats]), Grad: widened[T](c, c.In[convGrad]), Table: tensor.Elements[int32](c.In[convTable]), Order: order,
	}
	if grad, stride := v.Grad, v.Stride(); stride != w.out {
		v.Grad = tensor.Scratch[T](c, len(order)*stride)
		c.ParallelFor(len(order), convGrain/stride, func(_, start, end int) {
			clear(v.Grad[start*stride : end*stride])
			for row := start; row < end; row++ {
				copy(v.Grad[row*stride:], grad[row*w.out:][:w.out])
			}
		})
	}
	tasks, partial, lists := v.Plan(c.Threads())
	v.Partial, v.Lists = tensor.Scratch[T](c, partial), tensor.Scratch[int32](c, c.Threads()*lists)
	c.ParallelFor(tasks, 1, func(worker, task, _ int) { v.RunTask(worker, task) })
	c.ParallelFor(w.taps*w.in, convGrain/w.out, func(_, start, end int) { v.Finish(mem.Cast[T](c.Out[0].Data), start, end) })
	return nil
}

func weightGradientOnGPU(c *tensor.GPUCall) error {
	gpu.WeightGradient(c, c.In[convGrad].DType, c.Out[0].DType, c.Out[0], c.In[convGrad], mapArgs(c, weightsOf(c.Out[0].Shape)))
	return nil
}
