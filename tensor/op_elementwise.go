package tensor

import (
	"fmt"
	"math/rand/v2"

	"github.com/kiln/kiln/internal/activation"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/gpuops"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/kernel"
)

// ReLU returns max(0, x) for each element of a float tensor. NaN stays NaN.
func (s *Session) ReLU(x *Tensor) *Tensor { return s.Apply(reluOp, nil, x) }

// Sigmoid returns 1/(1+exp(-x)) for each element of a float tensor, within 16
// roundings or the smallest normal float32.
func (s *Session) Sigmoid(x *Tensor) *Tensor { return s.Apply(sigmoidOp, nil, x) }

var reluOp = MustRegister(unary{
	name: "relu", doc: "max(0, x)",
	formula: activation.ReLU.Apply,
	f32:     (*cpu.Kernels[float32]).ReLU,
	f64:     (*cpu.Kernels[float64]).ReLU,
	gpu:     gpuops.ReLU,
}.op())

var sigmoidOp = MustRegister(unary{
	name: "sigmoid", doc: "1 / (1 + exp(-x))",
	formula: activation.Sigmoid.Apply,
	bound:   activation.Sigmoid.Error,
	f32:     (*cpu.Kernels[float32]).Sigmoid,
	f64:     (*cpu.Kernels[float64]).Sigmoid,
	gpu:     gpuops.Sigmoid,
}.op())

// elementGrain is the elements in one CPU task of an elementwise op.
const elementGrain = 1 << 15

// unary is an op that applies a function to each float.
type unary struct {
	name, doc string
	formula   func(values []float64)        // in place
	bound     func(y, unit float64) float64 // nil if it is exact
	f32       func(k *cpu.Kernels[float32], dst, x []float32)
	f64       func(k *cpu.Kernels[float64], dst, x []float64)
	gpu       gpuops.Family
}

func (u unary) op() *Op {
	op := &Op{
		Name: u.name, Doc: u.doc,
		Inputs: []string{"x"}, Outputs: []string{"y"},
		Shape: func(p *Plan) error {
			p.Output(p.In[0].DType, p.In[0].Shape...)
			return p.WantDType(0, floatDTypes...)
		},
		Reference: func(c *Call) error {
			y := Elements[float64](c.Out[0])
			copy(y, Elements[float64](c.In[0]))
			u.formula(y)
			return nil
		},
		CPU: u.onCPU,
		GPU: func(c *GPUCall) error {
			launchVectors(c, u.gpu, c.In[0])
			return nil
		},
		Kernels: u.gpu.Kernels(),
		Cases:   unaryCases,
	}
	if u.bound != nil {
		op.Bound = func(c *Call, unit float64) error {
			y := Elements[float64](c.Out[0])
			for i := range y {
				y[i] = u.bound(y[i], unit)
			}
			return nil
		}
	}
	return op
}

func (u unary) onCPU(c *Call) error {
	x, y, tier := c.In[0], c.Out[0], c.tier()
	wide := newWidener(c, x.DType, 1)
	c.ParallelFor(x.Len(), elementGrain, func(worker, start, end int) {
		x, y := x.slice(start, end), y.slice(start, end)
		if x.DType == Float64 {
			u.f64(cpu.KernelsFor[float64](tier), mem.Cast[float64](y.Data), mem.Cast[float64](x.Data))
			return
		}
		result := wide.result(worker, y)
		u.f32(cpu.KernelsFor[float32](tier), result, wide.operand(worker, 0, x))
		wide.store(y, result)
	})
	return nil
}

// widener lets float32 kernels serve the 16-bit floats, a task at a time.
// For any other type it hands back the arrays' own memory.
type widener struct {
	tier     cpu.Tier
	operands int
	share    int // of scratch, for each operand of each worker
	scratch  []float32
}

func newWidener(c *Call, dtype DType, operands int) widener {
	w := widener{tier: c.tier(), operands: operands}
	if dtype == Float16 || dtype == BFloat16 {
		w.share = min(elementGrain, c.Out[0].Len())
		w.scratch = Scratch[float32](c, c.Threads()*operands*w.share)
	}
	return w
}

// operand returns a as float32.
func (w widener) operand(worker, i int, a Array) []float32 {
	values := w.space(worker, i, a)
	if w.scratch != nil {
		convertWith(w.tier, ArrayOf(values), a)
	}
	return values
}

// result returns where to put the float32 values of a. It may be operand 0.
func (w widener) result(worker int, a Array) []float32 { return w.space(worker, 0, a) }

func (w widener) store(a Array, result []float32) {
	if w.scratch != nil {
		convertWith(w.tier, a, ArrayOf(result))
	}
}

func (w widener) space(worker, i int, a Array) []float32 {
	if w.scratch == nil {
		return mem.Cast[float32](a.Data)
	}
	return w.scratch[(worker*w.operands+i)*w.share:][:len(a.Data)/2]
}

// launchVectors launches a kernel in which each thread takes one vector of
// every input and of the output.
func launchVectors(c *GPUCall, family gpuops.Family, inputs ...any) {
	y := c.Out[0]
	vectors := ceilDiv(y.Len()*y.DType.Size(), gpuops.VectorBytes)
	c.LaunchThreads(family[y.DType.gpu()], vectors, append([]any{y, vectors}, inputs...)...)
}

func kernels(list ...*kernel.Kernel) []*kernel.Kernel { return list }

func unaryCases() []Case {
	var cases []Case
	for _, dtype := range floatDTypes {
		cases = append(cases, Case{
			Name:   fmt.Sprint(dtype, " edge values"),
			Inputs: func(r *rand.Rand) []Array { return []Array{edgeValues(r, dtype, 2001)} },
		})
		for _, n := range vectorLengths {
			cases = append(cases, randomCase(nil, dtype, []int{n}))
		}
	}
	return append(cases,
		randomCase(nil, Float32, nil),
		refused(ErrDType, randomCase(nil, Int32, []int{4})),
		timed(randomCase(nil, Float32, []int{4096, 1024})))
}
