package ntt

import (
	"fmt"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/testing/fence"
)

func TestKernelsStayInsideTheirBuffers(t *testing.T) {
	fence.Watch(t, tiers, joinedTiers)
	for _, bits := range []int{30, 50, 61} { // each kind of arithmetic
		limbs := map[string]*Limb{}
		fence.Sweep(t, fmt.Sprint("limbs of ", bits, " bits"), cpu.Tiers(), 6, false, func(a *fence.Arena, tier cpu.Tier, n int) {
			key, size := fmt.Sprint(tier, n), minVector<<(n-1)
			if limbs[key] == nil {
				limbs[key] = NewLimb(tier, PrimeBelow(1<<bits, size), size)
			}
			fencedLimb(a, *limbs[key])
		})
	}
	fence.Sweep(t, "32-bit rotation", cpu.Tiers(), 5, false, fencedRotation[uint32])
	fence.Sweep(t, "64-bit rotation", cpu.Tiers(), 4, false, fencedRotation[uint64])
	fence.Sweep(t, "32-bit rows", cpu.Tiers(), 100, false, fencedRows[uint32])
	fence.Sweep(t, "64-bit rows", cpu.Tiers(), 100, false, fencedRows[uint64])
}

func fencedLimb(a *fence.Arena, l Limb) {
	l.roots, l.inverse = fence.Of(a, l.roots...), fence.Of(a, l.inverse...)
	x := fence.Fill(a, l.n, func(int) uint64 { return a.Uint64N(l.p) })
	y := fence.Make[uint64](a, l.n)
	z := fence.Make[uint64](a, l.n)
	l.Forward(y, x)
	fence.Exact(a, "forward", y)
	l.Inverse(z, x, nil)
	fence.Exact(a, "inverse", z)
	fence.Exact(a, "reduced", []bool{l.Reduced(z)})

	terms, pairs := fence.Make[Term](a, 2), fence.Make[Pair](a, 2)
	clear(mem.Cast[byte](terms))
	clear(mem.Cast[byte](pairs))
	terms[0], terms[1], pairs[0], pairs[1] = Term{x, NewFactor(3, l.p)}, Term{y, NewFactor(l.p-1, l.p)}, Pair{x, y}, Pair{y, y}
	for _, bits := range []int{MaxBits, ifmaBits} {
		if l.p < 1<<bits {
			l.Combine(z, terms, 0, 5, bits)
			fence.Exact(a, "combination", z)
		}
	}
	l.Dot(z, pairs, 0)
	fence.Exact(a, "dot", z)
	terms[0].Factor, terms[1].Factor = Reciprocal(l.p), Reciprocal(l.p)
	l.Wraps(z, terms, 0)
	fence.Exact(a, "wraps", z)
}

func fencedRotation[W Word](a *fence.Arena, tier cpu.Tier, n int) {
	shape := Shape{Width: Width[W](), N: 128 << n, Columns: 2 << (n % 2), Levels: 1 + n/4, BaseBits: 8}
	if shape.N == 4096 {
		shape.Columns, shape.Levels, shape.Rounded = 2, 1, true
	}
	r := NewRotator[W](tier, shape)
	for i := range r.transforms {
		t := &r.transforms[i]
		t.roots, t.inverse = fence.Of(a, t.roots...), fence.Of(a, t.inverse...)
	}
	r.Factors = fence.Of(a, r.Factors...)
	random := func(int) W { return W(a.Uint64()) }
	size := r.Rows() * r.N
	polys := r.Columns * r.N
	acc := fence.Fill(a, r.Columns*(r.N+Guard), random)
	words := fence.Fill(a, size*r.Columns, random)
	for poly := range slices.Chunk(acc, r.N+Guard) {
		for i := range Guard {
			poly[r.N+i] = -poly[i]
		}
	}
	digits := fence.Make[uint32](a, size)
	spectra := fence.Make[uint32](a, size)
	residues := fence.Make[uint32](a, len(r.Primes)*polys)
	for _, power := range []int{0, 1, Guard - 1, r.N - 1, r.N, r.N + 1, 2*r.N - 1, a.IntN(2 * r.N)} {
		r.Digits(digits, acc, power)
		fence.Exact(a, "digits", digits)
	}
	key, spare := fence.Make[uint32](a, len(words)), fence.Make[uint32](a, r.N)
	for prime := range r.Primes {
		r.Prepare(key, words, prime, spare)
		r.Multiply(residues[prime*polys:], digits, spectra, key, spare, prime)
	}
	for column := range r.Columns {
		r.Accumulate(acc, residues, column)
	}
	fence.Exact(a, "accumulator", acc)
	if r.Joined != nil {
		fencedJoined(a, *r.Joined, fence.Of(a, mem.Cast[uint32](acc)...))
	}
}

func fencedJoined(a *fence.Arena, j Joined, acc []uint32) {
	j.roots, j.inverse = fence.Of(a, j.roots...), fence.Of(a, j.inverse...)
	x, joined, key := fence.Make[uint64](a, JoinedWords), fence.Make[uint64](a, JoinedKeyWords), fence.Make[uint32](a, 8*joinedN)
	for _, power := range []int{0, 1, Guard - 1, joinedN, joinedN + 1, 2*joinedN - 1} {
		j.step(acc, x, joined, key, power)
	}
	j.Take(x, 1, JoinedBlocks-1)
}

func fencedRows[W Word](a *fence.Arena, tier cpu.Tier, n int) {
	random, rows := func(int) W { return W(a.Uint64()) }, 1+n%6
	dst := fence.Fill(a, n, random)
	Prefetch(tier, dst)
	AddRows(tier, dst, fence.Fill(a, rows*n, random), fence.Fill(a, rows, random), n)
	fence.Exact(a, "sum", dst)
}
