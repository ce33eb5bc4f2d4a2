package rns

import (
	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/tensor"
)

// taskWords is the words that repay a task.
const taskWords = 1 << 12

// eachRow calls body for so many rows of n words, on the session's threads.
func (b basis) eachRow(c *tensor.Call, rows int, body func(worker, row int)) {
	c.ParallelFor(rows, taskWords/b.n, func(worker, start, end int) {
		for row := start; row < end; row++ {
			body(worker, row)
		}
	})
}

// eachPart is eachRow for work that can be cut anywhere in a row. Where rows are
// too few for the threads, it cuts them into parts, each a power of two of whole blocks.
func (b basis) eachPart(c *tensor.Call, rows int, body func(worker, row, start, end int)) {
	size := b.n
	for c.Threads() > 1 && size > taskWords && rows*(b.n/size) < par.TasksPerThread*c.Threads() {
		size /= 2
	}
	parts := b.n / size
	b.eachRow(c, rows*parts, func(worker, i int) { body(worker, i/parts, i%parts*size, (i%parts+1)*size) })
}

// pipeline is work on rows that pass through a transform. A row has heads, which each
// need a whole polynomial, then blocks, and then tails, which again need it whole.
//
// As a rule one task takes a row through all three, while it is in cache. Where that
// would leave threads idle, each of the three is a loop of its own.
type pipeline struct {
	rows         int
	limb         func(row int) *ntt.Limb
	heads, tails int
	head, tail   func(r pipelineRow, i int)
	block        func(r pipelineRow, start, end int)
	// convert, unless it is nil, makes the input of head i from so many shares, and can be cut anywhere.
	convert func(r pipelineRow, i, start, end int)
	shares  int
}

// pipelineRow is a row, and who works on it.
type pipelineRow struct {
	*ntt.Limb
	row, worker int
	slot        int // indexes scratch space that lasts from the row's heads to its tails
}

// staged reports whether whole rows would keep the threads busy for less than three quarters of the time.
func (b basis) staged(c *tensor.Call, rows int) bool {
	return c.Threads() > 2 && b.n >= taskWords && 4*rows < 3*ints.RoundUp(rows, c.Threads())
}

const (
	groupRows  = 8
	partWords  = 512
	cacheWords = 1 << 16 // half of a second-level cache
)

// group returns how many rows are converted together, a part at a time, or 0 if the shares stay in cache anyway.
func (b basis) group(c *tensor.Call, shares int) int {
	if shares < 4 || shares*b.n <= cacheWords {
		return 0
	}
	return ints.RoundUp(groupRows, c.Threads())
}

// slots returns how many slots a pipeline of so many rows and shares uses.
func (b basis) slots(c *tensor.Call, rows, shares int) int {
	if group := b.group(c, shares); group > 0 {
		return min(rows, group)
	}
	if b.staged(c, rows) {
		return rows
	}
	return min(rows, c.Threads())
}

func (b basis) runPipeline(c *tensor.Call, p pipeline) {
	group := b.group(c, p.shares)
	if group == 0 {
		b.runRows(c, p, 0, p.rows, false)
		return
	}
	tables := make([]*ntt.Limb, group)
	for first := 0; first < p.rows; first += group {
		rows := min(group, p.rows-first)
		for slot := range rows {
			tables[slot] = p.limb(first + slot)
		}
		c.ParallelFor(p.heads*b.n/partWords, taskWords/partWords, func(worker, from, to int) {
			for part := from; part < to; part++ {
				i, start := part*partWords/b.n, part*partWords%b.n
				for slot, l := range tables[:rows] {
					p.convert(pipelineRow{l, first + slot, worker, slot}, i, start, start+partWords)
				}
			}
		})
		b.runRows(c, p, first, rows, true)
	}
}

// runRows takes so many rows through a pipeline. If they have been converted, each has a slot of its own.
func (b basis) runRows(c *tensor.Call, p pipeline, first, rows int, converted bool) {
	head := func(r pipelineRow, i int) {
		if p.convert != nil && !converted {
			p.convert(r, i, 0, b.n)
		}
		p.head(r, i)
	}
	blocks := func(r pipelineRow, start, end int) {
		for size := r.Block(); start < end; start += size {
			p.block(r, start, start+size)
		}
	}
	at := func(worker, slot int) pipelineRow {
		return pipelineRow{p.limb(first + slot), first + slot, worker, slot}
	}
	if !b.staged(c, rows) {
		b.eachRow(c, rows, func(worker, row int) {
			r := at(worker, row)
			if !converted {
				r.slot = worker
			}
			for i := range p.heads {
				head(r, i)
			}
			blocks(r, 0, b.n)
			for i := range p.tails {
				p.tail(r, i)
			}
		})
		return
	}
	b.eachRow(c, rows*p.heads, func(worker, i int) { head(at(worker, i/p.heads), i%p.heads) })
	parts := b.n / ntt.MaxBlock
	c.ParallelFor(rows*parts, 1, func(worker, i, _ int) {
		blocks(at(worker, i/parts), i%parts*ntt.MaxBlock, (i%parts+1)*ntt.MaxBlock)
	})
	b.eachRow(c, rows*p.tails, func(worker, i int) { p.tail(at(worker, i/p.tails), i%p.tails) })
}

// invert takes so many rows through an inverse transform, which multiplies by a scale.
func (b basis) invert(c *tensor.Call, rows int, of func(row int) (l *ntt.Limb, dst, src []uint64, scale uint64)) {
	b.runPipeline(c, pipeline{
		rows: rows,
		limb: func(row int) *ntt.Limb {
			l, _, _, _ := of(row)
			return l
		},
		block: func(r pipelineRow, start, _ int) {
			_, dst, src, _ := of(r.row)
			r.BeginInverse(dst, src, start)
		},
		tails: 1,
		tail: func(r pipelineRow, _ int) {
			_, dst, _, w := of(r.row)
			scale := r.NewScale(w)
			r.FinishInverse(dst, &scale)
		},
	})
}
