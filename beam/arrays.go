package kilnbeam

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/tensor"
)

func init() { register(readHeader, numberRowsFn{}, readBlocks, packArrayFn{}) }

// maxColumns keeps a block of one row within what runners carry.
const maxColumns = 1 << 20

// ReadArrays reads a collection of [File], in .npy format, as a collection of
// [Block]. Axes after the first are flattened.
//
// A file needs the given number of columns, or if that is 0 the number that most
// files have. One that has another, or cannot be read, is among the [Problems] and
// takes no row numbers.
//
// Each block of a local file is a task of its own. Beam's other file systems cannot
// seek, so there a file is one task. To use the rows again after a step that waits
// for them all, as [FitUMAP] does, read them again: the runner would have to store them.
func ReadArrays(s beam.Scope, files beam.PCollection, columns int, o Options) (blocks, problems beam.PCollection) {
	s = s.Scope("kiln.ReadArrays")
	headers, unread := beam.ParDo2(s, readHeader, beam.Reshuffle(s, files))
	numbered, misfits := beam.ParDo2(s, &numberRowsFn{o, int64(columns)}, beam.Impulse(s), beam.SideInput{Input: headers})
	return beam.ParDo(s, readBlocks, gather(s, o, numbered)), beam.Flatten(s, unread, misfits)
}

// withRows calls use on a file's header, as a block with no data, and its reader.
func withRows(ctx context.Context, f File, use func(Block, *npy.RowReader) error) error {
	return storage.Read(ctx, f.Path, func(r io.Reader, size int64) error {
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
		return use(Block{File: f, FileRows: int64(spec.Shape[0]), DType: spec.DType, Columns: int64(columns)}, rows)
	})
}

func readHeader(ctx context.Context, f File, emit func(Block), fail func(Problems)) {
	var header Block
	if err := withRows(ctx, f, func(b Block, _ *npy.RowReader) error {
		header = b
		return nil
	}); err != nil {
		fail(unreadable(f.Path, err))
		return
	}
	emit(header)
}

// span is rows of a file for a task to read.
type span struct {
	Block     Block // the first, without its data
	End       int64
	BlockRows int
}

type numberRowsFn struct {
	Options Options
	Columns int64
}

func (f *numberRowsFn) ProcessElement(_ []byte, next func(*Block) bool, emit func(parcel), fail func(Problems)) {
	headers := collect(next)
	slices.SortFunc(headers, func(a, b Block) int { return cmp.Compare(a.File.Path, b.File.Path) })
	headers = slices.CompactFunc(headers, func(a, b Block) bool { return a.File == b.File })
	votes, commonest := map[int64]int{}, int64(0)
	for _, h := range headers {
		if votes[h.Columns]++; votes[h.Columns] > votes[commonest] {
			commonest = h.Columns
		}
	}
	var fitting []Block
	var total int64
	for _, h := range headers {
		if want := cmp.Or(f.Columns, commonest); h.Columns != want {
			fail(unreadable(h.File.Path, fmt.Errorf("got rows of %d columns, want %d", h.Columns, want)))
			continue
		}
		h.First, total = total, total+h.FileRows
		fitting = append(fitting, h)
	}
	for _, h := range fitting {
		h.Total = total
		size := orDefault(f.Options.BlockRows, min(1<<17, 16<<20/(int(h.Columns)*h.DType.Size())))
		step := h.FileRows
		if storage.IsLocal(h.File.Path) {
			step = min(step, int64(size))
		}
		for more := true; more; more = h.Start < h.FileRows {
			emit(pack(span{h, min(h.Start+step, h.FileRows), size}, "", h.id()))
			h.Start, h.First = h.Start+step, h.First+step
		}
	}
}

var errChanged = errors.New("the file changed while the job ran")

// readBlocks fails the bundle on an error, for the runner to try again: the file was sound before.
func readBlocks(ctx context.Context, t task, emit func(Block)) error {
	wanted := only[span](t)
	b := wanted.Block
	err := withRows(ctx, b.File, func(now Block, rows *npy.RowReader) error {
		if now.FileRows != b.FileRows || now.Columns != b.Columns || now.DType != b.DType {
			return errChanged
		}
		if err := rows.Skip(int(b.Start)); err != nil {
			return err
		}
		for {
			a, err := rows.Next(wanted.BlockRows)
			if err != nil {
				return err
			}
			b.Data = a.Data
			emit(b)
			if b.Start, b.First = b.Start+int64(a.Shape[0]), b.First+int64(a.Shape[0]); b.Start >= wanted.End {
				return nil
			}
		}
	})
	if err != nil {
		return fmt.Errorf("kiln: reading %s: %w", b.File.Path, err)
	}
	return nil
}

// WriteArrays writes a collection of [Block] as a .npy file in dir for each input
// file, with its name and an ending such as ".npy". The job fails if a file lacks
// some of its blocks. It returns a collection of [Written].
func WriteArrays(s beam.Scope, blocks beam.PCollection, dir, ending string, o Options) beam.PCollection {
	s = s.Scope("kiln.WriteArrays")
	groups, stored := shuffle(s, o, beam.ParDo(s, &packArrayFn{ending}, blocks))
	return beam.ParDo(s, &joinFn{o, storage.Join(dir, "")}, groups, stored)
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
