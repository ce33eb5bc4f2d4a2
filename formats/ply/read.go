// Package ply reads the vertices of .ply files, ascii and binary in either byte
// order, and writes clouds as binary PLY.
//
// Elements may come in any order. Faces, other elements and list properties are
// checked and dropped. Each value is read in the type that the header declares,
// in ascii files too, and then widened to float64.
//
// A file may hold 256 elements of 4,096 properties, and its vertices 2^30 values
// (2^27 on a 32-bit machine). Memory grows with the data that is there, not with
// what a header claims.
package ply

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/columns"
	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/formats/internal/scalar"
)

// Read reads the cloud that r holds. More or less data than the header claims
// is an error; if it ends early, the error wraps [io.ErrUnexpectedEOF].
func Read(r io.Reader) (*formats.Cloud, error) {
	cloud, err := read(input.NewReader(r))
	if err != nil {
		return nil, fmt.Errorf("ply: %w", err)
	}
	return cloud, nil
}

// ReadFile is [Read] on the file at path.
func ReadFile(path string) (*formats.Cloud, error) { return input.File(path, Read) }

// body is the data after the header.
type body interface {
	// row reads one value for each property, and skips lists.
	row(values []float64, properties []property) error
	// atEnd reports whether nothing but padding is left.
	atEnd() (bool, error)
}

func read(r *input.Reader) (*formats.Cloud, error) {
	lines, err := input.NewLines(r)
	if err != nil {
		return nil, err
	}
	h, err := readHeader(lines)
	if err != nil {
		return nil, err
	}
	vertex := slices.IndexFunc(h.elements, func(e element) bool { return e.name == "vertex" })
	if vertex < 0 {
		return nil, errors.New("the header has no element vertex")
	}
	names := make([]string, len(h.elements[vertex].properties))
	for i, p := range h.elements[vertex].properties {
		if p.length == 0 {
			names[i] = p.name
		}
	}
	table, err := columns.New(names)
	if err != nil {
		return nil, fmt.Errorf("element vertex: %w", err)
	}
	var data body = &binaryBody{r: r, swap: h.encoding == bigEndian}
	if h.encoding == ascii {
		data = asciiBody{lines}
	}
	for i, e := range h.elements {
		values := make([]float64, len(e.properties))
		for n := int64(0); n < e.count && len(values) > 0; n++ {
			err := data.row(values, e.properties)
			if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return nil, fmt.Errorf("truncated: the file holds %d of the %d rows of element %.40q: %w", n, e.count, e.name, io.ErrUnexpectedEOF)
			}
			if err == nil && i == vertex {
				err = table.Append(values)
			}
			if err != nil {
				return nil, fmt.Errorf("element %.40q: %w", e.name, err)
			}
		}
	}
	if end, err := data.atEnd(); err != nil {
		return nil, err
	} else if !end {
		return nil, errors.New("more data after the rows that the header claims")
	}
	return table.Cloud(), nil
}

type binaryBody struct {
	r    *input.Reader
	swap bool
	word [8]byte
}

func (b *binaryBody) number(t scalar.Type) (float64, error) {
	word := b.word[:t.Size()]
	_, err := io.ReadFull(b.r.Reader, word)
	if b.swap {
		slices.Reverse(word)
	}
	return t.Get(word), err
}

func (b *binaryBody) row(values []float64, properties []property) (err error) {
	for i, p := range properties {
		if p.length == 0 {
			values[i], err = b.number(p.kind)
		} else {
			err = b.skipList(p)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (b *binaryBody) skipList(p property) error {
	n, err := b.number(p.length)
	if err != nil {
		return err
	}
	if n < 0 || n > math.MaxInt32/8 {
		return fmt.Errorf("list %.40q claims %.0f items", p.name, n)
	}
	_, err = b.r.Discard(int(n) * p.kind.Size())
	return err
}

func (b *binaryBody) atEnd() (bool, error) {
	rest, err := b.r.Peek(3)
	if errors.Is(err, io.EOF) {
		return len(bytes.Trim(rest, "\r\n")) == 0, nil
	}
	return false, err
}

type asciiBody struct{ lines *input.Lines }

func (b asciiBody) row(values []float64, properties []property) error {
	words, err := b.lines.Next()
	if err != nil {
		return err
	}
	at := 0
	for i, p := range properties {
		if at >= len(words) {
			return fmt.Errorf("line %d: got %d values, and none for %.40q", b.lines.Number(), len(words), p.name)
		}
		kind, bits := p.kind, 64
		if p.length != 0 {
			kind = scalar.Uint32
		} else if kind == scalar.Float32 {
			bits = 32
		}
		v, err := strconv.ParseFloat(string(words[at]), bits)
		if string(words[at]) == "-nan" {
			v, err = math.NaN(), nil
		}
		if err != nil || !kind.Holds(v) || p.length != 0 && v >= float64(len(words)-at) {
			return fmt.Errorf("line %d: %.40q: got %.40q, want a number that fits its type and the line", b.lines.Number(), p.name, words[at])
		}
		if values[i], at = v, at+1; p.length != 0 {
			at += int(v)
		}
	}
	if at != len(words) {
		return fmt.Errorf("line %d: got %d values, want %d", b.lines.Number(), len(words), at)
	}
	return nil
}

func (b asciiBody) atEnd() (bool, error) {
	_, err := b.lines.Next()
	if errors.Is(err, io.EOF) {
		return true, nil
	}
	return false, err
}
