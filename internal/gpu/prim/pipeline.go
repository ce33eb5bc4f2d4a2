package prim

import "github.com/kiln/kiln/kernel"

// Pipeline passes n slices through a ring of stages in workgroup memory. load starts
// the copies of a slice, some rounds before use gets it. use must call prefetch once,
// which starts those of a later slice. The whole workgroup must reach it.
func Pipeline(b *builder, stages int, n u32, load func(slice, stage u32), use func(slice, stage u32, prefetch func())) {
	pipeline(b, stages, stages-1, n, load, use)
}

// pipeline loads so many slices ahead. The other stages keep their slices for as many rounds.
func pipeline(b *builder, stages, ahead int, n u32, load func(slice, stage u32), use func(slice, stage u32, prefetch func())) {
	request := func(slice, stage u32) {
		b.If(slice.Lt(n), func() { load(slice, stage) })
		b.CommitCopies()
	}
	b.ForRolled(b.U32(0), b.U32(ahead), b.U32(1), func(slice u32) { request(slice, slice) })
	free := kernel.NewVar(b.U32(ahead))
	after := func(stage u32, n int) u32 {
		return kernel.Select(stage.LtK(stages-n), stage.AddK(n), stage.SubK(stages-n))
	}
	b.ForRolled(b.U32(0), n, b.U32(1), func(slice u32) {
		target := free.Get()
		b.WaitCopies(ahead - 1)
		b.Barrier()
		use(slice, after(target, stages-ahead), func() { request(slice.AddK(ahead), target) })
		free.Set(after(target, 1))
	})
}

// Panel is a block of a matrix in workgroup memory, once for each stage of a
// pipeline. It is laid out as in the buffer, and padded or swizzled against bank conflicts.
type Panel[V kernel.Number] struct {
	Rows, Cols int

	memory            *kernel.Array[V]
	base, size, pitch int // where the first stage starts, the elements of each, and from row to row
	vector            int // elements
	swizzled          bool
}

// swizzleWidth is the pitch of a swizzled kernel.Matrix.
const swizzleWidth = 64

// PanelShape describes a Panel. Its rows have a power of two of vectors, and if
// it is swizzled, the workgroup copies at least 8 of them at once.
type PanelShape struct {
	Rows, Cols, Stages int
	Pad                int // elements after each row, if not a vector's
}

// NewPanels lays panels out in one array, which it also returns, with its length.
func NewPanels[V kernel.Number](b *builder, e kernel.Elem[V], swizzled bool, shapes ...PanelShape) ([]Panel[V], *kernel.Array[V], int) {
	panels, length := make([]Panel[V], len(shapes)), 0
	for i, s := range shapes {
		p := Panel[V]{Rows: s.Rows, Cols: s.Cols, base: length, pitch: swizzleWidth, vector: VectorBytes / e.Size(), swizzled: swizzled}
		p.size = p.Rows * p.Cols
		if !swizzled {
			p.pitch = p.Cols + max(s.Pad, p.vector)
			p.size = p.Rows * p.pitch
		}
		panels[i], length = p, length+s.Stages*p.size
	}
	memory := kernel.Shared(b, e, length)
	for i := range panels {
		panels[i].memory = memory
	}
	return panels, memory, length
}

// View returns a stage as a tile's factor.
func (p Panel[V]) View(stage u32, transposed bool) kernel.MatrixOf[V] {
	m := kernel.MatrixOf[V]{Array: p.memory, Offset: stage.MulK(p.size).AddK(p.base), Stride: p.pitch, Transposed: transposed, Swizzled: p.swizzled}
	if p.swizzled {
		m.Stride = p.Rows * swizzleWidth
	}
	return m
}

// From returns the part of a matrix that starts at a row and a column.
func From[V kernel.Number](m kernel.MatrixOf[V], row, col u32) kernel.MatrixOf[V] {
	m.Offset = m.Index(row, col)
	return m
}

// Load starts to fill a stage from the columns of some rows that begin at left, with
// zeros outside them. length is that of every row: unless it is whole vectors, the
// elements move one by one.
func (p Panel[V]) Load(b *builder, stage u32, rowAt func(i u32) Row[V], left, length u32) {
	view, across := p.View(stage, false), p.Cols/p.vector
	b.IfElse(length.RemK(p.vector).EqK(0), func() {
		i, j := b.ThreadID().DivK(across), b.ThreadID().RemK(across).MulK(p.vector)
		if together := 8 / across; together > 1 { // eight lanes write rows that miss each other's banks
			i = i.DivK(8).MulK(8).Add(i.RemK(together).MulK(across)).Add(i.RemK(8).DivK(together))
		}
		first, down := view.Index(i, j), b.GroupSize()/across
		for top := 0; top < p.Rows; top += down {
			inside := b.Bool(true)
			if top+down > p.Rows {
				inside = i.LtK(p.Rows - top)
			}
			b.If(inside, func() {
				row, col := rowAt(i.AddK(top)), left.Add(j)
				kernel.CopyAsync(p.memory, first.AddK(top*p.pitch), row.Array, row.Start.Add(col), p.vector, row.Has(col))
			})
		}
	}, func() {
		b.ForRolled(b.ThreadID(), b.U32(p.Rows*across), b.U32(b.GroupSize()), func(n u32) {
			i, j := n.DivK(across), n.RemK(across).MulK(p.vector)
			p.memory.StoreN(view.Index(i, j), rowAt(i).LoadEach(b, left.Add(j), p.vector))
		})
	})
}
