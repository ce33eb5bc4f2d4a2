package input

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// maxLine is the most bytes that a line may have.
const maxLine = 4 << 20

// Lines splits text into lines of words. It reads no further than the end of
// the line it returns, so binary data may follow.
type Lines struct {
	r      *Reader
	number int
	lastCR bool // the last line ended in a lone carriage return
	line   []byte
	words  [][]byte
}

// NewLines starts at the beginning of a file, and skips a UTF-8 byte order mark.
// It fails if the file is empty, or is plainly not 8-bit text.
func NewLines(r *Reader) (*Lines, error) {
	start, err := r.Peek(3)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case len(start) == 0:
		return nil, ErrEmpty
	case bytes.HasPrefix(start, []byte("\xff\xfe")), bytes.HasPrefix(start, []byte("\xfe\xff")):
		return nil, errors.New("the file is UTF-16 text; save it as UTF-8")
	case bytes.HasPrefix(start, []byte("\x1f\x8b")):
		return nil, errors.New("the file is compressed with gzip; unpack it first")
	case string(start) == "\xef\xbb\xbf":
		_, _ = r.Discard(len(start)) // cannot fail after Peek
	}
	return &Lines{r: r}, nil
}

// Number returns the number of the line last read, counting from 1.
func (l *Lines) Number() int { return l.number }

// Next returns the words of the next line that has any, or [io.EOF]. Lines end
// in LF, CRLF or CR. Spaces and tabs separate words, and a word that starts with
// '#' begins a comment. The words are valid until the next call.
func (l *Lines) Next() ([][]byte, error) {
	for {
		if err := l.readLine(); err != nil {
			return nil, err
		}
		l.words = l.words[:0]
		for word := range bytes.FieldsSeq(l.line) {
			if word[0] == '#' {
				break
			}
			l.words = append(l.words, word)
		}
		if len(l.words) > 0 {
			return l.words, nil
		}
	}
}

// NextLine returns the next line whole, without its end, or [io.EOF]. It is
// valid until the next call.
func (l *Lines) NextLine() ([]byte, error) {
	err := l.readLine()
	return l.line, err
}

func (l *Lines) readLine() error {
	l.line = l.line[:0]
	l.number++
	for {
		if _, err := l.r.Peek(1); err != nil {
			if errors.Is(err, io.EOF) && len(l.line) > 0 {
				return nil
			}
			return err
		}
		// Peeking at and discarding what is buffered cannot fail.
		chunk, _ := l.r.Peek(l.r.Buffered())
		n := 0
		for n < len(chunk) && chunk[n] != '\n' && chunk[n] != '\r' {
			n++
		}
		if l.line = append(l.line, chunk[:n]...); len(l.line) > maxLine {
			return fmt.Errorf("line %d is longer than %d bytes", l.number, maxLine)
		}
		_, _ = l.r.Discard(min(n+1, len(chunk)))
		switch {
		case n == len(chunk):
			continue
		case chunk[n] == '\r':
			l.finishCR()
		default:
			l.lastCR = false
		}
		return nil
	}
}

// finishCR skips the LF of a CRLF. Where lines end in CR alone, an LF may be the
// first byte of binary data, and is left.
func (l *Lines) finishCR() {
	next, _ := l.r.Peek(1)
	if string(next) != "\n" {
		l.lastCR = true
	} else if !l.lastCR {
		_, _ = l.r.Discard(1) // cannot fail after Peek
	}
}
