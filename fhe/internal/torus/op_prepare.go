package torus

import (
	"cmp"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/fhe/internal/rns"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// Prepare takes a bootstrap key, [n, rows, columns, N] words, to what
// [BlindRotate] reads: [n, primes, N/16, rows, columns, 16] uint32. Those are the
// values of its polynomials, with words read as signed, times [ntt.CRT]'s scales.
// For rounded products, the words are uint64, and count modulo [ntt.Modulus].
var Prepare = tensor.MustRegister(&tensor.Op{
	Name: "fhe.prepare_bootstrap_key", Internal: true, Doc: "the transforms of a TFHE bootstrap key, modulo primes that make its products exact",
	Inputs: []string{"key"}, Outputs: []string{"prepared"}, Attrs: keyAttrs,
	Shape: func(p *tensor.Plan) error {
		key := p.In[0]
		if err := cmp.Or(p.WantDType(0, tensor.Uint32, tensor.Uint64), p.Want(0, key.DType, tensor.Dynamic, tensor.Dynamic, tensor.Dynamic, tensor.Dynamic)); err != nil {
			return err
		}
		s, err := shapeOfKey(key, p.Attrs)
		if err == nil {
			p.Output(tensor.Uint32, preparedShape(key.Shape[0], s)...)
		}
		return err
	},
	Reference: byWidth(prepareReference[uint32], prepareReference[uint64]),
	CPU:       byWidth(prepareOnCPU[uint32], prepareOnCPU[uint64]),
	GPU: func(c *tensor.GPUCall) error {
		s, _ := shapeOfKey(c.In[0].Spec, c.Attrs)
		c.Launch(kernelsOf(s).prepare, c.In[0].Shape[0]*s.Rows(), c.Out[0], c.In[0], tableOn(c, s))
		return nil
	},
	Kernels: kernelsOfCases(func(s ntt.Shape) *kernel.Kernel { return kernelsOf(ofKey(s)).prepare }),
	Cases:   prepareCases,
	Work:    inputLength,
})

func shapeOfKey(key tensor.Spec, a tensor.Attrs) (ntt.Shape, error) {
	return newShape(widthOf(key), key.Shape[1], key.Shape[2], key.Shape[3], a)
}

func preparedShape(n int, s ntt.Shape) []int {
	return []int{n, len(crtOf(s).Primes), s.N / ntt.KeyRun, s.Rows(), s.Columns, ntt.KeyRun}
}

// preparedPlace returns where a prepared key has value i of one of all its polynomials, modulo a prime.
func preparedPlace(s ntt.Shape, primes, poly, prime, i int) int {
	polys := s.Rows() * s.Columns
	return (poly/polys*primes+prime)*polys*s.N + (i/ntt.KeyRun*polys+poly%polys)*ntt.KeyRun + i%ntt.KeyRun
}

func prepared[W ntt.Word](s ntt.Shape, key []W) []uint32 {
	crt, unused := crtOf(s), 64-s.Width
	out := make([]uint32, len(key)*len(crt.Primes))
	for poly := range len(key) / s.N {
		for prime, p := range crt.Primes {
			residues := make([]uint64, s.N)
			for i, word := range key[poly*s.N:][:s.N] {
				residues[i] = uint64(int64(word)<<unused>>unused%int64(p)+int64(p)) % p
			}
			for i, value := range rns.Evaluate(residues, p) {
				out[preparedPlace(s, len(crt.Primes), poly, prime, i)] = uint32(ntt.Mul(value, crt.Scales[prime], p))
			}
		}
	}
	return out
}

func prepareReference[W ntt.Word](c *tensor.Call) error {
	s, _ := shapeOfKey(c.In[0].Spec, c.Attrs)
	copy(tensor.Elements[uint32](c.Out[0]), prepared(s, tensor.Elements[W](c.In[0])))
	return nil
}

func prepareOnCPU[W ntt.Word](c *tensor.Call) error {
	s, _ := shapeOfKey(c.In[0].Spec, c.Attrs)
	r, size, spare := rotatorOf[W](c, s), s.Rows()*s.Columns*s.N, tensor.Scratch[uint32](c, c.Threads()*s.N)
	c.ParallelFor(c.In[0].Shape[0], 1, func(worker, i, _ int) {
		for prime := range r.Primes {
			r.Prepare(tensor.Elements[uint32](c.Out[0])[(i*len(r.Primes)+prime)*size:], tensor.Elements[W](c.In[0])[i*size:], prime, spare[worker*s.N:][:s.N])
		}
	})
	return nil
}
