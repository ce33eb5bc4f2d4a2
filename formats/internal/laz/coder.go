package laz

import (
	"encoding/binary"
	"math/bits"
)

// coder is the arithmetic decoder. Its zero value has no input.
type coder struct {
	input         []byte
	read          int // past len(input) if the data has run out
	value, length uint32
}

func newCoder(input []byte) coder {
	c := coder{input: input, length: 1<<32 - 1}
	c.value, c.read = c.peekAtEnd(), 4
	return c
}

// peekAtEnd returns the next four bytes, with zeros for those that the input lacks.
func (c *coder) peekAtEnd() uint32 {
	var next [4]byte
	copy(next[:], c.input[min(c.read, len(c.input)):])
	return binary.BigEndian.Uint32(next[:])
}

// narrow keeps the part of the interval from low up to high, and takes in
// bytes until its length has more than 24 bits. How many is hard to predict, so it does not branch.
func (c *coder) narrow(low, high uint32) {
	var next uint32
	if c.read+4 <= len(c.input) {
		next = binary.BigEndian.Uint32(c.input[c.read:])
	} else {
		next = c.peekAtEnd()
	}
	shift := uint(bits.LeadingZeros32(high-low)) & 24
	c.value = uint32((uint64(c.value-low)<<32 | uint64(next)) << shift >> 32)
	c.length, c.read = (high-low)<<shift, c.read+int(shift/8)
}

// raw reads 1 to 32 bits that were stored without a model.
func (c *coder) raw(n int) uint32 {
	if n > 19 {
		low := c.raw(16)
		return low | c.raw(n-16)<<16
	}
	unit := c.length >> n
	v := min(c.value/unit, 1<<n-1)
	c.narrow(v*unit, (v+1)*unit)
	return v
}

// Each model below starts from its zero value. Its probabilities follow the
// counts of what it has decoded, refreshed at growing intervals.

type bitModel struct{ zeros, total, chance, interval, wait uint32 }

func (m *bitModel) decode(c *coder) (bit int32) {
	if cut := m.cut(c.length); c.value < cut {
		m.zeros++
		c.narrow(0, cut)
	} else {
		bit = 1
		c.narrow(cut, c.length)
	}
	m.wait--
	if m.wait == 0 {
		m.adapt()
	}
	return bit
}

// cut returns the share of an interval that stands for 0.
func (m *bitModel) cut(length uint32) uint32 {
	if m.total == 0 {
		*m = bitModel{zeros: 1, total: 2, chance: 1 << (bitPrecision - 1), interval: 4, wait: 4}
	}
	return m.chance * (length >> bitPrecision)
}

func (m *bitModel) adapt() {
	m.total += m.interval
	if m.total > 1<<bitPrecision {
		m.zeros = (m.zeros + 1) / 2
		m.total = max((m.total+1)/2, m.zeros+1)
	}
	m.chance = m.zeros * (1 << 31 / m.total) >> (31 - bitPrecision)
	m.interval = min(5*m.interval/4, 64)
	m.wait = m.interval
}

const bitPrecision, symbolPrecision = 13, 15

type symbolModel struct {
	counts                []uint16
	starts                []uint16 // of each symbol's share, and of none after the last
	firsts                []uint16 // the symbol at each place that is a multiple of 1<<coarseness
	coarseness            uint8
	total, interval, wait uint32
}

// decode returns a symbol below n, which is the same in every call.
func (m *symbolModel) decode(c *coder, n int) int {
	if m.counts == nil {
		m.start(n, 1<<min(bits.Len(uint(n))+1, 8))
	}
	unit := c.length >> symbolPrecision
	place, starts := uint16(min(c.value/unit, 1<<symbolPrecision-1)), m.starts
	symbol := int(m.firsts[place>>(m.coarseness&15)])
	symbol += flag(starts[symbol+1] <= place)
	for starts[symbol+1] <= place {
		symbol++
	}
	high := uint32(starts[symbol+1]) * unit
	if symbol+1 == n {
		high = c.length
	}
	c.narrow(uint32(starts[symbol])*unit, high)
	m.counts[symbol]++
	m.wait--
	if m.wait == 0 {
		m.adapt()
	}
	return symbol
}

func (m *symbolModel) adapt() {
	m.total += m.interval
	m.refresh()
	m.interval = min(5*m.interval/4, uint32(8*(len(m.counts)+6)))
	m.wait = m.interval
}

func (m *symbolModel) byte(c *coder) byte { return byte(m.decode(c, 256)) }

// start makes a model of n symbols. firsts is a power of two, or 0 for encoding, which needs no search.
func (m *symbolModel) start(n, firsts int) {
	all := make([]uint16, 2*n+1+firsts)
	*m = symbolModel{
		counts: all[:n], starts: all[n : 2*n+1], firsts: all[2*n+1:], coarseness: uint8(symbolPrecision + 1 - bits.Len(uint(firsts))),
		total: uint32(n), interval: uint32(n+6) / 2, wait: uint32(n+6) / 2,
	}
	m.starts[n] = 1 << symbolPrecision
	for i := range m.counts {
		m.counts[i] = 1
	}
	m.refresh()
}

func (m *symbolModel) refresh() {
	if m.total > 1<<symbolPrecision {
		m.total = 0
		for i, count := range m.counts {
			m.counts[i] = (count + 1) / 2
			m.total += uint32(m.counts[i])
		}
	}
	scale, sum := 1<<31/m.total, uint32(0)
	starts, firsts, coarseness := m.starts, m.firsts, m.coarseness&15
	clear(firsts)
	for i, count := range m.counts {
		start := scale * sum >> (31 - symbolPrecision)
		starts[i], sum = uint16(start), sum+uint32(count)
		if at := int(start+1<<coarseness-1) >> coarseness; at < len(firsts) {
			firsts[at] = uint16(i)
		}
	}
	symbol := uint16(0)
	for i, first := range firsts {
		symbol = max(symbol, first)
		firsts[i] = symbol
	}
}

// residualModel decodes the difference between an integer and its prediction:
// first how many bits it needs, under a context, and then those bits.
type residualModel struct {
	widths [22]symbolModel
	small  bitModel
	leads  [32]symbolModel // the leading bits, at most 8, for each width
	width  int             // of the last residual
}

// decode returns the residual of an integer of the given number of bits. The sum
// with the prediction wraps round.
func (m *residualModel) decode(c *coder, size, context int) int32 {
	k := m.widths[context].decode(c, size+1)
	switch m.width = k; k {
	case 0:
		return m.small.decode(c)
	case 32:
		return -1 << 31
	}
	v := uint32(m.leads[k].decode(c, 1<<min(k, 8)))
	if k > 8 {
		v = v<<(k-8) | c.raw(k-8)
	}
	negative := 1 - v>>((k-1)&31) // the lower half stands for those
	return int32(v - negative<<(k&31) + 1)
}

// add16 applies a residual to the little-endian number at the start of b.
func (m *residualModel) add16(c *coder, b []byte, context int) {
	le.PutUint16(b, le.Uint16(b)+uint16(m.decode(c, 16, context)))
}

// add32 is add16 for 32 bits.
func (m *residualModel) add32(c *coder, b []byte, context int) {
	le.PutUint32(b, le.Uint32(b)+uint32(m.decode(c, 32, context)))
}
