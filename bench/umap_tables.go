package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/text"
	"github.com/kiln/kiln/umap"
)

const (
	parametricCase = "parametric UMAP of Fashion-MNIST, against a plain fit"
	processCase    = "kiln umap fit of Fashion-MNIST, whole process"
	smallCase      = "UMAP fit of 5,000 Fashion-MNIST rows"
	sparseCase     = "UMAP fit of 20,000 definitions' TF-IDF"
	sentenceCase   = "UMAP fit of 20,000 definitions' 384-column vectors"
)

// compareSlowly is contend for a peer that takes many seconds.
func (f *fashion) compareSlowly(ctx context.Context, c contest) error {
	slow := *f
	slow.schedule.rounds = 2
	return slow.contend(ctx, c)
}

func (f *fashion) compareParametric(ctx context.Context) error {
	var model *umap.Model
	return f.compareSlowly(ctx, contest{
		name: parametricCase, peers: f.peer("fit"),
		call: func() (err error) {
			model, err = f.fit(ctx, f.values, pixels, umap.Parametric())
			return err
		},
		check: func([]byte) error {
			s, err := f.score(ctx, model.Embedding())
			return errors.Join(err, f.report.addFigure("parametric fit, trustworthiness", 100*s.Trust, "%"), f.report.addFigure("parametric fit, 15-NN accuracy", 100*s.Accuracy, "%"),
				atLeast("trustworthiness", s.Trust, 0.973), atLeast("accuracy", s.Accuracy, 0.76))
		},
	})
}

// compareProcess times the command from its start to its end, and the peer's fit alone.
func (f *fashion) compareProcess(ctx context.Context) error {
	command, err := f.buildCommand(ctx)
	if err != nil {
		return err
	}
	out := filepath.Join(f.scratch, "map.npy")
	return f.compareSlowly(ctx, contest{
		name: processCase, peers: f.peer("fit"),
		call: func() error {
			_, err := output(exec.CommandContext(ctx, command, "umap", "fit", f.data, "-o", out, "--backend", "cpu", "--threads", fmt.Sprint(f.threads)))
			return err
		},
		check: func(result []byte) error {
			positions, err := npy.ReadFile(out)
			if err != nil {
				return err
			}
			return f.checkScores(ctx, "whole process", tensor.Elements[float32](positions), mem.Cast[float32](result))
		},
	})
}

func (f *fashion) compareSmall(ctx context.Context) error {
	const n = 5000
	return f.compareDense(ctx, smallCase, tensor.ArrayOf(f.values[:n*pixels], n, pixels), knn.Euclidean, f.labels[:n])
}

// glosses writes the files of peers/glosses.py, and returns their classes.
func (f *fashion) glosses(ctx context.Context) ([]int64, error) {
	if _, err := os.Stat("/usr/share/wordnet/data.noun"); err != nil {
		if _, err := output(exec.CommandContext(ctx, filepath.Join(repository, "scripts", "apt-install"), "wordnet-base")); err != nil {
			return nil, fmt.Errorf("install Debian's package wordnet-base: %w", err)
		}
	}
	if _, err := output(exec.CommandContext(ctx, f.python, filepath.Join(filepath.Dir(f.script), "glosses.py"), f.scratch)); err != nil {
		return nil, err
	}
	classes, err := npy.ReadFile(filepath.Join(f.scratch, "classes.npy"))
	return tensor.Elements[int64](classes), err
}

func (f *fashion) compareSparse(ctx context.Context) error {
	classes, err := f.glosses(ctx)
	if err != nil {
		return err
	}
	path := filepath.Join(f.scratch, "tfidf.npz")
	t, err := table.ReadFile(path, table.Options{})
	if err != nil {
		return err
	}
	rows, err := knn.CSR(t.Offsets, t.Indices, t.Values, t.Columns)
	if err != nil {
		return err
	}
	return f.compareTable(ctx, sparseCase, path, rows, knn.Cosine, classes)
}

func (f *fashion) compareSentences(ctx context.Context) error {
	classes, err := f.glosses(ctx)
	if err != nil {
		return err
	}
	texts, err := os.ReadFile(filepath.Join(f.scratch, "glosses.txt"))
	if err != nil {
		return err
	}
	s := f.session.Scope()
	defer s.Close()
	model, err := text.LoadEmbedder(ctx, s, textModel, text.Options{})
	if err != nil {
		return err
	}
	vectors, _, err := model.Embed(ctx, strings.Split(string(texts), "\n"), text.EmbedOptions{})
	if err != nil {
		return err
	}
	return f.compareDense(ctx, sentenceCase, tensor.ArrayOf(vectors, len(classes), 384), knn.Cosine, classes)
}

func (f *fashion) compareDense(ctx context.Context, name string, values tensor.Array, metric knn.Metric, classes []int64) error {
	path := filepath.Join(f.scratch, "table.npy")
	rows, err := knn.Dense(tensor.Elements[float32](values), values.Shape[1])
	if err = errors.Join(err, npy.WriteFile(path, values)); err != nil {
		return err
	}
	return f.compareTable(ctx, name, path, rows, metric, classes)
}

// compareTable compares fits of the rows that a file holds too.
func (f *fashion) compareTable(ctx context.Context, name, path string, rows *knn.Matrix, metric knn.Metric, classes []int64) error {
	var model *umap.Model
	return f.compareSlowly(ctx, contest{
		name: name, peers: [][]string{{f.python, f.script, "fit", path, metric.String()}},
		call: func() (err error) {
			model, err = umap.Fit(ctx, rows, umap.WithMetric(metric), umap.WithSession(f.session))
			return err
		},
		check: func(result []byte) error {
			ours, ourErr := f.agreement(ctx, model.Embedding(), classes)
			theirs, theirErr := f.agreement(ctx, mem.Cast[float32](result), classes)
			return errors.Join(ourErr, theirErr, f.pair(name+", neighbours of a row's class", 100*ours, 100*theirs, "%"), atLeast("agreement", ours, theirs-0.01))
		},
	})
}

// agreement is the share of the rows' 15 nearest in the plane that have their class. A row with no position has none.
func (f *fashion) agreement(ctx context.Context, positions []float32, classes []int64) (float64, error) {
	var placed []float32
	var own []int64
	for i := range min(len(classes), len(positions)/2) {
		if !math.IsNaN(float64(positions[2*i])) {
			placed, own = append(placed, positions[2*i:2*i+2]...), append(own, classes[i])
		}
	}
	rows, err := knn.Dense(slices.Clip(placed), 2)
	if err != nil {
		return 0, err
	}
	found, err := knn.Graph(ctx, rows, neighbors, knn.Exact(), knn.WithSession(f.session))
	if err != nil {
		return 0, err
	}
	same := 0
	for at, j := range found.Indices {
		if own[j] == own[at/neighbors] {
			same++
		}
	}
	return float64(same) / float64(neighbors*len(classes)), nil
}
