package umap

import (
	"math"
	"math/bits"
	"math/rand/v2"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/knn"
)

// hashRows returns a hash of each row's values, however they are stored: a sum of
// products, to which a zero of either sign adds nothing.
func hashRows(m *knn.Matrix, threads int) []uint64 {
	const grain = 1024
	factors, source, hashes := make([]uint64, m.Columns()), rand.NewPCG(1, 1), make([]uint64, m.Rows())
	for j := range factors {
		factors[j] = source.Uint64() | 1
	}
	cpu.Run(threads, (len(hashes)+grain-1)/grain, cpu.TaskFunc(func(_, task int) {
		for i := task * grain; i < min(len(hashes), (task+1)*grain); i++ {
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
			high, low := bits.Mul64(sum^sum>>32, 0x9e3779b97f4a7c15)
			hashes[i] = high ^ low
		}
	}))
	return hashes
}

// sameRow reports whether two rows have equal values.
func sameRow(a *knn.Matrix, i int, b *knn.Matrix, j int) bool {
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
func newRowSet(rows *knn.Matrix, threads int) (*rowSet, []int32) {
	s := &rowSet{rows, hashRows(rows, threads), make([]int32, 2<<bits.Len(uint(rows.Rows())))}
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
		if c.fitted[i] = c.fitted[first]; int(first) == i {
			c.fitted[i], c.rows = int32(len(c.rows)), append(c.rows, first)
		}
	}
	return c
}

func (c copies) any() bool { return len(c.rows) < len(c.fitted) }

// labels returns the fitted rows' labels. Copies whose known labels differ are unlabelled.
func (c copies) labels(labels []int32) []int32 {
	merged, conflict := slices.Repeat([]int32{-1}, len(c.rows)), make([]bool, len(c.rows))
	for i, label := range labels {
		if at := c.fitted[i]; label >= 0 {
			conflict[at] = conflict[at] || merged[at] >= 0 && merged[at] != label
			if merged[at] = label; conflict[at] {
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
