package rns

import "github.com/kiln/kiln/kernel"

// site is the word that a thread makes: coefficient i of a row, which is limb j of a polynomial.
type site struct {
	id, logN, limbs, poly, j, i u32
}

// at returns the place of the site's coefficient in a row.
func (s site) at(row u32) u32 { return row.Shl(s.logN).Add(s.i) }

// in returns the place of the site's limb and coefficient in a polynomial of so many limbs.
func (s site) in(poly, limbs u32) u32 { return s.at(poly.Mul(limbs).Add(s.j)) }

// eachSite declares the first three parameters, and ends the threads beyond the words.
func eachSite(b *kernel.Builder) site {
	size, logN, limbs, id := param(b), param(b), param(b), b.GlobalID()
	b.If(id.Ge(size), b.Return)
	row := id.Shr(logN)
	return site{id, logN, limbs, row.Div(limbs), row.Rem(limbs), id.Sub(row.Shl(logN))}
}

var checkKernel = kernel.New("fhe_check", groupSize, func(b *kernel.Builder) {
	fault, x, limits := kernel.Buffer(b, kernel.Uint32), wordBuffer(b), wordBuffer(b)
	s := eachSite(b)
	b.If(x.Load(s.id).Gt(limits.Load(s.j).SubK(1)), func() { kernel.AtomicMin(fault, b.U32(0), s.id) })
})

var scaleKernel = kernel.New("fhe_scale", groupSize, func(b *kernel.Builder) {
	y, x, scales, constants := wordBuffer(b), wordBuffer(b), wordBuffer(b), wordBuffer(b)
	s := eachSite(b)
	y.Store(s.id, modulusAt(constants, s.j).times(x.Load(s.id), factorAt(scales, s.j)))
})

// combineKernel adds terms t and t+1.
var combineKernel = kernel.New("fhe_combine", groupSize, func(b *kernel.Builder) {
	sums, x, y, factors, constants := wordBuffer(b), wordBuffer(b), wordBuffer(b), wordBuffer(b), wordBuffer(b)
	s := eachSite(b)
	t, count := param(b), param(b)
	m, weights := modulusAt(constants, s.j), s.j.MulK(2).Add(s.i.Shr(s.logN.SubK(1))).Mul(count.AddK(1))
	sum := kernel.NewVar(kernel.Select(s.poly.EqK(0), factorAt(factors, weights.Add(count))[0], kernel.Const[u64](b, 0)))
	b.If(t.NeK(0), func() { sum.Set(sums.Load(s.id)) })
	for n, term := range []buffer{x, y} {
		polys, limbs := param(b), param(b)
		b.If(s.poly.Lt(polys), func() {
			sum.Set(m.add(sum.Get(), m.times(term.Load(s.in(s.poly, limbs)), factorAt(factors, weights.Add(t).AddK(n)))))
		})
	}
	sums.Store(s.id, sum.Get())
})

// multiplyKernel has a thread for the same site of all the polynomials, which share their factors.
// Its limbs go round the primes, so a batch can be one long polynomial.
var multiplyKernel = kernel.New("fhe_multiply", groupSize, func(b *kernel.Builder) {
	sums, x, y, constants := wordBuffer(b), wordBuffer(b), wordBuffer(b), wordBuffer(b)
	s := eachSite(b)
	primes, polys, xPolys, xLimbs, yPolys, yLimbs, yLogN, keep := param(b), param(b), param(b), param(b), param(b), param(b), param(b), param(b)
	m, short := modulusAt(constants, s.j.Rem(primes)), s
	short.logN, short.i = yLogN, s.i.Shr(s.logN.Sub(yLogN))
	b.ForRolled(b.U32(0), polys, b.U32(1), func(poly u32) {
		sum := kernel.NewVar(kernel.Const[u64](b, 0))
		b.ForRolled(poly.AddK(1).Max(yPolys).Sub(yPolys), poly.AddK(1).Min(xPolys), b.U32(1), func(u u32) {
			sum.Set(m.addOver(sum.Get(), x.Load(s.in(u, xLimbs)), y.Load(short.in(poly.Sub(u), yLimbs))))
		})
		sum.Set(m.times(sum.Get(), m.radix))
		b.If(keep.NeK(0), func() { sum.Set(m.add(sum.Get(), sums.Load(s.in(poly, s.limbs)))) })
		sums.Store(s.in(poly, s.limbs), sum.Get())
	})
})

var permuteKernel = kernel.New("fhe_automorphism", groupSize, func(b *kernel.Builder) {
	y, x := wordBuffer(b), wordBuffer(b)
	size, logN, power, id := param(b), param(b), param(b), b.GlobalID()
	start := id.Shr(logN).Shl(logN)
	b.If(id.Lt(size), func() { y.Store(id, x.Load(start.Add(source(b, id.Sub(start), logN, power)))) })
})

// source is [sourceOf]. It keeps aligned runs together, so loads coalesce.
func source(b *kernel.Builder, i, logN, power u32) u32 {
	reverse := func(x u32) u32 { // the low logN bits
		for n, mask := range []int{0x55555555, 0x33333333, 0x0f0f0f0f, 0x00ff00ff, 0x0000ffff} {
			x = x.AndK(mask).ShlK(1 << n).Or(x.ShrK(1 << n).AndK(mask))
		}
		return x.Shr(b.U32(32).Sub(logN))
	}
	return reverse(reverse(i).MulK(2).AddK(1).Mul(power).ShrK(1))
}
