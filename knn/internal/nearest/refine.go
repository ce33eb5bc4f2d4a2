package nearest

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"sync"
	"sync/atomic"
)

// Tolerance is the most, as a share of a distance, that rounding float64 rows to float32 may change it.
const Tolerance = 0x1p-10

// Refine corrects the lists that a search of the frame found for some queries, or if
// those are nil for the rows themselves. A distance that rounding could have changed by more
// than [Tolerance] is measured again in float64, and if it ends a list, the list is searched for again.
// With a split, a row's list is of the rows on its other side, and may have vacancies, as in [Cross].
//
// It reports whether the rows need their float64 values: to tell them apart, or to hold whole numbers.
func (f *Frame) Refine(j *Job, queries, narrowed *Rows, split int, found Result) (needed bool) {
	if !f.refines() {
		return false
	}
	rounded := func() []bool { return nil }
	self := queries == nil
	if self {
		queries, narrowed, rounded = f.source, f.Rows, sync.OnceValue(f.roundedColumns)
	}
	var changed atomic.Bool
	j.parallelFor(queries.N, 64, func(_, from, to int) {
		r := refiner{Frame: f, job: j, list: make([]key, found.K)}
		for i := from; i < to; i++ {
			r.load(queries, i)
			r.admits = func(row int) bool {
				return !self && j.Subset.has(int32(row)) || self && row != i && (split == 0 || row < split != (i < split))
			}
			found.get(int32(i), r.list)
			slack := r.slack(narrowed, i, nil)
			if r.tooCoarse(slack, r.list[0]) {
				slack = r.slack(narrowed, i, rounded())
			}
			if r.correct(slack) {
				found.put(int32(i), r.list)
				changed.Store(true)
			}
		}
	})
	return changed.Load() || f.shifted || f.source.Largest > 1<<24
}

// roundedColumns returns the columns in which the frame has rounded a value.
func (f *Frame) roundedColumns() []bool {
	rounded := make([]bool, f.source.Columns)
	var buffer []float64
	for i, count := 0, 0; i < f.source.N && count < len(rounded); i++ {
		var columns []int32
		columns, buffer = f.source.wideEntries(i, buffer)
		for p, v := range buffer {
			column := columnAt(columns, p)
			if f.origin != nil {
				v -= f.origin[column]
			}
			if !rounded[column] && (f.shifted && f.origin == nil || float64(float32(v)) != v) {
				rounded[column] = true
				count++
			}
		}
	}
	return rounded
}

// refiner corrects one list at a time.
type refiner struct {
	*Frame
	job    *Job
	list   []key
	admits func(row int) bool

	columns []int32 // of the query, if the rows are sparse
	query   []float64
	unit    unit

	buffer []float64
	pair   aligned[float64]
}

// load takes a query, and stores it as the rows are.
func (r *refiner) load(queries *Rows, i int) {
	r.columns, r.query = r.columns[:0], r.query[:0]
	if !r.source.Sparse() {
		r.query = append(r.query, make([]float64, queries.Columns)...)
	}
	var columns []int32
	columns, r.buffer = queries.wideEntries(i, r.buffer)
	for p, v := range r.buffer {
		if !r.source.Sparse() {
			r.query[columnAt(columns, p)] = v
		} else if v != 0 {
			r.columns, r.query = append(r.columns, columnAt(columns, p)), append(r.query, v)
		}
	}
	r.unit = r.unitOf(r.query)
}

func (f *Frame) unitOf(values []float64) unit {
	if !f.metric.Angular() {
		return unit{}
	}
	return unitOf(f.metric, values, f.source.Columns)
}

// slack bounds what rounding has done to the length between a query and a row that is near it.
// It counts the given columns, or if those are nil every one.
func (r *refiner) slack(narrowed *Rows, i int, rounded []bool) float64 {
	columns, values := narrowed.Entries(i)
	var sum, squares float64
	for p, v := range values {
		if rounded == nil || rounded[columnAt(columns, p)] {
			sum, squares = sum+math.Abs(float64(v)), squares+float64(v)*float64(v)
		}
	}
	switch r.metric.Kind {
	case Cosine, Correlation:
		return 0x1p-23 * math.Sqrt(squares) * r.unit.scale
	case Euclidean, Chebyshev:
		return 0x1p-23 * math.Sqrt(squares)
	}
	return 0x1p-23 * sum
}

func (r *refiner) tooCoarse(slack float64, k key) bool {
	return slack > Tolerance*r.metric.length(valueOf(k))
}

// correct reports whether it changed the list.
func (r *refiner) correct(slack float64) bool {
	// Rounding can only make values equal. So a Hamming list is right if its distances stand.
	hamming := r.metric.Kind == Hamming
	coarse := func(k key) bool { return !hamming && r.tooCoarse(slack, k) }
	if !hamming && !r.shifted && !coarse(r.list[0]) {
		return false
	}
	before := slices.Clone(r.list)
	for p, k := range r.list {
		if row := indexOf(k); row != math.MaxInt32 && (hamming || r.shifted || coarse(k)) {
			r.list[p] = keyOf(r.distance(row), row)
		}
	}
	slices.Sort(r.list)
	if coarse(before[len(before)-1]) || hamming && !slices.Equal(r.list, before) {
		r.search()
	}
	return !slices.Equal(r.list, before)
}

func (r *refiner) distance(row int32) float32 {
	var columns []int32
	columns, r.buffer = r.source.wideEntries(int(row), r.buffer)
	a, b := r.query, r.buffer
	if r.source.Sparse() {
		r.pair.align(r.columns, a, columns, b)
		a, b = r.pair.a, r.pair.b
	}
	return narrow(wide(r.metric, a, b, r.unit, r.unitOf(r.buffer), r.source.Columns))
}

// search goes outwards from the query along the sweep's column. A pair is at least
// as far apart as its values there, so few rows need to be measured.
func (r *refiner) search() {
	s := &r.sweep
	s.once.Do(func() { s.build(r.Frame) })
	at := r.place(r.columns, r.query, s.column)
	first := sort.Search(len(s.rows), func(p int) bool { return s.rows[p].place >= at })
	for _, step := range []int{1, -1} {
		for p := first + min(step, 0); p >= 0 && p < len(s.rows); p += step {
			last, row := valueOf(r.list[len(r.list)-1]), s.rows[p].row
			reach := r.metric.length(last) * (1 + Tolerance)
			if r.metric.Kind == Hamming && last > 0 {
				reach = math.Inf(1)
			}
			const noise = 1e-14 // of scaling rows to length 1
			if math.Abs(s.rows[p].place-at) >= reach || r.metric.Angular() && reach < noise || p%1024 == 0 && r.job.Context.Err() != nil {
				break
			}
			if r.admits(int(row)) && !slices.ContainsFunc(r.list, func(k key) bool { return indexOf(k) == row }) {
				insert(r.list, keyOf(r.distance(row), row))
			}
		}
	}
}

// place returns a row's value in a column, as the metric sees it.
func (f *Frame) place(columns []int32, values []float64, column int32) float64 {
	var v float64
	if !f.source.Sparse() {
		v = values[column]
	} else if p, stored := slices.BinarySearch(columns, column); stored {
		v = values[p]
	}
	if f.metric.Angular() {
		return f.unitOf(values).of(v)
	}
	return v
}

// sweep is the rows in the order of one column.
type sweep struct {
	once   sync.Once
	column int32
	rows   []placedRow
}

type placedRow struct {
	place float64
	row   int32
}

func (s *sweep) build(f *Frame) {
	s.column = f.widestColumn()
	s.rows = make([]placedRow, f.source.N)
	var buffer []float64
	for i := range s.rows {
		var columns []int32
		columns, buffer = f.source.wideEntries(i, buffer)
		s.rows[i] = placedRow{f.place(columns, buffer, s.column), int32(i)}
	}
	slices.SortFunc(s.rows, func(a, b placedRow) int { return cmp.Or(cmp.Compare(a.place, b.place), cmp.Compare(a.row, b.row)) })
}

// widestColumn returns the column in which the neighbours of a sorted sample are typically furthest apart.
// That passes over a column that only tells a few groups apart.
func (f *Frame) widestColumn() (widest int32) {
	var greatest float64
	for column, gaps := range f.sampleByColumn() {
		slices.Sort(gaps)
		for i := range len(gaps) - 1 {
			gaps[i] = gaps[i+1] - gaps[i]
		}
		gaps[len(gaps)-1] = 0
		if gap := median(gaps); gap > greatest || gap == greatest && column < widest {
			widest, greatest = column, gap
		}
	}
	return widest
}
