package main

import (
	"bytes"
	"fmt"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The dense convolution's unit is tiles of output channels by pixels, the copies of short rows, 2×2 pools, and Winograd's transforms.
var _ = define(unit{dir: "tensor/internal/conv", emit: func(t tier, decls *bytes.Buffer) {
	var tables []string
	for _, e := range []element{f32, f64} {
		m, lanes := t.emitter(decls, e), lanesOf(t, e)
		strips := ""
		for _, rows := range []int{6, 4, 2, 1} {
			strips += fmt.Sprintf("{%d, []tile[%s]{", rows, e.goType)
			for vectors := 8; vectors > 0; vectors /= 2 {
				shape := tile{rows: rows, vectors: vectors, unrolled: rows > 2}
				if rows == 1 || vectors <= len(tileHeights[t.name]) {
					strips += fmt.Sprintf("{%d, %s}, ", vectors, m.tile("Tile", pixelParams, func(machine, tile) { pixelKernel(lanes, shape) }, shape))
				}
			}
			strips += "}},\n"
		}
		table := fmt.Sprintf("kernels[%s]{\nlanes: %d,\nstrips: []strip[%[1]s]{\n%[3]s},\n", e.goType, m.lanes(), strips)
		if e == f32 && t.arch == "amd64" { // AVX-512 uses AVX2's
			table += "copyRows: [...]rowCopy[float32]{1: avx2CopyBy1, 2: avx2CopyBy2},\nhalve: avx2Halve,\nhalveGradient: avx2HalveGradient,\n"
		}
		tables = append(tables, table+"}")
	}
	if t.name == "avx2" {
		rowCopyKernel(t.avo, decls, 1)
		rowCopyKernel(t.avo, decls, 2)
		halvingKernel(t.avo, decls, false)
		halvingKernel(t.avo, decls, true)
	}
	m := t.emitter(decls, f32)
	evaluate, interpolate := m.kernel("Evaluate", winogradParams, winogradInput), m.kernel("Interpolate", winogradParams, winogradOutput)
	t.register(decls, "tiers", "0", fmt.Sprintf("tier{\nf32: %s,\nf64: %s,\nevaluate: %s,\ninterpolate: %s,\n}", tables[0], tables[1], evaluate, interpolate))
}})

const pixelParams = "c, a, b, bias, residual, limits *%s, offsets *uint32, panels, k, cStride, ahead, pace, flags int"

// The bits of a pixel kernel's flags; package conv has the same list.
const (
	bitResume = iota
	bitRowBias
	bitResidual
	bitClamp
)

// A run has so many terms, or the last up to half as many more. One long chain would double the error of a deep model.
const runTerms = 128

// pixelKernel emits, for each row of the tile and each column j of so many panels:
//
//	sum := 0, or with resume c[row][j]
//	for each run of the k terms { part := 0; for p := range run { part = fma(a[p][row], b[offsets[p] + j], part) }; sum += part }
//	sum += bias[row]; sum += residual[row][j]; sum = min(limits[1], max(limits[0], sum)), each by its flag
//	c[row][j] = sum
//
// It prefetches what lies ahead bytes beyond a, and goes on by pace bytes for each four terms of each panel.
func pixelKernel(m laneMachine, t tile) {
	const c, b, residual, panels, stride, flags, a, later, offsets, count, at, pace, left, begun gpr = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13
	for r, name := range []string{"c", "b", "residual", "panels", "cStride", "flags"} {
		m.arg(gpr(r), name)
	}
	eachRow := func(first gpr, visit func(row int)) {
		m.move(at, first)
		for row := range t.rows {
			visit(row)
			m.add(at, stride)
		}
	}
	weight, pixels := t.spare(0), func(v int) vec { return t.spare(1 + v%4) }
	steps := func(n int) {
		countDown(m, fmt.Sprint("steps", n), count, n, func() {
			for step := range n {
				m.loadIndex(at, offsets, 4*step)
				m.add(at, b)
				for row := range t.rows {
					m.broadcastStep(weight, a, step*t.rows+row)
					for v := range t.vectors {
						if row == 0 {
							m.load(pixels(v), at, v*vectorBytes(m))
						}
						m.fma(t.sum(row, v), weight, pixels(v))
					}
				}
			}
			m.stepsDone(a, n*t.rows)
			m.addImm(offsets, 4*n)
			if n > 1 {
				m.prefetch(later, 0)
				m.add(later, pace)
			}
		})
	}

	m.arg(a, "a")
	m.arg(later, "ahead")
	m.add(later, a)
	m.arg(pace, "pace")
	m.label("panel")
	if t.rows > 1 {
		prefetchNext := func(int) {
			for disp := 0; disp < t.vectors*vectorBytes(m); disp += cacheLine {
				m.prefetch(at, t.vectors*vectorBytes(m)+disp)
			}
		}
		eachRow(c, prefetchNext)
		ifBit(m, flags, bitResidual, "fetched", func() { eachRow(residual, prefetchNext) })
	}
	m.arg(a, "a")
	m.arg(offsets, "offsets")
	m.arg(left, "k")
	m.move(begun, flags)
	m.label("run")
	t.each(func(row, v int) { m.zero(t.sum(row, v)) })
	m.move(count, left)
	m.addImm(left, -runTerms)
	m.jumpBelow(left, runTerms/2+1, "counted")
	m.setImm(count, runTerms)
	m.label("counted")
	if t.unrolled {
		steps(4)
	}
	steps(1)
	addRows := func(first gpr) {
		eachRow(first, func(row int) {
			for v := range t.vectors {
				m.load(pixels(v), at, v*vectorBytes(m))
				m.fadd(t.sum(row, v), t.sum(row, v), pixels(v))
			}
		})
	}
	ifBit(m, begun, bitResume, "resumed", func() { addRows(c) })
	m.jumpBelow(left, runTerms/2+1, "summed")
	eachRow(c, func(row int) { t.storeRow(m, row, at) })
	m.setImm(begun, 1<<bitResume)
	m.jump("run")
	m.label("summed")
	ifBit(m, flags, bitRowBias, "biased", func() {
		m.arg(at, "bias")
		t.each(func(row, v int) {
			if v == 0 {
				m.broadcast(weight, at, row*m.elementSize())
			}
			m.fadd(t.sum(row, v), t.sum(row, v), weight)
		})
	})
	ifBit(m, flags, bitResidual, "added", func() { addRows(residual) })
	ifBit(m, flags, bitClamp, "clamped", func() {
		m.arg(at, "limits")
		for i, pick := range []func(dst, a, b vec){m.fmax, m.fmin} {
			m.broadcast(weight, at, i*m.elementSize())
			t.each(func(row, v int) { pick(t.sum(row, v), weight, t.sum(row, v)) })
		}
	})
	eachRow(c, func(row int) { t.storeRow(m, row, at) })
	for _, r := range []gpr{c, b, residual} {
		m.addImm(r, t.vectors*vectorBytes(m))
	}
	m.addImm(panels, -1)
	m.jumpAtLeast(panels, 1, "panel")
}

// rowCopyKernel emits, for a step of 1 or 2 and at least one row and 4 columns: dst[i][j] = src[i][step·j]. A ragged
// edge is covered by a vector that overlaps the one before.
func rowCopyKernel(c *build.Context, decls *bytes.Buffer, step int) {
	function(c, decls, fmt.Sprint("avx2CopyBy", step), "(dst, src *float32, rows, cols, dstStride, srcStride int)")
	arg := func(name string) reg.Register { return c.Load(c.Param(name), c.GP64()) }
	dst, src, rows, cols, dstStride, srcStride := arg("dst"), arg("src"), arg("rows"), arg("cols"), arg("dstStride"), arg("srcStride")
	c.CMPQ(cols, imm(8))
	c.JLT(operand.LabelRef("by4"))
	for _, lanes := range []int{8, 4} {
		name, j, wide := fmt.Sprint("by", lanes), c.GP64(), c.YMM()
		v := map[int]reg.Register{8: wide, 4: wide.AsX()}[lanes]
		copyAt := func(j reg.Register) {
			c.VMOVUPS(operand.Mem{Base: src, Index: j, Scale: uint8(4 * step)}, v)
			if step == 2 { // the second load starts at an odd element, so that it ends at the last one wanted
				c.VSHUFPS(operand.U8(0xd8), operand.Mem{Base: src, Index: j, Scale: 8, Disp: 4 * (lanes - 1)}, v, v)
			}
			if step == 2 && lanes == 8 {
				c.VPERMPD(operand.U8(0xd8), v, v)
			}
			c.VMOVUPS(v, operand.Mem{Base: dst, Index: j, Scale: 4})
		}
		c.Label(name)
		c.SUBQ(imm(lanes), cols)
		c.Label(name + "Row")
		c.XORQ(j, j)
		c.Label(name + "Vector")
		copyAt(j)
		c.ADDQ(imm(lanes), j)
		c.CMPQ(j, cols)
		c.JLT(operand.LabelRef(name + "Vector"))
		copyAt(cols)
		c.ADDQ(dstStride, dst)
		c.ADDQ(srcStride, src)
		c.DECQ(rows)
		c.JNZ(operand.LabelRef(name + "Row"))
		c.VZEROUPPER()
		c.RET()
	}
}
