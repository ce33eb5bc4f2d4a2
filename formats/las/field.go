package las

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/scalar"
)

// AddField writes to w the LAS file that write writes, with values as a float32 field in
// each point's extra bytes. If the file has a float32 field of that name, they replace its values.
// An error from write is returned as it is.
func AddField(w io.Writer, name string, values []float32, write func(io.Writer) error) error {
	return withStream(write, func(s *stream) error {
		if int64(len(values)) != s.count {
			return fmt.Errorf("field %q: got %d values, want one for each of %d points", name, len(values), s.count)
		}
		head, at, err := s.placeField(name)
		if err != nil {
			return err
		}
		if _, err := w.Write(head); err != nil {
			return callers(err)
		}
		size := max(s.recordSize, at+4)
		var in, out []byte
		for part := range slices.Chunk(values, partBytes/size) {
			in, out = extended(in[:0], len(part)*s.recordSize), extended(out[:0], len(part)*size)
			if _, err := io.ReadFull(s.points, in); err != nil {
				return fmt.Errorf("truncated: the file ends before its points do: %w", io.ErrUnexpectedEOF)
			}
			for i, v := range part {
				copy(out[i*size:], in[i*s.recordSize:][:s.recordSize])
				le.PutUint32(out[i*size+at:], math.Float32bits(v))
			}
			if _, err := w.Write(out); err != nil {
				return callers(err)
			}
		}
		_, err = io.Copy(w, s.points)
		return callers(err)
	})
}

// placeField returns the head of the file with a float32 field, and where that is in a record.
func (s *stream) placeField(name string) (head []byte, at int, _ error) {
	dims, described, err := s.describedDimensions()
	if err != nil {
		return nil, 0, err
	}
	i := slices.IndexFunc(dims, func(d dimension) bool { return d.name == strings.ToLower(name) })
	switch {
	case i >= 0 && dims[i].kind == scalar.Float32 && dims[i].scale == 0:
		return s.head, dims[i].at, nil
	case i >= 0:
		return nil, 0, fmt.Errorf("the file already has a field %q, of another type than float32", name)
	case name == "" || len(name) > nameSize:
		return nil, 0, fmt.Errorf("got a field named %q, want a name of 1 to %d bytes", name, nameSize)
	}
	var descriptors []byte
	if described > layouts[s.format].size {
		descriptors, _ = s.payload(specUser, extraID) // it has just been read
	}
	for ; described < s.recordSize; described++ {
		descriptors = appendDescriptor(descriptors, fmt.Sprint("byte_", described), scalar.Uint8)
	}
	descriptors = appendDescriptor(descriptors, name, scalar.Float32)
	if max(len(descriptors), s.recordSize+4) > math.MaxUint16 {
		return nil, 0, fmt.Errorf("the file has no room for the field %q", name)
	}
	head = s.newHead(formats.Record{User: specUser, ID: extraID, Data: descriptors}, s.count*int64(s.recordSize+4))
	le.PutUint16(head[atRecordSize:], uint16(s.recordSize+4))
	return head, s.recordSize, nil
}

func appendDescriptor(descriptors []byte, name string, kind scalar.Type) []byte {
	descriptor := make([]byte, descriptorSize)
	descriptor[atKind] = byte(kind)
	copy(descriptor[atName:], name)
	return append(descriptors, descriptor...)
}
