package knn

import (
	"context"
	"fmt"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// Option is a setting of a search. Of two that disagree, the later holds.
type Option func(*config)

type method uint8

const (
	bySize method = iota
	exact
	approximate
	checked // approximate, for as long as that has enough recall
)

type config struct {
	session  *tensor.Session
	metric   Metric
	seed     uint64
	method   method
	effort   float64
	progress func(done, total int)
}

// WithSession sets the session whose device and threads do the work, within its
// memory limit. The default, also for nil, is [tensor.DefaultSession]. To stop the
// work, use the call's context, not one of the session's.
func WithSession(s *tensor.Session) Option { return func(c *config) { c.session = s } }

// WithMetric sets the metric. The default is [Euclidean].
func WithMetric(m Metric) Option { return func(c *config) { c.metric = m } }

// WithSeed sets the seed of approximate search. The default is 0.
func WithSeed(seed uint64) Option { return func(c *config) { c.seed = seed } }

// WithProgress sets a function that is told how much of the work is done. Its
// calls may come from any goroutine but never overlap. done rises, and reaches
// total when the search has succeeded.
func WithProgress(f func(done, total int)) Option { return func(c *config) { c.progress = f } }

// Exact asks for the true neighbours at any size.
func Exact() Option { return func(c *config) { c.method = exact } }

// Approximate asks for approximate search at any size, and whatever its recall. [Search] and
// [Precomputed] distances stay exact.
func Approximate() Option { return func(c *config) { c.method = approximate } }

// WithEffort trades the time of approximate search for its recall. The default
// is 1, and the range is 0.25 to 16. Time grows about in proportion. A search raises
// its effort if the recall is low, unless that is below 1 or [Approximate] is given.
func WithEffort(effort float64) Option { return func(c *config) { c.effort = effort } }

// with returns the settings after some options.
func (c config) with(options []Option) (config, error) {
	for _, o := range options {
		if o != nil {
			o(&c)
		}
	}
	if !(c.effort >= 0.25 && c.effort <= nearest.MaxEffort) {
		return c, fmt.Errorf("effort: got %v, want 0.25 to 16: %w", c.effort, tensor.ErrArgument)
	}
	return c, c.metric.check()
}

// overridden returns an index's settings for one call.
func (c config) overridden(options []Option) (config, error) {
	changed, err := c.with(options)
	changed.seed = c.seed
	if err == nil && changed.metric != c.metric {
		err = fmt.Errorf("got the metric %v, want the index's, %v: %w", changed.metric, c.metric, tensor.ErrArgument)
	}
	return changed, err
}

// option returns all the settings as one.
func (c config) option() Option { return func(other *config) { *other = c } }

func configure(options []Option) (config, error) { return config{effort: 1}.with(options) }

func (c config) sessionFor(ctx context.Context) *tensor.Session {
	if c.session == nil {
		return tensor.DefaultSession().WithContext(ctx)
	}
	return c.session.WithContext(ctx)
}

const progressSteps = 1000

// run calls search with a job on the session, and reports its progress.
func run[T any](ctx context.Context, c config, search func(*tensor.Session, *nearest.Job) (*T, error)) (*T, error) {
	s := c.sessionFor(ctx)
	var found *T
	err := s.RunOnHost(func(call *tensor.Call) (err error) {
		job := newJob(call)
		job.Seed, job.Effort, job.Progress = c.seed, c.effort, c.reporter()
		found, err = search(s, job)
		return err
	})
	if err != nil {
		return nil, err
	}
	if c.progress != nil {
		c.progress(progressSteps, progressSteps)
	}
	return found, nil
}

// reporter returns what passes a job's progress on to the caller, short of its end, or nil.
func (c config) reporter() func(fraction float64) {
	if c.progress == nil {
		return nil
	}
	reported := 0
	return func(fraction float64) {
		if done := min(int(fraction*progressSteps), progressSteps-1); done > reported {
			reported = done
			c.progress(done, progressSteps)
		}
	}
}

// newJob returns a job with a call's context, threads, instruction set and memory limit.
func newJob(c *tensor.Call) *nearest.Job {
	return nearest.NewJob(c.Context(), c.Threads(), cpu.Tier(c.InstructionSet()), c.Reserve)
}
