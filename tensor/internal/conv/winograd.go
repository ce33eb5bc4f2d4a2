package conv

import (
	"math"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/gemm"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/par"
)

// SuitsWinograd reports whether the windows are 3×3 and a pixel apart, with enough channels to repay the transforms
// and enough tiles to repay reading weights of four times the size. The batch has no say, so that a sample's bits are its own.
func (p *Problem) SuitsWinograd() bool {
	plain := func(a Axis) bool { return a.Taps == 3 && a.Stride == 1 && a.Step == 1 && a.Out > 2*tileSide }
	return p.Groups == 1 && p.In >= 24 && p.Out >= 16 && p.Geometry[0] == Unit && plain(p.Geometry[1]) && plain(p.Geometry[2])
}

// WinogradLen returns the elements of the weights once [PackWinograd] has them.
func (p *Problem) WinogradLen() int { return 1 + products*p.In*ints.RoundUp(p.Out, cpu.MaxLanes) }

// PackWinograd transforms weights of [Out, In, 3, 3] to panels of [products, In, channels]. The last element is the sum of their squares.
func PackWinograd(h Host, p *Problem, packed, weights []float32) {
	k := gemm.For[float32](h.Tier())
	var nested [products * 9]float32
	for i := range nested {
		product, tap := i/9, i%9
		nested[i] = float32(filterTransform[product/span][tap/3] * filterTransform[product%span][tap%3])
	}
	share := 9 * p.In * k.PanelWidth()
	space := scratch[float32](h, min(h.Threads(), ints.CeilDiv(p.Out, k.PanelWidth()))*share)
	h.ParallelFor(p.Out, k.PanelWidth(), func(worker, start, end int) {
		taps, width := space[worker*share:][:share], k.RoundUp(end-start)
		k.Pack(taps, gemm.Operand[float32]{Matrix: cpu.View(weights[start*9*p.In:], 9*p.In), Transposed: true}, 9*p.In, end-start)
		for in := range p.In {
			panel := cpu.View(packed[start*products*p.In+in*width:], p.In*width)
			k.MultiplyPanel(panel, cpu.View(nested[:], 9), cpu.View(taps[9*in*width:], width), products, width, 9, false)
		}
	})
	packed[len(packed)-1] = k.Vec.Dot(weights, weights)
}

// mostTiles is how many tiles share each reading of the weights.
const mostTiles = 30

// winograd is a convolution, and its plan. A task has a block of tiles of one sample, and a panel of output channels.
// Between the transposes the channels come last, so that they fill the vectors.
type winograd struct {
	Problem
	Epilogue[float32]
	x, y, weights []float32

	tier    cpu.Tier
	gemm    *gemm.Kernels[float32]
	tiles   Geometry // whose windows are the tiles
	cut     cut
	ins     int // In, in whole vectors
	workers []winogradWorker
}

type winogradWorker struct {
	index   int       // of the block that patches holds, plus 1
	patches []float32 // [products, tiles, ins]
	space   []float32
}

// Winograd is [Forward] in a quarter of the multiplications. A result's error follows the largest numbers in its tile.
// It calls direct for each sample that has a number too large to transform, or NaN, which would spread over a tile.
func Winograd(h Host, p Problem, y, x, weights []float32, e Epilogue[float32], direct func(sample int) error) error {
	w := &winograd{Problem: p, Epilogue: e, x: x, y: y, weights: weights, tier: h.Tier(), gemm: gemm.For[float32](h.Tier()), ins: ints.RoundUp(p.In, cpu.MaxLanes)}
	w.tiles = Geometry{Unit, {Out: ints.CeilDiv(p.Geometry[1].Out, tileSide)}, {Out: ints.CeilDiv(p.Geometry[2].Out, tileSide)}}
	w.cut.cols = ints.CeilDiv(w.tiles[2].Out, ints.CeilDiv(w.tiles[2].Out, mostTiles))
	w.cut.rows = ints.CeilDiv(w.tiles[1].Out, ints.CeilDiv(w.tiles[1].Out, mostTiles/w.cut.cols))
	w.cut.down, w.cut.across = ints.CeilDiv(w.tiles[1].Out, w.cut.rows), ints.CeilDiv(w.tiles[2].Out, w.cut.cols)

	width, count := w.gemm.PanelWidth(), w.cut.rows*w.cut.cols
	panels := ints.CeilDiv(p.Out, width)
	tasks := p.Batch * w.tiles.blocks(w.cut) * panels
	staged := (w.cut.rows*tileSide + 2 + span) * (w.cut.cols*tileSide + 2) * w.ins
	w.workers = make([]winogradWorker, min(h.Threads(), tasks))
	for i := range w.workers {
		w.workers[i].patches = scratch[float32](h, products*w.planeOf(count))
		w.workers[i].space = scratch[float32](h, max(staged, (products+span*tileSide)*count*width))
	}
	mark := h.Mark()
	large := w.findLarge(h)
	h.ParallelFor(tasks, par.Grain(h.Threads(), tasks, 1, panels), func(worker, start, end int) {
		for task, own := start, &w.workers[worker]; task < end; task++ {
			index := task / panels
			sample, b := index/w.tiles.blocks(w.cut), w.tiles.block(w.cut, index%w.tiles.blocks(w.cut))
			if own.index != index+1 {
				own.index = index + 1
				w.evaluate(own, sample, b)
			}
			w.multiply(own, sample, b, task%panels*width)
		}
	})
	h.Release(mark)
	for sample, isLarge := range large {
		if !isLarge {
			continue
		}
		if err := direct(sample); err != nil {
			return err
		}
	}
	return nil
}

// findLarge reports for each sample whether a sum might not be finite.
func (w *winograd) findLarge(h Host) []bool {
	const growth = 1 << 20 // of a product, through the transforms
	squares, pixels := scratch[float32](h, w.Batch*w.In), w.pixels()
	h.ParallelFor(len(squares), 4*minTaskElements/max(1, pixels), func(_, start, end int) {
		for i := start; i < end; i++ {
			image := w.x[i*pixels:][:pixels]
			squares[i] = w.gemm.Vec.Dot(image, image)
		}
	})
	large := make([]bool, w.Batch)
	for i := range large {
		square := float64(w.gemm.Vec.Sum(squares[i*w.In:][:w.In])) * float64(w.weights[len(w.weights)-1])
		large[i] = !(growth*math.Sqrt(square) < math.MaxFloat32)
	}
	return large
}

// planeOf returns the elements from one product's patches to the next's. An odd number of cache lines spreads them over the cache's sets.
func (w *winograd) planeOf(tiles int) int { return tiles*w.ins | cpu.MaxLanes }

// evaluate transforms the patches of a block.
func (w *winograd) evaluate(own *winogradWorker, sample int, b block) {
	rows, cols, t := w.Geometry[1], w.Geometry[2], tiers.For(w.tier).evaluate
	height, width := b.rows*tileSide+2, b.cols*tileSide+2
	pitch, plane := width*w.ins, w.planeOf(b.rows*b.cols)
	staged, halfway := own.space[:height*pitch], own.space[height*pitch:]
	top, left := b.top*tileSide+rows.First, b.left*tileSide+cols.First
	first, end := cols.inside(left, width)
	for i := range height {
		row := staged[i*pitch:][:pitch]
		inside := top+i >= 0 && top+i < rows.In && first < end
		if inside && w.ins == w.In {
			clear(row[:first*w.ins])
			clear(row[end*w.ins:])
		} else {
			clear(row)
		}
		if inside {
			image := cpu.View(w.x[sample*w.In*w.pixels()+(top+i)*cols.In+left+first:], w.pixels())
			cpu.Transpose(w.tier, cpu.View(row[first*w.ins:], w.ins), image, w.In, end-first)
		}
	}
	for row := range b.rows {
		t.apply(halfway, staged[row*tileSide*pitch:], span, 1, pitch, [2]int{pitch, pitch}, [2]int{})
		for i := range span {
			t.apply(own.patches[i*span*plane+row*b.cols*w.ins:], halfway[i*pitch:], span, b.cols, w.ins, [2]int{plane, w.ins}, [2]int{w.ins, tileSide * w.ins})
		}
	}
}

// multiply computes a block of the panel that starts at an output channel.
func (w *winograd) multiply(own *winogradWorker, sample int, b block, out int) {
	rows, cols, t := w.Geometry[1], w.Geometry[2], tiers.For(w.tier).interpolate
	count, outs := b.rows*b.cols, min(w.gemm.PanelWidth(), w.Out-out)
	width := w.gemm.RoundUp(outs)
	plane := count * width
	sums, halfway := own.space[:products*plane], own.space[products*plane:]
	for i := range products {
		weights := cpu.View(w.weights[(out*products+i*width)*w.In:], width)
		w.gemm.MultiplyPanel(cpu.View(sums[i*plane:], width), cpu.View(own.patches[i*w.planeOf(count):], w.ins), weights, count, width, w.In, false)
	}
	t.apply(halfway, sums, tileSide, 1, span*plane, [2]int{span * plane, span * plane}, [2]int{})

	// A ragged tile spills into the next row, which is written later.
	top, left, pixels := b.top*tileSide, b.left*tileSide, sums
	runs, run := min(b.rows*tileSide, rows.Out-top), min(b.cols*tileSide, cols.Out-left)
	for row := range runs {
		from := halfway[row%tileSide*span*plane+row/tileSide*b.cols*width:]
		t.apply(pixels[row*run*width:], from, tileSide, b.cols, width, [2]int{width, plane}, [2]int{tileSide * width, width})
	}
	if run == cols.Out {
		runs, run = 1, runs*run
	}
	for i := range runs {
		at := (sample*w.Out+out)*w.windows() + (top+i)*cols.Out + left
		y := cpu.View(w.y[at:], w.windows())
		cpu.Transpose(w.tier, y, cpu.View(pixels[i*run*width:], width), run, outs)
		w.finish(w.gemm.Vec, y, at, out, outs, run)
	}
}

// finish applies the epilogue to n pixels of some channels, which start at an element of Y.
func (e *Epilogue[T]) finish(k *vec.Kernels[T], y cpu.Matrix[T], at, out, outs, n int) {
	if len(e.Bias) > 0 {
		k.MapRows(formula.Add, outs, n, y, vec.Whole(y), vec.ByRow(e.Bias[out:]))
	}
	if len(e.Residual) > 0 {
		k.MapRows(formula.Add, outs, n, y, vec.Whole(y), vec.Whole(cpu.View(e.Residual[at:], y.Stride)))
	}
	if e.Activation.Formula != nil {
		k.ApplyToRows(e.Activation, y, outs, n)
	}
}
