package kilnbeam

import (
	"bytes"
	"fmt"
	"io"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/tensor"
)

func init() { register(packArrayFn{}) }

type npyFile struct {
	rows  *npy.RowReader
	shape Block
}

func openNPY(r io.Reader, size int64, use func(rowFile) error) error {
	rows, err := npy.NewRowReader(r, size)
	if err != nil {
		return err
	}
	spec, columns := rows.Spec(), 1.0
	for _, n := range spec.Shape[1:] {
		columns *= float64(n)
	}
	if columns < 1 || columns > maxColumns {
		return fmt.Errorf("got %v, want rows of 1 to %d values", spec, maxColumns)
	}
	return use(npyFile{rows, Block{FileRows: int64(spec.Shape[0]), DType: spec.DType, Columns: int64(columns)}})
}

func (f npyFile) header() (header, error) { return header{Block: f.shape}, nil }

func (f npyFile) read(wanted span, emit func(Block)) error {
	b := wanted.Block
	if f.shape.FileRows != b.FileRows || f.shape.Columns != b.Columns || f.shape.DType != b.DType {
		return errChanged
	}
	if err := f.rows.Skip(int(b.Start)); err != nil {
		return err
	}
	for {
		a, err := f.rows.Next(wanted.BlockRows)
		if err != nil {
			return err
		}
		b.Data = a.Data
		emit(b)
		if b.Start, b.First = b.Start+int64(a.Shape[0]), b.First+int64(a.Shape[0]); b.Start >= wanted.End {
			return nil
		}
	}
}

// WriteArrays writes a collection of [Block] as a .npy file in dir for each input
// file, with its name and an ending such as ".npy". The job fails if a file lacks
// some of its blocks. It returns a collection of [Written].
func WriteArrays(s beam.Scope, blocks beam.PCollection, dir, ending string, o Options) beam.PCollection {
	s = s.Scope("kiln.WriteArrays")
	groups, stored := shuffle(s, o, beam.ParDo(s, &packArrayFn{ending}, blocks))
	return beam.ParDo(s, &joinFn{Options: o, Prefix: storage.Join(dir, "")}, groups, stored)
}

type packArrayFn struct{ Ending string }

func (f *packArrayFn) ProcessElement(b Block) (parcel, error) {
	var data bytes.Buffer
	if b.Start == 0 {
		if err := npy.WriteHeader(&data, tensor.Spec{DType: b.DType, Shape: []int{int(b.FileRows), int(b.Columns)}}); err != nil {
			return parcel{}, err
		}
	}
	data.Write(b.Data)
	return pack(part{int64(b.Rows()), b.FileRows, data.Bytes()}, b.id(), b.File.Name+f.Ending), nil
}
