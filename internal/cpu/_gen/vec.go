package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/kiln/kiln/internal/formula"
)

// The vec unit is elementwise formulas, folds, masks and random words.
var _ = define(unit{dir: "internal/cpu/vec", emit: func(t tier, decls *bytes.Buffer) {
	fields := fmt.Sprintf("f32: %s,\nf64: %s,\n", vecKernels(t, f32, decls), vecKernels(t, f64, decls))
	m := lanesOf(t, f32)
	if t.arch != "amd64" { // which has the typed unit
		fields += maskKernels(t, m, decls)
	}
	p := newProgram(m, 1)
	p.binary(m.fmul, p.unary(m.wordsToFloats, p.shift(m.shiftWordsRight, 0, 8)), p.number(0x1p-24))
	fields += fmt.Sprintf("fractions: wordKernel%s,\n", wordKernel(decls, t.name+"Fractions", p, 4, 4))
	fields += fmt.Sprintf("philox: %s,\n", philoxKernel(m, decls, t.name+"Philox"))
	t.register(decls, "tiers", "0", "tier{\n"+fields+"}")
}})

func maskKernels(t tier, m laneMachine, decls *bytes.Buffer) string {
	fields := "compare: [...]wordKernel{\n"
	for relation, name := range []string{formula.Equal: "Equal", formula.NotEqual: "NotEqual", formula.Less: "Less", formula.LessEqual: "LessEqual"} {
		fields += fmt.Sprintf("formula.%s: %s,\n", name, wordKernel(decls, t.name+name, comparison(m, formula.Relation(relation)), 1, 4, 4))
	}
	p := newProgram(m, 3)
	p.ifEqual(p.unary(m.wordsToFloats, 0), p.number(0), 2, 1)
	return fields + fmt.Sprintf("},\nchoose: wordKernel%s,\n", wordKernel(decls, t.name+"Select", p, 4, 1, 4, 4))
}

func vecKernels(t tier, e element, decls *bytes.Buffer) string {
	m, prefix := lanesOf(t, e), t.name+e.suffix
	var fields strings.Builder
	step := m.lanes()
	if _, ok := masking(m); ok {
		step = 1
	}
	fmt.Fprintf(&fields, "Kernels[%s]{\nlanes: %d,\nfoldStep: %d,\nmaps: byFormula(map[*formula.Formula]mapKernel[%[1]s]{\n", e.goType, m.lanes(), step)
	for _, f := range formula.All {
		p := compileFormula(m, f)
		params := fmt.Sprintf("dst, a, b, c, d, constants *%s, n, varying int", e.goType)
		declare(decls, prefix+f.Name, "("+params+")")
		m.begin(prefix+f.Name, params)
		mapKernel(p)
		m.end()
		fmt.Fprintf(&fields, "formula.%s: {%s%[1]s, table[%[3]s](%[4]s)},\n", f.Name, prefix, e.goType, p.table())
	}
	fields.WriteString("}),\n")
	for _, fold := range []string{"Sum", "Dot", "Greatest", "Least"} {
		declare(decls, prefix+fold, foldSignature(e))
		m.beginFold(prefix + fold)
		m.endFold(foldKernel(m, fold))
		fmt.Fprintf(&fields, "%s: %s%s,\n", strings.ToLower(fold), prefix, fold)
	}
	return fields.String() + "}"
}

// The registers of the kernels that run a program.
const (
	mapCount, mapDst, mapTable, mapVarying, mapOperand gpr = 0, 1, 2, 3, 4
)

func loadProgramArgs(p *program) {
	p.m.arg(mapCount, "n")
	p.m.arg(mapDst, "dst")
	p.m.arg(mapTable, "constants")
	for i := range p.operands {
		p.m.arg(mapOperand+gpr(i), "abcd"[i:i+1])
	}
	p.loadConstants(mapTable)
}

// fetchAhead is how far ahead, in bytes, a map prefetches. An op that makes
// several passes over a row thereby loads the next row while it computes.
const fetchAhead = 4096

// mapKernel emits, for a positive n:
//
//	for i := range n { dst[i] = p(a[i or 0], b[i or 0], …) }
//
// The last elements go through the same instructions: under a mask, or else one at a time.
func mapKernel(p *program) {
	m := p.m
	loadProgramArgs(p)
	m.arg(mapVarying, "varying")
	if p.operands == 1 && len(p.values) > longProgram {
		mapGroups(p)
	}
	if len(p.values) <= shortProgram {
		for _, varying := range commonOperands[p.operands] {
			mapUnrolled(p, varying)
		}
	}
	advance := func(name string, lanes int, load func(dst vec, base gpr, disp int)) {
		for i := range p.operands {
			ifBit(m, mapVarying, i, fmt.Sprint(name, i), func() {
				load(vec(i), mapOperand+gpr(i), 0)
				if i == 0 && lanes > 1 {
					m.prefetch(mapOperand, fetchAhead)
				}
				m.addImm(mapOperand+gpr(i), lanes*m.elementSize())
			})
		}
	}
	for i := range p.operands {
		m.broadcast(vec(i), mapOperand+gpr(i), 0)
	}
	m.jumpBelow(mapCount, m.lanes(), "single")
	m.label("vector")
	advance("vector", m.lanes(), m.load)
	m.label("compute")
	result := p.emit(mapTable)
	m.jumpBelow(mapCount, m.lanes(), "storeSingle")
	m.store(mapDst, 0, result)
	m.prefetch(mapDst, fetchAhead)
	m.addImm(mapDst, vectorBytes(m))
	m.addImm(mapCount, -m.lanes())
	m.jumpAtLeast(mapCount, m.lanes(), "vector")
	m.label("single")
	m.jumpBelow(mapCount, 1, "done")
	if x86, ok := masking(m); ok {
		x86.maskFirst(mapCount, mapOperand+formula.MaxOperands)
		advance("single", 1, x86.loadMasked)
		m.jump("compute")
		m.label("storeSingle")
		x86.storeMasked(mapDst, result)
		m.label("done")
		return
	}
	advance("single", 1, m.broadcast)
	m.jump("compute")
	m.label("storeSingle")
	m.storeLane(mapDst, result)
	m.addImm(mapDst, m.elementSize())
	m.addImm(mapCount, -1)
	m.jump("single")
	m.label("done")
}

// shortProgram is the number of values up to which a loop's own steps would take much of the time.
const shortProgram = 9

// commonOperands has, for each number of operands, the sets of varying ones that are worth a loop of their own.
var commonOperands = [][]int{1: {0b1}, 2: {0b11, 0b01}, 3: {0b001, 0b101}, 4: {0b1101, 0b0111}}

// mapUnrolled emits a loop with no branches inside, which runs if just these operands vary.
func mapUnrolled(p *program, varying int) {
	const ways = 4
	m, name := p.m, fmt.Sprint("only", varying)
	m.jumpBelow(mapVarying, varying, name+"Skipped")
	m.jumpAtLeast(mapVarying, varying+1, name+"Skipped")
	var moving []gpr
	for i := range p.operands {
		if varying>>i&1 == 0 {
			m.broadcast(vec(i), mapOperand+gpr(i), 0)
		} else {
			moving = append(moving, mapOperand+gpr(i))
		}
	}
	countDown(m, name, mapCount, ways*m.lanes(), func() {
		for disp := 0; disp < ways*vectorBytes(m); disp += vectorBytes(m) {
			for _, r := range moving {
				m.load(vec(r-mapOperand), r, disp)
			}
			m.store(mapDst, disp, p.emit(mapTable))
		}
		for _, r := range append(moving, mapDst) {
			for line := 0; line < ways*vectorBytes(m); line += cacheLine {
				m.prefetch(r, fetchAhead+line)
			}
			m.addImm(r, ways*vectorBytes(m))
		}
	})
	m.jumpBelow(mapCount, 1, "done")
	m.label(name + "Skipped")
}

// longProgram is the number of values from which a program waits on its own results.
const longProgram = 24

// mapGroups emits a loop that takes several vectors at a time, for as long as there are enough.
func mapGroups(p *program) {
	m := p.m
	// Two multipliers with a latency of four cycles have room for eight chains.
	ways, group := 9, (*program)(nil)
	for peak := m.registers(); peak >= m.registers(); _, peak = group.allocate(mapTable, false) {
		ways--
		group = p.interleaved(ways, func(way int, result vec) { m.store(mapDst, way*vectorBytes(m), result) })
	}
	m.jumpBelow(mapCount, ways*m.lanes(), "rest")
	ifBit(m, mapVarying, 0, "grouped", func() {
		group.loadConstants(mapTable)
		countDown(m, "group", mapCount, ways*m.lanes(), func() {
			for way := range ways {
				m.load(vec(way), mapOperand, way*vectorBytes(m))
			}
			for line := 0; line < ways*vectorBytes(m); line += cacheLine {
				m.prefetch(mapOperand, fetchAhead+line)
				m.prefetch(mapDst, fetchAhead+line)
			}
			group.emit(mapTable)
			m.addImm(mapOperand, ways*vectorBytes(m))
			m.addImm(mapDst, ways*vectorBytes(m))
		})
		m.jumpBelow(mapCount, 1, "done")
		p.loadConstants(mapTable)
	})
	m.label("rest")
}

// wordKernel emits a program on 32-bit lanes, for n elements that fill vectors
// and have the given sizes in memory. It returns the kernel and its constants as Go.
func wordKernel(decls *bytes.Buffer, name string, p *program, dstSize int, sizes ...int) string {
	const params = "dst, a, b, c *byte, constants []uint32, n int"
	m := p.m
	declare(decls, name, "("+params+")")
	m.begin(name, params)
	loadProgramArgs(p)
	countDown(m, "loop", mapCount, m.lanes(), func() {
		for i, size := range sizes {
			if size == 4 {
				m.load(vec(i), mapOperand+gpr(i), 0)
			} else {
				m.loadWide(vec(i), mapOperand+gpr(i), size)
			}
			if size == 2 {
				m.prefetch(mapOperand+gpr(i), fetchAhead)
			}
			m.addImm(mapOperand+gpr(i), size*m.lanes())
		}
		if result := p.emit(mapTable); dstSize == 4 {
			m.store(mapDst, 0, result)
		} else {
			m.storeNarrow(mapDst, result, 0, dstSize)
			m.prefetch(mapDst, fetchAhead)
		}
		m.addImm(mapDst, dstSize*m.lanes())
	})
	m.end()
	return fmt.Sprintf("{%s, []uint32{%s}}", name, p.table())
}

func comparison(m laneMachine, r formula.Relation) *program {
	p := newProgram(m, 2)
	switch yes, no := p.bits(1), p.bits(0); r {
	case formula.Equal:
		p.ifEqual(0, 1, yes, no)
	case formula.NotEqual:
		p.ifEqual(0, 1, no, yes)
	case formula.Less:
		p.ifLess(0, 1, yes, no)
	case formula.LessEqual:
		p.ifLess(0, 1, yes, p.ifEqual(0, 1, yes, no))
	}
	return p
}

func foldSignature(e element) string { return fmt.Sprintf("(a, b *%s, n int) %[1]s", e.goType) }

// foldKernel emits the sum, greatest or least of a, or the sum of its products
// with b, in four vectors that it then folds to the first lane of the one it returns.
func foldKernel(m laneMachine, kind string) vec {
	const n, a, b gpr = 0, 1, 2
	const ways, x, y, extreme, kept vec = 4, 4, 5, 6, 7
	m.arg(n, "n")
	m.arg(a, "a")
	m.arg(b, "b")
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
	if x86, ok := masking(m); ok { // the last elements, among zeros or copies of an accumulator
		m.jumpBelow(n, 1, "whole")
		x86.maskFirst(n, b+1)
		if pick == nil {
			m.zero(x)
		} else {
			m.copy(x, ways-1)
		}
		x86.loadMasked(x, a, 0)
		if kind == "Dot" {
			m.zero(y)
			x86.loadMasked(y, b, 0)
			m.fma(ways-1, x, y)
		} else {
			combine(ways-1, x)
		}
		m.label("whole")
	}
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
	return 0
}

// philoxKernel emits Philox for n words that fill four vectors. A block stays in
// its own 16 bytes, so a round is reverse(x·multipliers) ^ x>>32 ^ key. The state
// has 64 bytes each of: counters, their step, multipliers, the key, and its bump.
func philoxKernel(m laneMachine, decls *bytes.Buffer, name string) string {
	const params = "dst, state []uint32, n, rounds int"
	const n, dst, state, round gpr = 0, 1, 2, 3
	const ways, counter, step, factors, key, bump, product vec = 4, 4, 5, 6, 7, 8, 9
	declare(decls, name, "("+params+")")
	m.begin(name, params)
	m.arg(n, "n")
	m.arg(dst, "dst")
	m.arg(state, "state")
	for _, r := range []vec{counter, step, factors, bump} {
		m.load(r, state, 64*int(r-counter))
	}
	m.packFactors(factors)
	countDown(m, "blocks", n, int(ways)*m.lanes(), func() {
		for x := range ways {
			m.copy(x, counter)
			m.addLongs(counter, counter, step)
		}
		m.load(key, state, 64*int(key-counter))
		m.arg(round, "rounds")
		countDown(m, "round", round, 1, func() {
			for x := range ways {
				m.mulReversed(product, x, factors)
				m.highWords(x, x)
				m.xorBits(x, x, key)
				m.xorBits(x, x, product)
			}
			m.addWords(key, key, bump)
		})
		for x := range ways {
			m.store(dst, int(x)*vectorBytes(m), x)
		}
		m.addImm(dst, int(ways)*vectorBytes(m))
	})
	m.end()
	return name
}
