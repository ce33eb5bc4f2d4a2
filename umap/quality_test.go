package umap_test

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/internal/testing/testenv"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

// The wanted values in this file are those of umap-learn 0.5.12.

func TestGraphOfALine(t *testing.T) {
	m := fit(t, must(knn.Dense([]float32{0, 1, 3, 7, 12, 20}, 1)), umap.WithNeighbors(4), umap.WithEpochs(0))
	got := denseGraph(m.Graph())
	for row, want := range map[int][]float32{0: {0, 1, 0.8787, 0.3177, 0, 0}, 3: {0.3177, 0.5335, 1, 0, 1, 0.6006}} {
		if !slices.EqualFunc(got[6*row:][:6], want, near(1e-4)) {
			t.Errorf("row %d: got %v, want %v", row, got[6*row:][:6], want)
		}
	}
}

func TestCurve(t *testing.T) {
	for _, c := range [][4]float64{{0.1, 1, 1.57694, 0.89506}, {0, 1, 1.93281, 0.79049}, {0.1, 2, 0.54466, 0.84206}} {
		a, b := fit(t, blobRows(1, 1, 1), umap.WithMinDist(c[0]), umap.WithSpread(c[1])).Curve()
		if math.Abs(a-c[2]) > 2e-5 || math.Abs(b-c[3]) > 2e-5 {
			t.Errorf("got %v and %v, want %v", a, b, c)
		}
	}
}

func TestGraphIsThatOfUMAPLearn(t *testing.T) {
	values, labels := blobs(1, 300, 1)
	for i := range labels {
		labels[i] = int32(i%4 - 1)
	}
	dir := t.TempDir()
	rows, classes, out := filepath.Join(dir, "rows.npy"), filepath.Join(dir, "labels.npy"), filepath.Join(dir, "graph.npy")
	must(0, npy.WriteFile(rows, tensor.ArrayOf(values, 300, 6)))
	must(0, npy.WriteFile(classes, tensor.ArrayOf(labels)))
	for _, c := range []struct {
		connectivity, mix float64
		labels            []int32
	}{{1.5, 0.7, nil}, {1, 1, labels}} {
		testenv.UMAPLearn(t, "testdata/graph_oracle.py", rows, classes, out, fmt.Sprint(c.connectivity), fmt.Sprint(c.mix), fmt.Sprint(c.labels != nil))
		m := fit(t, must(knn.Dense(values, 6)), umap.WithLocalConnectivity(c.connectivity), umap.WithMixRatio(c.mix), umap.WithLabels(c.labels), umap.WithEpochs(0))
		got, want := denseGraph(m.Graph()), tensor.Elements[float32](must(npy.ReadFile(out)))
		for i, w := range want {
			if dropped := got[i] == 0 && w < 1.01/500; !dropped && !near(2e-4)(got[i], w) {
				t.Fatalf("%v, %v: edge %d to %d: got %v, want %v", c.connectivity, c.mix, i/300, i%300, got[i], w)
			}
		}
	}
}

// A score may be 0.003 and 0.01 below umap-learn's least of three seeds.
func TestScoresOnRealTables(t *testing.T) {
	for _, c := range []struct {
		name, label     string
		trust, accuracy float64
	}{{"digits.csv", "label", 0.986, 0.987}, {"pbmc700_pca.csv", "cell_type", 0.924, 0.811}, {"pendigits.csv", "label", 0, 0.988}} {
		rows, labels := realTable(t, c.name, c.label)
		m, trust := fit(t, rows), 0.0
		if c.trust > 0 {
			trust = trustworthiness(t, rows, m)
		}
		got := accuracy(t, m, labels, 15)
		if t.Logf("%s: %.4f, %.4f", c.name, trust, got); trust < c.trust-0.003 || got < c.accuracy-0.01 || m.Warnings() != nil {
			t.Errorf("%s: got the scores %v and %v, and the warnings %q", c.name, trust, got, m.Warnings())
		}
	}
}

func TestHeldOutDigitsLandAmongTheirKind(t *testing.T) {
	rows, labels := realTable(t, "digits.csv", "label")
	var parts, classes [2][]int32
	for i, label := range labels {
		part := min(i%5, 1)
		parts[part], classes[part] = append(parts[part], int32(i)), append(classes[part], label)
	}
	m := fit(t, rows.Select(parts[1]))
	placed := must(knn.Dense(transform(t, m, rows.Select(parts[0])), 2))
	if got := vote(must(knn.Search(t.Context(), must(knn.Dense(m.Embedding(), 2)), placed, 15)), classes[1], classes[0]); got < 0.956-0.01 {
		t.Errorf("got the accuracy %v, want umap-learn's 0.956", got)
	}
}

// A score may be 0.003 and 0.01 below that of umap-learn's classic fit.
func TestANetworkLearnsTheDigits(t *testing.T) {
	rows, labels := realTable(t, "digits.csv", "label")
	m := fit(t, rows, umap.Parametric())
	if trust, got := trustworthiness(t, rows, m), accuracy(t, m, labels, 15); trust < 0.986-0.003 || got < 0.987-0.01 {
		t.Errorf("got the scores %v and %v, want 0.986 and 0.987", trust, got)
	}
}

func TestLabelsPullClassesTogether(t *testing.T) {
	rows, labels := blobRows(1, 120, 1), make([]int32, 120)
	for i := range labels {
		labels[i] = int32(i % 2)
	}
	epochs := umap.WithEpochs(40)
	plain := accuracy(t, fit(t, rows, epochs), labels, 5)
	for _, weight := range []float64{0.5, 1} {
		if got := accuracy(t, fit(t, rows, epochs, umap.WithLabels(labels), umap.WithTargetWeight(weight)), labels, 5); plain > 0.7 || got < 0.95 {
			t.Errorf("got the accuracy %v at the weight %v, and %v without labels", got, weight, plain)
		}
	}
}

func TestEveryBackEndSeparatesClusters(t *testing.T) {
	values, labels := blobs(1, 60, 3)
	rows, fresh := must(knn.Dense(values, 6)), blobRows(2, 6, 3)
	optest.Everywhere(t, func(t *testing.T, s *tensor.Session) {
		for _, options := range [][]umap.Option{{umap.WithEpochs(12)}, {umap.Parametric(8), umap.WithEpochs(2), umap.WithLearningRate(0.02)}} {
			m := fit(t, rows, append(options, umap.WithSession(s), umap.WithNeighbors(6))...)
			placed := must(knn.Dense(must(m.Transform(t.Context(), fresh, umap.WithSession(s))), 2))
			if got := vote(must(knn.Search(t.Context(), must(knn.Dense(m.Embedding(), 2)), placed, 3)), labels, labels[:6]); got < 0.99 || accuracy(t, m, labels, 3) < 0.95 {
				t.Errorf("parametric %v: got the accuracies %v and %v", m.IsParametric(), accuracy(t, m, labels, 3), got)
			}
		}
		if stats := s.Stats(); stats.HostBytes+stats.DeviceBytes != 0 {
			t.Errorf("got %+v, want no memory in use", stats)
		}
	})
}
