package main

import "fmt"

// foldKernel emits, for a positive number of consecutive rows of n elements: dst[row] = the sum, greatest or least of
// a's, or the sum of its products with b's. It folds into four vectors, and then those into one lane.
//
// Without masks a row fills a vector, and its last one overlaps the one before. keep has all bits set in the lanes that are then new.
func foldKernel(m laneMachine, kind string) {
	const n, a, b, dst, rows, spare gpr = 0, 1, 2, 3, 4, 5
	const ways, x, y, extreme, kept vec = 4, 4, 5, 6, 7
	for r, name := range []string{a: "a", b: "b", dst: "dst", rows: "rows"}[a:] {
		m.arg(a+gpr(r), name)
	}
	m.label("row")
	m.arg(n, "n")
	pick := map[string]func(dst, a, b vec){"Greatest": m.fmax, "Least": m.fmin}[kind]
	// AVX2 notes the NaNs apart, as lanes of all ones, which shortens the chain.
	avx2, notes := m.(x86Lanes)
	notes = notes && avx2.width == 32 && pick != nil
	combine := func(acc, v vec) {
		if pick == nil {
			m.fadd(acc, acc, v)
			return
		}
		if notes {
			avx2.noteNaNs(kept, extreme, v)
			pick(acc, v, acc)
			return
		}
		pick(extreme, v, acc)
		m.choose(kept, v, v, extreme, v, true) // NaN in either stays
		m.copy(acc, kept)
	}
	m.zero(kept)
	for acc := range ways {
		if pick == nil {
			m.zero(acc)
		} else {
			m.broadcast(acc, a, 0)
		}
	}
	for _, vectors := range []int{int(ways), 1} {
		countDown(m, fmt.Sprint("by", vectors), n, vectors*m.lanes(), func() {
			for i := range vectors {
				m.load(x, a, i*vectorBytes(m))
				if kind == "Dot" {
					m.load(y, b, i*vectorBytes(m))
					m.fma(vec(i), x, y)
				} else {
					combine(vec(i), x)
				}
			}
			for line := 0; vectors > 1 && kind != "Dot" && line < vectors*vectorBytes(m); line += cacheLine {
				m.prefetch(a, fetchAhead/2+line)
			}
			m.addImm(a, vectors*vectorBytes(m))
			if kind == "Dot" {
				m.addImm(b, vectors*vectorBytes(m))
			}
		})
	}
	m.jumpBelow(n, 1, "whole")
	x86, masks := masking(m)
	if masks {
		x86.maskFirst(n, spare)
	}
	m.setImm(spare, m.elementSize())
	m.mul(n, spare)
	loadLast := func(v vec, from gpr) { // among zeros, or values that are in an accumulator
		switch {
		case masks && pick == nil:
			m.zero(v)
			x86.loadMasked(v, from, 0)
		case masks:
			m.copy(v, ways-1)
			x86.loadMasked(v, from, 0)
		}
		m.add(from, n)
		if masks {
			return
		}
		m.move(spare, from)
		m.addImm(spare, -vectorBytes(m))
		m.load(v, spare, 0)
		if pick == nil {
			m.arg(spare, "keep")
			m.load(extreme, spare, 0)
			m.and(v, v, extreme)
		}
	}
	loadLast(x, a)
	if kind == "Dot" {
		loadLast(y, b)
		m.fma(ways-1, x, y)
	} else {
		combine(ways-1, x)
	}
	m.label("whole")
	combine(0, 1)
	combine(2, 3)
	combine(0, 2)
	for bytes := vectorBytes(m) / 2; bytes >= m.elementSize(); bytes /= 2 {
		if notes {
			m.or(0, 0, kept)
			m.zero(kept)
		}
		m.shiftLanesDown(x, 0, bytes)
		combine(0, x)
	}
	if notes {
		m.or(0, 0, kept)
	}
	m.storeLane(dst, 0)
	m.addImm(dst, m.elementSize())
	m.addImm(rows, -1)
	m.jumpAtLeast(rows, 1, "row")
}
