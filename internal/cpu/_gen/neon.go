package main

import (
	"bytes"
	"fmt"
	"strings"
)

func neonTier() tier {
	text := bytes.NewBufferString("#include \"textflag.h\"\n")
	args := map[string]string{} // the machines of a tier may write one function between them
	return tier{
		name: "neon", arch: "arm64",
		machine: func(e element) machine { return &neon{text: text, e: e, args: args} },
		text:    func() ([]byte, error) { return text.Bytes(), nil },
	}
}

// neon is the machine for arm64, which avo does not know. R14 is its own temporary.
type neon struct {
	text *bytes.Buffer
	e    element
	args map[string]string // each parameter's operand
}

func (m *neon) emit(format string, args ...any) { fmt.Fprintf(m.text, "\t"+format+"\n", args...) }

func (m *neon) lanes() int       { return 16 / m.e.size }
func (m *neon) elementSize() int { return m.e.size }

// v names a register with the element type's arrangement.
func (m *neon) v(r vec) string {
	return fmt.Sprintf("V%d.%s", r, map[element]string{f32: "S4", f64: "D2"}[m.e])
}

func (m *neon) begin(name, params string) {
	clear(m.args)
	offset := 0
	var names []string
	for param := range strings.SplitSeq(params, ", ") {
		name, typ, typed := strings.Cut(param, " ")
		names = append(names, name)
		if !typed {
			continue
		}
		suffix, size := "", 8
		if strings.HasPrefix(typ, "[]") {
			suffix, size = "_base", 24
		}
		for _, n := range names {
			m.args[n] = fmt.Sprintf("%s%s+%d(FP)", n, suffix, offset)
			offset += size
		}
		names = nil
	}
	fmt.Fprintf(m.text, "\n// func %s(%s)\nTEXT ·%[1]s(SB), NOSPLIT, $0-%[3]d\n", name, params, offset)
}

func (m *neon) end()                              { m.emit("RET") }
func (m *neon) arg(dst gpr, name string)          { m.emit("MOVD %s, R%d", m.args[name], dst) }
func (m *neon) setArg(name string, src gpr)       { m.emit("MOVD R%d, %s", src, m.args[name]) }
func (m *neon) move(dst, src gpr)                 { m.emit("MOVD R%d, R%d", src, dst) }
func (m *neon) add(dst, src gpr)                  { m.emit("ADD R%d, R%d", src, dst) }
func (m *neon) mul(dst, src gpr)                  { m.emit("MUL R%d, R%d", src, dst) }
func (m *neon) loadIndex(dst, base gpr, disp int) { m.emit("MOVWU %d(R%d), R%d", disp, base, dst) }
func (m *neon) prefetch(base gpr, disp int)       { m.emit("PRFM %d(R%d), PLDL1KEEP", disp, base) }
func (m *neon) label(name string)                 { fmt.Fprintf(m.text, "\n%s:\n", name) }

func (m *neon) setImm(dst gpr, n int) { m.emit("MOVD $%d, R%d", n, dst) }
func (m *neon) addImm(dst gpr, n int) {
	if n < 0 {
		m.emit("SUB $%d, R%d", -n, dst)
	} else {
		m.emit("ADD $%d, R%d", n, dst)
	}
}

func (m *neon) jumpBelow(r gpr, n int, label string) {
	m.emit("CMP $%d, R%d", n, r)
	m.emit("BLT %s", label)
}

func (m *neon) jumpAtLeast(r gpr, n int, label string) {
	m.emit("CMP $%d, R%d", n, r)
	m.emit("BGE %s", label)
}

func (m *neon) jumpUnlessBit(r gpr, bit int, label string) { m.emit("TBZ $%d, R%d, %s", bit, r, label) }

func (m *neon) load(dst vec, base gpr, disp int)  { m.emit("FMOVQ %d(R%d), F%d", disp, base, dst) }
func (m *neon) store(base gpr, disp int, src vec) { m.emit("FMOVQ F%d, %d(R%d)", src, disp, base) }

func (m *neon) broadcast(dst vec, base gpr, disp int) {
	m.emit("ADD $%d, R%d, R14", disp, base)
	m.emit("VLD1R (R14), [%s]", m.v(dst))
}

func (m *neon) broadcastStep(dst vec, base gpr, _ int) {
	m.emit("VLD1R.P %d(R%d), [%s]", m.e.size, base, m.v(dst))
}

func (*neon) stepsDone(gpr, int) {}

func (m *neon) zero(dst vec)      { m.emit("VEOR V%d.B16, V%[1]d.B16, V%[1]d.B16", dst) }
func (m *neon) copy(dst, src vec) { m.emit("VMOV V%d.B16, V%d.B16", src, dst) }
func (m *neon) fma(acc, a, b vec) { m.emit("VFMLA %s, %s, %s", m.v(b), m.v(a), m.v(acc)) }
func (m *neon) or(dst, a, b vec)  { m.emit("VORR V%d.B16, V%d.B16, V%d.B16", b, a, dst) }

func (m *neon) shiftLeft32(dst, src vec, n int) { m.emit("VSHL $%d, V%d.S4, V%d.S4", n, src, dst) }

// Go's assembler lacks the instructions below, so they are encoded here. The
// opcodes are those of the 128-bit forms, for float32.

func (m *neon) fadd(dst, a, b vec) { m.float("FADD", 0x4e20d400, dst, a, b) }
func (m *neon) fsub(dst, a, b vec) { m.float("FSUB", 0x4ea0d400, dst, a, b) }
func (m *neon) fmul(dst, a, b vec) { m.float("FMUL", 0x6e20dc00, dst, a, b) }
func (m *neon) fdiv(dst, a, b vec) { m.float("FDIV", 0x6e20fc00, dst, a, b) }
func (m *neon) fmax(dst, a, b vec) { m.float("FMAX", 0x4e20f400, dst, a, b) }

func (m *neon) andNot(dst, a, b vec) { m.threeRegisters("BIC", 0x4e601c00, dst, a, b) }

func (m *neon) shiftRightSigned32(dst, src vec, n int) {
	m.emit("WORD $%#x // SSHR V%d = V%d, %d", 0x4f000400|(64-n)<<16|int(src)<<5|int(dst), dst, src, n)
}

func (m *neon) float(name string, opcode int, dst, a, b vec) {
	if m.e == f64 {
		opcode |= 1 << 22
	}
	m.threeRegisters(name, opcode, dst, a, b)
}

func (m *neon) threeRegisters(name string, opcode int, dst, a, b vec) {
	m.emit("WORD $%#x // %s V%d = V%d, V%d", opcode|int(b)<<16|int(a)<<5|int(dst), name, dst, a, b)
}
