package cpu

import "github.com/kiln/kiln/internal/activation"

// Conv is a sparse convolution over a table of neighbours, cut into tasks:
//
//	Y[Order[p]] = activation(Σ_n X[Table[n][p]]·W[n] + Bias + Residual[Order[p]])
//
// A task owns a block of positions p and keeps their sums in cache. For each
// offset n it lists the neighbours that are present, and one kernel gathers,
// multiplies and accumulates them, so no work goes to absent ones. A row's sum
// runs over n in order, and its bits depend on nothing but its own neighbours.
type Conv[T Float] struct {
	Kernels    *Kernels[T]
	Offsets    int // 0 if X is empty
	In, Out    int // channels
	X          []T // [rows, In]
	W          []T // [Out, Offsets, In], or if Flat [Offsets, In, Out]
	Flat       bool
	Table      []int32 // [Offsets, len(Order)]; what is not a row of X is absent
	Order      []int32 // a permutation of Y's rows
	Bias       []T     // Out values, or none
	Residual   []T     // like Y, or none
	Activation activation.Kind
	Y          []T

	// These must hold what Plan asks for: Packed once, the others for each thread.
	Packed, Sums []T
	Lists        []int32

	block, padded int
}

// slack is the room after a list of pairs. A gather kernel reads a last strip
// and prefetches 16 pairs beyond it, and a compact kernel writes 16 too many.
const slack = maxHeight + 16

// listsPerPass is how many offsets' pairs are listed back to back, so that
// prefetching runs on from one offset into the next.
const listsPerPass = 9

// Plan chooses the blocks. It returns the number of tasks, and the lengths of
// Packed and of each thread's Sums and Lists.
func (c *Conv[T]) Plan(threads int) (tasks, packed, sums, lists int) {
	c.padded = c.Kernels.roundUp(c.Out)
	// The sums take an eighth of L2, which leaves room for the rows that they
	// read and for the weights. Wide ones may take three eighths, since every
	// block streams all the weights.
	eighth := l2Bytes() / 8 / (c.padded * sizeOf[T]())
	c.block = min(max(eighth, min(3*eighth, 384), 64), 1024)
	c.block = min(c.block, max(ceilDiv(len(c.Order), 4*threads), 64))
	c.block = ceilDiv(c.block, maxLanes) * maxLanes
	return ceilDiv(len(c.Order), c.block), c.Offsets * c.In * c.padded, (c.block + 1) * c.padded, 2 * c.listLen()
}

func (c *Conv[T]) listLen() int { return listsPerPass*c.block + slack }

// PackOffsets copies a range of W into Packed. Every offset is packed before any task runs.
func (c *Conv[T]) PackOffsets(start, end int) {
	for n := start; n < end; n++ {
		w := operand[T]{Matrix[T]{c.W[n*c.In:], c.Offsets * c.In}, true}
		if c.Flat {
			w = operand[T]{Matrix[T]{c.W[n*c.In*c.Out:], c.Out}, false}
		}
		c.Kernels.pack(c.weights(n), w, c.In, c.Out)
	}
}

func (c *Conv[T]) weights(n int) []T { return c.Packed[n*c.In*c.padded:][:c.In*c.padded] }

// RunTask computes one block of rows.
func (c *Conv[T]) RunTask(worker, task int) { c.finish(c.sumBlock(worker, task)) }

// sumBlock returns a block's sums, with a spare row at the end, and their rows in Y.
func (c *Conv[T]) sumBlock(worker, task int) (sums []T, order []int32) {
	first := task * c.block
	order = c.Order[first:min(first+c.block, len(c.Order))]
	sums = c.Sums[worker*(c.block+1)*c.padded:][:(c.block+1)*c.padded]
	lists := c.Lists[worker*2*c.listLen():]
	from, to := take(&lists, c.listLen()), take(&lists, c.listLen())
	clear(sums)

	var starts [listsPerPass + 1]int
	for base := 0; base < c.Offsets; base += listsPerPass {
		offsets := min(listsPerPass, c.Offsets-base)
		for i := range offsets {
			at, table := starts[i], c.Table[(base+i)*len(c.Order)+first:][:len(order)]
			ahead := listsPerPass * len(c.Order) // the next pass, of this task or of the next
			if base+i+listsPerPass >= c.Offsets {
				ahead = c.block - base*len(c.Order)
			}
			starts[i+1] = at + c.Kernels.tier.listPresent(from[at:], to[at:], table, 4*ahead, uint32(len(c.X)/c.In))
		}
		clear(from[starts[offsets]:][:slack])
		for i := range offsets {
			c.accumulate(sums, c.weights(base+i), from[starts[i]:], to[starts[i]:starts[i+1]])
		}
	}
	return sums, order
}

// accumulate adds X[from[i]]·w to sums[to[i]] for each i. The last strip is
// filled up with the rows that follow in from, whose products go to a spare
// row at the end of sums.
func (c *Conv[T]) accumulate(sums, w []T, from, to []int32) {
	k, size := c.Kernels, sizeOf[T]()
	_ = from[len(to)+slack-1]
	width := k.panelWidth()
	step := max(1, maxCallWork/(maxHeight*width*c.In))
	for j := 0; j < c.padded; j += width {
		cols := min(width, c.padded-j)
		set, panel := &k.tiles[k.vectors(cols)-1], w[j*c.In:][:cols*c.In]
		run := func(from, to []int32, strips int) {
			set.gather(sums[j:], c.X, panel, from, to, strips, c.In, c.padded*size, c.In*size, cols*size)
		}
		i := 0
		for left := len(to) / set.height; left > 0; left -= step {
			run(from[i:], to[i:], min(left, step))
			i += min(left, step) * set.height
		}
		if i < len(to) {
			var last [maxHeight]int32
			for r := copy(last[:], to[i:]); r < len(last); r++ {
				last[r] = int32(c.block)
			}
			run(from[i:], onStack(last[:]), 1)
		}
	}
}

// flags returns those of a scatter kernel, given the lengths of the residual and the output.
func (c *Conv[T]) flags(residual, y int) (flags int) {
	if len(c.Bias) > 0 {
		flags |= addBias
		_ = c.Bias[c.Out-1]
	}
	if residual >= y {
		flags |= accumulate
	}
	if c.Activation == activation.ReLU {
		flags |= applyReLU
	}
	return flags
}

// finish adds the bias and the residual to the sums, and writes them to Y.
func (c *Conv[T]) finish(sums []T, order []int32) {
	k, flags, y := c.Kernels, c.flags(len(c.Residual), len(c.Y)), Matrix[T]{c.Y, c.Out}
	if k.scatter != nil && c.Out == c.padded {
		for _, row := range order {
			_ = c.Y[int(row)*c.Out+c.Out-1]
		}
		k.scatter(c.Y, sums, c.Bias, c.Residual, order, len(order), c.Out, flags)
	} else {
		for p, row := range order {
			out := y.row(int(row), c.Out)
			copy(out, sums[p*c.padded:])
			if flags&addBias != 0 {
				k.Add(out, out, c.Bias)
			}
			if flags&accumulate != 0 {
				k.Add(out, out, c.Residual[int(row)*c.Out:])
			}
			if flags&applyReLU != 0 {
				k.ReLU(out, out)
			}
		}
	}
	if c.Activation == activation.Sigmoid {
		for _, row := range order {
			k.Sigmoid(y.row(int(row), c.Out), y.row(int(row), c.Out))
		}
	}
}

var counting = []int32{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16}

// listPresent lists the entries of table that are in [0, limit) in from, and
// their indices in to, and returns how many there are. It may prefetch as much
// again, ahead bytes further on.
func (t *tier) listPresent(from, to, table []int32, ahead int, limit uint32) int {
	from, to = from[:len(table)+slack], to[:len(table)+slack]
	n, done := 0, 0
	if t.compact != nil && len(table) >= maxLanes {
		done = len(table) &^ (maxLanes - 1)
		n = t.compact(from, to, table[:done], counting, ahead, limit)
	}
	for i, row := range table[done:] {
		from[n], to[n] = row, int32(done+i)
		n += int((uint64(uint32(row)) - uint64(limit)) >> 63) // a branch would be mispredicted
	}
	return n
}
