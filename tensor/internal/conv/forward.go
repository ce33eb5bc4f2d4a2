package conv

import (
	"fmt"
	"math"
	"math/bits"
	"unsafe"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/formula/activation"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/par"
)

// Problem is the sizes of a convolution. X is [Batch, Groups, In, ...] and Y is [Batch, Groups, Out, ...].
type Problem struct {
	Geometry
	Batch, Groups, In, Out int
}

// Epilogue is what follows a sum, in this order. Each part may be absent.
type Epilogue[T cpu.Float] struct {
	Bias       []T // for each output channel
	Residual   []T // in Y's shape
	Activation activation.Function
}

// ErrTooLarge is the error for a window whose staged taps have offsets beyond 32 bits.
var ErrTooLarge = fmt.Errorf("the window is too large: its taps would take more than 4 GiB: %w", fault.ErrOutOfMemory)

// WeightsLen returns the elements of the weights, whether packed or not.
func (p *Problem) WeightsLen() int { return p.Groups * p.Out * p.In * p.taps() }

// Pack lays out weights of [Groups, Out, In, taps...] for [Forward].
func Pack[T cpu.Float](h Host, p *Problem, packed, weights []T) {
	terms := p.In * p.taps()
	packStrips(h, p, packed, func(strip []T, group, out, rows int) {
		layout.CopyBlock(strip, weights, 0, (group*p.Out+out)*terms, rows, terms, [2]int{terms, 1}, [2]int{1, rows})
	})
}

// packStrips has fill write each strip of output channels, as [terms, rows].
func packStrips[T cpu.Float](h Host, p *Problem, packed []T, fill func(strip []T, group, out, rows int)) {
	k, terms := kernelsFor[T](h.Tier()), p.In*p.taps()
	if terms == 0 {
		return
	}
	height := k.strips[0].rows
	strips := ints.CeilDiv(p.Out, height)
	h.ParallelFor(p.Groups*strips, minTaskElements/(height*terms), func(_, start, end int) {
		for i := start; i < end; i++ {
			group, out := i/strips, i%strips*height
			for last := min(p.Out, out+height); out < last; out += k.stripFor(last - out).rows {
				rows := k.stripFor(last - out).rows
				fill(packed[(group*p.Out+out)*terms:][:rows*terms], group, out, rows)
			}
		}
	})
}

const (
	sliceBytes      = 2048    // of an output channel's weights that are used together, so that a strip's stay in L1
	mostPixels      = 2048    // in a block
	minTaskElements = 1 << 14 // that repay a task of copying
	minTaskWork     = 1 << 18 // the same in multiply-adds
)

// forward is a convolution, and its plan. A task has a block of one group of one sample, and a chunk of its output channels.
type forward[T cpu.Float] struct {
	Problem
	Epilogue[T]
	x, y, weights []T

	kernels *kernels[T]
	vec     *vec.Kernels[T]
	staging
	slice, chunk int // the input and the output channels that are taken together
	offsets      []uint32
	flags        int // of the last slice
	limits       [2]T
	stagers      []stager[T]
	edges        []T // for each worker, a vector for each channel of a chunk, and for each of a strip's residuals
}

// Forward sets y to the convolution of x by packed weights. Each sum runs over the channels and the
// taps in runs that the shape fixes, so its bits depend on neither the batch nor the threads.
func Forward[T cpu.Float](h Host, p Problem, y, x, weights []T, e Epilogue[T]) error {
	p.Geometry = p.merged()
	if p.taps() == 0 {
		p.In = 0
	}
	if p.In == 0 {
		p.Geometry = Geometry{Unit, Unit, {In: 1, Out: p.windows(), Stride: 1, Step: 1, Taps: 1}}
	}
	f := &forward[T]{Problem: p, Epilogue: e, x: x, y: y, weights: weights, kernels: kernelsFor[T](h.Tier()), vec: vec.For[T](h.Tier())}
	f.plan(h.Threads())
	if uint64(f.slice*f.slot+cpu.MaxLanes)*uint64(cpu.SizeOf[T]()) > math.MaxUint32 {
		return ErrTooLarge
	}
	f.planEpilogue()
	f.offsets = scratch[uint32](h, f.slice*f.Problem.taps())[:0]
	f.eachTap(func(offset int) { f.offsets = append(f.offsets, uint32(offset*cpu.SizeOf[T]())) })
	for i := range (f.slice - 1) * len(f.offsets) {
		f.offsets = append(f.offsets, f.offsets[i]+uint32(f.slot*cpu.SizeOf[T]()))
	}

	tasks := p.blocks(f.cut) * p.Batch * p.Groups * ints.CeilDiv(p.Out, f.chunk)
	work := max(1, (f.chunk+stagingRows)*max(1, p.In)*p.taps()*f.rows*f.cols)
	grain := par.Grain(h.Threads(), tasks, minTaskWork/work, 16*minTaskWork/work)
	workers := min(h.Threads(), ints.CeilDiv(tasks, grain))
	f.stagers, f.edges = newStagers[T](h, &f.staging, workers, f.slice, 0), scratch[T](h, workers*f.edgeLen())
	h.ParallelFor(tasks, grain, f.run)
	return nil
}

func (f *forward[T]) edgeLen() int { return (f.chunk + f.kernels.strips[0].rows) * cpu.MaxLanes }

// Staging an element, and fetching a weight for a block, cost about as much as so many multiply-adds.
const stagingRows, fetchingPixels = 6, 6

// plan takes the blocks and the chunks that should finish soonest, of those that fit the cache.
func (f *forward[T]) plan(threads int) {
	g, k, size := &f.Problem.Geometry, f.kernels, cpu.SizeOf[T]()
	slices := max(1, ints.CeilDiv(f.In*g.taps(), max(g.taps(), sliceBytes/size)))
	f.slice = max(1, ints.CeilDiv(f.In, slices))
	height, unit := k.strips[0].rows, k.lanes*k.strips[0].tiles[0].vectors
	room := cpu.L2Bytes() / 4 / size
	if f.Out <= height { // each element is used just once for each tap
		room = 4096
	}
	plane, strips := g[1].Out*g[2].Out, ints.CeilDiv(f.Out, height)
	fewest := ints.CeilDiv(plane, mostPixels)
	for range 3 {
		s := newStaging(g, g.cutInto(fewest, unit), true)
		if f.slice*s.slot <= room {
			break
		}
		fewest = max(fewest, min(plane/(4*unit), ints.CeilDiv(s.down*s.across*f.slice*s.slot, room)))
	}
	best := math.Inf(1)
	for blocks, tried := fewest, 0; ; tried++ {
		s := newStaging(g, g.cutInto(blocks, unit), true)
		pixels, tasks := ints.RoundUp(s.rows*s.cols, k.lanes), g.blocks(s.cut)*f.Batch*f.Groups
		for chunks := 1; ; chunks *= 2 {
			chunk := min(f.Out, ints.CeilDiv(strips, chunks)*height)
			rounds := float64(tasks*ints.CeilDiv(f.Out, chunk)) / float64(threads)
			time := math.Ceil(rounds) * float64(chunk*g.taps()*(pixels+fetchingPixels)+stagingRows*s.slot)
			if time < 0.99*best {
				best, f.staging, f.chunk = time, s, chunk
			}
			if rounds >= par.TasksPerThread || threads == 1 || chunks >= strips {
				break
			}
		}
		if tried >= 2 && (threads == 1 || tasks >= par.TasksPerThread*threads) || pixels <= unit {
			return
		}
		blocks = max(blocks, s.down*s.across)
		blocks += max(1, blocks*tried/8)
	}
}

// planEpilogue leaves in the Activation only what the tiles cannot do.
func (f *forward[T]) planEpilogue() {
	if len(f.Bias) > 0 {
		f.flags |= addBias
	}
	if len(f.Residual) > 0 {
		f.flags |= addResidual
	}
	switch f.Activation.Formula {
	case formula.ReLU:
		f.limits = [2]T{0, T(math.Inf(1))}
	case formula.Clamp:
		f.limits = [2]T{T(f.Activation.B), T(f.Activation.C)}
	default:
		return
	}
	f.flags, f.Activation = f.flags|clamp, activation.Function{}
}

func (f *forward[T]) run(worker, start, end int) {
	s, edges := &f.stagers[worker], f.edges[worker*f.edgeLen():][:f.edgeLen()]
	chunks, planes := ints.CeilDiv(f.Out, f.chunk), f.Batch*f.Groups
	index, plane, first := start/chunks/planes, start/chunks%planes, start%chunks*f.chunk
	for range end - start {
		s.moveTo(index)
		f.multiply(s, edges, plane, first, min(f.Out, first+f.chunk))
		first += f.chunk
		if first >= f.Out {
			first, plane = 0, plane+1
		}
		if plane == planes {
			plane, index = 0, index+1
		}
	}
}

// multiply computes a block of some output channels of one group of one sample. Pixels beyond
// the last whole vector are summed in edges.
func (f *forward[T]) multiply(s *stager[T], edges []T, plane, first, end int) {
	g, k, size := &f.Problem.Geometry, f.kernels, cpu.SizeOf[T]()
	taps, windows, lanes := g.taps(), g.windows(), k.lanes
	pixels := s.current.rows * s.current.cols
	whole, channel := pixels&^(lanes-1), plane%f.Groups*f.Out
	origin := plane*f.Out*windows + g.start(s.current)
	for in := 0; in == 0 || in < f.In; in += f.slice {
		channels, flags := min(f.slice, f.In-in), 0
		last := in+channels == f.In
		if in > 0 {
			flags = resume
		}
		if last {
			flags |= f.flags
		}
		s.stage(f.x[(plane*f.In+in)*g.pixels():], channels)
		for out := first; out < end; {
			strip := k.stripFor(end - out)
			rows, terms := strip.rows, channels*taps
			at := origin + out*windows
			y := f.y[at:][:(rows-1)*windows+pixels]
			weights := unsafe.SliceData(f.weights[((channel+out)*f.In+in*rows)*taps:][:terms*rows])
			bias, residual := &f.limits[0], y
			if flags&addBias != 0 {
				bias = &f.Bias[channel+out:][:rows][0]
			}
			if flags&addResidual != 0 {
				residual = f.Residual[at:][:len(y)]
			}
			ahead, done := rows*f.In*taps*size, 0
			for _, t := range strip.tiles {
				if panels := (whole - done) >> bits.TrailingZeros(uint(t.vectors*lanes)); panels > 0 {
					t.run(&y[done], weights, &s.space[done], bias, &residual[done], &f.limits[0], &f.offsets[0], panels, terms, windows*size, ahead, 4*rows*size/panels, flags)
					done += panels * t.vectors * lanes
				}
			}
			if whole < pixels {
				sums, added := edges[(out-first)*lanes:][:rows*lanes], edges[f.chunk*lanes:][:rows*lanes]
				if flags&addResidual != 0 {
					clear(added)
					cpu.CopyRows(cpu.View(added, lanes), cpu.View(residual[whole:], windows), rows, pixels-whole)
				}
				strip.tiles[len(strip.tiles)-1].run(&sums[0], weights, &s.space[whole], bias, &added[0], &f.limits[0], &f.offsets[0], 1, terms, lanes*size, ahead, 4*rows*size, flags)
				if last {
					cpu.CopyRows(cpu.View(y[whole:], windows), cpu.View(sums, lanes), rows, pixels-whole)
				}
			}
			if last && f.Activation.Formula != nil {
				f.vec.ApplyToRows(f.Activation, cpu.View(y, windows), rows, pixels)
			}
			out += rows
		}
	}
}
