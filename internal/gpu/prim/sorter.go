package prim

import (
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/kernel"
)

// Queue is where an algorithm of several launches gets its memory and sends its
// work. B is the caller's type of buffer.
type Queue[B any] struct {
	Words  func(n int) B // scratch space for n 32-bit words
	Launch func(k *kernel.Kernel, groups int, args ...any)
}

// QueueOn returns the queue of a tensor.GPUCall.
func QueueOn[B any](c interface {
	Scratch(array.DType, ...int) B
	Launch(*kernel.Kernel, int, ...any)
}) Queue[B] {
	return Queue[B]{Words: func(n int) B { return c.Scratch(array.Uint32, n) }, Launch: c.Launch}
}

// SorterKernels lists what Scan and a Sorter launch, followed by others.
func SorterKernels(others ...*kernel.Kernel) []*kernel.Kernel {
	return append([]*kernel.Kernel{scanBlocks, addBlockTotals, countUp, countDigits, scatterDigits}, others...)
}

// Scan replaces each of n > 0 words by the sum of those before it, and returns
// a buffer that holds the sum of them all.
func (q Queue[B]) Scan(values B, n int) B {
	blocks := ints.CeilDiv(n, scanBlock)
	totals := q.Words(blocks)
	q.Launch(scanBlocks, blocks, values, totals, n)
	if blocks == 1 {
		return totals
	}
	sum := q.Scan(totals, blocks)
	q.Launch(addBlockTotals, blocks, values, totals, n)
	return sum
}

// Sorter is a stable radix sort of rows by one 32-bit key after another, the
// least significant first.
type Sorter[B any] struct {
	// Rows is the order so far. The caller fills Keys, in that order, before each Sort.
	Keys, Rows B

	queue                        Queue[B]
	n, rounds, blocks            int
	spareKeys, spareRows, counts B
}

// NewSorter starts with the rows 0 to n-1, for n > 0. Once it has sorted by
// keys of the given numbers of bits, Rows is result.
func (q Queue[B]) NewSorter(result B, n int, widths ...int) *Sorter[B] {
	s := q.NewEmptySorter(result, n, widths...)
	q.Launch(countUp, ints.CeilDiv(n, GroupSize), s.Rows, n)
	return s
}

// NewEmptySorter is NewSorter for a caller that fills Rows with its first Keys.
func (q Queue[B]) NewEmptySorter(result B, n int, widths ...int) *Sorter[B] {
	const enoughBlocks = 128
	s := &Sorter[B]{queue: q, n: n, Rows: result, rounds: min(ints.CeilDiv(n, enoughBlocks*GroupSize), mostRounds)}
	s.blocks = ints.CeilDiv(n, s.rounds*GroupSize)
	if len(widths) > 0 {
		s.Keys, s.spareKeys, s.spareRows, s.counts = q.Words(n), q.Words(n), q.Words(n), q.Words(max(1, s.tables(32))*s.blocks<<digitBits)
	}
	for _, width := range widths {
		for range ints.CeilDiv(width, digitBits) {
			s.swap()
		}
	}
	return s
}

func (s *Sorter[B]) swap() {
	s.Keys, s.spareKeys, s.Rows, s.spareRows = s.spareKeys, s.Keys, s.spareRows, s.Rows
}

// tables returns the Tables of passArgs. With them a pass is one launch, but its work grows as the square of the blocks.
func (s *Sorter[B]) tables(width int) int {
	const mostBlocks = 256
	if s.blocks > mostBlocks {
		return 0
	}
	return ints.CeilDiv(width, digitBits)
}

// Sort orders Keys and Rows by keys that have so many bits.
func (s *Sorter[B]) Sort(width int) {
	for i := range ints.CeilDiv(width, digitBits) {
		args := passArgs[B, int]{Counts: s.counts, Keys: s.Keys, N: s.n, Shift: i * digitBits, Rounds: s.rounds, Tables: s.tables(width), Table: i}
		if i == 0 || args.Tables == 0 {
			s.queue.Launch(countDigits, s.blocks, args)
		}
		if args.Tables == 0 {
			s.queue.Scan(s.counts, s.blocks<<digitBits)
		}
		s.queue.Launch(scatterDigits, s.blocks, args, s.Rows, s.spareKeys, s.spareRows)
		s.swap()
	}
}
