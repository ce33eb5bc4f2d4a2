package quantized

import (
	"fmt"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/ml/internal/quant"
)

// A product rounds each group of activations to bytes, so that its dot product with
// a group of weights is exact. Every kernel turns that into the same term, and sums a
// result's terms in the same order, so a row's bits do not depend on the other rows.

// productArgs is the arguments of the kernels that multiply.
type productArgs[B, U any] struct {
	Y, W   B
	Codes  B // the activations' bytes: [M, Groups, groupWords]
	Scales B // their step, and the sum of their codes: [M, Groups, 2]

	M, N, RowBytes U
	Groups, Stored U // in a row of activations, which ends in zeros; in one of weights
}

// MatMul launches the kernels that set y [m, n] to x [m, k] times the transpose of w.
func MatMul[B prim.Buffer](c prim.Call[B], f *quant.Format, y, x, w B, m, n, k int) {
	stored := ints.CeilDiv(k, quant.Group)
	groups := ints.CeilDiv(stored, prim.Quad) * prim.Quad
	args := productArgs[B, int]{
		Y: y, W: w, Codes: c.Scratch(array.Uint32, m, groups, groupWords), Scales: c.Scratch(array.Float32, m, groups, 2),
		M: m, N: n, RowBytes: w.Len() / max(n, 1), Groups: groups, Stored: stored,
	}
	c.LaunchThreads(roundActivations, args.Codes.Len(), args.Codes, args.Scales, x, m, k, groups)

	first := slices.IndexFunc(products, func(p productKernel) bool { return m <= p.mostRows })
	variants := slices.Concat(products[first:], products[:first])
	p := variants[c.Choose(fmt.Sprintf("%s rows=%d", f.Name, prim.SizeClass(m)), variants[0].Family[f], variants[1].Family[f], variants[2].Family[f])]
	c.Launch(p.Family[f], ints.CeilDiv(m, p.rows)*ints.CeilDiv(n, p.cols), args)
}

// productKernel is a kernel whose workgroup makes rows × cols of y, and the most rows of x that it suits.
type productKernel struct {
	Family
	rows, cols, mostRows int
}

var products = []productKernel{fewRows(1, 1), fewRows(4, 16), manyRows}

// MatMulKernels lists every kernel of MatMul.
func MatMulKernels() []*kernel.Kernel {
	list := []*kernel.Kernel{roundActivations}
	for _, p := range products {
		list = append(list, p.Kernels()...)
	}
	return list
}

// roundActivations takes the codes, the scales, x, m, k and the groups in a row, with a thread for each word of codes.
var roundActivations = kernel.New("quantized_activations", prim.GroupSize, func(b *builder) {
	const negligible = (127 - 100) << fractionBits // 2⁻¹⁰⁰
	codes, scales, x := prim.WordBuffer(b), prim.FloatBuffer(b), prim.FloatBuffer(b)
	m, k, groups := param(b), param(b), param(b)
	i := b.GlobalID()
	row := prim.Matrix[f32]{Array: x, Start: b.U32(0), Rows: m, Cols: k}.Row(i.Div(groups.MulK(groupWords)))
	values := row.Load(b, i.Rem(groups.MulK(groupWords)).MulK(4), 4)
	overGroup := func(x u32, combine func(x, y u32) u32) u32 {
		for mask := groupWords / 2; mask > 0; mask /= 2 {
			x = combine(x, kernel.ShuffleXor(x, mask))
		}
		return x
	}
	top := b.U32(0)
	for _, v := range values {
		top = top.Max(magnitude(kernel.Bitcast[u32](v)))
	}
	top = overGroup(top, u32.Max) // of the bits, so that NaN wins, and makes the step NaN
	largest, word := kernel.Bitcast[f32](top), b.U32(0)
	factor := kernel.Select(top.LtK(negligible), b.F32(0), b.F32(127).Div(largest))
	for n, v := range values {
		word = word.Or(kernel.Bitcast[u32](kernel.Convert[i32](v.Mul(factor).Round())).AndK(0xff).ShlK(8 * n))
	}
	sum := overGroup(kernel.Bitcast[u32](kernel.Dot4(word, everyByte(b, 1), b.I32(0))), u32.Add)
	b.If(row.Exists, func() {
		codes.Store(i, word)
		b.If(i.RemK(groupWords).EqK(0), func() {
			scales.StoreN(i.DivK(groupWords).MulK(2), []f32{largest.DivK(127), kernel.Convert[f32](kernel.Bitcast[i32](sum))})
		})
	})
})

// product is the arguments on the device, and the workgroup's place in y.
type product struct {
	weights
	y              prim.Matrix[f32]
	codes          *kernel.Array[u32]
	scales         *kernel.Array[f32]
	groups, stored u32
	top, left      u32
	lift           float64 // see dotStart
}

func declareProduct(b *builder, f *quant.Format, rows, cols int) product {
	args := kernel.Args[productArgs[kernel.Slot, u32]](b)
	p := product{
		weights: weights{b, f, kernel.BufferAt(args.W, kernel.Uint32), args.RowBytes},
		y:       prim.Matrix[f32]{Array: kernel.BufferAt(args.Y, kernel.Float32), Start: b.U32(0), Rows: args.M, Cols: args.N},
		codes:   kernel.BufferAt(args.Codes, kernel.Uint32), scales: kernel.BufferAt(args.Scales, kernel.Float32),
		groups: args.Groups, stored: args.Stored,
	}
	_, p.top, p.left = prim.Place(b, args.M, args.N, rows, cols)
	if b.HasInt8Tiles() {
		p.lift = 0x1.8p23
	}
	return p
}

// weightsAt is weights.load for a column of the workgroup's. Past the last row or group it repeats that.
func (p product) weightsAt(col, g u32) func() group {
	return p.load(p.left.Add(col).Min(p.y.Cols.SubK(1)), g.Min(p.stored.SubK(1)))
}

// activationsAt returns a group's codes in a row of the workgroup's, likewise, with their step, and their sum under each offset.
func (p product) activationsAt(row, g u32) (codes []u32, step f32, sums []f32) {
	at := p.top.Add(row).Min(p.y.Rows.SubK(1)).Mul(p.groups).Add(g.Min(p.groups.SubK(1)))
	scales := p.scales.LoadN(at.MulK(2), 2)
	codes = p.codes.LoadN(at.MulK(groupWords), groupWords)
	if p.format != quant.Q2_K {
		return codes, scales[0], scales[1:]
	}
	dot := p.b.I32(0)
	for _, word := range codes[:groupWords/2] {
		dot = kernel.Dot4(word, everyByte(p.b, 1), dot)
	}
	first := kernel.Convert[f32](dot)
	return codes, scales[0], []f32{first, scales[1].Sub(first)}
}

// dotStart is what an integer dot product starts from. Where that is the bits of lift,
// whose last place is 1, the result is the float lift + dot with no conversion.
func (p product) dotStart() i32 { return kernel.Bitcast[i32](p.b.F32(p.lift)) }

func (p product) lifted(dot i32) f32 {
	if p.lift == 0 {
		return kernel.Convert[f32](dot)
	}
	return kernel.Bitcast[f32](dot)
}

// term returns a group's part of a result but for the activations' step. It takes the lifted
// dot product under each of the weights' steps, and the sums of the activations' codes.
func (p product) term(dots []f32, w group, sums []f32) f32 {
	t := dots[0].Mul(w.steps[0])
	if p.lift != 0 {
		t = dots[0].FMA(w.steps[0], w.steps[0].MulK(-p.lift)) // a step has few bits, so the second product is exact
	}
	for i, step := range w.steps[1:] {
		t = dots[1+i].SubK(p.lift).FMA(step, t)
	}
	for i, offset := range w.offsets {
		t = offset.Neg().FMA(sums[i], t)
	}
	return t
}

// store writes a result of the workgroup's, from the sum of its terms.
func (p product) store(row, col u32, sum f32) {
	col = p.left.Add(col)
	p.y.Row(p.top.Add(row)).Store(p.b, col, []f32{sum.Mul(p.rowScale(col.Min(p.y.Cols.SubK(1))))})
}
