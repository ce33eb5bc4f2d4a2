package kilnbeam

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// Both graphs search sets of rows from several blocks together, and send each block the candidates for its lists.

func init() { register(mergeFn{}) }

// rowSet is some usable rows of a block.
type rowSet struct {
	Block  Block   // with only their values, in float32 or float64, and their ids
	Places []int32 // ascending, in the whole block
	Size   int     // the rows of that
}

func (u usable) rowSet(b Block) rowSet {
	set := rowSet{b.With(u.values), u.kept, b.Rows()}
	set.Block.IDs.Rows = picked(b.IDs.Rows, u.kept, 1)
	return set
}

// subset takes ascending rows of the set.
func (r rowSet) subset(rows []int32) rowSet {
	r.Block.Data = picked(r.Block.Data, rows, int(r.Block.Columns)*r.Block.DType.Size())
	r.Block.IDs.Rows, r.Places = picked(r.Block.IDs.Rows, rows, 1), picked(r.Places, rows, 1)
	return r
}

// picked returns some rows of a matrix, or nil if it is empty.
func picked[T any](values []T, rows []int32, width int) []T {
	if len(values) == 0 {
		return nil
	}
	out := make([]T, 0, len(rows)*width)
	for _, row := range rows {
		out = append(out, values[int(row)*width:][:width]...)
	}
	return out
}

func (r rowSet) number(row int) int64 { return r.Block.First + int64(r.Places[row]) }

// where returns the rows whose numbers among all files pass a test.
func (r rowSet) where(test func(number int64) bool) rowSet {
	var rows []int32
	for i := range r.Places {
		if test(r.number(i)) {
			rows = append(rows, int32(i))
		}
	}
	return r.subset(rows)
}

// union is the rows of some sets, one after another.
type union struct {
	*knn.Matrix
	numbers []int64
	ids     [][]byte
}

func unionOf(sets ...rowSet) (u union, err error) {
	var parts []tensor.Array
	for _, set := range sets {
		parts, u.ids = append(parts, set.Block.Array()), append(u.ids, set.Block.IDs.Rows...)
		for i := range set.Places {
			u.numbers = append(u.numbers, set.number(i))
		}
	}
	u.Matrix, err = joinRows(parts...)
	return u, err
}

// candidates is some rows of a block, each with its nearest in one search.
type candidates struct {
	Size      int
	Places    []int32
	Counts    []int32
	Rows      []int64
	Distances []float32
	IDs       [][]byte

	Home []byte // once for each block, the block with no values; Places is then all its usable rows
}

func (c candidates) pack(name string, to Block) parcel {
	fields := [][]byte{toVarints(int64(c.Size)), toVarints(c.Places...), toVarints(c.Counts...), toVarints(c.Rows...), c.Home}
	return parcel{[]string{to.id()}, name, joinFields(mem.Cast[byte](c.Distances), append(fields, c.IDs...)...)}
}

func unpackCandidates(p piece) candidates {
	fields := splitFields(p.Data)
	return candidates{
		Distances: mem.Cast[float32](fields[0]), Size: int(fromVarints[int64](fields[1])[0]), Places: fromVarints[int32](fields[2]),
		Counts: fromVarints[int32](fields[3]), Rows: fromVarints[int64](fields[4]), Home: fields[5], IDs: fields[6:],
	}
}

// homeOf returns what tells the merge of a block, whose usable rows are the set.
func homeOf(b Block, set rowSet, k int) parcel {
	return candidates{Size: set.Size, Places: set.Places, Home: encode(b.With(tensor.ArrayOf([]float32{}, 0, k)))}.pack("", b)
}

// sendLists sends the lists of some sets, which the union starts with, to their blocks. The name is unique to the search.
func (u union) sendLists(found *knn.Neighbors, sets []rowSet, name string, merge func(parcel)) {
	start := 0
	for _, set := range sets {
		n := len(set.Places)
		c := candidates{Size: set.Size, Places: set.Places, Counts: make([]int32, n), Rows: make([]int64, 0, n*found.K), Distances: make([]float32, 0, n*found.K)}
		for at := start * found.K; at < (start+n)*found.K; at++ {
			if i := found.Indices[at]; i >= 0 {
				c.Rows, c.Distances = append(c.Rows, u.numbers[i]), append(c.Distances, found.Distances[at])
				if c.Counts[at/found.K-start]++; len(u.ids) > 0 {
					c.IDs = append(c.IDs, u.ids[i])
				}
			}
		}
		merge(c.pack(name, set.Block))
		start += n
	}
}

func mergeLists(s beam.Scope, k int, o Options, parcels ...beam.PCollection) (indices, distances beam.PCollection) {
	groups, stored := shuffle(s, o, parcels...)
	return beam.ParDo2(s, &mergeFn{o, k}, groups, stored)
}

type mergeFn struct {
	Options Options
	K       int
}

var infinity = float32(math.Inf(1))

type neighbor struct {
	distance float32
	id       int32 // its place in a list of them
	row      int64
}

func (a neighbor) before(b neighbor) bool {
	return a.distance < b.distance || a.distance == b.distance && a.row < b.row
}

// insert puts a neighbour in a sorted list, in place of the last or of itself, if it is nearer than that.
func (a neighbor) insert(list []neighbor) bool {
	last := len(list) - 1
	if !a.before(list[last]) {
		return false
	}
	at := 0
	for at < last && list[at].row != a.row && list[at].row >= 0 {
		at++
	}
	if !a.before(list[at]) {
		return false
	}
	for ; at > 0 && a.before(list[at-1]); at-- {
		list[at] = list[at-1]
	}
	list[at] = a
	return true
}

func (f *mergeFn) ProcessElement(_ string, next pieces, stored store, emitIndices, emitDistances func(Block)) error {
	defer f.Options.turn()()
	k := f.K
	var home candidates
	var best []neighbor
	ids := [][]byte{nil}
	for p := range fetch(next, stored) {
		c := unpackCandidates(p)
		if len(c.Home) > 0 {
			home = c
		}
		if best == nil {
			best = slices.Repeat([]neighbor{{infinity, 0, -1}}, c.Size*k)
		}
		at := 0
		for i, count := range c.Counts {
			list := best[int(c.Places[i])*k:][:k]
			for end := at + int(count); at < end; at++ {
				if (neighbor{c.Distances[at], int32(len(ids)), c.Rows[at]}).insert(list) && len(c.IDs) > 0 {
					ids = append(ids, bytes.Clone(c.IDs[at]))
				}
			}
		}
	}
	for _, row := range home.Places {
		if n := slices.IndexFunc(best[int(row)*k:][:k], func(n neighbor) bool { return n.row < 0 }); n >= 0 {
			return fmt.Errorf("kiln: got %d usable rows, want more than k = %d: %w", n+1, k, knn.ErrTooFewRows)
		}
	}
	indices, distances := make([]int64, len(best)), make([]float32, len(best))
	b := decode[Block](home.Home).With(tensor.ArrayOf(indices, home.Size, k))
	b.IDs.OfValues = b.IDs.Type != ""
	for i, n := range best {
		if indices[i], distances[i] = n.row, n.distance; n.row < 0 {
			distances[i] = nan
		}
		if b.IDs.OfValues {
			b.IDs.Values = append(b.IDs.Values, ids[n.id])
		}
	}
	emitIndices(b)
	emitDistances(b.With(tensor.ArrayOf(distances, home.Size, k)))
	return nil
}
