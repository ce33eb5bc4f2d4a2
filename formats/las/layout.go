package las

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kiln/kiln/formats/internal/scalar"
)

type pointFormat uint8

// layouts gives each point format's size and where its optional parts start; 0
// for a part that it lacks.
var layouts = [...]struct {
	size, time, color, infrared int
	wave                        bool
}{
	{20, 0, 0, 0, false}, {28, 20, 0, 0, false}, {26, 0, 20, 0, false}, {34, 20, 28, 0, false},
	{57, 20, 0, 0, true}, {63, 20, 28, 0, true},
	{30, 22, 0, 0, false}, {36, 22, 30, 0, false}, {38, 22, 30, 36, false},
	{59, 22, 0, 0, true}, {67, 22, 30, 36, true},
}

// class returns the byte of a record that holds the class, and its bits there.
func (p pointFormat) class() (at int, mask byte) {
	if p < 6 {
		return 15, 0x1f
	}
	return 16, 0xff
}

// dimension is one number in a record.
type dimension struct {
	name          string
	at            int
	kind          scalar.Type
	shift, bits   uint8   // bits is 0 unless it is part of a byte
	scale, offset float64 // scale is 0 unless it is scaled
}

func (d *dimension) get(record []byte) float64 {
	if d.bits > 0 {
		return float64(record[d.at] >> d.shift & (1<<d.bits - 1))
	}
	v := d.kind.Get(record[d.at:])
	if d.scale != 0 {
		return float64(v*d.scale) + d.offset
	}
	return v
}

// dimensions lists what becomes a field.
func (p pointFormat) dimensions() []dimension {
	dims := []dimension{{name: "intensity", at: 12, kind: scalar.Uint16}}
	if p < 6 {
		dims = append(dims,
			dimension{name: "return_number", at: 14, bits: 3},
			dimension{name: "number_of_returns", at: 14, shift: 3, bits: 3},
			dimension{name: "classification_flags", at: 15, shift: 5, bits: 3},
			dimension{name: "scan_angle", at: 16, kind: scalar.Int8},
			dimension{name: "user_data", at: 17, kind: scalar.Uint8},
			dimension{name: "point_source_id", at: 18, kind: scalar.Uint16})
	} else {
		dims = append(dims,
			dimension{name: "return_number", at: 14, bits: 4},
			dimension{name: "number_of_returns", at: 14, shift: 4, bits: 4},
			dimension{name: "classification_flags", at: 15, bits: 4},
			dimension{name: "scan_angle", at: 18, kind: scalar.Int16, scale: 0.006},
			dimension{name: "user_data", at: 17, kind: scalar.Uint8},
			dimension{name: "point_source_id", at: 20, kind: scalar.Uint16})
	}
	if at := layouts[p].time; at > 0 {
		dims = append(dims, dimension{name: "gps_time", at: at, kind: scalar.Float64})
	}
	if at := layouts[p].infrared; at > 0 {
		dims = append(dims, dimension{name: "nir", at: at, kind: scalar.Uint16})
	}
	return dims
}

// The record that describes extra bytes, and the parts of each descriptor in it.
const (
	specUser, extraID           = "LASF_Spec", 4
	descriptorSize              = 192
	atKind, atOptions           = 2, 3
	atName, nameSize            = 4, 32
	atExtraScale, atExtraOffset = 112, 136
	hasScale, hasOffset         = 1 << 3, 1 << 4
)

// dimensions lists those of the point format, then those of the extra bytes.
func (f *file) dimensions() ([]dimension, error) {
	dims, _, err := f.describedDimensions()
	return dims, err
}

// describedDimensions also returns where the bytes that nothing describes start.
func (f *file) describedDimensions() ([]dimension, int, error) {
	dims, at := f.format.dimensions(), layouts[f.format].size
	if at == f.recordSize { // tools that strip extra bytes may leave their description
		return dims, at, nil
	}
	payload, err := f.payload(specUser, extraID)
	if err != nil {
		return nil, 0, err
	}
	if len(payload)%descriptorSize != 0 {
		return nil, 0, fmt.Errorf("extra bytes are described in %d bytes, want a multiple of %d", len(payload), descriptorSize)
	}
	for b := range slices.Chunk(payload, descriptorSize) {
		name, kind, options := strings.ToLower(text(b[atName:][:nameSize])), int(b[atKind]), b[atOptions]
		if kind == 0 { // bytes of no stated type
			at += int(options)
			continue
		}
		if kind > 30 {
			return nil, 0, fmt.Errorf("extra bytes %q: got type %d, want 0 to 30", name, kind)
		}
		count := (kind-1)/10 + 1 // types 11 to 30 are pairs and triples
		for i := range count {
			d := dimension{name: name, at: at, kind: scalar.Type((kind-1)%10 + 1)}
			if count > 1 {
				d.name = fmt.Sprint(name, "_", i)
			}
			if d.name == "" || slices.ContainsFunc(dims, func(e dimension) bool { return e.name == d.name }) {
				d.name = fmt.Sprint(d.name, "_at_", at)
			}
			if options&hasOffset != 0 {
				d.scale, d.offset = 1, scalar.Float64.Get(b[atExtraOffset+8*i:])
			}
			if options&hasScale != 0 {
				d.scale = scalar.Float64.Get(b[atExtraScale+8*i:])
			}
			dims, at = append(dims, d), at+d.kind.Size()
		}
	}
	if at > f.recordSize {
		return nil, 0, fmt.Errorf("the extra bytes as described need records of %d bytes, got %d", at, f.recordSize)
	}
	return dims, at, nil
}
