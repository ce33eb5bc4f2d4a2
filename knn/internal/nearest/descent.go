package nearest

import (
	"math"
	"math/bits"
	"sync/atomic"

	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
)

// Approximate returns nearly the k nearest rows to each row, and how nearly.
func Approximate(j *Job, m Metric, rows *Rows, k int) (Result, Recall, error) {
	s, out := newSpace(j, m, rows), NewResult(j, rows.N, k)
	base := newEstimator(j, s, s.bestEncoding(encInt8), nil)
	sample := newRecallSample(j, stage{0, 0.05}, base, k, false)
	descend(j, stage{0.05, 0.9}, base, out, false)
	if err := j.Context.Err(); err != nil {
		return out, Recall{}, err
	}

	for order := base.coarseRows(out); len(order) > 0 && j.Context.Err() == nil; order = base.coarseRows(out) {
		base = newEstimator(j, s, base.encoding.finer(), order)
		descend(j, stage{0.9, 1}, base, out, true)
	}
	recall := RecallOf(sample.limits, func(i int) []float32 { return out.Distances[int(sample.rows[i])*k:][:k] })
	return out, recall, j.Context.Err()
}

// coarseRows returns the rows that must be searched again in a finer encoding, and the
// neighbours that they have so far.
func (k *estimator) coarseRows(found Result) (rows []int32) {
	again := *newBitset(k.N)
	for p, i := range k.order {
		if !k.tooCoarse(int32(p), found.farthest(i)) {
			continue
		}
		for _, row := range append([]int32{i}, found.slice(int(i), int(i)+1).Indices...) {
			if again.add(row) == 1 {
				rows = append(rows, row)
			}
		}
	}
	return rows
}

// descent is NN-descent (Dong, Charikar and Li, 2011): a row's neighbours, and the
// rows that list it, are compared with each other until that finds little new.
//
// Lists hold estimates and positions. A key is flagged as new until it has been joined.
// Each round reads a snapshot, and so does not depend on the order of its offers.
type descent struct {
	job   *Job
	base  *estimator
	lists *lists
	sets  func(worker int) *candidateSet

	sample  int      // how many of each list a round takes
	forward []uint32 // those, as the low words of their keys
	reverse []uint32 // the same pairs from their other end, in any order
	ends    []int64  // of each position's part of reverse
}

// These hold at an effort of 1.
const (
	minWidth  = 18   // of a list
	maxSample = 40   // of a list in a round
	trees     = 6    // whose leaves start the lists
	leafSize  = 256  // a screen makes large leaves cheap
	converged = 0.03 // the share of new keys at which rounds stop
)

// descend finds the neighbours of an estimator's rows among themselves. With merge,
// it keeps any in out that are nearer.
func descend(j *Job, part stage, base *estimator, out Result, merge bool) {
	defer j.Scope()()
	n := len(base.order)
	at := func(fraction float64) float64 { return part.from + fraction*(part.to-part.from) }
	width := max(out.K, int(float64(max(minWidth, out.K+out.K/4))*math.Sqrt(j.Effort)))
	d := &descent{job: j, base: base, lists: newLists(j, n, min(n-1, width))}
	d.sets = perWorker(j, func() *candidateSet { return newCandidateSet(j, base) })
	d.sample = min(d.lists.width, maxSample)

	// The first tree also puts near rows near each other in memory.
	g := &treeBuilder{job: j, base: base, sets: d.sets, leaf: min(maxBaseRows, max(leafSize, 3*width))}
	positions := sequence(j, n)
	var leaves [][2]int
	g.build(positions, mix(j.Seed, 0)).eachLeaf(func(t *node) { leaves = append(leaves, [2]int{t.from, t.to}) })
	if j.Context.Err() != nil {
		return
	}
	base.reorder(positions)
	j.parallelFor(len(leaves), 16, func(worker, from, to int) {
		for _, leaf := range leaves[from:to] {
			for first := leaf[0]; first < leaf[1]; first += g.leaf {
				d.joinLeaf(d.sets(worker), positions[first:min(leaf[1], first+g.leaf)])
			}
		}
	})
	g.visit = d.joinLeaf
	for tree, forest := 1, int(math.Ceil(trees*j.Effort)); tree < forest; tree++ {
		j.report(at(0.4 * float64(tree) / float64(forest)))
		for p := range positions {
			positions[p] = int32(p)
		}
		g.build(positions, mix(j.Seed, uint64(tree)))
	}
	d.fill()

	d.forward, d.reverse, d.ends = allocLarge[uint32](j, n*d.sample), allocLarge[uint32](j, n*d.sample), allocLarge[int64](j, n+1)
	for round := range 2*bits.Len(uint(n)) + 4*d.lists.width/d.sample {
		if j.Context.Err() != nil {
			return
		}
		if float64(d.snapshot()) <= converged/j.Effort*float64(n*d.sample) {
			break
		}
		left := 0.5 / float64(int(1)<<min(round, 20))
		d.localJoin(stage{at(0.9 - left), at(0.9 - left/2)}, mix(^j.Seed, uint64(round)))
	}
	d.forward, d.reverse = nil, nil
	d.measure(stage{at(0.9), at(1)}, out, merge)
}

func (t *node) eachLeaf(visit func(*node)) {
	if t.children == nil {
		visit(t)
	}
	for i := range t.children {
		t.children[i].eachLeaf(visit)
	}
}

func (d *descent) joinLeaf(s *candidateSet, positions []int32) {
	s.n = 0
	for _, p := range positions {
		s.add(d.base, p, valueOf(d.lists.last(p)))
	}
	d.join(s, 0)
}

// join offers each slot from the first on to every slot before it, and the reverse.
func (d *descent) join(s *candidateSet, first int) {
	for slot := first &^ 3; slot < first; slot++ {
		s.quads[slot>>2].AsA[slot&3] = 0
	}
	for quad, quads := first>>2, s.pad(); quad < quads; quad++ {
		pairs, estimates := s.screen(d.base, quad, quad+1)
		if k, l := d.base.kernels, d.lists; k.CanOffer(l.width) {
			k.Offer(&s.hits, len(pairs), s.at[:], l.keys, mem.Cast[key](l.lasts), l.width)
			continue
		}
		for h, pair := range pairs {
			a, b := slots(pair)
			p, q, e := s.at[a], s.at[b], estimates[h]
			if e <= s.quads[a>>2].Limit[a&3] {
				s.setLimit(a, valueOf(d.lists.offer(p, keyOf(e, q)|newFlag)))
			}
			if e <= s.quads[b>>2].Limit[b&3] {
				s.setLimit(b, valueOf(d.lists.offer(q, keyOf(e, p)|newFlag)))
			}
		}
	}
}

// fill completes the lists that small leaves have left short, from the next positions.
func (d *descent) fill() {
	n, l := len(d.base.order), d.lists
	d.job.parallelFor(n, 1024, func(worker, from, to int) {
		s := d.sets(worker)
		for p := int32(from); p < int32(to); p++ {
			for next := int(p) + 1; l.last(p) == emptyKey; {
				for s.n = 0; s.n < min(l.width, maxBaseRows); next++ {
					if q := int32(next % n); q != p {
						s.add(d.base, q, never)
					}
				}
				pairs, estimates := s.screenAgainst(d.base, p)
				for h, pair := range pairs {
					_, b := slots(pair)
					l.offer(p, keyOf(estimates[h], s.at[b])|newFlag)
				}
			}
		}
	})
}

// snapshot takes a sample of each list and clears its flags. It returns how many there were.
func (d *descent) snapshot() int64 {
	n := len(d.base.order)
	var fresh atomic.Int64
	clear(d.ends)
	d.job.parallelFor(n, 1024, func(_, from, to int) {
		flagged := 0
		for p := from; p < to; p++ {
			list, taken := d.lists.of(int32(p)), d.forward[p*d.sample:][:0]
			// A long list gives flagged keys first, and then its nearest.
			old := d.sample
			if len(list) > d.sample {
				for _, k := range list {
					old -= int(k & newFlag)
				}
				old = max(old, d.sample/4)
			}
			for i := 0; i < len(list) && len(taken) < d.sample; i++ {
				k := list[i]
				old -= int(^k & newFlag)
				if old >= 0 || k&newFlag != 0 {
					taken, list[i] = append(taken, uint32(k)), k&^newFlag
					flagged += int(k & newFlag)
					atomic.AddInt64(&d.ends[indexOf(k)+1], 1)
				}
			}
		}
		fresh.Add(int64(flagged))
	})
	return fresh.Load()
}

// localJoin does one round.
func (d *descent) localJoin(part stage, seed uint64) {
	n := len(d.base.order)
	for p := range n {
		d.ends[p+1] += d.ends[p]
	}
	d.job.parallelFor(n, 1024, func(_, from, to int) {
		for p := from; p < to; p++ {
			for _, entry := range d.forward[p*d.sample:][:d.sample] {
				d.reverse[atomic.AddInt64(&d.ends[entry>>1], 1)-1] = uint32(p)<<1 | entry&1
			}
		}
	})
	seen := perWorker(d.job, func() *bitset { return newBitset(n) })
	d.job.parallelStage(part, n, 256, func(worker, from, to int) {
		s, seen := d.sets(worker), *seen(worker)
		for p := from; p < to; p++ {
			forward, reverse := d.forward[p*d.sample:][:d.sample], d.reverse[:d.ends[p]]
			if p > 0 {
				reverse = reverse[d.ends[p-1]:]
			}
			if len(reverse) > d.sample { // a hub keeps a random sample
				reverse = sampleOf(reverse, d.sample, seed+uint64(p))
			}
			d.joinAround(s, seen, forward, reverse)
		}
	})
}

// sampleOf keeps about so many of some entries, and at most maxSample. Which ones does not depend on their order.
func sampleOf(entries []uint32, size int, seed uint64) []uint32 {
	for limit := math.MaxUint64 / uint64(len(entries)) * uint64(size); ; limit -= limit / 8 {
		n := 0
		for _, entry := range entries {
			entries[n] = entry
			n += count(mix(seed, uint64(entry)) < limit)
		}
		if entries = entries[:n]; n <= maxSample {
			return entries
		}
	}
}

// joinAround joins the flagged entries of one row with all of its entries.
func (d *descent) joinAround(s *candidateSet, seen bitset, forward, reverse []uint32) {
	var groups [2][2 * maxSample]int32 // old and flagged
	var sizes [2]int
	for _, entries := range [][]uint32{forward, reverse} {
		for _, entry := range entries {
			p, group := int32(entry>>1), entry&1
			groups[group][sizes[group]] = p
			sizes[group] += seen.add(p)
		}
	}
	s.n = 0
	for group, size := range sizes {
		for _, p := range groups[group][:size] {
			seen.forget(p)
			if sizes[1] > 0 {
				s.add(d.base, p, valueOf(d.lists.last(p)))
			}
		}
	}
	if sizes[1] > 0 {
		d.join(s, sizes[0])
	}
}

// measure replaces estimates by distances, and writes the nearest.
func (d *descent) measure(part stage, out Result, merge bool) {
	base := d.base
	d.job.parallelStage(part, len(base.order), 256, func(worker, from, to int) {
		r, best := d.sets(worker).distanceComputer, make([]key, out.K)
		for p := int32(from); p < int32(to); p++ {
			i, list := base.order[p], d.lists.of(p)
			fillEmpty(best)
			if merge {
				out.get(i, best)
			}
			r.rerank(best, base, p, base, list)
			out.put(i, best)
		}
	})
}

// rerank measures from a query's position to those in a list of estimates, and inserts the rows in best.
func (r *distanceComputer) rerank(best []key, query *estimator, p int32, base *estimator, list []key) {
	const ahead = 2
	for at, k := range list {
		if at+ahead < len(list) {
			base.prefetch(base.order[indexOf(list[at+ahead])])
		}
		row, d := base.order[indexOf(k)], valueOf(k)
		if base.encoding != encExact {
			d = r.between(query.space, query.order[p], base.space, row)
		}
		insert(best, keyOf(d, row))
	}
}

// bitset is a set of positions.
type bitset []uint64

func newBitset(n int) *bitset {
	b := make(bitset, ints.CeilDiv(n, 64))
	return &b
}

// add returns 1 if the position is new, and otherwise 0.
func (b bitset) add(p int32) int {
	word := b[p>>6]
	b[p>>6] = word | 1<<(p&63)
	return int(^word >> (p & 63) & 1)
}

func (b bitset) has(p int32) bool { return b[p>>6]>>(p&63)&1 != 0 }

// forget removes a position, and those in the same word.
func (b bitset) forget(p int32) { b[p>>6] = 0 }
