package kilnbeam

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/apache/beam/sdks/v2/go/pkg/beam"

	"github.com/kiln/kiln/beam/internal/storage"
)

func init() { register(readHeaderFn{}, numberRowsFn{}, readBlocks) }

const (
	maxColumns = 1 << 20 // keeps a block of one row within what runners carry
	blockBytes = 16 << 20
)

// ReadArrays reads a collection of [File], in .npy or Parquet format, as a collection
// of [Block]. Of .npy, axes after the first are flattened. Of Parquet, the rows are
// the lists of numbers in [Options.Column], and [Options.IDColumn] goes with them.
//
// A file needs the given number of columns, or if that is 0 the number that most
// files have, and the type of ids that most have. One that differs, or cannot be
// read, is among the [Problems] and takes no row numbers.
//
// Each block of a local file is a task of its own, or each row group if those are larger.
// Beam's other file systems cannot seek, so there a file is one task. To use the rows again after
// a step that waits for them all, as [FitUMAP] does, read them again: the runner would have to store them.
func ReadArrays(s beam.Scope, files beam.PCollection, columns int, o Options) (blocks, problems beam.PCollection) {
	s = s.Scope("kiln.ReadArrays")
	spans, problems := numberRows(s, files, columns, reading{Options: o})
	return beam.ParDo(s, readBlocks, gather(s, o, spans)), problems
}

// numberRows checks the files, and returns a parcel with a [span] for each task.
func numberRows(s beam.Scope, files beam.PCollection, columns int, r reading) (spans, problems beam.PCollection) {
	headers, unread := beam.ParDo2(s, &readHeaderFn{r}, gather(s, r.Options, beam.ParDo(s, packFile, files)))
	spans, misfits := beam.ParDo2(s, &numberRowsFn{r, int64(columns)}, beam.Impulse(s), beam.SideInput{Input: headers})
	return spans, beam.Flatten(s, unread, misfits)
}

// reading is how a job takes its files.
type reading struct {
	Options Options
	Texts   bool // whether a row is a text, and not numbers
	Results int  // the values that are computed for each row, if those may outweigh it
}

// rowFile is an open file in one of the formats. It serves one call.
type rowFile interface {
	// header checks all that could make the file unreadable.
	header() (header, error)
	// read adds the rows of a span to a copy of its block, and emits each that is full, and the last.
	read(wanted span, emit func(Block)) error
}

// header is what a file holds.
type header struct {
	Block Block   // with no rows, and with no columns if it does not show how many
	Ends  []int64 // the rows before which a task may stop, or none if it may stop at any
}

func (r reading) open(ctx context.Context, f File, use func(rowFile) error) error {
	return storage.Read(ctx, f.Path, func(in io.Reader, size int64) error {
		start := make([]byte, len(parquetMagic))
		if local, ok := in.(io.ReaderAt); ok {
			_, _ = local.ReadAt(start, 0) // the format's reader reports any error
		} else {
			buffered := bufio.NewReader(in)
			start, _ = buffered.Peek(len(start))
			in = buffered
		}
		switch {
		case string(start) == parquetMagic:
			return storage.AsFile(in, f.Path, func(local *os.File) error { return r.openParquet(local, size, use) })
		case r.Texts:
			return use(lineFile{in})
		}
		return openNPY(in, size, use)
	})
}

type readHeaderFn struct{ Reading reading }

func (f *readHeaderFn) ProcessElement(ctx context.Context, t task, emit func(header), fail func(Problems)) {
	file := only[File](t)
	var h header
	if err := f.Reading.open(ctx, file, func(rows rowFile) (err error) {
		h, err = rows.header()
		return err
	}); err != nil {
		fail(unreadable(file.Path, err))
		return
	}
	h.Block.File = file
	emit(h)
}

// span is rows of a file for a task to read.
type span struct {
	Reading   reading
	Block     Block // the first, without its rows
	End       int64
	BlockRows int
}

type numberRowsFn struct {
	Reading reading
	Columns int64
}

// poll finds the commonest of some values, and of those the first to become so.
type poll[T comparable] struct {
	votes  map[T]int
	winner T
}

func (p *poll[T]) vote(v T) {
	if p.votes == nil {
		p.votes = map[T]int{}
	}
	if p.votes[v]++; p.votes[v] > p.votes[p.winner] {
		p.winner = v
	}
}

func (f *numberRowsFn) ProcessElement(_ []byte, next func(*header) bool, emit func(parcel), fail func(Problems)) {
	headers := collect(next)
	slices.SortFunc(headers, func(a, b header) int { return cmp.Compare(a.Block.File.Path, b.Block.File.Path) })
	headers = slices.CompactFunc(headers, func(a, b header) bool { return a.Block.File == b.Block.File })
	var widths poll[int64]
	var idTypes poll[string]
	for _, h := range headers {
		if idTypes.vote(h.Block.IDs.Type); h.Block.Columns > 0 {
			widths.vote(h.Block.Columns)
		}
	}
	var fitting []header
	var total int64
	for _, h := range headers {
		switch b, want := &h.Block, cmp.Or(f.Columns, widths.winner, 1); {
		case b.Columns != want && b.Columns > 0:
			fail(unreadable(b.File.Path, fmt.Errorf("got rows of %d columns, want %d", b.Columns, want)))
		case b.IDs.Type != idTypes.winner:
			fail(unreadable(b.File.Path, fmt.Errorf("got %s ids, and most files have %s ids", cmp.Or(b.IDs.Type, "no"), cmp.Or(idTypes.winner, "no"))))
		default:
			b.Columns, b.First, total = want, total, total+b.FileRows
			fitting = append(fitting, h)
		}
	}
	for _, h := range fitting {
		h.Block.Total = total
		f.cut(h, emit)
	}
}

func (f *numberRowsFn) cut(h header, emit func(parcel)) {
	b, size := h.Block, blockTexts
	if !f.Reading.Texts {
		size = min(1<<17, blockBytes/max(int(b.Columns)*b.DType.Size(), 4*f.Reading.Results))
	}
	size = orDefault(f.Reading.Options.BlockRows, size)
	for more := true; more; more = b.Start < b.FileRows {
		end := b.Start + min(int64(size), b.FileRows-b.Start)
		if !storage.IsLocal(b.File.Path) {
			end = b.FileRows
		} else if at, found := slices.BinarySearch(h.Ends, end); !found && at > 0 && h.Ends[at-1] > b.Start {
			end = h.Ends[at-1]
		} else if at < len(h.Ends) {
			end = h.Ends[at]
		}
		emit(pack(span{f.Reading, b, end, size}, "", b.id()))
		b.Start, b.First = end, b.First+end-b.Start
	}
}

var errChanged = errors.New("the file changed while the job ran")

// readBlocks fails the bundle on an error, for the runner to try again: the file was sound before.
func readBlocks(ctx context.Context, t task, emit func(Block)) error {
	wanted := only[span](t)
	if err := wanted.Reading.open(ctx, wanted.Block.File, func(rows rowFile) error { return rows.read(wanted, emit) }); err != nil {
		return fmt.Errorf("kiln: reading %s: %w", wanted.Block.File.Path, err)
	}
	return nil
}

// eachBlock is [readBlocks] for a visit that may fail.
func eachBlock(ctx context.Context, t task, visit func(Block) error) error {
	var failure error
	err := readBlocks(ctx, t, func(b Block) {
		if failure == nil {
			failure = visit(b)
		}
	})
	return cmp.Or(err, failure)
}

// filler makes blocks of a span's rows, which a reader appends to block one at a time.
type filler struct {
	span
	emit  func(Block)
	block Block
	rows  int
	bytes int // of its texts
}

func newFiller(wanted span, emit func(Block)) *filler {
	return &filler{span: wanted, emit: emit, block: wanted.Block}
}

// endRow takes the cause if the row is only a stand-in for one that could not be read.
func (f *filler) endRow(line int64, cause error) {
	if cause != nil {
		f.block.Missing = append(f.block.Missing, Problem{f.block.Start + int64(f.rows), line, cause.Error()})
	}
	if f.rows++; f.rows == f.BlockRows || f.bytes >= blockBytes {
		next := f.Block
		next.Start, next.First = f.block.Start+int64(f.rows), f.block.First+int64(f.rows)
		f.emit(f.block)
		f.block, f.rows, f.bytes = next, 0, 0
	}
}

func (f *filler) finish() error {
	if f.block.Start+int64(f.rows) != f.End {
		return errChanged
	}
	if f.rows > 0 || f.End == 0 {
		f.emit(f.block)
	}
	return nil
}
