package knn

import (
	"cmp"
	"math"
	"slices"

	"github.com/kiln/kiln/internal/gpu/tuning"
	"github.com/kiln/kiln/knn/internal/gpu"
	"github.com/kiln/kiln/knn/internal/nearest"
	"github.com/kiln/kiln/tensor"
)

// place returns a handle that is where an exact search will finish sooner, and whether that is a GPU.
func (c config) place(s *tensor.Session, rows *nearest.Rows, queries int) (*tensor.Session, bool) {
	if rows.Sparse() || c.metric == Precomputed || c.metric.metric.Scalar() {
		return s, false
	}
	const uploadQueries = 1000 // that take as long as sending the rows does
	s = s.For(tuning.Search, float64(rows.N)*float64(max(queries-uploadQueries, 0))*float64(rows.Columns))
	return s, s.Backend() != tensor.CPU
}

// lists is neighbours in tensors, [rows, k].
type lists struct{ indices, distances *tensor.Tensor }

func (l lists) err() error { return cmp.Or(l.indices.Err(), l.distances.Err()) }

func (l lists) close() {
	l.indices.Close()
	l.distances.Close()
}

func (l lists) keptBy(s *tensor.Session) lists { return lists{s.Keep(l.indices), s.Keep(l.distances)} }

func listsOf(outputs []*tensor.Tensor, err error) lists {
	if err != nil {
		return lists{tensor.Failed(err), tensor.Failed(err)}
	}
	return lists{outputs[0], outputs[1]}
}

func (l lists) download() (nearest.Result, error) {
	indices, indicesErr := l.indices.Int32s()
	distances, err := l.distances.Float32s()
	return nearest.Result{K: l.indices.Dim(1), Indices: indices, Distances: distances}, cmp.Or(indicesErr, err)
}

// deviceRows is dense rows that have been sent to a GPU.
type deviceRows struct {
	session *tensor.Session // a scope
	job     *nearest.Job
	metric  Metric
	host    *nearest.Rows
	values  *tensor.Tensor
}

func upload(s *tensor.Session, j *nearest.Job, m Metric, rows *nearest.Rows) *deviceRows {
	s = s.Unrecorded().Scope()
	return &deviceRows{s, j, m, rows, tensor.FromSlice(s, rows.Values, rows.N, rows.Columns)}
}

// inBatches calls search for as many of some queries at a time as keep a launch short, and reports progress.
func (d *deviceRows) inBatches(queries, k int, search func(from, to int) error) error {
	size := max(1, min(1<<14, 1<<24/max(k, d.host.Columns)))
	for from := 0; from < queries; from += size {
		to := min(queries, from+size)
		if err := search(from, to); err != nil {
			return err
		}
		if d.job.Progress != nil {
			d.job.Progress(float64(to) / float64(queries))
		}
	}
	return nil
}

// nearestOf returns, for each of the rows, the k nearest of some others, or if those are nil of the rest.
func (d *deviceRows) nearestOf(others *tensor.Tensor, k int) lists {
	s, n := d.session.Scope(), d.host.N
	defer s.Close()
	var indices, distances []*tensor.Tensor
	err := d.inBatches(n, k, func(from, to int) error {
		attrs, queries := tensor.Attrs{"k": k, "metric": d.metric.String()}, d.values
		if others == nil {
			attrs["self"] = from
		}
		if to-from < n {
			queries = s.Slice(d.values, 0, from, to)
			defer queries.Close()
		}
		found := listsOf(s.Run(nearestOp, attrs, cmp.Or(others, d.values), queries))
		indices, distances = append(indices, found.indices), append(distances, found.distances)
		return found.err()
	})
	switch {
	case err != nil:
		return listsOf(nil, err)
	case len(indices) == 1:
		return lists{indices[0], distances[0]}.keptBy(d.session)
	}
	return lists{d.session.Concat(0, indices...), d.session.Concat(0, distances...)}
}

// searchOnDevice gives the CPU's bits, so a query's result does not depend on
// whether there are enough others for a GPU. The GPU only finds candidates.
func searchOnDevice(s *tensor.Session, j *nearest.Job, m Metric, rows, queries *nearest.Rows, k int) (nearest.Result, error) {
	const spare = 8
	d := upload(s, j, m, rows)
	defer d.session.Close()
	found := nearest.NewResult(j, queries.N, min(k+spare, rows.N))
	err := d.inBatches(queries.N, found.K, func(from, to int) error {
		defer j.Scope()()
		batch := queries.Slice(from, to).As(j, false)
		indices := tensor.ArrayOf(found.Indices[from*found.K:to*found.K], to-from, found.K)
		distances := tensor.ArrayOf(found.Distances[from*found.K:to*found.K], to-from, found.K)
		asked := tensor.Wrap(d.session.Unscoped(), batch.Values, batch.N, batch.Columns)
		return d.session.RunInto([]tensor.Array{indices, distances}, nearestOp, tensor.Attrs{"k": found.K, "metric": m.String()}, d.values, asked)
	})
	if err != nil {
		return found, err
	}
	return nearest.Rerank(j, m.metric, rows, queries, k, found, func(d float32) float32 {
		return d - 3*float32(distanceError(m.metric, rows.Columns, float64(d), 0x1p-24))
	})
}

// exactLimit is config.exactLimit on the device.
func (d *deviceRows) exactLimit(k int) int {
	if d.session.Backend() != tensor.WebGPU && canScreen(d.metric.metric, d.host.N, d.host.Columns, k) {
		return 1 << 19
	}
	return 1 << 15
}

// approximate cuts n rows into 2√n cells, and searches the cells whose centres are nearest to each.
// The recall is 0 if those are too small to fill a list.
func (d *deviceRows) approximate(k int) (lists, nearest.Recall, error) {
	const leastProbes = 16 // at an effort of 1
	s, n := d.session, d.host.N
	cells := min(n, int(2*math.Sqrt(float64(n))))
	wanted := d.job.Effort * max(leastProbes, 8*float64(k)*float64(cells)/float64(n))
	width := min(int(math.Ceil(wanted)), cells, gpu.MaxCandidates/4-1, math.MaxInt32/n)
	probes := d.nearestOf(d.centres(cells), width)
	defer probes.close()
	found := listsOf(s.Run(inCellsOp, tensor.Attrs{"k": k, "cells": cells, "metric": d.metric.String()}, d.values, probes.indices))
	least, err := s.Min(found.indices).Int32s()
	if err != nil || least[0] < 0 {
		return found, nearest.Recall{}, err
	}
	recall, err := d.recall(found, k)
	return found, recall, err
}

// centres returns a sample of the rows, after some rounds of k-means, which even out the cells.
func (d *deviceRows) centres(cells int) *tensor.Tensor {
	const rounds, rowsPerCell = 3, 32
	s, n := d.session.Scope(), d.host.N
	defer s.Close()
	draw := func(size int, seed uint64) *tensor.Tensor {
		return s.Gather(d.values, tensor.FromSlice(s, nearest.SampleOf(n, size, seed)), 0)
	}
	centres := draw(cells, d.job.Seed+1)
	if d.metric == Hamming || d.metric == Jaccard || d.host.Largest > 1e30 { // a mean is then no row, or may overflow
		return d.session.Keep(centres)
	}
	sample := draw(rowsPerCell*cells, d.job.Seed+2)
	ones := func(n int) *tensor.Tensor { return s.Ones([]int{n, 1}, tensor.Float32) }
	for range rounds {
		nearest, _ := Nearest(s, centres, sample, 1, d.metric)
		nearest = s.Reshape(nearest, sample.Dim(0))
		centres = s.Div(s.ScatterAdd(centres, nearest, sample, 0), s.ScatterAdd(ones(cells), nearest, ones(sample.Dim(0)), 0))
	}
	return d.session.Keep(centres)
}

// recall sets a sample of the lists against an exact search.
func (d *deviceRows) recall(found lists, k int) (nearest.Recall, error) {
	s := d.session.Scope()
	defer s.Close()
	sample := tensor.FromSlice(s, nearest.SampleOf(d.host.N, nearest.RecallRows, d.job.Seed))
	_, truth := Nearest(s, d.values, s.Gather(d.values, sample, 0), k+1, d.metric)
	limits, limitsErr := s.Slice(truth, 1, k, k+1).Float32s()
	distances, err := s.Gather(found.distances, sample, 0).Float32s()
	if err := cmp.Or(limitsErr, err); err != nil {
		return nearest.Recall{}, err
	}
	all := slices.Collect(slices.Chunk(distances, k))
	return nearest.RecallOf(limits, func(i int) []float32 { return all[i] }), nil
}
