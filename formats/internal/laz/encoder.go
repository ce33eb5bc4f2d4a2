package laz

import (
	"encoding/binary"
	"math"
	"math/bits"
	"sync"
)

// encoder is the arithmetic encoder.
type encoder struct {
	// low is the start of the interval in its lower half, and the last four bytes of
	// output in its upper half, where they absorb nearly every carry. It belongs at output[at:].
	low    uint64
	length uint32
	at     int
	output []byte // its first four bytes are not part of the stream
}

// encoders recycles their outputs.
var encoders = sync.Pool{New: func() any { return new(encoder) }}

func newEncoder() *encoder {
	e := encoders.Get().(*encoder)
	*e = encoder{length: 1<<32 - 1, output: e.output}
	return e
}

// narrow keeps the part of the interval from low up to high.
func (e *encoder) narrow(low, high uint32) {
	e.prepare(low)
	e.advance(low, high)
}

// prepare and advance are the halves of narrow, each small enough to be inlined.
func (e *encoder) prepare(low uint32) {
	if e.low > ^uint64(low) || e.at+8 > len(e.output) {
		e.carryAndGrow(low)
	}
}

func (e *encoder) advance(low, high uint32) {
	sum, shift := e.low+uint64(low), uint(bits.LeadingZeros32(high-low))&24
	binary.BigEndian.PutUint64(e.output[e.at:], sum)
	e.low, e.length, e.at = sum<<shift, (high-low)<<shift, e.at+int(shift/8)
}

//go:noinline
func (e *encoder) carryAndGrow(low uint32) {
	for i, carry := e.at-1, e.low > ^uint64(low); carry; i-- {
		e.output[i]++
		carry = e.output[i] == 0
	}
	if e.at+8 > len(e.output) {
		e.output = append(e.output, make([]byte, 4096+len(e.output))...)
	}
}

// finish returns the stream, whose last bytes are the start of the interval.
func (e *encoder) finish() []byte {
	e.narrow(0, e.length)
	return e.output[4 : e.at+8]
}

// raw stores the lowest 1 to 32 bits of v without a model.
func (e *encoder) raw(n int, v uint32) {
	if n > 19 {
		e.raw(16, v)
		n, v = n-16, v>>16
	}
	unit := e.length >> (n & 31)
	v &= 1<<(n&31) - 1
	e.narrow(v*unit, (v+1)*unit)
}

func (m *bitModel) encode(e *encoder, bit int32) {
	cut := m.cut(e.length)
	low, high := uint32(0), cut
	if bit != 0 {
		low, high = cut, e.length
	}
	e.narrow(low, high)
	m.zeros += uint32(1 - bit)
	m.wait--
	if m.wait == 0 {
		m.adapt()
	}
}

func (m *symbolModel) encode(e *encoder, n, symbol int) {
	if m.counts == nil {
		m.start(n, 0)
	}
	unit := e.length >> symbolPrecision
	low, high := uint32(m.starts[symbol])*unit, uint32(m.starts[symbol+1])*unit
	if symbol+1 == n {
		high = e.length
	}
	e.prepare(low)
	e.advance(low, high)
	m.counts[symbol]++
	m.wait--
	if m.wait == 0 {
		m.adapt()
	}
}

func (m *symbolModel) encodeByte(e *encoder, b byte) { m.encode(e, 256, int(b)) }

// encode stores a residual that fits a signed integer of size bits.
func (m *residualModel) encode(e *encoder, size, context int, residual int32) {
	less := residual - 1
	k := bits.Len32(uint32(less ^ less>>31))
	if residual == math.MinInt32 {
		k = 32
	}
	m.width = k
	m.widths[context].encode(e, size+1, k)
	v := uint32(less) & (1<<(k&31) - 1)
	switch {
	case k == 0:
		m.small.encode(e, residual)
	case k <= 8:
		m.leads[k].encode(e, 1<<k, int(v))
	case k < 32:
		m.leads[k].encode(e, 256, int(v>>(k-8)))
		e.raw(k-8, v)
	}
}

// encode16 stores the step between the little-endian numbers at the starts of last and next.
func (m *residualModel) encode16(e *encoder, last, next []byte, context int) {
	m.encode(e, 16, context, int32(int16(le.Uint16(next)-le.Uint16(last))))
}

// encode32 is encode16 for 32 bits.
func (m *residualModel) encode32(e *encoder, last, next []byte, context int) {
	m.encode(e, 32, context, int32(le.Uint32(next)-le.Uint32(last)))
}
