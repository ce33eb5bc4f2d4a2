package main

import (
	"context"
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"math/rand/v2"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln/kiln/internal/par"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
)

const textModel = "sentence-transformers/all-MiniLM-L6-v2"

// textSuite goes from text to result. The peers embed in float32 throughout.
func textSuite(ctx context.Context, b *bench) error {
	dir, err := install(ctx, "text", "python=3.12", "pytorch=*=cpu_generic*", "libblas=*=*openblas", "sentence-transformers", "onnxruntime=*=*cpu")
	if err != nil {
		return err
	}
	script, scriptErr := filepath.Abs("peers/language.py")
	sentences, sentencesErr := commentSentences(ctx, 2000)
	tokenizer, tokenizerErr := text.LoadTokenizer(ctx, textModel, text.Options{})
	if err := errors.Join(scriptErr, sentencesErr, tokenizerErr); err != nil {
		return err
	}
	compare := func(b *bench, c contest, texts []string, libraries ...string) error {
		c.inputs = arrays{"texts": tensor.ArrayOf([]byte(strings.Join(texts, "\n")))}
		for _, library := range libraries {
			c.peers = append(c.peers, []string{filepath.Join(dir, "bin", "python"), "-B", script, library, "texts"})
		}
		_, err := b.compare(ctx, c)
		return err
	}
	long := *b
	long.schedule = schedule{rounds: 3, rest: b.schedule.rest, long: true}
	for _, c := range []struct {
		name      string
		bench     *bench
		texts     []string
		precision text.Precision
		tolerance float64
	}{
		{"one short query", b, []string{"How hot does a kiln get?"}, text.Float32, 1e-4},
		{"2000 sentences", &long, sentences, text.Float32, 1e-4},
		{"2000 sentences in int8", &long, sentences, text.Int8, 0.1},
		{"2000 sentences in bfloat16", &long, sentences, text.BFloat16, 0.1},
	} {
		s := b.session.Scope()
		model, err := text.LoadEmbedder(ctx, s, textModel, text.Options{Precision: c.precision})
		if err != nil {
			return err
		}
		var vectors []float32
		err = compare(c.bench, contest{
			name: "MiniLM, " + c.name,
			call: func() (err error) {
				vectors, _, err = model.Embed(ctx, c.texts, text.EmbedOptions{})
				return err
			},
			check: func(result []byte) error { return matches(vectors, c.tolerance)(result) },
		}, c.texts, "torch", "onnx")
		if err := errors.Join(err, s.Close()); err != nil {
			return err
		}
	}
	if err := errors.Join(firstVector(ctx, b), generationCases(ctx, &long)); err != nil {
		return err
	}
	tokens := make([][]int32, len(sentences))
	return compare(b, contest{
		name: "WordPiece, 2000 sentences",
		call: func() error {
			return par.For(ctx, b.threads, len(sentences), 1, func(_, i, _ int) { tokens[i] = tokenizer.Encode(sentences[i]) })
		},
		check: func(result []byte) error { return holds(arrays{"": tensor.ArrayOf(slices.Concat(tokens...))})(result) },
	}, sentences, "tokenizers")
}

// commentSentences returns so many sentences of the comments in Go's net/http, which come with Go.
func commentSentences(ctx context.Context, n int) ([]string, error) {
	dir, err := output(exec.CommandContext(ctx, "go", "list", "-f", "{{.Dir}}", "net/http"))
	if err != nil {
		return nil, err
	}
	var sentences []string
	paths, _ := filepath.Glob(filepath.Join(dir, "*.go"))
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ParseComments)
		if err != nil {
			return nil, err
		}
		for _, comment := range file.Comments {
			sentences = append(sentences, strings.SplitAfter(strings.Join(strings.Fields(comment.Text()), " "), ". ")...)
		}
	}
	sentences = slices.Compact(slices.Sorted(slices.Values(slices.DeleteFunc(sentences, func(s string) bool { return len(s) < 20 }))))
	if len(sentences) < n {
		return nil, fmt.Errorf("%s has %d sentences, want %d", dir, len(sentences), n)
	}
	rand.New(rand.NewPCG(1, 2)).Shuffle(len(sentences), func(i, j int) { sentences[i], sentences[j] = sentences[j], sentences[i] })
	return sentences[:n], nil
}
