package main

import (
	"bytes"
	"fmt"
)

// The distance unit measures pairs of rows, one at a time or in tiles.
var _ = define(unit{dir: "knn/internal/distance", emit: func(t tier, decls *bytes.Buffer) {
	m := distanceMachineOf(t)
	function := func(name, params string, body func()) string {
		declare(decls, t.name+name, "("+params+")")
		m.begin(t.name+name, params)
		body()
		m.end()
		return t.name + name
	}
	screen := func(name string, m distanceMachine, op term) string {
		return function("Screen"+name, "work *uint32, rows **byte, a *float32, b **byte, mask *uint32, quads, body, last, out int", func() { screenKernel(m, op) })
	}
	var folds, screens string
	for op, name := range termNames {
		if term(op) != codeProducts {
			const params = "out, a, b, units *float32, mask *uint32, n, back int"
			folds += fmt.Sprintf("%s: %s,\n", name, function("Fold"+name, params, func() { distanceFold(m, term(op)) }))
		}
		if term(op) <= codeProducts {
			screens += fmt.Sprintf("%s: %s,\n", name, screen(name, m, term(op)))
		}
	}
	if n, ok := m.(distanceNEON); ok {
		n.hasDot = true
		screen("CodesDot", n, codeProducts)
	}
	shift := function("Shift", "x, centre, unit *float32, n int", func() { shiftKernel(m) })
	round := function("Round", "codes *int8, rounded, x, factors *float32, n int", func() { roundKernel(m) })
	fetch := function("Prefetch", "row *byte, n int", func() { prefetchKernel(m) })
	offer := "nil"
	if x, ok := m.(distanceX86); ok && x.wide() {
		offer = function("Offer", offerParams, func() { offerKernel(x) })
	}
	fmt.Fprintf(decls, "var %sKernels = Kernels{\nlanes: %d,\nfolds: [terms]foldFunc{\n%s},\nscreens: [terms]screenFunc{\n%s},\nshift: %s,\nround: %s,\nprefetch: %s,\noffer: %s,\n}\n",
		t.name, m.lanes(), folds, screens, shift, round, fetch, offer)
}})

// term is what a distance gathers from each column. Package distance says what each means.
type term int

const (
	squaredDifferences term = iota
	absoluteDifferences
	greatestDifference
	unequalValues
	codeProducts
	unitSquares
	unequalSupport
)

var termNames = []string{"Squares", "Absolute", "Greatest", "Unequal", "Codes", "UnitSquares", "Support"}

// termRegisters hold what a term needs: zeros, a constant, and a temporary.
type termRegisters struct{ zero, constant, temp vec }

// start sets the registers. table points to 1.0 and then -0.0.
func (r termRegisters) start(m laneMachine, op term, table gpr, disp int) {
	m.zero(r.zero)
	if op == absoluteDifferences || op == greatestDifference {
		disp += 4
	}
	m.broadcast(r.constant, table, disp)
}

// gather adds the term of some differences, which it destroys, to acc.
func (r termRegisters) gather(m laneMachine, op term, acc, difference vec) {
	switch op {
	case absoluteDifferences, greatestDifference:
		m.andNot(difference, difference, r.constant)
		op.combine(m, acc, acc, difference)
	case unequalValues:
		m.choose(r.temp, difference, r.zero, r.zero, r.constant, true)
		m.fadd(acc, acc, r.temp)
	default:
		m.fma(acc, difference, difference)
	}
}

func (op term) combine(m laneMachine, dst, a, b vec) {
	switch op {
	case greatestDifference:
		m.fmax(dst, a, b)
	case codeProducts:
		m.addWords(dst, a, b)
	default:
		m.fadd(dst, a, b)
	}
}

// distanceFold emits *out = Σ term(a[i] − b[i]), for at least one vector. Its last
// vector starts back bytes after the whole ones, and lanes set in mask do not count.
// units is 1.0, -0.0, and then the Unit of a and of b.
func distanceFold(m laneMachine, op term) {
	const n, a, b, table, mask gpr = 0, 1, 2, 3, 4
	const ways, x, y, unit vec = 4, 4, 5, 9
	r := termRegisters{6, 7, 8}
	for i, name := range []string{"n", "a", "b", "units", "mask"} {
		m.arg(gpr(i), name)
	}
	r.start(m, op, table, 0)
	if op == unitSquares {
		for i := range 6 {
			m.broadcast(unit+vec(i), table, 8+4*i)
		}
	}
	difference := func(disp int) {
		for i, v := range []vec{x, y} {
			switch op {
			case unitSquares:
				m.load(v, a+gpr(i), disp)
				applyUnit(m, v, unit+vec(3*i))
			case unequalSupport:
				m.load(r.temp, a+gpr(i), disp)
				m.choose(v, r.temp, r.zero, r.zero, r.constant, true)
			default:
				m.load(v, a+gpr(i), disp)
			}
		}
		m.fsub(x, x, y)
	}
	for acc := range ways {
		m.zero(acc)
	}
	for _, vectors := range []int{int(ways), 1} {
		countDown(m, fmt.Sprint("by", vectors), n, vectors*m.lanes(), func() {
			for i := range vectors {
				difference(i * vectorBytes(m))
				r.gather(m, op, vec(i), x)
			}
			m.addImm(a, vectors*vectorBytes(m))
			m.addImm(b, vectors*vectorBytes(m))
		})
	}
	m.arg(n, "back")
	m.add(a, n)
	m.add(b, n)
	difference(0)
	m.load(y, mask, 0)
	m.andNot(x, x, y)
	r.gather(m, op, 3, x)
	op.combine(m, 0, 0, 1)
	op.combine(m, 2, 2, 3)
	op.combine(m, 0, 0, 2)
	for bytes := vectorBytes(m) / 2; bytes >= 4; bytes /= 2 {
		m.shiftLanesDown(x, 0, bytes)
		op.combine(m, 0, 0, x)
	}
	m.arg(n, "out")
	m.storeLane(n, 0)
}

func applyUnit(m machine, x, unit vec) {
	m.fsub(x, x, unit)
	m.fsub(x, x, unit+1)
	m.fmul(x, x, unit+2)
}

// shiftKernel emits x[i] = unit(x[i]) − centre[i], for whole vectors.
func shiftKernel(m machine) {
	const n, x, centre, unit gpr = 0, 1, 2, 3
	for i, name := range []string{"n", "x", "centre", "unit"} {
		m.arg(gpr(i), name)
	}
	for i := range 3 {
		m.broadcast(vec(2+i), unit, 4*i)
	}
	countDown(m, "loop", n, m.lanes(), func() {
		m.load(0, x, 0)
		m.load(1, centre, 0)
		applyUnit(m, 0, 2)
		m.fsub(0, 0, 1)
		m.store(x, 0, 0)
		m.addImm(x, vectorBytes(m))
		m.addImm(centre, vectorBytes(m))
	})
}

// roundKernel emits codes[i] = rounded[i] = x[i]·factors[0] + factors[1] − factors[1],
// for whole vectors. The second factor is 1.5·2²³, so the sum's low byte is the code.
func roundKernel(m laneMachine) {
	const n, codes, rounded, x, factors gpr = 0, 1, 2, 3, 4
	for i, name := range []string{"n", "codes", "rounded", "x", "factors"} {
		m.arg(gpr(i), name)
	}
	m.broadcast(2, factors, 0)
	m.broadcast(3, factors, 4)
	countDown(m, "loop", n, m.lanes(), func() {
		m.load(0, x, 0)
		m.fmul(0, 0, 2)
		m.fadd(0, 0, 3)
		m.fsub(1, 0, 3)
		m.store(rounded, 0, 1)
		m.shiftLeft32(0, 0, 24)
		m.shiftWordsRight(0, 0, 24)
		m.storeNarrow(codes, 0, 0, 1, 1)
		m.addImm(codes, m.lanes())
		m.addImm(rounded, vectorBytes(m))
		m.addImm(x, vectorBytes(m))
	})
}

func prefetchKernel(m machine) {
	m.arg(0, "n")
	m.arg(1, "row")
	m.addImm(0, 63)
	countDown(m, "loop", 0, 64, func() {
		m.prefetch(1, 0)
		m.addImm(1, 64)
	})
}

// The offsets in a distance.Quad. The kernel's a points into Limit.
const (
	quadLimit, quadAsA, quadNorm, quadScale, quadAsB, quadBias = 32, 48, 64, 80, 96, 112
	quadBytes                                                  = 128
)

// The offsets in a distance.Hits.
const (
	hitsConstants = 0  // 1.0, -0.0, 0x80808080, 0x00010001
	hitsEnd       = 16 // where the next pair would go
	hitsSpread    = 64 // four vectors of a's fields, and three to spare
	hitsPairs     = 512
	hitsEstimates = 4 * (2048 + 16) // from a pair to its estimate
)

// The registers of a screen.
const screenA, screenB, screenAt, screenQuad, screenLeft, screenOut, screenWork, screenTemp gpr = 0, 4, 8, 9, 10, 11, 12, 13

// screenKernel emits, for one row of a for each four lanes, and each row of b:
//
//	if e := estimate(a, b); b.AsB < a.AsA && e <= max(a.Limit, b.Limit) { list(a.AsA<<16|b.AsB, e) }
//
// Rows have body bytes in whole vectors. If last is not negative, the lanes of
// the vector there that are clear in mask count too. Pairs are listed from out
// bytes into the work on, and the address after them is left there.
func screenKernel(m distanceMachine, op term) {
	height := m.lanes() / 4
	free := vec(4 * height) // after the sums
	m.arg(screenWork, "work")
	m.arg(screenTemp, "a")
	for field := range 4 {
		m.spread(0, 1, screenTemp, 16*field)
		m.store(screenWork, hitsSpread+64*field, 0)
	}
	m.arg(screenTemp, "rows")
	for r := range height {
		m.loadPointer(screenA+gpr(r), screenTemp, 8*r)
	}
	m.arg(screenQuad, "b")
	m.arg(screenLeft, "quads")
	m.arg(screenOut, "out")
	m.add(screenOut, screenWork)
	countDown(m, "quad", screenLeft, 1, func() {
		for c := range 4 {
			m.loadPointer(screenB+gpr(c), screenQuad, 8*c)
		}
		for acc := range free {
			m.zero(acc)
		}
		sumTile(m, op, height)
		reduceTile(m, op, height)
		listTile(m, op)
		m.addImm(screenQuad, quadBytes)
	})
	m.subtract(screenOut, screenWork)
	m.storeWord(screenWork, hitsEnd, screenOut)
}

// sumTile leaves the terms of row r of a and row c of b in register 4r + c.
func sumTile(m distanceMachine, op term, height int) {
	a := vec(4 * height)
	b := a + vec(height)
	difference, mask := b+1, b+2
	r := termRegisters{b + 3, b + 4, b + 5}
	step := func(masked bool) {
		for i := range height {
			m.loadAt(a+vec(i), screenA+gpr(i), screenAt)
			if op == codeProducts {
				m.prepareCodes(a+vec(i), b+1+vec(i), b+vec(height)+1)
			}
		}
		for c := range 4 {
			m.loadAt(b, screenB+gpr(c), screenAt)
			for i := range height {
				if op == codeProducts {
					m.dotCodes(vec(4*i+c), a+vec(i), b+1+vec(i), b, b+vec(height)+1, b+vec(height)+2)
					continue
				}
				m.fsub(difference, a+vec(i), b)
				if masked {
					m.andNot(difference, difference, mask)
				}
				r.gather(m, op, vec(4*i+c), difference)
			}
		}
	}
	if op == codeProducts {
		m.startCodes(b + vec(height) + 1)
	} else {
		r.start(m, op, screenWork, hitsConstants)
	}
	m.arg(screenTemp, "body")
	m.subtract(screenAt, screenAt)
	m.label("columns")
	step(false)
	m.addImm(screenAt, vectorBytes(m))
	m.jumpLess(screenAt, screenTemp, "columns")
	if op == codeProducts {
		return
	}
	m.arg(screenAt, "last")
	m.jumpBelow(screenAt, 0, "whole")
	m.arg(screenTemp, "mask")
	m.load(mask, screenTemp, 0)
	step(true)
	m.label("whole")
}

// reduceTile folds register i to lane i of register 0. Every lane gets the same
// order of operations, so an estimate does not depend on its place in the tile.
func reduceTile(m distanceMachine, op term, height int) {
	low, high := vec(4*height), vec(4*height+1)
	fold := func(bytes int, a, b vec) {
		m.halve(low, high, a, b, bytes)
		op.combine(m, a, low, high)
	}
	for row := vec(0); row < low; row += 4 {
		fold(4, row, row+1)
		fold(4, row+2, row+3)
		fold(8, row, row+2)
	}
	for gap := vec(4); gap < low; gap *= 2 {
		for row := vec(0); row < low; row += 2 * gap {
			fold(16, row, row+gap)
		}
	}
}

// listTile turns the sums in register 0 into estimates, and lists the hits.
func listTile(m distanceMachine, op term) {
	const estimate, x, y, limit, pair vec = 0, 1, 2, 3, 4
	both := func(a, b vec, fieldA, fieldB int) {
		m.load(a, screenWork, hitsSpread+4*(fieldA-quadLimit))
		m.repeat(b, screenQuad, fieldB)
	}
	if op == codeProducts {
		m.unbias(estimate, x)
		m.wordsToFloats(estimate, estimate)
		both(x, y, quadScale, quadScale)
		m.fmul(x, x, y)
		m.fmul(estimate, estimate, x)
		both(x, y, quadNorm, quadNorm)
		m.fadd(x, x, y)
		m.fsub(estimate, x, estimate)
		m.zero(x)
		m.fmax(estimate, estimate, x)
	}
	both(limit, y, quadLimit, quadLimit)
	m.fmax(limit, limit, y)
	both(x, y, quadAsA, quadAsB)
	m.shiftLeft32(pair, x, 16)
	m.or(pair, pair, y)
	m.list(pair, estimate, limit, x, y)
}
