package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"syscall"
)

// launcherArgument makes this program call [launch] and nothing else.
const launcherArgument = "--launch-and-print-peak-memory"

// peakMemory runs a command and returns the most bytes it had resident. Linux
// counts a parent's peak against its child, so a fresh, small copy of this
// program starts the command.
func peakMemory(ctx context.Context, command ...string) (float64, error) {
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	text, err := output(exec.CommandContext(ctx, self, append([]string{launcherArgument}, command...)...))
	if err != nil {
		return 0, err
	}
	return strconv.ParseFloat(text, 64)
}

// buildCommand returns the path of the kiln command.
func (b *bench) buildCommand(ctx context.Context) (string, error) {
	program := filepath.Join(b.scratch, "kiln")
	_, err := output(exec.CommandContext(ctx, "go", "build", "-C", repository, "-o", program, "./cmd/kiln"))
	return program, err
}

// commandMemory builds the kiln command, and returns its [peakMemory] on some arguments.
func (b *bench) commandMemory(ctx context.Context, args ...string) (float64, error) {
	program, err := b.buildCommand(ctx)
	if err != nil {
		return 0, err
	}
	return peakMemory(ctx, slices.Concat([]string{program}, args, []string{"--backend", "cpu", "--threads", strconv.Itoa(b.threads)})...)
}

// launch runs a command and prints its peak resident memory in bytes.
func launch(ctx context.Context, command []string) error {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	if _, err := output(cmd); err != nil {
		return err
	}
	usage, ok := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	if !ok {
		return errors.New("this system does not report peak memory")
	}
	peak := usage.Maxrss
	if runtime.GOOS != "darwin" {
		peak *= 1024
	}
	_, err := fmt.Println(peak)
	return err
}

// heapBytesPerCall returns what a call allocates on the Go heap, after one to
// warm up.
func heapBytesPerCall(call func() error) (float64, error) {
	const calls = 10
	var before, after runtime.MemStats
	for i := range calls + 1 {
		if i == 1 {
			runtime.ReadMemStats(&before)
		}
		if err := call(); err != nil {
			return 0, err
		}
	}
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc-before.TotalAlloc) / calls, nil
}
