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
	shortest := m.lanes()
	if _, ok := masking(m); ok {
		shortest = 1
	}
	fmt.Fprintf(&fields, "Kernels[%s]{\nlanes: %d,\nshortestFold: %d,\nmaps: []mapKernel[%[1]s]{\n", e.goType, m.lanes(), shortest)
	for _, f := range formula.All {
		p := compileFormula(m, f)
		params := fmt.Sprintf("dst, a, b, c, d *%s, constants *uint32, n, varying, rows, dstStep, aStep, bStep, cStep, dStep int", e.goType)
		declare(decls, prefix+f.Name, "("+params+")")
		m.begin(prefix+f.Name, params)
		mapKernel(p)
		m.end()
		fmt.Fprintf(&fields, "{%s%s, []uint32{%s}},\n", prefix, f.Name, p.table())
	}
	fields.WriteString("},\n")
	for _, fold := range []string{"Sum", "Dot", "Greatest", "Least"} {
		params := fmt.Sprintf("dst, a, b, keep *%s, n, rows int", e.goType)
		declare(decls, prefix+fold, "("+params+")")
		m.begin(prefix+fold, params)
		foldKernel(m, fold)
		m.end()
		fmt.Fprintf(&fields, "%s: %s%s,\n", strings.ToLower(fold), prefix, fold)
	}
	return fields.String() + "}"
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
			m.storeNarrow(mapDst, 0, result, 0, dstSize)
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
