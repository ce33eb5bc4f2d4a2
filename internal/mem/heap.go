// Package mem manages host memory: aligned blocks, their reuse, and a limit
// that is checked before Go is asked for them.
package mem

import (
	"fmt"
	"math/bits"
	"runtime"
	"slices"
	"sync"
	"weak"

	"github.com/kiln/kiln/internal/fault"
)

// SizeClass rounds a size up to one of eight steps per power of two, so that
// similar sizes can share a block. The result is a multiple of 256.
func SizeClass(n int) int {
	step := max(256, 1<<bits.Len(uint(max(n, 1)-1))>>4)
	return max(256, (n+step-1)&^(step-1))
}

// Heap hands out blocks and takes them back for reuse. It holds nearly all free blocks
// weakly, so the collector takes what a program stops asking for; and a block
// that is dropped without Free stops counting once it has been collected.
type Heap struct {
	limit int64

	mu      sync.Mutex
	inUse   int64 // bytes asked for, in blocks that are out
	held    int64 // bytes in all blocks that were alive at the last sweep
	entries []*entry
	spares  []weak.Pointer[Spare]
	sweepAt int
	free    map[int][]*entry               // by size class
	small   [largestSmall/256 + 1][]*Block // a few of each class, which spares a tiny op the map and the weak pointer
}

// A heap holds on to keptSmall free blocks of each class up to largestSmall.
const largestSmall, keptSmall = 4096, 16

// Block is memory from a Heap. It must stay reachable while Data is in use.
type Block struct {
	Data  []byte
	entry *entry
}

type entry struct {
	block weak.Pointer[Block]
	heap  *Heap
	class int
	size  int // bytes asked for, or 0 while the block is free
}

// NewHeap returns a heap that keeps the bytes in use within limit.
func NewHeap(limit int64) *Heap { return &Heap{limit: limit, free: map[int][]*entry{}} }

// Limit returns the most bytes that may be in use.
func (h *Heap) Limit() int64 { return h.limit }

// InUse returns the bytes in blocks that are neither freed nor collected.
func (h *Heap) InUse() int64 {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.sweep()
	return h.inUse
}

// Alloc returns a block of n > 0 bytes with any contents, on a cache line.
func (h *Heap) Alloc(n int) (*Block, error) {
	class := SizeClass(n)
	h.mu.Lock()
	for c, largest := class, h.largestFor(class); c <= largest; c = SizeClass(c + 1) {
		if b := h.reuse(n, c); b != nil {
			h.mu.Unlock()
			return b, nil
		}
	}
	err := h.reserve(n, class)
	h.mu.Unlock()
	if err != nil {
		return nil, err
	}

	e := &entry{heap: h, class: class, size: n}
	b := &Block{Data: Large(class)[:n], entry: e}
	e.block = weak.Make(b)
	h.mu.Lock()
	defer h.mu.Unlock()
	h.entries = append(h.entries, e)
	if len(h.entries) > h.sweepAt {
		h.sweep()
	}
	return b, nil
}

// Reserve counts n bytes from elsewhere as in use, until Release.
func (h *Heap) Reserve(n int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.reserve(n, n)
}

// Release undoes Reserve.
func (h *Heap) Release(n int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.inUse -= n
	h.held -= n
}

// largestFor returns the largest class that may stand in for one. A loop whose classes
// each had blocks of their own could hold so much that making them brings on a
// collection, which takes them again.
func (h *Heap) largestFor(class int) int {
	if class < 1<<16 || int64(class) > h.limit/4 || h.held > h.limit/2 {
		return class
	}
	return 2 * class
}

func (h *Heap) reuse(n, class int) *Block {
	if int64(n) > h.limit-h.inUse {
		return nil
	}
	if class <= largestSmall && len(h.small[class/256]) > 0 {
		list := h.small[class/256]
		b := list[len(list)-1]
		list[len(list)-1], h.small[class/256] = nil, list[:len(list)-1]
		return h.handOut(b, n)
	}
	for list := h.free[class]; len(list) > 0; {
		e := list[len(list)-1]
		list = list[:len(list)-1]
		h.free[class] = list
		if b := e.block.Value(); b != nil {
			return h.handOut(b, n)
		}
	}
	return nil
}

func (h *Heap) handOut(b *Block, n int) *Block {
	b.entry.size, b.Data = n, b.Data[:n]
	h.inUse += int64(n)
	return b
}

// reserve counts a new block, first collecting garbage if that could help.
func (h *Heap) reserve(n, class int) error {
	if int64(n) <= h.limit && int64(class) > h.limit-h.held {
		h.sweep()
		if int64(n) > h.limit-h.inUse {
			h.dropSpares()
		}
		if int64(class) > h.limit-h.held {
			clear(h.small[:])
			h.mu.Unlock()
			runtime.GC()
			h.mu.Lock()
			h.sweep()
		}
	}
	if int64(n) > h.limit-h.inUse {
		return fmt.Errorf("need %d bytes with %d in use, and the memory limit is %d: %w",
			n, h.inUse, h.limit, fault.ErrOutOfMemory)
	}
	h.inUse += int64(n)
	h.held += int64(class)
	return nil
}

// sweep forgets the blocks that have been collected.
func (h *Heap) sweep() {
	h.entries = slices.DeleteFunc(h.entries, func(e *entry) bool {
		if e.block.Value() != nil {
			return false
		}
		h.inUse -= int64(e.size)
		h.held -= int64(e.class)
		if e.size == 0 {
			e.size = -1
		}
		return true
	})
	for class, list := range h.free {
		h.free[class] = slices.DeleteFunc(list, func(e *entry) bool { return e.size < 0 })
		if len(h.free[class]) == 0 {
			delete(h.free, class)
		}
	}
	h.spares = slices.DeleteFunc(h.spares, func(s weak.Pointer[Spare]) bool { return s.Value().Block() == nil })
	h.sweepAt = 2*len(h.entries) + 64
}

// Free gives the block back for reuse. It is called once, and does nothing on nil.
func (b *Block) Free() {
	if b == nil {
		return
	}
	e, h := b.entry, b.entry.heap
	h.mu.Lock()
	h.inUse -= int64(e.size)
	e.size = 0
	if e.class <= largestSmall && len(h.small[e.class/256]) < keptSmall {
		h.small[e.class/256] = append(h.small[e.class/256], b)
	} else {
		h.free[e.class] = append(h.free[e.class], e)
	}
	h.mu.Unlock()
	runtime.KeepAlive(b)
}
