package gpu

import (
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/gpu/tiling"
	"github.com/kiln/kiln/kernel"
)

// MatMulArgs is the arguments of a matmul kernel. Where K is split, one of 16-bit floats
// writes Partial in place of Y. The others always write Y, which spares them registers.
type MatMulArgs[B, U any] struct {
	Y, Partial, A, B, Bias B // Partial is [batch, Splits, M, N]
	M, N, K, Span, Splits  U
	BiasLength, Activation U // the length is N or 0
	Batch                  prim.WalkArgs[U]
}

// product is a matmul kernel's arguments, and the block of this workgroup.
type product[V kernel.Number] struct {
	y, partial, a, b prim.Matrix[V] // as they are stored
	bias             prim.Row[V]
	isSplit          kernel.Bool
	from, depth      u32 // the workgroup's part of K
	activation       u32
	top, left        u32
}

func declareProduct[V kernel.Number](b *builder, e, sum kernel.Elem[V], v matmulVariant) product[V] {
	args := kernel.Args[MatMulArgs[kernel.Slot, u32]](b)
	part, top, left := prim.Place(b, args.M, args.N, v.shape.Rows, v.shape.Cols)
	index, from := part.Div(args.Splits), part.Rem(args.Splits).Mul(args.Span)
	ofA, ofB := prim.Offsets(b, args.Batch, index)
	stored := func(s kernel.Slot, e kernel.Elem[V], index, rows, cols u32, transposed bool) prim.Matrix[V] {
		if transposed {
			rows, cols = cols, rows
		}
		return prim.Matrix[V]{Array: kernel.BufferAt(s, e), Start: index.Mul(rows).Mul(cols), Rows: rows, Cols: cols}
	}
	return product[V]{
		y: stored(args.Y, e, part, args.M, args.N, false), partial: stored(args.Partial, sum, part, args.M, args.N, false),
		a: stored(args.A, e, ofA, args.M, args.K, v.transA), b: stored(args.B, e, ofB, args.K, args.N, v.transB),
		bias: wholeRow(b, args.Bias, e, args.BiasLength), isSplit: args.Splits.GtK(1).And(b.Bool(e.Size() < sum.Size())), activation: args.Activation,
		from: from, depth: args.K.Sub(from).Min(args.Span), top: top, left: left,
	}
}

func wholeRow[V kernel.Number](b *builder, s kernel.Slot, e kernel.Elem[V], length u32) prim.Row[V] {
	return prim.Row[V]{Array: kernel.BufferAt(s, e), Start: b.U32(0), Length: length, Exists: b.Bool(true)}
}

func (p product[V]) operands(b *builder, v matmulVariant) (left, right prim.Operand[V]) {
	return prim.OperandOf(b, p.a, p.top, p.from, !v.transA), prim.OperandOf(b, p.b, p.left, p.from, v.transB)
}

// rowsOf returns the rows of the block in y or in the partial sums.
func (p product[V]) rowsOf(m prim.Matrix[V]) func(i u32) prim.Row[V] {
	return func(i u32) prim.Row[V] { return m.Row(p.top.Add(i)) }
}

func plainProduct[V prim.Float[V]](b *builder, e, sum kernel.Elem[V], v matmulVariant) {
	p := declareProduct(b, e, sum, v)
	if v.shape == tiling.FewRowsTiles {
		fewRowsProduct(b, e, p, v)
		return
	}
	block, depth := tiling.SmallProduct, tiling.For(b).Depth
	if v.shape == tiling.LargeTiles {
		b.Occupancy(2)
		block, depth = tiling.LargeProduct, tiling.For(b).LargeDepth
	}
	t := prim.NewBlockProduct(b, sum, block, depth)
	sums := t.Multiply(prim.FactorOf(b, p.a, p.top, !v.transA), prim.FactorOf(b, p.b, p.left, v.transB), p.from, p.depth)
	b.IfElse(p.isSplit, func() {
		for i := range sums {
			for j := 0; j < t.ThreadCols; j += prim.Quad {
				p.rowsOf(p.partial)(t.RowOf(i)).Store(b, p.left.Add(t.ColOf(j)), sums[i][j:j+prim.Quad].Get())
			}
		}
	}, func() { t.Finish(sums, p.bias, p.activation, p.left, p.rowsOf(p.y), nil) })
}

// fewRowsProduct is bound by reading B. Every thread copies, slices ahead; then each
// subgroup that has rows of the result sums two of them, a column to a lane.
func fewRowsProduct[V prim.Float[V]](b *builder, e kernel.Elem[V], p product[V], v matmulVariant) {
	const rows = 2
	staged, sums, vector := prim.NewStaged(b, e, v.shape, true, v.transB), prim.Zeros[V](b, rows), prim.VectorBytes/e.Size()
	top, lane := b.SubgroupID().MulK(rows), b.Lane()
	left, right := p.operands(b, v)
	staged.Stream(left, right, prim.CeilDiv(p.depth, staged.Depth), func(x, y kernel.MatrixOf[V], prefetch func()) {
		prefetch()
		b.If(p.top.Add(top).Lt(p.y.Rows), func() {
			b.Unroll(staged.Depth/vector, func(step u32) {
				k := step.MulK(vector)
				var ys []V
				if v.transB {
					ys = y.Array.LoadN(y.Index(k, lane), vector)
				}
				for len(ys) < vector {
					ys = append(ys, y.Array.Load(y.Index(k.AddK(len(ys)), lane)))
				}
				for i, sum := range sums {
					for n, x := range x.Array.LoadN(x.Index(top.AddK(i), k), vector) {
						sum.Set(x.FMA(ys[n], sum.Get()))
					}
				}
			})
		})
	})
	col := p.left.Add(lane)
	store := func(m prim.Matrix[V], values []V) {
		for i := range values {
			p.rowsOf(m)(top.AddK(i)).Store(b, col, values[i:i+1])
		}
	}
	b.IfElse(p.isSplit, func() { store(p.partial, sums.Get()) }, func() {
		bias := p.bias.LoadEach(b, col, 1)[0]
		store(p.y, prim.Activator[V](b)(prim.AddAll(sums.Get(), []V{bias, bias}), p.activation))
	})
}

func tensorCoreProduct(b *builder, e kernel.Elem[kernel.F32], v matmulVariant) {
	if v.tf32 || v.shape.Warpgroups || v.shape == tiling.HugeTiles {
		b.Require(b.HasTiles(e) && b.HasAsyncCopy(), "tensor cores of sm_80 or later")
	}
	if !b.HasTiles(e) {
		plainProduct(b, e, kernel.Float32, v)
		return
	}
	p := declareProduct(b, e, kernel.Float32, v)
	t := prim.NewTileProduct(b, e, v.shape, !v.transA, v.transB)
	left, right := p.operands(b, v)
	t.Multiply(left, right, prim.CeilDiv(p.depth, t.Depth))
	b.IfElse(p.isSplit, func() { t.StorePairs(p.rowsOf(p.partial), p.left, nil) }, func() {
		var biases []kernel.F32
		for _, col := range t.Columns() {
			biases = append(biases, p.bias.LoadEach(b, p.left.Add(col), 1)...)
		}
		activate := prim.Activator[kernel.F32](b)
		t.StoreVectors(p.rowsOf(p.y), p.left, func(sums []kernel.F32) []kernel.F32 { return activate(prim.AddAll(sums, biases), p.activation) })
	})
}

// SumSplits finishes a matmul whose K was split, with a thread for each element
// of Y. It takes their number, and the MatMulArgs.
var SumSplits = prim.Family{
	array.Float16:  sumSplits(kernel.Float16, kernel.Float32),
	array.BFloat16: sumSplits(kernel.BFloat16, kernel.Float32),
	array.Float32:  sumSplits(kernel.Float32, kernel.Float32),
	array.Float64:  sumSplits(kernel.Float64, kernel.Float64),
}

func sumSplits[V prim.Float[V]](e, sum kernel.Elem[V]) *kernel.Kernel {
	return prim.Define("matmul_sum_splits", e, func(b *builder, e kernel.Elem[V]) {
		length, args := prim.Param(b), kernel.Args[MatMulArgs[kernel.Slot, u32]](b)
		y, partial, bias := kernel.BufferAt(args.Y, e), kernel.BufferAt(args.Partial, sum), wholeRow(b, args.Bias, e, args.BiasLength)
		prim.EachThread(b, length, func(i u32) {
			size, total := args.M.Mul(args.N), prim.Zeros[V](b, 1)
			first := i.Div(size).Mul(args.Splits).Mul(size).Add(i.Rem(size))
			b.For(args.Splits, func(split u32) { total[0].Set(total[0].Get().Add(partial.Load(first.Add(split.Mul(size))))) })
			y.StoreN(i, prim.Activator[V](b)(prim.AddAll(total.Get(), bias.LoadEach(b, i.Rem(args.N), 1)), args.Activation))
		})
	})
}
