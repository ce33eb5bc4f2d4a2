package rns

import (
	"math/bits"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// gpuBasis queues launches for one basis.
type gpuBasis struct {
	basis
	c         *tensor.GPUCall
	cover     basis         // whose twiddles it uses
	constants tensor.Buffer // a [modulus] for each prime
}

func (b basis) logN() int { return bits.Len(uint(b.n)) - 1 }

// onGPU is for work that has no transforms.
func onGPU(c *tensor.GPUCall, b basis) gpuBasis { return onGPUWithin(c, b, b) }

// transformsOnGPU is for any work.
func transformsOnGPU(c *tensor.GPUCall, b basis) gpuBasis { return onGPUWithin(c, b, b.cover()) }

func onGPUWithin(c *tensor.GPUCall, b, cover basis) gpuBasis {
	type constantsKey struct{ primes, cover primesKey }
	constants := c.Constant(constantsKey{keyOf(b.primes), keyOf(cover.primes)}, func() tensor.Buffer {
		var words []uint64
		for _, p := range b.primes {
			radix, bound := ntt.NewFactor(radixModulo(p), p), 4*p
			if isOversize(p) {
				bound = 2 * p
			}
			entry := [modulusWords]uint64{p, -ntt.Montgomery(p), radix.W, radix.Quotient, -p, bound, uint64(slices.Index(cover.primes, p))}
			words = append(words, entry[:]...)
		}
		return c.Upload(tensor.ArrayOf(words))
	})
	return gpuBasis{b, c, cover, constants}
}

// radixModulo returns 2^64 modulo p.
func radixModulo(p uint64) uint64 { return ntt.Mul(1<<32, 1<<32, p) }

func (g gpuBasis) upload(factors []ntt.Factor) tensor.Buffer {
	return g.c.Table(tensor.ArrayOf(mem.Cast[uint64](factors)))
}

func (g gpuBasis) tables(inverse bool) tableArgs[tensor.Buffer, int] {
	return tableArgs[tensor.Buffer, int]{g.cover.twiddlesOn(g.c, inverse), g.constants, g.logN()}
}

// view is so many polynomials of a buffer, each a run of limbs.
type view struct {
	tensor.Buffer
	polys, limbs int
	first        int  // the prime of each one's first limb
	start, pitch int  // the first row, and the rows from one polynomial to the next
	inPlace      bool // the buffer is also the destination
}

func (g gpuBasis) whole(x tensor.Buffer) view { return g.leading(x, len(g.primes)) }

// leading views all of x, as polynomials on the first primes.
func (g gpuBasis) leading(x tensor.Buffer, limbs int) view {
	return view{Buffer: x, polys: x.Len() / (limbs * g.n), limbs: limbs, pitch: limbs}
}

// overwriting views all of x, as the source and the destination of a transform.
func (g gpuBasis) overwriting(x tensor.Buffer, limbs int) view {
	v := g.leading(x, limbs)
	v.inPlace = true
	return v
}

func (v view) rows() int { return v.polys * v.limbs }

// rowArgs packs the rows of src in dst.
func (g gpuBasis) rowArgs(dst tensor.Buffer, src view) rowArgs[tensor.Buffer, int] {
	args := rowArgs[tensor.Buffer, int]{Dst: dst, Src: src.Buffer, Limbs: src.limbs, First: src.first, Start: src.start, Pitch: src.pitch}
	if src.inPlace {
		args.Src, args.InPlace = g.constants, 1 // no buffer may be bound for both reading and writing
	}
	return args
}

// launchTiles has a workgroup for each tile of so many rows.
func (g gpuBasis) launchTiles(k lazyKernel, inverse bool, rows int, args ...any) {
	g.c.Launch(k.on(g.basis), rows*max(1, g.n/tileSize), append([]any{g.tables(inverse)}, args...)...)
}

// outerPasses lists them from the highest bits down.
func (g gpuBasis) outerPasses() (passes []outerArgs[int]) {
	for top := g.logN(); top > tileBits; {
		levels := (top-tileBits-1)%outerBits + 1
		passes = append(passes, outerArgs[int]{Low: top - outerBits, Stride: 1 << (top - outerBits), Levels: levels})
		top -= levels
	}
	return passes
}

// forwardOuter does the outer stages, if there are any, and returns where the rows then are.
// It skips the own runs of digits, unless run is 0.
func (g gpuBasis) forwardOuter(dst tensor.Buffer, src view, run, moduli int) view {
	for _, pass := range g.outerPasses() {
		pass.Run, pass.Moduli = run, moduli
		g.c.LaunchThreads(forwardOuterKernel.on(g.basis), src.rows()*g.n>>outerBits, g.tables(false), g.rowArgs(dst, src), pass)
		src.inPlace = true
	}
	return src
}

func (g gpuBasis) forward(dst tensor.Buffer, src view) {
	src = g.forwardOuter(dst, src, 0, 0)
	g.launchTiles(forwardInnerKernel, false, src.rows(), g.rowArgs(dst, src))
}

// inverse also multiplies each limb by its scale, unless there are none. It is not for a src in place.
func (g gpuBasis) inverse(dst tensor.Buffer, src view, scales []uint64) {
	factors := make([]ntt.Factor, src.limbs)
	for j, p := range g.primes[src.first:][:src.limbs] {
		w := p - (p-1)/uint64(g.n)
		if scales != nil {
			w = ntt.Mul(w, scales[j], p)
		}
		factors[j] = ntt.NewFactor(w, p)
	}
	g.launchTiles(inverseInnerKernel, true, src.rows(), g.rowArgs(dst, src), g.upload(factors))
	src.inPlace = true
	for _, pass := range slices.Backward(g.outerPasses()) {
		g.c.LaunchThreads(inverseOuterKernel.on(g.basis), src.rows()*g.n>>outerBits, g.tables(true), g.rowArgs(dst, src), pass)
	}
}

// convert fills dst with polynomials on the first primes, each from the next rows of shares. They
// have a conversion each, or all the same one. The first stands for the list, as a key.
func (g gpuBasis) convert(dst, shares tensor.Buffer, conversions ...*conversion) {
	run, targets := len(conversions[0].from), len(conversions[0].to)
	tiles := ints.CeilDiv(targets, targetTile)
	table := g.c.Constant(conversions[0], func() tensor.Buffer {
		pitch := 2 + tiles*targetTile
		words := make([]uint64, len(conversions)*(run+1)*pitch)
		for i, v := range conversions {
			rows := words[i*(run+1)*pitch:]
			for k, reciprocal := range v.reciprocals {
				rows[k*pitch], rows[k*pitch+1] = reciprocal.W, reciprocal.Quotient
			}
			for j, q := range v.to {
				for k, weight := range v.weights[j] {
					if k == len(v.from) {
						k = run
					}
					rows[k*pitch+2+j] = ntt.Mul(weight.W, radixModulo(q), q)
				}
			}
		}
		return g.c.Upload(tensor.ArrayOf(words))
	})
	threads := dst.Len() / targets * tiles / 2
	g.c.LaunchThreads(convertKernel, threads, convertArgs[tensor.Buffer, int]{
		Dst: dst, Shares: shares, Table: table, Constants: g.constants,
		Threads: threads, LogN: g.logN(), Targets: targets, Run: run, Rows: shares.Len() / g.n, Conversions: len(conversions),
	})
}

// transformKernels lists those of the check and of transforms, but for the forward one's last, and then others.
func transformKernels(plain []*kernel.Kernel, lazy ...lazyKernel) []*kernel.Kernel {
	return kernelsOf(append(plain, checkKernel, twiddlesKernel), append(lazy, forwardOuterKernel, inverseInnerKernel, inverseOuterKernel)...)
}

// divide also puts X^power in the place of X.
func (g gpuBasis) divide(dst, x tensor.Buffer, d *division, power int) {
	polys, kept := x.Shape[0], len(d.to)
	shares, remainders := g.c.Scratch(tensor.Uint64, polys, len(d.from), g.n), g.c.Scratch(tensor.Uint64, dst.Shape...)
	g.inverse(shares, view{Buffer: x, polys: polys, limbs: len(d.from), first: kept, start: kept, pitch: x.Shape[1]}, d.scales)
	g.convert(remainders, shares, d.conversion)
	g.forwardOuter(remainders, g.overwriting(remainders, kept), 0, 0)
	g.launchTiles(quotientKernel, false, polys*kept, quotientArgs[tensor.Buffer, int]{
		Y: dst, X: x, Remainders: remainders, Inverses: g.upload(d.inverses), Limbs: kept, XLimbs: x.Shape[1], Power: power,
	})
}

// convertDigits sets digits to the coefficients of those of x's last polynomial, and returns them as a view.
func (g gpuBasis) convertDigits(digits, x tensor.Buffer, plan *gadget) view {
	var scales []uint64
	for _, v := range plan.digits {
		scales = append(scales, v.scales...)
	}
	shares := g.c.Scratch(tensor.Uint64, plan.level, g.n)
	g.inverse(shares, view{Buffer: x, polys: 1, limbs: plan.level, start: (x.Shape[0] - 1) * x.Shape[1]}, scales)
	g.convert(digits, shares, plan.digits...)
	return g.overwriting(digits, len(g.primes))
}

func keySwitchOnGPU(c *tensor.GPUCall) error {
	x, key := c.In[0], c.In[1]
	plan := gadgetOf(c.Attrs, x.Spec)
	g := transformsOnGPU(c, plan.basis)
	args := switchArgs[tensor.Buffer, int]{
		Sums: c.Scratch(tensor.Uint64, 2, len(g.primes), g.n), Digits: c.In[2], Key: key, X: x, Raise: g.upload(plan.raise),
		Limbs: len(g.primes), Moduli: plan.level, Count: len(plan.digits), KeyLimbs: key.Shape[2], XPolys: x.Shape[0], XLimbs: x.Shape[1],
	}
	if !args.Digits.Present() {
		args.Digits, args.Run = c.Scratch(tensor.Uint64, args.Count, len(g.primes), g.n), plan.run
		g.forwardOuter(args.Digits, g.convertDigits(args.Digits, x, plan), plan.run, plan.level)
	}
	g.launchTiles(switchKernel, false, len(g.primes), args)
	if size := c.Out[0].Len(); c.Attrs.Bool("raised") {
		c.LaunchThreads(permuteKernel, size, c.Out[0], args.Sums, size, g.logN(), powerOf(c.Attrs, g.n))
		return nil
	}
	g.divide(c.Out[0], args.Sums, divisionOf(g.primes, c.Out[0].Shape[1]), powerOf(c.Attrs, g.n))
	return nil
}
