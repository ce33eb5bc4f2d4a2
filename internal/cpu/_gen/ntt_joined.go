package main

import (
	"bytes"
	"fmt"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// This unit is the kernels of package ntt's Joined, which only IFMA has. Comments give bounds as multiples of the
// modulus P. It is below 2^47, so the 52 bits that count in a lane hold 32P, and a product of y is below 1 + y/32.
var _ = define(unit{dir: "fhe/internal/ntt", prefix: "joined_", emit: func(t tier, decls *bytes.Buffer) {
	if t.name != "avx512" {
		return
	}
	m := &joinedMachine{nttMachine{&modMachine{c: t.avo, decls: decls, tier: t.name, width: 64, kind: modIFMA}, map[string]operand.Mem{}}}
	t.register(decls, "joinedTiers", "cpu.IFMA", fmt.Sprintf("joinedKernels{%s, %s, %s, %s, %s}", m.join(), m.start(), m.block(), m.finish(), m.take()))
}})

// The sizes in package ntt's joined.go.
const (
	joinedN        = 4096
	joinedStride   = 8 * (512 + 16) // bytes from one block to the next
	joinedRecord   = 8 * 208        // bytes: 104 twiddles, and their quotients
	joinedKeyPrime = 4 * 4 * joinedN
)

// The places in package ntt's joinedConstants.
const (
	joinedNegated = iota
	joinedUnitQuotient
	joinedMontgomery
	joinedLow52
	joinedPrimes      // two
	_                 //
	joinedReciprocals // two
	_                 //
	joinedOne
	joinedHighBits
	joinedFactor
	joinedBias
	joinedShift
	joinedSigns     // two
	_               //
	joinedMultiples // of P, from 0
)

type joinedMachine struct{ nttMachine }

// joinedVectors is eight that three stages mix.
type joinedVectors [8]reg.Register

func (m *joinedMachine) open(name, signature string) string {
	name = m.begin("Joined"+name, signature)
	m.constants = operand.Mem{Base: m.arg("c")}
	m.held[modNegated] = m.fresh(joinedNegated)
	return name
}

// word is a constant that an instruction reads from memory.
func (m *joinedMachine) word(place int) operand.Op {
	return modRepeated{m.constants.Offset(8 * place), 8}
}

func (m *joinedMachine) fresh(place int) reg.Register {
	return m.broadcast(m.constants.Offset(8 * place))
}

func (m *joinedMachine) multiple(n int) reg.Register { return m.fresh(joinedMultiples + n) }

// twiddle repeats a run of a record's entries.
func (m *joinedMachine) twiddle(record operand.Mem, entry, run int) modTwiddle {
	factor := func(at operand.Mem) modFactor {
		x := m.factorAt(at, run)(false)
		return func(bool) operand.Op { return x }
	}
	return modTwiddle{factor(record.Offset(8 * entry)), factor(record.Offset(joinedRecord/2 + 8*entry))}
}

// spreadBy returns Cooley and Tukey's butterfly. The sum is made inside the multiplier, and the difference is
// twice x less that. raise, unless it is nil, keeps the difference above x. The quotient is added
// to y, to spare a register, and so the twiddle has P added.
func (m *joinedMachine) spreadBy(raise reg.Register) func(x, y reg.Register, t modTwiddle) (sum, difference reg.Register) {
	return func(x, y reg.Register, t modTwiddle) (sum, difference reg.Register) {
		twice := m.add(x, x)
		m.emit("VPMADD52LUQ", t.w(false), y, x)
		m.emit("VPMADD52HUQ", t.quotient(false), y, y)
		if raise != nil {
			m.addTo(twice, raise)
		}
		return m.lessMultiple(x, y), m.sub(twice, x)
	}
}

// scaled multiplies x in place, and so the twiddle lacks 1.
func (m *joinedMachine) scaled(x reg.Register, t modTwiddle) reg.Register {
	q := m.quotient(x, t.quotient)
	m.emit("VPMADD52LUQ", t.w(false), x, x)
	return m.lessMultiple(x, q)
}

// gatherBy returns Gentleman and Sande's butterfly, on values below a bound.
func (m *joinedMachine) gatherBy(bound reg.Register) func(x, y reg.Register, t modTwiddle) (sum, difference reg.Register) {
	return func(x, y reg.Register, t modTwiddle) (sum, difference reg.Register) {
		difference, sum = m.sub(m.add(x, bound), y), m.add(x, y)
		return sum, m.scaled(difference, t)
	}
}

// stage does stage s of six, on two sets of vectors that have the same twiddles. From stage 3 on, the
// pairs lie within vectors, and the caller shuffles them.
func (m *joinedMachine) stage(x *[2]joinedVectors, record operand.Mem, s int, butterfly func(x, y reg.Register, t modTwiddle) (sum, difference reg.Register)) {
	distance, first, run := 4>>s, 1<<s, 1
	if s >= 3 {
		distance, first, run = 1, 8+32*(s-3), 8
	}
	for pair := 0; pair < 4; pair += 2 {
		twiddles := map[int]modTwiddle{}
		for b := pair; b < pair+2; b++ {
			if _, ok := twiddles[b/distance]; !ok {
				twiddles[b/distance] = m.twiddle(record, first+b/distance*run, run)
			}
		}
		m.together(4, func(k int) {
			b, v := pair+k/2, &x[k%2]
			i := b/distance*2*distance + b%distance
			v[i], v[i+distance] = butterfly(v[i], v[i+distance], twiddles[b/distance])
		})
	}
}

// each runs body on some of the vectors of both sets.
func (m *joinedMachine) each(x *[2]joinedVectors, indices []int, body func(v reg.Register) reg.Register) {
	m.together(2*len(indices), func(k int) { x[k%2][indices[k/2]] = body(x[k%2][indices[k/2]]) })
}

// shuffle transposes the 2×2 blocks of each pair of vectors whose elements stage s pairs. It is its own inverse.
func (m *joinedMachine) shuffle(x *[2]joinedVectors, s int) {
	var orders [2]reg.Register
	for half := 0; s == 4 && half < 2; half++ {
		orders[half] = m.order(fmt.Sprint("quarters", half), func(i int) int { return i&2*4 + i&5 + 2*half })
	}
	m.together(8, func(k int) {
		v, i := &x[k%2], k/2*2
		switch a, b := v[i], v[i+1]; s {
		case 3:
			v[i], v[i+1] = m.op("VSHUFI64X2", a, b, operand.U8(0x44)), m.op("VSHUFI64X2", a, b, operand.U8(0xee))
		case 4:
			v[i], v[i+1] = m.load(orders[0]), a
			m.emit("VPERMI2Q", b, a, v[i])
			m.emit("VPERMT2Q", b, orders[1], a)
		default:
			v[i], v[i+1] = m.op("VPUNPCKLQDQ", a, b), m.op("VPUNPCKHQDQ", a, b)
		}
	})
}

func (m *joinedMachine) loadAll(at func(set, i int) operand.Mem) *[2]joinedVectors {
	var x [2]joinedVectors
	for k := range 16 {
		x[k%2][k/2] = m.load(at(k%2, k/2))
	}
	return &x
}

func (m *joinedMachine) storeAll(x *[2]joinedVectors, at func(set, i int) operand.Mem) {
	for k := range 16 {
		m.store(at(k%2, k/2), x[k%2][k/2])
	}
}

// strided is two adjacent vectors at each of eight places.
func strided(base reg.Register, stride int) func(set, i int) operand.Mem {
	return func(set, i int) operand.Mem { return operand.Mem{Base: base, Disp: i*stride + 64*set} }
}

func (m *joinedMachine) counter(n int) reg.Register {
	r := m.c.GP64()
	m.c.MOVQ(operand.U32(n), r)
	return r
}

// lowered takes a value to below 2.
func (m *joinedMachine) lowered(x reg.Register) reg.Register {
	return m.lessMultiple(x, m.quotient(x, func(bool) operand.Op { return m.word(joinedUnitQuotient) }))
}

// gatherAll undoes three stages. From below 3.4, it leaves the first vector below 28, the second below 5 and the rest below 3.
func (m *joinedMachine) gatherAll(x *[2]joinedVectors, record operand.Mem) {
	for s := 2; s >= 0; s-- {
		m.stage(x, record, s, m.gatherBy(m.multiple([]int{14, 7, 4}[s])))
	}
}

// start takes the digits of X^-from·acc - acc from 4, and does three stages, which leave them from 0.5 to 7.6.
func (m *joinedMachine) start() string {
	name := m.open("Start", "(dst []uint64, acc []uint32, from int, roots []uint64, c *[64]uint64)")
	defer m.end()
	dst, acc, from, record := m.base("dst"), m.base("acc"), m.arg("from"), operand.Mem{Base: m.base("roots")}
	narrow := nttMachine{&modMachine{c: m.c, width: 64, kind: modNarrow}, map[string]operand.Mem{}}
	own := m.copyOf(acc)
	m.loop(m.counter(joinedN/8), 16, func() {
		var x [2]joinedVectors
		var widen [2]reg.Register // digits are the low halves of lanes, and the bias has the high ones
		for half := range widen {
			widen[half] = narrow.order(fmt.Sprint("widen", half), func(i int) int { return i%2*17 + (1-i%2)*(8*half+i/2) })
		}
		bias, lowBias := m.fresh(joinedBias), m.repeat(m.constants.Offset(8*joinedBias), 4)
		shift := m.repeat(m.constants.Offset(8*joinedShift), 4)
		for i := range 8 {
			index, sign := m.c.GP64(), m.c.GP64()
			m.c.LEAQ(operand.Mem{Base: from, Disp: i * joinedN / 8}, index)
			m.c.MOVQ(index, sign)
			m.c.ANDQ(operand.U32(joinedN-1), index)
			m.c.SHRQ(operand.U8(12), sign)
			m.c.ANDQ(operand.U8(1), sign)
			signs := operand.Mem{Base: m.constants.Base, Index: sign, Scale: 8, Disp: 8 * joinedSigns} // a mask, and the offset less that
			rotated := m.op("VPXORD", m.load(operand.Mem{Base: acc, Index: index, Scale: 4}), modRepeated{signs, 4})
			word := narrow.add(narrow.sub(rotated, operand.Mem{Base: own, Disp: i * joinedN / 2}), modRepeated{signs.Offset(4), 4})
			digits := narrow.add(m.op("VPSRLVD", word, shift), lowBias)
			x[0][i], x[1][i] = m.load(widen[0]), digits
			m.emit("VPERMI2D", bias, digits, x[0][i])
			m.emit("VPERMT2D", bias, widen[1], digits)
		}
		for s := range 3 {
			m.stage(&x, record, s, m.spreadBy(nil))
		}
		m.storeAll(&x, strided(dst, joinedStride))
		m.c.ADDQ(imm(128), dst)
		m.c.ADDQ(imm(64), own)
		m.c.ADDQ(imm(16), from)
	})
	return name
}

// block ends the transforms of one block of both polynomials, multiplies them by the key, and starts
// the inverse transforms. It prefetches 128 places of each prime's part of ahead, that lie step bytes apart.
func (m *joinedMachine) block() string {
	name := m.open("Block", "(x, key []uint64, ahead []uint32, step int, roots, inverse []uint64, c *[64]uint64)")
	defer m.end()
	roots, inverse := m.base("roots"), m.base("inverse")
	across := func(body func(x *[2]joinedVectors)) {
		at := m.base("x")
		m.loop(m.counter(8), 1, func() {
			place := func(set, i int) operand.Mem { return operand.Mem{Base: at, Disp: set*8*joinedStride + i*512} }
			x := m.loadAll(place)
			body(x)
			m.storeAll(x, place)
			m.c.ADDQ(imm(64), at)
		})
	}
	raised := func(x *[2]joinedVectors, record operand.Mem) { // adds 6 to the bound
		spread := m.spreadBy(m.multiple(2))
		for s := range 3 {
			m.stage(x, record, s, spread)
		}
	}
	across(func(x *[2]joinedVectors) { raised(x, operand.Mem{Base: roots}) })

	at, key, ahead, step, down, up := m.base("x"), m.base("key"), m.base("ahead"), m.arg("step"), m.copyOf(roots), m.copyOf(inverse)
	prefetch := func(places int) {
		for range places {
			m.c.PREFETCHT1(operand.Mem{Base: ahead})
			m.c.PREFETCHT1(operand.Mem{Base: ahead, Disp: joinedKeyPrime})
			m.c.ADDQ(step, ahead)
		}
	}
	m.loop(m.counter(8), 1, func() {
		m.c.ADDQ(operand.U32(joinedRecord), down)
		m.c.ADDQ(operand.U32(joinedRecord), up)
		place := func(set, i int) operand.Mem { return operand.Mem{Base: at, Disp: set*8*joinedStride + i*64} }
		x := m.loadAll(place)
		m.each(x, []int{0}, func(v reg.Register) reg.Register { return m.add(v, m.word(joinedMultiples+6)) }) // which reaches all
		prefetch(2)
		raised(x, operand.Mem{Base: down}) // from 6.5 to 25.6
		for s := 3; s < 6; s++ {           // each moves them by less than 2 either way
			prefetch(2)
			m.shuffle(x, s)
			m.stage(x, operand.Mem{Base: down}, s, m.spreadBy(nil))
		}
		m.products(x, key)
		for s := 5; s >= 3; s-- { // the sums are below 10, 20 and 3.4
			prefetch(2)
			if m.stage(x, operand.Mem{Base: up}, s, m.gatherBy(m.multiple([]int{2, 10, 5}[s-3]))); s == 4 {
				m.each(x, []int{0, 2, 4, 6}, m.lowered)
			}
			m.shuffle(x, s)
		}
		prefetch(2)
		m.gatherAll(x, operand.Mem{Base: up})
		m.each(x, []int{0, 1}, m.lowered)
		m.storeAll(x, place)
		m.c.ADDQ(operand.U32(512), at)
		m.c.ADDQ(operand.U32(2048), key)
	})
	across(func(x *[2]joinedVectors) {
		m.gatherAll(x, operand.Mem{Base: inverse})
		m.each(x, []int{0, 1}, m.lowered)
	})
	return name
}

// join takes a block of a key, whose residues k and l modulo the primes p and q stand for k·q + l·p, below 2.
// It parts each run into its even and its odd values.
func (m *joinedMachine) join() string {
	name := m.open("Join", "(dst []uint64, key []uint32, c *[64]uint64)")
	defer m.end()
	dst, key, p, q := m.base("dst"), m.base("key"), m.fresh(joinedPrimes), m.fresh(joinedPrimes+1)
	m.loop(m.length("dst"), 16, func() {
		k, l := m.load(operand.Mem{Base: key}), m.load(operand.Mem{Base: key, Disp: joinedKeyPrime})
		m.store(operand.Mem{Base: dst}, m.add(m.mul32(k, q), m.mul32(l, p)))
		m.store(operand.Mem{Base: dst, Disp: 64}, m.add(m.mul32(m.odd(k), q), m.mul32(m.odd(l), p)))
		m.c.ADDQ(imm(128), dst)
		m.c.ADDQ(imm(64), key)
	})
	return name
}

// products multiplies the rows in x by a joined key, and leaves its columns there, over 2^52 and below 5.
func (m *joinedMachine) products(x *[2]joinedVectors, key reg.Register) {
	low52, montgomery := m.fresh(joinedLow52), m.fresh(joinedMontgomery)
	for run := range 4 {
		var out [4]reg.Register
		m.together(4, func(k int) {
			column, odd := k%2, k/2
			addProducts := func(half string, sum reg.Register) reg.Register {
				for row := range x {
					m.emit(half, operand.Mem{Base: key, Disp: 128*(4*run+2*row+column) + 64*odd}, x[row][2*run+odd], sum)
				}
				return sum
			}
			low := addProducts("VPMADD52LUQ", m.load(low52)) // which rounds the carry out of the low halves up
			multiple := m.load(montgomery)                   // makes up for the 1 that low lacks
			m.emit("VPMADD52LUQ", montgomery, low, multiple)
			out[k] = addProducts("VPMADD52HUQ", m.shr(low, 52))
			m.emit("VPMADD52HUQ", m.word(joinedMultiples+1), multiple, out[k])
		})
		for k, v := range out {
			x[k%2][2*run+k/2] = v
		}
	}
}

// finish ends an inverse transform, whose record's first two entries hold the scale, and adds the rounded result to acc.
// For any y with the right residues, that is y times a factor, plus 1, plus y's quotients by the primes.
func (m *joinedMachine) finish() string {
	name := m.open("Finish", "(acc []uint32, x, inverse []uint64, c *[64]uint64)")
	defer m.end()
	acc, src, record := m.base("acc"), m.base("x"), operand.Mem{Base: m.base("inverse")}
	narrow := nttMachine{&modMachine{c: m.c, width: 64, kind: modNarrow}, map[string]operand.Mem{}}
	lows := narrow.order("lows", func(i int) int { return 2 * i })
	m.loop(m.counter(joinedN/8), 16, func() {
		x := m.loadAll(strided(src, joinedStride))
		m.gatherAll(x, record)
		scale, one := m.twiddle(record, 0, 1), m.fresh(joinedOne)
		m.each(x, []int{0, 1, 2, 3}, func(v reg.Register) reg.Register { return m.scaled(v, scale) })
		m.each(x, []int{4, 5, 6, 7, 0, 1, 2, 3}, func(y reg.Register) reg.Register {
			sum := m.load(one)
			m.emit("VPMADD52HUQ", m.word(joinedReciprocals), y, sum)
			sum = m.and(sum, m.word(joinedHighBits))
			m.emit("VPMADD52HUQ", m.word(joinedReciprocals+1), y, sum)
			sum = m.shr(sum, 23)
			m.emit("VPMADD52LUQ", m.word(joinedFactor), y, sum)
			return sum
		})
		for i := range 8 {
			at := operand.Mem{Base: acc, Disp: i * joinedN / 2}
			m.emit("VPERMT2D", x[1][i], lows, x[0][i])
			m.store(at, narrow.add(x[0][i], at))
		}
		m.c.ADDQ(imm(128), src)
		m.c.ADDQ(imm(64), acc)
	})
	return name
}

// take prefetches x for writing. Go's assembler lacks the instruction.
func (m *joinedMachine) take() string {
	name := m.begin("JoinedTake", "(x []uint64)")
	defer m.end()
	m.c.Load(m.c.Param("x").Base(), reg.RAX)
	m.loop(m.length("x"), 8, func() {
		for _, b := range []operand.U8{0x0f, 0x0d, 0x08} { // PREFETCHW (AX)
			m.c.Instruction(&ir.Instruction{Opcode: "BYTE", Operands: []operand.Op{b}, Inputs: []operand.Op{reg.RAX}})
		}
		m.c.ADDQ(imm(64), reg.RAX)
	})
	return name
}
