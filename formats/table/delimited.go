package table

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"

	"github.com/kiln/kiln/formats/internal/input"
)

// sampleRows is how many rows settle what each column holds.
const sampleRows = 1000

// role is what becomes of a column of delimited text.
type role int

const (
	undecided role = iota // missing throughout the sample, so kept as text until the end
	numeric
	text
	dropped
)

// delimited gathers the rows of delimited text.
type delimited struct {
	numbers
	names  []string // the numbers from 1, where there is no header
	named  bool
	roles  []role
	cells  [][]string // of the columns that are kept as text
	blocks [][]float32
	lines  []int
	width  int // numeric and undecided columns
	legacy bool
	last   []string // the text cells of the last row
	budget input.Budget
}

func readDelimited(r io.Reader, o Options) (*Table, error) {
	in := bufio.NewReaderSize(r, 1<<20)
	separator, err := findSeparator(in)
	if err != nil {
		return nil, err
	}
	source := newRecords(in, separator)
	sample, err := source.sample(sampleRows)
	if err != nil {
		return nil, err
	}
	if len(sample) == 0 {
		return nil, input.ErrEmpty
	}
	l := findLayout(sample, separator, o)
	t, d := &Table{}, &delimited{numbers: numbers{o.Decimal}}
	if err := d.assignRoles(l, o, t); err != nil {
		return nil, err
	}
	d.findMark(l.rows)
	for _, r := range l.rows {
		if err := d.add(r); err != nil {
			return nil, err
		}
	}
	for {
		r, err := source.next()
		if errors.Is(err, io.EOF) {
			return t, d.finish(t)
		}
		if err == nil {
			err = d.add(r)
		}
		if err != nil {
			return nil, err
		}
	}
}

func (d *delimited) assignRoles(l layout, o Options, t *Table) error {
	if len(l.titles) > 0 {
		t.note("skipped what is above the table, from %s on line %d to line %d", quote(d.decode(l.titles[0].cells[0])), l.titles[0].line, l.titles[len(l.titles)-1].line)
	}
	d.named, d.names = l.names != nil, make([]string, l.width)
	d.roles, d.cells = make([]role, l.width), make([][]string, l.width)
	if !d.named && o.Header == InferHeader && len(l.rows) > 0 {
		t.note("found no header: line %d is a row, and columns go by their numbers", l.rows[0].line)
	}
	for i, found := range tallyColumns(l.rows, l.width) {
		if d.named {
			d.names[i] = d.decode(l.names[i])
		}
		switch {
		case found.numeric() && (!d.named || !isIdentifier(d.names[i], l.rows, i)), found[number] == 0 && hasUnits(l.rows, i):
			d.roles[i] = numeric
		case found[number]+found[word] > 0:
			d.roles[i] = text
		}
		if d.names[i] == "" {
			d.names[i] = strconv.Itoa(i + 1)
			if d.named && i == 0 && d.roles[i] == text {
				d.names[i] = rowNames
			}
		}
	}
	distinguish(d.names)

	columns := newFinder(d.names, l.width)
	if o.Numbers != nil && d.named {
		wanted, err := columns.findAll(o.Numbers)
		if err != nil {
			return err
		}
		d.roles = slices.Repeat([]role{text}, l.width)
		for _, i := range wanted {
			d.roles[i] = numeric
		}
	}
	for r, names := range [][]string{text: o.Text, dropped: o.Drop} {
		listed, err := columns.findAll(names)
		if err != nil {
			return err
		}
		for _, i := range listed {
			d.roles[i] = role(r)
		}
	}
	for _, r := range d.roles {
		if r == numeric || r == undecided {
			d.width++
		}
	}
	return nil
}

// findMark takes the decimal mark that most of the sample's cells call for.
func (d *delimited) findMark(rows []record) {
	votes := map[rune]int{}
	for _, r := range rows {
		for i, cell := range r.cells[:min(len(r.cells), len(d.roles))] {
			if d.roles[i] == numeric {
				votes[markOf(cell)]++
			}
		}
	}
	switch {
	case d.mark != 0:
	case votes[','] > votes['.']:
		d.mark = ','
	case votes['.'] > 0:
		d.mark = '.'
	}
}

// decode returns a copy of a cell. One that is not UTF-8 is taken for Windows-1252.
func (d *delimited) decode(cell string) string {
	if utf8.ValidString(cell) {
		return strings.Clone(cell)
	}
	d.legacy = true
	decoded, _ := charmap.Windows1252.NewDecoder().String(cell) // every byte has a meaning
	return decoded
}

func (d *delimited) place(line, column int) string {
	if d.named {
		return fmt.Sprintf("line %d, column %d (%s)", line, column+1, quote(d.names[column]))
	}
	return fmt.Sprintf("line %d, column %d", line, column+1)
}

func (d *delimited) add(r record) error {
	want := len(d.roles)
	if got := len(r.cells); got < want || slices.ContainsFunc(r.cells[want:], func(cell string) bool { return cell != "" }) {
		return fmt.Errorf("line %d, column %d: the row has %d cells, and the table %d columns", r.line, min(got, want)+1, got, want)
	}
	// Blocks of a fixed size spare the copies of one growing slice.
	const blockValues = 1 << 18
	if n := len(d.blocks); n == 0 || len(d.blocks[n-1]) >= blockValues {
		d.blocks = append(d.blocks, make([]float32, 0, min(n, 1)*(blockValues+d.width)))
	}
	block, textBytes := d.blocks[len(d.blocks)-1], 0
	d.last = d.last[:0]
	for i, role := range d.roles {
		switch cell := r.cells[i]; role {
		case numeric:
			v, err := d.parse(cell)
			if err != nil {
				return fmt.Errorf("%s: %w", d.place(r.line, i), err)
			}
			block = append(block, v)
		case undecided:
			block = append(block, missing)
			fallthrough
		case text:
			kept := d.cells[i]
			if n := len(kept); n > 0 && kept[n-1] == cell {
				cell = kept[n-1]
			} else {
				cell, textBytes = d.decode(cell), textBytes+len(cell)
			}
			d.cells[i], d.last = append(kept, cell), append(d.last, cell)
		case dropped:
		}
	}
	d.blocks[len(d.blocks)-1], d.lines = block, append(d.lines, r.line)
	// Values are held twice at the end, and the earlier copies of slices that grow linger.
	return d.budget.Spend(int64(2*4*d.width + 3*(8+16*len(d.last)) + textBytes))
}

func (d *delimited) finish(t *Table) error {
	t.Rows, t.Columns, t.lines, t.Values = len(d.lines), d.width, d.lines, slices.Concat(d.blocks...)
	d.blocks = nil
	if err := d.refuseTotals(); err != nil {
		return err
	}
	var kept []int
	var empty []string
	column := 0
	for i, r := range d.roles {
		if r == undecided {
			var err error
			if r, err = d.decide(t, i, column); err != nil {
				return err
			}
			if r == dropped && d.names[i] != strconv.Itoa(i+1) {
				empty = append(empty, d.names[i])
			}
		}
		if r == text {
			t.Text = append(t.Text, TextColumn{d.names[i], d.cells[i]})
		}
		if r == numeric {
			kept = append(kept, column)
		}
		if d.roles[i] == numeric || d.roles[i] == undecided {
			if column++; d.named {
				t.Names = append(t.Names, d.names[i])
			} else {
				t.numbers = append(t.numbers, i+1)
			}
		}
	}
	t.keep(kept)
	if len(empty) > 0 {
		t.note("left out columns with no values: %s", list(empty))
	}
	if d.mark == ',' {
		t.note("read commas as decimal marks")
	}
	if d.legacy {
		t.note("read text that is not UTF-8 as Windows-1252")
	}
	return nil
}

// decide settles a column that the sample left open, and fills in any numbers.
func (d *delimited) decide(t *Table, i, column int) (role, error) {
	var found tally
	for _, cell := range d.cells[i] {
		found[kindOf(cell)]++
	}
	switch {
	case t.Rows > 0 && found[blank] == t.Rows:
		return dropped, nil
	case found[word] > found[number]:
		return text, nil
	}
	for row, cell := range d.cells[i] {
		var err error
		if t.Values[row*t.Columns+column], err = d.parse(cell); err != nil {
			return 0, fmt.Errorf("%s: %w", d.place(d.lines[row], i), err)
		}
	}
	return numeric, nil
}

// refuseTotals keeps a spreadsheet's last row of sums from passing for data.
func (d *delimited) refuseTotals() error {
	if len(d.last) == 0 || len(d.lines) < 2 {
		return nil
	}
	first := d.cells[slices.IndexFunc(d.cells, func(cells []string) bool { return cells != nil })]
	name := strings.ToLower(strings.TrimSuffix(d.last[0], ":"))
	if slices.Contains([]string{"total", "totals", "grand total"}, name) && slices.Index(first, d.last[0]) == len(first)-1 {
		return fmt.Errorf("line %d: the last row is named %s, and seems to hold sums; remove or rename it", d.lines[len(d.lines)-1], quote(d.last[0]))
	}
	return nil
}
