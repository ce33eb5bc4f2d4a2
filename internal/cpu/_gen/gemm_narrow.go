package main

import (
	"bytes"
	"fmt"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The narrow unit is matmuls of 8- and 16-bit elements. Their tiles are
// denseKernel on 32-bit words that each hold a few elements along K.
var _ = define(unit{dir: "internal/cpu/gemm", prefix: "narrow_", emit: func(t tier, decls *bytes.Buffer) {
	switch m := t.machine(f32).(type) {
	case *x86:
		if t.name == "avx512" {
			emitWordTiles(t, decls, "BF16", wordMachine{m, m.dotBF16, m.fadd})
			emitWordTiles(t, decls, "RoundedBF16", wordMachine{roundingMachine{m}, m.dotBF16, m.fadd})
			emitWordTiles(t, decls, "VNNI", wordMachine{m, m.dotUnsignedBytes, m.addWords})
		} else {
			emitWordTiles(t, decls, "Int16", wordMachine{m, m.dotInt16, m.addWords})
			emitTiles(t, decls, "Bytes", wordMachine{onesMachine{m}, m.dotSmallBytes, m.addWords}, 4)
			emitNarrowMoves(t.avo, decls)
		}
	case *neon:
		emitWordTiles(t, decls, "Dot", wordMachine{m, m.dotSignedBytes, m.addWords})
		emitWordTiles(t, decls, "Int32", wordMachine{m, m.mulAddWords, m.addWords})
		emitWordTiles(t, decls, "I8MM", pairMachine{wordMachine{m, nil, m.addWords}, m, "SMMLA"})
		emitWordTiles(t, decls, "BF16", pairMachine{wordMachine{m, nil, m.fadd}, m, "BFMMLA"})
	}
}})

// wordMachine is a machine with other instructions for products and sums.
type wordMachine struct {
	machine
	dot, sum func(dst, a, b vec)
}

func (m wordMachine) fma(acc, a, b vec)  { m.dot(acc, a, b) }
func (m wordMachine) fadd(dst, a, b vec) { m.sum(dst, a, b) }

// roundingMachine stores float32 lanes as bfloat16. Its tiles cannot accumulate.
type roundingMachine struct{ *x86 }

func (m roundingMachine) store(base gpr, disp int, src vec) {
	m.roundToBF16(src, src)
	m.c.VMOVUPS(reg.Vector.Lookup(reg.Index(src), reg.S256), m.at(base, disp/2))
}

func (m roundingMachine) prefetch(base gpr, disp int) { m.x86.prefetch(base, disp/2) }

// emitWordTiles emits the tiles of the widest panel, and a tileSet that lists them.
func emitWordTiles(t tier, decls *bytes.Buffer, kind string, m machine) {
	heights := tileHeights[t.name]
	emitTiles(t, decls, kind, m, heights[len(heights)-1])
}

func emitTiles(t tier, decls *bytes.Buffer, kind string, m machine, height int) {
	set := emitter{m, decls, t.name + kind, "float32"}.tileSet(height, len(tileHeights[t.name]))
	fmt.Fprintf(decls, "var %s%sTiles = tileSet[float32]%s\n\n", t.name, kind, set)
}

func (m *x86) addWords(dst, a, b vec) { m.c.VPADDD(m.v(b), m.v(a), m.v(dst)) }

// dotUnsignedBytes takes a's bytes as unsigned and b's as signed, and wraps.
func (m *x86) dotUnsignedBytes(acc, a, b vec) { m.c.VPDPBUSD(m.v(b), m.v(a), m.v(acc)) }

// dotInt16 uses the one register that AVX2's widest tile leaves.
func (m *x86) dotInt16(acc, a, b vec) {
	const products vec = 15
	m.c.VPMADDWD(m.v(b), m.v(a), m.v(products))
	m.addWords(acc, acc, products)
}

// onesMachine keeps a 1 in each 16 bits of a register.
type onesMachine struct{ *x86 }

const int16Ones vec = 14

func (m onesMachine) begin(name, params string) {
	m.x86.begin(name, params)
	m.c.VPCMPEQW(m.v(int16Ones), m.v(int16Ones), m.v(int16Ones))
	m.c.VPSRLW(operand.U8(15), m.v(int16Ones), m.v(int16Ones))
}

// dotSmallBytes is dotUnsignedBytes, as long as each two products add up to an int16.
func (m *x86) dotSmallBytes(acc, a, b vec) {
	const pairs vec = 15
	m.c.VPMADDUBSW(m.v(b), m.v(a), m.v(pairs))
	m.dotInt16(acc, pairs, int16Ones)
}

// Go's assembler lacks the instructions of AVX-512 BF16.

func (m *x86) dotBF16(acc, a, b vec)    { m.bf16Instruction(0x52, acc, a, b) }   // VDPBF16PS
func (m *x86) roundToBF16(dst, src vec) { m.bf16Instruction(0x72, dst, 0, src) } // VCVTNEPS2BF16

// bf16Instruction encodes EVEX.512.F3.0F38.W0 opcode /r on registers.
func (m *x86) bf16Instruction(opcode int, acc, a, b vec) {
	inverted := func(r vec, bit, place int) int { return (^int(r) >> bit & 1) << place }
	const escape, map0F38, fixedAndF3, length512, registers = 0x62, 0x02, 0x06, 0x40, 0xc0
	p0 := inverted(acc, 3, 7) | inverted(b, 4, 6) | inverted(b, 3, 5) | inverted(acc, 4, 4) | map0F38
	p1 := (^int(a)&15)<<3 | fixedAndF3
	p2 := length512 | inverted(a, 4, 3)
	m.rawData("LONG", operand.U32(escape|p0<<8|p1<<16|p2<<24))
	m.rawData("WORD", operand.U16(opcode|(registers|int(acc&7)<<3|int(b&7))<<8))
}

func (m *neon) addWords(dst, a, b vec)       { m.emit("VADD %s, %s, %s", m.v(b), m.v(a), m.v(dst)) }
func (m *neon) mulAddWords(acc, a, b vec)    { m.threeRegisters("MLA", 0x4ea09400, acc, a, b) }
func (m *neon) dotSignedBytes(acc, a, b vec) { m.threeRegisters("SDOT", 0x4e809400, acc, a, b) }

// rawData puts a constant among the instructions.
func (m *x86) rawData(directive string, value operand.Op) {
	m.c.Instruction(&ir.Instruction{Opcode: directive, Operands: []operand.Op{value}})
}
