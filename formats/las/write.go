package las

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/columns"
	"github.com/kiln/kiln/formats/internal/scalar"
	"github.com/kiln/kiln/internal/atomicfile"
)

// Write writes c as LAS 1.4, in point format 6, or 7 if it has colours. To
// change the classes of a LAS file, use [Relabel], which keeps everything else.
//
// What c.Header says is kept. If its coordinate system is in GeoTIFF keys alone,
// which those formats may not have, the format is 1 or 3, as long as the classes
// are below 32. If its times have an offset, the version is 1.5.
//
// An axis keeps the header's grid if all its coordinates are still on it. Otherwise
// its scale is the smallest power of ten at which its range fits 32 bits, so a
// coordinate moves by about a billionth of that range at most. A field goes to the
// standard dimension of its name if all its values fit there, and otherwise to
// extra bytes; "source_" is put before a name that is taken.
//
// Coordinates that are not finite, labels outside 0 to 255, names over 32 bytes
// and more than 341 extra fields are errors, and then nothing is written.
func Write(w io.Writer, c *formats.Cloud) error {
	e := &encoder{cloud: c, header: cmp.Or(c.Header, new(formats.Header))}
	e.chooseFormat()
	for _, step := range []func() error{c.Check, e.checkLabels, e.chooseGrid, e.placeFields} {
		if err := step(); err != nil {
			return fmt.Errorf("las: %w", err)
		}
	}
	out := bufio.NewWriter(w)
	before, after := e.frame()
	_, _ = out.Write(before) // Flush reports the first error
	record := make([]byte, e.recordSize)
	for i := range c.Len() {
		e.encode(record, i)
		_, _ = out.Write(record)
	}
	_, _ = out.Write(after)
	return out.Flush()
}

// WriteFile is [Write] to the file at path, which appears whole or not at all.
// It is compressed if its name ends in .laz.
func WriteFile(path string, c *formats.Cloud) error {
	write := func(w io.Writer) error { return Write(w, c) }
	if !strings.EqualFold(filepath.Ext(path), ".laz") {
		return atomicfile.Write(path, write)
	}
	return atomicfile.Write(path, func(w io.Writer) error { return Compress(w, write) })
}

type encoder struct {
	cloud                    *formats.Cloud
	header                   *formats.Header
	format                   pointFormat
	recordSize               int
	scale, offset, low, high [3]float64
	dims                     []dimension
	values                   [][]float64 // for each of dims
	descriptors              []byte
}

func (e *encoder) chooseFormat() {
	plain, colored := pointFormat(6), pointFormat(7)
	if hasOnlyGeoTIFF(e.header) && e.header.Encoding&timeOffsetEncoding == 0 &&
		!slices.ContainsFunc(e.cloud.Labels, func(label int32) bool { return label > 31 }) {
		plain, colored = 1, 3
	}
	e.format = plain
	if e.cloud.Color != nil {
		e.format = colored
	}
}

func (e *encoder) checkLabels() error {
	for i, label := range e.cloud.Labels {
		if label < 0 || label > math.MaxUint8 {
			return fmt.Errorf("point %d has class %d, but LAS holds only 0 to 255; PLY holds any", i, label)
		}
	}
	return nil
}

func (e *encoder) chooseGrid() error {
	for i, v := range e.cloud.XYZ {
		if !(math.Abs(v) <= 1e100) {
			return fmt.Errorf("point %d has the coordinate %v, which LAS cannot hold; PLY can", i/3, v)
		}
		if i < 3 {
			e.low[i], e.high[i] = v, v
		}
		e.low[i%3], e.high[i%3] = min(e.low[i%3], v), max(e.high[i%3], v)
	}
	for axis := range 3 {
		e.scale[axis], e.offset[axis] = e.header.Scale[axis], e.header.Offset[axis]
		if e.isOnGrid(axis) {
			continue
		}
		low, high := e.low[axis], e.high[axis]
		// A step finer than float64's own gains nothing.
		step := max((high-low)/4e9, 1e-15*max(-low, high), 1e-15)
		exponent := int(math.Ceil(math.Log10(step)))
		round := math.Pow10(exponent + 8)
		e.scale[axis], e.offset[axis] = math.Pow10(exponent), math.Round((low+high)/2/round)*round
	}
	return nil
}

func (e *encoder) isOnGrid(axis int) bool {
	for i := axis; i < len(e.cloud.XYZ); i += 3 {
		if v := e.cloud.XYZ[i]; !scalar.Int32.Holds(e.quantise(v, axis)) || e.snapped(v, axis) != v {
			return false
		}
	}
	return e.scale[axis] != 0
}

// snapped returns a coordinate as it will be read.
func (e *encoder) snapped(v float64, axis int) float64 {
	return float64(e.quantise(v, axis)*e.scale[axis]) + e.offset[axis]
}

func (e *encoder) quantise(v float64, axis int) float64 {
	return math.Round((v - e.offset[axis]) / e.scale[axis])
}

// reserved holds the standard names that are not among a format's dimensions.
var reserved = []string{
	"x", "y", "z", "classification", "red", "green", "blue", "synthetic", "key_point", "withheld", "overlap",
	"scanner_channel", "scan_direction_flag", "edge_of_flight_line",
}

func (e *encoder) placeFields() error {
	e.recordSize = layouts[e.format].size
	standard := e.format.dimensions()
	for _, f := range columns.Flat(e.cloud) {
		d := dimension{name: f.Name, at: e.recordSize, kind: scalar.Float64}
		i := slices.IndexFunc(standard, func(s dimension) bool { return s.name == f.Name })
		if i >= 0 && standard[i].holds(f.Values) {
			d = standard[i]
		} else if i >= 0 || slices.Contains(reserved, f.Name) {
			d.name = "source_" + f.Name
		}
		if d.name == "" || len(d.name) > nameSize || slices.ContainsFunc(e.dims, func(o dimension) bool { return o.name == d.name }) {
			return fmt.Errorf("got a field named %q, want a name of its own of 1 to %d bytes", d.name, nameSize)
		}
		if d.at == e.recordSize {
			if scalar.Float32.HoldsAll(f.Values) {
				d.kind = scalar.Float32
			}
			e.descriptors = appendDescriptor(e.descriptors, d.name, d.kind)
			if len(e.descriptors) > math.MaxUint16 {
				return fmt.Errorf("over the limit of %d extra fields", math.MaxUint16/descriptorSize)
			}
			e.recordSize += d.kind.Size()
		}
		e.dims, e.values = append(e.dims, d), append(e.values, f.Values)
	}
	return nil
}

func (d *dimension) stored(v float64) float64 {
	if d.scale != 0 {
		return math.Round(v / d.scale)
	}
	return v
}

func (d *dimension) holds(values []float64) bool {
	return !slices.ContainsFunc(values, func(v float64) bool {
		if d.bits > 0 {
			return !scalar.Uint8.Holds(v) || int(v) >= 1<<d.bits
		}
		return !d.kind.Holds(d.stored(v))
	})
}

func (e *encoder) encode(record []byte, i int) {
	c := e.cloud
	clear(record)
	for axis := range 3 {
		scalar.Int32.Put(record[4*axis:], e.quantise(c.XYZ[3*i+axis], axis))
		if c.Color != nil {
			le.PutUint16(record[layouts[e.format].color+2*axis:], 0x101*uint16(c.Color[3*i+axis]))
		}
	}
	if at, _ := e.format.class(); c.Labels != nil {
		record[at] = byte(c.Labels[i])
	}
	record[14] = 1<<4 | 1 // the first of one return, unless fields say otherwise
	if e.format < 6 {
		record[14] = 1<<3 | 1
	}
	for j, d := range e.dims {
		if v := e.values[j][i]; d.bits > 0 {
			record[d.at] = record[d.at]&^((1<<d.bits-1)<<d.shift) | byte(v)<<d.shift
		} else {
			d.kind.Put(record[d.at:], d.stored(v))
		}
	}
}
