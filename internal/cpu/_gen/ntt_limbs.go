package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The sizes of package ntt's Term and Pair, and of a slice.
const (
	nttTermBytes  = 40
	nttPairBytes  = 48
	nttSliceBytes = 24
)

// sumLoop emits the loops of dst[i] = a sum over a list, whose entries hold
// slices that are read from start on. It takes so many vectors at a time: open
// begins their sums, term adds one entry to each, and finish ends one.
func (m nttMachine) sumLoop(list string, entryBytes, vectors int, open func(i int, old operand.Mem), term func(entry operand.Mem, slice func(n int) operand.Mem), finish func(i int) reg.Register) {
	dst, position := operand.Mem{Base: m.base("dst")}, m.arg("start")
	fetch := func(at operand.Mem) operand.Mem { // the rows are too many, and their parts too short, for the hardware's prefetcher
		for line := 0; line < vectors*m.width; line += 64 {
			m.c.PREFETCHT1(at.Offset(fetchAhead + line))
		}
		return at
	}
	m.loop(m.length("dst"), vectors*m.lanes(), func() {
		for i := range vectors {
			open(i, dst.Offset(i*m.width))
		}
		fetch(dst)
		entry := operand.Mem{Base: m.base(list)}
		m.loop(m.length(list), 1, func() {
			term(entry, func(n int) operand.Mem {
				data := m.c.GP64()
				m.c.MOVQ(entry.Offset(n*nttSliceBytes), data)
				return fetch(operand.Mem{Base: data, Index: position, Scale: 8})
			})
			m.c.ADDQ(imm(entryBytes), entry.Base)
		})
		m.together(vectors, func(i int) { m.store(dst.Offset(i*m.width), finish(i)) })
		m.c.ADDQ(imm(vectors*m.width), dst.Base)
		m.c.ADDQ(imm(vectors*m.lanes()), position)
	})
}

// combine makes room for each term. If it is roomy it need not, and it also sums
// the quotients, and takes their multiple of p away once.
func (m nttMachine) combine() string {
	name := m.begin("Combine", "(dst []uint64, terms []Term, start int, constant uint64, c *constants)")
	defer m.end()
	m.loadModulus(modBound)
	vectors := max(1, m.width/8-4)
	sums := make([]reg.Register, vectors)
	quotients := make([]reg.Register, vectors)
	constant := m.spread(m.arg("constant"))
	m.sumLoop("terms", nttTermBytes, vectors, func(i int, _ operand.Mem) {
		sums[i] = m.load(constant)
		if m.roomy {
			quotients[i] = m.zero()
		}
	}, func(entry operand.Mem, slice func(int) operand.Mem) {
		x, t := slice(0), m.twiddleAt(entry.Offset(nttSliceBytes))
		if m.kind == modIFMA {
			short := m.shr(t.quotient(false), 12)
			t.quotient = func(bool) operand.Op { return short }
		}
		m.together(vectors, func(i int) {
			switch y := m.load(x.Offset(i * m.width)); {
			case m.roomy:
				m.emit("VPMADD52HUQ", t.quotient(false), y, quotients[i])
				m.emit("VPMADD52LUQ", t.w(false), y, sums[i])
			case m.kind == modIFMA:
				q := m.quotient(y, t.quotient)
				m.emit("VPMADD52LUQ", t.w(false), y, m.makeRoom(sums[i]))
				m.lessMultiple(sums[i], q)
			default:
				m.emit("VPADDQ", m.mul(y, t), m.makeRoom(sums[i]), sums[i])
			}
		})
	}, func(i int) reg.Register {
		if m.roomy {
			return m.reduce(m.lessMultiple(sums[i], quotients[i]))
		}
		return m.reduce(sums[i])
	})
	return name
}

// dot keeps whole products in a low and a high sum, and reduces once. A wide
// product's low half is summed in two 32-bit parts, which cannot overflow.
func (m nttMachine) dot() string {
	name := m.begin("Dot", "(dst []uint64, pairs []Pair, start int, keep uint64, c *constants)")
	defer m.end()
	m.loadModulus(modBound)
	vectors, low32, keep := 4, m.literal(1<<32-1), m.arg("keep")
	if !m.avx512() {
		vectors = 1
	}
	low := make([]reg.Register, vectors)
	middle := make([]reg.Register, vectors)
	high := make([]reg.Register, vectors)
	m.sumLoop("pairs", nttPairBytes, vectors, func(i int, old operand.Mem) {
		low[i], high[i] = m.zero(), m.zero()
		if m.kind == modWide {
			middle[i] = m.zero()
		}
		m.unlessZero(keep, func() { m.emit("VMOVUPS", old, low[i]) })
	}, func(_ operand.Mem, slice func(int) operand.Mem) {
		as, bs := slice(0), slice(1)
		for i := range vectors {
			a, b := m.load(as.Offset(i*m.width)), m.load(bs.Offset(i*m.width))
			if m.kind == modIFMA {
				m.emit("VPMADD52LUQ", a, b, low[i])
				m.emit("VPMADD52HUQ", a, b, high[i])
				continue
			}
			aHigh, bHigh, least := m.odd(a), m.odd(b), m.mul32(a, b)
			cross := m.add(m.add(m.mul32(a, bHigh), m.mul32(aHigh, b)), m.shr(least, 32))
			m.addTo(low[i], m.and(least, low32))
			m.addTo(middle[i], m.and(cross, low32))
			m.addTo(high[i], m.add(m.mul32(aHigh, bHigh), m.shr(cross, 32)))
		}
	}, func(i int) reg.Register {
		var carry reg.Register
		if m.kind == modIFMA {
			carry = m.shr(low[i], 52)
		} else {
			carry = m.shr(m.add(middle[i], m.shr(low[i], 32)), 32)
			low[i] = m.add(low[i], m.shl(middle[i], 32))
		}
		radix := modTwiddle{m.factorAt(m.constants.Offset(8*modRadix), 1), m.factorAt(m.constants.Offset(8*modRadixQuotient), 1)}
		upper := m.mul(m.add(high[i], carry), radix)
		return m.reduceProduct(m.below(m.clean(m.add(upper, m.mulUnit(low[i]))), m.constant(modBound)))
	})
	return name
}

func (m nttMachine) wraps() {
	m.begin("Wraps", "(dst []uint64, terms []Term, start int)")
	defer m.end()
	sums, half := make([]reg.Register, 4), m.literal(1<<56)
	m.sumLoop("terms", nttTermBytes, len(sums), func(i int, _ operand.Mem) { sums[i] = m.load(half) },
		func(entry operand.Mem, slice func(int) operand.Mem) {
			x := slice(0)
			reciprocal := m.broadcast(entry.Offset(nttSliceBytes))
			shift := m.broadcast(entry.Offset(nttSliceBytes + 8))
			for i, sum := range sums {
				m.addTo(sum, m.mul32(m.shr(m.op("VPSLLVQ", m.load(x.Offset(i*m.width)), shift), 34), reciprocal))
			}
		}, func(i int) reg.Register { return m.shr(sums[i], 57) })
}

// excess gathers the signs of x and of p-1-x. Memory bounds it, so AVX2 serves every tier.
func (m nttMachine) excess() {
	m.begin("Excess", "(x []uint64, most uint64) (signs uint32)")
	defer m.end()
	x := operand.Mem{Base: m.base("x")}
	most := m.spread(m.arg("most"))
	signs := m.zero()
	m.loop(m.length("x"), 4*m.lanes(), func() {
		for i := range 4 {
			y := m.load(x.Offset(i * m.width))
			m.emit("VPOR", m.op("VPOR", y, m.sub(most, y)), signs, signs)
		}
		m.c.ADDQ(imm(4*m.width), x.Base)
	})
	result := m.c.GP32()
	m.c.VMOVMSKPD(signs, result)
	m.c.Store(result, m.c.ReturnIndex(0))
}
