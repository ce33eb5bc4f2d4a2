// Package gpuntt is the data flow of a number-theoretic transform inside a GPU kernel, for any
// word and butterfly. A thread does several stages on words in its registers, and threads
// trade words through workgroup memory only between such windows.
//
// A stage is named by the bit in which its pairs' indices differ. Forward it goes from the highest
// bit down, with a twiddle for each block: in a heap, that of a block's halves are its children.
package gpuntt

import (
	"math/bits"
	"slices"

	"github.com/kiln/kiln/fhe/internal/ntt"
	"github.com/kiln/kiln/kernel"
)

const (
	windowBits = 4
	// Radix is the words of a [Tile] that a thread holds.
	Radix = 1 << windowBits
)

// Butterflies is a direction of a transform, modulo one prime.
type Butterflies[W ntt.Word] struct {
	Inverse bool
	// Mirrored says that a [Tile] gives each block the twiddle of the one as far from its level's
	// other end. That is minus the inverse of its own, so one table serves both directions.
	Mirrored bool
	// Settle, if set, takes a thread's first word after each window of a [Tile]. Going back, no other has only been added to.
	Settle func(x kernel.Int[W]) kernel.Int[W]
	// Apply takes a twiddle and its quotient.
	Apply func(x, y kernel.Int[W], twiddle []kernel.Int[W]) (kernel.Int[W], kernel.Int[W])
}

// Stages does the first levels of a transform on the 2^logSize words of a local array. Level l has 2^l blocks.
// Each runs inside when, which may skip it.
func (f Butterflies[W]) Stages(
	b *kernel.Builder, x *kernel.Array[kernel.Int[W]], logSize, levels int,
	when func(level int, body func()), twiddle func(level int, block kernel.U32) []kernel.Int[W],
) {
	for i := range levels {
		level := i
		if f.Inverse {
			level = levels - 1 - i
		}
		half := 1 << (logSize - 1 - level)
		when(level, func() {
			b.Unroll(1<<level, func(block kernel.U32) {
				w := twiddle(level, block)
				b.Unroll(half, func(j kernel.U32) {
					left := block.MulK(2 * half).Add(j)
					u, v := f.Apply(x.Load(left), x.Load(left.AddK(half)), w)
					x.Store(left, u)
					x.Store(left.AddK(half), v)
				})
			})
		})
	}
}

// window is the four bits of an index, from low up, in which a thread's words differ.
// It does the stages of the highest so many.
type window struct{ low, levels int }

// windowsOf lists them from the highest bits down.
func windowsOf(logSize int) []window {
	all := []window{{logSize - windowBits, (logSize-1)%windowBits + 1}}
	for low := logSize - all[0].levels - windowBits; low >= 0; low -= windowBits {
		all = append(all, window{low, windowBits})
	}
	return all
}

// TwiddleOrder returns the place in the heap of each twiddle of a [Tile]'s table, in which
// neighbouring threads' are together. The first is not used.
func TwiddleOrder(logSize int) []uint32 {
	order := make([]uint32, 1<<logSize)
	for _, w := range windowsOf(logSize) {
		blocks := 1 << (logSize - w.low - windowBits)
		for slot := 1; slot < 1<<w.levels; slot++ {
			level := bits.Len(uint(slot)) - 1
			for block := range blocks {
				order[slot*blocks+block] = uint32((blocks+block-1)<<level + slot)
			}
		}
	}
	return order
}

// Tile is polynomials of 2^logSize words, end to end in workgroup memory. The workgroup has
// a thread for each [Radix] words. It is padded against bank conflicts if the device has room.
type Tile[W ntt.Word] struct {
	// Own is the thread's words. Outside a transform, word j is coefficient [Tile.Coefficient](j) of its polynomial.
	Own *kernel.Array[kernel.Int[W]]
	// Length, if set, says that only so many words of the one polynomial are transformed. It is a power of two.
	Length *kernel.U32

	b       *kernel.Builder
	memory  *kernel.Array[kernel.Int[W]]
	logSize int
	padded  bool
}

// Vector returns the words in the widest access.
func Vector[W ntt.Word]() int { return 128 / ntt.Width[W]() }

// NewTile declares a tile.
func NewTile[W ntt.Word](b *kernel.Builder, word kernel.Elem[kernel.Int[W]], logSize int) *Tile[W] {
	t := &Tile[W]{Own: kernel.Local[kernel.Int[W]](b, Radix), b: b, logSize: logSize}
	size := b.GroupSize() * Radix
	padded := size + size/8 + size/16
	t.padded = padded*word.Size() <= b.SharedBytes()
	if t.padded {
		size = padded
	}
	t.memory = kernel.Shared(b, word, size)
	return t
}

// place skips a vector after each 128 bytes, and for 32-bit words also 16 after each 256. The place
// of an index is the sum of those of its bits, so a thread needs one address for each window.
func (t *Tile[W]) place(i kernel.U32) kernel.U32 {
	if !t.padded {
		return i
	}
	place := i.Add(i.DivK(8 * Vector[W]()).MulK(Vector[W]()))
	if ntt.Width[W]() == 32 {
		place = place.Add(i.DivK(256).MulK(16))
	}
	return place
}

// Load returns n words from first + more on. The two have no bit in common, and more is best a constant.
func (t *Tile[W]) Load(first, more kernel.U32, n int) []kernel.Int[W] {
	return t.memory.LoadN(t.place(first).Add(t.place(more)), n)
}

// Store sets the words that [Tile.Load] returns.
func (t *Tile[W]) Store(first, more kernel.U32, words ...kernel.Int[W]) {
	t.memory.StoreN(t.place(first).Add(t.place(more)), words)
}

// Polynomial returns which one the thread works on.
func (t *Tile[W]) Polynomial() kernel.U32 { return t.b.ThreadID().ShrK(t.logSize - windowBits) }

// Coefficient returns which of its polynomial's is word j of Own.
func (t *Tile[W]) Coefficient(j kernel.U32) kernel.U32 {
	return t.b.ThreadID().RemK(1 << (t.logSize - windowBits)).Add(j.ShlK(t.logSize - windowBits))
}

// first returns the index of the thread's first word in a window.
func (t *Tile[W]) first(w window) kernel.U32 {
	return t.b.ThreadID().ShrK(w.low).ShlK(w.low + windowBits).Add(t.b.ThreadID().RemK(1 << w.low))
}

// Put copies Own to its places in the tile, which no other thread may be reading.
func (t *Tile[W]) Put() { t.move(windowsOf(t.logSize)[0], true) }

// move copies the thread's words in a window, to the tile or from it.
func (t *Tile[W]) move(w window, toTile bool) {
	n, first := 1, t.first(w)
	if w.low == 0 {
		n = Vector[W]()
	}
	t.b.Unroll(Radix/n, func(j kernel.U32) {
		j = j.MulK(n)
		if toTile {
			t.Store(first, j.ShlK(w.low), t.Own.LoadN(j, n)...)
		} else {
			t.Own.StoreN(j, t.Load(first, j.ShlK(w.low), n))
		}
	})
}

// Twiddles loads an entry of a table in [TwiddleOrder]. In the lowest window, no other thread of the polynomial loads it.
type Twiddles[W ntt.Word] func(i kernel.U32, lowest bool) []kernel.Int[W]

// Transform goes forward from Own to the tile, which no other thread may be reading, or back from the
// tile to Own. Forward it ends with a barrier, and back it starts with one. The whole workgroup must reach it.
func (t *Tile[W]) Transform(f Butterflies[W], twiddle Twiddles[W]) {
	if f.Inverse {
		t.b.Barrier()
	}
	t.transform(f, twiddle, true)
	if !f.Inverse {
		t.b.Barrier()
	}
}

// TransformOwn is [Tile.Transform] with the values in Own too, where each thread has a run of [Radix].
// The two directions may alternate with no barrier between.
func (t *Tile[W]) TransformOwn(f Butterflies[W], twiddle Twiddles[W]) {
	t.transform(f, twiddle, false)
}

func (t *Tile[W]) transform(f Butterflies[W], twiddle Twiddles[W], valuesInTile bool) {
	windows := windowsOf(t.logSize)
	if f.Inverse {
		slices.Reverse(windows)
	}
	mirror := func(block kernel.U32, blocks int) kernel.U32 {
		if f.Mirrored {
			return t.b.U32(blocks - 1).Sub(block)
		}
		return block
	}
	for i, w := range windows {
		if i > 0 {
			t.meet(1 << max(w.low, windows[i-1].low))
		}
		t.Below(t.first(w), func() {
			if i > 0 || f.Inverse && valuesInTile {
				t.move(w, false)
			}
			blocks := 1 << (t.logSize - w.low - windowBits)
			own := mirror(t.b.ThreadID().ShrK(w.low).RemK(blocks), blocks)
			f.Stages(t.b, t.Own, windowBits, w.levels,
				func(level int, body func()) { t.Below(t.b.U32(1<<(w.low+windowBits-1-level)), body) },
				func(level int, block kernel.U32) []kernel.Int[W] {
					return twiddle(own.Add(mirror(block, 1<<level).AddK(1<<level).MulK(blocks)), w.low == 0)
				})
			if f.Settle != nil {
				t.Own.Store(t.b.U32(0), f.Settle(t.Own.Load(t.b.U32(0))))
			}
			if i < len(windows)-1 || !f.Inverse && valuesInTile {
				t.move(w, true)
			}
		})
	}
}

// Below runs body if an index is below the length.
func (t *Tile[W]) Below(i kernel.U32, body func()) {
	if t.Length == nil {
		body()
		return
	}
	t.b.If(i.Lt(*t.Length), body)
}

// meet is a barrier for each run of so many threads.
func (t *Tile[W]) meet(threads int) {
	if threads <= kernel.SubgroupSize && t.b.GroupSize()%kernel.SubgroupSize == 0 {
		t.b.SubgroupBarrier()
	} else {
		t.b.Barrier()
	}
}
