package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// laneMachine is a machine with what the kernels of package vec need besides.
// Where a method takes several instructions, dst is none of its other registers.
type laneMachine interface {
	machine
	registers() int
	jump(label string)

	storeLane(base gpr, src vec)
	// These move a vector of 32-bit lanes from and to unsigned integers of 1 or 2
	// bytes. storeNarrow takes lanes that fit, and destroys both registers.
	loadWide(dst vec, base gpr, size int)
	storeNarrow(base gpr, disp int, src, spare vec, size int)
	// shiftLanesDown moves so many bytes down by as many, to the start of dst.
	shiftLanesDown(dst, src vec, bytes int)

	fmin(dst, a, b vec) // NaN if b is
	fsqrt(dst, src vec)
	floor(dst, src vec)
	round(dst, src vec) // ties to even
	and(dst, a, b vec)
	// These shift lanes of the element's size, and fill with zeros.
	shiftLeft(dst, src vec, n int)
	shiftRight(dst, src vec, n int)
	choose(dst, a, b, then, otherwise vec, equal bool) // by a < b, or a == b
	xorBits(dst, a, b vec)
	addWords(dst, a, b vec)
	subWords(dst, a, b vec)
	shiftWordsRight(dst, src vec, n int)
	wordsToFloats(dst, src vec)

	addLongs(dst, a, b vec)
	highWords(dst, src vec) // each 64-bit lane >> 32
	// mulReversed multiplies the even words by those that packFactors has
	// prepared, and reverses each four words of the products.
	mulReversed(dst, src, factors vec)
	packFactors(factors vec)
}

func lanesOf(t tier, e element) laneMachine {
	if m, ok := t.machine(e).(*x86); ok {
		return x86Lanes{m}
	}
	return neonLanes{t.machine(e).(*neon)}
}

type x86Lanes struct{ *x86 }

func (x86Lanes) xmm(r vec) reg.Register { return reg.Vector.Lookup(reg.Index(r), reg.S128) }

func (m x86Lanes) registers() int    { return m.width / 2 }
func (m x86Lanes) jump(label string) { m.c.JMP(operand.LabelRef(label)) }

func (m x86Lanes) storeLane(base gpr, src vec) {
	m.typed(m.c.VMOVSS, m.c.VMOVSD, m.xmm(src), m.at(base, 0))
}

// masking returns the machine if it can load and store part of a vector, as AVX-512 can.
func masking(m laneMachine) (x86Lanes, bool) {
	x86, ok := m.(x86Lanes)
	return x86, ok && x86.width == 64
}

// maskFirst limits loadMasked and storeMasked to the first n lanes.
func (m x86Lanes) maskFirst(n, spare gpr) {
	m.setImm(spare, -1)
	m.c.BZHIQ(m.g(n), m.g(spare), m.g(spare))
	m.c.KMOVW(x86GPRs[spare].As32(), reg.K7)
}

// loadMasked leaves the other lanes as they are.
func (m x86Lanes) loadMasked(dst vec, base gpr, disp int) {
	m.typed(m.c.VMOVUPS, m.c.VMOVUPD, m.at(base, disp), reg.K7, m.v(dst))
}

func (m x86Lanes) storeMasked(base gpr, src vec) {
	m.typed(m.c.VMOVUPS, m.c.VMOVUPD, m.v(src), reg.K7, m.at(base, 0))
}

func (m x86Lanes) loadWide(dst vec, base gpr, size int) {
	if size == 1 {
		m.c.VPMOVZXBD(m.at(base, 0), m.v(dst))
	} else {
		m.c.VPMOVZXWD(m.at(base, 0), m.v(dst))
	}
}

func (m x86Lanes) storeNarrow(base gpr, disp int, src, spare vec, size int) {
	switch to := m.at(base, disp); {
	case m.width == 64 && size == 1:
		m.c.VPMOVDB(m.v(src), to)
	case m.width == 64:
		m.c.VPMOVDW(m.v(src), to)
	default:
		m.c.VEXTRACTI128(operand.U8(1), m.v(src), m.xmm(spare))
		m.c.VPACKUSDW(m.xmm(spare), m.xmm(src), m.xmm(src))
		if size == 2 {
			m.c.VMOVDQU(m.xmm(src), to)
			return
		}
		m.c.VPACKUSWB(m.xmm(src), m.xmm(src), m.xmm(src))
		m.c.VMOVQ(m.xmm(src), to)
	}
}

func (m x86Lanes) shiftLanesDown(dst, src vec, bytes int) {
	switch {
	case bytes < 16:
		m.c.VPERMILPS(operand.U8(bytes/4|(bytes/4+1)<<2), m.v(src), m.v(dst))
	case m.width == 32:
		m.c.VPERM2F128(operand.U8(1), m.v(src), m.v(src), m.v(dst))
	default:
		m.c.VSHUFF32X4(operand.U8(bytes/16|(bytes/16+1)<<2), m.v(src), m.v(src), m.v(dst))
	}
}

func (m x86Lanes) choose(dst, a, b, then, otherwise vec, equal bool) {
	predicate := operand.U8(0x11) // less, ordered and quiet
	if equal {
		predicate = 0
	}
	if m.width == 64 {
		m.typed(m.c.VCMPPS, m.c.VCMPPD, predicate, m.v(b), m.v(a), reg.K1)
		m.typed(m.c.VBLENDMPS, m.c.VBLENDMPD, m.v(then), m.v(otherwise), reg.K1, m.v(dst))
		return
	}
	m.typed(m.c.VCMPPS, m.c.VCMPPD, predicate, m.v(b), m.v(a), m.v(dst))
	m.c.VBLENDVPS(m.v(dst), m.v(then), m.v(otherwise), m.v(dst))
}

// noteNaNs sets every bit of each lane of notes in which v is NaN. It is for AVX2.
func (m x86Lanes) noteNaNs(notes, spare, v vec) {
	const unordered = 3
	m.typed(m.c.VCMPPS, m.c.VCMPPD, operand.U8(unordered), m.v(v), m.v(v), m.v(spare))
	m.or(notes, notes, spare)
}

// mulAdd emits dst = a·b + c, for a dst that is a or b, or holds c.
func (m x86Lanes) mulAdd(dst, a, b, c vec) {
	if dst == b {
		a, b = b, a
	}
	if dst == a {
		m.typed(m.c.VFMADD213PS, m.c.VFMADD213PD, m.v(c), m.v(b), m.v(dst))
	} else {
		m.fma(dst, a, b)
	}
}

func (m x86Lanes) fmin(dst, a, b vec)         { m.typed(m.c.VMINPS, m.c.VMINPD, m.v(b), m.v(a), m.v(dst)) }
func (m x86Lanes) fsqrt(dst, src vec)         { m.typed(m.c.VSQRTPS, m.c.VSQRTPD, m.v(src), m.v(dst)) }
func (m x86Lanes) xorBits(dst, a, b vec)      { m.c.VXORPS(m.v(b), m.v(a), m.v(dst)) }
func (m x86Lanes) addWords(dst, a, b vec)     { m.c.VPADDD(m.v(b), m.v(a), m.v(dst)) }
func (m x86Lanes) subWords(dst, a, b vec)     { m.c.VPSUBD(m.v(b), m.v(a), m.v(dst)) }
func (m x86Lanes) wordsToFloats(dst, src vec) { m.c.VCVTDQ2PS(m.v(src), m.v(dst)) }
func (m x86Lanes) addLongs(dst, a, b vec)     { m.c.VPADDQ(m.v(b), m.v(a), m.v(dst)) }
func (m x86Lanes) highWords(dst, src vec)     { m.c.VPSRLQ(operand.U8(32), m.v(src), m.v(dst)) }
func (x86Lanes) packFactors(vec)              {}

func (m x86Lanes) shiftWordsRight(dst, src vec, n int) { m.c.VPSRLD(operand.U8(n), m.v(src), m.v(dst)) }

func (m x86Lanes) and(dst, a, b vec)  { m.c.VANDPS(m.v(b), m.v(a), m.v(dst)) }
func (m x86Lanes) round(dst, src vec) { m.roundBy(0, dst, src) }
func (m x86Lanes) floor(dst, src vec) { m.roundBy(1, dst, src) }

func (m x86Lanes) roundBy(mode int, dst, src vec) {
	const quietly = 8
	switch how := operand.U8(mode | quietly); {
	case m.width == 64:
		m.typed(m.c.VRNDSCALEPS, m.c.VRNDSCALEPD, how, m.v(src), m.v(dst))
	case m.e == f32:
		m.c.VROUNDPS(how, m.v(src), m.v(dst))
	default:
		m.c.VROUNDPD(how, m.v(src), m.v(dst))
	}
}

func (m x86Lanes) shiftLeft(dst, src vec, n int) {
	m.typed(m.c.VPSLLD, m.c.VPSLLQ, operand.U8(n), m.v(src), m.v(dst))
}
func (m x86Lanes) shiftRight(dst, src vec, n int) {
	m.typed(m.c.VPSRLD, m.c.VPSRLQ, operand.U8(n), m.v(src), m.v(dst))
}

func (m x86Lanes) mulReversed(dst, src, factors vec) {
	m.c.VPMULUDQ(m.v(factors), m.v(src), m.v(dst))
	m.c.VPSHUFD(operand.U8(0x1b), m.v(dst), m.v(dst))
}

type neonLanes struct{ *neon }

// scalar returns the suffix of the instruction that moves one element.
func (m neonLanes) scalar() string { return map[element]string{f32: "S", f64: "D"}[m.e] }

func (neonLanes) registers() int      { return 32 }
func (m neonLanes) jump(label string) { m.emit("B %s", label) }

func (m neonLanes) storeLane(base gpr, src vec) { m.emit("FMOV%s F%d, (R%d)", m.scalar(), src, base) }

func (m neonLanes) loadWide(dst vec, base gpr, size int) {
	if size == 1 {
		m.emit("FMOVS (R%d), F%d", base, dst)
		m.emit("VUXTL V%d.B8, V%[1]d.H8", dst)
	} else {
		m.emit("FMOVD (R%d), F%d", base, dst)
	}
	m.emit("VUXTL V%d.H4, V%[1]d.S4", dst)
}

func (m neonLanes) storeNarrow(base gpr, disp int, src, _ vec, size int) {
	m.emit("VUZP1 V%d.H8, V%[1]d.H8, V%[1]d.H8", src)
	if size == 2 {
		m.emit("FMOVD F%d, %d(R%d)", src, disp, base)
		return
	}
	m.emit("VUZP1 V%d.B16, V%[1]d.B16, V%[1]d.B16", src)
	m.emit("FMOVS F%d, %d(R%d)", src, disp, base)
}

func (m neonLanes) shiftLanesDown(dst, src vec, bytes int) {
	m.emit("VEXT $%d, V%d.B16, V%[2]d.B16, V%d.B16", bytes, src, dst)
}

func (m neonLanes) choose(dst, a, b, then, otherwise vec, equal bool) {
	if equal {
		m.float("FCMEQ", 0x4e20e400, dst, a, b)
	} else {
		m.float("FCMGT", 0x6ea0e400, dst, b, a)
	}
	m.threeRegisters("BSL", 0x6e601c00, dst, then, otherwise)
}

func (m neonLanes) oneSource(name string, opcode int, dst, src vec) {
	if m.e == f64 {
		opcode |= 1 << 22
	}
	m.emit("WORD $%#x // %s V%d = V%d", opcode|int(src)<<5|int(dst), name, dst, src)
}

func (m neonLanes) fmin(dst, a, b vec)         { m.float("FMIN", 0x4ea0f400, dst, a, b) }
func (m neonLanes) fsqrt(dst, src vec)         { m.oneSource("FSQRT", 0x6ea1f800, dst, src) }
func (m neonLanes) wordsToFloats(dst, src vec) { m.oneSource("SCVTF", 0x4e21d800, dst, src) }
func (m neonLanes) xorBits(dst, a, b vec)      { m.emit("VEOR V%d.B16, V%d.B16, V%d.B16", b, a, dst) }
func (m neonLanes) addWords(dst, a, b vec)     { m.emit("VADD V%d.S4, V%d.S4, V%d.S4", b, a, dst) }
func (m neonLanes) subWords(dst, a, b vec)     { m.emit("VSUB V%d.S4, V%d.S4, V%d.S4", b, a, dst) }
func (m neonLanes) addLongs(dst, a, b vec)     { m.emit("VADD V%d.D2, V%d.D2, V%d.D2", b, a, dst) }
func (m neonLanes) highWords(dst, src vec)     { m.emit("VUSHR $32, V%d.D2, V%d.D2", src, dst) }
func (m neonLanes) packFactors(factors vec)    { m.emit("VUZP1 V%d.S4, V%[1]d.S4, V%[1]d.S4", factors) }

func (m neonLanes) shiftWordsRight(dst, src vec, n int) {
	m.emit("VUSHR $%d, V%d.S4, V%d.S4", n, src, dst)
}

func (m neonLanes) and(dst, a, b vec)             { m.emit("VAND V%d.B16, V%d.B16, V%d.B16", b, a, dst) }
func (m neonLanes) round(dst, src vec)            { m.oneSource("FRINTN", 0x4e218800, dst, src) }
func (m neonLanes) floor(dst, src vec)            { m.oneSource("FRINTM", 0x4e219800, dst, src) }
func (m neonLanes) shiftLeft(dst, src vec, n int) { m.emit("VSHL $%d, %s, %s", n, m.v(src), m.v(dst)) }
func (m neonLanes) shiftRight(dst, src vec, n int) {
	m.emit("VUSHR $%d, %s, %s", n, m.v(src), m.v(dst))
}

func (m neonLanes) mulReversed(dst, src, factors vec) {
	m.emit("VUZP1 V%d.S4, V%[1]d.S4, V%d.S4", src, dst)
	m.threeRegisters("UMULL", 0x2ea0c000, dst, dst, factors)
	m.emit("VREV64 V%d.S4, V%[1]d.S4", dst)
	m.shiftLanesDown(dst, dst, 8)
}
