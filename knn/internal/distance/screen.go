package distance

import "unsafe"

// Quad is four rows as a screen sees them. The generator has its layout.
type Quad struct {
	Rows  [4]*byte
	Limit [4]float32 // the greatest estimate that the row wants to hear of, or -1
	AsA   [4]int32   // a pair counts only if its b's AsB is below its a's AsA
	Norm  [4]float32 // Norm, Scale and Bias are those of a Code
	Scale [4]float32
	AsB   [4]int32 // below 2¹⁶
	Bias  [4]int32
}

// MaxQuads is the most quads that one is screened against in a call.
const MaxQuads = 128

// offerBatch is how many hits are sifted at once, by the lists as those before have left them.
const offerBatch = 64

// Hits is where a screen works. The generator has its layout.
type Hits struct {
	constants [4]uint32
	end       uint32
	_         [123]uint32
	Pairs     [16*MaxQuads + 16]uint32 // AsA<<16 | AsB
	Estimates [16*MaxQuads + 16]float32
	queue     [2 * (2*offerBatch + 1)]uint64 // of Offer: keys and their rows
}

// Screen estimates a term for each row of a with each row of b, and lists those
// pairs whose estimate is within the limit of either row. It returns their number.
//
// Rows have so many bytes: at least MinColumns floats, or CodeBytes. An estimate
// is not negative, and depends on its two rows alone, in either order.
func (k *Kernels) Screen(h *Hits, t Term, bytes int, a *Quad, b []Quad) int {
	if len(b) == 0 {
		return 0
	}
	_ = h.Pairs[16*len(b)]
	const start = uint32(unsafe.Offsetof(h.Pairs))
	h.constants, h.end = [4]uint32{one, negativeZero, 0x80808080, 0x00010001}, start
	extra, last := bytes&(4*k.lanes-1), -1
	if extra > 0 {
		last = bytes - 4*k.lanes
	}
	for r, height := 0, k.lanes>>2; r < 4; r += height {
		if height == 4 || a.AsA[r]|a.AsA[r+height-1] != 0 {
			k.screens[t](&h.constants[0], &a.Rows[r], &a.Limit[r], &b[0].Rows[0], k.mask(extra>>2), len(b), bytes-extra, last, int(h.end))
		}
	}
	return int(h.end-start) >> 2
}

// CanOffer reports whether there is an Offer for lists of this width.
func (k *Kernels) CanOffer(width int) bool {
	return k != nil && k.offer != nil && width >= 2 && width <= 24
}

// Offer puts each row of the first n hits in the other's list, unless it is there
// or would come last. at gives the row of each slot.
//
// A list is width ascending keys: estimate<<32 | row<<1 | mark. New ones are
// marked. lasts has each list's last key, unmarked, and its lock in the top bit.
// Other threads may call Offer on the same lists.
func (k *Kernels) Offer(h *Hits, n int, at []int32, keys, lasts []uint64, width int) {
	for first := 0; first < n; first += offerBatch {
		k.offer(&h.Pairs[first], &at[0], &keys[0], &lasts[0], &h.queue[0], min(offerBatch, n-first), width)
	}
}
