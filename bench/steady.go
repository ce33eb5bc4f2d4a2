package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/cpu"

	"github.com/kiln/kiln/internal/atomicfile"
)

const (
	// stalled is how many times its own best a peer may take. One whose threads wait on each other can take ten.
	stalled = 1.5
	tries   = 3
)

// bestTimes is the least that each peer has taken for each case, on this kind of machine.
type bestTimes struct {
	path    string // or "" to keep them for one run
	seconds map[string]float64
}

func loadBestTimes() (*bestTimes, error) {
	dir, err := cacheDir()
	if err != nil {
		return nil, err
	}
	t := &bestTimes{filepath.Join(dir, "best.json"), map[string]float64{}}
	data, err := os.ReadFile(t.path)
	if errors.Is(err, fs.ErrNotExist) {
		return t, nil
	}
	if err == nil {
		err = json.Unmarshal(data, &t.seconds)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", t.path, err)
	}
	return t, nil
}

// steadily repeats a measurement while its peer is far from its own best. If it
// stays so, the result is marked, and has the peer's best in place of its time.
func (b *bench) steadily(measure func() (comparison, error)) (comparison, error) {
	for try := 1; ; try++ {
		c, err := measure()
		if err != nil {
			return c, err
		}
		key := fmt.Sprint(processor(), ", AVX-512 ", cpu.X86.HasAVX512F, ", threads ", b.threads, ": ", c.Case, ": ", c.Peer)
		best := c.peerBest
		if earlier, known := b.best.seconds[key]; known {
			best = min(best, earlier)
		}
		b.best.seconds[key] = best
		if c.PeerSeconds > stalled*best && c.Checked {
			if try < tries {
				continue
			}
			c.Unsteady, c.PeerSeconds, c.Ratio = true, best, best/c.KilnSeconds
		}
		return c, b.best.save()
	}
}

func (t *bestTimes) save() error {
	if t.path == "" {
		return nil
	}
	data, err := json.Marshal(t.seconds)
	if err != nil {
		return err
	}
	return atomicfile.Write(t.path, func(w io.Writer) error {
		_, err := w.Write(data)
		return err
	})
}
