package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/kiln/kiln/tensor"
)

// machine is what a step has to work with.
type machine struct {
	cuda, webgpu device
	rehearse     bool
	hasCard      bool // nvidia-smi lists one
	python, out  string
	// torch is PyTorch's best device, or "" with the reason in noTorch.
	torch, noTorch string
}

// device is the first device of a back end.
type device struct {
	backend  string
	variant  string   // follows that in the names of its parts
	env      []string // that its parts need
	absent   string   // why it does not open, or ""
	expected bool     // whether that is a fault
	software bool
	lines    []line // from its probe
}

var cpu = device{backend: "cpu"}

const wgmmaSetting = "KILN_CUDA_WGMMA=1"

// withWgmma returns CUDA with the kernels that only Hopper has.
func (m *machine) withWgmma() device {
	d := m.cuda
	d.variant, d.env = "-wgmma", append(slices.Clip(d.env), wgmmaSetting)
	return d
}

// part returns a part on the device, named after both.
func (m *machine) part(d device, name string, timeout time.Duration, command ...string) part {
	p := part{name: d.backend + d.variant + "/" + name, backend: d.backend, command: command, timeout: timeout}
	if m.rehearse {
		p.timeout = 10 * time.Minute
	} else { // so that kiln names the kernels of a hung queue before its part is killed
		p.env = []string{"KILN_GPU_TIMEOUT=30s"}
	}
	p.env = append(p.env, d.env...)
	if d.absent != "" {
		p.skip = d.backend + " is not available"
	}
	return p
}

// kiln returns the command line of kiln on a device.
func kiln(d device, args ...string) []string {
	return append([]string{carried("kiln")}, append(args, "--backend", d.backend, "--strict")...)
}

// small returns the flag for small cases, in a rehearsal.
func (m *machine) small() string { return fmt.Sprint("--small=", m.rehearse) }

// ask runs a short command for the lines that it reports.
func (r *runner) ask(ctx context.Context, p part) (lines []line, err error) {
	p.timeout = cmp.Or(p.timeout, 90*time.Second)
	o := r.execute(ctx, p, func(l line) { lines = append(lines, l) })
	switch {
	case o.status == passed:
		return lines, nil
	case len(lines) > 0 && !lines[0].ok():
		return nil, errors.New(lines[0].text("error"))
	}
	return nil, errors.New(strings.TrimSpace(o.reason + " " + shortened(o.output, 1000)))
}

// about reports each line of a program's output as a description of the machine.
func about(text string) []line {
	if text == "" {
		return nil
	}
	return []line{{"ok": true, "about": text}}
}

// examine finds the devices and the peers, and reports them.
func (r *runner) examine(ctx context.Context) *machine {
	m := &machine{python: r.python, out: r.out}
	go holdCard(ctx)
	note := func(name string, read func(string) []line, command ...string) ([]line, error) {
		p := part{name: "cpu/" + name, backend: "cpu", command: command, read: read}
		lines, err := r.ask(ctx, p)
		for _, l := range lines {
			r.add(p, l)
		}
		return lines, err
	}
	_, _ = note("version", about, carried("kiln"), "--version") // every part will say if it does not run
	_, _ = note("probe", nil, carried("card"), "probe", "cpu")
	_, noCard := note("nvidia-smi", about, findProgram("nvidia-smi"), "--format=csv,noheader",
		"--query-gpu=name,driver_version,memory.total,memory.used,clocks.max.sm,power.limit,compute_mode")

	m.cuda, m.webgpu = r.probe(ctx, "cuda", nil, time.Minute), r.findVulkan(ctx)
	m.hasCard = noCard == nil
	m.rehearse = r.rehearse || m.webgpu.software && m.cuda.absent != "" && !m.hasCard
	if m.webgpu.software && !m.rehearse {
		m.webgpu.absent = "Vulkan has only a software adapter"
	}
	m.cuda.expected = m.hasCard || os.Getenv("KILN_CUDA_LIB") != ""
	m.webgpu.expected = r.step == "check" || m.cuda.absent != ""
	r.reportDevice(m.cuda)
	r.reportDevice(m.webgpu)
	if m.rehearse {
		r.add(part{name: "cpu/rehearsal", backend: "cpu"}, about("A rehearsal with small cases: it proves no card, and its times mean nothing.")[0])
	}
	if r.step == "measure" {
		lines, err := note("pytorch", nil, peerCommand(r.python, "probe")...)
		if err == nil {
			m.torch = lines[0].text("device")
		} else {
			m.noTorch = fmt.Sprintf("PyTorch does not load in %s: %s", r.python, brief(err.Error()))
		}
	}
	return m
}

// holdCard keeps a machine's one NVIDIA card open until ctx ends. Without persistence mode,
// the driver would otherwise take seconds to start it again for each part.
func holdCard(ctx context.Context) {
	cards, _ := filepath.Glob("/dev/nvidia[0-9]*") // the pattern is well formed
	if len(cards) != 1 {
		return
	}
	card, err := os.Open(cards[0])
	if err == nil {
		defer card.Close()
		<-ctx.Done()
	}
}

// probe opens a back end in another process.
func (r *runner) probe(ctx context.Context, backend string, env []string, timeout time.Duration) device {
	d := device{backend: backend, env: env}
	lines, err := r.ask(ctx, part{name: backend + "/probe", command: []string{carried("card"), "probe", backend}, env: env, timeout: timeout})
	if err != nil {
		d.absent = err.Error()
		return d
	}
	d.lines, d.software = lines, lines[0]["software"] == true
	return d
}

func (r *runner) reportDevice(d device) {
	p, o := part{name: d.backend + "/probe", backend: d.backend}, outcome{status: passed, reason: d.absent}
	for _, l := range d.lines {
		r.add(p, l)
	}
	if d.absent != "" {
		o.status = map[bool]string{true: failed, false: skipped}[d.expected]
	}
	r.end(p, o, 0)
}

// probeChild opens the back end that its argument names, which runs the known-answer test.
func probeChild(args []string) error {
	s, err := tensor.NewSession(tensor.RequireBackend(tensor.Backend(strings.Join(args, ""))))
	if err != nil {
		return printLine(line{}, err)
	}
	defer s.Close()
	info := s.DeviceInfo()
	text := fmt.Sprintf("%s: %s; %s", info.Backend, info.Name, info.Driver)
	if info.Backend == tensor.CPU {
		text = fmt.Sprintf("cpu: %s; %s; %d threads", info.Name, info.InstructionSet, runtime.GOMAXPROCS(0))
	}
	return printLine(line{"about": text, "memory": info.Memory, "multiprocessors": info.Multiprocessors, "software": info.Software}, nil)
}

// findProgram looks on PATH and then where NVIDIA's installers put things. It returns "" if there is none.
func findProgram(name string) string {
	paths := []string{name}
	for _, pattern := range []string{"/usr/local/cuda*/bin", "/usr/local/nvidia/bin", "/opt/nvidia/nsight-compute/*"} {
		found, _ := filepath.Glob(filepath.Join(pattern, name)) // the pattern is well formed
		paths = append(paths, found...)
	}
	for _, path := range paths {
		if path, err := exec.LookPath(path); err == nil {
			return path
		}
	}
	return ""
}

// under makes a part run under one of NVIDIA's tools, or skips it if that is not installed.
func (m *machine) under(p part, tool string, flags ...string) part {
	if m.rehearse && !m.hasCard {
		p.note, p.silent = fmt.Sprintf("without %s, which needs a real driver", tool), true
		return p
	}
	path := findProgram(tool)
	if path == "" && p.skip == "" {
		p.skip = tool + " is not installed"
	}
	p.command = slices.Concat([]string{path}, flags, p.command)
	// The tools slow kernels down, and their libraries do not expect Go's signals.
	p.env = append(p.env, "KILN_GPU_TIMEOUT=10m", "GODEBUG=asyncpreemptoff=1")
	return p
}
