package cloud

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/columns"
	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/formats/internal/scalar"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/half"
)

// floatRecords returns a reader of files with no header, and one little-endian
// float32 for each name in each point.
func floatRecords(names ...string) func(io.Reader) (*formats.Cloud, error) {
	return func(r io.Reader) (*formats.Cloud, error) {
		table, err := columns.New(names)
		in, record, row := input.NewReader(r), make([]byte, 4*len(names)), make([]float64, len(names))
		for err == nil {
			if _, err = io.ReadFull(in, record); err == nil {
				for i := range row {
					row[i] = scalar.Float32.Get(record[4*i:])
				}
				err = table.Append(row)
			}
		}
		switch {
		case errors.Is(err, io.EOF):
			return table.Cloud(), nil
		case errors.Is(err, io.ErrUnexpectedEOF):
			return nil, fmt.Errorf("truncated, or not float32 %v: the size is no multiple of %d bytes: %w", names, len(record), err)
		}
		return nil, err
	}
}

// elements reads each type. Every platform that kiln builds for is little-endian.
var elements = map[array.DType]func([]byte) float64{
	array.Float16: func(b []byte) float64 { return float64(half.FromF16(binary.LittleEndian.Uint16(b))) },
	array.Float32: scalar.Float32.Get, array.Float64: scalar.Float64.Get,
	array.Int8: scalar.Int8.Get, array.Int16: scalar.Int16.Get, array.Int32: scalar.Int32.Get, array.Int64: scalar.Int64.Get,
	array.Uint8: scalar.Uint8.Get, array.Uint16: scalar.Uint16.Get, array.Uint32: scalar.Uint32.Get, array.Uint64: scalar.Uint64.Get,
}

func readNPY(r io.Reader) (*formats.Cloud, error) {
	a, err := npy.Read(r)
	if err != nil {
		return nil, err
	}
	get := elements[a.DType]
	if get == nil || len(a.Shape) != 2 || a.Shape[1] < 3 || a.Shape[1] > columns.MaxColumns {
		return nil, fmt.Errorf("got an array of %v %v, want numbers of shape [points, 3 to %d]", a.DType, a.Shape, columns.MaxColumns)
	}
	table, err := columns.New(columns.Numbered(a.Shape[1]))
	if err != nil {
		return nil, err
	}
	row, size := make([]float64, a.Shape[1]), a.DType.Size()
	for record := range slices.Chunk(a.Data, len(row)*size) {
		for i := range row {
			row[i] = get(record[i*size:])
		}
		if err := table.Append(row); err != nil {
			return nil, err
		}
	}
	return table.Cloud(), nil
}
