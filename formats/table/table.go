// Package table reads tables of numbers as people save them: CSV, TSV and other delimited
// text, Parquet, Excel's .xlsx, NumPy's .npy and .npz, Matrix Market, and Cell Ranger's folders.
// A file may be gzipped or zipped. The contents decide the format, and the file's name does not.
//
// Delimited text may have any of the separators comma, tab, semicolon, bar and
// spaces; decimal commas and grouped digits; a byte order mark; any line ends;
// titles above the header, or no header; and blank lines. Its first 1,000 rows
// settle which columns hold numbers. A ragged row, or a word among numbers, is an
// error that gives the line and the column. What was inferred is in
// [Table.Notes], and what could be read in two ways is an error.
//
// A line may have 32 MiB and 2^20 cells. A gzipped file that has grown past 1 MiB at
// more than 600 bytes for each of its own is refused.
package table

import (
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"os"
	"runtime"
	"strconv"

	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
)

var (
	// ErrColumn reports a column that [Options] names and the table lacks.
	ErrColumn = errors.New("no such column")
	// ErrAmbiguous reports a number such as 1,234 in a file that does not show its decimal mark.
	ErrAmbiguous = errors.New("the comma could be a decimal mark, or group digits")
	// ErrHeader reports a first line such as 0,1 that is as likely to be a row as the columns' names.
	ErrHeader = errors.New("it could be a header or a row")
	// ErrPart reports that [Options.Part] is needed, or names no part of the file.
	ErrPart = errors.New("want the name of one sheet or array")
)

// Table is the numeric columns of a file as one matrix, and its other columns as text.
type Table struct {
	Rows, Columns int
	// Values is the numbers in row-major order, with NaN for each that is missing.
	// In a sparse table, row i has Values[Offsets[i]:Offsets[i+1]] in the ascending
	// columns that Indices gives, and zeros elsewhere. They are rounded; see [Table.Float64s].
	Values  []float32
	Offsets []int // nil unless the table is sparse
	Indices []int32

	// Names has the name of each numeric column, all different. It is nil if the
	// file names none, and then [Options] knows columns by their numbers, from 1.
	Names []string
	// Text is the columns that are not in Values: words, identifiers, and those
	// that [Options] lists.
	Text []TextColumn
	// Notes says, in short sentences, what the reader inferred or left out.
	Notes []string

	wide    []float64 // the numbers before rounding. While a table is being read, it has only these or Values.
	lines   []int     // of each row, in delimited text that was not transposed
	numbers []int     // of each column in the file, where some were left out
}

// TextColumn is a name, and a cell for each row.
type TextColumn struct {
	Name  string
	Cells []string
}

// Options says how to read a table. Columns are those after any transposition.
// A name that no column has exactly may match one in another letter case.
type Options struct {
	// Text lists columns to keep as text, whatever they hold.
	Text []string
	// Drop lists columns to leave out.
	Drop []string
	// Numbers, if the file has names, lists the only numeric columns, in the order wanted. With
	// an empty list and HasHeader all are text, and the header alone shows the separator.
	Numbers []string
	// Transpose makes rows of the file's columns. Its first text column then gives the names.
	Transpose bool
	// Part names the sheet of a workbook, or the array of a .npz file. The default
	// is the first sheet that has rows of numbers, or the only array that is not a vector.
	Part string
	// AsStored leaves Cell Ranger's matrix as the file has it. Otherwise it has a row for
	// each cell, with or without Transpose, and only the features of gene expression.
	AsStored bool
	// KeepEmptyEnd keeps the rows of empty cells that end the text or the sheet, as rows of missing
	// values. Otherwise they are skipped, since spreadsheets leave them. Any before the end are kept.
	KeepEmptyEnd bool

	// Header and Decimal settle what is otherwise inferred of delimited text.
	Header  Header
	Decimal rune // '.' or ','
}

// Header says whether delimited text starts with the columns' names.
type Header int

// The choices of [Options.Header].
const (
	InferHeader Header = iota
	HasHeader
	NoHeader
)

// beforeTransposing returns the options that apply to the file's own columns.
func (o Options) beforeTransposing() Options {
	if o.Transpose {
		o.Text, o.Drop, o.Numbers = nil, nil, nil
	}
	return o
}

// afterReading returns what is left to do for a reader that took [Options.beforeTransposing].
func (o Options) afterReading() Options {
	if !o.Transpose {
		o.Text, o.Drop = nil, nil
	}
	return o
}

// Read reads the table that r holds. A stream of Parquet, .xlsx or .npz is first read into memory.
func Read(r io.Reader, o Options) (*Table, error) { return read(r, o, "") }

// ReadFile is [Read] on the file at path, or on the matrix in a folder of Cell Ranger's. A Matrix Market
// file that is named matrix.mtx takes its names from any features.tsv (or genes.tsv) and barcodes.tsv beside it.
func ReadFile(path string, o Options) (*Table, error) {
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		path, err = matrixIn(path)
	}
	if err != nil {
		return nil, err
	}
	return input.File(path, func(r io.Reader) (*Table, error) { return read(r, o, path) })
}

func read(r io.Reader, o Options, path string) (*Table, error) {
	if o.Decimal != 0 && o.Decimal != '.' && o.Decimal != ',' {
		return nil, fmt.Errorf("got the decimal mark %q, want a point or a comma", o.Decimal)
	}
	in, kind, err := open(r)
	if err != nil {
		return nil, err
	}
	if o.Part != "" && kind != zipFile {
		return nil, fmt.Errorf("got the sheet or array %s, and the file is neither a workbook nor .npz", quote(o.Part))
	}
	t, err := readKind(in, kind, o, path)
	if err == nil {
		err = t.round()
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func readKind(in io.Reader, kind kind, o Options, path string) (*Table, error) {
	switch kind {
	case npyFile:
		t, err := readArray(in)
		return arranged(t, err, o)
	case marketFile:
		return readMarket(in, o, path)
	case zipFile:
		return readArchive(in, o)
	case parquetFile:
		return readParquet(in, o)
	}
	return readDelimited(in, o)
}

// arranged applies the options to a table that was read without an error.
func arranged(t *Table, err error, o Options) (*Table, error) {
	if err != nil {
		return nil, err
	}
	if o.Transpose {
		t.transpose()
	}
	return t, t.arrange(o)
}

// round sets Values, and refuses an infinity.
func (t *Table) round() error {
	if t.wide != nil {
		t.Values = mem.Uninitialized[float32](len(t.wide))
		inParallel(len(t.Values), valueBlock, func(start, end int) {
			values := t.Values[start:end]
			for i, v := range t.wide[start:end] {
				values[i] = float32(v)
			}
		})
	}
	for at := range t.cells(func(v float32) bool { return v > math.MaxFloat32 || v < -math.MaxFloat32 }) {
		return fmt.Errorf("%s: want a finite number that float32 can hold", t.Place(at.Row, at.Column))
	}
	return nil
}

func inParallel(n, grain int, body func(start, end int)) {
	threads := runtime.GOMAXPROCS(0)
	par.Reserve(threads)
	_ = par.For(nil, threads, n, grain, func(_, start, end int) { body(start, end) })
}

// IsFloat64 reports whether the file's numbers may have more digits than Values holds, as text always may.
func (t *Table) IsFloat64() bool { return t.wide != nil }

// Float64s returns Values before they were rounded, which loses the differences between
// large numbers such as timestamps. It is a view if [Table.IsFloat64], and otherwise a copy.
func (t *Table) Float64s() []float64 {
	if t.wide != nil {
		return t.wide
	}
	wide := make([]float64, len(t.Values))
	for i, v := range t.Values {
		wide[i] = float64(v)
	}
	return wide
}

// Set changes a number, such as one that is missing, in Values and in [Table.Float64s].
func (t *Table) Set(at Cell, v float64) {
	t.Values[at.Index] = float32(v)
	if t.wide != nil {
		t.wide[at.Index] = v
	}
}

// Name returns a numeric column's name, or else its number in the file.
func (t *Table) Name(column int) string {
	switch {
	case t.Names != nil:
		return t.Names[column]
	case t.numbers != nil:
		return strconv.Itoa(t.numbers[column])
	}
	return strconv.Itoa(column + 1)
}

// Place says where a value is, as in `line 5, column "mass"`.
func (t *Table) Place(row, column int) string {
	name := t.Name(column)
	if t.Names != nil {
		name = strconv.Quote(name)
	}
	if t.lines != nil {
		return fmt.Sprintf("line %d, column %s", t.lines[row], name)
	}
	return fmt.Sprintf("row %d, column %s", row+1, name)
}

// Cell is the place of a number in a table.
type Cell struct {
	Row, Column int
	Index       int // in Values
}

// Missing yields the place of each missing value, row by row.
func (t *Table) Missing() iter.Seq[Cell] {
	return t.cells(func(v float32) bool { return math.IsNaN(float64(v)) })
}

// valueBlock is how many values a task takes.
const valueBlock = 1 << 14

// cells returns those that are wanted, which no finite one is.
func (t *Table) cells(wanted func(float32) bool) iter.Seq[Cell] {
	return func(yield func(Cell) bool) {
		finite := make([]bool, len(t.Values)/valueBlock+1)
		inParallel(len(t.Values), valueBlock, func(start, end int) { finite[start/valueBlock] = sumIsFinite(t.Values[start:end]) })
		for i, row := 0, 0; i < len(t.Values); i++ {
			if finite[i/valueBlock] {
				i += valueBlock - 1
				continue
			}
			if !wanted(t.Values[i]) {
				continue
			}
			cell := Cell{i / t.Columns, i % t.Columns, i}
			if t.Offsets != nil {
				for t.Offsets[row+1] <= i {
					row++
				}
				cell.Row, cell.Column = row, int(t.Indices[i])
			}
			if !yield(cell) {
				return
			}
		}
	}
}

// sumIsFinite is false if any of the values is not finite.
func sumIsFinite(values []float32) bool {
	var a, b float32
	for ; len(values) >= 8; values = values[8:] {
		a, b = a+((values[0]+values[1])+(values[2]+values[3])), b+((values[4]+values[5])+(values[6]+values[7]))
	}
	for _, v := range values {
		a += v
	}
	return math.Abs(float64(a+b)) <= math.MaxFloat32
}

// Column returns the text column of a name, matched as in [Options].
func (t *Table) Column(name string) (TextColumn, error) {
	i, err := newFinder(t.textNames(), len(t.Text)).find(name)
	if err != nil {
		return TextColumn{}, err
	}
	return t.Text[i], nil
}

func (t *Table) textNames() []string {
	names := make([]string, len(t.Text))
	for i, c := range t.Text {
		names[i] = c.Name
	}
	return names
}

func (t *Table) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}
