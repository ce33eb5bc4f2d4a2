package tensor

import (
	"cmp"

	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// And returns whether both a and b hold, for [Bool] tensors whose shapes broadcast.
func (s *Session) And(a, b *Tensor) *Tensor { return s.Apply(andOp, nil, a, b) }

// Or is [Session.And] for whether either holds.
func (s *Session) Or(a, b *Tensor) *Tensor { return s.Apply(orOp, nil, a, b) }

// Xor is [Session.And] for whether just one holds.
func (s *Session) Xor(a, b *Tensor) *Tensor { return s.Apply(xorOp, nil, a, b) }

// Not returns the opposite of each element of a [Bool] tensor.
func (s *Session) Not(x *Tensor) *Tensor { return s.Apply(notOp, nil, x) }

var (
	andOp = registerLogical("and", "a and b, with broadcasting", twoInputs, formula.Minimum, func(a, b bool) bool { return a && b })
	orOp  = registerLogical("or", "a or b, with broadcasting", twoInputs, formula.Maximum, func(a, b bool) bool { return a || b })
	xorOp = registerLogical("xor", "a or b but not both, with broadcasting", twoInputs, nil, func(a, b bool) bool { return a != b })
	notOp = registerLogical("not", "not x", oneInput, nil, func(x, _ bool) bool { return !x })
)

// registerLogical registers an op that is the lesser or the greater of two bytes, or else whether they differ.
// With one input, the second is true.
func registerLogical(name, doc string, inputs []string, extreme *formula.Formula, holds func(a, b bool) bool) *Op {
	yes := Array{Spec: Spec{DType: Bool}, Data: []byte{1}}
	onChunk := func(c *Call, y, a, b Array) {
		if len(inputs) == 1 {
			b = yes
		}
		if extreme == nil {
			vec.Compare(c.tier(), formula.NotEqual, y.Data, a, b)
		} else {
			vec.MapIntegers(c.tier(), extreme, y, a, b)
		}
	}
	return MustRegister(&Op{
		Name: "logical_" + name, Doc: doc, Inputs: inputs, Outputs: []string{"y"},
		Shape: func(p *Plan) error {
			return cmp.Or(p.WantDType(0, Bool), p.WantDType(len(inputs)-1, Bool), broadcastOutput(p, Bool))
		},
		Reference: func(c *Call) error {
			y := c.Out[0]
			for i := range y.Data {
				at := func(x Array) bool { return x.Data[broadcastIndex(i, y.Shape, x.Shape)] != 0 }
				y.Data[i] = truth(holds(at(c.In[0]), at(c.In[len(inputs)-1])))
			}
			return nil
		},
		CPU: func(c *Call) error {
			if cost := c.bytesPerElement(); isOneChunk(c, cost) {
				onChunk(c, c.Out[0], c.In[0], c.In[len(inputs)-1])
			} else {
				eachChunk(c, cost, 0, func(_ int, y Array, in operands) { onChunk(c, y, in[0], in[1]) })
			}
			return nil
		},
		GPU: func(c *GPUCall) error {
			switch y, a := c.Out[0], c.In[0]; {
			case extreme != nil:
				launchPair(c, gpu.Integers, y, a, c.In[1], int(extreme.Last().Op))
			case len(inputs) == 1:
				launchPair(c, gpu.Compare, y, a, c.Table(yes), int(formula.NotEqual))
			default:
				launchPair(c, gpu.Compare, y, a, c.In[1], int(formula.NotEqual))
			}
			return nil
		},
		Kernels: kernels(gpu.Integers[Bool], gpu.Compare[Bool]),
		Cases: func() []Case {
			shaped := func(dtype DType, shapes ...[]int) Case { return randomCase(nil, dtype, shapes[:len(inputs)]...) }
			return []Case{
				shaped(Bool, []int{5, 1, 7}, []int{3, 1}), shaped(Bool, []int{4099}, []int{4099}), shaped(Bool, nil, []int{200}), shaped(Bool, []int{0}, nil),
				refused(ErrDType, shaped(Uint8, []int{2}, []int{2})), timed(shaped(Bool, []int{4096, 1024}, []int{4096, 1024})),
			}
		},
	})
}
