package main

import "fmt"

// quantNEON is the quantMachine for arm64, with or without the dot product
// extension. Its products take signed bytes, which all biased codes also are.
type quantNEON struct {
	*neon
	hasDot bool
	pool   constantPool
	data   []string // directives that must follow the function
}

func (m *quantNEON) splat(word func(int) uint32) vec { return m.pool.register(m, true, word) }
func (*quantNEON) lend([]vec)                        {}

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

func (m *quantNEON) gather(dst vec, offset func(int) int) { m.load(dst, qWeights, offset(0)) }

func (m *quantNEON) halves(dst vec, offset func(int) int) {
	m.emit("ADD $%d, R%d, R14", offset(0), qWeights)
	m.emit("VLD1R (R14), [V%d.H4]", dst)
	m.twoRegisters("FCVTL", 0x0e217800, dst, dst)
}

func (m *quantNEON) shuffle(dst, src, indices vec) {
	m.emit("VTBL V%d.B16, [V%d.B16], V%d.B16", indices, src, dst)
}

func (m *quantNEON) pick(dst, src vec, from func(int) int) {
	if from(0) == from(3) {
		m.emit("VDUP V%d.S[%d], V%d.S4", src, from(0), dst)
		return
	}
	m.shuffle(dst, src, m.splat(func(lane int) uint32 { return 0x03020100 + 0x04040404*uint32(from(lane)) }))
}

// A vector holds one group, so every lane has the same count.
func (m *quantNEON) shiftRightEach(dst, src vec, count func(int) int) {
	if n := count(0); n > 0 {
		m.emit("VUSHR $%d, V%d.S4, V%d.S4", n, src, dst)
	} else if dst != src {
		m.copy(dst, src)
	}
}

func (m *quantNEON) and(dst, a, b vec)    { m.emit("VAND V%d.B16, V%d.B16, V%d.B16", b, a, dst) }
func (m *quantNEON) toFloat(dst, src vec) { m.twoRegisters("SCVTF", 0x4e21d800, dst, src) }
func (*quantNEON) signedBias() int        { return 0 }
func (*quantNEON) prepareSigned(vec)      {}

func (m *quantNEON) interleave64(low, high, a, b vec) {
	m.emit("VZIP1 V%d.D2, V%d.D2, V%d.D2", b, a, low)
	m.emit("VZIP2 V%d.D2, V%d.D2, V%d.D2", b, a, high)
}

func (m *quantNEON) fmaFrom(acc, a vec, base gpr, disp int) {
	m.load(qInput, base, disp)
	m.fma(acc, a, qInput)
}

func (m *quantNEON) dot(base gpr, disp int, _, corrected bool) {
	startSum(m, base, disp+32, corrected)
	m.addProducts(qSum, qLow, base, disp)
	m.addProducts(qSum, qHigh, base, disp+16)
}

func (m *quantNEON) addProducts(acc, codes vec, base gpr, disp int) {
	const activations = qInput
	m.load(activations, base, disp)
	if m.hasDot {
		m.threeRegisters("SDOT", 0x4e809400, acc, codes, activations)
		return
	}
	m.threeRegisters("SMULL", 0x0e20c000, qTemp, codes, activations)
	m.threeRegisters("SMULL2", 0x4e20c000, activations, codes, activations)
	m.emit("VADDP V%d.H8, V%d.H8, V%[2]d.H8", activations, qTemp)
	m.twoRegisters("SADALP", 0x4e606800, acc, qTemp)
}

func (m *quantNEON) storeSum(base gpr, src vec) {
	for range 2 {
		m.threeRegisters("FADDP", 0x6e20d400, src, src, src)
	}
	m.emit("FMOVS F%d, (R%d)", src, base)
}

func (m *quantNEON) twoRegisters(name string, opcode int, dst, src vec) {
	m.emit("WORD $%#x // %s V%d = V%d", opcode|int(src)<<5|int(dst), name, dst, src)
}
