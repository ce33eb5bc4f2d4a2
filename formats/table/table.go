// Package table reads tables of numbers as people save them: CSV, TSV and other
// delimited text, .npy arrays and Matrix Market files, each also gzipped. The
// contents decide the format, and the file's name does not.
//
// Delimited text may have any of the separators comma, tab, semicolon, bar and
// spaces; decimal commas and grouped digits; a byte order mark; any line ends;
// titles above the header, or no header; and blank rows. Its first 1,000 rows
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
	"strconv"

	"github.com/kiln/kiln/formats/internal/input"
)

var (
	// ErrColumn reports a column that [Options] names and the table lacks.
	ErrColumn = errors.New("no such column")
	// ErrAmbiguous reports a number such as 1,234 in a file that does not show its decimal mark.
	ErrAmbiguous = errors.New("the comma could be a decimal mark, or group digits")
)

// Table is the numeric columns of a file as one matrix, and its other columns as text.
type Table struct {
	Rows, Columns int
	// Values is the numbers in row-major order, with NaN for each that is missing.
	// In a sparse table, row i has Values[Offsets[i]:Offsets[i+1]] in the ascending
	// columns that Indices gives, and zeros elsewhere.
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

	lines   []int // of each row, in delimited text that was not transposed
	numbers []int // of each column in the file, where some were left out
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
	// Numbers, if the file has names, lists the only numeric columns, in the order wanted.
	Numbers []string
	// Transpose makes rows of the file's columns. Its first text column then gives the names.
	Transpose bool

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

// Read reads the table that r holds.
func Read(r io.Reader, o Options) (*Table, error) { return read(r, o, nil) }

// ReadFile is [Read] on the file at path. A Matrix Market file that is named
// matrix.mtx takes its names from any features.tsv (or genes.tsv) and barcodes.tsv
// beside it, as Cell Ranger writes them.
func ReadFile(path string, o Options) (*Table, error) {
	return input.File(path, func(r io.Reader) (*Table, error) {
		return read(r, o, func(t *Table) error { return t.nameFromCellRanger(path) })
	})
}

func read(r io.Reader, o Options, nameMatrix func(*Table) error) (*Table, error) {
	if o.Decimal != 0 && o.Decimal != '.' && o.Decimal != ',' {
		return nil, fmt.Errorf("got the decimal mark %q, want a point or a comma", o.Decimal)
	}
	in, kind, err := open(r)
	if err != nil {
		return nil, err
	}
	var t *Table
	switch {
	case kind == npyFile:
		t, err = readArray(in)
	case kind == marketFile:
		if t, err = readMarket(in); err == nil && nameMatrix != nil {
			err = nameMatrix(t)
		}
	case o.Transpose:
		t, err = readDelimited(in, Options{Header: o.Header, Decimal: o.Decimal})
	default:
		if t, err = readDelimited(in, o); err != nil {
			return nil, err
		}
		return t, t.arrange(Options{Numbers: o.Numbers})
	}
	if err != nil {
		return nil, err
	}
	if o.Transpose {
		t.transpose()
	}
	if err := t.arrange(o); err != nil {
		return nil, err
	}
	return t, nil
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
	return func(yield func(Cell) bool) {
		row := 0
		for i, v := range t.Values {
			if !isNaN(v) {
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

// Column returns the text column of a name, matched as in [Options].
func (t *Table) Column(name string) (TextColumn, error) {
	names := make([]string, len(t.Text))
	for i, c := range t.Text {
		names[i] = c.Name
	}
	i, err := newFinder(names, len(names)).find(name)
	if err != nil {
		return TextColumn{}, err
	}
	return t.Text[i], nil
}

func (t *Table) note(format string, args ...any) {
	t.Notes = append(t.Notes, fmt.Sprintf(format, args...))
}

var missing = float32(math.NaN())

func isNaN(v float32) bool { return math.IsNaN(float64(v)) }
