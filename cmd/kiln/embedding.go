package main

import (
	"encoding/csv"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln/kiln/cmd/kiln/internal/viewer"
	"github.com/kiln/kiln/formats/npy"
	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/internal/atomicfile"
	"github.com/kiln/kiln/knn"
	"github.com/kiln/kiln/tensor"
	"github.com/kiln/kiln/umap"
)

// embeddingFlags says where positions go, and what labels them.
type embeddingFlags struct {
	Output       []string `short:"o" required:"" sep:"none" placeholder:"OUT.{csv,npy,png,html}" help:"Positions, a picture or a page to explore. May be repeated."`
	Label        string   `xor:"label" placeholder:"COLUMN" help:"A column that colours the map, and is no feature."`
	Labels       string   `xor:"label" placeholder:"FILE" help:"The same from a file: a .npy vector, or a label on each line."`
	Show         []string `sep:"none" placeholder:"COLUMN" help:"Put a column in the page, to read, find and colour by. It otherwise has only the label and categories. May be repeated."`
	ShowFeatures bool     `help:"Put every feature in the page."`
}

var embeddingWriters = map[string]func(io.Writer, viewer.Map) error{
	".csv": writePositionsCSV, ".html": viewer.WriteMap, ".png": viewer.WritePNG,
	".npy": func(w io.Writer, m viewer.Map) error {
		return npy.Write(w, tensor.ArrayOf(m.Positions, len(m.Positions)/len(m.Axes), len(m.Axes)))
	},
}

func (f embeddingFlags) checkOutputs(others []string, inputs ...string) error {
	for _, path := range f.Output {
		if embeddingWriters[strings.ToLower(filepath.Ext(path))] == nil {
			return fmt.Errorf("-o: got %s, want a name that ends in .csv, .npy, .png or .html", path)
		}
	}
	return checkOutputs(append(others, f.Output...), append(inputs, f.Labels)...)
}

// labelsOf returns the labels of a table's rows, or nil.
func (f embeddingFlags) labelsOf(d *dataset) (*table.TextColumn, error) {
	if f.Label != "" {
		column, err := d.Column(f.Label)
		return &column, err
	}
	if f.Labels == "" {
		return nil, nil
	}
	column := &table.TextColumn{Name: "label"}
	if strings.Contains(strings.ToLower(filepath.Base(f.Labels)), ".npy") {
		t, err := table.ReadFile(f.Labels, table.Options{Text: []string{"1"}})
		if err != nil {
			return nil, err
		}
		if columns := len(t.Text) + t.Columns; columns != 1 {
			return nil, fmt.Errorf("%s: got %d columns, want one of labels", f.Labels, columns)
		}
		column.Cells = t.Text[0].Cells
	} else {
		text, err := os.ReadFile(f.Labels)
		if err == nil {
			text, err = io.ReadAll(asUTF8(text))
		}
		if err != nil {
			return nil, err
		}
		column.Cells = labelLines(string(text), d.Rows)
	}
	if len(column.Cells) != d.Rows {
		return nil, fmt.Errorf("%s: got %s for %s", f.Labels, plural(len(column.Cells), "label"), plural(d.Rows, "row"))
	}
	return column, nil
}

// labelLines returns a label for each line. A blank line is an empty label, unless
// that would make more labels than rows.
func labelLines(text string, rows int) (labels []string) {
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)) {
		labels = append(labels, strings.TrimSpace(line))
	}
	if filled := slices.DeleteFunc(slices.Clone(labels), func(label string) bool { return label == "" }); len(filled) == rows {
		return filled
	}
	for len(labels) > rows && labels[len(labels)-1] == "" {
		labels = labels[:len(labels)-1]
	}
	return labels
}

// embedding is the positions of a dataset's complete rows.
type embedding struct {
	source, method string
	dataset        *dataset
	columns        describing
	positions      []float32
	axes           int
	decimal        rune
	caveats        []string       // besides those of the dataset
	neighbors      *knn.Neighbors // or nil
}

// The page of a map with up to so many rows holds so many of each one's neighbours.
const (
	mostRowsWithNeighbors = 250_000
	shownNeighbors        = 6
)

// nearestRows returns the neighbours for a page, as rows of the table, or nil.
func (e embedding) nearestRows() (rows []int32) {
	if e.neighbors == nil || e.neighbors.K == 0 || e.dataset.Rows > mostRowsWithNeighbors {
		return nil
	}
	k := min(e.neighbors.K, shownNeighbors)
	for list := range slices.Chunk(e.neighbors.Indices, e.neighbors.K) {
		for _, i := range list[:k] {
			rows = append(rows, e.dataset.kept[i])
		}
	}
	return lineUp(e.dataset, rows, k, -1)
}

// reading returns the flags for reading a table, and the columns to keep as text. One that is dropped and also shown is among those.
func (f embeddingFlags) reading(flags tableFlags) (_ tableFlags, text []string) {
	text = nonEmpty(f.Label)
	flags.Drop = slices.DeleteFunc(slices.Clone(flags.Drop), func(name string) bool {
		isShown := slices.ContainsFunc(f.Show, func(shown string) bool { return strings.EqualFold(shown, name) })
		if isShown && !slices.Contains(text, name) {
			text = append(text, name)
		}
		return isShown
	})
	return flags, text
}

func (f embeddingFlags) files(e embedding) (files []atomicfile.File) {
	d, name := e.dataset, filepath.Base(e.source)
	if e.source == standardInput {
		name = "standard input"
	}
	m := viewer.Map{
		Title: "UMAP of " + name, Notes: []string{plural(len(d.kept), "row") + " of " + plural(d.Columns, "feature"), e.method},
		Positions: lineUp(d, e.positions, e.axes, float32(math.NaN())), Columns: e.columns.shown, Labelled: e.columns.labelled || e.columns.clusters != "",
		Clusters: e.columns.clusters, Decimal: e.decimal, Neighbors: e.nearestRows(), Caveats: slices.Concat(d.caveats(), e.caveats),
	}
	for axis := range e.axes {
		m.Axes = append(m.Axes, fmt.Sprint("umap", axis+1))
	}
	for _, path := range f.Output {
		ending, m := strings.ToLower(filepath.Ext(path)), m
		if ending == ".csv" {
			m.Columns = e.columns.all
		}
		files = append(files, atomicfile.File{Path: path, Write: func(w io.Writer) error { return embeddingWriters[ending](w, m) }})
	}
	return files
}

// writeWithModel writes some files and, if it has a path, a model: all of them, or none.
func writeWithModel(files []atomicfile.File, model *umap.Model, path string) error {
	if path != "" {
		files = append(files, atomicfile.File{Path: path, Write: func(w io.Writer) error { return model.Write(w, umap.FormatOf(path)) }})
	}
	return atomicfile.WriteAll(files...)
}

var (
	formulaStart = regexp.MustCompile(`^[=+\-@\t\r]`)
	plainNumber  = regexp.MustCompile(`^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?$`)
)

// asText keeps a spreadsheet from taking a cell for a formula.
func asText(cell string) string {
	if formulaStart.MatchString(cell) && !plainNumber.MatchString(cell) {
		return "'" + cell
	}
	return cell
}

// writePositionsCSV writes the coordinates and then the text of each row. Those that were left out have NA.
func writePositionsCSV(w io.Writer, m viewer.Map) error {
	out, cells := csv.NewWriter(w), slices.Clone(m.Axes)
	for _, c := range m.Columns {
		cells = append(cells, asText(c.Name))
	}
	err := out.Write(cells)
	for row := 0; row*len(m.Axes) < len(m.Positions) && err == nil; row++ {
		for axis, v := range m.Positions[row*len(m.Axes):][:len(m.Axes)] {
			if cells[axis] = "NA"; !math.IsNaN(float64(v)) {
				cells[axis] = strconv.FormatFloat(float64(v), 'g', -1, 32)
			}
		}
		for i, c := range m.Columns {
			cells[len(m.Axes)+i] = asText(c.Cells[row])
		}
		err = out.Write(cells)
	}
	out.Flush()
	return out.Error()
}
