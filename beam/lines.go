package kilnbeam

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxLine    = 16 << 20
	blockTexts = 1 << 12
)

var errLongLine = fmt.Errorf("the line has more than %d bytes", maxLine)

// eachLine visits the lines without their ends, with nil for one that is too long.
func eachLine(r io.Reader, visit func(number int64, text []byte)) error {
	buffered := bufio.NewReaderSize(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxLine)
	for number := int64(1); ; number++ {
		text, err := buffered.ReadSlice('\n')
		long := errors.Is(err, bufio.ErrBufferFull)
		for errors.Is(err, bufio.ErrBufferFull) {
			text = nil
			_, err = buffered.ReadSlice('\n')
		}
		if err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		if long || len(text) > 0 {
			visit(number, bytes.TrimSuffix(bytes.TrimSuffix(text, []byte("\n")), []byte("\r")))
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
	}
}

// lineFile has a text on each line. As for kiln embed, a carriage return alone ends one too.
type lineFile struct{ io.Reader }

func (l lineFile) each(visit func(text []byte, cause error)) error {
	return eachLine(l, func(_ int64, line []byte) {
		if line == nil {
			visit(nil, errLongLine)
			return
		}
		for text := range bytes.SplitSeq(line, []byte("\r")) {
			visit(text, nil)
		}
	})
}

func (l lineFile) header() (h header, err error) {
	err = l.each(func([]byte, error) { h.Block.FileRows++ })
	if err == nil && h.Block.FileRows == 0 {
		err = errors.New("the file is empty")
	}
	h.Ends = []int64{h.Block.FileRows}
	return h, err
}

func (l lineFile) read(wanted span, emit func(Block)) error {
	f, line := newFiller(wanted, emit), int64(0)
	if err := l.each(func(text []byte, cause error) {
		line++
		f.addText(line, text, cause)
	}); err != nil {
		return err
	}
	return f.finish()
}

func (f *filler) addText(line int64, text []byte, cause error) {
	if len(text) > maxLine {
		text, cause = nil, fmt.Errorf("the text has more than %d bytes", maxLine)
	} else if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		text, cause = nil, errors.New("it is not text in UTF-8")
	}
	f.block.Texts, f.bytes = append(f.block.Texts, string(text)), f.bytes+len(text)
	f.endRow(line, cause)
}
