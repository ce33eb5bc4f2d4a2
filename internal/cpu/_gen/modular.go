package main

import (
	"bytes"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// modKind is a way to multiply modulo a prime p in vector lanes. Each takes any
// word times a factor with Shoup's quotient to a product below its bound.
type modKind string

const (
	// modIFMA has p < 2^50 and the bound 2p. Only the low 52 bits of a lane
	// count, since the multiplier reads no others.
	modIFMA modKind = "IFMA"
	// modWide has p < 2^61. Its quotient lacks one partial product, so its bound is 4p.
	modWide modKind = "Wide"
	// modNarrow has 32-bit lanes. Its products are below 2p.
	modNarrow modKind = "Narrow"
)

// The places in package ntt's constants.
const (
	modPrime = iota
	modBound
	modNegated      // -p
	modLow52        // 2^52 - 1
	modBit51        // 2^51
	modUnitQuotient // Shoup's quotient of 1
	modRadix        // 2^52 or 2^64, modulo p
	modRadixQuotient
	modMontgomery // -1/p modulo 2^32
)

// modMachine emits modular arithmetic on avo's virtual registers.
type modMachine struct {
	c     *build.Context
	decls *bytes.Buffer
	tier  string
	width int // bytes in a vector
	kind  modKind
	// roomy says that p is so small that a forward transform reduces nothing.
	roomy bool

	queue     *[]func() // collects instructions, inside together
	constants operand.Mem
	held      map[int]reg.Register // the constants that are in registers
	pHigh     reg.Register
	evens     reg.Register // a mask of the even 32-bit lanes
	labels    int
}

// modFactor gives a vector, or with high its odd 32-bit words in the even places.
type modFactor func(high bool) operand.Op

// modRepeated is so many bytes of memory that fill a vector. An instruction whose
// lanes have that size reads it for free, where a broadcast takes a vector unit.
type modRepeated struct {
	operand.Mem
	size int
}

// modTwiddle is a factor below p, and Shoup's quotient of it.
type modTwiddle struct{ w, quotient modFactor }

func (m *modMachine) avx512() bool { return m.width == 64 }
func (m *modMachine) lanes() int   { return m.width / m.size() }
func (m *modMachine) word() string { return fmt.Sprint("uint", 8*m.size()) }

func (m *modMachine) size() int {
	if m.kind == modNarrow {
		return 4
	}
	return 8
}

// sized ends an instruction's name with the letter of the lane size.
func (m *modMachine) sized(name string) string {
	return name + map[int]string{4: "D", 8: "Q"}[m.size()]
}

// bitwise is sized for the instructions that have no size before AVX-512.
func (m *modMachine) bitwise(name string) string {
	if m.avx512() {
		return name + "Q"
	}
	return name
}

// emit takes operands in Go's order.
func (m *modMachine) emit(name string, operands ...operand.Op) {
	args := make([]reflect.Value, len(operands))
	for i, o := range operands {
		if r, ok := o.(modRepeated); ok && name == "VPMULLD" && r.size == 8 {
			o = m.repeat(r.Mem, r.size)
		} else if ok {
			o, name = r.Mem, name+"_BCST"
		}
		args[i] = reflect.ValueOf(o)
	}
	m.do(func() { reflect.ValueOf(m.c).MethodByName(name).Call(args) })
}

func (m *modMachine) do(call func()) {
	if m.queue == nil {
		call()
		return
	}
	*m.queue = append(*m.queue, call)
}

// together emits n independent bodies, and interleaves as many at a time as
// there are registers for.
func (m *modMachine) together(n int, body func(i int)) {
	ways := 4
	if !m.avx512() {
		ways = 8 / m.size()
	}
	for first := 0; first < n; first += ways {
		queues, longest := make([][]func(), min(ways, n-first)), 0
		for i := range queues {
			m.queue = &queues[i]
			body(first + i)
			longest = max(longest, len(queues[i]))
		}
		m.queue = nil
		for step := range longest {
			for _, q := range queues {
				if step < len(q) {
					q[step]()
				}
			}
		}
	}
}

func (m *modMachine) vector() reg.VecVirtual {
	if m.avx512() {
		return m.c.ZMM()
	}
	return m.c.YMM()
}

// op returns a new register with an instruction's result. Its sources are in Intel's order.
func (m *modMachine) op(name string, sources ...operand.Op) reg.Register {
	dst := m.vector()
	slices.Reverse(sources)
	m.emit(name, append(sources, dst)...)
	return dst
}

func (m *modMachine) load(at operand.Op) reg.Register      { return m.op("VMOVUPS", at) }
func (m *modMachine) store(at operand.Mem, x reg.Register) { m.emit("VMOVUPS", x, at) }
func (m *modMachine) add(x, y operand.Op) reg.Register     { return m.op(m.sized("VPADD"), x, y) }
func (m *modMachine) sub(x, y operand.Op) reg.Register     { return m.op(m.sized("VPSUB"), x, y) }
func (m *modMachine) and(x, y operand.Op) reg.Register     { return m.op(m.bitwise("VPAND"), x, y) }
func (m *modMachine) mul32(x, y operand.Op) reg.Register   { return m.op("VPMULUDQ", x, y) }
func (m *modMachine) odd(x reg.Register) reg.Register      { return m.op("VPSHUFD", x, operand.U8(0xf5)) }
func (m *modMachine) addTo(sum, x reg.Register)            { m.emit(m.sized("VPADD"), x, sum, sum) }

func (m *modMachine) shr(x operand.Op, n int) reg.Register {
	return m.op(m.sized("VPSRL"), x, operand.U8(n))
}

func (m *modMachine) shl(x operand.Op, n int) reg.Register {
	return m.op(m.sized("VPSLL"), x, operand.U8(n))
}

func (m *modMachine) zero() reg.Register {
	x := m.vector()
	m.do(func() { // avo knows that x^x reads nothing only in the forms before AVX-512
		inputs := []operand.Op{x, x}
		m.c.Instruction(&ir.Instruction{
			Opcode: m.bitwise("VPXOR"), Operands: append(inputs, x), Inputs: inputs, Outputs: inputs[:1], CancellingInputs: true,
		})
	})
	return x
}

// repeat fills a vector with copies of so many bytes.
func (m *modMachine) repeat(at operand.Mem, size int) reg.Register {
	switch {
	case size == m.width:
		return m.load(at)
	case size == 16 && !m.avx512():
		return m.op("VBROADCASTF128", at)
	}
	return m.op(map[int]string{4: "VBROADCASTSS", 8: "VBROADCASTSD", 16: "VBROADCASTF32X4", 32: "VBROADCASTF64X4"}[size], at)
}

func (m *modMachine) broadcast(at operand.Mem) reg.Register { return m.repeat(at, m.size()) }

// spread fills the lanes with the low bits of a general register.
func (m *modMachine) spread(r reg.Register) reg.Register {
	x := m.c.XMM()
	m.emit("VMOVQ", r, x)
	return m.op(m.sized("VPBROADCAST"), x)
}

func (m *modMachine) literal(k uint64) reg.Register {
	r := m.c.GP64()
	m.emit("MOVQ", operand.U64(k), r)
	return m.spread(r)
}

// factorAt repeats so many words from memory. It reads them at each use, and may
// read 4 bytes beyond them.
func (m *modMachine) factorAt(at operand.Mem, words int) modFactor {
	size := words * m.size()
	var same reg.Register
	return func(high bool) operand.Op {
		from := at
		if high && size > 4 {
			from = at.Offset(4)
		}
		switch {
		case size == m.width && high:
			return m.op("VMOVSHDUP", at)
		case size == m.width:
			return at
		case size <= 8 && m.avx512():
			return modRepeated{from, size}
		case size > 4:
			return m.repeat(from, size)
		case same == nil:
			same = m.repeat(at, size)
		}
		return same
	}
}

// heldAt loads one word, for several uses.
func (m *modMachine) heldAt(at operand.Mem) modFactor {
	halves := map[bool]reg.Register{false: m.broadcast(at)}
	if m.kind == modWide {
		halves[true] = m.repeat(at.Offset(4), 4)
	}
	return func(high bool) operand.Op { return halves[high] }
}

// twiddleAt loads a factor and its quotient from adjacent 64-bit words.
func (m *modMachine) twiddleAt(at operand.Mem) modTwiddle {
	return modTwiddle{m.heldAt(at), m.heldAt(at.Offset(8))}
}

// modOpaque hides package ntt's types from avo, which needs only the arguments' sizes.
var modOpaque = strings.NewReplacer("constants", "struct{}", "Factor", "struct{}", "Term", "struct{}", "Pair", "struct{}")

// begin opens a function, and returns its name.
func (m *modMachine) begin(name, signature string) string {
	if m.roomy && m.kind == modIFMA {
		name = "Roomy" + name
	}
	name = m.tier + string(m.kind) + name
	declare(m.decls, name, signature)
	m.c.Function(name)
	m.c.Attributes(attr.NOSPLIT)
	m.c.SignatureExpr("func" + modOpaque.Replace(signature))
	m.held, m.labels = map[int]reg.Register{}, 0
	return name
}

func (m *modMachine) end() {
	m.c.VZEROUPPER()
	m.c.RET()
}

func (m *modMachine) arg(name string) reg.Register { return m.c.Load(m.c.Param(name), m.c.GP64()) }

func (m *modMachine) base(name string) reg.Register {
	return m.c.Load(m.c.Param(name).Base(), m.c.GP64())
}

func (m *modMachine) length(name string) reg.Register {
	return m.c.Load(m.c.Param(name).Len(), m.c.GP64())
}

func (m *modMachine) copyOf(r reg.Register) reg.Register {
	dst := m.c.GP64()
	m.c.MOVQ(r, dst)
	return dst
}

func (m *modMachine) label() string {
	m.labels++
	return fmt.Sprint("at", m.labels)
}

// loop emits: for { body(); if n -= step; n <= 0 { break } }.
func (m *modMachine) loop(n reg.Register, step int, body func()) {
	start := m.label()
	m.c.Label(start)
	body()
	m.c.SUBQ(imm(step), n)
	m.c.JG(operand.LabelRef(start))
}

// unlessZero emits: if r != 0 { body() }.
func (m *modMachine) unlessZero(r reg.Register, body func()) {
	skip := m.label()
	m.c.TESTQ(r, r)
	m.c.JZ(operand.LabelRef(skip))
	body()
	m.c.Label(skip)
}

// loadModulus reads the argument c, and keeps in registers what products need and more.
func (m *modMachine) loadModulus(more ...int) {
	m.constants = operand.Mem{Base: m.arg("c")}
	if m.kind == modIFMA {
		more = []int{modBound, modNegated, modLow52, modBit51}
	}
	for _, place := range append(more, modPrime) {
		m.held[place] = m.constant(place)
	}
	switch {
	case m.kind == modWide && !m.avx512():
		m.pHigh = m.odd(m.held[modPrime])
	case m.kind == modNarrow && m.avx512():
		bits := m.c.GP32()
		m.evens = m.c.K()
		m.c.MOVL(operand.U32(0x5555), bits)
		m.c.KMOVW(bits, m.evens)
	}
}

func (m *modMachine) constant(place int) reg.Register {
	if r := m.held[place]; r != nil {
		return r
	}
	return m.broadcast(m.constants.Offset(8 * place))
}

// highHalves gathers the high halves of the products of even and of odd lanes. It overwrites odd.
func (m *modMachine) highHalves(even, odd reg.Register) reg.Register {
	if !m.avx512() {
		return m.op("VPBLENDD", m.odd(even), odd, operand.U8(0xaa))
	}
	m.emit("VPSHUFD", operand.U8(0xf5), even, m.evens, odd)
	return odd
}

// mulLow returns the low half of x·w.
func (m *modMachine) mulLow(x reg.Register, w modFactor) reg.Register {
	if m.avx512() || m.kind == modNarrow {
		return m.op(m.sized("VPMULL"), x, w(false))
	}
	low := w(false)
	return m.add(m.shl(m.add(m.mul32(m.odd(x), low), m.mul32(x, w(true))), 32), m.mul32(x, low))
}

// quotient estimates y·w/p from below.
func (m *modMachine) quotient(y reg.Register, of modFactor) reg.Register {
	switch m.kind {
	case modIFMA:
		q := m.zero()
		m.emit("VPMADD52HUQ", of(false), y, q)
		return q
	case modNarrow:
		return m.highHalves(m.mul32(y, of(false)), m.mul32(m.odd(y), of(true)))
	}
	yHigh, high := m.odd(y), of(true)
	q := m.add(m.mul32(yHigh, high), m.shr(m.mul32(y, high), 32))
	return m.add(q, m.shr(m.mul32(yHigh, of(false)), 32))
}

// lessMultiple returns x - q·p. It may overwrite x.
func (m *modMachine) lessMultiple(x, q reg.Register) reg.Register {
	if m.kind == modIFMA {
		m.emit("VPMADD52LUQ", m.constant(modNegated), q, x)
		return x
	}
	return m.sub(x, m.mulLow(q, func(high bool) operand.Op {
		if high {
			return m.pHigh
		}
		return m.constant(modPrime)
	}))
}

// mul returns y·w modulo p, below the bound.
func (m *modMachine) mul(y reg.Register, t modTwiddle) reg.Register {
	q := m.quotient(y, t.quotient)
	if m.kind != modIFMA {
		return m.lessMultiple(m.mulLow(y, t.w), q)
	}
	product := m.zero()
	m.emit("VPMADD52LUQ", t.w(false), y, product)
	return m.lessMultiple(product, q)
}

// mulUnit is mul by 1. It may overwrite y.
func (m *modMachine) mulUnit(y reg.Register) reg.Register {
	return m.lessMultiple(y, m.quotient(y, m.factorAt(m.constants.Offset(8*modUnitQuotient), 1)))
}

// clean clears the bits of a lane that do not count.
func (m *modMachine) clean(x reg.Register) reg.Register {
	if m.kind == modIFMA {
		return m.and(x, m.constant(modLow52))
	}
	return x
}

// below takes a clean x from below twice the limit to below the limit.
func (m *modMachine) below(x, limit reg.Register) reg.Register {
	less := m.sub(x, limit)
	if m.avx512() || m.kind == modNarrow {
		return m.op(m.sized("VPMINU"), x, less)
	}
	return m.op("VBLENDVPD", less, x, less)
}

// makeRoom lowers x so that a product can be added to it. It may overwrite x.
func (m *modMachine) makeRoom(x reg.Register) reg.Register {
	if m.kind != modIFMA {
		return m.below(x, m.constant(modBound))
	}
	large := m.c.K() // testing a bit needs no clean lane
	m.emit("VPTESTMQ", m.constant(modBit51), x, large)
	m.emit("VPSUBQ", m.constant(modBound), x, large, x)
	return x
}

// reduceProduct takes a result of mul to below p.
func (m *modMachine) reduceProduct(x reg.Register) reg.Register {
	p := m.constant(modPrime)
	if m.kind == modWide {
		x = m.below(x, m.add(p, p))
	}
	return m.below(m.clean(x), p)
}

// reduce takes a lazy sum to below p. It may overwrite x.
func (m *modMachine) reduce(x reg.Register) reg.Register {
	if m.kind == modWide {
		return m.reduceProduct(m.makeRoom(x))
	}
	return m.reduceProduct(m.mulUnit(x))
}
