package nearest

import (
	"math"

	"github.com/kiln/kiln/knn/internal/distance"
)

const (
	maxBaseRows = 4 * distance.MaxQuads // the most slots that a quad is screened against
	never       = -1                    // the limit of a row that wants no pairs
)

var always = float32(math.Inf(1))

// candidateSet is rows gathered in numbered slots, so that their pairs can be screened.
// It is for one goroutine.
type candidateSet struct {
	hits  distance.Hits
	quads [2 * distance.MaxQuads]distance.Quad
	at    [2 * maxBaseRows]int32 // each slot's position
	n     int

	*distanceComputer
	base   *estimator
	spread []float32 // a sparse row, written out
}

func newCandidateSet(j *Job, base *estimator) *candidateSet {
	s := &candidateSet{distanceComputer: base.newDistanceComputer(), base: base}
	if base.encoding == encSparse {
		s.spread = alloc[float32](j, base.Columns)
	}
	return s
}

// add puts a position of the base, or of its queries, in the next slot.
func (s *candidateSet) add(k *estimator, p int32, limit float32) {
	q, lane := &s.quads[s.n>>2], s.n&3
	s.at[s.n], q.Limit[lane], q.AsA[lane], q.AsB[lane] = p, limit, int32(s.n), int32(s.n)
	s.n++
	if k.encoding >= encFloat32 {
		q.Rows[lane] = k.address(p)
	}
	if k.encoding == encInt8 {
		c := &k.codes[p]
		q.Norm[lane], q.Scale[lane], q.Bias[lane] = c.Norm, c.Scale, c.Bias
	}
}

// prefetch starts to load the row in the last slot.
func (s *candidateSet) prefetch() {
	if k := s.base; k.encoding >= encFloat32 {
		k.kernels.Prefetch(s.quads[(s.n-1)>>2].Rows[(s.n-1)&3], min(k.bytes, 1024))
	}
}

// pad fills the last quad with slots that are in no pair, and returns the number of quads.
func (s *candidateSet) pad() int {
	for ; s.n&3 != 0; s.n++ {
		q, lane := &s.quads[s.n>>2], s.n&3
		q.Rows[lane], q.AsA[lane], q.AsB[lane] = q.Rows[0], 0, math.MaxUint16
	}
	return s.n >> 2
}

func (s *candidateSet) setLimit(slot int, limit float32) { s.quads[slot>>2].Limit[slot&3] = limit }

// screen pairs the slots of one quad, which are from the given estimator, with the
// earlier slots of the first so many quads, which are the base's. It returns the
// pairs whose estimate is within the limit of either slot.
func (s *candidateSet) screen(from *estimator, quad, quads int) (pairs []uint32, estimates []float32) {
	k, a, n := s.base, &s.quads[quad], 0
	if k.encoding >= encFloat32 {
		n = k.kernels.Screen(&s.hits, k.term, k.bytes, a, s.quads[:quads])
		return s.hits.Pairs[:n], s.hits.Estimates[:n]
	}
	for lane, slot := range a.AsA {
		if slot == 0 {
			continue
		}
		i := from.order[s.at[slot]]
		columns, values := from.Entries(int(i))
		if k.encoding == encSparse {
			for p, column := range columns {
				s.spread[column] = values[p]
			}
		}
		for other := range 4 * quads {
			b := &s.quads[other>>2]
			if b.AsB[other&3] >= slot {
				continue
			}
			var e float32
			if j := k.order[s.at[other]]; k.encoding == encSparse {
				e = from.fromShared(i, s.spread, k.space, j)
			} else {
				e = s.between(from.space, i, k.space, j)
			}
			s.hits.Pairs[n], s.hits.Estimates[n] = uint32(slot)<<16|uint32(other), e
			n += count(e <= a.Limit[lane]) | count(e <= b.Limit[other&3])
		}
		if k.encoding == encSparse {
			for _, column := range columns {
				s.spread[column] = 0
			}
		}
	}
	return s.hits.Pairs[:n], s.hits.Estimates[:n]
}

// screenAgainst adds a row in a quad of its own, and screens all the others against it.
func (s *candidateSet) screenAgainst(from *estimator, row int32) (pairs []uint32, estimates []float32) {
	quad := s.pad()
	s.add(from, row, always)
	s.pad()
	return s.screen(from, quad, quad)
}

// slots returns a pair's later and earlier slot.
func slots(pair uint32) (a, b int) {
	return int(pair>>16) & (2*maxBaseRows - 1), int(pair) & (2*maxBaseRows - 1)
}

// fromShared estimates, from below, the distance between sparse row i of s, which
// is written out in a, and row j of t. A column that only one has adds exactly 0,
// so the rows can be swapped.
func (s *space) fromShared(i int32, a []float32, t *space, j int32) float32 {
	columns, b := t.Entries(int(j))
	b = b[:len(columns)]
	totals, rounding := s.totals[i]+t.totals[j], float64(s.Columns+16)*0x1p-50
	var sum float64
	switch s.Kind {
	case Manhattan:
		for p, column := range columns {
			x, y := float64(a[column]), float64(b[p])
			sum += math.Abs(x-y) - (math.Abs(x) + math.Abs(y))
		}
		return narrow(max(0, totals*(1-rounding)+sum))
	case Hamming, Jaccard:
		var both, equal int
		for p, column := range columns {
			shared := count(a[column] != 0) & count(b[p] != 0)
			both, equal = both+shared, equal+shared&count(a[column] == b[p])
		}
		either := totals - float64(both)
		if s.Kind == Hamming {
			return float32((either - float64(equal)) / float64(s.Columns))
		}
		return float32((either - float64(both)) / max(either, 1))
	}
	for p, column := range columns {
		sum += float64(a[column]) * float64(b[p])
	}
	return s.fromProduct(i, t, j, sum)
}

// fromProduct estimates a Euclidean or angular distance between sparse rows, from below.
func (s *space) fromProduct(i int32, t *space, j int32, sum float64) float32 {
	rounding := float64(s.Columns+16) * 0x1p-50
	if s.Kind == Euclidean {
		return narrow(math.Sqrt(max(0, (s.totals[i]+t.totals[j])*(1-rounding)-2*sum)))
	}
	u, v := s.units[i], t.units[j]
	if u.scale == 0 && v.scale == 0 {
		return 0
	}
	sum += rounding*math.Sqrt(s.totals[i]*t.totals[j]) - float64(s.Columns)*float64(u.mean*v.mean)
	return float32(max(0, 1-sum*float64(u.scale*v.scale)))
}
