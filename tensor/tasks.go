package tensor

import (
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
)

// elementGrain is the elements in one CPU task of an op that takes a few steps for each.
const elementGrain = 1 << 15

// slowElementCost is the cost of an element that takes several passes, or lies in a run too short for vectors.
const slowElementCost = 24

// grainOf returns the elements in each task of a loop over n, or n if another thread would not repay its
// start. An element's cost is the bytes that it reads and writes, or as many as could be moved in its time.
func grainOf(n, cost int) int {
	const taskCost = 256 << 10 // a microsecond or two
	tasks := int(int64(n) * int64(cost) / taskCost)
	if tasks < 3 {
		return n
	}
	return ints.RoundUp(ints.CeilDiv(n, tasks&^1), 64)
}

// bytesPerElement returns the cost of reading a call's inputs and writing its output, were none broadcast.
func (c *Call) bytesPerElement() int {
	cost := c.Out[0].DType.Size()
	for i := range c.In {
		if size := c.In[i].DType.Size(); len(c.In[i].Data) > size {
			cost += size
		}
	}
	return cost
}

// shares is scratch space with a part for each worker.
type shares[T any] struct {
	data      []T
	n, stride int
}

func workerScratch[T any](c *Call, n int) shares[T] {
	stride := cpu.Apart[T](n)
	return shares[T]{mem.Cast[T](Scratch[byte](c, ((c.Threads()-1)*stride+n)*cpu.SizeOf[T]())), n, stride}
}

func (s shares[T]) of(worker int) []T { return s.data[worker*s.stride:][:s.n:s.n] }
