package tensor

import (
	"fmt"
	"math/rand/v2"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/tensor/internal/gpu"
)

// Cast returns x with another element type.
//
// Floats round to nearest even, reaching the 16-bit types through float32. A
// float becomes an integer by dropping its fraction and saturating, with 0 for
// NaN. Integers wrap. Whatever is not zero is true, and true is 1.
func (s *Session) Cast(x *Tensor, dtype DType) *Tensor {
	return s.Apply(castOp, Attrs{"dtype": dtype.String()}, x)
}

var castOp = MustRegister(&Op{
	Name: "cast", Doc: "x with another element type",
	Inputs: []string{"x"}, Outputs: []string{"y"},
	Attrs: []Attr{{Name: "dtype", Default: "", Required: true}},
	Shape: func(p *Plan) error {
		dtype, err := dtypeAttr(p.Attrs)
		p.Output(dtype, p.In[0].Shape...)
		return err
	},
	Reference: castReference,
	CPU: func(c *Call) error {
		castOnCPU(c, c.Out[0], c.In[0])
		return nil
	},
	GPU: func(c *GPUCall) error {
		castOnGPU(c, c.Out[0], c.In[0])
		return nil
	},
	Kernels: gpu.CastKernels(),
	Cases:   castCases,
})

func dtypeAttr(attrs Attrs) (DType, error) {
	dtype, err := ParseDType(attrs.Text("dtype"))
	if err != nil {
		return 0, fmt.Errorf("attribute dtype: %w", err)
	}
	return dtype, nil
}

func castReference(c *Call) error {
	x, y := c.In[0], c.Out[0]
	to, err := dtypeAttr(c.Attrs)
	for i := range x.Len() {
		switch {
		case x.DType.IsFloat():
			array.SetFloat(y, i, array.FloatAt(x, i))
		case to == Bool:
			y.Data[i] = truth(array.IntegerAt(x, i) != 0)
		case !to.IsFloat():
			array.SetInteger(y, i, array.IntegerAt(x, i))
		case x.DType == Uint64:
			array.SetFloat(y, i, nearest(uint64(array.IntegerAt(x, i)), to))
		default:
			array.SetFloat(y, i, nearest(array.IntegerAt(x, i), to))
		}
	}
	return err
}

// nearest rounds an integer once: to float64 if that is the type, and otherwise to float32.
func nearest[T int64 | uint64](v T, to DType) float64 {
	if to == Float64 {
		return float64(v)
	}
	return float64(float32(v))
}

func castOnGPU(c *GPUCall, dst, src Buffer) {
	c.LaunchThreads(gpu.Cast(src.DType, dst.DType), ints.CeilDiv(dst.Len(), gpu.CastWidth), dst, src, dst.Len())
}

func castOnCPU(c *Call, dst, src Array) {
	n := len(dst.Data) / dst.DType.Size()
	cost := dst.DType.Size() + src.DType.Size()
	if dst.DType.IsFloat() != src.DType.IsFloat() { // it may take several passes
		cost = slowElementCost
	}
	grain := grainOf(n, cost)
	if grain == n { // so little that it must not allocate
		vec.Convert(c.tier(), dst, src)
		return
	}
	c.ParallelFor(n, grain, func(_, start, end int) {
		vec.Convert(c.tier(), array.Slice(dst, start, end), array.Slice(src, start, end))
	})
}

func convert(dst, src Array) { vec.Convert(cpu.Portable, dst, src) }

type number = vec.Number

func castCases() []Case {
	var cases []Case
	for _, from := range array.DTypes {
		for _, to := range array.DTypes {
			cases = append(cases, Case{
				Name: fmt.Sprintf("%v to %v", from, to), Attrs: Attrs{"dtype": to.String()},
				Inputs: func(r *rand.Rand) []Array { return []Array{edgeValues(r, from, 131)} },
			})
		}
	}
	for _, n := range vectorLengths {
		cases = append(cases,
			randomCase(Attrs{"dtype": "bfloat16"}, Float32, []int{n}),
			randomCase(Attrs{"dtype": "float32"}, Float16, []int{n}))
	}
	return append(cases,
		smooth(randomCase(Attrs{"dtype": "float16"}, Float32, []int{3, 5})),
		smooth(randomCase(Attrs{"dtype": "float32"}, BFloat16, []int{3, 5})),
		refused(ErrDType, randomCase(Attrs{"dtype": "complex64"}, Float32, []int{2})),
		timed(randomCase(Attrs{"dtype": "float16"}, Float32, []int{4096, 1024})),
		timed(randomCase(Attrs{"dtype": "float32"}, BFloat16, []int{4096, 1024})))
}
