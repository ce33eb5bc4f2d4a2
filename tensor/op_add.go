package tensor

import (
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/gpuops"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

// Add returns a + b, for tensors of one numeric type whose shapes broadcast as
// in NumPy. Floats are correctly rounded, and integers wrap.
func (s *Session) Add(a, b *Tensor) *Tensor { return s.Apply(addOp, nil, a, b) }

var addOp = MustRegister(&Op{
	Name: "add", Doc: "a + b, with broadcasting",
	Inputs: []string{"a", "b"}, Outputs: []string{"y"},
	Shape: func(p *Plan) error {
		a, b := p.In[0], p.In[1]
		var dims [MaxRank]int
		shape, ok := layout.BroadcastShape(dims[:0], a.Shape, b.Shape)
		if !ok {
			return fmt.Errorf("b: got shape %v, want one that broadcasts with a %v: %w", b.Shape, a.Shape, ErrShape)
		}
		p.Output(a.DType, shape...)
		if err := p.WantDType(0, numberDTypes...); err != nil {
			return err
		}
		return p.WantDType(1, a.DType)
	},
	Reference: func(c *Call) error {
		a, b, y := c.In[0], c.In[1], c.Out[0]
		for i := range y.Len() {
			ia, ib := broadcastIndex(i, y.Shape, a.Shape), broadcastIndex(i, y.Shape, b.Shape)
			if y.DType.IsFloat() {
				y.setFloat(i, a.float(ia)+b.float(ib))
			} else {
				y.setInteger(i, a.integer(ia)+b.integer(ib))
			}
		}
		return nil
	},
	CPU: addOnCPU,
	GPU: func(c *GPUCall) error {
		a, b, y := c.In[0], c.In[1], c.Out[0]
		if a.Len() == y.Len() && b.Len() == y.Len() {
			launchVectors(c, gpuops.Add, a, b)
			return nil
		}
		walk := layout.Broadcast(a.Shape, b.Shape)
		c.LaunchThreads(gpuops.AddStrided[y.DType.gpu()], y.Len(), gpuops.WithWalk(&walk, y, a, b, y.Len())...)
		return nil
	},
	Kernels: slices.Concat(gpuops.Add.Kernels(), gpuops.AddStrided.Kernels()),
	Cases:   addCases,
})

// broadcastIndex returns the element of an operand that element i of a result
// is made from. It is the references' own, and shares nothing with the kernels'.
func broadcastIndex(i int, result, operand []int) int {
	index, stride := 0, 1
	for back := 1; back <= len(operand); back++ {
		dim, own := result[len(result)-back], operand[len(operand)-back]
		index += i % dim % own * stride
		i, stride = i/dim, stride*own
	}
	return index
}

func addOnCPU(c *Call) error {
	y, tier := c.Out[0], c.tier()
	wide := newWidener(c, y.DType, 2)
	broadcast(c, func(worker int, y, a, b Array) {
		switch y.DType {
		case Float64:
			cpu.KernelsFor[float64](tier).Add(mem.Cast[float64](y.Data), mem.Cast[float64](a.Data), mem.Cast[float64](b.Data))
		case Int8, Uint8:
			addIntegers[uint8](y, a, b)
		case Int32, Uint32:
			addIntegers[uint32](y, a, b)
		case Int64, Uint64:
			addIntegers[uint64](y, a, b)
		default:
			result := wide.result(worker, y)
			cpu.KernelsFor[float32](tier).Add(result, wide.operand(worker, 0, a), wide.operand(worker, 1, b))
			wide.store(y, result)
		}
	})
	return nil
}

func addIntegers[T uint8 | uint32 | uint64](y, a, b Array) {
	sums := mem.Cast[T](y.Data)
	as, bs := mem.Cast[T](a.Data)[:len(sums)], mem.Cast[T](b.Data)[:len(sums)]
	for i := range sums {
		sums[i] = as[i] + bs[i]
	}
}

// broadcast runs a binary kernel over contiguous stretches of the output. An
// operand that repeats one element along a stretch is first spread over the
// output itself, so the kernel must allow y to be a or b.
func broadcast(c *Call, kernel func(worker int, y, a, b Array)) {
	walk := layout.Broadcast(c.In[0].Shape, c.In[1].Shape)
	inner, strides := walk.Inner()
	c.ParallelFor(c.Out[0].Len(), elementGrain, func(worker, start, end int) {
		for start < end {
			n := min(inner-start%inner, end-start)
			y := c.Out[0].slice(start, start+n)
			var operands [2]Array
			for i, at := range walk.Offsets(start) {
				if operands[i] = y; strides[i] == 0 {
					repeat(y.Data, c.In[i].slice(at, at+1).Data)
				} else {
					operands[i] = c.In[i].slice(at, at+n)
				}
			}
			kernel(worker, y, operands[0], operands[1])
			start += n
		}
	})
}

func addCases() []Case {
	var cases []Case
	for _, dtype := range numberDTypes {
		cases = append(cases,
			randomCase(nil, dtype, []int{5, 1, 7}, []int{3, 1}),
			randomCase(nil, dtype, []int{37, 19}, []int{19}),
			Case{Name: fmt.Sprint(dtype, " edge values"), Inputs: func(r *rand.Rand) []Array {
				return []Array{edgeValues(r, dtype, 131), RandomArray(r, dtype, 131)}
			}})
		for _, n := range vectorLengths {
			cases = append(cases, randomCase(nil, dtype, []int{n}, []int{n}))
		}
	}
	return append(cases,
		randomCase(nil, Float32, nil, nil),
		randomCase(nil, Float32, nil, []int{2, 9}),
		randomCase(nil, Float32, []int{0, 3}, []int{1, 3}),
		randomCase(nil, Float16, []int{3, elementGrain/2 + 1}, []int{3, 1}),
		randomCase(nil, Int32, []int{2, 1, 2, 1, 2, 1, 2, 1}, []int{3, 1, 3, 1, 3, 1, 3}),
		refused(ErrShape, randomCase(nil, Float32, []int{2, 3}, []int{3, 2})),
		refused(ErrDType, randomCase(nil, Bool, []int{2}, []int{2})),
		timed(randomCase(nil, Float32, []int{4096, 1024}, []int{4096, 1024})),
		timed(randomCase(nil, Float32, []int{4096, 1024}, []int{1024})))
}
