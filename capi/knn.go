package main

// #include "support.h"
import "C"

import "github.com/kiln/kiln/knn"

//export go_matrix_dense
func go_matrix_dense(values *C.const_float, rows, columns C.size_t, out **C.kiln_matrix) C.kiln_status {
	return create(out, func() any {
		return must(knn.Dense(borrow[float32]("values", values, rows, columns), count("columns", columns)))
	})
}

//export go_matrix_csr
func go_matrix_csr(offsets *C.const_int64, indices *C.const_int32, values *C.const_float, n, rows, columns C.size_t, out **C.kiln_matrix) C.kiln_status {
	return create(out, func() any {
		starts := ints("offsets", offsets, C.size_t(count("rows", rows)+1))
		return must(knn.CSR(starts, borrow[int32]("indices", indices, n), borrow[float32]("values", values, n), count("columns", columns)))
	})
}

//export go_matrix_dense64
func go_matrix_dense64(values *C.const_double, rows, columns C.size_t, out **C.kiln_matrix) C.kiln_status {
	return create(out, func() any {
		return must(knn.Dense64(borrow[float64]("values", values, rows, columns), count("columns", columns)))
	})
}

//export go_matrix_csr64
func go_matrix_csr64(offsets *C.const_int64, indices *C.const_int32, values *C.const_double, n, rows, columns C.size_t, out **C.kiln_matrix) C.kiln_status {
	return create(out, func() any {
		starts := ints("offsets", offsets, C.size_t(count("rows", rows)+1))
		return must(knn.CSR64(starts, borrow[int32]("indices", indices, n), borrow[float64]("values", values, n), count("columns", columns)))
	})
}

//export go_matrix_free
func go_matrix_free(h *C.kiln_matrix) C.kiln_status { return free[*knn.Matrix](h, nil) }

func metricOf(name string) knn.Metric { return must(knn.ParseMetric(name)) }

// methodOf returns the options that say how hard to search.
func methodOf(o *options) (chosen []knn.Option) {
	pass(o, &chosen, "exact", func(exact bool) knn.Option {
		return map[bool]knn.Option{true: knn.Exact(), false: knn.Approximate()}[exact]
	})
	pass(o, &chosen, "effort", knn.WithEffort)
	return chosen
}

func withMetric(name string) knn.Option { return knn.WithMetric(metricOf(name)) }

// graphOptions takes the last of a call's options.
func graphOptions(s *session, o *options) []knn.Option {
	chosen := append(methodOf(o), knn.WithSession(s.root))
	pass(o, &chosen, "metric", withMetric)
	pass(o, &chosen, "seed", knn.WithSeed)
	o.done()
	return chosen
}

//export go_knn_graph
func go_knn_graph(sh *C.kiln_session, rh *C.kiln_matrix, k C.size_t, list *C.option, indices *C.int32_t, distances *C.float, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, rows := sessionOf(sh), get[*knn.Matrix]("rows", rh)
		fill := neighborOutputs(rows, k, indices, distances, capacity)
		fill(knn.Graph(s.ctx, rows, int(k), graphOptions(s, optionsOf(list))...))
	})
}

//export go_index_describe
func go_index_describe(h *C.kiln_index, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		x := get[*knn.Index]("index", h)
		graph := x.Neighbors()
		return jsonBuffer(map[string]any{
			"rows": x.Rows().Rows(), "columns": x.Rows().Columns(), "k": graph.K, "metric": x.Metric(), "exact": x.IsExact(), "recall": graph.Recall,
		})
	})
}

//export go_index_create
func go_index_create(sh *C.kiln_session, rows *C.kiln_matrix, k C.size_t, list *C.option, out **C.kiln_index) C.kiln_status {
	return create(out, func() any {
		s := sessionOf(sh)
		return must(knn.NewIndex(s.ctx, get[*knn.Matrix]("rows", rows), count("k", k), graphOptions(s, optionsOf(list))...))
	})
}

//export go_index_graph
func go_index_graph(h *C.kiln_index, k *C.size_t, indices, distances **C.kiln_buffer) C.kiln_status {
	return guard(func() {
		result("indices", indices)
		result("distances", distances)
		graph := get[*knn.Index]("index", h).Neighbors()
		*result("k", k) = C.size_t(graph.K)
		put(indices, newBuffer(graph.Indices))
		put(distances, newBuffer(graph.Distances))
	})
}

// neighborOutputs checks the arrays for some queries' neighbours, and returns what fills them.
func neighborOutputs(queries *knn.Matrix, k C.size_t, indices *C.int32_t, distances *C.float, capacity C.size_t) func(*knn.Neighbors, error) {
	need := count("k", C.size_t(queries.Rows()), k)
	rows, lengths := output[int32]("indices", indices, capacity, need), output[float32]("distances", distances, capacity, need)
	return func(found *knn.Neighbors, err error) {
		check(err)
		copy(rows, found.Indices)
		copy(lengths, found.Distances)
	}
}

//export go_index_query
func go_index_query(sh *C.kiln_session, h *C.kiln_index, qh *C.kiln_matrix, k C.size_t, list *C.option, indices *C.int32_t, distances *C.float, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, o, queries := sessionOf(sh), optionsOf(list), get[*knn.Matrix]("queries", qh)
		chosen, fill := append(methodOf(o), knn.WithSession(s.root)), neighborOutputs(queries, k, indices, distances, capacity)
		o.done()
		fill(get[*knn.Index]("index", h).Query(s.ctx, queries, int(k), chosen...))
	})
}

//export go_knn_search
func go_knn_search(sh *C.kiln_session, rows, qh *C.kiln_matrix, k C.size_t, list *C.option, indices *C.int32_t, distances *C.float, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, o, queries := sessionOf(sh), optionsOf(list), get[*knn.Matrix]("queries", qh)
		chosen, fill := []knn.Option{knn.WithSession(s.root)}, neighborOutputs(queries, k, indices, distances, capacity)
		pass(o, &chosen, "metric", withMetric)
		o.done()
		fill(knn.Search(s.ctx, get[*knn.Matrix]("rows", rows), queries, int(k), chosen...))
	})
}

//export go_index_save
func go_index_save(h *C.kiln_index, path *C.const_char) C.kiln_status {
	return guard(func() { checkWritten(get[*knn.Index]("index", h).Save(text("path", path))) })
}

func checkWritten(err error) {
	if err != nil {
		fail(C.KILN_ERR_FILE, "%v", err)
	}
}

//export go_index_load
func go_index_load(path *C.const_char, out **C.kiln_index) C.kiln_status {
	return create(out, func() any { return must(knn.LoadIndex(text("path", path))) })
}

//export go_index_encode
func go_index_encode(h *C.kiln_index, out **C.kiln_buffer) C.kiln_status {
	return encode[*knn.Index]("index", h, out)
}

//export go_index_decode
func go_index_decode(data C.kiln_bytes, out **C.kiln_index) C.kiln_status {
	return create(out, func() any {
		x := new(knn.Index)
		check(x.UnmarshalBinary(bytesOf("bytes", data)))
		return x
	})
}

//export go_index_free
func go_index_free(h *C.kiln_index) C.kiln_status { return free[*knn.Index](h, nil) }
