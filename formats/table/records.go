package table

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/internal/input"
)

// record is a row of delimited text that is not blank, with its cells trimmed.
type record struct {
	line  int
	cells []string
}

// filled returns how many cells are not empty.
func (r record) filled() (n int) {
	for _, cell := range r.cells {
		if cell != "" {
			n++
		}
	}
	return n
}

// maxCells is the most in a record. Each takes some forty bytes as it is parsed,
// so they are also counted, roughly, before the parser sees them.
const maxCells = 1 << 20

var errTooWide = fmt.Errorf("a row has more than %d cells; save such a table as .npy or Matrix Market", maxCells)

// cellCounter counts the separators that have been read since a record began.
type cellCounter struct {
	io.Reader
	separator byte
	seen      int
}

func (c *cellCounter) Read(p []byte) (int, error) {
	if c.seen > maxCells+len(p) {
		return 0, errTooWide
	}
	n, err := c.Reader.Read(p)
	if c.separator != ' ' {
		c.seen += bytes.Count(p[:n], []byte{c.separator})
		return n, err
	}
	for i := 1; i < n; i++ {
		if p[i] == ' ' && p[i-1] != ' ' {
			c.seen++
		}
	}
	return n, err
}

type records struct {
	*csv.Reader
	counter *cellCounter
}

func newRecords(r io.Reader, separator rune) records {
	counter := &cellCounter{Reader: r, separator: byte(separator)}
	c := csv.NewReader(counter)
	c.Comma, c.FieldsPerRecord, c.ReuseRecord, c.TrimLeadingSpace = separator, -1, true, separator != '\t'
	return records{c, counter}
}

// next returns a record whose cells are valid until the next call, or io.EOF.
func (r records) next() (record, error) {
	for {
		r.counter.seen = 0
		cells, err := r.Read()
		if len(cells) > maxCells {
			err = errTooWide
		}
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return record{}, fmt.Errorf("line %d: %w", bad.StartLine, bad.Err)
		} else if err != nil {
			return record{}, err
		}
		empty := true
		for i, cell := range cells {
			if cell != "" && (cell[0]-'!' > '~'-'!' || cell[len(cell)-1]-'!' > '~'-'!') {
				cells[i] = strings.TrimSpace(cell)
			}
			empty = empty && cells[i] == ""
		}
		if !empty {
			line, _ := r.FieldPos(0)
			return record{line, cells}, nil
		}
	}
}

// sample returns the first records: up to most of them, and fewer if they are wide.
func (r records) sample(most int) ([]record, error) {
	const fewest, cellsEach = 20, 200
	var sample []record
	var budget input.Budget
	for cells := 0; len(sample) < most && (len(sample) < fewest || cells < most*cellsEach); {
		next, err := r.next()
		if errors.Is(err, io.EOF) {
			break
		}
		const cellBytes = 48 // with its share of a column's name and tallies
		if err = cmp.Or(err, budget.Spend(cellBytes*int64(len(next.cells)))); err != nil {
			return sample, err
		}
		sample, cells = append(sample, record{next.line, slices.Clone(next.cells)}), cells+len(next.cells)
	}
	return sample, nil
}

// usualWidth returns the commonest number of cells in the records that hold a
// number, or in all if none does. Of two as common, it takes the first.
func usualWidth(sample []record) (width int) {
	for _, needsNumber := range []bool{true, false} {
		counts := map[int]int{}
		for _, r := range sample {
			if needsNumber && !slices.ContainsFunc(r.cells, func(cell string) bool { return kindOf(cell) == number }) {
				continue
			}
			if counts[len(r.cells)]++; counts[len(r.cells)] > counts[width] {
				width = len(r.cells)
			}
		}
		if width > 0 {
			break
		}
	}
	return width
}

// findSeparator returns the separator that cuts the first lines into the most
// numbers, weighted by their share of the cells.
func findSeparator(r *bufio.Reader) (rune, error) {
	start, err := r.Peek(r.Size())
	if err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	if end := bytes.LastIndexByte(start, '\n'); err == nil && end > 0 {
		start = start[:end]
	}
	best, bestScore, bestWidth := ',', -1.0, 0
	for _, separator := range "\t;,| " {
		if !bytes.ContainsRune(start, separator) {
			continue
		}
		trial := newRecords(bytes.NewReader(start), separator)
		trial.LazyQuotes = true
		sample, _ := trial.sample(100) // a fault is reported when the text is read in earnest
		width, found, cells := usualWidth(sample), 0.0, 1.0
		for _, r := range sample {
			cells += float64(len(r.cells))
			for _, cell := range r.cells {
				if kindOf(cell) == number {
					found++
				}
			}
		}
		if separator == ' ' { // cells hold spaces more often than they hold the others
			if bestScore == 0 && bestWidth > 1 && 2*found < cells-1 {
				break // a table of phrases, some with numbers in them
			}
			cells *= 2
		}
		if score := found * found / cells; score > bestScore && (width > 1 || separator == ',') {
			best, bestScore, bestWidth = separator, score, width
		}
	}
	if best == ' ' && bestScore == 0 {
		return ',', nil
	}
	return best, nil
}
