// Llama runs a Llama-style decoder from a GGUF file with quantised weights:
// RMSNorm, RoPE, grouped-query attention with a KV cache, and SwiGLU.
//
//	go run ./examples/llama [-model FILE.gguf] [-prompt 1,2,3] [-n TOKENS]
//
// It has no tokeniser: it takes token numbers, and prints the likeliest next ones.
// With no model it generates a small untrained one. KILN_BACKEND chooses the device.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kiln/kiln/formats/gguf"
	"github.com/kiln/kiln/tensor"
)

func main() {
	path := flag.String("model", "", "a GGUF `file` of the llama architecture (default: a small generated one)")
	prompt := flag.String("prompt", "1,2,3", "token `numbers`, with commas between")
	n := flag.Int("n", 16, "how many `tokens` to add")
	flag.Parse()
	if err := run(os.Stdout, *path, *prompt, *n); err != nil {
		fmt.Fprintln(os.Stderr, "llama:", err)
		os.Exit(2)
	}
}

func run(out io.Writer, path, prompt string, n int) error {
	var tokens []int32
	for word := range strings.SplitSeq(prompt, ",") {
		token, err := strconv.ParseInt(strings.TrimSpace(word), 10, 32)
		if err != nil {
			return fmt.Errorf("-prompt: %w", err)
		}
		tokens = append(tokens, int32(token))
	}
	if n < 1 || n > math.MaxInt32-len(tokens) {
		return fmt.Errorf("-n: got %d, want 1 or more, within the model's context", n)
	}
	s, err := tensor.NewSession()
	if err != nil {
		return err
	}
	defer s.Close()
	if path == "" {
		dir, err := os.MkdirTemp("", "llama")
		if err != nil {
			return err
		}
		defer func() { _ = os.RemoveAll(dir) }()
		path = filepath.Join(dir, "random.gguf")
		tensors, metadata, err := randomModel(s)
		if err != nil {
			return err
		}
		if err := gguf.WriteFile(path, tensors, metadata); err != nil {
			return err
		}
	}
	m, err := load(s, path, len(tokens)+n)
	if err != nil {
		return err
	}
	start := time.Now()
	added, err := m.extend(tokens, n)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(out, "%v\n%d tokens in %v on %s\n", added, n, time.Since(start).Round(time.Microsecond), s.Backend())
	return err
}

// extend returns the n tokens that follow a prompt, each the likeliest.
func (m *model) extend(tokens []int32, n int) (added []int32, err error) {
	for range n {
		logits, err := m.forward(tokens)
		if err != nil {
			return nil, err
		}
		last := logits[len(logits)-m.vocabulary:]
		best := slices.Index(last, slices.Max(last))
		if best < 0 {
			return nil, errors.New("the logits hold NaN")
		}
		tokens = []int32{int32(best)}
		added = append(added, tokens...)
	}
	return added, nil
}
