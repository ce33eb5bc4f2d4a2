//go:build !purego

package field

import "math/big"

// useIFMA moves a prime field to the assembly. Its limbs must hold 32p, and for
// an extension to be built on it 64p.
func (f *Field) useIFMA() {
	const bits = 52
	f.kernels, f.rows = ifma5, 5
	if f.words == 6 {
		f.kernels, f.rows = ifma8, 8
	}
	p, limbs := f.modulus, f.rows
	power := func(n int) *big.Int { return new(big.Int).Lsh(big.NewInt(1), uint(n)) }
	times := func(x *big.Int, n int64) *big.Int { return new(big.Int).Mul(x, big.NewInt(n)) }

	table := make([]uint64, tableWords)
	copy(table[atModulus:], Digits(p, bits, limbs))
	copy(table[atTwice:], Digits(times(p, 2), bits, limbs))
	copy(table[atNegated:], Digits(times(p, -1), bits, limbs))
	copy(table[atOffset:], Digits(times(p, 3), bits, limbs))
	for i := range limbs - 1 {
		table[atOffset+i] += 64 << bits
		table[atOffset+i+1] -= 64
	}
	copy(table[atSquare:], Digits(new(big.Int).Mul(times(p, 4), p), bits, 2*limbs))
	table[atInverse] = Digits(times(new(big.Int).ModInverse(p, power(bits)), -1), bits, 1)[0]
	table[atReciprocal] = new(big.Int).Div(power(bits+16), new(big.Int).SetUint64(table[atModulus+limbs-1]+1)).Uint64()
	table[atMask] = 1<<bits - 1
	f.table = &table[0]
	f.setRadix(bits * limbs)
}

// setRadix sets the factors to and from a Montgomery form with so many bits.
func (f *Field) setRadix(bits int) {
	factor := func(exponent int) Vec {
		v := f.New(1)
		v.LoadScaled(Digits(new(big.Int).Mod(new(big.Int).Lsh(big.NewInt(1), uint(exponent)), f.modulus), 64, f.words), 0, 0)
		return v.Repeat()
	}
	f.enter, f.leave = factor(2*bits-64*f.words), factor(64*f.words)
}
