package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/cpu"

	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
)

const chatModel = "HuggingFaceTB/SmolLM2-135M-Instruct"

// installLlamaCpp compiles it for this CPU the first time, since conda-forge's build has no AVX2. It returns the peer's command.
func installLlamaCpp(ctx context.Context) ([]string, error) {
	dir, err := install(ctx, "llama", "python=3.12", "pip", "numpy")
	if err != nil {
		return nil, err
	}
	python, packages, options := filepath.Join(dir, "bin", "python"), filepath.Join(dir, "native"), "-DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF"
	if cpu.X86.HasAVX2 && strings.Contains(os.Getenv("GODEBUG"), "avx512f=off") {
		packages, options = filepath.Join(dir, "avx2"), options+" -DGGML_NATIVE=OFF -DGGML_AVX2=ON -DGGML_FMA=ON -DGGML_F16C=ON -DGGML_BMI2=ON"
	}
	if _, err := os.Stat(filepath.Join(packages, "llama_cpp")); err != nil {
		fmt.Fprintln(os.Stderr, "bench: compiling llama.cpp, which takes about twenty minutes on two cores")
		pip := exec.CommandContext(ctx, python, "-m", "pip", "install", "--no-cache-dir", "--target", packages, "llama-cpp-python==0.3.38")
		pip.Env = append(os.Environ(), "CMAKE_ARGS="+options)
		if _, err := output(pip); err != nil {
			return nil, err
		}
	}
	script, err := filepath.Abs("peers/llama.py")
	return []string{python, "-B", script, packages}, err
}

// generationCases has both sides count, which leaves no doubt about the next token.
func generationCases(ctx context.Context, b *bench) error {
	counting := func(n int) (prompt string) {
		for i := range n {
			prompt += fmt.Sprintf("%d, ", i+1)
		}
		return prompt[:len(prompt)-1]
	}
	for _, kind := range []string{"Q4_K_M", "Q8_0"} {
		for _, c := range []struct {
			name, prompt string
			tokens       int
		}{{"a prompt of 511 tokens", counting(124), 1}, {"64 tokens", counting(6), 64}} {
			name := fmt.Sprintf("SmolLM2-135M in %s, %s", kind, c.name)
			if !b.wants(name) {
				continue
			}
			if err := compareGeneration(ctx, b, name, strings.ToLower(kind), c.prompt, c.tokens); err != nil {
				return err
			}
		}
	}
	return nil
}

func compareGeneration(ctx context.Context, b *bench, name, kind, prompt string, tokens int) error {
	s, path := b.session.Scope(), filepath.Join(b.scratch, "model.gguf")
	defer s.Close()
	command, err := installLlamaCpp(ctx)
	if err := errors.Join(err, text.WriteGGUF(ctx, s, chatModel, path, text.GGUFOptions{Type: kind})); err != nil {
		return err
	}
	file, statErr := os.Stat(path)
	model, err := text.LoadGenerator(ctx, s, path, text.Options{})
	if err := errors.Join(statErr, err); err != nil {
		return err
	}
	var got text.Generation
	c := contest{
		name: name, inputs: arrays{"prompt": tensor.ArrayOf([]byte(prompt))},
		call: func() (err error) {
			got, err = model.Generate(ctx, prompt, text.GenerateOptions{MaxTokens: tokens})
			return err
		},
		check: func(result []byte) error { return holds(arrays{"": tensor.ArrayOf(got.Tokens)})(result) },
	}
	for _, attention := range []string{"plain", "flash"} {
		c.peers = append(c.peers, slices.Concat(command, []string{path, "prompt", strconv.Itoa(tokens), attention}))
	}
	if tokens > 1 {
		c.work = work{}.moving(tokens * int(file.Size()))
	}
	_, err = b.compare(ctx, c)
	return err
}

// firstVector runs the command on one line, with the model in the cache.
func firstVector(ctx context.Context, b *bench) error {
	const name, weightBytes = "MiniLM, start to first vector", 90_868_376
	if !b.wants(name) {
		return nil
	}
	lines := filepath.Join(b.scratch, "line.txt")
	if err := os.WriteFile(lines, []byte("How hot does a kiln get?\n"), 0o600); err != nil {
		return err
	}
	args := []string{"embed", textModel, lines, "-o", filepath.Join(b.scratch, "vector.npy")}
	peak, err := b.commandMemory(ctx, args...)
	best := time.Hour
	for i := 0; i < 5 && err == nil; i++ {
		start := time.Now()
		_, err = output(exec.CommandContext(ctx, filepath.Join(b.scratch, "kiln"), append(args, "--backend", "cpu", "--threads", strconv.Itoa(b.threads))...))
		best = min(best, time.Since(start))
	}
	if err != nil {
		return err
	}
	return errors.Join(b.report.addFigure(name, best.Seconds(), "s"), b.report.addFigure(name+", peak memory over the weights' size", peak/weightBytes, "×"))
}
