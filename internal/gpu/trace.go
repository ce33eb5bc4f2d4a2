package gpu

import (
	"sync"
	"sync/atomic"
	"time"
)

// Command is a launch or a copy that a GPU has run.
type Command struct {
	Kernel  string // or "" for a copy
	Bytes   int    // copied
	Queued  time.Time
	Elapsed time.Duration // by the GPU's clock, or else the host's
}

type trace struct {
	mu       sync.Mutex
	commands []Command
}

var tracing atomic.Pointer[trace]

// Trace returns the commands that any device finishes while f runs. Each is timed
// alone, which adds a few microseconds to it. Calls may not overlap.
func Trace(f func()) []Command {
	t := new(trace)
	tracing.Store(t)
	f()
	tracing.Store(nil)
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.commands
}

func (b *batch) noteInTrace(elapsed time.Duration) {
	t := tracing.Load()
	if t == nil {
		return
	}
	c := Command{Bytes: b.bytes, Queued: b.opened, Elapsed: elapsed}
	if len(b.shares) > 0 {
		c.Kernel = b.shares[0].program.Source.Entry
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.commands = append(t.commands, c)
}
