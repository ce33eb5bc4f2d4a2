package las

import (
	"fmt"
	"io"
)

// Relabel copies the file at path to w byte for byte, but for the points'
// classes. It calls next for the labels of the following n points, in the file's
// order, until all have one. An error from next is returned as it is.
//
// Point formats 0 to 5 hold classes 0 to 31, and keep the flags that share
// their byte; the others hold 0 to 255. Any other label is an error.
func Relabel(w io.Writer, path string, next func(n int) ([]int32, error)) error {
	return withFile(path, func(f *file) error {
		if err := f.copyRange(w, 0, f.start); err != nil {
			return err
		}
		if err := f.relabel(w, next); err != nil {
			return err
		}
		return f.copyRange(w, f.start+f.count*int64(f.recordSize), f.size)
	})
}

func (f *file) copyRange(w io.Writer, from, to int64) error {
	_, err := io.CopyN(w, io.NewSectionReader(f.r, from, to-from), to-from)
	return callers(err)
}

func (f *file) relabel(w io.Writer, next func(n int) ([]int32, error)) error {
	at, mask := f.format.class()
	return f.eachBlock(func(records []byte) error {
		n := len(records) / f.recordSize
		labels, err := next(n)
		if err != nil {
			return callers(err)
		}
		if len(labels) != n {
			return fmt.Errorf("got %d labels for the next %d points", len(labels), n)
		}
		for i, label := range labels {
			if label < 0 || label > int32(mask) {
				return fmt.Errorf("got class %d, but point format %d holds only 0 to %d", label, f.format, mask)
			}
			b := &records[i*f.recordSize+at]
			*b = *b&^mask | byte(label)
		}
		_, err = w.Write(records)
		return callers(err)
	})
}
