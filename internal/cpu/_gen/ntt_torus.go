package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// nttKeyRun is the number of adjacent coefficients in a prepared bootstrap key.
const nttKeyRun = 16

// product multiplies rows of digits by a key with so many columns. It sums
// whole products of even and of odd lanes, and does one Montgomery reduction.
func (m nttMachine) product(columns int) {
	m.begin(fmt.Sprint("Product", columns), "(dst, digits, key, ahead []uint32, n, rows int, c *constants)")
	defer m.end()
	m.loadModulus(modMontgomery)
	const runBytes = 4 * nttKeyRun
	dst := m.base("dst")
	digits := m.base("digits")
	key := m.base("key")
	ahead := m.base("ahead")
	stride := m.arg("n")
	m.c.SHLQ(operand.U8(2), stride)
	m.loop(m.arg("n"), nttKeyRun, func() {
		m.c.PREFETCHT1(operand.Mem{Base: ahead})
		m.c.ADDQ(imm(64), ahead)
		var next reg.Register
		for part := 0; part < runBytes; part += m.width {
			even, odd := make([]reg.Register, columns), make([]reg.Register, columns)
			for j := range even {
				even[j], odd[j] = m.zero(), m.zero()
			}
			row := m.copyOf(digits)
			next = m.copyOf(key)
			m.loop(m.arg("rows"), 1, func() {
				d := m.load(operand.Mem{Base: row, Disp: part})
				dOdd := m.odd(d)
				for j := range even {
					k := operand.Mem{Base: next, Disp: j*runBytes + part}
					m.emit("VPADDQ", m.mul32(d, k), even[j], even[j])
					m.emit("VPADDQ", m.mul32(dOdd, m.op("VMOVSHDUP", k)), odd[j], odd[j])
				}
				m.c.ADDQ(stride, row)
				m.c.ADDQ(imm(columns*runBytes), next)
			})
			cleared := func(sum reg.Register) reg.Register {
				return m.op("VPADDQ", sum, m.mul32(m.mul32(sum, m.constant(modMontgomery)), m.constant(modPrime)))
			}
			out := m.copyOf(dst)
			for j := range even {
				m.store(operand.Mem{Base: out, Disp: part}, m.highHalves(cleared(even[j]), cleared(odd[j])))
				m.c.ADDQ(stride, out)
			}
		}
		m.c.MOVQ(next, key)
		m.c.ADDQ(imm(runBytes), digits)
		m.c.ADDQ(imm(runBytes), dst)
	})
}

// digits decomposes the top 32 bits of X^-from·acc - acc + offset, in narrow's lanes.
func (m nttMachine) digits(narrow nttMachine) {
	m.begin("Digits", fmt.Sprintf("(dst []uint32, acc []%s, n, from, levels, baseBits int, offset uint64)", m.word()))
	defer m.end()
	c, size := m.c, uint8(m.size())
	var unzip func(x, y reg.Register) (low, high reg.Register)
	if size == 8 {
		unzip = narrow.shuffler(true)
	}
	dst := m.base("dst")
	acc := m.base("acc")
	n := m.arg("n")
	from := m.arg("from")
	offset := m.spread(m.arg("offset"))
	own, last, up := m.copyOf(acc), m.copyOf(n), narrow.spread(m.arg("baseBits"))
	down := narrow.sub(narrow.literal(32), up)
	c.DECQ(last)
	difference := func() reg.Register {
		index, sign := m.copyOf(from), m.copyOf(from)
		c.ANDQ(last, index)
		c.ANDQ(n, sign)
		c.NEGQ(sign)
		c.SARQ(operand.U8(63), sign)
		negate := m.spread(sign)
		rotated := m.sub(m.op(m.bitwise("VPXOR"), negate, operand.Mem{Base: acc, Index: index, Scale: size}), negate)
		x := m.add(rotated, m.sub(offset, operand.Mem{Base: own}))
		c.ADDQ(imm(m.lanes()), from)
		c.ADDQ(imm(m.width), own)
		return x
	}
	m.loop(m.copyOf(n), narrow.lanes(), func() {
		x := difference()
		if size == 8 {
			_, x = unzip(x, difference())
		}
		row := m.copyOf(dst)
		m.loop(m.arg("levels"), 1, func() {
			m.store(operand.Mem{Base: row}, m.op("VPSRLVD", x, down))
			m.emit("VPSLLVD", up, x, x)
			c.LEAQ(operand.Mem{Base: row, Index: n, Scale: 4}, row)
		})
		c.ADDQ(imm(m.width), dst)
	})
}

// lift adds to acc the integers that residues stand for. Each entry of crt is a
// cofactor and a reciprocal, and wrap is minus the primes' product.
func (m nttMachine) lift() {
	m.begin("Lift", fmt.Sprintf("(acc []%s, residues []uint32, stride int, crt []Factor, wrap *Factor)", m.word()))
	defer m.end()
	acc := m.base("acc")
	residues := m.base("residues")
	stride := m.arg("stride")
	half := m.literal(1 << 23)
	wrap, vectors := m.arg("wrap"), m.width/16
	times := func(y, w reg.Register) reg.Register {
		if m.size() == 4 {
			return m.op("VPMULLD", y, w)
		}
		return m.mul32(y, w)
	}
	m.loop(m.length("acc"), vectors*m.lanes(), func() {
		sums := make([]reg.Register, vectors)
		upper := make([]reg.Register, vectors)
		fractions := make([]reg.Register, vectors)
		for i := range sums {
			sums[i], fractions[i] = m.load(operand.Mem{Base: acc, Disp: i * m.width}), m.load(half)
			if m.size() == 8 {
				upper[i] = m.zero()
			}
		}
		addProducts := func(at reg.Register, y func(i int) reg.Register) {
			w := m.broadcast(operand.Mem{Base: at})
			var high reg.Register
			if m.size() == 8 {
				high = m.odd(w)
			}
			for i := range sums {
				y := y(i)
				m.addTo(sums[i], times(y, w))
				if m.size() == 8 {
					m.addTo(upper[i], times(y, high))
				}
			}
		}
		row, entry := m.copyOf(residues), m.base("crt")
		m.loop(m.length("crt"), 1, func() {
			reciprocal := m.broadcast(operand.Mem{Base: entry, Disp: 8})
			addProducts(entry, func(i int) reg.Register {
				y := m.op(map[int]string{4: "VMOVUPS", 8: "VPMOVZXDQ"}[m.size()], operand.Mem{Base: row, Disp: 4 * i * m.lanes()})
				m.addTo(fractions[i], times(m.shr(y, 16), reciprocal))
				return y
			})
			m.c.LEAQ(operand.Mem{Base: row, Index: stride, Scale: 4}, row)
			m.c.ADDQ(imm(16), entry)
		})
		addProducts(wrap, func(i int) reg.Register { return m.shr(fractions[i], 24) })
		for i, sum := range sums {
			if m.size() == 8 {
				sum = m.add(sum, m.shl(upper[i], 32))
			}
			m.store(operand.Mem{Base: acc, Disp: i * m.width}, sum)
		}
		m.c.ADDQ(imm(vectors*m.width), acc)
		m.c.ADDQ(imm(4*vectors*m.lanes()), residues)
	})
}

// round takes two primes. Each entry of crt is -1/p, and p.
func (m nttMachine) round() {
	m.begin("Round", "(acc, residues []uint32, stride int, crt []Factor)")
	defer m.end()
	acc := m.base("acc")
	residues := m.base("residues")
	stride := m.arg("stride")
	crt, one := operand.Mem{Base: m.base("crt")}, m.literal(1)
	var factors, primes, doubles [2]reg.Register
	for j := range primes {
		factors[j], primes[j] = m.broadcast(crt.Offset(16*j)), m.broadcast(crt.Offset(16*j+8))
		doubles[j] = m.add(primes[j], primes[j])
	}
	m.loop(m.length("acc"), m.lanes(), func() {
		sum := m.add(one, operand.Mem{Base: acc})
		for j, at := range []operand.Mem{{Base: residues}, {Base: residues, Index: stride, Scale: 4}} {
			m.addTo(sum, m.op("VPMULLD", m.below(m.below(m.load(at), doubles[j]), primes[j]), factors[j]))
		}
		m.store(operand.Mem{Base: acc}, sum)
		m.c.ADDQ(imm(m.width), acc)
		m.c.ADDQ(imm(m.width), residues)
	})
}

// addRows adds multiples of rows to dst, four vectors at a time and then one.
func (m nttMachine) addRows() {
	m.begin("AddRows", fmt.Sprintf("(dst, rows, weights []%s, stride int)", m.word()))
	defer m.end()
	dst := m.base("dst")
	rows := m.base("rows")
	stride := m.arg("stride")
	left := m.length("dst")
	for _, vectors := range []int{4, 1} {
		start, done := m.label(), m.label()
		m.c.Label(start)
		m.c.CMPQ(left, imm(vectors*m.lanes()))
		m.c.JL(operand.LabelRef(done))
		sums := make([]reg.Register, vectors)
		for i := range sums {
			sums[i] = m.load(operand.Mem{Base: dst, Disp: i * m.width})
		}
		row, weight := m.copyOf(rows), m.base("weights")
		m.loop(m.length("weights"), 1, func() {
			w := m.heldAt(operand.Mem{Base: weight})
			for i, sum := range sums {
				m.addTo(sum, m.mulLow(m.load(operand.Mem{Base: row, Disp: i * m.width}), w))
			}
			m.c.LEAQ(operand.Mem{Base: row, Index: stride, Scale: uint8(m.size())}, row)
			m.c.ADDQ(imm(m.size()), weight)
		})
		for i, sum := range sums {
			m.store(operand.Mem{Base: dst, Disp: i * m.width}, sum)
		}
		m.c.ADDQ(imm(vectors*m.width), dst)
		m.c.ADDQ(imm(vectors*m.width), rows)
		m.c.SUBQ(imm(vectors*m.lanes()), left)
		m.c.JMP(operand.LabelRef(start))
		m.c.Label(done)
	}
}

// prefetch asks for data in the second-level cache.
func (m nttMachine) prefetch() {
	m.begin("Prefetch", "(data []byte)")
	defer m.end()
	at := m.base("data")
	m.loop(m.length("data"), 64, func() {
		m.c.PREFETCHT1(operand.Mem{Base: at})
		m.c.ADDQ(imm(64), at)
	})
}
