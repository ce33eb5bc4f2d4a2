package xyz

import (
	"bytes"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln/kiln/formats/internal/columns"
)

// maxTitle is the most lines of text that may come before the header or points.
const maxTitle = 100

// layout is what the lines up to the first point say about the file.
type layout struct {
	header []string // nil if there is none
	firm   bool     // the header is no comment, so the points must agree with it
	title  []byte   // the last line that is neither header nor comment
	titles int

	separator  byte
	names      []string // empty for a column that is dropped
	unnamed    bool
	wordLabels []int // columns of labels that are dropped because the first is a word
	claimed    int   // the number of points in a PTS file; otherwise 0
}

// spreadsheetError matches a first cell that only looks like a comment.
var spreadsheetError = regexp.MustCompile(`^#(N/A|[A-Z/0]+[!?]|#+[,;|])`)

// caption matches what may come before the names in a comment, as in "Columns:".
var caption = regexp.MustCompile(`^\w+:\s`)

// uncomment returns line without its comment mark, and whether it had one.
func uncomment(line []byte) ([]byte, bool) {
	line = bytes.TrimSpace(line)
	if len(line) > 0 && (line[0] == '#' && !spreadsheetError.Match(line) || line[0] == '%' || bytes.HasPrefix(line, []byte("//"))) {
		return bytes.TrimLeft(line, "#%/ \t"), true
	}
	return line, false
}

func namesOf(cells [][]byte, separator byte) []string {
	var names []string
	for _, cell := range cells {
		if separator == ' ' && len(cell) > 0 && (cell[0] == '(' || cell[0] == '[') {
			continue // a unit
		}
		names = append(names, strings.Join(strings.Fields(strings.ToLower(string(cell))), "_"))
	}
	return names
}

// headerOf returns the names in line if x, y and z are among them.
func headerOf(line []byte) []string {
	for _, separator := range []byte(separators) {
		names := namesOf(split(nil, line, separator), separator)
		if axes := columns.Axes(names); !slices.Contains(axes[:], -1) {
			return names
		}
	}
	return nil
}

// isFarTooWide spares a hopeless line the trial of each separator. Units and
// decimal commas can make a few words of one cell.
func isFarTooWide(line []byte) bool {
	words := 0
	for range bytes.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if words++; words > 8*columns.MaxColumns {
			return true
		}
	}
	return false
}

// learn takes a line that is not blank, and reports whether it is the first point.
func (l *layout) learn(line []byte) (bool, error) {
	text, comment := uncomment(line)
	if !comment {
		text = line
	}
	if isFarTooWide(text) {
		if comment {
			return false, nil
		}
		return false, fmt.Errorf("its cells are over the limit of %d for each point", columns.MaxColumns)
	}
	if header := headerOf(text[len(caption.Find(text)):]); header != nil && (!l.firm || !comment) {
		l.header, l.firm = header, !comment
		return false, nil
	}
	if comment {
		return false, nil
	}
	most, numeric := 0, false
	var first [][]byte
	for _, separator := range []byte(separators) {
		cells := split(nil, line, separator)
		count, point := countNumbers(cells)
		numeric = numeric || count >= 2 && 2*count > len(cells)
		if (point || l.firm && count > 0 && len(cells) >= 3 && len(cells) <= len(l.header)) && count > most {
			most, first, l.separator = count, cells, separator
		}
	}
	switch {
	case first != nil:
		return true, l.name(first)
	case numeric || l.firm && bytes.ContainsAny(line, "0123456789"):
		return false, fmt.Errorf("got %.60q, want x, y and z first, or under a header that names them", line)
	case l.titles == maxTitle:
		return false, fmt.Errorf("no point in %d lines of text, want three numbers on a line", maxTitle)
	}
	l.title = append(l.title[:0], line...)
	l.titles++
	return false, nil
}

// name settles the columns, given the cells of the first point.
func (l *layout) name(first [][]byte) error {
	if l.firm || len(l.header) == len(first) {
		l.names = slices.Clone(l.header)
		axes := columns.Axes(l.names)
		for i, cell := range first[:min(len(first), len(l.names))] {
			if _, ok := new(numbers).parse(cell); !ok && !slices.Contains(axes[:], i) {
				if columns.IsLabel(l.names[i]) {
					l.wordLabels = append(l.wordLabels, i)
				}
				l.names[i] = ""
			}
		}
		return nil
	}
	// A header in unknown words may well start with an identifier.
	if above := namesOf(split(nil, l.title, l.separator), l.separator); len(above) == len(first) {
		if len(first) > 3 || columns.Axes(above) != [3]int{-1, -1, -1} {
			return fmt.Errorf("the header %.60q does not name x, y and z; rename its columns, or start it with #", l.title)
		}
	}
	l.names, l.unnamed = columns.Numbered(len(first)), true
	for i, cell := range first {
		if _, ok := new(numbers).parse(cell); !ok {
			l.names[i] = ""
		}
	}
	if n, err := strconv.Atoi(string(bytes.TrimSpace(l.title))); err == nil && l.titles == 1 {
		if l.claimed = n; len(first) == 7 {
			copy(l.names[3:], []string{"intensity", "red", "green", "blue"})
		}
	}
	return nil
}
