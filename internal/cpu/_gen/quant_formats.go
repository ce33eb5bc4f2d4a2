package main

import "strings"

// quantFormat is how a kernel unpacks one of the formats of package quant.
type quantFormat struct {
	name, symbol  string
	values, bytes int // in a block
	quantKind
	rowScale bool // the row starts with a float32, which goes in register 4

	// start begins a block, and hands over its steps and minima.
	start func(u *unpacker, put putScale)
	// codes returns the register with a word of a group's codes.
	codes func(u *unpacker, group, word int) vec
}

// putScale takes the step or the minimum of one of so many equal parts of a block.
type putScale func(part, parts int, isMinimum bool, x vec)

var quantFormats = []quantFormat{
	{
		name: "int8", symbol: "Int8", values: 32, bytes: 32, quantKind: quantKind{parts: 1, signed: true}, rowScale: true,
		start: func(_ *unpacker, put putScale) { put(0, 1, false, 4) }, codes: signedCodes(0),
	},
	{name: "q8_0", symbol: "Q80", values: 32, bytes: 34, quantKind: quantKind{parts: 1, signed: true}, start: startSmall, codes: signedCodes(2)},
	{name: "narrow q8_0", symbol: "NarrowQ80", values: 32, bytes: 34, quantKind: quantKind{parts: 1, bias: 64}, start: startSmall, codes: narrowCodes},
	{name: "q4_0", symbol: "Q40", values: 32, bytes: 18, quantKind: quantKind{parts: 1, bias: 8}, start: startSmall, codes: smallCodes},
	{name: "q4_1", symbol: "Q41", values: 32, bytes: 20, quantKind: quantKind{parts: 1, minima: 1}, start: startSmall, codes: smallCodes},
	{name: "q5_0", symbol: "Q50", values: 32, bytes: 22, quantKind: quantKind{parts: 1, bias: 16}, start: startSmall, codes: smallCodes},
	{name: "q5_1", symbol: "Q51", values: 32, bytes: 24, quantKind: quantKind{parts: 2, minima: 1}, start: startSmall, codes: smallCodes},
	{name: "q2_k", symbol: "Q2K", values: 256, bytes: 84, quantKind: quantKind{parts: 2, minima: -1}, start: startQ2K, codes: planes(pairs(16), nil)},
	{name: "q3_k", symbol: "Q3K", values: 256, bytes: 110, quantKind: quantKind{parts: 2, bias: 4}, start: startQ3K, codes: planes(pairs(32), singles(0))},
	{name: "q4_k", symbol: "Q4K", values: 256, bytes: 144, quantKind: quantKind{parts: 1, minima: -1}, start: startQ4K, codes: planes(nibbles(16), nil)},
	{
		name: "q5_k", symbol: "Q5K", values: 256, bytes: 176, quantKind: quantKind{parts: 2, minima: -1},
		start: func(u *unpacker, put putScale) {
			startQ4K(u, put)
			u.park(16, 2)
		},
		codes: planes(nibbles(48), singles(16)),
	},
	{
		name: "q6_k", symbol: "Q6K", values: 256, bytes: 210, quantKind: quantKind{parts: 2, bias: 32}, start: startQ6K,
		codes: planes(func(g int) (int, int, int) { return g/4*64 + g%2*32, g / 2 % 2 * 4, 4 }, pairs(128)),
	},
}

func signedCodes(offset int) func(*unpacker, int, int) vec {
	return func(u *unpacker, _, word int) vec {
		codes := u.word(qCode, offset+word/4*16, word%4)
		u.prepareSigned(codes)
		return codes
	}
}

// narrowCodes adds 64 to signed codes of 7 bits.
func narrowCodes(u *unpacker, _, word int) vec {
	u.bits(qCode, u.word(qCode, 2+word/4*16, word%4), 0, 7, 0)
	u.xor(qCode, qCode, u.splat(every[uint32](0x40404040)))
	return qCode
}

// The formats with blocks of 32 keep the nibbles of their fifth bits in these registers.
const evenFifths, oddFifths vec = 4, 5

func (f quantFormat) hasFifths() bool { return strings.HasPrefix(f.name, "q5") }

func startSmall(u *unpacker, put putScale) {
	if u.minima == 0 && !u.hasFifths() {
		u.loadHalves(qCode, 0)
		put(0, 1, false, qCode)
		return
	}
	words := 1
	if u.hasFifths() {
		words = 2
	}
	u.transpose(0, 0, words)
	u.widenHalf(qCode, 0, false)
	put(0, 1, false, qCode)
	if u.minima != 0 {
		u.widenHalf(qCode, 0, true)
		put(0, 1, true, qCode)
	}
	if !u.hasFifths() {
		return
	}
	if u.minima == 0 { // they straddle two words
		u.shiftRight32(0, 0, 16)
		u.shiftLeft32(1, 1, 16)
		u.or(1, 0, 1)
	}
	u.bits(evenFifths, 1, 0, 4, 0)
	u.bits(oddFifths, 1, 4, 4, 0)
}

func smallCodes(u *unpacker, _, word int) vec {
	u.bits(qCode, u.word(qCode, u.bytes-16, word%4), word/4*4, 4, 0)
	if u.hasFifths() { // multiplying moves each bit of a nibble to its own byte
		u.byteOf(qSpare, evenFifths+vec(word%2), word/2, 0x80008000)
		u.mul16(qSpare, qSpare, u.splat(every[uint32](0x02040810)))
		u.bits(qSpare, qSpare, 4, 1, 4)
		u.or(qCode, qCode, qSpare)
	}
	return qCode
}

// A plane says where some bits of a group's codes are: in 32 bytes from an offset, so many from a shift.
type plane func(group int) (offset, shift, count int)

func nibbles(at int) plane { return func(g int) (int, int, int) { return at + g/2*32, g % 2 * 4, 4 } }
func pairs(at int) plane   { return func(g int) (int, int, int) { return at + g/4*32, g % 4 * 2, 2 } }
func singles(at int) plane { return func(g int) (int, int, int) { return at, g, 1 } }

func planes(low, high plane) func(*unpacker, int, int) vec {
	return func(u *unpacker, group, word int) vec {
		offset, shift, below := low(group)
		u.bits(qCode, u.word(qCode, offset+word/4*16, word%4), shift, below, 0)
		if high != nil {
			offset, shift, count := high(group)
			u.bits(qSpare, u.word(qSpare, offset+word/4*16, word%4), shift, count, below)
			u.or(qCode, qCode, qSpare)
		}
		return qCode
	}
}

// putBytes hands over a factor times each byte of a word, as the parts from first on.
func putBytes(u *unpacker, put putScale, word, factor vec, first, parts int, isMinimum bool) {
	for i := range 4 {
		if u.minima == 0 { // such scales are signed
			u.byteOf(qCode, word, i, 0x00808080)
			u.shiftRightSigned32(qCode, qCode, 24)
		} else {
			u.byteOf(qCode, word, i, 0x80808000)
		}
		u.toFloat(qCode, qCode)
		u.fmul(qCode, qCode, factor)
		put(first+i, parts, isMinimum, qCode)
	}
}

func startQ2K(u *unpacker, put putScale) {
	const d vec = 4 // and dmin
	u.transpose(0, 68, 4)
	u.widenHalf(d, 3, false)
	u.widenHalf(d+1, 3, true)
	u.transpose(0, 0, 4)
	for i := range 8 {
		u.bits(qSpare, vec(i/2), i%2*4, 4, 0)
		putBytes(u, put, qSpare, d+vec(i%2), i/2*4, 16, i%2 == 1)
	}
}

func startQ3K(u *unpacker, put putScale) {
	const d, high vec = 4, 5
	u.loadHalves(d, 108)
	u.fmul(d, d, inRegister(u, u.splat(every[uint32](0x3e800000)))) // a quarter, as the 6 bits go to the top of a byte
	u.transpose(0, 92, 4)
	for i := range 4 {
		u.bits(qSpare, vec(1+i%2), i/2*4, 4, 2)
		u.bits(high, 3, 2*i, 2, 6)
		u.or(qSpare, qSpare, high)
		u.xor(qSpare, qSpare, u.splat(every[uint32](0x80808080)))
		putBytes(u, put, qSpare, d, 4*i, 16, false)
	}
	u.park(0, 2)
}

func startQ4K(u *unpacker, put putScale) {
	const d, high vec = 4, 5
	u.transpose(0, 0, 4)
	for i, isMinimum := range []bool{false, true} {
		u.widenHalf(d, 0, isMinimum)
		u.bits(qSpare, vec(1+i), 0, 6, 0)
		putBytes(u, put, qSpare, d, 0, 8, isMinimum)
		u.bits(qSpare, 3, 4*i, 4, 0)
		u.bits(high, vec(1+i), 6, 2, 4)
		u.or(qSpare, qSpare, high)
		putBytes(u, put, qSpare, d, 4, 8, isMinimum)
	}
}

func startQ6K(u *unpacker, put putScale) {
	const d vec = 4
	u.loadHalves(d, 208)
	u.transpose(0, 192, 4)
	for i := range 4 {
		putBytes(u, put, vec(i), d, 4*i, 16, false)
	}
	u.park(0, 8)
}
