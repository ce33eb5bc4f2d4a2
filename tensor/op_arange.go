package tensor

import (
	"fmt"
	"math"
	"sync"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Arange returns the vector of start + i·step for each i from 0 at which that is short of end, as
// in NumPy. Each is found in float64 and converted as by [Session.Cast], to a numeric type.
func (s *Session) Arange(start, end, step float64, dtype DType) *Tensor {
	return s.Apply(arangeOp, Attrs{"start": start, "end": end, "step": step, "dtype": dtype.String()})
}

var arangeOp = MustRegister(&Op{
	Name: "arange", Doc: "start, start + step and so on, short of end",
	Outputs: []string{"y"},
	Attrs: []Attr{
		{Name: "start", Default: 0.0}, {Name: "end", Default: 0.0, Required: true}, {Name: "step", Default: 1.0}, {Name: "dtype", Default: "float32"},
	},
	Shape: func(p *Plan) error {
		start, end, step := p.Attrs.Float("start"), p.Attrs.Float("end"), p.Attrs.Float("step")
		n := math.Ceil((end - start) / step)
		if !(n <= array.MaxBytes) || math.IsInf(n, 0) || math.IsInf(step, 0) {
			return fmt.Errorf("got start %v, end %v and step %v, want finite numbers, a step that is not 0, and at most 2^46 values: %w", start, end, step, ErrArgument)
		}
		dtype, err := dtypeAttr(p.Attrs)
		if dtype == Bool {
			err = fmt.Errorf("attribute dtype: got bool, want one of %v: %w", numberDTypes, ErrDType)
		}
		p.Output(dtype, int(max(n, 0)))
		return err
	},
	Reference: func(c *Call) error {
		for i := range c.Out[0].Len() {
			array.SetFloat(c.Out[0], i, c.Attrs.Float("start")+float64(float64(i)*c.Attrs.Float("step")))
		}
		return nil
	},
	CPU: func(c *Call) error {
		y, steps := c.Out[0], stepsOf(c.Attrs)
		if y.Len() <= elementGrain { // so little that it must not allocate
			steps.fill(c.tier(), y, 0, Scratch[float64](c, min(y.Len(), gatherBlock)))
			return nil
		}
		space := workerScratch[float64](c, gatherBlock)
		c.ParallelFor(y.Len(), elementGrain, func(worker, start, end int) {
			steps.fill(c.tier(), array.Slice(y, start, end), start, space.of(worker))
		})
		return nil
	},
	// Not every GPU has float64, so the host finds the values.
	GPU: func(c *GPUCall) error {
		y := c.Out[0]
		values := newArray(y.Spec)
		stepsOf(c.Attrs).fill(cpu.Best(), values, 0, make([]float64, gatherBlock))
		words := ints.CeilDiv(len(values.Data), 4)
		c.LaunchThreads(gpu.CopyWords[0], ints.CeilDiv(words, gpu.MapWidth), y, c.Upload(values), words)
		return nil
	},
	Kernels: kernels(gpu.CopyWords[0]),
	Cases: func() []Case {
		arange := func(dtype DType, start, end, step float64) Case {
			attrs := Attrs{"start": start, "end": end, "step": step, "dtype": dtype.String()}
			return Case{Name: fmt.Sprint(dtype, " from ", start, " to ", end, " by ", step), Attrs: attrs}
		}
		var cases []Case
		for _, dtype := range numberDTypes {
			cases = append(cases, arange(dtype, 100, -7, -3))
		}
		return append(cases,
			arange(Float32, -1, 1, 0.1), arange(Float64, 0.5, 4000, 0.1), arange(Int32, 3, 0, 1), arange(Float32, 1<<24, 1<<24+3*70000, 3), arange(Uint8, 127, 0, -1), arange(Int64, 9000, 0, -2),

			refused(ErrArgument, arange(Int32, 3, 0, 0)), refused(ErrArgument, arange(Float32, 0, math.NaN(), 1)), refused(ErrDType, arange(Bool, 0, 2, 1)),
			timed(arange(Float32, 0, 1<<22, 1)))
	},
})

type steps struct{ start, step float64 }

func stepsOf(attrs Attrs) steps { return steps{attrs.Float("start"), attrs.Float("step")} }

// fill sets y to the values from the first on, a block at a time.
func (s steps) fill(tier cpu.Tier, y Array, first int, block []float64) {
	n := len(y.Data) / y.DType.Size()
	low, high := s.start+float64(first)*s.step, s.start+float64(first+n-1)*s.step
	fits := func(v float64) bool {
		return math.Abs(v) < 1<<30 && !math.Signbit(v) && (y.DType.IsFloat() || float64(array.Saturate(y.DType, v)) == v)
	}
	if s.start == math.Trunc(s.start) && s.step == math.Trunc(s.step) && fits(s.start) && fits(low) && fits(high) && n > 1 {
		fillWhole(tier, y, int32(low), int32(s.step), mem.Cast[int32](block))
		return
	}
	k, operands := vec.For[float64](tier), [3]float64{0, s.step, s.start}
	scalar := func(i int) []float64 { return cpu.OnStack(operands[i : i+1]) }
	for done := 0; done < n; done += len(block) {
		values := block[:min(len(block), n-done)]
		operands[0] = float64(first + done)
		k.Map(formula.Add, values, counting()[:len(values)], scalar(0))
		k.Map(formula.Mul, values, values, scalar(1))
		k.Map(formula.Add, values, values, scalar(2))
		vec.Convert(tier, array.Slice(y, done, done+len(values)), viewOf(values))
	}
}

// fillWhole is fill for values that int32 holds. Each block is an earlier one plus a constant.
func fillWhole(tier cpu.Tier, y Array, first, step int32, block []int32) {
	n := len(y.Data) / y.DType.Size()
	block = block[:min(n, len(block))]
	advance := func(dst, src []int32, by int) {
		jump := [1]int32{int32(by) * step}
		vec.MapIntegers(tier, formula.Add, viewOf(dst), viewOf(src[:len(dst)]), viewOf(cpu.OnStack(jump[:])))
	}
	const plain = 128
	for i := range block[:min(plain, len(block))] {
		block[i] = first + int32(i)*step
	}
	for done := plain; done < len(block); done *= 2 {
		advance(block[done:min(len(block), 2*done)], block, done)
	}
	for done := 0; done < n; done += len(block) {
		if done > 0 {
			advance(block, block, len(block))
		}
		count := min(len(block), n-done)
		vec.Convert(tier, array.Slice(y, done, done+count), viewOf(block[:count]))
	}
}

// counting returns 0, 1, 2 and so on, for a block.
var counting = sync.OnceValue(func() []float64 {
	values := make([]float64, gatherBlock)
	for i := range values {
		values[i] = float64(i)
	}
	return values
})
