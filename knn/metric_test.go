package knn_test

import (
	"encoding/json"
	"errors"
	"math"
	"os"
	"testing"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

func TestScalarMetricsAreThoseOfUMAPLearn(t *testing.T) {
	var record map[string]struct{ Rows, Distances table }
	must(0, json.Unmarshal(must(os.ReadFile("testdata/umap_metrics.json")), &record))
	for name, c := range record {
		metric, forms, tolerance := must(knn.ParseMetric(name)), []*knn.Matrix{c.Rows.dense(), c.Rows.sparse()}, 1e-5
		if metric == knn.Haversine {
			forms = forms[:1]
		}
		if metric == knn.LLDirichlet {
			tolerance = 1e-2 // umap-learn's beta function is an approximation
		}
		for _, rows := range forms {
			found := must(knn.Graph(t.Context(), rows, 4, knn.WithMetric(metric)))
			for at, j := range found.Indices {
				if got, want := float64(found.Distances[at]), float64(c.Distances[at/4][j]); !(math.Abs(got-want) <= tolerance*max(want, 1)) {
					t.Errorf("%s, rows %d and %d: got %v, want %v", name, at/4, j, got, want)
				}
			}
		}
	}
}

func TestRowsOutsideAMetricAreRefused(t *testing.T) {
	inside, outside := table{{0.1, 0.2}, {0.3, 0.1}}.dense(), table{{0.1, 0.2}, {-52, 13}}.dense()
	for _, m := range []knn.Metric{knn.Haversine, knn.Hellinger, knn.Poincare, knn.SymmetricKL, knn.LLDirichlet} {
		_, graphErr := knn.Graph(t.Context(), outside, 1, knn.WithMetric(m))
		_, rowsErr := knn.Search(t.Context(), outside, inside, 1, knn.WithMetric(m))
		_, queriesErr := knn.Search(t.Context(), inside, outside, 1, knn.WithMetric(m))
		for _, err := range []error{graphErr, rowsErr, queriesErr} {
			if !errors.Is(err, tensor.ErrArgument) {
				t.Errorf("%v: got %v", m, err)
			}
		}
	}
}
