package tensor

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Where returns a where cond is true and b elsewhere. cond is [Bool], a and b
// have any one type, and the three shapes broadcast as in NumPy.
func (s *Session) Where(cond, a, b *Tensor) *Tensor { return s.Apply(whereOp, nil, cond, a, b) }

// BroadcastTo returns a copy of x, of any type, that is repeated to fill a
// shape. Counted from the last, each axis of x has that shape's length or 1.
func (s *Session) BroadcastTo(x *Tensor, shape ...int) *Tensor {
	return s.Apply(broadcastToOp, Attrs{"shape": shape}, x)
}

var whereOp, broadcastToOp *Op

func init() {
	whereOp = MustRegister(&Op{
		Name: "where", Doc: "a where cond is true and b elsewhere, with broadcasting",
		Inputs: []string{"cond", "a", "b"}, Outputs: []string{"y"},
		Shape: func(p *Plan) error {
			return cmp.Or(p.WantDType(0, Bool), p.WantDType(2, p.In[1].DType), broadcastOutput(p, p.In[1].DType))
		},
		Reference: func(c *Call) error {
			cond, y := c.In[0], c.Out[0]
			for i := range y.Len() {
				chosen := c.In[2]
				if cond.Data[broadcastIndex(i, y.Shape, cond.Shape)] != 0 {
					chosen = c.In[1]
				}
				copyBroadcast(y, i, chosen)
			}
			return nil
		},
		CPU: whereOnCPU,
		GPU: func(c *GPUCall) error {
			cond, a, b, y := c.In[0], c.In[1], c.In[2], c.Out[0]
			spread := layout.StridesOver(y.Shape, cond.Shape, a.Shape, b.Shape)
			c.LaunchThreads(gpu.Where[y.DType], ints.CeilDiv(y.Len(), gpu.MapWidth), gpu.WithSpread(&spread, y, cond, a, b, y.Len())...)
			return nil
		},
		Kernels: gpu.Where.Kernels(),
		Gradient: partials(func(b *Backward, i int) *Tensor {
			zero := b.Session.Zeros(nil, b.Grad[0].DType())
			if i == 1 {
				return b.Session.Where(b.In[0], b.Grad[0], zero)
			}
			return b.Session.Where(b.In[0], zero, b.Grad[0])
		}),
		Cases: whereCases,
	})
	broadcastToOp = MustRegister(&Op{
		Name: "broadcast_to", Doc: "x repeated to fill a shape",
		Inputs: oneInput, Outputs: []string{"y"},
		Attrs: []Attr{{Name: "shape", Default: []int{}, Required: true}},
		Shape: func(p *Plan) error {
			x, shape := p.In[0], p.Attrs.Ints("shape")
			if _, err := (Spec{DType: x.DType, Shape: shape}).Bytes(); err != nil {
				return fmt.Errorf("shape: %w", err)
			}
			if joint, ok := layout.BroadcastShape(nil, x.Shape, shape); !ok || !slices.Equal(joint, shape) {
				return fmt.Errorf("shape: got %v, want one that x %v broadcasts to: %w", shape, x.Shape, ErrShape)
			}
			p.Output(x.DType, shape...)
			return nil
		},
		Reference: func(c *Call) error {
			for i := range c.Out[0].Len() {
				copyBroadcast(c.Out[0], i, c.In[0])
			}
			return nil
		},
		CPU: func(c *Call) error {
			x, y := c.In[0], c.Out[0]
			spread := layout.StridesOver(y.Shape, x.Shape)
			size, cost := y.DType.Size(), 2*y.DType.Size()
			switch {
			case size < 4 || isTooSmallForRows(&spread):
				if spread.Dims[0]*size < 256 {
					cost = slowElementCost
				}
				shared := spread
				c.ParallelFor(y.Len(), grainOf(y.Len(), cost), func(_, start, end int) { gatherBroadcast(&shared, 0, array.Slice(y, start, end), x, start) })
			case size == 4:
				mapFloats[float32](c, formula.Copy, cost, 0)
			default:
				mapFloats[float64](c, formula.Copy, cost, 0)
			}
			return nil
		},
		GPU: func(c *GPUCall) error {
			launchPair(c, gpu.Broadcast, c.Out[0], c.In[0], c.In[0])
			return nil
		},
		Kernels:  gpu.Broadcast.Kernels(),
		Gradient: partials(func(b *Backward, _ int) *Tensor { return b.Grad[0] }),
		Cases:    broadcastToCases,
	})
}

// copyBroadcast sets element i of y to the element of x that broadcasts to it.
func copyBroadcast(y Array, i int, x Array) {
	at := broadcastIndex(i, y.Shape, x.Shape)
	copy(array.Slice(y, i, i+1).Data, array.Slice(x, at, at+1).Data)
}

func whereOnCPU(c *Call) error {
	tier := c.tier()
	eachChunk(c, c.bytesPerElement(), 0, func(_ int, y Array, in operands) {
		if cond := in[0].Data; len(cond) == 1 {
			repeat(y.Data, in[2-cond[0]].Data)
		} else {
			vec.Select(tier, y, cond, in[1], in[2])
		}
	})
	return nil
}

func whereCases() []Case {
	where := func(dtype DType, cond, a, b []int) Case {
		return Case{Name: fmt.Sprint(dtype, " ", cond, a, b), Inputs: func(r *rand.Rand) []Array {
			return []Array{RandomArray(r, Bool, cond...), RandomArray(r, dtype, a...), RandomArray(r, dtype, b...)}
		}}
	}
	cases := []Case{smooth(where(Float32, []int{4, 1, 7}, []int{3, 1}, []int{7})), smooth(where(Float64, []int{9}, nil, []int{2, 9}))}
	for _, dtype := range array.DTypes {
		cases = append(cases, Case{Name: fmt.Sprint(dtype, " edge values"), Inputs: func(r *rand.Rand) []Array {
			return []Array{RandomArray(r, Bool, 3, 131), edgeValues(r, dtype, 131), RandomArray(r, dtype, 3, 1)}
		}})
	}
	for _, n := range elementwiseLengths {
		cases = append(cases, where(Float32, []int{n}, []int{n}, []int{n}))
	}
	return append(cases,
		refused(ErrShape, where(Float32, []int{2}, []int{1}, []int{3})),
		refused(ErrDType, randomCase(nil, Float32, []int{2}, []int{2}, []int{2})),
		timed(where(Float32, []int{4096, 1024}, []int{4096, 1024}, nil)))
}

func broadcastToCases() []Case {
	to := func(dtype DType, from []int, shape ...int) Case {
		return randomCase(Attrs{"shape": shape}, dtype, from)
	}
	var cases []Case
	for _, dtype := range array.DTypes {
		cases = append(cases, to(dtype, []int{3, 1, 5}, 2, 3, 4, 5))
	}
	return append(cases,
		smooth(to(Float32, []int{3, 1}, 2, 3, 8)), smooth(to(Float64, nil, 7)), smooth(to(Float32, []int{1, 2}, 0, 2)),
		to(Float32, nil), to(Float32, []int{5, 4}, 5, 4), to(Int64, []int{9, 1}, 2, 9, 13), to(Int32, []int{2, 1, 19}, 2, 7, 19), to(Uint8, []int{7}, elementGrain/7+9, 7),
		refused(ErrShape, to(Float32, []int{3}, 1)), refused(ErrShape, to(Float32, []int{1, 3}, 3)), refused(ErrShape, to(Float32, []int{1}, -1)),
		timed(to(Float32, []int{4096, 1}, 4096, 1024)))
}
