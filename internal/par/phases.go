package par

import (
	"sync/atomic"
	"time"
)

// Phases is work in many short phases, each of a few parts that need all of the phase before. Where a [For]
// for each phase would cost several trips between the cores, this costs one, and a part stays on one core.
//
// There is a task of a For for each part, which calls [Phases.Run]. The tasks need not run at once.
type Phases struct {
	parts  []progress
	failed atomic.Bool
}

// progress counts the phases of one part. Others read claimed only when its thread is late.
type progress struct {
	_       [128]byte
	claimed atomic.Int64
	_       [128]byte
	done    atomic.Int64
}

// NewPhases returns work whose phases each have so many parts.
func NewPhases(parts int) *Phases { return &Phases{parts: make([]progress, parts)} }

// patience is how many times a thread polls in a phase before it takes the parts that nobody has begun.
const patience = 64

// Run calls body for the part own of each phase, and for any other part whose thread is late.
// It returns when all the phases are done, or when body has panicked on another thread.
func (p *Phases) Run(own, phases int, body func(phase, part int)) {
	finished := false
	defer func() {
		if !finished {
			p.failed.Store(true)
		}
	}()
	for phase := 0; phase < phases && !p.failed.Load(); phase++ {
		p.try(phase, own, body)
		polls := 0
		for part := range p.parts {
			over := func() bool { return p.parts[part].done.Load() > int64(phase) || p.failed.Load() }
			for ; polls < patience && !over(); polls++ {
				Pause()
			}
			if !over() {
				p.try(phase, part, body)
			}
			for !spinUntil(over) {
				time.Sleep(spinTime) // its thread has lost its core
			}
		}
	}
	finished = true
}

// try does a part of a phase, unless that has been begun.
func (p *Phases) try(phase, part int, body func(phase, part int)) {
	if at := &p.parts[part]; at.claimed.Load() == int64(phase) && at.claimed.CompareAndSwap(int64(phase), int64(phase+1)) {
		body(phase, part)
		at.done.Store(int64(phase + 1))
	}
}
