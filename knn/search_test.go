package knn_test

import (
	"fmt"
	"math"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

func TestExactSearchMatchesBruteForce(t *testing.T) {
	optest.EachTier(t, func(t *testing.T, s *tensor.Session) {
		for _, m := range metrics {
			for _, columns := range []int{1, 3, 16, 23, 64, 131}[size(3, 0):] {
				rows, queries := manifold(1, size(41, 301), columns).suited(m), manifold(2, 37, columns).suited(m)
				for name, layout := range layouts {
					t.Run(fmt.Sprintf("%v/%s/%d", m, name, columns), func(t *testing.T) {
						options := []knn.Option{knn.WithSession(s), knn.WithMetric(m)}
						wantRecall(t, "graph", recall(t, m, rows, nil, must(knn.Graph(t.Context(), layout(rows), 7, options...))), 1)
						found := must(knn.Search(t.Context(), layout(rows), queries.dense(), 7, options...))
						wantRecall(t, "search", recall(t, m, rows, queries, found), 1)
						wantSame(t, "sparse queries", must(knn.Search(t.Context(), layout(rows), queries.sparse(), 7, options...)), found)
					})
				}
			}
		}
	})
}

func TestApproximateSearchFindsMostNeighbors(t *testing.T) {
	for _, m := range metrics {
		rows, queries := manifold(1, size(200, 2500), 40).suited(m), manifold(2, size(12, 100), 40).suited(m)
		for name, layout := range layouts {
			t.Run(fmt.Sprintf("%v/%s", m, name), func(t *testing.T) {
				x := must(knn.NewIndex(t.Context(), layout(rows), 10, knn.WithSession(optest.Session(t)), knn.WithMetric(m), knn.Approximate()))
				wantRecall(t, "graph", recall(t, m, rows, nil, x.Neighbors()), 0.97)
				wantRecall(t, "query", recall(t, m, rows, queries, must(x.Query(t.Context(), queries.dense(), 10))), 0.95)
				own := must(x.Query(t.Context(), rows[:size(50, 2500)].sparse(), 1, knn.WithEffort(0.25)))
				if i := slices.IndexFunc(own.Distances, func(d float32) bool { return d != 0 }); i >= 0 {
					t.Errorf("row %d is at %v from its nearest, want 0", i, own.Distances[i])
				}
			})
		}
	}
}

func only(yes bool, x, otherwise float32) float32 {
	if yes {
		return x
	}
	return otherwise
}

var awkwardRows = map[string]func(i, c int, x float32) float32{
	"large offset":          func(_, _ int, x float32) float32 { return x + 1e4 },
	"far clusters":          func(i, _ int, x float32) float32 { return x + 1e4*float32(i%2) },
	"a small far cluster":   func(i, c int, x float32) float32 { return only(i%25 == 0, x/100+1e3+float32(c), x) },
	"one large column":      func(i, c int, x float32) float32 { return only(c == 3, 1e6*float32(i%3), x) },
	"outliers":              func(i, c int, x float32) float32 { return only(i%50 == 7 && c == i%32, 1e9, x) },
	"constant columns":      func(_, c int, x float32) float32 { return only(c%2 == 0, 1e7, x) },
	"zero rows":             func(i, _ int, x float32) float32 { return only(i%3 == 0, 0, x) },
	"a few constant rows":   func(i, _ int, x float32) float32 { return only(i < 3, 0.1*float32(i), x) },
	"all equal":             func(_, c int, _ float32) float32 { return float32(c) },
	"squares overflow":      func(_, _ int, x float32) float32 { return x * 1e30 },
	"squares underflow":     func(_, _ int, x float32) float32 { return x * 1e-30 },
	"half of the rows tiny": func(i, _ int, x float32) float32 { return only(i%2 == 0, x*1e-30, x) },
}

func TestAwkwardRows(t *testing.T) {
	s := optest.Session(t)
	for name, change := range awkwardRows {
		rows, queries := manifold(1, size(150, 2200), 32).with(change), manifold(2, 51, 32).with(change)
		for _, m := range []knn.Metric{knn.Euclidean, knn.Cosine, knn.Correlation}[:size(2, 3)] {
			t.Run(fmt.Sprint(name, "/", m), func(t *testing.T) {
				for method, least := range []float64{1, 0.95} {
					x := must(knn.NewIndex(t.Context(), rows.dense(), 10, knn.WithSession(s), knn.WithMetric(m), []knn.Option{knn.Exact(), knn.Approximate()}[method]))
					wantRecall(t, "graph", recall(t, m, rows, nil, x.Neighbors()), least)
					wantRecall(t, "query", recall(t, m, rows, queries, must(x.Query(t.Context(), queries.dense(), 10))), least)
					if own := must(x.Query(t.Context(), rows[:size(20, 400)].dense(), 1)); slices.Max(own.Distances) != 0 {
						t.Errorf("a row is at %v from its nearest, want 0", slices.Max(own.Distances))
					}
				}
				few := rows[:size(60, 300)]
				wantRecall(t, "sparse", recall(t, m, few, nil, must(knn.Graph(t.Context(), few.sparse(), 10, knn.WithSession(s), knn.WithMetric(m)))), 1)
			})
		}
	}
}

func TestDuplicatesAreListedByIndex(t *testing.T) {
	rows := manifold(1, 90, 32)
	for i := range rows {
		rows[i] = rows[i%10]
	}
	for _, m := range metrics[:7] {
		g := must(knn.Graph(t.Context(), rows.dense(), 3, knn.WithMetric(m)))
		if got := g.Indices[13*3:][:3]; !slices.Equal(got, []int32{3, 23, 33}) || slices.Max(g.Distances) != 0 {
			t.Errorf("%v: row 13 lists %v, and the farthest neighbour is at %v", m, got, slices.Max(g.Distances))
		}
	}
}

func TestEveryNumberOfNeighbors(t *testing.T) {
	for _, c := range [][2]int{{2, 1}, {5, 4}, {130, 1}, {size(30, 130), size(29, 129)}, {size(80, 800), size(45, 70)}, {size(20, 540), size(19, 520)}} {
		rows, k := manifold(1, c[0], 24), c[1]
		x := must(knn.NewIndex(t.Context(), rows.dense(), k, knn.Approximate()))
		wantRecall(t, fmt.Sprint("graph ", c), recall(t, knn.Euclidean, rows, nil, x.Neighbors()), 0.98)
		queries := manifold(2, 9, 24)
		wantRecall(t, fmt.Sprint("query ", c), recall(t, knn.Euclidean, rows, queries, must(x.Query(t.Context(), queries.dense(), len(rows)))), 1)
	}
}

func TestBitsDependOnNeitherThreadsNorBatchNorMethod(t *testing.T) {
	blur := func(i, _ int, x float32) float32 { return x + 1e3*float32(i%4/3) }
	rows, queries := manifold(1, size(600, 9000), 48).with(blur), manifold(2, 40, 48).with(blur)
	queries[5][0] = 1e30
	for _, m := range metrics[:size(1, 3)] {
		on := func(threads int) *knn.Index {
			s := optest.Session(t, tensor.WithThreads(threads))
			return must(knn.NewIndex(t.Context(), rows.dense(), 10, knn.WithSession(s), knn.WithMetric(m), knn.Approximate(), knn.WithSeed(7), knn.WithEffort(0.5)))
		}
		one, many := on(1), on(5)
		wantSame(t, "graph", many.Neighbors(), one.Neighbors())
		all := must(many.Query(t.Context(), queries.dense(), 10))
		for i := range queries {
			alone := must(one.Query(t.Context(), queries[i:i+1].dense(), 10))
			wantSame(t, fmt.Sprint("query ", i), alone, &knn.Neighbors{K: 10, Indices: all.Indices[10*i:][:10], Distances: all.Distances[10*i:][:10]})
		}
		exact := must(knn.Graph(t.Context(), rows.dense(), 10, knn.WithSession(optest.Session(t)), knn.WithMetric(m), knn.Exact()))
		for _, g := range []*knn.Neighbors{one.Neighbors(), exact} {
			for p := 0; p < len(g.Indices); p += len(g.Indices) / 50 {
				i, j := p/10, g.Indices[p]
				pair := must(knn.Search(t.Context(), rows[i:i+1].dense(), rows[j:j+1].dense(), 1, knn.WithSession(optest.Session(t)), knn.WithMetric(m)))
				if math.Float32bits(pair.Distances[0]) != math.Float32bits(g.Distances[p]) {
					t.Fatalf("%v: rows %d and %d are at %v in a graph, and %v alone", m, i, j, g.Distances[p], pair.Distances[0])
				}
			}
		}
	}
}

func TestWideSparseRowsStaySparse(t *testing.T) {
	const columns, topics = 30000, 20
	r, n := rand.New(rand.NewPCG(1, 1)), size(300, 5000)
	offsets, indices, values := []int{0}, []int32(nil), []float32(nil)
	for i := range n {
		for word := range 100 {
			if r.IntN(4) == 0 {
				indices, values = append(indices, int32(word*300+i%topics)), append(values, 1+r.Float32())
			}
		}
		offsets = append(offsets, len(values))
	}
	rows := must(knn.CSR(offsets, indices, values, columns))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	g := must(knn.Graph(t.Context(), rows, 5, knn.WithMetric(knn.Cosine), knn.WithSession(optest.Session(t, tensor.WithThreads(2)))))
	if runtime.ReadMemStats(&after); after.TotalAlloc-before.TotalAlloc > uint64(n*columns/4) {
		t.Errorf("allocated %d bytes, a good part of the dense matrix", after.TotalAlloc-before.TotalAlloc)
	}
	for p, j := range g.Indices {
		if int(j)%topics != p/5%topics {
			t.Fatalf("row %d lists row %d, which shares no column with it", p/5, j)
		}
	}
}

func TestPrecomputed(t *testing.T) {
	distances := table{{9, 2, 1, 1}, {0, 0, 5, 4}, {3, 3, 3, 3}, {7, 8, 6, -1}}
	x := must(knn.NewIndex(t.Context(), distances.dense(), 2, knn.WithMetric(knn.Precomputed), knn.Approximate()))
	wantSame(t, "graph", x.Neighbors(), &knn.Neighbors{K: 2, Indices: []int32{2, 3, 0, 3, 0, 1, 2, 0}, Distances: []float32{1, 1, 0, 4, 3, 3, 6, 7}})
	wantSame(t, "query", must(x.Query(t.Context(), table{{4, 2, float32(math.Copysign(0, -1)), 3}}.dense(), 2)),
		&knn.Neighbors{K: 2, Indices: []int32{2, 1}, Distances: []float32{0, 2}})
	wantSame(t, "sparse query", must(x.Query(t.Context(), must(knn.CSR([]int{0, 2}, []int32{1, 3}, []float32{5, 4}, 4)), 2)),
		&knn.Neighbors{K: 2, Indices: []int32{3, 1}, Distances: []float32{4, 5}})
}

// noise returns rows with no structure, whose neighbours are the hardest to find.
func noise(seed uint64, n, columns int) table {
	r := rand.New(rand.NewPCG(seed, 7))
	rows := make(table, n)
	for i := range rows {
		rows[i] = make([]float32, columns)
	}
	return rows.with(func(int, int, float32) float32 { return float32(r.NormFloat64()) })
}

// overlap returns the share of the true neighbours that some lists have.
func overlap(got, truth *knn.Neighbors) (share float64) {
	for at, row := range got.Indices {
		if slices.Contains(truth.Indices[at/truth.K*truth.K:][:truth.K], row) {
			share += 1 / float64(len(got.Indices))
		}
	}
	return share
}

func TestTheDefaultHasEnoughRecall(t *testing.T) {
	if testing.Short() {
		t.Skip("needs more rows than are searched exactly")
	}
	on := knn.WithSession(optest.Session(t))
	rows, queries := noise(1, 17000, 32).dense(), noise(2, 300, 32).dense()
	truth := must(knn.Graph(t.Context(), rows, 10, on, knn.Exact()))
	rough := must(knn.Graph(t.Context(), rows, 10, on, knn.Approximate()))
	if got := overlap(rough, truth); got > 0.9 || rough.Exact || math.Abs(rough.Recall-got) > 0.04 {
		t.Errorf("an approximate graph has a recall of %.3f, and reports %.3f", got, rough.Recall)
	}
	usual := must(knn.Graph(t.Context(), rows, 10, on))
	if got := overlap(usual, truth); got < 0.95 || math.Abs(usual.Recall-got) > 0.02 {
		t.Errorf("the default graph has a recall of %.3f, and reports %.3f", got, usual.Recall)
	}

	x, nearest := must(knn.IndexFromNeighbors(rows, truth, on)), must(knn.Search(t.Context(), rows, queries, 10, on))
	if got := overlap(must(x.Query(t.Context(), queries, 10, knn.Approximate())), nearest); got > 0.9 {
		t.Errorf("approximate queries have a recall of %.3f, so the rows are too easy for this test", got)
	}
	for _, x := range []*knn.Index{x, must(unmarshal(must(x.MarshalBinary())))} {
		wantRecall(t, "default queries", overlap(must(x.Query(t.Context(), queries, 10)), nearest), 0.95)
	}
	if easy := must(knn.Graph(t.Context(), manifold(1, 17000, 32).dense(), 10, on)); easy.Exact || easy.Recall < 0.95 {
		t.Errorf("rows of five dimensions were searched exactly, or with a recall of %.3f", easy.Recall)
	}
}

// Most pairs share no column, and some rows share none with enough others, or are empty.
func TestShortSparseRowsAreSearchedExactly(t *testing.T) {
	rows := manifold(5, 150, 60).with(func(i, c int, x float32) float32 {
		if i%25 == 0 || (i*i+c*(i%7+1))%31 != 0 {
			return 0
		}
		return x
	})
	for _, m := range []knn.Metric{knn.Euclidean, knn.Cosine, knn.Correlation} {
		all := must(knn.Search(t.Context(), rows.sparse(), rows.sparse(), len(rows), knn.WithMetric(m)))
		found := must(knn.Search(t.Context(), rows.sparse(), rows.sparse(), 12, knn.WithMetric(m)))
		graph := must(knn.Graph(t.Context(), rows.sparse(), 11, knn.WithMetric(m)))
		for i := range rows {
			list := slices.Clone(all.Indices[i*all.K:][:12])
			if !slices.Equal(found.Indices[i*12:][:12], list) || !slices.Equal(graph.Indices[i*11:][:11], slices.DeleteFunc(list, func(j int32) bool { return int(j) == i })[:11]) {
				t.Fatalf("%v, row %d: the lists are not the start of that of all rows", m, i)
			}
		}
	}
}
