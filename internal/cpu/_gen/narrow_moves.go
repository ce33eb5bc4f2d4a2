package main

import (
	"bytes"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// emitNarrowMoves emits the AVX2 kernels that put narrow elements into words, and back.
func emitNarrowMoves(c *build.Context, decls *bytes.Buffer) {
	zipKernel(c, decls, "avx2ZipHalves", 2, 2, c.VPMOVZXWD)
	zipKernel(c, decls, "avx2ZipBytes", 1, 4, c.VPMOVZXBD)
	zipKernel(c, decls, "avx2ZipBytesAsInt16", 1, 2, func(ops ...operand.Op) {
		c.VPMOVSXBD(ops...)
		c.VPSLLD(operand.U8(16), ops[1], ops[1])
		c.VPSRLD(operand.U8(16), ops[1], ops[1])
	})

	// convert emits a kernel for a src whose length is a positive multiple of 16.
	convert := func(name, signature string, dstSize, srcSize int, prepare func() func(dst, src operand.Mem)) {
		function(c, decls, name, signature)
		dst, src := c.Load(c.Param("dst").Base(), c.GP64()), c.Load(c.Param("src").Base(), c.GP64())
		left, body := c.Load(c.Param("src").Len(), c.GP64()), prepare()
		c.Label("loop")
		body(operand.Mem{Base: dst}, operand.Mem{Base: src})
		c.ADDQ(imm(16*dstSize), dst)
		c.ADDQ(imm(16*srcSize), src)
		c.SUBQ(imm(16), left)
		c.JGT(operand.LabelRef("loop"))
		c.VZEROUPPER()
		c.RET()
	}
	convert("avx2BytesToInt16", "(dst []uint32, src []byte)", 2, 1, func() func(dst, src operand.Mem) {
		return func(dst, src operand.Mem) {
			c.VPMOVSXBW(src, reg.Y0)
			c.VMOVDQU(reg.Y0, dst)
		}
	})
	convert("avx2WidenBrain", "(dst []float32, src []uint16)", 4, 2, func() func(dst, src operand.Mem) {
		return func(dst, src operand.Mem) {
			for i := range 2 {
				c.VPMOVZXWD(src.Offset(16*i), reg.Y0)
				c.VPSLLD(operand.U8(16), reg.Y0, reg.Y0)
				c.VMOVDQU(reg.Y0, dst.Offset(32*i))
			}
		}
	})
	convert("avx2NarrowBrain", "(dst []uint16, src []float32)", 2, 4, func() func(dst, src operand.Mem) { return narrowBrain(c) })
}

// narrowBrain loads its constants, and returns the emitter of half.BF16 on 16 elements:
//
//	if x != x { return bits>>16 | 0x40 }
//	return (bits + 0x7fff + bits>>16&1) >> 16
func narrowBrain(c *build.Context) func(dst, src operand.Mem) {
	one, belowHalf, quiet := c.YMM(), c.YMM(), c.YMM()
	c.VPCMPEQD(reg.Y0, reg.Y0, reg.Y0)
	c.VPSRLD(operand.U8(31), reg.Y0, one)
	c.VPSRLD(operand.U8(17), reg.Y0, belowHalf)
	c.VPSLLD(operand.U8(6), one, quiet)
	return func(dst, src operand.Mem) {
		const unordered, quarters0213 = 3, 0xd8
		var rounded [2]reg.VecVirtual
		for i := range rounded {
			x, top, isNaN, y := c.YMM(), c.YMM(), c.YMM(), c.YMM()
			c.VMOVDQU(src.Offset(32*i), x)
			c.VCMPPS(operand.U8(unordered), x, x, isNaN)
			c.VPSRLD(operand.U8(16), x, top)
			c.VPAND(one, top, y)
			c.VPADDD(belowHalf, x, x)
			c.VPADDD(x, y, y)
			c.VPSRLD(operand.U8(16), y, y)
			c.VPOR(quiet, top, top)
			c.VBLENDVPS(isNaN, top, y, y)
			rounded[i] = y
		}
		c.VPACKUSDW(rounded[1], rounded[0], rounded[0])
		c.VPERMQ(operand.U8(quarters0213), rounded[0], rounded[0])
		c.VMOVDQU(rounded[0], dst)
	}
}

// zipKernel emits, for positive rows and a positive n that is a multiple of 8:
//
//	for p := range rows {
//		for j := range n {
//			dst[p][j] = field(src[per*p][j]) | field(src[per*p+1][j])<<(32/per) | …
//		}
//	}
func zipKernel(c *build.Context, decls *bytes.Buffer, name string, size, per int, field func(...operand.Op)) {
	function(c, decls, name, "(dst []uint32, src []byte, rows, n, dstStride, srcStride int)")
	dst, src := c.Load(c.Param("dst").Base(), c.GP64()), c.Load(c.Param("src").Base(), c.GP64())
	rows, n := c.Load(c.Param("rows"), c.GP64()), c.Load(c.Param("n"), c.GP64())
	dstStride, srcStride := c.Load(c.Param("dstStride"), c.GP64()), c.Load(c.Param("srcStride"), c.GP64())
	c.Label("row")
	from, j := make([]reg.Register, per), c.GP64()
	for i := range from {
		from[i] = c.GP64()
		c.MOVQ(src, from[i])
		c.ADDQ(srcStride, src)
	}
	c.XORQ(j, j)
	c.Label("vector")
	word, next := c.YMM(), c.YMM()
	field(operand.Mem{Base: from[0], Index: j, Scale: uint8(size)}, word)
	for i := 1; i < per; i++ {
		field(operand.Mem{Base: from[i], Index: j, Scale: uint8(size)}, next)
		c.VPSLLD(operand.U8(32/per*i), next, next)
		c.VPOR(next, word, word)
	}
	c.VMOVDQU(word, operand.Mem{Base: dst, Index: j, Scale: 4})
	c.ADDQ(imm(8), j)
	c.CMPQ(j, n)
	c.JLT(operand.LabelRef("vector"))
	c.ADDQ(dstStride, dst)
	c.DECQ(rows)
	c.JGT(operand.LabelRef("row"))
	c.VZEROUPPER()
	c.RET()
}
