package main

import (
	"bytes"
	"fmt"
	"strings"
)

// NEON multiplies only 32-bit lanes. So TFHE's transforms are in vectors, and those
// of 64-bit words in general registers, where they are spared Go's checks and spills.

const passParams = "dst, src, roots []%s, c *constants, groups, first, span int, extra *Factor"

// The general registers of a pass. Those from passFree on are a butterflies' own.
const (
	passDst gpr = iota
	passSrc
	passRoots
	passQuotients // how many bytes after its twiddle each is
	passGroups
	passFirst
	passSpan // in bytes
	passEnd  // of src
	passAt
	passLeft
	passFree
)

// butterflies is the arithmetic of a pass on one size of word. Values and twiddles are numbered from 0.
type butterflies interface {
	size() int  // of a word
	width() int // of a value, in bytes
	prepare(inverse bool)
	loadTwiddle(t int, at gpr, disp int)
	loadValue(x int, at gpr)
	storeValue(at gpr, x int)
	before(values int, inverse bool)
	butterfly(x, y, t int, inverse bool)
	after(values int, inverse bool)
}

func neonNTT(m *neon, decls *bytes.Buffer) {
	narrow, wide := narrowButterflies{m}, wideButterflies{m}
	passes := func(b butterflies, name, inner string, deepest int, inverse bool) string {
		names := []string{inner}
		if deepest > 2 { // no size of TFHE's then leaves a single stage
			names = append(names, "nil")
		}
		for depth := len(names); depth <= deepest; depth++ {
			params := fmt.Sprintf(passParams, fmt.Sprint("uint", 8*b.size()))
			names = append(names, m.function(decls, fmt.Sprint(name, 1<<depth), params, func() { m.pass(b, depth, inverse) }))
		}
		return fmt.Sprintf("[]pass[uint%d]{%s}", 8*b.size(), strings.Join(names, ", "))
	}
	fmt.Fprintf(decls, "var neonWide = limbKernels{\ntransformKernels: transformKernels[uint64]{\nforward: %s,\ninverse: %s,\n},\ncombine: combine,\ndot: dot,\n}\n\n",
		passes(wide, "neonWideForward", "reduceAll", 2, false), passes(wide, "neonWideInverse", "copyAll[uint64]", 2, true))

	inner := func(name string, inverse bool) string {
		return m.function(decls, name, fmt.Sprintf(passParams, "uint32"), func() { narrow.innerPass(inverse) })
	}
	product := func(columns int) string {
		return m.function(decls, fmt.Sprint("neonProduct", columns), "dst, digits, key, ahead []uint32, n, rows int, c *constants", func() { m.product(columns) })
	}
	words := func(size int, addRows string) string {
		digits := m.function(decls, fmt.Sprint("neonDigits", 8*size), fmt.Sprintf("dst []uint32, acc []uint%d, n, from, levels, baseBits int, offset uint64", 8*size), func() { m.digits(size) })
		lift := m.function(decls, fmt.Sprint("neonLift", 8*size), fmt.Sprintf("acc []uint%d, residues []uint32, stride int, crt []Factor, wrap *Factor", 8*size), func() { m.lift(size) })
		return fmt.Sprintf("wordKernels[uint%d]{lanes: 16, digits: %s, lift: %s, addRows: %s}", 8*size, digits, lift, addRows)
	}
	fmt.Fprintf(decls, "var neonTorus = torusKernels{\ntransformKernels: transformKernels[uint32]{\ninnerStages: 2,\nforward: %s,\ninverse: %s,\n},\nproduct2: %s,\nproduct4: %s,\nround: %s,\nwords32: %s,\nwords64: %s,\n}\n\n",
		passes(narrow, "neonNarrowForward", inner("neonNarrowForwardInner", false), 3, false),
		passes(narrow, "neonNarrowInverse", inner("neonNarrowInverseInner", true), 3, true), product(2), product(4),
		m.function(decls, "neonRound", "acc, residues []uint32, stride int, crt []Factor", m.round),
		words(4, m.function(decls, "neonAddRows", "dst, rows, weights []uint32, stride int", m.addRows)), words(8, "addRows[uint64]"))
}

func (m *neon) beginPass(b butterflies, inverse bool) {
	b.prepare(inverse)
	m.loadArgs("dst", "src", "roots")
	m.arg(passGroups, "groups")
	m.arg(passFirst, "first")
	m.arg(passSpan, "span")
	m.emit("LSL $%d, R%d", b.size()/4+1, passSpan)
	m.length(passQuotients, "roots")
	m.emit("LSL $%d, R%d", b.size()/4, passQuotients)
	m.length(passEnd, "src")
	m.emit("ADD R%d<<%d, R%d, R%[1]d", passEnd, b.size()/4+1, passSrc)
}

// eachGroup emits body for so many groups at a time, with the first's place among the twiddles in passLeft.
func (m *neon) eachGroup(groups int, body func()) {
	m.label("group")
	m.emit("SUB $1, R%d, R%d", passGroups, passLeft)
	m.emit("AND R%d, R%d", passFirst, passLeft)
	m.add(passLeft, passGroups)
	m.addImm(passFirst, groups)
	body()
	m.emit("CMP R%d, R%d", passEnd, passSrc)
	m.emit("BLO group")
}

// stages emits the butterflies on 2^depth values, whose twiddles are numbered as in a heap.
func stages(b butterflies, depth int, inverse bool) {
	for stage := range depth {
		if inverse {
			stage = depth - 1 - stage
		}
		distance := 1 << (depth - 1 - stage)
		for i := range 1 << (depth - 1) {
			x := i/distance*2*distance + i%distance
			b.butterfly(x, x+distance, 1<<stage-1+i/distance, inverse)
		}
	}
}

func (m *neon) pass(b butterflies, depth int, inverse bool) {
	values := 1 << depth
	m.beginPass(b, inverse)
	m.eachGroup(1, func() {
		for stage := range depth {
			m.emit("ADD R%d<<%d, R%d, R%d", passLeft, b.size()/4+1+stage, passRoots, passAt)
			for i := range 1 << stage {
				b.loadTwiddle(1<<stage-1+i, passAt, i*b.size())
			}
		}
		m.move(passLeft, passSpan)
		m.repeat("column", passLeft, b.width(), func() {
			eachValue := func(base gpr, visit func(x int)) {
				m.move(passAt, base)
				for x := range values {
					visit(x)
					m.add(passAt, passSpan)
				}
				m.addImm(base, b.width())
			}
			eachValue(passSrc, func(x int) { b.loadValue(x, passAt) })
			b.before(values, inverse)
			stages(b, depth, inverse)
			b.after(values, inverse)
			eachValue(passDst, func(x int) { b.storeValue(passAt, x) })
		})
		for _, base := range []gpr{passSrc, passDst} {
			m.emit("ADD R%d<<%d, R%d", passSpan, depth, base)
			m.emit("SUB R%d, R%d", passSpan, base)
		}
	})
}

// narrowButterflies has values in V0 to V7, and each twiddle and its quotient in two of V8 to V21.
type narrowButterflies struct{ *neon }

const narrowPrime, narrowBound, narrowBias, narrowTemp vec = 22, 23, 24, 25

func (narrowButterflies) size() int  { return 4 }
func (narrowButterflies) width() int { return 16 }

func (m narrowButterflies) prepare(inverse bool) {
	m.arg(passAt, "c")
	m.broadcast(narrowPrime, passAt, 8*modPrime)
	m.broadcast(narrowBound, passAt, 8*modBound)
	m.arg(passFree, "extra")
	if !inverse {
		m.emit("CBZ R%d, unbiased", passFree)
		m.broadcast(narrowBias, passFree, 0)
		m.label("unbiased")
	}
}

func (m narrowButterflies) loadTwiddle(t int, at gpr, disp int) {
	m.broadcast(vec(8+2*t), at, disp)
	m.add(14, passQuotients)
	m.emit("VLD1R (R14), [%s]", m.v(vec(9+2*t)))
}

func (m narrowButterflies) loadValue(x int, at gpr)  { m.load(vec(x), at, 0) }
func (m narrowButterflies) storeValue(at gpr, x int) { m.store(at, 0, vec(x)) }
func (narrowButterflies) after(int, bool)            {}

func (m narrowButterflies) before(values int, inverse bool) {
	if inverse {
		return
	}
	m.emit("CBZ R%d, biased", passFree)
	for x := range vec(values) {
		m.op("ADD.4S", x, x, narrowBias)
	}
	m.label("biased")
}

func (m narrowButterflies) butterfly(x, y, t int, inverse bool) {
	m.combine(vec(x), vec(y), vec(8+2*t), vec(9+2*t), inverse)
}

func (m narrowButterflies) combine(x, y, w, quotient vec, inverse bool) {
	const temp, low, high = narrowTemp, narrowTemp + 1, narrowTemp + 2
	times := func(dst, src vec) {
		m.op("UMULL", low, src, quotient)
		m.op("UMULL2", high, src, quotient)
		m.op("MUL.4S", dst, src, w)
		m.op("UZP2.4S", low, low, high)
		m.op("MLS.4S", dst, low, narrowPrime)
	}
	if !inverse {
		times(temp, y)
		m.op("SUB.4S", y, x, temp)
		m.op("ADD.4S", x, x, temp)
		return
	}
	m.op("SUB.4S", temp, narrowBound, y)
	m.op("ADD.4S", temp, temp, x)
	m.op("ADD.4S", x, x, y)
	times(y, temp)
	m.op("SUB.4S", temp, x, narrowBound)
	m.op("UMIN.4S", x, x, temp)
}

// innerPass does the last two stages of four groups at a time, which its loads put into the lanes.
func (m narrowButterflies) innerPass(inverse bool) {
	m.beginPass(m, inverse)
	m.eachGroup(4, func() {
		m.emit("ADD R%d<<2, R%d, R%d", passLeft, passRoots, passAt)
		m.load(8, passAt, 0)
		m.add(passAt, passQuotients)
		m.load(9, passAt, 0)
		m.emit("ADD R%d<<3, R%d, R%d", passLeft, passRoots, passAt)
		m.emit("VLD2 (R%d), [V10.S4, V11.S4]", passAt)
		m.add(passAt, passQuotients)
		m.emit("VLD2 (R%d), [V12.S4, V13.S4]", passAt)
		m.emit("VLD4.P 64(R%d), [V0.S4, V1.S4, V2.S4, V3.S4]", passSrc)
		steps := [][4]vec{{0, 2, 8, 9}, {1, 3, 8, 9}, {0, 1, 10, 12}, {2, 3, 11, 13}}
		for i := range steps {
			if inverse {
				i = len(steps) - 1 - i
			}
			m.combine(steps[i][0], steps[i][1], steps[i][2], steps[i][3], inverse)
		}
		m.emit("VST4.P [V0.S4, V1.S4, V2.S4, V3.S4], 64(R%d)", passDst)
	})
}

// wideButterflies has values in R10 to R13, and twiddles in R19 to R24.
type wideButterflies struct{ *neon }

const widePrime, wideBound, wideExtra, wideTemp, wideQuotient gpr = 15, 16, 17, 25, 26

func (wideButterflies) size() int        { return 8 }
func (wideButterflies) width() int       { return 8 }
func (wideButterflies) before(int, bool) {}

func (m wideButterflies) prepare(bool) {
	m.arg(passAt, "c")
	m.emit("MOVD (R%d), R%d", passAt, widePrime)
	m.emit("LSL $1, R%d, R%d", widePrime, wideBound)
	m.arg(wideExtra, "extra")
}

func (m wideButterflies) loadTwiddle(t int, at gpr, disp int) {
	m.emit("MOVD %d(R%d), R%d", disp, at, 19+2*t)
	m.emit("ADD R%d, R%d, R14", passQuotients, at)
	m.emit("MOVD %d(R14), R%d", disp, 20+2*t)
}

func (m wideButterflies) loadValue(x int, at gpr)  { m.emit("MOVD (R%d), R%d", at, passFree+gpr(x)) }
func (m wideButterflies) storeValue(at gpr, x int) { m.emit("MOVD R%d, (R%d)", passFree+gpr(x), at) }

// times sets dst to src·w modulo p, below 2p. The quotient's register may be wideQuotient.
func (m wideButterflies) times(dst, src, w, quotient gpr) {
	m.emit("UMULH R%d, R%d, R%d", quotient, src, wideQuotient)
	m.emit("MUL R%d, R%d, R%d", w, src, dst)
	m.emit("MSUB R%d, R%d, R%d, R%[2]d", widePrime, dst, wideQuotient)
}

func (m wideButterflies) below(x, limit gpr) {
	m.emit("SUBS R%d, R%d, R14", limit, x)
	m.emit("CSEL HS, R14, R%d, R%[1]d", x)
}

func (m wideButterflies) butterfly(i, j, t int, inverse bool) {
	x, y, w := passFree+gpr(i), passFree+gpr(j), gpr(19+2*t)
	if inverse {
		m.emit("SUB R%d, R%d, R%d", y, wideBound, wideTemp)
		m.add(wideTemp, x)
		m.add(x, y)
		m.times(y, wideTemp, w, w+1)
		m.below(x, wideBound)
		return
	}
	m.times(wideTemp, y, w, w+1)
	m.below(x, wideBound)
	m.emit("ADD R%d, R%d, R%d", wideBound, x, y)
	m.emit("SUB R%d, R%d", wideTemp, y)
	m.add(x, wideTemp)
}

func (m wideButterflies) after(values int, inverse bool) {
	if !inverse {
		return
	}
	m.emit("CBZ R%d, scaled", wideExtra)
	for x := range gpr(values) {
		m.emit("LDP (R%d), (R%d, R%d)", wideExtra, wideTemp, wideQuotient)
		m.times(passFree+x, passFree+x, wideTemp, wideQuotient)
		m.below(passFree+x, widePrime)
	}
	m.label("scaled")
}
