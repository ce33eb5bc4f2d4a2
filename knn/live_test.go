package knn_test

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/testing/optest"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// idsFrom returns the ids of some rows of a table, which descend and need 64 bits.
func idsFrom(from, to int) (ids []int64) {
	for row := from; row < to; row++ {
		ids = append(ids, 1<<40-3*int64(row))
	}
	return ids
}

// liveRecall returns the share of matches that are truly among the nearest of the rows with some ids, and checks each distance.
func liveRecall(t *testing.T, m knn.Metric, rows, queries table, ids []int64, got *knn.Matches) float64 {
	t.Helper()
	distance := func(query []float32, id int64) float64 {
		row := rows[(1<<40-id)/3]
		if m != knn.InnerProduct {
			return textbook(m, query, row)
		}
		d := 1.0
		for c, x := range row {
			d -= float64(x) * float64(query[c])
		}
		return d
	}
	hits := 0
	for i, query := range queries {
		all := make([]float64, len(ids))
		for at, id := range ids {
			all[at] = distance(query, id)
		}
		slices.Sort(all)
		for at, id := range got.IDs[i*got.K:][:got.K] {
			d := float64(got.Distances[i*got.K+at])
			if !slices.Contains(ids, id) || math.Abs(d-distance(query, id)) > 1e-4*max(1, math.Abs(d)) || at > 0 && d < float64(got.Distances[i*got.K+at-1]) {
				t.Fatalf("%v, query %d: got the id %d at %v", m, i, id, d)
			}
			if distance(query, id) <= all[got.K-1] {
				hits++
			}
		}
	}
	return float64(hits) / float64(len(got.IDs))
}

func TestRecallSurvivesChurn(t *testing.T) {
	ctx, n := t.Context(), size(1600, 3000)
	all := manifold(1, n*3/2+60, 32)
	rows, queries := all[:n*3/2], all[n*3/2:]
	for _, m := range []knn.Metric{knn.Euclidean, knn.InnerProduct} {
		churn := func(threads int) (*knn.LiveIndex, *knn.Matches) {
			x := must(knn.NewLiveIndex(ctx, rows[:n].dense(), idsFrom(0, n), 15, knn.WithMetric(m), knn.Approximate(), knn.WithSession(optest.Session(t, tensor.WithThreads(threads)))))
			for at := 0; at < n/2; at += n / 20 {
				must(0, x.Remove(ctx, idsFrom(at, at+n/20)))
				must(x.Add(ctx, rows[n+at:][:n/20].sparse(), idsFrom(n+at, n+at+n/20)))
			}
			return x, must(x.Query(ctx, queries.dense(), 10))
		}
		x, found := churn(1)
		ids := idsFrom(n/2, n*3/2)
		fresh := must(knn.NewLiveIndex(ctx, rows[n/2:].dense(), ids, 15, knn.WithMetric(m), knn.Approximate()))
		want := liveRecall(t, m, rows, queries, ids, must(fresh.Query(ctx, queries.dense(), 10)))
		wantRecall(t, "after churn", liveRecall(t, m, rows, queries, ids, found), max(want-0.01, 0.9))
		wantRecall(t, "exact", liveRecall(t, m, rows, queries, ids, must(x.Query(ctx, queries.dense(), 10, knn.Exact()))), 1)
		if _, again := churn(5); !reflect.DeepEqual(found, again) || !slices.Equal(x.IDs(), ids) {
			t.Errorf("%v: the result depends on the threads, or the ids are not those that are left", m)
		}
		// A filter may pass most rows, a few, or those on one side.
		for name, drops := range map[string]func(row int) bool{
			"most": func(row int) bool { return row%4 == 0 }, "few": func(row int) bool { return row%50 != 0 }, "a side": func(row int) bool { return rows[row][0] < 0 },
		} {
			among := slices.DeleteFunc(slices.Clone(ids), func(id int64) bool { return drops(int(1<<40-id) / 3) })
			got := must(x.QueryAmong(ctx, queries.dense(), 10, append(idsFrom(0, 9), among...)))
			wantRecall(t, name, liveRecall(t, m, rows, queries, among, got), want-0.02)
		}
	}
}

func TestAnIndexGrowsFromNothing(t *testing.T) {
	ctx, rows := t.Context(), manifold(2, 40, 5)
	for _, m := range []knn.Metric{knn.Cosine, knn.Manhattan, knn.InnerProduct} {
		for _, form := range []func(table) *knn.Matrix{table.dense, table.sparse} {
			x := must(knn.NewLiveIndex(ctx, form(rows).Select(nil), nil, 15, knn.WithMetric(m)))
			var readers sync.WaitGroup
			for i := range rows {
				readers.Go(func() { must(x.QueryAmong(ctx, rows.dense(), 3, []int64{0, 5})) })
				must(x.Add(ctx, rows[i:i+1].dense(), idsFrom(i, i+1)))
			}
			readers.Wait()
			wantRecall(t, m.String(), liveRecall(t, m, rows, rows, x.IDs(), must(x.Query(ctx, form(rows), 40))), 1)
			want := must(knn.Search(ctx, form(rows), rows.sparse(), 3, knn.WithMetric(m)))
			if got := must(x.Query(ctx, rows.sparse(), 3)); !slices.Equal(got.Distances, want.Distances) {
				t.Errorf("%v: got %v, and from a search %v", m, got.Distances, want.Distances)
			}
			must(0, x.Remove(ctx, x.IDs()))
			if got := must(x.Add(ctx, rows[:1].dense(), nil)); x.Len() != 1 || got[0] != 1<<40+1 {
				t.Errorf("got %d rows and the new id %v", x.Len(), got)
			}
		}
	}
}

func TestRemovedFloat64RowsStayAway(t *testing.T) {
	times := must(knn.Dense64([]float64{1, 1.7e9, 1.7e9 + 1, 1.7e9 + 3, 1.7e9 + 7, 2, 3, 4, 5}, 1))
	x := must(knn.NewLiveIndex(t.Context(), times, nil, 2))
	must(0, x.Remove(t.Context(), []int64{2}))
	if got := must(x.Query(t.Context(), times.Select([]int32{2}), 2)); !slices.Equal(got.IDs, []int64{1, 3}) || !slices.Equal(got.Distances, []float32{1, 2}) {
		t.Errorf("got %+v", got)
	}
	if got := must(x.Graph(t.Context())); !slices.Equal(got.Indices[2:4], []int32{2, 3}) {
		t.Errorf("got the graph %v", got.Indices)
	}
}

func TestAFailedChangeLeavesNoTrace(t *testing.T) {
	ctx, rows := t.Context(), manifold(3, 20, 4)
	x := must(knn.NewLiveIndex(ctx, rows.dense(), nil, 3))
	add := func(ctx context.Context, rows table, ids ...int64) error {
		_, err := x.Add(ctx, rows.dense(), ids)
		return err
	}
	stopped, stop := context.WithCancel(ctx)
	stop()
	for want, err := range map[string]error{
		"30 is given twice": add(ctx, rows[:2], 30, 30), "7 is in the index": add(ctx, rows[:2], 30, 7), "id -1": add(ctx, rows[:1], -1), "1 ids for 2": add(ctx, rows[:2], 30),
		"4 columns": add(ctx, table{{1}}), "canceled": add(stopped, rows), "20 is not in": x.Remove(ctx, []int64{3, 20}),
	} {
		if err == nil || !strings.Contains(err.Error(), want) || x.Len() != 20 {
			t.Errorf("got %v and %d rows, want an error with %q", err, x.Len(), want)
		}
	}
	for among, want := range map[int64][]int64{99: {-1, -1}, 4: {4, -1}} {
		if got := must(x.QueryAmong(ctx, rows[:1].dense(), 2, []int64{among})); !slices.Equal(got.IDs, want) || !math.IsInf(float64(got.Distances[1]), 1) {
			t.Errorf("among %d: got %+v", among, got)
		}
	}
}

func TestALiveIndexIsStored(t *testing.T) {
	ctx, rows, path := t.Context(), manifold(4, 24, 3), filepath.Join(t.TempDir(), "rows.knn")
	x := must(knn.NewLiveIndex(ctx, rows[:22].dense(), idsFrom(0, 22), 3, knn.WithMetric(knn.InnerProduct)))
	must(0, x.Remove(ctx, idsFrom(0, 1)))
	must(0, x.Save(ctx, path))
	must(x.Add(ctx, rows[22:].dense(), idsFrom(22, 24)))
	must(0, x.Save(ctx, path))
	data := must(os.ReadFile(path))
	if bytes.Contains(data, mem.Cast[byte](rows[0])) || !bytes.Contains(data, mem.Cast[byte](rows[1])) {
		t.Error("the file holds the row that was removed, or lacks another")
	}
	// index_v3.safetensors was written as above, and every later version must open it.
	for _, open := range []func(string) (*knn.LiveIndex, error){knn.LoadLiveIndex, knn.MapLiveIndex} {
		for _, file := range []string{path, "testdata/index_v3.safetensors"} {
			loaded := must(open(file))
			wantRecall(t, file, liveRecall(t, knn.InnerProduct, rows, rows, idsFrom(1, 24), must(loaded.Query(ctx, rows.dense(), 23))), 1)
			must(loaded.Add(ctx, rows.dense(), nil))
			must(0, loaded.Close())
			if _, err := loaded.Query(ctx, rows.dense(), 1); !errors.Is(err, tensor.ErrClosed) {
				t.Errorf("got %v after Close", err)
			}
		}
		for _, file := range []string{"testdata/index_v1.safetensors", "testdata/index_v2.safetensors"} {
			old, live := must(knn.LoadIndex(file)), must(open(file))
			again := new(knn.Index)
			must(0, again.UnmarshalBinary(must(live.MarshalBinary())))
			want := must(old.Query(ctx, old.Rows(), 2))
			if got := must(live.Query(ctx, old.Rows(), 2)); !slices.Equal(got.Distances, want.Distances) || !reflect.DeepEqual(again.Neighbors(), old.Neighbors()) {
				t.Errorf("%s: got %v, want %v", file, got, want)
			}
		}
	}
	mapped := must(knn.MapLiveIndex(path))
	must(0, os.Truncate(path, 10))
	if _, err := mapped.Query(ctx, rows.dense(), 1); err == nil || mapped.Close() != nil {
		t.Error("got no error from a file that has been truncated")
	}
	change := func(from, to string) []byte { return bytes.Replace(data, []byte(from), []byte(to), 1) }
	for _, bad := range [][]byte{data[:len(data)-1], change("1.ids", "1.idz"), change(`"columns":3`, `"columns":2`), change(`"version":3`, `"version":7`), change(`"k":3`, `"k":0`)} {
		if err := new(knn.LiveIndex).UnmarshalBinary(bad); !errors.Is(err, knn.ErrFormat) {
			t.Errorf("got %v for damaged bytes", err)
		}
	}
}
