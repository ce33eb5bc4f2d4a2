package gpu

import (
	"github.com/kiln/kiln/internal/gpu/prim"
	"github.com/kiln/kiln/kernel"
)

// SelectPart is the elements of a line that a subgroup selects among.
const SelectPart = 16 * kernel.SubgroupSize

// These find the first k of each part of each line of [outer, n, inner], with a subgroup for each
// part. They take x, candidates, y, outer·inner, n, inner and k. A candidate is a key above its
// place along n. If lines have one part, the places go to y [outer, k, inner]; otherwise the
// candidates go to [outer, parts·k, inner].
var (
	// SelectValues takes elements of up to 4 bytes, and last a mask to flip their keys by.
	SelectValues = byKeying("select", 4, func(b *builder, k keying) {
		keyAt, s, flip := k.declare(b), newSelector(b), prim.Param(b)
		s.emit(func(at, place u32) u64 {
			return kernel.Convert[u64](kernel.Convert[u32](keyAt(at)).Xor(flip)).ShlK(32).Or(kernel.Convert[u64](place))
		})
	})
	// SelectCandidates takes the candidates of an earlier launch.
	SelectCandidates = kernel.New("select_candidates", prim.GroupSize, func(b *builder) {
		x := kernel.Buffer(b, kernel.Uint64)
		newSelector(b).emit(func(at, _ u32) u64 { return x.Load(at) })
	})
)

type selector struct {
	b                  *builder
	candidates         *kernel.Array[u64]
	y                  *kernel.Array[u32]
	lines, n, inner, k u32
}

func newSelector(b *builder) selector {
	return selector{b, kernel.Buffer(b, kernel.Uint64), prim.WordBuffer(b), prim.Param(b), prim.Param(b), prim.Param(b), prim.Param(b)}
}

func (s selector) emit(candidate func(at, place u32) u64) {
	b, none := s.b, kernel.Const[u64](s.b, uint64(1<<64-1))
	parts, subgroup := prim.CeilDiv(s.n, SelectPart), b.GlobalID().DivK(kernel.SubgroupSize)
	line, part := subgroup.Div(parts).Min(s.lines.SubK(1)), subgroup.Rem(parts)
	at := func(place, length u32) u32 {
		return line.Div(s.inner).Mul(length).Add(place).Mul(s.inner).Add(line.Rem(s.inner))
	}
	own := prim.Zeros[u64](b, SelectPart/kernel.SubgroupSize)
	for i, v := range own {
		place := part.MulK(SelectPart).Add(b.Lane()).AddK(i * kernel.SubgroupSize)
		v.Set(kernel.Select(place.Lt(s.n), candidate(at(place.Min(s.n.SubK(1)), s.n), place), none))
	}
	b.ForRolled(b.U32(0), s.k, b.U32(1), func(rank u32) {
		first := none
		for _, v := range own {
			first = first.Min(v.Get())
		}
		first = kernel.Reduce(first, u64.Min)
		for _, v := range own {
			v.Set(kernel.Select(v.Get().Eq(first), none, v.Get()))
		}
		b.If(b.Lane().EqK(0).And(subgroup.Lt(s.lines.Mul(parts))), func() {
			to := at(part.Mul(s.k).Add(rank), parts.Mul(s.k))
			b.IfElse(parts.EqK(1), func() { s.y.Store(to, kernel.Convert[u32](first)) }, func() { s.candidates.Store(to, first) })
		})
	})
}
