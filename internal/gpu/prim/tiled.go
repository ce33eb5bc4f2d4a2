package prim

import (
	"github.com/kiln/kiln/internal/gpu/tiling"
	"github.com/kiln/kiln/kernel"
)

// Operand starts the copies of a slice of one side of a product, to a stage of its panel.
type Operand[V kernel.Number] func(p Panel[V], slice, stage u32)

// OperandOf returns the operand whose outer indices start at first in a matrix, and whose depth at from.
func OperandOf[V kernel.Number](b *builder, m Matrix[V], first, from u32, alongDepth bool) Operand[V] {
	return func(p Panel[V], slice, stage u32) {
		top, left := from.Add(slice.MulK(p.Rows)), first
		if alongDepth {
			top, left = first, from.Add(slice.MulK(p.Cols))
		}
		p.Load(b, stage, func(i u32) Row[V] { return m.Row(top.Add(i)) }, left, m.Cols)
	}
}

// Staged is the workgroup memory through which both operands of a product pass.
type Staged[V kernel.Number] struct {
	tiling.Tiles
	Depth int // of a slice

	b          *builder
	stages     int
	lag        int // rounds for which a product goes on reading its slice
	alongDepth [2]bool
	panels     []Panel[V]
	memory     *kernel.Array[V]
	length     int
}

// NewStaged declares it. An operand is along depth if its memory is contiguous in depth.
func NewStaged[V kernel.Number](b *builder, e kernel.Elem[V], shape tiling.Tiles, leftAlongDepth, rightAlongDepth bool) *Staged[V] {
	s := &Staged[V]{Tiles: shape, b: b, alongDepth: [2]bool{leftAlongDepth, rightAlongDepth}}
	s.Depth, s.stages = shape.Slices(b, e.Size())
	panel := func(extent int, alongDepth bool) PanelShape {
		if alongDepth {
			return PanelShape{Rows: extent, Cols: s.Depth, Stages: s.stages}
		}
		return PanelShape{Rows: s.Depth, Cols: extent, Stages: s.stages, Pad: min(8, 32/e.Size())} // a tile reads 4 rows of 8 floats at once
	}
	s.panels, s.memory, s.length = NewPanels(b, e, shape.Warpgroups, panel(shape.Rows, leftAlongDepth), panel(shape.Cols, rightAlongDepth))
	return s
}

// Stream gives use each slice of both operands, as a [Pipeline] does.
func (s *Staged[V]) Stream(left, right Operand[V], slices u32, use func(x, y kernel.MatrixOf[V], prefetch func())) {
	pipeline(s.b, s.stages, s.stages-1-s.lag, slices, func(slice, stage u32) {
		left(s.panels[0], slice, stage)
		right(s.panels[1], slice, stage)
	}, func(_, stage u32, prefetch func()) {
		use(s.panels[0].View(stage, !s.alongDepth[0]), s.panels[1].View(stage, s.alongDepth[1]), prefetch)
	})
}

// TileProduct is how a workgroup multiplies on matrix hardware.
type TileProduct[V kernel.Number] struct {
	*Staged[V]
	Sums      *kernel.TileOf[V]
	Top, Left u32 // the subgroup's place in the block

	active kernel.Bool // false in the subgroups that only copy
}

// NewTileProduct returns a product whose sums are 0.
func NewTileProduct[V kernel.Number](b *builder, e kernel.Elem[V], shape tiling.Tiles, leftAlongDepth, rightAlongDepth bool) *TileProduct[V] {
	b.Occupancy(shape.Occupancy)
	across := shape.Cols / shape.TileCols
	t := &TileProduct[V]{
		Staged: NewStaged(b, e, shape, leftAlongDepth, rightAlongDepth), active: b.Bool(true),
		Top: b.SubgroupID().DivK(across).MulK(shape.TileRows), Left: b.SubgroupID().RemK(across).MulK(shape.TileCols),
	}
	if across*shape.Rows/shape.TileRows*kernel.SubgroupSize < b.GroupSize() {
		t.active = t.Top.LtK(shape.Rows)
	}
	if shape.Warpgroups {
		t.lag = max(0, t.stages-3)
		t.Sums = any(kernel.NewWarpgroupTile(b, any(e).(kernel.Elem[kernel.F32]), shape.TileCols)).(*kernel.TileOf[V])
	} else {
		t.Sums = kernel.NewTile(b, e, shape.TileRows, shape.TileCols)
	}
	return t
}

// Multiply adds left·right to the sums, in order of depth. The whole workgroup must reach it.
func (t *TileProduct[V]) Multiply(left, right Operand[V], slices u32) {
	t.Stream(left, right, slices, t.MulAdd)
	t.Sums.Await(0)
}

// MulAdd starts to add the product of a slice that Stream has given. The sums must be awaited.
func (t *TileProduct[V]) MulAdd(x, y kernel.MatrixOf[V], prefetch func()) {
	b := t.b
	if t.Warpgroups {
		const rows = 64
		t.Sums.StartMulAdd(From(x, t.Top.DivK(rows).MulK(rows), b.U32(0)), y, t.Depth, prefetch)
		t.Sums.Await(t.lag)
		return
	}
	prefetch()
	b.If(t.active, func() { t.Sums.MulAdd(From(x, t.Top, b.U32(0)), From(y, b.U32(0), t.Left), t.Depth) })
}

// StorePairs writes the sums to the block's rows from column first on, as each lane holds them.
// That fills whole sectors if the elements have 4 bytes. finish may change each row's values, or be nil.
func (t *TileProduct[V]) StorePairs(rowAt func(i u32) Row[V], first u32, finish func(values []V) []V) {
	t.b.If(t.active, func() {
		t.eachRow(finish, func(i u32, cols []u32, values []V) {
			for j := range cols {
				cols[j] = cols[j].Add(first)
			}
			rowAt(i).StorePairs(t.b, cols, values)
		})
	})
}

// Columns returns the columns of the block in which this lane has sums.
func (t *TileProduct[V]) Columns() []kernel.U32 {
	_, cols := t.Sums.Places()
	for j := range cols {
		cols[j] = cols[j].Add(t.Left)
	}
	return cols
}

func (t *TileProduct[V]) eachRow(finish func([]V) []V, visit func(i u32, cols []u32, values []V)) {
	rows, _ := t.Sums.Places()
	for i, values := range t.Sums.Get() {
		if finish != nil {
			values = finish(values)
		}
		visit(t.Top.Add(rows[i]), t.Columns(), values)
	}
}

// StoreVectors is StorePairs for elements like the operands'. They leave through
// workgroup memory, in whole vectors, as many rows at a time as it has room for.
func (t *TileProduct[V]) StoreVectors(rowAt func(i u32) Row[V], first u32, finish func(values []V) []V) {
	b, vector := t.b, t.panels[0].vector
	pitch, band := t.Cols+8, t.Rows
	for band*pitch > t.length {
		band /= 2
	}
	if band < t.TileRows {
		t.StorePairs(rowAt, first, finish)
		return
	}
	flush := func(top u32) {
		b.Barrier()
		b.If(t.Top.Sub(top).LtK(band), func() {
			t.eachRow(finish, func(i u32, cols []u32, values []V) {
				for j := 0; j < len(values); j += 2 {
					t.memory.StoreN(i.Sub(top).MulK(pitch).Add(cols[j]), values[j:j+2])
				}
			})
		})
		b.Barrier()
		across := t.Cols / vector
		b.ForStep(b.ThreadID(), b.U32(band*across), b.U32(b.GroupSize()), func(n u32) {
			i, j := n.DivK(across), n.RemK(across).MulK(vector)
			rowAt(top.Add(i)).Store(b, first.Add(j), t.memory.LoadN(i.MulK(pitch).Add(j), vector))
		})
	}
	if band == t.Rows {
		flush(b.U32(0))
	} else {
		b.ForStep(b.U32(0), b.U32(t.Rows), b.U32(band), flush)
	}
}

// Place returns which matrix of a batch the workgroup works on, and the first row and column
// of its block. Blocks go column by column within bands of 8 rows of them, so that those in
// flight together share both operands in the L2 cache.
func Place(b *builder, m, n kernel.U32, rows, cols int) (index, top, left kernel.U32) {
	const band = 8
	down, across := CeilDiv(m, rows), CeilDiv(n, cols)
	index, block := b.GroupID().Div(down.Mul(across)), b.GroupID().Rem(down.Mul(across))
	bandTop, inBand := block.Div(across.MulK(band)).MulK(band), block.Rem(across.MulK(band))
	height := down.Sub(bandTop).Min(b.U32(band))
	return index, bandTop.Add(inBand.Rem(height)).MulK(rows), inBand.Div(height).MulK(cols)
}
