package rns

import (
	"cmp"
	"fmt"

	"github.com/kiln/kiln/fhe/internal/memo"
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// Automorphism permutes values, so it needs no moduli.
var Automorphism = tensor.MustRegister(&tensor.Op{
	Name: "fhe.automorphism", Doc: "the values of x(X^power), from those of x(X)",
	Inputs: []string{"x"}, Outputs: []string{"y"}, Attrs: []tensor.Attr{powerAttr},
	Shape: func(p *tensor.Plan) error {
		shape, n := p.In[0].Shape, 0
		if len(shape) > 0 {
			n = shape[len(shape)-1]
		}
		p.Output(tensor.Uint64, shape...)
		return cmp.Or(p.WantDType(0, tensor.Uint64), CheckSize(n), checkPower(p.Attrs))
	},
	Reference: func(c *tensor.Call) error {
		n := sizeOf(c.In[0].Spec)
		copy(words(c.Out[0]), substituted(words(c.In[0]), n, powerOf(c.Attrs, n)))
		return nil
	},
	CPU: func(c *tensor.Call) error {
		b := basis{n: sizeOf(c.In[0].Spec)}
		sources := permutation(b.n, powerOf(c.Attrs, b.n))
		b.eachPart(c, c.In[0].Len()/b.n, func(_, row, start, end int) {
			permute(b.row(words(c.Out[0]), row)[start:], b.row(words(c.In[0]), row), sources[start:end])
		})
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		b := basis{n: sizeOf(c.In[0].Spec)}
		c.LaunchThreads(permuteKernel, c.In[0].Len(), c.Out[0], c.In[0], c.In[0].Len(), b.logN(), powerOf(c.Attrs, b.n))
		return nil
	},
	Kernels: []*kernel.Kernel{permuteKernel},
	Work:    inputWords,
	Cases:   automorphismCases,
})

var powerAttr = tensor.Attr{Name: "power", Default: 1}

func sizeOf(x tensor.Spec) int { return x.Shape[len(x.Shape)-1] }

func checkPower(a tensor.Attrs) error {
	if a.Int("power")%2 == 0 {
		return fmt.Errorf("got the power %d, want an odd one: %w", a.Int("power"), tensor.ErrArgument)
	}
	return nil
}

func powerOf(a tensor.Attrs, n int) int { return a.Int("power") & (2*n - 1) }

// sourceOf returns the place of the point that is point i to a power.
func sourceOf(i, n, power int) int {
	exponent := uint64(2*ntt.Reverse(i, n)+1) * uint64(power) % uint64(2*n)
	return ntt.Reverse(int(exponent/2), n)
}

func substituted(x []uint64, n, power int) []uint64 {
	y := make([]uint64, len(x))
	for i := range y {
		y[i] = x[i/n*n+sourceOf(i%n, n, power)]
	}
	return y
}

var permutations = memo.Cache[[2]int, []uint32]{Limit: 1 << 26}

func permutation(n, power int) []uint32 {
	return permutations.Get([2]int{n, power}, 4*n+100, func() []uint32 {
		sources := make([]uint32, n)
		for i := range sources {
			sources[i] = uint32(sourceOf(i, n, power))
		}
		return sources
	})
}

// permute moves two words at a time: neighbours stay neighbours. src is a whole row, or the block that holds the sources.
func permute(dst, src []uint64, sources []uint32) {
	dst = dst[:len(sources)]
	mask := uint32(len(src) - 1)
	for i := 1; i < len(dst); i += 2 {
		from := sources[i] & mask
		dst[i-1], dst[i] = src[from^1], src[from]
	}
}
