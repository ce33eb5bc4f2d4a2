package ply

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/kiln/kiln/formats/internal/columns"
	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/formats/internal/scalar"
)

const (
	ascii        = "ascii"
	littleEndian = "binary_little_endian"
	bigEndian    = "binary_big_endian"
	maxElements  = 256
)

var types = map[string]scalar.Type{
	"char": scalar.Int8, "int8": scalar.Int8, "uchar": scalar.Uint8, "uint8": scalar.Uint8,
	"short": scalar.Int16, "int16": scalar.Int16, "ushort": scalar.Uint16, "uint16": scalar.Uint16,
	"int": scalar.Int32, "int32": scalar.Int32, "uint": scalar.Uint32, "uint32": scalar.Uint32,
	"int64": scalar.Int64, "uint64": scalar.Uint64,
	"float": scalar.Float32, "float32": scalar.Float32, "double": scalar.Float64, "float64": scalar.Float64,
}

type property struct {
	name   string
	kind   scalar.Type
	length scalar.Type // of a list's length; 0 for a single number
}

type element struct {
	name       string
	count      int64
	properties []property
}

type header struct {
	encoding string
	elements []element
}

func readHeader(lines *input.Lines) (*header, error) {
	h := &header{}
	for first := true; ; first = false {
		raw, err := lines.Next()
		if errors.Is(err, io.EOF) {
			return nil, fmt.Errorf("truncated: the header ends without end_header: %w", io.ErrUnexpectedEOF)
		}
		if err != nil {
			return nil, err
		}
		words := make([]string, len(raw))
		for i, word := range raw {
			words[i] = strings.ToLower(string(word))
		}
		switch {
		case first && words[0] != "ply":
			return nil, fmt.Errorf("the file starts with %.24q, want \"ply\"", raw[0])
		case first:
		case words[0] == "end_header" && h.encoding == "":
			return nil, errors.New("the header has no format line")
		case words[0] == "end_header":
			return h, nil
		default:
			if err := h.parse(words); err != nil {
				return nil, fmt.Errorf("line %d: got %.60q, %w", lines.Number(), strings.Join(words, " "), err)
			}
		}
	}
}

func (h *header) parse(words []string) error {
	switch words[0] {
	case "comment", "obj_info":
	case "format":
		if len(words) < 2 || h.encoding != "" || !slices.Contains([]string{ascii, littleEndian, bigEndian}, words[1]) {
			return fmt.Errorf("want one format of %s, %s or %s", ascii, littleEndian, bigEndian)
		}
		h.encoding = words[1]
	case "element":
		count, err := strconv.ParseInt(words[len(words)-1], 10, 64)
		if len(words) != 3 || err != nil || count < 0 {
			return errors.New("want an element's name and its number of rows")
		}
		if len(h.elements) == maxElements {
			return fmt.Errorf("over the limit of %d elements", maxElements)
		}
		h.elements = append(h.elements, element{name: words[1], count: count})
	case "property":
		if len(h.elements) == 0 {
			return errors.New("want an element before it")
		}
		return h.elements[len(h.elements)-1].parseProperty(words[1:])
	default:
		return errors.New("want format, comment, element, property or end_header")
	}
	return nil
}

func (e *element) parseProperty(words []string) error {
	var p property
	if len(words) > 2 && words[0] == "list" {
		if p.length = types[words[1]]; p.length == 0 || p.length >= scalar.Float32 {
			return errors.New("want an integer type for the list's length")
		}
		words = words[2:]
	}
	if len(words) < 2 || types[words[0]] == 0 {
		return errors.New("want a type such as uchar, int, float or double, and a name")
	}
	if len(e.properties) == columns.MaxColumns {
		return fmt.Errorf("over the limit of %d properties", columns.MaxColumns)
	}
	p.kind, p.name = types[words[0]], strings.Join(words[1:], "_")
	e.properties = append(e.properties, p)
	return nil
}
