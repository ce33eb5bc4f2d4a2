package kilnbeam

import (
	"context"
	"math"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

func init() { register(drawFn{}, trainFn{}, assignFn{}, searchCellFn{}) }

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
	spans, unread := numberRows(s, files, 0, reading{Options: o})
	draft, trained := beam.ParDo2(s, &trainFn{search}, gather(s, o, beam.ParDo(s, &drawFn{search}, gather(s, o, spans))))
	hits := beam.ParDo(s, &probeFn{search}, gatherWith(s, o, draft, spans))
	plan, anchors, truth := beam.ParDo3(s, &tuneFn{search}, gather(s, o, trained, beam.ParDo(s, &nearestHitsFn{g.K}, gather(s, o, hits))))
	members, homes, unused := beam.ParDo3(s, &assignFn{search}, gatherWith(s, o, plan, spans))
	indices, distances = mergeLists(s, g.K, o, homes, beam.ParDo(s, &searchCellFn{search}, gather(s, o, anchors, members)))
	found := beam.ParDo(s, &probeListsFn{g}, distances)
	recall = beam.ParDo(s, measureRecall, beam.Impulse(s), beam.SideInput{Input: truth}, beam.SideInput{Input: found})
	return indices, distances, recall, beam.Flatten(s, unread, unused)
}

// cells returns how many to make for the rows of all files. Past some size, finding a row's cells
// would cost more than searching them, so they grow with the root of the rows.
func (g NeighborsOptions) cells(b Block) int {
	size := orDefault(g.CellRows, max(min(8192, 1<<20/int(b.Columns)), 2048, 8*g.K, int(math.Sqrt(float64(b.Total)))))
	return int(max(1, (b.Total-1)/int64(size)+1))
}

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

func (f *drawFn) ProcessElement(ctx context.Context, t task, emit func(parcel)) error {
	return f.Search.eachUsable(ctx, t, func(_ *tensor.Session, _ []knn.Option, b Block, u usable) error {
		g, set := f.Search.Graph, u.rowSet(b)
		isProbe := among(g.probes(b, b.Rows()))
		trains := among(FitOptions{SampleRows: max(1<<14, 16*g.cells(b))}.Sample(b.First, b.First+int64(b.Rows()), b.Total))
		emit(pack(drawn{set.where(func(n int64) bool { return trains(n) && !isProbe(n) }), set.where(isProbe)}, b.id(), "sample"))
		return nil
	})
}

// draft is a partition before its overlap is set, and the probes with their cells.
type draft struct {
	Partition partition
	Probes    []rowSet
	Ranking   ranking
}

// trained is what [tuneFn] needs besides the probes' neighbours.
type trained struct {
	Partition partition
	Cells     int // that were asked for
	Sample    ranking
	Probes    []int64
	Anchors   []rowSet // k+1 rows, which fill up a cell that has too few
}

type trainFn struct{ Search graphSearch }

func (f *trainFn) ProcessElement(ctx context.Context, t task, emit func([]byte), tune func(parcel)) error {
	s, _, err := f.Search.open(ctx)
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
	isAnchor := among(sample.numbers[:min(g.K+1, len(sample.numbers))])
	for _, set := range training {
		if set = set.where(isAnchor); len(set.Places) > 0 {
			out.Anchors = append(out.Anchors, set)
		}
	}
	out.Partition = d.Partition
	emit(encode(d))
	tune(pack(out, "", tuneGroup))
	return nil
}

var partitions modelCache[partition]

type assignFn struct{ Search graphSearch }

func (f *assignFn) ProcessElement(ctx context.Context, t task, send, merge func(parcel), fail func(Problems)) error {
	p := partitions.decoded(t)
	return f.Search.eachUsable(ctx, t, func(s *tensor.Session, _ []knn.Option, b Block, u usable) error {
		nearest, err := p.rank(ctx, s, u.matrix, maxOverlap)
		if err != nil {
			return err
		}
		set, members := u.rowSet(b), map[cellPart][]int32{}
		for row := range set.Places {
			for _, cell := range nearest.within(row, p.Slack) {
				part := p.partOf(cell, set.number(row))
				members[part] = append(members[part], int32(row))
			}
		}
		for part, rows := range members {
			send(pack(cellRows{part.group(), []rowSet{set.subset(rows)}}, b.id(), part.group()))
		}
		u.bad.emitTo(fail)
		merge(homeOf(b, set, f.Search.Graph.K))
		return nil
	})
}

// cellRows is the rows that a block has in a cell. With no name, it is the anchors, which come first in every cell.
type cellRows struct {
	Name string
	Sets []rowSet
}

type searchCellFn struct{ Search graphSearch }

func (f *searchCellFn) ProcessElement(ctx context.Context, t task, merge func(parcel)) error {
	s, options, err := f.Search.open(ctx)
	if err != nil || len(t.Pieces) == 1 {
		return err
	}
	defer s.Close()
	all, k := unpackAll[cellRows](t.Pieces), f.Search.Graph.K
	var sets []rowSet
	for _, c := range all[1:] {
		sets = append(sets, c.Sets...)
	}
	rows, err := unionOf(sets...)
	if err == nil && rows.Rows() <= k {
		filled, isMember := slices.Clone(sets), among(rows.numbers)
		for _, anchors := range all[0].Sets {
			filled = append(filled, anchors.where(func(n int64) bool { return !isMember(n) }))
		}
		rows, err = unionOf(filled...)
	}
	if err != nil || rows.Rows() == 1 {
		return err
	}
	found, err := knn.Graph(ctx, rows.Matrix, min(k, rows.Rows()-1), options...)
	if err == nil {
		rows.sendLists(found, sets, all[1].Name, merge)
	}
	return err
}
