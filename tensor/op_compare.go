package tensor

import (
	"cmp"
	"fmt"
	"math/rand/v2"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Equal returns a == b as a [Bool] tensor, for tensors of any one type whose
// shapes broadcast as in NumPy. Of the comparisons, only NotEqual holds for NaN.
func (s *Session) Equal(a, b *Tensor) *Tensor { return s.Apply(equalOp, nil, a, b) }

// NotEqual returns a != b, by the rules of [Session.Equal].
func (s *Session) NotEqual(a, b *Tensor) *Tensor { return s.Apply(notEqualOp, nil, a, b) }

// Less returns a < b, by the rules of [Session.Equal].
func (s *Session) Less(a, b *Tensor) *Tensor { return s.Apply(lessOp, nil, a, b) }

// LessEqual returns a <= b, by the rules of [Session.Equal].
func (s *Session) LessEqual(a, b *Tensor) *Tensor { return s.Apply(lessEqualOp, nil, a, b) }

// Greater returns a > b, by the rules of [Session.Equal].
func (s *Session) Greater(a, b *Tensor) *Tensor { return s.Apply(greaterOp, nil, a, b) }

// GreaterEqual returns a >= b, by the rules of [Session.Equal].
func (s *Session) GreaterEqual(a, b *Tensor) *Tensor { return s.Apply(greaterEqualOp, nil, a, b) }

var (
	equalOp        = comparison{"equal", "==", formula.Equal, 0}.register(func(_, eq, _ bool) bool { return eq })
	notEqualOp     = comparison{"not_equal", "!=", formula.NotEqual, 0}.register(func(_, eq, _ bool) bool { return !eq })
	lessOp         = comparison{"less", "<", formula.Less, 0}.register(func(lt, _, _ bool) bool { return lt })
	lessEqualOp    = comparison{"less_equal", "<=", formula.LessEqual, 0}.register(func(lt, eq, _ bool) bool { return lt || eq })
	greaterOp      = comparison{"greater", ">", formula.Less, 1}.register(func(_, _, gt bool) bool { return gt })
	greaterEqualOp = comparison{"greater_equal", ">=", formula.LessEqual, 1}.register(func(_, eq, gt bool) bool { return gt || eq })
)

type comparison struct {
	name, symbol string
	relation     formula.Relation
	left         int // the input on the relation's left
}

func (m comparison) register(holds func(less, equal, greater bool) bool) *Op {
	return MustRegister(&Op{
		Name: m.name, Doc: "a " + m.symbol + " b, with broadcasting",
		Inputs: twoInputs, Outputs: []string{"y"},
		Shape: func(p *Plan) error { return cmp.Or(p.WantDType(1, p.In[0].DType), broadcastOutput(p, Bool)) },
		Reference: func(c *Call) error {
			a, b, y := c.In[0], c.In[1], c.Out[0]
			for i := range y.Data {
				y.Data[i] = truth(holds(orderOf(a, broadcastIndex(i, y.Shape, a.Shape), b, broadcastIndex(i, y.Shape, b.Shape))))
			}
			return nil
		},
		CPU: m.onCPU,
		GPU: func(c *GPUCall) error {
			launchPair(c, gpu.Compare, c.Out[0], c.In[m.left], c.In[1-m.left], int(m.relation))
			return nil
		},
		Kernels: gpu.Compare.Kernels(),
		Cases:   comparisonCases,
	})
}

// orderOf compares a[i] with b[j], for references.
func orderOf(a Array, i int, b Array, j int) (less, equal, greater bool) {
	if a.DType.IsFloat() {
		x, y := array.FloatAt(a, i), array.FloatAt(b, j)
		return x < y, x == y, x > y
	}
	x, y := array.IntegerAt(a, i), array.IntegerAt(b, j)
	return integerLess(x, y, array.IsSigned(a.DType)), x == y, integerLess(y, x, array.IsSigned(a.DType))
}

func (m comparison) onCPU(c *Call) error {
	cost := c.bytesPerElement()
	if array.IsHalf(c.In[0].DType) {
		cost *= 4
	} else if isOneChunk(c, cost) {
		vec.Compare(c.tier(), m.relation, c.Out[0].Data, c.In[m.left], c.In[1-m.left])
		return nil
	}
	tier, wide := c.tier(), newWidener(c, c.In[0].DType, 2)
	eachChunk(c, cost, wide.share, func(worker int, y Array, in operands) {
		a, b := in[m.left], in[1-m.left]
		if a.DType != accumulatorOf(a.DType) {
			a, b = viewOf(wide.operand(worker, 0, a)), viewOf(wide.operand(worker, 1, b))
		}
		vec.Compare(tier, m.relation, y.Data, a, b)
	})
	return nil
}

func comparisonCases() []Case {
	var cases []Case
	for _, dtype := range array.DTypes {
		cases = append(cases, Case{Name: fmt.Sprint(dtype, " edge values"), Inputs: func(r *rand.Rand) []Array { return edgePairs(r, dtype) }})
	}
	for _, n := range elementwiseLengths {
		cases = append(cases, randomCase(nil, Float32, []int{n}, []int{n}))
	}
	return append(cases,
		randomCase(nil, Float32, []int{2, 150}, nil),
		refused(ErrShape, randomCase(nil, Float32, []int{2}, []int{3})),
		timed(randomCase(nil, Float32, []int{4096, 1024}, nil)))
}
