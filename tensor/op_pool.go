package tensor

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/tensor/internal/conv"
)

// MaxPool returns the greatest element of each window, for x as in [Session.Conv]
// and a size of one value or one for each spatial axis. Padding takes no part.
// Of equal elements the first, row by row, gets the whole gradient.
func (s *Session) MaxPool(x *Tensor, size []int, w Window) *Tensor {
	return s.pool(maxPoolOp, x, size, w)
}

// AvgPool is [Session.MaxPool] for the mean, in which padding counts as zeros.
func (s *Session) AvgPool(x *Tensor, size []int, w Window) *Tensor {
	return s.pool(avgPoolOp, x, size, w)
}

func (s *Session) pool(op *Op, x *Tensor, size []int, w Window) *Tensor {
	attrs := w.attrs()
	attrs["size"] = size
	return s.Apply(op, attrs, x)
}

var (
	maxPoolOp = registerPool("max_pool", "the greatest element of each window", true)
	avgPoolOp = registerPool("avg_pool", "the mean of each window, with padding as zeros", false)
)

// poolPatches checks a pool's windows, whose stride is by default their size.
func poolPatches(attrs Attrs, images []int) (patches, error) {
	return patchesOf(attrs, spatial(images), attrs.Ints("size"), true)
}

func registerPool(name, doc string, greatest bool) *Op {
	// eachWindow sets each result to f of its window's elements.
	eachWindow := func(c *Call, f func(taps []float64) float64) error {
		p, err := poolPatches(c.Attrs, c.In[0].Shape)
		x, y, taps := Elements[float64](c.In[0]), Elements[float64](c.Out[0]), make([]float64, p.taps())
		for at := range y {
			for tap := range taps {
				taps[tap] = paddingValue(Attrs{"lowest": greatest})
				if pixel, inside := p.pixel(at%p.windows(), tap); inside {
					taps[tap] = x[at/p.windows()*p.pixels()+pixel]
				}
			}
			y[at] = f(taps)
		}
		return err
	}
	op := &Op{
		Name: name, Doc: doc, Inputs: []string{"x"}, Outputs: []string{"y"}, Attrs: windowAttrs(Attr{Name: "size", Default: []int{}, Required: true}),
		Shape: func(plan *Plan) error {
			x := plan.In[0]
			p, err := poolPatches(plan.Attrs, x.Shape)
			if err == nil {
				plan.Output(x.DType, p.output(x.Shape[:2]...)...)
			}
			return cmp.Or(err, plan.WantDType(0, floatDTypes...))
		},
		Reference: func(c *Call) error { return eachWindow(c, slices.Max) },
		CPU: func(c *Call) error {
			p, err := poolPatches(c.Attrs, c.In[0].Shape)
			if c.In[0].DType == Float64 {
				poolOnCPU[float64](c, p, greatest)
			} else {
				poolOnCPU[float32](c, p, greatest)
			}
			return err
		},
		Compose: func(s *Session, attrs Attrs, in []*Tensor) ([]*Tensor, error) {
			p, err := poolPatches(attrs, in[0].shape())
			attrs, fold := p.attrs(), (*Session).Mean
			attrs["lowest"] = greatest
			if greatest {
				fold = (*Session).Max
			}
			y := overPatches(s, in[0], attrs, p, func(s *Session, patches *Tensor) *Tensor { return fold(s, patches, 2) })
			return []*Tensor{s.Reshape(y, p.output(in[0].shape()[:2]...)...)}, err
		},
		Gradient: func(b *Backward) []*Tensor {
			s, x := b.Session, b.In[0]
			if greatest {
				return []*Tensor{s.Apply(maxPoolBackwardOp, b.Attrs, x, b.Grad[0])}
			}
			p, _ := poolPatches(b.Attrs, x.shape())
			wide := accumulatorOf(x.DType())
			grad := s.Reshape(s.as(b.Grad[0], wide), p.output(x.Dim(0)*x.Dim(1), 1)...)
			dx := s.convBackward(p, grad, s.Full(p.size(1, 1), wide, 1/float64(p.taps())), 1)
			return []*Tensor{s.Reshape(s.as(dx, x.DType()), x.shape()...)}
		},
		Cases: poolCases,
	}
	if !greatest {
		mean := func(f func(float64) float64) func([]float64) float64 {
			return func(taps []float64) (sum float64) {
				for _, v := range taps {
					sum += f(v)
				}
				return sum / float64(len(taps))
			}
		}
		op.Reference = func(c *Call) error { return eachWindow(c, mean(func(x float64) float64 { return x })) }
		op.Bound = func(c *Call, unit float64) error {
			return eachWindow(c, func(taps []float64) float64 { return float64(len(taps)+2) * unit * mean(math.Abs)(taps) })
		}
	}
	return MustRegister(op)
}

func poolOnCPU[T cpu.Float](c *Call, p patches, greatest bool) {
	y := resultIn[T](c)
	conv.Pool(convHost{c}, p.geometry(), y, inputIn[T](c, 0), greatest)
	storeResult(c, y)
}

func poolCases() []Case {
	cases := []Case{
		smooth(randomCase(Attrs{"size": []int{3, 2}, "stride": []int{2, 1}, "padding": []int{1}}, Float32, []int{2, 2, 6, 5})),
		randomCase(Attrs{"size": []int{2}, "dilation": []int{2}}, Float32, []int{2, 3, 40, 41}),
		withNaNs(randomCase(Attrs{"size": []int{2}}, Float32, []int{2, 9, 6, 14})), randomCase(Attrs{"size": []int{2}}, Float16, []int{1, 3, 2, 8}),
		randomCase(Attrs{"size": []int{2}}, Float32, []int{0, 3, 4}), randomCase(Attrs{"size": []int{7}}, Float32, []int{2, 3, 7, 7}),
		randomCase(Attrs{"size": []int{3}, "stride": []int{2}, "padding": []int{1}}, Float32, []int{1, 18, 67, 70}),
		randomCase(Attrs{"size": []int{3}, "stride": []int{2}, "padding": []int{1}}, Float32, []int{2, 35, 4, 3}),
		randomCase(Attrs{"size": []int{2}, "padding": []int{3}, "dilation": []int{2, 1}}, Float32, []int{1, 2, 1, 2}),
		smooth(randomCase(Attrs{"size": []int{2, 3, 2}, "stride": []int{2, 1, 1}, "padding": []int{1, 0, 0, 0, 1, 1}}, Float32, []int{1, 2, 4, 3, 5})),
		withRows("edge values", 0, randomCase(Attrs{"size": []int{2}}, Float32, []int{1, 2, 40}), []float64{math.Inf(-1)}, []float64{0, math.NaN(), 0}),
		refused(ErrArgument, randomCase(Attrs{"size": []int{2, 2, 2}}, Float32, []int{1, 1, 4, 4})),
		refused(ErrShape, randomCase(Attrs{"size": []int{2}}, Float32, []int{4, 4})),
		timed(randomCase(Attrs{"size": []int{2}}, Float32, []int{8, 64, 112, 112})),
	}
	for _, dtype := range floatDTypes {
		cases = append(cases, smooth(randomCase(Attrs{"size": []int{3}}, dtype, []int{2, 3, 10})))
	}
	return cases
}
