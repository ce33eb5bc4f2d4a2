package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/cpu"
)

// peer is a program that times one case of another library.
//
// It finds its inputs as raw files in its working directory, and prints a line
// with its name when it is ready. For each line "CALLS BATCHES SECONDS" on its
// standard input it takes a [turn] and prints the time. When the input ends it
// prints the bytes of its result and exits.
//
// Between turns it is stopped, so that threads which spin while they wait for
// work cannot take cores from the other sides.
type peer struct {
	name string
	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *bufio.Reader
}

// startPeer returns once the peer is ready. The caller must call stop.
func startPeer(ctx context.Context, dir string, threads int, command []string) (*peer, error) {
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = dir, peerEnvironment(os.Environ(), threads), os.Stderr
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &peer{name: command[0], cmd: cmd, in: in, out: bufio.NewReader(out)}
	if p.name, err = p.reply(); err != nil {
		p.stop()
		return nil, err
	}
	return p, nil
}

// peerEnvironment drops the settings that could slow a peer down, such as
// OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE, and gives it its threads.
func peerEnvironment(inherited []string, threads int) []string {
	env := slices.DeleteFunc(slices.Clone(inherited), func(setting string) bool {
		return slices.ContainsFunc([]string{"OPENBLAS_", "GOTO_", "MKL_", "OMP_", "KMP_", "GOMP_", "ATEN_", "PYTHON"},
			func(prefix string) bool { return strings.HasPrefix(setting, prefix) })
	})
	for _, library := range []string{"OMP", "OPENBLAS", "MKL"} {
		env = append(env, fmt.Sprintf("%s_NUM_THREADS=%d", library, threads))
	}
	if !cpu.X86.HasAVX512F {
		env = append(env, peersWithoutAVX512...)
	}
	// kiln recycles its memory, so let glibc keep a peer's too, rather than
	// fault every temporary in afresh.
	return append(env, "MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4294967295", "PYTHONNOUSERSITE=1")
}

// reply reads a line, and stops the peer until its next turn.
func (p *peer) reply() (string, error) {
	line, err := p.out.ReadString('\n')
	if err != nil {
		p.stop()
		return "", fmt.Errorf("peer %s ended early: %v", p.name, p.cmd.ProcessState)
	}
	return strings.TrimSpace(line), p.cmd.Process.Signal(syscall.SIGSTOP)
}

// take is the peer's [side].
func (p *peer) take(t turn) (float64, error) {
	if err := p.cmd.Process.Signal(syscall.SIGCONT); err != nil {
		return 0, fmt.Errorf("peer %s: %w", p.name, err)
	}
	if _, err := fmt.Fprintln(p.in, t.calls, t.batches, t.length.Seconds()); err != nil {
		return 0, fmt.Errorf("peer %s: %w", p.name, err)
	}
	line, err := p.reply()
	if err != nil {
		return 0, err
	}
	seconds, err := strconv.ParseFloat(line, 64)
	if err != nil || !(seconds > 0) {
		return 0, fmt.Errorf("peer %s: got %q, want a time", p.name, line)
	}
	return seconds, nil
}

// result ends the peer, and returns the bytes of its result.
func (p *peer) result() ([]byte, error) {
	if err := errors.Join(p.cmd.Process.Signal(syscall.SIGCONT), p.in.Close()); err != nil {
		return nil, fmt.Errorf("peer %s: %w", p.name, err)
	}
	data, err := io.ReadAll(p.out)
	if err := errors.Join(err, p.cmd.Wait()); err != nil {
		return nil, fmt.Errorf("peer %s: %w", p.name, err)
	}
	return data, nil
}

// stop kills the peer unless it has ended.
func (p *peer) stop() {
	if p.cmd.ProcessState == nil {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	}
}
