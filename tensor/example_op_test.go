package tensor_test

import (
	"fmt"
	"math/rand/v2"

	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// clampKernel is written once, and runs on CUDA, Metal and WebGPU.
var clampKernel = kernel.New("clamp", 256, func(b *kernel.Builder) {
	y, x := kernel.Buffer(b, kernel.Float32), kernel.Buffer(b, kernel.Float32)
	n, limit := kernel.Param[kernel.U32](b), kernel.Param[kernel.F32](b)
	i := b.GlobalID()
	b.If(i.Lt(n), func() {
		y.Store(i, x.Load(i).Min(limit).Max(limit.Neg()))
	})
})

var clampOp = tensor.MustRegister(&tensor.Op{
	Name: "example.clamp", Doc: "x, kept between -limit and limit",
	Inputs: []string{"x"}, Outputs: []string{"y"},
	Attrs: []tensor.Attr{{Name: "limit", Default: 1.0}},

	Shape: func(p *tensor.Plan) error {
		p.Output(tensor.Float32, p.In[0].Shape...)
		return p.WantDType(0, tensor.Float32)
	},
	// The reference sees every float as float64.
	Reference: func(c *tensor.Call) error {
		y, limit := tensor.Elements[float64](c.Out[0]), c.Attrs.Float("limit")
		for i, x := range tensor.Elements[float64](c.In[0]) {
			y[i] = max(-limit, min(x, limit))
		}
		return nil
	},
	CPU: func(c *tensor.Call) error {
		x, y := tensor.Elements[float32](c.In[0]), tensor.Elements[float32](c.Out[0])
		limit := float32(c.Attrs.Float("limit"))
		c.ParallelFor(len(x), 1<<14, func(_, start, end int) {
			for i := start; i < end; i++ {
				y[i] = max(-limit, min(x[i], limit))
			}
		})
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		n := c.In[0].Len()
		c.LaunchThreads(clampKernel, n, c.Out[0], c.In[0], n, c.Attrs.Float("limit"))
		return nil
	},
	Kernels: []*kernel.Kernel{clampKernel},

	Cases: func() (cases []tensor.Case) {
		for _, n := range []int{0, 255, 257, 40000} {
			cases = append(cases, tensor.Case{
				Name: fmt.Sprint(n, " values"), Attrs: tensor.Attrs{"limit": 0.3},
				Inputs: func(r *rand.Rand) []tensor.Array { return []tensor.Array{tensor.RandomArray(r, tensor.Float32, n)} },
			})
		}
		return cases
	},
})

// A program adds an op from its own package, runs it, and checks its kernel
// for the session's back end against its reference.
func ExampleRegister() {
	s := tensor.DefaultSession()
	x := tensor.FromSlice(s, []float32{-5, 0.5, 7})
	fmt.Println(s.Apply(clampOp, tensor.Attrs{"limit": 2}, x).Float32s())

	for _, v := range s.Verify(clampOp) {
		fmt.Println(v.Case, v.Err)
	}
	// Output:
	// [-2 0.5 2] <nil>
	// 0 values <nil>
	// 255 values <nil>
	// 257 values <nil>
	// 40000 values <nil>
}
