package geotiff

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/kiln/kiln/formats"
)

// field is an entry of a TIFF directory.
type field struct {
	tag, kind uint16
	count     int
	data      []byte
}

func numbers[T uint16 | uint32 | uint64 | float64](tag uint16, values ...T) field {
	data, _ := binary.Append(nil, le, values) // they have a fixed size
	return field{tag, map[string]uint16{"uint16": 3, "uint32": 4, "float64": 12, "uint64": 16}[fmt.Sprintf("%T", T(0))], len(values), data}
}

func text(tag uint16, s string) field { return field{tag, 2, len(s) + 1, append([]byte(s), 0)} }

// TIFF's tags, and GeoTIFF's and GDAL's.
const (
	widthTag, heightTag, bitsTag, compressionTag, photometricTag = 256, 257, 258, 259, 262
	samplesTag, predictorTag, tileWidthTag, tileHeightTag        = 277, 317, 322, 323
	offsetsTag, sizesTag, formatTag                              = 324, 325, 339
	scaleTag, tiepointTag, keysTag, doublesTag, textsTag         = 33550, 33922, 34735, 34736, 34737
	noDataTag                                                    = 42113
)

// head returns all that comes before the tiles, which start at the given byte.
func (r Raster) head(offsets []uint64, sizes []uint32, start uint64, big bool) []byte {
	const deflate, blackIsZero, floatPredictor, floatFormat = 8, 1, 3, 3
	places := placesOf[uint32](offsets, start)
	if big {
		places = placesOf[uint64](offsets, start)
	}
	return encode(big, slices.Concat([]field{
		numbers(widthTag, uint32(r.Width)), numbers(heightTag, uint32(r.Height)), numbers[uint16](bitsTag, 32),
		numbers[uint16](compressionTag, deflate), numbers[uint16](photometricTag, blackIsZero), numbers[uint16](samplesTag, 1),
		numbers[uint16](predictorTag, floatPredictor), numbers[uint16](tileWidthTag, TileSide), numbers[uint16](tileHeightTag, TileSide),
		places, numbers(sizesTag, sizes...), numbers[uint16](formatTag, floatFormat),
		numbers(scaleTag, r.Pixel, r.Pixel, 0), numbers(tiepointTag, 0, 0, 0, r.West, r.North, 0),
	}, keyFields(keysOf(r.Header)), []field{text(noDataTag, fmt.Sprint(noData))}))
}

func placesOf[T uint32 | uint64](offsets []uint64, start uint64) field {
	places := make([]T, len(offsets))
	for i, offset := range offsets {
		places[i] = T(start + offset)
	}
	return numbers(offsetsTag, places...)
}

// encode returns a file's header, its one directory, and the values that do not fit there.
func encode(big bool, fields []field) []byte {
	head, wordSize := le.AppendUint16([]byte("II*\x00\x08\x00\x00\x00"), uint16(len(fields))), 4
	if big {
		head, wordSize = le.AppendUint64(le.AppendUint64([]byte("II+\x00\x08\x00\x00\x00"), 16), uint64(len(fields))), 8
	}
	word := func(v int) []byte { return le.AppendUint64(nil, uint64(v))[:wordSize] }
	end := len(head) + len(fields)*(4+2*wordSize) + wordSize
	var values []byte
	for _, f := range fields {
		value := append(slices.Clip(f.data[:min(len(f.data), wordSize)]), word(0)...)[:wordSize]
		if len(f.data) > wordSize {
			value, values = word(end+len(values)), append(append(values, f.data...), make([]byte, len(f.data)%2)...)
		}
		head = slices.Concat(le.AppendUint16(le.AppendUint16(head, f.tag), f.kind), word(f.count), value)
	}
	return slices.Concat(head, word(0), values)
}

// keysOf returns the keys of a coordinate system, in order.
func keysOf(h *formats.Header) []formats.GeoKey {
	const (
		modelKey, projected, geographic, userDefined = 1024, 1, 2, 32767
		rasterKey, pixelIsArea                       = 1025, 1
		geographicKey, systemKey, citationKey        = 2048, 3072, 3073
		unitKey, verticalKey                         = 3076, 4096
	)
	if h == nil || h.CRS.WKT == "" && h.CRS.Keys == nil {
		return nil
	}
	keys, crs := map[uint16]formats.GeoKey{}, h.CRS
	set := func(id uint16, code int) {
		if code > 0 && code <= userDefined {
			keys[id] = formats.GeoKey{ID: id, Code: uint16(code)}
		}
	}
	switch {
	case crs.Keys != nil:
		set(modelKey, projected)
		for _, key := range crs.Keys {
			keys[key.ID] = key
		}
	case crs.EPSG <= 0 || crs.EPSG >= userDefined: // GDAL and ArcGIS read well-known text from here
		set(modelKey, userDefined)
		keys[citationKey] = formats.GeoKey{ID: citationKey, Text: "ESRI PE String = " + crs.WKT}
	case h.Geographic:
		set(modelKey, geographic)
		set(geographicKey, crs.EPSG)
	default:
		set(modelKey, projected)
		set(systemKey, crs.EPSG)
		set(verticalKey, crs.VerticalEPSG)
		for code, metres := range map[int]float64{9001: 1, 9002: 0.3048, 9003: 1200.0 / 3937} {
			if math.Abs(h.Unit/metres-1) < 1e-7 {
				set(unitKey, code)
			}
		}
	}
	set(rasterKey, pixelIsArea)
	return slices.SortedFunc(maps.Values(keys), func(a, b formats.GeoKey) int { return cmp.Compare(a.ID, b.ID) })
}

func keyFields(keys []formats.GeoKey) []field {
	if keys == nil {
		return nil
	}
	directory, texts := []uint16{1, 1, 1, uint16(len(keys))}, ""
	var doubles []float64
	for _, key := range keys {
		switch {
		case key.Numbers != nil:
			directory = append(directory, key.ID, doublesTag, uint16(len(key.Numbers)), uint16(len(doubles)))
			doubles = append(doubles, key.Numbers...)
		case key.Text != "":
			directory = append(directory, key.ID, textsTag, uint16(len(key.Text)+1), uint16(len(texts)))
			texts += key.Text + "|"
		default:
			directory = append(directory, key.ID, 0, 1, key.Code)
		}
	}
	fields := []field{numbers(keysTag, directory...)}
	if doubles != nil {
		fields = append(fields, numbers(doublesTag, doubles...))
	}
	if texts != "" {
		fields = append(fields, text(textsTag, texts))
	}
	return fields
}
