package main

import (
	"bytes"
	"fmt"
	"math/bits"
	"strings"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The ntt unit is package ntt's kernels. The portable ones there are the Go
// that each stands for.
var _ = define(unit{dir: "fhe/internal/ntt", emit: func(t tier, decls *bytes.Buffer) {
	if m, ok := t.machine(f32).(*neon); ok {
		neonNTT(m, decls)
		t.register(decls, "tiers", "0", "tierKernels{wide: &neonWide, wraps: wraps, excess: excess, torus: &neonTorus}")
		return
	}
	machine := func(kind modKind, roomy bool) nttMachine {
		width := map[string]int{"avx512": 64, "avx2": 32}[t.name]
		return nttMachine{&modMachine{c: t.avo, decls: decls, tier: t.name, width: width, kind: kind, roomy: roomy}, map[string]operand.Mem{}}
	}
	wide, narrow := machine(modWide, false), machine(modNarrow, true)
	const limb = "var %s = limbKernels{\ntransformKernels: %s,\ncombine: %s,\ndot: %s,\n}\n\n"
	fmt.Fprintf(decls, limb, t.name+"Wide", wide.transforms(wide.passes(false), wide.passes(true)), wide.combine(), wide.dot())
	if wide.avx512() {
		ifma, roomy := machine(modIFMA, false), machine(modIFMA, true)
		inverse, dot := ifma.passes(true), ifma.dot()
		fmt.Fprintf(decls, limb, "avx512IFMA", ifma.transforms(ifma.passes(false), inverse), ifma.combine(), dot)
		fmt.Fprintf(decls, limb, "avx512Roomy", roomy.transforms(roomy.passes(false), inverse), roomy.combine(), dot)
	} else {
		wide.excess()
	}
	wide.wraps()
	fmt.Fprintf(decls, "var %sTorus = torusKernels{\ntransformKernels: %s,\nproduct2: %s,\nproduct4: %s,\nround: %[1]sNarrowRound,\nprefetch: %[1]sNarrowPrefetch,\n", t.name,
		narrow.transforms(narrow.passes(false), narrow.passes(true)), t.name+"NarrowProduct2", t.name+"NarrowProduct4")
	for _, m := range []nttMachine{narrow, wide} {
		fmt.Fprintf(decls, "words%d: wordKernels[%s]{lanes: %d, digits: %[4]sDigits, lift: %[4]sLift, addRows: %[4]sAddRows},\n",
			8*m.size(), m.word(), m.lanes(), t.name+string(m.kind))
	}
	fmt.Fprint(decls, "}\n\n")
	narrow.product(2)
	narrow.product(4)
	narrow.round()
	narrow.prefetch()
	for _, m := range []nttMachine{narrow, wide} {
		m.digits(narrow)
		m.lift()
		m.addRows()
	}
}})

type nttMachine struct {
	*modMachine
	orders map[string]operand.Mem // the permutations that have been put in the data section
}

// depth is the most stages that one pass does across registers.
func (m nttMachine) depth() int { return bits.Len(uint(m.width / 16)) }

// laneStages is the number of stages whose butterflies lie within a vector.
func (m nttMachine) laneStages() int { return bits.Len(uint(m.lanes())) - 1 }

func (m nttMachine) transforms(forward, inverse string) string {
	return fmt.Sprintf("transformKernels[%s]{\ninnerStages: %d,\nforward: %s,\ninverse: %s,\n}", m.word(), m.depth()+m.laneStages(), forward, inverse)
}

// passes emits the innermost pass, and one of each depth.
func (m nttMachine) passes(inverse bool) string {
	direction := map[bool]string{false: "Forward", true: "Inverse"}[inverse]
	var names []string
	for depth := range m.depth() + 1 {
		name := fmt.Sprint(direction, 1<<depth)
		if depth == 0 {
			name = direction + "Inner"
		}
		names = append(names, m.begin(name, fmt.Sprintf("(dst, src, roots []%s, c *constants, groups, first, span int, extra *Factor)", m.word())))
		m.pass(depth, inverse)
		m.end()
	}
	return fmt.Sprintf("[]pass[%s]{%s}", m.word(), strings.Join(names, ", "))
}

// forward is Cooley and Tukey's butterfly, with Harvey's lazy reduction. A roomy
// transform starts from a multiple of p that keeps every difference positive.
func (m nttMachine) forward(x, y reg.Register, t modTwiddle) (sum, difference reg.Register) {
	product := m.mul(y, t)
	if m.roomy {
		return m.add(x, product), m.sub(x, product)
	}
	x = m.makeRoom(x)
	raised := m.add(x, m.constant(modBound))
	return m.add(x, product), m.sub(raised, product)
}

// inverse is Gentleman and Sande's butterfly, on values below the bound.
func (m nttMachine) inverse(x, y reg.Register, t modTwiddle) (sum, difference reg.Register) {
	bound := m.constant(modBound)
	difference, sum = m.sub(m.add(x, bound), y), m.add(x, y)
	difference = m.clean(m.mul(difference, t))
	return m.below(sum, bound), difference
}

// order returns the indices that pick lane f(i) of two vectors for lane i.
func (m nttMachine) order(name string, f func(i int) int) reg.Register {
	if _, ok := m.orders[name]; !ok {
		m.orders[name] = m.c.StaticGlobal(fmt.Sprint(name, m.kind, map[bool]string{true: "Roomy"}[m.roomy]))
		m.c.DataAttributes(attr.RODATA | attr.NOPTR)
		for i := range m.lanes() {
			if m.size() == 4 {
				m.c.AppendDatum(operand.U32(f(i)))
			} else {
				m.c.AppendDatum(operand.U64(f(i)))
			}
		}
	}
	return m.load(m.orders[name])
}

// shuffler returns the perfect shuffle of two vectors, or its inverse. Either may overwrite them.
func (m nttMachine) shuffler(inverse bool) func(x, y reg.Register) (first, second reg.Register) {
	if m.avx512() {
		var orders [2]reg.Register
		for half := range orders {
			if inverse {
				orders[half] = m.order(fmt.Sprint("unzip", half), func(i int) int { return 2*i + half })
			} else {
				orders[half] = m.order(fmt.Sprint("zip", half), func(i int) int { return i%2*m.lanes() + (half*m.lanes()+i)/2 })
			}
		}
		return func(x, y reg.Register) (first, second reg.Register) {
			first = m.load(orders[0])
			m.emit(m.sized("VPERMI2"), y, x, first)
			m.emit(m.sized("VPERMT2"), y, orders[1], x)
			return first, x
		}
	}
	halves := func(x, y reg.Register) (low, high reg.Register) {
		return m.op("VPERM2I128", x, y, operand.U8(0x20)), m.op("VPERM2I128", x, y, operand.U8(0x31))
	}
	return func(x, y reg.Register) (first, second reg.Register) {
		switch {
		case !inverse && m.size() == 4:
			return halves(m.op("VPUNPCKLDQ", x, y), m.op("VPUNPCKHDQ", x, y))
		case !inverse:
			return halves(m.op("VPUNPCKLQDQ", x, y), m.op("VPUNPCKHQDQ", x, y))
		}
		x, y = halves(x, y)
		if m.size() == 4 {
			return m.op("VSHUFPS", x, y, operand.U8(0x88)), m.op("VSHUFPS", x, y, operand.U8(0xdd))
		}
		return m.op("VPUNPCKLQDQ", x, y), m.op("VPUNPCKHQDQ", x, y)
	}
}

// pass does so many stages on each group of vectors that lie span words apart.
// With depth 0 the vectors are adjacent, and it also does the stages within
// them: a perfect shuffle before each brings the pairs into two vectors, in an
// order whose twiddles are a repeated run of the table.
func (m nttMachine) pass(depth int, inverse bool) {
	c, size, inner := m.c, m.size(), depth == 0
	stages := depth
	var shuffle func(x, y reg.Register) (first, second reg.Register)
	if inner {
		depth, stages, shuffle = m.depth(), m.depth()+m.laneStages(), m.shuffler(inverse)
	}
	m.loadModulus(modBound)
	dst := m.base("dst")
	src := m.base("src")
	roots := m.base("roots")
	quotients := m.length("roots")
	extra := m.arg("extra")
	c.LEAQ(operand.Mem{Base: roots, Index: quotients, Scale: uint8(size / 2)}, quotients)
	at := func(base reg.Register, i int) operand.Mem { return operand.Mem{Base: base, Disp: i * m.width} }
	var stride, stride3 reg.Register
	if !inner {
		stride, stride3 = m.arg("span"), c.GP64()
		c.IMUL3Q(imm(size), stride, stride)
		c.LEAQ(operand.Mem{Base: stride, Index: stride, Scale: 2}, stride3)
		var upper reg.Register
		at = func(base reg.Register, i int) operand.Mem {
			if i == 4 {
				upper = c.GP64()
				c.LEAQ(operand.Mem{Base: base, Index: stride, Scale: 4}, upper)
			}
			if i >= 4 {
				base = upper
			}
			return []operand.Mem{{Base: base}, {Base: base, Index: stride, Scale: 1}, {Base: base, Index: stride, Scale: 2}, {Base: base, Index: stride3, Scale: 1}}[i%4]
		}
	}
	groups := m.argumentAt("groups")
	first := m.argumentAt("first")
	left := m.argumentAt("src_len")
	butterfly := m.forward
	if inverse {
		butterfly = m.inverse
	}
	x := make([]reg.Register, 1<<depth)
	shuffleAll := func() {
		m.together(len(x)/2, func(i int) { x[2*i], x[2*i+1] = shuffle(x[2*i], x[2*i+1]) })
	}
	column := func(group reg.Register) {
		for i := range x {
			x[i] = m.load(at(src, i))
		}
		if !inner && !inverse && m.roomy {
			m.unlessZero(extra, func() {
				bias := m.broadcast(operand.Mem{Base: extra})
				for i := range x {
					m.addTo(x[i], bias)
				}
			})
		}
		for stage := range stages {
			if inverse {
				stage = stages - 1 - stage
			}
			index := m.copyOf(group)
			if stage > 0 {
				c.SHLQ(operand.U8(stage), index)
			}
			distance, run := len(x)/2>>stage, 1
			if stage >= depth {
				distance, run = 1, 2<<(stage-depth)
			}
			if stage >= depth || inner && inverse && stage == depth-1 {
				shuffleAll()
			}
			m.together(len(x)/2, func(b int) {
				i := b/distance*2*distance + b%distance
				word := operand.Mem{Base: roots, Index: index, Scale: uint8(size), Disp: b / distance * run * size}
				t := modTwiddle{w: m.factorAt(word, run)}
				word.Base = quotients
				t.quotient = m.factorAt(word, run)
				x[i], x[i+distance] = butterfly(x[i], x[i+distance], t)
			})
		}
		switch {
		case inner && !inverse:
			shuffleAll()
			if m.kind != modNarrow {
				m.together(len(x), func(i int) { x[i] = m.reduce(x[i]) })
			}
		case !inner && inverse && m.kind != modNarrow:
			m.unlessZero(extra, func() {
				scale := m.twiddleAt(operand.Mem{Base: extra})
				m.together(len(x), func(i int) { m.emit("VMOVUPS", m.reduceProduct(m.mul(x[i], scale)), x[i]) })
			})
		}
		for i := range x {
			m.store(at(dst, i), x[i])
		}
	}
	advance := func(by operand.Op) {
		c.ADDQ(by, src)
		c.ADDQ(by, dst)
	}

	start := m.label()
	c.Label(start)
	group := c.GP64() // groups + first%groups
	c.MOVQ(groups, group)
	c.DECQ(group)
	c.ANDQ(first, group)
	c.ADDQ(groups, group)
	c.INCQ(first)
	if inner {
		column(group)
		advance(imm(len(x) * m.width))
		c.SUBQ(imm(len(x)*m.lanes()), left)
	} else {
		m.loop(m.copyOf(stride), m.width, func() {
			column(group)
			advance(imm(m.width))
		})
		skip := c.GP64()
		c.IMUL3Q(imm(len(x)-1), stride, skip)
		advance(skip)
		words := m.arg("span")
		c.SHLQ(operand.U8(depth), words)
		c.SUBQ(words, left)
	}
	c.JG(operand.LabelRef(start))
}

// argumentAt returns the place of an int argument, or of a slice's length, for
// a counter that does not deserve a register.
func (m nttMachine) argumentAt(name string) operand.Mem {
	slice, isLength := strings.CutSuffix(name, "_len")
	component := m.c.Param(slice)
	if isLength {
		component = component.Len()
	}
	basic, err := component.Resolve()
	if err != nil {
		panic(err)
	}
	return basic.Addr
}
