package conv

import (
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
)

// copies is how an axis is staged. Copy i holds the places First + i·Step + j·Stride, for the j of a block's
// windows and some extra ones. Tap t reads copy t % count, from t / count · shift on.
type copies struct{ count, shift, extra int }

// copiesOf lets taps share copies along an axis of n windows, if that stages less.
func copiesOf(a Axis, n int, mayShare bool) copies {
	common := gcd(a.Stride, a.Step)
	shared := copies{count: a.Stride / common, shift: a.Step / common}
	shared.extra = (a.Taps - 1) / shared.count * shared.shift
	if !mayShare || shared.count*(n+shared.extra) >= a.Taps*n {
		return copies{count: a.Taps}
	}
	return shared
}

func gcd(a, b int) int {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// staging is where one channel's part of a block lies in scratch space: a grid for each combination of the axes' copies.
type staging struct {
	*Geometry
	cut
	copies            [3]copies
	pitch, grid, slot int // the elements in a row of a grid, in a grid and in a channel
}

// newStaging gives each tap a grid of its own unless they may share. Along a row they can share only if a block is one row.
func newStaging(g *Geometry, c cut, mayShare bool) staging {
	s := staging{Geometry: g, cut: c}
	s.copies = [3]copies{{count: g[0].Taps}, copiesOf(g[1], c.rows, mayShare), copiesOf(g[2], c.cols, mayShare && c.rows == 1)}
	s.pitch = c.cols + s.copies[2].extra
	s.grid = ints.RoundUp((c.rows+s.copies[1].extra)*s.pitch, cpu.MaxLanes)
	if !mayShare {
		s.grid |= cpu.MaxLanes
	}
	s.slot = s.grids() * s.grid
	if mayShare { // an odd number of cache lines spreads the channels over the cache's sets
		s.slot |= cpu.MaxLanes
	}
	return s
}

func (s *staging) grids() int { return s.copies[0].count * s.copies[1].count * s.copies[2].count }

// eachTap visits the taps in order, with where the run of each starts in a channel's slot.
func (s *staging) eachTap(visit func(offset int)) {
	g, rows, cols := s.Geometry, s.copies[1], s.copies[2]
	for z := range g[0].Taps {
		for y := range g[1].Taps {
			for x := range g[2].Taps {
				visit(((z*rows.count+y%rows.count)*cols.count+x%cols.count)*s.grid + y/rows.count*rows.shift*s.pitch + x/cols.count*cols.shift)
			}
		}
	}
}

// move copies rows × cols of an image into a grid.
type move struct{ to, from, rows, cols int }

// stager stages one block of any channel, for one worker.
type stager[T cpu.Float] struct {
	*staging
	kernels *kernels[T]
	space   []T
	padding T
	index   int // of the block, plus 1
	current block
	moves   []move
}

// moveTo plans the copies for a block, and fills in the padding, which they leave alone.
func (s *stager[T]) moveTo(index int) {
	if s.index == index+1 {
		return
	}
	g := s.Geometry
	first := s.index == 0
	s.index, s.current, s.moves = index+1, g.block(s.cut, index), s.moves[:0]
	rows, cols, padded := s.current.rows+s.copies[1].extra, s.current.cols+s.copies[2].extra, false
	for i := range s.grids() {
		z := s.current.plane*g[0].Stride + g[0].First + i/(s.copies[1].count*s.copies[2].count)*g[0].Step
		y := s.current.top*g[1].Stride + g[1].First + i/s.copies[2].count%s.copies[1].count*g[1].Step
		x := s.current.left*g[2].Stride + g[2].First + i%s.copies[2].count*g[2].Step
		top, bottom := g[1].inside(y, rows)
		left, right := g[2].inside(x, cols)
		m := move{i*s.grid + top*s.pitch + left, (z*g[1].In+y+top*g[1].Stride)*g[2].In + x + left*g[2].Stride, bottom - top, right - left}
		if z < 0 || z >= g[0].In || m.rows == 0 || m.cols == 0 {
			padded = true
			continue
		}
		s.moves, padded = append(s.moves, m), padded || m.rows < rows || m.cols < cols
	}
	// The lanes beyond a ragged block must not hold subnormal garbage, which is slow.
	if padded || first && (s.rows*s.cols)%s.kernels.lanes != 0 {
		if s.padding == 0 {
			clear(s.space)
		} else {
			layout.Fill(s.space, s.padding)
		}
	}
}

// stage copies the block of so many consecutive images into the first slots.
func (s *stager[T]) stage(images []T, channels int) {
	g, pixels := s.Geometry, s.pixels()
	stride, step := g[1].Stride*g[2].In, g[2].Stride
	for channel := range channels {
		slot, image := s.space[channel*s.slot:], images[channel*pixels:][:pixels]
		for _, m := range s.moves {
			dst, src := slot[m.to:][:(m.rows-1)*s.pitch+m.cols], image[m.from:]
			switch {
			case step == 1 && m.rows == 1:
				copy(dst, src)
			case step == 1 && stride == s.pitch && (s.pitch == m.cols || s.pitch-m.cols <= 4 && (m.cols < 4 || s.kernels.copyRows[1] == nil)): // one copy, whose spill into the padding is then undone
				copy(dst, src)
				for col := m.cols; col < s.pitch; col++ {
					fillColumn(dst, col, s.pitch, s.padding)
				}
			case step <= 2 && m.cols >= 4 && s.kernels.copyRows[step] != nil:
				_ = src[(m.rows-1)*stride+step*(m.cols-1)]
				s.kernels.copyRows[step](&dst[0], &src[0], m.rows, m.cols, s.pitch*cpu.SizeOf[T](), stride*cpu.SizeOf[T]())
			default:
				layout.CopyBlock(dst, src, 0, 0, m.rows, m.cols, [2]int{stride, s.pitch}, [2]int{step, 1})
			}
		}
	}
}

func fillColumn[T any](grid []T, col, pitch int, value T) {
	for at := uint(col); at < uint(len(grid)); at += uint(pitch) {
		grid[at] = value
	}
}

// newStagers returns a stager with room for so many channels for each worker.
func newStagers[T cpu.Float](h Host, s *staging, workers, channels int, padding T) []stager[T] {
	share, grids := channels*s.slot+cpu.MaxLanes, s.grids()
	apart, movesApart := cpu.Apart[T](share), grids+8
	space, moves := scratch[T](h, (workers-1)*apart+share), scratch[move](h, workers*movesApart)
	stagers := make([]stager[T], workers)
	for i := range stagers {
		stagers[i] = stager[T]{staging: s, kernels: kernelsFor[T](h.Tier()), space: space[i*apart:][:share], padding: padding, moves: moves[i*movesApart:][:0:grids]}
	}
	return stagers
}
