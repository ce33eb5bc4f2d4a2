package laz

import (
	"fmt"
	"slices"
)

// maxExtra is the most extra bytes in a record. Each needs its own models.
const maxExtra = 1024

// item is a part of a record, as the file's description lists it.
type item struct{ kind, size, version int }

// shape says where the parts of a record start; 0 for one that it lacks.
type shape struct{ time, rgb, nir, extra, size int }

var (
	point10, time11, rgb12   = item{6, 20, 2}, item{7, 8, 2}, item{8, 6, 2}
	point14, rgb14, rgbnir14 = item{10, 30, 3}, item{11, 6, 3}, item{12, 8, 3}

	schemes = map[int]struct {
		items []item
		shape shape
	}{
		0: {[]item{point10}, shape{extra: 20}},
		1: {[]item{point10, time11}, shape{time: 20, extra: 28}},
		2: {[]item{point10, rgb12}, shape{rgb: 20, extra: 26}},
		3: {[]item{point10, time11, rgb12}, shape{time: 20, rgb: 28, extra: 34}},
		6: {[]item{point14}, shape{extra: 30}},
		7: {[]item{point14, rgb14}, shape{rgb: 30, extra: 36}},
		8: {[]item{point14, rgbnir14}, shape{rgb: 30, nir: 36, extra: 38}},
	}
)

// parseScheme checks that the description is the one that the point format calls for.
func parseScheme(p Params) (shape, error) {
	scheme, ok := schemes[p.Format]
	if !ok {
		return shape{}, unsupported("point format %d, which has waveforms", p.Format)
	}
	d := p.Description
	if len(d) < 34 || len(d) < 34+6*int(le.Uint16(d[32:])) {
		return shape{}, fmt.Errorf("the record that describes the compression is missing or cut short, at %d bytes", len(d))
	}
	extra := item{0, p.RecordSize - scheme.shape.extra, 2}
	compressor := uint16(2)
	if p.Format >= 6 {
		extra.kind, extra.version, compressor = 14, 3, 3
	}
	switch got, coder := le.Uint16(d), le.Uint16(d[2:]); {
	case got == 1:
		return shape{}, unsupported("the pointwise compressor without chunks")
	case got != compressor || coder != 0:
		return shape{}, unsupported("compressor %d and coder %d for point format %d", got, coder, p.Format)
	case extra.size > maxExtra:
		return shape{}, unsupported("%d extra bytes, over the limit of %d", extra.size, maxExtra)
	}
	want := scheme.items
	if extra.size != 0 {
		want = append(slices.Clone(want), extra)
	}
	if n := int(le.Uint16(d[32:])); n != len(want) {
		return shape{}, fmt.Errorf("the records are compressed in %d parts, want %d for point format %d", n, len(want), p.Format)
	}
	for i, w := range want {
		b := d[34+6*i:]
		switch got := (item{int(le.Uint16(b)), int(le.Uint16(b[2:])), int(le.Uint16(b[4:]))}); {
		case got.kind != w.kind || got.size != w.size:
			return shape{}, fmt.Errorf("part %d of a record has type %d and %d bytes, want %d and %d", i+1, got.kind, got.size, w.kind, w.size)
		case got.version != w.version:
			return shape{}, unsupported("version %d of item type %d", got.version, got.kind)
		}
	}
	scheme.shape.size = p.RecordSize
	return scheme.shape, nil
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("cannot decompress "+format+"; convert the file to LAS", args...)
}
