package cpu

import (
	"encoding/binary"

	"github.com/kiln/kiln/internal/mem"
)

// NarrowType is an element type of NarrowGemm.
type NarrowType int

// The narrow types.
const (
	Float16 NarrowType = iota
	BFloat16
	Int8
)

// wordFormat is how a tier multiplies a narrow type: as 32-bit words, each of
// which holds a few elements that follow each other along K.
type wordFormat struct {
	size, per int // bytes in a stored element, and elements in a word
	width     int // columns in a panel
	tiles     tileSet[float32]
	// rounded, if not nil, is tiles that write the narrow type, and cannot accumulate.
	rounded *tileSet[float32]

	// convert makes words of the elements in src, if they are not that already.
	// It returns how many elements it has done, and field does the rest.
	convert func(dst []uint32, src []byte) int
	// zip, if not nil, makes each row of words from per rows of elements, in columns of 8.
	zip func(dst []uint32, src []byte, rows, n, dstStride, srcStride int)
	// unsignedA says that the tiles take each element of A plus 128.
	unsignedA bool
}

type narrowKey struct {
	tier Tier
	of   NarrowType
}

// narrowFormats has the best format that this machine allows for each tier and type.
var narrowFormats = func() map[narrowKey]*wordFormat {
	formats := map[narrowKey]*wordFormat{}
	for _, t := range tiers {
		for _, of := range []NarrowType{Float16, BFloat16} {
			formats[narrowKey{t.name, of}] = &wordFormat{
				size: 2, per: 1, width: t.f32.panelWidth(), tiles: t.f32.tiles[len(t.f32.tiles)-1],
				convert: func(dst []uint32, src []byte) int {
					Widen(t.name, mem.Cast[float32](dst), mem.Cast[uint16](src), of == BFloat16)
					return len(src) / 2
				},
			}
		}
		formats[narrowKey{t.name, Int8}] = &wordFormat{
			size: 1, per: 1, width: portableLanes, convert: bytesToInt32, tiles: tileSet[float32]{height: 1, dense: portableInt32Dense},
		}
	}
	addVectorFormats(formats)
	return formats
}()

func bytesToInt32(dst []uint32, src []byte) int {
	dst = dst[:len(src)]
	for i, x := range src {
		dst[i] = uint32(int8(x))
	}
	return len(src)
}

func portableInt32Dense(cs, as, bs, _ []float32, strips, k, cStride, aStride, bStride, flags int) {
	c, a, b := mem.Cast[int32](cs), mem.Cast[int32](as), mem.Cast[int32](bs)
	for row := range strips {
		out := c[row*cStride/4:][:portableLanes]
		var s0, s1, s2, s3 int32
		if flags&accumulate != 0 {
			s0, s1, s2, s3 = out[0], out[1], out[2], out[3]
		}
		at := 0
		for _, x := range a[row*aStride/4:][:k] {
			w := b[at : at+portableLanes : at+portableLanes]
			s0, s1, s2, s3, at = s0+x*w[0], s1+x*w[1], s2+x*w[2], s3+x*w[3], at+bStride>>2
		}
		out[0], out[1], out[2], out[3] = s0, s1, s2, s3
	}
}

// isRaw reports whether a row of elements is a row of words as it lies.
func (f *wordFormat) isRaw() bool { return f.size*f.per == 4 }

// field returns the first element of src, in the i'th place of a word.
func (f *wordFormat) field(src []byte, i int) uint32 {
	switch {
	case f.size == 2:
		return uint32(binary.NativeEndian.Uint16(src)) << (16 * i)
	case f.per == 2:
		return uint32(uint16(int8(src[0]))) << (16 * i)
	}
	return uint32(src[0]) << (8 * i)
}

// along makes a row of words from each of rows rows of k elements.
func (f *wordFormat) along(dst Matrix[uint32], src Matrix[byte], rows, k int) {
	words := ceilDiv(k, f.per)
	for i := range rows {
		to, from := dst.row(i, words), src.row(i, k*f.size)
		if f.isRaw() {
			to[words-1] = 0
			copy(mem.Cast[byte](to), from)
			continue
		}
		done := f.convert(to, from)
		if done == k {
			continue
		}
		clear(to[done/f.per:])
		for p := done; p < k; p++ {
			to[p/f.per] |= f.field(from[p*f.size:], p%f.per)
		}
	}
}

// across makes a column of words from each of n columns of k elements.
func (f *wordFormat) across(dst Matrix[uint32], src Matrix[byte], k, n int) {
	if f.per == 1 {
		f.along(dst, src, k, n)
		return
	}
	var rows, cols int // that zip does
	if f.zip != nil && k >= f.per && n >= 8 {
		rows, cols = k/f.per, n&^7
		dst.mustHold(rows, cols)
		src.mustHold(rows*f.per, cols*f.size)
		f.zip(dst.Data, src.Data, rows, cols, 4*dst.Stride, src.Stride)
	}
	first := 0
	if cols == n {
		first = rows * f.per
	}
	for p := first; p < k; p++ {
		left, word, place := 0, p/f.per, p%f.per
		if word < rows {
			left = cols
		}
		to, from := dst.row(word, n), src.row(p, n*f.size)
		if place == 0 {
			clear(to[left:])
		}
		for j := left; j < n; j++ {
			to[j] |= f.field(from[j*f.size:], place)
		}
	}
}
