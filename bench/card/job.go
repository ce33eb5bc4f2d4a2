package main

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"time"

	"github.com/kiln/kiln/tensor"
)

// The purposes for which a job runs.
const (
	profiling = "profile" // once
	checking  = "check"   // once, against the CPU
	measuring = "measure" // that, and then timed
)

// trial is one run of a job, in a process of its own.
type trial struct {
	job
	backend            tensor.Backend
	purpose            string
	size               size
	python, peerDevice string
	out                string    // the report's folder
	deadline           time.Time // by which it must have reported
}

func jobChild(args []string) error {
	var t trial
	flags := flag.NewFlagSet("job", flag.ContinueOnError)
	name := flags.String("name", "", "the job")
	flags.StringVar((*string)(&t.backend), "backend", "cpu", "")
	flags.StringVar(&t.purpose, "for", checking, "profile, check or measure")
	flags.IntVar((*int)(&t.size), "size", int(forGPU), "0 for a rehearsal, 1 for a CPU, 2 for a GPU")
	flags.StringVar(&t.python, "python", "", "the peers' interpreter")
	flags.StringVar(&t.peerDevice, "peer-device", "", "PyTorch's name for it; with none there are no peers")
	flags.StringVar(&t.out, "out", "", "the folder for a profile of the host")
	if err := flags.Parse(args); err != nil {
		return err
	}
	i := slices.IndexFunc(jobs, func(j job) bool { return j.name == *name })
	if i < 0 {
		return fmt.Errorf("there is no job %q", *name)
	}
	killed, err := time.Parse(time.RFC3339Nano, os.Getenv(deadlineVariable))
	if err != nil {
		killed = time.Now().Add(time.Hour)
	}
	t.job, t.deadline = jobs[i], killed.Add(-3*time.Second)
	lines, err := t.run()
	if err != nil {
		return printLine(line{"op": t.name}, err)
	}
	for _, l := range lines {
		l.fields["op"] = t.name
		err = cmp.Or(printLine(l.fields, l.err), err)
	}
	return err
}

// verdict is a line, and why it is not ok.
type verdict struct {
	fields line
	err    error
}

// run leaves its sessions to the end of the process, so that a driver that hangs in closing loses no line.
func (t *trial) run() ([]verdict, error) {
	peers := t.startPeers() // which load PyTorch meanwhile
	defer stopPeers(peers)
	host, err := tensor.NewSession(tensor.RequireBackend(tensor.CPU))
	if err != nil {
		return nil, err
	}
	m := &maker{size: t.size, host: host}
	task, err := t.task(m)
	if err = cmp.Or(err, m.err); err != nil {
		return nil, err
	}

	var sides []*kilnSide
	for _, threads := range t.threadCounts() {
		s, err := tensor.NewSession(tensor.RequireBackend(t.backend), tensor.WithStrict(true), tensor.WithThreads(threads))
		if err != nil {
			return nil, err
		}
		side, err := newKilnSide(s, task, t.copies(task))
		if err != nil {
			return nil, err
		}
		sides = append(sides, side)
	}
	got, err := sides[0].firstResult()
	if err != nil || t.purpose == profiling {
		return nil, err
	}
	base := verdict{fields: line{"case": task.description, "checked": !got.Present()}}
	if got.Present() && t.backend != tensor.CPU {
		base.fields["difference"], base.err = againstCPU(host, task, got)
		base.fields["checked"] = base.err == nil
	}
	if got.Present() && got.Len() == 1 {
		base.fields["score"] = tensor.Elements[float32](got)[0]
	}
	if t.purpose == checking {
		return []verdict{base}, nil
	}
	for _, p := range peers { // so that none is loading during another job's turns
		_, _ = p.ask(line{}, time.Now().Add(time.Until(t.deadline)/2)) // it keeps its error
	}
	if err := awaitTurn(); err != nil {
		return nil, err
	}
	// A wrong result is timed too, since there may be no other chance.
	return t.measure(task, got, base, sides, peers)
}

// threadCounts has the most first.
func (t *trial) threadCounts() []int {
	counts := []int{min(runtime.GOMAXPROCS(0), 16)}
	for n := 8; n >= 1 && t.backend == tensor.CPU && t.purpose == measuring; n /= 2 {
		if n < counts[0] {
			counts = append(counts, n)
		}
	}
	return counts
}

// copies returns how many sets of inputs the calls go round, so that none finds its own in a GPU's L2 cache.
func (t *trial) copies(task *task) int {
	const pastCache, most = 256 << 20, 32
	bytes := 0
	for _, a := range task.inputs {
		bytes += len(a.Data)
	}
	if t.purpose != measuring || t.backend == tensor.CPU || bytes == 0 {
		return 1
	}
	return min((pastCache+bytes-1)/bytes, pick(t.size, 2, 1, most))
}

func againstCPU(host *tensor.Session, task *task, got tensor.Array) (difference float64, err error) {
	side, err := newKilnSide(host, task, 1)
	if err != nil {
		return 0, err
	}
	want, err := side.firstResult()
	if err == nil {
		difference, err = task.compare(got, want)
	}
	if err != nil {
		err = fmt.Errorf("against the CPU: %w", err)
	}
	return difference, err
}

// kilnSide is a program with its inputs on a session.
type kilnSide struct {
	program
	s      *tensor.Session
	inputs []tensors
	calls  int
}

func newKilnSide(s *tensor.Session, task *task, copies int) (side *kilnSide, err error) {
	side = &kilnSide{s: s}
	for range copies {
		in := tensors{}
		for name, a := range task.inputs {
			in[name] = s.FromArray(a)
		}
		side.inputs = append(side.inputs, in)
	}
	side.program, err = task.start(s)
	return side, err
}

func (k *kilnSide) firstResult() (tensor.Array, error) {
	scope := k.s.Scope()
	defer scope.Close()
	return k.result(scope, k.inputs[0])
}

// take is kiln's [side].
func (k *kilnSide) take(calls int) (timing, error) {
	if err := k.s.Sync(); err != nil {
		return timing{}, err
	}
	busy, start := k.s.Stats().GPUTime, time.Now()
	for range calls {
		scope := k.s.Scope()
		err := k.call(scope, k.inputs[k.calls%len(k.inputs)])
		k.calls++
		if err := cmp.Or(err, scope.Close()); err != nil {
			return timing{}, err
		}
	}
	err := k.s.Sync()
	return timing{time.Since(start).Seconds(), (k.s.Stats().GPUTime - busy).Seconds()}, err
}
