package cpu

// outerTile adds the outer products of gathered rows to strips of c.
type outerTile[T Float] struct {
	height int
	run    func(c, a, b []T, from, to []int32, strips, pairs, cStride, aStride, bStride int)
}

// ConvGradient is the gradient of a [Conv] by its weights, cut into tasks:
//
//	W[n] = Σ_p X[Table[n][p]]ᵀ·Grad[Order[p]]
//
// The positions p are cut into parts by the shapes alone, and a task sums some
// offsets of one part in order, so the bits do not depend on the threads.
type ConvGradient[T Float] struct {
	Kernels          *Kernels[T]
	Offsets, In, Out int // none is 0
	X                []T // [rows, In]
	Grad             []T // [len(Order), Stride()]
	Table, Order     []int32

	// These must hold what Plan asks for: Partial once, and Lists for each thread.
	Partial []T
	Lists   []int32

	block, parts, groups int
}

const (
	outerPairs    = 96      // in one call of a kernel, whose rows stay in L1
	outerElements = 1 << 17 // in the rows of a block, which stay in L2
	outerPartial  = 1 << 22 // the most elements that are worth summing afterwards
	outerTasks    = 32
)

// Stride returns the length to which the rows of Grad must be padded.
func (c *ConvGradient[T]) Stride() int { return c.Kernels.roundUp(c.Out) }

// Plan returns the number of tasks, and the lengths of Partial and of each thread's Lists.
func (c *ConvGradient[T]) Plan() (tasks, partial, lists int) {
	size := c.Offsets * c.In * c.Stride()
	c.block = ceilDiv(min(max(outerElements/(c.In+c.Out), 512), 2048), maxLanes) * maxLanes
	c.parts = max(1, min(ceilDiv(len(c.Order), c.block), outerPartial/size, outerTasks))
	c.groups = min(c.Offsets, ceilDiv(outerTasks, c.parts))
	return c.parts * c.groups, c.parts * size, 2 * (c.block + slack)
}

// RunTask sums one group of offsets over one part.
func (c *ConvGradient[T]) RunTask(worker, task int) {
	part, group, size := task/c.groups, task%c.groups, c.In*c.Stride()
	sums, lists := c.Partial[part*c.Offsets*size:], c.Lists[worker*2*(c.block+slack):]
	from, to := take(&lists, c.block+slack), take(&lists, c.block+slack)
	for n := group; n < c.Offsets; n += c.groups {
		clear(sums[n*size:][:size])
	}
	_ = c.Grad[:len(c.Order)*c.Stride()]
	for first := part * c.block; first < len(c.Order); first += c.parts * c.block {
		order := c.Order[first:min(first+c.block, len(c.Order))]
		list := func(n int) (pairs int) {
			table := c.Table[n*len(c.Order)+first:][:len(order)]
			return c.Kernels.tier.listPresent(from, to, table, 4*c.groups*len(c.Order), uint32(len(c.X)/c.In))
		}
		// Rows arrive sooner all at once than when a kernel needs each. The middle
		// offset of a submanifold map reads nearly all that the others do.
		if fetch := c.Kernels.training.fetch; fetch != nil {
			fetch(c.X, from, list(c.Offsets/2), c.In*sizeOf[T]())
			fetch(c.Grad, order, len(order), c.Stride()*sizeOf[T]())
		}
		for n := group; n < c.Offsets; n += c.groups {
			pairs := list(n)
			for i, p := range to[:pairs] {
				to[i] = order[p]
			}
			for calls := ceilDiv(pairs, outerPairs); calls > 0; calls-- {
				start := pairs - pairs/calls
				c.addProducts(sums[n*size:][:size], from[start:pairs], to[start:pairs])
				pairs = start
			}
		}
	}
}

// addProducts adds X[from[i]]ᵀ·Grad[to[i]] to sums for each i. Both lists
// have slack after them, from which the kernels prefetch.
func (c *ConvGradient[T]) addProducts(sums []T, from, to []int32) {
	k, stride, size := c.Kernels, c.Stride(), sizeOf[T]()
	if k.training.outer == nil {
		for p, row := range from {
			grad := c.Grad[int(to[p])*stride:][:stride]
			for i, x := range c.X[int(row)*c.In:][:c.In] {
				line := sums[i*stride:][:len(grad)]
				for j, g := range grad {
					line[j] += x * g
				}
			}
		}
		return
	}
	for j := 0; j < stride; j += k.panelWidth() {
		i := 0
		for _, t := range k.training.outer[k.vectors(min(k.panelWidth(), stride-j))-1] {
			if strips := (c.In - i) / t.height; strips > 0 {
				t.run(sums[i*stride+j:], c.X[i:], c.Grad[j:], from, to, strips, len(from), stride*size, c.In*size, stride*size)
				i += strips * t.height
			}
		}
	}
}

// Finish adds up the parts of some rows of w, which is [Offsets·In, Out], after every task has run.
func (c *ConvGradient[T]) Finish(w []T, start, end int) {
	stride := c.Stride()
	sums := c.Partial[start*stride : end*stride]
	for part := 1; part < c.parts; part++ {
		c.Kernels.Add(sums, sums, c.Partial[(part*c.Offsets*c.In+start)*stride:])
	}
	copyRows(Matrix[T]{w[start*c.Out:], c.Out}, Matrix[T]{sums, stride}, end-start, c.Out)
}
