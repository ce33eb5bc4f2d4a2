package kilnbeam

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/parquetfile"
	"github.com/kiln/kiln/tensor"
)

const parquetMagic = "PAR1"

// idTypes has the types of [IDs].
var idTypes = map[string]parquet.Node{
	"int32": parquet.Int(32), "int64": parquet.Int(64), "uint32": parquet.Uint(32), "uint64": parquet.Uint(64),
	"string": parquet.String(), "uuid": parquet.UUID(), "binary": parquet.Leaf(parquet.ByteArrayType),
}

// idTypeOf returns "" for a column that cannot be ids.
func idTypeOf(l parquetfile.Leaf) string {
	for name, node := range idTypes {
		if l.MaxRepetitionLevel() == 0 && l.Type().Kind() == node.Type().Kind() && l.Type().String() == node.Type().String() {
			return name
		}
	}
	if l.MaxRepetitionLevel() == 0 && l.Plain && l.Text != nil { // signed integers, however they are annotated
		return map[parquet.Kind]string{parquet.Int32: "int32", parquet.Int64: "int64"}[l.Type().Kind()]
	}
	return ""
}

// holdsVectors is false for a map's keys and values, which are stored as lists are, but in no set order.
func holdsVectors(l parquetfile.Leaf) bool {
	path := l.Path()
	inMap := len(path) > 2 && (path[len(path)-2] == "key_value" || path[len(path)-2] == "map")
	return l.MaxRepetitionLevel() == 1 && l.Number != nil && !inMap
}

// parquetFile is read a page at a time, but for the ids of a row group.
type parquetFile struct {
	file        *parquet.File
	values, ids parquetfile.Leaf // ids has no column if there are none
	texts       bool
}

func (r reading) openParquet(in io.ReaderAt, size int64, use func(rowFile) error) error {
	p := parquetFile{texts: r.Texts}
	var leaves []parquetfile.Leaf
	if err := guarded(func() (err error) {
		if p.file, err = parquetfile.Open(in, size); err == nil {
			leaves = parquetfile.Leaves(p.file.Root())
		}
		return err
	}); err != nil {
		return err
	}
	var names, fitting []string
	want := "lists of numbers"
	if r.Texts {
		want = "texts"
	}
	for _, l := range leaves {
		names = append(names, l.Name)
		if l.Name == cmp.Or(r.Options.IDColumn, "id") {
			p.ids = l
		}
		fits := r.Texts && (idTypeOf(l) == "string" || idTypeOf(l) == "binary") || !r.Texts && holdsVectors(l)
		if fits && (l.Name == r.Options.Column || r.Options.Column == "" && l.Column != p.ids.Column) {
			p.values, fitting = l, append(fitting, l.Name)
		}
	}
	switch {
	case len(fitting) > 1:
		return fmt.Errorf("the columns %.200q all hold %s; name one", fitting, want)
	case fitting == nil && r.Options.Column != "":
		return fmt.Errorf("it has no column %q of %s, among %.200q", r.Options.Column, want, names)
	case fitting == nil:
		return fmt.Errorf("it has no column of %s, among %.200q", want, names)
	case p.ids.Column == nil && r.Options.IDColumn != "":
		return fmt.Errorf("it has no column %q, among %.200q", r.Options.IDColumn, names)
	case p.ids.Column != nil && idTypeOf(p.ids) == "":
		return fmt.Errorf("got ids of the type %v in the column %q, want integers, strings, UUIDs or bytes", p.ids.Type(), p.ids.Name)
	}
	return use(p)
}

// guarded runs the library, which panics on some damage.
func guarded(run func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			err = fmt.Errorf("the Parquet file is damaged or cut short: %w", err)
		}
	}()
	return run()
}

// eachValue visits a column's values in a row group, and checks that they make its rows.
func (p parquetFile) eachValue(l parquetfile.Leaf, group int, visit func(parquet.Value)) error {
	var pages parquet.Pages
	if err := guarded(func() error {
		pages = p.file.RowGroups()[group].ColumnChunks()[l.Index()].Pages()
		return parquetfile.CheckPages(p.file, &p.file.Metadata().RowGroups[group].Columns[l.Index()].MetaData)
	}); err != nil {
		return err
	}
	defer pages.Close()
	var page parquet.Page
	var reader parquet.ValueReader
	batch, left := make([]parquet.Value, 1024), p.file.RowGroups()[group].NumRows()
	for started, more := false, left != 0; more; {
		n := 0
		// visit stays outside, since it runs what is fused after the reader.
		if err := guarded(func() (err error) {
			if reader == nil {
				parquet.Release(page)
				if page, err = pages.ReadPage(); errors.Is(err, io.EOF) && left == 0 {
					more = false
					return nil
				} else if err != nil {
					return err
				}
				reader = page.Values()
			}
			if n, err = reader.ReadValues(batch); errors.Is(err, io.EOF) {
				reader, err = nil, nil
			}
			for _, v := range batch[:n] {
				if v.RepetitionLevel() == 0 {
					started, left = true, left-1
				}
			}
			if left < 0 || n > 0 && !started {
				return fmt.Errorf("the column %q does not have the rows of its row group", l.Name)
			}
			return err
		}); err != nil {
			return err
		}
		for _, v := range batch[:n] {
			visit(v)
		}
	}
	return nil
}

// eachList visits the lists of a row group. One that is null is empty, and one that is too long is cut after the limit.
func (p parquetFile) eachList(group int, visit func([]float64)) error {
	var list []float64
	started, null := false, false
	flush := func() {
		if null && len(list) == 1 {
			list = list[:0]
		}
		if started {
			visit(list)
		}
	}
	err := p.eachValue(p.values, group, func(v parquet.Value) {
		if v.RepetitionLevel() == 0 {
			flush()
			list, started = list[:0], true
		}
		number := math.NaN()
		if null = v.IsNull(); !null {
			number = p.values.Number(v)
		}
		if len(list) <= maxColumns {
			list = append(list, number)
		}
	})
	if err == nil {
		flush()
	}
	return err
}

func (p parquetFile) readIDs(group int) (ids [][]byte, err error) {
	if p.ids.Column != nil {
		err = p.eachValue(p.ids, group, func(v parquet.Value) { ids = append(ids, bytes.Clone(v.Bytes())) })
	}
	return ids, err
}

// shape returns what the footer tells of the header.
func (p parquetFile) shape() (h header) {
	if h.Block.DType = tensor.Float64; p.values.Narrow {
		h.Block.DType = tensor.Float32
	}
	if p.ids.Column != nil {
		h.Block.IDs = IDs{Column: p.ids.Name, Type: idTypeOf(p.ids)}
	}
	for _, group := range p.file.RowGroups() {
		h.Block.FileRows += group.NumRows()
		h.Ends = append(h.Ends, h.Block.FileRows)
	}
	return h
}

// header decodes the columns, since only that shows damage, and how long most lists are.
func (p parquetFile) header() (h header, err error) {
	h = p.shape()
	var widths poll[int64]
	for group := range h.Ends {
		if p.texts {
			err = p.eachValue(p.values, group, func(parquet.Value) {})
		} else {
			err = p.eachList(group, func(list []float64) {
				if len(list) > 0 {
					widths.vote(int64(len(list)))
				}
			})
		}
		if err == nil && p.ids.Column != nil {
			err = p.eachValue(p.ids, group, func(parquet.Value) {})
		}
		if err != nil {
			return h, err
		}
	}
	if h.Block.Columns = widths.winner; widths.winner > maxColumns {
		return h, fmt.Errorf("got lists of more than %d numbers", maxColumns)
	}
	return h, nil
}

func (p parquetFile) read(wanted span, emit func(Block)) error {
	now, f := p.shape(), newFiller(wanted, emit)
	if b := now.Block; b.FileRows != f.Block.FileRows || b.DType != f.Block.DType || b.IDs.Type != f.Block.IDs.Type {
		return errChanged
	}
	for group, end := range now.Ends {
		if end <= wanted.Block.Start || end > wanted.End {
			continue
		}
		ids, err := p.readIDs(group)
		if err != nil {
			return err
		}
		takeID := func() {
			if len(ids) > 0 {
				f.block.IDs.Rows, ids = append(f.block.IDs.Rows, ids[0]), ids[1:]
			}
		}
		if p.texts {
			err = p.eachValue(p.values, group, func(v parquet.Value) {
				takeID()
				if v.IsNull() {
					f.addText(0, nil, errors.New("the text is null"))
				} else {
					f.addText(0, v.ByteArray(), nil)
				}
			})
		} else {
			err = p.eachList(group, func(list []float64) {
				takeID()
				f.addList(list)
			})
		}
		if err != nil {
			return err
		}
	}
	return f.finish()
}

func (f *filler) addList(list []float64) {
	b := &f.block
	var cause error
	if len(list) != int(b.Columns) {
		cause, list = fmt.Errorf("got a list of %d numbers, want %d", len(list), b.Columns), slices.Repeat([]float64{math.NaN()}, int(b.Columns))
	}
	width := len(list) * b.DType.Size()
	if b.Data == nil {
		b.Data = mem.Bytes(width * int(min(int64(f.BlockRows), max(f.End-b.Start, 1))))[:0]
	}
	b.Data = slices.Grow(b.Data, width)[:len(b.Data)+width]
	if row := b.Data[len(b.Data)-width:]; b.DType == tensor.Float64 {
		copy(mem.Cast[float64](row), list)
	} else {
		narrow := mem.Cast[float32](row)
		for i, v := range list {
			narrow[i] = float32(v)
		}
	}
	f.endRow(0, cause)
}
