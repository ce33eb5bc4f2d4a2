package las

import (
	"fmt"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/laz"
)

// maxRecordBytes is the most that the records in a [formats.Header] may hold together.
const maxRecordBytes = 64 << 20

// describesLayout reports whether a record would be false of the same points in another file.
func (v vlr) describesLayout() bool {
	const firstWaveID, lastWaveID, waveDataID, spatialIndexID = 100, 354, 65535, 30
	switch v.user {
	case laz.User, "copc":
		return true
	case "LAStools":
		return v.id == spatialIndexID
	case specUser:
		return v.id == extraID || v.id >= firstWaveID && v.id <= lastWaveID || v.id == waveDataID
	}
	return false
}

func (f *file) describe() (*formats.Header, error) {
	h := &formats.Header{
		Scale: f.scale, Offset: f.offset, Encoding: le.Uint16(f.header[atEncoding:]), TimeOffset: le.Uint16(f.header[atTimeOffset:]),
		SourceID: le.Uint16(f.header[atSourceID:]), ProjectID: [16]byte(f.header[atProjectID:]), System: text(f.header[atSystem:][:nameSize]),
		Day: le.Uint16(f.header[atDay:]), Year: le.Uint16(f.header[atYear:]),
	}
	var total int64
	for _, v := range slices.Concat(f.vlrs, f.evlrs) {
		size := v.end - v.data
		// A vendor's record of any size may follow the points. It is data, and no description.
		if v.describesLayout() || size > math.MaxUint16 && v.user != projectionUser && v.user != specUser {
			continue
		}
		total += size
		if total > maxRecordBytes {
			return nil, fmt.Errorf("the variable-length records are over the limit of %d MiB", maxRecordBytes>>20)
		}
		data, err := f.bytes(v.data, int(size), "a variable-length record")
		if err != nil {
			return nil, err
		}
		h.Records = append(h.Records, formats.Record{User: v.user, ID: v.id, Description: v.description, Data: data})
	}
	readSystem(h)
	return h, nil
}

// recordData returns the data of the first record of a kind, or nil.
func recordData(h *formats.Header, user string, id uint16) []byte {
	for _, r := range h.Records {
		if r.User == user && r.ID == id {
			return r.Data
		}
	}
	return nil
}

// isExtended reports whether a record is too long to go before the points.
func isExtended(r formats.Record) bool { return len(r.Data) > math.MaxUint16 }

func appendRecord(file []byte, r formats.Record) []byte {
	h := make([]byte, vlrHeaderSize)
	if isExtended(r) {
		h = make([]byte, evlrHeaderSize)
		le.PutUint64(h[20:], uint64(len(r.Data)))
	} else {
		le.PutUint16(h[20:], uint16(len(r.Data)))
	}
	copy(h[2:18], r.User)
	le.PutUint16(h[18:], r.ID)
	copy(h[len(h)-nameSize:], r.Description)
	return append(append(file, h...), r.Data...)
}
