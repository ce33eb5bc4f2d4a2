package tensor

import (
	"cmp"
	"math"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/tensor/internal/conv"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

var maxPoolBackwardOp = MustRegister(&Op{
	Name: "max_pool_backward", Internal: true, Doc: "each window's grad, added to its first NaN or else its first greatest element of x",
	Inputs: []string{"x", "grad"}, Outputs: []string{"dx"}, Attrs: windowAttrs(Attr{Name: "size", Default: []int{}, Required: true}),
	Shape: func(plan *Plan) error {
		x := plan.In[0]
		p, err := poolPatches(plan.Attrs, x.Shape)
		if err != nil {
			return err
		}
		plan.Output(x.DType, x.Shape...)
		return cmp.Or(plan.WantDType(0, floatDTypes...), plan.Want(1, x.DType, p.output(x.Shape[:2]...)...))
	},
	Reference: func(c *Call) error { return sumAtWinners(c, func(grad float64, _ patches) float64 { return grad }) },
	Bound: func(c *Call, unit float64) error {
		return sumAtWinners(c, func(grad float64, p patches) float64 { return float64(p.taps()) * unit * math.Abs(grad) })
	},
	CPU: func(c *Call) error {
		p, err := poolPatches(c.Attrs, c.In[0].Shape)
		if c.In[0].DType == Float64 {
			addToWinners[float64](c, p)
		} else {
			addToWinners[float32](c, p)
		}
		return err
	},
	GPU: func(c *GPUCall) error {
		p, err := poolPatches(c.Attrs, c.In[0].Shape)
		x, grad, dx := c.In[0], c.In[1], c.Out[0]
		winners := c.Scratch(Uint32, grad.Len())
		launchPatches(c, gpu.FindWinners[x.DType], p, winners, x)
		launchPatches(c, gpu.AddToWinners[x.DType], p, dx, grad, winners)
		return err
	},
	Kernels: append(gpu.FindWinners.Kernels(), gpu.AddToWinners.Kernels()...),
	Cases:   maxPoolBackwardCases,
})

// winnerOf is the definition: the pixel of an image that gets a window's gradient, or -1.
func winnerOf[T cpu.Float](p patches, image []T, window int) int {
	winner := -1
	for tap := range p.taps() {
		pixel, inside := p.pixel(window, tap)
		if inside && (winner < 0 || image[pixel] > image[winner] || isNaN(image[pixel]) && !isNaN(image[winner])) {
			winner = pixel
		}
	}
	return winner
}

// sumAtWinners sets dx, with f applied to each gradient.
func sumAtWinners(c *Call, f func(float64, patches) float64) error {
	p, err := poolPatches(c.Attrs, c.In[0].Shape)
	x, dx := Elements[float64](c.In[0]), Elements[float64](c.Out[0])
	clear(dx)
	for at, grad := range Elements[float64](c.In[1]) {
		start := at / p.windows() * p.pixels()
		if winner := winnerOf(p, x[start:], at%p.windows()); winner >= 0 {
			dx[start+winner] += f(grad, p)
		}
	}
	return err
}

func addToWinners[T cpu.Float](c *Call, p patches) {
	dx := resultIn[T](c)
	winner := func(image []T, window int) int { return winnerOf(p, image, window) }
	conv.MaxPoolGradient(convHost{c}, p.geometry(), dx, inputIn[T](c, 0), inputIn[T](c, 1), winner)
	storeResult(c, dx)
}

func maxPoolBackwardCases() []Case {
	with := func(dtype DType, attrs Attrs, images ...int) Case {
		p, _ := poolPatches(attrs, images)
		return randomCase(attrs, dtype, images, p.output(images[:2]...))
	}
	overlapping := Attrs{"size": []int{3, 2}, "stride": []int{2, 1}, "padding": []int{1}, "dilation": []int{1, 2}}
	var cases []Case
	for _, dtype := range floatDTypes {
		cases = append(cases, mapped(math.Round, with(dtype, overlapping, 2, 2, 6, 5)))
	}
	for _, width := range []int{8, 14, 24} {
		cases = append(cases, withNaNs(with(Float32, Attrs{"size": []int{2}}, 2, 9, 6, width)))
	}
	padded := with(Float32, Attrs{"size": []int{2}, "stride": []int{1}, "padding": []int{2}}, 1, 2, 7)
	return append(cases,
		withRows("edge values", 0, padded, []float64{math.Inf(-1)}, []float64{0, math.NaN(), math.NaN()}),
		with(Float32, Attrs{"size": []int{2}, "padding": []int{1}}, 1, 2, 3, 4, 5), with(Float32, Attrs{"size": []int{2}}, 2, 3, 40, 41), with(Float32, Attrs{"size": []int{2}}, 0, 3, 4),
		refused(ErrShape, randomCase(Attrs{"size": []int{2}}, Float32, []int{1, 1, 4}, []int{1, 1, 3})),
		timed(with(Float32, Attrs{"size": []int{2}}, 8, 64, 112, 112)))
}

// withNaNs rounds a case's inputs, so that many tie, and puts NaN and -Inf in the place of their extremes.
func withNaNs(c Case) Case {
	return mapped(func(x float64) float64 {
		switch {
		case x > 0.8:
			return math.NaN()
		case x < -0.5:
			return math.Inf(-1)
		}
		return math.Round(2 * x)
	}, c)
}
