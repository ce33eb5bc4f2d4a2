package las

import (
	"errors"
	"math"
	"runtime"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/scalar"
	"github.com/kiln/kiln/internal/mem"
	"github.com/kiln/kiln/internal/par"
)

// decoder turns records into points.
type decoder struct {
	*file
	described *formats.Header
	dims      []dimension
	colorByte int // which of a channel's two bytes is kept
}

func (f *file) newDecoder() (*decoder, error) {
	dims, err := f.dimensions()
	if err != nil {
		return nil, err
	}
	described, err := f.describe()
	if err != nil {
		return nil, err
	}
	return &decoder{file: f, described: described, dims: dims}, nil
}

// findsWideColor reports whether these records are the first to have a 16-bit colour.
func (d *decoder) findsWideColor(records []byte) bool {
	at := layouts[d.format].color
	for ; at > 0 && d.colorByte == 0 && at < len(records); at += d.recordSize {
		if records[at+1]|records[at+3]|records[at+5] != 0 {
			d.colorByte = 1
			return true
		}
	}
	return false
}

// hasColor reports whether any of these records is not black.
func (d *decoder) hasColor(records []byte) bool {
	for at := layouts[d.format].color; at > 0 && at < len(records); at += d.recordSize {
		if [6]byte(records[at:]) != [6]byte{} {
			return true
		}
	}
	return false
}

// lookForWideColor reads the file up to its first 16-bit colour.
func (d *decoder) lookForWideColor() error {
	found := errors.New("found a 16-bit colour")
	err := d.eachBlock(func(records []byte) error {
		if d.findsWideColor(records) {
			return found
		}
		return nil
	})
	if errors.Is(err, found) {
		return nil
	}
	return err
}

func (d *decoder) newCloud(capacity int) *formats.Cloud {
	c := &formats.Cloud{XYZ: room[float64](3 * capacity), Labels: room[int32](capacity), ASPRS: true, Header: d.described}
	if layouts[d.format].color > 0 {
		c.Color = room[uint8](3 * capacity)
	}
	for _, dim := range d.dims {
		c.Fields = append(c.Fields, formats.Field{Name: dim.name, Count: 1, Values: room[float64](capacity)})
	}
	return c
}

func room[T mem.Number](n int) []T { return mem.Uninitialized[T](n)[:0] }

func extended[T any](s []T, n int) []T { return slices.Grow(s, n)[:len(s)+n] }

func (d *decoder) appendTo(c *formats.Cloud, records []byte) {
	first, n := len(c.Labels), len(records)/d.recordSize
	c.XYZ, c.Labels = extended(c.XYZ, 3*n), extended(c.Labels, n)
	if c.Color != nil {
		c.Color = extended(c.Color, 3*n)
	}
	for i := range c.Fields {
		c.Fields[i].Values = extended(c.Fields[i].Values, n)
	}
	const inCache = 512
	threads := runtime.GOMAXPROCS(0)
	par.Reserve(threads)
	_ = par.For(nil, threads, n, inCache, func(_, start, end int) {
		d.decode(c, first+start, first+end, records[start*d.recordSize:end*d.recordSize])
	})
}

// decode sets the points from start up to end.
func (d *decoder) decode(c *formats.Cloud, start, end int, records []byte) {
	class, mask := d.format.class()
	xyz, labels, size := c.XYZ[3*start:3*end], c.Labels[start:end], d.recordSize
	for i := range labels {
		r := records[i*size:][:size]
		xyz[3*i], xyz[3*i+1], xyz[3*i+2] = d.coordinate(r, 0), d.coordinate(r, 1), d.coordinate(r, 2)
		labels[i] = int32(r[class] & mask)
	}
	if c.Color != nil {
		colors, channels := c.Color[3*start:3*end], records[layouts[d.format].color+d.colorByte:]
		for i := range labels {
			colors[3*i], colors[3*i+1], colors[3*i+2] = channels[i*size], channels[i*size+2], channels[i*size+4]
		}
	}
	for i := range d.dims {
		d.dims[i].getAll(c.Fields[i].Values[start:end], records, size)
	}
}

// getAll is get for each of some records, with a loop of its own for each kind of standard dimension.
func (d *dimension) getAll(values []float64, records []byte, size int) {
	switch from := records[d.at:]; {
	case d.bits > 0 || d.scale == 0 && d.kind == scalar.Uint8:
		shift, mask := d.shift&7, byte(0xff)>>((8-d.bits)&7)
		for i := range values {
			values[i] = float64(int32(from[i*size] >> shift & mask))
		}
	case d.scale == 0 && d.kind == scalar.Int8:
		for i := range values {
			values[i] = float64(int8(from[i*size]))
		}
	case d.scale == 0 && d.kind == scalar.Uint16:
		for i := range values {
			values[i] = float64(int32(le.Uint16(from[i*size:])))
		}
	case d.scale == 0 && d.kind == scalar.Float64:
		for i := range values {
			values[i] = math.Float64frombits(le.Uint64(from[i*size:]))
		}
	default:
		for i := range values {
			values[i] = d.get(records[i*size:])
		}
	}
}
