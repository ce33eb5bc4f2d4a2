package main

import (
	"bytes"
	"fmt"
	"math"

	"github.com/mmcloughlin/avo/build"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// cast converts to one vector of the result, given where its sources are. It may hand
// to misfit a vector that is not all zeros if a value was beyond int32.
type cast struct {
	from, to         string
	fromSize, toSize int
	prepare          func(misfit func(ymm)) func(src operand.Mem) ymm
}

// castKernels emits the casts to and from int32, between the floats, and between float32 and narrow integers, for groups
// of 32 elements. Each returns whether every value fitted. It returns their table as Go.
func castKernels(c *build.Context, decls *bytes.Buffer) (table string) {
	l := typedLanes{c: c, decls: decls}
	lists := map[string]string{}
	for _, k := range l.casts() {
		var misfits ymm
		moves := map[string]int{"dst": 32 * k.toSize, "a": 32 * k.fromSize}
		name := l.loop(k.from+"To"+k.to, "(dst, a *byte, groups int) bool", moves, func(at map[string]reg.Register) func() {
			misfits = l.constant(0)
			convert := k.prepare(func(v ymm) { c.VPOR(v, misfits, misfits) })
			return func() {
				for i := range k.toSize {
					c.VMOVDQU(convert(operand.Mem{Base: at["a"], Disp: 32 * i * k.fromSize / k.toSize}), operand.Mem{Base: at["dst"], Disp: 32 * i})
				}
			}
		})
		fitted := c.GP8()
		c.VPTEST(misfits, misfits)
		c.SETEQ(fitted)
		c.Store(fitted, c.ReturnIndex(0))
		l.end()
		lists[k.from] += fmt.Sprintf("array.%s: %s, ", k.to, name)
	}
	for _, e := range scalarTypes {
		if lists[e.name] != "" {
			table += fmt.Sprintf("array.%s: {%s},\n", e.name, lists[e.name])
		}
	}
	return table
}

func (l typedLanes) casts() []cast {
	c := l.c
	type converter = func(src operand.Mem) ymm
	single := func(f instruction) converter {
		return func(src operand.Mem) ymm {
			dst := c.YMM()
			f(src, dst)
			return dst
		}
	}
	halves := func(f instruction) converter {
		return func(src operand.Mem) ymm {
			low, high := c.YMM(), c.XMM()
			f(src, low.AsX())
			f(src.Offset(32), high)
			c.VINSERTI128(operand.U8(1), high, low, low)
			return low
		}
	}
	exact := func(convert converter) func(func(ymm)) converter { return func(func(ymm)) converter { return convert } }
	// A float that is out of range, or NaN, becomes the least int32.
	truncating := func(convert converter) func(func(ymm)) converter {
		return func(misfit func(ymm)) converter {
			least := l.constant(0x8000000080000000)
			return func(src operand.Mem) ymm {
				v := convert(src)
				misfit(l.apply(c.VPCMPEQD, v, least))
				return v
			}
		}
	}
	floatOf := func(widen instruction) converter {
		return func(src operand.Mem) ymm {
			v := single(widen)(src)
			c.VCVTDQ2PS(v, v)
			return v
		}
	}
	// saturating gives the i'th vector of floats as int32 of at most a limit, with 0 for NaN.
	saturating := func(most float32) func(src operand.Mem, i int) ymm {
		limit := l.constant(uint64(math.Float32bits(most)) * (1<<32 + 1))
		return func(src operand.Mem, i int) ymm {
			v, ordered := l.load(src.Base, src.Disp+32*i), c.YMM()
			c.VCMPPS(operand.U8(7), v, v, ordered)
			v = l.apply(c.VMINPS, l.apply(c.VANDPS, v, ordered), limit)
			c.VCVTTPS2DQ(v, v)
			return v
		}
	}
	toShorts := func(most float32, pack instruction) func(func(ymm)) converter {
		return func(func(ymm)) converter {
			words := saturating(most)
			return func(src operand.Mem) ymm {
				return l.shifted(c.VPERMQ, l.apply(pack, words(src, 0), words(src, 1)), 0xd8)
			}
		}
	}
	toBytes := func(most float32, pack instruction) func(func(ymm)) converter {
		return func(func(ymm)) converter {
			words, packer := saturating(most), l.packerBy(pack)
			return func(src operand.Mem) ymm { return packer(func(i int) ymm { return words(src, i) }) }
		}
	}
	return []cast{
		{"Float32", "Int8", 4, 1, toBytes(math.MaxInt8, c.VPACKSSWB)},
		{"Float32", "Uint8", 4, 1, toBytes(math.MaxUint8, c.VPACKUSWB)},
		{"Float32", "Int16", 4, 2, toShorts(math.MaxInt16, c.VPACKSSDW)},
		{"Float32", "Uint16", 4, 2, toShorts(math.MaxUint16, c.VPACKUSDW)},
		{"Int8", "Float32", 1, 4, exact(floatOf(c.VPMOVSXBD))},
		{"Uint8", "Float32", 1, 4, exact(floatOf(c.VPMOVZXBD))},
		{"Int16", "Float32", 2, 4, exact(floatOf(c.VPMOVSXWD))},
		{"Uint16", "Float32", 2, 4, exact(floatOf(c.VPMOVZXWD))},
		{"Int8", "Int32", 1, 4, exact(single(c.VPMOVSXBD))},
		{"Uint8", "Int32", 1, 4, exact(single(c.VPMOVZXBD))},
		{"Int16", "Int32", 2, 4, exact(single(c.VPMOVSXWD))},
		{"Uint16", "Int32", 2, 4, exact(single(c.VPMOVZXWD))},
		{"Int32", "Int16", 4, 2, func(func(ymm)) converter {
			low := l.constant(0x0000ffff0000ffff)
			return func(src operand.Mem) ymm {
				half := func(i int) ymm { return l.apply(plain(c.VPAND), l.load(src.Base, src.Disp+32*i), low) }
				return l.shifted(c.VPERMQ, l.apply(c.VPACKUSDW, half(0), half(1)), 0xd8)
			}
		}},
		{"Int32", "Int64", 4, 8, exact(single(c.VPMOVSXDQ))},
		{"Uint32", "Int64", 4, 8, exact(single(c.VPMOVZXDQ))},
		{"Int32", "Float32", 4, 4, exact(single(c.VCVTDQ2PS))},
		{"Int32", "Float64", 4, 8, exact(single(c.VCVTDQ2PD))},
		{"Float32", "Float64", 4, 8, exact(single(c.VCVTPS2PD))},
		{"Float64", "Float32", 8, 4, exact(halves(c.VCVTPD2PSY))},
		{"Float32", "Int32", 4, 4, truncating(single(c.VCVTTPS2DQ))},
		{"Float64", "Int32", 8, 4, truncating(halves(c.VCVTTPD2DQY))},
		{"Int64", "Int32", 8, 4, func(misfit func(ymm)) converter {
			offset := l.constant(1 << 31)
			return func(src operand.Mem) ymm {
				a, b := l.load(src.Base, src.Disp), l.load(src.Base, src.Disp+32)
				misfit(l.shifted(c.VPSRLQ, l.apply(plain(c.VPOR), l.apply(c.VPADDQ, a, offset), l.apply(c.VPADDQ, b, offset)), 32))
				return l.lowWords(a, b)
			}
		}},
		{"Int32", "Int8", 4, 1, func(func(ymm)) converter {
			pack := l.packer()
			return func(src operand.Mem) ymm {
				return pack(func(i int) ymm {
					return l.shifted(c.VPSRAD, l.shifted(c.VPSLLD, l.load(src.Base, src.Disp+32*i), 24), 24)
				})
			}
		}},
	}
}
