package laz

import (
	"errors"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/kiln/kiln/internal/par"
)

// chunkPoints is what LASzip and lazrs write too.
const chunkPoints = 50_000

// Describe returns the data of the record User, RecordID for what [Compress] writes.
func Describe(format, recordSize int) ([]byte, error) {
	extra := recordSize - schemes[format].shape.extra
	if extra > maxExtra {
		return nil, fmt.Errorf("LAZ: got %d extra bytes for each point, over the limit of %d; write LAS: %w", extra, maxExtra, errors.ErrUnsupported)
	}
	d, items := make([]byte, 34), itemsOf(format, extra)
	le.PutUint16(d, uint16(chunkedPointwise+flag(format >= 6)))
	d[4], d[5] = 3, 4 // the release of LASzip whose coding this is
	le.PutUint32(d[12:], chunkPoints)
	le.PutUint64(d[16:], 1<<64-1) // no special records
	le.PutUint64(d[24:], 1<<64-1)
	le.PutUint16(d[32:], uint16(len(items)))
	for _, item := range items {
		for _, v := range []int{item.kind, item.size, item.first} {
			d = le.AppendUint16(d, uint16(v))
		}
	}
	return d, nil
}

// Compress reads p.Count records, and writes their chunks and then the chunk table. It returns
// the size of the chunks. It holds two chunks for each thread in memory at a time.
func Compress(w io.Writer, records io.Reader, p Params) (size int64, _ error) {
	s, err := parseScheme(p)
	if err != nil {
		return 0, err
	}
	appendChunk := appendPointwise
	if p.Format >= 6 {
		appendChunk = appendLayered
	}
	threads := min(runtime.GOMAXPROCS(0), 16)
	par.Reserve(threads)
	var plain []byte
	var sizes residualModel
	packed, table, chunks, previous := make([][]byte, 2*threads), newEncoder(), 0, 0
	for left := p.Count; left > 0; left -= int64(len(plain) / s.size) {
		n := int(min(left, int64(len(packed))*chunkPoints)) * s.size
		plain = slices.Grow(plain[:0], n)[:n]
		if _, err := io.ReadFull(records, plain); err != nil {
			return 0, err
		}
		batch := slices.Collect(slices.Chunk(plain, chunkPoints*s.size))
		_ = par.For(nil, threads, len(batch), 1, func(_, i, _ int) { packed[i] = appendChunk(packed[i][:0], s, batch[i]) })
		for _, chunk := range packed[:len(batch)] {
			if _, err := w.Write(chunk); err != nil {
				return 0, err
			}
			sizes.encode(table, 32, 1, int32(len(chunk)-previous))
			size, chunks, previous = size+int64(len(chunk)), chunks+1, len(chunk)
		}
	}
	_, err = w.Write(append(le.AppendUint32(make([]byte, 4), uint32(chunks)), table.finish()...))
	return size, err
}
