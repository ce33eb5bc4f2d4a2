package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/fault"
)

const (
	lengthBytes    = 8 // the header's length comes first
	maxHeaderBytes = 100_000_000
	metadataKey    = "__metadata__"
)

var dtypeNames = map[array.DType]string{
	array.Float32: "F32", array.Float64: "F64", array.Float16: "F16", array.BFloat16: "BF16",
	array.Int8: "I8", array.Uint8: "U8", array.Int16: "I16", array.Uint16: "U16",
	array.Int32: "I32", array.Int64: "I64",
	array.Uint32: "U32", array.Uint64: "U64", array.Bool: "BOOL",
}

// entry is a tensor in the header. Offsets are its first byte and its end,
// counted from the end of the header.
type entry struct {
	DType   string  `json:"dtype"`
	Shape   []int   `json:"shape"`
	Offsets []int64 `json:"data_offsets"`

	shard string // the file that holds it, if an index lists it
}

func (e entry) spec() (array.Spec, error) {
	for dtype, name := range dtypeNames {
		if name == e.DType {
			spec := array.Spec{DType: dtype, Shape: slices.Clone(e.Shape)}
			_, err := spec.Bytes()
			return spec, err
		}
	}
	return array.Spec{}, fmt.Errorf("kiln has no type for %q: %w", e.DType, fault.ErrDType)
}

// check reports what is wrong with an entry on its own, in a file with so many
// bytes after the header.
func (e entry) check(available int64) error {
	if e.DType == "" || e.Shape == nil || len(e.Offsets) != 2 {
		return errors.New("want a dtype, a shape and two data_offsets")
	}
	first, end := e.Offsets[0], e.Offsets[1]
	if first < 0 || end < first {
		return fmt.Errorf("got data_offsets %v, want a range", e.Offsets)
	}
	if end > available {
		return fmt.Errorf("truncated: it ends at byte %d of %d: %w", end, available, io.ErrUnexpectedEOF)
	}
	spec, err := e.spec()
	size := spec.DType.Size()
	if w, foreign := widenings[e.DType]; foreign {
		spec, size = array.Spec{DType: array.Uint8, Shape: e.Shape}, w.size
		_, err = spec.Bytes()
	}
	if errors.Is(err, fault.ErrDType) {
		return nil // its size is unknown, and it is never read
	} else if err != nil {
		return err
	}
	if want := int64(spec.Len()) * int64(size); want != end-first {
		return fmt.Errorf("got %d bytes, want %d for %s%v: %w", end-first, want, e.DType, e.Shape, fault.ErrShape)
	}
	return nil
}

func (f *File) readHeader(r io.ReaderAt, size int64) error {
	if size < lengthBytes {
		return fmt.Errorf("truncated: %d bytes cannot hold a header: %w", size, io.ErrUnexpectedEOF)
	}
	var prefix [lengthBytes]byte
	if _, err := r.ReadAt(prefix[:], 0); err != nil {
		return err
	}
	length := binary.LittleEndian.Uint64(prefix[:])
	if length > maxHeaderBytes {
		return fmt.Errorf("not a safetensors file: it claims a header of %d bytes, and the limit is %d", length, maxHeaderBytes)
	}
	if f.start = lengthBytes + int64(length); f.start > size {
		return fmt.Errorf("truncated: the header ends at byte %d of %d: %w", f.start, size, io.ErrUnexpectedEOF)
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(io.NewSectionReader(r, lengthBytes, math.MaxInt32), text); err != nil {
		return err
	}
	if err := f.parse(text, size-f.start); err != nil {
		return err
	}
	return f.checkCover(size - f.start)
}

// parse walks the JSON object key by key, since decoding it into a map would
// let a repeated name replace the first.
func (f *File) parse(text []byte, available int64) error {
	if !bytes.HasPrefix(text, []byte("{")) || !utf8.Valid(text) || !json.Valid(text) {
		return errors.New("not a safetensors file: the header is not a JSON object")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if _, err := decoder.Token(); err != nil {
		return err
	}
	f.entries = map[string]entry{}
	seen := map[string]bool{}
	for decoder.More() {
		key, err := decoder.Token()
		if err != nil {
			return err
		}
		name, _ := key.(string)
		if seen[name] {
			return fmt.Errorf("the name %q appears twice", name)
		}
		if seen[name] = true; name == metadataKey {
			if err := decoder.Decode(&f.Metadata); err != nil {
				return fmt.Errorf("%s: %w", metadataKey, err)
			}
			continue
		}
		var e entry
		if err = decoder.Decode(&e); err == nil {
			err = e.check(available)
		}
		if err != nil {
			return fmt.Errorf("tensor %q: %w", name, err)
		}
		f.entries[name] = e
	}
	return nil
}

// checkCover reports an error unless each byte belongs to exactly one tensor.
func (f *File) checkCover(available int64) error {
	names := f.Names()
	slices.SortStableFunc(names, func(a, b string) int {
		x, y := f.entries[a].Offsets, f.entries[b].Offsets
		return cmp.Or(cmp.Compare(x[0], y[0]), cmp.Compare(x[1], y[1]))
	})
	var end int64
	for i, name := range names {
		span := f.entries[name].Offsets
		if span[0] < end {
			return fmt.Errorf("tensor %q overlaps tensor %q", name, names[i-1])
		}
		if span[0] > end {
			return fmt.Errorf("the %d bytes before tensor %q belong to no tensor", span[0]-end, name)
		}
		end = span[1]
	}
	if end < available {
		return fmt.Errorf("the last %d bytes belong to no tensor", available-end)
	}
	return nil
}
