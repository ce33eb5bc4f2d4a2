package tensor

import (
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/mem"
)

// widener lets float32 kernels serve the 16-bit floats, a chunk of eachChunk at a time.
// For any other type it hands back the arrays' own memory.
type widener struct {
	tier    cpu.Tier
	share   int // the most elements in a chunk, which when it is widened should stay in the cache; or 0
	scratch shares[float32]
}

func newWidener(c *Call, dtype DType, operands int) widener {
	w := widener{tier: c.tier()}
	if array.IsHalf(dtype) {
		w.share = min(gatherBlock, c.Out[0].Len())
		w.scratch = workerScratch[float32](c, operands*w.share)
	}
	return w
}

// operand returns a as float32.
func (w widener) operand(worker, i int, a Array) []float32 {
	values := w.space(worker, i, a)
	if w.share > 0 {
		vec.Convert(w.tier, viewOf(values), a)
	}
	return values
}

// result returns where to put the float32 values of a. It may be operand 0.
func (w widener) result(worker int, a Array) []float32 { return w.space(worker, 0, a) }

func (w widener) store(a Array, result []float32) {
	if w.share > 0 {
		vec.Convert(w.tier, a, viewOf(result))
	}
}

func (w widener) space(worker, i int, a Array) []float32 {
	if w.share == 0 {
		return mem.Cast[float32](a.Data)
	}
	return w.scratch.of(worker)[i*w.share:][:len(a.Data)/2]
}

// viewOf returns values as an array with no shape, which takes no allocation.
func viewOf[T Element](values []T) Array {
	return Array{Spec: Spec{DType: array.DTypeOf[T]()}, Data: mem.Cast[byte](values)}
}

// accumulatorOf returns the type in which kernels compute on d.
func accumulatorOf(d DType) DType {
	if array.IsHalf(d) {
		return Float32
	}
	return d
}

// as returns t itself if it is nil or has the type, and otherwise a cast.
func (s *Session) as(t *Tensor, dtype DType) *Tensor {
	if t == nil || t.DType() == dtype {
		return t
	}
	return s.Cast(t, dtype)
}

// inFloat32If returns a Gradient that works on float32 copies of 16-bit tensors,
// and rounds once, in the calls where it would otherwise round terms before it
// combines them. The op's tensors have one type.
func inFloat32If(combines func(*Backward) bool, gradient func(*Backward) []*Tensor) func(*Backward) []*Tensor {
	return func(b *Backward) []*Tensor {
		s, dtype := b.Session, b.In[0].DType()
		if dtype == accumulatorOf(dtype) || !combines(b) {
			return gradient(b)
		}
		all := func(tensors []*Tensor, dtype DType) (casts []*Tensor) {
			for _, t := range tensors {
				casts = append(casts, s.as(t, dtype))
			}
			return casts
		}
		wide := *b
		wide.In, wide.Out, wide.Grad = all(b.In, Float32), all(b.Out, Float32), all(b.Grad, Float32)
		return all(gradient(&wide), dtype)
	}
}

// inputIn returns an input's own elements if they are Ts, and otherwise a cast of them in scratch space. An absent input gives nil.
func inputIn[T cpu.Float](c *Call, input int) []T {
	x := c.In[input]
	if !x.Present() || x.DType == array.DTypeOf[T]() {
		return Elements[T](x)
	}
	wide := Scratch[T](c, x.Len())
	castOnCPU(c, ArrayOf(wide), x)
	return wide
}

// resultIn returns where a kernel puts the first output as Ts, before storeResult.
func resultIn[T cpu.Float](c *Call) []T {
	if y := c.Out[0]; y.DType != array.DTypeOf[T]() {
		return Scratch[T](c, y.Len())
	}
	return Elements[T](c.Out[0])
}

func storeResult[T cpu.Float](c *Call, result []T) {
	if y := c.Out[0]; y.DType != array.DTypeOf[T]() {
		castOnCPU(c, y, viewOf(result))
	}
}
