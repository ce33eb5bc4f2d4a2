package main

import (
	"bytes"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// halvingKernel emits the 2×2 max pool of so many pairs of rows of x, whose width is even and at least 8, or
// its gradient, which sets all of dx. A ragged edge is covered by a vector that overlaps the one before.
func halvingKernel(c *build.Context, decls *bytes.Buffer, gradient bool) {
	const equal, unordered, swapNeighbors = 0, 3, 0xb1
	name := map[bool]string{false: "avx2Halve", true: "avx2HalveGradient"}[gradient]
	function(c, decls, name, "(dx, x, pooled *float32, pairs, width int)")
	l := typedLanes{c, decls, scalarType{size: 4, float: true}}
	arg := func(name string) reg.Register { return c.Load(c.Param(name), c.GP64()) }
	dx, x, pooled, pairs, width := arg("dx"), arg("x"), arg("pooled"), arg("pairs"), arg("width")
	j, last, below, dxBelow, evens, zero := c.GP64(), c.GP64(), c.GP64(), c.GP64(), l.constant(0x06040200), l.constant(0)
	c.VPMOVZXBD(evens.AsX(), evens)
	c.LEAQ(operand.Mem{Base: width, Disp: -8}, last)
	or := func(a, b ymm) ymm { return l.apply(plain(c.VPOR), a, b) }
	unless := func(mask, a ymm) ymm { return l.apply(plain(c.VPANDN), mask, a) }
	swapped := func(a ymm) ymm { return l.shifted(c.VPSHUFD, a, swapNeighbors) }

	fourWindows := func(j reg.Register) {
		at := func(base reg.Register) operand.Mem { return operand.Mem{Base: base, Index: j, Scale: 4} }
		top, bottom, window := c.YMM(), c.YMM(), operand.Mem{Base: pooled, Index: j, Scale: 2}
		c.VMOVUPS(at(x), top)
		c.VMOVUPS(at(below), bottom)
		greatest, nan := l.apply(c.VMAXPS, top, bottom), l.floatCompare(unordered, top, bottom)
		greatest = or(l.apply(c.VMAXPS, greatest, swapped(greatest)), or(nan, swapped(nan)))
		if !gradient {
			c.VMOVUPS(l.apply(c.VPERMPS, evens, greatest).AsX(), window)
			return
		}
		grad := c.YMM()
		c.VPMOVZXDQ(window, grad)
		c.VMOVSLDUP(grad, grad)
		grad = l.apply(c.VADDPS, grad, zero) // as a sum from 0 would leave it
		taken := zero
		for i, row := range []ymm{top, bottom} {
			wins := or(l.floatCompare(equal, row, greatest), l.floatCompare(unordered, row, row))
			first := unless(or(taken, l.shifted(c.VPSLLQ, wins, 32)), wins)
			c.VMOVUPS(l.apply(c.VANDPS, first, grad), at([]reg.Register{dx, dxBelow}[i]))
			taken = or(wins, swapped(wins))
		}
	}

	c.Label("pair")
	c.LEAQ(operand.Mem{Base: x, Index: width, Scale: 4}, below)
	c.LEAQ(operand.Mem{Base: dx, Index: width, Scale: 4}, dxBelow)
	c.XORQ(j, j)
	c.JMP(operand.LabelRef("test"))
	c.Label("vector")
	fourWindows(j)
	c.ADDQ(imm(8), j)
	c.Label("test")
	c.CMPQ(j, last)
	c.JLT(operand.LabelRef("vector"))
	fourWindows(last)
	c.LEAQ(operand.Mem{Base: x, Index: width, Scale: 8}, x)
	c.LEAQ(operand.Mem{Base: dx, Index: width, Scale: 8}, dx)
	c.LEAQ(operand.Mem{Base: pooled, Index: width, Scale: 2}, pooled)
	c.DECQ(pairs)
	c.JNZ(operand.LabelRef("pair"))
	l.end()
}
