package knn_test

import (
	"math"
	"reflect"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// prim returns the weight of a minimum spanning tree of mutual reachability.
func prim(distances table, k int) (total float64) {
	n := len(distances)
	core, reach := make([]float32, n), slices.Repeat([]float32{math.MaxFloat32}, n)
	for i, row := range distances {
		core[i] = slices.Sorted(slices.Values(row))[k]
	}
	done := make([]bool, n)
	for last, joined := 0, 1; joined < n; joined++ {
		done[last] = true
		next := -1
		for i := range reach {
			reach[i] = min(reach[i], max(distances[last][i], core[last], core[i]))
			if !done[i] && (next < 0 || reach[i] < reach[next]) {
				next = i
			}
		}
		total, last = total+float64(reach[next]), next
	}
	return total
}

func TestSpanningTreeIsMinimal(t *testing.T) {
	for _, c := range []struct {
		columns int
		metric  knn.Metric
		round   float32 // to make ties
	}{{1, knn.Euclidean, 0}, {3, knn.Euclidean, 4}, {7, knn.Euclidean, 0}, {30, knn.Euclidean, 0}, {30, knn.Cosine, 0}, {4, knn.Manhattan, 2}, {4, knn.Canberra, 0}} {
		rows := manifold(1, size(100, 300), c.columns).with(func(i, column int, x float32) float32 {
			if c.round > 0 {
				x = float32(int(x * c.round))
			}
			return x + float32(20*((i%5*(column+1))%5))
		})
		all := must(knn.Search(t.Context(), rows.dense(), rows.dense(), len(rows), knn.WithMetric(c.metric)))
		distances := make(table, len(rows))
		for i := range distances {
			distances[i] = make([]float32, len(rows))
			for p := i * all.K; p < (i+1)*all.K; p++ {
				distances[i][all.Indices[p]] = all.Distances[p]
			}
		}
		for _, k := range []int{0, 4, 20} {
			want := prim(distances, k)
			check := func(what string, m *knn.Matrix, tolerance float64, options ...knn.Option) {
				on := func(threads int) *knn.SpanningTree {
					return must(knn.NewSpanningTree(t.Context(), m, k, append(options, knn.WithSession(optest.Session(t, tensor.WithThreads(threads))))...))
				}
				tree, got := on(1), 0.0
				for _, e := range tree.Edges {
					got += float64(max(distances[e.A][e.B], tree.Core[e.A], tree.Core[e.B])+e.Weight) / 2
				}
				if len(tree.Edges) != len(rows)-1 || math.Abs(got-want) > tolerance*want || !reflect.DeepEqual(tree, on(5)) {
					t.Errorf("%+v, k %d, %s: got the weight %v, want %v, on any threads", c, k, what, got, want)
				}
			}
			check("dense", rows.dense(), 1e-5, knn.WithMetric(c.metric))
			if k == 4 {
				check("sparse", rows.sparse(), 1e-5, knn.WithMetric(c.metric))
				check("precomputed", distances.dense(), 1e-5, knn.WithMetric(knn.Precomputed))
				check("approximate", rows.dense(), 0.02, knn.WithMetric(c.metric), knn.Approximate())
			}
		}
	}
}
