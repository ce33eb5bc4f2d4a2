package rns

import (
	"fmt"
	"math/bits"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// Multiply sums the products of its first and second inputs, its third and
// fourth, and so on. Each is an element, as for [Combine]: the coefficients of a
// polynomial in the secret key.
//
// The second of a pair may be short, if it is a plaintext: each of its words then stands for a
// run of equal values. A vector that repeats has such a polynomial.
var Multiply = tensor.MustRegister(&tensor.Op{
	Name: "fhe.multiply", Internal: true, Doc: "Σ a·b over pairs of ciphertexts or plaintexts, before relinearisation",
	Inputs: []string{"x"}, Variadic: true, Outputs: []string{"sum"}, Attrs: []tensor.Attr{moduliAttr, trustedAttr},
	Shape: func(p *tensor.Plan) error {
		b, err := wantElements(p, len(p.In), func(i int) bool { return i%2 == 1 && len(p.In[i].Shape) > 0 && p.In[i].Shape[0] == 1 })
		if err != nil {
			return err
		}
		if len(p.In)%2 != 0 {
			return fmt.Errorf("got %d inputs, want pairs: %w", len(p.In), tensor.ErrArgument)
		}
		polys := 0
		for t := 0; t < len(p.In); t += 2 {
			polys = max(polys, p.In[t].Shape[0]+p.In[t+1].Shape[0]-1)
		}
		p.Output(tensor.Uint64, polys, len(b.primes), b.n)
		return nil
	},
	Reference: func(c *tensor.Call) error {
		b := basisOf(moduliOf(c.Attrs), c.In[0].Spec)
		for row := range c.Out[0].Len() / b.n {
			p, sum := b.primes[row%len(b.primes)], b.row(words(c.Out[0]), row)
			for _, pair := range b.appendPairs(nil, c.In, row/len(b.primes), row%len(b.primes)) {
				for i := range sum {
					sum[i] = (sum[i] + ntt.Mul(pair.A[i], pair.B[i/(b.n/len(pair.B))], p)) % p
				}
			}
		}
		return nil
	},
	CPU: func(c *tensor.Call) error {
		b, polys, most := basisOf(moduliOf(c.Attrs), c.In[0].Spec), c.Out[0].Shape[0], 0
		alike := true // every polynomial has the same second factors
		for t := 0; t < len(c.In); t += 2 {
			most += min(c.In[t].Shape[0], c.In[t+1].Shape[0])
			alike = alike && c.In[t].Shape[0] == polys && c.In[t+1].Shape[0] == 1
		}
		spaces := workspaces(c, most*min(b.n, ntt.MaxBlock), 0, most)
		b.eachPart(c, len(b.primes), func(worker, j, start, end int) {
			l, w := b.limb(c, j), spaces[worker]
			for ; start < end; start += l.Block() { // the polynomials share a block's inputs
				for poly := range polys {
					pairs := b.appendPairs(w.pairs[:0], c.In, poly, j)
					for t, pair := range pairs {
						pairs[t] = ntt.Pair{A: pair.A[start:], B: b.blockOf(pair.B, start, w.rows[t*l.Block():][:l.Block()], poly > 0 && alike)}
					}
					l.Dot(b.limbOf(c.Out[0], poly, j)[start:start+l.Block()], pairs, 0)
				}
			}
		})
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		g, size := onGPU(c, basisOf(moduliOf(c.Attrs), c.In[0].Spec)), c.Out[0].Len()/c.Out[0].Shape[0]
		for t := 0; t < len(c.In); t += 2 {
			x, y := c.In[t], c.In[t+1]
			c.LaunchThreads(multiplyKernel, size, c.Out[0], x, y, g.constants,
				size, g.logN(), len(g.primes), len(g.primes), c.Out[0].Shape[0], x.Shape[0], x.Shape[1], y.Shape[0], y.Shape[1], basis{n: sizeOf(y.Spec)}.logN(), t > 0)
		}
		return nil
	},
	Kernels: []*kernel.Kernel{checkKernel, multiplyKernel},
	Cases:   multiplyCases,
	Work:    inputWords,
})

// blockOf returns the values from start on of a limb that may be short. If so they go in spare, unless they are there.
func (b basis) blockOf(limb []uint64, start int, spare []uint64, there bool) []uint64 {
	if len(limb) == b.n {
		return limb[start:]
	}
	if !there {
		expand(spare, limb, start, b.n/len(limb))
	}
	return spare
}

// expand fills dst with the values from start on of a polynomial that has a word for each run.
func expand(dst, short []uint64, start, run int) {
	const line = 8
	shift := bits.TrailingZeros(uint(run))
	if run < line {
		for i := range dst {
			dst[i] = short[(start+i)>>shift]
		}
		return
	}
	for i := 0; i < len(dst); i += line {
		w, to := short[(start+i)>>shift], (*[line]uint64)(dst[i:])
		to[0], to[1], to[2], to[3], to[4], to[5], to[6], to[7] = w, w, w, w, w, w, w, w
	}
}

// appendPairs lists the products that make up limb j of one polynomial of the sum.
func (b basis) appendPairs(pairs []ntt.Pair, in []tensor.Array, poly, j int) []ntt.Pair {
	for t := 0; t < len(in); t += 2 {
		for u := max(0, poly+1-in[t+1].Shape[0]); u <= min(poly, in[t].Shape[0]-1); u++ {
			pairs = append(pairs, ntt.Pair{A: b.limbOf(in[t], u, j), B: basis{n: sizeOf(in[t+1].Spec)}.limbOf(in[t+1], poly-u, j)})
		}
	}
	return pairs
}
