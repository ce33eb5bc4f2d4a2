package gpuops

import (
	"github.com/kiln/kiln/internal/gpuops/tiling"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
)

var (
	// ConvGradient is the gradient of a sparse convolution by its weights. It takes
	// the sums, [parts, taps, in, out], x, the gradient by y, a table, its order,
	// the rows of x and of y, the taps, the channels in and out, and the parts.
	ConvGradient = wideFloats("conv_gradient", outerProducts[kernel.F32], outerProducts[kernel.F64])
	// SumParts takes y, [n], x, [parts, n], n and the parts, which it adds in order.
	SumParts = wideFloats("sum_parts", sumParts[kernel.F32], sumParts[kernel.F64])
)

// wideFloats is floats without the 16-bit types.
func wideFloats(name string, single func(*builder, kernel.Elem[kernel.F32]), double func(*builder, kernel.Elem[kernel.F64])) Family {
	return Family{"float32": define(name, kernel.Float32, single), "float64": define(name, kernel.Float64, double)}
}

// ConvGradientPlan returns the parts and the workgroups of a ConvGradient.
func ConvGradientPlan(rows, taps, in, out int) (parts, groups int) {
	const enoughGroups = 2048
	tiles := taps * ints.CeilDiv(in, tiling.SmallProduct.Rows) * ints.CeilDiv(out, tiling.SmallProduct.Cols)
	parts = max(1, min(ints.CeilDiv(rows, 2*GroupSize), enoughGroups/tiles))
	return parts, parts * tiles
}

// outerProducts gives a workgroup one tile of one tap, and every parts'th run of
// positions. It lists the pairs that a run has, and multiplies only those.
func outerProducts[V float[V]](b *builder, e kernel.Elem[V]) {
	partial, x, grad, table, order := kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e), rowsBuffer(b), rowsBuffer(b)
	ins, outs, taps, in, out, parts := param(b), param(b), param(b), param(b), param(b), param(b)

	const subgroups = GroupSize / kernel.SubgroupSize
	from, to := kernel.Shared(b, kernel.Uint32, GroupSize), kernel.Shared(b, kernel.Uint32, GroupSize)
	counts := kernel.Shared(b, kernel.Uint32, subgroups+1) // of each subgroup, and of all
	shape := tiling.SmallProduct
	t := newBlocked(b, e, shape, tiling.For(b).Depth*4/e.Size())
	across, down := tilesOf(out, shape.Cols), tilesOf(in, shape.Rows)
	left, top := b.GroupID().Rem(across).MulK(shape.Cols), b.GroupID().Div(across).Rem(down).MulK(shape.Rows)
	slab := b.GroupID().Div(across.Mul(down))

	sums := t.newSums()
	b.ForStep(slab.Div(taps).MulK(GroupSize), outs, parts.MulK(GroupSize), func(first u32) {
		p := first.Add(b.ThreadID())
		source := loadOr(b, p.Lt(outs), table, slab.Rem(taps).Mul(outs).Add(p), ins)
		present := kernel.Ballot(source.Lt(ins))
		b.If(b.Lane().EqK(0), func() { counts.Store(b.SubgroupID(), present.OnesCount()) })
		b.Barrier()
		place, total := present.And(b.U32(1).Shl(b.Lane()).SubK(1)).OnesCount(), b.U32(0)
		for i := range subgroups {
			count := counts.Load(b.U32(i))
			place, total = place.Add(kernel.Select(b.SubgroupID().GtK(i), count, b.U32(0))), total.Add(count)
		}
		b.If(source.Lt(ins), func() {
			from.Store(place, source)
			to.Store(place, order.Load(p))
		})
		b.If(b.ThreadID().EqK(0), func() { counts.Store(b.U32(subgroups), total) })
		pairs := counts.LoadUniform(b.U32(subgroups))
		gathered := func(m matrix[V], list *kernel.Array[u32], start u32) factor[V] {
			return factor[V]{false, func(outer u32) func(u32) []V {
				return func(pair u32) []V {
					return m.row(loadOr(b, pair.Lt(pairs), list, pair, m.rows)).load(b, start.Add(outer), quad)
				}
			}}
		}
		for i, part := range t.multiply(gathered(matrix[V]{x, b.U32(0), ins, in}, from, top), gathered(matrix[V]{grad, b.U32(0), outs, out}, to, left), pairs) {
			sums[i].set(addAll(sums[i].get(), part.get()))
		}
	})
	for i, sum := range sums {
		matrix[V]{partial, slab.Mul(in).Mul(out), in, out}.row(top.Add(t.rowOf(i))).store(b, left.Add(t.colOf(0)), sum.get())
	}
}

func sumParts[V float[V]](b *builder, e kernel.Elem[V]) {
	y, x, n, parts := kernel.Buffer(b, e), kernel.Buffer(b, e), param(b), param(b)
	eachThread(b, n, func(i u32) {
		sum := kernel.NewVar(kernel.Const[V](b, 0))
		b.For(parts, func(part u32) { sum.Set(sum.Get().Add(x.Load(part.Mul(n).Add(i)))) })
		y.Store(i, sum.Get())
	})
}
