package torus

import (
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/kernel"
)

// switchTile is the ciphertexts for which a thread uses each word of a switching key.
const switchTile = 16

// switchColumns returns the words of a ciphertext for which a thread uses each digit.
func switchColumns(width int) int { return 128 / width }

var switchKernels = newPair("fhe_lwe_switch", switchKernel[uint32], switchKernel[uint64])

// switchKernel has threads for each part of the mask and tile, which take the columns in turn.
// With the offset added and its halves flipped, the top bits of a word are its signed digits.
func switchKernel[W ntt.Word](b *kernel.Builder, word kernel.Elem[kernel.Int[W]]) {
	partial, x, key := kernel.Buffer(b, word), kernel.Buffer(b, word), kernel.Buffer(b, word)
	batch, m, width, levels, baseBits, offset, halves, parts := param(b), param(b), param(b), param(b), param(b), param(b), param(b), param(b)
	columns := switchColumns(ntt.Width[W]())
	tiles, threads := batch.AddK(switchTile-1).DivK(switchTile), width.AddK(columns-1).DivK(columns)
	task := b.GlobalID().Div(threads)
	part, first := task.Div(tiles), task.Rem(tiles).MulK(switchTile)
	b.If(part.Ge(parts), b.Return)
	column := func(k int) u32 { return b.GlobalID().Rem(threads).Add(threads.MulK(k)) }
	sums := kernel.Local[kernel.Int[W]](b, switchTile*columns)
	b.ForRolled(part, m, parts, func(i u32) {
		var tops [switchTile]u32
		for r := range tops {
			tops[r] = high(x.Load(first.AddK(r).Min(batch.SubK(1)).Mul(m.AddK(1)).Add(i))).Add(offset).Xor(halves)
		}
		b.For(levels, func(j u32) {
			var words []kernel.Int[W]
			for k := range columns {
				words = append(words, key.Load(i.Mul(levels).Add(j).Mul(width).Add(column(k).Min(width.SubK(1)))))
			}
			for r, top := range tops {
				digit := kernel.Convert[kernel.Int[W]](kernel.Bitcast[kernel.I32](top.Shl(j.Mul(baseBits))).Shr(b.U32(32).Sub(baseBits)))
				for k, word := range words {
					sums.Store(b.U32(r*columns+k), sums.Load(b.U32(r*columns+k)).Add(digit.Mul(word)))
				}
			}
		})
	})
	for i := range switchTile * columns {
		row, at := first.AddK(i/columns), column(i%columns)
		b.If(row.Lt(batch).And(at.Lt(width)), func() { partial.Store(part.Mul(batch).Add(row).Mul(width).Add(at), sums.Load(b.U32(i))) })
	}
}

var gatherKernels = newPair("fhe_lwe_gather", gatherKernel[uint32], gatherKernel[uint64])

// gatherKernel takes the parts' sums from the body.
func gatherKernel[W ntt.Word](b *kernel.Builder, word kernel.Elem[kernel.Int[W]]) {
	y, partial, x := kernel.Buffer(b, word), kernel.Buffer(b, word), kernel.Buffer(b, word)
	size, m, width, parts, id := param(b), param(b), param(b), param(b), b.GlobalID()
	b.If(id.Ge(size), b.Return)
	body := x.Load(id.Div(width).Mul(m.AddK(1)).Add(m))
	sum := kernel.NewVar(kernel.Select(id.Rem(width).Eq(width.SubK(1)), body, kernel.Const[kernel.Int[W]](b, 0)))
	b.For(parts, func(part u32) { sum.Set(sum.Get().Sub(partial.Load(part.Mul(size).Add(id)))) })
	y.Store(id, sum.Get())
}

var combineKernels = newPair("fhe_lwe_combine", combineKernel[uint32], combineKernel[uint64])

// combineKernel's lists are the offsets, the sources and the weights.
func combineKernel[W ntt.Word](b *kernel.Builder, word kernel.Elem[kernel.Int[W]]) {
	y, x, lists := kernel.Buffer(b, word), kernel.Buffer(b, word), kernel.Buffer(b, kernel.Int32)
	rows, width, terms := param(b), param(b), param(b)
	row, column := b.GlobalID().Div(width), b.GlobalID().Rem(width)
	b.If(row.Ge(rows), b.Return)
	offset := kernel.Convert[kernel.Int[W]](lists.Load(row)).ShlK(ntt.Width[W]() - UnitBits - 1)
	sum := kernel.NewVar(kernel.Select(column.Eq(width.SubK(1)), offset, kernel.Const[kernel.Int[W]](b, 0)))
	b.For(terms, func(t u32) {
		at := rows.Add(row.Mul(terms)).Add(t)
		source, weight := kernel.Convert[u32](lists.Load(at)), kernel.Convert[kernel.Int[W]](lists.Load(at.Add(rows.Mul(terms))))
		sum.Set(sum.Get().Add(weight.Mul(x.Load(source.Mul(width).Add(column)))))
	})
	y.Store(b.GlobalID(), sum.Get())
}
