package main

// #include "support.h"
import "C"

import (
	"cmp"
	"encoding/json"
	"time"
	"unsafe"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/umap"
)

func withColumnNames(list string) umap.Option {
	var names []string
	if err := json.Unmarshal([]byte(list), &names); err != nil {
		fail(C.KILN_ERR_ARGUMENT, "column_names: want a JSON list of strings: %v", err)
	}
	return umap.WithColumnNames(names)
}

func fitOptions(s *session, rows int, list *C.option, extras *C.const_extras) []umap.Option {
	o := optionsOf(list)
	chosen := []umap.Option{umap.WithSession(s.root), umap.WithSearch(methodOf(o)...)}
	pass(o, &chosen, "n_neighbors", umap.WithNeighbors)
	pass(o, &chosen, "n_components", umap.WithComponents)
	pass(o, &chosen, "metric", func(name string) umap.Option { return umap.WithMetric(metricOf(name)) })
	pass(o, &chosen, "n_epochs", umap.WithEpochs)
	pass(o, &chosen, "learning_rate", umap.WithLearningRate)
	pass(o, &chosen, "init", func(name string) umap.Option { return umap.WithInit(umap.Init(name)) })
	pass(o, &chosen, "min_dist", umap.WithMinDist)
	pass(o, &chosen, "spread", umap.WithSpread)
	pass(o, &chosen, "repulsion_strength", umap.WithRepulsion)
	pass(o, &chosen, "negative_sample_rate", umap.WithNegativeSamples)
	pass(o, &chosen, "local_connectivity", umap.WithLocalConnectivity)
	pass(o, &chosen, "set_op_mix_ratio", umap.WithMixRatio)
	pass(o, &chosen, "target_weight", umap.WithTargetWeight)
	pass(o, &chosen, "disconnection_distance", umap.WithDisconnectionDistance)
	pass(o, &chosen, "column_names", withColumnNames)
	pass(o, &chosen, "seed", umap.WithSeed)
	pass(o, &chosen, "batch_size", umap.WithBatchSize)
	pass(o, &chosen, "standardize", func(yes bool) umap.Option { return map[bool]umap.Option{true: umap.Standardize()}[yes] })
	take(o, "hidden", func(widths []int) { chosen = append(chosen, umap.Parametric(widths...)) })
	pass(o, &chosen, "output_metric", func(name string) umap.Option { return umap.WithOutputMetric(umap.OutputMetric(name)) })
	density := [3]float64{2, 0.3, 0.1}
	for i, name := range []string{"dens_lambda", "dens_frac", "dens_var_shift"} {
		take(o, name, func(v float64) { density[i] = v })
	}
	pass(o, &chosen, "densmap", func(yes bool) umap.Option {
		return map[bool]umap.Option{true: umap.WithDensity(density[0], density[1], density[2])}[yes]
	})
	targetMetric, targetNeighbors := knn.Euclidean, 0
	take(o, "target_metric", func(name string) { targetMetric = metricOf(name) })
	take(o, "target_n_neighbors", func(k int) { targetNeighbors = k })
	take(o, "decoder", func(widths []int) { chosen = append(chosen, umap.WithDecoder(widths...)) })
	var stopping umap.Stopping
	take(o, "patience", func(epochs int) { stopping.Patience = epochs })
	take(o, "target_loss", func(loss float64) { stopping.Loss = loss })
	take(o, "timeout", func(seconds float64) { stopping.Timeout = time.Duration(min(seconds, 1e9) * float64(time.Second)) })
	chosen = append(chosen, umap.WithStopping(stopping))
	var curve [2]float64
	for i, name := range []string{"a", "b"} {
		take(o, name, func(v float64) { curve[i] = cmp.Or(v, -1) })
	}
	if o.done(); curve != [2]float64{} {
		chosen = append(chosen, umap.WithCurve(curve[0], curve[1]))
	}
	if extras == nil {
		return chosen
	}
	x := extrasOf(extras)
	if x.label_count > 0 {
		chosen = append(chosen, umap.WithLabels(borrow[int32]("labels", x.labels, x.label_count)))
	}
	if x.classes > 0 {
		chosen = append(chosen, umap.WithLabelDistances(borrow[float32]("label_distances", x.label_distances, x.classes, x.classes)))
	}
	if *number(&x.targets) != 0 {
		chosen = append(chosen, umap.WithTargets(get[*knn.Matrix]("targets", x.targets), targetMetric, targetNeighbors))
	}
	if x.start_count > 0 {
		chosen = append(chosen, umap.WithStart(borrow[float32]("start", x.start, x.start_count)))
	}
	if n, k := C.size_t(rows), x.neighbor_count; k > 0 {
		chosen = append(chosen, umap.WithKnownNeighbors(&knn.Neighbors{
			K: int(k), Indices: borrow[int32]("neighbor_indices", x.neighbor_indices, n, k), Distances: borrow[float32]("neighbor_distances", x.neighbor_distances, n, k),
		}))
	}
	if x.progress != nil {
		chosen = append(chosen, umap.WithProgress(func(done, total int) {
			C.support_report(x.progress, x.progress_context, C.int64_t(done), C.int64_t(total))
		}))
	}
	return chosen
}

// extrasOf returns the caller's extras, with zeros for the members that its header lacks.
func extrasOf(extras *C.const_extras) (x C.kiln_umap_extras) {
	const first = unsafe.Offsetof(x.label_distances)
	size := cmp.Or(uintptr(extras.size), first)
	if size != first && size != unsafe.Sizeof(x) {
		fail(C.KILN_ERR_ARGUMENT, "extras: got the size %d, want %d: its header is not this library's", size, unsafe.Sizeof(x))
	}
	copy(unsafe.Slice((*byte)(unsafe.Pointer(&x)), size), unsafe.Slice((*byte)(unsafe.Pointer(extras)), size))
	return x
}

// useOptions returns those of a call on a fitted model.
func useOptions(s *session, list *C.option) []umap.Option {
	o := optionsOf(list)
	search := umap.WithSearch(methodOf(o)...)
	o.done()
	return []umap.Option{umap.WithSession(s.root), search}
}

//export go_umap_fit
func go_umap_fit(sh *C.kiln_session, rh *C.kiln_matrix, list *C.option, extras *C.const_extras, out **C.kiln_umap) C.kiln_status {
	return create(out, func() any {
		s, rows := sessionOf(sh), get[*knn.Matrix]("rows", rh)
		return must(umap.Fit(s.ctx, rows, fitOptions(s, rows.Rows(), list, extras)...))
	})
}

//export go_umap_continue
func go_umap_continue(sh *C.kiln_session, h *C.kiln_umap, rh *C.kiln_matrix, list *C.option, extras *C.const_extras, out **C.kiln_umap) C.kiln_status {
	return create(out, func() any {
		s, rows := sessionOf(sh), get[*knn.Matrix]("rows", rh)
		return must(get[*umap.Model]("model", h).Continue(s.ctx, rows, fitOptions(s, rows.Rows(), list, extras)...))
	})
}

//export go_umap_embedding
func go_umap_embedding(h *C.kiln_umap, positions *C.float, capacity C.size_t) C.kiln_status {
	return guard(func() {
		embedding := get[*umap.Model]("model", h).Embedding()
		copy(output[float32]("positions", positions, capacity, len(embedding)), embedding)
	})
}

//export go_umap_transform
func go_umap_transform(sh *C.kiln_session, h *C.kiln_umap, rh *C.kiln_matrix, list *C.option, positions *C.float, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, m, rows := sessionOf(sh), get[*umap.Model]("model", h), get[*knn.Matrix]("rows", rh)
		copy(output[float32]("positions", positions, capacity, rows.Rows()*m.Components()), must(m.Transform(s.ctx, rows, useOptions(s, list)...)))
	})
}

//export go_umap_fit_graph
func go_umap_fit_graph(sh *C.kiln_session, offsets, columns *C.const_int32, weights *C.const_float, n, rows C.size_t, list *C.option, extras *C.const_extras, out **C.kiln_umap) C.kiln_status {
	return create(out, func() any {
		s, side := sessionOf(sh), count("rows", rows)
		g := &umap.Graph{Offsets: borrow[int32]("offsets", offsets, rows+1), Columns: borrow[int32]("columns", columns, n), Weights: borrow[float32]("weights", weights, n)}
		return must(umap.FitGraph(s.ctx, g, fitOptions(s, side, list, extras)...))
	})
}

//export go_umap_combine
func go_umap_combine(sh *C.kiln_session, first, second *C.kiln_umap, how *C.const_char, list *C.option, extras *C.const_extras, out **C.kiln_umap) C.kiln_status {
	return create(out, func() any {
		s, g := sessionOf(sh), graphOf("first", first)
		combine := choose("how", text("how", how), map[string]func(*umap.Graph) (*umap.Graph, error){
			"intersection": g.Intersection, "union": g.Union, "difference": g.Difference,
		})
		return must(umap.FitGraph(s.ctx, must(combine(graphOf("second", second))), fitOptions(s, len(g.Offsets)-1, list, extras)...))
	})
}

//export go_umap_update
func go_umap_update(sh *C.kiln_session, h *C.kiln_umap, rh *C.kiln_matrix, list *C.option, out **C.kiln_umap) C.kiln_status {
	return create(out, func() any {
		s := sessionOf(sh)
		return must(get[*umap.Model]("model", h).Update(s.ctx, get[*knn.Matrix]("rows", rh), useOptions(s, list)...))
	})
}

//export go_umap_inverse_transform
func go_umap_inverse_transform(sh *C.kiln_session, h *C.kiln_umap, positions *C.const_float, n C.size_t, rows *C.double, capacity C.size_t) C.kiln_status {
	return guard(func() {
		s, m := sessionOf(sh), get[*umap.Model]("model", h)
		given := borrow[float32]("positions", positions, n, C.size_t(m.Components()))
		copy(output[float64]("rows", rows, capacity, count("count", n, C.size_t(m.Columns()))), must(m.InverseTransform(s.ctx, given, umap.WithSession(s.root))))
	})
}

//export go_umap_local_radii
func go_umap_local_radii(h *C.kiln_umap, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any { return newBuffer(get[*umap.Model]("model", h).LocalRadii()) })
}

func graphOf(name string, h *C.kiln_umap) *umap.Graph {
	g := get[*umap.Model](name, h).Graph()
	if g == nil {
		fail(C.KILN_ERR_ARGUMENT, "a parametric model that was loaded has no graph")
	}
	return g
}

// giveGraph is the whole of an export whose result is a graph.
func giveGraph(offsets, columns, weights **C.kiln_buffer, graph func() *umap.Graph) C.kiln_status {
	return guard(func() {
		result("offsets", offsets)
		result("columns", columns)
		result("weights", weights)
		g := graph()
		put(offsets, newBuffer(g.Offsets))
		put(columns, newBuffer(g.Columns))
		put(weights, newBuffer(g.Weights))
	})
}

//export go_umap_graph
func go_umap_graph(h *C.kiln_umap, offsets, columns, weights **C.kiln_buffer) C.kiln_status {
	return giveGraph(offsets, columns, weights, func() *umap.Graph { return graphOf("model", h) })
}

//export go_umap_transform_graph
func go_umap_transform_graph(sh *C.kiln_session, h *C.kiln_umap, rh *C.kiln_matrix, list *C.option, offsets, columns, weights **C.kiln_buffer) C.kiln_status {
	return giveGraph(offsets, columns, weights, func() *umap.Graph {
		s := sessionOf(sh)
		return must(get[*umap.Model]("model", h).TransformGraph(s.ctx, get[*knn.Matrix]("rows", rh), useOptions(s, list)...))
	})
}

//export go_umap_describe
func go_umap_describe(h *C.kiln_umap, out **C.kiln_buffer) C.kiln_status {
	return create(out, func() any {
		m := get[*umap.Model]("model", h)
		a, b := m.Curve()
		return jsonBuffer(map[string]any{
			"rows": len(m.Embedding()) / m.Components(), "columns": m.Columns(), "n_components": m.Components(), "metric": m.Metric(), "a": a, "b": b,
			"parametric": m.IsParametric(), "from_graph": m.IsFromGraph(), "connected_components": m.ConnectedComponents(),
			"warnings": append([]string{}, m.Warnings()...), "losses": append([]float64{}, m.Losses()...),
			"isolated_rows": append([]int32{}, m.IsolatedRows()...), "column_names": m.ColumnNames(),
		})
	})
}

//export go_umap_save
func go_umap_save(h *C.kiln_umap, path *C.const_char) C.kiln_status {
	return guard(func() { checkWritten(get[*umap.Model]("model", h).Save(text("path", path))) })
}

//export go_umap_load
func go_umap_load(path *C.const_char, out **C.kiln_umap) C.kiln_status {
	return create(out, func() any { return must(umap.Load(text("path", path))) })
}

//export go_umap_encode
func go_umap_encode(h *C.kiln_umap, out **C.kiln_buffer) C.kiln_status {
	return encode[*umap.Model]("model", h, out)
}

//export go_umap_decode
func go_umap_decode(data C.kiln_bytes, out **C.kiln_umap) C.kiln_status {
	return create(out, func() any {
		m := new(umap.Model)
		check(m.UnmarshalBinary(bytesOf("bytes", data)))
		return m
	})
}

//export go_umap_free
func go_umap_free(h *C.kiln_umap) C.kiln_status { return free[*umap.Model](h, nil) }
