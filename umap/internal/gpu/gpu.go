// Package gpu holds the GPU kernels of package umap. The comment on a kernel lists its arguments.
package gpu

import (
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

type (
	u32     = kernel.U32
	f32     = kernel.F32
	builder = kernel.Builder
)

func words(s kernel.Slot) *kernel.Array[u32]  { return kernel.BufferAt(s, kernel.Uint32) }
func floats(s kernel.Slot) *kernel.Array[f32] { return kernel.BufferAt(s, kernel.Float32) }

// TeamSize is the threads that share a row's edges. Their loads then fill a sector, and a hub takes less long.
const TeamSize = 8

// team is the threads of one item. Those past the last item repeat it, so that all reach a sum.
type team struct {
	b            *builder
	item, member u32
	exists       kernel.Bool
}

func newTeam(b *builder, items u32) team {
	item := b.GlobalID().DivK(TeamSize)
	return team{b, item.Min(items.SubK(1)), b.GlobalID().RemK(TeamSize), item.Lt(items)}
}

func (t team) each(from, to u32, body func(i u32)) {
	t.b.ForRolled(from.Add(t.member), to, t.b.U32(TeamSize), body)
}

func teamSum[V prim.Number[V]](x V) V { return prim.SumOfLanes(x, TeamSize) }
