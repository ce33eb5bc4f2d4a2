package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/gpu/tuning"
	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/tensor"
)

// runScript runs one of the repository's, in a test that scripts/test bundle has asked for.
func runScript(t *testing.T, name string, args ...string) string {
	t.Helper()
	if os.Getenv("KILN_REHEARSE") == "" {
		t.Skip("scripts/test bundle runs this")
	}
	testenv.Tool(t, "micromamba")
	cmd := exec.CommandContext(t.Context(), filepath.Join(testenv.Root(t), "scripts", name), args...)
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("scripts/%s: %v", name, err)
	}
	return strings.TrimSpace(string(out))
}

// TestRehearsal builds the folder, and runs every part of it on the CUDA stand-in and on lavapipe, with no Go on PATH.
func TestRehearsal(t *testing.T) {
	python := runScript(t, "conda-env", "peers/onnx", "python=3.11", "onnx=1.22", "onnxruntime=*=*cpu", "pytorch=*=cpu_generic*", "transformers=4") + "/bin/python"
	testenv.Shared(t, "data/clouds/"+scanFile)
	gputest.WebGPU(t)
	folder, out := filepath.Join(t.TempDir(), "a folder"), t.TempDir()
	runScript(t, "gpu-bundle", folder)
	env := append(os.Environ(), "KILN_CUDA_LIB="+gputest.NewCUDA(t, 90).Library, "KILN_WGPU_LIB=", "PATH=/usr/bin:/bin")
	rehearse := func(step string) ran {
		cmd := exec.CommandContext(t.Context(), filepath.Join(folder, "run.sh"), step, out, "--rehearse", "--budget", "20m", "--python", python)
		cmd.Env = env
		if said, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", step, err, said)
		}
		lines := readReport(t, out, step)
		for _, l := range lines {
			if l["status"] == cut || l["status"] == skipped && !strings.HasSuffix(l.text("part"), "/tfhe-bootstrap") {
				t.Errorf("got %v", l)
			}
		}
		return ran{lines: lines}
	}

	check := rehearse("check")
	for _, op := range tensor.Ops() {
		for _, kind := range []string{"cuda/verify", "cuda/large", "cuda/memcheck", "cuda/racecheck", "webgpu/verify", "webgpu/large"} {
			if !slices.ContainsFunc(check.lines, func(l line) bool { return l["op"] == op.Name && strings.HasPrefix(l.text("part"), kind) }) {
				t.Errorf("%s has no line for %s", kind, op.Name)
			}
		}
	}
	for _, backend := range []string{"cuda", "webgpu"} {
		check.want(t, backend+"/cloud-encode", "cloud encode", true)
		check.want(t, backend+"/contract", "contract/long_grid", true)
	}

	check.want(t, "cuda/dlpack", "gradients", true)

	rehearse("tune")
	table, err := tuning.Load(filepath.Join(out, "tuning.json"))
	if err != nil || len(table.Devices) != 2 {
		t.Fatalf("got %+v, %v, want a row for each back end", table, err)
	}
	for _, row := range table.Devices {
		for _, kind := range tunedKinds() {
			op, _ := tensor.Lookup(kind)
			if kind != "overheads" && (op == nil || op.Work != nil) && row.Costs[kind] == tuning.Builtin().Row(row.Backend, "").Costs[kind] {
				t.Errorf("%s was not timed on %s", kind, row.Backend)
			}
		}
	}

	measure := rehearse("measure")
	for _, j := range jobs {
		measure.want(t, map[bool]string{false: "cuda", true: "webgpu"}[j.fullSize]+"/job/"+j.name, j.name, true, "kiln_s", `"checked":true`)
	}
	for _, l := range measure.lines {
		for _, p := range l.list("peers") {
			needsCUDA := slices.ContainsFunc([]string{"CUDNN", "EFFICIENT", "spconv"}, func(word string) bool { return strings.Contains(p.text("peer"), word) })
			if p["error"] != nil && !needsCUDA {
				t.Errorf("%s: got %v", l["part"], p)
			}
		}
	}
	if files, err := os.ReadDir(out); err != nil || len(files) > 7 {
		t.Errorf("got the files %v, %v, want a report and a log for each step, and the table", files, err)
	}
}

// Without a driver NVIDIA's tools run no program, but they do parse their flags.
func TestNVIDIAsToolsTakeTheFlags(t *testing.T) {
	tools := runScript(t, "conda-env", "nvidia-tools", "cuda-sanitizer-api", "nsight-compute")
	t.Setenv("PATH", os.Getenv("PATH")+":"+filepath.Join(tools, "bin"))
	startedBy := map[string]*regexp.Regexp{
		"ncu": regexp.MustCompile("The application returned|No kernels were profiled"), "compute-sanitizer": regexp.MustCompile("=== COMPUTE-SANITIZER"),
	}
	m, tried := &machine{cuda: device{backend: "cuda"}, webgpu: device{backend: "webgpu"}, hasCard: true}, map[string]bool{}
	for _, p := range slices.Concat(checkParts(m), tuneParts(m)) {
		tool, started := p.command[0], startedBy[filepath.Base(p.command[0])]
		if started == nil {
			continue
		}
		flags := p.command[1:slices.IndexFunc(p.command, func(word string) bool { return word == carried("kiln") || word == carried("card") })]
		if tried[strings.Join(flags, " ")] {
			continue
		}
		tried[strings.Join(flags, " ")] = true
		for _, extra := range [][]string{nil, {"--nonesuch"}} {
			said, _ := exec.CommandContext(t.Context(), tool, slices.Concat(flags, extra, []string{"/bin/true"})...).CombinedOutput()
			if started.Match(said) != (extra == nil) {
				t.Errorf("%s %v %v: got %.1000s", tool, flags, extra, said)
			}
		}
	}
	if len(tried) != 4 {
		t.Errorf("tried %v, want three tools of the sanitizer, and ncu", tried)
	}
}
