package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strings"
	"time"

	"github.com/kiln/kiln/tensor"
)

type benchCommand struct {
	opFilter
	Case string `placeholder:"TEXT" help:"Only the cases whose names contain this."`
}

type timing struct {
	Op      string  `json:"op"`
	Case    string  `json:"case"`
	Seconds float64 `json:"seconds"`
	// These are set for a product on CUDA where cuBLAS is installed.
	Peer        string  `json:"peer,omitempty"`
	PeerSeconds float64 `json:"peer_seconds,omitempty"`
}

func (c benchCommand) Run(e *environment) error {
	ops, err := c.ops()
	if err != nil {
		return err
	}
	s, err := e.session()
	if err != nil {
		return err
	}
	timings, matched := []timing{}, false
	for _, op := range ops {
		for _, each := range op.Cases() {
			if !each.Bench || !strings.Contains(each.Name, c.Case) {
				continue
			}
			if !matched {
				e.say("back end: %s\n", describe(s))
			}
			matched = true
			t, err := timeCase(s, op, each)
			switch {
			case errors.Is(err, tensor.ErrUnsupported):
				e.say("%12s  %-24s %s", "unsupported", op.Name, each.Name)
			case err != nil:
				return fmt.Errorf("%s: %w", each.Name, err)
			default:
				timings = append(timings, t)
				e.say("%12s  %-24s %s%s", duration(t.Seconds), t.Op, t.Case, t.comparison())
			}
		}
	}
	if !matched {
		return fmt.Errorf("--case: no case of the ops %q contains %q", c.Op, c.Case)
	}
	return e.report(timings, func(io.Writer) {})
}

func (t timing) comparison() string {
	if t.Peer == "" {
		return ""
	}
	return fmt.Sprintf("  (%s: %s, ratio %.2f)", t.Peer, duration(t.PeerSeconds), t.PeerSeconds/t.Seconds)
}

func timeCase(s *tensor.Session, op *tensor.Op, c tensor.Case) (t timing, err error) {
	s = s.Scope()
	defer s.Close()
	arrays := c.Generate()
	inputs := load(s, arrays)
	t = timing{Op: op.Name, Case: c.Name}
	t.Seconds, err = fastest(s.Sync, func() error {
		outputs, err := s.Run(op, c.Attrs, inputs...)
		for _, y := range outputs {
			y.Close()
		}
		return err
	})
	if err == nil && s.Backend() == tensor.CUDA && op.Name == "matmul" && len(c.Attrs) == 0 {
		if t.PeerSeconds, err = timeCuBLAS(s, arrays); t.PeerSeconds > 0 {
			t.Peer = "cuBLAS"
		}
	}
	return t, err
}

// fastest returns the seconds for each call in the fastest of some batches,
// after one that warms up. A batch is waited for, and lasts a few milliseconds.
func fastest(wait, call func() error) (float64, error) {
	const batchSeconds, budget = 5e-3, 300 * time.Millisecond
	best, calls := math.Inf(1), 1
	var deadline time.Time
	for batch := 0; batch < 2 || time.Now().Before(deadline); batch++ {
		start := time.Now()
		for range calls {
			if err := call(); err != nil {
				return 0, err
			}
		}
		if err := wait(); err != nil {
			return 0, err
		}
		if batch == 0 {
			deadline = time.Now().Add(budget)
			continue
		}
		best = min(best, max(time.Since(start).Seconds(), 1e-7)/float64(calls))
		calls = int(math.Ceil(batchSeconds / best))
	}
	return best, nil
}
