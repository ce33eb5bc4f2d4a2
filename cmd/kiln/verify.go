package main

import (
	"fmt"
	"io"
	"runtime"

	"github.com/kiln/kiln/tensor"
)

type verifyCommand struct{ opFilter }

type verifyReport struct {
	Backend       tensor.Backend `json:"backend"`
	Device        string         `json:"device"`
	Ops           int            `json:"ops"`
	Cases         int            `json:"cases"`
	Failed        int            `json:"failed"`
	Unsupported   int            `json:"unsupported"`
	HostFallbacks int64          `json:"host_fallbacks"`
	Failures      []failure      `json:"failures"`
}

type failure struct {
	Op    string `json:"op"`
	Case  string `json:"case"`
	Error string `json:"error"`
}

// failuresShown bounds each op's lines in the text report.
const failuresShown = 5

func (c verifyCommand) Run(e *environment) error {
	ops, err := c.ops()
	if err != nil {
		return err
	}
	s, err := e.session()
	if err != nil {
		return err
	}
	e.say("kiln %s, %s %s/%s\nback end: %s\nstrict: %v\n", version(), runtime.Version(), runtime.GOOS, runtime.GOARCH, describe(s), e.Strict)
	r := verifyReport{Backend: s.Backend(), Device: s.DeviceInfo().Name, Ops: len(ops), Failures: []failure{}}
	for _, op := range ops {
		r.add(e, op, s.Verify(op))
		// After a fault that takes the device down, later ops get a new one.
		if s.Sync() != nil {
			if err := s.SetBackend(s.Backend()); err != nil {
				return fmt.Errorf("%w: after %s the device does not open again: %w", errCheckFailed, op.Name, err)
			}
		}
	}
	r.HostFallbacks = s.Stats().HostFallbacks
	err = e.report(r, func(w io.Writer) {
		fmt.Fprintf(w, "\n%s, %s: %d failed, %d unsupported (float64), %s through the host\n",
			plural(r.Ops, "op"), plural(r.Cases, "case"), r.Failed, r.Unsupported, plural(int(r.HostFallbacks), "round trip"))
	})
	if err == nil && r.Failed > 0 {
		return fmt.Errorf("%w: %s", errCheckFailed, plural(r.Failed, "case"))
	}
	return err
}

func (r *verifyReport) add(e *environment, op *tensor.Op, verdicts []tensor.Verdict) {
	var failures []failure
	unsupported := 0
	for _, v := range verdicts {
		if v.Err != nil {
			failures = append(failures, failure{op.Name, v.Case, v.Err.Error()})
		} else if v.Unsupported {
			unsupported++
		}
	}
	r.Cases, r.Failed, r.Unsupported = r.Cases+len(verdicts), r.Failed+len(failures), r.Unsupported+unsupported
	r.Failures = append(r.Failures, failures...)

	status, note := "ok", ""
	if unsupported > 0 {
		note = fmt.Sprintf(", %d unsupported", unsupported)
	}
	if len(failures) > 0 {
		status, note = "FAIL", fmt.Sprintf("%s, %d failed", note, len(failures))
	}
	e.say("%-4s  %-28s %s%s", status, op.Name, plural(len(verdicts), "case"), note)
	for _, f := range failures[:min(len(failures), failuresShown)] {
		e.say("      %s: %s", f.Case, f.Error)
	}
}
