// Package quant holds the host's side of quantised weights: the block layouts,
// the encoders that define them, decoders, and products with int8 activations.
package quant

import (
	"encoding/binary"

	"github.com/kiln/kiln/internal/half"
)

// Format is a layout of quantised rows. A row is a header and then whole blocks.
// Scales are little-endian, and float16 unless stated.
type Format struct {
	Name   string
	Header int // bytes before the first block
	Values int // in a block
	Bytes  int // in a block

	encode func(dst []byte, x []float32) error // a block, or with a header a row; or nil
	decode func(dst []float32, src []byte)
}

//nolint:revive // these are GGML's names
var (
	// Int8 is a float32 scale d for the row, and a signed byte q for each value d·q.
	Int8 = &Format{"int8", 4, 1, 1, encodeInt8, decodeInt8}
	// Q8_0 is d, and 32 signed bytes q for the values d·q.
	Q8_0 = &Format{"q8_0", 0, 32, 34, encodeQ8, decodeQ8}
	// Q4_0 is d, and 16 bytes. Their low nibbles and then their high ones are
	// the q of 32 values d·(q-8).
	Q4_0 = &Format{"q4_0", 0, 32, 18, encodeQ4, smallDecoder(18, 8)}
	// Q4_1 is d, m, and nibbles as in Q4_0, for the values d·q + m.
	Q4_1 = &Format{"q4_1", 0, 32, 20, nil, smallDecoder(20, 0)}
	// Q5_0 is d, a word with the fifth bit of each q, and nibbles as in Q4_0, for the values d·(q-16).
	Q5_0 = &Format{"q5_0", 0, 32, 22, encodeQ5, smallDecoder(22, 16)}
	// Q5_1 is d, m, and codes as in Q5_0, for the values d·q + m.
	Q5_1 = &Format{"q5_1", 0, 32, 24, nil, smallDecoder(24, 0)}
	// Q2_K is a byte with a 4-bit scale and minimum for each group of 16, 64 bytes of pairs of
	// bits, d and dmin. A value is d·scale·q - dmin·minimum.
	Q2_K = &Format{"q2_k", 0, 256, 84, nil, decodeQ2K}
	// Q3_K is 32 bytes of third bits, 64 of pairs, 12 that hold a 6-bit scale for each group
	// of 16, and d. A value is d·(scale-32)·(q-4).
	Q3_K = &Format{"q3_k", 0, 256, 110, nil, decodeQ3K}
	// Q4_K is d, dmin, 12 bytes that hold a 6-bit scale and minimum for each of 8
	// groups, and 4 runs of 32 bytes. A run's low nibbles are the q of one group
	// and its high ones of the next. A value is d·scale·q - dmin·minimum.
	Q4_K = &Format{"q4_k", 0, 256, 144, encodeQ4K, decodeQ4K}
	// Q5_K is Q4_K with 32 bytes of fifth bits before the runs.
	Q5_K = &Format{"q5_k", 0, 256, 176, nil, decodeQ4K}
	// Q6_K is 128 bytes of low nibbles, 64 of high pairs of bits, a signed byte
	// of scale for each group of 16, and d. A value is d·scale·(q-32).
	Q6_K = &Format{"q6_k", 0, 256, 210, encodeQ6K, decodeQ6K}
)

// Formats lists every format.
var Formats = []*Format{Int8, Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K}

// Where the parts of the K formats' blocks start.
const (
	Q4KScales = 4
	Q4KCodes  = 16
	Q6KHigh   = 128
	Q6KScales = 192
	Q6KFactor = 208
)

// RowBytes returns the size of a row of k values, a multiple of f.Values.
func (f *Format) RowBytes(k int) int { return f.Header + k/f.Values*f.Bytes }

// Columns is the inverse of RowBytes.
func (f *Format) Columns(rowBytes int) int { return (rowBytes - f.Header) / f.Bytes * f.Values }

// CanEncode reports whether weights can be made in the format, and not only read.
func (f *Format) CanEncode() bool { return f.encode != nil }

// Encode quantises a row. It fails with [ErrNotFinite] or [ErrOverflow], for the
// first block that has either.
func (f *Format) Encode(dst []byte, x []float32) error {
	if f.Header > 0 {
		return f.encode(dst, x)
	}
	for ; len(x) > 0; dst, x = dst[f.Bytes:], x[f.Values:] {
		if err := f.encode(dst[:f.Bytes], x[:f.Values]); err != nil {
			return err
		}
	}
	return nil
}

// Decode fills dst with a row's values, each correctly rounded. Fusing a product
// with a sum changes nothing here, because those products are exact.
func (f *Format) Decode(dst []float32, src []byte) {
	if f.Header > 0 {
		f.decode(dst, src)
		return
	}
	for ; len(dst) > 0; dst, src = dst[f.Values:], src[f.Bytes:] {
		f.decode(dst[:f.Values], src[:f.Bytes])
	}
}

func halfAt(b []byte) float32 { return half.FromF16(binary.LittleEndian.Uint16(b)) }
