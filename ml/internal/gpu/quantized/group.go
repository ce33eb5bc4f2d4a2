package quantized

import (
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/ml/internal/quant"
)

// groupWords is the words that hold a byte for each of a group's values.
const groupWords = quant.Group / 4

// group is quant.Group consecutive weights of any format, as step·code - offset.
type group struct {
	codes   []u32 // signed bytes, four to a word
	steps   []f32 // one for all the codes, or one for each half
	offsets []f32 // likewise, or none
}

// weights is a matrix in a format. It is read in whole words, wherever its blocks start.
type weights struct {
	b        *builder
	format   *quant.Format
	words    *kernel.Array[u32]
	rowBytes u32
}

// funnel returns the 32 bits from bit n on of the words hi and lo, for n up to 32.
func funnel(lo, hi, n u32) u32 {
	return kernel.Convert[u32](kernel.Convert[kernel.U64](hi).ShlK(32).Or(kernel.Convert[kernel.U64](lo)).Shr(n))
}

// around loads n+1 words from the one that holds a byte, but none past the one that holds last.
func (w weights) around(at u32, n int, last u32) []u32 {
	words := make([]u32, n+1)
	for i := range words {
		index := at.DivK(4).AddK(i)
		if i == n || w.format == quant.Int8 {
			index = index.Min(last.DivK(4))
		}
		words[i] = w.words.Load(index)
	}
	return words
}

// shifted returns the words that start skip bits after a byte does, from those around it.
func shifted(around []u32, at, skip u32) []u32 {
	words := make([]u32, len(around)-1)
	for i := range words {
		words[i] = funnel(around[i], around[i+1], at.AndK(3).MulK(8).Add(skip))
	}
	return words
}

func halfAt(word, at u32) f32 {
	h, _ := kernel.UnpackHalves(kernel.Float16, word.Shr(at.AndK(2).MulK(8)))
	return h
}

// rowScale returns what a row's groups must still be multiplied by.
func (w weights) rowScale(row u32) f32 {
	if w.format != quant.Int8 {
		return w.b.F32(1)
	}
	at := row.Mul(w.rowBytes)
	return kernel.Bitcast[f32](shifted(w.around(at, 1, at.AddK(3)), at, w.b.U32(0))[0])
}

// load starts to read the g'th group of a row, and returns the function that decodes
// it. The codes past the end of a row of Int8 are anything.
func (w weights) load(row, g u32) func() group {
	f, start := w.format, row.Mul(w.rowBytes)
	if f == quant.Int8 {
		at := start.Add(g.MulK(quant.Group)).AddK(f.Header)
		raw := w.around(at, groupWords, start.Add(w.rowBytes).SubK(1))
		return func() group { return group{codes: shifted(raw, at, w.b.U32(0)), steps: []f32{w.b.F32(1)}} }
	}
	perBlock := f.Values / quant.Group
	block, g := start.Add(g.DivK(perBlock).MulK(f.Bytes)), g.RemK(perBlock)
	switch f {
	case quant.Q4_1, quant.Q5_0, quant.Q5_1:
		return w.loadSmall(block)
	case quant.Q2_K:
		return w.loadQ2K(block, g)
	case quant.Q3_K:
		return w.loadQ3K(block, g)
	case quant.Q4_K, quant.Q5_K:
		return w.loadQ4K(block, g)
	case quant.Q6_K:
		return w.loadQ6K(block, g)
	}
	raw := make([]u32, (f.Bytes+2)/4) // a block starts at an even byte
	for i := range raw {
		raw[i] = w.words.Load(block.DivK(4).AddK(i))
	}
	return func() group {
		codes, d := shifted(raw, block, w.b.U32(16)), halfAt(raw[0], block)
		if f == quant.Q8_0 {
			return group{codes: codes, steps: []f32{d}}
		}
		for i := range groupWords / 2 {
			codes = append(codes, signed(w.b, codes[i], 0xf0))
			codes[i] = signed(w.b, codes[i].ShlK(4), 0xf0)
		}
		return group{codes: codes, steps: []f32{d.MulK(1.0 / 16)}}
	}
}

func everyByte(b *builder, x uint32) u32 { return kernel.Const[u32](b, x*0x01010101) }

// signed keeps some top bits of each byte, and takes the middle of their range from them.
func signed(b *builder, word u32, top uint32) u32 {
	return word.And(everyByte(b, top)).Xor(everyByte(b, 0x80))
}

// loadSmall reads a block of 32 values that has a minimum or fifth bits.
func (w weights) loadSmall(block u32) func() group {
	f := w.format
	raw := make([]u32, (f.Bytes+2)/4)
	for i := range raw {
		raw[i] = w.words.Load(block.DivK(4).AddK(i))
	}
	return func() group {
		d, minimum := kernel.UnpackHalves(kernel.Float16, raw[0])
		g, words := group{steps: []f32{d}, offsets: []f32{minimum.Neg()}}, raw[1:]
		if f == quant.Q5_0 { // which alone may start inside a word
			g, words = group{steps: []f32{halfAt(raw[0], block).MulK(1.0 / 8)}}, shifted(raw, block, w.b.U32(16))
		}
		for i := range groupWords {
			code := words[len(words)-4+i%4].ShrK(i / 4 * 4).And(everyByte(w.b, 15))
			if f != quant.Q4_1 { // multiplying moves each bit of a nibble to its own byte
				code = code.Or(words[0].ShrK(4 * i).AndK(15).MulK(0x02040810).And(everyByte(w.b, 16)))
			}
			if f == quant.Q5_0 {
				code = code.ShlK(3).Xor(everyByte(w.b, 0x80))
			}
			g.codes = append(g.codes, code)
		}
		return g
	}
}

// loadQ2K multiplies the codes by their 4-bit scales, so that a group has one step.
func (w weights) loadQ2K(block, g u32) func() group {
	first := block.DivK(4)
	scales, factors, codes := w.words.Load(first.Add(g.DivK(2))), w.words.Load(first.AddK(20)), make([]u32, groupWords)
	for i := range codes {
		codes[i] = w.words.Load(first.Add(g.DivK(4).MulK(groupWords)).AddK(4 + i))
	}
	return func() group {
		nibble := func(i int) u32 { return scales.Shr(g.AndK(1).MulK(16)).ShrK(4 * i).AndK(15) }
		for i, word := range codes {
			codes[i] = word.Shr(g.AndK(3).MulK(2)).And(everyByte(w.b, 3)).Mul(nibble(i / 4 * 2))
		}
		d, dmin := kernel.UnpackHalves(kernel.Float16, factors)
		return group{codes, []f32{d}, []f32{dmin.Mul(kernel.Convert[f32](nibble(1))), dmin.Mul(kernel.Convert[f32](nibble(3)))}}
	}
}

func (w weights) loadQ3K(block, g u32) func() group {
	last, lowAt := block.AddK(quant.Q3_K.Bytes-1), block.Add(g.DivK(4).MulK(32)).AddK(32)
	low, high := w.around(lowAt, groupWords, last), w.around(block, groupWords, last)
	// twoBytes loads those at an even place, and returns the function that shifts them to the bottom.
	twoBytes := func(at u32) func() u32 {
		word := w.words.Load(at.DivK(4))
		return func() u32 { return word.Shr(at.AndK(2).MulK(8)) }
	}
	nibbles, pairs := twoBytes(block.Add(g.AndK(3).MulK(2)).AddK(96)), twoBytes(block.Add(g.AndK(1).MulK(2)).AddK(104))
	factor := twoBytes(block.AddK(108))
	return func() group {
		codes := shifted(low, lowAt, g.AndK(3).MulK(2))
		for i, thirds := range shifted(high, block, g) {
			codes[i] = signed(w.b, thirds.ShlK(7), 0x80).Or(codes[i].ShlK(5).And(everyByte(w.b, 0x60)))
		}
		scales := signed(w.b, pairs().Shr(g.AndK(6)).ShlK(6), 0xc0).Or(nibbles().Shr(g.AndK(4)).ShlK(2).And(everyByte(w.b, 0x3c)))
		d := halfAt(factor(), w.b.U32(0)).MulK(1.0 / (4 * 32))
		return group{codes: codes, steps: []f32{d.Mul(codeAt(scales, 0)), d.Mul(codeAt(scales, 1))}}
	}
}

// loadQ4K also reads Q5_K.
func (w weights) loadQ4K(block, g u32) func() group {
	header := w.words.LoadN(block.DivK(4), 4)
	codes := w.words.LoadN(block.DivK(4).AddK((w.format.Bytes-128)/4).Add(g.DivK(2).MulK(groupWords)), groupWords)
	var fifths []u32
	if w.format == quant.Q5_K {
		fifths = w.words.LoadN(block.DivK(4).AddK(quant.Q4KCodes/4), groupWords)
	}
	return func() group {
		own := func(word int) u32 { return header[word].Shr(g.AndK(3).MulK(8)).AndK(0xff) }
		sixBits := func(part int) f32 {
			return kernel.Convert[f32](kernel.Select(g.LtK(4), own(1+part).AndK(63), own(3).ShrK(4*part).AndK(15).Or(own(1+part).ShrK(6).ShlK(4))))
		}
		for i, word := range codes {
			codes[i] = word.Shr(g.AndK(1).MulK(4)).And(everyByte(w.b, 15))
		}
		for i, word := range fifths {
			codes[i] = codes[i].Or(word.Shr(g).ShlK(4).And(everyByte(w.b, 16)))
		}
		d, dmin := kernel.UnpackHalves(kernel.Float16, header[0])
		return group{codes, []f32{d.Mul(sixBits(0))}, []f32{dmin.Mul(sixBits(1))}}
	}
}

func (w weights) loadQ6K(block, g u32) func() group {
	side, quarter, last := g.DivK(4), g.RemK(4), block.AddK(quant.Q6_K.Bytes-1)
	lowAt, highAt := block.Add(side.MulK(64)).Add(quarter.AndK(1).MulK(32)), block.Add(side.MulK(32)).AddK(quant.Q6KHigh)
	scalesAt, dAt := block.Add(g.MulK(2)).AddK(quant.Q6KScales), block.AddK(quant.Q6KFactor)
	low, high := w.around(lowAt, groupWords, last), w.around(highAt, groupWords, last)
	scales, d := w.words.Load(scalesAt.DivK(4)), w.words.Load(dAt.DivK(4))
	return func() group {
		codes := shifted(low, lowAt, quarter.AndK(2).MulK(2))
		for i, pairs := range shifted(high, highAt, quarter.MulK(2)) {
			codes[i] = signed(w.b, pairs.ShlK(6), 0xc0).Or(codes[i].ShlK(2).And(everyByte(w.b, 0x3c)))
		}
		step := func(i int) f32 {
			return halfAt(d, dAt).MulK(1.0 / 4).Mul(codeAt(scales.Shr(scalesAt.AndK(2).MulK(8)), i))
		}
		return group{codes: codes, steps: []f32{step(0), step(1)}}
	}
}

// codeAt returns a signed byte of a word.
func codeAt(word u32, i int) f32 {
	return kernel.Convert[f32](kernel.Bitcast[i32](word.ShlK(24 - 8*i)).ShrK(24))
}
