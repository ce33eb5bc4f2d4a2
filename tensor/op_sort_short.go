package tensor

import "github.com/kiln/kiln/internal/mem"

const (
	shortSort      = 16   // the longest line in which each element's place is found by counting
	shortSortBlock = 1024 // the elements of such lines that are ranked at a time
)

var shortSorts = [...]func(*Call, sorting){1: sortShort[uint8], 2: sortShort[uint16], 4: sortShort[uint32], 8: sortShort[uint64]}

// sortShort is sortOnCPU for short lines, of which a block holds all that are interleaved.
func sortShort[T uint8 | uint16 | uint32 | uint64](c *Call, s sorting) {
	slab := s.n * s.inner
	share := min(shortSortBlock/slab, s.outer) * slab
	if s.outer*slab <= elementGrain/8 { // so little that it must not allocate
		sortSlabs[T](c, s, mem.Cast[ranked](Scratch[uint64](c, 2*share)), 0, s.outer)
		return
	}
	space := workerScratch[ranked](c, share)
	c.ParallelFor(s.outer, elementGrain/8/slab, func(worker, start, end int) { sortSlabs[T](c, s, space.of(worker), start, end) })
}

func sortSlabs[T uint8 | uint16 | uint32 | uint64](c *Call, s sorting, space []ranked, start, end int) {
	x, indices := mem.Cast[T](c.In[0].Data), mem.Cast[int32](c.Out[len(c.Out)-1].Data)
	var values []T
	if len(c.Out) > 1 {
		values = mem.Cast[T](c.Out[0].Data)
	}
	slab, flat := s.n*s.inner, s
	flat.inner = 1
	var items []ranked
	for outer := start; outer < end; outer++ {
		if len(items) == 0 {
			items = space[:min(len(space), (end-outer)*slab)]
			rankBits(&flat, items, x[outer*slab:], c.In[0].DType, 0)
		}
		for col := range s.inner {
			order := shortOrder(items[col:], s.n, s.inner)
			for to, last := outer*s.k*s.inner+col, (outer+1)*s.k*s.inner; to < last; to, order = to+s.inner, order>>4 {
				indices[to] = int32(order % shortSort)
				if values != nil {
					values[to] = x[outer*slab+int(order%shortSort)*s.inner+col]
				}
			}
		}
		items = items[slab:]
	}
}

// shortOrder returns the indices of n items that are a stride apart, in order and in four bits each.
// It compares each pair once, with no branch.
func shortOrder(items []ranked, n, stride int) (order uint64) {
	var keys, places [shortSort]uint64
	for i := range n {
		key, place := items[i*stride].key, uint64(i)
		for j, other := range keys[:i] {
			behind := uint64(truth(key < other))
			places[j] += behind
			place -= behind
		}
		keys[i], places[i] = key, place
	}
	for i, place := range places[:n] {
		order |= uint64(i) << (4 * place % 64)
	}
	return order
}
