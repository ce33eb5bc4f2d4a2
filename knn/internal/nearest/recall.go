package nearest

import (
	"math"
	"slices"
)

// Recall is the share of the true neighbours that a search finds, from a sample of its lists.
type Recall struct{ Mean, StandardError float64 }

// Enough reports whether the recall is at least 0.95, with two standard errors to spare.
func (r Recall) Enough() bool { return r.Mean-2*r.StandardError >= 0.95 }

// RecallRows is the size of that sample.
const RecallRows = 200

// recallSample is a sample of the rows, and the true distance from each to its k-th nearest other.
type recallSample struct {
	rows   []int32
	space  *space // of the sample
	limits []float32
}

// newRecallSample needs an estimator whose positions are its rows, and more than k of those.
func newRecallSample(j *Job, part stage, base *estimator, k int, lifted bool) *recallSample {
	p := &recallSample{rows: SampleOf(base.N, RecallRows, j.Seed)}
	sample := base.Select(p.rows)
	if lifted {
		_, first := sample.Entries(0)
		sample = sample.Unlifted().LiftedQueries(math.Sqrt(squaredLength(first)))
	}
	p.space = newSpace(j, base.Metric, sample)
	truth := NewResult(j, len(p.rows), k+1)
	exactSearch(j, part, base, base.order, base.forQueries(j, p.space), truth)
	for i, row := range p.rows {
		list := truth.slice(i, i+1)
		last := k - count(lifted && !slices.Contains(list.Indices[:k], row)) // a lifted row need not be near its own query
		p.limits = append(p.limits, list.Distances[last])
	}
	return p
}

// RecallOf takes, for each of a sample, its true k-th distance and the distances that were found. Of rows that tie, any will do.
func RecallOf(limits []float32, distances func(i int) []float32) Recall {
	var sum, squares float64
	for i, limit := range limits {
		list, right := distances(i), 0
		for _, d := range list {
			right += count(d <= limit)
		}
		share := float64(right) / float64(len(list))
		sum, squares = sum+share, squares+share*share
	}
	n := float64(len(limits))
	mean := sum / n
	return Recall{mean, math.Sqrt(max(0, squares/n-mean*mean) / n)}
}

// MaxEffort is the most effort that a search takes.
const MaxEffort = 16

type effortKey struct {
	entryKey
	k     int
	least float64
}

// EffortFor returns the effort, from the job's up, at which queries that are like the rows have
// enough recall, or 0 if they need an exact search. It asks for the neighbours of a sample of
// the rows, each with itself hidden, so the answer does not depend on any query.
func (x *Searcher) EffortFor(j *Job, k int) (float64, error) {
	key := effortKey{entryKey{j.Tier, encInt8}, k, j.Effort}
	if known, ok := x.efforts.Load(key); ok {
		return known.(float64), nil
	}
	g, err := x.prepare(j, encInt8)
	if err != nil || 2*beamWidth(k, j.Effort) > g.N {
		return 0, err
	}
	trial := j.quiet(j.Effort)
	p := newRecallSample(trial, stage{}, g.estimator, k, x.Lifted)
	effort := 0.0
	for ; effort == 0 && trial.Effort <= MaxEffort && 2*beamWidth(k, trial.Effort) <= g.N; trial.Effort *= 2 {
		found := NewResult(j, len(p.rows), k)
		x.answer(trial, stage{}, g, p.space, p.rows, found)
		if RecallOf(p.limits, func(i int) []float32 { return found.slice(i, i+1).Distances }).Enough() {
			effort = trial.Effort
		}
	}
	if err := j.Context.Err(); err != nil {
		return 0, err
	}
	x.efforts.Store(key, effort)
	return effort, nil
}
