package gpu

import (
	"math"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// Axis is a window along one axis, as a kernel's arguments.
type Axis[U, I any] struct {
	Size                      U
	Stride, Dilation, Padding I
}

type axis = Axis[u32, i32]

// reads returns the input coordinate that tap j of an output coordinate reads,
// and whether there is one. The window's limits keep all but the last sum within int32.
func reads(b *builder, a axis, out i32, j u32, transposed kernel.Bool) (i32, kernel.Bool) {
	wide := kernel.Convert[kernel.I64, i32]
	offset := a.Dilation.Mul(kernel.Convert[i32](j)).Sub(a.Padding)
	in, divides := kernel.NewVar(wide(out).Mul(wide(a.Stride)).Add(wide(offset))), kernel.NewVar(b.Bool(true))
	b.If(transposed, func() {
		cell := floorDiv(out, a.Stride)
		rest := out.Sub(cell.Mul(a.Stride)).Sub(offset)
		cells := rest.Div(a.Stride)
		in.Set(wide(cell).Add(wide(cells)))
		divides.Set(cells.Mul(a.Stride).Eq(rest))
	})
	return kernel.Convert[i32](in.Get()), divides.Get().And(in.Get().GeK(math.MinInt32)).And(in.Get().LeK(math.MaxInt32))
}

// NeighbourArgs is the arguments of FindNeighbours.
type NeighbourArgs[B, U, I any] struct {
	Table, Sorted, Rows, Coords B // Sorted and Rows are the input's, and Coords the output's sites
	Ins, Outs, Transposed       U
	Axes                        [3]Axis[U, I]
}

// MergeRun is the consecutive outputs that a thread of FindNeighbours takes.
const MergeRun = 4

// FindNeighbours has a thread for each run of outputs and column of taps along z. The sites that
// it wants nearly ascend, so it merges them with the inputs: only its first search is a long one.
var FindNeighbours = kernel.New("find_neighbours", prim.GroupSize, func(b *builder) {
	args := kernel.Args[NeighbourArgs[kernel.Slot, u32, i32]](b)
	table, rows := kernel.BufferAt(args.Table, kernel.Int32), kernel.BufferAt(args.Rows, kernel.Int32)
	sorted, coords := sites{kernel.BufferAt(args.Sorted, kernel.Int32)}, sites{kernel.BufferAt(args.Coords, kernel.Int32)}
	axes, transposed, runs := args.Axes, args.Transposed.NeK(0), prim.CeilDiv(args.Outs, MergeRun)
	prim.EachThread(b, runs.Mul(axes[0].Size).Mul(axes[1].Size), func(i u32) {
		first, column := i.Rem(runs).MulK(MergeRun), i.Div(runs)
		jx, jy := column.Div(axes[1].Size), column.Rem(axes[1].Size)
		place, stride := kernel.NewVar(b.U32(0)), kernel.NewVar(args.Ins)
		b.ForRolled(first, first.AddK(MergeRun).Min(args.Outs), b.U32(1), func(p u32) {
			out := coords.get(p)
			x, hasX := reads(b, axes[0], out[1], jx, transposed)
			y, hasY := reads(b, axes[1], out[2], jy, transposed)
			b.ForRolled(b.U32(0), axes[2].Size, b.U32(1), func(j u32) {
				z, hasZ := reads(b, axes[2], out[3], j, transposed)
				want, found := []i32{out[0], x, y, z}, kernel.NewVar(b.I32(-1))
				b.If(hasX.And(hasY).And(hasZ), func() {
					place.Set(gallop(b, args.Ins, place.Get(), stride.Get(), func(p u32) kernel.Bool { return less(sorted.get(p), want) }))
					stride.Set(b.U32(1))
					b.If(place.Get().Lt(args.Ins), func() {
						b.If(less(want, sorted.get(place.Get())).Not(), func() { found.Set(rows.Load(place.Get())) })
					})
				})
				table.Store(column.Mul(axes[2].Size).Add(j).Mul(args.Outs).Add(p), found.Get())
			})
		})
	})
})

// gallop is firstNot for an answer that is likely within a stride of near. It probes away from
// there in strides that double, and once it has passed the answer it bisects.
func gallop(b *builder, n, near, stride u32, before func(p u32) kernel.Bool) u32 {
	low, high, probe, step := kernel.NewVar(b.U32(0)), kernel.NewVar(n), kernel.NewVar(near.Min(n.SubK(1))), kernel.NewVar(stride)
	b.While(func() kernel.Bool { return low.Get().Lt(high.Get()) }, func() {
		rises := before(probe.Get())
		low.Set(kernel.Select(rises, probe.Get().AddK(1), low.Get()))
		high.Set(kernel.Select(rises, high.Get(), probe.Get()))
		jump := step.Get().Min(high.Get().Sub(low.Get()).AddK(1).ShrK(1))
		probe.Set(kernel.Select(rises, probe.Get().Add(jump), probe.Get().Sub(jump)))
		step.Set(jump.MulK(2))
	})
	return low.Get()
}

// MaskBits is the bits in a key of TapMasks.
const MaskBits = 8

// TapMasks takes keys, positions, a table, each tap's bits, n and the number of taps. It numbers
// the positions, and gives each a key that lacks the bits of the taps that are present.
var TapMasks = kernel.New("tap_masks", prim.GroupSize, func(b *builder) {
	keys, positions, table, bits := prim.WordBuffer(b), prim.WordBuffer(b), kernel.Buffer(b, kernel.Int32), prim.WordBuffer(b)
	n, taps := prim.Param(b), prim.Param(b)
	prim.EachThread(b, n, func(p u32) {
		mask := kernel.NewVar(b.U32(0))
		b.For(taps, func(tap u32) {
			mask.Set(mask.Get().Or(kernel.Select(table.Load(tap.Mul(n).Add(p)).GeK(0), bits.Load(tap), b.U32(0))))
		})
		keys.Store(p, mask.Get().Not().AndK(1<<MaskBits-1))
		positions.Store(p, p)
	})
})

// GatherColumns takes a new table and order, the old ones, columns, the elements of a table and n.
// It sets each row's element p to the old one's columns[p], with a thread for each of the table's.
var GatherColumns = kernel.New("gather_columns", prim.GroupSize, func(b *builder) {
	table, order, oldTable, oldOrder, columns := prim.WordBuffer(b), prim.WordBuffer(b), prim.WordBuffer(b), prim.WordBuffer(b), prim.WordBuffer(b)
	total, n := prim.Param(b), prim.Param(b)
	prim.EachThread(b, total, func(i u32) {
		p := i.Rem(n)
		from := columns.Load(p)
		table.Store(i, oldTable.Load(i.Sub(p).Add(from)))
		b.If(i.Eq(p), func() { order.Store(p, oldOrder.Load(from)) })
	})
})
