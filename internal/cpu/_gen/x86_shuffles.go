package main

import (
	"bytes"

	"github.com/mmcloughlin/avo/attr"
	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The kernels here move or resize lanes, which the machine interface cannot say.

func function(c *build.Context, decls *bytes.Buffer, name, signature string) {
	declare(decls, name, signature)
	c.Function(name)
	c.Attributes(attr.NOSPLIT)
	c.SignatureExpr("func" + signature)
}

// compactKernel emits, for a table whose length is a positive multiple of 16:
//
//	for i, row := range table {
//		if uint32(row) < limit {
//			from[n], to[n] = row, i
//			n++
//		}
//	}
//
// It may write 16 entries past n. counting holds 0 to 16. It prefetches what lies
// ahead bytes beyond the table.
func compactKernel(c *build.Context, decls *bytes.Buffer) {
	function(c, decls, "avx512Compact", "(from, to, table, counting []int32, ahead int, limit uint32) int")
	from := c.Load(c.Param("from").Base(), c.GP64())
	to := c.Load(c.Param("to").Base(), c.GP64())
	table := c.Load(c.Param("table").Base(), c.GP64())
	left := c.Load(c.Param("table").Len(), c.GP64())
	counting := c.Load(c.Param("counting").Base(), c.GP64())
	limit, index, sixteen := c.ZMM(), c.ZMM(), c.ZMM()
	c.VPBROADCASTD(c.Load(c.Param("limit"), c.GP32()), limit)
	c.VMOVDQU32(operand.Mem{Base: counting}, index)
	c.VPBROADCASTD(operand.Mem{Base: counting, Disp: 64}, sixteen)
	ahead, n := c.Load(c.Param("ahead"), c.GP64()), c.GP64()
	c.XORQ(n, n)

	c.Label("loop")
	rows, kept, present, count := c.ZMM(), c.ZMM(), c.K(), c.GP64()
	c.VMOVDQU32(operand.Mem{Base: table}, rows)
	c.PREFETCHT1(operand.Mem{Base: table, Index: ahead, Scale: 1})
	const lessThan = 1
	c.VPCMPUD(operand.U8(lessThan), limit, rows, present)
	// Compressing straight to memory is microcoded on some CPUs.
	c.VPCOMPRESSD_Z(rows, present, kept)
	c.VMOVDQU32(kept, operand.Mem{Base: from, Index: n, Scale: 4})
	c.VPCOMPRESSD_Z(index, present, kept)
	c.VMOVDQU32(kept, operand.Mem{Base: to, Index: n, Scale: 4})
	c.KMOVW(present, count.As32())
	c.POPCNTL(count.As32(), count.As32())
	c.ADDQ(count, n)
	c.VPADDD(sixteen, index, index)
	c.ADDQ(imm(64), table)
	c.SUBQ(imm(16), left)
	c.JGT(operand.LabelRef("loop"))

	c.Store(n, c.ReturnIndex(0))
	c.VZEROUPPER()
	c.RET()
}

// transposeKernel emits, for positive numbers of bands and blocks:
//
//	for i := range 8 * bands {
//		for j := range 8 * blocks {
//			dst[j][i] = src[i][j]
//		}
//	}
func transposeKernel(c *build.Context, decls *bytes.Buffer) {
	function(c, decls, "avx2Transpose", "(dst, src []uint32, bands, blocks, dstStride, srcStride int)")
	left := c.Load(c.Param("dst").Base(), c.GP64())
	top := c.Load(c.Param("src").Base(), c.GP64())
	bands := c.Load(c.Param("bands"), c.GP64())
	dstStride := c.Load(c.Param("dstStride"), c.GP64())
	srcStride := c.Load(c.Param("srcStride"), c.GP64())
	dst := c.GP64()
	src := c.GP64()
	lower := c.GP64()
	ahead := c.GP64()
	three := c.GP64()
	blocks := c.GP64()
	c.LEAQ(operand.Mem{Base: srcStride, Index: srcStride, Scale: 2}, three)
	row := func(base reg.Register, i, disp int) operand.Mem {
		index := []reg.Register{nil, srcStride, srcStride, three}[i]
		return operand.Mem{Base: base, Index: index, Scale: []uint8{0, 1, 2, 1}[i], Disp: disp}
	}

	c.Label("band")
	c.MOVQ(left, dst)
	c.MOVQ(top, src)
	c.LEAQ(operand.Mem{Base: src, Index: srcStride, Scale: 4}, lower)
	c.Load(c.Param("blocks"), blocks)
	c.Label("loop")
	// The pieces of rows are too short for the hardware to fetch ahead.
	for _, base := range []reg.Register{src, lower} {
		c.LEAQ(operand.Mem{Base: base, Index: three, Scale: 8}, ahead)
		for i := range 4 {
			c.PREFETCHT0(row(ahead, i, 0))
		}
	}
	for half := range 2 {
		// Four columns of row i and of row i+4 share a register, which leaves
		// a 4×4 transpose within each of its halves.
		var r, t [4]reg.VecVirtual
		for i := range r {
			r[i], t[i] = c.YMM(), c.YMM()
			c.VMOVUPS(row(src, i, 16*half), r[i].AsX())
			c.VINSERTF128(operand.U8(1), row(lower, i, 16*half), r[i], r[i])
		}
		c.VUNPCKLPS(r[1], r[0], t[0])
		c.VUNPCKLPS(r[3], r[2], t[1])
		c.VUNPCKHPS(r[1], r[0], t[2])
		c.VUNPCKHPS(r[3], r[2], t[3])
		c.VUNPCKLPD(t[1], t[0], r[0])
		c.VUNPCKHPD(t[1], t[0], r[1])
		c.VUNPCKLPD(t[3], t[2], r[2])
		c.VUNPCKHPD(t[3], t[2], r[3])
		for _, column := range r {
			c.VMOVUPS(column, operand.Mem{Base: dst})
			c.ADDQ(dstStride, dst)
		}
	}
	c.ADDQ(imm(32), src)
	c.ADDQ(imm(32), lower)
	c.DECQ(blocks)
	c.JNZ(operand.LabelRef("loop"))
	c.ADDQ(imm(32), left)
	c.LEAQ(operand.Mem{Base: top, Index: srcStride, Scale: 8}, top)
	c.DECQ(bands)
	c.JNZ(operand.LabelRef("band"))
	c.VZEROUPPER()
	c.RET()
}

// halfKernels emits the conversions between float32 and float16, for a src
// whose length is a positive multiple of 8.
func halfKernels(c *build.Context, decls *bytes.Buffer) {
	emit := func(name, signature string, dstSize, srcSize int, convert func(dst, src operand.Mem)) {
		function(c, decls, name, signature)
		dst := c.Load(c.Param("dst").Base(), c.GP64())
		src := c.Load(c.Param("src").Base(), c.GP64())
		left := c.Load(c.Param("src").Len(), c.GP64())
		c.Label("loop")
		convert(operand.Mem{Base: dst}, operand.Mem{Base: src})
		c.PREFETCHT0(operand.Mem{Base: map[bool]reg.Register{true: dst, false: src}[dstSize == 2], Disp: fetchAhead})
		c.ADDQ(imm(8*dstSize), dst)
		c.ADDQ(imm(8*srcSize), src)
		c.SUBQ(imm(8), left)
		c.JGT(operand.LabelRef("loop"))
		c.VZEROUPPER()
		c.RET()
	}
	emit("avx2Widen", "(dst []float32, src []uint16)", 4, 2, func(dst, src operand.Mem) {
		c.VCVTPH2PS(src, reg.Y0)
		c.VMOVUPS(reg.Y0, dst)
	})
	emit("avx2Narrow", "(dst []uint16, src []float32)", 2, 4, func(dst, src operand.Mem) {
		const nearestEven = 0
		c.VMOVUPS(src, reg.Y0)
		c.VCVTPS2PH(operand.U8(nearestEven), reg.Y0, dst)
	})
}
