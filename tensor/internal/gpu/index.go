package gpu

import (
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// The kernels here see a tensor as [outer, n, inner] around one axis, and have
// a thread for each element that they write.

var (
	// Gather takes y, x, the indices, the number of units, and a selection.
	Gather = movers("gather", prim.VectorBytes, gather)
	// ScatterAdd takes y, x, the updates, sorted keys and their rows, the
	// number of elements and of keys, and the n, k and inner by which y is
	// [outer, n, inner] and the updates [outer, k, inner]. A key is a place
	// along n, and a row one along k.
	ScatterAdd = prim.Floats("scatter_add", scatterAdd[kernel.F32], scatterAdd[kernel.F64]).WithIntegers("scatter_add", scatterAdd[u32], scatterAdd[kernel.U64])
)

// selection is k indices into the n of [outer, n, inner], or if along, k for
// each outer and inner place. Its parameters are those four and the words in an index.
type selection struct {
	indices           *kernel.Array[u32]
	n, k, inner, size u32
	along             kernel.Bool
}

func selectionOf(b *builder, indices *kernel.Array[u32]) selection {
	return selection{indices: indices, n: prim.Param(b), k: prim.Param(b), inner: prim.Param(b), along: prim.Param(b).NeK(0), size: prim.Param(b)}
}

// source returns the element of [outer, n, inner] that element i of [outer, k, inner] stands for.
func (s selection) source(i u32) u32 {
	line := i.Div(s.inner)
	index := s.indices.Load(kernel.Select(s.along, i, line.Rem(s.k)).Mul(s.size))
	return line.Div(s.k).Mul(s.n).Add(index).Mul(s.inner).Add(i.Rem(s.inner))
}

func gather(b *builder, u unit) {
	y, x, indices, total := kernel.Buffer(b, u.elem), kernel.Buffer(b, u.elem), prim.WordBuffer(b), prim.Param(b)
	s := selectionOf(b, indices)
	prim.EachThread(b, total, func(i u32) { u.store(y, i, u.load(x, s.source(i))) })
}

// SelectionKeys takes keys, the indices, their number and a selection, and sets
// each key to the element that the index selects.
var SelectionKeys = kernel.New("selection_keys", prim.GroupSize, func(b *builder) {
	keys, indices, total := prim.WordBuffer(b), prim.WordBuffer(b), prim.Param(b)
	s := selectionOf(b, indices)
	prim.EachThread(b, total, func(i u32) { keys.Store(i, s.source(i)) })
})

// scatterAdd lets each element find its own updates, and add them in their order.
func scatterAdd[V prim.Number[V]](b *builder, e kernel.Elem[V]) {
	y, x, updates, keys, rows := kernel.Buffer(b, e), kernel.Buffer(b, e), kernel.Buffer(b, e), prim.WordBuffer(b), prim.WordBuffer(b)
	total, count, n, k, inner := prim.Param(b), prim.Param(b), prim.Param(b), prim.Param(b), prim.Param(b)
	prim.EachThread(b, total, func(i u32) {
		line := i.Div(inner)
		want, low, high := line.Rem(n), kernel.NewVar(b.U32(0)), kernel.NewVar(count)
		b.While(func() kernel.Bool { return low.Get().Lt(high.Get()) }, func() {
			middle := low.Get().Add(high.Get()).ShrK(1)
			b.IfElse(keys.Load(middle).Lt(want), func() { low.Set(middle.AddK(1)) }, func() { high.Set(middle) })
		})
		sum := kernel.NewVar(x.Load(i))
		b.ForStep(low.Get(), count, b.U32(1), func(p u32) {
			b.If(keys.Load(p).Ne(want), b.Break)
			sum.Set(sum.Get().Add(updates.Load(line.Div(n).Mul(k).Add(rows.Load(p)).Mul(inner).Add(i.Rem(inner)))))
		})
		y.Store(i, sum.Get())
	})
}

// Interpolate takes y, x, two indices into n and their two weights for each place along k, the
// number of elements, and the n, k and inner by which x is [outer, n, inner] and y [outer, k, inner].
var Interpolate = prim.WideFloats("interpolate", interpolate[float32], interpolate[float64])

func interpolate[T prim.Precision](b *builder, e kernel.Elem[kernel.Float[T]]) {
	y, x, indices, weights := kernel.Buffer(b, e), kernel.Buffer(b, e), prim.WordBuffer(b), kernel.Buffer(b, e)
	total, n, k, inner := prim.Param(b), prim.Param(b), prim.Param(b), prim.Param(b)
	prim.EachThread(b, total, func(i u32) {
		line := i.Div(inner)
		term := func(at u32) kernel.Float[T] {
			return weights.Load(at).Mul(x.Load(line.Div(k).Mul(n).Add(indices.Load(at)).Mul(inner).Add(i.Rem(inner))))
		}
		y.Store(i, term(line.Rem(k)).Add(term(line.Rem(k).Add(k))))
	})
}
