package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

// peers/neighbors.py has these too.
const (
	neighbors    = 15
	trainingRows = 60000
	exactRows    = 20000
	pixels       = 784
)

const (
	exactCase     = "exact 15-NN of 20,000 Fashion-MNIST rows"
	graphCase     = "15-NN graph of Fashion-MNIST"
	fitCase       = "UMAP fit of Fashion-MNIST"
	transformCase = "UMAP transform of 10,000 Fashion-MNIST rows"
	scalingCase   = "UMAP fit of 1,000,000×50"
)

// fashion is Fashion-MNIST, and the programs that work on it.
type fashion struct {
	bench
	python, script, scorer string
	data, labelsFile       string
	values                 []float32
	labels                 []int64
	rows                   *knn.Matrix
}

// umapSuite sets k-NN and UMAP against faiss, pynndescent and umap-learn. Results are
// compared by their scores, since no two embeddings or approximate graphs are equal.
func umapSuite(ctx context.Context, b *bench) error {
	f, err := loadFashion(ctx, b)
	if err != nil {
		return err
	}
	for _, part := range []struct {
		name string
		run  func(context.Context) error
	}{
		{exactCase, f.compareExact}, {graphCase, f.compareGraph}, {fitCase, f.compareFit}, {transformCase, f.compareTransform}, {scalingCase, f.measureScaling},
		{processCase, f.compareProcess}, {parametricCase, f.compareParametric}, {smallCase, f.compareSmall}, {sparseCase, f.compareSparse}, {sentenceCase, f.compareSentences},
	} {
		if b.wants(part.name) {
			if err := part.run(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func loadFashion(ctx context.Context, b *bench) (*fashion, error) {
	f := &fashion{bench: *b, data: filepath.Join(b.scratch, "fashion.npy"), labelsFile: filepath.Join(b.scratch, "fashion_labels.npy")}
	f.schedule = schedule{rounds: 3, rest: 100 * time.Millisecond, long: true}
	converter, converterErr := sharedFile("bench/fashion_to_npy.py")
	scorer, scorerErr := sharedFile("bench/score_embedding.py")
	script, scriptErr := filepath.Abs("peers/neighbors.py")
	if err := errors.Join(converterErr, scorerErr, scriptErr); err != nil {
		return nil, err
	}
	dir, err := install(ctx, "umap", "python=3.12", "numpy", "scikit-learn", "umap-learn", "pynndescent", "faiss-cpu")
	if err != nil {
		return nil, err
	}
	f.python, f.script, f.scorer = filepath.Join(dir, "bin", "python"), script, scorer
	if _, err := os.Stat("/usr/share/datasets/fashion-mnist"); err != nil {
		if _, err := output(exec.CommandContext(ctx, filepath.Join(repository, "scripts", "apt-install"), "dataset-fashion-mnist")); err != nil {
			return nil, fmt.Errorf("install Debian's package dataset-fashion-mnist: %w", err)
		}
	}
	if _, err := output(exec.CommandContext(ctx, f.python, converter, b.scratch)); err != nil {
		return nil, err
	}
	data, dataErr := npy.ReadFile(f.data)
	labels, labelsErr := npy.ReadFile(f.labelsFile)
	if err := errors.Join(dataErr, labelsErr); err != nil {
		return nil, err
	}
	f.values, f.labels = tensor.Elements[float32](data), tensor.Elements[int64](labels)
	f.rows, err = knn.Dense(f.values, pixels)
	return f, err
}

func (f *fashion) peer(name string) [][]string { return [][]string{{f.python, f.script, name, f.data}} }

// measuring is the work of reading the neighbours of so many rows, to report their distances.
func (f *fashion) measuring(rows int) work {
	return work{bytes: 4 * rows * neighbors * pixels, block: 4 * len(f.values)}
}

// contend runs a long contest, after one call to warm kiln up.
func (f *fashion) contend(ctx context.Context, c contest) error {
	if err := c.call(); err != nil {
		return err
	}
	_, err := f.compare(ctx, c)
	return err
}

// recall returns the share of the true neighbours, of some evenly spaced rows, that are among those found.
func (f *fashion) recall(ctx context.Context, rows *knn.Matrix, found []int32, k int) (float64, error) {
	if len(found) != rows.Rows()*k {
		return 0, fmt.Errorf("got %d neighbours for %d rows", len(found), rows.Rows())
	}
	sample := make([]int32, 2000)
	for i := range sample {
		sample[i] = int32(i * rows.Rows() / len(sample))
	}
	truth, err := knn.Search(ctx, rows, rows.Select(sample), k+1, knn.WithSession(f.session))
	if err != nil {
		return 0, err
	}
	hits := 0
	for i, row := range sample {
		for _, j := range found[int(row)*k:][:k] {
			if j != row && slices.Contains(truth.Indices[i*(k+1):][:k+1], j) {
				hits++
			}
		}
	}
	return float64(hits) / float64(len(sample)*k), nil
}

func (f *fashion) compareExact(ctx context.Context) error {
	var found *knn.Neighbors
	return f.contend(ctx, contest{
		name: exactCase, peers: f.peer("exact"), work: multiplying("int8", exactRows*exactRows/2*pixels),
		call: func() error {
			rows, err := knn.Dense(f.values[:exactRows*pixels], pixels)
			if err == nil {
				found, err = knn.Graph(ctx, rows, neighbors, knn.Exact(), knn.WithSession(f.session))
			}
			return err
		},
		check: func(result []byte) error {
			// faiss's distances round, so it may swap rows that nearly tie.
			theirs, same := mem.Cast[int32](result), 0
			for at, j := range theirs[:min(len(theirs), len(found.Indices))] {
				if slices.Contains(found.Indices[at/neighbors*neighbors:][:neighbors], j) {
					same++
				}
			}
			if float64(same) < 0.9995*float64(len(found.Indices)) {
				return fmt.Errorf("%d of %d neighbours agree", same, len(found.Indices))
			}
			return nil
		},
	})
}

func (f *fashion) compareGraph(ctx context.Context) error {
	var found *knn.Neighbors
	return f.contend(ctx, contest{
		name: graphCase, peers: f.peer("graph"), work: f.measuring(len(f.labels)),
		call: func() error {
			rows, err := knn.Dense(f.values, pixels)
			if err == nil {
				found, err = knn.Graph(ctx, rows, neighbors, knn.WithSession(f.session))
			}
			return err
		},
		check: func(result []byte) error {
			ours, ourErr := f.recall(ctx, f.rows, found.Indices, neighbors)
			theirs, theirErr := f.recall(ctx, f.rows, mem.Cast[int32](result), neighbors)
			return errors.Join(ourErr, theirErr, f.pair("15-NN graph, recall", 100*ours, 100*theirs, "%"), atLeast("recall", ours, 0.98), atLeast("the peer's recall", theirs, 0.9))
		},
	})
}

// pair reports a figure of kiln's and of the peer's.
func (f *fashion) pair(name string, ours, theirs float64, unit string) error {
	return errors.Join(f.report.addFigure(name+", kiln", ours, unit), f.report.addFigure(name+", peer", theirs, unit))
}

func atLeast(name string, got, want float64) error {
	if !(got >= want) {
		return fmt.Errorf("%s: got %.4f, want at least %.4f", name, got, want)
	}
	return nil
}

type scores struct {
	Trust    float64 `json:"trustworthiness"`
	Accuracy float64 `json:"knn_accuracy"`
}

// score runs the shared scorer, which is built on scikit-learn.
func (f *fashion) score(ctx context.Context, positions []float32) (s scores, err error) {
	path := filepath.Join(f.scratch, "positions.npy")
	if err := npy.WriteFile(path, tensor.ArrayOf(positions, len(f.labels), 2)); err != nil {
		return s, err
	}
	text, err := output(exec.CommandContext(ctx, f.python, f.scorer, f.data, path, f.labelsFile))
	if err != nil {
		return s, err
	}
	return s, json.Unmarshal([]byte(text), &s)
}

// checkScores reports the scores of kiln's map and of the peer's, and an error if kiln's are the lower by more than seeds differ.
func (f *fashion) checkScores(ctx context.Context, name string, own, peer []float32) error {
	ours, ourErr := f.score(ctx, own)
	theirs, theirErr := f.score(ctx, peer)
	return errors.Join(ourErr, theirErr,
		f.pair(name+", trustworthiness", 100*ours.Trust, 100*theirs.Trust, "%"), f.pair(name+", 15-NN accuracy", 100*ours.Accuracy, 100*theirs.Accuracy, "%"),
		atLeast("trustworthiness", ours.Trust, theirs.Trust-0.003), atLeast("accuracy", ours.Accuracy, theirs.Accuracy-0.01))
}

func (f *fashion) fit(ctx context.Context, values []float32, columns int, options ...umap.Option) (*umap.Model, error) {
	rows, err := knn.Dense(values, columns)
	if err != nil {
		return nil, err
	}
	return umap.Fit(ctx, rows, append(options, umap.WithSession(f.session))...)
}

func (f *fashion) compareFit(ctx context.Context) error {
	var model *umap.Model
	if err := f.compareSlowly(ctx, contest{
		name: fitCase, peers: f.peer("fit"), work: f.measuring(len(f.labels)),
		call: func() (err error) {
			model, err = f.fit(ctx, f.values, pixels)
			return err
		},
		check: func(result []byte) error {
			return f.checkScores(ctx, "UMAP fit", model.Embedding(), mem.Cast[float32](result))
		},
	}); err != nil || f.serial {
		return err
	}

	ours, ourErr := f.commandMemory(ctx, "umap", "fit", f.data, "-o", filepath.Join(f.scratch, "positions.npy"))
	theirs, theirErr := peakMemory(ctx, "env", fmt.Sprint("OMP_NUM_THREADS=", f.threads), f.python, f.script, "memory", f.data)
	if err := errors.Join(ourErr, theirErr); err != nil {
		return err
	}
	return f.pair("UMAP fit, peak resident memory", ours/1e6, theirs/1e6, "MB")
}

// heldOutAccuracy is the share of the test rows whose 15 nearest training rows in the plane vote for their class.
func (f *fashion) heldOutAccuracy(ctx context.Context, positions []float32) (float64, error) {
	if len(positions) != 2*len(f.labels) {
		return 0, fmt.Errorf("got %d coordinates for %d rows", len(positions), len(f.labels))
	}
	training, trainingErr := knn.Dense(positions[:2*trainingRows], 2)
	test, testErr := knn.Dense(positions[2*trainingRows:], 2)
	if err := errors.Join(trainingErr, testErr); err != nil {
		return 0, err
	}
	voters, err := knn.Search(ctx, training, test, neighbors, knn.WithSession(f.session))
	if err != nil {
		return 0, err
	}
	right := 0
	for i, label := range f.labels[trainingRows:] {
		votes := make([]int, 10)
		for _, j := range voters.Indices[i*neighbors:][:neighbors] {
			votes[f.labels[j]]++
		}
		if slices.Index(votes, slices.Max(votes)) == int(label) {
			right++
		}
	}
	return float64(right) / float64(test.Rows()), nil
}

func (f *fashion) compareTransform(ctx context.Context) error {
	model, err := f.fit(ctx, f.values[:trainingRows*pixels], pixels)
	if err != nil {
		return err
	}
	var placed []float32
	return f.contend(ctx, contest{
		name: transformCase, peers: f.peer("transform"), work: f.measuring(len(f.labels) - trainingRows),
		call: func() error {
			rows, err := knn.Dense(f.values[trainingRows*pixels:], pixels)
			if err == nil {
				placed, err = model.Transform(ctx, rows, umap.WithSession(f.session))
			}
			return err
		},
		check: func(result []byte) error {
			ours, ourErr := f.heldOutAccuracy(ctx, slices.Concat(model.Embedding(), placed))
			theirs, theirErr := f.heldOutAccuracy(ctx, mem.Cast[float32](result))
			return errors.Join(ourErr, theirErr, f.pair("UMAP transform, 15-NN accuracy", 100*ours, 100*theirs, "%"), atLeast("accuracy", ours, theirs-0.01))
		},
	})
}
