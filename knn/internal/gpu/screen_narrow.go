package gpu

import (
	"fmt"

	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/internal/gpu/tiling"
	"github.com/kiln/kiln/kernel"
)

// narrowScreen is for rows so short that looking through a tile's scores takes about as long as making them.
// Each warpgroup keeps two tiles of queries in registers, and looks through one while it multiplies the other.
func narrowScreen(width int) Screen {
	const stages, warpgroupRows = 4, 64
	shape := tiling.NarrowScreenTiles
	return Screen{Tiles: shape, Width: width, Kernel: kernel.New(fmt.Sprintf("knn_screen_%d_wgmma", width), groupSize, func(b *builder) {
		b.KeepRegisters()
		s, tiles := declareScreen(b, shape), [2]*kernel.Tile{}
		panels, _, _ := prim.NewPanels(b, kernel.Float16, true, prim.PanelShape{Rows: shape.Cols, Cols: width, Stages: stages})
		bounds, held := kernel.Shared(b, kernel.Float32, stages*2*shape.Cols), newHeldCandidates(s)
		request := func(tile u32) {
			b.If(tile.Lt(s.tiles), func() {
				left, stage := s.left.Add(tile.MulK(shape.Cols)), tile.RemK(stages)
				loadCodes(b, panels[0], stage, s.rows, left.MulK(width), b.U32(width))
				kernel.CopyAsync(bounds, stage.MulK(groupSize).Add(b.ThreadID()), s.bounds, left.MulK(2).Add(b.ThreadID()), 1, b.Bool(true))
			})
			b.CommitCopies()
		}
		b.For(b.U32(stages-1), request)

		var factors [2]kernel.Factor
		var queries [2][]u32
		var thresholds [2][]f32
		for half := range tiles {
			tiles[half] = kernel.NewWarpgroupTile(b, kernel.Float16, shape.Cols)
			shaped := kernel.NewWarpgroupTile(b, kernel.Float16, width)
			rows, columns := shaped.Places()
			values := make([][]f32, len(rows))
			for i, row := range rows {
				query := b.SubgroupID().MulK(shape.TileRows).Add(row).AddK(2 * half * warpgroupRows)
				queries[half], thresholds[half] = append(queries[half], query), append(thresholds[half], s.found.thresholds.Load(s.top.Add(query)))
				for j := 0; j < width/4; j += 2 {
					values[i] = append(values[i], s.queries.LoadN(s.Found.First.Add(s.top).Add(query).MulK(width).Add(columns[j]), 2)...)
				}
			}
			factors[half] = shaped.Factor(values, 1)
		}
		look := func(half int, tile u32) {
			_, columns := tiles[half].Places()
			for i, scores := range scoresOf(tiles[half], bounds, tile.RemK(stages).MulK(shape.Cols)) {
				held.add(queries[half][i], s.left.Add(tile.MulK(shape.Cols)), columns, scores, thresholds[half][i])
			}
		}

		b.WaitCopies(stages - 2)
		b.Barrier()
		b.ForRolled(b.U32(0), s.tiles, b.U32(1), func(tile u32) {
			rows := panels[0].View(tile.RemK(stages), true)
			clearTile(b, tiles[0])
			tiles[0].MulAddFactor(factors[0], rows, func() { b.If(tile.GtK(0), func() { look(1, tile.SubK(1)) }) })
			clearTile(b, tiles[1])
			tiles[1].MulAddFactor(factors[1], rows, func() {
				look(0, tile)
				b.WaitCopies(stages - 3)
				b.Barrier()
				request(tile.AddK(stages - 1))
			})
		})
		look(1, s.tiles.SubK(1))
		held.flush()
	})}
}

// heldCandidates is a thread's list in workgroup memory, which spares it a wait for an atomic at each
// candidate. An entry has its query in the low byte of its position, which is below 2²⁴.
type heldCandidates struct {
	screenBlock
	entries *kernel.Array[u32]
	end     *kernel.Var[u32]
}

const heldEntries, heldPitch = 44, 2 * groupSize

func newHeldCandidates(s screenBlock) heldCandidates {
	return heldCandidates{s, kernel.Shared(s.b, kernel.Uint32, heldEntries*heldPitch), kernel.NewVar(s.b.ThreadID())}
}

func (h heldCandidates) add(query, left u32, columns []u32, scores []f32, threshold f32) {
	b := h.b
	ifAny(b, scores, threshold, func() {
		b.If(h.end.Get().GeK((heldEntries-len(scores)+1)*heldPitch), h.flush)
		first := left.Add(columns[0]).ShlK(8).Add(query)
		eachLikely(b, columns, scores, threshold, func(offset u32, score f32) {
			end := h.end.Get()
			h.entries.Store(end, first.Add(offset.ShlK(8)))
			h.entries.Store(end.AddK(groupSize), kernel.Bitcast[u32](score))
			h.end.Set(kernel.Select(score.Ge(threshold), end.AddK(heldPitch), end))
		})
	})
}

func (h heldCandidates) flush() {
	const inFlight = 2
	b, first := h.b, h.b.ThreadID()
	b.ForRolled(first, h.end.Get(), b.U32(inFlight*heldPitch), func(at u32) {
		var finish []func()
		for i := range inFlight {
			entry, place := []u32{h.entries.Load(at.AddK(i * heldPitch)), h.entries.Load(at.AddK(i*heldPitch + groupSize))}, kernel.NewVar(h.found.capacity)
			query := h.top.Add(entry[0].AndK(255))
			b.If(at.AddK(i*heldPitch).Lt(h.end.Get()), func() { place.Set(kernel.AtomicAdd(h.found.counts, query, b.U32(1))) })
			finish = append(finish, func() {
				b.If(place.Get().Lt(h.found.capacity), func() { h.found.set(query, place.Get(), entry[0].ShrK(8), entry[1]) })
			})
		}
		for _, store := range finish {
			store()
		}
	})
	h.end.Set(first)
}
