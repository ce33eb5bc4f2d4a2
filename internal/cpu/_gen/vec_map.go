package main

import (
	"fmt"

	"github.com/kiln/kiln/internal/formula"
)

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

// mapKernel emits mapRow for so many rows, at least one. From row to row each pointer moves by its step, in bytes.
func mapKernel(p *program) {
	m := p.m
	m.label("row")
	mapRow(p)
	m.arg(mapCount, "rows")
	m.jumpBelow(mapCount, 2, "end")
	m.addImm(mapCount, -1)
	m.setArg("rows", mapCount)
	for _, pointer := range []string{"dst", "a", "b", "c", "d"}[:1+p.operands] {
		m.arg(mapDst, pointer)
		m.arg(mapCount, pointer+"Step")
		m.add(mapDst, mapCount)
		m.setArg(pointer, mapDst)
	}
	m.jump("row")
	m.label("end")
}

// bitRepeatable is set in varying if a row fills a vector and dst is no operand, so that an element may be done twice.
const bitRepeatable = formula.MaxOperands

// mapRow emits, for a positive n:
//
//	for i := range n { dst[i] = p(a[i or 0], b[i or 0], …) }
//
// The last elements go through the same instructions: under a mask, in a vector that overlaps the one before, or one at a time.
func mapRow(p *program) {
	const spare = mapOperand + formula.MaxOperands
	m := p.m
	loadProgramArgs(p)
	m.arg(mapVarying, "varying")
	if _, masks := masking(m); !masks {
		m.move(spare, mapVarying)
		ifBit(m, spare, bitRepeatable, "bare", func() { m.addImm(mapVarying, -1<<bitRepeatable) })
	}
	for _, varying := range commonOperands[p.operands] {
		if len(p.values) <= shortProgram {
			mapUnrolled(p, varying)
		} else if len(p.values) > longProgram && (p.operands == 1 || varying == 0b11 && p.m.registers() == 32 && !p.isDouble()) {
			mapGroups(p, varying)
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
		x86.maskFirst(mapCount, spare)
		advance("single", 1, x86.loadMasked)
		m.jump("compute")
		m.label("storeSingle")
		x86.storeMasked(mapDst, result)
		m.label("done")
		return
	}
	ifBit(m, spare, bitRepeatable, "singly", func() {
		m.addImm(mapCount, -m.lanes())
		m.setImm(spare, m.elementSize())
		m.mul(spare, mapCount)
		m.add(mapDst, spare)
		for i := range p.operands {
			ifBit(m, mapVarying, i, fmt.Sprint("back", i), func() { m.add(mapOperand+gpr(i), spare) })
		}
		m.setImm(mapCount, m.lanes())
		m.jump("vector")
	})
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
	m := p.m
	onlyIf(p, varying, ways, func(moving []gpr) {
		for i := range p.operands {
			if varying>>i&1 == 0 {
				m.broadcast(vec(i), mapOperand+gpr(i), 0)
			}
		}
		inGroups(m, varying, ways, moving, func() {
			for disp := 0; disp < ways*vectorBytes(m); disp += vectorBytes(m) {
				for _, r := range moving {
					m.load(vec(r-mapOperand), r, disp)
				}
				m.store(mapDst, disp, p.emit(mapTable))
			}
		})
	})
}

// onlyIf emits body under the condition that just these operands vary, and that there are so many vectors. It gets their pointers.
func onlyIf(p *program, varying, vectors int, body func(moving []gpr)) {
	m, skipped := p.m, fmt.Sprint("not", varying)
	m.jumpBelow(mapCount, vectors*m.lanes(), skipped)
	m.jumpBelow(mapVarying, varying, skipped)
	m.jumpAtLeast(mapVarying, varying+1, skipped)
	var moving []gpr
	for i := range p.operands {
		if varying>>i&1 == 1 {
			moving = append(moving, mapOperand+gpr(i))
		}
	}
	body(moving)
	m.label(skipped)
}

// inGroups emits a loop whose body does so many vectors.
func inGroups(m laneMachine, varying, vectors int, moving []gpr, body func()) {
	countDown(m, fmt.Sprint("only", varying), mapCount, vectors*m.lanes(), func() {
		body()
		for _, r := range append(moving, mapDst) {
			for line := 0; line < vectors*vectorBytes(m); line += cacheLine {
				m.prefetch(r, fetchAhead+line)
			}
			m.addImm(r, vectors*vectorBytes(m))
		}
	})
	m.jumpBelow(mapCount, 1, "done")
}

// longProgram is the number of values from which a program waits on its own results.
const longProgram = 24

// mapGroups emits a loop that takes several vectors at a time, which runs if just these operands vary.
func mapGroups(p *program, varying int) {
	m := p.m
	// Two multipliers with a latency of four cycles have room for eight chains.
	ways, group := 9, (*program)(nil)
	for peak := m.registers(); peak >= m.registers(); _, peak = group.allocate(mapTable, false) {
		ways--
		group = p.interleaved(ways, func(way int, result vec) { m.store(mapDst, way*vectorBytes(m), result) })
	}
	if ways < 2 {
		return
	}
	onlyIf(p, varying, ways, func(moving []gpr) {
		group.loadConstants(mapTable)
		inGroups(m, varying, ways, moving, func() {
			for r := range ways * p.operands {
				if i, way := r%p.operands, r/p.operands; varying>>i&1 == 1 {
					m.load(vec(r), mapOperand+gpr(i), way*vectorBytes(m))
				} else {
					m.broadcast(vec(r), mapOperand+gpr(i), 0)
				}
			}
			group.emit(mapTable)
		})
		p.loadConstants(mapTable)
	})
}
