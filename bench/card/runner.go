package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"
)

// runner runs a step's parts, and keeps its report.
type runner struct {
	options
	*report
	scratch string
}

func newRunner(o options, terminal io.Writer) (*runner, error) {
	report, err := openReport(o.out, o.step, terminal)
	if err != nil {
		return nil, err
	}
	scratch, err := os.MkdirTemp("", "kiln-card-")
	if err != nil {
		return nil, errors.Join(err, report.close())
	}
	return &runner{o, report, scratch}, nil
}

// runAll starts the chosen parts in order, and reports on each, whether or not it had time.
func (r *runner) runAll(ctx context.Context, parts []part) {
	chosen := slices.DeleteFunc(slices.Clone(parts), func(p part) bool { return !r.parts.MatchString(p.name) })
	if len(chosen) == 0 && len(parts) > 0 {
		r.end(part{name: "choice", backend: "cpu"}, outcome{status: failed, reason: fmt.Sprintf("--part: no name matches %q; one is %s", r.parts, parts[0].name)}, 0)
	}
	if r.step == "measure" {
		for wave := range slices.Chunk(chosen, r.parallel) {
			r.runWave(ctx, wave)
		}
		return
	}
	slots := make(chan struct{}, r.parallel)
	var running sync.WaitGroup
	for _, p := range chosen {
		slots <- struct{}{}
		running.Go(func() {
			r.runPart(ctx, p)
			<-slots
		})
	}
	running.Wait()
}

func (r *runner) runPart(ctx context.Context, p part) {
	start, missing := time.Now(), slices.Clone(p.ops)
	o := r.execute(ctx, p, func(l line) {
		missing = slices.DeleteFunc(missing, func(op string) bool { return op == l["op"] })
		r.add(p, l)
	})
	if o.status == passed && len(missing) > 0 {
		o.status, o.reason = failed, "it left out ops"
	}
	for _, op := range missing {
		if o.status != skipped {
			r.add(p, line{"op": op, "ok": p.accepts(o), "not_run": o.reason})
		}
	}
	r.end(p, o, time.Since(start))
}

// execute runs a part with temporary files that go when it does, and with the tuning table of OUT.
func (r *runner) execute(ctx context.Context, p part, emit func(line)) outcome {
	scratch, err := os.MkdirTemp(r.scratch, "")
	if err != nil {
		return outcome{status: failed, reason: err.Error()}
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	p.env = append(slices.Clip(p.env), "TMPDIR="+scratch, "KILN_TUNING="+filepath.Join(r.out, "tuning.json"))
	o := p.execute(ctx, emit)
	r.keepOutput(p, o.output)
	return o
}

// accepts reports whether a step may pass although its part ended so.
func (p part) accepts(o outcome) bool {
	return o.status == passed || o.status == skipped || o.status == cut && p.optional
}

func (r *runner) finish() error {
	err := r.summarize()
	return errors.Join(err, r.close(), os.RemoveAll(r.scratch))
}
