package tensor

import (
	"cmp"
	"math"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/cpu/vec"
	"github.com/kiln/kiln/internal/formula"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
)

// ranked is an element of a line: a key that ascends as it does, and its index. A narrow type's key has the top bits.
type ranked struct{ key, index uint64 }

func (a ranked) compare(b ranked) int {
	return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.index, b.index))
}

// sortOnCPU writes the indices to the last output, and the values to any before it.
func sortOnCPU(c *Call) error {
	x, s := c.In[0], sortingOf(c.Attrs, c.In[0].Shape)
	if s.k == 1 && s.descending {
		greatestOnCPU(c, s.axisView)
		return nil
	}
	lines, grain := s.outer*s.inner, max(1, elementGrain/8/s.n)
	if x.DType.Size() == 1 && s.k == s.n && s.n >= 256 && len(c.Out) == 1 {
		c.ParallelFor(lines, grain, func(_, start, end int) {
			for line := start; line < end; line++ {
				s.count(Elements[int32](c.Out[0]), x, line)
			}
		})
		return nil
	}
	if 2*min(c.Threads(), s.n/sortPart) > 3*lines {
		space := mem.Cast[ranked](Scratch[uint64](c, 4*s.n))
		for line := range lines {
			argSortLongLine(c, s, line, space)
		}
		return nil
	}
	if s.n <= shortSort && s.n*s.inner <= shortSortBlock {
		shortSorts[x.DType.Size()](c, s)
		return nil
	}
	share := s.room(s.n)
	space := mem.Cast[ranked](Scratch[uint64](c, 4*share*min(c.Threads(), ints.CeilDiv(lines, grain))))
	c.ParallelFor(lines, grain, func(worker, start, end int) {
		items, spare := space[2*worker*share:][:share], space[(2*worker+1)*share:][:share]
		for line := start; line < end; line++ {
			s.write(c, s.least(c.tier(), items, spare, x, line, 0, s.n), line, 0)
		}
	})
	return nil
}

// greatestOnCPU is sortOnCPU for the one greatest element.
func greatestOnCPU(c *Call, s axisView) {
	reduction{fold: formula.Maximum, index: true}.run(c)
	if len(c.Out) > 1 {
		gathers[c.In[0].DType.Size()](c, selection{s, 1, true}, asInt64s(c, c.Out[1]))
	}
}

// count is a counting sort of a whole line of bytes.
func (s *sorting) count(indices []int32, x Array, line int) {
	var next [256]int
	flip, first, stride := byte(truth(array.IsSigned(x.DType)))<<7^-byte(truth(s.descending)), s.start(line), s.inner
	values := x.Data[first : first+(s.n-1)*stride+1]
	for at := 0; at < len(values); at += stride {
		next[values[at]] += stride
	}
	for key := range next {
		value := byte(key) ^ flip
		next[value], first = first, first+next[value]
	}
	for i, at := int32(0), 0; at < len(values); i, at = i+1, at+stride {
		indices[next[values[at]]] = i
		next[values[at]] += stride
	}
}

// sortBlock is the elements that are ranked at a time, in a search for a few.
const sortBlock = 128

// room returns the items that least needs for n elements.
func (s *sorting) room(n int) int { return min(n, 2*s.k+sortBlock) }

// least returns in order the k least of the elements of a line from first up to end. It
// passes over those that are behind the k'th of the elements before them.
func (s *sorting) least(tier cpu.Tier, items, spare []ranked, x Array, line, first, end int) []ranked {
	const few = 12 // that are kept in order as they come
	at, k, size := s.start(line), min(s.k, end-first), x.DType.Size()
	kept := min(end-first, max(k, few))
	if k > few {
		kept = min(end-first, 2*k)
	}
	s.rank(items[:kept], x, at, first)
	sortRanked(items[:kept], spare, size)
	first, kept = first+kept, k
	for block := min(sortBlock, len(spare)); first < end; first += block {
		limit, n := items[k-1], min(block, end-first)
		if s.inner == 1 && !s.mayBeat(tier, x, at+first, n, at+int(limit.index)) {
			continue
		}
		s.rank(spare[:n], x, at, first)
		if k <= few {
			insertRanked(items[:k], spare[:n])
			continue
		}
		for _, item := range spare[:n] {
			items[kept] = item
			kept += int(truth(item.key < limit.key))
		}
		if kept >= 2*k {
			sortRanked(items[:kept], spare, size)
			kept = k
		}
	}
	if kept > k {
		sortRanked(items[:kept], spare, size)
	}
	return items[:k]
}

// mayBeat reports false only if none of n consecutive elements comes before another.
func (s *sorting) mayBeat(tier cpu.Tier, x Array, at, n, other int) bool {
	switch {
	case !s.descending:
		return true
	case x.DType == Float32:
		return !(vec.For[float32](tier).Max(mem.Cast[float32](x.Data)[at:][:n]) <= mem.Cast[float32](x.Data)[other])
	case x.DType == Float64:
		return !(vec.For[float64](tier).Max(mem.Cast[float64](x.Data)[at:][:n]) <= mem.Cast[float64](x.Data)[other])
	}
	return true
}

// rank fills items from the line of x that starts at an element, from its element first on.
func (s *sorting) rank(items []ranked, x Array, at, first int) {
	switch at += first * s.inner; x.DType.Size() {
	case 1:
		rankBits(s, items, x.Data[at:], x.DType, first)
	case 2:
		rankBits(s, items, mem.Cast[uint16](x.Data)[at:], x.DType, first)
	case 4:
		rankBits(s, items, mem.Cast[uint32](x.Data)[at:], x.DType, first)
	default:
		rankBits(s, items, mem.Cast[uint64](x.Data)[at:], x.DType, first)
	}
}

// infinities has the bits of each float type's, at the top.
var infinities = [...]uint64{Float32: 0xff << 55, Float64: 0x7ff << 52, Float16: 0x1f << 58, BFloat16: 0xff << 55}

func rankBits[T uint8 | uint16 | uint32 | uint64](s *sorting, items []ranked, x []T, dtype DType, first int) {
	const sign = 1 << 63
	shift, flip, stride := 64-8*cpu.SizeOf[T](), -uint64(truth(s.descending)), s.inner
	if !dtype.IsFloat() {
		flip ^= uint64(truth(array.IsSigned(dtype))) * sign
		for j := range items {
			items[j] = ranked{uint64(x[j*stride])<<shift ^ flip, uint64(first + j)}
		}
		return
	}
	infinity := infinities[dtype]
	for j := range items {
		bits := uint64(x[j*stride]) << shift
		magnitude, negative := bits&^sign, uint64(int64(bits)>>63)
		key := sign + (magnitude ^ negative) - negative
		if magnitude > infinity {
			key = math.MaxUint64
		}
		items[j] = ranked{key ^ flip, uint64(first + j)}
	}
}

// write puts the items in a line of the outputs, starting at its element first.
func (s *sorting) write(c *Call, items []ranked, line, first int) {
	to := (line/s.inner*s.k+first)*s.inner + line%s.inner
	indices := mem.Cast[int32](c.Out[len(c.Out)-1].Data)[to:]
	for j, item := range items {
		indices[j*s.inner] = int32(item.index)
	}
	if len(c.Out) > 1 {
		size := c.In[0].DType.Size()
		rankedCopies[size](c.Out[0].Data[to*size:], c.In[0].Data[s.start(line)*size:], items, s.inner)
	}
}

var rankedCopies = [...]func(dst, src []byte, items []ranked, stride int){1: copyRanked[uint8], 2: copyRanked[uint16], 4: copyRanked[uint32], 8: copyRanked[uint64]}

func copyRanked[T any](dst, src []byte, items []ranked, stride int) {
	y, x := mem.Cast[T](dst), mem.Cast[T](src)
	for j, item := range items {
		y[j*stride] = x[int(item.index)*stride]
	}
}

// insertRanked keeps in best, which is in order, the least of it and of some later items.
func insertRanked(best, items []ranked) {
	last := len(best) - 1
	for _, item := range items {
		if item.key >= best[last].key {
			continue
		}
		at := last
		for ; at > 0 && item.key < best[at-1].key; at-- {
			best[at] = best[at-1]
		}
		best[at] = item
	}
}

// sortRanked sorts by key, and keeps the order of equal ones. The keys differ in their top bytes only.
func sortRanked(items, spare []ranked, bytes int) {
	spare = spare[:len(items)]
	switch half := len(items) / 2; {
	case len(items) <= 12: // each item's place is the number of those before it, which takes no branch
		for i, item := range items {
			place := 0
			for _, other := range items[:i] {
				place += int(truth(other.key <= item.key))
			}
			for _, other := range items[i+1:] {
				place += int(truth(other.key < item.key))
			}
			spare[place] = item
		}
		copy(items, spare)
	case len(items) < 32*bytes:
		sortRanked(items[:half], spare, bytes)
		sortRanked(items[half:], spare, bytes)
		copy(spare, items)
		i, j := 0, half
		for i < half && j < len(items) {
			second := int(truth(spare[j].key < spare[i].key))
			items[i+j-half] = spare[i+(j-i)*second]
			i, j = i+1-second, j+second
		}
		copy(items[i+j-half:], spare[i:half])
	default:
		radixSort(items, spare, bytes)
	}
}

func radixSort(items, spare []ranked, bytes int) {
	from, to := items, spare
	for shift := 64 - 8*bytes; shift < 64; shift += 8 {
		var next [256]uint32
		for _, item := range from {
			next[byte(item.key>>shift)]++
		}
		if int(next[byte(from[0].key>>shift)]) == len(from) {
			continue
		}
		total := uint32(0)
		for digit, count := range next {
			next[digit], total = total, total+count
		}
		for _, item := range from {
			to[next[byte(item.key>>shift)]] = item
			next[byte(item.key>>shift)]++
		}
		from, to = to, from
	}
	if &from[0] != &items[0] {
		copy(items, from)
	}
}
