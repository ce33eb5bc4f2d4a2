package nearest

import (
	"iter"
	"math/bits"
)

// Subset is the rows that a search may return.
type Subset struct {
	Rows    []int32 // ascending
	members bitset
}

// NewSubset returns a subset of n rows, which may be given in any order and more than once.
func NewSubset(n int, rows iter.Seq[int32]) *Subset {
	s, size := &Subset{members: *newBitset(n)}, 0
	for row := range rows {
		size += s.members.add(row)
	}
	s.Rows = make([]int32, 0, size)
	for at, word := range s.members {
		for ; word != 0; word &= word - 1 {
			s.Rows = append(s.Rows, int32(64*at+bits.TrailingZeros64(word)))
		}
	}
	return s
}

// has is true for every row if the subset is nil.
func (s *Subset) has(row int32) bool { return s == nil || s.members.has(row) }
