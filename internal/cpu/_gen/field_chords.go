package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// chords emits the steps of affine additions, on rows of x and y in a base field or its extension. A step has
// one product, since the next would wait for it, and reads the rows where they are. Its blocks are packed.
//
//	runs       z = x₂ − x₁
//	slopes     y1 = y₁, and z = (y₂ − y₁)·z
//	abscissas  x₃ = z² − x₁ − x₂, and back = x₁ − x₃, below 2p
//	ordinates  y₃ = back·z − y1
func (g *wordsGen) chords(degree int) {
	mul, square := g.mul, g.square
	if degree == 2 {
		mul, square = g.mul2, g.square2
	}
	const x, y = 0, 1
	// parts runs body on the real and any imaginary part. in finds it in a block, and of in a row.
	parts := func(body func(in func(operand.Mem) operand.Mem, of func(row operand.Mem, coordinate int) operand.Mem)) {
		for part := range degree {
			body(func(v operand.Mem) operand.Mem { return v.Offset(64 * g.words * part) },
				func(row operand.Mem, coordinate int) operand.Mem {
					return wordAt(row, g.words*(coordinate*degree+part))
				})
		}
	}
	type (
		inBlock = func(operand.Mem) operand.Mem
		inRow   = func(operand.Mem, int) operand.Mem
		finder  = func(list string) (operand.Mem, reg.GPVirtual)
	)
	step := func(name string, blocks []string, body func(find finder, v []operand.Mem, temporary operand.Mem)) {
		const params = "z, y1, back, first, second *uint64, left, right, sums *uint32, n, rowStep int"
		g.routine(fmt.Sprint(name, degree), params, func() {
			var v []operand.Mem
			for _, name := range blocks {
				v = append(v, g.pointer(name))
			}
			lane, temporary := g.AllocLocal(8), g.AllocLocal(8*g.words*(8*(degree-1)+1))
			g.MOVQ(operand.U32(0), lane)
			find := func(list string) (operand.Mem, reg.GPVirtual) {
				refs := g.pointer(list)
				g.ADDQ(lane, refs.Base)
				return g.row(refs)
			}
			g.repeat("block", g.arg("n"), func() {
				g.lanes(func() {
					body(find, v, temporary)
					g.ADDQ(operand.U8(4), lane)
				}, v...)
				for _, p := range v[:len(v)*(degree-1)] {
					g.ADDQ(operand.U32(64*g.words), p.Base)
				}
			})
		})
	}
	step("runs", []string{"z"}, func(find finder, v []operand.Mem, _ operand.Mem) {
		left, _ := find("left")
		right, _ := find("right")
		parts(func(in inBlock, of inRow) { g.sub(in(v[0]), of(right, x), of(left, x)) })
	})
	step("slopes", []string{"z", "y1"}, func(find finder, v []operand.Mem, rise operand.Mem) {
		const negative = operand.U32(1)
		row, ref := find("left")
		parts(func(in inBlock, of inRow) { g.write(in(v[1]), g.signed(of(row, y), ref, negative)) })
		row, ref = find("right")
		parts(func(in inBlock, of inRow) { g.write(in(rise), g.minus(g.signed(of(row, y), ref, negative), in(v[1]))) })
		mul(v[0], rise, v[0])
	})
	step("abscissas", []string{"z", "back"}, func(find finder, v []operand.Mem, x3 operand.Mem) {
		square(x3, v[0], v[0])
		right, _ := find("right")
		parts(func(in inBlock, of inRow) { g.sub(in(x3), in(x3), of(right, x)) })
		left, _ := find("left")
		sum, _ := find("sums")
		parts(func(in inBlock, of inRow) {
			g.write(in(v[1]), g.chain(g.ADDQ, g.ADCQ, g.table, g.read(of(left, x)))) // before the sum takes that row
			g.sub(of(sum, x), in(x3), of(left, x))
			g.write(in(v[1]), g.chain(g.SUBQ, g.SBBQ, of(sum, x), g.read(in(v[1]))))
		})
	})
	step("ordinates", []string{"z", "y1", "back"}, func(find finder, v []operand.Mem, product operand.Mem) {
		mul(product, v[2], v[0])
		sum, _ := find("sums")
		parts(func(in inBlock, of inRow) { g.sub(of(sum, y), in(product), in(v[1])) })
	})
}
