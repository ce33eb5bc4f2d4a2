package main

import (
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln/kiln/formats/table"
	"github.com/kiln/kiln/umap"
)

// A page is made to be passed on. So of a table's text it holds only the categories and
// what a flag names, and the command says what each file holds.

var (
	wordStart    = regexp.MustCompile(`(\p{Ll})(\p{Lu})`)
	personalName = regexp.MustCompile(`(?i)(^|\PL)(id|uid|uuid|guid|key|token|(first|last|full|sur|nick|user)?name|e-?mail|phone|mobile|address|street|zip|postcode|` +
		`ssn|mrn|iban|account|dob|birth(day|date)?|patient|subject|participant|donor|customer|client|user|person|employee|student|author|owner|barcode|` +
		`note|comment|remark|description|message|text)s?($|\PL)`)
	personalValue = regexp.MustCompile(`@|://|\d{5}`)
)

// isCategory reports whether a column is a few short values that each describe several rows, under a name that suggests no person.
func isCategory(c table.TextColumn) bool {
	const mostValues, fewestRows, mostWords, mostBytes = 40, 3, 5, 48
	counts := map[string]int{}
	for _, cell := range c.Cells {
		counts[cell]++
		if len(counts) > mostValues {
			return false
		}
	}
	for value, rows := range counts {
		if rows < fewestRows && value != "" && value != "NA" || len(value) > mostBytes || len(strings.Fields(value)) > mostWords || personalValue.MatchString(value) {
			return false
		}
	}
	return len(counts) > 1 && !personalName.MatchString(wordStart.ReplaceAllString(c.Name, "$1 $2"))
}

// describing is the columns that describe a map's rows. Any label is the first of each list.
type describing struct {
	labelled bool
	clusters string             // the name of the column of clusters, if there is one
	all      []table.TextColumn // which a CSV file gets
	shown    []table.TextColumn // which a page or a picture gets
}

const mostShownFeatures = 256

func (f embeddingFlags) describing(d *dataset) (describing, error) {
	labels, err := f.labelsOf(d)
	if err != nil {
		return describing{}, err
	}
	c := describing{labelled: labels != nil}
	if c.labelled {
		c.all, c.shown = []table.TextColumn{*labels}, []table.TextColumn{*labels}
	}
	named, show := map[string]bool{}, f.Show
	if f.ShowFeatures {
		if d.Columns > mostShownFeatures {
			return c, fmt.Errorf("--show-features: got %d, want up to %d; name some with --show", d.Columns, mostShownFeatures)
		}
		show = slices.Concat(slices.DeleteFunc(d.features(), func(name string) bool { return slices.Contains(show, name) }), show)
	}
	for _, name := range show {
		column, err := d.Column(name)
		if feature := slices.Index(d.features(), name); err != nil && feature >= 0 {
			c.shown, err = append(c.shown, d.featureText(feature)), nil
		}
		if err != nil {
			return c, fmt.Errorf("--show: %w", err)
		}
		named[column.Name] = true
	}
	var others []table.TextColumn
	for _, column := range d.Text {
		if f.Label != "" && column.Name == labels.Name {
			continue
		}
		c.all = append(c.all, column)
		if named[column.Name] || isCategory(column) {
			others = append(others, column)
		}
	}
	c.shown = append(c.shown, others...)
	return c, nil
}

// featureText returns a feature as text, with no value for the rows that were left out.
func (d *dataset) featureText(feature int) table.TextColumn {
	c := table.TextColumn{Name: d.Name(feature), Cells: make([]string, d.Rows)}
	for i, row := range d.kept {
		indices, values := d.matrix.Entries(i)
		at, stored := feature, true
		if d.matrix.IsSparse() {
			at, stored = slices.BinarySearch(indices, int32(feature))
		}
		switch {
		case !stored:
			c.Cells[row] = "0"
		case d.matrix.IsFloat64():
			c.Cells[row] = strconv.FormatFloat(d.matrix.Entries64(i)[at], 'f', -1, 64)
		default:
			c.Cells[row] = strconv.FormatFloat(float64(values[at]), 'f', -1, 32)
		}
	}
	return c
}

// holding is what a file tells of the table, besides where its rows lie.
type holding struct {
	File    string   `json:"file"`
	Columns []string `json:"columns"`
	Rows    bool     `json:"rows"` // whether it has the features' values
	text    string
}

// holdings lists the outputs that hold more than positions.
func (c describing) holdings(paths []string, withNeighbors bool) []holding {
	all, shown := columnNames(c.all), columnNames(c.shown)
	withheld := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(shown, name) })
	list := []holding{}
	for _, path := range paths {
		switch strings.ToLower(filepath.Ext(path)) {
		case ".html":
			text := "the table's file name, the notes above, and each row's number" + map[bool]string{true: ", nearest rows"}[withNeighbors] + " and position" + andColumns(shown)
			if len(withheld) > 0 {
				text += "; not " + someNames(withheld, len(withheld)) + ", which --show adds"
			}
			list = append(list, holding{File: path, Columns: shown, text: text})
		case ".csv":
			list = append(list, holding{File: path, Columns: all, text: "each row's position" + andColumns(all)})
		}
	}
	return list
}

// andColumns lists every name, however many there are.
func andColumns(names []string) string {
	if len(names) == 0 {
		return ""
	}
	return ", with " + oneLine(strings.Join(names, ", "))
}

func modelHolding(path string, model *umap.Model, d *dataset) holding {
	h := holding{File: path, Columns: d.features(), Rows: !model.IsParametric()}
	h.text = fmt.Sprintf("the values of %s in all %s, their positions and neighbours, and no text column", plural(d.Columns, "feature"), plural(len(d.kept), "row"))
	if model.IsParametric() {
		h.text = fmt.Sprintf("a network, and the names, means and deviations of %s, and no row", plural(d.Columns, "feature"))
	}
	return h
}

func writeHoldings(w io.Writer, list []holding) {
	for _, h := range list {
		fmt.Fprintf(w, "%s holds %s\n", h.File, h.text)
	}
}
