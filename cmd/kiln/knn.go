package main

import (
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/kiln/kiln/internal/columns"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// searchFlags says what makes rows neighbours.
type searchFlags struct {
	Metric      knn.Metric `default:"euclidean" placeholder:"M" help:"euclidean, cosine, manhattan, chebyshev, minkowski:P, correlation, hamming, jaccard, precomputed, or another of the manual's."`
	Standardize bool       `help:"Give each column a standard deviation of 1 first."`
	Exact       bool       `help:"Find the true neighbours at any size. Large tables are otherwise searched to a recall of 0.95."`
	Seed        uint64     `placeholder:"N" help:"The seed (default: 0)."`
}

func (f searchFlags) method() []knn.Option {
	if f.Exact {
		return []knn.Option{knn.Exact()}
	}
	return nil
}

func (f searchFlags) searchOptions(s *tensor.Session, progress func(done, total int)) []knn.Option {
	return append(f.method(), knn.WithSession(s), knn.WithMetric(f.Metric), knn.WithSeed(f.Seed), knn.WithProgress(progress))
}

// open returns the session, and the table to search without its label.
func (f searchFlags) open(e *environment, t tableFlags, path, label string) (*tensor.Session, *dataset, error) {
	s, err := e.session()
	if err != nil {
		return nil, nil, err
	}
	d, err := t.load(path, nonEmpty(label)...)
	if err != nil {
		return nil, nil, err
	}
	f.advise(d, s.Threads())
	return s, d, nil
}

// searched returns a table's rows, standardised if that was asked for.
func (f searchFlags) searched(d *dataset, s *tensor.Session) (*knn.Matrix, error) {
	rows := d.matrix
	if !f.Standardize {
		return rows, nil
	}
	means, deviations := columns.Moments(rows, s.Threads())
	return columns.Standard(means, deviations, rows.IsSparse()).Apply(rows, rows.IsFloat64(), s.Threads())
}

// check refuses what would make precomputed distances mean something else.
func (f searchFlags) check(t tableFlags) error {
	if f.Metric == knn.Precomputed && (f.Standardize || t.Missing != "error") {
		return errors.New("--metric precomputed takes neither --standardize nor --missing")
	}
	return nil
}

type knnCommand struct {
	Data      string `arg:"" help:"A table: CSV or other text, Parquet, .xlsx, .npy, .npz, Matrix Market or Cell Ranger's folder; - for standard input."`
	K         int    `short:"k" required:"" placeholder:"K" help:"Neighbours for each row, not counting itself."`
	Output    string `short:"o" required:"" placeholder:"INDEX.npy" help:"int32 [rows, K], from 0 and nearest first; -1 for a row that was left out."`
	Distances string `placeholder:"D.npy" help:"Also write the distances: float32 [rows, K]."`
	Label     string `placeholder:"COLUMN" help:"A column that is no feature."`
	searchFlags
	tableFlags
}

func (c knnCommand) Run(e *environment) error {
	paths := nonEmpty(c.Output, c.Distances)
	if err := errors.Join(checkArrayOutputs(paths, c.Data), c.check(c.tableFlags)); err != nil {
		return err
	}
	s, d, err := c.open(e, c.tableFlags, c.Data, c.Label)
	if err != nil {
		return err
	}

	var found *knn.Neighbors
	update, finish := e.progress("searching")
	seconds, err := timed(s, func() error {
		rows, err := c.searched(d, s)
		if err == nil {
			found, err = knn.Graph(e.ctx, rows, c.K, c.searchOptions(s, update)...)
		}
		return err
	})
	if finish(); err != nil {
		return err
	}
	for i, row := range found.Indices {
		found.Indices[i] = d.kept[row]
	}
	if err := writeArrays(paths, []tensor.Array{
		tensor.ArrayOf(lineUp(d, found.Indices, c.K, -1), d.Rows, c.K), tensor.ArrayOf(lineUp(d, found.Distances, c.K, float32(math.NaN())), d.Rows, c.K),
	}); err != nil {
		return err
	}
	return d.report(e, map[string]any{"seconds": seconds, "backend": ranOn(s).Backend(), "exact": found.Exact, "recall": found.Recall}, func(w io.Writer) {
		fmt.Fprintf(w, "found %s of each in %s, and wrote %s\n", plural(c.K, c.Metric.String()+" neighbour"), duration(seconds), c.Output)
		fmt.Fprintln(w, describeSearch(found))
	})
}

func describeSearch(found *knn.Neighbors) string {
	if found.Exact {
		return "the search was exact"
	}
	return fmt.Sprintf("the search was approximate: of a sample's true neighbours it found %.1f%%; --exact finds all", 100*found.Recall)
}

func nonEmpty(texts ...string) (kept []string) {
	for _, text := range texts {
		if text != "" {
			kept = append(kept, text)
		}
	}
	return kept
}
