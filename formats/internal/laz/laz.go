// Package laz compresses and decompresses the point records of LAZ files: formats 0 to 5 in the
// pointwise scheme (items of version 2) and formats 6 to 10 in the layered one
// (versions 3 and 4), with extra bytes, in chunks of fixed or variable size or in one.
//
// A chunk starts with one plain record. Each later one is predicted from those
// before it, and the differences are coded with adaptive arithmetic coding.
// The format is Martin Isenburg's.
package laz

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/kiln/kiln/formats/internal/input"
)

var le = binary.LittleEndian

// The record that describes the compression.
const (
	User     = "laszip encoded"
	RecordID = 22204
)

const (
	variableChunks = 1<<32 - 1
	maxChunkBytes  = 1 << 30
	maxChunks      = 1 << 24
)

// Surveys shrink 5 to 20 times.
var growth = input.Growth{Free: 32 << 20, Most: 600}

// Params is what a file's header says of its points.
type Params struct {
	Description []byte // the data of the record User, RecordID
	Format      int    // 0 to 10
	RecordSize  int    // at least the format's own size
	Count       int64
	Start, End  int64 // of the point data in the file
}

type chunk struct{ points, bytes int64 }

type chunkDecoder interface {
	// next returns the following record, which is valid until the next call.
	next() []byte
	coders() []*coder
}

type reader struct {
	shape   shape
	layered bool
	source  io.Reader
	chunks  []chunk
	started int // how many of them
	data    []byte
	decoder chunkDecoder
	coders  []*coder
	left    int64  // points of this chunk to decode
	pending []byte // of the last record
}

// NewReader returns the plain records of a file of the given size. It holds two
// chunks for each thread in memory at a time.
func NewReader(r io.ReaderAt, size int64, p Params) (io.Reader, error) {
	s, err := parseScheme(p)
	if err != nil {
		return nil, fmt.Errorf("LAZ: %w", err)
	}
	if err := growth.Check(p.Count*int64(p.RecordSize), p.End-p.Start); err != nil {
		return nil, fmt.Errorf("LAZ: the header claims %d points: %w", p.Count, err)
	}
	records := &reader{shape: s, layered: p.Format >= 6, source: io.NewSectionReader(r, p.Start+8, p.End-p.Start-8)}
	switch n := p.End - p.Start; {
	case p.Count == 0 && n > int64(256+8*p.RecordSize): // more than an empty chunk
		err = fmt.Errorf("the header claims no points, but there are %d bytes of them", n)
	case p.Count == 0:
	case le.Uint16(p.Description) != unchunked:
		records.chunks, err = readChunkTable(r, size, p)
	case n < int64(p.RecordSize):
		err = fmt.Errorf("truncated: the file ends before its first point: %w", io.ErrUnexpectedEOF)
	case n > maxChunkBytes:
		err = unsupported("more than 1 GiB without chunks")
	default:
		records.chunks, records.source = []chunk{{p.Count, n}}, io.NewSectionReader(r, p.Start, n)
	}
	if err != nil {
		return nil, fmt.Errorf("LAZ: %w", err)
	}
	return inParallel(records), nil
}

func readChunkTable(r io.ReaderAt, size int64, p Params) ([]chunk, error) {
	read := func(at, n int64) ([]byte, error) {
		b := make([]byte, n)
		_, err := io.ReadFull(io.NewSectionReader(r, at, n), b)
		return b, err
	}
	if p.End-p.Start < 16 {
		return nil, fmt.Errorf("truncated: the file ends before its first chunk: %w", io.ErrUnexpectedEOF)
	}
	b, err := read(p.Start, 8)
	if err == nil && int64(le.Uint64(b)) == -1 { // a writer that cannot seek puts it last
		b, err = read(size-8, 8)
	}
	if err != nil {
		return nil, err
	}
	at := int64(le.Uint64(b))
	if at < p.Start+8 || at > p.End-8 {
		return nil, fmt.Errorf("truncated or unfinished: the chunk table should be at byte %d, and the points end at %d: %w", at, p.End, io.ErrUnexpectedEOF)
	}
	if b, err = read(at, 8); err != nil {
		return nil, err
	}
	room, n := at-p.Start-8, int64(le.Uint32(b[4:]))
	if version := le.Uint32(b); version != 0 || n > min(room/int64(p.RecordSize)+16, maxChunks) {
		return nil, fmt.Errorf("corrupt chunk table: version %d, with %d chunks in %d bytes", version, n, room)
	}
	if b, err = read(at+8, min(p.End-at-8, 16*n+16)); err != nil {
		return nil, err
	}
	return decodeChunkTable(b, n, room, p)
}

func decodeChunkTable(table []byte, n, room int64, p Params) ([]chunk, error) {
	c, fixed, left := newCoder(table), le.Uint32(p.Description[12:]), p.Count
	var model residualModel
	var points, bytes uint32
	var chunks []chunk
	for i := range n {
		if fixed == variableChunks {
			points += uint32(model.decode(&c, 32, 0))
		} else {
			points = uint32(min(int64(fixed), left))
		}
		bytes += uint32(model.decode(&c, 32, 1))
		if c.read > len(table) {
			return nil, fmt.Errorf("truncated: the chunk table ends early: %w", io.ErrUnexpectedEOF)
		}
		if room -= int64(bytes); room < 0 || bytes > maxChunkBytes || points > 0 && int(bytes) < p.RecordSize {
			return nil, fmt.Errorf("corrupt chunk table: chunk %d has %d points in %d bytes", i+1, points, bytes)
		}
		if points == 0 && fixed != variableChunks && i < n-1 {
			return nil, fmt.Errorf("the file has %d chunks, too many for the %d points that its header claims", n, p.Count)
		}
		left -= int64(points)
		chunks = append(chunks, chunk{int64(points), int64(bytes)})
	}
	if left != 0 {
		return nil, fmt.Errorf("the chunks hold %d points, but the header claims %d", p.Count-left, p.Count)
	}
	return chunks, nil
}

func (r *reader) Read(b []byte) (n int, err error) {
	for n < len(b) {
		if len(r.pending) == 0 {
			if r.left == 0 && r.started == len(r.chunks) {
				return n, io.EOF
			}
			if err := r.advance(); err != nil {
				return n, fmt.Errorf("LAZ: chunk %d is corrupt: %w", r.started, err)
			}
		}
		copied := copy(b[n:], r.pending)
		n, r.pending = n+copied, r.pending[copied:]
	}
	return n, nil
}

// advance decodes a record. The format has no checksum, but damage nearly always
// makes a stream end before or after its last point.
func (r *reader) advance() error {
	if r.left > 0 {
		r.pending = r.decoder.next()
	} else if err := r.startChunk(); err != nil || r.left == 0 {
		return err
	}
	r.left--
	for _, c := range r.coders {
		switch {
		case c == nil:
		case c.read > len(c.input):
			return errors.New("its data ends before its points do")
		case r.left == 0 && c.read+4 < len(c.input):
			return errors.New("its data goes on after its points")
		}
	}
	return nil
}

func (r *reader) startChunk() (err error) {
	next := r.chunks[r.started]
	r.started++
	if int64(cap(r.data)) < next.bytes {
		if err := new(input.Budget).Spend(next.bytes); err != nil {
			return err
		}
		r.data = make([]byte, next.bytes)
	}
	data := r.data[:next.bytes]
	if _, err := io.ReadFull(r.source, data); err != nil || next.points == 0 {
		return err
	}
	if !r.layered {
		r.decoder = newPointwise(r.shape, data)
	} else if r.decoder, err = newLayered(r.shape, data, next.points); err != nil {
		return err
	}
	r.coders, r.left, r.pending = r.decoder.coders(), next.points, data[:r.shape.size]
	return nil
}
