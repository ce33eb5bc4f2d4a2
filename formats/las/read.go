// Package las reads and writes the ASPRS LAS files of lidar surveys: versions
// 1.0 to 1.5, point formats 0 to 10, plain or compressed as LAZ.
//
// A point's label is its classification, without the flags that share its byte
// in formats 0 to 5. The fields are intensity, return_number, number_of_returns,
// classification_flags (1 synthetic, 2 key point, 4 withheld, 8 overlap),
// scan_angle in degrees, user_data, point_source_id, then gps_time and nir where
// the format has them, then the extra bytes that the file describes, scaled.
//
// Colours keep their high byte, unless no value in the file is above 255: many
// writers store 8-bit colours as they are.
//
// [Read] holds up to 2^30 values (2^27 on a 32-bit machine). [Scan] and
// [Relabel] take files of any size. LAZ of more than 32 MiB of records may have
// shrunk 600 times at most.
package las

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/columns"
	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/formats/internal/laz"
)

// The most points, and bytes of records, that are handled at a time.
const partPoints, partBytes = 1 << 16, 4 << 20

// Read reads the cloud in the size bytes of r. If they end early, the error
// wraps [io.ErrUnexpectedEOF].
func Read(r io.ReaderAt, size int64) (*formats.Cloud, error) {
	f, err := open(r, size)
	var cloud *formats.Cloud
	if err == nil {
		cloud, err = f.readAll()
	}
	if err != nil {
		return nil, fmt.Errorf("las: %w", err)
	}
	return cloud, nil
}

// ReadFile is [Read] on the file at path.
func ReadFile(path string) (cloud *formats.Cloud, err error) {
	err = withFile(path, func(f *file) error {
		cloud, err = f.readAll()
		return err
	})
	return cloud, err
}

// Scan calls visit on the points of the file at path, in order, in parts of at
// most 65,536 that visit may keep. It stops at visit's first error, and returns
// it as it is.
func Scan(path string, visit func(part *formats.Cloud) error) error {
	return withFile(path, func(f *file) error {
		d, err := f.newDecoder()
		if err != nil {
			return err
		}
		looked := false
		return f.eachBlock(func(records []byte) error {
			if !looked && d.hasColor(records) { // black is the same at either width
				looked = true
				if err := d.lookForWideColor(); err != nil {
					return err
				}
			}
			part := d.newCloud(len(records) / f.recordSize)
			d.appendTo(part, records)
			return callers(visit(part))
		})
	})
}

// callerError is an error from the caller's function or writer, for which the
// file is not to blame.
type callerError struct{ error }

func callers(err error) error {
	if err == nil {
		return nil
	}
	return callerError{err}
}

func withFile(path string, use func(*file) error) error {
	r, err := os.Open(path)
	if err != nil {
		return err
	}
	defer r.Close()
	info, err := r.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s: las: not a regular file", path)
	}
	f, err := open(r, info.Size())
	if err == nil {
		err = use(f)
	}
	if passed, ok := errors.AsType[callerError](err); ok {
		return passed.error
	}
	if err != nil {
		return fmt.Errorf("%s: las: %w", path, err)
	}
	return nil
}

// eachBlock calls visit on the uncompressed records, a bounded number at a time.
func (f *file) eachBlock(visit func(records []byte) error) error {
	r, err := f.records()
	if err != nil {
		return err
	}
	step := min(f.count, partPoints, int64(partBytes/f.recordSize))
	block := make([]byte, int(step)*f.recordSize)
	for left := f.count; left > 0; left -= step {
		block = block[:int(min(left, step))*f.recordSize]
		if _, err := io.ReadFull(r, block); err != nil {
			return err
		}
		if err := visit(block); err != nil {
			return err
		}
	}
	return nil
}

func (f *file) records() (io.Reader, error) {
	if !f.compressed() {
		return io.NewSectionReader(f.r, f.start, f.end-f.start), nil
	}
	description, err := f.payload(laz.User, laz.RecordID)
	if err != nil {
		return nil, err
	}
	return laz.NewReader(f.r, f.size, laz.Params{
		Description: description, Format: int(f.format), RecordSize: f.recordSize, Count: f.count, Start: f.start, End: f.end,
	})
}

func (f *file) readAll() (*formats.Cloud, error) {
	dims, err := f.dimensions()
	if err != nil {
		return nil, err
	}
	values := int64(4 + len(dims))
	if limit := columns.MaxValues / values; f.count > limit {
		return nil, fmt.Errorf("the header claims %d points, over the limit of %d that are read at once", f.count, limit)
	}
	// A compressed file's count is proved only by decoding, so little is reserved on its word.
	reserved, each := min(f.count, 12*(f.end-f.start)/int64(f.recordSize)), int64(8)
	if reserved < f.count {
		each = columns.AppendedBytes
	}
	if err := new(input.Budget).Spend(f.count * values * each); err != nil {
		return nil, fmt.Errorf("the header claims %d points: %w", f.count, err)
	}
	d, err := f.newDecoder()
	if err != nil {
		return nil, err
	}
	cloud := d.newCloud(int(reserved))
	err = f.eachBlock(func(records []byte) error {
		if d.findsWideColor(records) {
			clear(cloud.Color) // the high bytes so far
		}
		d.appendTo(cloud, records)
		return nil
	})
	if err != nil {
		return nil, err
	}
	return cloud, nil
}
