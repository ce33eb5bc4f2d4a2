//go:build linux

package main

import (
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/kiln/kiln/knn"
)

// recallOf checks that lists are in order, with no row twice, and returns the share that is no further than the true k-th.
func recallOf(t testing.TB, indices []int64, distances []float32, want *knn.Neighbors) float64 {
	t.Helper()
	right, k := 0, want.K
	for row := range len(want.Indices) / k {
		list := indices[row*k:][:k]
		if !slices.IsSorted(distances[row*k:][:k]) || slices.Contains(list, int64(row)) || len(slices.Compact(slices.Sorted(slices.Values(list)))) < k {
			t.Fatalf("row %d has the list %v, at %v", row, list, distances[row*k:][:k])
		}
		for i, other := range list {
			at := slices.Index(want.Indices[row*k:][:k], int32(other))
			if d := distances[row*k+i]; at >= 0 && d == want.Distances[row*k+at] || at < 0 && d == want.Distances[row*k+k-1] {
				right++
			}
		}
	}
	return float64(right) / float64(len(want.Indices))
}

func noise(n int) []float32 {
	r, values := rand.New(rand.NewPCG(1, 2)), make([]float32, n)
	for i := range values {
		values[i] = float32(r.NormFloat64())
	}
	return values
}

// The rows have no clusters, so cells must overlap. A fifth of them are one row.
func TestApproximateGraph(t *testing.T) {
	const n, columns, k = 4000, 10, 8
	values := noise(n * columns)
	for i := 5; i < n; i += 5 {
		copy(values[i*columns:], values[:columns])
	}
	run := func(shards int, flags ...string) *launched {
		pattern := putRows(t.TempDir(), values, columns, cuts(n, shards))
		return finished(t, 0, append([]string{"knn", pattern, "-k=8", "--approximate", "--cell-rows=100"}, flags...)...)
	}
	l := run(7, "--block-rows=900", "--lookup=false")
	indices, distances := joined[int64](l.dir, "*.indices.npy"), joined[float32](l.dir, "*.distances.npy")
	if recall := recallOf(t, indices, distances, graphAlone(values, columns, k, knn.Euclidean)); recall < 0.95 || recall > 0.995 || math.Abs(recall-*l.Recall) > 0.015 {
		t.Errorf("got a recall of %v, reported as %v; want a little over 0.95", recall, *l.Recall)
	}
	if !full {
		return
	}
	if whole := run(1); !slices.Equal(joined[int64](whole.dir, "*.indices.npy"), indices) || *whole.Recall != *l.Recall {
		t.Error("the graph depends on the files and blocks")
	}
}

// Cells of a row or two are too small for k, and 16 of them are too few for the recall.
func TestApproximateGraphFallsShort(t *testing.T) {
	needFull(t)
	skipOnFlink(t)
	const n, columns, k = 400, 200, 30
	dir, values := t.TempDir(), noise(n*columns)
	want := graphAlone(values[:(n-1)*columns], columns, k, knn.Cosine)
	values[len(values)-1] = float32(math.Inf(1))
	l := finished(t, exitBadInput, "knn", putRows(dir, values, columns, cuts(n, 1)), "-k=30", "--metric=cosine", "--approximate", "--cell-rows=1", "--recall=0.999")
	l.wantErrors(t, `part-000.npy:399: column 199 is \+Inf`)
	indices := joined[int64](l.dir, "*.indices.npy")
	recall := recallOf(t, indices, joined[float32](l.dir, "*.distances.npy"), want)
	if math.Abs(recall-*l.Recall) > 0.05 || !strings.Contains(l.stderr.String(), "below 0.999") || slices.Index(indices, -1) != (n-1)*k {
		t.Errorf("got a recall of %v, with %s%s", recall, &l.stdout, &l.stderr)
	}
}

// Cells of this size are searched by NN-descent.
func TestApproximateGraphOfLargeCells(t *testing.T) {
	const n, columns, k = 20_000, 16, 10
	values := noise(n * columns)
	run := func(shards int) *launched {
		return finished(t, 0, "knn", putRows(t.TempDir(), values, columns, cuts(n, shards)), "-k=10", "--approximate", "--cell-rows=5000")
	}
	l := run(7)
	indices := joined[int64](l.dir, "*.indices.npy")
	recall := recallOf(t, indices, joined[float32](l.dir, "*.distances.npy"), graphAlone(values, columns, k, knn.Euclidean))
	if recall < 0.95 || math.Abs(recall-*l.Recall) > 0.015 {
		t.Errorf("got a recall of %v, reported as %v; want 0.95 or more", recall, *l.Recall)
	}
	if full && !onFlink && !slices.Equal(joined[int64](run(1).dir, "*.indices.npy"), indices) {
		t.Error("the graph depends on the files and blocks")
	}
}

// Half of so few rows are probes, so the sample alone could not fill up a cell.
func TestApproximateGraphOfFewRows(t *testing.T) {
	skipOnFlink(t)
	const n, columns, k = 20, 2, 19
	values := noise(n * columns)
	for i := range values {
		values[i] += float32(1000 * (i / columns % 4))
	}
	l := finished(t, 0, "knn", putRows(t.TempDir(), values, columns, cuts(n, 1)), "-k=19", "--approximate", "--cell-rows=5", "--recall=0.01")
	if !l.hasGraph(graphAlone(values, columns, k, knn.Euclidean)) {
		t.Error("the graph differs from one machine's")
	}
}
