package tensor

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// unfold and fold go between images, [batch, channels, ...], and their patches,
// [batch, channels, taps, windows]. Each is the other's gradient.
var unfoldOp, foldOp *Op

func init() {
	size := Attr{Name: "size", Default: []int{}, Required: true}
	unfoldOp = MustRegister(&Op{
		Name: "unfold", Doc: "what each tap of each window reads; the padding holds 0, or with lowest -Inf",
		Inputs: []string{"x"}, Outputs: []string{"patches"}, Attrs: windowAttrs(size, Attr{Name: "lowest", Default: false}),
		Shape: func(plan *Plan) error {
			x := plan.In[0]
			p, err := patchesOver(plan.Attrs, x.Shape)
			if err == nil {
				plan.Output(x.DType, x.Shape[0], x.Shape[1], p.taps(), p.windows())
			}
			return cmp.Or(err, plan.WantDType(0, floatDTypes...))
		},
		Reference: func(c *Call) error {
			x, y := Elements[float64](c.In[0]), Elements[float64](c.Out[0])
			copy(y, slices.Repeat([]float64{paddingValue(c.Attrs)}, len(y)))
			return eachTap(c.Attrs, c.In[0].Shape, func(pixel, tap int) { y[tap] = x[pixel] })
		},
		CPU: func(c *Call) error {
			p, err := patchesOver(c.Attrs, c.In[0].Shape)
			map[int]func(*Call, patches){2: unfold[uint16], 4: unfold[uint32], 8: unfold[uint64]}[c.In[0].DType.Size()](c, p)
			return err
		},
		GPU: func(c *GPUCall) error {
			p, err := patchesOver(c.Attrs, c.In[0].Shape)
			launchPatches(c, gpu.Unfold[c.In[0].DType], p, c.Out[0], c.In[0], paddingValue(c.Attrs))
			return err
		},
		Kernels: gpu.Unfold.Kernels(),
		Gradient: func(b *Backward) []*Tensor {
			p, _ := patchesOver(b.Attrs, b.In[0].shape())
			return []*Tensor{b.Session.foldPatches(p, b.Grad[0])}
		},
		Cases: func() []Case { return patchCases(false) },
	})

	foldOp = MustRegister(&Op{
		Name: "fold", Doc: "images of a shape, in which each pixel is the sum of the taps that read it",
		Inputs: []string{"patches"}, Outputs: []string{"y"}, Attrs: windowAttrs(size, Attr{Name: "image", Default: []int{}, Required: true}),
		Shape: func(plan *Plan) error {
			x, image := plan.In[0], plan.Attrs.Ints("image")
			p, err := patchesOf(plan.Attrs, image, plan.Attrs.Ints("size"), false)
			_, sizeErr := Spec{DType: x.DType, Shape: image}.Bytes()
			err = cmp.Or(sizeErr, err, plan.WantDType(0, floatDTypes...), plan.Want(0, x.DType, Dynamic, Dynamic, p.taps(), p.windows()))
			if err == nil {
				plan.Output(x.DType, slices.Concat(x.Shape[:2], image)...)
			}
			return err
		},
		Reference: func(c *Call) error {
			x, y := Elements[float64](c.In[0]), Elements[float64](c.Out[0])
			return eachTap(c.Attrs, c.Out[0].Shape, func(pixel, tap int) { y[pixel] += x[tap] })
		},
		Bound: func(c *Call, unit float64) error {
			x, y := Elements[float64](c.In[0]), Elements[float64](c.Out[0])
			clear(y)
			return eachTap(c.Attrs, c.Out[0].Shape, func(pixel, tap int) { y[pixel] += math.Abs(x[tap]) * float64(c.In[0].Shape[2]) * unit })
		},
		CPU: func(c *Call) error {
			p, err := patchesOver(c.Attrs, c.Out[0].Shape)
			sumInto(c, Array{}, c.In[0], func(y, x Array) {
				if y.DType == Float64 {
					addPatches[float64](c, p, y, x)
				} else {
					addPatches[float32](c, p, y, x)
				}
			})
			return err
		},
		GPU: func(c *GPUCall) error {
			p, err := patchesOver(c.Attrs, c.Out[0].Shape)
			launchPatches(c, gpu.AddPatches[c.In[0].DType], p, c.Out[0], c.In[0])
			return err
		},
		Kernels: gpu.AddPatches.Kernels(),
		Gradient: func(b *Backward) []*Tensor {
			p, _ := patchesOver(b.Attrs, b.Out[0].shape())
			return []*Tensor{b.Session.Apply(unfoldOp, p.attrs(), b.Grad[0])}
		},
		Cases: func() []Case { return patchCases(true) },
	})
}

// foldPatches returns the images in which each pixel is the sum of the terms of the taps that read it.
func (s *Session) foldPatches(p patches, terms *Tensor) *Tensor {
	attrs := p.attrs()
	attrs["image"] = p.image()
	return s.Apply(foldOp, attrs, terms)
}

func patchesOver(attrs Attrs, images []int) (patches, error) {
	return patchesOf(attrs, spatial(images), attrs.Ints("size"), false)
}

func paddingValue(attrs Attrs) float64 {
	if attrs.Bool("lowest") {
		return math.Inf(-1)
	}
	return 0
}

// eachTap visits each element of the patches that is no padding, with the element of the images that it is.
func eachTap(attrs Attrs, images []int, visit func(pixel, tap int)) error {
	p, err := patchesOver(attrs, images)
	for at := range images[0] * images[1] * p.taps() * p.windows() {
		if pixel, inside := p.pixel(at%p.windows(), at/p.windows()%p.taps()); inside {
			visit(at/p.windows()/p.taps()*p.pixels()+pixel, at)
		}
	}
	return err
}

// launchPatches launches one of the kernels that have a thread for each element of y.
func launchPatches(c *GPUCall, k *kernel.Kernel, p patches, y Buffer, others ...any) {
	args := []any{y, y.Len()}
	for _, s := range p.axes {
		args = append(args, s.length, s.size, s.stride, s.dilation, s.padding, s.windows)
	}
	c.LaunchThreads(k, y.Len(), append(args, others...)...)
}

// eachRun visits the stretches of one tap's windows that are inside the image,
// with the pixel that the first reads.
func (p *patches) eachRun(tap int, visit func(window, pixel, n int)) {
	planes, rows, cols := &p.axes[0], &p.axes[1], &p.axes[2]
	front, back := planes.inside(tap / cols.size / rows.size)
	top, bottom := rows.inside(tap / cols.size % rows.size)
	first, end := cols.inside(tap % cols.size)
	for plane := front; plane < back && top < bottom && first < end; plane++ {
		window := (plane*rows.windows+top)*cols.windows + first
		pixel, _ := p.pixel(window, tap)
		for range bottom - top {
			visit(window, pixel, end-first)
			window, pixel = window+cols.windows, pixel+rows.stride*cols.length
		}
	}
}

func unfold[T comparable](c *Call, p patches) {
	x, y := mem.Cast[T](c.In[0].Data), mem.Cast[T](c.Out[0].Data)
	fill := mem.Cast[T]([]uint64{fillPattern(c.In[0].DType, paddingValue(c.Attrs))})[0]
	if p.suitTable(len(y)) {
		unfoldSmall(c, p, y, x, fill)
		return
	}
	c.ParallelFor(len(y)/p.windows(), elementGrain/p.windows(), func(_, start, end int) {
		for row := start; row < end; row++ {
			image, out := x[row/p.taps()*p.pixels():], y[row*p.windows():][:p.windows()]
			if slices.ContainsFunc(p.axes[:], func(s sliding) bool { return s.padding+s.after > 0 }) {
				layout.Fill(out, fill)
			}
			p.eachRun(row%p.taps(), func(window, pixel, n int) {
				layout.CopyBlock(out, image, window, pixel, 1, n, [2]int{}, [2]int{p.axes[2].stride, 1})
			})
		}
	})
}

// suitTable reports whether the rows of some images are too short to be taken whole, and the images enough to share a pixelTable.
func (p *patches) suitTable(elements int) bool {
	size := p.taps() * p.windows()
	return p.axes[2].windows < 24 && size <= elementGrain && elements >= 4*size && p.pixels() <= size
}

// pixelTable returns the pixel that each tap of each window reads. The padding is the one after the last.
func (p *patches) pixelTable(c *Call) []int64 {
	table := Scratch[int64](c, p.taps()*p.windows())
	layout.Fill(table, int64(p.pixels()))
	for tap := range p.taps() {
		p.eachRun(tap, func(window, pixel, n int) {
			for i := range n {
				table[tap*p.windows()+window+i] = int64(pixel + i*p.axes[2].stride)
			}
		})
	}
	return table
}

// unfoldSmall gathers by one table for all the images.
func unfoldSmall[T any](c *Call, p patches, y, x []T, fill T) {
	size, pixels, table := p.taps()*p.windows(), p.pixels(), p.pixelTable(c)
	space := workerScratch[T](c, pixels+1)
	c.ParallelFor(len(y)/size, elementGrain/size, func(worker, start, end int) {
		padded := space.of(worker)
		padded[pixels] = fill
		for image := start; image < end; image++ {
			copy(padded[:pixels], x[image*pixels:])
			gatherElements(y[image*size:][:size], padded, table)
		}
	})
}

func addPatches[T cpu.Float](c *Call, p patches, images, terms Array) {
	k, x, y := vec.For[T](c.tier()), mem.Cast[T](terms.Data), mem.Cast[T](images.Data)
	if p.axes[2].windows < 12 && p.suitTable(len(x)) {
		table, pixels := p.pixelTable(c), p.pixels()
		space := workerScratch[T](c, pixels+1)
		c.ParallelFor(len(y)/pixels, elementGrain/4/len(table), func(worker, start, end int) {
			for image, padded := start, space.of(worker); image < end; image++ {
				copy(padded, y[image*pixels:][:pixels])
				scatterElements(padded, x[image*len(table):], table, 0, true)
				copy(y[image*pixels:], padded[:pixels])
			}
		})
		return
	}
	c.ParallelFor(len(y)/p.pixels(), elementGrain/(p.taps()*p.windows()), func(_, start, end int) {
		for row := start * p.taps(); row < end*p.taps(); row++ {
			image, in := y[row/p.taps()*p.pixels():], x[row*p.windows():]
			p.eachRun(row%p.taps(), func(window, pixel, n int) {
				if p.axes[2].stride == 1 {
					k.Add(image[pixel:pixel+n], image[pixel:], in[window:])
					return
				}
				for i, v := range in[window : window+n] {
					image[pixel+i*p.axes[2].stride] += v
				}
			})
		}
	})
}

func patchCases(fold bool) []Case {
	newCase := func(dtype DType, attrs Attrs, images ...int) Case {
		if !fold {
			return randomCase(attrs, dtype, images)
		}
		p, _ := patchesOver(attrs, images)
		delete(attrs, "lowest")
		attrs["image"] = spatial(images)
		return randomCase(attrs, dtype, []int{images[0], images[1], p.taps(), p.windows()})
	}
	var cases []Case
	for _, dtype := range floatDTypes {
		cases = append(cases,
			smooth(newCase(dtype, Attrs{"size": []int{2, 3}, "stride": []int{1, 2}, "padding": []int{1, 2}, "dilation": []int{2, 1}}, 2, 2, 5, 6)),
			newCase(dtype, Attrs{"size": []int{3}, "padding": []int{1}, "lowest": true}, 1, 2, 19))
	}
	return append(cases,
		newCase(Float32, Attrs{"size": []int{3}, "padding": []int{4}, "dilation": []int{4}}, 1, 1, 1, 2),
		newCase(Float32, Attrs{"size": []int{1}, "padding": []int{1}}, 1, 1, 0),
		newCase(Float32, Attrs{"size": []int{2}, "stride": []int{3}}, 0, 3, 7, 7),
		newCase(Float32, Attrs{"size": []int{3}}, 2, 3, 30, 31),
		newCase(Float32, Attrs{"size": []int{2, 3, 2}, "stride": []int{2, 1, 1}, "padding": []int{1, 0, 0, 0, 2, 1}}, 1, 2, 4, 3, 5),
		refused(ErrShape, newCase(Float32, Attrs{"size": []int{3}}, 1, 1, 2, 5)),
		refused(ErrArgument, newCase(Float32, Attrs{"size": []int{1}, "stride": []int{0}}, 1, 1, 2)),
		timed(newCase(Float32, Attrs{"size": []int{3}, "padding": []int{1}}, 8, 32, 56, 56)))
}
