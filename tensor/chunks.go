package tensor

import (
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/layout"
	"github.com/kiln/kiln/internal/mem"
)

const (
	// elementGrain is the elements in one CPU task of an elementwise op.
	elementGrain = 1 << 15
	// Runs shorter than shortRun are gathered into blocks of gatherBlock elements.
	shortRun    = 128
	gatherBlock = 2048
)

// operands is each input's share of a chunk of the output.
type operands [layout.MaxOperands]Array

// asOneChunk returns the inputs of a call that is so small that planning it would cost more, unless one is broadcast.
func asOneChunk(c *Call, limit int) (in operands, ok bool) {
	n := c.Out[0].Len()
	for i, x := range c.In {
		if size := x.DType.Size(); len(x.Data) != n*size && len(x.Data) != size {
			return in, false
		}
		in[i] = x
	}
	return in, n <= limit
}

// eachChunk runs a kernel, in parallel, over chunks of the output that the inputs broadcast to, of
// at most limit elements. An input that repeats one element along a chunk may come as that element.
func eachChunk(c *Call, limit int, kernel func(worker int, y Array, in operands)) {
	if in, ok := asOneChunk(c, limit); ok {
		kernel(0, c.Out[0], in)
		return
	}
	p := &chunking{c: c, kernel: kernel, limit: limit}
	p.plan()
	if n := c.Out[0].Len(); n <= elementGrain {
		p.run(0, 0, n)
	} else {
		c.ParallelFor(n, elementGrain, p.run)
	}
}

// chunking is the plan of eachChunk.
type chunking struct {
	c      *Call
	kernel func(worker int, y Array, in operands)
	limit  int
	spread layout.BroadcastStrides

	crossesRuns bool
	periods     [layout.MaxOperands]int // of an input that repeats as a whole, and is tiled once in its space; or 0
	spaces      operands                // in which any other is gathered, by worker
}

func (p *chunking) plan() {
	c, n := p.c, p.c.Out[0].Len()
	var shapes [layout.MaxOperands][]int
	for i, x := range c.In {
		shapes[i] = x.Shape
	}
	p.spread = layout.StridesOver(c.Out[0].Shape, shapes[:len(c.In)]...)
	isBroadcast := func(x Array) bool { return x.Len() != n && x.Len() != 1 }
	p.crossesRuns = true
	for i, x := range c.In {
		run, period, ok := repetition(c.Out[0].Shape, x.Shape)
		if isBroadcast(x) && ok && run == 1 && period <= gatherBlock/2 && n >= 4*gatherBlock {
			p.periods[i] = period
		} else if isBroadcast(x) && p.spread.Dims[0] >= shortRun {
			p.crossesRuns = false
		}
	}
	if !p.crossesRuns {
		clear(p.periods[:])
		return
	}
	if slices.ContainsFunc(c.In, isBroadcast) {
		p.limit = min(p.limit, gatherBlock, n)
	}
	for i, x := range c.In {
		if !isBroadcast(x) {
			continue
		}
		length := p.limit + p.periods[i]
		if p.periods[i] == 0 && n > elementGrain {
			length *= c.Threads()
		}
		p.spaces[i] = Array{Spec: Spec{DType: x.DType}, Data: Scratch[byte](c, length*x.DType.Size())}
		if p.periods[i] > 0 {
			repeat(p.spaces[i].Data, x.Data)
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
		return array.Slice(p.spaces[i], at, at+n)
	case p.crossesRuns:
		gathered := array.Slice(p.spaces[i], worker*p.limit, worker*p.limit+n)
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
