package gpu

import (
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// TransposeSide is the side of the square that one workgroup transposes.
const TransposeSide = 32

// Transpose takes y, x, the rows and columns of x's matrices, the strides of x's rows and
// of y's, and the walk of the matrices, with a workgroup for each square. Its units are elements.
var Transpose = movers("transpose", 8, transpose)

// transpose goes through workgroup memory, so that it both reads and writes along rows.
func transpose(b *builder, u unit) {
	const side, stride = TransposeSide, TransposeSide + 1 // a column touches every bank
	y, x := kernel.Buffer(b, u.elem), kernel.Buffer(b, u.elem)
	rows, cols, xStride, yStride, walk := prim.Param(b), prim.Param(b), prim.Param(b), prim.Param(b), kernel.Args[prim.WalkArgs[u32]](b)
	square := kernel.Shared(b, kernel.Uint32, side*stride*u.n)

	down, across := prim.CeilDiv(rows, side), prim.CeilDiv(cols, side)
	top, left := b.GroupID().Div(across).Rem(down).MulK(side), b.GroupID().Rem(across).MulK(side)
	from, to := prim.Offsets(b, walk, b.GroupID().Div(across).Div(down))
	eachCell := func(top, left, rows, cols u32, visit func(i, j, row, col u32)) {
		for first := 0; first < side; first += prim.GroupSize / side {
			i, j := b.ThreadID().DivK(side).AddK(first), b.ThreadID().RemK(side)
			row, col := top.Add(i), left.Add(j)
			b.If(row.Lt(rows).And(col.Lt(cols)), func() { visit(i, j, row, col) })
		}
	}
	eachCell(top, left, rows, cols, func(i, j, row, col u32) {
		u.store(square, i.MulK(stride).Add(j), u.load(x, from.Add(row.Mul(xStride)).Add(col)))
	})
	b.Barrier()
	eachCell(left, top, cols, rows, func(i, j, row, col u32) {
		u.store(y, to.Add(row.Mul(yStride)).Add(col), u.load(square, j.MulK(stride).Add(i)))
	})
}
