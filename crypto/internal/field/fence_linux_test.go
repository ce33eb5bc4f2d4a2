package field

import (
	"fmt"
	"testing"

	blsfr "github.com/consensys/gnark-crypto/ecc/bls12-381/fr"

	"github.com/kiln/kiln/internal/testing/fence"
)

func TestKernelsStayInsideTheirBuffers(t *testing.T) {
	variants := []*fields{newFields(false, hasWords), newFields(false, false)}
	if hasIFMA {
		variants = append([]*fields{newFields(true, false)}, variants...)
	}
	fence.Watch(t, &variants, "prefetchRows")
	for i := range 6 {
		fence.Sweep(t, fmt.Sprint("field ", i), variants, 3*Lanes+1, false, func(a *fence.Arena, all *fields, n int) {
			fencedArithmetic(a, []*Field{all.blsP, all.blsP2, all.blsR, all.bnP, all.bnP2, all.bnR}[i], n)
		})
	}
	for i := range 4 {
		fence.Sweep(t, fmt.Sprint("chords ", i), variants, 3, false, func(a *fence.Arena, all *fields, n int) {
			fencedChords(a, []*Field{all.blsP, all.blsP2, all.bnP, all.bnP2}[i], n)
		})
	}
	for _, f := range []*Field{variants[len(variants)-2].blsR, variants[len(variants)-2].bnR} {
		if f.limbs != nil {
			fence.Sweep(t, "limbs", []*Field{f.limbs, f}, 4, false, fencedButterflies)
		}
	}
	if hasIFMA {
		fence.Sweep(t, "scalars", []*Field{variants[0].blsR, variants[1].blsR}, 4, false, fencedScalars)
	}
}

func fencedVec(a *fence.Arena, f *Field, blocks int) Vec {
	return f.view(fence.Make[uint64](a, blocks*Lanes*f.rows), blocks)
}

func fencedRandom(a *fence.Arena, f *Field, n int) Vec {
	words := fence.Fill(a, n*f.words, func(int) uint64 { return a.Uint64() >> 4 }) // so each is below its modulus
	v := fencedVec(a, f, Blocks(n))
	v.Load(words, n, f.words)
	return v
}

func fencedResult(a *fence.Arena, what string, v Vec, n int) {
	words := fence.Make[uint64](a, n*v.f.words)
	v.Store(words, n, v.f.words)
	fence.Exact(a, what, words)
}

func fencedArithmetic(a *fence.Arena, f *Field, n int) {
	x := fencedRandom(a, f, n)
	y := fencedRandom(a, f, n)
	k := fencedRandom(a, f, 1).Repeat()
	z := fencedVec(a, f, Blocks(n))
	z.Add(x, y)
	z.Mul(z, k)
	z.Sub(z, x)
	z.Square(z)
	z.Mul(y, z)
	z.Combine(3, z, 2, x)
	fencedResult(a, "formula", z, n)

	lanes := fence.Fill(a, z.n, func(int) uint8 { return uint8(a.Uint32()) })
	z.Choose(lanes, f.Zero())
	for part := range f.degree {
		f.zeros(f.table, z.Part(part).p, &lanes[0], z.n, z.step, 1)
		fence.Exact(a, "zeros", lanes)
	}

	rows := z.n * Lanes / 2
	tables := &Tables{fence.Make[uint64](a, rows*f.rows), fence.Make[uint64](a, rows*f.rows), f.rows}
	refs := fence.Fill(a, 2*rows, func(i int) uint32 { return uint32(i/2)<<RefShift | uint32(i%2)*RefSecond })
	x.Scatter(tables, 0, refs)
	for i := range refs {
		refs[i] |= a.Uint32N(2) * RefNegative
	}
	a.Shuffle(len(refs), func(i, j int) { refs[i], refs[j] = refs[j], refs[i] })
	tables.Prefetch(0, f.rows, refs)
	z.Gather(tables, 0, refs, true)
	fencedResult(a, "gathered", z, n)
}

// fencedChords sets the kernels that only ADX has against their formulas, with any factor in place of the inverse.
func fencedChords(a *fence.Arena, f *Field, blocks int) {
	n := blocks * Lanes
	c := Chords{Tables: &Tables{fence.Make[uint64](a, 2*n*f.rows), fence.Make[uint64](a, 2*n*f.rows), 2 * f.rows}}
	c.Sums = fence.Fill(a, n, func(i int) uint32 { return uint32(i)<<RefShift | a.Uint32N(2)*RefSecond })
	var x, y [2]Vec
	for side, refs := range []*[]uint32{&c.Left, &c.Right} {
		*refs = fence.Fill(a, n, func(i int) uint32 { return uint32(i)<<RefShift | uint32(side)*RefSecond | a.Uint32N(2)*RefNegative })
		x[side], y[side] = fencedRandom(a, f, n), fencedRandom(a, f, n)
		x[side].Scatter(c.Tables, 0, *refs)
		y[side].Scatter(c.Tables, f.rows, *refs)
		y[side].Gather(c.Tables, f.rows, *refs, true)
	}
	runs, slope, x3, y3 := fencedVec(a, f, blocks), fencedRandom(a, f, n), f.New(blocks), f.New(blocks)
	if f.HasChords() {
		c.Runs(runs)
		y1, back := fencedVec(a, f, blocks), fencedVec(a, f, blocks)
		c.run(slope, y1, back, f.slopes1, f.slopes2)
		c.run(slope, y1, back, f.abscissas1, f.abscissas2)
		c.run(slope, y1, back, f.ordinates1, f.ordinates2)
		x3.Gather(c.Tables, 0, c.Sums, false)
		y3.Gather(c.Tables, f.rows, c.Sums, false)
	} else {
		runs.Sub(x[1], x[0])
		y3.Sub(y[1], y[0])
		slope.Mul(slope, y3)
		x3.Square(slope)
		x3.Sub(x3, x[0])
		x3.Sub(x3, x[1])
		y3.Sub(x[0], x3)
		y3.Mul(y3, slope)
		y3.Sub(y3, y[0])
	}
	fencedResult(a, "runs", runs, n)
	fencedResult(a, "x", x3, n)
	fencedResult(a, "y", y3, n)
}

// fencedScalars sets the kernels that only IFMA has against products and sums.
func fencedScalars(a *fence.Arena, f *Field, n int) {
	blocks := 1 << n
	x := fencedRandom(a, f, blocks*Lanes)
	w := fencedRandom(a, f, 2*Lanes)
	z := fencedVec(a, f, 2)
	factors := make([]blsfr.Element, blocks/2)
	for i := range factors {
		factors[i].SetUint64(a.Uint64())
	}
	if f.dot != nil {
		z.Dot(x, fence.Of(a, NewFactors(f, factors)...), w.Slice(0, 2))
	} else {
		z.Set(w.Slice(0, 2))
		for i := range factors {
			term := f.New(2)
			term.Mul(x.Slice(2*i, 2*i+2), Constant(f, factors[i:i+1]))
			z.Add(z, term)
		}
	}
	fencedResult(a, "dot", z, 2*Lanes)
	fencedButterflies(a, f, n)
}

func fencedButterflies(a *fence.Arena, f *Field, n int) {
	blocks := 1 << n
	x := fencedRandom(a, f, blocks*Lanes)
	w := fencedRandom(a, f, blocks*Lanes)
	for _, inverse := range []bool{false, true} {
		if f.split != nil {
			(&Transform{f: f, inverse: inverse}).levels(x, w, false)
		} else {
			plainLevels(x, w, inverse)
		}
		fencedResult(a, "butterflies", x, blocks*Lanes)
		x.Mul(x, w) // as join takes no sum of split's
	}
}

func plainLevels(x, w Vec, inverse bool) {
	t := x.f.New(1)
	for level := range log2(x.n) {
		groups := 1 << level
		if inverse {
			groups = x.n / 2 >> level
		}
		for i, span := 0, x.n/2/groups; i < x.n/2; i++ {
			at := i/span*2*span + i%span
			low := x.Slice(at, at+1)
			high := x.Slice(at+span, at+span+1)
			factor := w.Slice(groups+i/span, w.n).Repeat()
			if !inverse {
				high.Mul(high, factor)
			}
			t.Sub(low, high)
			low.Add(low, high)
			high.Set(t)
			if inverse {
				high.Mul(high, factor)
			}
		}
	}
}
