package las

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
	"github.com/kiln/kiln/formats/internal/columns"
	"github.com/kiln/kiln/formats/internal/scalar"
	"github.com/kiln/kiln/internal/atomicfile"
)

// Write writes c as LAS 1.4, in point format 6, or 7 if it has colours. To
// change the classes of a LAS file, use [Relabel], which keeps everything else.
//
// Each axis gets the smallest power of ten for a scale at which its range fits
// 32 bits, so a coordinate moves by about a billionth of that range at most. A
// field goes to the standard dimension of its name if all its values fit there,
// and otherwise to extra bytes; "source_" is put before a name that is taken.
//
// Coordinates that are not finite, labels outside 0 to 255, names over 32 bytes
// and more than 341 extra fields are errors, and then nothing is written.
func Write(w io.Writer, c *formats.Cloud) error {
	e := &encoder{cloud: c, format: 6}
	if c.Color != nil {
		e.format = 7
	}
	for _, step := range []func() error{c.Check, e.checkLabels, e.chooseGrid, e.placeFields} {
		if err := step(); err != nil {
			return fmt.Errorf("las: %w", err)
		}
	}
	out := bufio.NewWriter(w)
	_, _ = out.Write(e.header()) // Flush reports the first error
	record := make([]byte, e.recordSize)
	for i := range c.Len() {
		e.encode(record, i)
		_, _ = out.Write(record)
	}
	return out.Flush()
}

// WriteFile is [Write] to the file at path, which appears whole or not at all.
func WriteFile(path string, c *formats.Cloud) error {
	return atomicfile.Write(path, func(w io.Writer) error { return Write(w, c) })
}

type encoder struct {
	cloud                    *formats.Cloud
	format                   pointFormat
	recordSize               int
	scale, offset, low, high [3]float64
	dims                     []dimension
	values                   [][]float64 // for each of dims
	descriptors              []byte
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
		low, high := e.low[axis], e.high[axis]
		// A step finer than float64's own gains nothing.
		step := max((high-low)/4e9, 1e-15*max(-low, high), 1e-15)
		exponent := int(math.Ceil(math.Log10(step)))
		round := math.Pow10(exponent + 8)
		e.scale[axis], e.offset[axis] = math.Pow10(exponent), math.Round((low+high)/2/round)*round
	}
	return nil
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
			descriptor := make([]byte, descriptorSize)
			descriptor[atKind] = byte(d.kind)
			copy(descriptor[atName:], d.name)
			if e.descriptors = append(e.descriptors, descriptor...); len(e.descriptors) > math.MaxUint16 {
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
	record[14] = 0x11 // the first of one return, unless fields say otherwise
	for j, d := range e.dims {
		if v := e.values[j][i]; d.bits > 0 {
			record[d.at] = record[d.at]&^((1<<d.bits-1)<<d.shift) | byte(v)<<d.shift
		} else {
			d.kind.Put(record[d.at:], d.stored(v))
		}
	}
}

// header returns all that comes before the points.
func (e *encoder) header() []byte {
	h := make([]byte, headerSize14)
	copy(h, "LASF")
	h[atEncoding] = 1 << 4 // any coordinate system is in WKT, as these formats require
	h[atVersion], h[atVersion+1] = 1, 4
	copy(h[atSoftware:], "kiln")
	le.PutUint16(h[atHeaderSize:], headerSize14)
	h[atFormat] = byte(e.format)
	le.PutUint16(h[atRecordSize:], uint16(e.recordSize))
	for axis := range 3 {
		scalar.Float64.Put(h[atScale+8*axis:], e.scale[axis])
		scalar.Float64.Put(h[atOffset+8*axis:], e.offset[axis])
		for i, v := range []float64{e.high[axis], e.low[axis]} {
			scalar.Float64.Put(h[atBounds+16*axis+8*i:], float64(e.quantise(v, axis)*e.scale[axis])+e.offset[axis])
		}
	}
	le.PutUint64(h[atCount:], uint64(e.cloud.Len()))
	returns := [16]uint64{1: uint64(e.cloud.Len())}
	if i := slices.IndexFunc(e.dims, func(d dimension) bool { return d.name == "return_number" }); i >= 0 {
		returns[1] = 0
		for _, v := range e.values[i] {
			returns[int(v)]++
		}
	}
	for i, n := range returns[1:] {
		le.PutUint64(h[atReturnCounts+8*i:], n)
	}
	if len(e.descriptors) > 0 {
		le.PutUint32(h[atVLRCount:], 1)
		v := make([]byte, vlrHeaderSize)
		copy(v[2:], extraUser)
		le.PutUint16(v[18:], extraID)
		le.PutUint16(v[20:], uint16(len(e.descriptors)))
		h = slices.Concat(h, v, e.descriptors)
	}
	le.PutUint32(h[atPointsStart:], uint32(len(h)))
	return h
}
