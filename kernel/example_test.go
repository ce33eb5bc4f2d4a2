package kernel_test

import (
	"fmt"
	"math/rand/v2"

	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// rowSums gives each row to one subgroup. Its lanes stride along the row, and
// then add up what they found.
var rowSums = kernel.New("row sums", kernel.SubgroupSize, func(b *kernel.Builder) {
	x, sums := kernel.Buffer(b, kernel.Int32), kernel.Buffer(b, kernel.Int32)
	cols := kernel.Param[kernel.U32](b)

	row, part := b.GroupID(), kernel.NewVar(b.I32(0))
	b.ForStep(b.Lane(), cols, b.U32(kernel.SubgroupSize), func(col kernel.U32) {
		part.Set(part.Get().Add(x.Load(row.Mul(cols).Add(col))))
	})
	sum := kernel.Reduce(part.Get(), kernel.I32.Add)
	b.If(b.Lane().EqK(0), func() { sums.Store(row, sum) })
})

var rowSumsOp = tensor.MustRegister(&tensor.Op{
	Name: "example.row_sums", Inputs: []string{"x"}, Outputs: []string{"sums"},
	Shape: func(p *tensor.Plan) error {
		if shape := p.In[0].Shape; len(shape) != 2 {
			return fmt.Errorf("x: got shape %v, want a matrix: %w", shape, tensor.ErrShape)
		}
		p.Output(tensor.Int32, p.In[0].Shape[0])
		return p.WantDType(0, tensor.Int32)
	},
	Reference: func(c *tensor.Call) error {
		for i, x := range tensor.Elements[int32](c.In[0]) {
			tensor.Elements[int32](c.Out[0])[i/c.In[0].Shape[1]] += x
		}
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		x := c.In[0]
		c.Launch(rowSums, x.Shape[0], x, c.Out[0], x.Shape[1])
		return nil
	},
	Kernels: []*kernel.Kernel{rowSums},
	Cases: func() []tensor.Case {
		return []tensor.Case{{Name: "ragged", Inputs: func(r *rand.Rand) []tensor.Array {
			return []tensor.Array{tensor.RandomArray(r, tensor.Int32, 3, 70)}
		}}}
	},
})

// An op launches its kernel if the session is on a GPU, and otherwise runs its
// reference.
func Example() {
	s := tensor.DefaultSession()
	x := tensor.FromSlice(s, []int32{1, 2, 3, 40, 50, 60}, 2, 3)
	fmt.Println(tensor.ToSlice[int32](s.Apply(rowSumsOp, nil, x)))
	// Output: [6 150] <nil>
}
