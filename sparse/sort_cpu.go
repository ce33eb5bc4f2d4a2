package sparse

import (
	"math/bits"
	"sync/atomic"

	"github.com/kiln/kiln/tensor"
)

// sortSites fills order with the rows of sites in ascending order, ties by row,
// and reports whether any site repeats. b is their box.
func sortSites(c *tensor.Call, sites []site, b box, order []int32) (repeats bool) {
	rowBits := bits.Len(uint(len(sites) - 1))
	var shifts [4]uint
	keyBits := rowBits
	for axis := 3; axis >= 0; axis-- {
		shifts[axis] = uint(keyBits) & 63 // an axis of no bits may start at 64
		keyBits += b.bits(axis)
	}
	if keyBits > 64 {
		ascending(sites, order)
		for i := 1; i < len(order); i++ {
			repeats = repeats || sites[order[i]] == sites[order[i-1]]
		}
		return repeats
	}

	// A key is a site, counted from the box's corner, above its row.
	keys := tensor.Scratch[uint64](c, len(sites))
	c.ParallelFor(len(sites), siteGrain, func(_, start, end int) {
		corner, shifts := b[0], shifts
		for i := start; i < end; i++ {
			s := &sites[i]
			keys[i] = uint64(uint32(s[0]-corner[0]))<<(shifts[0]&63) | uint64(uint32(s[1]-corner[1]))<<(shifts[1]&63) |
				uint64(uint32(s[2]-corner[2]))<<(shifts[2]&63) | uint64(uint32(s[3]-corner[3]))<<(shifts[3]&63) | uint64(i)
		}
	})
	return sortRows(c, keys, rowBits, keyBits, order)
}

// sortRows sorts keys whose low rowBits are their own index, writes those
// indices to order, and reports whether any two keys are equal above them.
func sortRows(c *tensor.Call, keys []uint64, rowBits, keyBits int, order []int32) bool {
	keys = radixSort(c, keys, rowBits, keyBits)
	var repeats atomic.Bool
	c.ParallelFor(len(keys), siteGrain, func(_, start, end int) {
		mask := uint64(1)<<rowBits - 1
		for i := start; i < end; i++ {
			order[i] = int32(keys[i] & mask)
			if i > 0 && keys[i]^keys[i-1] <= mask && !repeats.Load() {
				repeats.Store(true)
			}
		}
	})
	return repeats.Load()
}

// maxDigitBits keeps the cache lines that a pass writes to within the L1 cache.
const maxDigitBits = 9

// radixSort sorts keys stably by their bits from low up to high, and returns
// either keys or scratch space.
func radixSort(c *tensor.Call, keys []uint64, low, high int) []uint64 {
	if isAscending(keys) {
		return keys
	}
	const digits = 1 << maxDigitBits
	spare := tensor.Scratch[uint64](c, len(keys))
	part := max(siteGrain, ceilDiv(len(keys), c.Threads()))
	counts := tensor.Scratch[int32](c, digits*ceilDiv(len(keys), part))
	for shift := low; shift < high; shift += maxDigitBits {
		src, dst, shift := keys, spare, uint(shift)&63
		c.ParallelFor(len(src), part, func(_, start, end int) {
			count := (*[digits]int32)(counts[start/part*digits:])
			clear(count[:])
			for _, key := range src[start:end] {
				count[key>>shift%digits]++
			}
		})
		var total int32
		for digit := range digits {
			for at := digit; at < len(counts); at += digits {
				counts[at], total = total, total+counts[at]
			}
		}
		c.ParallelFor(len(src), part, func(_, start, end int) {
			next := (*[digits]int32)(counts[start/part*digits:])
			for _, key := range src[start:end] {
				digit := key >> shift % digits
				dst[next[digit]] = key
				next[digit]++
			}
		})
		keys, spare = dst, src
	}
	return keys
}

func isAscending(keys []uint64) bool {
	for i := 1; i < len(keys); i++ {
		if keys[i] < keys[i-1] {
			return false
		}
	}
	return true
}
