package las

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/formats/internal/scalar"
)

var le = binary.LittleEndian

// Where things are in the public header.
const (
	atSourceID    = 4
	atEncoding    = 6
	atProjectID   = 8
	atVersion     = 24
	atSystem      = 26
	atSoftware    = 58
	atDay         = 90
	atYear        = 92
	atHeaderSize  = 94
	atPointsStart = 96
	atVLRCount    = 100
	atFormat      = 104
	atRecordSize  = 105
	atLegacyCount = 107
	atScale       = 131
	atOffset      = 155
	atBounds      = 179
	atWaveStart   = 227 // from version 1.3
	atEVLRStart   = 235 // from version 1.4
	atEVLRCount   = 243
	atCount       = 247
	atTimeBounds  = 375 // from version 1.5
	atTimeOffset  = 391
)

const (
	headerSize12, headerSize13    = 227, 235
	headerSize14, headerSize15    = 375, 393
	vlrHeaderSize, evlrHeaderSize = 54, 60
	compressedBits                = 0xc0 // of the format's byte; the upper one decides
	maxVLRs                       = 1 << 16
)

// vlr locates a variable-length record, extended or not.
type vlr struct {
	user, description string
	id                uint16
	start, data, end  int64
}

// file is a LAS file whose header has been checked against its size.
type file struct {
	r    io.ReaderAt
	size int64

	header        []byte // always headerSize15 bytes; zero where the version has none
	headerSize    int    // how many of them the version has
	format        pointFormat
	recordSize    int
	count         int64
	start, end    int64 // of the point data
	waveStart     int64 // 0 unless the file holds waveforms
	scale, offset [3]float64
	vlrs, evlrs   []vlr
}

func (f *file) compressed() bool { return f.header[atFormat]&0x80 != 0 }

func (f *file) bytes(at int64, n int, what string) ([]byte, error) {
	if int64(n) > f.size-at {
		return nil, fmt.Errorf("truncated: the file ends at byte %d, before the end of %s: %w", f.size, what, io.ErrUnexpectedEOF)
	}
	b := make([]byte, n)
	_, err := io.ReadFull(io.NewSectionReader(f.r, at, int64(n)), b)
	return b, err
}

func open(r io.ReaderAt, size int64) (*file, error) {
	if size <= 0 {
		return nil, input.ErrEmpty
	}
	f := &file{r: r, size: size}
	for _, step := range []func() error{f.readHeader, f.parseLayout, f.readVLRs, f.parseCount} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return f, nil
}

func (f *file) readHeader() error {
	h, err := f.bytes(0, int(min(f.size, 4)), "the header")
	if err != nil {
		return err
	}
	if string(h) != "LASF"[:len(h)] {
		return fmt.Errorf("the file starts with %q, want \"LASF\"", h)
	}
	if h, err = f.bytes(0, headerSize12, "the header"); err != nil {
		return err
	}
	major, minor := h[atVersion], h[atVersion+1]
	if major != 1 {
		return fmt.Errorf("got version %d.%d, want 1.0 or a later 1.x", major, minor)
	}
	// Each version has only added to the end of the header.
	f.headerSize = [...]int{headerSize12, headerSize12, headerSize12, headerSize13, headerSize14, headerSize15}[min(minor, 5)]
	if claimed := int(le.Uint16(h[atHeaderSize:])); claimed < f.headerSize {
		return fmt.Errorf("the header claims to be %d bytes, want at least %d for version 1.%d", claimed, f.headerSize, minor)
	}
	h, err = f.bytes(0, f.headerSize, "the header")
	f.header = make([]byte, headerSize15)
	copy(f.header, h)
	return err
}

func (f *file) parseLayout() error {
	h := f.header
	f.format, f.recordSize = pointFormat(h[atFormat]&^compressedBits), int(le.Uint16(h[atRecordSize:]))
	if int(f.format) >= len(layouts) {
		return fmt.Errorf("got point format %d, want 0 to 10", f.format)
	}
	if want := layouts[f.format].size; f.recordSize < want {
		return fmt.Errorf("got records of %d bytes, want at least %d for point format %d", f.recordSize, want, f.format)
	}
	for axis := range 3 {
		scale, offset := scalar.Float64.Get(h[atScale+8*axis:]), scalar.Float64.Get(h[atOffset+8*axis:])
		if reach := math.Abs(scale)*(1<<31) + math.Abs(offset); scale == 0 || !(reach <= math.MaxFloat64) {
			return fmt.Errorf("%c has scale %v and offset %v, want finite numbers and a scale other than 0", "xyz"[axis], scale, offset)
		}
		f.scale[axis], f.offset[axis] = scale, offset
	}
	f.start, f.end = int64(le.Uint32(h[atPointsStart:])), f.size
	if f.start < int64(le.Uint16(h[atHeaderSize:])) {
		return fmt.Errorf("the points claim to start at byte %d, inside the header", f.start)
	}
	_, err := f.bytes(f.start, 0, "the records that precede the points")
	return err
}

func (f *file) readVLRs() (err error) {
	h := f.header
	f.vlrs, err = f.walk(int64(le.Uint16(h[atHeaderSize:])), f.start, le.Uint32(h[atVLRCount:]), vlrHeaderSize)
	if err != nil {
		return fmt.Errorf("before the points: %w", err)
	}
	if n := le.Uint32(h[atEVLRCount:]); n > 0 {
		if f.end = int64(le.Uint64(h[atEVLRStart:])); f.end < f.start {
			return fmt.Errorf("the extended records claim to start at byte %d, before the points", f.end)
		}
		if f.evlrs, err = f.walk(f.end, f.size, n, evlrHeaderSize); err != nil {
			return fmt.Errorf("truncated or corrupt after the points: %w", err)
		}
		f.end = min(f.end, f.size)
	}
	if wave := int64(le.Uint64(h[atWaveStart:])); layouts[f.format].wave && wave >= f.start && wave < f.size {
		f.end, f.waveStart = min(f.end, wave), wave
	}
	return nil
}

// walk locates n records that lie between at and end. There may be fewer: tools
// drop records and leave their count.
func (f *file) walk(at, end int64, n uint32, headerSize int) ([]vlr, error) {
	if n > maxVLRs {
		return nil, fmt.Errorf("the header claims %d variable-length records, over the limit of %d", n, maxVLRs)
	}
	var records []vlr
	for i := uint32(0); i < n && at < end; i++ {
		h, err := f.bytes(at, headerSize, "a variable-length record")
		if err != nil {
			return nil, err
		}
		v := vlr{user: text(h[2:18]), description: text(h[headerSize-nameSize:]), id: le.Uint16(h[18:]), start: at, data: at + int64(headerSize)}
		length := uint64(le.Uint16(h[20:]))
		if headerSize == evlrHeaderSize {
			length = le.Uint64(h[20:])
		}
		if v.data > end || length > uint64(end-v.data) {
			return nil, fmt.Errorf("variable-length record %d of %d runs past byte %d", i+1, n, end)
		}
		v.end = v.data + int64(length)
		records, at = append(records, v), v.end
	}
	return records, nil
}

func (f *file) parseCount() error {
	count := f.claimedCount()
	if count > math.MaxInt64/uint64(f.recordSize) {
		return fmt.Errorf("the header claims %d points, more than a file can hold", count)
	}
	f.count = int64(count)
	switch room := (f.end - f.start) / int64(f.recordSize); {
	case f.compressed():
	case room < f.count:
		return fmt.Errorf("truncated: the file holds %d of the %d points that its header claims: %w", room, count, io.ErrUnexpectedEOF)
	case room > f.count:
		return f.checkSpareBytes(room)
	}
	return nil
}

// checkSpareBytes allows anything after the points but more points, which a writer
// that did not finish leaves uncounted. Those are whole records, and the first lies
// within the header's bounds, give or take their size, unless it has none yet.
func (f *file) checkSpareBytes(room int64) error {
	record, err := f.bytes(f.start+f.count*int64(f.recordSize), f.recordSize, "the points")
	if err != nil || (f.end-f.start)%int64(f.recordSize) != 0 || slices.Max(record) == 0 {
		return err
	}
	for axis := 0; axis < 3 && f.count > 0; axis++ {
		high, low := scalar.Float64.Get(f.header[atBounds+16*axis:]), scalar.Float64.Get(f.header[atBounds+16*axis+8:])
		if v := f.coordinate(record, axis); v < low-(high-low) || v > high+(high-low) {
			return nil
		}
	}
	return fmt.Errorf("the file holds %d points, more than the %d that its header claims", room, f.count)
}

func (f *file) coordinate(record []byte, axis int) float64 {
	// The conversion forbids a fused multiply-add, so all machines agree.
	return float64(float64(int32(le.Uint32(record[4*axis:])))*f.scale[axis]) + f.offset[axis]
}

// payload returns the data of the first record of a kind, or nil.
func (f *file) payload(user string, id uint16) ([]byte, error) {
	for _, records := range [][]vlr{f.vlrs, f.evlrs} {
		for _, v := range records {
			if v.user == user && v.id == id {
				if v.end-v.data > 1<<20 {
					return nil, errors.New("the record that describes the points is over the limit of 1 MiB")
				}
				return f.bytes(v.data, int(v.end-v.data), "a variable-length record")
			}
		}
	}
	return nil, nil
}

func text(b []byte) string {
	b, _, _ = bytes.Cut(b, []byte{0})
	return string(bytes.TrimSpace(b))
}
