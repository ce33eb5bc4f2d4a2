package gpu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"time"

	"github.com/kiln/kiln/internal/gpu/driver"
)

// A batch ends at the first of these. They are enough to hide the cost of
// submitting it, and little enough that the GPU starts early.
const (
	batchCommands = 64
	batchSeconds  = 2e-3
	batchBytes    = driver.MaxCopy
)

// These bound how far the host runs ahead of the GPU, and so how much work
// remains after a context ends. A driver would block at about 1,024 commands.
const (
	queuedBatches = 12
	queuedSeconds = 2 * partSeconds
	queuedBytes   = 8 * driver.MaxCopy
)

// queue is the work that has been given to the driver, and is not known to be done.
type queue struct {
	open      batch
	submitted []batch // oldest first
	done      uint64  // the number of the latest finished batch
	draining  int     // goroutines that wait for an empty queue, and meanwhile keep others out

	// The latest finished batch ended between these times.
	endedAfter, endedBefore time.Time
}

type batch struct {
	number   uint64
	commands int
	bytes    int     // copied
	seconds  float64 // by estimate
	shares   []share

	opened, submitted time.Time
	pending           time.Time // when it was last seen unfinished
}

// ended is ctx.Err for use under the lock. It only looks at the channel of a context that
// goes on, since the Err of a caller's own type may call back into the session.
func ended(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	default:
		return nil
	}
}

// admit waits until the queue has room for a command.
func (d *Device) admit(ctx context.Context) error {
	q := &d.queue
	if err := ended(ctx); err != nil {
		return err
	}
	return d.await(ctx, func() bool {
		seconds, bytes := 0.0, 0
		for i := range q.submitted {
			seconds, bytes = seconds+q.submitted[i].seconds, bytes+q.submitted[i].bytes
		}
		return q.draining == 0 && len(q.submitted) < queuedBatches && seconds < queuedSeconds && bytes < queuedBytes
	})
}

// queued adds to the open batch a command that the driver has taken, or returns
// the driver's error.
func (d *Device) queued(err error, buffers []*Buffer, bytes int, work ...share) error {
	if err != nil {
		return d.note(err)
	}
	b := &d.queue.open
	if b.commands == 0 {
		b.opened = time.Now()
	}
	for _, buffer := range buffers {
		buffer.lease.used = b.number
	}
	b.commands++
	b.bytes += bytes
	for _, s := range work {
		b.seconds += s.seconds()
	}
	b.shares = append(b.shares, work...)
	if b.commands < batchCommands && b.seconds < batchSeconds && b.bytes < batchBytes && tracing.Load() == nil {
		return nil
	}
	if err := d.submit(); err != nil {
		return err
	}
	return d.retire()
}

func (d *Device) submit() error {
	q := &d.queue
	if q.open.commands == 0 || d.err != nil {
		return d.err
	}
	if err := d.driver.Submit(); err != nil {
		return d.lose(err)
	}
	q.open.submitted = time.Now()
	q.submitted, q.open = append(q.submitted, q.open), batch{number: q.open.number + 1}
	return nil
}

// lose gives the device up after an error of its queue, whose state is then unknown.
func (d *Device) lose(err error) error {
	if !errors.Is(err, driver.ErrDeviceLost) {
		d.hung = true
		err = fmt.Errorf("%s: %w", err.Error(), driver.ErrDeviceLost)
	}
	return d.note(err)
}

// retire forgets the batches that are done, and gives up on one that is hung.
func (d *Device) retire() error {
	for q := &d.queue; len(q.submitted) > 0; {
		b, asked := &q.submitted[0], time.Now()
		done, elapsed, err := d.driver.Poll()
		if err != nil {
			return d.lose(err)
		}
		if !done {
			b.pending = asked
			if waited := asked.Sub(later(b.submitted, q.endedBefore)); waited > d.timeout {
				return d.lose(fmt.Errorf("%s has not finished %s in %v, and KILN_GPU_TIMEOUT sets how long to wait",
					d.info.Name, b.describe(), waited.Round(time.Millisecond)))
			}
			return nil
		}
		now := time.Now()
		least, most := q.duration(b, elapsed, now)
		b.calibrate(least.Seconds(), most.Seconds())
		elapsed = cmp.Or(elapsed, now.Sub(later(b.opened, q.endedBefore)))
		d.counters.Busy += elapsed
		b.noteInTrace(elapsed)
		q.done, q.endedAfter, q.endedBefore = b.number, b.pending, now
		q.submitted = slices.Delete(q.submitted, 0, 1)
	}
	return nil
}

// duration bounds the time that the GPU spent on a batch, which has just been seen done.
func (q *queue) duration(b *batch, elapsed time.Duration, now time.Time) (least, most time.Duration) {
	if elapsed > 0 { // which may include waiting for the host to add commands
		return elapsed - b.submitted.Sub(b.opened), elapsed
	}
	if !b.pending.IsZero() {
		least = b.pending.Sub(later(b.submitted, q.endedBefore))
	}
	return least, now.Sub(later(b.opened, q.endedAfter))
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

func (b *batch) describe() string {
	var names []string
	for _, s := range b.shares {
		if name := s.program.Source.Entry; !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) == 0 {
		return "a copy"
	}
	return fmt.Sprint("the kernels ", names)
}

// await polls the GPU until ready holds, the device fails or ctx ends. It lets
// go of the lock between polls.
func (d *Device) await(ctx context.Context, ready func() bool) error {
	if d.err != nil || ready() {
		return d.err
	}
	for start := time.Now(); d.err == nil; d.pause(time.Since(start)) {
		if err := d.retire(); err != nil || ready() {
			return err
		}
		if err := ended(ctx); err != nil {
			return err
		}
	}
	return d.err
}

// pause lets go of the lock for a small part of the time that a wait has taken so far.
func (d *Device) pause(waited time.Duration) {
	const spinning, longest = 100 * time.Microsecond, time.Millisecond
	d.mu.Unlock()
	defer d.mu.Lock()
	if waited < spinning {
		runtime.Gosched()
	} else {
		sleep(min(waited/32, longest))
	}
}

// finish waits for the commands so far.
func (d *Device) finish(ctx context.Context) error {
	if err := d.submit(); err != nil {
		return err
	}
	last := d.queue.open.number - 1
	return d.await(ctx, func() bool { return d.queue.done >= last })
}

// drain is finish, but no other goroutine can add a command meanwhile.
func (d *Device) drain(ctx context.Context) error {
	d.queue.draining++
	defer func() { d.queue.draining-- }()
	return d.finish(ctx)
}

// Wait returns when the work that has been queued is done, or ctx ends.
func (d *Device) Wait(ctx context.Context) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.finish(ctx)
}

// Queue calls f, which gives the driver's device a command of another library
// that uses the buffers.
func (d *Device) Queue(ctx context.Context, f func(driver.Device) error, buffers ...*Buffer) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if err := d.admit(ctx); err != nil {
		return err
	}
	return d.queued(f(d.driver), buffers, 0)
}
