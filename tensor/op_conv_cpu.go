package tensor

import (
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/tensor/internal/conv"
)

// convHost lends a call to package conv.
type convHost struct{ *Call }

func (h convHost) Tier() cpu.Tier           { return h.tier() }
func (h convHost) Scratch(bytes int) []byte { return Scratch[uint8](h.Call, bytes) }
func (h convHost) Mark() [2]int             { return [2]int{len(h.run.blocks), h.run.smallUsed} }

func (h convHost) Release(mark [2]int) {
	r := h.run
	for _, b := range r.blocks[mark[0]:] {
		b.Free()
	}
	r.blocks, r.smallUsed = slices.Delete(r.blocks, mark[0], len(r.blocks)), mark[1]
}

// packedFilters is the key of a convolution's packed weights.
type packedFilters struct {
	transposed, winograd bool
	groups, ins, outs    int
	axes                 [3]sliding // those parts of each that decide the phases
}

func (v convolution) onCPU(c *Call) error {
	sizes, _ := v.sizes(c.Attrs, c.In[convX].Shape, c.In[convWeight].Shape)
	if c.Out[0].DType == Float64 {
		return convolveOnCPU(c, v, &sizes, convOperandsOf[float64](c))
	}
	o, p := convOperandsOf[float32](c), sizes.problem()
	defer storeResult(c, o.y)
	if !c.Attrs.Bool("winograd") || !p.SuitsWinograd() {
		return convolveOnCPU(c, v, &sizes, o)
	}
	h := convHost{c}
	weights := packedOrScratch(c, packedFilters{winograd: true, ins: p.In, outs: p.Out}, p.WinogradLen(), func(packed []float32) {
		conv.PackWinograd(h, &p, packed, inputIn[float32](c, convWeight))
	})
	return conv.Winograd(h, p, o.y, o.x, weights, o.Epilogue, func(sample int) error {
		defer h.Release(h.Mark())
		one := sizes
		one.batch = 1
		return convolveOnCPU(c, v, &one, o.sample(sample, sizes.batch))
	})
}

type convOperands[T cpu.Float] struct {
	y, x []T
	conv.Epilogue[T]
}

func convOperandsOf[T cpu.Float](c *Call) convOperands[T] {
	e := conv.Epilogue[T]{Bias: inputIn[T](c, convBias), Residual: inputIn[T](c, convResidual), Activation: activation.FunctionOf(c.Attrs)}
	return convOperands[T]{resultIn[T](c), inputIn[T](c, convX), e}
}

func (o convOperands[T]) sample(i, batch int) convOperands[T] {
	part := func(all []T) []T { return all[i*len(all)/batch : (i+1)*len(all)/batch] }
	o.y, o.x, o.Residual = part(o.y), part(o.x), part(o.Residual)
	return o
}

func packedOrScratch[T cpu.Float](c *Call, key packedFilters, n int, pack func(packed []T)) []T {
	weights := Packed(c, convWeight, key, n, pack)
	if weights == nil {
		weights = Scratch[T](c, n)
		pack(weights)
	}
	return weights
}

func convolveOnCPU[T cpu.Float](c *Call, v convolution, sizes *convSizes, o convOperands[T]) error {
	h, p := convHost{c}, sizes.problem()
	key, packFrom, convolve := packedFilters{transposed: v.transposed, groups: p.Groups, ins: p.In, outs: p.Out}, conv.Pack[T], conv.Forward[T]
	key.axes[0].size = sizes.taps()
	if v.transposed {
		packFrom, convolve = conv.PackTransposed[T], conv.Transposed[T]
		for i, s := range sizes.axes {
			s.length, s.windows, s.after = min(s.length, s.stride), 0, 0
			key.axes[i] = s
		}
	}
	weights := Elements[T](c.In[convWeight])
	if v.transposed || p.Out > 1 || weights == nil { // a strip of one row is packed as it is
		weights = packedOrScratch(c, key, p.WeightsLen(), func(packed []T) { packFrom(h, &p, packed, inputIn[T](c, convWeight)) })
	}
	return convolve(h, p, o.y, o.x, weights, o.Epilogue)
}

func weightGradientOnCPU(c *Call) error {
	p, err := weightGradientSizes(c.Attrs, c.In[0].Shape, c.In[1].Shape)
	if c.Out[0].DType == Float64 {
		conv.WeightGradient(convHost{c}, p.problem(), resultIn[float64](c), inputIn[float64](c, 0), inputIn[float64](c, 1))
		return err
	}
	dw := resultIn[float32](c)
	conv.WeightGradient(convHost{c}, p.problem(), dw, inputIn[float32](c, 0), inputIn[float32](c, 1))
	storeResult(c, dw)
	return err
}
