package tensor

import (
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

func (p *elementwiseOp) onCPU(c *Call) error {
	switch dtype, cost := c.Out[0].DType, c.bytesPerElement(); {
	case dtype == Float64:
		mapFloats(c, p.formula, cost+2*p.cost, c.Attrs.Float(p.scalar))
	case dtype == Float32:
		mapFloats(c, p.formula, cost+p.cost, float32(c.Attrs.Float(p.scalar)))
	case dtype.IsFloat():
		mapHalves(c, p.formula, p.cost, [2]float32{float32(c.Attrs.Float(p.scalar))})
	case isOneChunk(c, cost+p.cost): // so little that it must not allocate
		vec.MapIntegers(c.tier(), p.formula, c.Out[0], c.In[0], c.In[len(c.In)-1])
	default:
		eachChunk(c, cost+p.cost, 0, func(_ int, y Array, in operands) { vec.MapIntegers(c.tier(), p.formula, y, in[0], in[len(c.In)-1]) })
	}
	return nil
}

// floatMap is an elementwise call on float32 or float64. Its result is matrices, along whose rows and columns each input has one stride.
type floatMap[T cpu.Float] struct {
	kernels *vec.Kernels[T]
	formula *formula.Formula
	y       []T
	in      [2][]T
	spread  layout.BroadcastStrides
}

func mapFloats[T cpu.Float](c *Call, f *formula.Formula, cost int, scalar T) {
	k, y, in := vec.For[T](c.tier()), mem.Cast[T](c.Out[0].Data), [2][]T{mem.Cast[T](c.In[0].Data)}
	if len(c.In) > 1 {
		in[1] = mem.Cast[T](c.In[1].Data)
	} else if f.Operands > 1 {
		in[1] = Scratch[T](c, 1)
		in[1][0] = scalar
	}
	if isOneChunk(c, cost) {
		k.Map(f, y, in[0], in[1])
		return
	}
	m := floatMap[T]{k, f, y, in, spreadOf(c)}
	switch grain := grainOf(len(y), cost); {
	case m.hasShortRows():
		eachChunk(c, cost, 0, func(_ int, y Array, in operands) {
			k.Map(f, mem.Cast[T](y.Data), mem.Cast[T](in[0].Data), mem.Cast[T](in[1].Data))
		})
	case grain == len(y):
		m.run(0, 0, len(y))
	default:
		shared := m
		c.ParallelFor(len(y), grain, shared.run)
	}
}

// hasShortRows reports whether it is quicker to gather the broadcast inputs first.
func (m *floatMap[T]) hasShortRows() bool {
	s := &m.spread
	repeatsRow := s.Rank == 2 && s.Strides[0][0] == 1 && s.Strides[1][0] == 1 // which is then gathered only once
	return s.Rank > 1 && len(m.y) > 256 && (isTooSmallForRows(s) || repeatsRow && s.Dims[0] < 64 && len(m.y) >= 4*gatherBlock)
}

// isTooSmallForRows reports whether a result's rows or matrices are too small to repay a loop over them.
func isTooSmallForRows(s *layout.BroadcastStrides) bool {
	return s.Dims[0] < 12 || s.Rank > 1 && s.Dims[0]*s.Dims[1] < 96
}

func (m *floatMap[T]) run(_, start, end int) {
	s := &m.spread
	for width := s.Dims[0]; start < end; {
		rows, cols := 1, min(width-start%width, end-start)
		if cols == width && s.Rank > 1 {
			rows = min(s.Dims[1]-start/width%s.Dims[1], (end-start)/width)
		}
		var in [2]vec.Operand[T]
		for i, x := range m.in[:m.formula.Operands] {
			in[i] = vec.Operand[T]{Data: x[s.Offset(i, start):], Flat: s.Strides[i][0] == 0}
			if rows > 1 {
				in[i].Stride = s.Strides[i][1]
			}
		}
		m.kernels.MapRows(m.formula, rows, cols, cpu.View(m.y[start:], width), in[:m.formula.Operands]...)
		start += rows * cols
	}
}

// mapHalves does a call on 16-bit floats. The scalars are the operands after the inputs.
func mapHalves(c *Call, f *formula.Formula, cost int, scalars [2]float32) {
	const conversions = 6
	cost += c.bytesPerElement() + conversions
	switch m, ok := vec.HalfMapOf(c.tier(), f, c.Out[0].DType); {
	case !ok || len(c.In[0].Data) != len(c.Out[0].Data):
		mapWidened(c, f, cost, scalars)
	case !isOneChunk(c, cost):
		eachChunk(c, cost, 0, func(_ int, y Array, in operands) { mapInOnePass(m, y, in[0], in[1], scalars) })
	case len(c.In) == 1:
		mapInOnePass(m, c.Out[0], c.In[0], Array{}, scalars)
	default:
		mapInOnePass(m, c.Out[0], c.In[0], c.In[1], scalars)
	}
}

func mapInOnePass(m vec.HalfMap, y, a, b Array, scalars [2]float32) {
	second := mem.Cast[uint16](b.Data)
	if len(second) == 1 {
		scalars[0] = float32(array.FloatAt(b, 0))
	}
	if len(second) <= 1 {
		second = nil
	}
	m.Map(mem.Cast[uint16](y.Data), mem.Cast[uint16](a.Data), second, scalars)
}

func mapWidened(c *Call, f *formula.Formula, cost int, scalars [2]float32) {
	k, wide, rest := vec.For[float32](c.tier()), newWidener(c, c.In[0].DType, len(c.In)), Scratch[float32](c, 2)
	copy(rest, scalars[:])
	eachChunk(c, cost, wide.share, func(worker int, y Array, in operands) {
		result, b := wide.result(worker, y), rest[:1]
		if in[1].Present() {
			b = wide.operand(worker, 1, in[1])
		}
		k.Map(f, result, wide.operand(worker, 0, in[0]), b, rest[1:])
		wide.store(y, result)
	})
}
