package torus

import (
	"cmp"
	"fmt"
	"math/bits"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// BlindRotate takes LWE ciphertexts [batch, n+1] to [batch, kN+1], under the
// flattened GLWE key. tables is [1, N] or [batch, N]. The key must be a result of
// [Prepare], with the same attributes: on any other, back ends may differ.
var BlindRotate = tensor.MustRegister(&tensor.Op{
	Name: "fhe.blind_rotate", Internal: true, Doc: "each ciphertext's phase looked up in a table polynomial, with fresh noise",
	Inputs: []string{"x", "tables", "key"}, Outputs: []string{"y"}, Attrs: keyAttrs,
	Shape: func(p *tensor.Plan) error {
		const anyLength = tensor.Dynamic
		x, tables := p.In[0], p.In[1]
		if err := cmp.Or(wantRows(p), p.Want(1, x.DType, anyLength, anyLength),
			p.Want(2, tensor.Uint32, anyLength, anyLength, anyLength, anyLength, anyLength, ntt.KeyRun)); err != nil {
			return err
		}
		s, err := shapeOfRotation(tables, p.In[2], p.Attrs)
		if err != nil {
			return err
		}
		if s.Rounded && s.Width != 32 {
			return fmt.Errorf("x: got %v, want uint32 for rounded products: %w", x.DType, tensor.ErrDType)
		}
		if tables.Shape[0] != 1 && tables.Shape[0] != x.Shape[0] {
			return fmt.Errorf("tables: got %d, want 1 or one for each of %d ciphertexts: %w", tables.Shape[0], x.Shape[0], tensor.ErrShape)
		}
		p.Output(x.DType, x.Shape[0], (s.Columns-1)*s.N+1)
		return p.Want(2, tensor.Uint32, preparedShape(x.Shape[1]-1, s)...)
	},
	Reference: byWidth(rotateReference[uint32], rotateReference[uint64]),
	CPU:       byWidth(rotateOnCPU[uint32], rotateOnCPU[uint64]),
	GPU:       rotateOnGPU,
	Kernels:   slices.Concat([]*kernel.Kernel{spreadKeyKernel}, startKernels, extractKernels, kernelsOfCases(func(s ntt.Shape) *kernel.Kernel { return kernelsOf(s).rotate })),
	Cases:     rotateCases,
	Work:      func(p *tensor.Plan) float64 { return float64(p.In[0].Shape[0]) * float64(p.In[2].Len()) },
})

func logOf(n int) int { return bits.Len(uint(n)) - 1 }

func shapeOfRotation(tables, key tensor.Spec, a tensor.Attrs) (ntt.Shape, error) {
	return newShape(widthOf(tables), key.Shape[3], key.Shape[4], tables.Shape[1], a)
}

// rotate sets dst to X^power·x modulo X^N + 1, for a power that is not negative.
func rotate[W ntt.Word](dst, x []W, power int) {
	n := len(x)
	for i, c := range x {
		if (i+power)&n != 0 {
			c = -c
		}
		dst[(i+power)&(n-1)] = c
	}
}

// extract sets y to the LWE ciphertext of the constant term of acc, whose polynomials lie stride apart.
func extract[W ntt.Word](y, acc []W, n, stride int) {
	masks := len(y) / n
	for u := range masks {
		y[u*n] = acc[u*stride]
		for j := 1; j < n; j++ {
			y[u*n+j] = -acc[u*stride+n-j]
		}
	}
	y[masks*n] = acc[masks*stride]
}

func rotateReference[W ntt.Word](c *tensor.Call) error {
	s, _ := shapeOfRotation(c.In[1].Spec, c.In[2].Spec, c.Attrs)
	key, width, n := restored(s, tensor.Elements[uint32](c.In[2])), c.In[0].Shape[1], s.N
	for row := range c.In[0].Shape[0] {
		x, acc := tensor.Elements[W](c.In[0])[row*width:][:width], make([]W, s.Columns*n)
		rotate(acc[len(acc)-n:], tensor.Elements[W](c.In[1])[row%c.In[1].Shape[0]*n:][:n], 2*n-Top(x[width-1], logOf(2*n)))
		for i, a := range x[:width-1] {
			difference := make([]W, len(acc))
			for at := 0; at < len(acc); at += n {
				rotate(difference[at:at+n], acc[at:at+n], Top(a, logOf(2*n)))
			}
			for at := range difference {
				difference[at] -= acc[at]
			}
			ggsw := key[i*s.Rows()*len(acc):][:s.Rows()*len(acc)]
			if s.Rounded {
				addRoundedProduct(s, acc, ggsw, difference)
			} else {
				addExternalProduct(s, acc, converted[W](ggsw), difference)
			}
		}
		extract(tensor.Elements[W](c.Out[0])[row*c.Out[0].Shape[1]:][:c.Out[0].Shape[1]], acc, n, n)
	}
	return nil
}

// addExternalProduct multiplies by the schoolbook method, on words.
func addExternalProduct[W ntt.Word](s ntt.Shape, sum, ggsw, glwe []W) {
	n := s.N
	for at, word := range glwe {
		u, i := at/n, at%n
		for j, digit := range decomposed(word, s.Levels, s.BaseBits) {
			for column := range s.Columns {
				poly, out := ggsw[((u*s.Levels+j)*s.Columns+column)*n:][:n], sum[column*n:][:n]
				for k, w := range poly[:n-i] {
					out[i+k] += digit * w
				}
				for k, w := range poly[n-i:] {
					out[k] -= digit * w
				}
			}
		}
	}
}

func converted[To, From ntt.Word](words []From) []To {
	out := make([]To, len(words))
	for i, word := range words {
		out[i] = To(word)
	}
	return out
}

// addRoundedProduct multiplies modulo each prime, where no sum overflows, and rounds as [ntt.CRT] says.
func addRoundedProduct[W ntt.Word](s ntt.Shape, sum []W, ggsw []uint64, glwe []W) {
	primes, wide := crtOf(s).Primes, converted[uint64](glwe)
	for i := range wide {
		wide[i] <<= 32
		sum[i]++
	}
	for prime, p := range primes {
		residues, product := make([]uint64, len(ggsw)), make([]uint64, len(sum))
		for i, word := range ggsw {
			residues[i] = uint64(int64(word) % int64(p))
		}
		addExternalProduct(s, product, residues, wide)
		inverse := ntt.Invert(primes[1-prime]%p, p)
		for i, x := range product {
			y := ntt.Mul(uint64(int64(x)%int64(p)+int64(p)), inverse, p)
			sum[i] += W(y << 32 / p)
		}
	}
}

// restored undoes [prepared], by Garner's method: it finds each word's digits in
// the mixed radix of the primes, and takes each digit nearest to zero.
func restored(s ntt.Shape, key []uint32) []uint64 {
	crt := crtOf(s)
	words := make([]uint64, len(key)/len(crt.Primes))
	for poly := range len(words) / s.N {
		var digits [][]int64
		radix := uint64(1)
		for prime, p := range crt.Primes {
			values, unscale := make([]uint64, s.N), ntt.Invert(crt.Scales[prime], p)
			for i := range values {
				values[i] = ntt.Mul(uint64(key[preparedPlace(s, len(crt.Primes), poly, prime, i)]), unscale, p)
			}
			values = rns.Interpolate(values, p)
			for lower, earlier := range digits {
				inverse := ntt.Invert(crt.Primes[lower], p)
				for i := range values {
					values[i] = ntt.Mul(uint64(int64(values[i]+p)-earlier[i]), inverse, p)
				}
			}
			digits = append(digits, make([]int64, s.N))
			for i, v := range values {
				digits[prime][i] = int64((v+p/2)%p) - int64(p/2)
				words[poly*s.N+i] += radix * uint64(digits[prime][i])
			}
			radix *= p
		}
	}
	return words
}
