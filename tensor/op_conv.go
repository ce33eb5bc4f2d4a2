package tensor

import (
	"cmp"
	"fmt"
	"math"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/tensor/internal/conv"
)

// ConvOptions is a dense convolution's geometry, and what it fuses: the result is activation(sums + bias + residual).
type ConvOptions struct {
	Window
	Groups     int     // of channels that are convolved apart; 0 means 1
	Bias       *Tensor // [out], or nil
	Residual   *Tensor // in the result's shape, or nil
	Activation Activation
	// OutputPadding lengthens the result of [Session.ConvTranspose], by less than the stride. It has one
	// value for all spatial axes, one for each, or none for 0.
	OutputPadding []int
	// Winograd lets the CPU's [Session.Conv] do a quarter of the multiplications for a large 3×3 layer. A
	// result's rounding error then follows the largest inputs within 5 pixels, and not only its window's.
	Winograd bool
}

// Conv returns a 1-D, 2-D or 3-D convolution of floats, in PyTorch's layout and with
// its meaning (cross-correlation). x is [batch, in] followed by its spatial axes, and
// weight is [out, in/groups] followed by the window's size.
// A sample's bits do not depend on the rest of the batch.
func (s *Session) Conv(x, weight *Tensor, o ConvOptions) *Tensor {
	return s.convolve(convOp, x, weight, o)
}

// ConvTranspose is the gradient of [Session.Conv] with respect to its x, as PyTorch's conv_transpose
// is. weight is [in, out/groups] followed by the window's size.
func (s *Session) ConvTranspose(x, weight *Tensor, o ConvOptions) *Tensor {
	return s.convolve(convTransposeOp, x, weight, o)
}

func (s *Session) convolve(op *Op, x, weight *Tensor, o ConvOptions) *Tensor {
	attrs := o.attrs()
	attrs["groups"] = cmp.Or(o.Groups, 1)
	if len(o.OutputPadding) > 0 {
		attrs["output_padding"] = o.OutputPadding
	}
	if o.Winograd && op == convOp {
		attrs["winograd"] = true
	}
	return s.applyActivated(op, attrs, o.Activation, x, weight, o.Bias, o.Residual)
}

// The inputs of both convolutions.
const convX, convWeight, convBias, convResidual = 0, 1, 2, 3

var convOp, convTransposeOp, convWeightGradientOp *Op

func init() {
	groups := Attr{Name: "groups", Default: 1}
	convOp = convolution{}.register("conv", "activation(a dense convolution of [batch, in, ...] by [out, in/groups, ...] + bias + residual)",
		groups, Attr{Name: "winograd", Default: false})
	convTransposeOp = convolution{transposed: true}.register("conv_transpose", "conv's gradient with respect to x, for a weight of [in, out/groups, ...]",
		groups, Attr{Name: "output_padding", Default: []int{}})
	convWeightGradientOp = MustRegister(&Op{
		Name: "conv_weight_gradient", Internal: true, Doc: "conv's gradient with respect to its weight",
		Inputs: []string{"x", "grad"}, Outputs: []string{"dw"}, Attrs: windowAttrs(groups, Attr{Name: "size", Default: []int{}, Required: true}),
		Shape: func(plan *Plan) error {
			x, grad := plan.In[0], plan.In[1]
			p, err := weightGradientSizes(plan.Attrs, x.Shape, grad.Shape)
			if err != nil {
				return err
			}
			plan.Output(x.DType, p.size(p.groups*p.outs, p.ins)...)
			return cmp.Or(plan.WantDType(0, floatDTypes...), plan.Want(1, x.DType, p.output(p.batch, p.groups*p.outs)...))
		},
		Reference: func(c *Call) error { return weightGradientSums(c, func(x float64) float64 { return x }) },
		Bound: func(c *Call, unit float64) error {
			err := weightGradientSums(c, math.Abs)
			dw := Elements[float64](c.Out[0])
			activation.None.Bound(dw, dw, c.In[1].Len()/c.In[1].Shape[1], unit)
			return err
		},
		CPU: weightGradientOnCPU, Compose: composeWeightGradient, Cases: weightGradientCases,
	})
}

// convolution is the op conv, or its transpose.
type convolution struct{ transposed bool }

func (v convolution) register(name, doc string, attrs ...Attr) *Op {
	return MustRegister(&Op{
		Name: name, Doc: doc, Inputs: []string{"x", "weight", "bias", "residual"}, Optional: 2, Outputs: []string{"y"},
		Attrs: windowAttrs(append(attrs, Attr{Name: "activation", Default: ""})...),
		Shape: v.shape,
		Reference: func(c *Call) error {
			y := Elements[float64](c.Out[0])
			v.sums(c, y, func(x float64) float64 { return x })
			activation.Of(c.Attrs).Apply(y)
			return nil
		},
		Bound: func(c *Call, unit float64) error {
			y := Elements[float64](c.Out[0])
			magnitudes := make([]float64, len(y))
			v.sums(c, magnitudes, math.Abs)
			terms := c.In[convWeight].Len()/c.Out[0].Shape[1] + 2
			sizes, _ := v.sizes(c.Attrs, c.In[convX].Shape, c.In[convWeight].Shape)
			if p := sizes.problem(); c.Attrs.Bool("winograd") && p.SuitsWinograd() {
				nested := make([]float64, len(y))
				conv.WinogradMagnitudes(p, nested, Elements[float64](c.In[convX]), Elements[float64](c.In[convWeight]))
				for i, m := range nested {
					if !math.IsNaN(m) && !math.IsInf(m, 0) {
						magnitudes[i] += m * float64(p.In+conv.WinogradRoundings) / float64(2*terms)
					}
				}
			}
			activation.Of(c.Attrs).Bound(y, magnitudes, terms, unit)
			return nil
		},
		CPU: v.onCPU, Compose: v.compose, Gradient: v.gradient, Cases: v.cases,
	})
}

// convSizes is a convolution that takes images to windows, or whose transpose takes them back.
type convSizes struct {
	patches
	batch, groups, ins, outs int // the channels are those of a group
}

func (p *convSizes) problem() conv.Problem {
	return conv.Problem{Geometry: p.geometry(), Batch: p.batch, Groups: p.groups, In: p.ins, Out: p.outs}
}

func (v convolution) sizes(attrs Attrs, x, weight []int) (p convSizes, err error) {
	groups := attrs.Int("groups")
	if len(x) < 3 || len(weight) != len(x) || groups < 1 || weight[0]%groups != 0 || x[1]%groups != 0 ||
		v.transposed && weight[0] != x[1] || !v.transposed && weight[1] != x[1]/groups || weight[1] > array.MaxBytes/groups {
		want := map[bool]string{false: "[out in/groups ...]", true: "[in out/groups ...]"}[v.transposed]
		return p, fmt.Errorf("got x %v, weight %v and %d groups, want [batch in ...] and %s, with groups dividing both: %w", x, weight, groups, want, ErrShape)
	}
	p = convSizes{batch: x[0], groups: groups, ins: weight[1], outs: weight[0] / groups}
	if v.transposed {
		p.patches, err = patchesReaching(attrs, spatial(x), spatial(weight))
	} else {
		p.patches, err = patchesOf(attrs, spatial(x), spatial(weight), false)
	}
	return p, err
}

// patchesReaching is patchesOf for the image that so many windows cover.
func patchesReaching(attrs Attrs, windows, size []int) (patches, error) {
	p, err := windowsOf(attrs, len(windows), size, false)
	if err != nil {
		return p, err
	}
	extras := attrs.Ints("output_padding")
	for axis, n := range windows {
		s, extra := &p.own()[axis], 0
		if len(extras) > 0 {
			extra = extras[min(axis, len(extras)-1)]
		}
		if len(extras) > 1 && len(extras) != p.rank || extra < 0 || extra >= s.stride {
			return p, fmt.Errorf("output_padding: got %v, want one value or %d, from 0 to less than the stride: %w", extras, p.rank, ErrArgument)
		}
		s.windows = n
		length := s.reach() + int64(extra)
		if n == 0 || n > array.MaxBytes/s.stride || length < 1 || length > array.MaxBytes {
			return p, fmt.Errorf("got an image of %v, want one whose windows of %v reach from 1 to 2^46 places beyond their padding: %w", windows, size, ErrShape)
		}
		s.length = int(length)
	}
	return p, nil
}

func (v convolution) output(p *convSizes) []int {
	if v.transposed {
		return p.image(p.batch, p.groups*p.ins)
	}
	return p.output(p.batch, p.groups*p.outs)
}

func (v convolution) shape(plan *Plan) error {
	x := plan.In[convX]
	p, err := v.sizes(plan.Attrs, x.Shape, plan.In[convWeight].Shape)
	if err != nil {
		return err
	}
	shape := v.output(&p)
	plan.Output(x.DType, shape...)
	return cmp.Or(checkActivation(plan.Attrs), plan.WantDType(convX, floatDTypes...), plan.WantDType(convWeight, x.DType),
		plan.Want(convBias, x.DType, shape[1]), plan.Want(convResidual, x.DType, shape...))
}

// eachProduct is the definition: it visits each element of the images that meets a weight, and the element of the windows that gets their product.
func (p *convSizes) eachProduct(visit func(pixel, weight, window int)) {
	taps, windows, pixels := p.taps(), p.windows(), p.pixels()
	for window := range windows {
		for tap := range taps {
			pixel, inside := p.pixel(window, tap)
			for plane := 0; inside && plane < p.batch*p.groups*p.outs; plane++ {
				for in := range p.ins {
					visit((plane/p.outs*p.ins+in)*pixels+pixel, (plane%(p.groups*p.outs)*p.ins+in)*taps+tap, plane*windows+window)
				}
			}
		}
	}
}

// sums sets y to what the activation is applied to, with f applied to each input of each sum.
func (v convolution) sums(c *Call, y []float64, f func(float64) float64) {
	x, weights := Elements[float64](c.In[convX]), Elements[float64](c.In[convWeight])
	bias, residual := Elements[float64](c.In[convBias]), Elements[float64](c.In[convResidual])
	p, _ := v.sizes(c.Attrs, c.In[convX].Shape, c.In[convWeight].Shape)
	p.eachProduct(func(from, weight, to int) {
		if v.transposed {
			from, to = to, from
		}
		y[to] += f(weights[weight]) * f(x[from])
	})
	plane := ints.Product(spatial(c.Out[0].Shape))
	for i := range y {
		if bias != nil {
			y[i] += f(bias[i/plane%len(bias)])
		}
		if residual != nil {
			y[i] += f(residual[i])
		}
	}
}

func weightGradientSizes(attrs Attrs, x, grad []int) (p convSizes, err error) {
	groups := attrs.Int("groups")
	if len(x) < 3 || len(grad) != len(x) || groups < 1 || x[1]%groups != 0 || grad[1]%groups != 0 {
		return p, fmt.Errorf("got x %v, grad %v and %d groups, want [batch in ...] and [batch out ...], with groups dividing both: %w", x, grad, groups, ErrShape)
	}
	p = convSizes{batch: x[0], groups: groups, ins: x[1] / groups, outs: grad[1] / groups}
	p.patches, err = patchesOver(attrs, x)
	return p, err
}

func weightGradientSums(c *Call, f func(float64) float64) error {
	x, grad, dw := Elements[float64](c.In[0]), Elements[float64](c.In[1]), Elements[float64](c.Out[0])
	p, err := weightGradientSizes(c.Attrs, c.In[0].Shape, c.In[1].Shape)
	clear(dw)
	p.eachProduct(func(pixel, weight, window int) { dw[weight] += f(x[pixel]) * f(grad[window]) })
	return err
}

// convBackward returns the gradient with respect to the images of a convolution.
func (s *Session) convBackward(p patches, grad, weight *Tensor, groups int) *Tensor {
	if p.pixels() == 0 {
		return s.Zeros(p.image(grad.Dim(0), groups*weight.Dim(1)), grad.DType())
	}
	unread := p.each(nil, func(s sliding) int { return s.length - int(s.reach()) })
	return s.ConvTranspose(grad, weight, ConvOptions{Window: p.window(), Groups: groups, OutputPadding: unread})
}

func (v convolution) gradient(b *Backward) []*Tensor {
	s, x, weight := b.Session, b.In[convX], b.In[convWeight]
	p, _ := v.sizes(b.Attrs, x.shape(), weight.shape())
	op := convOp
	if v.transposed {
		op = convTransposeOp
	}
	grad := activationGradient(b, op)
	grads := []*Tensor{convResidual: grad}
	switch {
	case b.Needs[convX] && v.transposed:
		grads[convX] = s.Conv(grad, weight, ConvOptions{Window: p.window(), Groups: p.groups})
	case b.Needs[convX]:
		grads[convX] = s.convBackward(p.patches, grad, weight, p.groups)
	}
	if b.Needs[convWeight] {
		attrs, images, windows := p.attrs(), x, grad
		attrs["groups"] = p.groups
		if v.transposed {
			images, windows = grad, x
		}
		grads[convWeight] = s.Apply(convWeightGradientOp, attrs, images, windows)
	}
	if b.Needs[convBias] {
		grads[convBias] = s.Sum(grad, []int{0, 2, 3, 4}[:1+p.rank]...)
	}
	return grads
}
