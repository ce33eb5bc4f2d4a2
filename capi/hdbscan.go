package main

// #include "support.h"
import "C"

import (
	"cmp"

	"github.com/kiln/kiln/hdbscan"
	"github.com/kiln/kiln/knn"
)

//export go_hdbscan_fit
func go_hdbscan_fit(sh *C.kiln_session, rh *C.kiln_matrix, list *C.option, out **C.kiln_hdbscan) C.kiln_status {
	return create(out, func() any {
		s, o := sessionOf(sh), optionsOf(list)
		var settings hdbscan.Options
		take(o, "min_cluster_size", func(n int) { settings.MinClusterSize = cmp.Or(n, 1) }) // in Go, 0 is the default
		take(o, "min_samples", func(n int) { settings.MinSamples = cmp.Or(n, -1) })
		take(o, "max_cluster_size", func(n int) { settings.MaxClusterSize = n })
		take(o, "cluster_selection_epsilon", func(d float64) { settings.Epsilon = d })
		take(o, "cluster_selection_method", func(name string) {
			settings.Leaves = choose("cluster_selection_method", name, map[string]bool{"eom": false, "leaf": true})
		})
		take(o, "allow_single_cluster", func(yes bool) { settings.AllowSingleCluster = yes })
		return must(hdbscan.Fit(s.ctx, get[*knn.Matrix]("rows", rh), settings, graphOptions(s, o)...))
	})
}

//export go_hdbscan_labels
func go_hdbscan_labels(h *C.kiln_hdbscan, labels *C.int32_t, probabilities *C.float, capacity C.size_t) C.kiln_status {
	return guard(func() {
		m := get[*hdbscan.Model]("model", h)
		copy(output[int32]("labels", labels, capacity, len(m.Labels())), m.Labels())
		copy(output[float32]("probabilities", probabilities, capacity, len(m.Labels())), m.Probabilities())
	})
}

//export go_hdbscan_predict
func go_hdbscan_predict(sh *C.kiln_session, h *C.kiln_hdbscan, rh *C.kiln_matrix, labels *C.int32_t, probabilities *C.float, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, rows := sessionOf(sh), get[*knn.Matrix]("rows", rh)
		classes, strengths := output[int32]("labels", labels, capacity, rows.Rows()), output[float32]("probabilities", probabilities, capacity, rows.Rows())
		found, firmness, err := get[*hdbscan.Model]("model", h).Predict(s.ctx, rows, knn.WithSession(s.root))
		check(err)
		copy(classes, found)
		copy(strengths, firmness)
	})
}

//export go_hdbscan_encode
func go_hdbscan_encode(h *C.kiln_hdbscan, out **C.kiln_buffer) C.kiln_status {
	return encode[*hdbscan.Model]("model", h, out)
}

//export go_hdbscan_decode
func go_hdbscan_decode(data C.kiln_bytes, out **C.kiln_hdbscan) C.kiln_status {
	return create(out, func() any {
		m := new(hdbscan.Model)
		check(m.UnmarshalBinary(bytesOf("bytes", data)))
		return m
	})
}

//export go_hdbscan_free
func go_hdbscan_free(h *C.kiln_hdbscan) C.kiln_status { return free[*hdbscan.Model](h, nil) }
