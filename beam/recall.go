package kilnbeam

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// A probe is a row whose true neighbours are found. Those at odd places among the probes set the overlap, and the others measure the recall.

func init() { register(probeFn{}, nearestHitsFn{}, tuneFn{}, probeListsFn{}, measureRecall) }

// Recall is the share of their true neighbours that some rows got. One at the same distance counts as well.
type Recall struct {
	Share float64
	Rows  int64
}

// hit is a row near a probe.
type hit struct {
	Probe    int
	Distance float32
	Row      int64
	Slack    float32 // at which the two share a cell
}

// limitsOf returns each probe's k-th distance in the sample. Without it, every block would send k hits for each probe, however few its rows.
func limitsOf(ctx context.Context, sample, probes *knn.Matrix, k int, options []knn.Option) ([]float32, error) {
	limits := slices.Repeat([]float32{infinity}, probes.Rows())
	if sample.Rows() < k {
		return limits, nil
	}
	found, err := knn.Search(ctx, sample, probes, k, options...)
	if err != nil {
		return nil, err
	}
	for i := range limits {
		limits[i] = found.Distances[i*k+k-1] * 1.01 // a search of other rows may round float64 otherwise
	}
	return limits, nil
}

var drafts modelCache[draft]

type probeFn struct{ Search graphSearch }

func (f *probeFn) ProcessElement(ctx context.Context, t task, emit func(parcel)) error {
	d := drafts.decoded(t)
	probes, err := unionOf(d.Probes...)
	if err != nil {
		return err
	}
	return f.Search.eachUsable(ctx, t, func(s *tensor.Session, options []knn.Option, b Block, u usable) error {
		if len(u.kept) == 0 {
			return nil
		}
		found, err := knn.Search(ctx, u.matrix, probes.Matrix, min(f.Search.Graph.K+1, len(u.kept)), options...)
		if err != nil {
			return err
		}
		var hits []hit
		var tuning []int32 // the row of each hit that sets the overlap
		for at, row := range found.Indices {
			probe, number := at/found.K, b.First+int64(u.kept[row])
			if number != probes.numbers[probe] && found.Distances[at] <= d.Limits[probe] {
				if hits = append(hits, hit{Probe: probe, Distance: found.Distances[at], Row: number}); probe%2 == 1 {
					tuning = append(tuning, row)
				}
			}
		}
		cells, err := d.Partition.rank(ctx, s, u.matrix.Select(tuning), maxOverlap)
		if err != nil {
			return err
		}
		for i, ranked := 0, 0; i < len(hits); i++ {
			if hits[i].Probe%2 == 1 {
				hits[i].Slack = cells.slackToMeet(ranked, d.Ranking, hits[i].Probe)
				ranked++
			}
		}
		groupRows := 8 * int64(f.Search.Graph.sampleRows(b)) // which have about 8·k hits for each probe
		emit(pack(hits, b.id(), fmt.Sprint(b.First/groupRows)))
		return nil
	})
}

// nearestHits keeps k for each probe, in order.
func nearestHits(pieces []piece, k int) (kept []hit) {
	for run := range slices.Chunk(pieces, 8) {
		kept = keepNearest(slices.Concat(append(unpackAll[[]hit](run), kept)...), k)
	}
	return kept
}

func keepNearest(all []hit, k int) (kept []hit) {
	slices.SortFunc(all, func(a, b hit) int {
		return cmp.Or(cmp.Compare(a.Probe, b.Probe), cmp.Compare(a.Distance, b.Distance), cmp.Compare(a.Row, b.Row))
	})
	for i, h := range all {
		if i < k || all[i-k].Probe != h.Probe {
			kept = append(kept, h)
		}
	}
	return kept
}

const tuneGroup = "tune"

type nearestHitsFn struct{ K int }

func (f *nearestHitsFn) ProcessElement(t task) parcel {
	return pack(nearestHits(t.Pieces, f.K), t.Pieces[0].ID, tuneGroup)
}

// probeList is the distances of a probe's neighbours.
type probeList struct {
	Row       int64
	Distances []float32
}

type tuneFn struct{ Search graphSearch }

func (f *tuneFn) ProcessElement(t task, plan func([]byte), truth func(probeList)) {
	g, in := f.Search.Graph, only[trained](t)
	var slacks []float32
	for hits := range slices.Chunk(nearestHits(t.Pieces[1:], g.K), g.K) { // with fewer for each, the merge fails the job
		list := probeList{Row: in.Probes[hits[0].Probe]}
		for _, h := range hits {
			if list.Distances = append(list.Distances, h.Distance); h.Probe%2 == 1 {
				slacks = append(slacks, h.Slack)
			}
		}
		if hits[0].Probe%2 == 0 {
			truth(list)
		}
	}
	p := &in.Plan.Partition
	if p.Slack = infinity; slacks != nil {
		slices.Sort(slacks)
		p.Slack = slacks[len(slacks)-1-int(missedBetweenCells*g.missed()*float64(len(slacks)))]
	}
	p.split(in.Sample, in.Cells)
	plan(encode(in.Plan))
}

type probeListsFn struct{ Graph NeighborsOptions }

func (f *probeListsFn) ProcessElement(b Block, emit func(probeList)) {
	for _, row := range f.Graph.probes(b, b.Rows()) {
		emit(probeList{row, tensor.Elements[float32](b.Array())[(row-b.First)*b.Columns:][:b.Columns]})
	}
}

func measureRecall(_ []byte, truth, found func(*probeList) bool) (r Recall) {
	furthest := map[int64]float32{}
	for _, list := range collect(truth) {
		furthest[list.Row] = list.Distances[len(list.Distances)-1]
	}
	var right, all float64
	for _, list := range collect(found) {
		limit, measured := furthest[list.Row]
		if !measured {
			continue
		}
		delete(furthest, list.Row)
		r.Rows++
		for _, d := range list.Distances {
			if all++; d <= limit*(1+1e-6) { // searches of other rows may round float64 otherwise
				right++
			}
		}
	}
	r.Share = right / max(all, 1)
	return r
}
