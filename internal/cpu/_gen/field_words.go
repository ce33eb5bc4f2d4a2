package main

import (
	"bytes"
	"fmt"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// This unit is the field unit's routines for x86 without IFMA, in MULX and ADX. A
// block is eight of gnark-crypto's elements, each below p, and p's top bit is clear.
// The table is p's words, and then −1/p mod 2^64. No branch depends on a value.
var _ = define(unit{dir: "crypto/internal/field", prefix: "words_", emit: func(t tier, decls *bytes.Buffer) {
	if m, ok := t.machine(f32).(*neon); ok {
		emitArmWords(m, decls, 4)
		emitArmWords(m, decls, 6)
	}
	if t.name != "avx2" {
		return
	}
	for _, words := range []int{4, 6} {
		g := &wordsGen{Context: t.avo, decls: decls, words: words, suffix: fmt.Sprint("Words", words)}
		g.binary("add", g.add)
		g.binary("sub", g.sub)
		g.binary("mul", g.mul)
		g.binary("square", g.square)
		g.binary("mul2", g.mul2)
		g.binary("square2", g.square2)
		g.moves()
		g.chords(1)
		g.chords(2)
		fmt.Fprintf(decls, "func useWords%d(k *kernels) {\n%s}\n\n", words, &g.list)
	}
	prefetchRows(&fieldGen{Context: t.avo}, decls)
}})

// wordsGen emits the routines for one size of field.
type wordsGen struct {
	*build.Context
	decls  *bytes.Buffer
	list   bytes.Buffer
	words  int
	suffix string // of the routines' names
	table  operand.Mem
}

func (g *wordsGen) routine(name, params string, body func()) {
	symbol, signature := name+g.suffix, "(m *uint64, "+params+")"
	declare(g.decls, symbol, signature)
	fmt.Fprintf(&g.list, "k.%s = %s\n", name, symbol)
	g.Function(symbol)
	g.Attributes(attr.Attribute(0))
	g.SignatureExpr("func" + signature)
	g.table = g.pointer("m")
	body()
	g.RET()
}

func (g *wordsGen) arg(name string) reg.Register    { return g.Load(g.Param(name), g.GP64()) }
func (g *wordsGen) pointer(name string) operand.Mem { return operand.Mem{Base: g.arg(name)} }

func wordAt(element operand.Mem, i int) operand.Mem { return element.Offset(8 * i) }

// repeat emits a loop that runs at least once. Its count is on the stack, as a product needs every register.
func (g *wordsGen) repeat(label string, count operand.Op, body func()) {
	left := g.AllocLocal(8)
	g.MOVQ(count, left)
	g.Label(label)
	body()
	g.DECQ(left)
	g.JNZ(operand.LabelRef(label))
}

// lanes emits a loop over a block, which leaves the pointers after it.
func (g *wordsGen) lanes(body func(), pointers ...operand.Mem) {
	g.repeat("lane", operand.U32(8), func() {
		body()
		for _, p := range pointers {
			g.ADDQ(operand.U8(8*g.words), p.Base)
		}
	})
}

// nextBlock moves a pointer from the end of a block to the start of the next.
func (g *wordsGen) nextBlock(p operand.Mem, step string) {
	g.LEAQ(operand.Mem{Base: p.Base, Index: g.arg(step), Scale: 1, Disp: -64 * g.words}, p.Base)
}

func (g *wordsGen) binary(name string, op func(z, x, y operand.Mem)) {
	g.routine(name, fieldParams, func() {
		z, x, y := g.pointer("z"), g.pointer("x"), g.pointer("y")
		g.repeat("block", g.arg("n"), func() {
			g.lanes(func() { op(z, x, y) }, z, x, y)
			g.nextBlock(z, "zStep")
			g.nextBlock(x, "xStep")
			g.nextBlock(y, "yStep")
		})
	})
}

type wordInstruction = func(from, to operand.Op)

// chain emits an instruction for each word of t, the first of which takes no carry.
func (g *wordsGen) chain(first, rest wordInstruction, from operand.Mem, t number) number {
	for i, r := range t {
		first(wordAt(from, i), r)
		first = rest
	}
	return t
}

func (g *wordsGen) read(x operand.Mem) number {
	t := make(number, g.words)
	for i := range t {
		t[i] = g.GP64()
	}
	return g.chain(g.MOVQ, g.MOVQ, x, t)
}

func (g *wordsGen) write(z operand.Mem, t number) {
	for i, r := range t {
		g.MOVQ(r, wordAt(z, i))
	}
}

// reduce sets z to t, or to t − p if that does not borrow.
func (g *wordsGen) reduce(z operand.Mem, t number) {
	g.write(z, t)
	g.write(z, g.chain(g.CMOVQCS, g.CMOVQCS, z, g.chain(g.SUBQ, g.SBBQ, g.table, t)))
}

func (g *wordsGen) add(z, x, y operand.Mem) { g.reduce(z, g.chain(g.ADDQ, g.ADCQ, y, g.read(x))) }

// sub adds p back. As p's top bit is clear, that carries just if x − y borrowed.
func (g *wordsGen) sub(z, x, y operand.Mem) {
	t := g.chain(g.SUBQ, g.SBBQ, y, g.read(x))
	g.write(z, t)
	g.write(z, g.chain(g.CMOVQCC, g.CMOVQCC, z, g.chain(g.ADDQ, g.ADCQ, g.table, t)))
}

// addRow adds x·RDX to t, which has a word more than x, and room for the sum.
func (g *wordsGen) addRow(t number, x operand.Mem) {
	g.addRowFrom(0, t, func(j int) operand.Mem { return wordAt(x, j) })
}

// addRowFrom is addRow for an x whose first words are 0.
func (g *wordsGen) addRowFrom(first int, t number, x func(j int) operand.Mem) {
	low, high := g.GP64(), g.GP64()
	g.XORL(low.As32(), low.As32()) // clears both carries
	for j := first; j < g.words; j++ {
		g.MULXQ(x(j), low, high)
		g.ADOXQ(low, t[j])
		g.ADCXQ(high, t[j+1])
	}
	g.MOVL(operand.U32(0), low.As32())
	g.ADOXQ(low, t[g.words])
}

func (g *wordsGen) mul(z, x, y operand.Mem) { g.sumOfProducts(z, x, y) }

// sumOfProducts is Montgomery's product, plus any of more pairs, which share its reduction. With two pairs
// p's top two bits must be clear. Each round clears t's lowest word, which becomes its highest.
func (g *wordsGen) sumOfProducts(z, x, y operand.Mem, more ...[2]operand.Mem) {
	t, low := number{g.GP64()}, g.GP64()
	g.MOVQ(y, reg.RDX)
	for j, add := 0, g.ADDQ; j < g.words; j++ {
		t = append(t, g.GP64())
		if j == 0 {
			g.MULXQ(x, t[0], t[1])
			continue
		}
		g.MULXQ(wordAt(x, j), low, t[j+1])
		add(low, t[j])
		add = g.ADCQ
	}
	g.ADCQ(operand.U8(0), t[g.words])
	for i := range g.words {
		if i > 0 {
			g.MOVQ(wordAt(y, i), reg.RDX)
			g.addRow(t, x)
		}
		for _, pair := range more {
			g.MOVQ(wordAt(pair[1], i), reg.RDX)
			g.addRow(t, pair[0])
		}
		t = g.dropWord(t)
	}
	g.reduce(z, t[:g.words])
}

// dropWord is a round of Montgomery's reduction.
func (g *wordsGen) dropWord(t number) number {
	g.MOVQ(t[0], reg.RDX)
	g.IMULQ(wordAt(g.table, g.words), reg.RDX)
	g.addRow(t, g.table)
	return append(t[1:], t[0])
}

// square takes each word times itself and twice the words above it. p's top two bits must be clear.
func (g *wordsGen) square(z, x, _ operand.Mem) {
	twice, shifted := g.temporary(), g.temporary() // the second has no carry from the word below
	words := g.read(x)
	for j, r := range words[1:] {
		doubled := g.GP64()
		g.LEAQ(operand.Mem{Base: r, Index: r, Scale: 1}, doubled)
		g.MOVQ(doubled, wordAt(shifted, 1+j))
	}
	g.write(twice, g.chain(g.ADDQ, g.ADCQ, x, words))
	t := make(number, g.words+1)
	for j := range t {
		r := g.GP64()
		g.MOVL(operand.U32(0), r.As32())
		t[j] = r
	}
	for i := range g.words {
		g.MOVQ(wordAt(x, i), reg.RDX)
		g.addRowFrom(i, t, func(j int) operand.Mem { return wordAt([]operand.Mem{x, shifted, twice}[min(j-i, 2)], j) })
		t = g.dropWord(t)
	}
	g.reduce(z, t[:g.words])
}

// imaginary returns the other part of an element of the extension by u² = −1, which is in the next block.
func (g *wordsGen) imaginary(x operand.Mem) operand.Mem { return x.Offset(64 * g.words) }

func (g *wordsGen) temporary() operand.Mem { return g.AllocLocal(8 * g.words) }

// mul2 takes as many multiplications as Karatsuba's three products, and none of their additions.
func (g *wordsGen) mul2(z, x, y operand.Mem) {
	negated, re := g.temporary(), g.temporary()
	g.write(negated, g.chain(g.SUBQ, g.SBBQ, g.imaginary(y), g.read(g.table)))
	g.sumOfProducts(re, x, y, [2]operand.Mem{g.imaginary(x), negated})
	g.sumOfProducts(g.imaginary(z), x, g.imaginary(y), [2]operand.Mem{g.imaginary(x), y})
	g.write(z, g.read(re))
}

// square2 does not reduce its sums: with p's top two bits clear, a product has room for factors below 2p.
func (g *wordsGen) square2(z, x, _ operand.Mem) {
	sum, difference, twice := g.temporary(), g.temporary(), g.temporary()
	g.write(sum, g.chain(g.ADDQ, g.ADCQ, g.imaginary(x), g.read(x)))
	g.write(difference, g.minus(g.read(x), g.imaginary(x)))
	g.write(twice, g.chain(g.ADDQ, g.ADCQ, x, g.read(x)))
	g.mul(g.imaginary(z), twice, g.imaginary(x))
	g.mul(z, sum, difference)
}

// row loads a reference, and finds what it names among the routine's tables.
func (g *wordsGen) row(at operand.Mem) (operand.Mem, reg.GPVirtual) {
	ref, offset, base := g.GP64(), g.GP64(), g.arg("first")
	g.MOVL(at, ref.As32())
	g.MOVQ(ref, offset)
	g.SHRQ(operand.U8(3), offset)
	g.IMULQ(g.arg("rowStep"), offset)
	g.TESTL(operand.U32(2), ref.As32())
	g.CMOVQNE(g.arg("second"), base)
	g.ADDQ(offset, base)
	return operand.Mem{Base: base}, ref
}

// signed reads x, or p − x if a reference has one of some flags.
func (g *wordsGen) signed(x operand.Mem, ref reg.Register, flags operand.Op) number {
	t := g.chain(g.SUBQ, g.SBBQ, x, g.read(g.table))
	g.TESTQ(flags, ref)
	return g.chain(g.CMOVQEQ, g.CMOVQEQ, x, t)
}

// minus returns t + p − x, which is not reduced.
func (g *wordsGen) minus(t number, x operand.Mem) number {
	return g.chain(g.SUBQ, g.SBBQ, x, g.chain(g.ADDQ, g.ADCQ, g.table, t))
}

// moves emits gather and scatter, whose references are as in the field unit.
func (g *wordsGen) moves() {
	const indexed = "x, first, second *uint64, refs *uint32, n, xStep, refsStep, rowStep int"
	eachRow := func(body func(x, row operand.Mem, ref reg.Register)) {
		x, refs := g.pointer("x"), g.pointer("refs")
		g.repeat("block", g.arg("n"), func() {
			g.lanes(func() {
				row, ref := g.row(refs)
				g.ADDQ(operand.U8(4), refs.Base)
				body(x, row, ref)
			}, x)
			g.nextBlock(x, "xStep")
		})
	}
	g.routine("gather", indexed+", signs uint64", func() {
		eachRow(func(x, row operand.Mem, ref reg.Register) {
			g.write(x, g.signed(row, ref, g.arg("signs")))
		})
	})
	g.routine("scatter", indexed, func() {
		eachRow(func(x, row operand.Mem, _ reg.Register) { g.write(row, g.read(x)) })
	})
}

// prefetchRows emits the routine that asks for the first cache line of each row that n blocks of references name.
func prefetchRows(g *fieldGen, decls *bytes.Buffer) {
	const name, signature = "prefetchRows", "(first, second *uint64, refs *uint32, n, rowStep int)"
	declare(decls, name, signature)
	g.Function(name)
	g.Attributes(attr.NOSPLIT)
	g.SignatureExpr("func" + signature)
	refs := operand.Mem{Base: g.arg("refs")}
	row := g.referenced(refs, g.arg("first"), g.arg("second"), g.arg("rowStep"))
	g.repeat("block", g.arg("n"), func() {
		for lane := range 8 {
			g.PREFETCHT0(row(lane))
		}
		g.ADDQ(operand.U8(4*8), refs.Base)
	})
	g.RET()
}
