package kilnbeam

import (
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"
	"github.com/parquet-go/parquet-go"

	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/tensor"
)

func init() { register(packColumnFn{}) }

// WriteTables writes a Parquet file in dir for each input file, with its name and ".parquet".
// It has the input's ids, and under each name in columns a list for each row of that collection
// of [Block]. The collections must be cut alike, and be float32, float64, int32 or int64.
// The indices from [Neighbors] bring their ids too, as "neighbor_ids".
//
// The job fails if a file lacks some of its blocks. It returns a collection of [Written].
func WriteTables(s beam.Scope, columns map[string]beam.PCollection, dir string, o Options) beam.PCollection {
	s = s.Scope("kiln.WriteTables")
	names := slices.Sorted(maps.Keys(columns))
	var parcels []beam.PCollection
	for i, name := range names {
		parcels = append(parcels, beam.ParDo(s, &packColumnFn{name, i == 0}, columns[name]))
	}
	groups, stored := shuffle(s, o, parcels...)
	return beam.ParDo(s, &joinFn{Options: o, Prefix: storage.Join(dir, ""), Columns: names}, groups, stored)
}

type packColumnFn struct {
	Name  string
	First bool // it counts the rows
}

func (f *packColumnFn) ProcessElement(b Block) parcel {
	p := part{Total: b.FileRows, Data: encode(b)}
	if f.First {
		p.Records = int64(b.Rows())
	}
	return pack(p, b.id()+f.Name, b.File.Name+".parquet")
}

const neighborIDs = "neighbor_ids"

// tableColumn is a column, with its values in some rows.
type tableColumn struct {
	node  parquet.Node
	width int // of its lists, or 0 if it has single values
	value func(i int) parquet.Value
}

func idColumn(ids [][]byte, idType string, width int) tableColumn {
	kind := idTypes[idType].Type().Kind()
	return tableColumn{parquet.Optional(idTypes[idType]), width, func(i int) parquet.Value {
		if len(ids[i]) == 0 {
			return parquet.NullValue()
		}
		return kind.Value(ids[i])
	}}
}

var numberTypes = map[tensor.DType]parquet.Type{
	tensor.Float32: parquet.FloatType, tensor.Float64: parquet.DoubleType, tensor.Int32: parquet.Int32Type, tensor.Int64: parquet.Int64Type,
}

// columnsOf takes a block of the same rows for each name.
func columnsOf(names []string, blocks []Block) (map[string]tableColumn, error) {
	columns := map[string]tableColumn{}
	for i, b := range blocks {
		t, size := numberTypes[b.DType], b.DType.Size()
		if t == nil || len(blocks) != len(names) || b.Start != blocks[0].Start || b.Rows() != blocks[0].Rows() {
			return nil, fmt.Errorf("got %v from row %d, want a block of the same rows for each of %q, in 32 or 64 bits", b.Array().Spec, b.Start, names)
		}
		kind := t.Kind()
		columns[names[i]] = tableColumn{parquet.Leaf(t), int(b.Columns), func(i int) parquet.Value { return kind.Value(b.Data[i*size:][:size]) }}
		if b.IDs.OfValues {
			columns[neighborIDs] = idColumn(b.IDs.Values, b.IDs.Type, int(b.Columns))
		}
	}
	if ids := blocks[0].IDs; ids.Type != "" {
		if _, taken := columns[ids.Column]; taken {
			return nil, fmt.Errorf("the ids and a result would both be the column %q", ids.Column)
		}
		columns[ids.Column] = idColumn(ids.Rows, ids.Type, 0)
	}
	return columns, nil
}

func newTableWriter(w io.Writer, columns map[string]tableColumn) *parquet.GenericWriter[any] {
	const groupValues = 4 << 20
	schema, values := parquet.Group{}, 0
	for name, c := range columns {
		if schema[name], values = c.node, values+max(c.width, 1); c.width > 0 {
			schema[name] = parquet.List(c.node)
		}
	}
	return parquet.NewGenericWriter[any](w, parquet.NewSchema("rows", schema), parquet.Compression(&parquet.Snappy), parquet.MaxRowsPerRowGroup(int64(groupValues/values+1)))
}

func (c tableColumn) appendTo(values parquet.Row, row, index int) parquet.Row {
	width, defined := max(c.width, 1), min(c.width, 1)
	if c.node.Optional() {
		defined++
	}
	for i := range width {
		v, level := c.value(row*width+i), defined
		if v.IsNull() {
			level--
		}
		values = append(values, v.Level(min(i, 1), level, index))
	}
	return values
}

// writeTable takes the parts of [packColumnFn], in order. It writes a row at a time, so that pages do not follow blocks.
func writeTable(w io.Writer, names []string, parts []*io.SectionReader) error {
	var table *parquet.GenericWriter[any]
	row := make([]parquet.Row, 1)
	for run := range slices.Chunk(parts, len(names)) {
		var blocks []Block
		for _, r := range run {
			data := make([]byte, r.Size())
			if _, err := io.ReadFull(r, data); err != nil {
				return err
			}
			blocks = append(blocks, decode[Block](data))
		}
		columns, err := columnsOf(names, blocks)
		if err != nil {
			return err
		}
		if table == nil {
			table = newTableWriter(w, columns)
		}
		var ordered []tableColumn
		for _, field := range table.Schema().Fields() {
			ordered = append(ordered, columns[field.Name()])
		}
		for i := range blocks[0].Rows() {
			row[0] = row[0][:0]
			for index, c := range ordered {
				row[0] = c.appendTo(row[0], i, index)
			}
			if _, err := table.WriteRows(row); err != nil {
				return err
			}
		}
	}
	return table.Close()
}
