package main

import (
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const offerParams = "pairs *uint32, at *int32, keys, lasts, queue *uint64, hits, width int"

// offerKernel emits distance.Kernels.Offer for AVX-512, where a list is three
// vectors. It first queues, without locks or branches, the offers that would
// change a list, since most would not. Then it makes those.
func offerKernel(m distanceX86) {
	const pairs, at, keys, lasts, queue, end, hits, width, p, q, key, list, x, y gpr = 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13
	const old, apart, wide, ones, zeros, temp, before vec = 0, 3, 6, 7, 8, 9, 10
	const lockBit = operand.U8(63)
	c, masks := m.c, []reg.Register{reg.K1, reg.K2, reg.K3}
	indexed := func(base, index gpr, size uint8, disp int) operand.Mem {
		return operand.Mem{Base: m.g(base), Index: m.g(index), Scale: size, Disp: disp}
	}
	// find sets x to 0 unless the row's list has the key with either mark.
	find := func(row gpr) {
		m.move(list, row)
		m.mul(list, width)
		c.LEAQ(indexed(keys, list, 8, 0), m.g(list))
		c.VPBROADCASTQ(m.g(key), m.v(wide))
		for i, mask := range masks {
			c.VPXORQ(m.at(list, 64*i), m.v(wide), mask, m.v(apart+vec(i)))
		}
		c.VPMINUQ(m.v(apart), m.v(apart+1), m.v(temp))
		c.VPMINUQ(m.v(apart+2), m.v(temp), m.v(temp))
		c.VPCMPUQ(operand.U8(2), m.v(ones), m.v(temp), reg.K4) // at most 1
		c.KMOVB(reg.K4, x86GPRs[x].As32())
	}
	for r, name := range []string{pairs: "pairs", at: "at", keys: "keys", lasts: "lasts", queue: "queue", end: "queue", hits: "hits", width: "width"} {
		m.arg(gpr(r), name)
	}
	c.XORQ(m.g(x), m.g(x))
	c.BTSQ(m.g(width), m.g(x))
	c.DECQ(m.g(x))
	for i, mask := range masks {
		c.KMOVB(x86GPRs[x].As32(), mask)
		c.SHRQ(operand.U8(8), m.g(x))
		c.VPTERNLOGQ(operand.U8(0xff), m.v(apart+vec(i)), m.v(apart+vec(i)), m.v(apart+vec(i)))
	}
	c.VPSRLQ(operand.U8(63), m.v(apart), m.v(ones))
	m.zero(zeros)

	countDown(m, "sift", hits, 1, func() {
		for i, r := range []gpr{p, q} {
			c.MOVWLZX(m.at(pairs, 2*i), x86GPRs[r].As32())
			c.MOVL(indexed(at, r, 4, 0), x86GPRs[r].As32())
		}
		for _, rows := range [][2]gpr{{p, q}, {q, p}} {
			m.loadIndex(key, pairs, hitsEstimates)
			c.SHLQ(operand.U8(32), m.g(key))
			c.LEAQ(indexed(key, rows[1], 2, 1), m.g(key))
			find(rows[0])
			c.MOVQ(m.g(key), m.at(end, 0))
			c.MOVQ(m.g(rows[0]), m.at(end, 8))
			c.MOVQ(indexed(lasts, rows[0], 8, 0), m.g(y))
			c.BTRQ(lockBit, m.g(y))
			m.subtract(key, y)
			c.DECQ(m.g(x))
			c.ANDQ(m.g(key), m.g(x)) // negative if both are
			c.SHRQ(operand.U8(63), m.g(x))
			c.SHLQ(operand.U8(4), m.g(x))
			m.add(end, x)
		}
		m.addImm(pairs, 4)
	})

	m.jump("more")
	m.label("wait")
	c.PAUSE()
	m.label("offer")
	m.loadPointer(key, queue, 0)
	m.loadPointer(p, queue, 8)
	c.MOVQ(indexed(lasts, p, 8, 0), m.g(y))
	c.BTSQ(lockBit, m.g(y))
	c.JCS(operand.LabelRef("wait"))
	c.XCHGQ(m.g(y), indexed(lasts, p, 8, 0)) // this may be an older last, which is safe, until the lock is given up
	c.TESTQ(m.g(y), m.g(y))
	c.JS(operand.LabelRef("wait"))
	find(p)
	c.MOVQ(indexed(list, width, 8, -8), m.g(y))
	m.jumpAtLeast(x, 1, "unlock")
	// Each place takes the key, kept between the old keys before it and there.
	c.CMPQ(m.g(key), m.g(y))
	c.CMOVQLT(m.g(key), m.g(y))
	c.CMPQ(m.g(y), indexed(list, width, 8, -16))
	c.CMOVQLT(indexed(list, width, 8, -16), m.g(y))
	for i, mask := range masks {
		c.VMOVDQU64_Z(m.at(list, 64*i), mask, m.v(old+vec(i)))
	}
	for i, previous := range []vec{zeros, old, old + 1} {
		c.VALIGNQ(operand.U8(7), m.v(previous), m.v(old+vec(i)), m.v(before))
		c.VPMINUQ(m.v(wide), m.v(old+vec(i)), m.v(temp))
		c.VPMAXUQ(m.v(before), m.v(temp), m.v(temp))
		c.VMOVDQU64(m.v(temp), masks[i], m.at(list, 64*i))
	}
	m.label("unlock")
	c.BTRQ(operand.U8(0), m.g(y))
	c.MOVQ(m.g(y), indexed(lasts, p, 8, 0))
	m.addImm(queue, 16)
	m.label("more")
	m.jumpLess(queue, end, "offer")
}
