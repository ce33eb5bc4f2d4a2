package main

import "fmt"

// quantNEON is the quantMachine for arm64, with or without the dot product
// extension. Its products take signed bytes, which all biased codes also are.
type quantNEON struct {
	*neon
	hasDot bool
	pool   constantPool
	input  vec // and its lane that dot takes
	lane   int
	data   []string // directives that must follow the function
}

func (m *quantNEON) splat(word func(int) uint32) vec {
	return inRegister(m, m.pool.register(m, true, word))
}
func (*quantNEON) favor() {}

func (m *quantNEON) jump(label string) {
	m.emit("JMP %s", label)
	for _, line := range m.data {
		fmt.Fprintln(m.text, line)
	}
	m.data = nil
}

func (m *quantNEON) loadConstants(function string) {
	size := 16 * len(m.pool.vectors)
	if size == 0 {
		return
	}
	m.emit("MOVD $%sConstants<>(SB), R%d", function, qPool)
	m.pool.finish(m, func(offset int, value uint64) {
		m.data = append(m.data, fmt.Sprintf("DATA %sConstants<>+%d(SB)/8, $%#016x", function, offset, value))
	})
	m.data = append(m.data, fmt.Sprintf("GLOBL %sConstants<>(SB), RODATA|NOPTR, $%d", function, size))
}

func (m *quantNEON) pointAtRows() int {
	m.move(qRow, qWeights)
	for i := range gpr(3) {
		m.emit("ADD R%d, R%d, R%d", qStride, qRow+i, qRow+i+1)
	}
	return 4
}

func (m *quantNEON) loadRows(dst vec, first, offset int) { m.load(dst, qRow+gpr(first), offset) }

func (m *quantNEON) loadHalves(dst vec, offset int) {
	for row := range gpr(4) {
		m.emit("ADD $%d, R%d, R14", offset, qRow+row)
		m.emit("VLD1 (R14), V%d.H[%d]", dst, row)
	}
	m.twoRegisters("FCVTL", 0x0e217800, dst, dst)
}

func (m *quantNEON) interleave(dst, a, b vec, bits int, upper bool) {
	name, shape := map[bool]string{false: "VZIP1", true: "VZIP2"}[upper], map[int]string{32: "S4", 64: "D2"}[bits]
	m.emit("%s V%d.%s, V%d.%[3]s, V%[5]d.%[3]s", name, b, shape, a, dst)
}

func (m *quantNEON) shuffle(dst, src, indices vec) {
	m.emit("VTBL V%d.B16, [V%d.B16], V%d.B16", indices, src, dst)
}

func (m *quantNEON) widenHalf(dst, src vec, upper bool) {
	m.emit("%s V%d.H8, V%[2]d.H8, V%d.H8", map[bool]string{false: "VUZP1", true: "VUZP2"}[upper], src, dst)
	m.twoRegisters("FCVTL", 0x0e217800, dst, dst)
}

func (m *quantNEON) shiftRight32(dst, src vec, n int) {
	m.emit("VUSHR $%d, V%d.S4, V%d.S4", n, src, dst)
}
func (m *quantNEON) and(dst, a, b vec)    { m.emit("VAND V%d.B16, V%d.B16, V%d.B16", b, a, dst) }
func (m *quantNEON) xor(dst, a, b vec)    { m.emit("VEOR V%d.B16, V%d.B16, V%d.B16", b, a, dst) }
func (m *quantNEON) mul16(dst, a, b vec)  { m.threeRegisters("MUL", 0x4e609c00, dst, a, b) }
func (m *quantNEON) toFloat(dst, src vec) { m.twoRegisters("SCVTF", 0x4e21d800, dst, src) }
func (*quantNEON) signedBias() int        { return 0 }
func (*quantNEON) prepareSigned(vec)      {}
func (*quantNEON) sumsHalves() bool       { return false }
func (*quantNEON) magnitudes(_, _ vec)    {}
func (*quantNEON) finishSum(vec, bool)    {}

// loadInput keeps four words of each row in the registers above the constants.
func (m *quantNEON) loadInput(row int, base gpr, group, word int) {
	m.input, m.lane = qConstant+1+residentSize+vec(row), word%4
	if m.lane == 0 {
		m.load(m.input, base, group+4*word)
	}
	if !m.hasDot {
		m.emit("VDUP V%d.S[%d], V%d.S4", m.input, m.lane, qInput)
	}
}

func (m *quantNEON) dot(sum, codes, _ vec, _, fresh bool) {
	if fresh {
		m.zero(sum)
	}
	if m.hasDot {
		m.threeRegisters(fmt.Sprintf("SDOT[%d]", m.lane), 0x4f80e000|m.lane&1<<21|m.lane>>1<<11, sum, codes, m.input)
		return
	}
	m.threeRegisters("SMULL", 0x0e20c000, qTemp, codes, qInput)
	m.threeRegisters("SMULL2", 0x4e20c000, qConstant, codes, qInput)
	m.emit("VADDP V%d.H8, V%d.H8, V%[2]d.H8", qConstant, qTemp)
	m.twoRegisters("SADALP", 0x4e606800, sum, qTemp)
}

func (m *quantNEON) twoRegisters(name string, opcode int, dst, src vec) {
	m.emit("WORD $%#x // %s V%d = V%d", opcode|int(src)<<5|int(dst), name, dst, src)
}
