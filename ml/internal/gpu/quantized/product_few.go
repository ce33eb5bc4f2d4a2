package quantized

import (
	"fmt"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/ml/internal/quant"
)

// fewRows is bound by reading the weights. A subgroup takes two of their rows, with a
// group to a lane, and leaves the terms in workgroup memory for one thread to sum.
func fewRows(rows, mostRows int) productKernel {
	const each, cols = 2, 2 * groupSize / kernel.SubgroupSize
	return productKernel{family(fmt.Sprint("quantized_matmul_", rows), func(b *builder, f *quant.Format) {
		rounds := 1
		if b.HasDot4() {
			rounds = 4 / min(rows, 2)
		}
		if f == quant.Q3_K || f == quant.Q5_K || f == quant.Q6_K { // which load twice the words
			rounds = max(1, rounds/2)
		}
		b.Occupancy(4)
		p, span := declareProduct(b, f, rows, cols), rounds*kernel.SubgroupSize
		// For each row of x, the terms of each column and then its steps.
		terms := kernel.Shared(b, kernel.Float32, rows*(cols+1)*(span+prim.Quad))
		line := func(row, col u32) u32 { return row.MulK(cols + 1).Add(col).MulK(span + prim.Quad) }
		row, col, total := b.ThreadID().DivK(cols), b.ThreadID().RemK(cols), kernel.NewVar(b.F32(0))

		b.ForStep(b.U32(0), p.groups, b.U32(span), func(first u32) {
			mine, decoders := b.SubgroupID().MulK(each), make([][each]func() group, rounds)
			for round := range decoders { // all the loads are in flight before the first is used
				for j := range each {
					decoders[round][j] = p.weightsAt(mine.AddK(j), first.Add(b.Lane()).AddK(round*kernel.SubgroupSize))
				}
			}
			for round, decode := range decoders {
				at, ws := b.Lane().AddK(round*kernel.SubgroupSize), [each]group{decode[0](), decode[1]()}
				for i := range rows {
					codes, step, sums := p.activationsAt(b.U32(i), first.Add(at))
					for j, w := range ws {
						terms.Store(line(b.U32(i), mine.AddK(j)).Add(at), p.term(p.dots(codes, w), w, sums))
					}
					b.If(mine.EqK(0), func() { terms.Store(line(b.U32(i), b.U32(cols)).Add(at), step) })
				}
			}
			b.Barrier()
			b.If(row.LtK(rows), func() {
				b.ForStep(b.U32(0), p.groups.Sub(first).Min(b.U32(span)), b.U32(prim.Quad), func(g u32) {
					steps := terms.LoadN(line(row, b.U32(cols)).Add(g), prim.Quad)
					for n, term := range terms.LoadN(line(row, col).Add(g), prim.Quad) {
						total.Set(term.FMA(steps[n], total.Get()))
					}
				})
			})
			b.Barrier()
		})
		b.If(row.LtK(rows), func() { p.store(row, col, total.Get()) })
	}), rows, cols, mostRows}
}

// dots returns the lifted dot product of some activations with the codes under each of a group's steps.
func (p product) dots(codes []u32, w group) []f32 {
	dots, words := make([]f32, len(w.steps)), groupWords/len(w.steps)
	for n := range dots {
		dot := p.dotStart()
		for i := n * words; i < (n+1)*words; i++ {
			dot = kernel.Dot4(w.codes[i], codes[i], dot)
		}
		dots[n] = p.lifted(dot)
	}
	return dots
}
