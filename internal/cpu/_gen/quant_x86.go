package main

import (
	"bytes"
	"math"
	"slices"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// constantPool is a function's constant vectors. With 32 registers the first few stay in those
// above qConstant, and one may stay in qFavored. Any other is read from memory.
type constantPool struct {
	vectors [][]uint32
	homes   []vec // of each, or qConstant
	favors  bool  // the next that has no register
}

const (
	residentSize = 12
	// inPool, plus its index, stands for a constant that has no register.
	inPool vec = 32
)

func (p *constantPool) register(m machine, resident bool, word func(int) uint32) vec {
	words := perLane(m.lanes(), word)
	i := slices.IndexFunc(p.vectors, func(c []uint32) bool { return slices.Equal(c, words) })
	if i < 0 {
		i = len(p.vectors)
		home := qConstant
		if resident && i < residentSize {
			home += 1 + vec(i)
		}
		p.vectors, p.homes = append(p.vectors, words), append(p.homes, home)
	}
	if p.homes[i] == qConstant && p.favors {
		p.homes[i], p.favors = qFavored, false
	}
	if p.homes[i] == qConstant {
		return inPool + vec(i)
	}
	return p.homes[i]
}

// finish loads the constants that have a register, empties the pool, and calls data for each 8 bytes.
func (p *constantPool) finish(m machine, data func(offset int, value uint64)) {
	for i, words := range p.vectors {
		if p.homes[i] != qConstant {
			m.load(p.homes[i], qPool, i*vectorBytes(m))
		}
		for j := 0; j < len(words); j += 2 {
			data(i*vectorBytes(m)+4*j, uint64(words[j])|uint64(words[j+1])<<32)
		}
	}
	*p = constantPool{}
}

// quantX86 is the quantMachine for AVX2, and for AVX-512 with BW and VNNI.
type quantX86 struct {
	*x86
	pool constantPool
}

func (m *quantX86) wide() bool { return m.width == 64 }

func (*quantX86) xmm(r vec) reg.Register { return reg.Vector.Lookup(reg.Index(r), reg.S128) }
func (*quantX86) ymm(r vec) reg.Register { return reg.Vector.Lookup(reg.Index(r), reg.S256) }

func (m *quantX86) splat(word func(int) uint32) vec { return m.pool.register(m, m.wide(), word) }
func (m *quantX86) favor()                          { m.pool.favors = true }
func (m *quantX86) jump(label string)               { m.c.JMP(operand.LabelRef(label)) }

func (m *quantX86) loadConstants(function string) {
	m.c.LEAQ(m.c.StaticGlobal(function+"Constants"), m.g(qPool))
	m.c.DataAttributes(attr.RODATA | attr.NOPTR)
	m.pool.finish(m, func(offset int, value uint64) { m.c.AddDatum(offset, operand.U64(value)) })
}

// last returns the operand of an instruction that may be in memory.
func (m *quantX86) last(x vec) operand.Op {
	if x >= inPool {
		return m.at(qPool, int(x-inPool)*m.width)
	}
	return m.v(x)
}

func (m *quantX86) rowAt(row, offset int) operand.Mem {
	at := m.at(qRow+gpr(row/4), offset)
	switch row % 4 {
	case 0:
		return at
	case 3:
		return at.Idx(m.g(qStride3), 1)
	}
	return at.Idx(m.g(qStride), uint8(row%4))
}

func (m *quantX86) loadHalves(dst vec, offset int) {
	for row := range m.lanes() {
		into := m.xmm([]vec{dst, qTemp}[row/8])
		if row%8 == 0 {
			m.c.VPBROADCASTW(m.rowAt(row, offset), into)
		} else {
			m.c.VPINSRW(operand.U8(row%8), m.rowAt(row, offset), into, into)
		}
	}
	packed := m.xmm(dst)
	if m.wide() {
		packed = m.ymm(dst)
		m.c.VINSERTI128(operand.U8(1), m.xmm(qTemp), packed, packed)
	}
	m.c.VCVTPH2PS(packed, m.v(dst))
}

func (m *quantX86) pointAtRows() int {
	m.c.LEAQ(operand.Mem{Base: m.g(qStride), Index: m.g(qStride), Scale: 2}, m.g(qStride3))
	m.move(qRow, qWeights)
	for i := range gpr(m.width/16 - 1) {
		m.c.LEAQ(operand.Mem{Base: m.g(qRow + i), Index: m.g(qStride), Scale: 4}, m.g(qRow+i+1))
	}
	return m.width / 16
}

func (m *quantX86) loadRows(dst vec, first, offset int) {
	for part := range m.width / 16 {
		row := m.rowAt(4*part+first, offset)
		switch {
		case part == 0:
			m.c.VMOVDQU(row, m.xmm(dst))
		case m.wide():
			m.c.VINSERTI32X4(operand.U8(part), row, m.v(dst), m.v(dst))
		default:
			m.c.VINSERTI128(operand.U8(part), row, m.v(dst), m.v(dst))
		}
	}
}

func (m *quantX86) interleave(dst, a, b vec, bits int, upper bool) {
	low, high := m.c.VPUNPCKLDQ, m.c.VPUNPCKHDQ
	if bits == 64 {
		low, high = m.c.VPUNPCKLQDQ, m.c.VPUNPCKHQDQ
	}
	if upper {
		low = high
	}
	low(m.v(b), m.v(a), m.v(dst))
}

func (m *quantX86) widenHalf(dst, src vec, upper bool) {
	if m.wide() {
		if upper {
			m.shiftRight32(dst, src, 16)
			src = dst
		}
		m.c.VPMOVDW(m.v(src), m.ymm(dst))
		m.c.VCVTPH2PS(m.ymm(dst), m.v(dst))
		return
	}
	pair := uint32(0x05040100)
	if upper {
		pair += 0x02020202
	}
	m.shuffle(dst, src, m.splat(func(lane int) uint32 { return pair + uint32(lane%2)*0x08080808 }))
	m.c.VPERMQ(operand.U8(0b1000), m.v(dst), m.v(dst))
	m.c.VCVTPH2PS(m.xmm(dst), m.v(dst))
}

func (m *quantX86) shuffle(dst, src, indices vec)    { m.c.VPSHUFB(m.last(indices), m.v(src), m.v(dst)) }
func (m *quantX86) shiftRight32(dst, src vec, n int) { m.c.VPSRLD(operand.U8(n), m.v(src), m.v(dst)) }
func (m *quantX86) and(dst, a, b vec)                { m.c.VANDPS(m.last(b), m.v(a), m.v(dst)) }
func (m *quantX86) xor(dst, a, b vec)                { m.c.VXORPS(m.last(b), m.v(a), m.v(dst)) }
func (m *quantX86) mul16(dst, a, b vec)              { m.c.VPMULLW(m.last(b), m.v(a), m.v(dst)) }
func (m *quantX86) toFloat(dst, src vec)             { m.c.VCVTDQ2PS(m.v(src), m.v(dst)) }

// VNNI takes unsigned codes. AVX2's pairwise product would saturate on those, so
// there the sign moves to the activations.
func (m *quantX86) signedBias() int {
	if m.wide() {
		return 128
	}
	return 0
}

func (m *quantX86) prepareSigned(codes vec) {
	if m.wide() {
		m.xor(codes, codes, m.splat(every[uint32](0x80808080)))
	}
}

func (m *quantX86) sumsHalves() bool { return !m.wide() }

func (m *quantX86) magnitudes(dst, codes vec) {
	if !m.wide() {
		m.c.VPABSB(m.v(codes), m.v(dst))
	}
}

func (m *quantX86) loadInput(_ int, base gpr, group, word int) {
	m.broadcast(qInput, base, group+4*word)
}

func (m *quantX86) dot(sum, codes, magnitudes vec, signed, fresh bool) {
	products := qTemp
	if fresh {
		products = sum
	}
	switch {
	case m.wide():
		if fresh {
			m.zero(sum)
		}
		m.dotUnsignedBytes(sum, codes, qInput)
	case signed:
		m.c.VPSIGNB(m.v(codes), m.v(qInput), m.v(products))
		m.c.VPMADDUBSW(m.v(products), m.v(magnitudes), m.v(products))
		m.addHalves(products)
		if !fresh {
			m.addWords(sum, sum, products)
		}
	default: // a half may wrap around, but with its correction it ends in range
		m.c.VPMADDUBSW(m.v(qInput), m.v(codes), m.v(products))
		if !fresh {
			m.c.VPADDW(m.v(products), m.v(sum), m.v(sum))
		}
	}
}

func (m *quantX86) addHalves(x vec) {
	m.c.VPMADDWD(m.last(m.splat(every[uint32](0x00010001))), m.v(x), m.v(x))
}

func (m *quantX86) finishSum(sum vec, signed bool) {
	if !m.wide() && !signed {
		m.addHalves(sum)
	}
}

func inRegister(m machine, x vec) vec {
	if x < inPool {
		return x
	}
	m.load(qConstant, qPool, int(x-inPool)*vectorBytes(m))
	return qConstant
}

// emitRounding emits roundGroups of package quant.
func emitRounding(x *x86, decls *bytes.Buffer) {
	const name, params = "avx2RoundGroups", "dst []byte, x []float32, groups int"
	const dst, src, groups gpr = 0, 1, 2
	const top, other, usable, scale vec = 4, 5, 6, 7
	m := &quantX86{x86: x}
	constant := func(word uint32) reg.Register { return m.v(inRegister(m, m.splat(every(word)))) }
	declare(decls, name, "("+params+")")
	m.begin(name, params)
	m.jump("constants")
	m.label("start")
	m.arg(dst, "dst")
	m.arg(src, "x")
	m.arg(groups, "groups")
	m.favor()
	countDown(m, "group", groups, 1, func() {
		for i := range vec(4) {
			m.c.VPAND(m.at(src, 32*int(i)), constant(0x7fffffff), m.v(i))
		}
		m.c.VPMAXUD(m.v(0), m.v(1), m.v(top))
		m.c.VPMAXUD(m.v(2), m.v(3), m.v(other))
		m.c.VPMAXUD(m.v(other), m.v(top), m.v(top))
		m.c.VPERMQ(operand.U8(0x4e), m.v(top), m.v(other))
		for _, order := range []operand.U8{0x4e, 0xb1} {
			m.c.VPMAXUD(m.v(other), m.v(top), m.v(top))
			m.c.VPSHUFD(order, m.v(top), m.v(other))
		}
		m.c.VPMAXUD(m.v(other), m.v(top), m.v(top))
		m.c.VPCMPGTD(constant((127-100)<<23-1), m.v(top), m.v(usable))
		m.and(top, top, usable)
		m.fsub(other, top, top) // NaN if top is not finite
		m.c.VDIVPS(constant(math.Float32bits(127)), m.v(top), m.v(scale))
		m.fadd(scale, scale, other)
		m.c.VMOVSS(m.xmm(scale), m.at(dst, inputScale))
		m.c.VDIVPS(m.v(top), constant(math.Float32bits(127)), m.v(top))
		m.and(top, top, usable)
		for i := range vec(4) {
			m.c.VMULPS(m.at(src, 32*int(i)), m.v(top), m.v(i))
			m.c.VCVTPS2DQ(m.v(i), m.v(i))
		}
		m.c.VPACKSSDW(m.v(1), m.v(0), m.v(0))
		m.c.VPACKSSDW(m.v(3), m.v(2), m.v(2))
		m.c.VPACKSSWB(m.v(2), m.v(0), m.v(0))
		m.c.VPERMD(m.v(0), m.v(inRegister(m, m.splat(func(lane int) uint32 { return uint32(lane/2 + lane%2*4) }))), m.v(0))
		m.store(dst, 0, 0)
		m.c.VPMADDUBSW(m.v(0), constant(0x01010101), m.v(0))
		for _, order := range []operand.U8{0x4e, 0xb1} {
			m.c.VPSHUFD(order, m.v(0), m.v(other))
			m.c.VPADDW(m.v(other), m.v(0), m.v(0))
		}
		m.c.VEXTRACTI128(operand.U8(1), m.v(0), m.xmm(other))
		m.c.VMOVD(m.xmm(0), m.at(dst, inputSums))
		m.c.VMOVD(m.xmm(other), m.at(dst, inputSums+4))
		m.addImm(src, 128)
		m.addImm(dst, inputBytes)
	})
	m.end()
	m.label("constants")
	m.loadConstants(name)
	m.jump("start")
}
