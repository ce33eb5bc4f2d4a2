package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"
)

// part is one process of a step.
type part struct {
	name, backend string
	command       []string
	env           []string // added to the step's
	timeout       time.Duration
	// read turns a line of its output into lines of the report. The default takes those that are JSON.
	read func(text string) []line
	// ops are those that it should report. Any that it does not are reported for it.
	ops []string
	// silent says that it may succeed with no line.
	silent bool
	// optional says that the step is complete without it, if time runs out.
	optional bool
	// skip, if set, is why it cannot run here.
	skip string
	// note, if set, qualifies a pass.
	note string
	// lock, if set, is its wave's.
	lock *os.File
}

// The ways in which a part ends.
const (
	passed  = "passed"
	failed  = "failed"
	cut     = "cut" // by the step's budget, or by a signal
	skipped = "skipped"
)

type outcome struct {
	status string
	reason string
	output string // what read did not take
}

const (
	// killGrace is how long a process may take to die. One that is stuck in a driver never does.
	killGrace = 5 * time.Second
	// A part's lines and its other output are bounded, since a report must stay small enough to send.
	longestLine, mostOutput = 1 << 20, 128 << 10
	// deadlineVariable tells a part when it will be killed.
	deadlineVariable = "KILN_CARD_DEADLINE"
)

var (
	errBudget  = errors.New("the step's time ran out")
	errTimeout = errors.New("it did not end in time")
)

// execute runs a part until it ends or is out of time, and emits its lines as they come.
func (p part) execute(ctx context.Context, emit func(line)) outcome {
	if p.skip != "" {
		return outcome{status: skipped, reason: p.skip}
	}
	if ctx.Err() != nil {
		return outcome{status: cut, reason: fmt.Sprint(context.Cause(ctx), " before it started")}
	}
	ctx, cancel := context.WithTimeoutCause(ctx, p.timeout, errTimeout)
	defer cancel()
	cmd, pipe, err := p.start(ctx)
	if err != nil {
		return outcome{status: failed, reason: err.Error()}
	}
	defer pipe.Close()

	lines, bad, output := 0, 0, make(chan string, 1)
	go func() {
		output <- p.scan(pipe, func(l line) {
			lines++
			if !l.ok() {
				bad++
			}
			emit(l)
		})
	}()
	err = await(ctx, cmd)
	_ = pipe.SetReadDeadline(time.Now().Add(time.Second)) // what left the group may hold it open
	o := outcome{status: failed, output: <-output}
	switch {
	case errors.Is(err, errTimeout):
		o.reason = fmt.Sprint("it did not end in ", p.timeout)
	case err != nil && errors.Is(err, context.Cause(ctx)):
		o.status, o.reason = cut, err.Error()
	case bad > 0:
		o.reason = fmt.Sprintf("%d of its %d lines are not ok", bad, lines)
	case err != nil:
		o.reason = "its process ended with " + err.Error()
	case lines == 0 && !p.silent:
		o.reason = "it reported nothing"
	default:
		o.status, o.reason = passed, p.note
	}
	return o
}

// start starts the process in a group of its own, with all its output in one pipe.
func (p part) start(ctx context.Context) (*exec.Cmd, *os.File, error) {
	r, w, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer w.Close()
	deadline, _ := ctx.Deadline()
	cmd := exec.Command(p.command[0], p.command[1:]...)
	cmd.Env = slices.Concat(os.Environ(), p.env, []string{deadlineVariable + "=" + deadline.Format(time.RFC3339Nano)})
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = w, w, &syscall.SysProcAttr{Setpgid: true}
	if p.lock != nil {
		cmd.ExtraFiles, cmd.Env = []*os.File{p.lock}, append(cmd.Env, waveLockVariable+"=1")
	}
	if err := cmd.Start(); err != nil {
		return nil, nil, errors.Join(err, r.Close())
	}
	return cmd, r, nil
}

// await returns how a process ended, or the cause with which ctx did. It leaves none of the group running.
func await(ctx context.Context, cmd *exec.Cmd) error {
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	kill := func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) } // which fails if all have gone
	select {
	case err := <-ended:
		kill()
		return err
	case <-ctx.Done():
		kill()
	}
	select {
	case <-ended:
	case <-time.After(killGrace):
	}
	return context.Cause(ctx)
}

// scan emits the lines that read finds, and returns the start and the end of the rest.
func (p part) scan(pipe io.Reader, emit func(line)) string {
	read := p.read
	if read == nil {
		read = jsonLine
	}
	var rest []byte
	for r := bufio.NewReaderSize(pipe, longestLine); ; {
		data, err := r.ReadSlice('\n')
		lines := read(strings.TrimSpace(string(data)))
		for _, l := range lines {
			emit(l)
		}
		if lines == nil {
			rest = append(rest, data...)
		}
		if len(rest) > 2*mostOutput {
			rest = []byte(shortened(string(rest), mostOutput))
		}
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return shortened(strings.TrimSpace(string(rest)), mostOutput)
		}
	}
}

// shortened takes the middle out of a text of more than n bytes.
func shortened(text string, n int) string {
	if len(text) <= n {
		return text
	}
	return strings.ToValidUTF8(text[:n/2]+" […] "+text[len(text)-n/2:], "")
}

func jsonLine(text string) []line {
	var l line
	if json.Unmarshal([]byte(text), &l) != nil || l == nil {
		return nil
	}
	return []line{l}
}

// printLine is how a child reports. Its line is ok if err is nil.
func printLine(l line, err error) error {
	l["ok"] = err == nil
	if err != nil {
		l["error"] = err.Error()
	}
	return cmp.Or(json.NewEncoder(os.Stdout).Encode(l), err)
}
