package ml

import (
	"encoding/binary"
	"math"

	"github.com/kiln/kiln/ml/internal/quant"
	"github.com/kiln/kiln/tensor"
)

// storedTerms defines the formats: a column of a stored row is scaled minus
// offset, both exact in float64.
func storedTerms(f *quant.Format, row []byte, column int) (scaled, offset float64) {
	block, i := row[f.Header+column/f.Values*f.Bytes:], column%f.Values
	half := func(at int) float64 { return float64(tensor.F16(binary.LittleEndian.Uint16(block[at:])).Float32()) }
	bits := func(at, shift, count int) float64 { return float64(block[at] >> shift & (1<<count - 1)) }
	switch f {
	case quant.Int8:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(row))) * float64(int8(block[0])), 0
	case quant.Q8_0:
		return half(0) * float64(int8(block[2+i])), 0
	case quant.Q4_0:
		return half(0) * (bits(2+i%16, i/16*4, 4) - 8), 0
	case quant.Q4_1:
		return half(0) * bits(4+i%16, i/16*4, 4), -half(2)
	case quant.Q5_0:
		return half(0) * (bits(6+i%16, i/16*4, 4) + 16*bits(2+i/8, i%8, 1) - 16), 0
	case quant.Q5_1:
		return half(0) * (bits(8+i%16, i/16*4, 4) + 16*bits(4+i/8, i%8, 1)), -half(2)
	case quant.Q2_K:
		return half(80) * bits(i/16, 0, 4) * bits(16+i/128*32+i%32, i/32%4*2, 2), half(82) * bits(i/16, 4, 4)
	case quant.Q3_K:
		scale := bits(96+i/16%8, i/128*4, 4) + 16*bits(104+i/16%4, i/64*2, 2)
		return half(108) * (scale - 32) * (bits(32+i/128*32+i%32, i/32%4*2, 2) + 4*bits(i%32, i/32, 1) - 4), 0
	case quant.Q4_K, quant.Q5_K:
		group := i / 32
		scale, minimum := bits(4+group, 0, 6), bits(8+group, 0, 6)
		if group >= 4 {
			scale, minimum = bits(8+group, 0, 4)+16*bits(group, 6, 2), bits(8+group, 4, 4)+16*bits(4+group, 6, 2)
		}
		q := bits(f.Bytes-128+i/64*32+i%32, group%2*4, 4)
		if f == quant.Q5_K {
			q += 16 * bits(16+i%32, group, 1)
		}
		return half(0) * scale * q, half(2) * minimum
	default:
		q := bits(i/128*64+i%64, i/64%2*4, 4) + 16*bits(128+i/128*32+i%32, i/32%4*2, 2)
		return half(208) * float64(int8(block[192+i/16])) * (q - 32), 0
	}
}

func storedValue(f *quant.Format, row []byte, column int) float64 {
	scaled, offset := storedTerms(f, row, column)
	return scaled - offset
}
