package tensor

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

var interpolateOp = MustRegister(&Op{
	Name: "interpolate", Doc: "samples of x at offset + i·step along an axis, linear between its elements",
	Inputs: oneInput, Outputs: []string{"y"},
	Attrs: []Attr{{Name: "axis", Default: -1}, {Name: "samples", Default: 0, Required: true}, {Name: "offset", Default: 0.0}, {Name: "step", Default: 1.0}},
	Shape: func(p *Plan) error {
		x, axis := p.In[0], p.Attrs.Int("axis")
		if err := checkAxis("axis", axis, len(x.Shape)); err != nil {
			return err
		}
		_, s := samplingOf(p.Attrs, x.Shape)
		if s.n == 0 || s.samples < 0 || max(s.n, s.samples) > math.MaxInt32 || math.IsNaN(0*s.offset*s.step) {
			return fmt.Errorf("got %d samples from %v by %v along axis %d of %v, want from 0 to 2^31, at finite places among 1 to 2^31 elements: %w",
				s.samples, s.offset, s.step, axis, x.Shape, ErrArgument)
		}
		p.Output(x.DType, withAxis(x.Shape, axis, s.samples)...)
		return p.WantDType(0, Float32, Float64)
	},
	Reference: func(c *Call) error { return interpolateSums(c, func(x float64) float64 { return x }) },
	Bound: func(c *Call, unit float64) error {
		return interpolateSums(c, func(x float64) float64 { return 4 * unit * math.Abs(x) })
	},
	CPU: func(c *Call) error {
		if c.In[0].DType == Float64 {
			interpolate[float64](c)
		} else {
			interpolate[float32](c)
		}
		return nil
	},
	GPU: func(c *GPUCall) error {
		x, y := c.In[0], c.Out[0]
		view, s := samplingOf(c.Attrs, x.Shape)
		indices, weights := s.tables(x.DType)
		c.LaunchThreads(gpu.Interpolate[x.DType], y.Len(), y, x, c.Upload(ArrayOf(indices)), c.Upload(weights), y.Len(), s.n, s.samples, view.inner)
		return nil
	},
	Kernels: gpu.Interpolate.Kernels(),
	Gradient: func(b *Backward) []*Tensor {
		s, x, grad, axis := b.Session, b.In[0], b.Grad[0], fromEnd(b.Attrs.Int("axis"), b.In[0].Rank())
		_, along := samplingOf(b.Attrs, x.shape())
		indices, weights := along.tables(x.DType())
		weights.Shape = append(weights.Shape, slices.Repeat([]int{1}, x.Rank()-1-axis)...)
		terms := s.Mul(s.Concat(axis, grad, grad), s.FromArray(weights))
		return []*Tensor{s.ScatterAdd(s.Zeros(x.shape(), x.DType()), FromSlice(s, indices), terms, axis)}
	},
	Cases: func() []Case {
		along := func(dtype DType, axis, samples int, shape ...int) Case {
			return randomCase(Attrs{"axis": axis, "samples": samples, "offset": -0.5, "step": 0.3}, dtype, shape)
		}
		return []Case{
			smooth(along(Float32, -1, 20, 3, 4)), smooth(along(Float64, 1, 9, 2, 3, 19)), along(Float32, 0, 700, 200, 3), along(Float32, 0, 0, 2),
			along(Float32, 1, 2500, 5, 700),
			refused(ErrArgument, along(Float32, 0, 2, 0)), refused(ErrDType, along(Float16, 0, 2, 2)), timed(along(Float32, 1, 256, 64, 100, 256)),
		}
	},
})

func samplingOf(attrs Attrs, shape []int) (axisView, sampling) {
	view := viewAround(shape, attrs.Int("axis"))
	return view, sampling{view.n, attrs.Int("samples"), attrs.Float("offset"), attrs.Float("step")}
}

// interpolateSums is the definition, with f applied to each element.
func interpolateSums(c *Call, f func(float64) float64) error {
	x, y := Elements[float64](c.In[0]), Elements[float64](c.Out[0])
	view, s := samplingOf(c.Attrs, c.In[0].Shape)
	for i := range y {
		outer, inner := i/view.inner/s.samples, i%view.inner
		at, weights := s.neighbors(i / view.inner % s.samples)
		y[i] = weights[0]*f(x[view.at(outer, at[0], inner)]) + weights[1]*f(x[view.at(outer, at[1], inner)])
	}
	return nil
}

func interpolate[T cpu.Float](c *Call) {
	x, y, k := Elements[T](c.In[0]), Elements[T](c.Out[0]), vec.For[T](c.tier())
	view, s := samplingOf(c.Attrs, c.In[0].Shape)
	n := s.samples
	if view.inner == 1 {
		interpolateLines(c, y, x, s)
		return
	}
	samples := mem.Cast[sample[T]](Scratch[byte](c, n*cpu.SizeOf[sample[T]]()))
	listSamples(samples, s, 0)
	c.ParallelFor(view.outer*n, elementGrain/view.inner, func(_, start, end int) {
		for row := start; row < end; row++ {
			p := &samples[row%n]
			source := func(side int) []T { return x[view.at(row/n, int(p.at[side]), 0):][:view.inner] }
			k.Map(formula.TwoProducts, y[row*view.inner:][:view.inner], source(0), p.weights[:1], source(1), p.weights[1:])
		}
	})
}

// interpolateLines gives a task a block of samples of many lines, which share their list.
func interpolateLines[T cpu.Float](c *Call, y, x []T, s sampling) {
	lines, block := len(x)/s.n, min(s.samples, 1024)
	space := workerScratch[sample[T]](c, block)
	c.ParallelFor(ints.CeilDiv(s.samples, block)*lines, elementGrain/4/block, func(worker, start, end int) {
		for task := start; task < end; {
			first, line := task/lines*block, task%lines
			samples := space.of(worker)[:min(block, s.samples-first)]
			listSamples(samples, s, first)
			for ; line < lines && task < end; line, task = line+1, task+1 {
				interpolateLine(y[line*s.samples+first:], x[line*s.n:], samples)
			}
		}
	})
}

// listSamples gives [sampling.neighbors] of the samples from the first on.
func listSamples[T cpu.Float](samples []sample[T], s sampling, first int) {
	for i := range samples {
		p := &samples[i]
		whole, fraction := s.place(first + i)
		p.at[0], p.at[1], p.weights[0], p.weights[1] = int32(whole), int32(whole)+1, T(1-fraction), T(fraction)
		if fraction == 0 {
			p.at[1], p.weights[0], p.weights[1] = p.at[0], 0.5, 0.5
		}
	}
}

type sample[T cpu.Float] struct {
	at      [2]int32
	weights [2]T
}

func interpolateLine[T cpu.Float](y, x []T, samples []sample[T]) {
	y = y[:len(samples)]
	for i := range samples {
		s := &samples[i]
		y[i] = s.weights[0]*x[uint32(s.at[0])] + s.weights[1]*x[uint32(s.at[1])]
	}
}
