package nearest

import (
	"math"
	"slices"
	"sync"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/knn/internal/distance"
)

// encoding is how an estimator estimates distances.
type encoding uint8

const (
	encExact   encoding = iota // it measures them
	encSparse                  // from the columns that sparse rows share
	encFloat32                 // by a screen on float32
	encInt8                    // by a screen on int8
)

// bestEncoding returns the quickest encoding for the rows, up to a given one.
func (s *space) bestEncoding(most encoding) encoding {
	switch {
	case s.Scalar():
		return encExact
	case s.Sparse() && s.Columns <= 1<<22 && s.Kind != Chebyshev && s.Kind != Minkowski:
		return encSparse
	case most == encExact || s.kernels == nil || s.Kind == Minkowski || s.Kind == Jaccard || !s.inScreenRange(s.Largest):
		return encExact
	case s.Kind == Euclidean && s.Largest < 1e-10: // squares underflow
		return encExact
	case s.squared() && s.Columns >= 24 && s.Columns < distance.MaxCodeColumns:
		return most
	}
	return encFloat32
}

// inScreenRange reports whether a screen can take values of this magnitude.
func (m Metric) inScreenRange(largest float32) bool {
	return m.Angular() || m.Kind == Hamming || largest <= distance.MaxMagnitude
}

// squared reports whether a screen estimates a squared length.
func (m Metric) squared() bool { return m.Kind == Euclidean || m.Angular() }

// estimator holds rows, encoded for quick estimates. A row's place in it is its position.
//
// Screens see an angular metric's rows at length 1, with one more column that is
// 1 only for a row with no direction. That makes all their distances Euclidean.
type estimator struct {
	*space
	encoding encoding
	order    []int32         // the row at each position
	codes    []distance.Code // by position; in other encodings, only a hash in Bias
	centre   []float32       // taken from the rows before they are encoded

	postings postings
	encoders *sync.Pool // shared with the estimators of its queries

	term  distance.Term
	bytes int    // in a row that a screen reads
	data  []byte // those rows by position, or nil if they are the matrix's own
}

// newEstimator encodes the rows in order, or if that is nil all of them.
func newEstimator(j *Job, s *space, f encoding, order []int32) *estimator {
	k := &estimator{space: s, encoding: f, order: order, encoders: new(sync.Pool)}
	if f == encInt8 {
		k.centre = s.median()
	}
	k.fill(j)
	return k
}

// forQueries returns an estimator of other rows that can be compared with these.
func (k *estimator) forQueries(j *Job, s *space) *estimator {
	g := &estimator{space: s, encoding: k.encoding, centre: k.centre, encoders: k.encoders}
	g.fill(j)
	return g
}

func (s *space) screenColumns() int { return s.Columns + count(s.Angular()) }

var floatTerms = map[Kind]distance.Term{Manhattan: distance.Absolute, Chebyshev: distance.Greatest, Hamming: distance.Unequal}

func (k *estimator) fill(j *Job) {
	if k.order == nil {
		k.order = sequence(j, k.N)
	}
	n := len(k.order)
	k.codes = allocLarge[distance.Code](j, n)
	k.term = floatTerms[k.Kind]
	k.bytes = 4 * max(k.screenColumns(), distance.MinColumns)
	if k.encoding == encInt8 {
		k.term, k.bytes = distance.Codes, distance.CodeBytes(k.screenColumns())
	}
	if k.encoding == encInt8 || k.encoding == encFloat32 && k.bytes != 4*k.Columns {
		reserve[byte](j, n*k.bytes)
		k.data = mem.LargeUninitialized[byte](n * k.bytes)
	}
	j.parallelFor(n, 256, func(_, from, to int) {
		e, _ := k.encoders.Get().(*distance.Encoder)
		if e == nil && k.data != nil {
			e = k.kernels.NewEncoder(k.screenColumns())
		}
		defer k.encoders.Put(e)
		for p := from; p < to; p++ {
			if k.encoding != encInt8 {
				k.codes[p].Bias = k.hash(int(k.order[p]))
			}
			if k.data == nil {
				continue
			}
			row := k.data[p*k.bytes:][:k.bytes]
			k.prepare(e, k.order[p])
			if k.encoding == encInt8 {
				k.codes[p] = e.Encode(mem.Cast[int8](row), k.centre)
			} else {
				copy(mem.Cast[float32](row), e.Row)
			}
		}
	})
}

// prepare puts a row in the encoder, as screens see it.
func (s *space) prepare(e *distance.Encoder, i int32) {
	row := s.dense(int(i))
	copy(e.Row, row)
	if !s.Angular() {
		return
	}
	u := s.units[i]
	if narrow, ok := u.narrow(); ok {
		e.Normalize(narrow)
	} else {
		for column, x := range row {
			e.Row[column] = float32(u.of(float64(x)))
		}
	}
	clear(e.Row[len(row):])
	e.Row[len(row)] = float32(count(u.scale == 0))
}

// median returns each column's median over a sample, which outliers cannot move.
func (s *space) median() []float32 {
	e, samples := s.kernels.NewEncoder(s.screenColumns()), min(s.N, 63)
	byColumn := make([]float32, len(e.Row)*samples)
	for t := range samples {
		s.prepare(e, int32(mix(0, uint64(t))%uint64(s.N)))
		for column, x := range e.Row {
			byColumn[column*samples+t] = x
		}
	}
	for column := range e.Row {
		values := byColumn[column*samples:][:samples]
		slices.Sort(values)
		e.Row[column] = values[samples/2]
	}
	return e.Row
}

// hash is the same for equal rows.
func (r *Rows) hash(i int) int32 {
	columns, values := r.Entries(i)
	var sum uint64
	for column, v := range values {
		if columns != nil {
			column = int(columns[column])
		}
		sum += mix(uint64(math.Float32bits(v))<<32, uint64(column)) * uint64(count(v != 0))
	}
	return int32(sum >> 32)
}

// tag is a hash that is the same for equal rows.
func (k *estimator) tag(p int32) uint32 {
	c := &k.codes[p]
	return uint32((uint64(math.Float32bits(c.Norm))<<32 | uint64(uint32(c.Bias))) * 0x9e3779b97f4a7c15 >> 32)
}

// address returns what a screen reads for a position.
func (k *estimator) address(p int32) *byte {
	if k.data == nil {
		return k.start(k.order[p])
	}
	return &k.data[int(p)*k.bytes]
}

// reorder moves the row at positions[p] to p, in place. It destroys positions.
func (k *estimator) reorder(positions []int32) {
	row := func(p int32) []byte {
		if k.data == nil {
			return nil
		}
		return k.data[int(p)*k.bytes:][:k.bytes]
	}
	var held []byte
	for first := range int32(len(positions)) {
		if positions[first] == first {
			continue
		}
		held = append(held[:0], row(first)...)
		code, index, p := k.codes[first], k.order[first], first
		for from := positions[p]; from != first; p, from = from, positions[from] {
			copy(row(p), row(from))
			k.codes[p], k.order[p], positions[p] = k.codes[from], k.order[from], p
		}
		copy(row(p), held)
		k.codes[p], k.order[p], positions[p] = code, index, p
	}
}

// length returns a distance as the length that a screen sees.
func (m Metric) length(d float32) float64 {
	if m.Angular() {
		return math.Sqrt(2 * float64(d))
	}
	return float64(d)
}

// maxEstimate returns the greatest estimate that a pair can have if its distance is at
// most d, and its Errors add up to so much.
func (k *estimator) maxEstimate(d, errors float32) float32 {
	if k.encoding == encExact {
		return d
	}
	slack := 1 + float64(k.Columns+64)*0x1p-22 // for rounding, in the estimate and the distance
	switch {
	case k.encoding == encSparse:
		return float32(float64(d)*slack) + 1e-37
	case k.Kind == Hamming:
		return float32(float64(d) * float64(k.Columns) * slack)
	case !k.squared():
		return float32(float64(d) * slack)
	case k.Angular():
		errors += 1e-6 // the distance computer may have scaled the rows in float64
	}
	length := k.length(d)*slack + float64(errors) + 1e-18
	return float32(length * length * slack)
}

// finer returns the encoding for the rows for which this one is too coarse.
func (f encoding) finer() encoding {
	if f == encInt8 {
		return encFloat32
	}
	return encExact
}

// tooCoarse reports whether a row's encoding is too coarse to rank neighbours at distance d.
func (k *estimator) tooCoarse(p int32, d float32) bool {
	switch {
	case k.encoding < encFloat32 || d == 0:
		return false
	case k.encoding == encFloat32:
		return k.squared() && k.length(d) < 1e-17 // squares underflow
	}
	// Of an error, about 1/√columns lies along the line to a neighbour.
	return float64(k.codes[p].Error) > k.length(d)*min(0.2, 0.02*math.Sqrt(float64(k.Columns)))
}

func sequence(j *Job, n int) []int32 {
	s := alloc[int32](j, n)
	for i := range s {
		s[i] = int32(i)
	}
	return s
}
