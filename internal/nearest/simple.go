package nearest

import (
	"math"
	"slices"
)

// Result is k neighbours for each row, nearest first.
type Result struct {
	K         int
	Indices   []int32
	Distances []float32
}

// Exact returns the k nearest rows to each query, or with no queries to each row.
func Exact(j *Job, m Metric, rows, queries *Rows, k int) (Result, error) {
	self := queries == nil
	if self {
		queries = rows
	}
	out := Result{k, make([]int32, queries.N*k), make([]float32, queries.N*k)}
	units := make([]unit, rows.N)
	for i := range units {
		units[i] = m.unitOf(rows.Row(i, nil), rows.Columns)
	}
	j.eachIn(stage{0, 1}, queries.N, 16, func(_, from, to int) {
		var keys []uint64
		buffer := make([]float32, rows.Columns)
		for q := from; q < to; q++ {
			a := queries.Row(q, nil)
			u := m.unitOf(a, len(a))
			keys = keys[:0]
			for i := range rows.N {
				if self && i == q {
					continue
				}
				var d float32
				if m.Kind == Precomputed {
					d = a[i] + 0
				} else {
					d = narrow(m.wide(a, rows.Row(i, buffer), u, units[i], len(a)))
				}
				key := uint64(math.Float32bits(d))<<32 | uint64(i)
				if len(keys) < k || key < keys[k-1] {
					at, _ := slices.BinarySearch(keys, key)
					keys = slices.Insert(keys, at, key)
					keys = keys[:min(k, len(keys))]
				}
			}
			for p, key := range keys {
				out.Indices[q*k+p], out.Distances[q*k+p] = int32(key), math.Float32frombits(uint32(key>>32))
			}
		}
	})
	return out, j.Context.Err()
}
