package main

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/cpu"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/ml"
	"github.com/kiln/kiln/tensor"
)

const (
	quantizedSide = 4096
	// uncachedBytes of weights are well above a last-level cache.
	uncachedBytes = 512 << 20
	// activationTolerance is how far two products with int8 activations may
	// differ, as a share of the largest output. Each side's rounding adds noise of
	// 1/254 of the outputs' deviation, and the factor covers both and the tails.
	activationTolerance = 3.0 / 254
)

// ggmlCommand returns the command line of peers/ggml.c.
type ggmlCommand func(mode string, w gguf.Info) []string

// quantizedCases sets quantised matrix × vector products against ggml and against
// the machine's read bandwidth, and the K formats' errors against ggml's.
func quantizedCases(ctx context.Context, b *bench) error {
	dir, err := install(ctx, "ollama", "ollama=*=cpu*")
	if err != nil {
		return err
	}
	program, err := b.compileC(ctx, "peers/ggml.c")
	if err != nil {
		return err
	}
	variants, err := filepath.Glob(filepath.Join(dir, "lib", "ollama", "libggml-cpu-*.so"))
	if err != nil {
		return err
	}
	if !cpu.X86.HasAVX512F {
		variants = slices.DeleteFunc(variants, func(path string) bool { return !strings.Contains(path, "haswell") })
	}
	ggml := func(mode string, w gguf.Info) []string {
		return append([]string{
			program, mode, strconv.Itoa(int(w.Type)), strconv.Itoa(w.Shape[0]), strconv.Itoa(w.Shape[1]),
			strconv.Itoa(b.threads), filepath.Join(dir, "lib", "ollama", "libggml-base.so"),
		}, variants...)
	}
	for _, f := range []ml.Format{ml.Q8_0, ml.Q4_0, ml.Q5_0, ml.Q4_K, ml.Q6_K} {
		if err := compareMatVec(ctx, b, f, ggml); err != nil {
			return err
		}
	}
	for _, f := range []ml.Format{ml.Q4_K, ml.Q6_K} {
		if err := compareQuantizers(ctx, b, f, ggml); err != nil {
			return err
		}
	}
	return nil
}

func normalWeights(rows int) []float32 {
	rng, values := rand.New(rand.NewPCG(1, 2)), make([]float32, rows*quantizedSide)
	for i := range values {
		values[i] = float32(0.02 * rng.NormFloat64())
	}
	return values
}

func compareMatVec(ctx context.Context, b *bench, f ml.Format, ggml ggmlCommand) error {
	s := b.session.Scope()
	defer s.Close()
	m, vector := ml.New(s), uniform(rand.New(rand.NewPCG(3, 4)), quantizedSide)
	x, w := tensor.FromSlice(s, vector), m.Quantize(tensor.Wrap(s, normalWeights(quantizedSide), quantizedSide, quantizedSide), f)
	stored, err := w.GGUF()
	if err != nil {
		return err
	}
	want, err := m.QuantizedMatMul(x, w).Float32s()
	if err != nil {
		return err
	}
	product := func(w *ml.Quantized) func() error {
		return func() error {
			y := ml.New(b.session).QuantizedMatMul(x, w)
			defer y.Close()
			return y.Err()
		}
	}
	peers := [][]string{ggml("plain", stored.Info)}
	if f == ml.Q4_0 || f == ml.Q4_K { // which ggml repacks on x86
		peers = append(peers, ggml("repacked", stored.Info))
	}
	name := fmt.Sprintf("%v matrix × vector", stored.Type)
	title := fmt.Sprintf("%s %dx%[2]d", name, quantizedSide)
	if _, err := b.compare(ctx, contest{
		name:   title,
		inputs: map[string]tensor.Array{"w": tensor.ArrayOf(stored.Data), "x": tensor.ArrayOf(vector)},
		work:   multiplying("int8", quantizedSide*quantizedSide).moving(len(stored.Data)),
		peers:  peers, call: product(w), check: matches(want, activationTolerance),
	}); err != nil {
		return err
	}
	// Weights that no cache holds have no peer, only the limit.
	copies := uncachedBytes / len(stored.Data)
	if title = fmt.Sprintf("%s, %d MiB", name, copies*len(stored.Data)>>20); !b.wants(title) {
		return nil
	}
	data := bytes.Repeat(stored.Data, copies)
	w = ml.QuantizedFromBlocks(tensor.Wrap(s, data, copies*quantizedSide, len(stored.Data)/quantizedSide), f)
	seconds, err := b.schedule.alternate(ctx, []side{inProcess(product(w))})
	if err != nil {
		return err
	}
	limit, least, err := b.limit(ctx, work{}.moving(len(data)))
	if err != nil {
		return err
	}
	return b.report.addFigure(title+", share of the read bandwidth", 100*least/seconds[0], "% of "+limit)
}

func compareQuantizers(ctx context.Context, b *bench, f ml.Format, ggml ggmlCommand) error {
	const rows = 256
	s := b.session.Scope()
	defer s.Close()
	m, values := ml.New(s), normalWeights(rows)
	ours := m.Quantize(tensor.Wrap(s, values, rows, quantizedSide), f)
	stored, err := ours.GGUF()
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(b.scratch, "w"), tensor.ArrayOf(values).Data, 0o600); err != nil {
		return err
	}
	command := ggml("quantize", stored.Info)
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = b.scratch, os.Stderr
	blocks, err := cmd.Output()
	if err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	var squares [2]float64
	for i, w := range []*ml.Quantized{ours, ml.QuantizedFromBlocks(tensor.Wrap(s, blocks, ours.Blocks().Shape()...), f)} {
		decoded, err := m.Dequantize(w).Float32s()
		if err != nil {
			return err
		}
		for at, v := range values {
			squares[i] += math.Pow(float64(decoded[at]-v), 2)
		}
	}
	return b.report.addFigure(fmt.Sprintf("%v, RMS error on normal weights over ggml's", stored.Type), math.Sqrt(squares[0]/squares[1]), "×")
}
