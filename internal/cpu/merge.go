package cpu

import "slices"

// MergeSlack is how many times math.MaxInt64 must follow a Merge's keys.
const MergeSlack = 32

// Merge looks up runs of consecutive values among sorted keys:
//
//	Table[At + j·Stride + i] = Rows[p] if Keys[p] == Queries[i] + Step + j, else -1
//
// for each i and each j below Run. Keys and queries are strictly ascending, and
// keys and the values looked up are in [0, 2^62).
type Merge struct {
	Keys       []int64 // one for each row, then the slack
	Rows       []int32 // one at least
	Queries    []int64
	Step       int64
	Run        int
	Table      []int32
	At, Stride int
}

// Find fills in the table.
func (m *Merge) Find(name Tier) {
	if len(m.Queries) == 0 {
		return
	}
	p, _ := slices.BinarySearch(m.Keys, m.Queries[0]+m.Step)
	m.findPlain(0, len(m.Queries), p)
}

// below is 1 if a < b, and otherwise 0. Which it is cannot be predicted.
func below(a, b int64) int { return int(uint64(a-b) >> 63) }

// findPlain does some of the queries, from a position that is not past the
// first one's, and returns the last one's.
func (m *Merge) findPlain(start, end, p int) int {
	keys, rows, last := m.Keys, m.Rows, len(m.Rows)-1
	for i := start; i < end; i++ {
		want := m.Queries[i] + m.Step
		for {
			next := keys[p : p+4 : p+4]
			skipped := below(next[0], want) + below(next[1], want) + below(next[2], want) + below(next[3], want)
			if p += skipped; skipped < 4 {
				break
			}
		}
		at, q := m.At+i, p
		for range m.Run {
			want++
			hit := below(keys[q], want)
			m.Table[at] = rows[min(q, last)] | int32(hit-1)
			at, q = at+m.Stride, q+hit
		}
	}
	return p
}
