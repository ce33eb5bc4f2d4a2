package rns

import (
	"cmp"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// NTT takes coefficients to values, and InverseNTT takes them back.
var (
	NTT        = transformOp("fhe.ntt", "each polynomial's values at the odd powers of a root of unity, in bit-reversed order", false)
	InverseNTT = transformOp("fhe.inverse_ntt", "the polynomials that have these values", true)
)

func transformOp(name, doc string, inverse bool) *tensor.Op {
	reference, passes := evaluate, []lazyKernel{forwardOuterKernel, forwardInnerKernel}
	if inverse {
		reference, passes = interpolate, []lazyKernel{inverseInnerKernel, inverseOuterKernel}
	}
	return tensor.MustRegister(&tensor.Op{
		Name: name, Doc: doc, Inputs: []string{"x"}, Outputs: []string{"y"}, Attrs: []tensor.Attr{modulusAttr, moduliAttr},
		Shape: func(p *tensor.Plan) error {
			b, err := wantPolynomials(p, 0)
			p.Output(tensor.Uint64, p.In[0].Shape...)
			p.Guarantee(0, b.reduced())
			return err
		},
		Reference: func(c *tensor.Call) error {
			b := basisOf(moduliOf(c.Attrs), c.In[0].Spec)
			copy(words(c.Out[0]), b.transformed(words(c.In[0]), reference))
			return nil
		},
		CPU: func(c *tensor.Call) error {
			b, x, y := basisOf(moduliOf(c.Attrs), c.In[0].Spec), words(c.In[0]), words(c.Out[0])
			p, row := b.byLimb(c, len(x)/b.n)
			if inverse {
				p.block = func(r pipelineRow, start, _ int) { r.BeginInverse(row(y, r), row(x, r), start) }
				p.tails, p.tail = 1, func(r pipelineRow, _ int) { r.FinishInverse(row(y, r), nil) }
			} else {
				p.heads, p.head = 1, func(r pipelineRow, _ int) { r.Begin(row(y, r), row(x, r)) }
				p.block = func(r pipelineRow, start, _ int) { r.Finish(row(y, r), start) }
			}
			b.runPipeline(c, p)
			return nil
		},
		GPU: func(c *tensor.GPUCall) error {
			g := transformsOnGPU(c, basisOf(moduliOf(c.Attrs), c.In[0].Spec))
			if inverse {
				g.inverse(c.Out[0], g.whole(c.In[0]), nil)
			} else {
				g.forward(c.Out[0], g.whole(c.In[0]))
			}
			return nil
		},
		Kernels: kernelsOf([]*kernel.Kernel{checkKernel, twiddlesKernel}, passes...),
		Cases:   transformCases,
		Work:    inputWords,
	})
}

// byLimb starts a pipeline for the rows of whole polynomials, and returns how to find a row
// in them. It does one prime's rows in a run, so that its tables stay in cache.
func (b basis) byLimb(c *tensor.Call, rows int) (pipeline, func(x []uint64, r pipelineRow) []uint64) {
	polys, tables := rows/len(b.primes), b.limbs(c)
	row := func(x []uint64, r pipelineRow) []uint64 { return b.row(x, r.row%polys*len(b.primes)+r.row/polys) }
	return pipeline{rows: rows, limb: func(i int) *ntt.Limb { return tables[i/polys] }}, row
}

// limbs returns the CPU tables of all the primes.
func (b basis) limbs(c *tensor.Call) []*ntt.Limb {
	tables := make([]*ntt.Limb, len(b.primes))
	for j := range tables {
		tables[j] = b.limb(c, j)
	}
	return tables
}

// transformed returns the result of f on each row of x.
func (b basis) transformed(x []uint64, f func(x []uint64, root, p uint64) []uint64) (y []uint64) {
	for row := range len(x) / b.n {
		p := b.primes[row%len(b.primes)]
		y = append(y, f(b.row(x, row), rootOf(p, b.n), p)...)
	}
	return y
}

// evaluate defines the transform.
func evaluate(x []uint64, root, p uint64) []uint64 {
	twisted, power := make([]uint64, len(x)), uint64(1)
	for i := range x {
		twisted[i], power = ntt.Mul(x[i], power, p), ntt.Mul(power, root, p)
	}
	return bitReversed(fourier(twisted, ntt.Mul(root, root, p), p))
}

func interpolate(y []uint64, root, p uint64) []uint64 {
	root = ntt.Invert(root, p)
	x, power := fourier(bitReversed(y), ntt.Mul(root, root, p), p), ntt.Invert(uint64(len(y)), p)
	for i := range x {
		x[i], power = ntt.Mul(x[i], power, p), ntt.Mul(power, root, p)
	}
	return x
}

// Evaluate is the reference transform, for one polynomial modulo one prime.
func Evaluate(x []uint64, p uint64) []uint64 { return evaluate(x, rootOf(p, len(x)), p) }

// Interpolate undoes [Evaluate].
func Interpolate(y []uint64, p uint64) []uint64 { return interpolate(y, rootOf(p, len(y)), p) }

// fourier returns the values of x at 1, w, w², …, from those of its even and odd parts.
func fourier(x []uint64, w, p uint64) []uint64 {
	half, y := len(x)/2, slices.Clone(x)
	if half == 0 {
		return y
	}
	for i, c := range x {
		y[i%2*half+i/2] = c
	}
	square, power := ntt.Mul(w, w, p), uint64(1)
	even, odd := fourier(y[:half], square, p), fourier(y[half:], square, p)
	for i := range half {
		t := ntt.Mul(odd[i], power, p)
		y[i], y[half+i], power = (even[i]+t)%p, (even[i]+p-t)%p, ntt.Mul(power, w, p)
	}
	return y
}

func bitReversed(x []uint64) []uint64 {
	y := make([]uint64, len(x))
	for i := range y {
		y[i] = x[ntt.Reverse(i, len(x))]
	}
	return y
}

// PolyMul multiplies polynomials that are given by their coefficients.
var PolyMul = tensor.MustRegister(&tensor.Op{
	Name: "fhe.polymul", Doc: "a·b modulo X^n + 1 and the modulus",
	Inputs: []string{"a", "b"}, Outputs: []string{"product"}, Attrs: []tensor.Attr{modulusAttr, moduliAttr},
	Shape: func(p *tensor.Plan) error {
		b, err := wantPolynomials(p, 0)
		p.Output(tensor.Uint64, p.In[0].Shape...)
		p.Require(1, b.reduced())
		p.Guarantee(0, b.reduced())
		return cmp.Or(err, p.Want(1, tensor.Uint64, p.In[0].Shape...))
	},
	Reference: func(c *tensor.Call) error {
		b := basisOf(moduliOf(c.Attrs), c.In[0].Spec)
		for row := range c.In[0].Len() / b.n {
			p, product := b.primes[row%len(b.primes)], b.row(words(c.Out[0]), row)
			for i, x := range b.row(words(c.In[0]), row) {
				for j, y := range b.row(words(c.In[1]), row) {
					if term := ntt.Mul(x, y, p); i+j < b.n {
						product[i+j] = (product[i+j] + term) % p
					} else {
						product[i+j-b.n] = (product[i+j-b.n] + p - term) % p
					}
				}
			}
		}
		return nil
	},
	CPU: func(c *tensor.Call) error {
		b := basisOf(moduliOf(c.Attrs), c.In[0].Spec)
		p, row := b.byLimb(c, c.In[0].Len()/b.n)
		out, spare, pairs := words(c.Out[0]), tensor.Scratch[uint64](c, b.slots(c, p.rows, 0)*b.n), workspaces(c, 0, 0, 1)
		factors := func(r pipelineRow) [2][]uint64 { return [2][]uint64{row(out, r), b.row(spare, r.slot)} }
		p.heads, p.head = 2, func(r pipelineRow, i int) { r.Begin(factors(r)[i], row(words(c.In[i]), r)) }
		p.block = func(r pipelineRow, start, end int) {
			x, pair := factors(r), pairs[r.worker].pairs
			r.Finish(x[0], start)
			r.Finish(x[1], start)
			pair[0] = ntt.Pair{A: x[0], B: x[1]}
			r.Dot(x[0][start:end], pair, start)
			r.BeginInverse(x[0], x[0], start)
		}
		p.tails, p.tail = 1, func(r pipelineRow, _ int) { r.FinishInverse(row(out, r), nil) }
		b.runPipeline(c, p)
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		g, size := transformsOnGPU(c, basisOf(moduliOf(c.Attrs), c.In[0].Spec)), c.In[0].Len()
		x, y, product := c.Out[0], c.Scratch(tensor.Uint64, size), c.Scratch(tensor.Uint64, size)
		g.forward(x, g.whole(c.In[0]))
		g.forward(y, g.whole(c.In[1]))
		rows := size / g.n
		c.LaunchThreads(multiplyKernel, size, product, x, y, g.constants, size, g.logN(), rows, len(g.primes), 1, 1, rows, 1, rows, g.logN(), false)
		g.inverse(c.Out[0], g.whole(product), nil)
		return nil
	},
	Kernels: transformKernels([]*kernel.Kernel{multiplyKernel}, forwardInnerKernel),
	Cases:   polyMulCases,
	Work:    inputWords,
})
