package main

import (
	"bytes"
	"fmt"
)

// The quant unit multiplies quantised weights by int8 activations.
//
// Each lane of a vector has a row of weights of its own, so nothing is summed across lanes. For each
// part of a group of 32 values, which is what shares a scale, and for each row of activations:
//
//	sum := correction + dot(codes, activations) // exact; correction undoes the codes' bias
//	y += float32(sum) * step * activationScale
//	y += minimum * activationSum // if the format has minima
//
// A format has three kernels with those bits. One unpacks the codes and multiplies them by one row at
// once. Another unpacks them into a panel, which the third multiplies by many rows.
var _ = define(unit{dir: "ml/internal/quant", emit: func(t tier, decls *bytes.Buffer) {
	switch m := t.machine(f32).(type) {
	case *x86:
		if m.width == 32 {
			emitRounding(m, decls)
		}
		emitQuant(&quantX86{x86: m}, t.name, decls)
	case *neon:
		emitQuant(&quantNEON{neon: m}, t.name, decls)
		emitQuant(&quantNEON{neon: m, hasDot: true}, t.name+"Dot", decls)
	}
}})

// quantMachine adds the instructions on bytes and 32-bit words.
type quantMachine interface {
	machine
	// splat returns a word for each lane, for the last operand of one of the instructions below.
	splat(word func(lane int) uint32) vec
	// favor keeps the next constant in a register, on a machine that has room for only one.
	favor()
	// loadConstants fills the registers that splat has set aside since the last call.
	loadConstants(function string)
	jump(label string)

	// pointAtRows aims the registers from qRow on at a row for each lane, from qWeights on, and returns how many it used.
	pointAtRows() int
	// loadRows gives each 16 bytes of dst those at an offset in a row: the first, and every fourth after it.
	loadRows(dst vec, first, offset int)
	loadHalves(dst vec, offset int)                 // a float16 of each row, widened
	interleave(dst, a, b vec, bits int, upper bool) // within 16 bytes
	shuffle(dst, src, indices vec)                  // likewise; an index of 0x80 gives 0
	widenHalf(dst, src vec, upper bool)             // a float16 of each word
	shiftRight32(dst, src vec, n int)
	and(dst, a, b vec)
	xor(dst, a, b vec)
	mul16(dst, a, b vec)
	toFloat(dst, src vec)

	// signedBias returns what prepareSigned adds to signed codes.
	signedBias() int
	prepareSigned(codes vec)
	// sumsHalves reports whether a sum of unsigned codes, and its correction, is two 16-bit halves until finishSum.
	sumsHalves() bool
	// magnitudes fills the register that dot needs beside signed codes.
	magnitudes(dst, codes vec)
	// loadInput makes a word of a row's activations the one that dot takes. Words come in order.
	loadInput(row int, base gpr, group, word int)
	// dot adds the products of four bytes in each lane to sum, or if fresh sets it to them.
	dot(sum, codes, magnitudes vec, signed, fresh bool)
	finishSum(sum vec, signed bool)
}

// The vector registers that all kernels share. Constants are from qFavored on.
const (
	qInput, qTemp vec = 12, 13
	qFavored      vec = 14
	qConstant     vec = 15
)

// The general registers that all kernels share.
const (
	qCount gpr = 10
	qPool  gpr = 11 // points at the constants
)

// A group of packed activations is 32 codes, their scale, and a word for each part.
const (
	inputScale = 32
	inputSums  = 36
	inputBytes = 48
)

const (
	quantTileRows = 4
	groupWords    = 8
)

func emitQuant(m quantMachine, prefix string, decls *bytes.Buffer) {
	var table bytes.Buffer
	emitted := map[string]bool{}
	emit := func(name, params string, body func()) string {
		name = prefix + name
		if emitted[name] {
			return name
		}
		emitted[name] = true
		declare(decls, name, "("+params+")")
		m.begin(name, params)
		m.jump("constants") // which are known only after the body
		m.label("start")
		body()
		m.end()
		m.label("constants")
		m.loadConstants(name)
		m.jump("start")
		return name
	}
	for _, f := range quantFormats {
		if f.symbol == "NarrowQ80" && !m.sumsHalves() { // where it gains nothing
			continue
		}
		if f.signed {
			f.bias = m.signedBias()
		}
		tile := func(rows int) string {
			return emit(fmt.Sprintf("%sx%d", f.kind(), rows), "y []float32, panel, a []byte, tiles, groups, half, aStride, yStride int",
				func() { quantTile(m, f.quantKind, rows) })
		}
		fmt.Fprintf(&table, "%q: {lanes: %d, parts: %d, bias: %d, minima: %d, sumsHalves: %t, vector: %s, unpack: %s, row: %s, tile: %s},\n",
			f.name, m.lanes(), f.parts, f.bias, f.minima, m.sumsHalves(),
			emit(f.symbol+"Vector", "y []float32, w, a, scratch []byte, panels, blocks, rowBytes int", func() { quantVector(m, f) }),
			emit(f.symbol+"Unpack", "panel, w, scratch []byte, blocks, rowBytes int", func() { quantUnpack(m, f) }),
			tile(1), tile(quantTileRows))
	}
	fmt.Fprintf(decls, "var %sKernels = map[string]*kernels{\n%s}\n\n", prefix, &table)
}

// quantKind is what the arithmetic must know of a format.
type quantKind struct {
	parts  int // of a group: 2 if halves have their own scales, or if 32 products could overflow 16 bits
	signed bool
	bias   int // of the codes
	minima int // the sign with which they count, or 0
}

func (k quantKind) kind() string {
	name := map[int]string{1: "Whole", 2: "Halves"}[k.parts]
	switch {
	case k.signed:
		return name + "Signed"
	case k.minima != 0:
		return name + "Minima"
	}
	return name + "Biased"
}

// A group of a panel is these vectors: the words of its codes, each part's step, and any minima.
func (k quantKind) step(part int) int    { return groupWords + part }
func (k quantKind) minimum(part int) int { return groupWords + k.parts + part }
func (k quantKind) vectors() int         { return groupWords + k.parts*(1+k.minima*k.minima) }

// startSum sets sum to a part's correction, and reports whether it has none.
func (k quantKind) startSum(m machine, sum vec, a gpr, group, part int) (fresh bool) {
	if k.bias != 0 {
		m.broadcast(sum, a, group+inputSums+4*part)
	}
	return k.bias == 0
}

// quantTile multiplies two panels, half bytes apart, by tiles of so many rows. It sums in y.
func quantTile(m quantMachine, k quantKind, rows int) {
	const a, panel, y, spare gpr = 0, 4, 6, 12
	const codes, magnitudes vec = 8, 10
	const steps, minima = codes, magnitudes
	width, words := vectorBytes(m), groupWords/k.parts
	sum := func(r, v int) vec { return vec(2*r + v) }
	// pointAt aims a register at each row, and moves the argument past them.
	pointAt := func(first gpr, name string) {
		m.arg(spare, name)
		m.arg(qCount, name+"Stride")
		for r := range gpr(rows) {
			m.move(first+r, spare)
			m.add(spare, qCount)
		}
		m.setArg(name, spare)
	}
	m.favor()
	m.label("tile")
	pointAt(a, "a")
	pointAt(y, "y")
	m.arg(panel, "panel")
	m.arg(panel+1, "half")
	m.add(panel+1, panel)
	m.zero(qTemp)
	for i := range 2 * rows {
		m.store(y+gpr(i/2), i%2*width, qTemp)
	}
	m.arg(qCount, "groups")
	countDown(m, "group", qCount, 1, func() {
		for part := range k.parts {
			var fresh bool
			for i := range 2 * rows {
				fresh = k.startSum(m, vec(i), a+gpr(i/2), 0, part)
			}
			for word := part * words; word < (part+1)*words; word++ {
				for v := range vec(2) {
					m.load(codes+v, panel+gpr(v), word*width)
					if k.signed {
						m.magnitudes(magnitudes+v, codes+v)
					}
				}
				for r := range rows {
					m.loadInput(r, a+gpr(r), 0, word)
					for v := range 2 {
						m.dot(sum(r, v), codes+vec(v), magnitudes+vec(v), k.signed, fresh)
					}
				}
				fresh = false
			}
			for v := range vec(2) {
				m.load(steps+v, panel+gpr(v), k.step(part)*width)
				if k.minima != 0 {
					m.load(minima+v, panel+gpr(v), k.minimum(part)*width)
				}
			}
			for r := range rows {
				m.finishSum(sum(r, 0), k.signed)
				m.finishSum(sum(r, 1), k.signed)
				k.loadScales(m, a+gpr(r), 0, part)
				for v := range 2 {
					m.load(qTemp, y+gpr(r), v*width)
					k.accumulate(m, qTemp, sum(r, v), steps+vec(v), minima+vec(v))
					m.store(y+gpr(r), v*width, qTemp)
				}
			}
		}
		m.addImm(panel, k.vectors()*width)
		m.addImm(panel+1, k.vectors()*width)
		for r := range gpr(rows) {
			m.addImm(a+r, inputBytes)
		}
	})
	m.arg(spare, "tiles")
	m.addImm(spare, -1)
	m.setArg("tiles", spare)
	m.jumpAtLeast(spare, 1, "tile")
}

// loadScales puts a part's scale in qInput and any sum in qConstant, for accumulate.
func (k quantKind) loadScales(m machine, a gpr, group, part int) {
	m.broadcast(qInput, a, group+inputScale)
	if k.minima != 0 {
		m.broadcast(qConstant, a, group+inputSums+4*part)
	}
}

func (k quantKind) accumulate(m quantMachine, y, sum, step, minimum vec) {
	m.toFloat(sum, sum)
	m.fmul(sum, sum, step)
	m.fma(y, sum, qInput)
	if k.minima != 0 {
		m.fma(y, minimum, qConstant)
	}
}

func every[T any](x T) func(int) T { return func(int) T { return x } }

func perLane[T any](n int, f func(int) T) []T {
	values := make([]T, n)
	for i := range values {
		values[i] = f(i)
	}
	return values
}
