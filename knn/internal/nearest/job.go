package nearest

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/par"
)

// Job is where and how a search runs.
type Job struct {
	Context  context.Context
	Threads  int
	Tier     cpu.Tier
	Seed     uint64
	Effort   float64
	Subset   *Subset                // of the rows, for a [Searcher] and for [Frame.Refine]; nil for all
	Progress func(fraction float64) // may be nil; calls never overlap

	memory    *ledger
	reporting sync.Mutex
}

// NewJob returns a job that calls reserve before it allocates.
func NewJob(ctx context.Context, threads int, tier cpu.Tier, reserve func(bytes int64) (release func())) *Job {
	return &Job{Context: ctx, Threads: threads, Tier: tier, memory: &ledger{reserve: reserve}}
}

// quiet returns the job with another effort, and no reports of progress.
func (j *Job) quiet(effort float64) *Job {
	return &Job{Context: j.Context, Threads: j.Threads, Tier: j.Tier, Seed: j.Seed, Effort: effort, memory: j.memory}
}

// parallelFor calls body on the job's threads, for ranges that cover [0, n). They have
// the given length, or down to an eighth of it if threads would be idle. It skips those that
// are left once the context is done, so callers check the context before they rely on the results.
func (j *Job) parallelFor(n, grain int, body func(worker, from, to int)) {
	_ = par.For(j.Context, j.Threads, n, par.Grain(j.Threads, n, grain/8, grain), body)
}

// stage is a part of the whole work, from 0 to 1.
type stage struct{ from, to float64 }

// parallelStage is parallelFor for work that is reported as a stage.
func (j *Job) parallelStage(s stage, n, grain int, body func(worker, from, to int)) {
	var done atomic.Int64
	j.parallelFor(n, grain, func(worker, from, to int) {
		body(worker, from, to)
		j.report(s.from + (s.to-s.from)*float64(done.Add(int64(to-from)))/float64(n))
	})
}

func (j *Job) report(fraction float64) {
	if j.Progress != nil && j.reporting.TryLock() {
		defer j.reporting.Unlock()
		j.Progress(fraction)
	}
}

// perWorker returns a function that gives each worker its own value, made on first use.
func perWorker[T any](j *Job, fresh func() *T) func(worker int) *T {
	values := make([]*T, j.Threads)
	return func(worker int) *T {
		if values[worker] == nil {
			values[worker] = fresh()
		}
		return values[worker]
	}
}

// mix hashes two words, with the finaliser of SplitMix64.
func mix(a, b uint64) uint64 {
	z := a + (b+1)*0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}
