package umap_test

import (
	"context"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

var brief = umap.WithEpochs(6)

// kinds is the models that tests of transforming and storing go through.
var kinds = map[string][]umap.Option{
	"classic":      {brief},
	"standardised": {brief, umap.Standardize(), umap.WithMetric(knn.Cosine), umap.WithComponents(3), umap.WithSearch(knn.Approximate())},
	"parametric":   {umap.WithEpochs(1), umap.Parametric(8, 4), umap.WithColumnNames(strings.Fields("a b c d e f"))},
}

func TestBitsDependOnTheSeedAndNotOnThreads(t *testing.T) {
	rows := blobRows(1, map[bool]int{true: 100, false: 4500}[testing.Short()], 2)
	for name, options := range kinds {
		on := func(threads int, seed uint64) []float32 {
			return fit(t, rows, append(options, umap.WithSeed(seed), umap.WithSession(optest.Session(t, tensor.WithThreads(threads))))...).Embedding()
		}
		if want := on(1, 1); !slices.Equal(on(5, 1), want) || slices.Equal(on(1, 2), want) {
			t.Errorf("%s: the result depends on the threads, or not on the seed", name)
		}
	}
}

func TestARowsTransformDependsOnNothingElse(t *testing.T) {
	rows := blobRows(1, 60, 2)
	values, _ := blobs(2, 90, 2)
	values[0], values[1], values[7] = 3e38, -3e38, 1e20
	copy(values[12:], rows.Row(5, nil))
	fresh := must(knn.Dense(values, 6))
	for name, options := range kinds {
		for _, form := range []func(*knn.Matrix) *knn.Matrix{sparseOf, func(m *knn.Matrix) *knn.Matrix { return m }} {
			m := fit(t, form(rows), options...)
			all, c := transform(t, m, form(fresh)), m.Components()
			for _, i := range []int{0, 2, 89} {
				if got := transform(t, m, form(fresh.Select([]int32{int32(i)}))); !slices.Equal(got, all[c*i:][:c]) {
					t.Errorf("%s: row %d lies at %v alone, and at %v among others", name, i, got, all[c*i:][:c])
				}
			}
			if !slices.Equal(transform(t, m, rows), m.Embedding()) || len(transform(t, m, fresh.Select(nil))) != 0 {
				t.Errorf("%s: the rows of the fit move, or no rows give some", name)
			}
		}
	}
}

func TestCopiesShareAPosition(t *testing.T) {
	order := []int32{0, 0, 1, 2, 1}
	for i := range int32(40) {
		order = append(order, i)
	}
	distinct := blobRows(1, 40, 1)
	want, m := fit(t, distinct, brief), fit(t, distinct.Select(order), brief)
	all := must(knn.Graph(t.Context(), distinct.Select(order), 14, knn.WithSession(optest.Session(t))))
	if known := fit(t, distinct.Select(order), brief, umap.WithKnownNeighbors(all)); !reflect.DeepEqual(m.Graph(), known.Graph()) {
		t.Error("the graph is not that of all the rows' neighbours")
	}
	for i, row := range order {
		if !slices.Equal(m.Embedding()[2*i:][:2], want.Embedding()[2*row:][:2]) {
			t.Errorf("row %d does not lie where row %d does without copies", i, row)
		}
		if g := m.Graph(); g.Offsets[i+1] == g.Offsets[i] {
			t.Errorf("row %d has no edges", i)
		}
		if got := order[m.Neighbors().Indices[14*i]]; got != want.Neighbors().Indices[14*row] {
			t.Errorf("row %d: got a copy of %d as its nearest", i, got)
		}
	}

	conflicting, unknown := make([]int32, len(order)), make([]int32, 40)
	conflicting[1], unknown[0], conflicting[2] = 1, -1, -1
	if a, b := fit(t, distinct.Select(order), brief, umap.WithLabels(conflicting)), fit(t, distinct, brief, umap.WithLabels(unknown)); !slices.Equal(a.Embedding()[10:], b.Embedding()) {
		t.Error("copies with different labels do not count as unlabelled")
	}
	signed := fit(t, must(knn.Dense([]float32{0, 1, float32(math.Copysign(0, -1)), 1}, 2)))
	if !slices.Equal(signed.Embedding(), make([]float32, 4)) {
		t.Errorf("got %v for one distinct row, want the origin", signed.Embedding())
	}
}

func TestFewRows(t *testing.T) {
	for _, n := range []int{1, 2, 3, 4, 15, 16} {
		for name, options := range kinds {
			m := fit(t, blobRows(1, n, 1), options...)
			if transform(t, m, blobRows(2, 2, 1)); (len(m.Warnings()) > 0) != (n <= 15) {
				t.Errorf("%s, %d rows: got the warnings %q", name, n, m.Warnings())
			}
		}
	}
}

// The parts' boxes may overlap at their corners, so a few rows start beside strangers.
func TestStartsKeepSeparatePartsApart(t *testing.T) {
	for _, parts := range []int{2, 3, 4, 9} {
		values, labels := blobs(1, 12*parts, parts)
		for _, init := range []umap.Init{umap.Spectral, umap.PCA} {
			m := fit(t, must(knn.Dense(values, 6)), umap.WithNeighbors(8), umap.WithEpochs(0), umap.WithInit(init))
			if got := accuracy(t, m, labels, 1); m.ConnectedComponents() != parts || got < 0.8 || slices.Min(m.Embedding()) != 0 || !near(1e-5)(slices.Max(m.Embedding()), 10) {
				t.Errorf("%s: got %d parts of %d, and the accuracy %v", init, m.ConnectedComponents(), parts, got)
			}
		}
	}
	// No row keeps an edge, or nearly none.
	rows, labels := blobRows(1, 20, 1), make([]int32, 20)
	for i := range labels {
		labels[i] = int32(i)
	}
	fit(t, rows, brief, umap.WithLabels(labels), umap.WithTargetWeight(1))
	fit(t, rows, brief, umap.WithLabels(labels), umap.WithTargetWeight(1), umap.Parametric(2))
	fit(t, rows, brief, umap.WithNeighbors(2), umap.WithMixRatio(0), umap.WithComponents(7))
}

func TestGivenNeighboursDistancesAndStart(t *testing.T) {
	const n = 50
	rows := blobRows(1, n, 1)
	all := must(knn.Graph(t.Context(), rows, n-1, knn.WithSession(optest.Session(t))))
	distances := make([]float32, n*n)
	for at, j := range all.Indices {
		distances[at/all.K*n+int(j)] = all.Distances[at]
	}
	want := fit(t, rows, brief)
	square := must(knn.Dense(distances, n))
	for name, m := range map[string]*umap.Model{"neighbours": fit(t, rows, brief, umap.WithKnownNeighbors(all)), "distances": fit(t, square, brief, umap.WithMetric(knn.Precomputed))} {
		if !slices.Equal(m.Embedding(), want.Embedding()) {
			t.Errorf("given %s give another result", name)
		}
	}
	if got := fit(t, rows, umap.WithEpochs(0), umap.WithStart(fit(t, rows, umap.WithEpochs(0), umap.WithInit(umap.Random)).Embedding())); !slices.EqualFunc(
		got.Embedding(), fit(t, rows, umap.WithEpochs(0), umap.WithInit(umap.Random)).Embedding(), near(0.01)) {
		t.Error("a given start is not kept")
	}
}

func TestStandardisingUndoesUnits(t *testing.T) {
	values, _ := blobs(1, 50, 1) // two of its columns are constant
	scaled := slices.Clone(values)
	for i := range scaled {
		scaled[i] = scaled[i]*float32(int(1)<<(4*(i%6))) + float32(max(0, 3-i%6))*float32(1-min(i%3, 1))
	}
	a, b := fit(t, must(knn.Dense(values, 6)), brief, umap.Standardize()), fit(t, must(knn.Dense(scaled, 6)), brief, umap.Standardize())
	if !slices.Equal(a.Embedding(), b.Embedding()) {
		t.Error("the columns' units change the result")
	}
}

func TestTrainingGoesOn(t *testing.T) {
	first := fit(t, blobRows(1, 60, 3), umap.Parametric(8), umap.WithEpochs(3), umap.WithLearningRate(0.02))
	before, rows := slices.Clone(first.Embedding()), blobRows(2, 60, 3)
	next := must(first.Continue(t.Context(), rows, umap.WithMinDist(0), umap.WithSession(optest.Session(t))))
	losses := next.Losses()
	if a, _ := next.Curve(); len(losses) != 6 || losses[3] > losses[0] || losses[2] > losses[0] || a < 1.9 {
		t.Errorf("got the losses %v and the curve's a %v", losses, a)
	}
	if !slices.Equal(transform(t, first, blobRows(1, 60, 3)), before) || !slices.Equal(transform(t, next, rows), next.Embedding()) {
		t.Error("the first model has changed, or the next does not reproduce its fit")
	}
}

func TestProgressAndCancellation(t *testing.T) {
	for name, options := range kinds {
		last := 0
		fit(t, blobRows(1, 40, 1), append(options, umap.WithProgress(func(done, total int) {
			if done <= last || done > total {
				t.Errorf("%s: got %d of %d after %d", name, done, total, last)
			}
			last = done
		}))...)
		ctx, cancel := context.WithCancel(t.Context())
		_, err := umap.Fit(ctx, blobRows(1, 40, 1), append(options, umap.WithEpochs(1<<20), umap.WithProgress(func(int, int) { cancel() }))...)
		if cancel(); last != 1000 || !errors.Is(err, context.Canceled) {
			t.Errorf("%s: the progress ended at %d, and cancelling gave %v", name, last, err)
		}
	}
}

func TestBadArguments(t *testing.T) {
	rows := blobRows(1, 20, 1)
	for want, option := range map[string]umap.Option{
		"neighbors": umap.WithNeighbors(1), "components": umap.WithComponents(0), "min dist": umap.WithMinDist(2), "spread": umap.WithSpread(math.NaN()),
		"curve": umap.WithCurve(1, 0), "epochs": umap.WithEpochs(-1), "learning rate": umap.WithLearningRate(-1), "init": umap.WithInit("tswspectral"),
		"labels": umap.WithLabels([]int32{1}), "start": umap.WithStart([]float32{1}), "names": umap.WithColumnNames([]string{"a"}), "width": umap.Parametric(0),
		"known neighbors": umap.WithKnownNeighbors(&knn.Neighbors{}), "square": umap.WithMetric(knn.Precomputed), "0.5": umap.WithMetric(knn.Minkowski(0.5)),
	} {
		if _, err := umap.Fit(t.Context(), rows, option); !errors.Is(err, tensor.ErrArgument) && !errors.Is(err, tensor.ErrShape) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error about %s", err, want)
		}
	}
	m, network := fit(t, rows, brief), fit(t, rows, kinds["parametric"]...)
	for want, err := range map[string]error{
		"no rows":         second(umap.FitTransform(t.Context(), rows.Select(nil))),
		"has 6":           second(m.Transform(t.Context(), must(knn.Dense([]float32{1}, 1)))),
		"belongs to":      second(m.Transform(t.Context(), rows, umap.WithSeed(1))),
		"not been fitted": second(new(umap.Model).Transform(t.Context(), rows)),
		"only a param":    second(m.Continue(t.Context(), rows)),
		"cannot change":   second(network.Continue(t.Context(), rows, umap.WithComponents(3))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
