package main

import (
	"bytes"
	"fmt"

	"github.com/mmcloughlin/avo/operand"

	"github.com/kiln/kiln/internal/formula"
)

// The halves unit is short formulas on 16-bit floats.
var _ = define(unit{dir: "internal/cpu/vec", prefix: "halves_", emit: func(t tier, decls *bytes.Buffer) {
	if m, ok := lanesOf(t, f32).(x86Lanes); ok {
		t.register(decls, "halfTiers", "0", fmt.Sprintf("halfTier{\narray.Float16: %s,\narray.BFloat16: %s,\n}",
			halfMaps(m, decls, t.name, "Float16"), halfMaps(m, decls, t.name, "BFloat16")))
	}
}})

// halfFormulas are so short that widening and narrowing in passes of their own would take most of the time.
var halfFormulas = []*formula.Formula{
	formula.Add, formula.Sub, formula.Mul, formula.Div, formula.Maximum, formula.Minimum, formula.Neg, formula.Abs,
	formula.Sqrt, formula.Floor, formula.Ceil, formula.Round, formula.ReLU, formula.Clamp,
}

// halfMaps emits them for a 16-bit float, and returns their table as Go.
func halfMaps(m x86Lanes, decls *bytes.Buffer, prefix, dtype string) (list string) {
	for _, f := range halfFormulas {
		p := compileFormula(m, f)
		if dtype == "BFloat16" {
			p.roundToBF16(value(len(p.values) - 1))
		}
		name := prefix + dtype + f.Name
		halfMapKernel(m, decls, name, p, dtype == "BFloat16")
		list += fmt.Sprintf("%d: {%s, []uint32{%s}},\n", f.ID, name, p.table())
	}
	return "{\n" + list + "}"
}

// halfMapKernel emits, for n elements in groups of 32:
//
//	dst[i] = p(a[i], b[i]), or with no b p(a[i], scalars[0], scalars[1])
func halfMapKernel(m x86Lanes, decls *bytes.Buffer, name string, p *program, bfloat16 bool) {
	const params = "dst, a, b *uint16, scalars *float32, constants []uint32, n int"
	const a, b, scalars = mapOperand, mapOperand + 1, mapOperand + 2
	declare(decls, name, "("+params+")")
	m.begin(name, params)
	for r, name := range []string{mapCount: "n", mapDst: "dst", mapTable: "constants", mapVarying: "b", a: "a", b: "b", scalars: "scalars"} {
		m.arg(gpr(r), name)
	}
	p.loadConstants(mapTable)
	loop := func(label string, moving ...gpr) {
		countDown(m, label, mapCount, 32, func() {
			for disp := 0; disp < cacheLine; disp += 2 * m.lanes() {
				for _, r := range moving {
					if x := vec(r - a); bfloat16 {
						m.c.VPMOVZXWD(m.at(r, disp), m.v(x))
						m.shiftLeft32(x, x, 16)
					} else {
						m.c.VCVTPH2PS(m.at(r, disp), m.v(x))
					}
				}
				if y := p.emit(mapTable); bfloat16 {
					m.storeNarrow(mapDst, disp, y, 0, 2)
				} else {
					m.c.VCVTPS2PH(operand.U8(0), m.v(y), m.at(mapDst, disp))
				}
			}
			for _, r := range append(moving, mapDst) {
				m.prefetch(r, fetchAhead/4)
				m.addImm(r, cacheLine)
			}
		})
	}
	if p.operands == 2 {
		m.jumpBelow(mapVarying, 1, "scalars")
		loop("pairs", a, b)
		m.label("scalars")
	}
	for i := 1; i < p.operands; i++ {
		m.broadcast(vec(i), scalars, 4*(i-1))
	}
	loop("singles", a)
	m.end()
}
