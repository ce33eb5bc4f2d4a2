package plonk

import (
	"cmp"
	"math/bits"
	"slices"
	"sync"

	"github.com/kiln/kiln/crypto"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/prover/internal/curves"
	"github.com/kiln/kiln/tensor"
)

// algebra is work on polynomials over a domain of n rows. A polynomial is its coefficients, the lowest first.
// The first error stays, and results then have their lengths and mean nothing.
type algebra[S comparable] struct {
	*curves.Field[S]
	s     *tensor.Session
	c     *crypto.Crypto
	field crypto.ScalarField[S]
	n     int
	root  S
	err   error

	products sync.Pool // of *[grain]S
}

func newAlgebra[S comparable](s *tensor.Session, f *curves.Field[S], n int, root S) *algebra[S] {
	c := crypto.New(s)
	return &algebra[S]{Field: f, s: s, c: c, field: f.On(c), n: n, root: root, products: sync.Pool{New: func() any { return new([grain]S) }}}
}

func (a *algebra[S]) fail(err error) { a.err = cmp.Or(a.err, err) }

// grain is how many elements a task on the host takes.
const grain = 2048

// each runs body on the ranges of grain that cover n elements, on the session's threads.
func (a *algebra[S]) each(n int, body func(start, end int)) {
	a.fail(a.s.RunOnHost(func(call *tensor.Call) error {
		call.ParallelFor(n, grain, func(_, start, end int) { body(start, end) })
		return nil
	}))
}

// interpolate replaces the values of the rows with their polynomial.
func (a *algebra[S]) interpolate(values []S) { a.fail(a.field.InverseFFT(values, crypto.FFTOptions{})) }

// blind returns b·(Xⁿ − 1) plus a polynomial of n coefficients, which has the same values at the rows.
func (a *algebra[S]) blind(p, b []S) []S {
	p = slices.Concat(p, b) // append would take a quarter more
	for i := range b {
		a.Sub(&p[i], &p[i], &b[i])
	}
	return p
}

// mulPowers returns p(ratio·X).
func (a *algebra[S]) mulPowers(p []S, ratio S) []S {
	v := a.field.Vector(p)
	defer v.Close()
	return a.elements(v.MulPowers(ratio), len(p))
}

// elements returns those of a vector that should have n.
func (a *algebra[S]) elements(v *crypto.Vector[S], n int) []S {
	x, err := v.Elements()
	if err != nil {
		a.fail(err)
		return make([]S, n)
	}
	return x
}

// tails returns, for each range of grain coefficients, the value at x of the polynomial of those from there on, and then 0.
func (a *algebra[S]) tails(p []S, x S) []S {
	tails := make([]S, ints.CeilDiv(len(p), grain)+1)
	a.each(len(p), func(start, end int) {
		var value S
		for i := end - 1; i >= start; i-- {
			a.Add(&value, a.Mul(&value, &value, &x), &p[i])
		}
		tails[start/grain] = value
	})
	step := a.Power(x, grain)
	for i := len(tails) - 2; i >= 0; i-- {
		tails[i] = a.Sum(tails[i], a.Product(tails[i+1], step))
	}
	return tails
}

// evaluate returns p(x).
func (a *algebra[S]) evaluate(p []S, x S) S { return a.tails(p, x)[0] }

// divide returns (p − p(x))/(X − x), in the memory of p, and p(x).
func (a *algebra[S]) divide(p []S, x S) (quotient []S, value S) {
	tails := a.tails(p, x)
	a.each(len(p), func(start, end int) {
		above := tails[start/grain+1]
		for i := end - 1; i >= start; i-- {
			above = *a.Add(&p[i], &p[i], a.Mul(&above, &above, &x))
		}
	})
	return p[1:], p[0]
}

// term is a multiple of a polynomial.
type term[S any] struct {
	weight     S
	polynomial []S
}

// accumulate adds terms to sum, than which none is longer.
func (a *algebra[S]) accumulate(sum []S, terms ...term[S]) {
	a.each(len(sum), func(start, end int) {
		product := a.products.Get().(*[grain]S)
		defer a.products.Put(product)
		for _, t := range terms {
			p := t.polynomial[min(start, len(t.polynomial)):min(end, len(t.polynomial))]
			a.Scale(product[:len(p)], p, &t.weight)
			a.AddTo(sum[start:][:len(p)], product[:len(p)])
		}
	})
}

// labels gives each wire a scalar of its own: its row's root of unity, times a power of the field's generator for its column.
type labels[S comparable] struct {
	f       *curves.Field[S]
	roots   []S
	columns [3]S
}

func (a *algebra[S]) newLabels() labels[S] {
	l := labels[S]{a.Field, make([]S, a.n), [3]S{a.One, a.Shift, a.Power(a.Shift, 2)}}
	a.each(a.n, func(start, end int) {
		l.roots[start] = a.Power(a.root, start)
		for i := start + 1; i < end; i++ {
			a.Mul(&l.roots[i], &l.roots[i-1], &a.root)
		}
	})
	return l
}

// at sets z to a wire's.
func (l *labels[S]) at(z *S, wire uint32) *S {
	n := uint32(len(l.roots))
	return l.f.Mul(z, &l.roots[wire&(n-1)], &l.columns[wire>>bits.TrailingZeros32(n)])
}
