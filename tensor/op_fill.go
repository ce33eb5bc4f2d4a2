package tensor

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/layout"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Zeros returns a tensor of zeros.
func (s *Session) Zeros(shape []int, dtype DType) *Tensor { return s.Full(shape, dtype, 0) }

// Ones returns a tensor of ones.
func (s *Session) Ones(shape []int, dtype DType) *Tensor { return s.Full(shape, dtype, 1) }

// Full returns a tensor in which every element is value, converted as by [Session.Cast].
func (s *Session) Full(shape []int, dtype DType, value float64) *Tensor {
	return s.Apply(fillOp, Attrs{"shape": shape, "dtype": dtype.String(), "value": value})
}

var fillOp = MustRegister(&Op{
	Name: "fill", Doc: "a tensor in which every element is value",
	Outputs: []string{"y"},
	Attrs:   []Attr{{Name: "shape", Default: []int{}, Required: true}, {Name: "dtype", Default: "float32"}, {Name: "value", Default: 0.0}},
	Shape: func(p *Plan) error {
		shape := p.Attrs.Ints("shape")
		if slices.ContainsFunc(shape, func(n int) bool { return n < 0 }) {
			return fmt.Errorf("got shape %v, want no negative length: %w", shape, ErrShape)
		}
		dtype, err := dtypeAttr(p.Attrs)
		p.Output(dtype, shape...)
		if value := p.Attrs.Float("value"); !dtype.IsFloat() && (value >= 1 || value <= -1 && array.IsSigned(dtype)) {
			p.Guarantee(0, divisorCheck{})
		}
		return err
	},
	Reference: func(c *Call) error {
		for i := range c.Out[0].Len() {
			array.SetFloat(c.Out[0], i, c.Attrs.Float("value"))
		}
		return nil
	},
	CPU: func(c *Call) error {
		data, word := c.Out[0].Data, fillPattern(c.Out[0].DType, c.Attrs.Float("value"))
		grain := grainOf(len(data), 2)
		if grain == len(data) { // so little that it must not allocate
			fillBytes(data, word)
			return nil
		}
		c.ParallelFor(len(data), grain, func(_, start, end int) { fillBytes(data[start:end], word) })
		return nil
	},
	GPU: func(c *GPUCall) error {
		fillOnGPU(c, c.Out[0], c.Attrs.Float("value"))
		return nil
	},
	Kernels: kernels(prim.Fill),
	Cases: func() []Case {
		fill := func(dtype DType, value float64, shape ...int) Case {
			return Case{
				Name:  fmt.Sprint(dtype, " ", shape, " of ", value),
				Attrs: Attrs{"shape": shape, "dtype": dtype.String(), "value": value},
			}
		}
		cases := []Case{fill(Float32, 7), refused(ErrShape, fill(Float32, 0, 2, -1)), timed(fill(Float32, 1, 4096, 1024))}
		for _, dtype := range array.DTypes {
			cases = append(cases, fill(dtype, -2.7, 3, 7), fill(dtype, 1e10, 19), fill(dtype, 0, 5))
		}
		for _, n := range vectorLengths {
			cases = append(cases, fill(Float32, 0.1, n))
		}
		return cases
	},
})

func fillOnGPU(c *GPUCall, y Buffer, value float64) {
	words := mem.Cast[uint32]([]uint64{fillPattern(y.DType, value)})
	n := ints.CeilDiv(y.Len()*y.DType.Size(), 4)
	c.LaunchThreads(prim.Fill, ints.CeilDiv(n, gpu.MapWidth), y, n, words[0], words[1])
}

// fillPattern returns the value, repeated over eight bytes.
func fillPattern(dtype DType, value float64) uint64 {
	var word [1]uint64
	a := Array{Spec: Spec{DType: dtype}, Data: mem.Cast[byte](word[:])}
	array.SetFloat(a, 0, value)
	repeat(a.Data, a.Data[:dtype.Size()])
	return word[0]
}

func fillBytes(data []byte, word uint64) {
	whole := len(data) &^ 7
	layout.Fill(mem.Cast[[8]byte](data[:whole]), [8]byte(mem.Cast[byte]([]uint64{word})))
	copy(data[whole:], mem.Cast[byte]([]uint64{word}))
}

// repeat fills dst with copies of pattern.
func repeat[T any](dst, pattern []T) {
	for done := copy(dst, pattern); done < len(dst); done *= 2 {
		copy(dst[done:], dst[:done])
	}
}
