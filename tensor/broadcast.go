package tensor

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// broadcastOutput declares an output with the shape that the inputs broadcast to.
func broadcastOutput(p *Plan, dtype DType) error {
	shape := p.In[0].Shape
	if len(p.In) == 1 || len(p.In) == 2 && slices.Equal(shape, p.In[1].Shape) {
		p.Output(dtype, shape...)
		return nil
	}
	var dims [layout.MaxOperands][MaxRank]int
	for i := 1; i < len(p.In); i++ {
		joint, ok := layout.BroadcastShape(dims[i][:0], shape, p.In[i].Shape)
		if !ok {
			return fmt.Errorf("%s: got shape %v, want one that broadcasts with %v: %w", p.op.inputName(i), p.In[i].Shape, slices.Clone(shape), ErrShape)
		}
		shape = joint
	}
	p.Output(dtype, shape...)
	return nil
}

// broadcastIndex returns the element of an operand that element i of a result
// is made from. It is the references' own, and shares nothing with the kernels'.
func broadcastIndex(i int, result, operand []int) int {
	index, stride := 0, 1
	for back := 1; back <= len(operand); back++ {
		dim, own := result[len(result)-back], operand[len(operand)-back]
		index += i % dim % own * stride
		i, stride = i/dim, stride*own
	}
	return index
}

// launchPair launches one of the kernels of [gpu.Binary], or one that takes more parameters.
func launchPair(c *GPUCall, family prim.Family, y, a, b Buffer, more ...any) {
	spread := layout.StridesOver(y.Shape, a.Shape, b.Shape)
	args := gpu.WithSpread(&spread, y, a, b, y.Len())
	c.LaunchThreads(family[a.DType], ints.CeilDiv(y.Len(), gpu.MapWidth), append(args, more...)...)
}

// sumTo undoes broadcasting: it sums grad over the axes along which a tensor of
// this shape was repeated.
func (s *Session) sumTo(grad *Tensor, shape []int) *Tensor {
	var axes []int
	for axis, n := range grad.shape() {
		if own := axis + len(shape) - grad.Rank(); n != 1 && (own < 0 || shape[own] == 1) {
			axes = append(axes, axis)
		}
	}
	if axes != nil {
		grad = s.Sum(grad, axes...)
	}
	return s.Reshape(grad, shape...)
}

// partials returns the Gradient of an op that broadcasts, given the gradient with
// respect to input i in the shape of the output.
func partials(partial func(b *Backward, i int) *Tensor) func(*Backward) []*Tensor {
	return func(b *Backward) []*Tensor {
		grads := make([]*Tensor, len(b.In))
		for i, x := range b.In {
			if b.Needs[i] {
				grads[i] = b.Session.sumTo(partial(b, i), x.shape())
			}
		}
		return grads
	}
}
