package tensor

import (
	"cmp"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

const (
	// Runs of under shortRun bytes are gathered into blocks of gatherBlock 32-bit words.
	shortRun    = 1024
	gatherBlock = 2048
)

// operands is each input's share of a chunk of the output.
type operands [layout.MaxOperands]Array

// isOneChunk reports whether a call is so small that planning it would cost more, and no input is broadcast.
func isOneChunk(c *Call, cost int) bool {
	n := c.Out[0].Len()
	for i := range c.In {
		if x := &c.In[i]; len(x.Data) != n*x.DType.Size() && len(x.Data) != x.DType.Size() {
			return false
		}
	}
	return grainOf(n, cost) == n
}

// eachChunk runs a kernel, in parallel, over chunks of the output that the inputs broadcast to, of at most limit elements
// unless that is 0. An input that repeats one element along a chunk may come as that element. cost is as for grainOf.
func eachChunk(c *Call, cost, limit int, kernel func(worker int, y Array, in operands)) {
	n := c.Out[0].Len()
	if n <= cmp.Or(limit, n) && isOneChunk(c, cost) {
		var in operands
		copy(in[:], c.In)
		kernel(0, c.Out[0], in)
		return
	}
	p := &chunking{c: c, kernel: kernel, limit: cmp.Or(limit, n)}
	p.plan()
	if p.gathers {
		cost *= 2
	}
	if grain := grainOf(n, cost); grain < n {
		c.ParallelFor(n, grain, p.run)
	} else {
		p.run(0, 0, n)
	}
}

// chunking is the plan of eachChunk.
type chunking struct {
	c      *Call
	kernel func(worker int, y Array, in operands)
	limit  int
	spread layout.BroadcastStrides

	crossesRuns, gathers bool
	periods              [layout.MaxOperands]int          // of an input that repeats as a whole, and is tiled once in its space; or 0
	spaces               [layout.MaxOperands]shares[byte] // in which any other is gathered
}

// spreadOf returns how a call's inputs are broadcast to its output.
func spreadOf(c *Call) layout.BroadcastStrides {
	var shapes [layout.MaxOperands][]int
	for i := range c.In {
		shapes[i] = c.In[i].Shape
	}
	return layout.StridesOver(c.Out[0].Shape, shapes[:len(c.In)]...)
}

func (p *chunking) plan() {
	c, n, size := p.c, p.c.Out[0].Len(), p.c.In[len(p.c.In)-1].DType.Size()
	block := gatherBlock * max(1, 4/size)
	isBroadcast := func(x Array) bool { return x.Len() != n && x.Len() != 1 }
	p.spread, p.crossesRuns = spreadOf(c), true
	for i, x := range c.In {
		run, period, ok := repetition(c.Out[0].Shape, x.Shape)
		if isBroadcast(x) && ok && run == 1 && period <= block/2 && n >= 4*block {
			p.periods[i] = period
		} else if isBroadcast(x) && p.spread.Dims[0]*size >= shortRun {
			p.crossesRuns = false
		}
	}
	if !p.crossesRuns {
		clear(p.periods[:])
		return
	}
	if slices.ContainsFunc(c.In, isBroadcast) {
		p.limit = min(p.limit, block)
	}
	for i, x := range c.In {
		switch bytes := (p.limit + p.periods[i]) * x.DType.Size(); {
		case p.periods[i] > 0:
			p.spaces[i].data = Scratch[byte](c, bytes)
			repeat(p.spaces[i].data, x.Data)
		case isBroadcast(x):
			p.spaces[i], p.gathers = workerScratch[byte](c, bytes), true
		}
	}
}

func (p *chunking) run(worker, start, end int) {
	for start < end {
		n := min(p.limit, end-start)
		if run := p.spread.Dims[0]; !p.crossesRuns {
			n = min(n, run-start%run)
		}
		var in operands
		for i := range p.c.In {
			in[i] = p.operand(i, worker, start, n)
		}
		p.kernel(worker, array.Slice(p.c.Out[0], start, start+n), in)
		start += n
	}
}

func (p *chunking) operand(i, worker, start, n int) Array {
	x := &p.c.In[i]
	switch size := x.DType.Size(); {
	case len(x.Data) == size:
		return *x
	case len(x.Data)*p.c.Out[0].DType.Size() == len(p.c.Out[0].Data)*size:
		return array.Slice(*x, start, start+n)
	case p.periods[i] > 0:
		at := start % p.periods[i]
		return Array{Spec: Spec{DType: x.DType}, Data: p.spaces[i].data[at*size:][:n*size]}
	case p.crossesRuns:
		gathered := Array{Spec: Spec{DType: x.DType}, Data: p.spaces[i].of(worker)[:n*size]}
		gatherBroadcast(&p.spread, i, gathered, *x, start)
		return gathered
	}
	at := p.spread.Offset(i, start)
	return array.Slice(*x, at, at+1+(n-1)*p.spread.Strides[i][0])
}

func gatherBroadcast(s *layout.BroadcastStrides, operand int, dst, src Array, start int) {
	switch dst.DType.Size() {
	case 1:
		layout.Gather(s, operand, dst.Data, src.Data, start)
	case 2:
		layout.Gather(s, operand, mem.Cast[uint16](dst.Data), mem.Cast[uint16](src.Data), start)
	case 4:
		layout.Gather(s, operand, mem.Cast[uint32](dst.Data), mem.Cast[uint32](src.Data), start)
	default:
		layout.Gather(s, operand, mem.Cast[uint64](dst.Data), mem.Cast[uint64](src.Data), start)
	}
}
