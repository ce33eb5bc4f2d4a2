package las

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/kiln/kiln/formats/internal/laz"
)

// ErrClass reports a label that the file's point format cannot hold.
var ErrClass = errors.New("class out of range")

// Relabel copies the file at path to w byte for byte, but for the points'
// classes. It calls next for the labels of the following n points, in the file's
// order, until all have one. An error from next is returned as it is. A nil next keeps the classes.
//
// Point formats 0 to 5 hold classes 0 to 31, and keep the flags that share
// their byte; the others hold 0 to 255. Any other label gets [ErrClass].
//
// A LAZ file comes out as the equivalent LAS, without the records that describe
// its compression or index its chunks.
func Relabel(w io.Writer, path string, next func(n int) ([]int32, error)) error {
	return withFile(path, func(f *file) error {
		if f.compressed() {
			return f.relabelCompressed(w, next)
		}
		if err := f.copyRange(w, 0, f.start); err != nil {
			return err
		}
		if err := f.relabel(w, next); err != nil {
			return err
		}
		return f.copyRange(w, f.start+f.count*int64(f.recordSize), f.size)
	})
}

func (f *file) relabelCompressed(w io.Writer, next func(n int) ([]int32, error)) error {
	obsolete := func(v vlr) bool { return v.user == laz.User || v.user == "copc" }
	vlrs, evlrs := slices.DeleteFunc(slices.Clone(f.vlrs), obsolete), slices.DeleteFunc(slices.Clone(f.evlrs), obsolete)
	start, from := f.start, int64(f.headerSize)
	var kept []vlr // the stretches between the header and the points
	for _, v := range f.vlrs {
		if obsolete(v) {
			kept = append(kept, vlr{start: from, end: v.start})
			start, from = start-(v.end-v.start), v.end
		}
	}
	kept = append(kept, vlr{start: from, end: f.start})

	h := slices.Clone(f.header)
	h[atFormat] = byte(f.format)
	le.PutUint32(h[atPointsStart:], uint32(start))
	le.PutUint32(h[atVLRCount:], uint32(len(vlrs)))
	le.PutUint32(h[atEVLRCount:], uint32(len(evlrs)))
	le.PutUint64(h[atEVLRStart:], 0)
	at := start + f.count*int64(f.recordSize)
	if len(evlrs) > 0 {
		le.PutUint64(h[atEVLRStart:], uint64(at))
	} else if f.waveStart > 0 { // version 1.3 does not count the record of its waveforms
		evlrs = []vlr{{start: f.waveStart, end: f.size}}
	}
	for _, v := range evlrs {
		if v.start == f.waveStart {
			le.PutUint64(h[atWaveStart:], uint64(at))
		}
		at += v.end - v.start
	}
	if _, err := w.Write(h[:f.headerSize]); err != nil {
		return callers(err)
	}
	if err := f.copyRecords(w, kept); err != nil {
		return err
	}
	if err := f.relabel(w, next); err != nil {
		return err
	}
	return f.copyRecords(w, evlrs)
}

func (f *file) copyRecords(w io.Writer, records []vlr) error {
	for _, v := range records {
		if err := f.copyRange(w, v.start, v.end); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) copyRange(w io.Writer, from, to int64) error {
	_, err := io.CopyN(w, io.NewSectionReader(f.r, from, to-from), to-from)
	return callers(err)
}

func (f *file) relabel(w io.Writer, next func(n int) ([]int32, error)) error {
	at, mask := f.format.class()
	return f.eachBlock(func(records []byte) error {
		if next == nil {
			_, err := w.Write(records)
			return callers(err)
		}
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
				return fmt.Errorf("got class %d, but point format %d holds only 0 to %d: %w", label, f.format, mask, ErrClass)
			}
			b := &records[i*f.recordSize+at]
			*b = *b&^mask | byte(label)
		}
		_, err = w.Write(records)
		return callers(err)
	})
}
