package operators

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/tensor"
)

var windows = map[string]Operator{
	"Conv":          Conv(""),
	"ConvTranspose": convTranspose, "CausalConvWithState": causalConv, "Col2Im": col2im,
	"MaxPool": maxPool, "AveragePool": wide(averagePool), "LpPool": wide(lpPool), "MaxUnpool": maxUnpool,
	"GlobalAveragePool": globalPool((*Call).Mean), "GlobalMaxPool": globalPool((*Call).Max),
	"GlobalLpPool": wide(globalPool(func(c *Call, x *Tensor, axes ...int) *Tensor {
		return c.lpNorm(x, func(x *Tensor) *Tensor { return c.Sum(x, axes...) })
	})),
}

// image returns an input that has two axes and then spatial ones.
func (c *Call) image(input int) *Tensor { return c.ranked(input, 3, tensor.MaxRank) }

// geometry is how windows slide, with a value for each spatial axis.
type geometry struct {
	size, stride, dilation []int
	before, after          []int // padding
	overhang               []int // of the last window beyond that, in ceil_mode
}

// perAxis returns an attribute that has n values, from least on.
func (c *Call) perAxis(name string, n, least int) []int {
	values := c.ints(name)
	if len(values) == 0 {
		return slices.Repeat([]int{least}, n)
	}
	if len(values) != n || slices.Min(values) < least || slices.Max(values) > 1<<20 {
		refuse("%s: got %v, want %d values from %d to 2²⁰", name, values, n, least)
	}
	return values
}

func (c *Call) readGeometry(size []int) geometry {
	n := len(size)
	pads := c.perAxis("pads", 2*n, 0)
	return geometry{size, c.perAxis("strides", n, 1), c.perAxis("dilations", n, 1), pads[:n], pads[n:], make([]int, n)}
}

func (g geometry) span(axis int) int { return (g.size[axis]-1)*g.dilation[axis] + 1 }

func (c *Call) autoPad() string {
	return c.choice("auto_pad", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID", "")
}

func isSame(mode string) bool { return mode == "SAME_UPPER" || mode == "SAME_LOWER" }

// share divides an axis's padding. The odd one goes after it only for SAME_UPPER.
func (g geometry) share(axis, total int, mode string) {
	g.after[axis] = total >> 1
	if mode == "SAME_UPPER" {
		g.after[axis] = total - total>>1
	}
	g.before[axis] = total - g.after[axis]
}

// geometryOver returns the windows of a size over an image.
func (c *Call) geometryOver(x *Tensor, size []int) geometry {
	require(len(size) == checked(x).Rank()-2, "got a window of %v, want one for %v", size, x)
	g, mode := c.readGeometry(size), c.autoPad()
	for axis, n := range x.Shape()[2:] {
		stride := g.stride[axis]
		if isSame(mode) {
			g.share(axis, max(0, (ints.CeilDiv(n, stride)-1)*stride+g.span(axis)-n), mode)
		}
		room := g.before[axis] + n + g.after[axis] - g.span(axis)
		lastStart := ints.RoundUp(max(0, room), stride)
		if c.flag("ceil_mode") && lastStart < g.before[axis]+n {
			g.overhang[axis] = lastStart - room
		}
	}
	return g
}

func (g geometry) window() tensor.Window {
	padding := slices.Concat(g.before, g.after)
	for axis, n := range g.overhang {
		padding[len(g.before)+axis] += n
	}
	return tensor.Window{Stride: g.stride, Dilation: g.dilation, Padding: padding}
}

// counts returns how many windows lie along each axis of an image.
func (g geometry) counts(image []int) (counts []int) {
	for axis, n := range image {
		room := g.before[axis] + n + g.after[axis] + g.overhang[axis] - g.span(axis)
		require(room >= 0, "got an image of %v, want one that holds a window of %v", image, g.size)
		counts = append(counts, room/g.stride[axis]+1)
	}
	return counts
}

func (c *Call) groups() int { return positive("group", c.Int("group", 1)) }

// conv fills in the window and the groups of its options. A residual may broadcast.
func (c *Call) conv(x, weight *Tensor, o tensor.ConvOptions) *Tensor {
	g := c.geometryOver(x, shapeOf(weight)[2:])
	o.Window, o.Groups = g.window(), c.groups()
	if o.Residual == nil || slices.Equal(o.Residual.Shape(), append([]int{x.Dim(0), weight.Dim(0)}, g.counts(x.Shape()[2:])...)) {
		return c.Conv(x, weight, o)
	}
	declineUnless(o.Activation == "")
	residual := o.Residual
	o.Residual = nil
	return c.Add(c.Conv(x, weight, o), residual)
}

// Conv takes an image, a weight, and perhaps a bias and a residual.
func Conv(activation tensor.Activation) Operator {
	return func(c *Call) *Tensor {
		return c.conv(c.image(0), c.image(1), tensor.ConvOptions{Bias: c.optional(2), Residual: c.optional(3), Activation: activation, Winograd: true})
	}
}

func convTranspose(c *Call) *Tensor {
	x := c.image(0)
	weight, n := c.ranked(1, x.Rank(), x.Rank()), x.Rank()-2
	g, mode, extra, wanted := c.readGeometry(weight.Shape()[2:]), c.autoPad(), c.perAxis("output_padding", n, 0), c.ints("output_shape")
	lacking := make([]int, n) // of the result's end, which no window reaches
	for axis, length := range x.Shape()[2:] {
		whole := (length-1)*g.stride[axis] + g.span(axis) + extra[axis]
		switch {
		case len(wanted) >= n:
			g.share(axis, whole-wanted[len(wanted)-n+axis], mode)
			if total := g.before[axis] + g.after[axis]; total < 0 {
				g.before[axis], g.after[axis] = 0, total
			}
		case isSame(mode):
			g.share(axis, max(0, whole-length*g.stride[axis]), mode)
		}
		g.after[axis] -= extra[axis]
		lacking[axis], g.after[axis] = max(0, -g.after[axis]), max(0, g.after[axis])
	}
	o := tensor.ConvOptions{Window: g.window(), Groups: c.groups()}
	if slices.Max(lacking) == 0 {
		o.Bias = c.optional(2)
		return c.ConvTranspose(x, weight, o)
	}
	y := c.Pad(c.ConvTranspose(x, weight, o), make([]int, n), lacking, tensor.PadOptions{})
	return c.addIf(y, c.perChannel(c.optional(2), y, 1))
}

func causalConv(c *Call) *Tensor {
	x, weight, past := c.ranked(0, 3, 3), c.ranked(1, 3, 3), c.optional(3)
	w := tensor.Window{Dilation: c.perAxis("dilation", 1, 1)}
	if past == nil {
		past = c.Zeros(with(x.Shape(), 2, (weight.Dim(2)-1)*w.Dilation[0]), x.DType())
	}
	joined := checked(c.Concat(2, past, x))
	c.setOutput(1, c.Slice(joined, 2, x.Dim(2), joined.Dim(2)))
	y := c.Conv(joined, weight, tensor.ConvOptions{Window: w, Groups: x.Dim(1), Bias: c.optional(2)})
	if c.choice("activation", "none", "silu", "swish") != "none" {
		return c.SiLU(y)
	}
	return y
}

func globalPool(f reducer) Operator {
	return func(c *Call) *Tensor {
		x := c.image(0)
		return c.keeping(f, x, upTo(2, x.Rank())...)
	}
}

func (c *Call) poolGeometry(x *Tensor) geometry {
	if !c.isSet("kernel_shape") {
		refuse("got no kernel_shape")
	}
	return c.geometryOver(x, c.perAxis("kernel_shape", x.Rank()-2, 1))
}

// taps returns [windows, taps]: the pixel that each tap reads, or for padding the number of pixels.
func (c *Call) taps(g geometry, image []int) *Tensor {
	counts := g.counts(image)
	_, err := tensor.Spec{DType: tensor.Int64, Shape: slices.Concat(counts, g.size)}.Bytes()
	must(err)
	taps := ints.Product(g.size)
	return c.intTable([]int{ints.Product(counts), taps}, func(i int) int {
		window, tap, pixel, pitch := i/taps, i%taps, 0, 1
		for axis, n := range slices.Backward(image) {
			place := window%counts[axis]*g.stride[axis] + tap%g.size[axis]*g.dilation[axis] - g.before[axis]
			if place < 0 || place >= n {
				return ints.Product(image)
			}
			window, tap, pixel, pitch = window/counts[axis], tap/g.size[axis], pixel+place*pitch, pitch*n
		}
		return pixel
	})
}

func maxPool(c *Call) *Tensor {
	original := c.image(0)
	x, g := original, c.poolGeometry(original)
	if !x.DType().IsFloat() {
		x = c.Cast(x, tensor.Float32)
	}
	y := c.MaxPool(x, g.size, g.window())
	if c.wants(1) {
		c.setOutput(1, c.Reshape(c.placesOfMaxima(x, g), shapeOf(y)...))
	}
	return c.like(y, original)
}

func (c *Call) placesOfMaxima(x *Tensor, g geometry) *Tensor {
	image, planes := x.Shape()[2:], c.matrix(x, 2)
	taps := c.taps(g, image)
	best := c.ArgMax(c.Gather(c.padAxis(planes, 1, 0, 1, c.number(x, math.Inf(-1))), taps, 1), 2)
	pixels := c.GatherAlong(taps, c.swapLast(best), 1)
	if c.flag("storage_order") {
		slices.Reverse(image)
		columnMajor := c.Transpose(c.intTable(image, func(i int) int { return i }))
		pixels = c.Gather(c.flat(columnMajor), pixels, 0)
	}
	return c.Add(c.swapLast(pixels), c.times(c.positions(planes.Dim(0), 0, 2), float64(planes.Dim(1))))
}

func averagePool(c *Call) *Tensor {
	x := c.image(0)
	g := c.poolGeometry(x)
	y, counted := c.AvgPool(x, g.size, g.window()), append([]int{1, 1}, x.Shape()[2:]...)
	if c.flag("count_include_pad") {
		for axis := range g.size {
			counted[axis+2] += g.before[axis] + g.after[axis]
			g.before[axis], g.after[axis] = 0, 0
		}
	}
	if slices.Max(slices.Concat(g.before, g.after, g.overhang)) == 0 {
		return y
	}
	return c.Div(y, c.AvgPool(c.Ones(counted, x.DType()), g.size, g.window()))
}

func (c *Call) lpNorm(x *Tensor, sum func(x *Tensor) *Tensor) *Tensor {
	p := float64(c.Int("p", 2))
	return c.PowScalar(sum(c.PowScalar(c.Abs(x), p)), 1/p)
}

func lpPool(c *Call) *Tensor {
	x := c.image(0)
	g := c.poolGeometry(x)
	return c.lpNorm(x, func(x *Tensor) *Tensor {
		return c.Scale(c.AvgPool(x, g.size, g.window()), float64(ints.Product(g.size)))
	})
}

func maxUnpool(c *Call) *Tensor {
	x := c.image(0)
	g, shape := c.readGeometry(c.perAxis("kernel_shape", x.Rank()-2, 1)), x.Shape()
	for axis, size := range g.size {
		shape[axis+2] = (shape[axis+2]-1)*g.stride[axis] + size - g.before[axis] - g.after[axis]
	}
	if c.has(2) {
		shape = intsOf(c.peek(2))
	}
	return c.scatter(checked(c.Zeros(shape, x.DType())), len(shape), c.in(1), x)
}

func col2im(c *Call) *Tensor {
	x, image, block := c.ranked(0, 3, 3), intsOf(c.peek(1)), intsOf(c.peek(2))
	require(len(image) == len(block) && slices.Min(append(slices.Concat(image, block), 1)) == 1, "got the image %v and the block %v", image, block)
	taps := checked(c.swapLast(c.taps(c.readGeometry(block), image)))
	channels, pixels := x.Dim(1)/taps.Dim(0), ints.Product(image)
	columns := c.Reshape(x, x.Dim(0), channels, taps.Dim(0), taps.Dim(1))
	y := c.ScatterAdd(c.Zeros([]int{x.Dim(0), channels, pixels + 1}, x.DType()), taps, columns, 2)
	return c.Reshape(c.Slice(y, 2, 0, pixels), append([]int{x.Dim(0), channels}, image...)...)
}
