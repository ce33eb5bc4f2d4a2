package kilnbeam

import (
	"context"
	"slices"

	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
)

// These two steps move all the rows, so each has one output and one input: Flink
// writes all that a stage emits to disk once for each output, and again to join two inputs.

func init() { register(assignFn{}, searchCellFn{}) }

// cellPlan is a partition with its overlap set.
type cellPlan struct {
	Partition partition
	Anchors   []rowSet // k+1 rows, which fill up a cell that has too few
}

var cellPlans modelCache[cellPlan]

// passOn is the ID of a parcel that only passes through [searchCellFn], in a group of its own.
const passOn = ""

type assignFn struct{ Search graphSearch }

func (f *assignFn) ProcessElement(ctx context.Context, t task, send func(parcel)) error {
	p := cellPlans.decoded(t).Partition
	return f.Search.eachUsable(ctx, t, func(s *tensor.Session, _ []knn.Option, b Block, u usable) error {
		cells, err := p.cellsOf(ctx, s, u.matrix)
		if err != nil {
			return err
		}
		set, members := u.rowSet(b), map[cellPart][]int32{}
		for row := range set.Places {
			for _, cell := range cells[row] {
				part := p.partOf(cell, set.number(row))
				members[part] = append(members[part], int32(row))
			}
		}
		for part, rows := range members {
			send(parcel{[]string{part.group()}, b.id(), cellRows{part.group(), set.subset(rows)}.encode()})
		}
		send(pack(homeOf(b, set, f.Search.Graph.K), passOn, b.id()))
		return nil
	})
}

// cellRows is the rows that a block has in a cell.
type cellRows struct {
	cell string
	set  rowSet
}

// encode keeps of the block only what a search needs.
func (c cellRows) encode() []byte {
	b := c.set.Block
	numbers := toVarints(b.Start, b.First, int64(b.DType), b.Columns, int64(c.set.Size))
	return joinFields(b.Data, append([][]byte{[]byte(c.cell), []byte(b.File.Path), numbers, toVarints(c.set.Places...)}, b.IDs.Rows...)...)
}

func decodeCellRows(data []byte) cellRows {
	fields := splitFields(data)
	n := fromVarints[int64](fields[3])
	b := Block{File: File{Path: string(fields[2])}, Start: n[0], First: n[1], DType: tensor.DType(n[2]), Columns: n[3], Data: fields[0], IDs: IDs{Rows: fields[5:]}}
	return cellRows{string(fields[1]), rowSet{b, fromVarints[int32](fields[4]), int(n[4])}}
}

type searchCellFn struct{ Search graphSearch }

func (f *searchCellFn) ProcessElement(ctx context.Context, t task, merge func(parcel)) error {
	if t.Pieces[0].ID == passOn {
		merge(only[parcel](t))
		return nil
	}
	s, options, err := f.Search.open(ctx)
	if err != nil {
		return err
	}
	defer s.Close()
	var sets []rowSet
	var c cellRows
	for _, p := range t.Pieces {
		c = decodeCellRows(p.Data)
		sets = append(sets, c.set)
	}
	rows, err := unionOf(sets...)
	if err == nil && rows.Rows() <= f.Search.Graph.K {
		filled, isMember := slices.Clone(sets), among(rows.numbers)
		for _, anchors := range cellPlans.decoded(t).Anchors {
			filled = append(filled, anchors.where(func(n int64) bool { return !isMember(n) }))
		}
		rows, err = unionOf(filled...)
	}
	if err != nil || rows.Rows() == 1 {
		return err
	}
	found, err := f.Search.Graph.searchCell(ctx, rows.Matrix, options)
	if err == nil {
		rows.sendLists(found, sets, c.cell, merge)
	}
	return err
}

// searchCell takes the options of an exact search. It uses NN-descent at the least effort that
// misses few enough, for as long as that is the quicker.
func (g NeighborsOptions) searchCell(ctx context.Context, rows *knn.Matrix, exact []knn.Option) (*knn.Neighbors, error) {
	k := min(g.K, rows.Rows()-1)
	for effort := 1; effort <= 16 && rows.Rows() > effort*max(4096, 256*k); effort *= 4 {
		found, err := knn.Graph(ctx, rows, k, append(slices.Clip(exact), knn.Approximate(), knn.WithEffort(float64(effort)))...)
		if err != nil || 1-found.Recall <= missedInCells*g.missed() {
			return found, err
		}
	}
	return knn.Graph(ctx, rows, k, exact...)
}
