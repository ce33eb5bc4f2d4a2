package quant

import (
	"encoding/binary"
	"math"
)

func scaleBytes(dst []float32, codes []byte, d float32) {
	for i, q := range codes[:len(dst)] {
		dst[i] = d * float32(int8(q))
	}
}

func decodeInt8(dst []float32, src []byte) {
	scaleBytes(dst, src[4:], math.Float32frombits(binary.LittleEndian.Uint32(src)))
}

func decodeQ8(dst []float32, src []byte) { scaleBytes(dst, src[2:], halfAt(src)) }

// smallDecoder is for blocks of 32 codes of 4 or 5 bits, which have a bias or else a minimum.
func smallDecoder(size, bias int) func(dst []float32, src []byte) {
	return func(dst []float32, src []byte) {
		d, out := halfAt(src), (*[32]float32)(dst)
		var fifths uint32
		if size > 20 {
			fifths = binary.LittleEndian.Uint32(src[size-20:])
		}
		for i, q := range (*[16]byte)(src[size-16:]) {
			out[i] = d * float32(int(uint32(q&15)|fifths>>i&1<<4)-bias)
			out[16+i] = d * float32(int(uint32(q>>4)|fifths>>(16+i)&1<<4)-bias)
		}
		if bias == 0 {
			minimum := halfAt(src[2:])
			for i := range out {
				out[i] += minimum
			}
		}
	}
}

// pairAt returns the two bits of value i in a run of 64 bytes.
func pairAt(run []byte, i int) byte { return run[i/128*32+i%32] >> (i / 32 % 4 * 2) & 3 }

func decodeQ2K(dst []float32, src []byte) {
	d, dmin := halfAt(src[80:]), halfAt(src[82:])
	for i := range (*[256]float32)(dst) {
		dst[i] = d*float32(src[i/16]&15*pairAt(src[16:], i)) - dmin*float32(src[i/16]>>4)
	}
}

func decodeQ3K(dst []float32, src []byte) {
	for g := range 16 {
		scale := src[96+g%8]>>(g/8*4)&15 | src[104+g%4]>>(g/4*2)&3<<4
		step := halfAt(src[108:]) * float32(int(scale)-32)
		for i := 16 * g; i < 16*g+16; i++ {
			dst[i] = step * float32(int(pairAt(src[32:], i)|src[i%32]>>(i/32)&1<<2)-4)
		}
	}
}

// decodeQ4K also takes a block of Q5_K.
func decodeQ4K(dst []float32, src []byte) {
	d, dmin, packed := halfAt(src), halfAt(src[2:]), src[Q4KScales:]
	runs, fifths := src[len(src)-128:], new([32]byte)
	if len(src) > Q4KCodes+128 {
		fifths = (*[32]byte)(src[Q4KCodes:])
	}
	for g := range 8 {
		scale, minimum := packed[g%4], packed[4+g%4]
		if g >= 4 {
			scale, minimum = packed[4+g]&15|scale>>6<<4, packed[4+g]>>4|minimum>>6<<4
		}
		step, offset := d*float32(scale&63), dmin*float32(minimum&63)
		out, shift := (*[32]float32)(dst[32*g:]), uint(g&1*4)
		for i, q := range (*[32]byte)(runs[g/2*32:]) {
			out[i] = step*float32(q>>shift&15|fifths[i]>>g&1<<4) - offset
		}
	}
}

// q6KPlaces returns where the bits of a group's 16 codes are: the first byte and
// the shift of their low 4 bits, and of their high 2.
func q6KPlaces(group int) (low int, lowShift uint, high int, highShift uint) {
	half, quarter := group/8, uint(group/2&3)
	return 64*half + 16*(group%4), quarter / 2 * 4, Q6KHigh + 32*half + 16*(group%2), 2 * quarter
}

func decodeQ6K(dst []float32, src []byte) {
	d := halfAt(src[Q6KFactor:])
	for g := range 16 {
		low, lowShift, high, highShift := q6KPlaces(g)
		step := d * float32(int8(src[Q6KScales+g]))
		out := (*[16]float32)(dst[16*g:])
		highs := (*[16]byte)(src[high:])
		for i, q := range (*[16]byte)(src[low:]) {
			out[i] = step * float32(int(q>>lowShift&15|highs[i]>>highShift&3<<4)-32)
		}
	}
}
