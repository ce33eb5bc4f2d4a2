package kilnbeam

import (
	"cmp"
	"context"
	"math"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

func init() { register(drawFn{}, trainFn{}) }

// DefaultRecall is the least that [ApproximateNeighbors] aims at, unless a [NeighborsOptions] gives another.
const DefaultRecall = 0.95

// ApproximateNeighbors is like [Neighbors] of [ReadArrays], but searches each row only among those
// that share a cell with it. It reads a collection of [File] three times, and also returns one [Recall].
//
// The cells come from k-means on a sample, and overlap. The true neighbours of up to a thousand rows
// are found first: half of them set the overlap, and the other half measure the recall. That falls short
// of the aim if 16 cells for each row are too few. The result does not depend on the files and blocks.
func ApproximateNeighbors(s beam.Scope, files beam.PCollection, g NeighborsOptions, o Options) (indices, distances, recall, problems beam.PCollection) {
	s = s.Scope("kiln.ApproximateNeighbors")
	search := graphSearch{o, g}
	spans, unread := numberRows(s, files, 0, reading{Options: o, Results: g.K})
	sample, unused := beam.ParDo2(s, &drawFn{search}, gather(s, o, spans))
	draft, trained := beam.ParDo2(s, &trainFn{search}, gather(s, o, sample))
	hits := beam.ParDo(s, &probeFn{search}, gatherWith(s, o, draft, spans))
	plan, truth := beam.ParDo2(s, &tuneFn{search}, gather(s, o, trained, beam.ParDo(s, &nearestHitsFn{g.K}, gather(s, o, hits))))
	members := beam.ParDo(s, &assignFn{search}, gatherWith(s, o, plan, spans))
	indices, distances = mergeLists(s, g.K, o, beam.ParDo(s, &searchCellFn{search}, gatherWith(s, o, plan, members)))
	found := beam.ParDo(s, &probeListsFn{g}, distances)
	recall = beam.ParDo(s, measureRecall, beam.Impulse(s), beam.SideInput{Input: truth}, beam.SideInput{Input: found})
	return indices, distances, recall, beam.Flatten(s, unread, unused)
}

// Of the neighbours that may be missed, these shares go to rows that have no cell in common, and to the search
// of a cell. The rest allows for the few rows from which both are estimated.
const missedBetweenCells, missedInCells = 0.5, 0.25

func (g NeighborsOptions) missed() float64 { return 1 - cmp.Or(g.Recall, DefaultRecall) }

// cells returns how many to make for the rows of all files. Large ones need less overlap, but a worker holds one
// with its lists. Past some size, finding a row's cells would cost more than searching them, so they grow with the root of the rows.
func (g NeighborsOptions) cells(b Block) int {
	size := orDefault(g.CellRows, max(blockBytes/4/max(int(b.Columns), 128, 4*g.K), 2048, 8*g.K, int(math.Sqrt(float64(b.Total)))))
	return int(max(1, (b.Total-1)/int64(size)+1))
}

// sampleRows returns how many rows k-means gets.
func (g NeighborsOptions) sampleRows(b Block) int { return max(1<<14, 16*g.cells(b)) }

// probes returns the numbers of a block's rows whose true neighbours are found.
func (g NeighborsOptions) probes(b Block, rows int) []int64 {
	n := min(max(128, min(1000, 16000/g.K)), int((b.Total+1)/2))
	return FitOptions{SampleRows: n, Seed: 1}.Sample(b.First, b.First+int64(rows), b.Total)
}

func among(sorted []int64) func(int64) bool {
	return func(n int64) bool {
		_, found := slices.BinarySearch(sorted, n)
		return found
	}
}

// eachUsable reads a task's [span], and visits each block with a search opened.
func (g graphSearch) eachUsable(ctx context.Context, t task, visit func(*tensor.Session, []knn.Option, Block, usable) error) error {
	return eachBlock(ctx, t, func(b Block) error {
		u, err := b.usable()
		if err != nil {
			return err
		}
		s, options, err := g.open(ctx)
		if err != nil {
			return err
		}
		defer s.Close()
		return visit(s, options, b, u)
	})
}

// drawn is a block's share of the sample. No probe trains, since it would draw a centroid to itself.
type drawn struct{ Training, Probes rowSet }

type drawFn struct{ Search graphSearch }

func (f *drawFn) ProcessElement(ctx context.Context, t task, emit func(parcel), fail func(Problems)) error {
	return f.Search.eachUsable(ctx, t, func(_ *tensor.Session, _ []knn.Option, b Block, u usable) error {
		u.bad.emitTo(fail)
		g, set := f.Search.Graph, u.rowSet(b)
		isProbe := among(g.probes(b, b.Rows()))
		trains := among(FitOptions{SampleRows: g.sampleRows(b)}.Sample(b.First, b.First+int64(b.Rows()), b.Total))
		emit(pack(drawn{set.where(func(n int64) bool { return trains(n) && !isProbe(n) }), set.where(isProbe)}, b.id(), "sample"))
		return nil
	})
}

// draft is a partition before its overlap is set, and the probes with their cells.
type draft struct {
	Partition partition
	Probes    []rowSet
	Ranking   ranking
	Limits    []float32 // beyond which a probe has no neighbour
}

// trained is what [tuneFn] needs besides the probes' neighbours.
type trained struct {
	Plan   cellPlan
	Cells  int // that were asked for
	Sample ranking
	Probes []int64
}

type trainFn struct{ Search graphSearch }

func (f *trainFn) ProcessElement(ctx context.Context, t task, emit func([]byte), tune func(parcel)) error {
	s, options, err := f.Search.open(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	var training []rowSet
	var d draft
	for _, one := range unpackAll[drawn](t.Pieces) {
		if training = append(training, one.Training); len(one.Probes.Places) > 0 || d.Probes == nil {
			d.Probes = append(d.Probes, one.Probes)
		}
	}
	sample, err := unionOf(training...)
	if err != nil {
		return err
	}
	probes, err := unionOf(d.Probes...)
	if err != nil {
		return err
	}
	g := f.Search.Graph
	out := trained{Cells: g.cells(training[0].Block), Probes: probes.numbers}
	d.Partition = partition{Columns: sample.Columns(), Metric: g.Metric}
	if err := d.Partition.train(ctx, s, sample.Matrix, out.Cells); err != nil {
		return err
	}
	if d.Ranking, err = d.Partition.rank(ctx, s, probes.Matrix, maxOverlap); err != nil {
		return err
	}
	if out.Sample, err = d.Partition.rank(ctx, s, sample.Matrix, maxOverlap); err != nil {
		return err
	}
	if d.Limits, err = limitsOf(ctx, sample.Matrix, probes.Matrix, g.K, options); err != nil {
		return err
	}
	numbers := slices.Sorted(slices.Values(slices.Concat(sample.numbers, probes.numbers)))
	isAnchor := among(numbers[:min(g.K+1, len(numbers))])
	for _, set := range slices.Concat(training, d.Probes) {
		if set = set.where(isAnchor); len(set.Places) > 0 {
			out.Plan.Anchors = append(out.Plan.Anchors, set)
		}
	}
	out.Plan.Partition = d.Partition
	emit(encode(d))
	tune(pack(out, "", tuneGroup))
	return nil
}
