package knn

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/kiln/kiln/formats/safetensors"
	"github.com/kiln/kiln/tensor"
)

// LiveIndex is an index whose rows have ids, and can be added and removed. It also takes [InnerProduct].
//
// It is a few segments, each an [Index] under a quarter of the size of the one before. New rows make a
// segment, and removed ones are marked. When that breaks the rule, or marks a quarter of a segment, the call
// builds the segments concerned afresh. So recall does not decay, and now and then a change takes as long as a build.
//
// It is safe for concurrent use. Queries go on during a change, and see all of it or none. A change that fails leaves no trace.
type LiveIndex struct {
	config config  // with the method as it was asked for
	k      int     // of the segments' graphs
	form   *Matrix // with no rows, and stored as they are

	changing sync.Mutex
	mu       sync.RWMutex // of the rest
	state    liveState
	file     *safetensors.File // that the rows are mapped from, or nil
	closed   bool
}

// liveState is replaced whole, and never changed.
type liveState struct {
	segments []*segment
	nextID   uint64 // above every id that there has been
}

func (s liveState) len() (n int) {
	for _, g := range s.segments {
		n += g.live
	}
	return n
}

// Matches is K rows for each of some queries, in the order of [Neighbors] with ties by id.
// Where there are too few, a list ends in the id -1 at the distance +Inf.
type Matches struct {
	K         int
	IDs       []int64
	Distances []float32
}

// NewLiveIndex returns an index of some rows, of which there may be none, with the options of [NewIndex].
// The ids are as in [LiveIndex.Add]. k, such as 15, is the size of the lists of its graphs.
func NewLiveIndex(ctx context.Context, rows *Matrix, ids []int64, k int, options ...Option) (*LiveIndex, error) {
	c, err := configure(options)
	if err == nil && rows == nil {
		err = fmt.Errorf("the rows are nil: %w", tensor.ErrArgument)
	}
	if err = cmp.Or(err, checkK(1, k)); err != nil {
		return nil, named("NewLiveIndex", err)
	}
	x := &LiveIndex{config: c, k: k, form: formOf(rows)}
	if _, err := x.add(ctx, rows, ids, nil); err != nil {
		return nil, named("NewLiveIndex", err)
	}
	x.config.progress = nil
	return x, nil
}

func formOf(rows *Matrix) *Matrix {
	form := rows.Select(nil)
	form.rows.Wide = nil
	return form
}

// Add adds a copy of some rows, and returns their ids. Those are from 0 up, and no row of the index may
// have one already. If ids is nil, they follow the greatest that there has been. It takes [WithSession] and [WithProgress].
func (x *LiveIndex) Add(ctx context.Context, rows *Matrix, ids []int64, options ...Option) ([]int64, error) {
	if x.Metric() == Precomputed {
		return nil, named("LiveIndex.Add", errPrecomputed)
	}
	ids, err := x.add(ctx, rows, ids, options)
	return slices.Clone(ids), named("LiveIndex.Add", err)
}

var (
	errPrecomputed = fmt.Errorf("precomputed distances speak of all the rows, so those cannot change or be filtered: %w", tensor.ErrArgument)
	errClosed      = fmt.Errorf("the index has been closed, or was never made: %w", tensor.ErrClosed)
)

func (x *LiveIndex) add(ctx context.Context, rows *Matrix, ids []int64, options []Option) ([]int64, error) {
	err := x.change(ctx, options, func(c config, s *liveState) (err error) {
		if rows == nil || rows.Columns() != x.Columns() {
			return fmt.Errorf("want rows of %d columns: %w", x.Columns(), tensor.ErrShape)
		}
		ids, err = s.issue(ids, rows.Rows())
		if err = cmp.Or(err, c.metric.checkDomain(rows)); err != nil || len(ids) == 0 {
			return err
		}
		return x.absorb(ctx, c, s, len(s.segments), batch{rows, ids})
	})
	if err != nil {
		return nil, err
	}
	return ids, nil
}

// issue returns its own copy of the ids of n new rows.
func (s *liveState) issue(given []int64, n int) ([]int64, error) {
	ids := slices.Clone(given)
	for i := 0; i < n && given == nil; i++ {
		ids = append(ids, int64(s.nextID+uint64(i)))
	}
	if len(ids) != n {
		return nil, fmt.Errorf("got %d ids for %d rows: %w", len(ids), n, tensor.ErrShape)
	}
	sorted := slices.Sorted(slices.Values(ids))
	for at, id := range sorted {
		switch segment, _ := s.find(id); {
		case id < 0:
			return nil, fmt.Errorf("got the id %d, want one from 0 to 2⁶³ − 1: %w", id, tensor.ErrArgument)
		case at > 0 && id == sorted[at-1]:
			return nil, fmt.Errorf("the id %d is given twice: %w", id, tensor.ErrArgument)
		case segment >= 0:
			return nil, fmt.Errorf("the id %d is in the index already; remove it first: %w", id, tensor.ErrArgument)
		}
		s.nextID = max(s.nextID, uint64(id)+1)
	}
	return ids, nil
}

// find returns the segment and row that have an id, or -1 for the segment.
func (s liveState) find(id int64) (segment int, row int32) {
	for at, g := range s.segments {
		if row, found := g.find(id); found {
			return at, row
		}
	}
	return -1, 0
}

// Remove removes the rows with some ids, each of which must be in the index. It takes the options of [LiveIndex.Add].
// No query finds them from then on, and no file that is saved holds them.
func (x *LiveIndex) Remove(ctx context.Context, ids []int64, options ...Option) error {
	return named("LiveIndex.Remove", x.change(ctx, options, func(c config, s *liveState) error {
		if c.metric == Precomputed {
			return errPrecomputed
		}
		removed := make([][]int32, len(s.segments))
		for _, id := range ids {
			at, row := s.find(id)
			if at < 0 {
				return fmt.Errorf("the id %d is not in the index: %w", id, tensor.ErrArgument)
			}
			removed[at] = append(removed[at], row)
		}
		stale := len(s.segments)
		for at, rows := range slices.Backward(removed) {
			g := s.segments[at].without(rows)
			s.segments[at] = g
			if 4*(len(g.ids)-g.live) > len(g.ids) {
				stale = at
			}
		}
		return x.absorb(ctx, c, s, stale, batch{})
	}))
}

// change edits a copy of the state, and installs it.
func (x *LiveIndex) change(ctx context.Context, options []Option, edit func(c config, s *liveState) error) error {
	x.changing.Lock()
	defer x.changing.Unlock()
	c, err := x.configFor(options)
	if err = cmp.Or(err, ctx.Err()); err != nil {
		return err
	}
	c.method, c.effort = x.config.method, x.config.effort
	next := liveState{slices.Clone(x.state.segments), x.state.nextID}
	if err := edit(c, &next); err != nil {
		return err
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	x.state = next
	return nil
}

// configFor returns the settings of a call. The caller holds either lock.
func (x *LiveIndex) configFor(options []Option) (config, error) {
	if x.closed || x.form == nil {
		return config{}, errClosed
	}
	if x.file != nil {
		if err := x.file.Unchanged(); err != nil {
			return config{}, err
		}
	}
	return x.config.overridden(options)
}

// absorb makes one segment of those from the first on, some new rows, and as many earlier segments as are not four times as large.
func (x *LiveIndex) absorb(ctx context.Context, c config, s *liveState, first int, added batch) error {
	size, total := len(added.ids)+liveState{segments: s.segments[first:]}.len(), len(added.ids)+s.len()
	for first > 0 && s.segments[first-1].live <= 4*size {
		first--
		size += s.segments[first].live
	}
	merged := s.segments[first:]
	s.segments = s.segments[:first:first]
	if size == 0 {
		return nil
	}
	all, err := x.gather(ctx, c, merged, added)
	if err != nil {
		return err
	}
	g, err := newSegment(ctx, c, all, x.k, total)
	s.segments = append(s.segments, g)
	return err
}

// gather returns the live rows of some segments, and then some more.
func (x *LiveIndex) gather(ctx context.Context, c config, segments []*segment, added batch) (all batch, err error) {
	if len(segments) == 0 && added.rows != nil && added.rows.IsSparse() == x.form.IsSparse() {
		return added, nil
	}
	err = c.sessionFor(ctx).RunOnHost(func(call *tensor.Call) error {
		var parts []*Matrix
		for _, g := range segments {
			call.Reserve(2 * g.index.rows.bytes())
			b := g.liveRows()
			parts, all.ids = append(parts, b.rows), append(all.ids, b.ids...)
		}
		if added.rows != nil {
			call.Reserve(added.rows.bytes())
			parts, all.ids = append(parts, added.rows), append(all.ids, added.ids...)
		}
		all.rows, err = x.form.Append(parts...)
		return err
	})
	return all, err
}

// Query returns the k nearest rows to each query, as [Index.Query] does.
func (x *LiveIndex) Query(ctx context.Context, queries *Matrix, k int, options ...Option) (*Matches, error) {
	found, err := x.query(ctx, queries, k, nil, options)
	return found, named("LiveIndex.Query", err)
}

// QueryAmong is [LiveIndex.Query] of only the rows with some ids, of which there may be fewer than k, or none. An
// id that the index lacks is passed over. The fewer they are, the wider a query walks, until it is quicker to measure them all.
func (x *LiveIndex) QueryAmong(ctx context.Context, queries *Matrix, k int, ids []int64, options ...Option) (*Matches, error) {
	if x.Metric() == Precomputed {
		return nil, named("LiveIndex.QueryAmong", errPrecomputed)
	}
	found, err := x.query(ctx, queries, k, &ids, options)
	return found, named("LiveIndex.QueryAmong", err)
}

func (x *LiveIndex) query(ctx context.Context, queries *Matrix, k int, among *[]int64, options []Option) (*Matches, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	c, err := x.configFor(options)
	switch {
	case err != nil:
		return nil, err
	case queries == nil || queries.Columns() != x.Columns():
		return nil, fmt.Errorf("queries: want %d columns as in the rows: %w", x.Columns(), tensor.ErrShape)
	case k > x.state.len() && (among == nil || k > maxPadded):
		return nil, fmt.Errorf("got %d rows, want at least k = %d: %w", x.state.len(), k, ErrTooFewRows)
	}
	if err := checkK(queries.Rows(), k); err != nil {
		return nil, err
	}
	var best *Matches
	for _, g := range x.state.segments {
		subset := g.subset()
		if among != nil {
			subset = g.among(*among)
		}
		if subset != nil && len(subset.Rows) == 0 {
			continue
		}
		found, err := g.query(ctx, c, queries, k, subset)
		if err != nil {
			return nil, err
		}
		best, c.progress = mergeMatches(best, found), nil
	}
	if best == nil {
		best = noMatches(queries.Rows(), k)
	}
	return best, nil
}

// maxPadded is the greatest k that a filter may ask of an index with fewer rows.
const maxPadded = 1 << 16

func noMatches(queries, k int) *Matches {
	return &Matches{k, slices.Repeat([]int64{-1}, queries*k), slices.Repeat([]float32{float32(math.Inf(1))}, queries*k)}
}

// mergeMatches returns the nearest of two sets of lists, of which the first may be nil.
func mergeMatches(a, b *Matches) *Matches {
	if a == nil {
		return b
	}
	out := noMatches(len(a.IDs)/a.K, a.K)
	for first := 0; first < len(a.IDs); first += a.K {
		p, q := first, first
		for at := first; at < first+a.K; at++ {
			if cmp.Or(cmp.Compare(a.Distances[p], b.Distances[q]), cmp.Compare(a.IDs[p], b.IDs[q])) <= 0 {
				out.IDs[at], out.Distances[at], p = a.IDs[p], a.Distances[p], p+1
			} else {
				out.IDs[at], out.Distances[at], q = b.IDs[q], b.Distances[q], q+1
			}
		}
	}
	return out
}

func (x *LiveIndex) snapshot() liveState {
	x.mu.RLock()
	defer x.mu.RUnlock()
	return x.state
}

// Len returns the number of rows.
func (x *LiveIndex) Len() int { return x.snapshot().len() }

// Columns returns the number of values in a row.
func (x *LiveIndex) Columns() int { return cmp.Or(x.form, &Matrix{}).Columns() }

// K returns the size of the lists of [LiveIndex.Graph].
func (x *LiveIndex) K() int { return x.k }

// Metric returns the metric.
func (x *LiveIndex) Metric() Metric { return x.config.metric }

// IDs returns the rows' ids, in the order in which they were added.
func (x *LiveIndex) IDs() []int64 {
	ids := []int64{}
	for _, g := range x.snapshot().segments {
		ids = append(ids, g.liveIDs()...)
	}
	return ids
}

// IsExact reports whether queries are exact unless an option says otherwise.
func (x *LiveIndex) IsExact() bool {
	return !slices.ContainsFunc(x.snapshot().segments, func(g *segment) bool { return !g.index.IsExact() })
}

// Recall returns that of the largest segment's graph, as in [Neighbors].
func (x *LiveIndex) Recall() float64 {
	if segments := x.snapshot().segments; len(segments) > 0 {
		return segments[0].index.neighbors.Recall
	}
	return 1
}

// Graph returns each row's neighbours, with rows numbered as in [LiveIndex.IDs]. After a change it has to search for them.
func (x *LiveIndex) Graph(ctx context.Context, options ...Option) (*Neighbors, error) {
	x.mu.RLock()
	defer x.mu.RUnlock()
	c, err := x.configFor(options)
	if err != nil {
		return nil, named("LiveIndex.Graph", err)
	}
	if only := x.state.whole(); only != nil && c.metric != InnerProduct && only.index.neighbors.K == x.k {
		own := *only.index.neighbors
		own.Indices, own.Distances = slices.Clone(own.Indices), slices.Clone(own.Distances)
		return &own, nil
	}
	all, err := x.gather(ctx, c, x.state.segments, batch{})
	if err != nil {
		return nil, named("LiveIndex.Graph", err)
	}
	return Graph(ctx, all.rows, x.k, c.option())
}

// whole returns the segment that is the whole index, if there is one and none of its rows is removed.
func (s liveState) whole() *segment {
	if len(s.segments) == 1 && s.segments[0].live == len(s.segments[0].ids) {
		return s.segments[0]
	}
	return nil
}

// Close waits for the calls under way, and releases the rows and any file that they are mapped from.
func (x *LiveIndex) Close() error {
	x.changing.Lock()
	defer x.changing.Unlock()
	x.mu.Lock()
	defer x.mu.Unlock()
	x.state, x.closed = liveState{}, true
	if x.file == nil {
		return nil
	}
	return x.file.Close()
}
