package umap

import (
	"math"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/gpuops"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
)

// The CPU kernel lists the edges that act in this epoch, a batch at a time. For
// their ends, and then for each round of random rows, it fetches the differences
// with scalar loads and works out the forces with vectors, all in the first cache.
const batchEdges = 512

// layoutCall is an epoch's inputs.
type layoutCall struct {
	*epoch
	kernels                               *vec.Kernels[float32]
	positions, anchors, rates             []float32
	next, moments                         []float32
	offsets, columns                      []int32
	keys                                  []uint32
	curveA, curveB, pulled, pushed, times []float32 // one element each
}

// edgeBatch is a worker's edges, and the space for their forces.
type edgeBatch struct {
	*layoutCall
	count               int
	rows, others, draws *[batchEdges]uint32
	slopes              []float32
	heres, deltas, sums []float32 // batchEdges for each axis
}

func layoutOnCPU(c *tensor.Call) error {
	e := epochOf(c.Attrs, c.In[inPositions].Spec, c.In[inAnchors].Spec)
	if err := e.checkEdges(c); err != nil {
		return err
	}
	floats := func(input int) []float32 { return tensor.Elements[float32](c.In[input]) }
	one := func(v float64) []float32 { return []float32{float32(v)} }
	call := &layoutCall{
		epoch: e, kernels: vec.For[float32](cpu.Tier(c.InstructionSet())),
		positions: floats(inPositions), anchors: floats(e.anchors), rates: floats(inRates), moments: floats(inMoments), next: tensor.Elements[float32](c.Out[0]),
		offsets: tensor.Elements[int32](c.In[inOffsets]), columns: tensor.Elements[int32](c.In[inColumns]), keys: tensor.Elements[uint32](c.In[inKeys]),
		curveA: one(e.a), curveB: one(e.b), pulled: one(e.pull), pushed: one(e.push), times: []float32{float32(e.pulls), 1},
	}
	size := (4 + 3*e.axes) * batchEdges
	space := tensor.Scratch[float32](c, c.Threads()*size)
	c.ParallelFor(e.n, 512, func(worker, start, end int) {
		free := space[worker*size:]
		take := func(planes int) (part []float32) {
			part, free = free[:planes*batchEdges], free[planes*batchEdges:]
			return part
		}
		words := func() *[batchEdges]uint32 { return (*[batchEdges]uint32)(mem.Cast[uint32](take(1))) }
		b := edgeBatch{call, 0, words(), words(), words(), take(1), take(e.axes), take(e.axes), take(e.axes)}
		gradients := call.next[start*e.axes : end*e.axes]
		clear(gradients)
		for row := start; row < end; row++ {
			b.list(row)
		}
		b.flush()
		call.move(start*e.axes, gradients)
	})
	return nil
}

// list adds a row's edges that act. Each is written, and counted only if it does.
func (b *edgeBatch) list(row int) {
	draw, stride, t := b.rowKey(b.keys, row), uint32(b.epoch.draws)*gpuops.DrawStride, b.number
	columns := b.columns[b.offsets[row]:b.offsets[row+1]]
	rates := b.rates[b.offsets[row]:][:len(columns)]
	count, rows, others, draws := uint32(b.count), b.rows, b.others, b.draws
	for i, column := range columns {
		at := count % batchEdges
		rows[at], others[at], draws[at] = uint32(row), uint32(column), draw
		draw += stride
		if count += acts(rates[i], t); count == batchEdges {
			b.count, count = batchEdges, 0
			b.flush()
		}
	}
	b.count = int(count)
}

func (b *edgeBatch) plane(of []float32, axis int) []float32 { return of[axis*batchEdges:][:b.count] }

// flush adds the listed edges' forces to their rows' gradients, in the edges' order.
func (b *edgeBatch) flush() {
	axes, rows, others := b.axes, b.rows[:b.count], b.others[:b.count]
	for axis := range axes {
		heres, positions := b.plane(b.heres, axis)[:len(rows)], b.positions[axis:]
		for i, row := range rows {
			heres[i] = positions[int(row)*axes]
		}
		clear(b.plane(b.sums, axis))
	}
	b.addForces(formula.Attraction, b.pulled, b.times[:1])
	for m := range b.epoch.draws {
		step, n := uint32(m)*gpuops.DrawStride, b.epoch.others
		for i, draw := range b.draws[:len(others)] {
			others[i] = uint32(pick(draw+step, n))
		}
		b.addForces(formula.Repulsion, b.pushed, b.times[1:2])
	}
	for axis := range axes {
		sums, gradients := b.plane(b.sums, axis)[:len(rows)], b.next[axis:]
		for i, row := range rows {
			gradients[int(row)*axes] += sums[i]
		}
	}
	b.count = 0
}

// addForces adds the force of each listed other row to its edge's sums.
func (b *edgeBatch) addForces(slope *formula.Formula, numerator, times []float32) {
	k, slopes, others := b.kernels, b.slopes[:b.count], b.others[:b.count]
	if b.axes == 2 {
		fetchPairs(b.plane(b.deltas, 0), b.plane(b.deltas, 1), mem.Cast[[2]float32](b.anchors), others)
	}
	for axis := range b.axes {
		deltas := b.plane(b.deltas, axis)
		if b.axes != 2 {
			fetch(deltas, b.anchors[axis:], b.axes, others)
		}
		k.Map(formula.Sub, deltas, b.plane(b.heres, axis), deltas)
		if axis == 0 {
			k.Map(formula.Mul, slopes, deltas, deltas)
		} else {
			k.Map(formula.Affine, slopes, deltas, deltas, b.times[1:2], slopes)
		}
	}
	k.Map(slope, slopes, slopes, b.curveA, b.curveB, numerator)
	for axis := range b.axes {
		sums := b.plane(b.sums, axis)
		k.Map(formula.AddForce, sums, sums, slopes, b.plane(b.deltas, axis), times)
	}
}

func fetchPairs(xs, ys []float32, points [][2]float32, rows []uint32) {
	xs, ys = xs[:len(rows)], ys[:len(rows)]
	for i, row := range rows {
		xs[i], ys[i] = points[row][0], points[row][1]
	}
}

func fetch(xs, points []float32, stride int, rows []uint32) {
	xs = xs[:len(rows)]
	for i, row := range rows {
		xs[i] = points[int(row)*stride]
	}
}

// move replaces the gradients of the coordinates from first on by their next values.
func (c *layoutCall) move(first int, gradients []float32) {
	n, step, eps := len(gradients), float32(c.step), float32(c.eps)
	positions, means, squares := c.positions[first:][:n], c.moments[first:][:n], c.moments[len(c.positions)+first:][:n]
	for i, g := range gradients {
		means[i] = gpuops.MeanDecay*means[i] + (1-gpuops.MeanDecay)*g
		squares[i] = gpuops.SquareDecay*squares[i] + (1-gpuops.SquareDecay)*g*g
		gradients[i] = positions[i] + step*means[i]/(float32(math.Sqrt(float64(squares[i])))+eps)
	}
}
