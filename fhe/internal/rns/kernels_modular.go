package rns

import (
	"slices"

	"github.com/kiln/kiln/fhe/internal/gpuntt"
	"github.com/kiln/kiln/kernel"
)

type (
	u32    = kernel.U32
	u64    = kernel.U64
	buffer = *kernel.Array[u64]
)

const groupSize = 256

func wordBuffer(b *kernel.Builder) buffer { return kernel.Buffer(b, kernel.Uint64) }
func wordsAt(s kernel.Slot) buffer        { return kernel.BufferAt(s, kernel.Uint64) }
func param(b *kernel.Builder) u32         { return kernel.Param[u32](b) }

// factorAt loads a factor and its quotient.
func factorAt(table buffer, i u32) []u64 { return table.LoadN(i.MulK(2), 2) }

// modulus is a prime's entry in a table of constants.
type modulus struct {
	p, inverse u64   // the second is 1/p modulo 2^64
	radix      []u64 // 2^64, as a factor
	// These are loaded, or the compiler would compute them again for each use.
	negated, bound u64  // the second is 4p, or 2p for an oversize prime
	twiddleRow     u32  // the prime's place in the tables of twiddles
	exact          bool // the kernel is the one that takes oversize primes and short rows
}

// lazyKernel is a kernel that transforms, and a slower one that also takes oversize primes, and rows shorter than a tile.
type lazyKernel struct{ usual, exact *kernel.Kernel }

func newLazyKernel(name string, threads int, body func(b *kernel.Builder, exact bool)) lazyKernel {
	return lazyKernel{
		kernel.New(name, threads, func(b *kernel.Builder) { body(b, false) }),
		kernel.New(name+"_exact", threads, func(b *kernel.Builder) { body(b, true) }),
	}
}

func (k lazyKernel) on(b basis) *kernel.Kernel {
	if b.n < tileSize || slices.ContainsFunc(b.primes, isOversize) {
		return k.exact
	}
	return k.usual
}

// kernelsOf lists some kernels, and both of each lazy one.
func kernelsOf(plain []*kernel.Kernel, lazy ...lazyKernel) []*kernel.Kernel {
	for _, k := range lazy {
		plain = append(plain, k.usual, k.exact)
	}
	return plain
}

// modulusWords is the length of an entry.
const modulusWords = 8

func modulusAt(constants buffer, j u32) modulus {
	w := constants.LoadN(j.MulK(modulusWords), modulusWords)
	return modulus{w[0], w[1], w[2:4], w[4], w[5], kernel.Convert[u32](w[6]), false}
}

// below takes x from below twice the limit, which is at most 2^63, to below it.
func below(x, limit u64) u64 {
	less := x.Sub(limit)
	return kernel.Select(kernel.Bitcast[kernel.I32](highHalf(less)).LtK(0), x, less)
}

func lowHalf(x u64) u32      { return kernel.Convert[u32](x) }
func highHalf(x u64) u32     { return kernel.Convert[u32](x.ShrK(32)) }
func widen(x u32) u64        { return kernel.Convert[u64](x) }
func join(low, high u32) u64 { return widen(high).ShlK(32).Or(widen(low)) }

// times returns x times a factor, reduced.
func (m modulus) times(x u64, f []u64) u64 {
	return below(sumOfProducts(x, f[0], x.MulHi(f[1]), m.negated), m.p)
}

// lazyTimes returns x times a factor, below the bound. As a rule its quotient leaves out the low words of the product, and may fall short by 2.
func (m modulus) lazyTimes(x u64, f []u64) u64 {
	if m.exact {
		return sumOfProducts(x, f[0], x.MulHi(f[1]), m.negated)
	}
	cross := widen(highHalf(x).MulHi(lowHalf(f[1]))).Add(widen(lowHalf(x).MulHi(highHalf(f[1]))))
	quotient := widen(highHalf(x)).Mul(widen(highHalf(f[1]))).Add(cross)
	return sumOfProducts(x, f[0], quotient, m.negated)
}

// sumOfProducts returns a·b + c·d in six multiply-adds. From 64-bit operations the compiler makes more.
func sumOfProducts(a, b, c, d u64) u64 {
	a0, b0, c0, d0 := lowHalf(a), lowHalf(b), lowHalf(c), lowHalf(d)
	low, _ := kernel.AddLimbs([]u32{a0.Mul(b0), a0.MulHi(b0)}, []u32{c0.Mul(d0), c0.MulHi(d0)})
	return join(low[0], low[1].Add(a0.Mul(highHalf(b))).Add(highHalf(a).Mul(b0)).Add(c0.Mul(highHalf(d))).Add(highHalf(c).Mul(d0)))
}

func (m modulus) add(x, y u64) u64 { return below(x.Add(y), m.p) }

// settle takes x from below 4p to below p, and reduce from below twice the bound.
func (m modulus) settle(x u64) u64 { return below(below(x, m.p.Add(m.p)), m.p) }
func (m modulus) reduce(x u64) u64 { return m.settle(below(x, m.bound)) }

// lazyMontgomery returns (high·2^64 + low)/2^64, below 2p, for a high below p.
func (m modulus) lazyMontgomery(high, low u64) u64 {
	return high.Add(m.p).Sub(low.Mul(m.inverse).MulHi(m.p))
}

// addOver adds x·y/2^64, for a reduced y, to a sum that stays below the bound.
func (m modulus) addOver(sum, x, y u64) u64 {
	return below(sum.Add(m.lazyMontgomery(x.MulHi(y), x.Mul(y))), m.bound)
}

// butterflies are Harvey's. Words stay below twice the bound forward, and below it back.
func (m modulus) butterflies(inverse bool) gpuntt.Butterflies[uint64] {
	return gpuntt.Butterflies[uint64]{Inverse: inverse, Apply: func(x, y u64, w []u64) (u64, u64) {
		if inverse {
			return below(x.Add(y), m.bound), m.lazyTimes(x.Add(m.bound).Sub(y), w)
		}
		x, y = below(x, m.bound), m.lazyTimes(y, w)
		return x.Add(y), x.Add(m.bound).Sub(y)
	}}
}

// wideSum is a sum of products in four 32-bit limbs, which is reduced once.
type wideSum [4]*kernel.Var[u32]

func newWideSum(b *kernel.Builder) (s wideSum) {
	for i := range s {
		s[i] = kernel.NewVar(b.U32(0))
	}
	return s
}

// add adds the product of two numbers below 2^63.
func (s wideSum) add(b *kernel.Builder, x, y u64) {
	x0, x1, y0, y1 := lowHalf(x), highHalf(x), lowHalf(y), highHalf(y)
	cross := widen(x0).Mul(widen(y1)).Add(widen(x1).Mul(widen(y0)))
	sum, _ := kernel.AddLimbs([]u32{s[0].Get(), s[1].Get(), s[2].Get(), s[3].Get()}, []u32{x0.Mul(y0), x0.MulHi(y0), x1.Mul(y1), x1.MulHi(y1)})
	upper, _ := kernel.AddLimbs(sum[1:], []u32{lowHalf(cross), highHalf(cross), b.U32(0)})
	for i, limb := range append(sum[:1], upper...) {
		s[i].Set(limb)
	}
}

// over returns the sum over 2^64, reduced. That must be below twice the bound before.
func (s wideSum) over(m modulus) u64 {
	return below(m.lazyMontgomery(m.reduce(join(s[2].Get(), s[3].Get())), join(s[0].Get(), s[1].Get())), m.p)
}
