package nearest

import (
	"math"
	"slices"
	"sync"
	"sync/atomic"
)

// Frame is float64 rows as a search sees them: in float32, less any large offset
// that the metric ignores. [Frame.Refine] then corrects what the rounding has changed.
// It is safe for concurrent use.
type Frame struct {
	Rows *Rows // in float32

	metric  Metric
	source  *Rows
	origin  []float64 // taken from each row, or nil
	shifted bool      // whether an offset is taken from any row
	sweep   sweep
}

const (
	frameSamples = 63
	largeOffset  = 64 // times the rows' spread
)

// NewFrame chooses the frame of some rows. That of float32 rows changes nothing.
func NewFrame(j *Job, m Metric, rows *Rows) *Frame {
	f := &Frame{metric: m, source: rows}
	if f.refines() && !m.Angular() {
		f.origin = f.farOrigin()
	}
	f.Rows, f.shifted = f.narrow(j, rows)
	return f
}

// refines reports whether rounding the rows to float32 can change their neighbours.
func (f *Frame) refines() bool {
	return f.source.Wide != nil && f.metric.Kind != Precomputed && f.metric.Kind != Jaccard && !f.metric.Scalar()
}

// sampleByColumn returns the values of a sample of the rows, as the metric sees them, in each column that is mostly stored.
func (f *Frame) sampleByColumn() map[int32][]float64 {
	sample, byColumn := f.source.sample(frameSamples), map[int32][]float64{}
	for i := range sample.N {
		columns, values := sample.wideEntries(i, nil)
		u := f.unitOf(values)
		for p, v := range values {
			if f.metric.Angular() {
				v = u.of(v)
			}
			byColumn[columnAt(columns, p)] = append(byColumn[columnAt(columns, p)], v)
		}
	}
	for column, values := range byColumn {
		byColumn[column] = append(values, make([]float64, sample.N-len(values))...)
		if len(values) <= sample.N/2 {
			delete(byColumn, column)
		}
	}
	return byColumn
}

// farOrigin returns the columns' medians, which outliers cannot move, or nil if they
// are not far from 0 beside the columns' median deviations.
func (f *Frame) farOrigin() []float64 {
	origin := make([]float64, f.source.Columns)
	var offset, spread float64
	for column, values := range f.sampleByColumn() {
		origin[column] = median(values)
		for i, v := range values {
			values[i] = math.Abs(v - origin[column])
		}
		offset, spread = max(offset, math.Abs(origin[column])), max(spread, median(values))
	}
	if offset <= largeOffset*spread || offset > math.MaxFloat32/largeOffset {
		return nil
	}
	return origin
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// Narrow returns queries in the frame.
func (f *Frame) Narrow(j *Job, queries *Rows) *Rows {
	narrowed, _ := f.narrow(j, queries)
	return narrowed
}

func (f *Frame) narrow(j *Job, rows *Rows) (_ *Rows, shifted bool) {
	switch {
	case f.origin != nil && rows.Sparse() && f.source.Sparse():
		return f.shiftSparse(j, rows), true
	case f.origin != nil:
		return f.shiftDense(j, rows), true
	}
	narrowed := *rows
	narrowed.Wide = nil
	if f.metric.Kind == Correlation && rows.Wide != nil {
		shifted = f.centre(j, &narrowed, rows)
	}
	return &narrowed, shifted
}

// centre takes its own mean from each row in which that is large, and reports whether there was one.
// Such a row has no zeros, so a sparse one stores every column.
func (f *Frame) centre(j *Job, narrowed, rows *Rows) bool {
	var centred atomic.Bool
	values := sync.OnceValue(func() []float32 {
		reserve[float32](j, len(rows.Values))
		return slices.Clone(rows.Values)
	})
	j.parallelFor(rows.N, 256, func(_, first, end int) {
		for i := first; i < end; i++ {
			from, to := rows.Span(i)
			u := f.unitOf(rows.Wide[from:to])
			if to-from < rows.Columns || math.Abs(u.mean)*u.scale*math.Sqrt(float64(rows.Columns)) <= largeOffset {
				continue
			}
			centred.Store(true)
			row := values()[from:to]
			for column, v := range rows.Wide[from:to] {
				row[column] = clamp(v - u.mean)
			}
		}
	})
	if centred.Load() {
		narrowed.Values = values()
		narrowed.Largest = largest(narrowed.Values)
	}
	return centred.Load()
}

func (f *Frame) shiftDense(j *Job, rows *Rows) *Rows {
	out := &Rows{N: rows.N, Columns: rows.Columns, Values: alloc[float32](j, rows.N*rows.Columns)}
	greatest := make([]float32, j.Threads)
	j.parallelFor(rows.N, 256, func(worker, from, to int) {
		buffer := make([]float64, rows.Columns)
		for i := from; i < to; i++ {
			row := out.dense(i)
			for column := 0; column < len(row) && rows.Sparse(); column++ {
				row[column] = clamp(-f.origin[column])
			}
			columns, values := rows.wideEntries(i, buffer)
			for p, v := range values {
				column := columnAt(columns, p)
				row[column] = clamp(v - f.origin[column])
			}
			greatest[worker] = max(greatest[worker], largest(row))
		}
	})
	out.Largest = slices.Max(greatest)
	return out
}

// shiftSparse also stores the zeros of the columns that have an origin, which are few.
func (f *Frame) shiftSparse(j *Job, rows *Rows) *Rows {
	var moved []int32
	var offsets, buffer []float64
	for column, offset := range f.origin {
		if offset != 0 {
			moved, offsets = append(moved, int32(column)), append(offsets, offset)
		}
	}
	most := len(rows.Values) + rows.N*len(moved)
	out := &Rows{N: rows.N, Columns: rows.Columns, Offsets: alloc[int](j, rows.N+1)}
	out.Indices, out.Values = alloc[int32](j, most)[:0], alloc[float32](j, most)[:0]
	var pair aligned[float64]
	for i := range rows.N {
		var columns []int32
		columns, buffer = rows.wideEntries(i, buffer)
		pair.align(columns, buffer, moved, offsets)
		for p, column := range pair.columns {
			v := clamp(pair.a[p] - pair.b[p])
			out.Indices, out.Values, out.Largest = append(out.Indices, column), append(out.Values, v), max(out.Largest, v, -v)
		}
		out.Offsets[i+1] = len(out.Values)
	}
	return out
}

func clamp(v float64) float32 { return float32(max(-math.MaxFloat32, min(v, math.MaxFloat32))) }
