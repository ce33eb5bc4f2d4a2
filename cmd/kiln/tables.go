package main

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/internal/fault"
	"github.com/kiln/kiln/knn"
)

// tableFlags says how to read a table.
type tableFlags struct {
	Drop      []string `sep:"none" placeholder:"COLUMN" help:"Leave a column out. Columns with no names go by their numbers, from 1."`
	Missing   string   `enum:"error,drop,mean" default:"error" placeholder:"error|drop|mean" help:"Refuse missing values, leave their rows out, or fill in their columns' means."`
	Transpose bool     `help:"The file's columns are the rows, as in a matrix of genes by cells."`
	Header    *bool    `negatable:"" help:"Whether the text starts with the columns' names (default: inferred)."`
	Decimal   string   `enum:",point,comma" default:"" placeholder:"point|comma" help:"The decimal mark (default: inferred)."`
	Sheet     string   `xor:"part" placeholder:"NAME" help:"The sheet of a workbook (default: the first that has rows of numbers)."`
	Array     string   `xor:"part" placeholder:"NAME" help:"The array of a .npz file (default: the only one that is not a vector)."`
	AsStored  bool     `help:"Leave Cell Ranger's matrix as the file has it: a row for each feature, of every kind."`
}

// standardInput is the name of a table that is read from there.
const standardInput = "-"

func (f tableFlags) options() table.Options {
	o := table.Options{
		Drop: f.Drop, Transpose: f.Transpose, Decimal: map[string]rune{"point": '.', "comma": ','}[f.Decimal],
		Part: f.Sheet + f.Array, AsStored: f.AsStored, KeepEmptyEnd: f.Missing == "drop",
	}
	if f.Header != nil {
		o.Header = map[bool]table.Header{true: table.HasHeader, false: table.NoHeader}[*f.Header]
	}
	return o
}

// dataset is a table with no missing values left.
type dataset struct {
	*table.Table
	matrix *knn.Matrix
	kept   []int32 // the table's row for each of the matrix's
	filled int
}

// complete deals with a table's missing values. means, if it is not nil, is what fills them.
func (f tableFlags) complete(path string, t *table.Table, means []float64) (*dataset, error) {
	if t.Columns == 0 {
		return nil, fmt.Errorf("%s: no column of numbers is left; the text columns are %s", path, someNames(columnNames(t.Text), len(t.Text)))
	}
	d := &dataset{Table: t}
	if means == nil && f.Missing == "mean" {
		means = presentMeans(t)
	}
	incomplete := make([]bool, t.Rows)
	for at := range t.Missing() {
		switch {
		case f.Missing == "error":
			return nil, fmt.Errorf("%s: %s has no value; give --missing drop or --missing mean, or --drop the column", path, t.Place(at.Row, at.Column))
		case f.Missing == "drop":
			t.Set(at, 0)
			incomplete[at.Row] = true
		case math.IsNaN(means[at.Column]):
			return nil, fmt.Errorf("%s: column %s has no values to take a mean of; --drop it", path, t.Name(at.Column))
		default:
			t.Set(at, means[at.Column])
			d.filled++
		}
	}
	var err error
	d.matrix, err = matrixOf(t)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for row, drop := range incomplete {
		if !drop {
			d.kept = append(d.kept, int32(row))
		}
	}
	if len(d.kept) < t.Rows {
		d.matrix = d.matrix.Select(d.kept)
	}
	return d, nil
}

func matrixOf(t *table.Table) (*knn.Matrix, error) {
	switch {
	case t.Offsets != nil:
		return knn.CSR64(t.Offsets, t.Indices, t.Float64s(), t.Columns)
	case t.IsFloat64():
		return knn.Dense64(t.Float64s(), t.Columns)
	}
	return knn.Dense(t.Values, t.Columns)
}

// load reads a table that must have rows, with some columns as text.
func (f tableFlags) load(path string, text ...string) (*dataset, error) {
	o := f.options()
	o.Text = text
	t, err := readTable(path, o)
	if err != nil {
		return nil, err
	}
	d, err := f.complete(path, t, nil)
	switch {
	case err != nil:
		return nil, err
	case t.Rows == 0:
		return nil, fmt.Errorf("%s: the table has no rows", path)
	case len(d.kept) == 0:
		return nil, fmt.Errorf("%s: every row has a missing value; give --missing mean, or --drop a column", path)
	}
	return d, nil
}

// readTable adds the flag that would help to an error.
func readTable(path string, o table.Options) (t *table.Table, err error) {
	if path == standardInput {
		t, err = table.Read(os.Stdin, o)
		err = fault.About("standard input", err)
	} else {
		t, err = table.ReadFile(path, o)
	}
	for cause, flags := range map[error]string{
		table.ErrAmbiguous: "--decimal point or --decimal comma", table.ErrHeader: "--header or --no-header", table.ErrPart: "it with --sheet or --array",
	} {
		if errors.Is(err, cause) {
			return nil, fmt.Errorf("%w; give %s", err, flags)
		}
	}
	return t, err
}

// presentMeans returns the mean of the values that each column has.
func presentMeans(t *table.Table) []float64 {
	sums, counts := make([]float64, t.Columns), slices.Repeat([]float64{float64(t.Rows)}, t.Columns)
	for i, v := range t.Float64s() {
		column := i % t.Columns
		if t.Offsets != nil {
			column = int(t.Indices[i])
		}
		if math.IsNaN(v) {
			counts[column]--
		} else {
			sums[column] += v
		}
	}
	for column := range sums {
		sums[column] /= counts[column]
	}
	return sums
}

// lineUp returns a row of values for each of the table's, with a filler for those that were left out.
func lineUp[T any](d *dataset, values []T, width int, filler T) []T {
	if len(d.kept) == d.Rows {
		return values
	}
	all := slices.Repeat([]T{filler}, d.Rows*width)
	for i, row := range d.kept {
		copy(all[int(row)*width:], values[i*width:(i+1)*width])
	}
	return all
}

func columnNames(columns []table.TextColumn) []string {
	names := make([]string, len(columns))
	for i, c := range columns {
		names[i] = c.Name
	}
	return names
}

func (d *dataset) features() []string {
	names := make([]string, d.Columns)
	for i := range names {
		names[i] = d.Name(i)
	}
	return names
}

// someNames lists the first of count names, on one line.
func someNames(names []string, count int) string {
	const most = 12
	if count == 0 {
		return "none"
	}
	list := strings.Join(names[:min(len(names), most)], ", ")
	if count > most {
		list += fmt.Sprintf(" and %d more", count-most)
	}
	return oneLine(list)
}

func oneLine(text string) string { return strings.Map(func(r rune) rune { return max(r, ' ') }, text) }

// caveats returns what a page says of the table. It leaves out the title that a note quotes, which may name a person.
func (d *dataset) caveats() []string {
	caveats := slices.Clone(d.Notes)
	for i, note := range caveats {
		if above, _, quotes := strings.Cut(note, " the table, from "); quotes {
			caveats[i] = above + " the table"
		}
	}
	if dropped := d.Rows - len(d.kept); dropped > 0 {
		caveats = append(caveats, fmt.Sprintf("left out %s with missing values", plural(dropped, "row")))
	}
	if d.filled > 0 {
		caveats = append(caveats, fmt.Sprintf("filled %s with the column's mean", plural(d.filled, "missing value")))
	}
	return caveats
}

// report adds to a command's report which columns were used, and what became of missing values.
func (d *dataset) report(e *environment, report map[string]any, text func(io.Writer)) error {
	var lines strings.Builder
	say := func(format string, args ...any) { fmt.Fprintf(&lines, format+"\n", args...) }
	used := d.features()
	say("read %s of %s: %s", plural(d.Rows, "row"), plural(d.Columns, "feature"), someNames(used, d.Columns))
	if len(d.Text) > 0 {
		say("not features: %s", someNames(columnNames(d.Text), len(d.Text)))
	}
	for _, note := range d.Notes {
		say("%s", note)
	}
	switch dropped := d.Rows - len(d.kept); {
	case dropped > 0:
		say("left out %s with missing values; the output has a gap for each", plural(dropped, "row"))
	case d.filled > 0:
		say("filled %s with the column's mean", plural(d.filled, "missing value"))
	default:
		say("no values are missing")
	}
	report["rows"], report["columns"], report["features"], report["text_columns"] = d.Rows, d.Columns, used, columnNames(d.Text)
	report["dropped_rows"], report["filled_values"], report["notes"] = d.Rows-len(d.kept), d.filled, append([]string{}, d.Notes...)
	return e.report(report, func(w io.Writer) {
		fmt.Fprint(w, lines.String())
		text(w)
	})
}
