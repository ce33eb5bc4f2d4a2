package rns

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/kiln/kiln/fhe/internal/memo"
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

var conversions = memo.Cache[[2]primesKey, *conversion]{Limit: 1 << 20}

// conversionOf returns the two bases of a call of [ConvertBasis], and the way between them.
func conversionOf(a tensor.Attrs, x tensor.Spec) (from, to basis, v *conversion) {
	from, to = basisOf(a.Uint64s("moduli"), x), basisOf(a.Uint64s("to"), x)
	return from, to, conversions.Get([2]primesKey{keyOf(from.primes), keyOf(to.primes)}, (len(from.primes)+4)*(len(to.primes)+4),
		func() *conversion { return newConversion(slices.Clone(from.primes), slices.Clone(to.primes)) })
}

// ConvertBasis takes coefficients [..., limbs, n] to other primes.
var ConvertBasis = tensor.MustRegister(&tensor.Op{
	Name: "fhe.convert_basis", Doc: "the residues, modulo other primes, of the integers nearest to zero that have these",
	Inputs: []string{"x"}, Outputs: []string{"y"}, Attrs: []tensor.Attr{moduliAttr, {Name: "to", Default: []uint64{}}},
	Shape: func(p *tensor.Plan) error {
		from, err := wantPolynomials(p, 0)
		if err != nil {
			return err
		}
		shape, axis := p.In[0].Shape, len(p.In[0].Shape)-2
		if axis < 0 || shape[axis] != len(from.primes) {
			return fmt.Errorf("got shape %v, want [… %d %d]: %w", shape, len(from.primes), from.n, tensor.ErrShape)
		}
		to := p.Attrs.Uint64s("to")
		p.Output(tensor.Uint64, append(shape[:axis:axis], len(to), from.n)...)
		p.Guarantee(0, basis{to, from.n}.reduced())
		return cmp.Or(CheckPrimes(to, from.n), checkConversion(from.primes, to))
	},
	Reference: func(c *tensor.Call) error {
		from, to, _ := conversionOf(c.Attrs, c.In[0].Spec)
		for poly, size := 0, len(from.primes)*from.n; poly < c.In[0].Len()/size; poly++ {
			copy(words(c.Out[0])[poly*len(to.primes)*to.n:], converted(words(c.In[0])[poly*size:][:size], from.primes, to.primes))
		}
		return nil
	},
	CPU: func(c *tensor.Call) error {
		from, to, v := conversionOf(c.Attrs, c.In[0].Spec)
		sources, targets, count := from.limbs(c), to.limbs(c), len(from.primes)
		size := min(from.n, 1<<10) // of a task, whose shares stay in cache
		spaces := workspaces(c, (count+1)*size, count+1, 0)
		c.ParallelFor(c.In[0].Len()/count/size, 1, func(worker, task, _ int) {
			w, poly, start := spaces[worker], task*size/from.n, task*size%from.n
			for s, l := range sources {
				w.terms[0] = ntt.Term{X: from.row(words(c.In[0]), poly*count+s), Factor: ntt.NewFactor(v.scales[s], from.primes[s])}
				l.Combine(w.rows[s*size:][:size], w.terms[:1], start, 0, 0)
			}
			v.countWraps(sources[0], w.rows, size, 0, size, w.terms)
			for j, l := range targets {
				v.convert(l, to.row(words(c.Out[0]), poly*len(targets)+j)[start:start+size], w.rows, j, 0, size, w.terms)
			}
		})
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		from, to, v := conversionOf(c.Attrs, c.In[0].Spec)
		g, size := onGPU(c, from), c.In[0].Len()
		shares := c.Scratch(tensor.Uint64, size)
		c.LaunchThreads(scaleKernel, size, shares, c.In[0], g.upload(factorsOf(v.scales, from.primes)), g.constants, size, g.logN(), len(from.primes))
		onGPU(c, to).convert(c.Out[0], shares, v)
		return nil
	},
	Kernels: []*kernel.Kernel{checkKernel, scaleKernel, convertKernel},
	Cases:   convertCases,
	Work:    inputWords,
})

func factorsOf(values, primes []uint64) []ntt.Factor {
	factors := make([]ntt.Factor, len(values))
	for j, w := range values {
		factors[j] = ntt.NewFactor(w, primes[j])
	}
	return factors
}

// division divides by the last primes of a basis, and rounds: it takes away the
// remainder nearest to zero, after which the division is exact.
type division struct {
	*conversion              // from the divisors to the rest
	inverses    []ntt.Factor // of their product
}

var divisions = memo.Cache[basisKey, *division]{Limit: 1 << 20}

// divisionOf returns the division that keeps so many of the primes.
func divisionOf(primes []uint64, kept int) *division {
	return divisions.Get(basisKey{keyOf(primes), kept}, (len(primes)-kept+4)*(kept+4), func() *division {
		primes := slices.Clone(primes)
		d := &division{conversion: newConversion(primes[kept:], primes[:kept])}
		for _, q := range d.to {
			d.inverses = append(d.inverses, ntt.NewFactor(ntt.Invert(ntt.Product(d.from, -1, q), q), q))
		}
		return d
	})
}

// divided defines the division of one polynomial's values.
func (b basis) divided(x []uint64, kept int) []uint64 {
	rest, divisors := basis{b.primes[:kept], b.n}, basis{b.primes[kept:], b.n}
	y := rest.transformed(converted(divisors.transformed(x[kept*b.n:len(b.primes)*b.n], interpolate), divisors.primes, rest.primes), evaluate)
	for j, q := range rest.primes {
		inverse := ntt.Invert(ntt.Product(divisors.primes, -1, q), q)
		for i := j * b.n; i < (j+1)*b.n; i++ {
			y[i] = ntt.Mul(x[i]+q-y[i], inverse, q)
		}
	}
	return y
}

// remainders starts a pipeline with a row for each kept limb of so many polynomials, which alternate. Its head
// begins the transform of that limb of the polynomial's remainder. The spaces have room for the terms of a conversion.
func (d *division) remainders(tables []*ntt.Limb, spaces []workspace, polys int, shares []uint64, spare func(r pipelineRow) []uint64) pipeline {
	return pipeline{
		rows: polys * len(d.to), limb: func(row int) *ntt.Limb { return tables[row/polys] },
		shares: len(d.from),
		convert: func(r pipelineRow, _, start, end int) {
			d.convert(r.Limb, spare(r), shares[r.row%polys*len(shares)/polys:], r.row/polys, start, end, spaces[r.worker].terms)
		},
		heads: 1, head: func(r pipelineRow, _ int) { r.Begin(spare(r), spare(r)) },
	}
}

// finishQuotient sets the block of dst at start to the sum of some terms, less limb j of the
// remainder over the divisors. spare may be dst, and list has room for another term.
func (d *division) finishQuotient(l *ntt.Limb, dst, spare []uint64, j, start int, list []ntt.Term) {
	inverse := d.inverses[j]
	negated := ntt.Factor{W: d.to[j] - inverse.W, Quotient: ^inverse.Quotient}
	l.Finish(spare, start)
	l.Combine(dst[start:start+l.Block()], append(list, ntt.Term{X: spare, Factor: negated}), start, 0, 0)
}

// Rescale takes an element, as for [Combine], to fewer limbs: the last of the moduli are its divisors.
var Rescale = tensor.MustRegister(&tensor.Op{
	Name: "fhe.rescale", Internal: true, Doc: "x over the last moduli, with each coefficient rounded",
	Inputs: []string{"x"}, Outputs: []string{"y"}, Attrs: []tensor.Attr{moduliAttr, {Name: "divisors", Default: 1}, trustedAttr},
	Shape: func(p *tensor.Plan) error {
		b, err := wantElements(p, 1, nil)
		err = cmp.Or(err, wantDivisors(b.primes, p.Attrs.Int("divisors")))
		if err == nil {
			p.Output(tensor.Uint64, p.In[0].Shape[0], len(b.primes)-p.Attrs.Int("divisors"), b.n)
		}
		return err
	},
	Reference: func(c *tensor.Call) error {
		b, x := basisOf(moduliOf(c.Attrs), c.In[0].Spec), c.In[0]
		for poly := range x.Shape[0] {
			copy(words(c.Out[0])[poly*c.Out[0].Shape[1]*b.n:], b.divided(words(x)[poly*x.Shape[1]*b.n:], c.Out[0].Shape[1]))
		}
		return nil
	},
	CPU: func(c *tensor.Call) error {
		b, y := basisOf(moduliOf(c.Attrs), c.In[0].Spec), c.Out[0]
		b.rescale(c, y, c.In[0], tensor.Scratch[uint64](c, y.Shape[0]*(c.Attrs.Int("divisors")+1)*b.n))
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		g := transformsOnGPU(c, basisOf(moduliOf(c.Attrs), c.In[0].Spec))
		g.divide(c.Out[0], c.In[0], divisionOf(g.primes, c.Out[0].Shape[1]), 1)
		return nil
	},
	Kernels: transformKernels([]*kernel.Kernel{convertKernel}, quotientKernel),
	Cases:   rescaleCases,
	Work:    inputWords,
})

// rescale divides x by the primes that y lacks. spare has a row for each of those and one more, for each polynomial.
func (b basis) rescale(c *tensor.Call, y, x tensor.Array, spare []uint64) {
	polys, kept := y.Shape[0], y.Shape[1]
	d, tables := divisionOf(b.primes, kept), b.limbs(c)
	count := len(d.from)
	size := (count + 1) * b.n // of a polynomial's shares
	shares, spaces := spare[:polys*size], workspaces(c, 0, count+1, 0)
	b.invert(c, polys*count, func(row int) (*ntt.Limb, []uint64, []uint64, uint64) {
		poly, s := row%polys, row/polys
		return tables[kept+s], b.row(shares[poly*size:], s), b.limbOf(x, poly, kept+s), d.scales[s]
	})
	b.eachPart(c, polys, func(worker, poly, start, end int) {
		d.countWraps(tables[kept], shares[poly*size:], b.n, start, end, spaces[worker].terms)
	})
	out := func(r pipelineRow) []uint64 { return b.limbOf(y, r.row%polys, r.row/polys) }
	p := d.remainders(tables, spaces, polys, shares, out)
	p.block = func(r pipelineRow, start, _ int) {
		j, poly := r.row/polys, r.row%polys
		list := spaces[r.worker].list(ntt.Term{X: b.limbOf(x, poly, j), Factor: d.inverses[j]})
		d.finishQuotient(r.Limb, out(r), out(r), j, start, list)
	}
	b.runPipeline(c, p)
}

func wantDivisors(moduli []uint64, divisors int) error {
	kept := len(moduli) - divisors
	if divisors < 1 || kept < 1 {
		return fmt.Errorf("got %d moduli and %d divisors, want at least one to divide by and one to keep: %w", len(moduli), divisors, tensor.ErrArgument)
	}
	return checkConversion(moduli[kept:], moduli[:kept])
}
