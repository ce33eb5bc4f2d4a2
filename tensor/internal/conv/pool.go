package conv

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
)

// pool folds each window of some images with Add or Maximum.
type pool[T cpu.Float] struct {
	Geometry
	vec     *vec.Kernels[T]
	fold    *formula.Formula
	padding T
}

// Pool sets y to the greatest element of each window of x, or else the mean, in which padding counts as zeros.
func Pool[T cpu.Float](h Host, g Geometry, y, x []T, greatest bool) {
	if greatest && halve(h, &g, kernelsFor[T](h.Tier()).halve, x, x, y) {
		return
	}
	p := &pool[T]{Geometry: g.merged(), vec: vec.For[T](h.Tier()), fold: formula.Add}
	if greatest {
		p.fold, p.padding = formula.Maximum, T(math.Inf(-1))
	}
	windows, pixels, taps := p.windows(), p.pixels(), p.taps()
	images, count := len(y)/windows, []T{T(taps)}
	finish := func(y []T) {
		if !greatest {
			p.vec.Map(formula.Div, y, y, count)
		}
	}
	// With fewer than 8 windows the other way sums in another order, so the number of images must not decide.
	fills := (images >= 8 || windows*taps <= 512) && windows >= 8 || windows < 8 && taps < 32
	if fills && p.Geometry[2].Out < 8 && pixels <= mostSideBySide && taps*windows <= 16*mostSideBySide {
		p.sideBySide(h, y, x, finish)
		return
	}
	if windows < 8 || taps > mostPixels { // the vectors lie along a window
		h.ParallelFor(len(y), minTaskElements/taps, func(_, start, end int) {
			for i := start; i < end; i++ {
				y[i] = p.foldWindow(x[i/windows*pixels:][:pixels], i%windows)
			}
			finish(y[start:end])
		})
		return
	}
	s := newStaging(&p.Geometry, p.cutTo(mostPixels/2, cpu.MaxLanes), true)
	offsets := scratch[int](h, taps)[:0]
	s.eachTap(func(offset int) { offsets = append(offsets, offset) })
	tasks, grain := p.blocks(s.cut)*images, max(1, 2*minTaskElements/(taps*s.rows*s.cols))
	stagers := newStagers(h, &s, min(h.Threads(), ints.CeilDiv(tasks, grain)), 1, p.padding)
	h.ParallelFor(tasks, grain, func(worker, start, end int) {
		for task, s := start, &stagers[worker]; task < end; task++ {
			// Some images are taken together, so that the blocks of each follow closely.
			const together = 16
			first := task / (together * p.blocks(s.cut)) * together
			within, some := task-first*p.blocks(s.cut), min(together, images-first)
			image := first + within%some
			s.moveTo(within / some)
			s.stage(x[image*pixels:], 1)
			out := y[image*windows+p.start(s.current):][:s.current.rows*s.current.cols]
			p.vec.FoldRuns(p.fold, out, s.space, offsets)
			finish(out)
		}
	})
}

// halve runs a kernel and reports true, if there is one and the windows are what it takes.
func halve[T cpu.Float](h Host, g *Geometry, k halving[T], dx, x, pooled []T) bool {
	halves := func(a Axis) bool { return a == Axis{In: 2 * a.Out, Out: a.Out, Stride: 2, Step: 1, Taps: 2} }
	width := g[2].In
	if k == nil || g[0] != Unit || !halves(g[1]) || !halves(g[2]) || width < 8 {
		return false
	}
	h.ParallelFor(len(x)/(2*width), max(1, 2*minTaskElements/width), func(_, start, end int) {
		k(&dx[2*width*start:][:2*width*(end-start)][0], &x[2*width*start], &pooled[width/2*start:][:width/2*(end-start)][0], end-start, width)
	})
	return true
}

// mostSideBySide is the pixels of images whose transposed block stays in the cache.
const mostSideBySide = 1024

// sideBySide has the vectors lie across images whose rows are short.
func (p *pool[T]) sideBySide(h Host, y, x []T, finish func([]T)) {
	windows, pixels, taps := p.windows(), p.pixels(), p.taps()
	images := len(y) / windows
	lanes := min(images, 64)
	offsets := p.listTaps(scratch[int](h, windows*taps)[:0], lanes)
	share := cpu.Apart[T]((pixels + 1 + windows) * lanes)
	space := scratch[T](h, min(h.Threads(), ints.CeilDiv(images, lanes))*share)
	h.ParallelFor(images, lanes, func(worker, start, end int) {
		own := space[worker*share:][:share]
		in, out := own[:(pixels+1)*lanes], cpu.View(own[(pixels+1)*lanes:], lanes)
		layout.Fill(in[pixels*lanes:], p.padding)
		cpu.Transpose(h.Tier(), cpu.View(in, lanes), cpu.View(x[start*pixels:], pixels), end-start, pixels)
		for window := range windows {
			if end-start > 4 {
				p.vec.FoldRuns(p.fold, out.Row(window, end-start), in, offsets[window*taps:][:taps])
			} else {
				p.foldFew(out.Row(window, end-start), in, offsets[window*taps:][:taps])
			}
		}
		cpu.Transpose(h.Tier(), cpu.View(y[start*windows:], windows), out, windows, end-start)
		finish(y[start*windows : end*windows])
	})
}

// foldFew is FoldRuns, for runs that are too short to repay its calls.
func (p *pool[T]) foldFew(dst, x []T, offsets []int) {
	for i := range dst {
		total := x[offsets[0]+i]
		for _, offset := range offsets[1:] {
			if v := x[offset+i]; p.fold == formula.Add {
				total += v
			} else if v > total || math.IsNaN(float64(v)) {
				total = v
			}
		}
		dst[i] = total
	}
}

// listTaps appends the pixel that each tap of each window reads, times a stride. Padding is the pixel after the last.
func (g *Geometry) listTaps(list []int, stride int) []int {
	padding := g.pixels() * stride
	for window := range g.windows() {
		var first [3]int
		for axis, rest := 2, window; axis >= 0; axis, rest = axis-1, rest/g[axis].Out {
			first[axis] = rest%g[axis].Out*g[axis].Stride + g[axis].First
		}
		for i := range g[0].Taps {
			for j := range g[1].Taps {
				z, y := first[0]+i*g[0].Step, first[1]+j*g[1].Step
				inside := uint(z) < uint(g[0].In) && uint(y) < uint(g[1].In)
				for k := range g[2].Taps {
					at := padding
					if x := first[2] + k*g[2].Step; inside && uint(x) < uint(g[2].In) {
						at = ((z*g[1].In+y)*g[2].In + x) * stride
					}
					list = append(list, at)
				}
			}
		}
	}
	return list
}

// MaxPoolGradient sets dx to the sums of each window's gradient at its first greatest element of x. Where a window holds NaN, nothing
// above -Inf or very many taps, winner says which pixel of an image that is, or -1.
func MaxPoolGradient[T cpu.Float](h Host, g Geometry, dx, x, grad []T, winner func(image []T, window int) int) {
	if halve(h, &g, kernelsFor[T](h.Tier()).halveGradient, dx, x, grad) {
		return
	}
	g = g.merged()
	k, windows, pixels, taps := vec.For[T](h.Tier()), g.windows(), g.pixels(), g.taps()
	images, grain := len(x)/pixels, max(1, 2*minTaskElements/(taps*windows))
	if taps > mostPixels {
		h.ParallelFor(images, grain, func(_, start, end int) {
			clear(dx[start*pixels : end*pixels])
			for at := start * windows; at < end*windows; at++ {
				if pixel := winner(x[at/windows*pixels:], at%windows); pixel >= 0 {
					dx[at/windows*pixels+pixel] += grad[at]
				}
			}
		})
		return
	}
	s := newStaging(&g, g.cutTo(mostPixels/2, cpu.MaxLanes), true)
	offsets, reads, numbers := scratch[int](h, taps)[:0], scratch[int](h, taps), scratch[T](h, taps)
	s.eachTap(func(offset int) { offsets = append(offsets, offset) })
	for tap := range reads {
		place := func(axis, i int) int { return g[axis].First + i%g[axis].Taps*g[axis].Step }
		reads[tap], numbers[tap] = (place(0, tap/g[2].Taps/g[1].Taps)*g[1].In+place(1, tap/g[2].Taps))*g[2].In+place(2, tap), T(tap)
	}
	workers, share := min(h.Threads(), ints.CeilDiv(images, grain)), cpu.Apart[T](s.rows*s.cols)
	stagers, space := newStagers(h, &s, workers, 1, T(math.Inf(-1))), scratch[T](h, 2*workers*share)
	h.ParallelFor(images, grain, func(worker, start, end int) {
		clear(dx[start*pixels : end*pixels])
		s := &stagers[worker]
		for index := range g.blocks(s.cut) {
			s.moveTo(index)
			b := s.current
			greatest, chosen := space[2*worker*share:][:b.rows*b.cols], space[(2*worker+1)*share:][:b.rows*b.cols]
			for image := start; image < end; image++ {
				s.stage(x[image*pixels:], 1)
				k.FoldRuns(formula.Maximum, greatest, s.space, offsets)
				for tap, offset := range slices.Backward(offsets) {
					k.Map(formula.IfLess, chosen, s.space[offset:][:len(chosen)], greatest, chosen, numbers[tap:tap+1])
				}
				sums, terms := dx[image*pixels:][:pixels], grad[image*windows+g.start(b):][:len(chosen)]
				for row := range b.rows {
					origin := (b.plane*g[0].Stride*g[1].In+(b.top+row)*g[1].Stride)*g[2].In + b.left*g[2].Stride
					for i := row * b.cols; i < (row+1)*b.cols; i, origin = i+1, origin+g[2].Stride {
						if float64(greatest[i]) > -math.MaxFloat64 {
							sums[origin+reads[int(chosen[i])]] += terms[i]
						} else if pixel := winner(x[image*pixels:], g.start(b)+i); pixel >= 0 {
							sums[pixel] += terms[i]
						}
					}
				}
			}
		}
	})
}

func (p *pool[T]) foldWindow(image []T, window int) T {
	g := p.Geometry
	if g[0].Step*g[1].Step*g[2].Step == 1 && p.windows() == 1 && p.taps() == len(image) && g[0].First|g[1].First|g[2].First == 0 &&
		g[0].Taps == g[0].In && g[1].Taps == g[1].In {
		return p.foldRun(image)
	}
	var first, start, end [3]int
	for axis, a := range slices.Backward(g[:]) {
		first[axis], window = window%a.Out*a.Stride+a.First, window/a.Out
		a.Stride = a.Step
		start[axis], end[axis] = a.inside(first[axis], a.Taps)
	}
	total, run := p.padding, 1
	if g[2].Step == 1 {
		run = end[2] - start[2]
	}
	for z := start[0]; z < end[0]; z++ {
		for y := start[1]; y < end[1]; y++ {
			row := ((first[0]+z*g[0].Step)*g[1].In+first[1]+y*g[1].Step)*g[2].In + first[2]
			for x := start[2]; x < end[2]; x += run {
				if part := p.foldRun(image[row+x*g[2].Step:][:run]); p.fold == formula.Add {
					total += part
				} else {
					total = max(total, part)
				}
			}
		}
	}
	return total
}

func (p *pool[T]) foldRun(x []T) T {
	if p.fold == formula.Add {
		return p.vec.Sum(x)
	}
	return p.vec.Max(x)
}
