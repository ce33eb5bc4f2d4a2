package umap_test

import (
	"errors"
	"math"
	"math/rand/v2"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

var some = umap.WithEpochs(60)

func mapOf(m *umap.Model) *knn.Matrix { return must(knn.Dense(m.Embedding(), m.Components())) }

func TestContinuousTargetsOrderTheMap(t *testing.T) {
	rows, r, values := blobRows(1, 200, 1), rand.New(rand.NewPCG(1, 1)), make([]float32, 200)
	for i := range values {
		values[i] = r.Float32()
	}
	gap := func(m *umap.Model) (mean float64) {
		for i, j := range must(knn.Graph(t.Context(), mapOf(m), 1)).Indices {
			mean += math.Abs(float64(values[i]-values[j])) / 200
		}
		return mean
	}
	targets := umap.WithTargets(must(knn.Dense(values, 1)), knn.Euclidean, 0)
	if plain, led := gap(fit(t, rows, some)), gap(fit(t, rows, some, targets, umap.WithTargetWeight(0.8))); plain < 0.25 || led > 0.05 {
		t.Errorf("neighbours' targets differ by %v, and by %v with no supervision", led, plain)
	}
}

func TestNearClassesKeepTheirEdges(t *testing.T) {
	rows, labels := blobRows(1, 90, 1), slices.Repeat([]int32{0, 1, 2}, 30)
	g := fit(t, rows, brief, umap.WithLabels(labels), umap.WithLabelDistances([]float32{0, 0, 9, 0, 0, 9, 9, 9, 0})).Graph()
	for i := range labels {
		labels[i] /= 2
	}
	if !reflect.DeepEqual(g, fit(t, rows, brief, umap.WithLabels(labels), umap.WithLabelDistances([]float32{0, 9, 9, 0})).Graph()) {
		t.Error("classes at a distance of 0 do not count as one")
	}
}

func TestDensMAPKeepsRadii(t *testing.T) {
	values, labels := blobs(1, 300, 3)
	r := rand.New(rand.NewPCG(1, 1))
	for at := range values {
		values[at] += float32(r.NormFloat64()) * []float32{0, 1, 4}[labels[at/6]]
	}
	correlation := func(m *umap.Model) float64 {
		return stat.Correlation(m.LocalRadii(), fit(t, mapOf(m), umap.WithEpochs(0)).LocalRadii(), nil)
	}
	rows, density := must(knn.Dense(values, 6)), umap.WithDensity(2, 0.3, 0.1)
	m := fit(t, rows, umap.WithEpochs(200), density)
	if plain, got := correlation(fit(t, rows, umap.WithEpochs(200))), correlation(m); plain > 0.5 || got < 0.85 || accuracy(t, m, labels, 5) < 0.99 {
		t.Errorf("got the correlation %v, and %v with no density", got, plain)
	}
	if _, err := m.Transform(t.Context(), rows); !errors.Is(err, errors.ErrUnsupported) {
		t.Errorf("got %v from a transform", err)
	}
}

func TestOutputMetrics(t *testing.T) {
	values, labels := blobs(1, 90, 3)
	rows, fresh := must(knn.Dense(values, 6)), blobRows(2, 9, 3)
	for output, metric := range map[umap.OutputMetric]knn.Metric{
		umap.Manhattan: knn.Manhattan, umap.Chebyshev: knn.Chebyshev, umap.Cosine: knn.Cosine, umap.Haversine: knn.Euclidean, umap.Hyperboloid: knn.Euclidean,
	} {
		axes := 3
		if output == umap.Haversine {
			axes = 2
		}
		points := func(y []float32) *knn.Matrix {
			if output != umap.Haversine {
				return must(knn.Dense(y, axes))
			}
			var xyz []float64
			for p := range slices.Chunk(y, 2) {
				sin, cos := math.Sincos(float64(p[0]))
				xyz = append(xyz, sin*math.Cos(float64(p[1])), sin*math.Sin(float64(p[1])), cos)
			}
			return must(knn.Dense64(xyz, 3))
		}
		m := fit(t, rows, umap.WithEpochs(150), umap.WithComponents(axes), umap.WithOutputMetric(output), umap.WithInit(umap.Random))
		own := vote(must(knn.Graph(t.Context(), points(m.Embedding()), 5, knn.WithMetric(metric))), labels, labels)
		placed := vote(must(knn.Search(t.Context(), points(m.Embedding()), points(transform(t, m, fresh)), 5, knn.WithMetric(metric))), labels, labels[:9])
		if own < 0.95 || placed < 0.85 {
			t.Errorf("%s: got the accuracy %v, and %v for new rows", output, own, placed)
		}
	}
}

func TestUpdateHasTheGraphOfAFreshFit(t *testing.T) {
	order := append([]int32{3, 3, 5}, must(knn.Graph(t.Context(), blobRows(3, 81, 1), 80)).Indices[:80]...)
	all := blobRows(1, 81, 3).Select(order)
	for i := range order {
		order[i] = int32(i)
	}
	for _, form := range []func(*knn.Matrix) *knn.Matrix{sparseOf, func(m *knn.Matrix) *knn.Matrix { return m }} {
		first := fit(t, form(all.Select(order[:70])), some)
		next := must(first.Update(t.Context(), all.Select(order[70:]), umap.WithSession(optest.Session(t))))
		if !reflect.DeepEqual(next.Graph(), fit(t, form(all), some).Graph()) {
			t.Error("the graphs differ")
		}
		for at, v := range first.Embedding() {
			if !near(4)(next.Embedding()[at], v) {
				t.Fatalf("row %d moved from %v to %v", at/2, v, next.Embedding()[at])
			}
		}
	}
	next := must(fit(t, all.Select(order[:70]), some, umap.Standardize()).Update(t.Context(), all.Select(order[70:])))
	if !slices.Equal(transform(t, next, all), next.Embedding()) {
		t.Error("a standardised model does not know its rows")
	}
}

// meanSquare compares rows with those of a matrix.
func meanSquare(rows []float64, want *knn.Matrix) (mean float64) {
	for at, v := range rows {
		d := v - float64(want.Row(at/want.Columns(), nil)[at%want.Columns()])
		mean += d * d / float64(len(rows))
	}
	return mean
}

// The blobs' noise has a mean square of 2/3, and their centres one of 600.
func TestInverseTransformGivesRowsBack(t *testing.T) {
	rows := blobRows(1, 90, 3)
	for _, options := range [][]umap.Option{{some}, {some, umap.Standardize()}, {umap.Parametric(16), umap.WithDecoder(32), umap.WithEpochs(60)}} {
		path := filepath.Join(t.TempDir(), "model")
		m := fit(t, rows, options...)
		must(0, m.Save(path))
		back := must(must(umap.Load(path)).InverseTransform(t.Context(), m.Embedding()))
		if got := meanSquare(back, rows); len(back) != 6*90 || got > 1 {
			t.Errorf("parametric %v: got %d values with a mean square error of %v", m.IsParametric(), len(back), got)
		}
	}
}

func TestTransformGraphLeadsToTheFitsRows(t *testing.T) {
	rows := blobRows(1, 30, 1)
	m := fit(t, rows.Select([]int32{0, 0, 1, 2, 3, 4, 5, 6}), brief, umap.WithNeighbors(3))
	g := must(m.TransformGraph(t.Context(), rows.Select([]int32{6, 20})))
	if !slices.Equal(g.Offsets, []int32{0, 3, 6}) || g.Columns[2] != 7 || g.Weights[2] != 1 || slices.Contains(g.Columns, 1) {
		t.Errorf("got %+v", g)
	}
}

func TestCombinedGraphs(t *testing.T) {
	view := func(class func(i int) int) (*umap.Graph, []int32) {
		values, _ := blobs(uint64(class(5)+1), 120, 1)
		labels := make([]int32, 120)
		for i := range labels {
			labels[i] = int32(class(i))
			values[6*i] += 50 * float32(class(i))
		}
		return fit(t, must(knn.Dense(values, 6)), brief, umap.WithNeighbors(40)).Graph(), labels
	}
	a, first := view(func(i int) int { return i % 2 })
	b, second := view(func(i int) int { return i / 60 })
	both := must(umap.FitGraph(t.Context(), must(a.Intersection(b)), some))
	if accuracy(t, both, first, 5) < 0.95 || accuracy(t, both, second, 5) < 0.95 {
		t.Error("the intersection does not keep both views' classes apart")
	}
	if either := must(umap.FitGraph(t.Context(), must(a.Union(b)), brief)); either.ConnectedComponents() != 1 {
		t.Errorf("the union has %d parts", either.ConnectedComponents())
	}
	only := must(umap.FitGraph(t.Context(), must(a.Difference(b)), some))
	if accuracy(t, only, first, 5) < 0.95 || accuracy(t, only, second, 5) > 0.6 {
		t.Error("the difference does not keep to the first view")
	}
}

func TestAGivenGraphMayBeDirectedAndOfAnyScale(t *testing.T) {
	directed := &umap.Graph{Offsets: []int32{0, 2, 3, 3, 3}, Columns: []int32{0, 1, 2}, Weights: []float32{9, 8, 4}}
	m := new(umap.Model)
	must(0, m.UnmarshalBinary(must(must(umap.FitGraph(t.Context(), directed, brief)).MarshalBinary())))
	want := &umap.Graph{Offsets: []int32{0, 1, 3, 4, 4}, Columns: []int32{1, 0, 2, 1}, Weights: []float32{1, 1, 0.5, 0.5}}
	if wantFinite(t, m.Embedding(), 8); !reflect.DeepEqual(m.Graph(), want) || !slices.Equal(m.IsolatedRows(), []int32{3}) {
		t.Errorf("got %+v, and the isolated rows %v", m.Graph(), m.IsolatedRows())
	}
}

func TestFeaturesRefuseBadUse(t *testing.T) {
	ctx, rows := t.Context(), blobRows(1, 20, 1)
	m, labels := fit(t, rows, brief), umap.WithLabels(make([]int32, 20))
	edge := func(column int32, weight float32) *umap.Graph {
		return &umap.Graph{Offsets: []int32{0, 1, 1}, Columns: []int32{column}, Weights: []float32{weight}}
	}
	for want, err := range map[string]error{
		"column 2":          second(umap.FitGraph(ctx, edge(2, 1))),
		"weight -1":         second(umap.FitGraph(ctx, edge(1, -1))),
		"need rows":         second(umap.FitGraph(ctx, edge(1, 1), umap.WithInit(umap.PCA))),
		"the same rows":     second(m.Graph().Union(edge(1, 1))),
		"has 2 components":  second(umap.Fit(ctx, rows, umap.WithOutputMetric(umap.Haversine), umap.WithComponents(3))),
		"hamming":           second(umap.Fit(ctx, rows, umap.WithOutputMetric("hamming"))),
		"share":             second(umap.Fit(ctx, rows, umap.WithDensity(1, 2, 0))),
		"targets":           second(umap.Fit(ctx, rows, umap.WithTargets(blobRows(1, 3, 1), knn.Euclidean, 0))),
		"label distances":   second(umap.Fit(ctx, rows, labels, umap.WithLabelDistances([]float32{0, 1}))),
		"need a parametric": second(umap.Fit(ctx, rows, umap.WithDecoder())),
		"supervised":        second(fit(t, rows, brief, labels).Update(ctx, rows)),
		"WithoutRows":       second(fit(t, rows, brief, umap.WithoutRows()).Transform(ctx, rows)),
		"positions of 2":    second(m.InverseTransform(ctx, []float32{1})),
		"sparse rows":       second(fit(t, sparseOf(rows), brief).InverseTransform(ctx, []float32{1, 1})),
		"without a decoder": second(fit(t, rows, kinds["parametric"]...).InverseTransform(ctx, []float32{1, 1})),
	} {
		if !errors.Is(err, tensor.ErrArgument) && !errors.Is(err, tensor.ErrShape) || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
