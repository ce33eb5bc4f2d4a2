package main

import (
	"bytes"
	"cmp"
	"fmt"
	"math/bits"
	"slices"
	"strings"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The typed unit is integer arithmetic, comparisons, selection and casts. Memory bounds
// them, so AVX-512 uses AVX2's.
var _ = define(unit{dir: "internal/cpu/vec", prefix: "typed_", emit: func(t tier, decls *bytes.Buffer) {
	if t.name != "avx2" {
		return
	}
	var maps, clamps, extremes, comparisons, selections strings.Builder
	for _, e := range scalarTypes {
		l := typedLanes{t.avo, decls, e}
		fmt.Fprintf(&comparisons, "array.%s: {%s},\n", e.name, l.comparisons())
		fmt.Fprintf(&extremes, "array.%s: {%s},\n", e.name, l.extremes())
		if e.float {
			continue
		}
		fmt.Fprintf(&maps, "array.%s: {%s},\n", e.name, l.maps())
		fmt.Fprintf(&clamps, "array.%s: %s,\n", e.name, l.clamp())
	}
	for _, size := range []int{1, 2, 4, 8} {
		fmt.Fprintf(&selections, "%d: %s, ", size, selectKernel(t.avo, decls, size))
	}
	t.register(decls, "typedTiers", "0", fmt.Sprintf(
		"typedTier{\nmaps: [types][steps]pairKernel{\n%s},\nclamps: [types]pairKernel{\n%s},\nsum: %s,\nextremes: [types][steps]extremeKernel{\n%s},\n"+
			"compare: [types][relations]pairKernel{\n%s},\n"+
			"choose: [9]selectKernel{%s},\ncasts: [types][types]castKernel{\n%s},\n}",
		&maps, &clamps, typedLanes{t.avo, decls, scalarType{name: "Int64", size: 8}}.sum(), &extremes, &comparisons, &selections, castKernels(t.avo, decls)))
}})

// scalarType is the type of a lane.
type scalarType struct {
	name          string
	size          int
	signed, float bool
}

var scalarTypes = []scalarType{
	{"Int8", 1, true, false}, {"Uint8", 1, false, false}, {"Int16", 2, true, false}, {"Uint16", 2, false, false},
	{"Int32", 4, true, false}, {"Uint32", 4, false, false},
	{"Int64", 8, true, false}, {"Uint64", 8, false, false}, {"Float32", 4, true, true}, {"Float64", 8, true, true},
}

// typedLanes emits AVX2 for one type.
type typedLanes struct {
	c     *build.Context
	decls *bytes.Buffer
	scalarType
}

type (
	ymm         = reg.VecVirtual
	instruction = func(...operand.Op)
	// pairOp emits what it needs before a loop, and returns what emits the function in it.
	pairOp func() func(a, b ymm) ymm
)

// plain adapts an instruction that has no form for AVX-512's masks.
func plain(f func(a, b, dst operand.Op)) instruction {
	return func(ops ...operand.Op) { f(ops[0], ops[1], ops[2]) }
}

func (l typedLanes) apply(f instruction, a, b ymm) ymm {
	dst := l.c.YMM()
	f(b, a, dst)
	return dst
}

func (l typedLanes) shifted(f instruction, a ymm, n int) ymm {
	dst := l.c.YMM()
	f(operand.U8(n), a, dst)
	return dst
}

// bySize applies the instruction for lanes of 1, 2, 4 or 8 bytes.
func (l typedLanes) bySize(a, b ymm, forms ...instruction) ymm {
	return l.apply(forms[l.logSize()], a, b)
}

func (l typedLanes) logSize() int { return bits.TrailingZeros(uint(l.size)) }

// constant returns a vector that repeats eight bytes.
func (l typedLanes) constant(pattern uint64) ymm {
	word, v := l.c.GP64(), l.c.YMM()
	l.c.MOVQ(operand.U64(pattern), word)
	l.c.VMOVQ(word, v.AsX())
	l.c.VPBROADCASTQ(v.AsX(), v)
	return v
}

func (l typedLanes) load(base reg.Register, disp int) ymm {
	v := l.c.YMM()
	l.c.VMOVDQU(operand.Mem{Base: base, Disp: disp}, v)
	return v
}

func (l typedLanes) blend(mask, then, otherwise ymm) ymm {
	dst := l.c.YMM()
	l.c.VPBLENDVB(mask, then, otherwise, dst)
	return dst
}

func (l typedLanes) add() func(a, b ymm) ymm {
	return func(a, b ymm) ymm { return l.bySize(a, b, l.c.VPADDB, l.c.VPADDW, l.c.VPADDD, l.c.VPADDQ) }
}

func (l typedLanes) sub() func(a, b ymm) ymm {
	return func(a, b ymm) ymm { return l.bySize(a, b, l.c.VPSUBB, l.c.VPSUBW, l.c.VPSUBD, l.c.VPSUBQ) }
}

func (l typedLanes) neg() func(a, _ ymm) ymm {
	zero := l.constant(0)
	return func(a, _ ymm) ymm { return l.sub()(zero, a) }
}

func (l typedLanes) abs() func(a, _ ymm) ymm {
	neg, greatest := l.neg(), l.extreme(true)()
	return func(a, _ ymm) ymm { return greatest(a, neg(a, a)) }
}

func (l typedLanes) mul() func(a, b ymm) ymm {
	c := l.c
	switch l.size {
	case 1:
		even := l.constant(0x00ff00ff00ff00ff)
		return func(a, b ymm) ymm {
			odd := l.apply(c.VPMULLW, l.shifted(c.VPSRLW, a, 8), l.apply(plain(c.VPANDN), even, b))
			return l.blend(even, l.apply(c.VPMULLW, a, b), odd)
		}
	case 2, 4:
		return func(a, b ymm) ymm { return l.bySize(a, b, nil, c.VPMULLW, c.VPMULLD) }
	}
	return func(a, b ymm) ymm {
		cross := l.add()(l.apply(c.VPMULUDQ, l.shifted(c.VPSRLQ, a, 32), b), l.apply(c.VPMULUDQ, a, l.shifted(c.VPSRLQ, b, 32)))
		return l.add()(l.apply(c.VPMULUDQ, a, b), l.shifted(c.VPSLLQ, cross, 32))
	}
}

// div divides int32 as float64, whose quotient never rounds up to the next integer.
func (l typedLanes) div() func(a, b ymm) ymm {
	c := l.c
	if l.size < 4 {
		return l.divFields()
	}
	half := func(v ymm, i int) ymm {
		wide := c.YMM()
		c.VEXTRACTI128(operand.U8(i), v, wide.AsX())
		c.VCVTDQ2PD(wide.AsX(), wide)
		return wide
	}
	return func(a, b ymm) ymm {
		var quotients [2]ymm
		for i := range quotients {
			quotients[i] = c.YMM()
			c.VCVTTPD2DQY(l.apply(c.VDIVPD, half(a, i), half(b, i)), quotients[i].AsX())
		}
		c.VINSERTI128(operand.U8(1), quotients[1].AsX(), quotients[0], quotients[0])
		return quotients[0]
	}
}

// divFields divides each narrow field of a word as float32, likewise.
func (l typedLanes) divFields() func(a, b ymm) ymm {
	c, down, width := l.c, l.c.VPSRLD, 8*l.size
	if l.signed {
		down = c.VPSRAD
	}
	field := func(v ymm, i int) ymm {
		wide := l.shifted(down, l.shifted(c.VPSLLD, v, 32-width*(i+1)), 32-width)
		c.VCVTDQ2PS(wide, wide)
		return wide
	}
	return func(a, b ymm) (all ymm) {
		for i := range 32 / width {
			quotient := l.apply(c.VDIVPS, field(a, i), field(b, i))
			c.VCVTTPS2DQ(quotient, quotient)
			quotient = l.shifted(c.VPSLLD, quotient, 32-width)
			if i > 0 {
				quotient = l.apply(plain(c.VPOR), quotient, l.shifted(c.VPSRLD, all, width))
			}
			all = quotient
		}
		return all
	}
}

// greater gives a mask of a > b.
func (l typedLanes) greater() func(a, b ymm) ymm {
	signed := func(a, b ymm) ymm { return l.bySize(a, b, l.c.VPCMPGTB, l.c.VPCMPGTW, l.c.VPCMPGTD, l.c.VPCMPGTQ) }
	if l.signed {
		return signed
	}
	signs := l.constant([]uint64{0x8080808080808080, 0x8000800080008000, 0x8000000080000000, 1 << 63}[l.logSize()])
	return func(a, b ymm) ymm {
		return signed(l.apply(plain(l.c.VPXOR), a, signs), l.apply(plain(l.c.VPXOR), b, signs))
	}
}

func (l typedLanes) extreme(greatest bool) pairOp {
	c := l.c
	forms := map[[2]bool][]instruction{
		{true, true}: {c.VPMAXSB, c.VPMAXSW, c.VPMAXSD}, {true, false}: {c.VPMAXUB, c.VPMAXUW, c.VPMAXUD},
		{false, true}: {c.VPMINSB, c.VPMINSW, c.VPMINSD}, {false, false}: {c.VPMINUB, c.VPMINUW, c.VPMINUD},
	}[[2]bool{greatest, l.signed}]
	return func() func(a, b ymm) ymm {
		if l.float {
			forms := map[bool][]instruction{true: {c.VMAXPS, c.VMAXPD}, false: {c.VMINPS, c.VMINPD}}[greatest]
			return func(a, b ymm) ymm { return l.apply(forms[l.size/8], a, b) }
		}
		if l.size < 8 {
			return func(a, b ymm) ymm { return l.bySize(a, b, forms...) }
		}
		greater := l.greater()
		return func(a, b ymm) ymm {
			if greatest {
				return l.blend(greater(a, b), a, b)
			}
			return l.blend(greater(a, b), b, a)
		}
	}
}

// loop emits a function whose body runs groups times, at least once. Each round then moves
// every pointer on: by so many bytes, or for 0 by the argument named after it and "Step".
func (l typedLanes) loop(name, signature string, moves map[string]int, before func(at map[string]reg.Register) func()) string {
	c := l.c
	name = "avx2" + name
	function(c, l.decls, name, signature)
	at, steps, names := map[string]reg.Register{}, map[string]operand.Op{}, []string{}
	for _, pointer := range []string{"dst", "cond", "a", "b"} {
		bytes, moved := moves[pointer]
		if !moved {
			continue
		}
		names, at[pointer], steps[pointer] = append(names, pointer), c.Load(c.Param(pointer), c.GP64()), imm(bytes)
		if bytes == 0 {
			steps[pointer] = c.Load(c.Param(pointer+"Step"), c.GP64())
		}
	}
	groups := c.Load(c.Param("groups"), c.GP64())
	body := before(at)
	c.Label("loop")
	body()
	for _, pointer := range names {
		for disp := 0; disp < cmp.Or(moves[pointer], 32*l.size); disp += cacheLine {
			c.PREFETCHT0(operand.Mem{Base: at[pointer], Disp: fetchAhead/4 + disp})
		}
		c.ADDQ(steps[pointer], at[pointer])
	}
	c.DECQ(groups)
	c.JNZ(operand.LabelRef("loop"))
	return name
}

func (l typedLanes) end() {
	l.c.VZEROUPPER()
	l.c.RET()
}

const pairSignature = "(dst, a, b *byte, groups, aStep, bStep int)"

// maps emits, for groups of 32 elements: dst[i] = a[i] op b[i].
func (l typedLanes) maps() (list string) {
	for _, op := range []struct {
		name string
		emit pairOp
	}{
		{"Add", l.add}, {"Sub", l.sub}, {"Mul", l.mul}, {"Div", l.div}, {"Max", l.extreme(true)}, {"Min", l.extreme(false)}, {"Neg", l.neg}, {"Abs", l.abs},
	} {
		signless := slices.Contains([]string{"Add", "Sub", "Mul", "Neg"}, op.name)
		switch {
		case op.name == "Div" && l.name != "Int32" && l.size > 2, op.name == "Abs" && !l.signed:
			continue
		case signless && !l.signed:
			list += fmt.Sprintf("formula.Op%s: avx2Int%d%[1]s, ", op.name, 8*l.size)
			continue
		}
		name := l.loop(l.name+op.name, pairSignature, map[string]int{"dst": 32 * l.size, "a": 0, "b": 0}, func(at map[string]reg.Register) func() {
			f := op.emit()
			return func() {
				for disp := 0; disp < 32*l.size; disp += 32 {
					l.c.VMOVDQU(f(l.load(at["a"], disp), l.load(at["b"], disp)), operand.Mem{Base: at["dst"], Disp: disp})
				}
			}
		})
		l.end()
		list += fmt.Sprintf("formula.Op%s: %s, ", op.name, name)
	}
	return list
}

// clamp emits, for groups of 32 elements: dst[i] = min(max(a[i], low), high). b has a vector of each of those.
func (l typedLanes) clamp() string {
	defer l.end()
	return l.loop(l.name+"Clamp", pairSignature, map[string]int{"dst": 32 * l.size, "a": 0, "b": 0}, func(at map[string]reg.Register) func() {
		low, high, greater, lesser := l.load(at["b"], 0), l.load(at["b"], 32), l.extreme(true)(), l.extreme(false)()
		return func() {
			for disp := 0; disp < 32*l.size; disp += 32 {
				l.c.VMOVDQU(lesser(greater(l.load(at["a"], disp), low), high), operand.Mem{Base: at["dst"], Disp: disp})
			}
		}
	})
}

// sum emits, for groups of 32 elements, the sum of each lane of a's vectors with that of the 32 bytes at acc.
func (l typedLanes) sum() string {
	var acc reg.Register
	var total ymm
	name := l.loop(l.name+"Sum", "(acc, a *byte, groups int)", map[string]int{"a": 32 * l.size}, func(at map[string]reg.Register) func() {
		acc = l.c.Load(l.c.Param("acc"), l.c.GP64())
		total = l.load(acc, 0)
		var tree func(first, n int) ymm
		tree = func(first, n int) ymm {
			if n == 1 {
				return l.load(at["a"], 32*first)
			}
			return l.add()(tree(first, n/2), tree(first+n/2, n/2))
		}
		return func() { l.c.VMOVDQA(l.add()(total, tree(0, l.size)), total) }
	})
	l.c.VMOVDQU(total, operand.Mem{Base: acc})
	l.end()
	return name
}

// relation returns what gives a mask, and whether that is the relation's opposite.
func (l typedLanes) relation(name string) (mask func(a, b ymm) ymm, opposite bool) {
	c := l.c
	if l.float {
		predicate := map[string]int{"Equal": 0, "NotEqual": 4, "Less": 0x11, "LessEqual": 0x12}[name]
		return func(a, b ymm) ymm { return l.floatCompare(predicate, a, b) }, false
	}
	switch name {
	case "Less":
		greater := l.greater()
		return func(a, b ymm) ymm { return greater(b, a) }, false
	case "LessEqual":
		return l.greater(), true
	}
	return func(a, b ymm) ymm { return l.bySize(a, b, c.VPCMPEQB, c.VPCMPEQW, c.VPCMPEQD, c.VPCMPEQQ) }, name == "NotEqual"
}

// lowWords returns the low halves of the 64-bit lanes of a and then b.
func (l typedLanes) lowWords(a, b ymm) ymm {
	dst := l.c.YMM()
	l.c.VSHUFPS(operand.U8(0x88), b, a, dst)
	return l.shifted(l.c.VPERMQ, dst, 0xd8)
}

// packer returns what narrows four vectors of 32-bit lanes, which fit int8, to one of bytes.
func (l typedLanes) packer() func(words func(i int) ymm) ymm { return l.packerBy(l.c.VPACKSSWB) }

// packerBy is packer with another last step, from 16 bits to 8.
func (l typedLanes) packerBy(last instruction) func(words func(i int) ymm) ymm {
	c, order := l.c, l.constant(0x0703060205010400)
	c.VPMOVZXBD(order.AsX(), order)
	return func(words func(i int) ymm) ymm {
		low, high := l.apply(c.VPACKSSDW, words(0), words(1)), l.apply(c.VPACKSSDW, words(2), words(3))
		return l.apply(c.VPERMD, order, l.apply(last, low, high))
	}
}

// comparisons emits, for groups of 32 elements: dst[i] = 1 if a[i] and b[i] are in a relation, and otherwise 0.
func (l typedLanes) comparisons() (list string) {
	for _, relation := range []string{"Equal", "NotEqual", "Less", "LessEqual"} {
		name := l.loop(l.name+"Is"+relation, pairSignature, map[string]int{"dst": 32, "a": 0, "b": 0}, func(at map[string]reg.Register) func() {
			mask, opposite := l.relation(relation)
			ones, pack, keep := l.constant(0x0101010101010101), l.packer(), plain(l.c.VPAND)
			if opposite {
				keep = plain(l.c.VPANDN)
			}
			vector := func(i int) ymm { return mask(l.load(at["a"], 32*i), l.load(at["b"], 32*i)) }
			return func() {
				var masks ymm
				switch l.size {
				case 1:
					masks = vector(0)
				case 2:
					masks = l.shifted(l.c.VPERMQ, l.apply(l.c.VPACKSSWB, vector(0), vector(1)), 0xd8)
				case 4:
					masks = pack(vector)
				default:
					masks = pack(func(i int) ymm { return l.lowWords(vector(2*i), vector(2*i+1)) })
				}
				l.c.VMOVDQU(l.apply(keep, masks, ones), operand.Mem{Base: at["dst"]})
			}
		})
		l.end()
		list += fmt.Sprintf("formula.%s: %s, ", relation, name)
	}
	return list
}

// selectKernel emits, for groups of 32 elements of a size: dst[i] = a[i] if cond[i] is 1, and b[i] if it is 0.
func selectKernel(c *build.Context, decls *bytes.Buffer, size int) string {
	l := typedLanes{c: c, decls: decls}
	defer l.end()
	widen := map[int]instruction{1: func(ops ...operand.Op) { c.VMOVDQU(ops[0], ops[1]) }, 2: c.VPMOVZXBW, 4: c.VPMOVZXBD, 8: c.VPMOVZXBQ}[size]
	equal := map[int]instruction{1: c.VPCMPEQB, 2: c.VPCMPEQW, 4: c.VPCMPEQD, 8: c.VPCMPEQQ}[size]
	moves := map[string]int{"dst": 32 * size, "cond": 32, "a": 0, "b": 0}
	return l.loop(fmt.Sprint("Select", 8*size), "(dst, cond, a, b *byte, groups, aStep, bStep int)", moves, func(at map[string]reg.Register) func() {
		zero := l.constant(0)
		return func() {
			for disp := 0; disp < 32*size; disp += 32 {
				flags := c.YMM()
				widen(operand.Mem{Base: at["cond"], Disp: disp / size}, flags)
				c.VMOVDQU(l.blend(l.apply(equal, flags, zero), l.load(at["b"], disp), l.load(at["a"], disp)), operand.Mem{Base: at["dst"], Disp: disp})
			}
		}
	})
}
