package gpu

import (
	"fmt"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/gpu/tiling"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
)

// A convolution is an output-stationary implicit GEMM. A block of output rows keeps its
// sums in registers, gathers its inputs inside one pipeline for all taps, skips the taps
// that none of its rows has, and is written once.
//
// Each tap is summed by itself and added only to the rows that have it, as on the
// CPU, so a row's bits do not depend on its block even if a weight is infinite.

// MapArgs is a kernel map and the features that it reads, as a kernel's arguments.
type MapArgs[B, U any] struct {
	X, Table, Order B
	Ins, Outs       U // rows
	Taps, In, Out   U
}

// ConvArgs is the arguments of a convolution.
type ConvArgs[B, U any] struct {
	Y, Weights, Bias, Residual       B
	HasBias, HasResidual, Activation U
	Map                              MapArgs[B, U]
	Layout                           WeightLayout[U]
}

// WeightLayout says where each row of a tap's weights starts. TapStride may be negative.
type WeightLayout[U any] struct{ Start, TapStride, RowStride U }

// convRows is the output rows of a workgroup.
const convRows = 128

// Conv launches a convolution, whose weights have rows along the output channels if flat.
func Conv[B prim.Buffer](c prim.Call[B], dtype array.DType, args ConvArgs[B, int], flat bool) {
	groups := func(cols int) int { return ints.CeilDiv(args.Map.Outs, convRows) * ints.CeilDiv(args.Map.Out, cols) }
	var widths []int
	var kernels []*kernel.Kernel
	for _, warpgroups := range []bool{true, false} {
		first := len(kernels)
		for _, cols := range []int{128, 64, 32} {
			k := convs[convVariant{dtype, flat, cols, warpgroups}]
			if k == nil || cols > 32 && (cols >= 2*args.Map.Out || !c.CanLaunch(k)) {
				continue
			}
			if len(kernels) > first && 2*groups(widths[first]) <= c.Width() { // wider blocks gather less, but may leave the device idle
				widths, kernels = widths[:first], kernels[:first]
			}
			widths, kernels = append(widths, cols), append(kernels, k)
		}
	}
	i := c.Choose(fmt.Sprintf("%s tiles=%d", kernels[0].Name(), prim.SizeClass(groups(widths[0]))), kernels...)
	c.Launch(kernels[i], groups(widths[i]), args)
}

// ConvKernels lists every kernel of Conv.
func ConvKernels() []*kernel.Kernel { return prim.KernelsOf(convs) }

type convVariant struct {
	dtype      array.DType
	flat       bool
	cols       int
	warpgroups bool
}

var convs = func() map[convVariant]*kernel.Kernel {
	all := map[convVariant]*kernel.Kernel{}
	for flat, layout := range map[bool]string{false: "", true: "_flat"} {
		add := func(dtype array.DType, shape tiling.Tiles, body func(*builder, convVariant)) {
			v, name := convVariant{dtype, flat, shape.Cols, shape.Warpgroups}, fmt.Sprintf("conv_%s%s_%d", dtype, layout, shape.Cols)
			if shape.Warpgroups {
				name += "_wgmma"
			}
			all[v] = kernel.New(name, prim.GroupSize, func(b *builder) { body(b, v) })
		}
		add(array.Float64, tiling.Tiles{Cols: 32}, func(b *builder, v convVariant) { plainConv(b, kernel.Float64, kernel.Float64, v) })
		for _, cols := range []int{32, 64} {
			add(array.Float32, tiling.Tiles{Cols: cols}, func(b *builder, v convVariant) { plainConv(b, kernel.Float32, kernel.Float32, v) })
		}
		for _, shape := range tiling.ConvTiles {
			add(array.Float16, shape, func(b *builder, v convVariant) { tensorCoreConv(b, kernel.Float16, v, shape) })
			add(array.BFloat16, shape, func(b *builder, v convVariant) { tensorCoreConv(b, kernel.BFloat16, v, shape) })
		}
	}
	return all
}()

// kernelMap is MapArgs on the device.
type kernelMap[V kernel.Number] struct {
	MapArgs[kernel.Slot, u32]
	b            *builder
	x            prim.Matrix[V]
	table, order *kernel.Array[u32]
}

func newKernelMap[V kernel.Number](b *builder, e kernel.Elem[V], args MapArgs[kernel.Slot, u32]) kernelMap[V] {
	x := prim.Matrix[V]{Array: kernel.BufferAt(args.X, e), Start: b.U32(0), Rows: args.Ins, Cols: args.In}
	return kernelMap[V]{args, b, x, kernel.BufferAt(args.Table, kernel.Uint32), kernel.BufferAt(args.Order, kernel.Uint32)}
}

// source returns the row of x that a tap reads at a position. It is not below Ins where there is none.
func (m kernelMap[V]) source(tap, position u32) u32 {
	return kernel.Select(position.Lt(m.Outs), m.table.Load(tap.Mul(m.Outs).Add(position.Min(m.Outs.SubK(1)))), m.Ins)
}

// target returns the output row at a position, or Outs past the last.
func (m kernelMap[V]) target(position u32) u32 {
	return kernel.Select(position.Lt(m.Outs), m.order.Load(position.Min(m.Outs.SubK(1))), m.Outs)
}

// convBlock is a workgroup's part of a convolution.
type convBlock[V kernel.Number] struct {
	kernelMap[V]
	convVariant
	args                 ConvArgs[kernel.Slot, u32]
	y, weights, residual *kernel.Array[V]
	bias                 prim.Row[V]
	top, left            u32
	masks                *kernel.Array[u32] // the taps that each row has, and then that any has
}

func declareConv[V kernel.Number](b *builder, e kernel.Elem[V], v convVariant) convBlock[V] {
	args := kernel.Args[ConvArgs[kernel.Slot, u32]](b)
	across := prim.CeilDiv(args.Map.Out, v.cols)
	return convBlock[V]{
		kernelMap: newKernelMap(b, e, args.Map), convVariant: v, args: args,
		y: kernel.BufferAt(args.Y, e), weights: kernel.BufferAt(args.Weights, e), residual: kernel.BufferAt(args.Residual, e),
		bias: prim.Row[V]{Array: kernel.BufferAt(args.Bias, e), Start: b.U32(0), Length: args.Map.Out, Exists: args.HasBias.NeK(0)},
		top:  b.GroupID().Div(across).MulK(convRows), left: b.GroupID().Rem(across).MulK(v.cols),
		masks: kernel.Shared(b, kernel.Uint32, convRows+1),
	}
}

// eachWord takes the taps 32 at a time. It fills the masks, and gives visit two cursors over
// slices of a depth, one to load by and one to multiply by, and the number of slices.
func (c convBlock[V]) eachWord(depth int, visit func(loading, using cursor, slices u32)) {
	b, union := c.b, c.b.U32(convRows)
	b.ForRolled(b.U32(0), c.Taps, b.U32(32), func(base u32) {
		b.Barrier()
		b.If(b.ThreadID().LeK(convRows), func() { c.masks.Store(b.ThreadID(), b.U32(0)) })
		b.Barrier()
		row, mask := b.ThreadID().RemK(convRows), kernel.NewVar(b.U32(0))
		b.ForStep(b.ThreadID().DivK(convRows), c.Taps.Sub(base).Min(b.U32(32)), b.U32(b.GroupSize()/convRows), func(bit u32) {
			mask.Set(mask.Get().Or(kernel.Convert[u32](c.source(base.Add(bit), c.top.Add(row)).Lt(c.Ins)).Shl(bit)))
		})
		kernel.AtomicOr(c.masks, row, mask.Get())
		kernel.AtomicOr(c.masks, union, mask.Get())
		needed := c.masks.LoadUniform(union)
		start := func() cursor { return cursor{b, base, c.In, depth, kernel.NewVar(needed), kernel.NewVar(b.U32(0))} }
		visit(start(), start(), needed.OnesCount().Mul(prim.CeilDiv(c.In, depth)))
	})
}

// cursor goes through the input channels of each tap that a block needs, a slice at a time.
type cursor struct {
	b             *builder
	base, in      u32
	depth         int
	left, channel *kernel.Var[u32] // the taps that are not done, as a mask
}

// bit returns the mask of the current tap.
func (c cursor) bit() u32 { return c.left.Get().And(c.left.Get().Neg()) }

// tap returns the current tap, or past the end the word's first.
func (c cursor) tap() u32 { return c.base.Add(c.bit().SubK(1).OnesCount().AndK(31)) }

// endsTap reports whether the slice is its tap's last.
func (c cursor) endsTap() kernel.Bool { return c.channel.Get().AddK(c.depth).Ge(c.in) }

func (c cursor) advance() {
	ends := c.endsTap()
	c.left.Set(kernel.Select(ends, c.left.Get().Xor(c.bit()), c.left.Get()))
	c.channel.Set(kernel.Select(ends, c.b.U32(0), c.channel.Get().AddK(c.depth)))
}

// weightRow returns the weights of a tap for one input channel if they are flat, and else for one output channel.
func (c convBlock[V]) weightRow(tap, channel u32) prim.Row[V] {
	layout, rows, length := c.args.Layout, c.Out, c.In
	if c.flat {
		rows, length = length, rows
	}
	return prim.Row[V]{Array: c.weights, Start: layout.Start.Add(tap.Mul(layout.TapStride)).Add(channel.Mul(layout.RowStride)), Length: length, Exists: channel.Lt(rows)}
}

// addTap adds the sums of a tap to those of a row, if the row has it.
func addTap[V prim.Float[V]](c convBlock[V], row, bit u32, sums prim.Variables[V], part []V) {
	c.b.If(c.masks.Load(row).And(bit).NeK(0), func() { sums.Set(prim.AddAll(sums.Get(), part)) })
}

func (c convBlock[V]) output(i u32) prim.Row[V] {
	return prim.Matrix[V]{Array: c.y, Start: c.b.U32(0), Rows: c.Outs, Cols: c.Out}.Row(c.target(c.top.Add(i)))
}

func (c convBlock[V]) residualOf(out prim.Row[V]) prim.Row[V] {
	return prim.Row[V]{Array: c.residual, Start: out.Start, Length: out.Length, Exists: out.Exists.And(c.args.HasResidual.NeK(0))}
}

func plainConv[V prim.Float[V]](b *builder, e, sum kernel.Elem[V], v convVariant) {
	c, depth, block := declareConv(b, e, v), tiling.For(b).Depth, tiling.NarrowConv
	if e.Size() == 8 {
		depth /= 2 // the slice in flight would not fit the registers
	} else {
		b.Occupancy(2)
	}
	if v.cols > block.Cols {
		block, depth = tiling.WideConv, tiling.For(b).LargeDepth
	}
	t := prim.NewBlockProduct(b, sum, block, depth)
	sums := t.NewSums()
	c.eachWord(depth, func(loading, using cursor, slices u32) {
		channel := func(inSlice u32) u32 { return loading.channel.Get().Add(inSlice) }
		gathered := prim.Factor[V]{AlongDepth: true, QuadsAt: func(i u32) func(u32) []V {
			return func(k u32) []V { return c.x.Row(c.source(loading.tap(), c.top.Add(i))).Load(b, channel(k), prim.Quad) }
		}}
		weights := prim.Factor[V]{AlongDepth: !v.flat, QuadsAt: func(j u32) func(u32) []V {
			return func(k u32) []V {
				if v.flat {
					return c.weightRow(loading.tap(), channel(k)).Load(b, c.left.Add(j), prim.Quad)
				}
				return c.weightRow(loading.tap(), c.left.Add(j)).Load(b, channel(k), prim.Quad)
			}
		}}
		parts := t.NewSums()
		t.Stream(gathered, weights, parts, b.U32(0), slices, func(u32) u32 { return b.U32(0) }, loading.advance, func() {
			b.If(using.endsTap(), func() {
				for i, part := range parts {
					addTap(c, t.RowOf(i), using.bit(), sums[i], part.Get())
					part.Clear(b)
				}
			})
			using.advance()
		})
	})
	t.Finish(sums, c.bias, c.args.Activation, c.left, c.output, func(out prim.Row[V], col u32) []V { return c.residualOf(out).Load(b, col, prim.Quad) })
}

func tensorCoreConv(b *builder, e kernel.Elem[f32], v convVariant, shape tiling.Tiles) {
	b.Require(v.cols == 32 || b.HasTiles(e) && (v.cols == 64 || b.HasAsyncCopy()), "tensor cores for so wide a block")
	b.Require(!shape.Warpgroups || b.HasWarpgroupTiles(), "a Hopper GPU")
	if !b.HasTiles(e) {
		plainConv(b, e, kernel.Float32, v)
		return
	}
	c, t := declareConv(b, e, v), prim.NewTileProduct(b, e, shape, true, !v.flat)
	rows, cols := t.Sums.Places()
	sums := make([]prim.Variables[f32], len(rows))
	for i := range sums {
		sums[i], rows[i] = prim.Zeros[f32](b, len(cols)), rows[i].Add(t.Top)
	}
	c.eachWord(t.Depth, func(loading, using cursor, n u32) {
		ofSubgroup := kernel.Reduce(c.masks.Load(t.Top.Add(b.Lane().RemK(t.TileRows))), u32.Or)
		if b.HasSubgroups() {
			ofSubgroup = kernel.Shuffle(ofSubgroup, b.U32(0))
		}
		gathered := func(p prim.Panel[f32], _, stage u32) {
			p.Load(b, stage, func(i u32) prim.Row[f32] { return c.x.Row(c.source(loading.tap(), c.top.Add(i))) }, loading.channel.Get(), c.In)
		}
		weights := func(p prim.Panel[f32], _, stage u32) {
			top, left, length := c.left, loading.channel.Get(), c.In
			if v.flat {
				top, left, length = left, top, c.Out
			}
			p.Load(b, stage, func(i u32) prim.Row[f32] { return c.weightRow(loading.tap(), top.Add(i)) }, left, length)
			loading.advance()
		}
		zero := func(_, _ u32, _ f32) f32 { return b.F32(0) }
		endTap := func() {
			b.If(using.endsTap(), func() {
				t.Sums.Await(0)
				for i, part := range t.Sums.Get() {
					addTap(c, rows[i], using.bit(), sums[i], part)
				}
				if !shape.Warpgroups {
					t.Sums.Update(zero)
				}
			})
		}
		t.Stream(gathered, weights, n, func(x, y kernel.Matrix, prefetch func()) {
			defer using.advance()
			if shape.Warpgroups {
				multiply := func() { t.MulAdd(x, y, func() {}) }
				b.IfElse(using.channel.Get().NeK(0), multiply, func() { // clearing costs nothing just before a product
					t.Sums.Update(zero)
					multiply()
				})
				prefetch()
				endTap()
				return
			}
			prefetch()
			b.If(ofSubgroup.And(using.bit()).NeK(0), func() {
				step := min(32, t.Depth)
				for k := 0; k < t.Depth; k += step {
					b.If(using.channel.Get().AddK(k).Lt(c.In).Or(b.Bool(k == 0)), func() {
						t.Sums.MulAdd(prim.From(x, t.Top, b.U32(k)), prim.From(y, b.U32(k), t.Left), step)
					})
				}
				endTap()
			})
		})
		t.Sums.Await(0)
	})

	var biases []f32
	for j, col := range t.Columns() {
		cols[j] = c.left.Add(col)
		biases = append(biases, c.bias.LoadEach(b, cols[j], 1)...)
	}
	activate, results := prim.Activator[f32](b), make([][]f32, len(rows))
	for i, sum := range sums {
		sum.Set(prim.AddAll(sum.Get(), biases))
		b.If(c.args.HasResidual.NeK(0), func() { sum.Set(prim.AddAll(sum.Get(), c.residualOf(c.output(rows[i])).LoadPairs(b, cols))) })
		results[i] = activate(sum.Get(), c.args.Activation)
	}
	t.Sums.Set(results)
	t.StoreVectors(c.output, c.left, nil)
}
