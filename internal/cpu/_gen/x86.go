package main

import (
	"bytes"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/gotypes"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/pass"
	"github.com/mmcloughlin/avo/printer"
	"github.com/mmcloughlin/avo/reg"
)

func x86Tier(name string, width int) tier {
	ctx := build.NewContext()
	return tier{
		name: name, arch: "amd64", avo: ctx,
		machine: func(e element) machine { return &x86{ctx, e, width} },
		text: func() ([]byte, error) {
			file, err := ctx.Result()
			if err != nil {
				return nil, err
			}
			if err := pass.Compile.Execute(file); err != nil {
				return nil, err
			}
			text, err := printer.NewGoAsm(printer.Config{}).Print(file)
			_, text, _ = bytes.Cut(text, []byte("\n\n")) // avo's own header
			return text, err
		},
	}
}

// x86 is the machine for AVX2 and AVX-512.
type x86 struct {
	c     *build.Context
	e     element
	width int // bytes in a vector
}

var (
	x86GPRs = []reg.GPPhysical{
		reg.RAX, reg.RBX, reg.RCX, reg.RDX, reg.RSI, reg.RDI, reg.R8,
		reg.R9, reg.R10, reg.R11, reg.R12, reg.R13, reg.R14, reg.R15,
	}
	x86Vectors = map[int]reg.Spec{16: reg.S128, 32: reg.S256, 64: reg.S512}
)

func (*x86) g(r gpr) reg.Register { return x86GPRs[r] }

func (m *x86) v(r vec) reg.Register { return reg.Vector.Lookup(reg.Index(r), x86Vectors[m.width]) }

func (m *x86) at(base gpr, disp int) operand.Mem { return operand.Mem{Base: m.g(base), Disp: disp} }

// typed emits the instruction for the element type, on operands in Go's order.
func (m *x86) typed(single, double func(...operand.Op), ops ...operand.Op) {
	if m.e == f32 {
		single(ops...)
	} else {
		double(ops...)
	}
}

func (m *x86) lanes() int       { return m.width / m.e.size }
func (m *x86) elementSize() int { return m.e.size }

func (m *x86) begin(name, params string) {
	m.c.Function(name)
	m.c.Attributes(attr.NOSPLIT)
	m.c.SignatureExpr("func(" + params + ")")
}

func (m *x86) end() {
	m.c.VZEROUPPER()
	m.c.RET()
}

func (m *x86) param(name string) gotypes.Component {
	if _, err := m.c.Param(name).Resolve(); err != nil {
		return m.c.Param(name).Base()
	}
	return m.c.Param(name)
}

func imm(n int) operand.I32 { return operand.I32(n) }

func (m *x86) arg(dst gpr, name string)          { m.c.Load(m.param(name), m.g(dst)) }
func (m *x86) setArg(name string, src gpr)       { m.c.Store(m.g(src), m.param(name)) }
func (m *x86) move(dst, src gpr)                 { m.c.MOVQ(m.g(src), m.g(dst)) }
func (m *x86) setImm(dst gpr, n int)             { m.c.MOVQ(imm(n), m.g(dst)) }
func (m *x86) addImm(dst gpr, n int)             { m.c.ADDQ(imm(n), m.g(dst)) }
func (m *x86) add(dst, src gpr)                  { m.c.ADDQ(m.g(src), m.g(dst)) }
func (m *x86) mul(dst, src gpr)                  { m.c.IMULQ(m.g(src), m.g(dst)) }
func (m *x86) loadIndex(dst, base gpr, disp int) { m.c.MOVL(m.at(base, disp), x86GPRs[dst].As32()) }
func (m *x86) prefetch(base gpr, disp int)       { m.c.PREFETCHT0(m.at(base, disp)) }
func (m *x86) label(name string)                 { m.c.Label(name) }

func (m *x86) jumpBelow(r gpr, n int, label string) {
	m.c.CMPQ(m.g(r), imm(n))
	m.c.JLT(operand.LabelRef(label))
}

func (m *x86) jumpAtLeast(r gpr, n int, label string) {
	m.c.CMPQ(m.g(r), imm(n))
	m.c.JGE(operand.LabelRef(label))
}

func (m *x86) jumpUnlessBit(r gpr, bit int, label string) {
	m.c.TESTQ(imm(1<<bit), m.g(r))
	m.c.JZ(operand.LabelRef(label))
}

func (m *x86) load(dst vec, base gpr, disp int)  { m.c.VMOVUPS(m.at(base, disp), m.v(dst)) }
func (m *x86) store(base gpr, disp int, src vec) { m.c.VMOVUPS(m.v(src), m.at(base, disp)) }

func (m *x86) broadcast(dst vec, base gpr, disp int) {
	m.typed(m.c.VBROADCASTSS, m.c.VBROADCASTSD, m.at(base, disp), m.v(dst))
}

func (m *x86) broadcastStep(dst vec, base gpr, step int) { m.broadcast(dst, base, step*m.e.size) }
func (m *x86) stepsDone(base gpr, steps int)             { m.addImm(base, steps*m.e.size) }

func (m *x86) zero(dst vec)       { m.c.VXORPS(m.v(dst), m.v(dst), m.v(dst)) }
func (m *x86) copy(dst, src vec)  { m.c.VMOVAPS(m.v(src), m.v(dst)) }
func (m *x86) fadd(dst, a, b vec) { m.typed(m.c.VADDPS, m.c.VADDPD, m.v(b), m.v(a), m.v(dst)) }
func (m *x86) fsub(dst, a, b vec) { m.typed(m.c.VSUBPS, m.c.VSUBPD, m.v(b), m.v(a), m.v(dst)) }
func (m *x86) fmul(dst, a, b vec) { m.typed(m.c.VMULPS, m.c.VMULPD, m.v(b), m.v(a), m.v(dst)) }
func (m *x86) fdiv(dst, a, b vec) { m.typed(m.c.VDIVPS, m.c.VDIVPD, m.v(b), m.v(a), m.v(dst)) }
func (m *x86) fmax(dst, a, b vec) { m.typed(m.c.VMAXPS, m.c.VMAXPD, m.v(b), m.v(a), m.v(dst)) }

func (m *x86) fma(acc, a, b vec) {
	m.typed(m.c.VFMADD231PS, m.c.VFMADD231PD, m.v(b), m.v(a), m.v(acc))
}

func (m *x86) or(dst, a, b vec)     { m.c.VORPS(m.v(b), m.v(a), m.v(dst)) }
func (m *x86) andNot(dst, a, b vec) { m.c.VANDNPS(m.v(a), m.v(b), m.v(dst)) }

func (m *x86) shiftLeft32(dst, src vec, n int) {
	m.c.VPSLLD(operand.U8(n), m.v(src), m.v(dst))
}

func (m *x86) shiftRightSigned32(dst, src vec, n int) {
	m.c.VPSRAD(operand.U8(n), m.v(src), m.v(dst))
}
