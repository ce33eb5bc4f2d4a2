package gpu

import (
	"fmt"
	"math"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// Attention on tensor cores follows FlashAttention-2 (Dao, 2023): a subgroup owns rows of the
// result, and its weights go from one product to the next in registers. They go as two 16-bit
// terms unless the caller lets them be rounded to one.

// flashShape is a workgroup of subgroups that each own tileRows.
type flashShape struct {
	name                string
	subgroups, tileRows int
	warpgroups          bool
}

func (s flashShape) rows() int { return s.subgroups * s.tileRows }

type flashVariant struct {
	dtype   array.DType
	dim     int // the heads' dim, padded with zeros
	rounded bool
	flashShape
}

type flashFamily struct {
	shapes  []flashShape // in order of preference
	kernels map[flashVariant]*kernel.Kernel
}

func newFlashFamily(name string, body func(flash), shapes ...flashShape) flashFamily {
	family := flashFamily{shapes, map[flashVariant]*kernel.Kernel{}}
	for dtype, e := range map[array.DType]kernel.Elem[f32]{array.Float16: kernel.Float16, array.BFloat16: kernel.BFloat16} {
		for _, dim := range []int{64, 128} {
			for _, shape := range shapes {
				for rounded, suffix := range map[bool]string{false: "", true: "_rounded"} {
					v := flashVariant{dtype, dim, rounded, shape}
					family.kernels[v] = kernel.New(fmt.Sprintf("%s_%s_%d%s%s", name, e, dim, suffix, shape.name), shape.subgroups*kernel.SubgroupSize, func(b *builder) {
						b.Require(b.HasTiles(e) && b.HasSubgroups() && (b.HasWarpgroupTiles() || !shape.warpgroups), "tensor cores")
						body(flash{flashVariant: v, problem: problem{b: b}, e: e})
					})
				}
			}
		}
	}
	return family
}

// flash is what the kernels of both passes share.
type flash struct {
	flashVariant
	problem
	e          kernel.Elem[f32]
	index, top u32 // the workgroup's matrix, and the first row of it that it owns
}

// place puts the workgroup in a result of so many rows. With lastFirst, a matrix's last rows start first.
func (f *flash) place(args deviceProblem, rows u32, lastFirst bool) {
	b := f.b
	f.problem = newProblem(b, f.e, args)
	down := prim.CeilDiv(rows, f.rows())
	tile := b.GroupID().Rem(down)
	if lastFirst {
		tile = down.SubK(1).Sub(tile)
	}
	f.index, f.top = b.GroupID().Div(down), tile.MulK(f.rows())
}

// streamed returns the most rows, up to 64, of which two stages of two matrices fit
// beside so many own rows. There must be room for two workgroups, unless they take the least.
func (f flash) streamed(own, least int) int {
	const reserved = 4 << 10
	bytes := func(rows int) int { return 2*(own+4*rows)*(f.dim+8) + reserved }
	rows := 64
	for rows > least && 2*bytes(rows) > f.b.SharedBytes() {
		rows /= 2
	}
	f.b.Require(bytes(rows) <= f.b.SharedBytes(), "workgroup memory for attention on tensor cores")
	return rows
}

// panels returns workgroup memory for some matrices of own rows, and then for two that stream.
func (f flash) panels(own, streamed int) []prim.Panel[f32] {
	var shapes []prim.PanelShape
	for range own {
		shapes = append(shapes, prim.PanelShape{Rows: f.rows(), Cols: f.dim, Stages: 1})
	}
	stream := prim.PanelShape{Rows: streamed, Cols: f.dim, Stages: 2}
	panels, _, _ := prim.NewPanels(f.b, f.e, f.warpgroups, append(shapes, stream, stream)...)
	return panels
}

// load starts to copy rows of a matrix to a stage of a panel.
func (f flash) load(p prim.Panel[f32], stage u32, m prim.Matrix[f32], top u32) {
	p.Load(f.b, stage, func(i u32) prim.Row[f32] { return m.Row(top.Add(i)) }, f.b.U32(0), m.Cols)
}

func (f flash) newTile(cols int) *kernel.Tile {
	if f.warpgroups {
		return kernel.NewWarpgroupTile(f.b, f.e, cols)
	}
	return kernel.NewTile(f.b, f.e, f.tileRows, cols)
}

// own returns the subgroup's rows of a panel, as a left factor.
func (f flash) own(p prim.Panel[f32]) kernel.Matrix {
	b, together := f.b, 1
	if f.warpgroups {
		together = 4
	}
	return prim.From(p.View(b.U32(0), false), b.SubgroupID().DivK(together).MulK(together*f.tileRows), b.U32(0))
}

// places returns the rows of the result that the lane has, and its streamed rows from first on.
func (f flash) places(t *kernel.Tile, first u32) (own, streamed []u32) {
	own, streamed = t.Places()
	for i := range own {
		own[i] = own[i].Add(f.top).Add(f.b.SubgroupID().MulK(f.tileRows))
	}
	for j := range streamed {
		streamed[j] = streamed[j].Add(first)
	}
	return own, streamed
}

// liftOf returns the power of two by which weights are multiplied, so that float16 keeps the small ones.
func liftOf(e kernel.Elem[f32]) float64 {
	if e.String() == kernel.Float16.String() {
		return 14
	}
	return 0
}

func (f flash) lift() float64 { return liftOf(f.e) }

// weight returns 2^(x·factor + offset). That x is a score less its peak, or where a tile is
// quick, the product of a query and a key.
func weight(x, factor, offset f32) f32 { return x.FMA(factor, offset).FastExp2() }

// quickOffset returns the offset in a quick tile. Its rounding would show if the peak is
// huge, and so it is then NaN, which leaves the row to the plain kernel.
func quickOffset(b *builder, peak, shift f32) f32 {
	return kernel.Select(peak.Abs().LtK(1<<16), peak.FMA(b.F32(-math.Log2E), shift), b.F32(math.NaN()))
}

// update replaces each element that the lane holds of a tile, by its place in Get.
func update(t *kernel.Tile, f func(i, j int, x f32) f32) {
	values := t.Get()
	for i, row := range values {
		for j, x := range row {
			row[j] = f(i, j, x)
		}
	}
	t.Set(values)
}

// isQuick reports whether queries with at least a reach see all of n keys, with no mask.
func (f flash) isQuick(reach, first u32, n int) kernel.Bool {
	return first.AddK(n).Le(reach).And(f.MaskKind.EqK(noMask)).And(f.Scale.GtK(0))
}

// ownViewers keeps the viewers of the workgroup's rows in its memory, which spares registers, and
// returns the function that loads those of some rows after the next barrier.
func (f flash) ownViewers() func(rows []u32) []viewer {
	b, memory := f.b, kernel.Shared(f.b, kernel.Uint32, 2*f.rows())
	b.If(b.ThreadID().LtK(f.rows()), func() {
		v := f.viewer(f.index, f.top.Add(b.ThreadID()))
		memory.StoreN(b.ThreadID().MulK(2), []u32{v.reach, v.maskRow})
	})
	return func(rows []u32) (viewers []viewer) {
		for _, row := range rows {
			words := memory.LoadN(row.RemK(f.rows()).MulK(2), 2)
			viewers = append(viewers, viewer{words[0], words[1]})
		}
		return viewers
	}
}

// toScores turns a tile of products into scores, with -Inf for hidden keys. Its rows are the
// viewers and its columns the keys, or with byKeys the other way round.
func (f flash) toScores(t *kernel.Tile, viewers []viewer, keys []u32, byKeys bool) {
	b := f.b
	var values []prim.Variables[f32]
	for _, row := range t.Get() {
		values = append(values, prim.Zeros[f32](b, len(row)))
		values[len(values)-1].Set(row)
	}
	at := func(query, key int) *kernel.Var[f32] {
		if byKeys {
			return values[key][query]
		}
		return values[query][key]
	}
	hide := func(x *kernel.Var[f32], score f32, visible kernel.Bool) {
		x.Set(kernel.Select(visible, score, b.F32(math.Inf(-1))))
	}
	for _, row := range values {
		for _, x := range row {
			x.Set(x.Get().Mul(f.Scale))
		}
	}
	// mask applies one query's row of the mask to some queries, for a few keys at a time:
	// the branch keeps the compiler from starting all the loads at once.
	mask := func(from viewer, first, end int) {
		const together = 8
		for start := 0; start < len(keys); start += together {
			b.If(keys[start].Lt(f.Keys), func() {
				for key := start; key < min(start+together, len(keys)); key++ {
					bias, allowed := f.bias(from, keys[key].Min(f.Keys.SubK(1)))
					for query := first; query < end; query++ {
						hide(at(query, key), at(query, key).Get().Add(bias), allowed)
					}
				}
			})
		}
	}
	b.If(f.MaskKind.NeK(noMask), func() {
		b.IfElse(f.MaskStrides[1].Or(f.MaskStrides[2]).EqK(0), func() { mask(viewers[0], 0, len(viewers)) }, func() {
			for query, v := range viewers {
				mask(v, query, query+1)
			}
		})
	})
	for query, v := range viewers {
		for key := range keys { // counted from the first, the keys are constants, and take no registers
			reaches := kernel.Bitcast[i32](keys[key].Sub(keys[0])).Lt(kernel.Bitcast[i32](v.reach.Sub(keys[0])))
			hide(at(query, key), at(query, key).Get(), reaches)
		}
	}
	var scores [][]f32
	for _, row := range values {
		scores = append(scores, row.Get())
	}
	t.Set(scores)
}

// addWeighted adds weights·other to sums, where the weights are placed as the elements of like.
func (f flash) addWeighted(sums, like *kernel.Tile, weights [][]f32, other kernel.Matrix) {
	sums.MulAddFactor(like.Factor(weights, f.terms()), other, nil)
}

// terms returns of how many 16-bit floats a weight is the sum.
func (f flash) terms() int {
	if f.rounded {
		return 1
	}
	return 2
}

// rescale multiplies each row of a tile by a factor. They are nearly always 1.
func (f flash) rescale(t *kernel.Tile, factors []f32) {
	changed := f.b.Bool(f.warpgroups) // whose sums a branch would make the compiler move
	for _, x := range factors {
		changed = changed.Or(x.NeK(1))
	}
	f.b.If(kernel.Ballot(changed).NeK(0), func() { update(t, func(i, _ int, x f32) f32 { return x.Mul(factors[i]) }) })
}

// store writes a tile with each row times its factor, and reports which rows are not finite.
func (f flash) store(dst prim.Matrix[f32], t *kernel.Tile, factors []f32) []kernel.Bool {
	rows, cols := f.places(t, f.b.U32(0))
	spoilt := make([]kernel.Bool, len(rows))
	for i, values := range t.Get() {
		for j := range values {
			values[j] = values[j].Mul(factors[i])
		}
		spoilt[i] = kernel.ReduceRow(anyNotFinite(f.b, values), kernel.Bool.Or)
		dst.Row(rows[i]).StorePairs(f.b, cols, values)
	}
	return spoilt
}

// mark notes which of the lane's rows, of so many in a matrix, the plain kernel must make again.
func (f flash) mark(redo redoMarks, t *kernel.Tile, rows u32, spoilt []kernel.Bool) {
	own, _ := f.places(t, f.b.U32(0))
	for i, row := range own {
		f.b.If(f.leads(row, rows), func() { redo.Store(f.index.Mul(rows).Add(row).Add(redo.at), kernel.Convert[f32](spoilt[i])) })
	}
}

// leads reports whether the lane is the first of those that have a row, and the row is one of so many.
func (f flash) leads(row, rows u32) kernel.Bool { return row.Lt(rows).And(f.b.Lane().RemK(4).EqK(0)) }

func greatest(values []f32) f32 {
	const chains = 2 // which do not wait for each other
	x := [chains]f32(values)
	for j, v := range values[chains:] {
		x[j%chains] = x[j%chains].Max(v)
	}
	return kernel.ReduceRow(x[0].Max(x[1]), f32.Max)
}
