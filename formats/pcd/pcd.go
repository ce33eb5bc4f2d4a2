// Package pcd reads the Point Cloud Library's .pcd files: ascii, binary and
// binary_compressed, organised or not.
//
// # Header
//
// Keywords and field names may be in any letter case, and fields in any order.
// Only FIELDS, which must have x, y and z, and DATA are required; binary data
// also needs POINTS or WIDTH. SIZE, TYPE and COUNT default to one float32.
// VIEWPOINT is not applied, and an organised cloud comes back row after row.
//
// # Values
//
// Each value is read in the type that the header declares, in ascii files too,
// and then widened to float64. Fields named "_" are padding and are dropped. The
// first four-byte field named rgb or rgba is the colour; its alpha is dropped.
// Binary data is little-endian.
//
// # Limits
//
// A file may hold 2^30 values (2^27 on a 32-bit machine), 2^16 for each point,
// and lines of 4 MiB. Compressed data of more than 32 MiB may have shrunk 32 times
// at most. Memory grows with the data that is there, not with what a header claims.
// An ascii file cut inside its very last number cannot be told from a whole one.
package pcd

import (
	"fmt"
	"io"
	"math"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/columns"
	"github.com/kiln/kiln/formats/internal/input"
)

const (
	maxValues      = min(1<<30, math.MaxInt/16+1)
	maxPointValues = 1 << 16
)

// Read reads the cloud that r holds.
//
// A header with no points gives an empty cloud. Input of zero bytes is an
// error, and so is one with more or fewer points than its header claims; if it
// ends early, the error wraps [io.ErrUnexpectedEOF]. Errors in text name the line.
func Read(r io.Reader) (*formats.Cloud, error) {
	cloud, err := read(input.NewReader(r))
	if err != nil {
		return nil, fmt.Errorf("pcd: %w", err)
	}
	columns.Recognise(cloud)
	return cloud, nil
}

// ReadFile is [Read] on the file at path.
func ReadFile(path string) (*formats.Cloud, error) { return input.File(path, Read) }

func read(r *input.Reader) (*formats.Cloud, error) {
	lines, err := input.NewLines(r)
	if err != nil {
		return nil, err
	}
	h, err := readHeader(lines)
	if err != nil {
		return nil, err
	}
	switch h.encoding {
	case asciiData:
		return readASCII(lines, h)
	case binaryData:
		return readBinary(r, h)
	default:
		return readCompressed(r, h)
	}
}
