package main

import (
	"context"
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/onnx"
	"github.com/kiln/kiln/tensor"
)

// onnxModels has the tolerance of each model in onnx/testdata/real_models.py, as a share of its largest
// output. A model that quantises its activations has none: see [onnxCase.asNearTheFloats].
// Where kiln alone has a lower precision, the tolerance only shows that it is the same model, and the error is reported.
var onnxModels = []onnxModel{
	{"minilm", 0, 1e-4}, {"minilm-int8", 0, 0}, {"resnet50", 0, 1e-4}, {"vit", 0, 1e-4},
	{"whisper-encoder", 0, 2e-4}, {"whisper-decoder", 0, 2e-4}, {"piper", 0, 2e-4},
	{"minilm", tensor.Int8, 0.5}, {"vit", tensor.Int8, 0.5}, {"whisper-decoder", tensor.Int8, 0.5}, {"minilm", tensor.BFloat16, 0.1},
}

type onnxModel struct {
	model     string
	precision tensor.DType
	tolerance float64
}

// onnxSuite runs real models beside ONNX Runtime, with all its optimisations.
func onnxSuite(ctx context.Context, b *bench) error {
	dir, err := install(ctx, "onnx", "python=3.11", "onnx=1.22", "onnxruntime=*=*cpu", "pytorch=*=cpu_generic*", "transformers=4")
	if err != nil {
		return err
	}
	root, err := filepath.Abs(repository)
	if err != nil {
		return err
	}
	long := *b
	long.schedule = schedule{rounds: 5, rest: b.schedule.rest, long: true}
	for _, m := range onnxModels {
		for _, batch := range []int{1, 16} {
			c := onnxCase{bench: b, root: root, python: filepath.Join(dir, "bin", "python"), models: dir + "-models", onnxModel: m, batch: batch}
			if batch > 1 {
				c.bench = &long
			}
			if err := c.run(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

type onnxCase struct {
	*bench
	onnxModel
	root, python, models string
	batch                int
}

func (c onnxCase) run(ctx context.Context) error {
	name := fmt.Sprintf("%s, batch %d", c.model, c.batch)
	if c.precision != 0 {
		name += ", in " + c.precision.String()
	}
	if !c.wants(name) {
		return nil
	}
	path, err := c.export(ctx, c.model)
	if err != nil {
		return err
	}
	s := c.session.WithContext(ctx).Scope()
	defer s.Close()
	start := time.Now()
	model, err := onnx.Options{Precision: c.precision}.Load(s, path)
	if err != nil {
		return err
	}
	inputs, flags := map[string]*tensor.Tensor{}, []string{"onnx", "run", path, "-o", filepath.Join(c.scratch, "output.npy")}
	for _, v := range model.Info().Inputs {
		file := filepath.Join(c.scratch, v.Name+".npy")
		a, err := npy.ReadFile(file)
		if err != nil {
			return err
		}
		inputs[v.Name], flags = s.FromArray(a), append(flags, "--input", v.Name+"="+file)
	}
	outputs, err := model.Run(s, inputs)
	if err != nil {
		return err
	}
	first := time.Since(start).Seconds()
	want, err := outputs[0].Float32s()
	if err != nil {
		return err
	}
	peer := []string{c.python, filepath.Join(c.root, "bench", "peers", "onnx_runtime.py"), path, c.scratch, strconv.Itoa(c.threads)}
	var share float64
	check := func(result []byte) error {
		if theirs := mem.Cast[float32](result); len(theirs) == len(want) {
			span := float64(slices.Max(theirs) - slices.Min(theirs))
			for i, v := range theirs {
				share = max(share, math.Abs(float64(v-want[i]))/span)
			}
		}
		return matches(want, c.tolerance)(result)
	}
	if floats, quantised := strings.CutSuffix(c.model, "-int8"); quantised {
		if check, err = c.asNearTheFloats(ctx, s, floats, inputs, want); err != nil {
			return err
		}
	}
	_, err = c.compare(ctx, contest{name: name, peers: [][]string{peer}, check: check, call: func() error {
		scope := s.Scope()
		defer scope.Close()
		_, err := model.Run(scope, inputs)
		return err
	}})
	if err == nil && c.precision != 0 {
		return c.report.addFigure(name+", greatest error over the range", 100*share, "%")
	}
	if err != nil || c.batch > 1 || c.serial {
		return err
	}
	return c.compareStart(ctx, first, flags, peer)
}

// export writes a model, once, and its inputs, and returns its path.
func (c onnxCase) export(ctx context.Context, model string) (string, error) {
	script := filepath.Join(c.root, "onnx", "testdata", "real_models.py")
	_, err := output(exec.CommandContext(ctx, c.python, script, c.models, model, c.scratch, strconv.Itoa(c.batch)))
	return filepath.Join(c.models, model, "model.onnx"), err
}

// asNearTheFloats returns a check that kiln's output and the peer's are as far from the float model's, to 5%. One rounding
// moves a quantised activation by a whole step, so ONNX Runtime differs by 13% from itself with its optimisations off.
func (c onnxCase) asNearTheFloats(ctx context.Context, s *tensor.Session, floats string, inputs map[string]*tensor.Tensor, kiln []float32) (func([]byte) error, error) {
	path, err := c.export(ctx, floats)
	if err != nil {
		return nil, err
	}
	model, err := onnx.Load(s, path)
	if err != nil {
		return nil, err
	}
	outputs, err := model.Run(s, inputs)
	if err != nil {
		return nil, err
	}
	exact, err := outputs[0].Float32s()
	distance := func(values []float32) (sum float64) {
		for i, v := range exact {
			sum += math.Pow(float64(values[i]-v), 2)
		}
		return math.Sqrt(sum)
	}
	return func(result []byte) error {
		if len(result) != 4*len(exact) {
			return fmt.Errorf("got %d bytes, want %d", len(result), 4*len(exact))
		}
		if ratio := distance(kiln) / distance(mem.Cast[float32](result)); !(math.Abs(ratio-1) < 0.05) {
			return fmt.Errorf("kiln is %.3f times as far from the float model", ratio)
		}
		return nil
	}, err
}

// compareStart reports the time to load and run a model once, and the memory of a process that does so.
func (c onnxCase) compareStart(ctx context.Context, seconds float64, flags, peer []string) error {
	text, err := output(exec.CommandContext(ctx, peer[0], slices.Concat(peer[1:], []string{"time"})...))
	if err != nil {
		return err
	}
	peerSeconds, err := strconv.ParseFloat(text, 64)
	if err != nil {
		return err
	}
	memory, err := c.commandMemory(ctx, flags...)
	if err != nil {
		return err
	}
	peerMemory, err := peakMemory(ctx, slices.Concat(peer, []string{"time"})...)
	if err != nil {
		return err
	}
	if err := c.report.addFigure(c.model+", loading and first run, over ONNX Runtime's", 100*seconds/peerSeconds, "%"); err != nil {
		return err
	}
	return c.report.addFigure(c.model+", peak memory, over ONNX Runtime's in Python", 100*memory/peerMemory, "%")
}
