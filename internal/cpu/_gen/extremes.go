package main

import (
	"fmt"

	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// extremes emits, for a positive number of consecutive lines of at least 32 bytes:
//
//	values[i] = the greatest or least element of line i, or NaN if one is
//	if indices != nil { indices[i] = where the first of those is }
func (l typedLanes) extremes() (list string) {
	for i, op := range []string{"Max", "Min"} {
		name := "avx2" + l.name + "Line" + op
		function(l.c, l.decls, name, "(values *byte, indices *int32, a *byte, lines, bytes int)")
		l.extremeOfLines(i == 0)
		l.end()
		list += fmt.Sprintf("formula.Op%s: %s, ", op, name)
	}
	return list
}

func (l typedLanes) floatCompare(predicate int, a, b ymm) ymm {
	compare := []instruction{l.c.VCMPPS, l.c.VCMPPD}[l.size/8]
	return l.apply(func(ops ...operand.Op) { compare(operand.U8(predicate), ops[0], ops[1], ops[2]) }, a, b)
}

func (l typedLanes) extremeOfLines(greatest bool) {
	const unordered = 3
	c := l.c
	arg := func(name string) reg.Register { return c.Load(c.Param(name), c.GP64()) }
	values, indices, line, lines, bytes := arg("values"), arg("indices"), arg("a"), arg("lines"), arg("bytes")
	pick := l.extreme(greatest)()
	at, last, limit, best, nans := c.GP64(), c.GP64(), c.GP64(), c.YMM(), c.YMM()
	note := func(a, b ymm) {
		if l.float {
			c.VPOR(l.floatCompare(unordered, a, b), nans, nans)
		}
	}

	c.Label("line")
	c.LEAQ(operand.Mem{Base: line, Index: bytes, Scale: 1, Disp: -32}, last)
	c.MOVQ(line, at)
	c.VMOVDQU(operand.Mem{Base: last}, best) // which may overlap the vector before it
	c.VPXOR(best, best, nans)
	note(best, best)
	for _, vectors := range []int{4, 1} {
		label := fmt.Sprint("by", vectors)
		c.LEAQ(operand.Mem{Base: last, Disp: -32 * (vectors - 1)}, limit)
		c.JMP(operand.LabelRef(label + "Test"))
		c.Label(label)
		v := l.load(at, 0)
		if vectors == 4 {
			w, x, y := l.load(at, 32), l.load(at, 64), l.load(at, 96)
			note(v, w)
			note(x, y)
			v = pick(pick(v, w), pick(x, y))
		} else {
			note(v, v)
		}
		c.VMOVDQA(pick(best, v), best)
		c.ADDQ(imm(32*vectors), at)
		c.Label(label + "Test")
		c.CMPQ(at, limit)
		c.JCS(operand.LabelRef(label))
	}
	for distance := 16; distance >= l.size; distance /= 2 {
		turned := c.YMM()
		if distance == 16 {
			c.VPERM2I128(operand.U8(1), best, best, turned)
		} else {
			c.VPALIGNR(operand.U8(distance), best, best, turned)
		}
		c.VMOVDQA(pick(best, turned), best)
	}
	if l.float {
		c.VPTEST(nans, nans)
		c.JZ(operand.LabelRef("store"))
		c.VPCMPEQD(best, best, best)
		c.Label("store")
	}
	switch to := (operand.Mem{Base: values}); l.size {
	case 1:
		c.VPEXTRB(operand.U8(0), best.AsX(), to)
	case 2:
		c.VPEXTRW(operand.U8(0), best.AsX(), to)
	case 4:
		c.VMOVD(best.AsX(), to)
	default:
		c.VMOVQ(best.AsX(), to)
	}

	c.TESTQ(indices, indices)
	c.JZ(operand.LabelRef("next"))
	c.LEAQ(operand.Mem{Base: line, Disp: -32}, at)
	c.Label("search")
	c.ADDQ(imm(32), at)
	c.CMPQ(at, last)
	c.CMOVQHI(last, at)
	v, found := l.load(at, 0), c.GP64()
	equal, _ := l.relation("Equal")
	matches := equal(v, best)
	if l.float {
		c.VPOR(l.floatCompare(unordered, v, v), matches, matches)
	}
	c.VPMOVMSKB(matches, found.As32())
	c.TESTL(found.As32(), found.As32())
	c.JNZ(operand.LabelRef("found"))
	c.CMPQ(at, last) // another goroutine may have changed a wrapped array
	c.JNE(operand.LabelRef("search"))
	c.INCL(found.As32())
	c.Label("found")
	c.TZCNTL(found.As32(), found.As32())
	c.SUBQ(line, at)
	c.ADDQ(found, at)
	c.SHRQ(operand.U8(l.logSize()), at)
	c.MOVL(at.As32(), operand.Mem{Base: indices})
	c.ADDQ(imm(4), indices)

	c.Label("next")
	c.ADDQ(imm(l.size), values)
	c.ADDQ(bytes, line)
	c.DECQ(lines)
	c.JNZ(operand.LabelRef("line"))
}
