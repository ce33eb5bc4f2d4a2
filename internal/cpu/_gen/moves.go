package main

import (
	"bytes"
	"fmt"
)

// The moves unit transposes, and converts between 16-bit floats and float32 as package half does.
var _ = define(unit{dir: "internal/cpu", emit: func(t tier, decls *bytes.Buffer) {
	m := lanesOf(t, f32)
	widen, p := newProgram(m, 1), newProgram(m, 1)
	widen.shift(m.shiftLeft32, 0, 16)
	p.roundToBF16(0)
	up := wordKernel(decls, t.name+"FromBF16", widen, 4, 2)
	down := wordKernel(decls, t.name+"ToBF16", p, 2, 4)
	fields := fmt.Sprintf("fromBF16: bfloat16Kernel%s,\ntoBF16: bfloat16Kernel%s,\n", up, down)
	if t.name == "avx2" {
		transposeKernel(t.avo, decls)
		halfKernels(t.avo, decls)
	}
	if t.arch == "amd64" { // AVX-512 uses AVX2's
		fields += "transpose: avx2Transpose,\nfromF16: avx2Widen,\ntoF16: avx2Narrow,\n"
	} else {
		fields += t.machine(f32).(*neon).moves(decls)
	}
	t.register(decls, "moves", "0", "moveKernels{\n"+fields+"}")
}})

// roundToBF16 leaves the nearest bfloat16 in the low half of each lane.
func (p *program) roundToBF16(x value) {
	m := p.m
	odd := p.shift(m.shiftWordsRight, p.shift(m.shiftLeft32, x, 15), 31)
	rounded := p.binary(m.addWords, p.binary(m.addWords, x, odd), p.bits(0x7fff))
	p.shift(m.shiftWordsRight, p.ifEqual(x, x, rounded, p.binary(m.or, x, p.bits(0x40<<16))), 16)
}
