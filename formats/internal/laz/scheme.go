package laz

import (
	"fmt"
	"slices"
)

// maxExtra is the most extra bytes in a record. Each needs its own models.
const maxExtra = 1024

// The compressors.
const (
	unchunked = 1 + iota
	chunkedPointwise
	chunkedLayered
)

// item is a part of a record, as the file's description lists it. It is decoded in the versions from first to last.
type item struct{ kind, size, first, last int }

// shape says where the parts of a record start; 0 for one that it lacks.
type shape struct {
	time, rgb, nir, wave, extra, size int
	version                           int // of the last item
}

var (
	point10, time11, rgb12   = item{6, 20, 2, 2}, item{7, 8, 2, 2}, item{8, 6, 2, 2}
	point14, rgb14, rgbnir14 = item{10, 30, 3, 4}, item{11, 6, 3, 4}, item{12, 8, 3, 4}
	// There is one coding of wave13, which writers call version 1 or 2.
	wave13, wave14 = item{9, waveSize, 1, 2}, item{13, waveSize, 3, 4}

	// schemes is by point format.
	schemes = [...]struct {
		items []item
		shape shape
	}{
		{[]item{point10}, shape{extra: 20}},
		{[]item{point10, time11}, shape{time: 20, extra: 28}},
		{[]item{point10, rgb12}, shape{rgb: 20, extra: 26}},
		{[]item{point10, time11, rgb12}, shape{time: 20, rgb: 28, extra: 34}},
		{[]item{point10, time11, wave13}, shape{time: 20, wave: 28, extra: 57}},
		{[]item{point10, time11, rgb12, wave13}, shape{time: 20, rgb: 28, wave: 34, extra: 63}},
		{[]item{point14}, shape{extra: 30}},
		{[]item{point14, rgb14}, shape{rgb: 30, extra: 36}},
		{[]item{point14, rgbnir14}, shape{rgb: 30, nir: 36, extra: 38}},
		{[]item{point14, wave14}, shape{wave: 30, extra: 59}},
		{[]item{point14, rgbnir14, wave14}, shape{rgb: 30, nir: 36, wave: 38, extra: 67}},
	}
)

func itemsOf(format, extraBytes int) []item {
	items := slices.Clone(schemes[format].items)
	switch {
	case extraBytes == 0:
		return items
	case format < 6:
		return append(items, item{0, extraBytes, 2, 2})
	}
	return append(items, item{14, extraBytes, 3, 4})
}

// parseScheme checks that the description is the one that the point format calls for.
func parseScheme(p Params) (shape, error) {
	scheme, d := schemes[p.Format], p.Description
	if len(d) < 34 || len(d) < 34+6*int(le.Uint16(d[32:])) {
		return shape{}, fmt.Errorf("the record that describes the compression is missing or cut short, at %d bytes", len(d))
	}
	extra, compressors := p.RecordSize-scheme.shape.extra, []uint16{unchunked, chunkedPointwise}
	if p.Format >= 6 {
		compressors = []uint16{chunkedLayered}
	}
	switch got, coder := le.Uint16(d), le.Uint16(d[2:]); {
	case !slices.Contains(compressors, got) || coder != 0:
		return shape{}, unsupported("compressor %d and coder %d for point format %d", got, coder, p.Format)
	case extra > maxExtra:
		return shape{}, unsupported("%d extra bytes, over the limit of %d", extra, maxExtra)
	}
	want := itemsOf(p.Format, extra)
	if n := int(le.Uint16(d[32:])); n != len(want) {
		return shape{}, fmt.Errorf("the records are compressed in %d parts, want %d for point format %d", n, len(want), p.Format)
	}
	s := scheme.shape
	for i, w := range want {
		b := d[34+6*i:]
		kind, size, version := int(le.Uint16(b)), int(le.Uint16(b[2:])), int(le.Uint16(b[4:]))
		switch {
		case kind != w.kind || size != w.size:
			return shape{}, fmt.Errorf("part %d of a record has type %d and %d bytes, want %d and %d", i+1, kind, size, w.kind, w.size)
		case version < w.first || version > w.last:
			return shape{}, unsupported("version %d of item type %d", version, kind)
		case p.Format >= 6 && i > 0 && version != s.version:
			return shape{}, unsupported("items of both version 3 and version 4")
		}
		s.version = version
	}
	s.size = p.RecordSize
	return s, nil
}

func unsupported(format string, args ...any) error {
	return fmt.Errorf("cannot decompress "+format+"; convert the file to LAS", args...)
}
