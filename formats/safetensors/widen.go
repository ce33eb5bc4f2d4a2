package safetensors

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/array"
	"github.com/kiln/kiln/internal/mem"
)

// Widened is [File.Array], and also takes a type that kiln does not have, as one
// that holds each of its values exactly:
//
//	F8_E4M3, F8_E5M2, F8_E4M3FNUZ, F8_E5M2FNUZ  float16
//	F8_E8M0                                     float32
//	C64                                         float32, with a last axis of 2
//
// Weights of 8-bit floats usually have scales in other tensors, which it does not apply.
func (f *File) Widened(name string) (array.Array, error) {
	e := f.entries[name]
	w, foreign := widenings[e.DType]
	if !foreign {
		return f.Array(name)
	}
	data, err := f.bytesOf(e)
	if err != nil {
		return array.Array{}, f.errorAt(name, err)
	}
	a := w.widen(data)
	a.Shape = slices.Concat(e.Shape, w.lastAxes)
	if err := a.Check(); err != nil {
		return array.Array{}, f.errorAt(name, err)
	}
	return a, nil
}

// widening is how the bytes of a type that kiln does not have become an array.
type widening struct {
	size     int // of an element
	widen    func(data []byte) array.Array
	lastAxes []int
}

var widenings = map[string]widening{
	"F8_E5M2":     {1, each(func(v uint8) array.F16 { return array.F16(v) << 8 }), nil},
	"F8_E4M3":     {1, finiteFloat8(3, 7, 0x7f, 0xff), nil},
	"F8_E4M3FNUZ": {1, finiteFloat8(3, 8, 0x80), nil},
	"F8_E5M2FNUZ": {1, finiteFloat8(2, 16, 0x80), nil},
	"F8_E8M0":     {1, each(powerOfTwo), nil},
	"C64":         {8, each(func(v float32) float32 { return v }), []int{2}},
}

func each[From any, To array.Element](convert func(From) To) func([]byte) array.Array {
	return func(data []byte) array.Array {
		stored := mem.Cast[From](data)
		values := make([]To, len(stored))
		for i, v := range stored {
			values[i] = convert(v)
		}
		return array.Of(values)
	}
}

// finiteFloat8 widens a float of a sign, an exponent and a fraction, that has no infinity.
func finiteFloat8(fractionBits, bias int, nans ...uint8) func([]byte) array.Array {
	var table [256]array.F16
	for code := range table {
		exponent, fraction := code&0x7f>>fractionBits, code&(1<<fractionBits-1)
		if exponent > 0 {
			fraction += 1 << fractionBits
		}
		magnitude := math.Ldexp(float64(fraction), max(exponent, 1)-bias-fractionBits)
		table[code] = array.NewF16(float32(magnitude)) | array.F16(code&0x80)<<8
	}
	for _, code := range nans {
		table[code] = array.NewF16(float32(math.NaN()))
	}
	return each(func(code uint8) array.F16 { return table[code] })
}

func powerOfTwo(code uint8) float32 {
	if code == 0xff {
		return float32(math.NaN())
	}
	return float32(math.Ldexp(1, int(code)-127))
}
