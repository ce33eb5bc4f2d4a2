// Package philox is the counter-based generator Philox4x32-10 of Salmon, Moraes,
// Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3" (2011).
package philox

// The multipliers of a round, what is added to the key after it, and their number.
const (
	Multiplier0 = 0xd2511f53
	Multiplier1 = 0xcd9e8d57
	Bump0       = 0x9e3779b9
	Bump1       = 0xbb67ae85
	Rounds      = 10
)

// Block returns the four words of a counter. The key's low word is its first.
func Block(counter [4]uint32, key uint64) [4]uint32 {
	x0, x1, x2, x3 := counter[0], counter[1], counter[2], counter[3]
	k0, k1 := uint32(key), uint32(key>>32)
	for range Rounds {
		p0, p1 := Multiplier0*uint64(x0), Multiplier1*uint64(x2)
		x0, x1, x2, x3 = uint32(p1>>32)^x1^k0, uint32(p1), uint32(p0>>32)^x3^k1, uint32(p0)
		k0, k1 = k0+Bump0, k1+Bump1
	}
	return [4]uint32{x0, x1, x2, x3}
}

// At returns block i of a key's stream, whose counter is i's two words and two zeros.
func At(i, key uint64) [4]uint32 { return Block([4]uint32{uint32(i), uint32(i >> 32)}, key) }
