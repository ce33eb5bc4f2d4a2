package quant

import (
	"math"
	"slices"

	"github.com/kiln/kiln/internal/cpu"
)

// A block of Q8_0 is narrow if its codes have 7 bits, and if those in the first two bytes of its words, and
// those in the last two, have magnitudes that sum to at most narrowSum. Its products with any activations then
// fit AVX2's 16-bit sums, which take half the instructions and give the same bits.
const (
	narrowCode = 63
	narrowSum  = math.MaxInt16 / 127
	narrowName = "narrow q8_0"
)

// IsNarrow reports whether all of some blocks of Q8_0 are.
func IsNarrow(blocks []byte) bool {
	for block := range slices.Chunk(blocks, Q8_0.Bytes) {
		var sums [2]int
		top := 0
		for i, q := range (*[Group]byte)(block[2:]) {
			size := max(int(int8(q)), -int(int8(q)))
			sums[i/2%2], top = sums[i/2%2]+size, max(top, size)
		}
		if top > narrowCode || max(sums[0], sums[1]) > narrowSum {
			return false
		}
	}
	return true
}

// NarrowQ8 encodes narrow blocks of Q8_0.
var NarrowQ8 = &Format{Q8_0.Name, 0, Q8_0.Values, Q8_0.Bytes, encodeNarrow, decodeQ8}

func encodeNarrow(dst []byte, x []float32) error {
	top := largest(x)
	if top >= Infinity {
		return ErrNotFinite
	}
	var sums [2]float64
	for i, v := range x {
		sums[i/2%2] += math.Abs(float64(v))
	}
	const leastHalf, growth = 0x1p-24, 1.01
	for d := max(float64(math.Float32frombits(top))/narrowCode, max(sums[0], sums[1])/(narrowSum-2), leastHalf); ; d *= growth {
		if err := putHalf(dst, float32(d)); err != nil {
			return err
		}
		inverse := 1 / float64(halfAt(dst))
		for i, v := range x {
			dst[2+i] = byte(int(math.RoundToEven(float64(v) * inverse)))
		}
		if IsNarrow(dst) {
			return nil
		}
	}
}

// NewNarrowMatMul returns the matmul for narrow Q8_0, and whether the tier has one.
func NewNarrowMatMul(tier cpu.Tier, k int) (MatMul, bool) {
	p := NewMatMul(tier, Q8_0, k)
	p.kernels = tiers.For(tier).formats[narrowName]
	return p, p.kernels != nil
}
