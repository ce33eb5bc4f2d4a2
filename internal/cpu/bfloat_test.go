package cpu

import (
	"math"
	"testing"

	"github.com/kiln/kiln/internal/half"
)

// Every bfloat16, and the float32s on and beside each tie above it.
func TestBFloatKernelsMatchPackageHalf(t *testing.T) {
	const n = 1 << 16
	all, narrow, wide := make([]uint16, n), make([]uint16, n), make([]float32, n)
	for i := range all {
		all[i] = uint16(i)
	}
	for _, name := range Tiers() {
		for _, low := range []uint32{0, 0x7fff, 0x8000, 0x8001} {
			Widen(name, wide, all, true)
			for i, x := range wide {
				if math.Float32bits(x) != uint32(i)<<16 {
					t.Fatalf("%s: %#x widens to %#x", name, i, math.Float32bits(x))
				}
				wide[i] = math.Float32frombits(uint32(i)<<16 | low)
			}
			Narrow(name, narrow, wide, true)
			for i, x := range wide {
				if narrow[i] != half.BF16(x) {
					t.Fatalf("%s: %#x narrows to %#x, want %#x", name, math.Float32bits(x), narrow[i], half.BF16(x))
				}
			}
		}
	}
}
