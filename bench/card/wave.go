package main

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"
)

// A wave is parts that prepare side by side, and are then timed one at a time.
// Each starts with a shared lock on one file, and waits for that lock alone before
// its timing. So nothing is timed until all are prepared.
const (
	waveLockVariable = "KILN_CARD_WAVE"
	waveLockFile     = 3 // the first after standard error
)

func (r *runner) runWave(ctx context.Context, wave []part) {
	var together time.Duration
	for _, p := range wave {
		together += p.timeout
	}
	for i := range wave {
		lock, err := os.Create(filepath.Join(r.scratch, "wave"))
		if err == nil {
			err = syscall.Flock(int(lock.Fd()), syscall.LOCK_SH)
		}
		if err != nil {
			r.end(wave[i], outcome{status: failed, reason: err.Error()}, 0)
			return
		}
		wave[i].lock, wave[i].timeout = lock, together
	}
	var running sync.WaitGroup
	for _, p := range wave {
		running.Go(func() {
			defer p.lock.Close()
			r.runPart(ctx, p)
		})
	}
	running.Wait()
}

// awaitTurn returns when the other parts of this one's wave are waiting, or have ended.
func awaitTurn() error {
	if os.Getenv(waveLockVariable) == "" {
		return nil
	}
	return syscall.Flock(waveLockFile, syscall.LOCK_EX)
}
