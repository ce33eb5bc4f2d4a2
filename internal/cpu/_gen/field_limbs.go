package main

import (
	"bytes"
	"fmt"
	"maps"
	"slices"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// This unit is what an FFT needs of the field unit's routines, for a scalar field on AVX2. An element is nine limbs
// of 29 bits, whose products sum in 64 with no carries. A block is two halves, each a vector of four lanes for each limb.
// An element is tight if its limbs have 29 bits and it is below 2p. Those that split leaves are loose: below
// 5p, with limbs below 3·2²⁹. Every operand may be loose but a second factor, and those of join.
var _ = define(unit{dir: "crypto/internal/field", prefix: "limbs_", emit: func(t tier, decls *bytes.Buffer) {
	if t.name != "avx2" {
		return
	}
	g := &limbsGen{wordsGen{Context: t.avo, decls: decls, suffix: "Limbs"}}
	g.routine("mul", fieldParams, func() {
		z, x, y := g.pointer("z"), g.pointer("x"), g.pointer("y")
		g.halves(func() { g.put(z, g.product(x, y)) }, map[string]operand.Mem{"zStep": z, "xStep": x, "yStep": y})
	})
	g.butterflies("split", g.split)
	g.butterflies("join", g.join)
	g.mover("load", g.load)
	g.mover("store", g.store)
	fmt.Fprintf(decls, "func useLimbs(k *kernels) {\n%s}\n\n", &g.list)
}})

const (
	limbCount, limbWidth = 9, 29
	halfBytes            = 32 * limbCount
)

// The table is these vectors, each with one number in all its lanes.
const (
	tableModulus    = limbCount * iota // p's limbs
	tableComplement                    // those of 2²⁶¹ − p
	tableBias                          // of 3p, none below a tight element's
	tableInverse                       // −1/p mod 2²⁹
	tableReciprocal = tableInverse + 1 // at most 2³² over p's top limb
	tableMask       = tableInverse + 2
)

type (
	limbsGen    struct{ wordsGen }
	limbVectors []reg.VecVirtual
)

func vectorAt(x operand.Mem, i int) operand.Mem { return x.Offset(32 * i) }

func (g *limbsGen) constant(i int) operand.Mem { return vectorAt(g.table, i) }

func (g *limbsGen) get(x operand.Mem) (t limbVectors) {
	for i := range limbCount {
		t = append(t, g.YMM())
		g.VMOVDQU(vectorAt(x, i), t[i])
	}
	return t
}

func (g *limbsGen) put(z operand.Mem, t limbVectors) {
	for i, r := range t {
		g.VMOVDQU(r, vectorAt(z, i))
	}
}

// halves loops over n blocks. The pointers have their steps under the names of those.
func (g *limbsGen) halves(body func(), pointers map[string]operand.Mem) {
	names := slices.Sorted(maps.Keys(pointers))
	g.repeat("block", g.arg("n"), func() {
		g.repeat("half", operand.U32(2), func() {
			body()
			for _, name := range names {
				g.ADDQ(operand.U32(halfBytes), pointers[name].Base)
			}
		})
		for _, name := range names {
			p := pointers[name]
			g.LEAQ(operand.Mem{Base: p.Base, Index: g.arg(name), Scale: 1, Disp: -2 * halfBytes}, p.Base)
		}
	})
	g.VZEROUPPER()
}

// addProducts adds a limb times those at y to t. A limb that t lacks is made.
func (g *limbsGen) addProducts(t limbVectors, limb reg.VecVirtual, y operand.Mem) limbVectors {
	for j := range limbCount {
		product := g.YMM()
		g.VPMULUDQ(vectorAt(y, j), limb, product)
		if j < len(t) {
			g.VPADDQ(product, t[j], t[j])
		} else {
			t = append(t, product)
		}
	}
	return t
}

// carry leaves 29 bits in all but the last limb.
func (g *limbsGen) carry(t limbVectors) limbVectors {
	for i, r := range t[:len(t)-1] {
		over := g.YMM()
		g.VPSRLQ(operand.U8(limbWidth), r, over)
		g.VPAND(g.constant(tableMask), r, r)
		g.VPADDQ(over, t[i+1], t[i+1])
	}
	return t
}

// product is Montgomery's, and tight.
func (g *limbsGen) product(x, y operand.Mem) (t limbVectors) {
	for i := range limbCount {
		limb, q := g.YMM(), g.YMM()
		g.VMOVDQU(vectorAt(x, i), limb)
		t = g.addProducts(t, limb, y)
		g.VPMULUDQ(g.constant(tableInverse), t[0], q)
		g.VPAND(g.constant(tableMask), q, q)
		g.addProducts(t, q, g.constant(tableModulus))
		g.VPSRLQ(operand.U8(limbWidth), t[0], t[0])
		g.VPADDQ(t[0], t[1], t[1])
		t = t[1:]
	}
	top := g.YMM()
	g.VPXOR(top, top, top)
	return g.carry(append(t, top))
}

// tighten takes from t the multiple of p that its top limb shows.
func (g *limbsGen) tighten(t limbVectors) limbVectors {
	q, top := g.YMM(), t[limbCount-1]
	g.VPMULUDQ(g.constant(tableReciprocal), top, q)
	g.VPSRLQ(operand.U8(32), q, q)
	g.carry(g.addProducts(t, q, g.constant(tableComplement)))
	g.VPAND(g.constant(tableMask), top, top)
	return t
}

// sumAndDifference stores x + 3p − y, and returns x + y in the registers of y.
func (g *limbsGen) sumAndDifference(difference, x operand.Mem, y limbVectors) limbVectors {
	for i, r := range y {
		limb, less := g.YMM(), g.YMM()
		g.VMOVDQU(vectorAt(x, i), limb)
		g.VPADDQ(g.constant(tableBias+i), limb, less)
		g.VPSUBQ(r, less, less)
		g.VMOVDQU(less, vectorAt(difference, i))
		g.VPADDQ(limb, r, r)
	}
	return y
}

func (g *limbsGen) split(low, high, w operand.Mem) {
	g.put(low, g.tighten(g.get(low)))
	g.put(low, g.sumAndDifference(high, low, g.product(high, w)))
}

func (g *limbsGen) join(low, high, w operand.Mem) {
	g.put(low, g.tighten(g.sumAndDifference(high, low, g.get(high))))
	g.put(high, g.product(high, w))
}

// butterflies emits the loop over groups, each of n low blocks and n high ones that share a block of w.
func (g *limbsGen) butterflies(name string, butterfly func(low, high, w operand.Mem)) {
	g.routine(name, "x, w *uint64, groups, n int", func() {
		low, w, high, half := g.pointer("x"), g.pointer("w"), operand.Mem{Base: g.GP64()}, g.GP64()
		g.XORQ(half, half)
		g.repeat("group", g.arg("groups"), func() {
			count, factor := g.arg("n"), operand.Mem{Base: g.GP64()}
			g.ADDQ(count, count)
			g.IMUL3Q(operand.U32(halfBytes), count, high.Base)
			g.ADDQ(low.Base, high.Base)
			g.repeat("half", count, func() {
				g.LEAQ(w.Idx(half, 1), factor.Base)
				butterfly(low, high, factor)
				g.ADDQ(operand.U32(halfBytes), low.Base)
				g.ADDQ(operand.U32(halfBytes), high.Base)
				g.XORQ(operand.U32(halfBytes), half)
			})
			g.MOVQ(high.Base, low.Base)
			g.ADDQ(operand.U32(2*halfBytes), w.Base)
		})
		g.VZEROUPPER()
	})
}

// mover emits a routine that takes gnark-crypto's elements four at a time.
func (g *limbsGen) mover(name string, move func(x operand.Mem, elements [4]operand.Mem)) {
	g.routine(name, "x, words *uint64, n, xStep, wordsStep, laneStep int", func() {
		x, words, step := g.pointer("x"), g.pointer("words"), g.arg("laneStep")
		g.repeat("block", g.arg("n"), func() {
			first, third := operand.Mem{Base: g.GP64()}, operand.Mem{Base: g.GP64()}
			g.MOVQ(words.Base, first.Base)
			for half := range 2 {
				g.LEAQ(first.Idx(step, 2), third.Base)
				move(x.Offset(half*halfBytes), [4]operand.Mem{first, first.Idx(step, 1), third, third.Idx(step, 1)})
				g.LEAQ(third.Idx(step, 2), first.Base)
			}
			g.ADDQ(g.arg("xStep"), x.Base)
			g.ADDQ(g.arg("wordsStep"), words.Base)
		})
		g.VZEROUPPER()
	})
}

// digit returns the i'th digit of another width, with stray bits above that.
func (g *limbsGen) digit(from limbVectors, fromWidth, i, width int) (digit reg.VecVirtual) {
	for j, r := range from {
		part, shift := g.YMM(), j*fromWidth-i*width
		switch {
		case shift <= -fromWidth || shift >= width:
			continue
		case shift < 0:
			g.VPSRLQ(operand.U8(-shift), r, part)
		default:
			g.VPSLLQ(operand.U8(shift), r, part)
		}
		if digit != nil {
			g.VPOR(digit, part, part)
		}
		digit = part
	}
	return digit
}

func (g *limbsGen) load(x operand.Mem, elements [4]operand.Mem) {
	var words limbVectors
	for at := 0; at < 32; at += 16 {
		pairs := limbVectors{g.YMM(), g.YMM()}
		for i, r := range pairs {
			g.VMOVDQU(elements[i].Offset(at), r.AsX())
			g.VINSERTI128(operand.U8(1), elements[i+2].Offset(at), r, r)
		}
		words = append(words, g.YMM(), g.YMM())
		g.VPUNPCKLQDQ(pairs[1], pairs[0], words[at/8])
		g.VPUNPCKHQDQ(pairs[1], pairs[0], words[at/8+1])
	}
	for i := range limbCount {
		limb := g.digit(words, 64, i, limbWidth)
		g.VPAND(g.constant(tableMask), limb, limb)
		g.VMOVDQU(limb, vectorAt(x, i))
	}
}

// store takes p from a tight copy, unless that borrows.
func (g *limbsGen) store(x operand.Mem, elements [4]operand.Mem) {
	tight, fits := g.AllocLocal(halfBytes), g.YMM()
	t := g.tighten(g.get(x))
	g.put(tight, t)
	for i, r := range t {
		g.VPADDQ(g.constant(tableComplement+i), r, r)
	}
	g.VPSLLQ(operand.U8(63-limbWidth), g.carry(t)[limbCount-1], fits)
	for i, r := range t {
		kept := g.YMM()
		g.VMOVDQU(vectorAt(tight, i), kept)
		g.VBLENDVPD(fits, r, kept, r)
	}
	for at := 0; at < 32; at += 16 {
		low, high := g.digit(t, limbWidth, at/8, 64), g.digit(t, limbWidth, at/8+1, 64) // which drop the carry
		for i, interleave := range []func(...operand.Op){g.VPUNPCKLQDQ, g.VPUNPCKHQDQ} {
			pair := g.YMM()
			interleave(high, low, pair)
			g.VMOVDQU(pair.AsX(), elements[i].Offset(at))
			g.VEXTRACTI128(operand.U8(1), pair, elements[i+2].Offset(at))
		}
	}
}
