package main

// #include "support.h"
import "C"

import (
	"context"
	"math"

	"github.com/kiln/kiln/knn"
)

func indexOf(h *C.kiln_index) *knn.LiveIndex { return get[*knn.LiveIndex]("index", h) }

// idsOf returns the ids of some rows, or nil.
func idsOf(ids *C.const_int64, rows *knn.Matrix) []int64 {
	if ids == nil {
		return nil
	}
	return borrow[int64]("ids", ids, C.size_t(rows.Rows()))
}

//export go_index_create
func go_index_create(sh *C.kiln_session, rh *C.kiln_matrix, k C.size_t, list *C.option, out **C.kiln_index) C.kiln_status {
	return go_index_create_with_ids(sh, rh, nil, k, list, out)
}

//export go_index_create_with_ids
func go_index_create_with_ids(sh *C.kiln_session, rh *C.kiln_matrix, ids *C.const_int64, k C.size_t, list *C.option, out **C.kiln_index) C.kiln_status {
	return create(out, func() any {
		s, rows := sessionOf(sh), get[*knn.Matrix]("rows", rh)
		return must(knn.NewLiveIndex(s.ctx, rows, idsOf(ids, rows), count("k", k), graphOptions(s, optionsOf(list))...))
	})
}

//export go_index_add
func go_index_add(sh *C.kiln_session, h *C.kiln_index, rh *C.kiln_matrix, ids *C.const_int64, added *C.int64_t, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, rows := sessionOf(sh), get[*knn.Matrix]("rows", rh)
		room := output[int64]("added", added, capacity, rows.Rows())
		copy(room, must(indexOf(h).Add(s.ctx, rows, idsOf(ids, rows), knn.WithSession(s.root))))
	})
}

//export go_index_remove
func go_index_remove(sh *C.kiln_session, h *C.kiln_index, ids *C.const_int64, n C.size_t) C.kiln_status {
	return guard(func() {
		s := sessionOf(sh)
		check(indexOf(h).Remove(s.ctx, borrow[int64]("ids", ids, n), knn.WithSession(s.root)))
	})
}

//export go_index_ids
func go_index_ids(h *C.kiln_index, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any { return newBuffer(indexOf(h).IDs()) })
}

//export go_index_describe
func go_index_describe(h *C.kiln_index, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		x := indexOf(h)
		return jsonBuffer(map[string]any{"rows": x.Len(), "columns": x.Columns(), "k": x.K(), "metric": x.Metric(), "exact": x.IsExact(), "recall": x.Recall()})
	})
}

//export go_index_graph
func go_index_graph(h *C.kiln_index, k *C.size_t, indices, distances **C.kiln_buffer) C.kiln_status {
	return guard(func() {
		result("indices", indices)
		result("distances", distances)
		graph := must(indexOf(h).Graph(context.Background(), knn.WithSession(nil)))
		*result("k", k) = C.size_t(graph.K)
		put(indices, newBuffer(graph.Indices))
		put(distances, newBuffer(graph.Distances))
	})
}

func queryOptions(s *session, list *C.option) []knn.Option {
	if list == nil {
		return []knn.Option{knn.WithSession(s.root)}
	}
	o := optionsOf(list)
	chosen := append(methodOf(o), knn.WithSession(s.root))
	o.done()
	return chosen
}

// matchOutputs is neighborOutputs for ids.
func matchOutputs(queries *knn.Matrix, k C.size_t, ids *C.int64_t, distances *C.float, capacity C.size_t) func(*knn.Matches, error) {
	need := count("k", C.size_t(queries.Rows()), k)
	rows, lengths := output[int64]("ids", ids, capacity, need), output[float32]("distances", distances, capacity, need)
	return func(found *knn.Matches, err error) {
		check(err)
		copy(rows, found.IDs)
		copy(lengths, found.Distances)
	}
}

//export go_index_query
func go_index_query(sh *C.kiln_session, h *C.kiln_index, qh *C.kiln_matrix, k C.size_t, list *C.option, indices *C.int32_t, distances *C.float, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, queries := sessionOf(sh), get[*knn.Matrix]("queries", qh)
		chosen, fill := queryOptions(s, list), neighborOutputs(queries, k, indices, distances, capacity)
		found := must(indexOf(h).Query(s.ctx, queries, int(k), chosen...))
		narrow := make([]int32, len(found.IDs))
		for at, id := range found.IDs {
			if id > math.MaxInt32 {
				fail(C.KILN_ERR_ARGUMENT, "the id %d needs kiln_index_search", id)
			}
			narrow[at] = int32(id)
		}
		fill(&knn.Neighbors{Indices: narrow, Distances: found.Distances}, nil)
	})
}

//export go_index_search
func go_index_search(sh *C.kiln_session, h *C.kiln_index, qh *C.kiln_matrix, k C.size_t, list *C.option, ids *C.int64_t, distances *C.float, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, queries := sessionOf(sh), get[*knn.Matrix]("queries", qh)
		matchOutputs(queries, k, ids, distances, capacity)(indexOf(h).Query(s.ctx, queries, int(k), queryOptions(s, list)...))
	})
}

//export go_index_search_among
func go_index_search_among(sh *C.kiln_session, h *C.kiln_index, qh *C.kiln_matrix, k C.size_t, among *C.const_int64, n C.size_t, list *C.option, ids *C.int64_t, distances *C.float, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, queries := sessionOf(sh), get[*knn.Matrix]("queries", qh)
		fill := matchOutputs(queries, k, ids, distances, capacity)
		fill(indexOf(h).QueryAmong(s.ctx, queries, int(k), borrow[int64]("among", among, n), queryOptions(s, list)...))
	})
}

//export go_index_search_row
func go_index_search_row(sh *C.kiln_session, h *C.kiln_index, row *C.const_float, columns, k C.size_t, list *C.option, ids *C.int64_t, distances *C.float) C.kiln_status {
	return guard(func() {
		s, query := sessionOf(sh), must(knn.Dense(borrow[float32]("row", row, columns), count("columns", columns)))
		matchOutputs(query, k, ids, distances, k)(indexOf(h).Query(s.ctx, query, int(k), queryOptions(s, list)...))
	})
}

//export go_index_save
func go_index_save(h *C.kiln_index, path *C.const_char) C.kiln_status {
	return guard(func() { checkWritten(indexOf(h).Save(context.Background(), text("path", path), knn.WithSession(nil))) })
}

func checkWritten(err error) {
	if err != nil {
		fail(C.KILN_ERR_FILE, "%v", err)
	}
}

//export go_index_load
func go_index_load(path *C.const_char, out **C.kiln_index) C.kiln_status {
	return create(out, func() any { return must(knn.LoadLiveIndex(text("path", path))) })
}

//export go_index_map
func go_index_map(path *C.const_char, out **C.kiln_index) C.kiln_status {
	return create(out, func() any { return must(knn.MapLiveIndex(text("path", path))) })
}

//export go_index_encode
func go_index_encode(h *C.kiln_index, out **C.kiln_buffer) C.kiln_status {
	return encode[*knn.LiveIndex]("index", h, out)
}

//export go_index_decode
func go_index_decode(data C.kiln_bytes, out **C.kiln_index) C.kiln_status {
	return create(out, func() any {
		x := new(knn.LiveIndex)
		check(x.UnmarshalBinary(bytesOf("bytes", data)))
		return x
	})
}

//export go_index_free
func go_index_free(h *C.kiln_index) C.kiln_status {
	return free(h, func(x *knn.LiveIndex) { check(x.Close()) })
}
