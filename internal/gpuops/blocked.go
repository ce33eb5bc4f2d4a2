package gpuops

import "github.com/kiln/kiln/kernel"

// quad is the elements in a thread's unit of loading and storing.
const quad = 4

// blocking is how a workgroup multiplies in plain arithmetic: it makes a
// rows × cols tile from slices of the given depth, and each thread holds
// threadRows × threadCols of the sums, as quads that are spread evenly over
// the tile so that a subgroup reads workgroup memory without bank conflicts.
type blocking struct {
	rows, cols, depth      int
	threadRows, threadCols int
}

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

// blocked is a workgroup's state for products of one blocking.
type blocked[V float[V]] struct {
	blocking
	b           *builder
	left, right stage[V]
	x, y        u32 // the thread's place in the tile, in quads
}

// stage is the workgroup memory of one factor: two slices, each [depth][stride],
// so that one is filled while the other is multiplied.
type stage[V kernel.Number] struct {
	memory                *kernel.Array[V]
	extent, depth, stride int
}

// newBlocked lays out a blocking in sums of type e, leaving reserve bytes of
// workgroup memory for the caller.
func newBlocked[V float[V]](b *builder, e kernel.Elem[V], shape blocking, reserve int) *blocked[V] {
	pad := quad // spreads a transposing store over the banks
	fits := func() bool { return 2*shape.depth*(shape.rows+shape.cols+2*pad)*e.Size() <= b.SharedBytes()-reserve }
	if !fits() && shape.depth > 8 {
		shape.depth /= 2
	}
	if !fits() {
		pad = 0
	}
	newStage := func(extent int) stage[V] {
		return stage[V]{kernel.Shared(b, e, 2*shape.depth*(extent+pad)), extent, shape.depth, extent + pad}
	}
	// A subgroup covers 4 quads down and 8 across.
	subgroupsAcross := shape.cols / shape.threadCols / 8
	return &blocked[V]{
		blocking: shape, b: b, left: newStage(shape.rows), right: newStage(shape.cols),
		x: b.SubgroupID().RemK(subgroupsAcross).MulK(8).Add(b.Lane().RemK(8)),
		y: b.SubgroupID().DivK(subgroupsAcross).MulK(4).Add(b.Lane().DivK(8)),
	}
}

// rowOf and colOf return where the thread's i'th row or column is in the tile.
func (t *blocked[V]) rowOf(i int) u32 { return spread(t.y, i, t.rows, t.threadRows) }
func (t *blocked[V]) colOf(j int) u32 { return spread(t.x, j, t.cols, t.threadCols) }

func spread(place u32, i, extent, perThread int) u32 {
	return place.MulK(quad).AddK(i/quad*(extent*quad/perThread) + i%quad)
}

func (t *blocked[V]) newSums() []variables[V] {
	sums := make([]variables[V], t.threadRows)
	for i := range sums {
		sums[i] = zeros[V](t.b, t.threadCols)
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
				at := half.MulK(s.depth).Add(sh.depth).MulK(s.stride).Add(sh.outer)
				b.If(sh.active, func() {
					if !f.alongDepth {
						s.memory.StoreN(at, values[i])
						return
					}
					for j, v := range values[i] {
						s.memory.Store(at.AddK(j*s.stride), v)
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
	b.For(tilesOf(depth, t.depth), func(slice u32) {
		// The next slice is on its way while this one is multiplied.
		next, half := slice.AddK(1).MulK(t.depth), slice.AndK(1)
		stashLeft, stashRight := fetchLeft(next), fetchRight(next)
		for step := range t.depth {
			xs, ys := t.left.read(half, step, t.threadRows, t.rowOf), t.right.read(half, step, t.threadCols, t.colOf)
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
		values = append(values, s.memory.LoadN(half.MulK(s.depth*s.stride).Add(place(i)).AddK(step*s.stride), quad)...)
	}
	return values
}

// finish writes activate(sums + bias + extra) to the tile's rows, starting at
// column first. rowAt gives the row for each of the tile's, and extra may be nil.
func (t *blocked[V]) finish(sums []variables[V], bias row[V], kind, first u32, rowAt func(u32) row[V], extra func(row[V], u32) []V) {
	activate := activator[V](t.b)
	for j := 0; j < t.threadCols; j += quad {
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
