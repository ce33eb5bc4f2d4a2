package gpuops

import (
	"github.com/kiln/kiln/internal/gpuops/tiling"
	"github.com/kiln/kiln/kernel"
)

// quad is the elements in a thread's unit of loading and storing.
const quad = 4

// factor is one side of a product, as the tile sees it. Its outer index is the
// tile's row or column.
type factor[V kernel.Number] struct {
	alongDepth bool // whether memory is contiguous in depth, and not in the outer index
	// quadsAt is called once for each outer index that a thread loads, and
	// gives the quad at each depth, with zeros outside the matrix.
	quadsAt func(outer u32) func(depth u32) []V
}

// factorOf returns the factor whose outer indices start at first in a matrix.
func factorOf[V kernel.Number](b *builder, m matrix[V], first u32, alongDepth bool) factor[V] {
	return factor[V]{alongDepth, func(outer u32) func(u32) []V {
		outer = outer.Add(first)
		if alongDepth {
			r := m.row(outer)
			return func(depth u32) []V { return r.load(b, depth, quad) }
		}
		return func(depth u32) []V { return m.row(depth).load(b, outer, quad) }
	}}
}

// blocked is how a workgroup multiplies in plain arithmetic. Each thread holds its
// sums as quads that are spread evenly over the tile, so that a subgroup reads
// workgroup memory without bank conflicts.
type blocked[V float[V]] struct {
	tiling.Block
	b           *builder
	left, right stage[V]
	x, y        u32 // the thread's place in the tile, in quads
}

// stage is the workgroup memory of one factor: slices of [depth][extent]. With
// two, one is filled while the other is multiplied.
type stage[V kernel.Number] struct {
	memory              *kernel.Array[V]
	extent, depth, skew int
}

// skewOf returns how many elements to leave after each quad of a slice's rows.
// The lanes of a transposing store are in different quads, and so in different banks.
func skewOf(depth, elemBytes int) int {
	const bankBytes = 128 // of all the banks
	return bankBytes / elemBytes / (depth / quad)
}

func newStage[V kernel.Number](b *builder, e kernel.Elem[V], slices, extent, depth, skew int) stage[V] {
	s := stage[V]{extent: extent, depth: depth, skew: skew}
	s.memory = kernel.Shared(b, e, slices*s.offset(depth))
	return s
}

// offset returns where a row starts in a slice.
func (s stage[V]) offset(row int) int { return row*s.extent + row/quad*s.skew }

// newBlocked lays out a block in sums of type e, and slices of the given depth.
func newBlocked[V float[V]](b *builder, e kernel.Elem[V], shape tiling.Block, depth int) *blocked[V] {
	skew := skewOf(depth, e.Size())
	if shape == tiling.LargeProduct && !tiling.For(b).SkewLarge {
		skew = 0
	}
	// A subgroup covers 4 quads down and 8 across.
	subgroupsAcross := shape.Cols / shape.ThreadCols / 8
	return &blocked[V]{
		Block: shape, b: b, left: newStage(b, e, 2, shape.Rows, depth, skew), right: newStage(b, e, 2, shape.Cols, depth, skew),
		x: b.SubgroupID().RemK(subgroupsAcross).MulK(8).Add(b.Lane().RemK(8)),
		y: b.SubgroupID().DivK(subgroupsAcross).MulK(4).Add(b.Lane().DivK(8)),
	}
}

// rowOf and colOf return where the thread's i'th row or column is in the tile.
func (t *blocked[V]) rowOf(i int) u32 { return spread(t.y, i, t.Rows, t.ThreadRows) }
func (t *blocked[V]) colOf(j int) u32 { return spread(t.x, j, t.Cols, t.ThreadCols) }

func spread(place u32, i, extent, perThread int) u32 {
	return place.MulK(quad).AddK(i/quad*(extent*quad/perThread) + i%quad)
}

func (t *blocked[V]) newSums() []variables[V] {
	sums := make([]variables[V], t.ThreadRows)
	for i := range sums {
		sums[i] = zeros[V](t.b, t.ThreadCols)
	}
	return sums
}

// loader returns fetch, which reads this thread's share of the slice at a depth
// into registers, and the function that it returns writes them to a half of the stage.
func (s stage[V]) loader(b *builder, f factor[V]) (fetch func(depth u32) (stash func(half u32))) {
	type share struct {
		outer, depth u32
		active       kernel.Bool
		load         func(u32) []V
	}
	var shares []share
	quads := s.extent * s.depth / quad
	for first := 0; first < quads; first += GroupSize {
		i := b.ThreadID().AddK(first)
		sh := share{active: b.Bool(true)}
		if first+GroupSize > quads { // the spare threads load what others do, and drop it
			sh.active, i = i.LtK(quads), i.RemK(quads)
		}
		sh.outer, sh.depth = i.RemK(s.extent/quad).MulK(quad), i.DivK(s.extent/quad)
		if f.alongDepth {
			sh.outer, sh.depth = i.DivK(s.depth/quad), i.RemK(s.depth/quad).MulK(quad)
		}
		sh.load = f.quadsAt(sh.outer)
		shares = append(shares, sh)
	}
	return func(depth u32) func(u32) {
		values := make([][]V, len(shares))
		for i, sh := range shares {
			values[i] = sh.load(depth.Add(sh.depth))
		}
		return func(half u32) {
			for i, sh := range shares {
				at := half.MulK(s.offset(s.depth)).Add(sh.depth.MulK(s.extent).Add(sh.depth.DivK(quad).MulK(s.skew)).Add(sh.outer))
				b.If(sh.active, func() {
					if !f.alongDepth {
						s.memory.StoreN(at, values[i])
						return
					}
					for j, v := range values[i] {
						s.memory.Store(at.AddK(j*s.extent), v)
					}
				})
			}
		}
	}
}

// multiply returns the thread's part of left·right, summed in order of depth.
// The whole workgroup must reach it.
func (t *blocked[V]) multiply(left, right factor[V], depth u32) []variables[V] {
	b, sums := t.b, t.newSums()
	fetchLeft, fetchRight := t.left.loader(b, left), t.right.loader(b, right)
	fetchLeft(b.U32(0))(b.U32(0))
	fetchRight(b.U32(0))(b.U32(0))
	b.Barrier()
	b.For(tilesOf(depth, t.left.depth), func(slice u32) {
		// The next slice is on its way while this one is multiplied.
		next, half := slice.AddK(1).MulK(t.left.depth), slice.AndK(1)
		stashLeft, stashRight := fetchLeft(next), fetchRight(next)
		for step := range t.left.depth {
			xs, ys := t.left.read(half, step, t.ThreadRows, t.rowOf), t.right.read(half, step, t.ThreadCols, t.colOf)
			for i, x := range xs {
				for j, y := range ys {
					sums[i][j].Set(x.FMA(y, sums[i][j].Get()))
				}
			}
		}
		stashLeft(half.Xor(b.U32(1)))
		stashRight(half.Xor(b.U32(1)))
		b.Barrier()
	})
	return sums
}

// read returns the thread's n values at one depth of a slice.
func (s stage[V]) read(half u32, step, n int, place func(int) u32) []V {
	var values []V
	for i := 0; i < n; i += quad {
		values = append(values, s.memory.LoadN(half.MulK(s.offset(s.depth)).Add(place(i)).AddK(s.offset(step)), quad)...)
	}
	return values
}

// finish writes activate(sums + bias + extra) to the tile's rows, starting at
// column first. rowAt gives the row for each of the tile's, and extra may be nil.
func (t *blocked[V]) finish(sums []variables[V], bias row[V], kind, first u32, rowAt func(u32) row[V], extra func(row[V], u32) []V) {
	activate := activator[V](t.b)
	for j := 0; j < t.ThreadCols; j += quad {
		col := first.Add(t.colOf(j))
		offsets := bias.load(t.b, col, quad)
		for i := range sums {
			out := rowAt(t.rowOf(i))
			values := addAll(sums[i][j:j+quad].get(), offsets)
			if extra != nil {
				values = addAll(values, extra(out, col))
			}
			for n, v := range values {
				values[n] = activate(v, kind)
			}
			out.store(t.b, col, values)
		}
	}
}
