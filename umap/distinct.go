package umap

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// hashRows returns a hash of each row's values, however they are stored: a sum of
// products, to which a zero of either sign adds nothing. With wide, what float32 rounds off counts too.
func hashRows(c *tensor.Call, m *knn.Matrix, wide bool) []uint64 {
	c.Reserve(8 * int64(m.Columns()+m.Rows()))
	const grain = 1024
	factors, source, hashes := make([]uint64, m.Columns()), rand.NewPCG(1, 1), make([]uint64, m.Rows())
	for j := range factors {
		factors[j] = source.Uint64() | 1
	}
	c.ParallelFor(len(hashes), grain, func(_, start, end int) {
		for i := start; i < end; i++ {
			var sum uint64
			if indices, values := m.Entries(i); indices == nil {
				for j, factor := range factors[:len(values)] {
					sum += factor * uint64(math.Float32bits(values[j]+0))
				}
			} else {
				for at, j := range indices {
					sum += factors[j] * uint64(math.Float32bits(values[at]+0))
				}
			}
			if wide && m.IsFloat64() {
				sum += hashRoundings(m, i, factors)
			}
			high, low := bits.Mul64(sum^sum>>32, 0x9e3779b97f4a7c15)
			hashes[i] = high ^ low
		}
	})
	return hashes
}

func hashRoundings(m *knn.Matrix, i int, factors []uint64) (sum uint64) {
	indices, values := m.Entries(i)
	for j, v := range m.Entries64(i) {
		rest := math.Float64bits(v - float64(values[j]) + 0)
		if indices != nil {
			j = int(indices[j])
		}
		sum += factors[j] * (rest ^ rest>>32)
	}
	return sum
}

// roundings returns what float32 rounds off a row, in the order of its values that are not 0.
func roundings(m *knn.Matrix, i int) (rests []float64) {
	_, values := m.Entries(i)
	wide := m.Entries64(i)
	for j, v := range values {
		if v != 0 && wide != nil {
			rests = append(rests, wide[j]-float64(v))
		} else if v != 0 {
			rests = append(rests, 0)
		}
	}
	return rests
}

// sameRow reports whether two rows have equal values, in the precision of the first.
func sameRow(a *knn.Matrix, i int, b *knn.Matrix, j int) bool {
	if a.IsFloat64() && !slices.Equal(roundings(a, i), roundings(b, j)) {
		return false
	}
	aIndices, aValues := a.Entries(i)
	bIndices, bValues := b.Entries(j)
	if a.IsSparse() == b.IsSparse() && slices.Equal(aIndices, bIndices) {
		return slices.Equal(aValues, bValues)
	}
	return slices.Equal(a.Row(i, nil), b.Row(j, nil))
}

// rowSet finds the first of a matrix's rows that equals a given one.
type rowSet struct {
	rows   *knn.Matrix
	hashes []uint64
	slots  []int32 // a row plus 1, or 0
}

// newRowSet also returns the first row that equals each.
func newRowSet(c *tensor.Call, rows *knn.Matrix) (*rowSet, []int32) {
	slots := 2 << bits.Len(uint(rows.Rows()))
	c.Reserve(4 * int64(slots+rows.Rows()))
	s := &rowSet{rows, hashRows(c, rows, rows.IsFloat64()), make([]int32, slots)}
	firsts := make([]int32, rows.Rows())
	for i, hash := range s.hashes {
		slot := s.slot(rows, i, hash)
		if *slot == 0 {
			*slot = int32(i + 1)
		}
		firsts[i] = *slot - 1
	}
	return s, firsts
}

func (s *rowSet) slot(m *knn.Matrix, i int, hash uint64) *int32 {
	for at := hash; ; at++ {
		slot := &s.slots[at&uint64(len(s.slots)-1)]
		if *slot == 0 || s.hashes[*slot-1] == hash && sameRow(s.rows, int(*slot-1), m, i) {
			return slot
		}
	}
}

// find returns the row that equals row i of m, which has a hash, or else -1.
func (s *rowSet) find(m *knn.Matrix, i int, hash uint64) int { return int(*s.slot(m, i, hash)) - 1 }

// copies maps the rows of a fit to those that are fitted, which are the first of each kind.
type copies struct {
	fitted []int32 // for each row, which of the fitted rows stands for it
	rows   []int32 // for each fitted row, which row it is
}

func copiesOf(firsts []int32) copies {
	c := copies{fitted: make([]int32, len(firsts))}
	for i, first := range firsts {
		c.fitted[i] = c.fitted[first]
		if int(first) == i {
			c.fitted[i], c.rows = int32(len(c.rows)), append(c.rows, first)
		}
	}
	return c
}

// noCopies has each of n rows stand for itself.
func noCopies(n int) copies {
	rows := make([]int32, n)
	for i := range rows {
		rows[i] = int32(i)
	}
	return copies{rows, rows}
}

func (c copies) any() bool { return len(c.rows) < len(c.fitted) }

// neighbors returns the k nearest of all rows to each, from the fitted rows' lists: first its own copies, and then those of its neighbours.
func (c copies) neighbors(fitted *knn.Neighbors, k int) *knn.Neighbors {
	members := make([][]int32, len(c.rows))
	for i, at := range c.fitted {
		members[at] = append(members[at], int32(i))
	}
	all := &knn.Neighbors{K: k, Indices: make([]int32, 0, k*len(c.fitted)), Distances: make([]float32, 0, k*len(c.fitted))}
	for i, at := range c.fitted {
		list := func(rows []int32, distance float32) {
			for ; len(rows) > 0 && len(all.Indices) < (i+1)*k; rows = rows[1:] {
				if int(rows[0]) != i {
					all.Indices, all.Distances = append(all.Indices, rows[0]), append(all.Distances, distance)
				}
			}
		}
		list(members[at], 0)
		for p := int(at) * fitted.K; p < int(at+1)*fitted.K; p++ {
			list(members[fitted.Indices[p]], fitted.Distances[p])
		}
	}
	return all
}

// labels returns the fitted rows' labels. Copies whose known labels differ are unlabelled.
func (c copies) labels(labels []int32) []int32 {
	if labels == nil {
		return nil
	}
	merged, conflict := slices.Repeat([]int32{-1}, len(c.rows)), make([]bool, len(c.rows))
	for i, label := range labels {
		if at := c.fitted[i]; label >= 0 {
			conflict[at] = conflict[at] || merged[at] >= 0 && merged[at] != label
			merged[at] = label
			if conflict[at] {
				merged[at] = -1
			}
		}
	}
	return merged
}

// gather returns the given rows of a row-major matrix.
func gather[T any](values []T, width int, rows []int32) []T {
	picked := make([]T, 0, len(rows)*width)
	for _, i := range rows {
		picked = append(picked, values[int(i)*width:][:width]...)
	}
	return picked
}
