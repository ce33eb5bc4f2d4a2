package xyz

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
)

// separators are tried in this order. A space stands for any run of blanks.
const separators = ";\t| ,"

// split appends the cells of line to cells, without their blanks and quotes.
func split(cells [][]byte, line []byte, separator byte) [][]byte {
	start, quoted := 0, false
	for i := 0; i <= len(line); i++ {
		if i < len(line) {
			c := line[i]
			if c == '"' {
				quoted = !quoted
			}
			if quoted || c != separator && (separator != ' ' || c != '\t') {
				continue
			}
		}
		cell := bytes.TrimSpace(line[start:i])
		if start = i + 1; len(cell) == 0 && separator == ' ' {
			continue
		}
		if n := len(cell); n >= 2 && (cell[0] == '"' || cell[0] == '\'') && cell[n-1] == cell[0] {
			cell = bytes.TrimSpace(cell[1 : n-1])
		}
		cells = append(cells, cell)
	}
	for len(cells) > 0 && len(cells[len(cells)-1]) == 0 {
		cells = cells[:len(cells)-1]
	}
	return cells
}

// numbers parses cells, and remembers how they mark decimals.
type numbers struct {
	point, comma bool   // whether each mark has been seen
	decimal      bool   // a comma has been seen that cannot group thousands
	example      string // the first number with a comma
}

// parse returns NaN for a cell that says that it has no value.
func (n *numbers) parse(cell []byte) (float64, bool) {
	if bytes.ContainsAny(cell, "_xX") { // Go's own spellings
		return 0, false
	}
	if v, err := strconv.ParseFloat(string(cell), 64); err == nil {
		n.point = n.point || bytes.IndexByte(cell, '.') >= 0
		return v, true
	}
	word := strings.Replace(strings.ToLower(string(cell)), "−", "-", 1)
	switch word {
	case "", "-nan", "nan(ind)", "-nan(ind)", "na", "n/a", "#n/a", "null", "none":
		return math.NaN(), true
	}
	whole, fraction, comma := strings.Cut(word, ",")
	if comma {
		word = whole + "." + fraction
	}
	v, err := strconv.ParseFloat(word, 64)
	if err != nil || comma && fraction == "" {
		return 0, false
	}
	if comma {
		if !n.comma {
			n.comma, n.example = true, string(cell)
		}
		whole = strings.TrimLeft(whole, "+-")
		n.decimal = n.decimal || len(fraction) != 3 || len(whole) > 3 || whole == "" || whole[0] == '0'
	}
	return v, true
}

// check reports whether the commas in all the numbers parsed could be misread.
func (n *numbers) check() error {
	switch {
	case n.comma && n.point:
		return fmt.Errorf("some numbers have a decimal point, and others a comma, as in %.40q; write them all one way", n.example)
	case n.comma && !n.decimal:
		return fmt.Errorf("the comma in %.40q could mark decimals or thousands; use decimal points and no grouping", n.example)
	}
	return nil
}

var errSplitDecimals = errors.New("the commas could separate whole numbers or mark decimals; " +
	"add a header such as x,y,z,r,g,b, or use decimal points")

// countNumbers returns how many cells hold a number, and whether the first three do.
func countNumbers(cells [][]byte) (count int, point bool) {
	for i, cell := range cells {
		if _, ok := new(numbers).parse(cell); ok && len(cell) > 0 {
			count++
		}
		point = point || i == 2 && count == 3
	}
	return count, point
}
