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
