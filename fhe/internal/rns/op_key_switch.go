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

// This file is hybrid key switching (Han and Ki, 2020). The moduli are cut into
// runs as long as the list of special primes, whose product is P. A polynomial's
// digit is its remainder, nearest to zero, modulo the product of one run.

var specialAttr = tensor.Attr{Name: "special", Default: []uint64{}}

// gadget is the constants of a key switch.
type gadget struct {
	basis     // the moduli, and then the special primes
	level int // the number of moduli
	run   int // the number of special primes
	// digits takes each run to all of the primes.
	digits []*conversion
	raise  []ntt.Factor // P, modulo each of the moduli
	// unradix is 1/2^64 modulo each prime, which takes a product with a key out of Montgomery form.
	unradix []ntt.Factor
}

type gadgetKey struct {
	moduli, special primesKey
	n               int
}

var gadgets = memo.Cache[gadgetKey, *gadget]{Limit: 1 << 21}

func gadgetOf(a tensor.Attrs, x tensor.Spec) *gadget {
	moduli, special := a.Uint64s("moduli"), a.Uint64s("special")
	key := gadgetKey{keyOf(moduli), keyOf(special), sizeOf(x)}
	return gadgets.Get(key, (2*len(moduli)+4)*(len(moduli)+len(special)+4), func() *gadget {
		g := &gadget{basis: basis{slices.Concat(moduli, special), key.n}, level: len(moduli), run: len(special)}
		for run := range slices.Chunk(g.primes[:g.level], g.run) {
			g.digits = append(g.digits, newConversion(run, g.primes))
		}
		for _, q := range moduli {
			g.raise = append(g.raise, ntt.NewFactor(ntt.Product(special, -1, q), q))
		}
		for _, p := range g.primes {
			g.unradix = append(g.unradix, ntt.NewFactor(ntt.Invert(radixModulo(p), p), p))
		}
		return g
	})
}

func wantGadget(p *tensor.Plan) (*gadget, error) {
	b, err := wantElements(p, 1, nil)
	if err != nil {
		return nil, err
	}
	special := p.Attrs.Uint64s("special")
	if err := cmp.Or(CheckPrimes(special, b.n), CheckPrimes(slices.Concat(b.primes, special), b.n)); err != nil {
		return nil, fmt.Errorf("special: %w", err)
	}
	return gadgetOf(p.Attrs, p.In[0]), nil
}

// keyLimb returns where prime j is among so many limbs of a key.
func (g *gadget) keyLimb(j, limbs int) int {
	if j < g.level {
		return j
	}
	return j + limbs - len(g.primes)
}

// keyRow returns what digit d is multiplied by, for one polynomial and prime.
func (g *gadget) keyRow(key tensor.Array, d, poly, j int) []uint64 {
	return g.row(words(key), (2*d+poly)*key.Shape[2]+g.keyLimb(j, key.Shape[2]))
}

// decomposed defines the digits of an element's last polynomial.
func (g *gadget) decomposed(x tensor.Array) (digits []uint64) {
	for d, v := range g.digits {
		values := words(x)[((x.Shape[0]-1)*x.Shape[1]+d*g.run)*g.n:][:len(v.from)*g.n]
		digits = append(digits, g.transformed(converted(basis{v.from, g.n}.transformed(values, interpolate), v.from, g.primes), evaluate)...)
	}
	return digits
}

// raised defines one polynomial of a key switch, before its division and its automorphism.
func (g *gadget) raised(x, key tensor.Array, digits []uint64, poly int) []uint64 {
	sum := make([]uint64, len(g.primes)*g.n)
	for at := range sum {
		j, i := at/g.n, at%g.n
		p := g.primes[j]
		if poly < x.Shape[0]-1 && j < g.level {
			sum[at] = ntt.Mul(g.limbOf(x, poly, j)[i], g.raise[j].W, p)
		}
		for d := range g.digits {
			factor := ntt.Mul(g.keyRow(key, d, poly, j)[i], g.unradix[j].W, p)
			sum[at] = (sum[at] + ntt.Mul(digits[d*len(sum)+at], factor, p)) % p
		}
	}
	return sum
}

// wantKey checks that an input is a key with all the digits and limbs that are needed.
func (g *gadget) wantKey(p *tensor.Plan, input int) error {
	if err := p.Want(input, tensor.Uint64, tensor.Dynamic, 2, tensor.Dynamic, g.n); err != nil {
		return err
	}
	if key := p.In[input]; !key.Present() || key.Shape[0] < len(g.digits) || key.Shape[2] < len(g.primes) {
		return fmt.Errorf("got the key %v, want at least %d digits of %d limbs: %w", key, len(g.digits), len(g.primes), tensor.ErrShape)
	}
	requireLimbs(p, input, g.primes[:g.level], g.primes[g.level:])
	return nil
}

// Decompose does the part of [KeySwitch] that does not depend on the key.
var Decompose = tensor.MustRegister(&tensor.Op{
	Name: "fhe.decompose", Internal: true, Doc: "the digits of a ciphertext's last polynomial, which several key switches can share",
	Inputs: []string{"x"}, Outputs: []string{"digits"}, Attrs: []tensor.Attr{moduliAttr, specialAttr, trustedAttr},
	Shape: func(p *tensor.Plan) error {
		g, err := wantGadget(p)
		if err == nil {
			p.Output(tensor.Uint64, min(p.In[0].Shape[0], 1)*len(g.digits), len(g.primes), g.n)
		}
		return err
	},
	Reference: func(c *tensor.Call) error {
		copy(words(c.Out[0]), gadgetOf(c.Attrs, c.In[0].Spec).decomposed(c.In[0]))
		return nil
	},
	CPU: decomposeOnCPU,
	GPU: func(c *tensor.GPUCall) error {
		plan := gadgetOf(c.Attrs, c.In[0].Spec)
		g := transformsOnGPU(c, plan.basis)
		g.forward(c.Out[0], g.convertDigits(c.Out[0], c.In[0], plan))
		return nil
	},
	Kernels: transformKernels([]*kernel.Kernel{convertKernel}, forwardInnerKernel),
	Cases:   func() []tensor.Case { return keySwitchCases(false) },
	Work:    digitWords,
})

// KeySwitch takes an element of two or three polynomials to one of two. The
// last is replaced by Σ digit·key/P, for a key [digits, 2, limbs, n] that may
// have more digits and moduli than are needed. The key is in Montgomery form, times 2^64,
// as lattigo keeps it. With rescale, the result is also divided by the last modulus, in
// the same rounding. With raised it is not divided at all: it is P times as large, and has
// the special limbs too. Then X^power takes X's place.
var KeySwitch = tensor.MustRegister(&tensor.Op{
	Name: "fhe.key_switch", Internal: true, Doc: "a ciphertext with its last polynomial switched to another key; then rescaled or rotated",
	Inputs: []string{"x", "key", "digits"}, Optional: 1, Outputs: []string{"y"},
	Attrs: []tensor.Attr{moduliAttr, specialAttr, {Name: "rescale", Default: false}, {Name: "raised", Default: false}, powerAttr, trustedAttr},
	Shape: func(p *tensor.Plan) error {
		g, err := wantGadget(p)
		if err != nil {
			return err
		}
		if err := cmp.Or(g.wantKey(p, 1), p.Want(2, tensor.Uint64, len(g.digits), len(g.primes), g.n), checkPower(p.Attrs)); err != nil {
			return err
		}
		if x := p.In[0].Shape; x[0] == 1 {
			return fmt.Errorf("got x %v, want 2 or 3 polynomials: %w", x, tensor.ErrShape)
		}
		requireLimbs(p, 2, g.primes, nil)
		kept := g.level
		switch rescale, raised := p.Attrs.Bool("rescale"), p.Attrs.Bool("raised"); {
		case rescale && raised:
			err = fmt.Errorf("got both rescale and raised, want at most one: %w", tensor.ErrArgument)
		case rescale:
			kept, err = kept-1, wantDivisors(g.primes[:g.level], 1)
		case raised:
			kept = len(g.primes)
		}
		p.Output(tensor.Uint64, min(p.In[0].Shape[0], 2), kept, g.n)
		return cmp.Or(err, checkConversion(g.primes[kept:], g.primes[:kept]))
	},
	Reference: func(c *tensor.Call) error {
		x, digits, kept := c.In[0], words(c.In[2]), c.Out[0].Shape[1]
		g := gadgetOf(c.Attrs, x.Spec)
		if digits == nil {
			digits = g.decomposed(x)
		}
		for poly := range 2 {
			sum := g.raised(x, c.In[1], digits, poly)
			if kept < len(g.primes) {
				sum = g.divided(sum, kept)
			}
			copy(words(c.Out[0])[poly*kept*g.n:], substituted(sum, g.n, powerOf(c.Attrs, g.n)))
		}
		return nil
	},
	CPU:     keySwitchOnCPU,
	GPU:     keySwitchOnGPU,
	Kernels: transformKernels([]*kernel.Kernel{convertKernel, permuteKernel}, switchKernel, quotientKernel),
	Cases:   func() []tensor.Case { return keySwitchCases(true) },
	Work:    digitWords,
})

// digitWords is the work of a key switch: the words in a polynomial's digits.
func digitWords(p *tensor.Plan) float64 {
	g := gadgetOf(p.Attrs, p.In[0])
	return float64(len(g.digits) * len(g.primes) * g.n)
}
