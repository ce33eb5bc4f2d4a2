package pcd

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/input"
	"github.com/kiln/kiln/internal/half"
)

// readBinary reads one record for each point.
func readBinary(r *input.Reader, h *header) (*formats.Cloud, error) {
	record := h.fields.bytes()
	data, err := r.Take(h.points*record, fmt.Sprintf("the %d points that its header claims", h.points))
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(skipPadding(r, h), r.Spend(h.cloudBytes())); err != nil {
		return nil, err
	}
	cloud := h.fields.newCloud(h.points)
	if h.points > 0 {
		for _, f := range h.fields {
			f.decode(cloud, data, record)
			data = data[f.bytes():]
		}
	}
	return cloud, nil
}

// skipPadding reads the zeros or line ends that some writers put after the
// points. Anything else means that the header does not describe the data.
func skipPadding(r io.Reader, h *header) error {
	chunk := make([]byte, 4096)
	for {
		n, err := r.Read(chunk)
		if len(bytes.TrimLeft(chunk[:n], "\x00\r\n")) > 0 {
			return fmt.Errorf("more data after the %d points of %d bytes that the header claims", h.points, h.fields.bytes())
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

var lzfGrowth = input.Growth{Free: 32 << 20, Most: 32}

// readCompressed reads two sizes and an LZF block, which holds all the values of
// the first field, then all those of the second, and so on. The sizes confirm
// the header, so whatever follows the block is ignored.
func readCompressed(r *input.Reader, h *header) (*formats.Cloud, error) {
	if _, err := r.Peek(1); h.points == 0 && errors.Is(err, io.EOF) {
		return h.fields.newCloud(0), nil
	}
	sizes, err := r.Take(8, "the sizes of the compressed data")
	if err != nil {
		return nil, err
	}
	packed, unpacked := int64(binary.LittleEndian.Uint32(sizes)), int64(binary.LittleEndian.Uint32(sizes[4:]))
	layout := h.fields
	if unpacked != int64(h.points*layout.bytes()) {
		layout = layout.withoutPadding() // writers differ on whether it is stored
	}
	size := h.points * layout.bytes()
	if unpacked != int64(size) {
		return nil, fmt.Errorf("the compressed data claims to expand to %d bytes, want %d for the header's %d points",
			unpacked, size, h.points)
	}
	if packed > min(2*unpacked, math.MaxInt/2) {
		return nil, fmt.Errorf("the compressed data claims %d bytes, too many to expand to %d", packed, unpacked)
	}
	block, err := r.Take(int(packed), "the compressed data")
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(lzfGrowth.Check(unpacked, packed), r.Spend(unpacked+h.cloudBytes())); err != nil {
		return nil, err
	}
	data, err := expandLZF(block, size)
	if err != nil {
		return nil, fmt.Errorf("corrupt compressed data: %w", err)
	}
	cloud := layout.newCloud(h.points)
	if h.points > 0 {
		for _, f := range layout {
			f.decode(cloud, data, f.bytes())
			data = data[h.points*f.bytes():]
		}
	}
	return cloud, nil
}

// decode fills in f for every point of c. Point i is at data[i*step].
func (f *field) decode(c *formats.Cloud, data []byte, step int) {
	n := c.Len()
	switch f.role {
	case padding:
	case color:
		for i := range n {
			bgr, rgb := data[i*step:][:3], c.Color[3*i:][:3]
			rgb[0], rgb[1], rgb[2] = bgr[2], bgr[1], bgr[0]
		}
	case coordinate, extra:
		values, stride := f.column(c)
		if f.kind == float && f.size == 4 && f.count == 1 { // nearly every field
			for i := range n {
				values[i*stride] = float64(math.Float32frombits(binary.LittleEndian.Uint32(data[i*step:])))
			}
			return
		}
		for i := range n {
			for j := range f.count {
				values[i*stride+j] = f.value(data[i*step+j*f.size:])
			}
		}
	}
}

// value returns the one value at the start of data.
func (f *field) value(data []byte) float64 {
	var word [8]byte
	copy(word[:], data[:f.size])
	bits := binary.LittleEndian.Uint64(word[:])
	switch {
	case f.kind == unsigned:
		return float64(bits)
	case f.kind == signed:
		unused := 64 - 8*f.size
		return float64(int64(bits<<unused) >> unused)
	case f.size == 2:
		return float64(half.FromF16(uint16(bits)))
	case f.size == 4:
		return float64(math.Float32frombits(uint32(bits)))
	}
	return math.Float64frombits(bits)
}
