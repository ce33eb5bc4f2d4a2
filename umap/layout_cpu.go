package umap

import (
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap/internal/forces"
	"github.com/kiln/kiln/umap/internal/gpu"
)

// The CPU kernel takes a block of rows at a time. It lists their edges that act, and
// copies the far ends' positions side by side. The epoch's pool of random rows lies
// that way too, so every force is found by vectors from consecutive loads.
const (
	blockRows  = 256
	blockEdges = forces.MaxRun // a row with more has them in turns
)

// layoutCall is an epoch's inputs.
type layoutCall struct {
	*epoch
	tier                              cpu.Tier
	positions, anchors, next, moments []float32
	offsets, columns                  []int32
	rates, keys                       []uint32
	pool                              forces.Points
	attraction, repulsion             *forces.Adder
}

// layoutBlock is a worker's space.
type layoutBlock struct {
	*layoutCall
	ends    []int32
	marks   *forces.Marks
	runs    []forces.Run
	active  []int32 // edges, for each row
	fetched forces.Points
	space   *[forces.Space]float32
}

func layoutOnCPU(c *tensor.Call) error {
	e := epochOf(c.Attrs, c.In[inPositions].Spec, c.In[inAnchors].Spec)
	floats := func(input int) []float32 { return tensor.Elements[float32](c.In[input]) }
	tier, a, b := cpu.Tier(c.InstructionSet()), float32(e.a), float32(e.b)
	call := &layoutCall{
		epoch: e, tier: tier, positions: floats(inPositions), anchors: floats(e.anchors), moments: floats(inMoments), next: tensor.Elements[float32](c.Out[0]),
		offsets: tensor.Elements[int32](c.In[inOffsets]), columns: tensor.Elements[int32](c.In[inColumns]),
		rates: tensor.Elements[uint32](c.In[inRates]), keys: tensor.Elements[uint32](c.In[inKeys]),
		attraction: forces.NewAdder(tier, forces.Law{A: a, B: b, PowerFactor: float32(e.pull), Times: float32(e.pulls)}),
		repulsion:  forces.NewAdder(tier, forces.Law{A: a, B: b, Offset: float32(e.push), Softening: forces.Softening, Times: 1}),
	}
	call.fillPool(c)

	const stride, marks = blockEdges + forces.Slack, (len(forces.Marks{}) + forces.Slack) &^ (forces.Slack - 1)
	size := cpu.Apart[float32](blockEdges + marks + 3*blockRows + e.axes*stride + forces.Space)
	space := tensor.Scratch[float32](c, c.Threads()*size)
	warmed := make([]uint32, c.Threads())
	c.ParallelFor(e.n, blockRows, func(worker, start, end int) {
		if warmed[worker] == 0 {
			warmed[worker] = call.warm(c.Threads())
		}
		free := space[worker*size:]
		take := func(n int) (part []float32) {
			part, free = free[:n], free[n:]
			return part
		}
		block := layoutBlock{
			call, mem.Cast[int32](take(blockEdges)), (*forces.Marks)(mem.Cast[uint32](take(marks))), mem.Cast[forces.Run](take(2 * blockRows))[:end-start],
			mem.Cast[int32](take(blockRows))[:end-start], forces.Points{Planes: take(e.axes * stride), Axes: e.axes, Stride: stride}, (*[forces.Space]float32)(take(forces.Space)),
		}
		gradients := call.next[start*e.axes : end*e.axes]
		clear(gradients)
		block.attract(start)
		block.repel(start)
		call.move(start*e.axes, gradients)
	})
	return nil
}

// warm reads the anchors in order, if a worker will fetch nearly all of them. Other cores wrote them in the last
// epoch, and a stream brings them over sooner than one miss after another. The result is not 0, and keeps the loads.
func (l *layoutCall) warm(threads int) uint32 {
	const line, mostCached, edgesPerLine = 16, 1 << 20, 16
	words, all := mem.Cast[uint32](l.anchors), uint32(1)
	if len(words) <= mostCached && len(l.columns)/threads >= edgesPerLine*(len(words)/line) {
		for i := 0; i < len(words); i += line {
			all |= words[i]
		}
	}
	return all
}

// poolRun is the most draws that a row takes from the pool at once. The pool's start is repeated for so long past its end.
const poolRun = 512

func (l *layoutCall) fillPool(c *tensor.Call) {
	const stride = gpu.PoolRows + poolRun + forces.Slack
	l.pool = forces.Points{Planes: tensor.Scratch[float32](c, l.axes*stride), Axes: l.axes, Stride: stride}
	rows := tensor.Scratch[int32](c, gpu.PoolRows)
	if l.others == 0 {
		return
	}
	for place := range rows {
		rows[place] = int32(l.pooled(uint32(place)))
	}
	l.fetch(l.pool, rows)
	for axis := range l.axes {
		copy(l.pool.Plane(axis)[gpu.PoolRows:], l.pool.Plane(axis))
	}
}

// fetch copies the positions of some anchors to the start of dst.
func (l *layoutCall) fetch(dst forces.Points, rows []int32) {
	if l.axes == 2 {
		xs := dst.Plane(0)[:len(rows)]
		ys := dst.Plane(1)[:len(rows)]
		points := mem.Cast[[2]float32](l.anchors)
		for i, row := range rows {
			xs[i], ys[i] = points[row][0], points[row][1]
		}
		return
	}
	for i, row := range rows {
		for axis, y := range l.anchors[int(row)*l.axes:][:l.axes] {
			dst.Planes[axis*dst.Stride+i] = y
		}
	}
}

// attract adds the pulls on the block's rows, and counts the edges that act.
func (b *layoutBlock) attract(start int) {
	offsets := b.offsets[start:][:len(b.runs)+1]
	clear(b.active)
	for first, end := 0, 0; first < len(b.runs); first = end {
		for end++; end < len(b.runs) && offsets[end+1]-offsets[first] <= blockEdges; {
			end++
		}
		for from, last := offsets[first], offsets[end]; from < last; {
			n := min(last-from, blockEdges)
			b.fetch(b.fetched, forces.ListActive(b.tier, b.ends, b.marks, b.columns[from:][:n], b.rates[from:], b.number))
			for i, before := first, int32(0); i < end; i++ {
				count := b.marks.Before(min(offsets[i+1]-from, n)) - before
				b.runs[i] = forces.Run{Start: before, Count: count}
				b.active[i], before = b.active[i]+count, before+count
			}
			at := (start + first) * b.axes
			b.attraction.Add(b.next[at:], b.positions[at:], b.runs[first:end], b.fetched, b.space)
			from += n
		}
	}
}

// repel adds the pushes on the block's rows.
func (b *layoutBlock) repel(start int) {
	for i, edges := range b.active {
		place, left, at := b.firstDraw(b.keys, start+i), int64(edges)*int64(b.draws), (start+i)*b.axes
		for ; left > poolRun; place, left = place+poolRun, left-poolRun {
			b.runs[i] = forces.Run{Start: int32(place % gpu.PoolRows), Count: poolRun}
			b.repulsion.Add(b.next[at:], b.positions[at:], b.runs[i:i+1], b.pool, b.space)
		}
		b.runs[i] = forces.Run{Start: int32(place % gpu.PoolRows), Count: int32(left)}
	}
	b.repulsion.Add(b.next[start*b.axes:], b.positions[start*b.axes:], b.runs, b.pool, b.space)
}

// move replaces the gradients of the coordinates from first on by their next values.
func (l *layoutCall) move(first int, gradients []float32) {
	adam := forces.Adam{
		MeanDecay: gpu.MeanDecay, MeanGain: 1 - gpu.MeanDecay, SquareDecay: gpu.SquareDecay, SquareGain: 1 - gpu.SquareDecay,
		Step: float32(l.step), Epsilon: float32(l.eps),
	}
	adam.Move(l.tier, gradients, l.positions[first:], l.moments[first:], l.moments[len(l.positions)+first:])
}
