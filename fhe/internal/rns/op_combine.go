package rns

import (
	"fmt"
	"math/big"
	"strings"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// Combine adds multiples of elements: lists of up to three polynomials, given by
// their values. A shorter list counts as ending in zeros, and the constant goes
// to the first polynomial. A weight is a decimal integer a, or a:b for a + b·X^(n/2).
var Combine = tensor.MustRegister(&tensor.Op{
	Name: "fhe.combine", Internal: true, Doc: "constant + Σ weight·x, limb by limb",
	Inputs: []string{"x"}, Variadic: true, Outputs: []string{"sum"},
	Attrs: []tensor.Attr{moduliAttr, {Name: "weights", Default: "1"}, {Name: "constant", Default: "0"}, trustedAttr},
	Shape: func(p *tensor.Plan) error {
		b, err := wantElements(p, len(p.In), nil)
		if err != nil {
			return err
		}
		weights, err := parseWeights(p.Attrs)
		if err == nil && len(weights) != len(p.In)+1 {
			err = fmt.Errorf("got %d weights and constants, want a weight for each of %d inputs and one constant: %w", len(weights), len(p.In), tensor.ErrArgument)
		}
		polys := 0
		for _, x := range p.In {
			polys = max(polys, x.Shape[0])
		}
		p.Output(tensor.Uint64, polys, len(b.primes), b.n)
		return err
	},
	Reference: func(c *tensor.Call) error {
		b := basisOf(moduliOf(c.Attrs), c.In[0].Spec)
		weights, _ := parseWeights(c.Attrs)
		for row := range c.Out[0].Len() / b.n {
			poly, j := row/len(b.primes), row%len(b.primes)
			p, sum := b.primes[j], b.row(words(c.Out[0]), row)
			for t, w := range weights {
				factor := make([]uint64, b.n)
				factor[0], factor[b.n/2] = residue(w[0], p), residue(w[1], p)
				for i, f := range Evaluate(factor, p) {
					switch {
					case t == len(c.In) && poly == 0:
						sum[i] = (sum[i] + f) % p
					case t < len(c.In) && poly < c.In[t].Shape[0]:
						sum[i] = (sum[i] + ntt.Mul(f, b.limbOf(c.In[t], poly, j)[i], p)) % p
					}
				}
			}
		}
		return nil
	},
	CPU: func(c *tensor.Call) error {
		b, count := basisOf(moduliOf(c.Attrs), c.In[0].Spec), len(c.In)
		factors, lists := b.weightFactors(c.Attrs), make([]ntt.Term, c.Threads()*count)
		tables := b.limbs(c)
		b.eachPart(c, c.Out[0].Len()/b.n, func(worker, row, start, end int) {
			poly, j := row/len(b.primes), row%len(b.primes)
			for size := min(end-start, b.n/2); start < end; start += size {
				half := 2 * start / b.n
				weights, terms, constant := factors[(2*j+half)*(count+1):], lists[worker*count:][:0], uint64(0)
				for t, x := range c.In {
					if poly < x.Shape[0] {
						terms = append(terms, ntt.Term{X: b.limbOf(x, poly, j), Factor: weights[t]})
					}
				}
				if poly == 0 {
					constant = weights[count].W
				}
				tables[j].Combine(b.row(words(c.Out[0]), row)[start:start+size], terms, start, constant, 0)
			}
		})
		return nil
	},
	GPU: func(c *tensor.GPUCall) error {
		g, size := onGPU(c, basisOf(moduliOf(c.Attrs), c.In[0].Spec)), c.Out[0].Len()
		factors := g.upload(g.weightFactors(c.Attrs))
		for t := 0; t < len(c.In); t += 2 {
			x, y, yPolys := c.In[t], c.In[t], 0
			if t+1 < len(c.In) {
				y, yPolys = c.In[t+1], c.In[t+1].Shape[0]
			}
			c.LaunchThreads(combineKernel, size, c.Out[0], x, y, factors, g.constants,
				size, g.logN(), len(g.primes), t, len(c.In), x.Shape[0], x.Shape[1], yPolys, y.Shape[1])
		}
		return nil
	},
	Kernels: []*kernel.Kernel{checkKernel, combineKernel},
	Cases:   combineCases,
	Work:    inputWords,
})

// limbOf returns limb j of one of an element's polynomials.
func (b basis) limbOf(x tensor.Array, poly, j int) []uint64 {
	return b.row(words(x), poly*x.Shape[1]+j)
}

// parseWeights returns the weights and then the constant.
func parseWeights(a tensor.Attrs) (weights [][2]*big.Int, _ error) {
	for field := range strings.SplitSeq(a.Text("weights")+","+a.Text("constant"), ",") {
		first, second, both := strings.Cut(field, ":")
		w := [2]*big.Int{new(big.Int), new(big.Int)}
		_, ok := w[0].SetString(first, 10)
		if both && ok {
			_, ok = w[1].SetString(second, 10)
		}
		if !ok {
			return nil, fmt.Errorf("got the weight %q, want a decimal integer, or two with a colon between: %w", field, tensor.ErrArgument)
		}
		weights = append(weights, w)
	}
	return weights, nil
}

func residue(x *big.Int, p uint64) uint64 {
	if x.IsInt64() {
		return uint64(x.Int64()%int64(p)+int64(p)) % p
	}
	return new(big.Int).Mod(x, new(big.Int).SetUint64(p)).Uint64()
}

// weightFactors returns [limbs][2][weights] factors. X^(n/2) has one value at
// the first half of the points, and its negative at the second.
func (b basis) weightFactors(a tensor.Attrs) []ntt.Factor {
	weights, _ := parseWeights(a)
	factors := make([]ntt.Factor, 2*len(b.primes)*len(weights))
	for j, p := range b.primes {
		for t, w := range weights {
			even, odd := residue(w[0], p), residue(w[1], p)
			if odd != 0 {
				odd = ntt.Mul(odd, rootOf(p, 2), p)
			}
			factors[2*j*len(weights)+t], factors[(2*j+1)*len(weights)+t] = ntt.NewFactor((even+odd)%p, p), ntt.NewFactor((even+p-odd)%p, p)
		}
	}
	return factors
}
