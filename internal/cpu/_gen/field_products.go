package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// wide is a double-length sum of products, with carries left in its columns.
// A column gets its register, and its first value, when it is first used.
type wide struct {
	columns number
	start   func(i int) reg.Register
}

func (g *fieldGen) newWide(start func(i int) reg.Register) *wide {
	if start == nil {
		start = func(int) reg.Register { return g.copyOf(g.zero) }
	}
	return &wide{make(number, 2*g.limbs), start}
}

func (w *wide) at(i int) reg.Register {
	if w.columns[i] == nil {
		w.columns[i] = w.start(i)
	}
	return w.columns[i]
}

// addRow adds x·y to the columns from the first.
func (g *fieldGen) addRow(w *wide, first int, x number, y reg.Register) {
	for j, r := range x {
		g.VPMADD52LUQ(r, y, w.at(first+j))
	}
	for j, r := range x {
		g.VPMADD52HUQ(r, y, w.at(first+j+1))
	}
}

// cancel adds the multiple of p that clears column i: a round of Montgomery's
// reduction. The column's carry is its value over 2^52 rounded up, which does
// not wait for the multiplier.
func (g *fieldGen) cancel(w *wide, i int) {
	q := g.copyOf(g.zero)
	g.VPMADD52LUQ_BCST(g.constant(atInverse), w.at(i), q)
	carry := g.fresh(g.VPADDQ, g.mask, w.at(i))
	g.VPSRAQ(operand.U8(limbBits), carry, carry)
	g.VPMADD52HUQ_BCST(g.constant(atModulus), q, carry)
	for j := 1; j < g.limbs; j++ {
		g.VPMADD52LUQ_BCST(g.constant(atModulus+j), q, w.at(i+j))
	}
	g.VPADDQ(carry, w.at(i+1), w.at(i+1))
	for j := 1; j < g.limbs; j++ {
		g.VPMADD52HUQ_BCST(g.constant(atModulus+j), q, w.at(i+j+1))
	}
}

// montgomery returns x·y / 2^(52·limbs) mod p, with limbs below 2^58. Each row
// is issued a round early, to fill the wait for that round's multiplier.
func (g *fieldGen) montgomery(x number, y operand.Mem) number {
	w := g.newWide(nil)
	for i := range g.limbs + 1 {
		if i < g.limbs {
			g.addRow(w, i, x, g.copyOf(limbAt(y, i)))
		}
		if i > 0 {
			g.cancel(w, i-1)
		}
	}
	return w.columns[g.limbs:]
}

// square is like montgomery(x, x). Products of different limbs are summed once
// and doubled.
func (g *fieldGen) square(x number) number {
	cross, rows := g.newWide(nil), 0
	w := g.newWide(func(i int) reg.Register {
		for ; 2*rows+1 <= i; rows++ {
			g.addRow(cross, 2*rows+1, x[rows+1:], x[rows])
		}
		r := g.fresh(g.VPADDQ, cross.at(i), cross.at(i))
		if i%2 == 0 {
			g.VPMADD52LUQ(x[i/2], x[i/2], r)
		} else {
			g.VPMADD52HUQ(x[i/2], x[i/2], r)
		}
		return r
	})
	for i := range g.limbs {
		g.cancel(w, i)
	}
	return w.columns[g.limbs:]
}

// product passes each column of x·y to done as soon as it is complete.
func (g *fieldGen) product(x number, y operand.Mem, done func(i int, column reg.Register)) {
	w := g.newWide(nil)
	for i := range 2 * g.limbs {
		if i < g.limbs {
			g.addRow(w, i, x, g.copyOf(limbAt(y, i)))
		}
		done(i, w.at(i))
	}
}

func (g *fieldGen) products() {
	g.binary("mul", func(x, y operand.Mem) number { return g.carry(g.montgomery(g.read(x), y)) })
	g.binary("square", func(x, _ operand.Mem) number { return g.carry(g.square(g.read(x))) })

	// In Fp[u]/(u²+1), a block of real parts is followed by one of imaginary parts.
	im := func(x operand.Mem) operand.Mem { return limbAt(x, g.limbs) }
	// Karatsuba's three products, and one reduction for each part.
	g.routine("mul2", fieldParams, func() {
		first := g.scratch(5 * g.limbs)
		second, ySum := limbAt(first, 2*g.limbs), limbAt(first, 4*g.limbs)
		g.blocks("z x y", func(at []operand.Mem) {
			z, x, y := at[0], at[1], at[2]
			g.write(ySum, g.carry(g.plus(y, g.read(im(y)))))
			g.product(g.read(x), y, func(i int, r reg.Register) { g.VMOVDQU64(r, limbAt(first, i)) })
			g.product(g.read(im(x)), im(y), func(i int, r reg.Register) {
				re := g.copyOf(limbAt(first, i))
				g.VMOVDQU64(g.fresh(g.VPADDQ, r, re), limbAt(second, i))
				g.VPADDQ_BCST(g.constant(atSquare+i), re, re)
				g.VMOVDQU64(g.fresh(g.VPSUBQ, r, re), limbAt(first, i))
			})
			g.product(g.carry(g.plus(x, g.read(im(x)))), ySum, func(i int, r reg.Register) {
				g.VMOVDQU64(g.fresh(g.VPSUBQ, limbAt(second, i), r), limbAt(second, i))
			})
			re := g.newWide(func(i int) reg.Register { return g.copyOf(limbAt(first, i)) })
			imaginary := g.newWide(func(i int) reg.Register { return g.copyOf(limbAt(second, i)) })
			for i := range g.limbs {
				g.cancel(re, i)
				g.cancel(imaginary, i)
			}
			g.write(z, g.carry(re.columns[g.limbs:]))
			g.write(im(z), g.carry(imaginary.columns[g.limbs:]))
		})
	})
	// (a + bu)² = (a + b)(a − b) + 2ab·u. The first product is below 20p².
	g.routine("square2", fieldParams, func() {
		sum := g.scratch(2 * g.limbs)
		difference := limbAt(sum, g.limbs)
		g.blocks("z x", func(at []operand.Mem) {
			z, x := at[0], at[1]
			b := g.read(im(x))
			g.write(sum, g.carry(g.plus(x, b)))
			g.write(difference, g.carry(g.minus(x, b)))
			g.write(im(z), g.carry(g.montgomery(g.carry(g.plus(im(x), b)), x)))
			g.write(z, g.carry(g.montgomery(g.read(sum), difference)))
		})
	})
}

// butterflies emits a level of a transform on adjacent blocks. Each of the groups
// is n blocks x, then n blocks y, and has one block of factors w.
func (g *fieldGen) butterflies() {
	level := func(name string, butterfly func(x, y, w operand.Mem)) {
		g.routine(name, "x, w *uint64, groups, n int", func() {
			size := operand.U32(64 * g.limbs)
			x, w, n, half, count := g.arg("x"), g.arg("w"), g.arg("n"), g.GP64(), g.GP64()
			g.IMUL3Q(size, n, half)
			g.repeat("group", g.arg("groups"), func() {
				g.MOVQ(n, count)
				g.repeat("pair", count, func() {
					butterfly(operand.Mem{Base: x}, operand.Mem{Base: x, Index: half, Scale: 1}, operand.Mem{Base: w})
					g.ADDQ(size, x)
				})
				g.ADDQ(half, x)
				g.ADDQ(size, w)
			})
		})
	}
	// x, y = x + wy, x − wy. These two take values up to 29p, and the lazy one
	// leaves them up to 3p larger.
	split := func(finish func(number) number) func(x, y, w operand.Mem) {
		return func(x, y, w operand.Mem) {
			t := g.montgomery(g.read(y), w)
			g.write(y, finish(g.minus(x, t)))
			g.write(x, finish(g.plus(x, t)))
		}
	}
	level("split", split(g.shrink))
	level("splitLazy", split(g.carry))
	// x, y = x + y, w(x − y)
	level("join", func(x, y, w operand.Mem) {
		t := g.read(y)
		difference := g.carry(g.minus(x, t))
		g.write(x, g.shrink(g.plus(x, t)))
		g.write(y, g.carry(g.montgomery(difference, w)))
	})
}

// dot emits z = y + Σ factors[j]·x[j·termStep], where a factor is one lane's limbs.
func (g *fieldGen) dot() {
	g.routine("dot", fieldParams+", factors *uint64, terms, termStep int", func() {
		step := g.arg("termStep")
		g.blocks("z x y", func(at []operand.Mem) {
			w := g.newWide(nil)
			for i := range g.limbs {
				w.at(i)
				w.columns[g.limbs+i] = g.copyOf(limbAt(at[2], i))
			}
			term, factor := g.GP64(), g.arg("factors")
			g.MOVQ(at[1].Base, term)
			g.repeat("term", g.arg("terms"), func() {
				x := g.read(operand.Mem{Base: term})
				for i := range g.limbs {
					g.addRow(w, i, x, g.spread(operand.Mem{Base: factor, Disp: 8 * i}))
				}
				g.ADDQ(step, term)
				g.ADDQ(operand.U8(8*g.limbs), factor)
			})
			for i := range g.limbs {
				g.cancel(w, i)
			}
			g.write(at[0], g.shrink(w.columns[g.limbs:]))
		})
	})
}
