package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/kiln/kiln/tensor"
)

// peer is a Python process that does a task in one way. peers/serve.py describes the protocol.
// Each has its own, since a fault ruins CUDA for a whole process.
type peer struct {
	name     string
	cmd      *exec.Cmd
	requests *json.Encoder
	replies  *json.Decoder
	pipe     *os.File // of the replies
	// pauses says that it is stopped between turns, so that its threads do not spin on kiln's cores.
	pauses bool
	// inProcess is set for a [rival], which has no process.
	inProcess *kilnSide

	err          error   // why it has dropped out
	difference   float64 // of its result from kiln's
	disagreement error
}

// reply has the fields of every kind of reply.
type reply struct {
	timing
	stored
	Error string `json:"error"`
}

// stored describes a raw file, which is in the temporary folder under the name of its array.
type stored struct {
	DType string `json:"dtype"`
	Shape []int  `json:"shape"`
}

func peerCommand(python string, args ...string) []string {
	return append([]string{python, "-B", carried("peers/serve.py")}, args...)
}

func (t *trial) startPeers() (peers []*peer) {
	names := t.peers
	if t.backend == tensor.CPU && t.cpuPeers != nil {
		names = t.cpuPeers
	}
	if t.peerDevice == "" {
		return nil
	}
	for _, name := range names {
		p := &peer{name: name, pauses: t.peerDevice == "cpu"}
		p.err = p.start(append(peerCommand(t.python, t.peerDevice), strings.Fields(name)...))
		peers = append(peers, p)
	}
	return peers
}

func (p *peer) start(command []string) error {
	replies, w, err := os.Pipe()
	if err != nil {
		return err
	}
	defer w.Close()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = os.TempDir(), w, os.Stderr
	// kiln recycles its memory, so glibc may keep a peer's too.
	cmd.Env = append(os.Environ(), "MALLOC_MMAP_MAX_=0", "MALLOC_TRIM_THRESHOLD_=4294967295")
	requests, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return errors.Join(err, replies.Close())
	}
	p.cmd, p.requests, p.replies, p.pipe = cmd, json.NewEncoder(requests), json.NewDecoder(replies), replies
	return nil
}

// ask returns the reply to a request. A peer that fails, or is late, is killed.
func (p *peer) ask(request line, deadline time.Time) (r reply, err error) {
	if p.err != nil {
		return r, p.err
	}
	p.signal(syscall.SIGCONT)
	_ = p.requests.Encode(request) // if it has ended, its last reply may say why
	err = cmp.Or(p.pipe.SetReadDeadline(deadline), p.replies.Decode(&r))
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		p.err = errors.New("it did not answer in time")
	case err != nil:
		p.err = fmt.Errorf("it ended with no answer: %w", err)
	case r.Error != "":
		p.err = errors.New(shortened(r.Error, 1000))
	case p.pauses:
		p.signal(syscall.SIGSTOP)
	}
	if p.err != nil {
		p.signal(syscall.SIGKILL)
	}
	return r, p.err
}

// signal ignores a process that has gone, which the next reply shows.
func (p *peer) signal(s syscall.Signal) { _ = p.cmd.Process.Signal(s) }

func stopPeers(peers []*peer) {
	for _, p := range peers {
		if p.cmd != nil {
			p.signal(syscall.SIGKILL)
			_ = p.pipe.Close() // nothing more is wanted from it
		}
	}
}

// preparePeers lets one at a time load the task and tune itself, and compares its result with kiln's.
func (t *trial) preparePeers(peers []*peer, task *task, ours tensor.Array, copies int) error {
	if len(peers) == 0 {
		return nil
	}
	all, files := arrays{}, map[string]stored{}
	maps.Copy(all, task.inputs)
	maps.Copy(all, task.constants)
	for name, a := range all {
		files[name] = stored{a.DType.String(), a.Shape}
		if err := os.WriteFile(filepath.Join(os.TempDir(), name), a.Data, 0o600); err != nil {
			return err
		}
	}
	for i, p := range peers {
		// One that hangs leaves time for the others, and for the turns.
		left := time.Until(t.deadline)
		share := (left - min(left/2, 10*time.Second)) / time.Duration(min(len(peers)-i, 2))
		r, err := p.ask(line{"arrays": files, "copies": copies}, time.Now().Add(share))
		if err == nil {
			p.difference, p.disagreement = compareStored(task, ours, r.stored)
		}
	}
	return nil
}

func compareStored(task *task, ours tensor.Array, s stored) (float64, error) {
	dtype, err := tensor.ParseDType(s.DType)
	if err != nil {
		return 0, err
	}
	data, err := os.ReadFile(filepath.Join(os.TempDir(), "result"))
	theirs := tensor.Array{Spec: tensor.Spec{DType: dtype, Shape: s.Shape}, Data: data}
	if err := cmp.Or(err, theirs.Check()); err != nil {
		return 0, err
	}
	return task.compare(ours, theirs)
}

// take is a peer's [side].
func (p *peer) take(calls, threads int, deadline time.Time) (timing, error) {
	if p.inProcess != nil {
		return p.inProcess.take(calls)
	}
	r, err := p.ask(line{"calls": calls, "threads": threads}, time.Now().Add(time.Until(deadline)/2))
	return r.timing, err
}
