package torus

import (
	"math/bits"

	"github.com/kiln/kiln/fhe/internal/gpuntt"
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// The factors that follow a prime's twiddles in the table. Most are a number and
// its 32-bit quotient, and the rest two numbers.
const (
	atPrime      = iota // and 1/p
	atTwice             // 2p and -p, which the compiler would otherwise compute again for each use
	atUnit              // 1
	atRadix             // 2^32
	atScale             // of a prepared key
	atNegative          // -2^width, and the quotient of the CRT's factor
	atCofactor          // its low and high words
	atReciprocal        // 2^reciprocalBits/p rounded up, with which a rounded shape divides exactly below 2^31; and 128p

	reciprocalBits = 55
	tableExtra     = 16 // keeps the next prime's twiddles aligned to a line of the cache
)

// tableOn returns what the kernels know of a shape's primes: [primes, 2N+tableExtra, 2], with the
// twiddles as factors, and then as their ratios to the prime in float64.
func tableOn(c *tensor.GPUCall, s ntt.Shape) tensor.Buffer {
	return c.Constant(s, func() tensor.Buffer {
		var table []uint32
		crt := crtOf(s)
		add := func(first, second uint64) { table = append(table, uint32(first), uint32(second)) }
		for prime, p := range crt.Primes {
			factor, root := func(w uint64) { add(w, w<<32/p) }, ntt.Root(p, s.N)
			var ratios []float64
			for _, i := range gpuntt.TwiddleOrder(logOf(s.N)) {
				w := ntt.Pow(root, uint64(ntt.Reverse(int(i), s.N)), p)
				factor(w)
				ratios = append(ratios, float64(w)/float64(p))
			}
			table = append(table, mem.Cast[uint32](ratios)...)
			add(p, -ntt.Montgomery(p))
			add(2*p, -p)
			factor(1)
			factor(1 << 32 % p)
			factor(crt.Scales[prime])
			add(p-ntt.Pow(2, uint64(s.Width), p), crt.Factors[prime].Quotient)
			add(crt.Factors[prime].W, crt.Factors[prime].W>>32)
			add(1<<reciprocalBits/p+1, 128*p)
			table = append(table, make([]uint32, 2*(tableExtra-atReciprocal-1))...)
		}
		return c.Upload(tensor.ArrayOf(table))
	})
}

// field is arithmetic modulo one prime.
type field struct {
	table                *kernel.Array[u32]
	n                    int
	start, p, reciprocal u32 // the last is 1/p modulo 2^32
	twice, negated       u32
	byRatios             bool // quotients come from the float64 multiplier, which would be idle
}

func fieldOf(table *kernel.Array[u32], prime u32, n int) field {
	f := field{table: table, n: n, start: prime.MulK(2*n + tableExtra)}
	own, multiples := f.constant(atPrime), f.constant(atTwice)
	f.p, f.reciprocal, f.twice, f.negated = own[0], own[1], multiples[0], multiples[1]
	return f
}

func (f field) constant(at int) []u32 { return f.table.LoadN(f.start.AddK(2*f.n+at).MulK(2), 2) }

// times returns x times a factor, below 2p.
func (f field) times(x u32, w []u32) u32 { return x.Mul(w[0]).Add(x.MulHi(w[1]).Mul(f.negated)) }

func below(x, limit u32) u32 { return x.Min(x.Sub(limit)) }

// reduce returns sum/2^32, below 2p, for a sum of so many products of a word and a residue.
func (f field) reduce(sum u64, terms int) u32 {
	x := high(sum).Add(f.p).Sub(kernel.Convert[u32](sum).Mul(f.reciprocal).MulHi(f.p))
	for bit := bits.Len(uint(terms)) - 1; bit > 0; bit-- {
		x = below(x, f.twice.ShlK(bit-1))
	}
	return x
}

// room is what to add to the inputs of a forward transform, which reduces nothing.
func (f field) room() u32 { return f.p.MulK(2 * logOf(f.n)) }

func join(low, high u32) u64 { return kernel.Convert[u64](high).ShlK(32).Or(kernel.Convert[u64](low)) }

func wideProduct(x, y u32) u64 { return kernel.Convert[u64](x).Mul(kernel.Convert[u64](y)) }

// scaled returns the integer nearest to x times a ratio of at most 1. A word is the bits of a subnormal number.
func scaled(x u32, ratio []u32) u32 {
	product := kernel.Bitcast[kernel.F64](kernel.Convert[u64](x)).Mul(kernel.Bitcast[kernel.F64](join(ratio[0], ratio[1])))
	return kernel.Convert[u32](kernel.Bitcast[u64](product))
}

// twiddle returns one, and then its quotient or the two words of its ratio. A ratio takes an
// instruction more than a quotient, but spares the integer multiplier, so the windows share out both.
func (f field) twiddle(i u32, lowest bool) []u32 {
	if !f.byRatios || lowest {
		return f.table.LoadN(f.start.Add(i).MulK(2), 2)
	}
	ratio := f.table.LoadN(f.start.Add(i).AddK(f.n).MulK(2), 2)
	return append([]u32{scaled(f.p, ratio)}, ratio...)
}

// addProduct adds to x what y times a twiddle is modulo p: above -p, and below 2p.
// Each addition is part of a product's instruction.
func (f field) addProduct(x, y u32, w []u32) u32 {
	if len(w) == 3 {
		return x.Add(y.Mul(w[0])).Add(scaled(y, w[1:]).Mul(f.negated))
	}
	return x.Add(y.Mul(w[0])).Add(y.MulHi(w[1]).Mul(f.negated))
}

// twiddled returns y times a twiddle, below 2p.
func (f field) twiddled(y u32, w []u32) u32 {
	if len(w) == 3 {
		return f.addProduct(f.p, y, w)
	}
	return f.times(y, w)
}

func (f field) forward() gpuntt.Butterflies[uint32] {
	return gpuntt.Butterflies[uint32]{Apply: func(x, y u32, w []u32) (u32, u32) {
		sum := f.addProduct(x, y, w)
		return sum, x.Sub(sum).Add(x)
	}}
}

// inverse takes and gives words below 2p.
func (f field) inverse() gpuntt.Butterflies[uint32] {
	return gpuntt.Butterflies[uint32]{Inverse: true, Mirrored: true, Apply: func(x, y u32, w []u32) (u32, u32) {
		return below(x.Add(y), f.twice), f.twiddled(y.Add(f.twice).Sub(x), w)
	}}
}
