package gpu

import (
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/gpu/tiling"
	"github.com/kiln/kiln/kernel"
)

// Candidates is what a batch of queries has found so far. A score is x̂·ŷ − (|ŷ|² − aᵧ)/2.
type Candidates[B, U any] struct {
	Entries    B // [queries, Capacity, 2]: a position and a score, in any order
	Counts     B // above Capacity for a query that has lost some
	Thresholds B // the least score that each query wants
	Capacity   U
	// First is the batch's place among the queries.
	First U
}

type candidates struct {
	entries, counts *kernel.Array[u32]
	thresholds      *kernel.Array[f32]
	capacity        u32
}

func candidatesAt(c Candidates[kernel.Slot, u32]) candidates {
	return candidates{kernel.BufferAt(c.Entries, kernel.Uint32), kernel.BufferAt(c.Counts, kernel.Uint32), kernel.BufferAt(c.Thresholds, kernel.Float32), c.Capacity}
}

func (c candidates) place(query, i u32) u32 { return query.Mul(c.capacity).Add(i).MulK(2) }

func (c candidates) get(query, i u32) []u32 { return c.entries.LoadN(c.place(query, i), 2) }

func (c candidates) set(query, i, position, score u32) {
	c.entries.StoreN(c.place(query, i), []u32{position, score})
}

// Begin takes the counts, the thresholds and the number of queries, on a thread for each of whole tiles.
var Begin = kernel.New("knn_begin", ScreenSide, func(b *builder) {
	requireTiles(b)
	counts, thresholds, i := prim.WordBuffer(b), prim.FloatBuffer(b), b.GlobalID()
	counts.Store(i, b.U32(0))
	thresholds.Store(i, kernel.Select(i.Lt(param(b)), b.F32(-unbounded/2), b.F32(unbounded)))
})

// ScreenArgs is the arguments of a [Screen]. All but Width count tiles.
type ScreenArgs[B, U any] struct {
	Found                Candidates[B, U]
	Rows                 Encoded[B]
	Queries              B
	Width                U
	Down, From, To, Span U
}

// Screen adds the rows from one tile to another that pass a query's threshold to its candidates.
// It has a workgroup for each of Down tiles of queries, and each Span of the rows.
type Screen struct {
	*kernel.Kernel
	tiling.Tiles     // whose rows are queries
	Width        int // the only one that it takes, or 0
}

// Screens is in order of preference.
var Screens = []Screen{
	narrowScreen(ScreenDepth), narrowScreen(2 * ScreenDepth),
	streamedScreen("knn_screen_wgmma", tiling.WarpgroupScreenTiles),
	streamedScreen("knn_screen_wide", tiling.WideScreenTiles), streamedScreen("knn_screen", tiling.ScreenTiles),
}

// screenBlock is a workgroup's part.
type screenBlock struct {
	ScreenArgs[kernel.Slot, u32]
	b                     *builder
	found                 candidates
	rows, bounds, queries *kernel.Array[f32]
	top, left, tiles      u32 // its first query of the batch, its first position, and how far it goes
}

func declareScreen(b *builder, shape tiling.Tiles) screenBlock {
	requireTiles(b)
	args := kernel.Args[ScreenArgs[kernel.Slot, u32]](b)
	_, down, part := prim.Place(b, args.Down, args.To.Sub(args.From).Add(args.Span).SubK(1).Div(args.Span), 1, 1)
	first := part.Mul(args.Span).Add(args.From)
	return screenBlock{
		ScreenArgs: args, b: b, found: candidatesAt(args.Found), bounds: kernel.BufferAt(args.Rows.Bounds, kernel.Float32),
		rows: kernel.BufferAt(args.Rows.Codes, kernel.Float16), queries: kernel.BufferAt(args.Queries, kernel.Float16),
		top: down.MulK(shape.Rows), left: first.MulK(shape.Cols), tiles: args.To.Sub(first).Min(args.Span),
	}
}

// loadCodes starts to fill a stage from the rows of a width that begin at start.
func loadCodes(b *builder, p prim.Panel[f32], stage u32, codes *kernel.Array[f32], start, width u32) {
	depth := b.U32(p.Cols)
	p.Load(b, stage, func(i u32) prim.Row[f32] {
		return prim.Row[f32]{Array: codes, Start: start.Add(i.Mul(width)), Length: depth, Exists: b.Bool(true)}
	}, b.U32(0), depth)
}

// scoresOf returns the scores of a finished tile, whose columns' bounds start at left.
func scoresOf(t *kernel.Tile, bounds *kernel.Array[f32], left u32) [][]f32 {
	_, columns := t.Places()
	scores, first := t.Get(), left.Add(columns[0]).MulK(2)
	for j := 0; j < len(columns); j += 2 {
		pair := bounds.LoadN(first.Add(columns[j].Sub(columns[0]).MulK(2)), 4)
		for _, row := range scores {
			row[j], row[j+1] = row[j].Sub(pair[0]), row[j+1].Sub(pair[2])
		}
	}
	return scores
}

func clearTile(b *builder, t *kernel.Tile) { t.Update(func(_, _ u32, _ f32) f32 { return b.F32(0) }) }

// ifAny runs then if a score passes. Nearly always, none does.
func ifAny(b *builder, scores []f32, threshold f32, then func()) {
	b.If(greatest(scores).Ge(threshold), then)
}

func greatest(scores []f32) f32 {
	if len(scores) == 1 {
		return scores[0]
	}
	return greatest(scores[:len(scores)/2]).Max(greatest(scores[len(scores)/2:]))
}

// streamedScreen passes the queries through workgroup memory again for each tile, and so takes any width.
func streamedScreen(name string, shape tiling.Tiles) Screen {
	threads := shape.Rows / shape.TileRows * shape.Cols / shape.TileCols * kernel.SubgroupSize
	return Screen{Tiles: shape, Kernel: kernel.New(name, threads, func(b *builder) {
		b.Require(shape == tiling.ScreenTiles || b.HasAsyncCopy(), "asynchronous copies")
		s, thresholds := declareScreen(b, shape), kernel.Shared(b, kernel.Float32, shape.Rows)
		b.If(b.ThreadID().LtK(shape.Rows), func() { thresholds.Store(b.ThreadID(), s.found.thresholds.Load(s.top.Add(b.ThreadID()))) })

		t := prim.NewTileProduct(b, kernel.Float16, shape, true, true)
		// The pipeline runs on from tile to tile, so that narrow rows do not restart it.
		operand := func(codes *kernel.Array[f32], row u32, rowsPerTile int) prim.Operand[f32] {
			at := newCursor(b, row.Mul(s.Width), s.Width, t.Depth, s.Width.MulK(rowsPerTile))
			return func(p prim.Panel[f32], _, stage u32) {
				loadCodes(b, p, stage, codes, at.tile.Get().Add(at.column.Get()), s.Width)
				at.advance()
			}
		}
		left, right := operand(s.queries, s.Found.First.Add(s.top), 0), operand(s.rows, s.left, shape.Cols)
		at := newCursor(b, s.left.Add(t.Left), s.Width, t.Depth, b.U32(shape.Cols))
		t.Stream(left, right, s.tiles.Mul(s.Width.DivK(t.Depth)), func(x, y kernel.Matrix, prefetch func()) {
			t.MulAdd(x, y, prefetch)
			tile := at.tile.Get()
			b.If(at.advance(), func() {
				t.Sums.Await(0)
				rows, columns := t.Sums.Places()
				for i, scores := range scoresOf(t.Sums, s.bounds, tile) {
					row := t.Top.Add(rows[i])
					threshold := thresholds.Load(row)
					ifAny(b, scores, threshold, func() { s.appendPassing(s.top.Add(row), tile, columns, scores, threshold) })
				}
				clearTile(b, t.Sums)
			})
		})
	})}
}

// cursor goes through the slices of one tile after another.
type cursor struct {
	b            *builder
	tile, column *kernel.Var[u32]
	width, step  u32
	depth        int
}

func newCursor(b *builder, tile, width u32, depth int, step u32) cursor {
	return cursor{b, kernel.NewVar(tile), kernel.NewVar(b.U32(0)), width, step, depth}
}

// advance reports whether it has left a tile.
func (c cursor) advance() kernel.Bool {
	next, zero := c.column.Get().AddK(c.depth), c.b.U32(0)
	ended := next.Eq(c.width)
	c.column.Set(kernel.Select(ended, zero, next))
	c.tile.Set(c.tile.Get().Add(kernel.Select(ended, c.step, zero)))
	return ended
}

// eachLikely visits the scores of every run of them in which one passes, with their distances from the lane's first column.
func eachLikely(b *builder, columns []u32, scores []f32, threshold f32, visit func(offset u32, score f32)) {
	const run = 8
	for first := 0; first < len(scores); first += run {
		ifAny(b, scores[first:][:run], threshold, func() {
			for j := first; j < first+run; j++ {
				visit(columns[j].Sub(columns[0]), scores[j])
			}
		})
	}
}

func (s screenBlock) appendPassing(query, left u32, columns []u32, scores []f32, threshold f32) {
	b, count := s.b, kernel.NewVar(s.b.U32(0))
	counted := func(score f32) { count.Set(count.Get().Add(kernel.Convert[u32](score.Ge(threshold)))) }
	eachLikely(b, columns, scores, threshold, func(_ u32, score f32) { counted(score) })
	place := kernel.AtomicAdd(s.found.counts, query, count.Get())
	b.If(place.Add(count.Get()).Le(s.found.capacity), func() {
		count.Set(place)
		eachLikely(b, columns, scores, threshold, func(offset u32, score f32) {
			b.If(score.Ge(threshold), func() { // Max makes a copy, or else each score would take up a pair of registers
				s.found.set(query, count.Get(), left.Add(columns[0]).Add(offset), kernel.Bitcast[u32](score.Max(threshold)))
			})
			counted(score)
		})
	})
}
