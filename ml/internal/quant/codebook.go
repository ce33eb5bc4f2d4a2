package quant

import (
	_ "embed" // for the grids
	"encoding/binary"
	"math"
	"math/bits"
)

// Untuned lists GGML's other formats, which are only decoded. Most look their values up in a table.
var Untuned = []*Format{
	{"iq1_s", 0, 256, 50, nil, decodeIQ1S}, {"iq1_m", 0, 256, 56, nil, decodeIQ1M},
	{"iq2_xxs", 0, 256, 66, nil, decodeIQ2XXS}, {"iq2_xs", 0, 256, 74, nil, decodeIQ2XS}, {"iq2_s", 0, 256, 82, nil, decodeIQ2S},
	{"iq3_xxs", 0, 256, 98, nil, decodeIQ3XXS}, {"iq3_s", 0, 256, 110, nil, decodeIQ3S},
	{"iq4_nl", 0, 32, 18, nil, decodeIQ4NL}, {"iq4_xs", 0, 256, 136, nil, decodeIQ4XS},
	{"tq1_0", 0, 256, 54, nil, decodeTQ1}, {"tq2_0", 0, 256, 66, nil, decodeTQ2},
	{"mxfp4", 0, 32, 17, nil, decodeMXFP4}, {"nvfp4", 0, 64, 36, nil, decodeNVFP4},
	{"q1_0", 0, 128, 18, nil, decodeQ1}, {"q8_k", 0, 256, 292, nil, decodeInt8},
}

// grids is the points that define the IQ formats, as signed bytes. GGML chose them, and ml/testdata/quantize.py writes them out.
//
//go:embed grids.bin
var grids string

// A codebook is where a format's points start in grids, and the values in each.
type codebook struct{ start, width int }

var (
	iq2XXS, iq2XS, iq2S = codebook{0, 8}, codebook{256 * 8, 8}, codebook{768 * 8, 8}
	iq1                 = codebook{1792 * 8, 8}
	iq3XXS, iq3S        = codebook{3840 * 8, 4}, codebook{3840*8 + 256*4, 4}
)

// put writes step times a point, with a bit of signs for each value.
func (c codebook) put(dst []float32, point int, step float32, signs byte) {
	for i := range c.width {
		dst[i] = step * float32(int(int8(grids[c.start+point*c.width+i]))*(1-2*int(signs>>i&1)))
	}
}

// evenSigns adds to seven bits the one that makes their count even.
func evenSigns(seven int) byte { return byte(seven&127 | bits.OnesCount(uint(seven&127))<<7) }

func shortAt(b []byte) int { return int(binary.LittleEndian.Uint16(b)) }

// fieldAt returns the i'th run of so many bits, which must divide 8.
func fieldAt(b []byte, i, count int) int {
	return int(b[i*count/8]) >> (i * count % 8) & (1<<count - 1)
}

// oddStep returns d·(2·scale + 1).
func oddStep(d float32, scale int) float32 { return d * float32(2*scale+1) }

// signsAndScale reads the word that has seven signs for each of four eights, and their scale.
func signsAndScale(b []byte, eight int) (byte, int) {
	return evenSigns(int(binary.LittleEndian.Uint32(b) >> (eight % 4 * 7) & 127)), int(b[3] >> 4)
}

func decodeIQ2XXS(dst []float32, src []byte) {
	for i := range 32 {
		signs, scale := signsAndScale(src[6+i/4*8:], i)
		iq2XXS.put(dst[8*i:], int(src[2+i/4*8+i%4]), oddStep(halfAt(src)/8, scale), signs)
	}
}

func decodeIQ2XS(dst []float32, src []byte) {
	for i := range 32 {
		code := shortAt(src[2+2*i:])
		iq2XS.put(dst[8*i:], code&511, oddStep(halfAt(src)/8, fieldAt(src[66:], i/2, 4)), evenSigns(code>>9))
	}
}

func decodeIQ2S(dst []float32, src []byte) {
	for i := range 32 {
		iq2S.put(dst[8*i:], int(src[2+i])|fieldAt(src[66:], i, 2)<<8, oddStep(halfAt(src)/8, fieldAt(src[74:], i/2, 4)), src[34+i])
	}
}

func decodeIQ3XXS(dst []float32, src []byte) {
	for i := range 64 {
		signs, scale := signsAndScale(src[66+i/8*4:], i/2)
		iq3XXS.put(dst[4*i:], int(src[2+i]), oddStep(halfAt(src)/4, scale), signs>>(i%2*4))
	}
}

func decodeIQ3S(dst []float32, src []byte) {
	for i := range 64 {
		iq3S.put(dst[4*i:], int(src[2+i])|fieldAt(src[66:], i, 1)<<8, oddStep(halfAt(src), fieldAt(src[106:], i/8, 4)), byte(fieldAt(src[74:], i, 4)))
	}
}

// putTernary writes step times a point that is moved by an eighth, up or down.
func putTernary(dst []float32, point int, step float32, down int) {
	iq1.put(dst, point, 1, 0)
	for i, v := range dst[:iq1.width] {
		dst[i] = step * (v + float32(1-2*down)/8)
	}
}

func decodeIQ1S(dst []float32, src []byte) {
	for i := range 32 {
		high := shortAt(src[34+i/4*2:])
		putTernary(dst[8*i:], int(src[2+i])|high>>(i%4*3)&7<<8, oddStep(halfAt(src), high>>12&7), high>>15)
	}
}

func decodeIQ1M(dst []float32, src []byte) {
	d := halfAt([]byte{src[49]>>4 | src[51]&0xf0, src[53]>>4 | src[55]&0xf0})
	for i := range 32 {
		high := fieldAt(src[32:], i, 4)
		putTernary(dst[8*i:], int(src[i])|high&7<<8, oddStep(d, shortAt(src[48+i/8*2:])>>(i/2%4*3)&7), high>>3)
	}
}

var (
	nonlinear = [16]float32{-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113}
	twiceE2M1 = [16]float32{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12}
)

// lookUp writes step times the entries for some low nibbles, and then for the high ones.
func lookUp(dst []float32, codes []byte, table *[16]float32, step float32) {
	for i, q := range codes {
		dst[i], dst[len(codes)+i] = step*table[q&15], step*table[q>>4]
	}
}

func decodeIQ4NL(dst []float32, src []byte) { lookUp(dst, src[2:], &nonlinear, halfAt(src)) }

func decodeIQ4XS(dst []float32, src []byte) {
	for g := range 8 {
		scale := fieldAt(src[4:], g, 4) | fieldAt(src[2:], g, 2)<<4
		lookUp(dst[32*g:], src[8+16*g:][:16], &nonlinear, halfAt(src)*float32(scale-32))
	}
}

func decodeMXFP4(dst []float32, src []byte) {
	lookUp(dst, src[1:], &twiceE2M1, float32(math.Ldexp(1, int(src[0])-128)))
}

// decodeNVFP4 has a scale of 4 exponent bits and 3 fraction bits for each 16 values.
func decodeNVFP4(dst []float32, src []byte) {
	for g, scale := range src[:4] {
		exponent := int(scale >> 3 & 15)
		step := math.Ldexp(float64(int(scale&7)+8*min(exponent, 1)), max(exponent, 1)-11)
		if scale == 0x7f { // which would be NaN
			step = 0
		}
		lookUp(dst[16*g:], src[4+8*g:][:8], &twiceE2M1, float32(step))
	}
}

// decodeTQ1 reads bytes as fractions in base 3, in runs of 32, 16 and 4.
func decodeTQ1(dst []float32, src []byte) {
	d := halfAt(src[52:])
	for _, run := range [][]byte{src[:32], src[32:48], src[48:52]} {
		for _, power := range []byte{1, 3, 9, 27, 81}[:min(len(run), 5)] {
			for i, q := range run {
				dst[i] = d * float32(int(q*power)*3>>8-1)
			}
			dst = dst[len(run):]
		}
	}
}

func decodeTQ2(dst []float32, src []byte) {
	d := halfAt(src[64:])
	for i := range dst {
		dst[i] = d * float32(int(pairAt(src, i))-1)
	}
}

func decodeQ1(dst []float32, src []byte) {
	d := halfAt(src)
	for i := range dst {
		dst[i] = d * float32(2*fieldAt(src[2:], i, 1)-1)
	}
}
