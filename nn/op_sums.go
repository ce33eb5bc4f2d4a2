package nn

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/nn/internal/gpu"
	"github.com/kiln/kiln/tensor"
)

// sumsOp takes a model's gradients in a few launches, where summing and joining them takes two for each.
var sumsOp = tensor.MustRegister(&tensor.Op{
	Name: "nn.sums", Internal: true, Doc: "a loss and then the sum of each gradient, in float64 if any is, and otherwise in float32",
	Inputs: []string{"x"}, Variadic: true, Outputs: []string{"sums"},
	Shape: func(p *tensor.Plan) (err error) {
		if p.In[0].Len() != 1 {
			return fmt.Errorf("the loss: got shape %v, want one element: %w", p.In[0].Shape, tensor.ErrShape)
		}
		dtype := tensor.Float32
		for i, x := range p.In {
			if err = cmp.Or(err, p.WantDType(i, floatTypes...)); x.DType == tensor.Float64 {
				dtype = x.DType
			}
		}
		p.Output(dtype, len(p.In))
		return err
	},
	Reference: func(c *tensor.Call) error { return eachSum(c, func(x float64, _ int) float64 { return x }) },
	Bound: func(c *tensor.Call, unit float64) error {
		return eachSum(c, func(x float64, terms int) float64 { return float64(terms) * unit * math.Abs(x) })
	},
	Compose: func(s *tensor.Session, _ tensor.Attrs, in []*tensor.Tensor) ([]*tensor.Tensor, error) {
		dtype, sums := tensor.Float32, make([]*tensor.Tensor, len(in))
		if slices.ContainsFunc(in, func(t *tensor.Tensor) bool { return t.DType() == tensor.Float64 }) {
			dtype = tensor.Float64
		}
		for i, x := range in {
			sums[i] = s.Reshape(s.Sum(as(s, x, dtype)), 1)
		}
		return []*tensor.Tensor{s.Concat(0, sums...)}, nil
	},
	Supports: func(p *tensor.Plan, _ tensor.DeviceInfo) (err error) {
		for i := range p.In {
			err = cmp.Or(err, p.WantDType(i, tensor.Float32))
		}
		return err
	},
	GPU: func(c *tensor.GPUCall) error {
		parts := c.Scratch(tensor.Float32, len(c.In), gpu.SumParts)
		for first := 0; first < len(c.In); first += gpu.SumInputs {
			args := gpu.SumArgs[tensor.Buffer, int]{Parts: parts, First: first}
			for i := range args.Inputs {
				x := c.In[min(first+i, len(c.In)-1)]
				args.Inputs[i].X, args.Inputs[i].Length = x, x.Len()
			}
			c.Launch(gpu.SumInParts, min(gpu.SumInputs, len(c.In)-first)*gpu.SumParts, args)
		}
		c.LaunchThreads(gpu.AddParts, len(c.In), c.Out[0], parts, len(c.In))
		return nil
	},
	Kernels: []*kernel.Kernel{gpu.SumInParts, gpu.AddParts}, Cases: sumsCases,
})

var floatTypes = []tensor.DType{tensor.Float32, tensor.Float64, tensor.Float16, tensor.BFloat16}

func eachSum(c *tensor.Call, term func(x float64, terms int) float64) error {
	sums := tensor.Elements[float64](c.Out[0])
	clear(sums)
	for i, x := range c.In {
		for _, v := range tensor.Elements[float64](x) {
			sums[i] += term(v, x.Len())
		}
	}
	return nil
}

func sumsCases() (cases []tensor.Case) {
	add := func(dtype tensor.DType, lengths ...int) {
		cases = append(cases, tensor.Case{Name: fmt.Sprint(dtype, lengths), Bench: slices.Max(lengths) > 1e6, Inputs: func(r *rand.Rand) (inputs []tensor.Array) {
			for _, n := range lengths {
				inputs = append(inputs, tensor.RandomArray(r, dtype, n))
			}
			return inputs
		}})
	}
	for _, dtype := range floatTypes {
		add(dtype, 1, 5)
	}
	add(tensor.Float32, 1, 0, 2, 3, 4, 1025, 70_001, 7)
	add(tensor.Float32, 1, 1<<22, 256)
	add(tensor.Float32, 0)
	cases[len(cases)-1].Err = tensor.ErrShape
	return cases
}
