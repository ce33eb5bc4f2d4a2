package pcd

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln/kiln/formats/internal/input"
)

// The words that may follow DATA.
const (
	asciiData      = "ascii"
	binaryData     = "binary"
	compressedData = "binary_compressed"
)

// unknown is the number of points in a file whose header does not give it.
const unknown = -1

var keywords = []string{"VERSION", "FIELDS", "SIZE", "TYPE", "COUNT", "WIDTH", "HEIGHT", "VIEWPOINT", "POINTS", "DATA"}

type header struct {
	fields   fields
	points   int
	encoding string
}

// entry is one line of a header. The zero entry is a line that is absent.
type entry struct {
	line    int
	keyword string
	words   []string // after the keyword, in lower case
}

func (e entry) present() bool { return e.line > 0 }

func (e entry) errorf(format string, args ...any) error {
	return fmt.Errorf("line %d: %s: %s", e.line, e.keyword, fmt.Sprintf(format, args...))
}

func readHeader(lines *input.Lines) (*header, error) {
	entries, err := readEntries(lines)
	if err != nil {
		return nil, err
	}
	data := entries["DATA"]
	h := &header{encoding: strings.Join(data.words, " ")}
	if h.encoding != asciiData && h.encoding != binaryData && h.encoding != compressedData {
		return nil, data.errorf("got %.40q, want %s, %s or %s", h.encoding, asciiData, binaryData, compressedData)
	}
	if h.fields, err = parseFields(entries); err != nil {
		return nil, err
	}
	if h.points, err = parsePoints(entries); err != nil {
		return nil, err
	}
	if h.points == unknown && h.encoding != asciiData {
		return nil, data.errorf("%s data needs a POINTS or WIDTH line before it", h.encoding)
	}
	if h.points > h.maxPoints() {
		return nil, fmt.Errorf("the header claims %d points, over the limit of %d for these fields", h.points, h.maxPoints())
	}
	return h, nil
}

func (h *header) maxPoints() int { return maxValues / h.fields.values() }

// cloudBytes returns the memory that the points take once they are read.
func (h *header) cloudBytes() int64 {
	return 8 * int64(h.points) * int64(h.fields.withoutPadding().values())
}

// readEntries reads up to and including the DATA line.
func readEntries(lines *input.Lines) (map[string]entry, error) {
	entries := map[string]entry{}
	for !entries["DATA"].present() {
		words, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("truncated: the header ends without a DATA line: %w", io.ErrUnexpectedEOF)
		}
		if err != nil {
			return nil, err
		}
		e := entry{line: lines.Number(), keyword: strings.ToUpper(string(words[0]))}
		if e.keyword == "COLUMNS" { // the name before version 0.6
			e.keyword = "FIELDS"
		}
		if !slices.Contains(keywords, e.keyword) {
			return nil, fmt.Errorf("line %d: got %.24q, want a line of a PCD header: %s",
				e.line, words[0], strings.Join(keywords, ", "))
		}
		if earlier := entries[e.keyword]; earlier.present() {
			return nil, e.errorf("already given on line %d", earlier.line)
		}
		if len(words)-1 > maxPointValues {
			return nil, e.errorf("got %d values, over the limit of %d", len(words)-1, maxPointValues)
		}
		for _, word := range words[1:] {
			e.words = append(e.words, strings.ToLower(string(word)))
		}
		entries[e.keyword] = e
	}
	return entries, nil
}

// parsePoints returns the number of points, on which POINTS and WIDTH times
// HEIGHT must agree.
func parsePoints(entries map[string]entry) (int, error) {
	width, err := parseCount(entries["WIDTH"])
	if err != nil {
		return 0, err
	}
	height, err := parseCount(entries["HEIGHT"])
	if err != nil {
		return 0, err
	}
	points, err := parseCount(entries["POINTS"])
	if err != nil {
		return 0, err
	}
	switch {
	case width == unknown:
		return points, nil
	case height == unknown && points > 0 && width > 0 && points%width == 0:
		return points, nil
	case height == unknown:
		height = 1
	}
	area := int64(width) * int64(height)
	if points != unknown && int64(points) != area {
		return 0, entries["POINTS"].errorf("got %d, want %d to match WIDTH %d and HEIGHT %d", points, area, width, height)
	}
	if area > maxValues {
		return 0, entries["WIDTH"].errorf("%d by %d points is over the limit of %d values", width, height, maxValues)
	}
	return int(area), nil
}

func parseCount(e entry) (int, error) {
	if !e.present() {
		return unknown, nil
	}
	text := strings.Join(e.words, " ")
	n, err := strconv.ParseInt(text, 10, 32)
	if err != nil || n < 0 {
		return 0, e.errorf("got %.40q, want a whole number from 0 to the limit of %d", text, maxValues)
	}
	return int(n), nil
}
