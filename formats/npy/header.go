package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/fault"
)

const (
	magic = "\x93NUMPY"
	// maxHeader is far more than any array of a supported type needs.
	maxHeader = 1 << 20
)

type header struct {
	array.Spec
	element
	fortran bool // the first axis varies fastest
}

// readNumbersHeader refuses an array of strings.
func readNumbersHeader(r *input.Reader) (header, error) {
	h, err := readHeader(r)
	if err == nil && h.characters > 0 {
		err = errText
	}
	return h, err
}

func readHeader(r *input.Reader) (header, error) {
	start, err := r.Peek(len(magic))
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return header{}, err
	case len(start) == 0:
		return header{}, input.ErrEmpty
	case strings.HasPrefix(string(start), "PK\x03\x04"):
		return header{}, errors.New("got a zip archive such as .npz, want one of the .npy files inside it")
	case !strings.HasPrefix(magic, string(start)):
		return header{}, fmt.Errorf("not a .npy file: it starts with %q, want %q", start, magic)
	}
	start, err = r.Take(len(magic)+2, "the signature")
	if err != nil {
		return header{}, err
	}
	major, minor := start[len(magic)], start[len(magic)+1]
	if major < 1 || major > 3 || minor != 0 {
		return header{}, fmt.Errorf("got format version %d.%d, want 1.0, 2.0 or 3.0", major, minor)
	}
	width := 4
	if major == 1 {
		width = 2
	}
	field, err := r.Take(width, "the header's length")
	if err != nil {
		return header{}, err
	}
	length := binary.LittleEndian.Uint32(append(field, 0, 0))
	if length > maxHeader {
		return header{}, fmt.Errorf("got a header of %d bytes, want at most %d", length, maxHeader)
	}
	text, err := r.Take(int(length), "the header")
	if err != nil {
		return header{}, err
	}
	p := parser{string(text)}
	h, err := p.header()
	if err != nil {
		return header{}, fmt.Errorf("header: %w", err)
	}
	return h, nil
}

// parser reads the Python dictionary in a header, such as
//
//	{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
type parser struct{ rest string }

func (p *parser) header() (header, error) {
	var h header
	seen := map[string]bool{}
	err := p.sequence("{", "}", func() error {
		key, err := p.quoted()
		if err != nil {
			return err
		}
		if seen[key] {
			return fmt.Errorf("key %q appears twice", key)
		}
		seen[key] = true
		if !p.accept(":") {
			return p.unexpected("a colon")
		}
		return p.value(key, &h)
	})
	if err != nil {
		return h, err
	}
	if p.skipSpace(); p.rest != "" {
		return h, p.unexpected("only spaces after the dictionary")
	}
	for _, key := range []string{"descr", "fortran_order", "shape"} {
		if !seen[key] {
			return h, fmt.Errorf("key %q is missing", key)
		}
	}
	return h, nil
}

func (p *parser) value(key string, h *header) error {
	switch key {
	case "descr":
		if p.accept("[") || p.accept("(") {
			return fmt.Errorf("got a structured type, want %s; save each field by itself: %w", supported, fault.ErrDType)
		}
		descr, err := p.quoted()
		if err != nil {
			return err
		}
		h.DType, h.element, err = parseDescr(descr)
		return err
	case "fortran_order":
		if h.fortran = p.accept("True"); !h.fortran && !p.accept("False") {
			return p.unexpected("True or False")
		}
		return nil
	case "shape":
		h.Shape = []int{}
		return p.sequence("(", ")", func() error {
			n, err := p.length()
			h.Shape = append(h.Shape, n)
			return err
		})
	}
	return fmt.Errorf("got key %.40q, want descr, fortran_order or shape", key)
}

// sequence reads items between brackets, with commas between them and
// optionally after the last.
func (p *parser) sequence(open, end string, item func() error) error {
	if !p.accept(open) {
		return p.unexpected(strconv.Quote(open))
	}
	for !p.accept(end) {
		if err := item(); err != nil {
			return err
		}
		if !p.accept(",") && !strings.HasPrefix(p.rest, end) {
			return p.unexpected("a comma or " + strconv.Quote(end))
		}
	}
	return nil
}

func (p *parser) quoted() (string, error) {
	for _, quote := range []string{"'", `"`} {
		if p.accept(quote) {
			text, rest, ok := strings.Cut(p.rest, quote)
			if !ok {
				return "", p.unexpected("a closing quote")
			}
			p.rest = rest
			return text, nil
		}
	}
	return "", p.unexpected("a quoted string")
}

func (p *parser) length() (int, error) {
	p.skipSpace()
	rest := strings.TrimLeft(p.rest, "0123456789")
	n, err := strconv.Atoi(p.rest[:len(p.rest)-len(rest)])
	if err != nil {
		return 0, p.unexpected("the length of an axis, from 0 to the largest int")
	}
	p.rest = strings.TrimPrefix(rest, "L") // Python 2 marks long integers
	return n, nil
}

func (p *parser) skipSpace() { p.rest = strings.TrimLeft(p.rest, " \t\r\n") }

// accept skips spaces, and then token if it comes next.
func (p *parser) accept(token string) (ok bool) {
	p.skipSpace()
	p.rest, ok = strings.CutPrefix(p.rest, token)
	return ok
}

func (p *parser) unexpected(want string) error {
	return fmt.Errorf("got %.24q, want %s", strings.TrimSpace(p.rest), want)
}
