package tensor

import (
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/mem"
)

func (p *elementwiseOp) onCPU(c *Call) error {
	switch accumulatorOf(c.Out[0].DType) {
	case Float64:
		mapDoubles(c, p.formula, c.Attrs.Float(p.scalar))
	case Float32:
		mapSingles(c, p.formula, float32(c.Attrs.Float(p.scalar)))
	default:
		if in, ok := asOneChunk(c, elementGrain); ok { // so little that it must not allocate
			vec.MapIntegers(c.tier(), p.formula, c.Out[0], in[0], in[len(c.In)-1])
			break
		}
		eachChunk(c, elementGrain, func(_ int, y Array, in operands) { vec.MapIntegers(c.tier(), p.formula, y, in[0], in[len(c.In)-1]) })
	}
	return nil
}

// mapDirectly does a call that is so small that planning it would cost more, if
// its inputs are of type T and only repeat as a whole. It allocates nothing.
func mapDirectly[T cpu.Float](c *Call, f *formula.Formula, scalar T) bool {
	const mostRepeats = 16
	y := mem.Cast[T](c.Out[0].Data)
	if c.In[0].DType != array.DTypeOf[T]() || len(y) > elementGrain {
		return false
	}
	in, run := [2][]T{}, len(y)
	for i, x := range c.In {
		in[i] = mem.Cast[T](x.Data)
		if len(in[i]) == 1 || len(in[i]) == len(y) {
			continue
		}
		trailing := c.Out[0].Shape[len(c.Out[0].Shape)-len(x.Shape):]
		if run < len(y) || len(y) > mostRepeats*len(in[i]) || !slices.Equal(x.Shape, trailing) {
			return false
		}
		run = len(in[i])
	}
	if len(c.In) == 1 && f.Operands > 1 {
		in[1] = Scratch[T](c, 1)
		in[1][0] = scalar
	}
	for k, at := vec.For[T](c.tier()), 0; at < len(y); at += run {
		share := in
		for i, x := range in {
			if len(x) > run {
				share[i] = x[at:][:run]
			}
		}
		k.Map(f, y[at:][:run], share[0], share[1])
	}
	return true
}

func mapDoubles(c *Call, f *formula.Formula, scalar float64) {
	if mapDirectly(c, f, scalar) {
		return
	}
	k, second := vec.For[float64](c.tier()), []float64{scalar}
	eachChunk(c, elementGrain, func(_ int, y Array, in operands) {
		b := second
		if in[1].Present() {
			b = mem.Cast[float64](in[1].Data)
		}
		k.Map(f, mem.Cast[float64](y.Data), mem.Cast[float64](in[0].Data), b)
	})
}

func mapSingles(c *Call, f *formula.Formula, scalar float32) {
	if mapDirectly(c, f, scalar) || mapHalves(c, f, [2]float32{scalar}) {
		return
	}
	k, second, wide := vec.For[float32](c.tier()), []float32{scalar}, newWidener(c, c.In[0].DType, len(c.In))
	eachChunk(c, wide.limit(), func(worker int, y Array, in operands) {
		result, b := wide.result(worker, y), second
		if in[1].Present() {
			b = wide.operand(worker, 1, in[1])
		}
		k.Map(f, result, wide.operand(worker, 0, in[0]), b)
		wide.store(y, result)
	})
}

// mapHalves does a call on 16-bit floats in one pass, if the tier can and the first input is not broadcast.
func mapHalves(c *Call, f *formula.Formula, scalars [2]float32) bool {
	y := c.Out[0]
	m, ok := vec.HalfMapOf(c.tier(), f, y.DType)
	if !ok || len(c.In[0].Data) != len(y.Data) {
		return false
	}
	kernel := func(_ int, y Array, in operands) {
		b, own := mem.Cast[uint16](in[1].Data), scalars
		if len(b) == 1 {
			own[0] = float32(array.FloatAt(in[1], 0))
		}
		if len(b) <= 1 {
			b = nil
		}
		m.Map(mem.Cast[uint16](y.Data), mem.Cast[uint16](in[0].Data), b, own)
	}
	eachChunk(c, elementGrain, kernel)
	return true
}
