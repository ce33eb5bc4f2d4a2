package tensor

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
)

// Clamp returns each element of a numeric tensor, raised to low and then lowered to high. The limits are
// converted as by [Session.Cast], and may be infinite. NaN stays NaN. The gradient at a limit is 0.
func (s *Session) Clamp(x *Tensor, low, high float64) *Tensor {
	return s.Apply(clampOp, Attrs{"low": low, "high": high}, x)
}

var clampOp = MustRegister(&Op{
	Name: "clamp", Doc: "x, raised to low and then lowered to high",
	Inputs: oneInput, Outputs: []string{"y"},
	Attrs: []Attr{{Name: "low", Default: 0.0, Required: true}, {Name: "high", Default: 0.0, Required: true}},
	Shape: func(p *Plan) error {
		if low, high := p.Attrs.Float("low"), p.Attrs.Float("high"); math.IsNaN(low) || math.IsNaN(high) {
			return fmt.Errorf("got the limits %v and %v, want no NaN: %w", low, high, ErrArgument)
		}
		p.Output(p.In[0].DType, p.In[0].Shape...)
		return p.WantDType(0, numberDTypes...)
	},
	Reference: func(c *Call) error {
		y := c.Out[0]
		low, high := clampLimits(c.Attrs, y.DType)
		copy(y.Data, c.In[0].Data)
		for i := range y.Len() {
			if less, _, _ := orderOf(y, i, low, 0); less {
				copyElement(y, i, low, 0)
			}
			if _, _, greater := orderOf(y, i, high, 0); greater {
				copyElement(y, i, high, 0)
			}
		}
		return nil
	},
	CPU: clampOnCPU, InPlace: true,
	GPU: func(c *GPUCall) error {
		clampOnGPU(c, c.Out[0], c.In[0], c.Attrs.Float("low"), c.Attrs.Float("high"))
		return nil
	},
	Gradient: func(b *Backward) []*Tensor {
		return []*Tensor{b.Session.clampGradient(b.Grad[0], b.Out[0], b.Attrs.Float("low"), b.Attrs.Float("high"))}
	},
	Cases: func() []Case {
		var cases []Case
		for _, dtype := range numberDTypes {
			cases = append(cases, Case{Name: fmt.Sprint(dtype, " edge values"), Attrs: Attrs{"low": -2.7, "high": 200.0}, Inputs: func(r *rand.Rand) []Array {
				return []Array{edgeValues(r, dtype, 131)}
			}})
		}
		limits := func(low, high float64, shape ...int) Case {
			return randomCase(Attrs{"low": low, "high": high}, Float32, shape)
		}
		return append(cases,
			smooth(limits(-0.5, 0.25, 3, 7)), limits(0.5, -0.5, 9), limits(0, math.Inf(1), elementGrain+1), limits(0, 1, 0),
			refused(ErrArgument, limits(math.NaN(), 1, 2)), timed(limits(0, 0.5, 4096, 1024)))
	},
})

// The ops whose kernels it launches are registered in an earlier file.
func init() {
	clampOp.Kernels = slices.Concat(maximumOp.Kernels, minimumOp.fusable.kernels.Kernels())
}

func clampLimits(attrs Attrs, dtype DType) (low, high Array) {
	return scalarArray(dtype, attrs.Float("low")), scalarArray(dtype, attrs.Float("high"))
}

func (s *Session) clampGradient(grad, y *Tensor, low, high float64) *Tensor {
	at := func(limit float64) *Tensor { return s.Equal(y, s.Full(nil, y.DType(), limit)) }
	return s.Where(s.Or(at(low), at(high)), s.Zeros(nil, y.DType()), grad)
}

func clampOnGPU(c *GPUCall, y, x Buffer, low, high float64) {
	raised := c.Scratch(y.DType, y.Shape...)
	maximumOp.fusable.launch(c, raised, x, c.Table(scalarArray(y.DType, low)))
	minimumOp.fusable.launch(c, y, raised, c.Table(scalarArray(y.DType, high)))
}

func clampOnCPU(c *Call) error {
	dtype := c.Out[0].DType
	low, high := clampLimits(c.Attrs, dtype)
	if array.IsHalf(dtype) {
		mapHalves(c, formula.Clamp, 0, [2]float32{float32(array.FloatAt(low, 0)), float32(array.FloatAt(high, 0))})
	} else if cost := c.bytesPerElement(); isOneChunk(c, cost) {
		clampChunk(c.tier(), c.Out[0], c.In[0], low, high)
	} else {
		eachChunk(c, cost, 0, func(_ int, y Array, in operands) { clampChunk(c.tier(), y, in[0], low, high) })
	}
	return nil
}

func clampChunk(tier cpu.Tier, y, x, low, high Array) {
	switch y.DType {
	case Float64:
		vec.For[float64](tier).Map(formula.Clamp, Elements[float64](y), Elements[float64](x), Elements[float64](low), Elements[float64](high))
	case Float32:
		vec.For[float32](tier).Map(formula.Clamp, Elements[float32](y), Elements[float32](x), Elements[float32](low), Elements[float32](high))
	default:
		vec.ClampIntegers(tier, y, x, low, high)
	}
}
