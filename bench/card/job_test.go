package main

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/kiln/kiln/internal/testing/gputest"
	"github.com/kiln/kiln/kernel"
	"github.com/kiln/kiln/tensor"
)

// TestMain lets the test stand in for the program as a child, with some more jobs.
func TestMain(m *testing.M) {
	children["turn"] = turnChild
	if len(os.Args) < 2 || children[os.Args[1]] == nil {
		os.Exit(m.Run())
	}
	right := func(b *kernel.Builder, y *kernel.Array[kernel.F32]) { y.Store(b.U32(0), b.F32(1)) }
	for name, body := range map[string]func(*kernel.Builder, *kernel.Array[kernel.F32]){
		"right": right,
		"wrong": func(b *kernel.Builder, y *kernel.Array[kernel.F32]) { y.Store(b.U32(0), b.F32(1.5)) },
		"fault": func(b *kernel.Builder, y *kernel.Array[kernel.F32]) { y.Store(b.ThreadID().AddK(1<<20), b.F32(1)) },
		"hang": func(b *kernel.Builder, y *kernel.Array[kernel.F32]) {
			b.While(func() kernel.Bool { return b.ThreadID().EqK(0) }, func() { right(b, y) })
		},
	} {
		jobs = append(jobs, job{name: name, peers: []string{"fails", "dies", "hangs", "agrees 0.002", "agrees 0.001"}, task: storing(body)})
	}
	jobs = append(jobs,
		job{name: "disputed", peers: []string{"disagrees"}, task: storing(right)},
		job{name: "full", task: func(*maker) (*task, error) {
			return &task{start: stateless(func(s *tensor.Session, _ tensors) *tensor.Tensor { return s.Zeros([]int{1 << 29}, tensor.Float32) })}, nil
		}})
	main()
}

// storing returns the task of a kernel that should store a 1.
func storing(body func(*kernel.Builder, *kernel.Array[kernel.F32])) func(*maker) (*task, error) {
	return func(*maker) (*task, error) {
		k := kernel.New("store", 1, func(b *kernel.Builder) { body(b, kernel.Buffer(b, kernel.Float32)) })
		op := &tensor.Op{
			Name: "card.store", Outputs: []string{"y"}, Cases: func() []tensor.Case { return nil },
			Shape:     func(p *tensor.Plan) error { p.Output(tensor.Float32); return nil },
			Reference: func(c *tensor.Call) error { tensor.Elements[float64](c.Out[0])[0] = 1; return nil },
			GPU:       func(c *tensor.GPUCall) error { c.Launch(k, 1, c.Out[0]); return nil },
		}
		return &task{start: stateless(func(s *tensor.Session, _ tensors) *tensor.Tensor { return s.Apply(op, nil) })}, tensor.Register(op)
	}
}

// onStandIn returns the part of a job on the CUDA stand-in.
func onStandIn(t *testing.T, name string, timeout time.Duration, flags ...string) part {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	return part{
		name: name, backend: "cuda", timeout: timeout, env: []string{"KILN_CUDA_LIB=" + gputest.NewCUDA(t, 90).Library},
		command: append([]string{self, "job", "--name", name, "--backend", "cuda", "--size", "0"}, flags...),
	}
}

func TestJobsOutliveABadDevice(t *testing.T) {
	r := runParts(t.Context(), t, t.TempDir(),
		onStandIn(t, "fault", time.Minute), onStandIn(t, "hang", 2*time.Second), onStandIn(t, "full", time.Minute),
		onStandIn(t, "wrong", time.Minute, "--for", measuring), onStandIn(t, "matmul-bfloat16", time.Minute), onStandIn(t, "msm-20", time.Minute),
		onStandIn(t, "msm-20-resident", time.Minute), onStandIn(t, "fft-20", time.Minute))
	r.want(t, "fault", "fault", false, "CUDA_ERROR_ILLEGAL_ADDRESS")
	r.want(t, "hang", "", false, "did not end in 2s")
	r.want(t, "full", "full", false, "memory")
	r.want(t, "wrong", "wrong", false, "against the CPU", `"difference":0.5`, `"checked":false`, "kiln_s", `"kernels":[{"commands":1,"kernel":"kiln_store"`)
	r.want(t, "matmul-bfloat16", "matmul-bfloat16", true, `"checked":true`)
	for _, name := range []string{"msm-20", "msm-20-resident", "fft-20"} {
		r.want(t, name, name, true, `"checked":true`)
	}
}

// fakePython takes the arguments -B serve.py DEVICE BEHAVIOUR [SECONDS]. Its results are 1 and 2 in float32.
const fakePython = `#!/bin/sh
read -r request; echo {}
read -r request
case $4 in
fails) echo '{"error": "no such kernel"}'; exit ;;
dies) kill -ABRT $$ ;;
hangs) exec sleep 1000 ;;
agrees) printf '\000\000\200\077' >result ;;
disagrees) printf '\000\000\000\100' >result ;;
esac
echo '{"dtype": "float32", "shape": []}'
while read -r request; do echo "{\"seconds\": ${5:-1}}"; done
`

func TestAPeerThatFailsIsRecordedAndTheRestGoOn(t *testing.T) {
	python := filepath.Join(t.TempDir(), "python")
	if err := os.WriteFile(python, []byte(fakePython), 0o700); err != nil {
		t.Fatal(err)
	}
	flags := []string{"--for", measuring, "--python", python, "--peer-device", "cuda"}
	r := runParts(t.Context(), t, t.TempDir(), onStandIn(t, "right", 12*time.Second, flags...), onStandIn(t, "disputed", time.Minute, flags...))
	l := r.want(t, "right", "right", true, "no such kernel", "ended with no answer", "did not answer in time")
	if l["peer"] != "agrees 0.001" || l.number("ratio") != 0.001/l.number("kiln_s") {
		t.Errorf("got %v, want the faster of the peers that agree", l)
	}
	if l := r.want(t, "disputed", "disputed", false, "against disagrees"); l["ratio"] != nil {
		t.Errorf("got %v, want no ratio to a peer that disagrees", l)
	}
}
