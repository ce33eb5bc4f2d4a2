package gemm

import (
	"encoding/binary"

	"github.com/kiln/kiln/internal/cpu"
	"github.com/kiln/kiln/internal/ints"
	"github.com/kiln/kiln/internal/mem"
)

// NarrowType is an element type of NarrowMatMul.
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
	tier      cpu.Tier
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
	// forSmallPairs, if not nil, is a faster format that is exact for a B with [NarrowMatMul.SmallPairs].
	forSmallPairs *wordFormat
}

// narrowFormats has the formats of each type.
var narrowFormats = [...]*cpu.Table[wordFormat]{
	Float16:  cpu.NewTable(widened(cpu.Portable, portableF32, Float16)),
	BFloat16: cpu.NewTable(widened(cpu.Portable, portableF32, BFloat16)),
	Int8: cpu.NewTable(&wordFormat{
		tier: cpu.Portable, size: 1, per: 1, width: PortableLanes, convert: bytesToInt32,
		tiles: tileSet[float32]{height: 1, dense: portableInt32Dense},
	}),
}

// widened returns the format that takes a 16-bit float through a tier's float32 tiles.
func widened(tier cpu.Tier, k *Kernels[float32], of NarrowType) *wordFormat {
	return &wordFormat{
		tier: tier, size: 2, per: 1, width: k.PanelWidth(), tiles: k.tiles[len(k.tiles)-1],
		convert: func(dst []uint32, src []byte) int {
			cpu.Widen(tier, mem.Cast[float32](dst), mem.Cast[uint16](src), of == BFloat16)
			return len(src) / 2
		},
	}
}

// PairRows interleaves each two of k rows of n bfloat16 into a row of words. The tier must have [cpu.BF16].
func PairRows(tier cpu.Tier, dst []uint32, src []uint16, k, n int) {
	narrowFormats[BFloat16].For(tier).across(cpu.View(dst, n), cpu.View(mem.Cast[byte](src), 2*n), k, n)
}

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
		out := c[row*cStride/4:][:PortableLanes]
		var s0, s1, s2, s3 int32
		if flags&cpu.Accumulate != 0 {
			s0, s1, s2, s3 = out[0], out[1], out[2], out[3]
		}
		at := 0
		for _, x := range a[row*aStride/4:][:k] {
			w := b[at : at+PortableLanes : at+PortableLanes]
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
func (f *wordFormat) along(dst cpu.Matrix[uint32], src cpu.Matrix[byte], rows, k int) {
	words := ints.CeilDiv(k, f.per)
	for i := range rows {
		to, from := dst.Row(i, words), src.Row(i, k*f.size)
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
func (f *wordFormat) across(dst cpu.Matrix[uint32], src cpu.Matrix[byte], k, n int) {
	if f.per == 1 {
		f.along(dst, src, k, n)
		return
	}
	var rows, cols int // that zip does
	if f.zip != nil && k >= f.per && n >= 8 {
		rows, cols = k/f.per, n&^7
		dst.MustHold(rows, cols)
		src.MustHold(rows*f.per, cols*f.size)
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
		to, from := dst.Row(word, n), src.Row(p, n*f.size)
		if place == 0 {
			clear(to[left:])
		}
		for j := left; j < n; j++ {
			to[j] |= f.field(from[j*f.size:], place)
		}
	}
}
